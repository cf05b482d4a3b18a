"""Random numbers for kernels, by SplitMix64. Handing numba a Generator costs more than a short kernel."""

import math

import numpy as np
from numpy.random import Generator

from gwasel.core.arrays import Array
from gwasel.core.jit import as_int, inline


def stream_from(rng: Generator) -> Array:
    return rng.integers(0, 2**64, 1, np.uint64)


@inline
def uniform(stream: Array) -> float:
    """Strictly between 0 and 1."""
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    z = (stream[0] ^ (stream[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (as_int((z ^ (z >> np.uint64(31))) >> np.uint64(12)) + 0.5) * 2.0**-52


@inline
def below(count: int, stream: Array) -> int:
    return int(uniform(stream) * count)


@inline
def normal(stream: Array) -> float:
    """By Kinderman and Monahan's ratio of uniforms, with Leva's bounds, which seldom need a logarithm."""
    while True:
        u, v = uniform(stream), 1.7156 * (uniform(stream) - 0.5)
        x, y = u - 0.449871, abs(v) + 0.386595
        q = x * x + y * (0.196 * y - 0.25472 * x)
        if q < 0.27597 or (q <= 0.27846 and v * v <= -4 * math.log(u) * u * u):
            return v / u


@inline
def gamma(shape: float, stream: Array) -> float:
    """By Marsaglia and Tsang's method, for a shape of at least 1."""
    d = shape - 1 / 3
    while True:
        x = normal(stream)
        v = (1 + x / math.sqrt(9 * d)) ** 3
        if v > 0 and accepts(x * x / 2 + d - d * v + d * math.log(v), stream):
            return d * v


@inline
def accepts(log_ratio: float, stream: Array) -> bool:
    """Metropolis's rule. NaN is refused."""
    return math.log(uniform(stream)) < log_ratio
