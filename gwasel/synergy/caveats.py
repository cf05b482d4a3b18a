"""Local sets, whose members may tag one untyped variant. No test can tell that from an interaction."""

from itertools import combinations

import numpy as np

from gwasel.core.arrays import Array, batches, unit_rows
from gwasel.core.predictors import Predictors

LOCAL, SMALL_CELLS = "local", "small cells"
LEAST_CELL = 5  # samples

_NEAR = 1_000_000  # base pairs
_NEIGHBOURS = 20  # on each side, among which a variant's LD is sought
# The least r²: of members anywhere; of members on a chromosome with LD; and of a neighbour that shows it.
_STRONG, _WEAK, _AROUND = 0.2, 0.01, 0.05
_BEYOND_CHANCE = 20  # n r², which is χ² on one degree without LD


class Locality:
    """`chromosomes` are codes, and `positions` are 0 or less where they are unknown."""

    def __init__(self, predictors: Predictors, chromosomes: Array, positions: Array) -> None:
        self._predictors, self._chromosomes, self._positions = predictors, chromosomes, positions
        self._order = np.lexsort((positions, chromosomes))
        self._ranks = np.argsort(self._order)
        self._chance = _BEYOND_CHANCE / predictors.n_samples
        self._has_ld: dict[int, bool] = {}

    def _are_together(self, first: Array | int, second: Array) -> Array:
        placed = np.minimum(self._positions[first], self._positions[second]) > 0
        return placed & (self._chromosomes[first] == self._chromosomes[second])

    def _has_ld_around(self, variant: int) -> bool:
        if variant not in self._has_ld:
            rank = self._ranks[variant]
            others = self._order[max(rank - _NEIGHBOURS, 0) : rank + _NEIGHBOURS + 1]
            others = others[self._are_together(variant, others) & (others != variant)]
            r = self._predictors.correlations(np.array([variant]), others)
            self._has_ld[variant] = bool((r**2 >= max(_AROUND, self._chance)).any())
        return self._has_ld[variant]

    def _r2(self, first: Array, second: Array) -> Array:
        ours, theirs = (unit_rows(self._predictors.columns(each)) for each in (first, second))
        return np.einsum("ij,ij->i", ours, theirs) ** 2

    def are_local(self, sets: Array) -> Array:
        """Whether any two members are in LD, or are near each other where there is LD."""
        local = np.zeros(len(sets), bool)
        for rows in batches(np.arange(len(sets)), max((1 << 21) // self._predictors.n_samples, 1)):
            for first, second in combinations(sets[rows].T, 2):
                r2 = self._r2(first, second)
                local[rows] |= r2 >= max(_STRONG, self._chance)
                near = np.abs(self._positions[first] - self._positions[second]) <= _NEAR
                suspect = self._are_together(first, second) & (near | (r2 >= max(_WEAK, self._chance)))
                for at in np.flatnonzero(suspect & ~local[rows]):
                    local[rows[at]] = any(self._has_ld_around(int(each[at])) for each in (first, second))
        return local
