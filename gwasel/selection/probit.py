"""Kernels that update the probit coefficients given a model, with no latent values.

Variants that share a row of annotations form a group, so a step costs one term for each group.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import log_ndtr

from gwasel.core.arrays import Array
from gwasel.core.cholesky import factorise, solve
from gwasel.core.jit import as_float, inline, kernel, summing_kernel

COUPLED = 12
"""The leading dense coordinates, which move together; each further one moves alone."""

_REACH, _KNOTS_PER_UNIT = 10.0, 64


def _spline() -> Array:
    """Cubic Hermite pieces of log Φ(-x), good to a relative 1e-6 in the far tail."""
    x = np.arange(-_REACH * _KNOTS_PER_UNIT, _REACH * _KNOTS_PER_UNIT + 2) / _KNOTS_PER_UNIT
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
    starts: Array  # [sparse coordinate] -> its part of `members`
    members: Array  # the groups in which a sparse indicator is 1
    spread: float  # what a sparse coordinate adds to the predictor, for each unit
    coordinates: Array  # dense, then sparse
    predictor: Array  # [group]
    included: Array  # [group] -> scratch, all zeros between calls
    effect: Array  # [group] -> scratch
    factor: Array  # [COUPLED + 1, COUPLED] -> scratch


@inline
def log_excluded(x: float) -> float:
    """log Φ(-x), the log chance of staying out of the model."""
    inside = min(max(x, -_REACH), _REACH)
    place = (inside + _REACH) * _KNOTS_PER_UNIT
    knot = np.uint32(place)
    t = place - knot
    value = _PIECES[knot, 0] + t * (_PIECES[knot, 1] + t * (_PIECES[knot, 2] + t * _PIECES[knot, 3]))
    return value - (x - inside) * ((x + inside) / 2 + 0.1) if x > _REACH else value


@inline
def hazard(x: float) -> float:
    """φ(x) / Φ(-x), which is minus the slope of `log_excluded`."""
    place = (min(max(x, -_REACH), _REACH) + _REACH) * _KNOTS_PER_UNIT
    knot = np.uint32(place)
    t = place - knot
    return -(_PIECES[knot, 1] + t * (2 * _PIECES[knot, 2] + t * 3 * _PIECES[knot, 3])) * _KNOTS_PER_UNIT


@inline
def log_prior_odds(x: float) -> float:
    return log_excluded(-x) - log_excluded(x)


@summing_kernel
def log_empty_after(probit: Probit, effect: Array, step: float) -> float:
    total = 0.0
    for group in range(len(probit.sizes)):
        total += probit.sizes[group] * log_excluded(probit.predictor[group] + step * effect[group])
    return total


@inline
def log_empty(probit: Probit) -> float:
    """The log prior of the empty model."""
    return log_empty_after(probit, probit.sizes, as_float(0))


@summing_kernel
def _direction(probit: Probit, axis: int, n_coupled: int) -> None:
    """Column `axis` of the inverse factor, and its effect on every group."""
    direction, effect = probit.factor[COUPLED], probit.effect
    for i in range(n_coupled):
        direction[i] = probit.factor[i, axis] if i >= axis else 0.0
    solve(probit.factor, n_coupled, direction)
    for group in range(len(effect)):
        effect[group] = 0
    for i in range(axis + 1):
        weight, row = np.float32(direction[i]), probit.effects[i]
        for group in range(len(effect)):
            effect[group] += weight * row[group]


@kernel
def _update_dense(probit: Probit, groups: Array, empty: float, rng: Generator) -> float:
    """Steps are shaped by the information that this model holds, and so by nothing that they change."""
    effects = probit.effects
    coordinates = probit.coordinates
    n_coupled = min(len(probit.effects), COUPLED)
    weight, direction = 0.6 + min(probit.baseline**2, 25), probit.factor[COUPLED]
    for i in range(n_coupled):
        for j in range(i + 1):
            probit.factor[i, j] = i == j
            for group in groups:
                probit.factor[i, j] += weight * effects[i, group] * effects[j, group]
    factorise(probit.factor, n_coupled)
    for axis in range(len(effects)):
        step = rng.standard_normal() * (2.0 if rng.random() < 0.7 else 5.0)
        if axis < n_coupled:
            _direction(probit, axis, n_coupled)
            effect, moved = probit.effect, coordinates[: axis + 1]
        else:
            effect, moved, information = effects[axis], coordinates[axis : axis + 1], 1.0
            for group in groups:
                information += weight * effect[group] ** 2
            direction[0], step = 1.0, step / math.sqrt(information)
        proposed = log_empty_after(probit, effect, step)
        change = proposed - empty
        for i in range(len(moved)):
            change -= step * direction[i] * (moved[i] + step * direction[i] / 2)
        for group in groups:
            x = probit.predictor[group]
            change += log_prior_odds(x + step * effect[group]) - log_prior_odds(x)
        if math.log(rng.random()) < change:
            empty = proposed
            for i in range(len(moved)):
                moved[i] += step * direction[i]
            for group in range(len(effect)):
                probit.predictor[group] += step * effect[group]
    return empty


@inline
def shift_sparse(probit: Probit, column: int, step: float) -> None:
    probit.coordinates[len(probit.effects) + column] += step
    for group in probit.members[probit.starts[column] : probit.starts[column + 1]]:
        probit.predictor[group] += step * probit.spread


@kernel
def _update_sparse(probit: Probit, groups: Array, empty: float, rng: Generator) -> float:
    for group in groups:
        probit.included[group] += 1
    for column in range(len(probit.starts) - 1):
        axis = len(probit.effects) + column
        members = probit.members[probit.starts[column] : probit.starts[column + 1]]
        old = probit.coordinates[axis]
        hits = 0
        for group in members:
            hits += probit.included[group]
        # With no variant included the conditional is nearly the prior, so propose from that.
        step = rng.standard_normal()
        step = step * 1.6 / math.sqrt(1 + 2 * hits * probit.spread**2) if hits else step - old
        rise, change, emptier = step * probit.spread, 0.0, 0.0
        for group in members:
            x = probit.predictor[group]
            emptier += probit.sizes[group] * (log_excluded(x + rise) - log_excluded(x))
            if probit.included[group]:
                change += probit.included[group] * (log_prior_odds(x + rise) - log_prior_odds(x))
        if math.log(rng.random()) < change + emptier - (step * (old + step / 2) if hits else 0.0):
            shift_sparse(probit, column, step)
            empty += emptier
    for group in groups:
        probit.included[group] = 0
    return empty


@kernel
def update(probit: Probit, groups: Array, empty: float, rng: Generator) -> float:
    """One Metropolis sweep, given the included variants' groups. Returns the new `log_empty`."""
    return _update_sparse(probit, groups, _update_dense(probit, groups, empty, rng), rng)


