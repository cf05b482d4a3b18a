"""The scan's step: count the tables of a tile of sets, and discard those that cannot qualify."""

from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array, aligned_zeros
from gwasel.core.jit import as_int, inline, kernel
from gwasel.core.lanes import WIDTH, load, store
from gwasel.synergy.bounds import BoundRoom, bound_room, mark_possible
from gwasel.synergy.counts import ROWS_PER_STEP, Roster, assemble, assign_cells, enrol, roster_at, tally
from gwasel.synergy.layout import Layout
from gwasel.synergy.measures import MeasureRoom, largest_r2, measure, measure_room
from gwasel.synergy.outcome import Layers
from gwasel.synergy.planes import BLOCK, PLANES, Stripe

DEVIANCE, SCORE = -1, -2
"""What a screen may rank by, besides the index of a measure."""

_ROSTER_BYTES = 1 << 23
_PREFIXES_AT_ONCE = 96
SOFT_LIMIT = 4096
"""Several prefixes are abandoned once this many sets pass: the thresholds need to rise first."""


class Tile(NamedTuple):
    """The sets made of one of these prefixes and a later variant of a stripe."""

    prefixes: Array  # [prefix, member] -> variant, in ascending order
    rows: Array  # the same, as rows of `levels`
    levels: Array


class Rules(NamedTuple):
    """Which sets count, and what they are ranked by."""

    ranking: int
    places: Array  # [variant] -> a position along the whole genome
    min_distance: int
    max_r2: float


class Room(NamedTuple):
    """One thread's scratch space and output."""

    rosters: Roster
    everyone: Roster
    cells: Array
    ends: Array
    margins: Array
    sums: Array
    observed: Array
    permuted: Array
    bounds: BoundRoom
    eligible: Array
    wanted: Array
    measures: MeasureRoom
    found: Array  # [candidate] -> layer, prefix, last variant
    tables: Array  # [candidate, cell, channel]
    values: Array  # [candidate] -> its measure, if ranked by one


def _rosters(slots: int, n_cells: int, layers: Layers) -> Roster:
    (_, n), (_, n_kinds, channels) = layers.kinds.shape, layers.weights.shape
    groups = n_cells * n_kinds
    return Roster(
        np.empty((slots, n + groups * ROWS_PER_STEP), np.uint32),
        np.empty((slots, groups + 1), np.int64),
        np.empty((slots, n_cells, channels), np.float32),
        np.empty((slots, 1), np.int64),
    )


