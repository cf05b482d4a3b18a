"""Annotations that inform the size of an effect: log s_j = log s + δ0 + W_j δ.

A term's own effect scale is the same as a factor on its column, so the sampler sees only scaled columns.
Each δ is selected as an α is. δ0 is within one step of the scales, and keeps their misfit out of the others.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from threading import local

import numpy as np
from numpy.random import Generator

from gwasel.core.arrays import Array, log_sum
from gwasel.core.packed import Probes, Stretch
from gwasel.selection.model.likelihood import Independent, Likelihood
from gwasel.selection.model.people import People, Space
from gwasel.selection.model.prior import BASELINE_NAMES
from gwasel.selection.model.terms import Terms

_GRID = np.arange(-60, 61) * 0.025  # the values of a δ
_SPREAD = np.log(2)  # the prior SD of one that is not 0; and the limit of δ0
_WIDEST = 3.0  # of any term's log factor, whatever outliers an annotation has


def size_names(annotations: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{name} (size)" for name in (BASELINE_NAMES[0], *annotations))


def size_factors(deltas: Array, columns: Array) -> Array:
    """[term], for `columns` as [annotation, term]."""
    return np.exp((deltas[0] + deltas[1:] @ columns).clip(-_WIDEST, _WIDEST)).astype(np.float32)


def _log_prior(axis: int, count: int) -> Array:
    if not axis:
        return np.where(np.abs(_GRID) <= _SPREAD, 0, -np.inf)
    slab = np.exp(-((_GRID / _SPREAD) ** 2) / 2) * (_GRID != 0)
    return np.log(slab / slab.sum() + count * (_GRID == 0))


def draw_sizes(
    deltas: Array, columns: Array, effects: Array, sizes: Array, scales: Array, chances: Array, rng: Generator
) -> tuple[Array, Array]:
    """Each δ given the others, with the blocks' scales summed out; and then those scales.

    `effects` and `columns` are the members', in residual SDs and block after block. No block's size is 0.
    `chances` are the scales' own.
    """
    deltas, columns, starts = (
        deltas.copy(),
        np.vstack([np.ones(len(effects)), columns]),
        sizes.cumsum() - sizes,
    )

    def log_densities(logs: Array) -> Array:
        """[scale, value, block], from [value, member]."""
        logs = logs.clip(-_WIDEST, _WIDEST)
        squares = np.add.reduceat(effects**2 * np.exp(-2 * logs), starts, axis=1)
        by_scale = squares / (2 * scales[:, None, None] ** 2) + np.log(scales)[:, None, None] * sizes
        return np.log(chances)[:, None, None] - by_scale - np.add.reduceat(logs, starts, axis=1)

    for axis, column in enumerate(columns):
        logs = deltas @ columns + (_GRID[:, None] - deltas[axis]) * column
        weights = _log_prior(axis, len(deltas) - 1) + log_sum(log_densities(logs)).sum(axis=1)
        deltas[axis] = _GRID[np.argmax(weights + rng.gumbel(size=len(_GRID)))]
    weights = log_densities((deltas @ columns)[None])[:, 0]
    return deltas, np.argmax(weights + rng.gumbel(size=weights.shape), axis=0)


@dataclass(frozen=True)
class _ScaledStretch:
    plain: Stretch
    factors: Array

    def products(self, probes: Probes) -> Array:
        return self.plain.products(probes) * self.factors[:, None]


class _ScaledSpace(Space):
    def __init__(self, plain: Space, factors: Array) -> None:
        self._plain, self._factors = plain, factors
        self.response, self.unit, self.row_cost = plain.response, plain.unit, plain.row_cost
        self.variances = None if plain.variances is None else plain.variances / factors**2

    def rows(self, terms: Array) -> Array:
        return self._plain.rows(terms) * self._factors[terms, None]

    def stretch(self, terms: Array) -> Stretch:
        return _ScaledStretch(self._plain.stretch(terms), self._factors[terms])  # type: ignore[return-value]

    def probing(self, vectors: Array) -> Probes:
        return self._plain.probing(vectors)

    def diagonal(self, terms: Array, stretch: Stretch, scores: Array, known: Array | None) -> Array:
        return np.square(self.rows(terms)).sum(axis=1)


@dataclass(frozen=True)
class _ScaledTerms(Terms):
    factors: Array = field(kw_only=True)

    def columns(self, terms: Array) -> Array:
        return super().columns(terms) * self.factors[terms, None]


def scaled_rows(rows_of: Callable[[int, int], Array], factors: Array) -> Callable[[int, int], Array]:
    return lambda first, stop: rows_of(first, stop) * factors * factors[first:stop, None]


def scaled[Kind: Likelihood](likelihood: Kind, factors: Array) -> Kind:
    """With each term's column times its factor. An effect there is the true one over that factor."""
    out = replace(likelihood, scores=likelihood.scores * factors, diagonal=likelihood.diagonal * factors**2)
    if isinstance(out, Independent):
        out.grams = [
            scaled_rows(rows_of, factors[out.span(block)]) for block, rows_of in enumerate(out.grams)
        ]
        out.variances = out.variances / factors**2
        return out
    assert isinstance(out, People)
    out.space, out._latest, out._grams, out._rows = _ScaledSpace(out.space, factors), local(), {}, {}
    if glm := out.glm:
        terms = _ScaledTerms(glm.terms.predictors, glm.terms.codings, glm.terms.a1_is_major, factors=factors)
        out.glm = replace(glm, terms=terms)
        out.exact = out.exact and out.glm
    return out
