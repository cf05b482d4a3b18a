"""The paper's update of the probit coefficients."""

import math

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.jit import inline, kernel
from gwasel.core.stream import accepts, normal, uniform
from gwasel.selection.model.probit import Probit, log_empty


@inline
def _normal_above(bound: float, stream: Array) -> float:
    """A standard normal draw given that it exceeds `bound`, by Robert's method in the tail."""
    rate = (bound + math.sqrt(bound * bound + 4)) / 2 if bound > 0 else 0.0
    while True:
        if bound > 0:
            z = bound - math.log(uniform(stream)) / rate
            if accepts(-((z - rate) ** 2) / 2, stream):
                return z
        else:
            z = normal(stream)
            if z > bound:
                return z


@kernel
def update_by_latents(groups: Array, probit: Probit, sums: Array, stream: Array) -> None:
    """A Gibbs step: draw a latent normal for every variant, then each coefficient."""
    for group in groups:
        probit.included[group] += 1
    for group in range(len(sums)):
        x, sums[group] = probit.predictor[group], 0.0
        for variant in range(int(probit.sizes[group])):
            inside = variant < probit.included[group]
            sums[group] += _normal_above(-x, stream) if inside else -_normal_above(x, stream)
        probit.included[group] = 0
    n_dense, spread = len(probit.effects), np.float32(probit.spread)
    for axis in range(len(probit.coefficients)):
        dense, old = axis < n_dense, probit.coefficients[axis]
        first = 0 if dense else probit.starts[axis - n_dense]
        stop = len(sums) if dense else probit.starts[axis - n_dense + 1]
        information, pull = 0.0, 0.0
        for at in range(first, stop):
            group, weight = (at, probit.effects[axis, at]) if dense else (probit.marked[at], spread)
            information += probit.sizes[group] * weight * weight
            pull += weight * sums[group]
        precision, pull = 1 + information, pull + old * information
        log_odds = probit.log_odds[axis] + (pull * pull / precision - math.log(precision)) / 2
        is_selected = uniform(stream) * (1 + math.exp(-log_odds)) < 1
        new = pull / precision + normal(stream) / math.sqrt(precision) if is_selected else 0.0
        probit.coefficients[axis] = new
        for at in range(first, stop):
            group, weight = (at, probit.effects[axis, at]) if dense else (probit.marked[at], spread)
            probit.predictor[group] += (new - old) * weight
            sums[group] -= (new - old) * weight * probit.sizes[group]
    probit.empty[0] = log_empty(probit.predictor, probit.sizes)
