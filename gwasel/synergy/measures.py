"""Information measures and correlations of many tables at once, in double precision.

Tables are [cell, channel, set], with cases and controls as the first two channels. A quantity has its
sums and counts there, once it is scaled to a variance of 1.
"""

import math
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.elementary import fill, larger
from gwasel.core.jit import as_float, as_int, inline, kernel
from gwasel.synergy.layout import Layout

MEASURES = ("synergy", "adjusted-synergy", "schneidman", "ignac", "watanabe", "han")
SYNERGY, ADJUSTED, SCHNEIDMAN, IGNAC, WATANABE, HAN, R2 = range(7)
PAIRS_ONLY = ("schneidman", "ignac")

_ZERO = 1e-12  # a denominator this small is rounding error


class MeasureRoom(NamedTuple):
    """Scratch space for a number of sets."""

    x_log_x: Array
    entries: Array
    entropies: Array  # [subset of axes, set]
    moments: Array
    values: Array
    gaussian: bool
    sums: Array  # a quantity's entries


def measure_room(shape: Layout, n_samples: int, sets: int, gaussian: bool) -> MeasureRoom:
    counts = np.arange(n_samples + 1.0)
    entries = np.zeros((len(shape.parts), sets), np.uint32)
    entropies, moments = np.zeros((2 << shape.order, sets)), np.zeros((6, sets))
    x_log_x = counts * np.log(np.maximum(counts, 1))
    return MeasureRoom(
        x_log_x,
        entries,
        entropies,
        moments,
        np.zeros(sets),
        gaussian,
        np.zeros((len(entries) * gaussian, sets)),
    )


