"""From allele counts to the centred columns of a model."""

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.jit import as_float, summing_kernel

CODINGS = ("additive", "dominant", "recessive")


@summing_kernel
def _threshold(x: Array, absent: Array, below: np.float32) -> None:
    """Recode the calls, and give each filled value the recoding's regression on the count.

    Thresholding a filled value would bias it, so that calls missing more often among cases would
    look like an effect.
    """
    n = sum_x = sum_c = sum_xx = sum_xc = 0.0
    for i in range(len(x)):
        count = as_float(x[i]) * (not absent[i])
        coded = min(max(count - as_float(below), 0.0), 1.0)
        n += not absent[i]
        sum_x, sum_c = sum_x + count, sum_c + coded
        sum_xx, sum_xc = sum_xx + count * count, sum_xc + count * coded
    slope = (n * sum_xc - sum_x * sum_c) / max(n * sum_xx - sum_x * sum_x, 1e-9)
    base = (sum_c - slope * sum_x) / n
    for i in range(len(x)):
        x[i] = base + slope * x[i] if absent[i] else min(max(x[i] - below, 0.0), 1.0)


@summing_kernel
def recode(counts: Array, flipped: Array, codings: Array, absent: Array) -> None:
    """In place. `codings` index CODINGS; `absent` needs rows only if some are not additive."""
    for row in range(len(counts)):
        x, total = counts[row], 0.0
        if flipped[row]:
            for i in range(len(x)):
                x[i] = np.float32(2) - x[i]
        if codings[row]:
            _threshold(x, absent[row], np.float32(codings[row] - 1))
        for i in range(len(x)):
            total += x[i]
        mean = np.float32(total / len(x))
        for i in range(len(x)):
            x[i] -= mean
