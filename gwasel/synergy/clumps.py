"""Groups reported sets that tag the same interaction."""

from itertools import permutations

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.predictors import Predictors

MIN_R2 = 0.5
MOST_SETS = 3000  # the work grows with its square; at most ranking.LEAST_MERGED


def clump(sets: Array, predictors: Predictors) -> Array:
    """Clump numbers from 1, for sets given best first."""
    variants, members = np.unique(sets, return_inverse=True)
    members, r = members.reshape(sets.shape), predictors.correlations(variants)
    linked = np.square(r, out=r) >= MIN_R2 - 1e-6
    matchings = np.array(list(permutations(range(sets.shape[1]))))
    clumps, count = np.zeros(len(sets), np.int64), 0
    for best in range(len(sets)):
        if not clumps[best]:
            count += 1
            near = np.flatnonzero((clumps == 0) & linked[members[best, 0]][members].any(axis=1))
            matched = linked[members[best][matchings][:, None], members[near]]
            clumps[near[matched.all(axis=2).any(axis=0)]] = count
    return clumps
