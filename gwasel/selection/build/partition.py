"""Where summary statistics are cut, and which signals outside a block it must allow for."""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.sparse.csgraph import connected_components

from gwasel.core.arrays import Array
from gwasel.core.job import Workers
from gwasel.core.predictors import Correlations, Predictors
from gwasel.null.cuts import cut, from_samples, joined, rivals_of
from gwasel.null.signals import forward
from gwasel.selection.build.statistics import Results

_LEAD, _NOTABLE = (
    20.0,
    9.0,
)  # the χ² of a signal that other blocks allow for; of a result that could pass for one
_MOST_LEADS, _CANDIDATES = 30, 400  # of a block
_REAL, _LIKELY, _POSSIBLE = 30.0, 12.0, 4.0  # n r² in a panel of n, where chance gives 1
_NEAR = 250_000  # base pairs
_GIANT = 1.5  # χ² / n, which is what a signal adds to its block's inflation
_GAP, _MARGIN = 64, 16  # variants


def _leads_among(results: Results, variants: Array, r: Array) -> Array:
    top = np.max(results.z[variants] ** 2)
    least = min(_LEAD * (1 + top / results.panel_size), top / 2)
    return variants[forward(r.astype(float), results.z[variants], least, _MOST_LEADS)]


def _leads_in(results: Results, start: int, stop: int) -> Array:
    some = start + np.flatnonzero(results.z[start:stop] ** 2 > _LEAD)
    some = np.sort(some[np.argsort(-np.abs(results.z[some]), kind="stable")[:_CANDIDATES]])
    return _leads_among(results, some, results.panel.correlations(some)) if len(some) else some


def _leads(results: Results, cuts: Array, workers: Workers) -> Array:
    """Those of each block, less the ones that a lead elsewhere on the chromosome explains."""
    found = np.sort(
        np.concatenate(
            list(workers.map(lambda span: _leads_in(results, *span), list(pairwise(cuts)), "Finding signals"))
        )
    )
    kept = [found[:0]]
    for chromosome in np.unique(results.chromosomes[found]):
        some = found[results.chromosomes[found] == chromosome]
        r, blocks = results.panel.correlations(some), np.searchsorted(cuts, some, "right")
        size = min(results.panel_size, np.median(results.samples[some]))
        r *= (r * r * size > _REAL) | (blocks[:, None] == blocks)
        count, groups = connected_components(r != 0)
        for places in (np.flatnonzero(groups == group) for group in range(count)):
            is_one_block = blocks[places[0]] == blocks[places[-1]]
            kept.append(
                some[places]
                if is_one_block
                else _leads_among(results, some[places], r[np.ix_(places, places)])
            )
    return np.sort(np.concatenate(kept))


def _reach(results: Results, giant: int, start: int, stop: int) -> tuple[int, int]:
    """The run of a block's variants that may be in LD with a giant."""
    z, r = results.z[start:stop], results.panel.correlations(np.array([giant]), np.arange(start, stop))[0]
    strengths = r * r * results.panel_size
    agrees = (r * z * results.z[giant] > 0) & (z * z > _LEAD) & (strengths > _POSSIBLE)
    near = start + np.flatnonzero(agrees | (strengths > _LIKELY))
    runs = np.split(near, np.flatnonzero(np.diff(near) > _GAP) + 1)
    runs = [run for run in runs if strengths[run - start].max() > _REAL or giant in run]
    # If LD decays exponentially, it moves a z for so much farther than the panel can see it.
    farther = np.log(results.z[giant] ** 2 / _POSSIBLE) / np.log(max(results.panel_size / _LIKELY, 2))
    first, last = giant + max(farther, 1) * (np.array([runs[0][0], runs[-1][-1]]) - giant)
    return max(int(first) - _MARGIN, start), min(int(last) + 1 + _MARGIN, stop)


def _around_giants(results: Results, cuts: Array) -> Array:
    """A panel's chance correlations would carry a giant's χ² to all its block, and hide the other signals."""
    squares, found = results.z**2, [cuts]
    for start, stop in pairwise(cuts.tolist()):
        if squares[giant := start + int(squares[start:stop].argmax())] > _GIANT * results.panel_size:
            first, last = _reach(results, giant, start, stop)
            sides = (first, squares[start:first]), (last, squares[last:stop])
            found.append(
                np.array([end for end, side in sides if len(side) > _MARGIN and side.max() > _LEAD], int)
            )
    return np.unique(np.concatenate(found))


def rough_ld(panel: Predictors) -> Callable[[Array], Array]:
    return panel.correlations if isinstance(panel, Correlations) else from_samples(panel.first_samples)


class Partition:
    def __init__(
        self, results: Results, is_kept_whole: bool, workers: Workers, cuts: Array | None = None,
        are_final: bool = False,
    ) -> None:  # fmt: skip
        """If `is_kept_whole`, what can be one block is. Other studies may have given the first `cuts`."""
        panel, squares, self._results = results.panel, results.z**2, results
        if cuts is None:
            cuts = cut(results.chromosomes, rough_ld(panel), squares, results.longest, workers)
        self.cuts, self._leads = cuts, _leads(results, cuts, workers)
        if are_final:
            return
        spans = rivals_of(self._leads, squares, results.chromosomes, panel.correlations, results.panel_size)
        cuts = joined(cuts, spans, max(results.longest, 3072))
        self.cuts = cuts if is_kept_whole else _around_giants(results, cuts)
        if len(self.cuts) > len(cuts):
            self._leads = _leads(results, self.cuts, workers)

    @cached_property
    def _homes(self) -> Array:
        return np.searchsorted(self.cuts, self._leads, "right") - 1

    def around(self, number: int) -> tuple[Array, float]:
        """A block's variants, with the signals that could show in it; and the inflation that others leave."""
        results, (start, stop) = self._results, self.cuts[number : number + 2]
        own, size = np.arange(start, stop), results.panel_size
        is_other = (results.chromosomes[self._leads] == results.chromosomes[start]) & (self._homes != number)
        leads, is_next = self._leads[is_other], np.abs(self._homes[is_other] - number) == 1
        squares, notable, shows = (
            results.z[leads] ** 2,
            own[results.z[own] ** 2 > _NOTABLE],
            np.zeros(len(leads), bool),
        )
        if len(notable) and len(leads):
            most = np.square(results.panel.correlations(leads, notable)).max(axis=1)
            shows = (most * min(size, np.median(results.samples[own])) > _REAL) & (most * squares > 1)
        if size == np.inf or not is_next.any():
            return np.union1d(own, leads[shows | is_next]), 1.0
        r2, is_giant = np.zeros((len(leads), len(own))), squares > _GIANT * size
        r2[is_next] = np.square(results.panel.correlations(leads[is_next], own))
        is_near = is_next.copy()
        if results.places is not None:
            is_near &= (
                np.abs(results.places[leads, None] - results.places[[start, stop - 1]]).min(axis=1) < _NEAR
            )
        shows |= (is_near & ~is_giant) | (r2.max(axis=1) * size > _REAL)
        unseen = squares * (r2.mean(axis=1) - 1 / size).clip(0)
        return np.union1d(own, leads[shows]), 1 + float(unseen[~shows].sum())
