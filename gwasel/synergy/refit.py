"""Logistic models of chosen sets, with the adjustment in them."""

import math
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array, distinct_rows
from gwasel.core.glm import Regression, fit, regression
from gwasel.core.jit import inline, kernel
from gwasel.null.model import NullModel
from gwasel.synergy.layout import Layout
from gwasel.synergy.rosters import assign_cells

_START_PRECISION = 1 / 25  # keeps the starting risks off 0 and 1, where ranks cannot be told
_UNBOUNDED_SE = 100.0


class Adjustment(NamedTuple):
    """The intercept, covariates and background variants. Alike samples share a pattern."""

    design: Array  # [column, pattern]
    patterns: Array  # [sample]
    cases: Array  # [sample]
    start: Array  # coefficients of the adjustment alone


def adjustment_of(null: NullModel) -> Adjustment:
    design, start = null.fixed, null.fit(_START_PRECISION, _START_PRECISION).coefficients
    first, patterns = distinct_rows(design.T)
    return Adjustment(np.ascontiguousarray(design[:, first]), patterns, null.outcome, start)


class _Room(NamedTuple):
    work: Regression
    cells: Array
    slots: Array  # [pattern * cells + cell] -> 1 + its row in the regression
    keys: Array  # the reverse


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
    return fit(work, rows, fixed + n_terms - 1, need_curvature, False)


@kernel
def _test(
    levels: Array, sets: Array, shape: Layout, adjustment: Adjustment, room: _Room,
    out: Array,
) -> None:  # fmt: skip
    for index in range(len(sets)):
        assign_cells(levels, sets[index], shape.n_levels, room.cells)
        rows = _gather(shape.terms, adjustment, room)
        lower, lower_rank = _fit_terms(shape.n_lower, rows, False, adjustment, room.work)
        full, rank = _fit_terms(len(shape.terms), rows, False, adjustment, room.work)
        out[1, index] = max(rank - lower_rank, 0)
        out[0, index] = max(2 * (full - lower), 0.0) if rank > lower_rank else 0.0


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


def _room(shape: Layout, adjustment: Adjustment) -> _Room:
    n = len(adjustment.cases)
    n_cells = len(shape.levels)
    fixed, n_patterns = adjustment.design.shape
    rows = min(n, n_patterns * n_cells)
    slots = np.zeros(n_patterns * n_cells, np.int32)
    keys = np.empty((2, rows), np.uint32)
    return _Room(regression(rows, fixed + n_cells), np.empty(n, np.uint8), slots, keys)


def likelihood_ratios(
    levels: Array, sets: Array, shape: Layout, adjustment: Adjustment
) -> tuple[Array, Array]:
    """The statistics, and their degrees of freedom."""
    _test(levels, sets, shape, adjustment, _room(shape, adjustment), out := np.empty((2, len(sets))))
    return out[0], out[1]


def last_effects(levels: Array, sets: Array, shape: Layout, terms: Array, adjustment: Adjustment) -> Array:
    """[set] -> the last term's coefficient and its SE."""
    _last_effects(
        levels,
        sets,
        shape.n_levels,
        terms,
        adjustment,
        _room(shape, adjustment),
        out := np.empty((len(sets), 2)),
    )
    return out
