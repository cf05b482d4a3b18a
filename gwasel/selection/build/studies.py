"""From several studies' summary statistics to blocks that they share.

Each study is fitted alone, with its own LD, mismatch and background, but between the same cuts.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from gwasel.core.arranged import Sparse, strongest_of
from gwasel.core.arrays import Array
from gwasel.core.job import Workers
from gwasel.null.cuts import cut
from gwasel.selection.build.independent import Block, Store
from gwasel.selection.build.mismatch import Fit
from gwasel.selection.build.partition import Partition, rough_ld
from gwasel.selection.build.statistics import Results
from gwasel.selection.build.summaries import Summaries
from gwasel.selection.model.likelihood import Independent


class Coverage(NamedTuple):
    """What one study knows of all the studies' variants."""

    results: Results
    tested: Array  # the variants of those results
    ld: Sparse
    variances: Array  # [variant] -> of its allele count

    def own_cuts(self, cuts: Array) -> Array:
        return np.unique(np.searchsorted(self.tested, cuts))

    def blocks(self, cuts: Array) -> Array:
        """Those in which it has a result."""
        return np.flatnonzero(np.diff(np.searchsorted(self.tested, cuts)))


class Section(NamedTuple):
    """One study's part of a store."""

    store: Store
    study: int
    n_studies: int

    def __contains__(self, key: object) -> bool:
        return isinstance(key, int) and key * self.n_studies + self.study in self.store

    def put(self, key: int, matrix: Array, is_read_whole: bool = False) -> None:
        self.store.put(key * self.n_studies + self.study, matrix, is_read_whole)

    def reader(self, key: int) -> Callable[[int, int], Array]:
        return self.store.reader(key * self.n_studies + self.study)


def shared_cuts(
    studies: Sequence[Coverage], chromosomes: Array, is_kept_whole: bool, workers: Workers
) -> Array:
    """Where LD is least in all the studies. Each then moves those that its own signals call for."""

    def correlations(variants: Array) -> Array:
        return strongest_of([study.ld.spread(rough_ld(study.ld.panel), variants) for study in studies])

    squares = np.zeros(len(chromosomes))
    for study in studies:
        squares[study.tested] += study.results.z**2
    cuts = cut(chromosomes, correlations, squares, max(study.results.longest for study in studies), workers)
    for study in studies:
        before = study.own_cuts(cuts)
        after = Partition(study.results, is_kept_whole, workers, before).cuts
        is_kept = np.isin(np.searchsorted(study.tested, cuts), after)
        cuts = np.union1d(cuts[is_kept], study.tested[np.setdiff1d(after, before)])
    return cuts


@dataclass(frozen=True)
class AmongStudies(Summaries):
    """Its blocks have all the studies' variants, in the units that they share."""

    coverage: Coverage
    cuts: Array  # among those

    @cached_property
    def _numbers(self) -> Array:
        return self.coverage.blocks(self.cuts)

    def _partition(self, is_kept_whole: bool) -> Partition:
        return Partition(self.results, is_kept_whole, self.workers, self.coverage.own_cuts(self.cuts), True)

    def _units(self, fit: Fit) -> tuple[float, Array]:
        unit, sizes = super()._units(fit)
        return 1.0, sizes / np.float32(unit)

    def _block(self, number: int, fit: Fit, cuts: Array, ratio: float) -> Block:
        """A variant without a usable result still shows in the others: their z has the mean r b / SE."""
        coverage, rotated, cuts = self.coverage, fit.rotated, self.cuts[self._numbers[number] - number :]
        used, own = coverage.tested[fit.variants], np.arange(*cuts[number : number + 2])
        others = np.setdiff1d(own[coverage.ld.places[own] >= 0], used, True)
        columns = (coverage.ld.correlations(others, used) * rotated.scales).astype("f4") @ rotated.basis
        columns /= np.linalg.norm(columns, axis=1, keepdims=True).clip(1)  # as a rounded matrix may exceed
        errors, variances = np.empty(len(coverage.variances)), coverage.variances
        errors[used] = self.errors[fit.variants]
        errors[others] = np.median(errors[used] * rotated.scales * variances[used] ** 0.5)
        errors[others] /= variances[others] ** 0.5
        rotated = replace(
            rotated,
            columns=np.vstack([rotated.columns, columns]),
            scales=np.append(rotated.scales, np.ones(len(others))),
        )
        fit = fit._replace(variants=np.append(used, others), rotated=rotated)
        return Summaries._block(replace(self, errors=errors), number, fit, cuts, ratio)


def _zeros(width: int, first: int, stop: int) -> Array:
    return np.zeros((stop - first, width), np.float32)


def over_all_blocks(own: Independent, numbers: Array, cuts: Array) -> Independent:
    """From a study's likelihood over the blocks of these numbers. The others have no information."""
    sizes = np.diff(cuts)
    has_block = np.isin(np.arange(len(sizes)), numbers).repeat(sizes)
    scores, diagonal, variances = values = np.zeros((3, cuts[-1]), np.float32)
    values[:, has_block] = own.scores, own.diagonal, own.variances
    grams = dict(zip(numbers.tolist(), own.grams, strict=True))
    return Independent(
        bounds=cuts, scores=scores, diagonal=diagonal, units=np.ones(len(sizes)), variances=variances,
        grams=[grams.get(block) or partial(_zeros, size) for block, size in enumerate(sizes.tolist())],
    )  # fmt: skip
