"""Logistic, linear and Cox regression: Laplace's approximation at the true mode, or the paper's AIC.

For a linear model with its conjugate prior, Laplace's approximation is exact.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.cholesky import half_log_determinant, inverse_diagonal
from gwasel.core.elementary import find
from gwasel.core.glm import TO_THE_TOP, Regression, fit
from gwasel.core.jit import inline, kernel
from gwasel.null.model import CONFOUNDER_PRECISION, NullFit, NullModel
from gwasel.selection.model.likelihood import Evidence, Expansion, Likelihood, Loaded, WeightedExpansion
from gwasel.selection.model.slab import Slab
from gwasel.selection.model.terms import Model, Terms

_LARGEST_START = 3.0  # with no prior, a larger coefficient is separated, and a poor start


class Design(NamedTuple):
    """The columns that a model may use, and room to note where its members went."""

    shared: Array
    own: Array
    indices: Array  # [slot, k] -> the risk indices it adds to, or -1; no columns if there are none
    keys: Array  # [coefficient] -> its risk index
    firsts: Array  # [member] -> its coefficient


def design_for(terms: Terms, loaded: Loaded, size: int) -> Design:
    keys, firsts = np.zeros((2, terms.most_coefficients(size)), np.int64)
    return Design(loaded.shared, loaded.own, terms.indices_of(loaded.terms), keys, firsts)


@inline
def lay_out(model: Array, guesses: Array, design: Design, columns: Array, coefficients: Array) -> int:
    """Put a model's columns and starting values in place, and count them."""
    count = 0
    summed = design.indices.shape[1] > 0
    n_shared = len(design.shared)
    for position in range(len(model)):
        slot = model[position]
        source = design.shared[slot] if slot < n_shared else design.own[slot - n_shared]
        for k in range(max(design.indices.shape[1], 1)):
            key = design.indices[slot, k] if summed else slot
            if key < 0:
                break
            column = find(design.keys, count, key) if summed else count
            target, is_new = columns[column], column == count
            for i in range(len(source)):
                target[i] = source[i] if is_new else target[i] + source[i]
            if is_new:
                design.keys[column], coefficients[column] = key, guesses[position]
                count += 1
            if k == 0:
                design.firsts[position] = column
    return count


@kernel
def _log_evidence(
    model: Array, sd: float, effects: Array, design: Design, start: Array, work: Regression
) -> float:
    """An infinite `sd` asks for AIC. `start` holds the fixed columns' coefficients, and follows the fits."""
    fixed, n, aic = len(start), design.own.shape[1], sd == math.inf
    k = lay_out(model, effects[:, 0], design, work.design[fixed:], work.coefficients[fixed:])
    separated = False
    for column in range(fixed, fixed + k):
        work.precision[column] = 1 / (sd * sd)
        separated |= aic and not abs(work.coefficients[column]) < _LARGEST_START
    for column in range(fixed + k if separated else fixed):
        work.coefficients[column] = start[column] if column < fixed else 0.0
    (value, _), dispersion = fit(work, n, fixed + k, True, TO_THE_TOP), 1.0
    if work.gaussian:
        squares = max(-2 * value, 1e-12 * n)
        value, dispersion = -(n if aic else n - 1) / 2 * math.log(squares / n), squares / max(n - 3, 1)
    for column in range(0 if aic else fixed):
        start[column] = work.coefficients[column]
    for position in range(len(model)):
        column = fixed + design.firsts[position]
        effects[position, 0] = work.coefficients[column]
        effects[position, 1] = inverse_diagonal(work.factor, fixed + k, column, work.step) * dispersion
    if aic:
        return value - k
    return value - k * math.log(sd) - half_log_determinant(work.factor, fixed + k)


class Glm(Likelihood):
    def __init__(self, terms: Terms, slab: Slab, null: NullModel) -> None:
        self.terms = terms
        self.slab = slab
        self.n_rows = len(null.outcome)
        self._null, self._fixed = null, null.fixed

    @cached_property
    def _start(self) -> Array:
        return self._null.fit().coefficients

    def _fitter(self, loaded: Loaded, size: int) -> tuple[Evidence, Regression]:
        work = self._null.regression(
            self.terms.most_coefficients(size), 0.0 if self.slab.aic else CONFOUNDER_PRECISION
        )
        design = design_for(self.terms, loaded, size)
        start = self._start.copy()
        sds = [math.inf if self.slab.aic else float(sd) for sd in self.slab.scales]

        def evidence(slots: Array, scale: int, effects: Array) -> float:
            return _log_evidence(slots, sds[scale], effects, design, start, work)

        return evidence, work

    def evidence(self, loaded: Loaded, size: int) -> Evidence:
        return self._fitter(loaded, size)[0]

    def _fit(self, model: Model) -> NullFit:
        size = len(model.terms)
        evidence, work = self._fitter(self.load(model.terms), size)
        evidence(np.arange(size), model.scale, np.zeros((size, 2)))
        return NullFit.of(work, self.n_rows)

    def expand(self, models: list[Model]) -> Expansion:
        _, means, weights, pulls = zip(*map(self._fit, models), strict=True)
        weight, unit = np.mean(weights, axis=0), 1.0
        if self._null.gaussian:  # effects are in residual SDs
            unit = max(float(np.sqrt(np.mean(weight * (self._null.outcome - means) ** 2))), 1e-6)
        return WeightedExpansion(self._fixed, np.mean(pulls, axis=0) / unit, weight, unit)

    def fit_cost(self, size: float) -> float:
        columns = len(self._fixed) + size
        return 5000 + self.n_rows * (4 + 0.6 * columns + 0.04 * columns**2) * (
            1 if self._null.times is None else 2
        )
