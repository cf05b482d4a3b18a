"""The exact test of Hardy-Weinberg equilibrium (Wigginton, Cutler and Abecasis, 2005)."""

import math

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.jit import kernel


@kernel
def _test(counts: Array, log_factorials: Array, out: Array) -> None:
    for row in range(len(counts)):
        seen = counts[row, 1]
        n = counts[row, 0] + counts[row, 1] + counts[row, 2]
        rare = 2 * min(counts[row, 0], counts[row, 2]) + seen
        scale = (
            log_factorials[n] + log_factorials[rare] + log_factorials[2 * n - rare] - log_factorials[2 * n]
        )
        bound, total = 0.0, 0.0
        for hets in range(rare % 2 - 2, rare + 1, 2):
            h = seen if hets < 0 else hets  # the first turn sets the bound
            rarer = (rare - h) // 2
            log_p = (
                h * math.log(2) - log_factorials[h] - log_factorials[rarer] - log_factorials[n - h - rarer]
            )
            if hets < 0:
                bound = log_p + 1e-7
            elif bound - 40 < log_p <= bound:
                total += math.exp(log_p + scale)
        out[row] = min(total, 1.0)


def hardy_weinberg_p(counts: Array) -> Array:
    """From [variant, copies of an allele] -> samples."""
    from scipy.special import gammaln

    counts, out = np.ascontiguousarray(counts[:, :3], np.int64), np.empty(len(counts))
    _test(counts, gammaln(np.arange(2 * counts.sum(axis=1).max(initial=0) + 1) + 1.0), out)
    return out
