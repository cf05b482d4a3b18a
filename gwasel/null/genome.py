"""The variants that make up the background."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gwasel.core.arrays import Array, Reader, batches
from gwasel.core.genotypes import Genotypes
from gwasel.core.job import Workers
from gwasel.core.packed import Decoded, Probes, Stretch

_RARE_VARIANCE = 0.02  # that of a frequency of 1%
_VALUES_AT_A_TIME = 3 << 20


@dataclass(frozen=True)
class Genome:
    """Each column, once standardised, has an effect from one normal law."""

    columns: Reader  # centred
    chromosomes: Array
    n_samples: int
    counts_alleles: bool
    calls: tuple[Genotypes, Array] | None = None  # with their counts, if the columns are hard calls
    packed: Callable[[Array], Stretch] | None = None  # the same columns, where their products are quicker
    each: int = 1  # columns for each variant, which no cut parts

    def __len__(self) -> int:
        return len(self.chromosomes)

    def scales(self, variances: Array) -> Array:
        """What standardises columns. Rare alleles count as less rare, or few samples would rule the fit."""
        return np.maximum(variances, _RARE_VARIANCE if self.counts_alleles else 1e-30) ** -0.5

    def stretch(self, indices: Array) -> Stretch:
        return self.packed(indices) if self.packed else Decoded(self.columns, indices, self.n_samples)

    @cached_property
    def _evenly(self) -> Probes:
        return Probes(np.full((1, self.n_samples), 1 / self.n_samples))

    def scales_of(self, columns: Array | Stretch) -> Array:
        if isinstance(columns, np.ndarray):
            return self.scales(np.einsum("ij,ij->i", columns, columns) / self.n_samples)
        return self.scales(columns.squares(self._evenly)[:, 0])

    def pieces(self, size: int = 0) -> list[Array]:
        size = size or int(np.clip(_VALUES_AT_A_TIME // self.n_samples, 64, 2048))
        return list(batches(np.arange(len(self)), size))

    def products(self, probe: Array, workers: Workers) -> Array:
        """Of every column with a [sample, 1]."""
        probes = Probes(probe.T)
        found = workers.map(
            lambda piece: self.stretch(piece).products(probes), self.pieces(), "Testing each variant"
        )
        return np.concatenate(list(found))[:, 0]
