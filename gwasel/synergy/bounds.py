"""Upper bounds on the statistics of a block of sets.

Both statistics are the least misfit of a model with all lower-order terms, so the misfit of any
one such model is a true bound. A few rounds of adjusting the table's lines, the runs of cells
along one axis, find a good one. Every routine works on the vectors at the offsets in `live`.
"""

import math
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array, aligned_zeros
from gwasel.core.jit import inline, kernel
from gwasel.core.lanes import WIDTH, Lanes, floats, greater, lesser, load, not_below, reciprocal, store
from gwasel.synergy.counts import by_level
from gwasel.synergy.layout import Layout
from gwasel.synergy.planes import BLOCK, PLANES

_ROUNDS = 8
_TINY = 1e-12
# Room for the reciprocals, which cost a term at most 0.0016 of itself, and for float32 rounding.
_RELATIVE_MARGIN, _ABSOLUTE_MARGIN = 1.003, 0.02


class BoundRoom(NamedTuple):
    fit: Array  # [cell, set]: the odds, or the residuals left
    needed: Array  # the statistic that each set must reach
    live: Array
    excess: Array  # [cell size] -> its part in the correction for sparse cells
    cushion: float  # of the variances
    models: Array  # [cell of the prefix] -> scratch


def bound_room(shape: Layout, excess: Array, cushion: float) -> BoundRoom:
    needed = aligned_zeros((BLOCK,), np.float32)
    return BoundRoom(
        aligned_zeros((len(shape.levels), BLOCK), np.float32),
        needed,
        np.zeros(32, np.int64),
        excess,
        cushion,
        np.zeros((len(shape.levels), 2), np.float32),
    )


@inline
def _occupied(cell: Array, at: int, scores: bool) -> Lanes:
    second = load(cell, at + BLOCK)
    return lesser(second * 1e30 if scores else load(cell, at) + second, floats(1))


@inline
def _variance(cell: Array, at: int, cushion: float) -> Lanes:
    variance = load(cell, at + BLOCK)
    return variance + lesser(variance * 1e30, floats(cushion))


@inline
def _expect(cell: Array, odds: Array, at: int, sums: tuple[Lanes, ...]) -> tuple[Lanes, ...]:
    """Add a cell's observed and fitted cases and controls."""
    cases, controls, ratio = load(cell, at), load(cell, at + BLOCK), load(odds, at)
    fitted = (cases + controls) * reciprocal(ratio + 1)
    return sums[0] + cases, sums[1] + controls, sums[2] + fitted * ratio, sums[3] + fitted


@kernel
def _adjust_lines(table: Array, lines: Array, scores: bool, cushion: float, fit: Array, live: Array) -> None:
    """Scale each line's odds by observed over expected, or take its mean out of the residuals."""
    three = lines.shape[1] == 3
    for line in lines:
        a, b, c = table[line[0]], table[line[1]], table[line[-1]]
        x, y, z = fit[line[0]], fit[line[1]], fit[line[-1]]
        for at in live[: len(live) * (not scores)]:
            prior = floats(0.01)
            sums = _expect(b, y, at, _expect(a, x, at, (prior, prior, prior, prior)))
            if three:
                sums = _expect(c, z, at, sums)
            factor = sums[0] * sums[3] * reciprocal(sums[1] * sums[2])
            store(x, at, load(x, at) * factor)
            store(y, at, load(y, at) * factor)
            if three:
                store(z, at, load(z, at) * factor)
        for at in live[: len(live) * scores]:
            u = _variance(a, at, cushion)
            v = _variance(b, at, cushion)
            w = _variance(c, at, cushion) * three
            mean = (load(x, at) + load(y, at) + load(z, at) * three) * reciprocal(u + v + w + _TINY)
            store(x, at, load(x, at) - mean * u)
            store(y, at, load(y, at) - mean * v)
            store(z, at, load(z, at) - mean * w)


@inline
def _misfit(cell: Array, fit: Array, at: int, scores: bool, cushion: float) -> Lanes:
    value = load(fit, at)
    if scores:
        return value * value * reciprocal(_variance(cell, at, cushion) + _TINY)
    # o log(o/e) - o + e <= (o - e)² / (e + min(o, e)), which needs no logarithm.
    cases = load(cell, at)
    controls = load(cell, at + BLOCK)
    share = reciprocal(value + 1)
    fit_controls, gap = (cases + controls) * share, (cases - controls * value) * share
    fit_cases = fit_controls * value
    left = fit_cases + lesser(cases, fit_cases) + _TINY
    right = fit_controls + lesser(controls, fit_controls) + _TINY
    return gap * gap * (left + right) * reciprocal(left * right) * 2


