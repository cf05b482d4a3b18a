"""Linked genotypes that are never stored: any stretch of them can be made again from the seed.

Each haplotype has a place on a circle, and a variant's allele marks an arc as long as its
frequency. Variants of a block share a few arcs, so they are linked. Recombination moves a few
haplotypes at each variant, and all of them between blocks.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from gwasel.core.arrays import Array
from gwasel.core.genotypes import MISSING, pack
from gwasel.core.jit import kernel

STRETCH = 256  # variants made at a time

_BLOCK_LENGTH, _ARCS_IN_BLOCK = 25, 6
_RECOMBINATION = 0.006
_CIRCLE = 1 << 32


@kernel
def _fill_stretch(
    fresh: Array, starts: Array, lengths: Array, edges: Array, missing: float, places: Array,
    rng: Generator, gaps: Generator, calls: Array,
) -> None:  # fmt: skip
    n = calls.shape[1]
    for variant in range(len(calls)):
        at = 0 if fresh[variant] else int(rng.standard_exponential() / _RECOMBINATION)
        while at < 2 * n:
            places[at] = np.uint32(rng.random() * _CIRCLE)
            at += 1 if fresh[variant] else 1 + int(rng.standard_exponential() / _RECOMBINATION)
        for population in range(len(edges) - 1):
            low, high = edges[population], edges[population + 1]
            first = places[low:high]
            second = places[n + low : n + high]
            row = calls[variant, low:high]
            start, length = starts[variant], lengths[variant, population]
            for i in range(len(row)):
                row[i] = (np.uint32(first[i] - start) < length) + (np.uint32(second[i] - start) < length)
        at = -1
        while missing > 0:
            at += 1 + int(min(gaps.standard_exponential() / missing, n))
            if at >= n:
                break
            calls[variant, at] = MISSING


@dataclass(frozen=True)
class Haplotypes:
    """A reader of bed rows."""

    seed: int
    edges: Array  # the samples of each population are consecutive
    fst: float
    min_maf: float
    missing: float

    def _arcs(self, stretch: int) -> tuple[Generator, Array, Array, Array]:
        rng = np.random.default_rng([self.seed, 1, stretch])
        fresh = rng.random(STRETCH) < 1 / _BLOCK_LENGTH
        fresh[0] = True
        arcs = (fresh.cumsum() - 1) * _ARCS_IN_BLOCK + rng.integers(_ARCS_IN_BLOCK, size=STRETCH)
        # The density of frequencies falls as 1 / √f, between an array's spectrum and a sequence's.
        roots = rng.uniform(np.sqrt(self.min_maf), np.sqrt(0.5), arcs.max() + 1)[arcs]
        frequency = (roots**2 * rng.lognormal(0, 0.1, STRETCH)).clip(self.min_maf, 0.5)
        starts = rng.random(arcs.max() + 1)[arcs] + frequency * rng.normal(0, 0.06, STRETCH)
        return rng, fresh, starts % 1, frequency

    def frequencies(self, n_variants: int) -> Array:
        return np.concatenate([self._arcs(stretch)[3] for stretch in range(-(-n_variants // STRETCH))])[
            :n_variants
        ]

    def _stretch(self, stretch: int, count: int) -> Array:
        rng, fresh, starts, frequency = self._arcs(stretch)
        n, by_population = int(self.edges[-1]), frequency[:, None]
        if len(self.edges) > 2:  # Balding and Nichols
            spread = (1 - self.fst) / self.fst
            by_population = rng.beta(
                by_population * spread, (1 - by_population) * spread, (STRETCH, len(self.edges) - 1)
            )
        starts, lengths = ((share * (_CIRCLE - 1)).astype(np.uint32) for share in (starts, by_population))
        calls = np.empty((count, n), np.uint8)
        gaps = np.random.default_rng([self.seed, 2, stretch])  # the calls beneath do not depend on it
        _fill_stretch(
            fresh,
            starts,
            lengths,
            self.edges,
            -np.log1p(-self.missing),
            np.empty(2 * n, np.uint32),
            rng,
            gaps,
            calls,
        )
        return pack(calls)

    def __call__(self, indices: Array) -> Array:
        rows = np.empty((len(indices), -(-self.edges[-1] // 4)), np.uint8)
        stretches, within = np.divmod(indices, STRETCH)
        for stretch in np.unique(stretches).tolist():
            wanted = stretches == stretch
            rows[wanted] = self._stretch(stretch, within[wanted].max() + 1)[within[wanted]]
        return rows
