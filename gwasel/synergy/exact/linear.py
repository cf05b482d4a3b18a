"""Weighted least squares of chosen sets, from sums over their cells.

It is exact for a quantitative outcome, and the score test for a binary one. A set costs one pass over the
covariates, where a fit from scratch costs one for each pair of them.
"""

from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array, studentised
from gwasel.core.cholesky import factorise
from gwasel.null.model import Weighted
from gwasel.synergy.exact.cells import Summands


class Scatter(NamedTuple):
    """Of the fixed columns and then the response, over each set's called samples."""

    weights: Array  # [set, cell]
    means: Array  # [set, cell, column]
    within: Array  # [set, column, column]: products about the cells' means

    @staticmethod
    def of(weights: Array, sums: Array, products: Array) -> Scatter:
        means = sums / np.where(weights > 0, weights, 1)[:, :, None]
        return Scatter(weights, means, products - means.transpose(0, 2, 1) @ sums)

    def grams(self, terms: Array) -> Array:
        """Of the fixed columns, these [term, cell] and the response, whose products fill only its row."""
        count, _, width = self.means.shape
        k = width - 1
        values = np.broadcast_to(terms.T, (count, *terms.T.shape))
        rows = np.concatenate([self.means[:, :, :k], values, self.means[:, :, k:]], axis=2)
        grams = (rows * self.weights[:, :, None]).transpose(0, 2, 1) @ rows
        grams[:, :k, :k] += self.within[:, :k, :k]
        grams[:, -1, :k] += self.within[:, k, :k]
        grams[:, -1, -1] += self.within[:, k, k]
        return grams


class Squares(NamedTuple):
    """By set."""

    explained: Array  # by the tested terms
    df: Array
    left: Array  # by all
    rank: Array
    beta: Array  # of the last term
    pivot: Array  # its SE is the residual SD over this; 0 if the others explain it


def squares(scatter: Scatter, terms: Array, n_tested: int) -> Squares:
    """The last `n_tested` of the terms against the others."""
    factors = scatter.grams(terms)
    for gram in factors:
        factorise(gram, len(gram))
    pivots, gains = np.diagonal(factors, 0, 1, 2)[:, :-1], factors[:, -1]
    return Squares(
        explained=(gains[:, -1 - n_tested : -1] ** 2).sum(axis=1),
        df=np.count_nonzero(pivots[:, -n_tested:], axis=1),
        left=gains[:, -1] ** 2,
        rank=np.count_nonzero(pivots, axis=1),
        beta=gains[:, -2] / np.where(pivots[:, -1] > 0, pivots[:, -1], np.nan),
        pivot=pivots[:, -1].copy(),
    )


class LeastSquares:
    """`others` are further [column, sample] to sum by cell, which costs little in the same pass."""

    def __init__(self, fixed: Array, pulls: Array, weights: Array, others: Array) -> None:
        weighted = Weighted(fixed, pulls, weights)
        roots = weighted.roots.astype(np.float64)
        rows = np.vstack([weighted.basis, weighted.response])
        self.design, self.residuals = weighted.basis / weighted.roots, weighted.response
        self.studentised = studentised(weighted.response, weighted.basis)
        self._products = rows @ rows.T
        self._summands = Summands(np.vstack([rows * roots, roots**2, others]))

    def scatter(self, cells: Array, n_cells: int) -> tuple[Scatter, Array]:
        """With the others' sums, as [column, set, cell]."""
        width, sums = len(self._products), self._summands.sums(cells, n_cells)
        products = np.empty((len(cells), width, width))
        for own, out in zip(cells, products, strict=True):
            uncalled = self._summands.by_sample.take(np.flatnonzero(own == n_cells), axis=0)
            rows = uncalled[:, :width] / np.sqrt(uncalled[:, width : width + 1])
            np.subtract(self._products, rows.T @ rows, out=out)
        scatter = Scatter.of(sums[:, :, width], sums[:, :, :width], products)
        return scatter, sums[:, :, width + 1 :].transpose(2, 0, 1)