@kernel
def _set_needed(
    table: Array, shape: Layout, scores: bool, critical: Array, room: BoundRoom, live: Array
) -> None:
    """Bound the degrees of freedom lost in two ways. Each empty cell costs at most one; and each
    complete box between a cell and the first cell holds a contrast that no other box does.
    """
    boxes, by_boxes = room.fit, shape.order > 2
    for at in live:
        lost = floats(len(table))
        for cell in range(len(table)):
            occupied = _occupied(table[cell], at, scores)
            lost = lost - occupied
            if by_boxes:
                store(boxes[cell], at, occupied)
        store(room.needed, at, lost)
    for line in shape.lines[: len(shape.lines) * by_boxes]:
        for cell in line[1:]:
            base, box = boxes[line[0]], boxes[cell]
            for at in live:
                store(box, at, load(box, at) * load(base, at))
    for at in live:
        lost = floats(len(shape.corners))
        for cell in shape.corners[: len(shape.corners) * by_boxes]:
            lost = lost - load(boxes[cell], at)
        lost = lesser(lost, load(room.needed, at))
        store(room.needed, at, greater(critical[0] - lost * critical[1], floats(critical[2])))


@inline
def _allow_for_sparse_cells(table: Array, shape: Layout, room: BoundRoom, wanted: Array) -> None:
    """The statistic will be divided by 1 + excess / DF, which is least on all degrees of freedom."""
    for lane in range(BLOCK):
        if (wanted[lane // WIDTH] >> (lane % WIDTH)) & 1:
            excess = 0.0
            for cell in range(len(table)):
                excess += room.excess[int(table[cell, 0, lane] + table[cell, 1, lane])]
            room.needed[lane] *= 1 + max(excess, 0.0) / len(shape.corners)


@inline
def _rough_misfit(
    first: Lanes, second: Lanes, mean: Lanes, share: Lanes, cushion: Lanes
) -> tuple[Lanes, Lanes]:
    """With whether the cell is occupied. A cell's size is its second channel, and a `share` of its first."""
    size = second + first * share
    occupied = lesser(size * 1e30, floats(1))
    size = size + occupied * cushion
    gap = first - size * mean
    return gap * gap * reciprocal(size + _TINY), occupied


@kernel
def sift(sums: Array, totals: Array, scores: bool, critical: Array, room: BoundRoom, wanted: Array) -> None:
    """A first, rough `mark_possible`, under the model in which the last variant does nothing.

    A cell's deviance is at most k (o - e)² / n, where k is its value when all are cases, or all controls.
    """
    n_cells, span = len(totals) - 1, totals.shape[1] * BLOCK
    n_levels = len(room.fit) // n_cells
    share = floats(not scores)
    cushion = floats(room.cushion * scores)
    for cell in range(n_cells):
        first, second = totals[cell, 0], totals[cell, 1]
        mean = first / (second + 1.0) if scores else (first + 0.5) / (first + second + 1.0)
        rare = min(mean, 1 - mean)
        k = 1.0 if scores else -2 * min(math.log(rare) / (1 - rare) ** 2, math.log1p(-rare) / rare**2)
        room.models[cell, 0] = mean
        room.models[cell, 1] = k * _RELATIVE_MARGIN
    for vector in range(32):
        bound, lost = floats(_ABSOLUTE_MARGIN), floats(n_cells * n_levels)
        for cell in range(n_cells * (wanted[vector] != 0)):
            at = cell * PLANES * span + vector * WIDTH
            centre = floats(room.models[cell, 0])
            a = by_level(sums, span, at, totals[cell, 0])
            b = by_level(sums, span, at + BLOCK, totals[cell, 1])
            u, x = _rough_misfit(a[0], b[0], centre, share, cushion)
            v, y = _rough_misfit(a[1], b[1], centre, share, cushion)
            w, z = _rough_misfit(a[2], b[2], centre, share, cushion)
            bound, lost = bound + (u + v + w) * room.models[cell, 1], lost - (x + y + z)
        wanted[vector] &= not_below(bound, greater(critical[0] - lost * critical[1], floats(critical[2])))


@kernel
def mark_possible(
    table: Array, shape: Layout, scores: bool, critical: Array, room: BoundRoom, wanted: Array
) -> None:
    """Clear the bits of `wanted` whose sets cannot reach the critical statistic.

    The channels are cases and controls, or residuals and variances if `scores`. `critical` holds
    the statistic needed on all degrees of freedom, the most that each lost degree lowers it, and
    the statistic needed on one degree.
    """
    for number in range(_ROUNDS):
        count = 0
        for vector in range(len(wanted)):
            room.live[count] = vector * WIDTH
            count += wanted[vector] != 0
        if not count:
            break
        live = room.live[:count]
        if number == 0:
            _set_needed(table, shape, scores, critical, room, live)
            for cell in range(len(table)):
                counts, fit = table[cell], room.fit[cell]
                for at in live:
                    store(fit, at, load(counts, at) if scores else floats(1))
        elif number == 1 and shape.order > 2 and not scores:
            _allow_for_sparse_cells(table, shape, room, wanted)
        _adjust_lines(table, shape.lines, scores, room.cushion, room.fit, live)
        for at in live:
            bound = floats(0)
            for cell in range(len(table)):
                bound = bound + _misfit(table[cell], room.fit[cell], at, scores, room.cushion)
            bound = bound * _RELATIVE_MARGIN + _ABSOLUTE_MARGIN
            wanted[at // WIDTH] &= not_below(bound, load(room.needed, at))
