"""Estimates that reach beyond the counts of visits: to PIPs of 1e-9, and of 1 - 1e-30."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, log_expit

from gwasel.core.arrays import Array, log_sum, odds_against
from gwasel.core.job import Workers
from gwasel.selection.model.marginal import Marginal
from gwasel.selection.model.probit import log_chances
from gwasel.selection.model.study import Point, Study
from gwasel.selection.model.twins import twins
from gwasel.selection.sampling.draws import Draws
from gwasel.selection.sampling.pools import Pools
from gwasel.selection.sampling.rounds import Sampler
from gwasel.selection.summaries.certain import log_odds_of_one
from gwasel.selection.summaries.conditionals import conditionals
from gwasel.selection.tuning.calibration import calibrate
from gwasel.selection.tuning.focus import focus_on
from gwasel.selection.tuning.pace import pace_for
from gwasel.selection.tuning.settings import Settings
from gwasel.selection.tuning.survey import expand_about, survey

_EXPANSION_ERROR = 0.03  # of a small PIP, where the expansion is not exact
_LIKE_ITS_PRIOR = 0.01  # below this a PIP is in proportion to its prior
_LINKED_R2 = 0.25
_WEIGHED_VALUES = 1 << 22  # draws times members, over all blocks


class Smooth(NamedTuple):
    """By variant."""

    log_odds: Array
    error: Array  # of the PIP
    shares: Array  # [variant, coding], given inclusion
    beta: Array
    variance: Array


class Smoother:
    """Needs only the draws, so it serves any sampler, and a merge."""

    def __init__(
        self,
        study: Study,
        marginal: Marginal,
        draws: Draws,
        shares: Array,
        prior_log_odds: Array,
        settings: Settings,
        workers: Workers,
    ) -> None:
        """`shares` are the variants' visits."""
        self._study = study
        self._draws = draws
        self._settings = settings
        self._workers = workers
        each = study.terms.each
        places, weights = draws.pick(settings.surveyed_draws)
        self._points = draws.points(study, places)
        self._odds = np.repeat(prior_log_odds, each) - np.log(each)
        weights = weights * (1e-30 - draws.empties[draws.complete[places]])  # as the prior odds go
        expansions = expand_about(study, self._points[::2], workers)
        self._survey = survey(
            study, marginal, expansions, self._points, weights / weights.sum(), self._odds, 0, workers
        )
        importance = np.maximum(self._survey.importance, np.repeat(shares, each) / each)

        def prepare(index: int) -> Pools:
            block = study.blocks[index]
            models = [point.models[index] for point in self._points]
            pools = Pools(
                study, block, expansions[index], focus_on(study, block, importance, self._odds, settings)
            )
            calibrate(pools, models, settings)
            return pools

        self._pools = list(workers.map(prepare, range(len(study.blocks)), "Choosing variants"))

    def twins(self) -> Array:
        return twins(self._study, self._survey.hashes)

    def clusters(self) -> Array:
        """[variant] -> the likeliest hot variant to which it is linked, or itself."""
        each = self._study.terms.each
        leads = np.arange(self._study.n_variants)
        for pools in self._pools:
            gram = pools.gram[::each, ::each]
            variants = pools.focus.hot[::each] // each
            linked = gram**2 >= _LINKED_R2 * np.outer(np.diag(gram), np.diag(gram))
            free = np.ones(len(gram), bool)
            for lead in np.argsort(-pools.focus.importance[::each], kind="stable"):
                if free[lead]:
                    leads[variants[linked[lead] & free]] = variants[lead]
                    free = free & ~linked[lead]
        return leads

    def unlikely(self) -> Smooth:
        """Good for all but the likely variants."""
        study, found, each = self._study, self._survey, self._study.terms.each
        log_pips = log_expit(found.log_factors + self._odds)
        beta = found.beta * 1.0
        variance = found.variance * 1.0
        errors = 0.2 * np.exp(log_pips)
        affordable = _WEIGHED_VALUES // (8 * self._draws.models.sizes.max() + 1)
        places, weights = self._draws.pick(int(np.clip(affordable, 32, self._settings.weighed_draws)))
        points = self._draws.points(study, places)
        coefficients = self._draws.coefficients(places)

        def refine(index: int) -> None:
            pools, hot = self._pools[index], self._pools[index].focus.hot
            given = conditionals(pools, [point.models[index] for point in points], coefficients, weights)
            pips = weights @ given.chances
            rough = _EXPANSION_ERROR * (not pools.block.likelihood.is_quadratic)
            spread = np.sqrt(weights**2 @ (given.chances - pips) ** 2 + (rough * pips) ** 2)
            # These few draws know the mean prior less well than it is known already.
            drawn = weights @ np.exp(log_chances(study.prior.predictors(coefficients, study.groups(hot)))[1])
            pips *= np.where(
                pips < _LIKE_ITS_PRIOR, expit(self._odds[hot] + np.log(each)) / (drawn + 1e-300), 1
            )
            seen = pips > 1e-20
            log_pips[hot[seen]] = np.log(pips[seen])
            errors[hot[seen]] = spread[seen]
            beta[hot[seen]], variance[hot[seen]] = given.beta[seen], given.variance[seen]

        list(self._workers.map(refine, range(len(study.blocks)), "Averaging odds"))
        log_pips, errors, beta, variance = (
            v.reshape(-1, each).astype(float) for v in (log_pips, errors, beta, variance)
        )
        total = log_sum(log_pips, 1)
        shares = np.exp(log_pips - total[:, None])
        total = np.minimum(total, -1e-3)
        mean = (shares * beta).sum(axis=1)
        spread = (shares * (variance + (beta - mean[:, None]) ** 2)).sum(axis=1)
        return Smooth(total - np.log1p(-np.exp(total)), errors.sum(axis=1), shares, mean, spread)

    def _alone(self, index: int, point: Point) -> tuple[Sampler, Point]:
        """A sampler of one block's expansion, with the other blocks held as they are."""
        study, pools = self._study, self._pools[index]
        size = self._draws.heads["size"][:, index].mean(keepdims=True)
        settings = replace(self._settings, steps_for_each=self._settings.tilted_steps)
        pace = pace_for(replace(study, blocks=[pools.block]), [pools.focus], size, settings)
        others = [model.terms for place, model in enumerate(point.models) if place != index]
        frozen = (study.groups(np.concatenate(others)),) if others else ()
        # Many members elsewhere leave the coefficients no room to follow one variant.
        pace = pace._replace(sweeps=pace.sweeps * (sum(map(len, frozen)) < 50))
        return Sampler(study, [pools], pace, False, None, frozen), point._replace(
            models=[point.models[index]]
        )

    def likely(self, events: sparse.csc_array, counts: sparse.csc_array) -> tuple[Array, Array]:
        """The log odds and the PIP's error of [variant, event]; `counts` are each draw's members in each."""
        study = self._study
        draws = self._draws
        settings = self._settings
        n = events.shape[1]
        members = np.split(events.indices.astype(np.int64), events.indptr[1:-1])[:n]
        blocks = np.searchsorted(study.bounds, [study.terms.of(some[:1])[0] for some in members], "right") - 1
        budget = settings.tilted_share * min(draws.iterations, 20_000) * draws.n_chains
        rivals = np.bincount(blocks)[blocks]

        def weigh(event: int) -> tuple[float, int]:
            terms = study.terms.of(members[event])
            held = counts[:, [event]].toarray().ravel()
            fewest = held[draws.complete] + 1e9 * (held[draws.complete] == 0)
            sampler, point = self._alone(
                blocks[event], draws.points(study, np.argmin(fewest, keepdims=True))[0]
            )
            rng = np.random.default_rng([draws.iterations, *members[event][:4].tolist()])
            affordable = max(budget / rivals[event], settings.tilted_effort / sampler.pace.cost / n)
            odds = log_odds_of_one(
                sampler, point, terms, length := int(np.clip(affordable, *settings.tilted_lengths)), rng
            )
            log_none = min(np.log(max(np.mean(held == 1), 0.5 / len(held))) - odds, -0.5)
            return float(odds_against(log_none)), length

        odds, lengths = np.transpose(list(self._workers.map(weigh, range(n), "Weighing certain signals")))
        return odds, expit(-odds) * np.sqrt(6 / lengths + _EXPANSION_ERROR**2)
