"""What the engine asks of the data. A new kind of outcome is one subclass of `Likelihood`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array
from gwasel.null.model import Weighted
from gwasel.selection.model.slab import Slab
from gwasel.selection.model.terms import Model, Terms

Evidence = Callable[[Array, int, Array], float]
"""(slots, scale, effects) -> log p(y | model, s), up to a constant.

`effects` is [member, mode or variance]. It holds a guess at the modes on entry, and the fit's on return.
"""

Sweep = Callable[[Array], tuple[Array, Array]]
"""Columns -> their rows' products with some probes, as [term, probe], and, if asked, with themselves."""


class Loaded(NamedTuple):
    """Some terms, each in a slot, with their columns. The first are shared among threads."""

    terms: Array
    shared: Array
    own: Array

    def take(self, slots: Array) -> Array:
        first = len(self.shared)
        rows = [self.shared[slot] if slot < first else self.own[slot - first] for slot in slots]
        return np.array(rows, np.float32).reshape(len(slots), self.own.shape[1])


class Expansion(ABC):
    """A likelihood as least squares: -|response - β @ rows|² / 2, with the covariates integrated out."""

    response: Array
    unit = 1.0  # an effect of 1 here, in the likelihood's own units

    @abstractmethod
    def rows(self, columns: Array) -> Array:
        """A linear map of columns. It may return them unchanged."""

    def sweep(self, probes: Array, with_squares: bool = True) -> Sweep:
        """Worth overriding where the products cost less than the rows."""

        def products(columns: Array) -> tuple[Array, Array]:
            rows = self.rows(columns)
            return rows @ probes.T.astype(np.float32), np.einsum("ij,ij->i", rows, rows)

        return products


class WeightedExpansion(Weighted, Expansion):
    """Of a likelihood that is about Σ pulls · η - weights · η² / 2 in each sample's linear predictor η."""

    def __init__(self, fixed: Array, pulls: Array, weights: Array, unit: float = 1.0) -> None:
        super().__init__(fixed, pulls, weights)
        self.unit = unit

    def sweep(self, probes: Array, with_squares: bool = True) -> Sweep:
        probing = np.vstack([self.probing(probes).T, self.basis * self.roots]).T

        def products(columns: Array) -> tuple[Array, Array]:
            wanted, on_basis = np.split(columns @ probing, [len(probes)], axis=1)
            return wanted, self.squares(columns, on_basis)

        return products


class Likelihood(ABC):
    """The data on one block of variants."""

    terms: Terms
    slab: Slab
    n_rows: int  # the length of a column
    is_quadratic = False  # whether the expansion is exact, so that samplers need no other evidence
    corrections: tuple[int, Array] | None = None  # of such a one: its first term, and [scale, term] -> a gain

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

    def corrections_of(self, terms: Array) -> Array:
        """[scale, term] -> added to the expansion's log evidence while it is a member."""
        if self.corrections is None:
            return np.zeros((len(self.slab), len(terms)), np.float32)
        return self.corrections[1][:, terms - self.corrections[0]]

    def background(self, terms: Array, columns: Array) -> Array:
        """The variance of each term's effect in a polygenic background, in the expansion's units."""
        return np.zeros(len(terms))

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
    slab = likelihood.slab
    sums, firsts = likelihood.terms.sums(model.terms)
    design = sums @ rows if likelihood.terms.are_summed else rows.astype(np.float64)
    ridge = slab.ridges[model.scale]
    scores = design @ expansion.response
    curvature = design @ design.T + ridge * np.eye(len(design))
    occam = len(design) if slab.aic else np.linalg.slogdet(curvature / ridge)[1] / 2
    inverse = np.linalg.inv(curvature)
    evidence = (
        scores @ inverse @ scores / 2 - occam + likelihood.corrections_of(model.terms)[model.scale].sum()
    )
    return Solved(design, firsts, inverse, inverse @ scores, float(evidence))


def quadratic_evidence(likelihood: Likelihood, expansion: Expansion, loaded: Loaded) -> Evidence:
    """An expansion's own evidence."""
    rows = loaded._replace(shared=expansion.rows(loaded.shared), own=expansion.rows(loaded.own))

    def evidence(slots: Array, scale: int, effects: Array) -> float:
        fit = solve(likelihood, expansion, Model(loaded.terms[slots], scale), rows.take(slots))
        effects[:, 0] = fit.coefficients[fit.firsts] * expansion.unit
        effects[:, 1] = np.diag(fit.inverse)[fit.firsts] * expansion.unit**2
        return fit.log_evidence

    return evidence
