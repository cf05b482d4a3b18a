"""Summary statistics as least squares, a block at a time.

The z-scores are N(R b, R), where R is the LD and b the effects over their standard errors. With R = U D Uᵀ,
the rows D^(-1/2) Uᵀ z are a linear regression on D^(1/2) Uᵀ.

If variants were measured in different shares of the samples, with roots a, the mean is a R b, and a pair's
noise is correlated only as far as their samples overlap. The noise's own spectrum then gives the rows.
"""

from dataclasses import dataclass

import numpy as np

from gwasel.core.arrays import Array, unit_rows
from gwasel.core.job import Workers
from gwasel.core.predictors import Correlations, Predictors
from gwasel.null.cuts import cut
from gwasel.null.signals import forward
from gwasel.null.spectra import Spectrum

_BLOCK_SIZES, _BLOCK_SPAN = (1024, 3072), 1_000_000  # the longest block has as many variants as this span
_EVEN_SHARES = 0.9  # above this, differences in sample size pass as mismatch
_NEIGHBOUR = 20.0  # the χ² from which a signal beyond a block's end is allowed for...
_NEAR, _LINKED = 250_000, 25.0  # ...if it is within so many base pairs, or has this n r² with a variant
_MOST_LEADS, _CANDIDATES = 30, 400


@dataclass(frozen=True)
class Rotated(Spectrum):
    """`scales` are the roots of the variants' shares of the samples."""

    z: Array
    basis: Array  # [variant, row]; the response is z @ basis
    reach: Array  # [row] -> its variance under effects of variance 1


@dataclass(frozen=True)
class Linkage:
    z: Array
    samples: Array  # behind each z; alike if that is not known
    panel: Predictors
    panel_size: float  # infinite if the LD is the study's own
    places: Array | None  # along the genome
    chromosomes: Array

    @property
    def longest(self) -> int:
        if self.places is None:
            return _BLOCK_SIZES[1]
        within = np.searchsorted(ordered := np.sort(self.places), ordered + _BLOCK_SPAN) - np.arange(
            len(ordered)
        )
        return int(np.clip(2 * np.median(within), *_BLOCK_SIZES))

    def cuts(self, workers: Workers) -> Array:
        return cut(self.chromosomes, self.panel.correlations, self.z**2, self.longest, workers)

    def neighbours(self, cuts: Array, number: int) -> Array:
        """The signals in the next blocks that could show in this one.

        Both sides of a cut pick among the same strongest variants, so they agree on whose a signal is.
        """
        start, stop = cuts[number : number + 2]
        near = np.arange(*cuts[np.clip([number - 1, number + 2], 0, len(cuts) - 1)])
        near = near[(self.chromosomes[near] == self.chromosomes[start]) & (self.z[near] ** 2 > _NEIGHBOUR)]
        near = np.sort(near[np.argsort(-np.abs(self.z[near]), kind="stable")[: _CANDIDATES * 3]])
        if not len(near) or (start <= near[0] and near[-1] < stop):
            return near[:0]
        least = _NEIGHBOUR * (1 + np.max(self.z[near] ** 2) / self.panel_size)
        least = min(least, 0.5 * np.max(self.z[near] ** 2))
        leads = near[forward(self.panel.correlations(near).astype(float), self.z[near], least, _MOST_LEADS)]
        leads = np.sort(leads[(leads < start) | (leads >= stop)])
        own = np.arange(start, stop)
        if self.places is None or not len(leads) or self.panel_size == np.inf:
            return leads
        distances = np.abs(self.places[leads, None] - self.places[[start, stop - 1]]).min(axis=1)
        linkage = (self.panel.correlations(leads, own) ** 2).max(axis=1) * self.panel_size
        return leads[(distances < _NEAR) | (linkage > _LINKED)]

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
