"""Averages of the prior over its coefficients."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.special import logit, ndtri

from gwasel.core.arrays import Array, batches
from gwasel.selection.model.prior import Prior
from gwasel.selection.model.probit import log_chances

_NODES = np.linspace(-4, 5.5, 39)
_SMALL, _INTEGRATED_DRAWS = 0.005, 6


def _chances(prior: Prior, coefficients: Array) -> Iterator[tuple[Array, Array]]:
    """Some draws at a time, with [out or in, draw, group] -> the log chance."""
    for draws in batches(np.arange(len(coefficients)), max((1 << 18) // len(prior.sizes), 1)):
        yield draws, log_chances(prior.predictors(coefficients[draws]))


def _while_vacant(prior: Prior, coefficients: Array, entries: Array) -> Array:
    """The mean chance of some entries of the indicators, if their gene has no member."""
    groups, starts = prior.indicators.indices, prior.indicators.indptr
    columns = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    base = (
        prior.predictors(coefficients[None])[0, groups] - prior.spread * coefficients[prior.n_dense + columns]
    )
    selected = prior.chances[prior.n_dense :]
    density = np.exp(-(_NODES**2) / 2)
    total, chances = np.zeros(len(selected)), np.zeros(len(entries))
    for node, share in zip(_NODES, density / density.sum(), strict=True):
        excluded, included = log_chances(base + prior.spread * node)
        weights = np.exp(
            np.add.reduceat(prior.sizes[groups] * excluded, starts[:-1]).clip(-600).astype(float)
        )
        weights *= selected * share + (1 - selected) * (node == 0)
        total, chances = total + weights, chances + weights[columns[entries]] * np.exp(included[entries])
    return chances / total[columns[entries]]


def mean_chances(
    prior: Prior, coefficients: Array, weights: Array, members: list[Array] | None = None
) -> Array:
    """[group] -> its mean prior chance.

    Where it is small, much of a vacant gene's mean comes from values of its α too rare to be drawn.
    Given the groups of each draw's `members`, that α is integrated out instead.
    """
    marked = np.flatnonzero(np.diff(prior.by_group.indptr) * (members is not None))
    genes = prior.by_group.indices[prior.by_group.indptr[marked]]  # each one's first
    mean, (vacancy, while_held) = np.zeros(len(prior.sizes)), np.zeros((2, len(marked)))
    for draws, (_, included) in _chances(prior, coefficients):
        mean += weights[draws] @ (chances := np.exp(included))
        for row, draw in enumerate(draws if len(marked) else ()):
            assert members is not None
            is_held = np.zeros(prior.indicators.shape[1], bool)
            is_held[prior.by_group[members[draw]].indices] = True
            vacancy += weights[draw] * ~is_held[genes]
            while_held += weights[draw] * is_held[genes] * chances[row, marked]
    if (is_small := mean[marked] < _SMALL).any():
        entries = np.unique(prior.indicators.indices, return_index=True)[1]
        few = np.searchsorted(weights.cumsum(), (np.arange(_INTEGRATED_DRAWS) + 0.5) / _INTEGRATED_DRAWS)
        integrated = vacancy * np.mean([_while_vacant(prior, coefficients[d], entries) for d in few], 0)
        mean[marked[is_small]] = (while_held + integrated)[is_small]
    return mean.clip(1e-300, 1 - 1e-15)


def mean_prior(
    prior: Prior,
    coefficients: Array,
    weights: Array,
    regions: sparse.csc_array,
    members: list[Array] | None = None,
) -> tuple[Array, Array]:
    """The log odds of the mean prior chance of each variant, and of each region."""
    p = len(prior.groups)
    n_groups = len(prior.sizes)
    better = mean_chances(prior, coefficients, weights, members)
    by_group = sparse.csr_array((np.ones(p), (prior.groups, np.arange(p))), (n_groups, p)) @ regions
    plain, (occupied, vacant) = np.full(n_groups, 1e-300), np.full((2, regions.shape[1]), 1e-300)
    for draws, (excluded, included) in _chances(prior, coefficients[: len(coefficients) * regions.shape[1]]):
        empty = excluded @ by_group
        plain += weights[draws] @ np.exp(included)
        occupied -= weights[draws] @ np.expm1(empty)
        vacant += weights[draws] @ np.exp(empty)
    region_odds = np.log(occupied) - np.log(vacant) + np.log((better @ by_group) / (plain @ by_group))
    return logit(better)[prior.groups], region_odds


def prior_of_empty(prior: Prior) -> float:
    """The chance of the empty model, with the coefficients integrated out."""
    count = int(np.clip(2e6 // (len(prior.sizes) + prior.n_coefficients), 64, 20_000))
    coefficients = prior.draw(count, np.random.default_rng(0))
    if prior.n_baselines:  # which matters most, so it is spread evenly
        coefficients[:, 0] = ndtri((np.arange(count) + 0.5) / count)
    total = sum(np.exp(excluded @ prior.sizes).sum() for _, (excluded, _) in _chances(prior, coefficients))
    return float(max(total, 1e-3) / count)
