"""Genotype tables of one prefix against a whole block of last variants.

A set is a prefix and one more variant. The prefix sorts the samples into cells. Adding the bit
planes of a cell's samples, with carry-save adders, gives that cell's counts for every variant of
the block at once. The fullest cell is never visited: it is the block's margin less the others.
"""

from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.genotypes import MISSING
from gwasel.core.jit import inline, kernel
from gwasel.core.lanes import WIDTH, Lanes, floats, full_adder, load, store, to_floats, words
from gwasel.synergy.planes import BLOCK, PLANES

ROWS_PER_STEP = 16
_ROWS_PER_FLUSH = 240  # the most whole steps whose count fits in eight bits


class Roster(NamedTuple):
    """The samples of one prefix, grouped by cell and then by kind. Any leading axes index slots."""

    rows: Array  # offsets into a plane; each group is padded to whole steps
    starts: Array  # [cell * kinds + kind] -> where the group starts
    totals: Array  # [cell, channel]
    skipped: Array  # [1] -> the cell left out, or -1


@inline
def roster_at(rosters: Roster, slot: int) -> Roster:
    rows, starts, totals, skipped = rosters
    return Roster(rows[slot], starts[slot], totals[slot], skipped[slot])


@kernel
def assign_cells(levels: Array, members: Array, n_levels: int, cells: Array) -> None:
    """Each sample's genotype combination. One past the last stands for any missing call."""
    beyond = np.uint8(n_levels ** len(members))
    for i in range(len(cells)):
        cells[i] = 0
    for member in members:
        row = levels[member]
        for i in range(len(cells)):
            absent = (row[i] == np.uint8(MISSING)) | (cells[i] == beyond)
            cells[i] = beyond if absent else np.uint8(cells[i] * np.uint8(n_levels) + row[i])


@kernel
def enrol(cells: Array, kinds: Array, weights: Array, skip: bool, roster: Roster, ends: Array) -> None:
    """Fill a roster by counting sort. A sample adds its kind's weights to its cell's channels."""
    n, n_kinds, n_cells = len(cells), len(weights), len(roster.totals)
    for group in range(n_cells * n_kinds):
        ends[group] = 0
    for i in range(n):
        ends[np.uint64(cells[i] * n_kinds + kinds[i])] += 1
    filled, fullest = 0, -1
    for cell in range(n_cells):
        began = filled
        for channel in range(weights.shape[1]):
            roster.totals[cell, channel] = 0
        for kind in range(n_kinds):
            group = cell * n_kinds + kind
            size = ends[group]
            for channel in range(weights.shape[1]):
                roster.totals[cell, channel] += size * weights[kind, channel]
            roster.starts[group] = ends[group] = filled
            padded = filled + (size + ROWS_PER_STEP - 1) // ROWS_PER_STEP * ROWS_PER_STEP
            for place in range(filled + size, padded):
                roster.rows[place] = n * WIDTH
            filled = padded
        if filled - began > fullest:
            fullest, roster.skipped[0] = filled - began, cell if skip else -1
    roster.starts[n_cells * n_kinds] = filled
    for i in range(n):
        index = np.uint64(cells[i] * n_kinds + kinds[i])
        roster.rows[ends[index]] = i * WIDTH
        ends[index] += 1


@inline
def _add_four(plane: Array, rows: Array, at: int, ones: Lanes, twos: Lanes) -> tuple[Lanes, ...]:
    a, b = load(plane, rows[np.uint64(at)]), load(plane, rows[np.uint64(at + 1)])
    c, d = load(plane, rows[np.uint64(at + 2)]), load(plane, rows[np.uint64(at + 3)])
    first, ones = full_adder(ones, a, b)
    second, ones = full_adder(ones, c, d)
    carry, twos = full_adder(twos, first, second)
    return carry, ones, twos


@inline
def _exchange(low: Lanes, high: Lanes, distance: int, mask: int) -> tuple[Lanes, Lanes]:
    moved = ((low >> distance) ^ high) & mask
    return low ^ (moved << distance), high ^ moved


