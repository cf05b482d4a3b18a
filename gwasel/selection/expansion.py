"""Builds the quadratic expansion of the likelihood about one linear predictor."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array, aligned_zeros
from gwasel.core.jit import summing_kernel
from gwasel.selection.evidence import Terms
from gwasel.selection.quadratic import Quadratic, ridges
from gwasel.selection.sweep import log_bayes_factor, weighted_squares
from gwasel.selection.target import Target

_LENGTH = 32_000  # of a rounded column, so that no entry overflows 16 bits and no product 32


class _Rounded(NamedTuple):
    columns: Array
    units: Array
    information: Array
    products: Array  # [slot] -> with the residual, the working response, and the whitened fixed columns
    factors: Array  # [scale, slot] -> the log Bayes factor of adding it to the fit expanded about


@summing_kernel
def _round(columns: Array, roots: Array, out: Array, units: Array, squares: Array) -> None:
    for row in range(len(columns)):
        x, rounded, square = columns[row], out[row], np.float32(0)
        for i in range(len(x)):
            square += (x[i] * roots[i]) ** 2
        factor, length = np.float32(_LENGTH / np.sqrt(square + 1e-20)), np.float32(0)
        for i in range(len(x)):
            value = np.rint(x[i] * roots[i] * factor)
            rounded[i] = np.int16(np.int32(value))
            length += value * value
        units[row], squares[row] = np.sqrt(square / (length + 1)), square


def stiffened(quadratic: Quadratic, factor: float) -> Quadratic:
    """Credit a model with more of the variance that it explains.

    A logistic model that explains more has smaller weights, so the plain expansion underrates it.
    """
    return quadratic._replace(scores=quadratic.scores * factor**0.5, stiffness=quadratic.stiffness * factor)


class Expansion:
    """For shared columns, and any others that join them."""

    def __init__(self, target: Target, shared: Array, predictor: Array, unit: float) -> None:
        if target.quantitative:
            weights, residual = np.ones(len(predictor)), target.outcome / unit - predictor
        else:
            risks = 1 / (1 + np.exp(-predictor.clip(-30, 30)))
            weights, residual = risks * (1 - risks), target.outcome - risks
        working, weighted = residual + weights * predictor, target.fixed * weights
        curvature = weighted @ target.fixed.T + np.diag(target.fixed_precision + 1e-6)
        whitener = np.linalg.inv(np.linalg.cholesky(curvature))
        basis = whitener @ weighted
        left = working - (whitener @ (target.fixed @ working)) @ basis
        self.unit, self._target, self._weights = unit, target, weights.astype(np.float32)
        self.stiffness, self.corrections = 1.0, np.zeros((len(target.scales), len(shared)))
        self._columns, self._probes = shared, np.vstack([residual, left, basis]).astype(np.float32).T

    def _rounded(self, columns: Array) -> _Rounded:
        rounded = aligned_zeros((len(columns), -(-columns.shape[1] // 128) * 128), np.int16)
        units, squares = np.empty((2, len(columns)))
        _round(columns, np.sqrt(self._weights), rounded, units, squares)
        products = (columns @ self._probes).astype(np.float64)
        information = np.maximum(squares - (products[:, 2:] ** 2).sum(axis=1), 0)
        factors = log_bayes_factor(
            products[:, 0], information, ridges(self._target)[:, None], self._target.aic
        )
        return _Rounded(rounded.view(np.uint32), units, information, products, factors)

    @cached_property
    def _shared(self) -> tuple[_Rounded, Array]:
        return self._rounded(self._columns), np.full((len(self._columns),) * 2, np.nan, np.float32)

    def over(self, terms: Terms) -> tuple[Quadratic, Array]:
        """Products are found when first needed, from columns rounded to 16 bits. Also gives `factors`."""
        (shared, gram), own = self._shared, self._rounded(terms.own)
        products = np.vstack([shared.products, own.products])
        own_gram = np.full((len(terms.own), len(products)), np.nan, np.float32)
        corrections = np.pad(self.corrections, ((0, 0), (0, len(terms.own))))
        quadratic = Quadratic(
            shared.columns, own.columns, np.append(shared.units, own.units), products[:, 1].copy(),
            products[:, 2:].copy(), np.append(shared.information, own.information), gram, own_gram,
            terms.indices, ridges(self._target), self._target.aic,
            1.0, corrections,
        )  # fmt: skip
        return stiffened(quadratic, self.stiffness), np.hstack([shared.factors, own.factors]) + corrections

    def around(self, terms: Terms, model: Array) -> Quadratic:
        """With no rounding, but only for models that add at most one slot to members of this one."""
        own = model >= len(terms.shared)
        members = np.empty((len(model), len(self._weights)), np.float32)
        members[~own], members[own] = terms.shared[model[~own]], terms.own[model[own] - len(terms.shared)]
        probes = np.hstack([self._probes[:, 1:], (members * self._weights).T])
        products = np.vstack([terms.shared @ probes, terms.own @ probes]).astype(np.float64)
        scores, projections, cross = np.split(products, [1, self._probes.shape[1] - 1], axis=1)
        squares = np.concatenate([weighted_squares(columns, self._weights) for columns in terms[:2]])
        gram = np.zeros((len(products),) * 2, np.float32)
        gram[:, model] = cross - projections @ projections[model].T
        gram[model] = gram[:, model].T
        squares -= (projections**2).sum(axis=1)
        np.fill_diagonal(gram, squares)
        nothing = np.empty((0, 0), np.uint32)
        return Quadratic(
            nothing, nothing, np.empty(0), scores.ravel(), projections.copy(), squares, gram, gram[:0],
            terms.indices,
            ridges(self._target), self._target.aic, 1.0, np.zeros((len(self._target.scales), len(gram))),
        )  # fmt: skip
