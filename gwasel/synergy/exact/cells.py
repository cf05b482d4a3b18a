"""Each sample's cell in some chosen sets, and sums over those cells."""

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.jit import kernel
from gwasel.core.lanes import WIDTH, load, store
from gwasel.synergy.planes import Factors
from gwasel.synergy.search.rosters import assign_cells

_CHUNK = 1024  # samples that stay in cache for all the sets


def cells_of(factors: Factors, sets: Array) -> Array:
    """[set, sample]. One past the last cell stands for any missing call."""
    levels, rows = factors.of_sets(sets)
    cells = np.empty((len(sets), factors.genotypes.n_samples), np.uint8)
    for members, own in zip(rows, cells, strict=True):
        assign_cells(levels, members, factors.n_levels, own)
    return cells


@kernel
def _add_up(
    cells: Array, skipped: Array, values: Array, width: int, rows: Array, ends: Array, sums: Array
) -> None:
    """List each cell's samples first, so that its sums can stay in registers."""
    padded = sums.shape[2]
    for start in range(0, cells.shape[1], _CHUNK):
        for index in range(len(cells)):
            own, totals = cells[index][start : start + _CHUNK], sums[index]
            for cell in range(len(ends)):
                ends[cell] = cell * _CHUNK
            for i in range(len(own)):
                end = ends[own[i]]
                rows[end], ends[own[i]] = i * width, end + np.uint32(1)
            for cell in range(len(ends)):
                if cell != skipped[index]:
                    for column in range(0, padded, WIDTH):
                        total = load(totals, cell * padded + column)
                        for row in rows[cell * _CHUNK : ends[cell]]:
                            total = total + load(values, start * width + column + row)
                        store(totals, cell * padded + column, total)


class Summands:
    """Some values of each sample, given as [column, sample]."""

    def __init__(self, columns: Array) -> None:
        self._totals = columns.sum(axis=1, dtype=float)
        self._values = np.zeros(columns.size + WIDTH)  # the last sample's vector reaches past its end
        self.by_sample = self._values[: columns.size].reshape(-1, len(columns))
        self.by_sample[:] = columns.T

    def sums(self, cells: Array, n_cells: int) -> Array:
        """[set, cell, column]. A cell that is likely to be the fullest gets what the others leave."""
        width, some = len(self._totals), cells[:, :: cells.shape[1] // 64 + 1]
        skipped = (some[:, :, None] == np.arange(n_cells + 1, dtype=np.uint8)).sum(axis=1).argmax(axis=1)
        sums = np.zeros((len(cells), n_cells + 1, width + -width % WIDTH))
        rows, ends = np.empty((n_cells + 1) * _CHUNK, np.uint32), np.empty(n_cells + 1, np.uint32)
        _add_up(cells, skipped, self._values, width, rows, ends, sums)
        sums = sums[:, :, :width]
        sums[np.arange(len(cells)), skipped] = self._totals - sums.sum(axis=1)
        return sums[:, :-1]
