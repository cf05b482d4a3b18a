"""Chi-square tails in log space, and their correction for sparse cells."""

import math

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.elementary import larger
from gwasel.core.jit import inline, kernel


@kernel
def neg_log_p(statistic: float, df: int) -> float:
    """-log P(χ² on `df` degrees exceeds the statistic); NaN on none."""
    if df < 1:
        return math.nan
    x = max(statistic, 0.0) / 2
    # The tail is exp(-x) times a finite sum, which for odd df begins with exp(x) erfc(√x).
    total, term, shape = 0.0, 1.0, 1.0
    if df % 2:
        if x < 600:
            total = math.exp(x) * math.erfc(math.sqrt(x))
        else:
            total = (1 - (0.5 - 0.75 / x) / x) / math.sqrt(math.pi * x)
        term, shape = 2 * math.sqrt(x / math.pi), 1.5
    for _ in range(df // 2):
        total, term, shape = total + term, term * x / shape, shape + 1
    return max(x - math.log(total), 0.0)


@inline
def corrected_score(statistic: float, df: int, excess: float) -> float:
    """-log P, after shrinking a statistic that sparse cells inflate."""
    return neg_log_p(statistic / max(1.0, 1 + excess / larger(df, 1)), df)


def neg_log_ps(statistics: Array, df: Array, excess: Array) -> Array:
    shrunk = statistics / np.maximum(1, 1 + excess / np.maximum(df, 1))
    return np.array(list(map(neg_log_p, shrunk.tolist(), df.tolist(), strict=True)))


@kernel
def critical_value(score: float, df: int) -> float:
    """A statistic just below the one whose -log P is `score`."""
    low, high = 0.0, 4.0 * (max(score, 0.0) + df)
    for _ in range(32):
        middle = (low + high) / 2
        if neg_log_p(middle, df) < score:
            low = middle
        else:
            high = middle
    return low


def critical_line(score: float, df: int) -> tuple[float, float, float]:
    """The critical value on `df`, the most it falls for each degree lost, and the value on 1."""
    values = [critical_value(score, degrees) for degrees in range(df, 0, -1)]
    slopes = [(values[0] - value) / lost for lost, value in enumerate(values) if lost]
    return values[0], max(slopes, default=0.0), values[-1]


@kernel
def _expected_deviances(rate: float, out: Array) -> None:
    for size in range(1, len(out)):
        mean = size * rate
        if mean > 50:  # Williams's expansion
            out[size] = 1 + (1 / (rate * (1 - rate)) - 1) / (6 * size)
            continue
        chance = (1 - rate) ** size
        for k in range(min(size, 120) + 1):
            rest = size - k
            deviance = k * math.log(max(k, 1) / mean) + rest * math.log(max(rest, 1) / (size - mean))
            out[size] += 2 * deviance * chance
            chance *= rest * rate / ((k + 1) * (1 - rate))


def excess_deviances(order: int, cases: Array) -> Array:
    """[cell size] -> how far such a cell's expected null deviance lies above 1.

    Up to pairs the χ² tail holds as it is, and these are zero.
    """
    excess = np.zeros(len(cases) + 1)
    if order > 2:
        _expected_deviances(min(cases.mean(), 1 - cases.mean()), excess)
        excess[1:] -= 1
    return excess
