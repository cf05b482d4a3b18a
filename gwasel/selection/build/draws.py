"""Draws of a block's effects, to which the variances of its rows are fitted (stochastic EM).

The residual of a forward selection would keep every signal that just misses its threshold. That raises the
variances, which then hide more signals.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from gwasel.core.arrays import Array
from gwasel.selection.model.likelihood import Independent
from gwasel.selection.model.slab import Slab
from gwasel.selection.model.study import Study
from gwasel.selection.model.terms import Terms
from gwasel.selection.sampling.draws import Point
from gwasel.selection.sampling.informed import EVEN_ODDS, Scope, run_round
from gwasel.selection.sampling.worker import Worker

ROUNDS = 8

_SETTLING, _DRAWS = 2, 8
_MOST_MEMBERS = 40
_VISIBLE = 9.0  # χ². Smaller effects cannot be told from the background, and count towards it


class Drawn(NamedTuple):
    """Means over some draws."""

    squares: Array  # [row] -> of what the visible effects leave
    explained: float  # the squares of those effects' own sum
    size: float  # of the model
    last: Array  # the terms of the last draw
    scales: Array | float = 0.0  # [scale] -> the share of the draws that have it, and some member

    @staticmethod
    def of(response: Array, residuals: Array, size: float, last: Array) -> Drawn:
        explained = np.square(response - residuals).sum(axis=1).mean()
        return Drawn(np.square(residuals).mean(axis=0), float(explained), size, last)


def log_odds_of(found: Sequence[Drawn], n_terms: int) -> float:
    """The prior odds that these draws imply for each of their blocks' terms."""
    return float(np.log((sum(drawn.size for drawn in found) + np.log(2)) / n_terms))


def slab_of(found: Sequence[Drawn], slab: Slab) -> Slab:
    """With the chances of its scales that these draws imply, under a flat prior."""
    return replace(slab, weights=np.ones(len(slab)) + sum(drawn.scales for drawn in found))


class Drawer(NamedTuple):
    terms: Terms
    slab: Slab
    log_odds: float

    def __call__(
        self, columns: Array, response: Array, variances: Array, start: Array, rng: Generator
    ) -> Drawn:
        """`columns` are [term, row], in the slab's units, and `variances` those of the rows."""
        weights = (1 / variances).astype(np.float32)
        likelihood = Independent(
            bounds=np.array([0, len(columns)]),
            scores=columns @ (response * weights).astype(np.float32),
            diagonal=np.einsum("ij,ij,j->i", columns, columns, weights),
            units=np.ones(1),
            grams=[lambda first, stop: (columns[first:stop] * weights) @ columns.T],
            variances=np.zeros(1),
        )
        study = Study(self.terms, self.slab, likelihood, EVEN_ODDS, _MOST_MEMBERS)
        scope = Scope(0, self.log_odds, has_prior=False)
        done = run_round(
            Worker(study), Point.of(study, start, np.empty(0)), range(_SETTLING + _DRAWS), 1, rng, scope
        )
        sizes, members = done.heads["size"][:, 0], done.members
        terms, places = np.unique(members["term"], return_inverse=True)
        effects = np.zeros((len(sizes), len(terms)), np.float32)
        is_visible = members["beta"] ** 2 > _VISIBLE * members["variance"]
        effects[np.arange(len(sizes)).repeat(sizes), places] = members["drawn"] * is_visible
        residuals = response - effects[_SETTLING:] @ columns[terms]
        drawn = Drawn.of(response, residuals, float(sizes[_SETTLING:].mean()), done.end.members["term"])
        scales = np.bincount(done.heads["scale"][_SETTLING:, 0], sizes[_SETTLING:] > 0, len(self.slab))
        return drawn._replace(scales=scales / _DRAWS)
