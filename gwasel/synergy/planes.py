"""Variants as genotype levels, and as the sample-major bit planes that the counter adds up."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array, aligned_zeros, batches
from gwasel.core.genotypes import MISSING, Genotypes
from gwasel.core.jit import kernel
from gwasel.core.lanes import WIDTH
from gwasel.synergy.layout import Layout, layout

VECTORS = 32
BLOCK = VECTORS * WIDTH
"""Variants in one vector of bits. Variant v is bit v // WIDTH of word v % WIDTH.

As floats, they take VECTORS vectors.
"""

PLANES = 3
"""Plane k marks the samples at level k + 1; the last one marks missing calls."""

_LEVEL_OF_MINOR_COUNT = {"genotype": (0, 1, 2), "dominant": (0, 1, 1), "recessive": (0, 0, 1)}


@dataclass(frozen=True)
class Factors:
    """Genotypes as levels, counted from the major homozygote."""

    genotypes: Genotypes
    a1_is_major: Array
    coding: str
    exposure: Array | None = None  # each sample's level; it is the first member of every set

    @property
    def n_levels(self) -> int:
        return (
            max(*_LEVEL_OF_MINOR_COUNT[self.coding], 0 if self.exposure is None else int(self.exposure.max()))
            + 1
        )

    def shape(self, order: int) -> Layout:
        """Of the table of so many variants."""
        return layout(order, self.n_levels, self.exposure is not None)

    def take(self, indices: Array) -> Factors:
        genotypes = self.genotypes.take(indices)
        return replace(self, genotypes=genotypes, a1_is_major=self.a1_is_major[indices])

    def levels(self, indices: Array) -> Array:
        """[variant, padded sample] -> level, or MISSING."""
        level = _LEVEL_OF_MINOR_COUNT[self.coding]
        recodings = np.array([(*level, MISSING), (*level[::-1], MISSING)], np.uint8)
        return self.genotypes.calls(indices, recodings, self.a1_is_major[indices].astype(np.uint8))

    def by_level(self, counts: Array) -> Array:
        """[variant, copies of A1, k] as [variant, level, k]."""
        by_minor = np.where(self.a1_is_major[:, None, None], counts[:, ::-1], counts).astype(np.float32)
        level = np.array(_LEVEL_OF_MINOR_COUNT[self.coding])
        return np.stack([by_minor[:, level == number].sum(axis=1) for number in range(self.n_levels)], axis=1)

    def of_sets(self, sets: Array) -> tuple[Array, Array]:
        """The levels of every variant in some sets, and the sets as rows of those."""
        variants, rows = np.unique(sets, return_inverse=True)
        levels, rows = self.levels(variants), rows.reshape(sets.shape)
        if self.exposure is None:
            return levels, rows
        exposure = np.pad(self.exposure, (0, levels.shape[1] - len(self.exposure)), constant_values=MISSING)
        return np.vstack([levels, exposure]), np.insert(rows, 0, len(levels), axis=1)


class Stripe(NamedTuple):
    """Consecutive variants, in blocks of bit planes.

    The last block is the one that most prefixes meet, so it is full and the first may not be.
    """

    planes: Array  # [block, plane, sample, word], with a last sample of zeros for padding
    used: Array  # [block, plane] -> whether any bit is set
    start: int
    stop: int


@kernel
def _set_bits(levels: Array, scratch: Array, planes: Array) -> None:
    for word in range(WIDTH):
        for plane in range(PLANES):
            bits = scratch[plane, word]
            for i in range(len(bits)):
                bits[i] = 0
            for variant in range(word, len(levels), WIDTH):
                row, bit = levels[variant], np.uint32(1 << (variant // WIDTH))
                for i in range(len(bits)):
                    bits[i] |= bit if row[i] == np.uint8(plane + 1) else np.uint32(0)
    for plane in range(PLANES):
        for i in range(scratch.shape[2]):
            for word in range(WIDTH):
                planes[plane, i, word] = scratch[plane, word, i]


def make_stripe(factors: Factors, start: int, stop: int) -> Stripe:
    n = factors.genotypes.n_samples
    blocks = list(batches(np.arange(start - (start - stop) % BLOCK, stop).clip(start), BLOCK))
    planes = aligned_zeros((len(blocks), PLANES, n + 1, WIDTH), np.uint32)
    scratch = np.empty((PLANES, WIDTH, n), np.uint32)
    for block, target in zip(blocks, planes, strict=True):
        _set_bits(factors.levels(block), scratch, target)
    return Stripe(planes, planes.max(axis=(2, 3)) > 0, start, stop)
