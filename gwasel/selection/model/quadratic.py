"""The evidence of a model under a quadratic likelihood, whose Gram matrix is G and whose scores are z.

With the residual variance known, it is  fit / 2 - log det(I + s² G) / 2,  where fit = zᵀ (G + I / s²)⁻¹ z.
Where that variance is integrated out, `freedom` is its degrees of freedom, and otherwise 0.
"""

import math
from typing import Any

from gwasel.core.arrays import Array
from gwasel.core.cholesky import factorise, half_log_determinant, solve
from gwasel.core.elementary import log1p_single, single
from gwasel.core.jit import inline, kernel

_LEAST_LEFT = 1e-6  # of the outcome's squares


@inline
def squares_left(fit: float, squares: float) -> float:
    return max(squares - fit, _LEAST_LEFT * squares)


@kernel
def gain(fit: float, squares: float, freedom: float) -> float:
    """The evidence before its determinant."""
    return freedom / 2 * math.log(squares / squares_left(fit, squares)) if freedom else fit / 2


@inline
def gain_single(share: Any, freedom: Any) -> Any:
    """The same for vector loops, from fit / squares, where the variance is integrated out."""
    return freedom * single(-0.5) * log1p_single(-min(share, single(1 - _LEAST_LEFT)))


@kernel
def fit_model(factor: Array, effects: Array, size: int, ridge: float, aic: bool) -> tuple[float, float]:
    """Turn G into the factor of G + ridge, and z into the mode. Returns the fit, and the model's penalty."""
    for i in range(size):
        factor[i, i] += ridge
    factorise(factor, size)
    fit = solve(factor, size, effects)
    return fit, 1.0 * size if aic else half_log_determinant(factor, size) - size / 2 * math.log(ridge)
