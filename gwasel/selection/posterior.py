"""What a run concludes, whichever sampler and estimator led there."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import log_ndtr, logit, ndtr

from gwasel.core.arrays import Array, batches
from gwasel.selection.draws import ModelList
from gwasel.selection.prior import Prior


class Coefficients(NamedTuple):
    """Summaries of a and α, in the order of `Prior.names`."""

    mean: Array
    sd: Array
    lower: Array
    upper: Array
    positive: Array
    rhat: Array
    ess: Array

    @staticmethod
    def of(prior: Prior, summaries: Array) -> "Coefficients":
        """From [summary, coefficient], in the order and the units of a vector of coefficients."""
        ordered = summaries[:, prior.places]
        ordered[:4] *= prior.units
        return Coefficients(*ordered)


@dataclass(frozen=True)
class Posterior:
    log_odds: Array  # [variant]; infinite only under estimators that count visits
    error: Array  # of the PIP
    beta: Array
    variance: Array
    shares: Array  # [variant, coding], given inclusion
    prior_log_odds: Array
    region_log_odds: Array
    region_prior_log_odds: Array
    models: ModelList  # distinct
    model_chances: Array
    coefficients: Coefficients
    scale_chances: Array
    log_global_bf: float


def summarise(draws: Array, weights: Array | None = None) -> Array:
    """The first five summaries of [draw, coefficient], as rows."""
    weights = np.full(len(draws), 1 / len(draws)) if weights is None else weights
    out = np.empty((5, draws.shape[1]))
    for columns in batches(np.arange(draws.shape[1]), max((1 << 20) // len(draws), 1)):
        values = draws[:, columns].astype(np.float64)
        mean, order = weights @ values, np.argsort(values, axis=0)
        ordered, below = np.take_along_axis(values, order, 0), weights[order].cumsum(axis=0)
        limits = [
            ordered[(below >= level).argmax(axis=0), np.arange(len(columns))] for level in (0.025, 0.975)
        ]
        out[:, columns] = (mean, np.sqrt(weights @ (values - mean) ** 2), *limits, weights @ (values > 0))
    return out


def _predictors(prior: Prior, coefficients: Array) -> Iterator[tuple[Array, Array]]:
    for draws in batches(np.arange(len(coefficients)), max((1 << 21) // len(prior.sizes), 1)):
        yield draws, prior.predictors(coefficients[draws]).clip(-36, 36)


def mean_prior(
    prior: Prior, coefficients: Array, weights: Array, regions: sparse.csc_array, better: Array | None = None
) -> tuple[Array, Array]:
    """The log odds of the mean prior chance of each variant, and of each region.

    `better` replaces each group's mean, and scales the odds of regions to match.
    """
    p, n_groups = len(prior.groups), len(prior.sizes)
    by_group = sparse.csr_array((np.ones(p), (prior.groups, np.arange(p))), (n_groups, p)) @ regions
    inside, (occupied, vacant) = np.zeros(n_groups), np.zeros((2, regions.shape[1]))
    for draws, predictors in _predictors(prior, coefficients):
        inside += weights[draws] @ ndtr(predictors)
        if regions.shape[1]:
            empty = np.maximum(log_ndtr(-predictors) @ by_group, -700)
            occupied -= weights[draws] @ np.expm1(empty)
            vacant += weights[draws] @ np.exp(empty)
    region_odds = np.log(occupied) - np.log(vacant)
    if better is not None:
        inside, region_odds = better, region_odds + np.log((better @ by_group) / (inside @ by_group))
    return logit(np.minimum(inside, 1 - 1e-15))[prior.groups], region_odds


def prior_of_empty(prior: Prior) -> float:
    """The chance of the empty model, with the coefficients integrated out."""
    if prior.n_coefficients == 1:
        nodes, weights = np.polynomial.hermite_e.hermegauss(160)
        coefficients = nodes[:, None]
        if len(prior.sizes) > 1000:
            coefficients, weights = coefficients[weights > 1e-5], weights[weights > 1e-5]
    else:
        count = (
            int(np.clip(3e6 // (len(prior.sizes) + prior.n_coefficients), 64, 20_000))
            if prior.n_coefficients
            else 1
        )
        coefficients = np.random.default_rng(0).standard_normal((count, prior.n_coefficients))
        weights = np.ones(count)
    total = sum(weights[d] @ np.exp(log_ndtr(-x) @ prior.sizes) for d, x in _predictors(prior, coefficients))
    return float(max(total / weights.sum(), 1e-3 / len(weights)))
