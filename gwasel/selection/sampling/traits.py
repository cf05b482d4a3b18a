"""Learning the prior that many traits share: the usual loop, with a step for the share that is open to QTLs.

Each trait's window is thinned first. A variant is kept with a chance that grows with its PIP in a pilot, and
then stands for the inverse of that chance in variants, both in the evidence and in the prior.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import sparse
from scipy.special import logit

from gwasel.core.arrays import Array
from gwasel.core.job import Workers
from gwasel.selection.model.probit import log_chances
from gwasel.selection.model.study import Study
from gwasel.selection.model.traits import Learned, log_occupancy
from gwasel.selection.sampling.coefficients import update_coefficients
from gwasel.selection.sampling.diagnostics import mixing
from gwasel.selection.sampling.draws import Point
from gwasel.selection.sampling.informed import Scope, run_round
from gwasel.selection.sampling.worker import Workshop

MAX_RHAT, MIN_ESS = 1.1, 30
"""Of the prior. Its mean is then known to a fifth of its posterior SD."""

_FLATTENING = 0.6  # the power of a PIP that its chance of being kept follows
_FIRST, _MOST, _AT_A_TIME = 120, 4000, 20  # iterations
_MOST_DRAWS = 500  # of each chain
_STEPS = 2  # of the prior, in an iteration


def thinned(pips: Array, count: int, rng: Generator) -> tuple[Array, Array]:
    """Up to `count` variants, spread along the window; and how many each stands for."""
    sizes, chances = (pips + 1e-3 / len(pips)) ** _FLATTENING, np.zeros(len(pips))
    if len(pips) <= count:
        return np.arange(len(pips)), np.ones(len(pips))
    while not np.isclose(chances.sum(), count):
        is_certain = chances >= 1
        chances = np.minimum(sizes * (count - is_certain.sum()) / sizes[~is_certain].sum(), 1)
    kept = np.flatnonzero(np.diff(np.floor(chances.cumsum() + (start := rng.random())), prepend=np.floor(start)))
    return kept, 1 / chances[kept]


class _State(NamedTuple):
    point: Point
    share: float
    done: int


@dataclass
class Learning:
    study: Study  # of thinned windows, with a prior whose sizes count what they stand for
    weights: Array  # [term] -> how many variants it stands for
    seed: int
    _workshop: Workshop = field(init=False)

    def __post_init__(self) -> None:
        study, self._workshop = self.study, Workshop(self.study)
        places = study.blocks_of(np.arange(len(self.weights))), study.groups
        self._counts = sparse.csr_array((self.weights.astype(np.float32), places))  # [trait, group]
        self._by_group, self._shifts = self._counts.T.tocsr(), np.log(self.weights)
        # Nested classes move slowly one at a time, so their updates get up to a third of the work.
        cost = (len(study.prior.sizes) + study.n_blocks) * study.prior.n_dense
        self._steps = int(np.clip(len(self.weights) // (2 * cost), 1, 8))

    def _log_none(self, predictor: Array) -> Array:
        return self._counts @ log_chances(predictor)[0]

    def _iterate(self, point: Point, share: float, rng: Generator) -> tuple[Point, float]:
        """The models, with the open traits summed out; then those, their share, and the coefficients."""
        study, worker = self.study, self._workshop.worker
        probit = study.prior.probit(point.coefficients)
        worker.blocks["occupancy"] = log_occupancy(share, self._log_none(probit.predictor))
        point = run_round(worker, point, range(1), 1, rng, Scope(shifts=self._shifts, learns=False)).end
        groups = study.groups[point.members["term"]]
        for _ in range(_STEPS):
            log_none = self._log_none(probit.predictor)
            is_open = (point.heads["size"] > 0) | (rng.random(len(log_none)) < np.exp(log_occupancy(share, log_none)))
            share = rng.beta(1 + is_open.sum(), 1 + (~is_open).sum())
            probit = probit._replace(sizes=self._by_group @ is_open.astype(np.float32))
            probit.empty[0] = log_none @ is_open
            count = float(probit.sizes.sum()) + 1
            update_coefficients(groups, self._steps, count, probit, worker.work.stream)
        return point._replace(coefficients=probit.coefficients), share

    def _advance(self, chain: int, state: _State, stop: int) -> tuple[_State, Array]:
        """Also returns [iteration, coefficient and then share]."""
        (point, share, done), records = state, []
        rng = np.random.default_rng([self.seed, 5, chain, done])
        for _ in range(done, stop):
            point, share = self._iterate(point, share, rng)
            records.append(np.append(point.coefficients, share))
        return _State(point, share, stop), np.array(records, np.float32)

    def run(self, start: Array, n_chains: int, iterations: int | None, workers: Workers) -> tuple[Learned, int]:
        """Until the chains converge, unless `iterations` is given. The first fifth is the burn-in."""
        empty = Point.of(self.study, np.empty(0, np.int64), start)
        states = [_State(empty, share, 0) for share in (np.arange(n_chains) + 0.5) / n_chains]
        goal, kept, records = iterations or _FIRST, np.empty(0, int), np.empty((n_chains, 0, len(empty[2]) + 1), "f4")
        while True:
            while (done := states[0].done) < goal:
                stop, stride = min(done + _AT_A_TIME, goal), 1 << (goal // _MOST_DRAWS).bit_length()
                ends = list(
                    workers.map(
                        lambda chain, states=states, stop=stop: self._advance(chain, states[chain], stop),  # type: ignore[misc]
                        range(n_chains), "Learning the prior",
                    )
                )  # fmt: skip
                states, kept = [state for state, _ in ends], np.append(kept, np.arange(done, stop))
                is_kept = (kept % stride == 0) & (kept >= goal // 5)
                records = np.concatenate([records, [drawn for _, drawn in ends]], axis=1)[:, is_kept]
                kept = kept[is_kept]
            learned = Learned(records[:, :, :-1], records[:, :, -1].astype(float).clip(1e-7, 1 - 1e-7))
            rhat, ess = convergence(learned)
            if iterations or goal >= _MOST or (rhat < MAX_RHAT and ess >= MIN_ESS):
                return learned, goal
            goal = min(goal * 3 // 2, _MOST)


def convergence(learned: Learned) -> tuple[float, float]:
    """The largest R-hat and the least effective sample size, but of coefficients that are mostly 0."""
    is_judged = np.mean(learned.coefficients != 0, axis=(0, 1)) > 0.9
    rhat, ess = mixing(np.dstack([learned.coefficients[:, :, is_judged], logit(learned.shares)]))
    return float(rhat.max()), float(ess.min())
