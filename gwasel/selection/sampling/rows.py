"""Where one thread's kernels find the rows that they ask for."""

from collections.abc import Callable

import numpy as np

from gwasel.core.addresses import Filed
from gwasel.core.arrays import Array, aligned_zeros
from gwasel.selection.model.likelihood import Independent, Likelihood

CACHE_BYTES = 48 << 20
"""Of each kind of row, for each thread. No result depends on it."""


class Rows:
    """Those of a block that come all at once stay where they are. Of the others, the latest are kept."""

    def __init__(
        self, addresses: Array, bounds: Array, width: int, least: int,
        make: Callable[[int, int], tuple[int, Array]],
    ) -> None:  # fmt: skip
        count = min(max(CACHE_BYTES // (4 * width), least), len(addresses))
        self._latest, self._terms = aligned_zeros((count, width), np.float32), np.full(count, -1)
        self._addresses, self._bounds, self._make, self._next = addresses, bounds.tolist(), make, 0
        self._origin, self._step = self._latest.ctypes.data, 4 * width
        self._whole: dict[int, Array] = {}

    def clear(self) -> None:
        self._addresses[:], self._terms[:], self._next = 0, -1, 0
        self._whole.clear()

    def fetch(self, block: int, term: int) -> None:
        """The term counts from the block's first."""
        (first, rows), (origin, stop) = self._make(block, term), self._bounds[block : block + 2]
        if len(rows) == 1:  # most often, and numpy is slow over so little
            place, self._next = self._next, (self._next + 1) % len(self._latest)
            if (old := self._terms[place]) >= 0:
                self._addresses[old] = 0
            self._latest[place, : rows.shape[1]] = rows[0]
            self._terms[place], self._addresses[origin + term] = origin + term, self._address(place)
        elif len(rows) == stop - origin:
            rows = self._whole[block] = np.ascontiguousarray(rows, np.float32)
            self._addresses[origin:stop] = rows.ctypes.data + rows.strides[0] * np.arange(len(rows))
        else:
            new = np.flatnonzero(self._addresses[origin + first : origin + first + len(rows)] == 0)
            new = new[np.argsort(np.abs(first + new - term), kind="stable")[: max(len(self._latest) // 4, 1)]]
            places = (self._next + np.arange(len(new))) % len(self._latest)
            self._next, old = (places[-1] + 1) % len(self._latest), self._terms[places]
            self._addresses[old[old >= 0]] = 0
            self._latest[places, : rows.shape[1]] = rows[new]
            self._terms[places] = origin + first + new
            self._addresses[origin + first + new] = self._address(places)

    def _address[Place: (int, Array)](self, place: Place) -> Place:
        return self._origin + self._step * place

    def get(self, block: int, term: int) -> Array:
        """A view, which later rows may overwrite."""
        if not self._addresses[own := self._bounds[block] + term]:
            self.fetch(block, term)
        if block in self._whole:
            return self._whole[block][term]
        return self._latest[(self._addresses[own] - self._origin) // self._step]


def files_of(likelihood: Likelihood) -> Array:
    """[descriptor or offset, block] -> where its Gram matrix is filed; -1 if it is not."""
    found = np.full((2, likelihood.n_blocks), -1)
    for block, gram in enumerate(likelihood.grams if isinstance(likelihood, Independent) else ()):
        if isinstance(gram, Filed):
            found[:, block] = gram.file.fileno(), gram.offset
    return found
