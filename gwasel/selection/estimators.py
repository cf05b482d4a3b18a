"""From draws to a posterior: by conditional odds, by counting visits, or by renormalising."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, log_expit, logit

from gwasel.core.arrays import Array, log_sum_by, odds_against
from gwasel.core.job import Workers
from gwasel.selection.averaging import Averages, average_odds
from gwasel.selection.diagnostics import frequencies, mixing
from gwasel.selection.draws import Draws
from gwasel.selection.globalbf import log_marginal_likelihood
from gwasel.selection.posterior import Coefficients, Posterior, mean_prior, prior_of_empty, summarise
from gwasel.selection.sample import Sample, pick, sample_of
from gwasel.selection.target import Target
from gwasel.selection.warmup import Outline
from gwasel.selection.weighing import effects_of, renormalise

_PRIOR_VALUES = 4_000_000  # draws times groups, over which the prior is averaged
_ENOUGH_VISITS = 100  # for effects to come from the draws themselves


class _Counted(NamedTuple):
    share: Array
    error: Array
    n_draws: int


def _count(events: sparse.sparray, draws: Draws) -> _Counted:
    return _Counted(*frequencies(events, draws.n_chains), len(draws.heads))


def _blend(log_odds: Array, error: Array, counted: _Counted) -> tuple[Array, Array]:
    """Weigh smooth estimates against visit counts by their variances.

    Counts rest on far more draws, and win for middling chances; the smooth estimate wins for
    extreme ones, unless the counts show that it has missed something.
    """
    sign = np.where(log_odds > 0, -1, 1)
    log_rare = log_expit(sign * log_odds)
    share = np.where(sign > 0, counted.share, 1 - counted.share).clip(0, 1)
    rare = np.exp(log_rare)
    noise = np.maximum(counted.error**2, (rare + 1 / counted.n_draws) / counted.n_draws)
    variance = np.maximum(error**2, (share - rare) ** 2 - 1.01 * noise)
    weight = variance / (variance + noise)
    with np.errstate(divide="ignore"):
        log_rare = np.logaddexp(np.log1p(-weight) + log_rare, np.log(weight * share))
    # The two come from the same chains, so their errors are added and not squared.
    error = np.minimum(weight * np.sqrt(noise) + (1 - weight) * np.sqrt(variance), np.sqrt(noise))
    return sign * (log_rare - np.log1p(-np.exp(np.minimum(log_rare, -1e-12)))), error


def _blend_rough(log_odds: Array, counted: _Counted) -> Array:
    """The same, for an estimate that is good to a factor of two or so."""
    return _blend(log_odds, 0.5 * expit(-np.abs(log_odds)), counted)[0]


def _region_log_odds(regions: sparse.csc_array, log_odds: Array, averages: Averages) -> Array:
    """As if clusters were independent; a cluster misses a region by being vacant or elsewhere."""
    region, variant = regions.T.nonzero()
    p, n_regions = len(log_odds), regions.shape[1]
    pairs, first, pair = np.unique(region.astype(np.int64) * p + averages.clusters[variant], True, True)
    cluster = pairs % p
    within = np.exp(log_sum_by(pair, log_expit(log_odds[variant]), len(pairs)))
    missed = np.log1p(-np.minimum(within, 0.5))
    for index in np.flatnonzero(within > 0.5):
        inside = variant[pair == index]
        elsewhere = np.setdiff1d(np.flatnonzero(averages.clusters == cluster[index]), inside)
        direct = np.logaddexp.reduce(
            averages.alone[elsewhere], initial=averages.vacant[variant[first[index]]]
        )
        each = log_expit(-log_odds[inside])
        missed[index] = min(direct, each.min()) if np.isfinite(direct) else each.sum()
    return odds_against(np.minimum(np.bincount(pairs // p, missed, n_regions), -1e-300))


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


def _coefficients(target: Target, draws: Draws) -> Coefficients:
    parts = [np.vstack([summarise(v), *mixing(draws.by_chain(v))]) for v in (draws.dense, draws.sparse)]
    return Coefficients.of(target.prior, np.hstack(parts))


class _Visits(NamedTuple):
    """How often the draws hold each variant, each region, and anything at all."""

    variants: _Counted
    regions: _Counted
    anything: _Counted


def _by_counting(
    target: Target,
    draws: Draws,
    sample: Sample,
    regions: sparse.csc_array,
    visits: _Visits,
    empty_prior: float,
) -> Posterior:
    prior, n = target.prior, len(draws.heads)
    affordable = _PRIOR_VALUES // (len(prior.sizes) + prior.n_coefficients)
    places, weights = pick(draws, int(np.clip(affordable, 32, 2000)))
    chances = sample.carried.chances if sample.carried else None
    prior_odds, region_prior_odds = mean_prior(prior, draws.coefficients(places), weights, regions, chances)
    beta, variance, shares = effects_of(target, draws.models, np.zeros(n))
    firsts, kinds = draws.models.distinct()
    return Posterior(
        log_odds=logit(visits.variants.share.clip(0, 1)),
        error=visits.variants.error,
        beta=beta,
        variance=variance,
        shares=shares,
        prior_log_odds=prior_odds,
        region_log_odds=logit(visits.regions.share.clip(0, 1)),
        region_prior_log_odds=region_prior_odds,
        models=draws.models.take(firsts),
        model_chances=np.bincount(kinds) / n,
        coefficients=_coefficients(target, draws),
        scale_chances=np.bincount(draws.heads["scale"], minlength=len(target.scales)) / n,
        log_global_bf=float(logit(visits.anything.share[0]) + logit(empty_prior)),
    )


def _log_global_bf(
    target: Target, draws: Draws, log_odds: Array, averages: Averages, anything: _Counted, empty_prior: float
) -> float:
    if anything.share[0] > 0.5:
        chances = expit(log_odds)[:, None] * averages.shares + 1e-300
        marginal = log_marginal_likelihood(target, draws, averages.clusters, chances)
        log_empty = min(target.empty_evidence + np.log(empty_prior) - marginal, -0.5)
    else:
        log_empty = min(float(log_expit(-log_odds).sum()), -1e-300)
    odds = _blend_rough(odds_against(np.array([log_empty])), anything)[0]
    return float(odds + logit(empty_prior))


def estimate(
    estimator: str, outline: Outline, draws: Draws, regions: sparse.csc_array, workers: Workers
) -> Posterior:
    target, empty_prior = outline.target, prior_of_empty(outline.target.prior)
    incidence = draws.models.incidence(target.n_variants, len(target.codings))
    anything = sparse.csr_array(np.sign(draws.heads["size"], dtype=float)[:, None])
    visits = _Visits(
        *(_count(events, draws) for events in (incidence, (incidence @ regions).sign(), anything))
    )
    sample = sample_of(outline, draws, workers)
    counted = _by_counting(target, draws, sample, regions, visits, empty_prior)
    if estimator == "frequency":
        return counted
    if estimator == "renormalised":
        return renormalise(target, counted, regions, workers)

    averages = average_odds(outline, sample, workers)
    log_odds, error = _blend(averages.log_odds, averages.error, visits.variants)
    seen = visits.variants.share * len(draws.heads) >= _ENOUGH_VISITS
    smoothed = replace(
        counted,
        log_odds=log_odds,
        error=error,
        beta=np.where(seen, counted.beta, averages.beta),
        variance=np.where(seen, counted.variance, averages.variance),
        shares=np.where(seen[:, None], counted.shares, averages.shares),
        region_log_odds=_blend_rough(_region_log_odds(regions, log_odds, averages), visits.regions),
        log_global_bf=_log_global_bf(target, draws, log_odds, averages, visits.anything, empty_prior),
    )
    return _among_twins(averages.twins, smoothed)
