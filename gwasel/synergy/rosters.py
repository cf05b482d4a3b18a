"""Which samples to count for each prefix.

A set is a prefix and one more variant, and the prefix sorts the samples into cells. Linked prefixes sort them
almost alike. So the prefixes are put in an order in which each is like the one before, and only the samples
that change cells are counted, out of one and into the other. The fullest cell is never counted at all: it is
the margin less the others.
"""

from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.elementary import fill
from gwasel.core.genotypes import MISSING
from gwasel.core.jit import as_int, inline, kernel
from gwasel.core.lanes import WIDTH
from gwasel.synergy.outcome import Layers

ROWS_PER_STEP = 8
_JUDGES, _CHOICES = 512, 64  # samples by which prefixes are compared; and prefixes tried as the next
_MOST_SLOTS, _ROWS_HELD = 256, 1 << 20


class Tile(NamedTuple):
    """The sets made of one of these prefixes and a later variant of a stripe."""

    prefixes: Array  # [prefix, member] -> variant, in ascending order
    rows: Array  # the same, as rows of `levels`
    skipped: Array  # [prefix] -> the cell that is not counted
    afresh: Array  # [prefix] -> whether it is too unlike the one before to start from its counts
    levels: Array

    def part(self, piece: slice) -> "Tile":
        return Tile(
            self.prefixes[piece], self.rows[piece], self.skipped[piece], self.afresh[piece], self.levels
        )


class Rosters(NamedTuple):
    """For some prefixes, each in a slot: lists of the samples that join or leave each group of each cell."""

    rows: Array  # offsets into a plane; each list is padded to whole steps
    starts: Array  # [slot, layer, list]; a cell's lists are for each group, joining and then leaving
    totals: Array  # [slot, layer, cell, channel]
    cells: Array  # [this prefix or the one before, sample]
    moves: Array  # [sample or first list, move]
    ends: Array  # [list] -> scratch


