"""What the engine asks of the data. A new kind of outcome is one subclass of `Likelihood`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array, row_basis
from gwasel.core.jit import summing_kernel
from gwasel.selection.model.slab import Slab
from gwasel.selection.model.terms import Model, Terms

Evidence = Callable[[Array, int, Array], float]
"""(slots, scale, effects) -> log p(y | model, s), up to a constant.

`effects` is [member, mode or variance]. It holds a guess at the modes on entry, and the fit's on return.
"""

Sweep = Callable[[Array], tuple[Array, Array]]
"""Columns -> their rows' products with some probes, as [term, probe], and with themselves."""


class Loaded(NamedTuple):
    """Some terms, each in a slot, with their columns. The first are shared among threads."""

    terms: Array
    shared: Array
    own: Array

    def take(self, slots: Array) -> Array:
        first = len(self.shared)
        rows = [self.shared[slot] if slot < first else self.own[slot - first] for slot in slots]
        return np.array(rows, np.float32).reshape(len(slots), self.own.shape[1])


@summing_kernel
def _weighted_squares(columns: Array, weights: Array, out: Array) -> None:
    for row in range(len(columns)):
        x, total = columns[row], np.float32(0)
        for i in range(len(x)):
            total += weights[i] * x[i] * x[i]
        out[row] = total


def weighted_squares(columns: Array, weights: Array) -> Array:
    out = np.empty(len(columns))
    _weighted_squares(columns, weights, out)
    return out


class Expansion(ABC):
    """A likelihood as least squares: -|response - β @ rows|² / 2, with the covariates integrated out."""

    response: Array
    unit = 1.0  # an effect of 1 here, in the likelihood's own units

    @abstractmethod
    def rows(self, columns: Array) -> Array:
        """A linear map of columns. It may return them unchanged."""

    def sweep(self, probes: Array) -> Sweep:
        """Worth overriding where the products cost less than the rows."""

        def products(columns: Array) -> tuple[Array, Array]:
            rows = self.rows(columns)
            return rows @ probes.T.astype(np.float32), np.einsum("ij,ij->i", rows, rows)

        return products


class WeightedExpansion(Expansion):
    """Of a likelihood that is about Σ pulls · η - weights · η² / 2 in each sample's linear predictor η."""

    def __init__(self, fixed: Array, pulls: Array, weights: Array, unit: float = 1.0) -> None:
        self._weights = np.maximum(weights, 1e-7).astype(np.float32)
        self._roots, self.unit = np.sqrt(self._weights), unit
        basis = row_basis(fixed * self._roots.astype(np.float64))
        working = pulls / self._roots
        self.response, self._basis = working - (basis @ working) @ basis, basis.astype(np.float32)

    def rows(self, columns: Array) -> Array:
        rows = columns * self._roots
        for start in range(0, len(rows), 64):  # in pieces that stay in cache
            piece = rows[start : start + 64]
            piece -= np.dot(piece @ self._basis.T, self._basis)
        return rows

    def sweep(self, probes: Array) -> Sweep:
        weighted = (np.vstack([probes, self._basis]) * self._roots).astype(np.float32).T

        def products(columns: Array) -> tuple[Array, Array]:
            wanted, fixed = np.split(columns @ weighted, [len(probes)], axis=1)
            return wanted, weighted_squares(columns, self._weights) - np.einsum("ij,ij->i", fixed, fixed)

        return products


class Likelihood(ABC):
    """The data on one block of variants."""

    terms: Terms
    slab: Slab
    n_rows: int  # the length of a column
    is_quadratic = False  # whether the expansion is exact, so that samplers need no other evidence

    def columns(self, terms: Array) -> Array:
        return self.terms.columns(terms)

    def load(self, terms: Array) -> Loaded:
        return Loaded(terms, np.empty((0, self.n_rows), np.float32), self.columns(terms))

    @abstractmethod
    def expand(self, models: list[Model]) -> Expansion:
        """The mean of the expansions about these models' fits."""

    @abstractmethod
    def evidence(self, loaded: Loaded, size: int) -> Evidence:
        """For one thread, and models of up to this size."""

    def fit_cost(self, size: float) -> float:
        """Roughly the nanoseconds that a sampler spends on one evidence."""
        return 0.0

    def column_cost(self) -> float:
        """The same for loading a column and finding its row."""
        return 1000 + 1.5 * self.n_rows


class Solved(NamedTuple):
    """One model under an expansion."""

    design: Array  # [coefficient, row]
    firsts: Array  # [member] -> its coefficient
    inverse: Array  # of the Gram matrix plus the ridge
    coefficients: Array
    log_evidence: float


def solve(likelihood: Likelihood, expansion: Expansion, model: Model, rows: Array) -> Solved:
    """`rows` are those of the model's terms."""
    slab, (sums, firsts) = likelihood.slab, likelihood.terms.sums(model.terms)
    design = rows.astype(np.float64) if likelihood.terms.indices is None else sums @ rows
    ridge, scores = slab.ridges[model.scale], design @ expansion.response
    curvature = design @ design.T + ridge * np.eye(len(design))
    occam = len(design) if slab.aic else np.linalg.slogdet(curvature / ridge)[1] / 2
    inverse = np.linalg.inv(curvature)
    return Solved(design, firsts, inverse, inverse @ scores, float(scores @ inverse @ scores / 2 - occam))


def quadratic_evidence(likelihood: Likelihood, expansion: Expansion, loaded: Loaded) -> Evidence:
    """An expansion's own evidence."""
    rows = loaded._replace(shared=expansion.rows(loaded.shared), own=expansion.rows(loaded.own))

    def evidence(slots: Array, scale: int, effects: Array) -> float:
        fit = solve(likelihood, expansion, Model(loaded.terms[slots], scale), rows.take(slots))
        effects[:, 0] = fit.coefficients[fit.firsts] * expansion.unit
        effects[:, 1] = np.diag(fit.inverse)[fit.firsts] * expansion.unit**2
        return fit.log_evidence

    return evidence
