"""Likelihoods with a polygenic background. Once rotated and weighted, each is an ordinary linear model."""

import numpy as np

from gwasel.core.arrays import Array, Reader
from gwasel.null.genome import Genome
from gwasel.null.kinship import Whitening
from gwasel.selection.model.likelihood import (
    Evidence,
    Expansion,
    Likelihood,
    Loaded,
    Sweep,
    quadratic_evidence,
)
from gwasel.selection.model.slab import Slab
from gwasel.selection.model.terms import Model, Terms

_EXACT_PRODUCTS = 3e11  # samples² times terms, up to which every term's information is exact
_NOTABLE = 16.0  # beyond that, the χ² from which it is


class Linear(Likelihood, Expansion):
    """Its own expansion."""

    is_quadratic = True

    def expand(self, models: list[Model]) -> Expansion:
        return self

    def evidence(self, loaded: Loaded, size: int) -> Evidence:
        return quadratic_evidence(self, self, loaded)


class Reduced(Linear):
    """A block whose columns are held in the basis of its LD's eigenvectors."""

    def __init__(
        self,
        terms: Terms,
        slab: Slab,
        first: int,
        columns: Reader,
        response: Array,
        unit: float,
        variances: Array,
    ) -> None:
        """`first` is its first term. `variances` are those of the terms' effects in the background."""
        self.terms = terms
        self.slab = slab
        self.n_rows = len(response)
        self.unit = unit
        self.response = response
        self._first, self._columns, self._variances = first, columns, variances

    def columns(self, terms: Array) -> Array:
        return self._columns(terms - self._first)

    def rows(self, columns: Array) -> Array:
        return columns

    def background(self, terms: Array, columns: Array) -> Array:
        return self._variances[terms - self._first]


class Related(Linear):
    """Rotates only the columns in use. A sweep rotates its probes back instead."""

    def __init__(
        self,
        terms: Terms,
        slab: Slab,
        whitening: Whitening,
        genome: Genome,
        variances: tuple[float, float],
        gaussian: bool,
    ) -> None:
        (residual, self._ratio), self._whitening, self._genome = variances, whitening, genome
        self.terms, self.slab, self.n_rows = terms, slab, genome.n_samples
        # A quantitative outcome's effects are in residual SDs, and a binary one's in log odds.
        self.unit = residual**0.5 if gaussian else 1.0
        self.response = whitening.response / residual**0.5
        self._scale = np.float32(self.unit / residual**0.5)

    def rows(self, columns: Array) -> Array:
        return self._whitening.rows_of(columns * self._scale)

    def sweep(self, probes: Array, with_squares: bool = True) -> Sweep:
        """Where exact squares cost too much, a fixed share of the weighted ones (GRAMMAR-Gamma)."""
        probing = self._whitening.probing(probes) * self._scale
        weighted = self._whitening.weighted
        share = 0.0
        if with_squares and self.n_rows**2 * len(self.terms) > _EXACT_PRODUCTS:
            some = self.columns(np.linspace(0, len(self.terms) - 1, 256).astype(int))
            share = float(np.median(np.sum(self.rows(some) ** 2, axis=1) / (weighted.squares(some) + 1e-30)))

        def products(columns: Array) -> tuple[Array, Array]:
            found, squares = columns @ probing, np.empty(0)
            if with_squares:
                squares = share * weighted.squares(columns)
                notable = found[:, 0] ** 2 >= _NOTABLE * squares
                squares[notable] = np.sum(self.rows(columns[notable]) ** 2, axis=1)
            return found, squares

        return products

    def background(self, terms: Array, columns: Array) -> Array:
        return self._ratio * (self._genome.scales_of(columns) / self._scale) ** 2

    def column_cost(self) -> float:
        return super().column_cost() + 0.012 * self.n_rows**2
