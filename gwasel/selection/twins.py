"""Finds variants that the posterior cannot tell apart, so that they get the same results."""

import numpy as np

from gwasel.core.arrays import Array, distinct_rows
from gwasel.core.elementary import float_bits
from gwasel.core.jit import inline, kernel
from gwasel.selection.target import Target


@inline
def _mixed(value: np.float32) -> np.uint64:
    bits = float_bits(value)
    return np.uint64(np.uint32(bits ^ (bits >> np.uint32(20))))


@kernel
def _hash_rows(counts: Array, keys: Array, out: Array) -> None:
    for row in range(len(counts)):
        x, plain, mirrored, exact = counts[row], np.uint64(0), np.uint64(0), True
        for i in range(len(x)):
            other = np.float32(2) - x[i]
            exact &= np.float32(2) - other == x[i]
            plain += _mixed(x[i]) * keys[i]
            mirrored += _mixed(other) * keys[i]
        out[row, 0], out[row, 1] = plain, mirrored if exact else plain


class Twins:
    """Collects a hash of each variant's column, and of the same with its alleles exchanged."""

    def __init__(self, target: Target) -> None:
        self._target, self._hashes = target, np.zeros((target.n_variants, 2), np.uint64)
        self._keys = np.random.default_rng(0).integers(0, 2**64, target.n_samples, np.uint64)

    def see(self, block: Array, counts: Array) -> None:
        _hash_rows(counts, self._keys, self._hashes[block[0] : block[-1] + 1])

    def classes(self) -> Array:
        """[variant] -> a number shared by identical variants with identical annotations."""
        target = self._target
        if target.a1_is_major is None:
            hashes = self._hashes.min(axis=1)
        else:
            hashes = np.where(target.a1_is_major, self._hashes[:, 1], self._hashes[:, 0])
        keys = [hashes.view(np.int64), target.prior.groups]
        if target.indices is not None:
            keys += list(target.indices.T)
        return distinct_rows(np.column_stack(keys))[1]
