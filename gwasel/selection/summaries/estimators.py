"""From draws to a posterior: by counting visits, or by that and conditional odds."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, log_expit, logit

from gwasel.core.arrays import Array, log_sum_by, odds_against
from gwasel.core.job import Workers
from gwasel.selection.model.averages import mean_prior, prior_of_empty
from gwasel.selection.model.marginal import Marginal
from gwasel.selection.model.study import Study
from gwasel.selection.sampling.diagnostics import frequencies, mixing
from gwasel.selection.sampling.draws import Draws
from gwasel.selection.summaries.globalbf import log_marginal_likelihood
from gwasel.selection.summaries.listing import effects_of
from gwasel.selection.summaries.posterior import Coefficients, Posterior, summarise
from gwasel.selection.summaries.smoothing import Smoother
from gwasel.selection.tuning.settings import Settings

_PRIOR_VALUES = 6_000_000  # draws times groups, over which the prior is averaged
_ENOUGH_VISITS = 100  # for effects to come from the draws themselves
_SPELL = 20  # draws
_ROUGH = 0.5  # the relative error of an estimate that takes variants to be independent


class _Counted(NamedTuple):
    counts: sparse.csr_array  # [draw, event] -> the members in it
    share: Array
    error: Array

    @staticmethod
    def of(counts: sparse.csr_array, draws: Draws) -> _Counted:
        share, error = frequencies(
            counts.sign() if counts.data.max(initial=0) > 1 else counts, draws.n_chains
        )
        return _Counted(counts, share.clip(0, 1), error)


def _blend(log_odds: Array, error: Array, counted: _Counted) -> tuple[Array, Array]:
    """Weigh smooth estimates against visit counts by their variances.

    Counts rest on far more draws, and win for middling chances; the smooth estimate wins for
    extreme ones, unless the counts show that it has missed something.
    """
    sign, n = np.where(log_odds > 0, -1, 1), counted.counts.shape[0]
    log_rare = log_expit(sign * log_odds)
    share = np.where(sign > 0, counted.share, 1 - counted.share)
    rare = np.exp(log_rare)
    noise = np.maximum(counted.error**2, (rare * (1 - rare) + 1 / n) / n)
    # Visits come in spells, so a few more or fewer than expected show nothing.
    variance = np.maximum(error**2, (share - rare) ** 2 - 4 * noise - (_SPELL / n) ** 2)
    weight = variance / (variance + noise)
    with np.errstate(divide="ignore"):
        log_rare = np.logaddexp(np.log1p(-weight) + log_rare, np.log(weight * share))
    # The two come from the same chains, so their errors are added and not squared.
    error = np.minimum(weight * np.sqrt(noise) + (1 - weight) * np.sqrt(variance), np.sqrt(noise))
    return sign * (log_rare - np.log1p(-np.exp(np.minimum(log_rare, -1e-12)))), error


def _among_twins(twins: Array, posterior: Posterior) -> Posterior:
    sizes, odds = np.bincount(twins), posterior.log_odds
    inside, outside = (log_sum_by(twins, log_expit(side), len(sizes)) for side in (odds, -odds))

    def mean(values: Array) -> Array:
        return (np.bincount(twins, values) / sizes)[twins]

    size = np.copysign(mean(np.abs(posterior.beta)), posterior.beta)
    shares = np.column_stack([mean(column) for column in posterior.shares.T])
    return replace(
        posterior, log_odds=(inside - outside)[twins], error=mean(posterior.error), beta=size,
        variance=mean(posterior.variance), shares=shares,
    )  # fmt: skip


class Estimator:
    def __init__(self, study: Study, draws: Draws, regions: sparse.csc_array) -> None:
        self._study, self._draws, self._regions = study, draws, regions
        incidence = draws.models.incidence(study.n_variants, study.terms.each)
        self._variants, self._in_regions, self._anything = (
            _Counted.of(counts, draws)
            for counts in (
                incidence,
                incidence @ regions if regions.shape[1] else incidence[:, :0],
                sparse.csr_array(draws.models.sizes[:, None] * 1.0),
            )
        )
        self._empty_prior = prior_of_empty(study.prior)

    def counted(self) -> Posterior:
        study = self._study
        draws = self._draws
        prior = self._study.prior
        n = len(self._draws.heads)
        places, weights = draws.pick(
            int(np.clip(_PRIOR_VALUES // (len(prior.sizes) + prior.n_coefficients), 32, 2000))
        )
        members = None
        if prior.n_dense < prior.n_coefficients:
            members = [study.groups(draws.models.terms(draw)) for draw in draws.complete[places]]
        prior_odds, region_prior_odds = mean_prior(
            prior, draws.coefficients(places), weights, self._regions, members
        )
        beta, variance, shares = effects_of(study.terms, draws.models, np.zeros(n))
        firsts, kinds = draws.models.distinct()
        summaries = [
            np.vstack([summarise(v), *mixing(draws.by_chain(v))]) for v in (draws.dense, draws.sparse)
        ]
        return Posterior(
            log_odds=logit(self._variants.share),
            error=self._variants.error,
            beta=beta,
            variance=variance,
            shares=shares,
            prior_log_odds=prior_odds,
            region_log_odds=logit(self._in_regions.share),
            region_prior_log_odds=region_prior_odds,
            models=draws.models.take(firsts) if len(firsts) < n else draws.models,
            model_chances=np.bincount(kinds) / n,
            coefficients=Coefficients.of(prior, np.hstack(summaries)),
            scale_chances=np.bincount(draws.heads["scale"].ravel(), minlength=len(study.slab))
            / draws.heads.size,
            log_global_bf=float(logit(self._anything.share[0]) + logit(self._empty_prior)),
        )

    def _log_global_bf(self, posterior: Posterior, smoother: Smoother) -> float:
        if self._anything.share[0] > 0.5:
            chances = expit(posterior.log_odds)[:, None] * posterior.shares + 1e-300
            marginal = log_marginal_likelihood(self._study, self._draws, smoother.clusters(), chances)
            log_empty = min(self._study.empty_evidence + np.log(self._empty_prior) - marginal, -0.5)
        else:
            log_empty = min(float(log_expit(-posterior.log_odds).sum()), -1e-300)
        odds = odds_against(np.array([log_empty]))
        return float(
            _blend(odds, _ROUGH * expit(-np.abs(odds)), self._anything)[0][0] + logit(self._empty_prior)
        )

    def smoothed(self, marginal: Marginal, settings: Settings, workers: Workers) -> Posterior:
        study = self._study
        counted = self.counted()
        low, high = settings.counted_between
        smoother = Smoother(
            study, marginal, self._draws, self._variants.share, counted.prior_log_odds, settings, workers
        )

        def best(
            odds: Array, error: Array, events: sparse.csc_array, visits: _Counted
        ) -> tuple[Array, Array]:
            """From the estimates for unlikely events."""
            odds = np.where(visits.share > low, logit(np.minimum(visits.share, high)), odds)
            error = np.where(visits.share > low, 1.0, error)
            likely = np.flatnonzero(visits.share > high)
            if len(likely):
                odds[likely], error[likely] = smoother.likely(
                    events[:, likely], visits.counts[:, likely].tocsc()
                )
            return _blend(odds, error, visits)

        smooth = smoother.unlikely()
        each = sparse.csc_array(sparse.identity(study.n_variants))
        log_odds, error = best(smooth.log_odds, smooth.error, each, self._variants)
        for block in study.blocks:  # the estimates are separate, and could add up to more than a model holds
            odds = log_odds[block.start : block.stop]
            while expit(odds).sum() > study.max_size + 1e-4:
                odds -= np.log(expit(odds).sum() / study.max_size) * 2 + 1e-3
        apart = odds_against(np.minimum(log_expit(-log_odds) @ self._regions, -1e-300))
        seen = self._variants.share * len(self._draws.heads) >= _ENOUGH_VISITS
        posterior = replace(
            counted,
            log_odds=log_odds,
            error=error,
            beta=np.where(seen, counted.beta, smooth.beta),
            variance=np.where(seen, counted.variance, smooth.variance),
            shares=np.where(seen[:, None], counted.shares, smooth.shares),
            region_log_odds=best(apart, _ROUGH * expit(-np.abs(apart)), self._regions, self._in_regions)[0],
        )
        posterior = replace(posterior, log_global_bf=self._log_global_bf(posterior, smoother))
        return _among_twins(smoother.twins(), posterior)
