"""The scan's step: count the tables of a tile of sets, and discard those that cannot qualify."""

from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array, aligned_zeros
from gwasel.core.elementary import copy
from gwasel.core.jit import as_int, inline, kernel
from gwasel.core.lanes import WIDTH, load, store
from gwasel.synergy.bounds import BoundRoom, bound_room, mark_possible, sift
from gwasel.synergy.counts import assemble, complete, tally
from gwasel.synergy.layout import Layout
from gwasel.synergy.measures import MeasureRoom, largest_r2, measure, measure_room
from gwasel.synergy.outcome import Layers, Outcome
from gwasel.synergy.planes import BLOCK, PLANES, Stripe
from gwasel.synergy.rosters import Rosters, Tile, assign_cells, enrol, has_room, make_rosters

DEVIANCE, SCORE = -1, -2
"""What a screen may rank by, besides the index of a measure."""

SOFT_LIMIT = 4096
"""Several prefixes are abandoned once this many sets pass: the thresholds need to rise first."""


class Rules(NamedTuple):
    """Which sets count, and what they are ranked by."""

    ranking: int
    places: Array  # [variant] -> a position along the whole genome
    min_distance: int
    max_r2: float


class Room(NamedTuple):
    """One thread's scratch space and output."""

    rosters: Rosters
    everyone: Rosters
    margins: Array  # [layer] -> sums of one cell
    sums: Array  # [layer], and then a permuted outcome's whole
    totals: Array  # of that whole
    table: Array
    bounds: BoundRoom
    eligible: Array
    wanted: Array
    measures: MeasureRoom
    found: Array  # [candidate] -> layer, prefix, last variant
    tables: Array  # [candidate, cell, channel]
    values: Array  # [candidate] -> its measure, if ranked by one


