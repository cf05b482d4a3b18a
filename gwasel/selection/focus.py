"""Where a chain spends its effort: a few hot variants always, and a random pool of the rest.

A pool holds the current model, and each other cold term with its own chance q. Given the pool,
the posterior is the original one with each term's prior odds divided by q. Drawing a pool and
then sampling within it is therefore a Gibbs step, exact for any q.

The variants of a gene raise each other's prior, so several cold ones in a model would hold each
other there for ever. A family of such terms may therefore join the pool whole, and is far likelier
to when it has a member. The ratio of those two chances weighs on the family's first member.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from gwasel.core.arrays import Array, offsets
from gwasel.selection.target import Target

_SMALLEST_POOL, _LARGEST_POOL = 64, 1024
_HOT_VALUES, _FEWEST_HOT, _MOST_HOT = 1 << 24, 384, 2048
_LEAST_HOT, _ALWAYS_HOT = 2e-3, 0.02
_SWAP_R2, _CLUSTER_R2 = 0.08, 0.25
_WHOLE_IF_VACANT, _WHOLE_IF_HELD = 1e-6, 0.4


class Pool(NamedTuple):
    """The terms that a round may use, by slot."""

    terms: Array
    offsets: Array  # added to the log prior odds
    families: Array  # -1 for none
    entries: Array  # added too, if it is the only member of its family


def hot_capacity(target: Target) -> int:
    """The variants whose columns are kept at hand, unless more than that many matter."""
    return min(max(_HOT_VALUES // target.n_samples, _FEWEST_HOT), _MOST_HOT) // len(target.codings)


@dataclass(frozen=True)
class Focus:
    importance: Array  # [term] -> a rough inclusion probability
    hints: Array  # [term] -> a rough log Bayes factor
    hot: Array  # terms, ascending; all codings of each hot variant
    columns: Array
    r2: Array  # among the hot terms
    neighbours: Array
    rates: Array  # cumulative over terms; one joins the pool with chance 1 - exp(-rate)
    cold_share: float  # of a typical model
    families: Array  # [term] -> a number for the cold terms of each gene, or -1

    @property
    def has_pool(self) -> bool:
        return len(self.hot) < len(self.rates)

    def with_others(self, terms: Array) -> Array:
        """The hot terms, then those of `terms` that are not hot."""
        return np.concatenate([self.hot, np.setdiff1d(terms, self.hot)])

    @cached_property
    def _relatives(self) -> tuple[Array, Array]:
        """The terms of all families, back to back, and where each family starts."""
        related = np.flatnonzero(self.families >= 0)
        families = self.families[related]
        return related[np.argsort(families, kind="stable")], offsets(np.bincount(families))

    def pool(self, model: Array, rng: Generator) -> Pool:
        if not self.has_pool:
            return Pool(self.hot, np.zeros(len(self.hot)), self.families, np.zeros(len(self.hot)))
        relatives, starts = self._relatives
        chances = np.full(len(starts), _WHOLE_IF_VACANT)  # with a last one for family -1
        chances[self.families[model]] = _WHOLE_IF_HELD
        whole = np.append(rng.random(len(starts) - 1) < chances[:-1], False)
        points = rng.uniform(0, self.rates[-1], rng.poisson(self.rates[-1]))
        joining = [relatives[starts[family] : starts[family + 1]] for family in np.flatnonzero(whole)]
        terms = self.with_others(
            np.concatenate([model, np.searchsorted(self.rates, points, "right"), *joining])
        )
        families, cold = self.families[terms], terms[len(self.hot) :]
        rates = self.rates[cold] - np.where(cold > 0, self.rates[cold - 1], 0)
        singly = np.concatenate([np.zeros(len(self.hot)), -np.log(-np.expm1(-rates))])
        entries = np.log([(1 - _WHOLE_IF_HELD) / (1 - _WHOLE_IF_VACANT), _WHOLE_IF_HELD / _WHOLE_IF_VACANT])
        return Pool(terms, np.where(whole[families], 0, singly), families, entries[whole[families] * 1])

    def clusters(self, n_codings: int) -> tuple[Array, Array]:
        """The hot variants, and for each the first of them that stands for its linked cluster."""
        count = len(self.hot) // n_codings
        linked = self.r2[::n_codings, ::n_codings] >= _CLUSTER_R2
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
    return target.terms_of(np.sort(np.argsort(-by_variant, kind="stable")[:count]))


def _squared_correlations(centred: Array) -> Array:
    products = centred @ centred.T
    scale = 1 / np.sqrt(np.maximum(np.diag(products), 1e-20))
    products *= scale
    products *= scale[:, None]
    return np.square(products, out=products)


def _pool_rates(size: float, hot: Array, importance: Array, log_prior_odds: Array) -> Array:
    """Mostly by importance, partly by prior, and a little evenly, so that every term has its turn."""
    rates = np.zeros(len(importance))
    guides = {0.7: importance.copy(), 0.25: np.exp(log_prior_odds.clip(-40, 0)), 0.05: rates + 1}
    for share, weights in guides.items() if len(hot) < len(importance) else ():
        weights[hot] = 0
        rates += share * size * weights / weights.sum()
    return rates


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
    r2 = _squared_correlations(columns)
    neighbours = np.where(r2 >= _SWAP_R2, r2, 0) * (importance[hot].astype(np.float32) + 0.004)
    np.fill_diagonal(neighbours, 0)
    cold_share = 1 - importance[hot].sum() / importance.sum()
    largest = min(_LARGEST_POOL, max(hot_capacity(target) // 2, _SMALLEST_POOL))
    pool_size = np.clip(cold_share * (700 + 16 * importance.sum()), _SMALLEST_POOL, largest)
    rates = _pool_rates(pool_size, hot, importance, log_prior_odds)
    families = np.repeat(target.prior.families(), len(target.codings))
    families[hot] = -1
    return Focus(
        importance, hints, hot, columns, r2, neighbours.cumsum(axis=1), rates.cumsum(), cold_share, families
    )
