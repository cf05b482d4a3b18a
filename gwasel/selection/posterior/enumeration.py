"""The posterior of a few variants, from every model."""

import numpy as np
from scipy import sparse
from scipy.special import ndtr, ndtri

from gwasel.core.arrays import Array, batches, log_sum, log_sum_by
from gwasel.core.job import Workers
from gwasel.selection.model.averages import mean_prior
from gwasel.selection.model.prior import Prior
from gwasel.selection.model.slab import Slab
from gwasel.selection.model.study import Study
from gwasel.selection.model.terms import Terms
from gwasel.selection.posterior.listing import Fitted, fit_all, weighed
from gwasel.selection.posterior.posterior import Coefficients, Posterior, summarise
from gwasel.selection.sampling.draws import HEAD, MEMBER, Draws, ModelList
from gwasel.selection.sampling.worker import Workshop

MOST_MODELS = 1 << 20

_QUICKER_FITS = 13_000  # about what the chains need
_REPLICATES = 8
_WIDENING = 1.5
_DRAWS = 512


def n_models(terms: Terms) -> float:
    return float(terms.each + 1) ** min(terms.n_variants, 64)


def is_quicker(terms: Terms, slab: Slab, prior: Prior) -> bool:
    return n_models(terms) * len(slab) <= _QUICKER_FITS and prior.n_coefficients <= 8


def _all_models(study: Study) -> tuple[ModelList, Array]:
    """The models, the empty one first, and for each a bit mask of its variants."""
    p, base = study.n_variants, study.terms.each + 1
    digits = np.stack(np.unravel_index(np.arange(base**p), (base,) * p), axis=1).astype(np.int8)
    digits = digits[(digits > 0).sum(axis=1) <= study.max_size]
    owners, variants = np.nonzero(digits)
    members = np.zeros(len(owners), MEMBER)
    members["term"] = variants * (base - 1) + digits[owners, variants] - 1
    return ModelList((digits > 0).sum(axis=1), members), (digits > 0) @ (1 << np.arange(p))


def _nodes(prior: Prior) -> tuple[Array, Array]:
    """Interleaved, independent rules for integrating over the coefficients' prior."""
    d = prior.n_coefficients
    if d <= 1 and (prior.chances == 1).all():
        grid = np.linspace(-9, 9, 512 * _REPLICATES if d else _REPLICATES)[:, None][:, :d]
        weights = np.exp(-(grid**2).sum(axis=1) / 2)
        return grid, weights / weights.sum()
    from scipy.stats import qmc  # slow to import

    power = 13 if d <= 64 else 8
    rules = [qmc.Sobol(d, seed=replicate).random_base2(power) for replicate in range(_REPLICATES)]
    # Wider than the prior, whose tails hold the large models.
    widening = _WIDENING ** min(1, 3 / d)
    uniforms = np.stack(rules, axis=1).reshape(-1, d)
    tried = np.minimum(2 * prior.chances, (1 + prior.chances) / 2)
    on = uniforms < tried  # selected somewhat more often than under the prior
    nodes = ndtri((uniforms / tried).clip(1e-12, 1 - 1e-12)) * widening * on
    ratios = np.exp(-(nodes**2) * (1 - widening**-2) / 2) * widening * prior.chances / tried
    weights = np.where(on, ratios, (1 - prior.chances) / np.maximum(1 - tried, 1e-9)).prod(axis=1)
    return nodes, weights / weights.sum()


def _subset_chances(predictors: Array) -> Array:
    """[node, variant] -> [node, bit mask of the included]."""
    chances = np.ones((len(predictors), 1))
    for x in predictors.T:
        chances = np.hstack([chances * ndtr(-x)[:, None], chances * ndtr(x)[:, None]])
    return chances


def _integrate(prior: Prior, nodes: Array, weights: Array, evidence: Array) -> tuple[Array, Array]:
    """The prior of each subset and the likelihood of each node, by splitting the variants in two."""
    half = len(prior.groups) // 2
    table = evidence.reshape(-1, 1 << half)
    subsets, likelihoods = np.zeros(table.shape), np.empty(len(nodes))
    for batch in batches(np.arange(len(nodes)), 2048):
        predictors = prior.predictors(nodes[batch])[:, prior.groups].astype(np.float64)
        low = _subset_chances(predictors[:, :half])
        high = _subset_chances(predictors[:, half:])
        subsets += (high.T * weights[batch]) @ low
        likelihoods[batch] = (high @ table * low).sum(axis=1)
    return np.maximum(subsets.ravel(), 1e-300), likelihoods


def _as_draws(prior: Prior, fitted: Fitted, chances: Array, nodes: Array, weights: Array) -> Draws:
    """Evenly spread ones, from which to tell the signals. The coefficients are not paired with the models."""
    rng, points = np.random.default_rng(0), (np.arange(_DRAWS) + 0.5) / _DRAWS
    joint = (chances[:, None] * fitted.scale_chances).cumsum()
    which, scales = np.divmod(
        rng.permutation(np.searchsorted(joint, points * joint[-1])), fitted.scale_chances.shape[1]
    )
    heads, models = np.zeros((_DRAWS, 1), HEAD), fitted.models.take(which)
    heads["size"][:, 0], heads["scale"][:, 0] = models.sizes, scales
    dense, lifts = np.split(
        nodes[np.searchsorted(weights.cumsum(), points * weights.sum())], [prior.n_dense], axis=1
    )
    return Draws(1, _DRAWS, 0, heads, models, np.zeros(_DRAWS), dense, np.arange(_DRAWS), lifts, np.empty(0))


def enumerate_models(
    workshop: Workshop, regions: sparse.csc_array, workers: Workers
) -> tuple[Posterior, Draws]:
    study = workshop.study
    prior, p = study.prior, study.n_variants
    models, masks = _all_models(study)
    fitted = fit_all(workshop, models, workers)
    evidences = fitted.evidences - models.sizes * np.log(study.terms.each)
    by_subset = np.exp(log_sum_by(masks, evidences, 1 << p) - evidences.max())

    nodes, weights = _nodes(prior)
    likelihoods, priors, pips = np.empty(len(nodes)), [], []
    for replicate in range(_REPLICATES):
        rule = slice(replicate, None, _REPLICATES)
        subsets, likelihoods[rule] = _integrate(prior, nodes[rule], weights[rule], by_subset)
        joint = subsets * by_subset
        priors.append(subsets)
        pips.append([joint.reshape(-1, 2, 1 << j)[:, 1].sum() / joint.sum() for j in range(p)])
    subsets = np.sum(priors, axis=0)
    weights = weights * likelihoods / (weights @ likelihoods)

    log_weights = evidences + np.log(subsets[masks])
    prior_odds, region_prior_odds = mean_prior(prior, nodes, weights, regions)
    summaries = np.vstack([summarise(nodes, weights), np.full((2, prior.n_coefficients), np.nan)])
    allowed = subsets[np.unique(masks)[1:]].sum()
    posterior = Posterior(
        **weighed(study.terms, fitted, log_weights, regions),
        error=np.std(pips, axis=0, ddof=1) / np.sqrt(_REPLICATES),
        prior_log_odds=prior_odds,
        region_prior_log_odds=region_prior_odds,
        coefficients=Coefficients.of(prior, summaries),
        log_global_bf=float(log_sum(log_weights[1:]) - evidences[0] - np.log(allowed)),
    )
    return posterior, _as_draws(prior, fitted, posterior.model_chances, nodes, weights)
