"""Upper bounds on the statistics of a block of sets.

Both statistics are the least misfit of a model with all lower-order terms, so the misfit of any one such
model is a true bound. The first to be tried is that in which the last variant does nothing. A few rounds of
adjusting the table's lines, the runs of cells along one axis, then improve it.

A table's channels are cases and controls, and a cell's `fit` is its odds. For `scores` they are residuals and
variances, and the fit is the residual that the model leaves.
"""

from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array, aligned_zeros
from gwasel.core.jit import inline, kernel
from gwasel.core.lanes import WIDTH, Lanes, floats, greater, lesser, load, not_below, reciprocal, store
from gwasel.synergy.layout import Layout
from gwasel.synergy.planes import BLOCK, PLANES, VECTORS
from gwasel.synergy.search.counts import assemble, by_level

_ROUNDS = 8
_TINY = 1e-12
# Room for the reciprocals, which cost a term at most 0.0016 of itself, and for float32 rounding.
_RELATIVE_MARGIN, _ABSOLUTE_MARGIN = 1.003, 0.02


class BoundRoom(NamedTuple):
    scores: bool
    cushion: float  # of the variances
    excess: Array  # [cell size] -> its part in the correction for sparse cells
    plain: Array  # [cell] -> the odds, or the mean, in its cell of the prefix
    needed: Array  # [set] -> the statistic that it must reach
    sizes: Array  # [cell, lane] of one vector; for scores, at least 1 if it is occupied
    fit: Array  # the same


def bound_room(shape: Layout, scores: bool, cushion: float, excess: Array) -> BoundRoom:
    sizes, fit = aligned_zeros((2, len(shape.levels) + 1, WIDTH), np.float32)
    plain, needed = np.zeros(len(shape.levels), np.float32), aligned_zeros((BLOCK,), np.float32)
    return BoundRoom(scores, cushion, excess, plain, needed, sizes, fit)


@inline
def _cushioned(variance: Lanes, room: BoundRoom) -> Lanes:
    return variance + lesser(variance * 1e30, floats(room.cushion))


@inline
def _residual(first: Lanes, second: Lanes, mean: float, room: BoundRoom) -> Lanes:
    return first - _cushioned(second, room) * mean


@inline
def _square(residual: Lanes, variance: Lanes, room: BoundRoom) -> Lanes:
    return residual * residual * reciprocal(_cushioned(variance, room) + _TINY)


@inline
def _half_deviance(cases: Lanes, controls: Lanes, odds: Lanes, share: Lanes) -> Lanes:
    """At most, as o log(o/e) - o + e <= (o - e)² / (e + min(o, e)). `share` is 1 / (1 + odds)."""
    fit_controls, gap = (cases + controls) * share, (cases - controls * odds) * share
    fit_cases = fit_controls * odds
    left, right = fit_cases + lesser(cases, fit_cases), fit_controls + lesser(controls, fit_controls)
    return gap * gap * (left + right) * reciprocal(left * right + _TINY**2)


@inline
def _may_reach(bound: Lanes, vector: int, room: BoundRoom) -> int:
    factor = _RELATIVE_MARGIN if room.scores else 2 * _RELATIVE_MARGIN
    return not_below(bound * factor + _ABSOLUTE_MARGIN, load(room.needed, vector * WIDTH))


@inline
def _broken_boxes(shape: Layout, room: BoundRoom) -> Lanes:
    """Each whole box between a cell and the first cell holds a contrast that no other box does."""
    broken = floats(len(shape.boxes))
    for box in shape.boxes:
        whole = floats(1)
        for cell in box:
            whole = lesser(whole, load(room.sizes, cell * WIDTH))
        broken = broken - whole
    return broken


@inline
def _allow_for_sparse_cells(vector: int, wanted: int, shape: Layout, room: BoundRoom) -> None:
    """The statistic will be divided by 1 + excess / DF, which is least on all degrees of freedom."""
    for lane in range(WIDTH):
        if (wanted >> lane) & 1:
            excess = 0.0
            for cell in range(len(shape.levels)):
                excess += room.excess[np.uint32(room.sizes[cell, lane])]
            room.needed[vector * WIDTH + lane] *= 1 + max(excess, 0.0) / len(shape.boxes)


