"""The prior as kernels see it.

Variants that share a row of annotations form a group, so the prior of a model costs one term for each group.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from gwasel.core.arrays import Array
from gwasel.core.jit import as_float, inline, summing_kernel
from gwasel.selection.tails import REACH, tails

COUPLED = 12
"""The leading dense coordinates, which move together; each further one moves alone."""

CHUNK = 512

_KNOTS_PER_UNIT = 64


def _spline() -> Array:
    """Cubic Hermite pieces of log Φ(-x), good to a relative 1e-6 in the far tail."""
    x = np.arange(-REACH * _KNOTS_PER_UNIT, REACH * _KNOTS_PER_UNIT + 2) / _KNOTS_PER_UNIT
    value = log_ndtr(-x)
    slope = -np.exp(-x * x / 2 - value) / math.sqrt(2 * math.pi) / _KNOTS_PER_UNIT
    rise, left, right = np.diff(value), slope[:-1], slope[1:]
    return np.column_stack([value[:-1], left, 3 * rise - 2 * left - right, left + right - 2 * rise])


_PIECES = _spline()


class Probit(NamedTuple):
    """The linear predictor of each group, in coordinates that are N(0, 1) under the prior."""

    baseline: float
    sizes: Array  # [group] -> variants in it
    effects: Array  # [dense coordinate, group]
    level: Array  # the dense coordinates that add 1 to every group; none if the baseline is fixed
    starts: Array  # [sparse coordinate] -> its part of `members`
    members: Array  # the groups in which a sparse indicator is 1
    spread: float  # what a sparse coordinate adds to the predictor, for each unit
    coordinates: Array  # dense, then sparse
    predictor: Array  # [group]
    included: Array  # [group] -> scratch, all zeros between calls
    effect: Array  # [group] -> scratch
    factors: Array  # [3, COUPLED + 1, COUPLED] -> scratch
    chunk: Array  # [3, CHUNK] -> scratch, in single precision


@inline
def log_excluded(x: float) -> float:
    """log Φ(-x), the log chance of staying out of the model."""
    inside = min(max(x, -REACH), REACH)
    place = (inside + REACH) * _KNOTS_PER_UNIT
    knot = np.uint32(place)
    t = place - knot
    value = _PIECES[knot, 0] + t * (_PIECES[knot, 1] + t * (_PIECES[knot, 2] + t * _PIECES[knot, 3]))
    return value - (x - inside) * ((x + inside) / 2 + 0.1) if x > REACH else value


@inline
def hazard(x: float) -> float:
    """φ(x) / Φ(-x), which is minus the slope of `log_excluded`."""
    place = (min(max(x, -REACH), REACH) + REACH) * _KNOTS_PER_UNIT
    knot = np.uint32(place)
    t = place - knot
    return -(_PIECES[knot, 1] + t * (2 * _PIECES[knot, 2] + t * 3 * _PIECES[knot, 3])) * _KNOTS_PER_UNIT


@inline
def log_prior_odds(x: float) -> float:
    return log_excluded(-x) - log_excluded(x)


@summing_kernel
def log_empty_after(probit: Probit, effect: Array, step: float) -> float:
    sizes, predictor, total = probit.sizes, probit.predictor, 0.0
    for group in range(len(sizes)):
        total += sizes[group] * tails(predictor[group] + step * effect[group])[0]
    return total


@inline
def log_empty(probit: Probit) -> float:
    """The log prior of the empty model."""
    return log_empty_after(probit, probit.sizes, as_float(0))


@inline
def emptier_by(probit: Probit, column: int, rise: float) -> float:
    """What `log_empty` would gain if the groups of a sparse indicator rose by this much."""
    total = 0.0
    for group in probit.members[probit.starts[column] : probit.starts[column + 1]]:
        x = probit.predictor[group]
        total += probit.sizes[group] * (log_excluded(x + rise) - log_excluded(x))
    return total


@inline
def shift_sparse(probit: Probit, column: int, step: float) -> None:
    probit.coordinates[len(probit.effects) + column] += step
    for group in probit.members[probit.starts[column] : probit.starts[column + 1]]:
        probit.predictor[group] += step * probit.spread