@inline
def _count_rows(plane: Array, rows: Array, start: int, stop: int) -> tuple[Lanes, ...]:
    """Byte q of the t-th vector returned counts the rows that have bit 8q + t set."""
    b0 = b1 = b2 = b3 = b4 = b5 = b6 = b7 = words(0)
    for at in range(start, stop, ROWS_PER_STEP):
        first, b0, b1 = _add_four(plane, rows, at, b0, b1)
        second, b0, b1 = _add_four(plane, rows, at + 4, b0, b1)
        early, b2 = full_adder(b2, first, second)
        first, b0, b1 = _add_four(plane, rows, at + 8, b0, b1)
        second, b0, b1 = _add_four(plane, rows, at + 12, b0, b1)
        late, b2 = full_adder(b2, first, second)
        carry, b3 = full_adder(b3, early, late)
        carry, b4 = b4 & carry, b4 ^ carry
        carry, b5 = b5 & carry, b5 ^ carry
        carry, b6 = b6 & carry, b6 ^ carry
        b7 = b7 ^ carry
    # The counters are spread over eight vectors, a bit in each: transpose them into bytes.
    (b0, b1), (b2, b3) = _exchange(b0, b1, 1, 0x55555555), _exchange(b2, b3, 1, 0x55555555)
    (b4, b5), (b6, b7) = _exchange(b4, b5, 1, 0x55555555), _exchange(b6, b7, 1, 0x55555555)
    (b0, b2), (b1, b3) = _exchange(b0, b2, 2, 0x33333333), _exchange(b1, b3, 2, 0x33333333)
    (b4, b6), (b5, b7) = _exchange(b4, b6, 2, 0x33333333), _exchange(b5, b7, 2, 0x33333333)
    (b0, b4), (b1, b5) = _exchange(b0, b4, 4, 0x0F0F0F0F), _exchange(b1, b5, 4, 0x0F0F0F0F)
    (b2, b6), (b3, b7) = _exchange(b2, b6, 4, 0x0F0F0F0F), _exchange(b3, b7, 4, 0x0F0F0F0F)
    return b0, b1, b2, b3, b4, b5, b6, b7


@inline
def _flush(counts: tuple[Lanes, ...], weight: float, out: Array) -> None:
    for t in range(8):
        for q in range(4):
            at = (8 * q + t) * WIDTH
            store(out, at, load(out, at) + to_floats((counts[t] >> 8 * q) & 0xFF) * weight)


@kernel
def tally(planes: Array, used: Array, roster: Roster, weights: Array, sums: Array) -> None:
    """Set sums[cell, plane, channel, variant], for every cell but the skipped one."""
    n_kinds, channels = weights.shape
    for plane in range(PLANES):
        if not used[plane]:
            continue
        for cell in range(len(roster.totals)):
            if cell == roster.skipped[0]:
                continue
            out = sums[cell, plane]
            for at in range(0, channels * BLOCK, WIDTH):
                store(out, at, floats(0))
            for kind in range(n_kinds):
                group = cell * n_kinds + kind
                start, stop = roster.starts[group], roster.starts[group + 1]
                silent = True
                for channel in range(channels):
                    silent &= weights[kind, channel] == 0
                while start < stop and not silent:
                    end = min(start + _ROWS_PER_FLUSH, stop)
                    counts = _count_rows(planes[plane], roster.rows, start, end)
                    for channel in range(channels):
                        if weights[kind, channel] != 0:
                            _flush(counts, weights[kind, channel], out[channel])
                    start = end


@kernel
def assemble(sums: Array, margins: Array, used: Array, roster: Roster, table: Array) -> None:
    """Complete a tally into table[cell of the whole set, channel, variant]."""
    n_cells, channels = roster.totals.shape
    n_levels, skipped = len(table) // (n_cells - 1), roster.skipped[0]
    span = channels * BLOCK
    for plane in range(PLANES):
        if used[plane]:
            for at in range(plane * span, (plane + 1) * span, WIDTH):
                rest = load(margins, at)
                for cell in range(n_cells):
                    if cell != skipped:
                        rest = rest - load(sums, cell * PLANES * span + at)
                store(sums, skipped * PLANES * span + at, rest)
    has_first, has_second, has_missing = used[0], used[1], used[2]
    for cell in range(n_cells - 1):
        source, target = sums[cell], cell * n_levels * span
        for channel in range(channels):
            total = floats(roster.totals[cell, channel])
            for at in range(channel * BLOCK, (channel + 1) * BLOCK, WIDTH):
                first = load(source, at) if has_first else floats(0)
                second = load(source, span + at) if has_second else floats(0)
                called = total - load(source, 2 * span + at) if has_missing else total
                store(table, target + at, called - first - second)
                store(table, target + span + at, first)
                if n_levels == 3:
                    store(table, target + 2 * span + at, second)
