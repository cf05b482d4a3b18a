"""Evidence from a full logistic or Cox fit: Laplace's approximation at the mode, or the paper's AIC."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.cholesky import half_log_determinant, inverse_diagonal
from gwasel.core.glm import TO_THE_TOP, Regression, fit
from gwasel.core.jit import kernel
from gwasel.null.model import CONFOUNDER_PRECISION, NullModel
from gwasel.selection.model.terms import Terms

_LARGEST_START = 3.0  # with no prior, a larger coefficient is separated, and a poor start
_BYTES_HELD = 1 << 26


class Fit(NamedTuple):
    """Of a model. Where members share a coefficient, each has that of its first risk index."""

    evidence: float
    modes: Array
    variances: Array
    coefficients: Array
    factor: Array  # of the coefficients' precision, with the covariates integrated out


@kernel
def _laplace(work: Regression, n: int, fixed: int, k: int, aic: bool, variances: Array) -> float:
    (value, _), dispersion = fit(work, n, fixed + k, True, TO_THE_TOP), 1.0
    if work.gaussian:
        squares = max(-2 * value, 1e-12 * n)
        value, dispersion = -n / 2 * math.log(squares / n), squares / max(n - fixed - 2, 1)
    for j in range(k):
        variances[j] = inverse_diagonal(work.factor, fixed + k, fixed + j, work.step) * dispersion
        value += -1.0 if aic else math.log(work.precision[fixed + j]) / 2
    return value if aic else value - half_log_determinant(work.factor, fixed + k)


@dataclass(frozen=True)
class Glm:
    terms: Terms
    null: NullModel
    aic: bool

    @cached_property
    def start(self) -> Array:
        return self.null.fit().coefficients


class Fitter:
    """For one thread. A fit depends on its arguments alone, and not on the fits before it."""

    def __init__(self, glm: Glm, size: int) -> None:
        self._glm, self._n = glm, len(glm.null.outcome)
        self._work = glm.null.regression(
            glm.terms.most_coefficients(size), 0.0 if glm.aic else CONFOUNDER_PRECISION
        )
        self._column = lru_cache(max(_BYTES_HELD // (4 * self._n), 16))(
            lambda term: glm.terms.columns(np.array([term]))[0]
        )

    def predictor(self, terms: Array, effects: Array) -> Array:
        total = np.zeros(self._n)
        for term, effect in zip(terms.tolist(), effects.tolist(), strict=True):
            total += effect * self._column(term)
        return total

    def __call__(
        self, terms: Array, ridges: Array | float, guesses: Array, offsets: Array | None = None
    ) -> Fit:
        """`ridges` and `guesses` are the members' prior precisions, and where their effects start."""
        glm, n, fixed = self._glm, self._n, len(self._glm.start)
        work = self._work if offsets is None else self._work._replace(offsets=offsets)
        k, firsts = len(terms), np.arange(len(terms))
        if glm.terms.are_summed and k:
            sums, firsts = glm.terms.summed(terms)
            k = len(sums)
            work.design[fixed : fixed + k, :n] = sums @ [self._column(term) for term in terms.tolist()]
            work.coefficients[fixed : fixed + k], work.precision[fixed : fixed + k] = 0, np.max(ridges)
        else:
            for column, term in enumerate(terms.tolist(), fixed):
                work.design[column, :n] = self._column(term)
        work.coefficients[:fixed] = glm.start
        work.coefficients[fixed:][firsts] = (
            guesses * (np.abs(guesses) < _LARGEST_START) if glm.aic else guesses
        )
        work.precision[fixed:][firsts] = ridges
        if glm.aic:
            work.precision[fixed : fixed + k] = 0
        value = _laplace(work, n, fixed, k, glm.aic, variances := np.empty(k))
        factor = work.factor[fixed : fixed + k, fixed : fixed + k].copy()
        coefficients = work.coefficients[fixed : fixed + k].copy()
        return Fit(value, coefficients[firsts], variances[firsts], coefficients, factor)
