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
from gwasel.core.elementary import popcount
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
    needed: Array  # [vector, lane] -> the statistic that its set must reach
    sizes: Array  # [cell, lane] of one vector; for scores, at least 1 if it is occupied
    fit: Array  # the same
    table: Array  # [cell, channel, lane] of one vector, which stays in the nearest cache


def bound_room(shape: Layout, channels: int, scores: bool, cushion: float, excess: Array) -> BoundRoom:
    sizes, fit = aligned_zeros((2, len(shape.levels) + 1, WIDTH), np.float32)
    plain, needed = np.zeros(len(shape.levels), np.float32), aligned_zeros((VECTORS, WIDTH), np.float32)
    table = aligned_zeros((len(shape.levels), channels, WIDTH), np.float32)
    return BoundRoom(scores, cushion, excess, plain, needed, sizes, fit, table)


@inline
def _cushioned(variance: Lanes, cushion: Lanes) -> Lanes:
    return variance + lesser(variance * 1e30, cushion)


@inline
def _square(residual: Lanes, variance: Lanes) -> Lanes:
    return residual * residual * reciprocal(variance + _TINY)


@inline
def _half_deviance(cases: Lanes, controls: Lanes, odds: Lanes, share: Lanes) -> Lanes:
    """At most, as o log(o/e) - o + e <= (o - e)² / (e + min(o, e)). `share` is 1 / (1 + odds)."""
    fit_controls, gap = (cases + controls) * share, (cases - controls * odds) * share
    fit_cases = fit_controls * odds
    left, right = fit_cases + lesser(cases, fit_cases), fit_controls + lesser(controls, fit_controls)
    return gap * gap * (left + right) * reciprocal(left * right + _TINY**2)


@inline
def _may_reach(bound: Lanes, needed: Lanes, scores: bool) -> int:
    return not_below(
        bound * (_RELATIVE_MARGIN if scores else 2 * _RELATIVE_MARGIN) + _ABSOLUTE_MARGIN, needed
    )


@inline
def _broken_boxes(boxes: Array, sizes: Array) -> Lanes:
    """Each whole box between a cell and the first cell holds a contrast that no other box does."""
    broken = floats(len(boxes))
    for box in range(len(boxes)):
        whole = floats(1)
        for corner in range(boxes.shape[1]):
            whole = lesser(whole, load(sizes, boxes[box, corner] * WIDTH))
        broken = broken - whole
    return broken


@inline
def _allow_for_sparse_cells(wanted: int, df: int, sizes: Array, excess: Array, needed: Array) -> None:
    """The statistic will be divided by 1 + excess / DF, which is least on all degrees of freedom."""
    while wanted:
        lane, total = popcount(np.uint64(~wanted & (wanted - 1))), 0.0
        wanted &= wanted - 1
        for cell in range(len(sizes) - 1):
            total += excess[np.uint32(sizes[cell, lane])]
        needed[lane] *= 1 + max(total, 0.0) / df


@kernel
def sift(sums: Array, totals: Array, shape: Layout, critical: Array, room: BoundRoom, wanted: Array) -> None:
    """Clear the bits of `wanted` whose sets cannot reach the critical statistic, by the first model.

    `critical` holds the statistic needed on all degrees of freedom, the most that each lost degree lowers it,
    and the statistic needed on one degree. No more degrees are lost than cells are empty, or boxes broken.
    """
    n_cells, span = len(totals) - 1, totals.shape[1] * BLOCK
    n_levels, cushion = shape.n_levels, floats(room.cushion)
    most, slope, least = floats(critical[0]), floats(critical[1]), floats(critical[2])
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
                x, y, z = _cushioned(u, cushion), _cushioned(v, cushion), _cushioned(w, cushion)
                bound = (
                    bound + _square(a - x * plain, x) + _square(b - y * plain, y) + _square(c - z * plain, z)
                )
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
            lost = lesser(lost, _broken_boxes(shape.boxes, room.sizes))
        needed = room.needed[vector]
        store(needed, 0, greater(most - lost * slope, least))
        wanted[vector] &= _may_reach(bound, load(needed, 0), room.scores)
        if wanted[vector] and shape.order > 2 and not room.scores:
            _allow_for_sparse_cells(wanted[vector], len(shape.boxes), room.sizes, room.excess, needed)
            wanted[vector] &= _may_reach(bound, load(needed, 0), room.scores)


@inline
def _channels(table: Array, cell: int) -> tuple[Lanes, Lanes]:
    at = cell * table.shape[1] * WIDTH
    return load(table, at), load(table, at + WIDTH)


@inline
def _expect(table: Array, cell: int, odds: Lanes, sums: tuple[Lanes, ...]) -> tuple[Lanes, ...]:
    """Add a cell's observed and fitted cases and controls."""
    cases, controls = _channels(table, cell)
    fitted = (cases + controls) * reciprocal(odds + 1)
    return sums[0] + cases, sums[1] + controls, sums[2] + fitted * odds, sums[3] + fitted


@inline
def _adjust_line(a: int, b: int, c: int, scores: bool, cushion: Lanes, table: Array, fit: Array) -> None:
    """Take its mean out of the residuals, or scale its odds by observed over expected. `c` may be `b`."""
    x, y, z = load(fit, a * WIDTH), load(fit, b * WIDTH), load(fit, c * WIDTH)
    if scores:
        u = _cushioned(_channels(table, a)[1], cushion)
        v = _cushioned(_channels(table, b)[1], cushion)
        w = _cushioned(_channels(table, c)[1], cushion)
        mean = (x + y + z * (b != c)) * reciprocal(u + v + w * (b != c) + _TINY)
        x, y, z = x - mean * u, y - mean * v, z - mean * w
    else:
        prior = floats(0.01)
        sums = _expect(table, b, y, _expect(table, a, x, (prior, prior, prior, prior)))
        if b != c:
            sums = _expect(table, c, z, sums)
        factor = sums[0] * sums[3] * reciprocal(sums[1] * sums[2])
        x, y, z = x * factor, y * factor, z * factor
    store(fit, a * WIDTH, x)
    store(fit, b * WIDTH, y)
    store(fit, c * WIDTH, z)


@kernel
def mark_possible(sums: Array, totals: Array, lines: Array, room: BoundRoom, wanted: Array) -> None:
    """Clear more of the bits that `sift` left."""
    table, fit, scores, cushion = room.table, room.fit, room.scores, floats(room.cushion)
    for vector in range(VECTORS):
        if not wanted[vector]:
            continue
        assemble(sums, totals, vector, table, 0)
        for cell in range(len(table)):
            (first, second), plain = _channels(table, cell), floats(room.plain[cell])
            store(fit, cell * WIDTH, first - _cushioned(second, cushion) * plain if scores else plain)
        for number in range(_ROUNDS):
            # The first model fits the lines along the last axis already.
            for line in range(0 if number else len(totals) - 1, len(lines)):
                _adjust_line(lines[line, 0], lines[line, 1], lines[line, -1], scores, cushion, table, fit)
            bound = floats(0)
            for cell in range(len(table)):
                (first, second), own = _channels(table, cell), load(fit, cell * WIDTH)
                if scores:
                    bound = bound + _square(own, _cushioned(second, cushion))
                else:
                    bound = bound + _half_deviance(first, second, own, reciprocal(own + 1))
            wanted[vector] &= _may_reach(bound, load(room.needed, vector * WIDTH), scores)
            if not wanted[vector]:
                break
