"""Where a chain spends its effort: a few hot variants always, and a random pool of the rest.

A pool holds the current model, and each other cold term with its own chance q. Given the pool,
the posterior is the original one with each term's prior odds divided by q. Drawing a pool and
then sampling within it is therefore a Gibbs step, exact for any q.

The variants of a gene raise each other's prior, so several cold ones in a model would hold each
other there for ever. A family of such terms may therefore join the pool whole, and is far likelier
to when it has members. The ratios of those chances weigh on its first and second.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from gwasel.core.arrays import Array, offsets
from gwasel.selection.moves import Neighbours
from gwasel.selection.target import Target

_SMALLEST_POOL, _LARGEST_POOL = 64, 1024
_HOT_VALUES, _FEWEST_HOT, _MOST_HOT = 1 << 24, 384, 2048
_LEAST_HOT, _ALWAYS_HOT = 2e-3, 0.02
_SWAP_R2, _CLUSTER_R2 = 0.08, 0.25
_BINS = 512


class Pool(NamedTuple):
    """The terms that a round may use, by slot."""

    terms: Array
    offsets: Array  # added to the log prior odds
    families: Array  # -1 for none
    entries: Array  # [slot, first or second] -> added too, if it is that member of its family
    whole: Array  # whether its family joined whole


def hot_capacity(target: Target) -> int:
    """The variants whose columns are kept at hand, unless more than that many matter."""
    return min(max(_HOT_VALUES // target.n_samples, _FEWEST_HOT), _MOST_HOT) // len(target.codings)


class Families(NamedTuple):
    """The cold terms of each gene. Family -1 holds all other terms, and never joins."""

    of_term: Array
    terms: Array  # back to back
    starts: Array
    chances: Array  # [family, none, one or more members] -> of joining the pool whole


@dataclass(frozen=True)
class Focus:
    importance: Array  # [term] -> a rough inclusion probability
    hints: Array  # [term] -> a rough log Bayes factor
    hot: Array  # terms, the most important first; all codings of each hot variant
    columns: Array
    neighbours: Neighbours
    rates: Array  # cumulative over terms; one joins the pool with chance 1 - exp(-rate)
    cold_share: float  # of a typical model
    families: Families

    @property
    def has_pool(self) -> bool:
        return len(self.hot) < len(self.rates)

    def with_others(self, terms: Array) -> Array:
        """The hot terms, then those of `terms` that are not hot."""
        return np.concatenate([self.hot, np.setdiff1d(terms, self.hot)])

    def pool(self, model: Array, rng: Generator) -> Pool:
        of_term, relatives, starts, chances = self.families
        held = np.minimum(np.bincount(of_term[model] % len(chances), minlength=len(chances)), 2)
        whole = rng.random(len(chances)) < chances[np.arange(len(chances)), held]
        joining = [relatives[starts[family] : starts[family + 1]] for family in np.flatnonzero(whole[:-1])]
        points = rng.uniform(0, self.rates[-1], rng.poisson(self.rates[-1]))
        terms = self.with_others(
            np.concatenate([model, np.searchsorted(self.rates, points, "right"), *joining])
        )
        families, cold = of_term[terms], terms[len(self.hot) :]
        rates = self.rates[cold] - np.where(cold > 0, self.rates[cold - 1], 0)
        singly = np.concatenate([np.zeros(len(self.hot)), -np.log(-np.expm1(-rates))])
        whole, chances = whole[families], chances[families]
        entries = np.diff(np.log(np.where(whole[:, None], chances, 1 - chances)))
        return Pool(terms, np.where(whole, 0, singly), families, entries, whole)

    def clusters(self, n_codings: int) -> tuple[Array, Array]:
        """The hot variants, and for each the first of them that stands for its linked cluster."""
        count = len(self.hot) // n_codings
        linked = self.neighbours.r2[::n_codings, ::n_codings] >= _CLUSTER_R2
        importance = self.importance[self.hot].reshape(count, n_codings).sum(axis=1)
        leads = np.full(count, -1)
        for lead in np.argsort(-importance, kind="stable"):
            if leads[lead] < 0:
                leads[linked[lead] & (leads < 0)] = leads[lead] = lead
        variants = self.hot[::n_codings] // n_codings
        return variants, variants[leads]


def slots_of(model: Array, terms: Array) -> Array:
    order = np.argsort(terms, kind="stable")
    return order[np.searchsorted(terms, model, sorter=order)]


def _hot_terms(target: Target, importance: Array, favoured: Array) -> Array:
    by_variant = importance.reshape(target.n_variants, -1).sum(axis=1)
    by_variant[favoured] = np.maximum(by_variant[favoured], 2 * _ALWAYS_HOT)
    capacity, count = hot_capacity(target), target.n_variants
    if count > min(capacity, 2 * _FEWEST_HOT):
        needed = min((by_variant > _ALWAYS_HOT).sum(), 2 * capacity)
        useful = min((by_variant > _LEAST_HOT).sum(), capacity)
        count = max(needed, useful, min(64, capacity))
    return target.terms_of(np.argsort(-by_variant, kind="stable")[:count])


def _folded(columns: Array) -> Array:
    """Samples summed with random signs into a few bins, which keeps each correlation to about 0.04."""
    if columns.shape[1] <= 2 * _BINS:
        return columns
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), columns.shape[1])
    bins = np.zeros((len(columns), _BINS), np.float32)
    for start in range(0, len(signs), _BINS):
        part = columns[:, start : start + _BINS] * signs[start : start + _BINS]
        bins[:, : part.shape[1]] += part
    return bins


def _neighbours(centred: Array, weights: Array) -> Neighbours:
    centred = _folded(centred)
    products = centred @ centred.T
    scale = 1 / np.sqrt(np.maximum(np.diag(products), 1e-20))
    least = _SWAP_R2**0.25 / scale
    np.fill_diagonal(products, 0)
    linked = np.abs(products) >= np.outer(least, least)
    rows, slots = np.divmod(np.flatnonzero(linked), len(scale))
    r2 = np.zeros(products.shape, np.float32)
    r2[rows, slots] = (products[rows, slots] * (scale[rows] * scale[slots]).astype(np.float64)) ** 2
    starts, running = (
        offsets(np.bincount(rows, minlength=len(scale))),
        np.append(0, r2[rows, slots] * weights[slots]).cumsum(),
    )
    return Neighbours(starts, slots.astype(np.int32), running[1:] - running[starts[rows]], r2, weights)


def _pool_rates(size: float, hot: Array, importance: Array, log_prior_odds: Array) -> Array:
    """Mostly by importance, partly by prior, and a little evenly, so that every term has its turn."""
    rates = np.zeros(len(importance))
    guides = {0.7: importance.copy(), 0.25: np.exp(log_prior_odds.clip(-40, 0)), 0.05: rates + 1}
    for share, weights in guides.items() if len(hot) < len(importance) else ():
        weights[hot] = 0
        rates += share * size * weights / weights.sum()
    return rates


def _families(target: Target, hot: Array, importance: Array, size: float) -> Families:
    """Vacant families add about `size` terms to a pool."""
    of_term = np.repeat(target.prior.families, len(target.codings))
    of_term[hot] = -1
    terms = np.flatnonzero(of_term >= 0)
    counts, mass = np.bincount(of_term[terms]), np.bincount(of_term[terms], importance[terms])
    vacant = (mass * size / (mass @ counts + 1e-300)).clip(1e-6, 0.9)
    chances = np.column_stack([vacant, np.maximum(vacant, 0.3), 0 * vacant + 0.9])
    terms = terms[np.argsort(of_term[terms], kind="stable")]
    return Families(of_term, terms, offsets(counts), np.vstack([chances, np.full(3, 1e-300)]))


def focus_on(
    target: Target, importance: Array, log_prior_odds: Array, favoured: Array, outliers: Array
) -> Focus:
    """`importance` and the odds are by term; `favoured` variants are hot whatever their importance.

    `outliers` is added to the importance, for terms that other coefficients would favour.
    """
    hints = np.logaddexp(np.log(importance) - log_prior_odds, np.log(0.1))
    importance = importance + outliers * (4 / (4 + importance.sum()))
    hot = _hot_terms(target, importance, favoured)
    columns = target.columns(hot)
    neighbours = _neighbours(columns, importance[hot] + 0.004)
    cold_share = 1 - importance[hot].sum() / importance.sum()
    largest = min(_LARGEST_POOL, max(hot_capacity(target) // 2, _SMALLEST_POOL))
    pool_size = np.clip(cold_share * (700 + 16 * importance.sum()), _SMALLEST_POOL, largest)
    rates = _pool_rates(pool_size, hot, importance, log_prior_odds)
    families = _families(target, hot, importance, pool_size / 2)
    return Focus(importance, hints, hot, columns, neighbours, rates.cumsum(), cold_share, families)
