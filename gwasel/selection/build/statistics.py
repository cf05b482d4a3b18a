"""Summary statistics as least squares, a block at a time.

The z-scores are N(R b, R), where R is the LD and b the effects over their standard errors. With R = U D Uᵀ,
the rows D^(-1/2) Uᵀ z are a linear regression on D^(1/2) Uᵀ.

If variants were measured in different shares of the samples, with roots a, the mean is a R b, and a pair's
noise is correlated only as far as their samples overlap. The noise's own spectrum then gives the rows.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gwasel.core.arrays import Array, unit_rows
from gwasel.core.predictors import Correlations, Predictors
from gwasel.null.cuts import LONGEST
from gwasel.null.spectra import Spectrum

_BLOCK_SIZES, _BLOCK_SPAN = (LONGEST, 3072), 1_000_000  # the longest block has as many variants as this span
LEAST_KEPT = 3.0  # abs(z)
_EVEN_SHARES = 0.9  # above this, differences in sample size pass as mismatch


@dataclass(frozen=True)
class Rotated(Spectrum):
    """`scales` are the roots of the variants' shares of the samples."""

    z: Array
    basis: Array  # [variant, row]; the response is z @ basis
    reach: Array  # [row] -> its variance under effects of variance 1


@dataclass(frozen=True)
class Results:
    z: Array
    samples: Array  # behind each z; alike if that is not known
    panel: Predictors
    panel_size: float  # infinite if the LD is the study's own
    places: Array | None  # along the genome
    chromosomes: Array

    @cached_property
    def is_cut_short(self) -> bool:
        """Whether only the significant results were kept, as in a paper's supplement."""
        return bool(np.quantile(np.abs(self.z), 0.02) > LEAST_KEPT)

    @property
    def longest(self) -> int:
        if self.places is None:
            return _BLOCK_SIZES[1]
        within = np.searchsorted(ordered := np.sort(self.places), ordered + _BLOCK_SPAN) - np.arange(
            len(ordered)
        )
        return int(np.clip(2 * np.median(within), *_BLOCK_SIZES))

    def rotated(self, variants: Array) -> Rotated:
        z = self.z[variants]
        samples = self.samples[variants]
        ones = np.ones(len(variants))
        roots = np.sqrt(samples / np.quantile(samples, 0.9)).clip(max=1).astype(np.float32)
        if roots.min() ** 2 < _EVEN_SHARES:
            # Halfway between samples that are nested and samples that are missing independently.
            overlap = (
                np.minimum.outer(roots, roots) / np.maximum.outer(roots, roots) + np.outer(roots, roots)
            ) / 2
            np.fill_diagonal(overlap, 1)
            r = self.panel.correlations(variants)
            noise = Spectrum.of(r * overlap, z, ones)
            basis = noise.columns / noise.values.astype(np.float32)
            columns = (r * roots) @ basis
            return Rotated(noise.values, columns, noise.response, roots, z, basis, (columns**2).sum(axis=0))
        if isinstance(self.panel, Correlations) or self.panel.n_samples > len(variants):
            found = Spectrum.of(self.panel.correlations(variants), z, ones)
        else:
            found = Spectrum.of_rows(unit_rows(self.panel.columns(variants)), z)
        basis = found.columns / found.values.astype(np.float32)
        return Rotated(found.values, found.columns, found.response, ones, z, basis, found.values)
