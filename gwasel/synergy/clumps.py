"""Groups reported sets that tag the same interaction."""

from itertools import permutations

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.predictors import Predictors

MIN_R2 = 0.5
MOST_SETS = 3000  # the work grows with its square; at most ranking.LEAST_MERGED

_AT_ONCE = 256


def clump(sets: Array, predictors: Predictors) -> Array:
    """Clump numbers from 1, for sets given best first."""
    variants, members = np.unique(sets, return_inverse=True)
    members, r = members.reshape(sets.shape), predictors.correlations(variants)
    linked = np.square(r, out=r) >= MIN_R2 - 1e-6
    matchings = list(permutations(range(sets.shape[1])))
    leads = np.full(len(sets), -1)
    for start in range(0, len(sets), _AT_ONCE):
        # [set, candidate] -> whether the candidate could join a clump that the set leads
        chunk, later = members[start : start + _AT_ONCE], members[start:]
        near = [[linked[ours][:, theirs] for theirs in later.T] for ours in chunk.T]
        matched = np.any(
            [np.all([near[i][j] for i, j in enumerate(pairing)], axis=0) for pairing in matchings], axis=0
        )
        rest = leads[start:]
        for offset, row in enumerate(matched):
            if rest[offset] < 0:
                rest[row & (rest < 0)] = start + offset
    return np.unique(leads, return_inverse=True)[1] + 1
