"""Random pools of the cold terms.

A pool holds the current model, and each other cold term with its own chance q. Given the pool,
the posterior is the original one with each term's prior odds divided by q. Drawing a pool and
then sampling within it is therefore a Gibbs step, exact for any q.

The variants of a gene raise each other's prior, so several cold ones in a model would hold each
other there for long. A family of such terms may therefore join the pool whole, and is far likelier
to when it has members. The ratios of those chances weigh on its first and second.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from gwasel.core.arrays import Array, offsets

_WHOLE_WITH_ONE, _WHOLE_WITH_MORE = 0.3, 0.9


class Pool(NamedTuple):
    """The terms that a round may use, by slot. The hot ones come first."""

    terms: Array
    offsets: Array  # added to the log prior odds
    families: Array  # -1 for none
    entries: Array  # [slot, first or second] -> added too, if it is that member of its family
    whole: Array  # whether its family joined whole


def with_others(hot: Array, terms: Array) -> Array:
    """The hot terms, then those of `terms` that are not hot."""
    return np.concatenate([hot, np.setdiff1d(terms, hot)])


def _rates(size: float, hot: Array, importance: Array, log_prior_odds: Array) -> Array:
    """Mostly by importance, partly by prior, and a little evenly, so that every term has its turn."""
    rates = np.zeros(len(importance))
    guides = {0.7: importance.copy(), 0.25: np.exp(log_prior_odds.clip(-40, 0)), 0.05: rates + 1}
    for share, weights in guides.items() if len(hot) < len(importance) else ():
        weights[hot] = 0
        rates += share * size * weights / weights.sum()
    return rates


class Pools:
    """About `size` terms join singly, and half as many in vacant families. The arrays are by term."""

    def __init__(
        self, size: float, hot: Array, importance: Array, log_prior_odds: Array, families: Array
    ) -> None:
        self._hot, self._families = hot, families.copy()
        # Cumulative; a term joins singly with chance 1 - exp(-rate).
        self._rates = _rates(size, hot, importance, log_prior_odds).cumsum()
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
        """The terms that join singly; 0 if all are hot."""
        return float(self._rates[-1])

    def draw(self, model: Array, rng: Generator) -> Pool:
        count, starts = len(self._chances), self._starts
        held = np.minimum(np.bincount(self._families[model] % count, minlength=count), 2)
        whole = rng.random(count) < self._chances[np.arange(count), held]
        joining = [
            self._relatives[starts[family] : starts[family + 1]] for family in np.flatnonzero(whole[:-1])
        ]
        singles = np.searchsorted(self._rates, rng.uniform(0, self.size, rng.poisson(self.size)), "right")
        terms = with_others(self._hot, np.concatenate([model, singles, *joining]))
        families, cold = self._families[terms], terms[len(self._hot) :]
        rates = self._rates[cold] - np.where(cold > 0, self._rates[cold - 1], 0)
        singly = np.concatenate([np.zeros(len(self._hot)), -np.log(-np.expm1(-rates))])
        whole, chances = whole[families], self._chances[families]
        entries = np.diff(np.log(np.where(whole[:, None], chances, 1 - chances)))
        return Pool(terms, np.where(whole, 0, singly), families, entries, whole)
