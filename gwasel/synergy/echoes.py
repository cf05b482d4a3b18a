"""Which rows of a finished scan are findings in their own right."""

import numpy as np

from gwasel.core.arrays import Array


def without_echoes(clumps: Array, independent: Array) -> Array:
    """The row of each clump's best set, unless other interactions explain it. Rows without a clump are 0."""
    numbers, firsts = np.unique(clumps, return_index=True)
    return np.sort(firsts[(numbers > 0) & ~np.isin(numbers, clumps[independent == 0])])
