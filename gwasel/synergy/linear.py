"""Weighted least squares of chosen sets, from sums over their cells.

It is exact for a quantitative outcome, and the score test for a binary one. A set costs one pass over the
covariates, where a fit from scratch costs one for each pair of them.
"""

import math

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.cholesky import factorise
from gwasel.core.elementary import fill
from gwasel.core.jit import summing_kernel
from gwasel.null.model import Weighted
from gwasel.synergy.rosters import assign_cells

FIT = np.dtype([(name, "f8") for name in ("explained", "df", "left", "df_left", "beta", "pivot")])
"""The squares that the tested terms explain, and that all leave. Then the last term's coefficient."""


@summing_kernel
def _add_up(cells: Array, columns: Array, whole: Array, sums: Array, gram: Array) -> int:
    """Set each cell's sums; and, over the called samples, the fixed columns' and response's products."""
    k, called = len(whole) - 1, len(cells)
    for cell in range(len(sums)):
        fill(sums[cell], 0.0)
    for j in range(k + 1):
        target = gram[j if j < k else len(gram) - 1]
        for m in range(j + 1):
            target[m] = whole[j, m]
    for i in range(len(cells)):
        row, total = columns[i], sums[cells[i]]
        for j in range(k + 2):
            total[j] += row[j]
        if cells[i] == len(sums) - 1:
            called -= 1
            for j in range(k + 1):
                target = gram[j if j < k else len(gram) - 1]
                factor = row[j] / row[k + 1]
                for m in range(j + 1):
                    target[m] -= factor * row[m]
    return called


@summing_kernel
def _fit_sets(
    levels: Array, sets: Array, n_levels: int, terms: Array, n_lower: int, columns: Array, whole: Array,
    cells: Array, sums: Array, gram: Array, out: Array,
) -> None:  # fmt: skip
    """The Gram matrix is of the fixed columns, the terms but the first, and the response."""
    k, last = len(whole) - 1, len(gram) - 1
    for index in range(len(sets)):
        assign_cells(levels, sets[index], n_levels, cells)
        called = _add_up(cells, columns, whole, sums, gram)
        gram[last, last] = gram[last, k]
        for term in range(1, len(terms)):
            row = gram[k + term - 1]
            fill(row[: k + term], 0.0)
            gram[last, k + term - 1] = 0.0
            for cell in range(terms.shape[1]):
                value = terms[term, cell]
                if value:
                    for j in range(k):
                        row[j] += value * sums[cell, j]
                    for other in range(1, term + 1):
                        row[k + other - 1] += value * terms[other, cell] * sums[cell, k + 1]
                    gram[last, k + term - 1] += value * sums[cell, k]
        factorise(gram, last + 1)
        explained, df, rank, pivot = 0.0, 0, 0, gram[last - 1, last - 1]
        for j in range(last):
            rank += gram[j, j] > 0
            if j >= k + n_lower - 1:
                explained, df = explained + gram[last, j] ** 2, df + (gram[j, j] > 0)
        fit = out[index]
        fit["explained"] = explained
        fit["df"] = df
        fit["left"] = gram[last, last] ** 2
        fit["df_left"] = called - rank
        fit["beta"] = gram[last, last - 1] / pivot if pivot else math.nan
        fit["pivot"] = pivot


class LeastSquares:
    def __init__(self, fixed: Array, pulls: Array, weights: Array) -> None:
        weighted = Weighted(fixed, pulls, weights)
        roots = weighted.roots.astype(np.float64)
        rows = np.vstack([weighted.basis, weighted.response, roots])
        self._whole = rows[:-1] @ rows[:-1].T
        self._columns = np.ascontiguousarray((rows * roots).T)
        self.residuals = weighted.response

    def fit(self, levels: Array, sets: Array, n_levels: int, terms: Array, n_lower: int) -> Array:
        """`terms` are [term, cell], and begin with the intercept. Those from `n_lower` on are tested."""
        (n, width), out = self._columns.shape, np.zeros(len(sets), FIT)
        room = (
            np.empty(n, np.uint8),
            np.empty((terms.shape[1] + 1, width)),
            np.zeros((width + len(terms) - 2,) * 2),
        )
        _fit_sets(levels, sets, n_levels, terms, n_lower, self._columns, self._whole, *room, out)
        return out
