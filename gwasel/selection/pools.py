"""Random pools of the cold terms.

A pool holds the current model, and each other cold term with its own chance q. Given the pool,
the posterior is the original one with each term's prior odds divided by q. Drawing a pool and
then sampling within it is therefore a Gibbs step, exact for any q.

The variants of a gene raise each other's prior, so several cold ones in a model would hold each
other there for long. A family of such terms may therefore join the pool whole, and is far likelier
to when it has members. The ratios of those chances weigh on its first and second.

A pool with few others beside a large model would keep the model large. So some pools are wide, and
more of them as the model grows, which weighs on its size in the same way.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from gwasel.core.arrays import Array, offsets

_WHOLE_WITH_ONE, _WHOLE_WITH_MORE = 0.3, 0.9
_SURPLUS, _WIDE_CHANCES = (5, 35), (0.03, 0.75)  # members beyond the usual number, and the chances there


class Pool(NamedTuple):
    """The terms that a round may use, by slot. The hot ones come first."""

    terms: Array
    offsets: Array  # added to the log prior odds
    families: Array  # -1 for none
    entries: Array  # [slot, first or second] -> added too, if it is that member of its family
    whole: Array  # whether its family joined whole
    growth: Array  # [size] -> added too, on adding a member to so many


def with_others(hot: Array, terms: Array) -> Array:
    """The hot terms, then those of `terms` that are not hot."""
    return np.concatenate([hot, np.setdiff1d(terms, hot)])


def _rates(sizes: Array, hot: Array, importance: Array, log_prior_odds: Array) -> Array:
    """Cumulative, for so many terms by importance, by prior and evenly. A chance is 1 - exp(-rate)."""
    rates = np.zeros(len(importance))
    guides = importance.copy(), np.exp(log_prior_odds.clip(-40, 0)), rates + 1
    for size, weights in zip(sizes, guides, strict=True) if len(hot) < len(importance) else ():
        weights[hot] = 0
        rates += size * weights / weights.sum()
    return rates.cumsum()


class Pools:
    """About `size` terms join singly, or `widest` in a wide pool, and half `size` in vacant families."""

    def __init__(
        self,
        size: float,
        widest: float,
        max_size: int,
        hot: Array,
        importance: Array,
        log_prior_odds: Array,
        families: Array,
    ) -> None:
        self._hot, self._families = hot, families.copy()
        usual, extra = size * np.array([0.7, 0.25, 0.05]), (widest - size) * np.array([0.3, 0.2, 0.5])
        self._rates = [_rates(sizes, hot, importance, log_prior_odds) for sizes in (usual, usual + extra)]
        self._wide_chances = np.interp(np.arange(max_size + 1) - importance.sum(), _SURPLUS, _WIDE_CHANCES)
        self._wide_chances *= widest > 1.5 * size and self.size > 0
        self._families[hot] = -1
        related = np.flatnonzero(self._families >= 0)
        counts, mass = np.bincount(families[related]), np.bincount(families[related], importance[related])
        self._relatives, self._starts = related[np.argsort(families[related], kind="stable")], offsets(counts)
        vacant = (mass * size / 2 / (mass @ counts + 1e-300)).clip(1e-6, _WHOLE_WITH_MORE)
        # [family, none, one or more members] -> the chance of joining whole. Family -1 never does.
        chances = np.maximum(vacant[:, None], [0, _WHOLE_WITH_ONE, _WHOLE_WITH_MORE])
        self._chances = np.vstack([chances, np.full(3, 1e-300)])

    @property
    def size(self) -> float:
        """The terms that usually join singly; 0 if all are hot."""
        return float(self._rates[0][-1])

    def draw(self, model: Array, rng: Generator) -> Pool:
        count, starts = len(self._chances), self._starts
        held = np.minimum(np.bincount(self._families[model] % count, minlength=count), 2)
        whole = rng.random(count) < self._chances[np.arange(count), held]
        joining = [
            self._relatives[starts[family] : starts[family + 1]] for family in np.flatnonzero(whole[:-1])
        ]
        wide = bool(rng.random() < self._wide_chances[len(model)])
        running, growth = (
            self._rates[wide],
            np.diff(np.log(self._wide_chances if wide else 1 - self._wide_chances)),
        )
        singles = np.searchsorted(running, rng.uniform(0, running[-1], rng.poisson(running[-1])), "right")
        terms = with_others(self._hot, np.concatenate([model, singles, *joining]))
        families, cold = self._families[terms], terms[len(self._hot) :]
        rates = running[cold] - np.where(cold > 0, running[cold - 1], 0)
        singly = np.concatenate([np.zeros(len(self._hot)), -np.log(-np.expm1(-rates))])
        whole, chances = whole[families], self._chances[families]
        entries = np.diff(np.log(np.where(whole[:, None], chances, 1 - chances)))
        return Pool(terms, np.where(whole, 0, singly), families, entries, whole, growth)
