"""Logistic models of chosen sets, with the adjustment in them."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array, distinct_rows
from gwasel.core.glm import Regression, fit, regression
from gwasel.core.jit import as_bool, inline, kernel
from gwasel.null.model import NullModel
from gwasel.synergy.chisquare import excess_deviances
from gwasel.synergy.counts import assign_cells
from gwasel.synergy.layout import Layout, layout
from gwasel.synergy.planes import Factors
from gwasel.synergy.statistics import TEST, corrected_score, deviance_test

_START_PRECISION = 1 / 25  # keeps the starting risks off 0 and 1, where ranks cannot be told
_UNBOUNDED_SE = 100.0


class Adjustment(NamedTuple):
    """The intercept, covariates and background variants. Alike samples share a pattern."""

    design: Array  # [column, pattern]
    patterns: Array  # [sample]
    cases: Array  # [sample]
    start: Array  # coefficients of the adjustment alone


def adjust(cases: Array, columns: Array) -> tuple[Adjustment, Array | None]:
    """The adjustment for [column, sample], and the risks it gives if it is more than a constant."""
    null = NullModel(cases, False, columns)
    design, start = null.fixed, null.fit(_START_PRECISION, _START_PRECISION).coefficients
    first, patterns = distinct_rows(design.T)
    adjustment = Adjustment(np.ascontiguousarray(design[:, first]), patterns, cases, start)
    if not len(columns):
        return adjustment, None
    return adjustment, null.fit(0.0).means.clip(0, 1)


class _Room(NamedTuple):
    work: Regression
    cells: Array
    slots: Array  # [pattern * cells + cell] -> 1 + its row in the regression
    keys: Array  # the reverse


@kernel
def _tabulate(levels: Array, sets: Array, n_levels: int, cases: Array, cells: Array, out: Array) -> None:
    for index in range(len(sets)):
        assign_cells(levels, sets[index], n_levels, cells)
        counts = out[index]
        for i in range(len(cells)):
            counts[np.uint64(2 * cells[i] + 1 - cases[i])] += 1


@kernel
def _gather(terms: Array, adjustment: Adjustment, room: _Room) -> int:
    """Lay out a row for each occupied pattern and cell; return how many there are."""
    work, n_cells, rows = room.work, terms.shape[1], 0
    for i in range(len(room.cells)):
        if room.cells[i] < n_cells:
            key = adjustment.patterns[i] * n_cells + room.cells[i]
            if not room.slots[key]:
                room.keys[0, rows], room.keys[1, rows] = adjustment.patterns[i], room.cells[i]
                work.response[rows] = work.trials[rows] = 0.0
                rows += 1
                room.slots[key] = rows
            work.response[room.slots[key] - 1] += adjustment.cases[i]
            work.trials[room.slots[key] - 1] += 1
    fixed = len(adjustment.design)
    for column in range(fixed + len(terms) - 1):
        source = adjustment.design[column] if column < fixed else terms[column - fixed + 1]
        keys, target = room.keys[0 if column < fixed else 1], work.design[column]
        for row in range(rows):
            target[row] = source[keys[row]]
    for row in range(rows):
        room.slots[room.keys[0, row] * n_cells + room.keys[1, row]] = 0
    return rows


@inline
def _fit_terms(
    n_terms: int, rows: int, need_curvature: bool, adjustment: Adjustment, work: Regression
) -> tuple[float, int]:
    fixed = len(adjustment.start)
    for column in range(fixed + n_terms - 1):
        work.coefficients[column] = adjustment.start[column] if column < fixed else 0.0
    return fit(work, rows, fixed + n_terms - 1, as_bool(need_curvature), as_bool(False))


@kernel
def _test(
    levels: Array, sets: Array, shape: Layout, adjustment: Adjustment, excess: Array, room: _Room,
    out: Array,
) -> None:  # fmt: skip
    for index in range(len(sets)):
        assign_cells(levels, sets[index], shape.n_levels, room.cells)
        rows = _gather(shape.terms, adjustment, room)
        lower, lower_rank = _fit_terms(shape.n_lower, rows, False, adjustment, room.work)
        full, rank = _fit_terms(len(shape.terms), rows, False, adjustment, room.work)
        df = max(rank - lower_rank, 0)
        statistic = max(2 * (full - lower), 0.0) if df else 0.0
        out[index]["stat"], out[index]["df"] = statistic, df
        out[index]["score"] = corrected_score(statistic, df, excess[index])


@kernel
def _last_effects(
    levels: Array, sets: Array, n_levels: int, terms: Array, adjustment: Adjustment, room: _Room,
    out: Array,
) -> None:  # fmt: skip
    last = len(adjustment.start) + len(terms) - 2
    for index in range(len(sets)):
        assign_cells(levels, sets[index], n_levels, room.cells)
        _fit_terms(len(terms), _gather(terms, adjustment, room), True, adjustment, room.work)
        pivot = room.work.factor[last, last]
        known = pivot * _UNBOUNDED_SE > 1
        out[index, 0] = room.work.coefficients[last] if known else math.nan
        out[index, 1] = 1 / pivot if known else math.nan


@dataclass(frozen=True)
class Models:
    """Exact results for any sets of one order, given as [set, member]."""

    factors: Factors
    adjustment: Adjustment
    order: int

    @cached_property
    def _excess(self) -> Array:
        return excess_deviances(self.order, self.adjustment.cases)

    @property
    def shape(self) -> Layout:
        return layout(self.order, self.factors.n_levels)

    @property
    def adjusted(self) -> bool:
        return len(self.adjustment.start) > 1

    @property
    def batch_size(self) -> int:
        """Sets to handle at once, for bounded memory and a steady pulse of progress."""
        return max((1 << 21) // (len(self.adjustment.cases) * (1 + 3 * self.adjusted)), 8)

    def _room(self) -> _Room:
        n, n_cells = len(self.adjustment.cases), len(self.shape.levels)
        fixed, n_patterns = self.adjustment.design.shape
        rows = min(n, n_patterns * n_cells)
        slots = np.zeros(n_patterns * n_cells, np.int32)
        keys = np.empty((2, rows), np.uint32)
        return _Room(regression(rows, fixed + n_cells), np.empty(n, np.uint8), slots, keys)

    def tables(self, sets: Array) -> Array:
        """[set, cell, cases or controls], over the samples called at all members."""
        cases = self.adjustment.cases
        out = np.zeros((len(sets), 2 * len(self.shape.levels) + 2), np.int32)
        cells = np.empty(len(cases), np.uint8)
        _tabulate(*self.factors.of_sets(sets), self.shape.n_levels, cases, cells, out)
        return out[:, :-2].reshape(len(sets), len(self.shape.levels), 2).astype(np.float32)

    def plain_test(self, tables: Array) -> Array:
        return deviance_test(tables, self.shape, self._excess)

    def test(self, sets: Array) -> Array:
        """The likelihood-ratio test, with the adjustment in both models."""
        if not self.adjusted:
            return self.plain_test(self.tables(sets))
        excess, out = np.zeros(len(sets)), np.empty(len(sets), TEST)
        if self.order > 2:
            excess = self._excess[self.tables(sets).sum(axis=2).astype(int)].sum(axis=1)
        _test(*self.factors.of_sets(sets), self.shape, self.adjustment, excess, self._room(), out)
        return out

    def product_effects(self, sets: Array) -> Array:
        """The coefficient of the members' product and its SE, beside all lower products."""
        subsets = np.array(sorted(product((0, 1), repeat=self.order), key=sum))
        terms = (self.shape.levels ** subsets[:, None]).prod(axis=2).astype(np.float32)
        out, (levels, rows) = np.empty((len(sets), 2)), self.factors.of_sets(sets)
        _last_effects(levels, rows, self.shape.n_levels, terms, self.adjustment, self._room(), out)
        if self.factors.coding == "genotype":  # levels count the minor allele, effects count A1
            out[:, 0] *= np.where(self.factors.a1_is_major[sets], -1, 1).prod(axis=1)
        return out