@kernel
def sift(sums: Array, totals: Array, shape: Layout, critical: Array, room: BoundRoom, wanted: Array) -> None:
    """Clear the bits of `wanted` whose sets cannot reach the critical statistic, by the first model.

    `critical` holds the statistic needed on all degrees of freedom, the most that each lost degree lowers it,
    and the statistic needed on one degree. No more degrees are lost than cells are empty, or boxes broken.
    """
    n_cells, span = len(totals) - 1, totals.shape[1] * BLOCK
    n_levels = shape.n_levels
    for cell in range(n_cells):
        plain = (totals[cell, 0] + 0.5 * (not room.scores)) / (totals[cell, 1] + 0.5)
        for level in range(n_levels):
            room.plain[cell * n_levels + level] = plain
    for vector in range(VECTORS):
        if not wanted[vector]:
            continue
        bound, lost = floats(0), floats(len(shape.levels))
        for cell in range(n_cells):
            at = cell * PLANES * span + vector * WIDTH
            plain, place = room.plain[cell * n_levels], cell * n_levels * WIDTH
            a, b, c = by_level(sums, span, at, totals[cell, 0])
            u, v, w = by_level(sums, span, at + BLOCK, totals[cell, 1])
            if room.scores:
                bound = bound + _square(_residual(a, u, plain, room), u, room)
                bound = bound + _square(_residual(b, v, plain, room), v, room)
                bound = bound + _square(_residual(c, w, plain, room), w, room)
                u, v, w = u * 1e30, v * 1e30, w * 1e30
            else:
                odds, share = floats(plain), reciprocal(floats(plain) + 1)
                bound = bound + _half_deviance(a, u, odds, share) + _half_deviance(b, v, odds, share)
                bound = bound + _half_deviance(c, w, odds, share)
                u, v, w = a + u, b + v, c + w
            lost = lost - (lesser(u, floats(1)) + lesser(v, floats(1)) + lesser(w, floats(1)))
            if shape.order > 2:  # of two levels the third is empty, and its place is written again
                store(room.sizes, place, u)
                store(room.sizes, place + WIDTH, v)
                store(room.sizes, place + 2 * WIDTH, w)
        if shape.order > 2:
            lost = lesser(lost, _broken_boxes(shape, room))
        store(room.needed, vector * WIDTH, greater(critical[0] - lost * critical[1], floats(critical[2])))
        wanted[vector] &= _may_reach(bound, vector, room)
        if wanted[vector] and shape.order > 2 and not room.scores:
            _allow_for_sparse_cells(vector, wanted[vector], shape, room)
            wanted[vector] &= _may_reach(bound, vector, room)


@inline
def _channels(table: Array, cell: int, vector: int) -> tuple[Lanes, Lanes]:
    at = cell * table.shape[1] * BLOCK + vector * WIDTH
    return load(table, at), load(table, at + BLOCK)


@inline
def _expect(
    table: Array, cell: int, vector: int, room: BoundRoom, sums: tuple[Lanes, ...]
) -> tuple[Lanes, ...]:
    """Add a cell's observed and fitted cases and controls."""
    (cases, controls), odds = _channels(table, cell, vector), load(room.fit, cell * WIDTH)
    fitted = (cases + controls) * reciprocal(odds + 1)
    return sums[0] + cases, sums[1] + controls, sums[2] + fitted * odds, sums[3] + fitted


@inline
def _scale_odds(table: Array, line: Array, vector: int, room: BoundRoom) -> None:
    """By observed over expected."""
    a, b, c, prior = line[0], line[1], line[-1], floats(0.01)
    sums = _expect(table, b, vector, room, _expect(table, a, vector, room, (prior, prior, prior, prior)))
    if b != c:
        sums = _expect(table, c, vector, room, sums)
    factor, fit = sums[0] * sums[3] * reciprocal(sums[1] * sums[2]), room.fit
    x, y, z = load(fit, a * WIDTH), load(fit, b * WIDTH), load(fit, c * WIDTH)
    store(fit, a * WIDTH, x * factor)
    store(fit, b * WIDTH, y * factor)
    store(fit, c * WIDTH, z * factor)


@inline
def _centre_residuals(table: Array, line: Array, vector: int, room: BoundRoom) -> None:
    a, b, c, fit = line[0], line[1], line[-1], room.fit
    u = _cushioned(_channels(table, a, vector)[1], room)
    v = _cushioned(_channels(table, b, vector)[1], room)
    w = _cushioned(_channels(table, c, vector)[1], room)
    x, y, z = load(fit, a * WIDTH), load(fit, b * WIDTH), load(fit, c * WIDTH)
    mean = (x + y + z * (b != c)) * reciprocal(u + v + w * (b != c) + _TINY)
    store(fit, a * WIDTH, x - mean * u)
    store(fit, b * WIDTH, y - mean * v)
    store(fit, c * WIDTH, z - mean * w)


@kernel
def mark_possible(
    sums: Array, totals: Array, table: Array, shape: Layout, room: BoundRoom, wanted: Array
) -> None:
    """Clear more of the bits that `sift` left. The sets that remain are in `table`."""
    for vector in range(VECTORS):
        if not wanted[vector]:
            continue
        assemble(sums, totals, vector, table)
        for cell in range(len(table)):
            first, second = _channels(table, cell, vector)
            plain = room.plain[cell]
            store(
                room.fit,
                cell * WIDTH,
                _residual(first, second, plain, room) if room.scores else floats(plain),
            )
        for number in range(_ROUNDS):
            # The first model fits the lines along the last axis already.
            for line in shape.lines[0 if number else len(totals) - 1 :]:
                if room.scores:
                    _centre_residuals(table, line, vector, room)
                else:
                    _scale_odds(table, line, vector, room)
            bound = floats(0)
            for cell in range(len(table)):
                first, second = _channels(table, cell, vector)
                fit = load(room.fit, cell * WIDTH)
                if room.scores:
                    bound = bound + _square(fit, second, room)
                else:
                    bound = bound + _half_deviance(first, second, fit, reciprocal(fit + 1))
            wanted[vector] &= _may_reach(bound, vector, room)
            if not wanted[vector]:
                break
