"""Which samples to count for each prefix.

A set is a prefix and one more variant, and the prefix sorts the samples into cells. Prefixes in LD sort them
almost alike. So the prefixes are put in an order in which each is like the one before, and only the samples
that change cells are counted, out of one and into the other. The fullest cell is never counted at all: it is
the margin less the others.
"""

from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.elementary import popcount, smaller
from gwasel.core.genotypes import MISSING
from gwasel.core.jit import as_int, inline, kernel
from gwasel.core.lanes import WIDTH, load, store, words
from gwasel.synergy.search.outcome import Layers

ROWS_PER_STEP = 8
_JUDGES, _CHOICES = 256, 64  # samples by which prefixes are compared; and prefixes tried as the next
_WORDS = _JUDGES // 64

PIECE = 8192
"""Samples are listed so many at a time, whose bits in one plane fit in the second cache."""

_ROWS_HELD, _MOVES_HELD = 1 << 20, 8  # in all, or else for each sample

_EACH_BYTE, _GATHER_BITS = np.uint64(0x0101010101010101), np.uint64(0x0102040810204080)
_SET_BITS = np.argsort(~(np.arange(256)[:, None] >> np.arange(WIDTH)) & 1, kind="stable").astype(
    np.uint32, order="C"
)
"""[byte] -> the places of its set bits first."""


class Tile(NamedTuple):
    """The sets made of one of these prefixes and a later variant of a stripe."""

    prefixes: Array  # [prefix, member] -> variant, in ascending order
    rows: Array  # the same, as rows of `levels`
    skipped: Array  # [prefix] -> the cell that is not counted
    afresh: Array  # [prefix] -> whether it is too unlike the one before to start from its counts
    levels: Array

    def part(self, piece: slice) -> Tile:
        return Tile(
            self.prefixes[piece], self.rows[piece], self.skipped[piece], self.afresh[piece], self.levels
        )


class Rosters(NamedTuple):
    """For some prefixes, each in a slot: lists of the samples that join or leave each group of each cell."""

    rows: Array  # offsets into a plane; each list is padded to whole steps
    starts: Array  # [slot, piece, layer, list]; a cell's lists are for each group, joining and then leaving
    filled: Array  # [slot] -> where its rows begin
    most: int  # rows that one slot may take
    totals: Array  # [slot, layer, cell, channel]
    cells: Array  # [even or odd slot, sample]
    moved: Array  # the samples of one piece that change cells
    drafts: Array  # one piece's lists, each with the same room
    ends: Array  # of the drafts, as places in the whole array


