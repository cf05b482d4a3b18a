"""The default sampler: rounds of the loop, and where its chains start."""

from contextlib import nullcontext
from functools import cache
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from gwasel.core.arrays import Array
from gwasel.selection.model.prior import Annotations, Prior
from gwasel.selection.model.probit import Probit
from gwasel.selection.sampling import work as w
from gwasel.selection.sampling.draws import HEAD, MEMBER, NO_GUIDE, Guide, Point, Round
from gwasel.selection.sampling.loop import Chain, Records, iterate
from gwasel.selection.sampling.surrogate import is_sampled, no_surrogate
from gwasel.selection.sampling.worker import Worker, Workshop

SWEEP_LENGTH = 1.5
"""Each slot is redrawn so many times in an iteration, on average; more often if a costly fit follows."""

_ROUND_NANOSECONDS, _ROUND_MEMBERS = 5e7, 1 << 23
_WORTH_A_THREAD = 5000  # samples
_FEW_VALUES, _STEPS_BESIDE_FITS = (
    10_000,
    4,
)  # so small a prior costs little beside a fit, and takes more steps
_PILOT, _SETTLING, _RECENTRED = 40, 4, (4, 8, 12)  # iterations
_BANNED, _CROWDED = -1e5, 4.0  # shifts of the log prior odds


EVEN_ODDS = Prior(Annotations(), 1, False)
"""A prior that leaves the odds to the shifts."""


@cache
def _even_odds() -> Probit:
    return EVEN_ODDS.probit(np.empty(0))


class Scope(NamedTuple):
    """What a round moves, if not the whole posterior."""

    block: int | None = None  # this one alone, on its quadratic. A point then holds only its part
    shifts: Array | float = 0.0  # of its terms' log prior odds
    frozen: Array | None = None  # other blocks' members
    has_prior: bool = True  # if not, the shifts are the log odds
    learns: bool = True
    is_exact: bool = True  # if not, blocks move on their quadratics, and the prior on its surrogate
    centre: Array = NO_GUIDE.centre  # of that surrogate


_WHOLE = Scope()


def run_round(
    worker: Worker, point: Point, iterations: range, stride: int, rng: Generator, scope: Scope = _WHOLE
) -> Round:
    study, is_whole = worker.study, scope.block is None
    span = slice(0, study.bounds[-1]) if scope.block is None else study.likelihood.span(scope.block)
    count, room = span.stop - span.start, len(point.heads) * study.largest_size
    frozen = (
        study.groups[scope.frozen] if scope.frozen is not None and scope.has_prior else np.empty(0, np.int32)
    )
    chain = Chain(
        scope.block or 0,
        point.heads.copy(),
        np.zeros((len(point.heads), study.largest_size), MEMBER),
        study.groups[span] if scope.has_prior else np.zeros(count, np.int32),
        np.full(count, scope.shifts - np.log(study.terms.each) * scope.has_prior, np.float32),
        np.append(frozen, np.empty(room, np.int32)),
        len(frozen),
        np.full(count, w.NOTHING, np.int32),
    )

    def occupied() -> Array:
        return np.arange(study.largest_size) < chain.heads["size"][:, None]

    def others(block: int) -> tuple[Array, Array]:
        members = chain.members[occupied() & (np.arange(len(chain.heads)) != block)[:, None]]
        return members["term"], members["drawn"]

    chain.members[occupied()], worker.others = point.members, others
    check = w.BY_FIT if study.likelihood.exact else w.BY_RESIDUAL if study.shared else w.UNCHECKED
    worker.begin(check if is_whole and scope.is_exact else w.UNCHECKED, rng, is_whole)
    probit = study.prior.probit(point.coefficients) if scope.has_prior else _even_odds()
    most = len(iterations) // stride + 1
    out = Records(
        np.empty((most, len(point.heads)), HEAD),
        np.empty(most * room, MEMBER),
        np.empty((most, len(probit.coefficients)), np.float32),
        np.empty(most),
    )
    dearer = study.terms.predictors.n_samples / (16 * count) if worker.status["check"] == w.BY_FIT else 1
    length = SWEEP_LENGTH * min(max(dearer, 1.0), 3.0)
    is_cheap = (
        worker.status["check"] == w.BY_FIT
        and len(study.prior.sizes) * study.prior.n_coefficients < _FEW_VALUES
    )
    steps = (_STEPS_BESIDE_FITS if is_cheap else study.prior.steps) * scope.learns * scope.has_prior
    surrogate = no_surrogate(probit)
    if len(scope.centre) and is_sampled(study.prior):
        surrogate = worker.surrogate(scope.centre)._replace(is_corrected=scope.is_exact)
    draws, written = iterate(
        iterations.start, iterations.stop, stride, length, steps, chain, probit, surrogate, *worker.quadratic,
        out,
    )  # fmt: skip
    worker.callback.check()
    end = Point(chain.heads, chain.members[occupied()], probit.coefficients)
    return Round(
        end, out.heads[:draws], out.members[:written].copy(), out.coefficients[:draws], out.empties[:draws],
        chain.entered,
    )  # fmt: skip