def make_rosters(n_cells: int, layers: Layers, slots: int = _MOST_SLOTS) -> Rosters:
    (n_layers, n), (_, n_groups, channels) = layers.kinds.shape, layers.weights.shape
    n_lists = n_cells * (n_groups + 1) * 2
    most = n_layers * (2 * n * layers.lists.shape[1] + n_lists * ROWS_PER_STEP)
    return Rosters(
        np.empty(most + (slots > 1) * max(most, _ROWS_HELD), np.uint32),
        np.empty((slots, n_layers, n_lists + 1), np.int32),
        np.empty((slots, n_layers, n_cells, channels), np.float32),
        np.empty((2, n), np.uint8),
        np.empty((2, 2 * n + 2), np.uint32),
        np.empty(n_lists, np.uint32),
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
    total, free = np.uint16(0), np.uint8(skipped)
    for i in range(len(after)):
        moved = before[i] != after[i]
        total = np.uint16(
            total + np.uint16(moved & (before[i] != free)) + np.uint16(moved & (after[i] != free))
        )
    return as_int(total)


@kernel
def _tour(tile: Tile, n_levels: int, cells: Array, sizes: Array, order: Array) -> None:
    """Always on to the nearest of the first few that are left. `sizes` has a row of zeros for each prefix."""
    for index in range(len(order)):
        assign_cells(tile.levels, tile.rows[index], n_levels, cells[index])
        counts, fullest = sizes[index], 0
        for cell in cells[index]:
            counts[cell] += 1
        for cell in range(len(counts)):
            fullest = cell if counts[cell] > counts[fullest] else fullest
        tile.skipped[index] = fullest
    for done in range(1, len(order)):
        best, least = done, 1 << 30
        for place in range(done, min(done + _CHOICES, len(order))):
            index = order[place]
            saved = cells.shape[1] - sizes[index, tile.skipped[index]]
            cost = _cost(cells[order[done - 1]], cells[index], tile.skipped[index]) - saved
            best, least = (place, cost) if cost < least else (best, least)
        chosen = order[best]
        for place in range(best, done, -1):
            order[place] = order[place - 1]
        order[done], tile.afresh[chosen] = chosen, least >= 0


def make_tile(prefixes: Array, rows: Array, levels: Array, n_levels: int) -> Tile:
    count = len(prefixes)
    tile = Tile(prefixes, rows, np.zeros(count, np.int64), np.ones(count, bool), levels)
    order = np.arange(count)
    cells = np.empty((count, min(levels.shape[1], _JUDGES)), np.uint8)
    _tour(tile, n_levels, cells, np.zeros((count, n_levels ** rows.shape[1] + 1), np.int32), order)
    return Tile(prefixes[order], rows[order], tile.skipped[order], tile.afresh[order], levels)


@inline
def _list_moves(cells: Array, before: Array, afresh: bool, skipped: int, stride: int, moves: Array) -> int:
    """Without a branch, which would be mispredicted."""
    samples = moves[0]
    firsts = moves[1]
    count = np.uint64(0)
    changed = np.uint64(0)
    tail = moves[1][len(cells) + 1 :]
    if afresh:
        for i in range(len(cells)):
            samples[count], firsts[count] = i, cells[i] * stride
            count += np.uint64(cells[i] != skipped)
        return as_int(count)
    for i in range(len(cells)):
        tail[changed] = i
        changed += np.uint64(cells[i] != before[i])
    for i in tail[:changed]:
        samples[count], firsts[count] = i, cells[i] * stride
        count += np.uint64(cells[i] != skipped)
        samples[count], firsts[count] = i, before[i] * stride + 1
        count += np.uint64(before[i] != skipped)
    return as_int(count)


@kernel
def enrol(afresh: bool, skipped: int, slot: int, turn: int, layers: Layers, rosters: Rosters) -> None:
    """Fill a slot by counting sort, from `cells[turn]`. Its rows follow those of the slot before."""
    n_layers, n = layers.kinds.shape
    _, n_groups, channels = layers.weights.shape
    n_cells = rosters.totals.shape[2]
    stride = 2 * (n_groups + 1)
    ends = rosters.ends
    rows = rosters.rows
    count = _list_moves(rosters.cells[turn], rosters.cells[1 - turn], afresh, skipped, stride, rosters.moves)
    samples, firsts = rosters.moves[0][:count], rosters.moves[1][:count]
    filled = rosters.starts[slot - 1, n_layers - 1, len(ends)] if slot else 0
    for layer in range(n_layers):
        kinds = layers.kinds[layer]
        starts = rosters.starts[slot, layer]
        totals = rosters.totals[slot, layer]
        fill(ends, 0)
        for turn in range(layers.lists.shape[1]):
            lists = layers.lists[layer, turn]
            for move in range(count):
                ends[np.uint32((firsts[move] & ~1) + (lists[kinds[samples[move]]] ^ (firsts[move] & 1)))] += 1
        for channel in range(channels):
            rest = layers.totals[layer, channel]
            for cell in range(n_cells):
                total = 0.0 if afresh else rosters.totals[slot - 1, layer, cell, channel]
                for group in range(n_groups):
                    at = cell * stride + 2 * group
                    total += (as_int(ends[at]) - as_int(ends[at + 1])) * layers.weights[layer, group, channel]
                totals[cell, channel] = total
                rest = rest - total * (cell != skipped)
            if skipped >= 0:
                totals[skipped, channel] = rest
        for number in range(len(ends)):
            size = as_int(ends[number])
            starts[number] = filled
            ends[number] = filled
            for place in range(
                filled + max(size - 1, 0) // ROWS_PER_STEP * ROWS_PER_STEP,
                filled + size + -size % ROWS_PER_STEP,
            ):
                rows[place] = n * WIDTH
            filled += size + -size % ROWS_PER_STEP
        starts[len(ends)] = filled
        for turn in range(layers.lists.shape[1]):
            lists = layers.lists[layer, turn]
            for move in range(count):
                target = np.uint32((firsts[move] & ~1) + (lists[kinds[samples[move]]] ^ (firsts[move] & 1)))
                rows[ends[target]] = samples[move] * WIDTH
                ends[target] += 1


@inline
def has_room(slot: int, layers: Layers, rosters: Rosters) -> bool:
    n_layers, n = layers.kinds.shape
    most = n_layers * (2 * n * layers.lists.shape[1] + len(rosters.ends) * ROWS_PER_STEP)
    filled = rosters.starts[slot - 1, n_layers - 1, len(rosters.ends)] if slot else 0
    return slot < len(rosters.starts) and filled + most <= len(rosters.rows)
