"""Streamed passes over every term, which approximate what adding it to a model would do."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.jit import summing_kernel
from gwasel.selection.quadratic import ridges
from gwasel.selection.target import Fit, Target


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


class Swept(NamedTuple):
    """One coding of one block of variants, against a reference fit."""

    terms: Array
    columns: Array
    scores: Array  # [term, residual]
    information: Array  # [term], given the reference's columns and without a ridge
    cross: Array  # [term, column]: its products with those columns
    solved: Array  # and its regression on them


class Sweep:
    """Scores on any residuals, and information under the weights and design of one fit."""

    def __init__(self, target: Target, reference: Fit, weights: Array, residuals: Array) -> None:
        self._target, self._weights = target, weights.astype(np.float32)
        weighted = reference.design * self._weights
        curvature = weighted.astype(np.float64) @ reference.design.T
        floor = np.where(np.arange(len(curvature)) < len(target.fixed), 1e-6, ridges(target).min())
        self.inverse = np.linalg.inv(curvature + np.diag(np.maximum(reference.precision, floor)))
        self._probes = np.vstack([residuals.astype(np.float32), weighted]).T
        self._n_residuals = len(residuals)

    def block(self, variants: Array, counts: Array) -> Iterator[Swept]:
        """`counts` are the variants' columns, and are used up."""
        n_codings = len(self._target.codings)
        for coding in range(n_codings):
            terms = variants * n_codings + coding
            columns = self._target.recode(counts if coding == n_codings - 1 else counts.copy(), terms)
            products = (columns @ self._probes).astype(np.float64)
            squares = weighted_squares(columns, self._weights)
            scores = products[:, : self._n_residuals]
            cross = products[:, self._n_residuals :]
            solved = cross @ self.inverse
            yield Swept(
                terms, columns, scores, np.maximum(squares - (solved * cross).sum(axis=1), 0), cross, solved
            )

    def products(self, swept: Swept, rows: Array) -> Array:
        """[row, term] -> their product, given the reference's columns."""
        whole = swept.columns @ (swept.columns[rows] * self._weights).T
        return whole.T - swept.solved[rows] @ swept.cross.T


def log_bayes_factor(score: Array, information: Array, ridge: Array | float, aic: bool) -> Array:
    """The array twin of `quadratic.gain`, for information without the ridge."""
    occam = 1.0 if aic else 0.5 * np.log1p(information / ridge)
    return 0.5 * score * score / (information + ridge) - occam


class Additions:
    """The log Bayes factor of adding a term to each of some fits, with its effect."""

    def __init__(self, target: Target, fits: list[Fit], scales: Array) -> None:
        self._target, self._ridges = target, ridges(target)[scales]
        self._scores, self._information = np.array([fit.indices for fit in fits]).T

    def __call__(self, swept: Swept) -> tuple[Array, Array, Array]:
        """[term, fit] -> the factor, and the coefficient's mode and variance."""
        target, ridge = self._target, self._ridges
        scores, information = swept.scores, swept.information[:, None]
        before: Array | float = 0.0
        if target.indices is not None:
            index = target.indices[swept.terms // len(target.codings), 0]
            old_scores, old_information = self._scores[index], self._information[index]
            before = log_bayes_factor(old_scores, old_information, ridge, target.aic) * (old_information > 0)
            scores, information = scores + old_scores, information + old_information
        factors = log_bayes_factor(scores, information, ridge, target.aic) - before
        return factors, scores / (information + ridge), 1 / (information + ridge)