@inline
def _normal_above(bound: float, rng: Generator) -> float:
    """A standard normal draw given that it exceeds `bound`, by Robert's method in the tail."""
    rate = (bound + math.sqrt(bound * bound + 4)) / 2 if bound > 0 else 0.0
    while True:
        if bound > 0:
            z = bound - math.log(rng.random()) / rate
            if math.log(rng.random()) < -((z - rate) ** 2) / 2:
                return z
        else:
            z = rng.standard_normal()
            if z > bound:
                return z


@kernel
def update_by_latents(probit: Probit, groups: Array, sums: Array, rng: Generator) -> float:
    """The paper's Gibbs step: draw a latent normal for every variant, then each coordinate."""
    if not len(probit.coordinates):
        return log_empty(probit)
    for group in groups:
        probit.included[group] += 1
    for group in range(len(sums)):
        x, sums[group] = probit.predictor[group], 0.0
        for variant in range(int(probit.sizes[group])):
            inside = variant < probit.included[group]
            sums[group] += _normal_above(-x, rng) if inside else -_normal_above(x, rng)
        probit.included[group] = 0
    n_dense, spread = len(probit.effects), np.float32(probit.spread)
    for axis in range(len(probit.coordinates)):
        dense = axis < n_dense
        first = 0 if dense else probit.starts[axis - n_dense]
        stop = len(sums) if dense else probit.starts[axis - n_dense + 1]
        precision, pull = 1.0, -probit.coordinates[axis]
        for at in range(first, stop):
            group, weight = (at, probit.effects[axis, at]) if dense else (probit.members[at], spread)
            precision += probit.sizes[group] * weight * weight
            pull += weight * sums[group]
        step = pull / precision + rng.standard_normal() / math.sqrt(precision)
        probit.coordinates[axis] += step
        for at in range(first, stop):
            group, weight = (at, probit.effects[axis, at]) if dense else (probit.members[at], spread)
            probit.predictor[group] += step * weight
            sums[group] -= step * weight * probit.sizes[group]
    return log_empty(probit)
