"""What a normal law misses of a score: the skew from few cases, rare alleles or a trait that is mostly 0.

Each sample's residual has a cumulant function k, and the score of a column x has K(t) = Σ k(t x). Its
saddlepoint gives P-values, and exp(t · score - K(t)) is the likelihood of an effect t.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from gwasel.core.arrays import Array
from gwasel.core.elementary import exp_negative, log1p_unit
from gwasel.core.jit import kernel, summing_kernel

_CASES, _EVENTS, _TABULATED = range(3)
_LARGEST_SHIFT = 25.0  # of any sample's log odds; a score at the end of its range would need an infinite one
_NODES, _MOST_RESIDUALS = 2001, 1024


class Law(NamedTuple):
    """Of the residuals."""

    kind: int
    values: Array  # each sample's log odds or expected events; or k and two derivatives at each node
    reach: float  # the largest abs(t x)

    @staticmethod
    def of_cases(risks: Array) -> Law:
        return Law(_CASES, logit(risks.clip(1e-12, 1 - 1e-12)), _LARGEST_SHIFT)

    @staticmethod
    def of_events(expected: Array) -> Law:
        return Law(_EVENTS, expected * 1.0, _LARGEST_SHIFT)

    @staticmethod
    def of_residuals(residuals: Array) -> Law:
        """As they were seen. Many are pooled into narrow classes."""
        residuals = (residuals - residuals.mean()) / residuals.std()
        classes = np.unique((residuals * _MOST_RESIDUALS / np.ptp(residuals)).round(), return_inverse=True)[1]
        counts = np.bincount(classes)
        values, reach = np.bincount(classes, residuals) / counts, 2 * _LARGEST_SHIFT / np.ptp(residuals)
        # No exponent passes twice the largest shift. Each node is a coarse step and a fine one.
        nodes, fine = np.linspace(-reach, reach, _NODES), math.isqrt(_NODES)
        starts, steps = (np.exp(np.outer(t, values)) for t in (nodes[::fine], nodes[:fine] - nodes[0]))
        total, first, second = (
            ((starts * counts * values**power) @ steps.T).ravel()[:_NODES] for power in range(3)
        )
        means = first / total
        table = np.column_stack([np.log(total / len(residuals)), means, (second / total - means**2).clip(0)])
        return Law(_TABULATED, table.ravel(), reach)


@summing_kernel
def _cumulants(x: Array, t: float, law: Law) -> tuple[float, float, float]:
    """K(t) and two derivatives, but for a line in t."""
    value = slope = bend = 0.0
    values = law.values
    if law.kind == _CASES:
        for i in range(len(x)):
            eta = values[i] + t * x[i]
            tail = exp_negative(abs(eta))
            large = 1 / (1 + tail)
            value += max(eta, 0.0) + log1p_unit(tail)
            slope += x[i] * (large if eta > 0 else tail * large)
            bend += x[i] * x[i] * tail * large * large
    elif law.kind == _EVENTS:
        for i in range(len(x)):
            mean = values[i] * exp_negative(2 * _LARGEST_SHIFT - t * x[i]) * math.exp(2 * _LARGEST_SHIFT)
            value, slope, bend = value + mean, slope + x[i] * mean, bend + x[i] * x[i] * mean
    else:
        step = 2 * law.reach / (_NODES - 1)
        for i in range(len(x)):
            node = int((t * x[i] + law.reach) / step + 0.5)
            beyond, first, second = (
                t * x[i] + law.reach - node * step,
                values[3 * node + 1],
                values[3 * node + 2],
            )
            value += values[3 * node] + beyond * (first + beyond * second / 2)
            slope, bend = slope + x[i] * (first + beyond * second), bend + x[i] * x[i] * second
    return value, slope, bend


@kernel
def _climb(columns: Array, z: Array, ridges: Array, law: Law, out: Array) -> None:
    """[column, ridge] -> the top of t · score - K(t) - ridge · t² / 2, that t, and K'' there.

    All are in units of the score's SD.
    """
    for row in range(len(columns)):
        x, largest = columns[row], 1e-30
        for i in range(len(x)):
            largest = max(largest, abs(x[i]))
        base, mean, variance = _cumulants(x, 0.0, law)
        sd, limit = math.sqrt(variance), law.reach / largest
        score, t = z[row] * sd, 0.0
        value, slope, bend = base, mean, variance
        for place in range(ridges.shape[1]):
            ridge, low, high = ridges[row, place] * variance, -limit, limit
            for _ in range(40):
                excess = score + mean - slope - ridge * t
                if abs(excess) < 0.02 * math.sqrt(bend + ridge):
                    break
                low, high = (t, high) if excess > 0 else (low, t)
                t += min(max(excess / (bend + ridge + 1e-300), -limit / 8), limit / 8)
                t = t if low < t < high else (low + high) / 2
                value, slope, bend = _cumulants(x, t, law)
            excess = score + mean - slope - ridge * t
            last = excess / (bend + ridge) if abs(excess) < 0.02 * math.sqrt(bend + ridge) else 0.0
            out[0, row, place] = t * (score + mean) - value + base - ridge * t * t / 2 + last * excess / 2
            out[1, row, place], out[2, row, place] = (t + last) * sd, bend / variance


def _tops(columns: Array, z: Array, ridges: Array, law: Law) -> Array:
    _climb(columns, z.astype(float), ridges.astype(float), law, out := np.empty((3, *ridges.shape)))
    return out


def saddlepoints(columns: Array, z: Array, law: Law) -> tuple[Array, Array]:
    """For scores of z SDs: the normal deviates with the same tails, and the effects in their SEs at 0."""
    top, t, bend = _tops(columns, z, np.zeros((len(z), 1)), law)[:, :, 0]
    root = np.sqrt(2 * top.clip(1e-12))
    # Barndorff-Nielsen's correction fails at the end of the range, where the tail is one outcome's chance.
    deviates = root + np.log((np.abs(t) * np.sqrt(bend) / root).clip(0.4)) / root
    return np.copysign(deviates.clip(1e-6), z), t


def skew_corrections(columns: Array, z: Array, ridges: Array, aic: bool, law: Law) -> Array:
    """[column, scale] -> its log evidence, less the quadratic's. `ridges` are over its information."""
    top, _, bend = _tops(columns, z, ridges, law)
    return top - z[:, None] ** 2 / (1 + ridges) / 2 - (not aic) * np.log((bend + ridges) / (1 + ridges)) / 2