@kernel
def set_entropies(table: Array, shape: Layout, room: MeasureRoom) -> None:
    entries = room.entries
    entropies = room.entropies
    sets = table.shape[2]
    for subset in range(len(entropies)):
        fill(entropies[subset], 0.0)
    for entry in range(len(entries)):
        counts, parts = entries[entry], shape.parts[entry]
        if parts[0] < 0:
            cell = table[entry // 2, entry % 2]
            for i in range(sets):
                counts[i] = np.int32(cell[i])
        else:
            first = entries[parts[0]]
            second = entries[parts[1]]
            third = entries[larger(parts[2], 0)]
            has_third = parts[2] >= 0
            for i in range(sets):
                counts[i] = first[i] + second[i] + (third[i] if has_third else np.uint32(0))
        total = entropies[shape.subsets[entry]]
        for i in range(sets):
            total[i] += room.x_log_x[counts[i]]
    everyone = entries[len(entries) - 1]
    whole = entropies[0]
    share = room.values
    for i in range(sets):
        share[i] = 1 / larger(everyone[i], 1)
    for subset in range(len(entropies) - 1, -1, -1):
        entropy = entropies[subset]
        for i in range(sets):
            entropy[i] = (whole[i] - entropy[i]) * share[i]


@kernel
def set_gaussian_entropies(table: Array, shape: Layout, room: MeasureRoom) -> None:
    """A quantity's own entropy counts as 0, and given variants as log(1 - R²) / 2 of their cell means."""
    sums = room.sums
    entropies = room.entropies
    sets = table.shape[2]
    with_outcome = 1 << shape.order
    for subset in range(len(entropies)):
        fill(entropies[subset], 0.0)
    is_count = True
    for entry in range(len(sums)):
        parts, subset = shape.parts[entry], shape.subsets[entry]
        if subset & with_outcome:  # such entries come in pairs: a sum, and then its count
            for i in range(sets):
                total = table[entry // 2, entry % 2, i] if parts[0] < 0 else 0.0
                for part in parts:
                    total += sums[part, i] if part >= 0 else 0.0
                sums[entry, i] = total
            is_count = not is_count
            if not is_count:
                continue
            for i in range(sets):
                entropies[subset, i] += sums[entry - 1, i] ** 2 / max(sums[entry, i], 1.0)
                entropies[subset - with_outcome, i] += room.x_log_x[int(sums[entry, i])]
                room.values[i] = max(sums[entry, i], 1.0)
    for subset in range(with_outcome - 1, -1, -1):
        for i in range(sets):
            explained = (entropies[with_outcome + subset, i] - entropies[with_outcome, i]) / room.values[i]
            entropies[subset, i] = (entropies[0, i] - entropies[subset, i]) / room.values[i]
            entropies[with_outcome + subset, i] = (
                entropies[subset, i] + math.log(max(1 - explained, 1e-9)) / 2
            )


@kernel
def _moments(table: Array, channels: tuple[int, int], x: Array, y: Array, out: Array) -> None:
    """Rows 3 to 5 become Var x, Var y and their covariance, over the samples in `channels`."""
    for row in range(6):
        fill(out[row], 0.0)
    n, sx, sy, xx, yy, xy = out[0], out[1], out[2], out[3], out[4], out[5]
    for cell in range(len(table)):
        u, v = x[cell], y[cell]
        for row, weight in enumerate((1, u, v, u * u, v * v, u * v)):
            for channel in range(channels[0], channels[1] if weight else 0):
                total, counts = out[row], table[cell, channel]
                for i in range(len(counts)):
                    total[i] += weight * as_float(counts[i])
    for i in range(len(n)):
        scale = 1 / max(n[i] * n[i], 1.0)
        xx[i] = (n[i] * xx[i] - sx[i] * sx[i]) * scale
        yy[i] = (n[i] * yy[i] - sy[i] * sy[i]) * scale
        xy[i] = (n[i] * xy[i] - sx[i] * sy[i]) * scale


@inline
def _ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator > _ZERO else math.nan


@inline
def _coefficient(which: int, subset: int, axes: int) -> int:
    """The weight of a subset's entropy in a measure that is a sum of entropies."""
    size = 0
    for axis in range(axes):
        size += (subset >> axis) & 1
    if which == WATANABE:
        return (size == 1) - (size == axes)
    if which == HAN:
        return (size == axes - 1) - (axes - 1) * (size == axes)
    return 1 if (axes - size) % 2 else -1


@kernel
def largest_r2(table: Array, channels: tuple[int, int], shape: Layout, room: MeasureRoom) -> None:
    """Set `room.values` to the largest squared correlation within each set."""
    values, moments = room.values, room.moments
    fill(values, 0.0)
    for first in range(shape.order):
        for second in range(shape.n_exposures, first):
            _moments(table, channels, shape.levels[:, first], shape.levels[:, second], moments)
            for i in range(len(values)):
                r2 = moments[5, i] * moments[5, i] / max(moments[3, i] * moments[4, i], 1e-300)
                values[i] = max(values[i], min(r2, 1.0))


@kernel
def measure(table: Array, which: int, shape: Layout, room: MeasureRoom) -> None:
    """From the entropies, set `room.values` to one of MEASURES, or to R2; NaN where a denominator is zero."""
    if which == R2:
        largest_r2(table, (as_int(room.gaussian), 2), shape, room)
        return
    h, values, sets = room.entropies, room.values, table.shape[2]
    fill(values, 0.0)
    for subset in range(1, len(h)):
        weight = _coefficient(which, subset, shape.order + 1)
        entropy = h[subset]
        for i in range(sets):
            values[i] += weight * entropy[i]
    if which == ADJUSTED:
        spread = 1 if shape.n_levels == 3 else 4  # a two-level feature is -1 or +1
        for axis in range(shape.order):
            _moments(
                table, (as_int(room.gaussian), 2), shape.levels[:, axis], shape.levels[:, axis], room.moments
            )
            for i in range(sets):
                values[i] = _ratio(values[i], spread * room.moments[3, i]) * (1 if axis else 8)
    elif which == SCHNEIDMAN:  # subsets of a pair: 1 is X1, 2 is X2, 4 is Y
        for i in range(sets):
            values[i] = _ratio(values[i], h[3, i] + h[4, i] - h[7, i])
    elif which == IGNAC:
        for i in range(sets):
            given = _ratio(h[5, i] + h[6, i] - h[7, i] - h[4, i], max(h[5, i], h[6, i]) - h[4, i])
            values[i] = given - _ratio(h[1, i] + h[2, i] - h[3, i], max(h[1, i], h[2, i]))
