"""Records that grow at the end without being copied, and may wait on disk."""

from typing import Any

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.job import Shelve

_HELD_BYTES = 1 << 22


class Pieces:
    """`np.asarray` joins them."""

    def __init__(self, pieces: list[Any]) -> None:
        self.pieces = pieces

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.concatenate([piece[:] for piece in self.pieces])


def extended(records: Array | Pieces, more: list[Array], shelve: Shelve) -> Array | Pieces:
    """The last piece stays in memory until it is large."""
    *done, last = records.pieces if isinstance(records, Pieces) else [records]
    last = np.concatenate([last, *more])
    if last.nbytes > _HELD_BYTES:
        return Pieces([*done, shelve(last), last[:0].copy()])
    return Pieces([*done, last]) if done else last
