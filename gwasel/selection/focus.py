"""Where a chain spends its effort: a few hot variants always, and a random pool of the rest."""

from dataclasses import dataclass

import numpy as np

from gwasel.core.arrays import Array
from gwasel.selection.neighbours import Neighbours, neighbours_among
from gwasel.selection.pools import Pools
from gwasel.selection.target import Target

_SMALLEST_POOL, _LARGEST_POOL = 64, 1024
_HOT_VALUES, _FEWEST_HOT, _MOST_HOT = 1 << 24, 384, 2048
_LEAST_HOT, _ALWAYS_HOT = 2e-3, 0.02
CLUSTER_R2 = 0.25


def hot_capacity(target: Target) -> int:
    """The variants whose columns are kept at hand, unless more than that many matter."""
    return min(max(_HOT_VALUES // target.n_samples, _FEWEST_HOT), _MOST_HOT) // len(target.codings)


@dataclass(frozen=True)
class Focus:
    importance: Array  # [term] -> a rough inclusion probability
    hints: Array  # [term] -> a rough log Bayes factor
    hot: Array  # terms, the most important first; all codings of each hot variant
    columns: Array
    neighbours: Neighbours
    pools: Pools
    cold_share: float  # of a typical model

    def clusters(self, n_codings: int) -> tuple[Array, Array]:
        """The hot variants, and for each the first of them that stands for its linked cluster."""
        count = len(self.hot) // n_codings
        linked = self.neighbours.r2[::n_codings, ::n_codings] >= CLUSTER_R2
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
        count = max(needed, useful, min(_FEWEST_HOT, capacity))
    return target.terms_of(np.argsort(-by_variant, kind="stable")[:count])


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
    neighbours = neighbours_among(columns, np.sqrt(importance[hot]) + importance[hot] + 0.004)
    cold_share = 1 - importance[hot].sum() / importance.sum()
    largest = min(_LARGEST_POOL, max(hot_capacity(target) // 2, _SMALLEST_POOL))
    pool_size = np.clip(cold_share * (700 + 16 * importance.sum()), _SMALLEST_POOL, largest)
    families = np.repeat(target.prior.narrow.families, len(target.codings))
    pools = Pools(pool_size, largest, target.largest_size, hot, importance, log_prior_odds, families)
    return Focus(importance, hints, hot, columns, neighbours, pools, cold_share)
