"""The normal distribution's tails in single precision, as polynomials that vectorise."""

from collections.abc import Callable
from typing import Any

from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import log_ndtr

from gwasel.core.arrays import Array
from gwasel.core.elementary import exp_negative_single, horner, log1p_unit_single, single
from gwasel.core.jit import inline

REACH = 10.0
_BEND = 6.0  # the polynomials are in t = (u - _BEND) / (u + _BEND), for a distance u from 0


def _fitted(function: Callable[[Array], Array], degree: int) -> tuple[Any, ...]:
    domain = [-1, (REACH - _BEND) / (REACH + _BEND)]
    series = Chebyshev.interpolate(lambda t: function(_BEND * (1 + t) / (1 - t)), degree, domain)
    return tuple(series.convert(kind=Polynomial).coef[::-1].astype(single))


_LOG_TAIL = _fitted(lambda u: log_ndtr(-u) + u * u / 2, 10)


@inline
def tails(predictor: float) -> tuple[float, float]:
    """log Φ(-x) and log Φ(x). Whichever a caller ignores costs nothing."""
    x = single(predictor)
    u = min(abs(x), single(REACH))
    t = (u - single(_BEND)) / (u + single(_BEND))
    log_small = horner(_LOG_TAIL, t) - u * u * single(0.5)
    small = exp_negative_single(-log_small)
    log_large = -log1p_unit_single(small / (single(1) - small))
    log_small -= (abs(x) - u) * ((abs(x) + u) * single(0.5) + single(0.1))
    return (log_small, log_large) if x > 0 else (log_large, log_small)


@inline
def log_odds(predictor: float) -> float:
    excluded, included = tails(predictor)
    return included - excluded
