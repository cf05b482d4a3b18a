"""Which of a scan's significant sets are findings, and why the others are not."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from gwasel.core.arrays import Array, batches
from gwasel.core.fill import fill_by_mean
from gwasel.core.job import Workers
from gwasel.io.cohort import Cohort
from gwasel.io.tables.cells import texts
from gwasel.synergy.caveats import LEAST_CELL, LOCAL, SMALL_CELLS, Locality
from gwasel.synergy.clumps import MOST_SETS, clump, in_turn
from gwasel.synergy.exact.models import Models

_NONE, _LOCAL, _SMALL = range(3)


class Findings:
    """Sees the sets best first, and counts the significant clumps."""

    def __init__(self, cohort: Cohort, models: Models, n_tests: int, workers: Workers) -> None:
        self._models, self._trimmed, self._workers = models, replace(models, least_cell=LEAST_CELL), workers
        self._needed = math.log(max(n_tests, 1) / 0.05)
        self._predictors = fill_by_mean(models.factors.genotypes, cohort.data.counts)
        self._locality = Locality(
            self._predictors, cohort.variants.physical_chromosomes, cohort.variants.positions
        )
        self.independent = 0
        self.caveats = {LOCAL: 0, SMALL_CELLS: 0}

    def clumps(self, sets: Array) -> Array:
        """Of the first batch; 0 past the sets that are clumped."""
        clumps = np.zeros(len(sets), np.int64)
        if len(sets):
            clumps[:MOST_SETS] = clump(sets[:MOST_SETS], self._predictors)
        return clumps

    def _rest_on_small_cells(self, sets: Array) -> Array:
        resting = self._models.have_cells_under(sets, LEAST_CELL)
        if resting.any():
            resting[resting] = ~(self._trimmed.test(sets[resting])["score"] > self._needed)
        return resting

    def _caveats(self, sets: Array, scores: Array) -> Array:
        caveats = np.where(self._locality.are_local(sets), _LOCAL, _NONE)
        pieces = list(
            batches(np.flatnonzero((scores > self._needed) & (caveats == _NONE)), self._models.batch_size)
        )
        resting = self._workers.map(
            lambda rows: self._rest_on_small_cells(sets[rows]), pieces, "Checking cells"
        )
        for rows, found in zip(pieces, resting, strict=True):
            caveats[rows[found]] = _SMALL
        return caveats

    def columns(self, sets: Array, scores: Array, clumps: Array) -> dict[str, Any]:
        caveats = self._caveats(sets, scores)
        # A significant clump is judged by its best set that does not rest on small cells, if it has one.
        rows = np.flatnonzero((clumps > 0) & (scores > self._needed))
        rows = rows[np.lexsort((-scores[rows], caveats[rows] == _SMALL))]
        rows = rows[np.sort(np.unique(clumps[rows], return_index=True)[1])]
        given = np.full(len(sets), np.nan)
        given[rows], trimmed = in_turn(sets[rows], self._models, self._needed)
        passed = given > self._needed
        caveats[rows[passed[rows] & (trimmed <= self._needed) & (caveats[rows] == _NONE)]] = _SMALL
        independent = passed & (caveats == _NONE)
        self.independent += int(independent.sum())
        for name, code in ((LOCAL, _LOCAL), (SMALL_CELLS, _SMALL)):
            self.caveats[name] += int((caveats[rows] == code).sum())
        return {
            "P_CONDITIONAL": np.exp(-given),
            "INDEPENDENT": pa.array(independent * 1, mask=np.isnan(given)),
            "CAVEAT": texts([None, LOCAL, SMALL_CELLS]).take(caveats),
        }