def make_rosters(n_cells: int, layers: Layers, slots: int) -> Rosters:
    (n_layers, n), (_, n_groups, channels) = layers.kinds.shape, layers.weights.shape
    n_lists, n_pieces = n_cells * (n_groups + 1) * 2, -(-n // PIECE)
    most = WIDTH + n_layers * (2 * n * layers.lists.shape[1] + n_pieces * n_lists * ROWS_PER_STEP)
    return Rosters(
        rows=np.empty(most + (slots > 1) * max(most, _ROWS_HELD, _MOVES_HELD * n), np.uint32),
        starts=np.empty((slots, n_pieces, n_layers, n_lists + 1), np.int32),
        filled=np.zeros(slots + 1, np.int64),
        most=most,
        totals=np.empty((slots, n_layers, n_cells, channels), np.float32),
        cells=np.zeros((2, n + -n % 8), np.uint8),
        moved=np.empty(PIECE + WIDTH, np.uint32),
        drafts=np.empty(n_lists * (min(n, PIECE) * layers.lists.shape[1] + 3 * WIDTH), np.uint32),
        ends=np.empty(n_lists, np.uint32),
    )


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


@inline
def _cost(before: Array, after: Array, skipped: int) -> int:
    """The moves from one prefix to another, less those of a fresh count. Each is [cell, word] of bits."""
    total = 0
    for cell in range(len(after)):
        if cell != skipped:
            for word in range(_WORDS):
                total += popcount(before[cell, word] ^ after[cell, word]) - popcount(after[cell, word])
    return total


@kernel
def _tour(tile: Tile, n_levels: int, cells: Array, marks: Array, order: Array) -> None:
    """Always on to the nearest of the first few that are left. `marks` are zeros, as [prefix, cell, word]."""
    for index in range(len(order)):
        assign_cells(tile.levels, tile.rows[index], n_levels, cells)
        own, most = marks[index], -1
        for i in range(len(cells)):
            own[cells[i], i & (_WORDS - 1)] |= np.uint64(1) << np.uint64(i // _WORDS)
        for cell in range(len(own)):
            size = 0
            for word in range(_WORDS):
                size += popcount(own[cell, word])
            if size > most:
                most, tile.skipped[index] = size, cell
    for done in range(1, len(order)):
        best, least = done, 1 << 30
        for place in range(done, smaller(done + _CHOICES, len(order))):
            index = order[place]
            cost = _cost(marks[order[done - 1]], marks[index], tile.skipped[index])
            best, least = (place, cost) if cost < least else (best, least)
        chosen = order[best]
        for place in range(best, done, -1):
            order[place] = order[place - 1]
        order[done], tile.afresh[chosen] = chosen, least >= 0


def make_tile(prefixes: Array, rows: Array, levels: Array, n_levels: int) -> Tile:
    count = len(prefixes)
    tile = Tile(prefixes, rows, np.zeros(count, np.int64), np.ones(count, bool), levels)
    order = np.arange(count)
    cells = np.empty(min(levels.shape[1], _JUDGES), np.uint8)
    _tour(tile, n_levels, cells, np.zeros((count, n_levels ** rows.shape[1] + 1, _WORDS), np.uint64), order)
    return Tile(prefixes[order], rows[order], tile.skipped[order], tile.afresh[order], levels)


@inline
def _find_moved(cells: Array, before: Array, afresh: bool, skipped: int, size: int, moved: Array) -> int:
    """Eight samples at a time, and without a branch, which would be mispredicted."""
    ours, theirs, count = cells.view(np.uint64), before.view(np.uint64), 0
    for word in range(len(ours)):
        differences = ours[word] ^ (np.uint64(skipped & 127) * _EACH_BYTE if afresh else theirs[word])
        flags = ((differences + np.uint64(127) * _EACH_BYTE) >> np.uint64(7)) & _EACH_BYTE
        mask = (flags * _GATHER_BITS) >> np.uint64(56)
        store(moved, count, load(_SET_BITS, as_int(mask) * WIDTH) + 8 * word)
        count += popcount(mask)
    while count and moved[count - 1] >= size:
        count -= 1
    return count


@inline
def _draft(number: int, row: int, drafts: Array, ends: Array) -> None:
    end = ends[np.uint32(number)]
    drafts[end], ends[np.uint32(number)] = row, end + np.uint32(1)


@inline
def _publish(
    skipped: int, padding: int, weights: Array, rosters: Rosters, starts: Array, totals: Array
) -> None:
    """Copy the drafts to the rows from `starts[0]` on, and add them to the totals."""
    n_groups, number, room = len(weights), 0, len(rosters.drafts) // len(rosters.ends)
    for cell in range(len(totals)):
        for group in range(n_groups + 1):
            for sign in (1, -1):
                size = as_int(rosters.ends[number]) - number * room
                size = size if cell != skipped and group < n_groups else 0
                if size:
                    for at in range(0, size, WIDTH):
                        store(rosters.rows, starts[number] + at, load(rosters.drafts, number * room + at))
                    store(rosters.rows, starts[number] + size, words(padding))
                    for channel in range(totals.shape[1]):
                        totals[cell, channel] += sign * size * weights[group, channel]
                starts[number + 1] = starts[number] + size + -size % ROWS_PER_STEP
                number += 1


@kernel
def enrol(afresh: bool, skipped: int, slot: int, layers: Layers, rosters: Rosters) -> None:
    """Fill a slot from its `cells`. Its rows follow those of the slot before."""
    (n_layers, n), (n_cells, channels) = layers.kinds.shape, rosters.totals.shape[2:]
    totals, filled, stride = rosters.totals[slot], rosters.filled[slot], 2 * (layers.weights.shape[1] + 1)
    for layer in range(n_layers):
        for cell in range(n_cells):
            for channel in range(channels):
                totals[layer, cell, channel] = 0 if afresh else rosters.totals[slot - 1, layer, cell, channel]
    drafts, ends = rosters.drafts, rosters.ends
    room = len(drafts) // len(ends)
    for piece in range(rosters.starts.shape[1]):
        origin = piece * PIECE
        cells = rosters.cells[slot & 1][origin : origin + PIECE]
        before = rosters.cells[~slot & 1][origin : origin + PIECE]
        moved = rosters.moved[: _find_moved(cells, before, afresh, skipped, n - origin, rosters.moved)]
        for layer in range(n_layers):
            kinds, starts = layers.kinds[layer][origin:], rosters.starts[slot, piece, layer]
            for number in range(len(ends)):
                ends[number] = number * room
            for turn in range(layers.lists.shape[1]):
                lists = layers.lists[layer, turn]
                for i in moved:
                    entry, row = lists[kinds[i]], (origin + i) * WIDTH
                    _draft(cells[i] * stride + entry, row, drafts, ends)
                    if not afresh:
                        _draft(before[i] * stride + (entry ^ 1), row, drafts, ends)
            starts[0] = filled
            _publish(skipped, n * WIDTH, layers.weights[layer], rosters, starts, totals[layer])
            filled = starts[-1]
    rosters.filled[slot + 1] = filled
    for layer in range(n_layers if skipped >= 0 else 0):
        for channel in range(channels):
            rest = layers.totals[layer, channel]
            for cell in range(n_cells):
                rest -= totals[layer, cell, channel] * (cell != skipped)
            totals[layer, skipped, channel] = rest


@inline
def has_room(slot: int, rosters: Rosters) -> bool:
    return slot < len(rosters.starts) and rosters.filled[slot] + rosters.most <= len(rosters.rows)
