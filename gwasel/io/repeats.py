"""Finds repeated IDs among millions, by sorting hashes: a hash table of them all is far slower."""

import numpy as np
import pyarrow as pa

from gwasel.core.arrays import Array
from gwasel.core.jit import kernel


@kernel
def _hash(data: Array, offsets: Array, out: Array) -> None:
    for row in range(len(out)):
        value = np.uint64(0xCBF29CE484222325)  # FNV-1a
        for byte in data[offsets[row] : offsets[row + 1]]:
            value = (value ^ np.uint64(byte)) * np.uint64(0x100000001B3)
        out[row] = value


def hashes(ids: pa.Array) -> Array:
    """Of large strings."""
    _, offsets, data = ids.buffers()
    out = np.empty(len(ids), np.uint64)
    if len(ids):
        # Read-only whatever the buffers are, so that the kernel has one signature.
        text, starts = (memoryview(buffer or b"").toreadonly() for buffer in (data, offsets))
        _hash(np.frombuffer(text, np.uint8), np.frombuffer(starts, np.int64)[ids.offset :], out)
    return out


def repeated(ids: pa.Array) -> Array:
    """A mask of the large strings that occur more than once."""
    keys, found = hashes(ids), np.zeros(len(ids), bool)
    ordered = np.sort(keys)
    if len(shared := np.unique(ordered[1:][ordered[1:] == ordered[:-1]])):
        suspects = np.flatnonzero(shared[np.searchsorted(shared[:-1], keys)] == keys)
        codes = ids.take(suspects).dictionary_encode().indices.to_numpy()
        found[suspects] = np.bincount(codes)[codes] > 1
    return found