class Informed:
    def __init__(self, workshop: Workshop) -> None:
        self._workshop, study = workshop, workshop.study
        # Exact fits are asked of Python, whose lock threads fight for unless each fit is long.
        is_light = study.likelihood.exact and study.terms.predictors.n_samples < _WORTH_A_THREAD
        self._turn = Lock() if is_light else nullcontext()
        cost = 4 * study.bounds[-1] + 2e4 * study.n_blocks * (20 if study.likelihood.exact else 1)
        most = _ROUND_MEMBERS // (study.n_blocks * study.largest_size)
        self.round_length = int(
            np.clip(min(_ROUND_NANOSECONDS / cost, most), 8 if study.likelihood.exact else 24, 512)
        )

    def run(self, point: Point, iterations: range, stride: int, rng: Generator, guide: Guide) -> Round:
        self._workshop.worker.guide(guide)
        with self._turn:
            return run_round(
                self._workshop.worker, point, iterations, stride, rng, Scope(centre=guide.centre)
            )

    def starts(self, strong: Array, n_chains: int, seed: int) -> list[Point]:
        """The ends of unlike searches, under the prior that a pilot has learned.

        They are the pilot itself, one that bans its members, and ones from an empty and an overfull model.
        """
        study, worker = self._workshop.study, self._workshop.worker

        def after(point: Point, count: int, rng: Generator, **scope: Any) -> Point:
            return run_round(worker, point, range(count), count, rng, Scope()._replace(**scope)).end

        rng = np.random.default_rng([seed, 1])
        worker.guide(NO_GUIDE)
        pilot = Point.of(study, strong, np.zeros(study.prior.n_coefficients))
        pilot, n_dense = after(pilot, _SETTLING, rng, learns=False, is_exact=False), study.prior.n_dense
        if is_sampled(study.prior):  # the surrogate follows the coefficients as they travel
            for count in _RECENTRED:
                pilot = after(pilot, count, rng, is_exact=False, centre=pilot.coefficients[:n_dense])
        count = _PILOT - sum(_RECENTRED) * is_sampled(study.prior)
        pilot = after(pilot, count, rng, centre=pilot.coefficients[:n_dense])
        empty, banned = (
            Point.of(study, strong[:0], pilot.coefficients),
            np.zeros(study.bounds[-1], np.float32),
        )
        banned[study.terms.of(study.terms.variants(pilot.members["term"]))] = _BANNED
        searches: list[tuple[Point, Array | float]] = [
            (pilot, 0.0),
            (empty, banned),
            (empty, 0.0),
            (empty, _CROWDED / (3 if worker.work.studies else 1)),  # their cost grows as the size squared
        ]
        found = []
        for chain in range(n_chains):
            (point, shifts), rng = searches[chain % len(searches)], np.random.default_rng([seed, 2, chain])
            point = after(point, _SETTLING // 2, rng, shifts=shifts, learns=False, is_exact=False)
            point = after(point, _SETTLING // 2, rng, learns=False, is_exact=False)
            found.append(after(point, _SETTLING // 2, rng, learns=False))
        return found
