"""Estimates the background's variance, by restricted maximum likelihood.

In the basis of K's eigenvectors, a row whose eigenvalue is d has variance σ² (1 + ratio · d).
"""

from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array

CONVINCING = 2.5
"""The gain in log likelihood for which a further variance is taken on."""

_LARGEST_SHARE = 0.9


class Spread(NamedTuple):
    """How a residual lies over the eigenvalues of K. Each pair may be a quadrature rule."""

    values: Array
    counts: Array  # of dimensions at each
    nodes: Array
    squares: Array  # of the residual at each
    idle: tuple[float, float] = (0.0, 0.0)  # dimensions that K does not reach, and the squares in them


class Variances(NamedTuple):
    residual: float  # σ²
    ratio: float
    log_likelihood: float


def _profile(spread: Spread, ratio: float, apart: bool) -> Variances:
    """If `apart`, the idle dimensions have a variance of their own."""
    count = spread.counts.sum()
    squares = spread.squares @ (1 / (1 + ratio * spread.nodes)) + 1e-300
    n_idle, idle = spread.idle
    value = -spread.counts @ np.log1p(ratio * spread.values) / 2
    if apart:
        value -= n_idle * np.log(idle / n_idle) / 2
    else:
        count, squares = count + n_idle, squares + idle
    return Variances(float(squares / count), ratio, float(value - count * np.log(squares / count) / 2))


def without_background(spread: Spread) -> Variances:
    return _profile(spread, 0.0, False)


def estimate(spread: Spread, mean_value: float) -> Variances:
    """`mean_value` is K's trace over all dimensions.

    Where only some directions are in K's reach, relatives and duplicates inflate them all alike. If the data
    insist, σ² is then that of those directions alone.
    """

    def best(apart: bool) -> Variances:
        low, high = np.log(1e-6 / mean_value), np.log(_LARGEST_SHARE / (1 - _LARGEST_SHARE) / mean_value)
        for _ in range(4):
            grid = np.linspace(low, high, 17)
            fits = [_profile(spread, float(ratio), apart) for ratio in np.exp(grid)]
            place = int(np.argmax([fit.log_likelihood for fit in fits]))
            low, high = grid[max(place - 1, 0)], grid[min(place + 1, 16)]
        return fits[place]

    together, (n_idle, idle) = best(False), spread.idle
    if n_idle > 0 and idle > 0 and (apart := best(True)).residual > idle / n_idle:
        apart = apart._replace(log_likelihood=apart.log_likelihood - CONVINCING)
        return max(together, apart, key=lambda fit: fit.log_likelihood)
    return together