def make_room(shape: Layout, outcome: Outcome, layers: Layers, stripe_size: int, excess: Array) -> Room:
    n_layers, n = layers.kinds.shape
    channels = layers.weights.shape[2]
    n_cells = len(shape.levels)
    prefix_cells = n_cells // shape.n_levels + 1
    capacity = max(SOFT_LIMIT, stripe_size * n_layers)
    everyone = make_rosters(1, layers, 1)
    everyone.cells[:] = 0
    enrol(True, -1, 0, 0, layers, everyone)
    return Room(
        rosters=make_rosters(prefix_cells, layers),
        everyone=everyone,
        margins=aligned_zeros((n_layers, 1, PLANES, channels, BLOCK), np.float32),
        sums=aligned_zeros((n_layers + 1, prefix_cells, PLANES, channels, BLOCK), np.float32),
        totals=np.empty((prefix_cells, channels), np.float32),
        table=aligned_zeros((n_cells, channels, BLOCK), np.float32),
        bounds=bound_room(shape, excess, outcome.cushion),
        eligible=np.empty(32, np.int64),
        wanted=np.empty(32, np.int64),
        measures=measure_room(shape, n, BLOCK, outcome.gaussian),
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
def _mark_eligible(prefix: Array, origin: int, lanes: tuple[int, int], rules: Rules, room: Room) -> int:
    """Set a bit for each set that is far enough apart, and count them."""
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
    return count


@kernel
def _strike_linked(sums: Array, totals: Array, shape: Layout, rules: Rules, room: Room) -> int:
    assemble(sums, totals, room.eligible, room.table)
    channels = (2, 3) if totals.shape[1] > 2 else (as_int(room.measures.gaussian), 2)
    largest_r2(room.table, channels, shape, room.measures)
    count = 0
    for lane in range(BLOCK):
        if room.measures.values[lane] > rules.max_r2:
            count += _strike(room.eligible, lane)
    return count


@kernel
def _mark_wanted(
    sums: Array, totals: Array, ranking: int, threshold: Array, shape: Layout, room: Room
) -> None:
    table = room.table
    for vector in range(32):
        room.wanted[vector] = room.eligible[vector] if ranking < 0 else 1
    if ranking < 0 and shape.order < 3:  # beyond pairs, that model leaves too much
        sift(sums, totals, ranking == SCORE, threshold, room.bounds, room.wanted)
    assemble(sums, totals, room.wanted, table)
    if ranking < 0:
        mark_possible(table, shape, ranking == SCORE, threshold, room.bounds, room.wanted)
        return
    copy(room.eligible, room.wanted)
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
                room.found[count, 2] = origin + lane
                room.values[count] = room.measures.values[lane]
                for cell in range(len(table)):
                    room.tables[count, cell, 0] = table[cell, 0, lane]
                    room.tables[count, cell, 1] = table[cell, 1, lane]
                count += 1
    return count


@inline
def _enrol_batch(tile: Tile, first: int, n_levels: int, layers: Layers, rosters: Rosters) -> tuple[int, int]:
    """As many prefixes as fit. Returns where they stop, and the least last variant of their sets."""
    slot, least = as_int(0), 1 << 62
    while first + slot < len(tile.prefixes) and has_room(slot, layers, rosters):
        index = first + slot
        assign_cells(tile.levels, tile.rows[index], n_levels, rosters.cells[slot & 1])
        enrol(tile.afresh[index] or not slot, tile.skipped[index], slot, slot & 1, layers, rosters)
        slot, least = slot + 1, min(least, _after(tile.prefixes[index]))
    return first + slot, least


@inline
def _after(prefix: Array) -> int:
    return prefix[-1] + 1 if len(prefix) else 0


@inline
def _add_observed(layer: int, totals: Array, room: Room) -> None:
    observed, change, whole = room.sums[0], room.sums[layer], room.sums[-1]
    for at in range(0, whole.size, WIDTH):
        store(whole, at, load(observed, at) + load(change, at))
    for cell in range(totals.shape[1]):
        for channel in range(totals.shape[2]):
            room.totals[cell, channel] = totals[0, cell, channel] + totals[layer, cell, channel]


@kernel
def screen(
    tile: Tile, stripe: Stripe, layers: Layers, thresholds: Array, shape: Layout, rules: Rules,
    room: Room,
) -> tuple[int, int]:  # fmt: skip
    """Write the candidates into `room`. Return their number (-1 if too many) and the sets tried."""
    n_layers = len(layers.kinds)
    rosters = room.rosters
    everyone = room.everyone
    limit = SOFT_LIMIT if len(tile.prefixes) > 1 else len(room.found)
    count, tried, last = as_int(0), 0, as_int(0)
    while last < len(tile.prefixes):
        first = last
        last, least = _enrol_batch(tile, first, shape.n_levels, layers, rosters)
        for block in range(len(stripe.planes)):
            planes, used = stripe.planes[block], stripe.used[block]
            origin = stripe.stop - (len(stripe.planes) - block) * BLOCK
            if origin + BLOCK <= least:
                continue
            for layer in range(n_layers):
                starts, margins = everyone.starts[0, layer], room.margins[layer]
                tally(planes, used, everyone.rows, starts, layers.weights[layer], True, margins)
            for index in range(first, last):
                prefix, slot = tile.prefixes[index], index - first
                lanes = (max(_after(prefix) - origin, stripe.start - origin, 0), BLOCK)
                for layer in range(n_layers):
                    sums = room.sums[layer]
                    totals = rosters.totals[slot, layer]
                    afresh = tile.afresh[index] or not slot
                    tally(
                        planes,
                        used,
                        rosters.rows,
                        rosters.starts[slot, layer],
                        layers.weights[layer],
                        afresh,
                        sums,
                    )
                    complete(room.margins[layer], used, tile.skipped[index], sums)
                    if lanes[0] >= lanes[1]:
                        continue
                    if layer:
                        _add_observed(layer, rosters.totals[slot], room)
                        sums, totals = room.sums[-1], room.totals
                    else:
                        tried += _mark_eligible(prefix, origin, lanes, rules, room)
                        tried -= _strike_linked(sums, totals, shape, rules, room) if rules.max_r2 < 1 else 0
                    if thresholds[layer, 0] < np.inf:
                        _mark_wanted(sums, totals, rules.ranking, thresholds[layer], shape, room)
                        count = _collect(room.table, (layer, index, origin), count, limit, room)
                        if count < 0:
                            return -1, 0
    return count, tried
