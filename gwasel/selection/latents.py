"""The paper's update of the probit coefficients."""

import math

import numpy as np
from numpy.random import Generator

from gwasel.core.arrays import Array
from gwasel.core.jit import inline, kernel
from gwasel.selection.probit import Probit, log_empty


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
