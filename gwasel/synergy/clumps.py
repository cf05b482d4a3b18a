"""Groups reported sets that tag the same interaction."""

from itertools import permutations

import numpy as np

from gwasel.core.arrays import Array, batches, unit_rows
from gwasel.core.predictors import Predictors

MIN_R2 = 0.5
MOST_SETS = 5000  # the work grows with the square of this

_VALUES_AT_ONCE = 1 << 23


def _linked(predictors: Predictors, variants: Array) -> Array:
    linked = np.eye(len(variants), dtype=bool)
    groups = list(batches(np.arange(len(variants)), max(_VALUES_AT_ONCE // predictors.n_samples, 64)))
    for index, rows in enumerate(groups):
        left = unit_rows(predictors.columns(variants[rows]))
        for columns in groups[: index + 1]:
            right = left if columns is rows else unit_rows(predictors.columns(variants[columns]))
            close = (left @ right.T) ** 2 >= MIN_R2 - 1e-6
            linked[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] |= close
    return linked | linked.T


def clump(sets: Array, predictors: Predictors) -> Array:
    """Clump numbers from 1, for sets given best first."""
    variants, members = np.unique(sets, return_inverse=True)
    members, linked = members.reshape(sets.shape), _linked(predictors, variants)
    matchings = np.array(list(permutations(range(sets.shape[1]))))
    clumps, count = np.zeros(len(sets), np.int64), 0
    for best in range(len(sets)):
        if not clumps[best]:
            count += 1
            near = np.flatnonzero((clumps == 0) & linked[members[best, 0]][members].any(axis=1))
            matched = linked[members[best][matchings][:, None], members[near]]
            clumps[near[matched.all(axis=2).any(axis=0)]] = count
    return clumps
