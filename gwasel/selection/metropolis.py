"""Updates of the probit coefficients given a model, with no latent values."""

import math

import numpy as np
from numpy.random import Generator

from gwasel.core.arrays import Array
from gwasel.core.cholesky import factorise, solve
from gwasel.core.elementary import fill
from gwasel.core.jit import as_int, kernel, summing_kernel
from gwasel.selection.newton import update_by_newton
from gwasel.selection.probit import COUPLED, Probit, emptier_by, log_empty_after, log_prior_odds, shift_sparse

_NEWTON_SHARE = 0.8


@summing_kernel
def _direction(probit: Probit, axis: int, n_coupled: int) -> None:
    """Column `axis` of the inverse factor, and its effect on every group."""
    direction, effect = probit.factors[0, COUPLED], probit.effect
    for i in range(n_coupled):
        direction[i] = probit.factors[0, i, axis] if i >= axis else 0.0
    solve(probit.factors[0], n_coupled, direction)
    fill(effect, 0.0)
    for i in range(axis + 1):
        weight, row = np.float32(direction[i]), probit.effects[i]
        for group in range(len(effect)):
            effect[group] += weight * row[group]


@kernel
def _update_dense(probit: Probit, groups: Array, first: int, empty: float, rng: Generator) -> float:
    """A random step on each axis from `first`.

    Steps are shaped by the information that this model holds, and so by nothing that they change.
    """
    effects = probit.effects
    coordinates = probit.coordinates
    n_coupled = min(len(probit.effects), COUPLED)
    weight, direction = 0.6 + min(probit.baseline**2, 25), probit.factors[0, COUPLED]
    for i in range(n_coupled):
        for j in range(i + 1):
            probit.factors[0, i, j] = i == j
            for group in groups:
                probit.factors[0, i, j] += weight * effects[i, group] * effects[j, group]
    factorise(probit.factors[0], n_coupled)
    for axis in range(first, len(effects)):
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
        rise, change = step * probit.spread, 0.0
        emptier = emptier_by(probit, column, rise)
        for group in members[: len(members) if hits else 0]:
            if probit.included[group]:
                x = probit.predictor[group]
                change += probit.included[group] * (log_prior_odds(x + rise) - log_prior_odds(x))
        if math.log(rng.random()) < change + emptier - (step * (old + step / 2) if hits else 0.0):
            shift_sparse(probit, column, step)
            empty += emptier
    for group in groups:
        probit.included[group] = 0
    return empty


@kernel
def update(probit: Probit, groups: Array, empty: float, rng: Generator) -> float:
    """One sweep, given the included variants' groups. Returns the new `log_empty`."""
    n_coupled, first = min(len(probit.effects), COUPLED), as_int(0)
    # The law of the coefficients is near normal once there are a few members for each.
    if 0 < 2 * n_coupled <= len(groups) and rng.random() < _NEWTON_SHARE:
        empty, first = update_by_newton(probit, groups, rng), n_coupled
    if first < len(probit.effects):
        empty = _update_dense(probit, groups, first, empty, rng)
    return _update_sparse(probit, groups, empty, rng)
