"""The odds of a variant or a region that the chains seldom or never leave.

What holds the rest of its chance is other models altogether: proxies, pairs of them, another effect scale, a
lower baseline. A short chain whose prior is tilted against the terms, by about their odds, spends half its
time among those. It runs on the block's quadratic, and joint fits of some of its draws correct it.
"""

from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy.special import logit

from gwasel.core.arrays import Array, log_sum, offsets
from gwasel.selection.model.people import People
from gwasel.selection.model.quadratic import fit_model, gain
from gwasel.selection.model.regression import Fitter
from gwasel.selection.posterior.averaging import Given, average
from gwasel.selection.posterior.blocks import log_odds_of, sums_for
from gwasel.selection.sampling.draws import ModelList, Point, Round
from gwasel.selection.sampling.informed import Scope, run_round
from gwasel.selection.sampling.worker import Worker

_MOST_TRIALS, _BALANCED = 8, 2.5  # short runs adjust the tilt until the log odds under it are within this
_BANNED = 1e5
_FEW_MEMBERS, _FEW_GROUPS = 50, 4096  # with more of either, the coefficients are held still
_FITS = 12  # on each side


class Tilted:
    """One block, with the others held as they are in each of some draws."""

    def __init__(self, worker: Worker, block: int, points: list[Point], prior_log_odds: Array) -> None:
        self._worker, self._block, self._study = worker, block, (study := worker.study)
        point, self._span = points[len(points) // 2], study.likelihood.span(block)
        is_own = study.blocks_of(point.members["term"]) == block
        self._start = Point(point.heads[block : block + 1], point.members[is_own], point.coefficients)
        self._frozen = point.members["term"][~is_own]
        self._others = [(terms := each.members["term"])[study.blocks_of(terms) != block] for each in points]
        self._learns = (
            len(self._frozen) < _FEW_MEMBERS and len(study.prior.sizes) * (study.n_blocks > 1) < _FEW_GROUPS
        )
        self._odds = prior_log_odds[study.terms.variants(np.arange(self._span.start, self._span.stop))]
        self._odds -= np.log(study.terms.each)

    def _run(self, point: Point, tilt: Array, count: int, rng: Generator) -> Round:
        scope = Scope(self._block, tilt if self._learns else tilt + self._odds, self._frozen, self._learns)
        return run_round(self._worker, point, range(count), 1, rng, scope)

    def _chances(self, done: Round, tilt: Array) -> Array:
        heads, worker = done.heads.ravel(), self._worker
        odds = log_odds_of(self._study, self._block, done.coefficients)[0] if self._learns else self._odds
        odds = np.broadcast_to(odds + tilt, (len(heads), len(tilt))).astype(np.float32, order="C")
        given = Given(
            heads, offsets(heads["size"]), done.members, np.zeros(len(heads), np.int64), odds,
            np.empty((0, 1), np.float32), np.empty((0, 2)),
        )  # fmt: skip
        average(
            self._block,
            1,
            False,
            given,
            sums := sums_for(len(tilt), 1, np.empty((0, 1), "f4")),
            *worker.quadratic,
        )
        worker.callback.check()
        return sums.chances[0] / len(heads)

    @cached_property
    def _fitter(self) -> Fitter | None:
        people = self._study.likelihood
        assert isinstance(people, People)
        return Fitter(people.glm, self._study.largest_size + _FEW_MEMBERS) if people.glm else None

    def _joint(self, people: People, members: Array, scale: int) -> float:
        """The evidence of a model together with the other blocks' members, or their strong signals."""
        study, own = self._study, members["term"].astype(np.int64)
        others = self._frozen if self._learns else people.held[study.blocks_of(people.held) != self._block]
        others = others[: _FEW_MEMBERS * (not study.terms.are_summed)]
        terms, ridge, least = np.append(own, others), study.slab.ridges[scale], study.slab.ridges.min()
        if self._fitter:
            ridges = np.where(np.arange(len(terms)) < len(own), ridge, least)
            return self._fitter(terms, ridges, np.append(members["beta"], np.zeros(len(others)))).evidence
        rows = np.array([self._worker.space_row(term).copy() for term in terms.tolist()], float)
        rows = study.terms.summed(terms)[0] @ rows.reshape(len(terms), len(response := people.space.response))
        rows[len(rows) - len(others) :] *= np.sqrt(ridge / least)
        fit, penalty = fit_model(rows @ rows.T, rows @ response, len(rows), ridge, study.slab.aic)
        freedom = 0.0 if people.noise is None else people.noise[self._block, 1]
        skew = people.corrections[scale, own].sum() if people.corrections.size else 0
        return gain(fit, float(response @ response), freedom) - penalty + skew

    def _log_mean_ratio(self, heads: Array, models: ModelList) -> float:
        """Of the joint evidence to the quadratic's."""
        people = self._study.likelihood
        if not isinstance(people, People) or not (people.glm or self._study.shared):
            return 0.0
        most = _FITS * (8 if self._study.n_blocks == 1 and len(heads) > 200 else 1)
        some = np.arange(0, len(heads), -(-len(heads) // most))
        joint = [
            self._joint(people, models.members[slice(*models.starts[d : d + 2])], heads["scale"][d])
            for d in some
        ]
        return float(log_sum(joint - heads["evidence"][some]) - np.log(len(some)))

    def log_odds_of_one(self, terms: Array, length: int, rng: Generator) -> float:
        """That exactly one of these terms is in the model, against none."""
        is_tilted = np.isin(np.arange(self._span.start, self._span.stop), terms)
        sides: dict[bool, tuple[Array, ModelList]] = {}  # the latest draws without and with

        def run(point: Point, shift: float, count: int) -> Round:
            done = self._run(point, -shift * is_tilted, count, rng)
            models = ModelList(done.heads["size"].ravel(), done.members)
            inside = np.bincount(models.owners, is_tilted[done.members["term"] - self._span.start], count) > 0
            for holds in np.unique(inside).tolist():
                sides[holds] = (
                    done.heads.ravel()[inside == holds],
                    models.take(np.flatnonzero(inside == holds)),
                )
            return done

        count, best = max(length // 10, 16), []
        for shift in (0.0, _BANNED):
            heads = run(self._start, shift, count).heads.ravel()[count // 2 :]
            best.append(np.max(heads["evidence"] + heads["size"] * self._odds[is_tilted].mean()))
        shift, point = max(best[0] - best[1], 3.0), self._start

        def left_of(done: Round) -> float:
            chance = self._chances(done, -shift * is_tilted)[is_tilted].sum()
            return float(logit(np.clip(chance, 1e-20, 1 - 0.1 / len(done.heads))))

        for _ in range(_MOST_TRIALS):
            point, left = (done := run(point, shift, count)).end, left_of(done)
            shift += left if -45 < left < 4 else np.sign(left) * max(shift / 3, 4)
            if abs(left) < _BALANCED:
                break
        # The other blocks' members move the baseline and the evidence, so the odds against are a mean.
        others, odds = self._others if self._learns else [self._frozen], []
        for frozen in others:
            self._frozen = frozen
            point = (done := run(point, shift, length // len(others))).end
            without, within = (
                self._log_mean_ratio(*sides[holds]) if len(sides) == 2 else 0.0 for holds in (False, True)
            )
            odds.append(shift + left_of(done) + within - without)
        return float(np.log(len(odds)) - log_sum(-np.array(odds)))