def make_room(shape: Layout, layers: Layers, stripe_size: int, excess: Array) -> Room:
    (n_layers, n), (_, n_kinds, channels) = layers.kinds.shape, layers.weights.shape
    n_cells = len(shape.levels)
    prefix_cells = n_cells // shape.n_levels + 1
    at_once = min(max(_ROSTER_BYTES // (4 * n * n_layers), 8), _PREFIXES_AT_ONCE)
    capacity = max(SOFT_LIMIT, stripe_size * n_layers)
    observed, permuted = aligned_zeros((2, n_cells, channels, BLOCK), np.float32)
    return Room(
        rosters=_rosters(at_once * n_layers, prefix_cells, layers),
        everyone=_rosters(n_layers, 1, layers),
        cells=np.empty(n, np.uint8),
        ends=np.empty(prefix_cells * n_kinds, np.uint32),
        margins=aligned_zeros((n_layers, 1, PLANES, channels, BLOCK), np.float32),
        sums=aligned_zeros((prefix_cells, PLANES, channels, BLOCK), np.float32),
        observed=observed,
        permuted=permuted,
        bounds=bound_room(shape, excess),
        eligible=np.empty(32, np.int64),
        wanted=np.empty(32, np.int64),
        measures=measure_room(shape, n, BLOCK),
        found=np.empty((capacity, 3), np.int64),
        tables=np.empty((capacity, n_cells, 2), np.float32),
        values=np.empty(capacity),
    )


@inline
def _strike(masks: Array, lane: int) -> int:
    """Clear a lane's bit, and return what it was."""
    was = (masks[lane // WIDTH] >> (lane % WIDTH)) & 1
    masks[lane // WIDTH] ^= was << (lane % WIDTH)
    return was


@kernel
def _mark_eligible(
    prefix: Array, origin: int, lanes: tuple[int, int], shape: Layout, rules: Rules, room: Room
) -> int:
    """Set a bit for each set that passes the pair filters, and count them."""
    low, high = lanes
    for vector in range(32):
        begin = min(max(low - vector * WIDTH, 0), WIDTH)
        end = min(max(high - vector * WIDTH, 0), WIDTH)
        room.eligible[vector] = (1 << end) - (1 << begin)
    count = high - low
    for member in prefix:
        for lane in range(low, high if rules.min_distance else low):
            if abs(rules.places[origin + lane] - rules.places[member]) < rules.min_distance:
                count -= _strike(room.eligible, lane)
    if rules.max_r2 < 1:
        channels = (2, 3) if rules.ranking == SCORE else (0, 2)
        largest_r2(room.observed, channels, shape, room.measures)
        for lane in range(low, high):
            if room.measures.values[lane] > rules.max_r2:
                count -= _strike(room.eligible, lane)
    return count


@kernel
def _mark_wanted(table: Array, ranking: int, threshold: Array, shape: Layout, room: Room) -> None:
    for vector in range(32):
        room.wanted[vector] = room.eligible[vector]
    if ranking < 0:
        mark_possible(table, shape, ranking == SCORE, threshold, room.bounds, room.wanted)
        return
    measure(table, ranking, shape, room.measures)
    for vector in range(32 if threshold[0] > -np.inf else 0):
        reached = 0
        for lane in range(WIDTH):
            reached |= (room.measures.values[vector * WIDTH + lane] >= threshold[0]) << lane
        room.wanted[vector] &= reached


@kernel
def _collect(table: Array, label: tuple[int, int, int], count: int, limit: int, room: Room) -> int:
    """Append the wanted sets to the output; return its new length, or -1 if it passes the limit."""
    layer, prefix, origin = label
    for vector in range(32):
        for lane in range(vector * WIDTH, (vector + 1) * WIDTH if room.wanted[vector] else 0):
            if _strike(room.wanted, lane):
                if count == limit:
                    return -1
                room.found[count, 0], room.found[count, 1] = layer, prefix
                room.found[count, 2], room.values[count] = origin + lane, room.measures.values[lane]
                for cell in range(len(table)):
                    room.tables[count, cell, 0] = table[cell, 0, lane]
                    room.tables[count, cell, 1] = table[cell, 1, lane]
                count += 1
    return count


@kernel
def _enrol_layers(
    levels: Array, members: Array, n_levels: int, layers: Layers, rosters: Roster, slot: int,
    skip: bool, room: Room,
) -> None:  # fmt: skip
    assign_cells(levels, members, n_levels, room.cells)
    for layer in range(len(layers.kinds)):
        roster = roster_at(rosters, slot * len(layers.kinds) + layer)
        enrol(room.cells, layers.kinds[layer], layers.weights[layer], skip, roster, room.ends)


@kernel
def screen(
    tile: Tile, stripe: Stripe, layers: Layers, thresholds: Array, shape: Layout, rules: Rules,
    room: Room,
) -> tuple[int, int]:  # fmt: skip
    """Write the candidates into `room`. Return their number (-1 if too many) and the sets tried."""
    n_layers, n_prefixes = len(layers.kinds), len(tile.prefixes)
    at_once = len(room.rosters.rows) // n_layers
    limit = SOFT_LIMIT if n_prefixes > 1 else len(room.found)
    count, tried = as_int(0), 0
    nobody = tile.rows[0][:0]
    _enrol_layers(tile.levels, nobody, shape.n_levels, layers, room.everyone, count, count > 0, room)
    for first in range(0, n_prefixes, at_once):
        last = min(first + at_once, n_prefixes)
        for index in range(first, last):
            members, slot = tile.rows[index], index - first
            _enrol_layers(tile.levels, members, shape.n_levels, layers, room.rosters, slot, slot >= 0, room)
        for block in range(len(stripe.planes)):
            planes, used = stripe.planes[block], stripe.used[block]
            origin, has_margins = stripe.stop - (len(stripe.planes) - block) * BLOCK, False
            for index in range(first, last):
                prefix = tile.prefixes[index]
                after = prefix[-1] + 1 if len(prefix) else 0
                lanes = (max(after - origin, stripe.start - origin, 0), as_int(BLOCK))
                if lanes[0] >= lanes[1]:
                    continue
                for layer in range(n_layers):
                    weights, margins = layers.weights[layer], room.margins[layer]
                    if not has_margins:
                        tally(planes, used, roster_at(room.everyone, layer), weights, margins)
                    roster = roster_at(room.rosters, (index - first) * n_layers + layer)
                    table = room.permuted if layer else room.observed
                    tally(planes, used, roster, weights, room.sums)
                    assemble(room.sums, margins, used, roster, table)
                    if layer:
                        for at in range(0, table.size, WIDTH):
                            store(table, at, load(table, at) + load(room.observed, at))
                    else:
                        tried += _mark_eligible(prefix, origin, lanes, shape, rules, room)
                    if thresholds[layer, 0] < np.inf:
                        _mark_wanted(table, rules.ranking, thresholds[layer], shape, room)
                        count = _collect(table, (layer, index, origin), count, limit, room)
                        if count < 0:
                            return -1, 0
                has_margins = True
    return count, tried
