"""The null model, which selection and the scan share: an outcome given some fixed columns."""

from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array, row_basis
from gwasel.core.glm import fitted
from gwasel.core.jit import summing_kernel

CONFOUNDER_PRECISION = 1 / 5**2


class NullFit(NamedTuple):
    """About this fit, the log likelihood is Σ pulls · η - weights · η² / 2 in each sample's predictor η."""

    coefficients: Array
    means: Array  # of the outcome
    weights: Array
    pulls: Array


class NullModel(NamedTuple):
    """`outcome` is 0 or 1; or, if `gaussian`, scaled to mean 0 and SD 1, as each of the `confounders` is."""

    outcome: Array
    gaussian: bool
    confounders: Array  # [column, sample]

    @property
    def fixed(self) -> Array:
        return np.vstack([np.ones(len(self.outcome)), self.confounders]).astype(np.float32)

    def given(self, columns: Array) -> "NullModel":
        return self._replace(confounders=np.vstack([self.confounders, columns]))

    def fit(self, precision: float = CONFOUNDER_PRECISION, of_intercept: float = 0.0) -> NullFit:
        """Under normal priors of these precisions."""
        precisions = np.array([of_intercept, *[precision] * len(self.confounders)])
        work = fitted(self.fixed, self.outcome, precisions, self.gaussian)
        pulls = work.weights * work.predictor + work.residual
        return NullFit(work.coefficients, self.outcome - work.residual, work.weights, pulls)


@summing_kernel
def _weighted_squares(columns: Array, weights: Array, out: Array) -> None:
    for row in range(len(columns)):
        x, total = columns[row], np.float32(0)
        for i in range(len(x)):
            total += weights[i] * x[i] * x[i]
        out[row] = total


class Weighted:
    """A fit's likelihood as least squares: -|response - β @ rows|² / 2, net of the fixed columns."""

    def __init__(self, fixed: Array, pulls: Array, weights: Array) -> None:
        self._weights = np.maximum(weights, 1e-7).astype(np.float32)
        self.roots, self.counted = np.sqrt(self._weights), weights > 0
        basis, working = row_basis(fixed * self.roots.astype(np.float64)), pulls / self.roots
        self.response, self.basis = working - (basis @ working) @ basis, basis.astype(np.float32)

    @property
    def freedom(self) -> int:
        return int(self.counted.sum()) - len(self.basis)

    def projected(self, rows: Array) -> Array:
        """In place, and in pieces that stay in cache."""
        for start in range(0, len(rows), 64):
            piece = rows[start : start + 64]
            piece -= np.dot(piece @ self.basis.T, self.basis)
        return rows

    def rows(self, columns: Array) -> Array:
        return self.projected(columns * self.roots)

    def probing(self, probes: Array) -> Array:
        """[sample, probe], whose products with columns are the probes' with their rows."""
        return (self.projected(probes.astype(np.float32)) * self.roots).T

    def squares(self, columns: Array, on_basis: Array | None = None) -> Array:
        """Of the columns' rows. `on_basis` are their products with `basis * roots`, if those are at hand."""
        on_basis, out = (
            columns @ (self.basis * self.roots).T if on_basis is None else on_basis,
            np.empty(len(columns)),
        )
        _weighted_squares(columns, self._weights, out)
        return (out - np.einsum("ij,ij->i", on_basis, on_basis)).clip(0)
