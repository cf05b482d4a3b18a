"""One trait's posterior, from short chains of its own under draws of the shared prior."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import logit

from gwasel.core.arrays import Array
from gwasel.selection.model.probit import log_chances
from gwasel.selection.model.study import Study
from gwasel.selection.model.traits import log_occupancy
from gwasel.selection.posterior.averaging import Given
from gwasel.selection.posterior.blocks import Averaged, Averager
from gwasel.selection.posterior.signals import CredibleSet, Signal, affinities, credible_sets, signal_of
from gwasel.selection.sampling.draws import NO_GUIDE, Draws, Guide, ModelList, Point, Round
from gwasel.selection.sampling.informed import Scope, run_round
from gwasel.selection.sampling.worker import Workshop

_CHAINS, _BURN_IN = 2, 4
_FEWEST, _FEWEST_IF_BUSY, _MOST = 16, 32, 32768  # draws of each chain
_USUAL_TOLERANCE, _ROUGH = 0.02, 0.99
_BUSY = 0.5  # members, on average
_GOLDEN = 0.6180339887498949


class _Averager(Averager):
    occupancy: Array  # [draw]

    def _given(self, block: int, level: Array) -> Iterator[tuple[Array, Given, Array]]:
        for which, given, chances in super()._given(block, level):
            yield which, given._replace(occupancy=self.occupancy[which]), chances


class TraitPosterior(NamedTuple):
    averaged: Averaged
    signals: list[Signal]
    sets: list[CredibleSet]
    models: ModelList
    prior_log_odds: Array  # of each variant, if the trait is open to QTLs
    occupancy: float
    crowded_share: float  # of the draws that are as large as a model may be


class TraitChains:
    """They move under the mean prior. Each of their draws is then weighed under one draw of it."""

    def __init__(self, study: Study, coefficients: Array, shares: Array, rng: Generator) -> None:
        """`coefficients` are [draw, coefficient] for the study's prior, and `shares` the same draws of π."""
        self._workshop, self._coefficients, self._shares, self._rng = (
            Workshop(study),
            coefficients,
            shares,
            rng,
        )
        self._offset = rng.random()
        some = self._spread(2 * _FEWEST)
        included = log_chances(study.prior.predictors(coefficients[some]))[1]
        chances = shares[some] @ np.exp(included) / shares[some].sum()
        self._odds = logit(chances.clip(1e-30, 1 - 1e-7))[study.groups]
        log_none = np.log1p(-chances.clip(max=1 - 1e-7)) @ study.prior.sizes
        self._occupancy = float(log_occupancy(shares.mean(), log_none))
        self._workshop.worker.blocks["occupancy"] = self._occupancy
        self._rounds: list[list[Round]] = [[] for _ in range(_CHAINS)]
        self._length = 0

    def _spread(self, count: int) -> Array:
        return ((self._offset + np.arange(count) * _GOLDEN) % 1 * len(self._shares)).astype(int)

    def _extend(self, length: int) -> Draws:
        study, worker, scope = (
            self._workshop.study,
            self._workshop.worker,
            Scope(0, self._odds, has_prior=False),
        )
        for rounds in self._rounds:
            if rounds:
                point = rounds[-1].end
            else:
                point = Point.of(study, np.empty(0, np.int64), np.empty(0))
                point = run_round(worker, point, range(_BURN_IN), _BURN_IN, self._rng, scope).end
            rounds.append(run_round(worker, point, range(self._length, length), 1, self._rng, scope))
        self._length, every = length, [each for rounds in self._rounds for each in rounds]
        heads, members = np.concatenate([r.heads for r in every]), np.concatenate([r.members for r in every])
        dense, lifts = np.split(self._coefficients[self._spread(len(heads))], [study.prior.n_dense], axis=1)
        worker.guide(Guide.of(members, len(heads), NO_GUIDE.efforts))
        self._draws = Draws(
            _CHAINS, length, _BURN_IN, heads, ModelList(heads["size"][:, 0], members), np.zeros(len(heads)),
            dense, np.arange(len(heads)), lifts, np.empty(0),
        )  # fmt: skip
        return self._draws

    def _average(self, draws: Draws, near: Array, tolerance: float) -> Averaged:
        prior, averager = self._workshop.study.prior, _Averager(self._workshop, draws, tolerance)
        some, places = np.unique(self._spread(len(draws.heads)), return_inverse=True)
        log_none = log_chances(prior.predictors(self._coefficients[some]))[0] @ prior.sizes
        averager.occupancy = log_occupancy(self._shares[some], log_none)[places]
        averaged = averager(0, draws.models, near)
        del self._workshop.worker.others  # a cycle, which would keep the trait's rows and genotypes in memory
        return averaged

    def holds(self, variants: Array) -> Array:
        """The chances of a signal that reaches just these variants, summed in their order.

        The last is the chance of any member among them. The others fall a little short of theirs.
        """
        reach = np.zeros((1, self._workshop.study.n_variants), np.float32)
        reach[0, variants] = 1
        return self._average(self._draws, reach, _ROUGH).by_signal[0, variants].cumsum()

    def rough_pips(self, length: int) -> Array:
        count = self._workshop.study.n_variants
        return self._average(self._extend(length), np.empty((0, count), np.float32), _ROUGH).pips

    def posterior(self, peaks: Array, tolerance: float) -> TraitPosterior:
        # A few draws that are all empty would agree by chance, and show no error.
        fewest = int(np.clip(_FEWEST * (_USUAL_TOLERANCE / tolerance) ** 2, _FEWEST, _MOST))
        study, draws = self._workshop.study, self._extend(fewest)
        if draws.models.sizes.mean() > _BUSY and fewest < _FEWEST_IF_BUSY:
            draws = self._extend(_FEWEST_IF_BUSY)
        block, chromosomes = np.arange(study.n_variants), np.zeros(study.n_variants, np.int8)
        while True:
            models = draws.models
            near = affinities(
                study.terms.predictors, chromosomes, block, models.members["term"], models.owners,
                len(models), peaks,
            )  # fmt: skip
            averaged = self._average(draws, near, tolerance)
            shortfall = (averaged.errors.max() / tolerance) ** 2
            if shortfall < 1 or self._length >= _MOST:
                break
            draws = self._extend(min(int(self._length * np.clip(1.3 * shortfall, 2, 4)), _MOST))
        signals = [
            signal_of(0, chances, float(log_absent), int(anchor))
            for chances, log_absent, anchor in zip(
                averaged.by_signal, averaged.log_absent, averaged.anchors, strict=True
            )
            if chances.any()
        ]
        crowded = np.mean(models.sizes >= study.max_size) * (study.max_size < study.n_variants)
        sets = credible_sets(study.terms.predictors, signals, self.holds)
        return TraitPosterior(averaged, signals, sets, models, self._odds, self._occupancy, float(crowded))
