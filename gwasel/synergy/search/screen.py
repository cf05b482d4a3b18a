"""The scan's step: count the tables of a tile of sets, and discard those that cannot qualify."""

from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array, aligned_zeros
from gwasel.core.elementary import copy, larger, smaller
from gwasel.core.jit import as_int, inline, kernel
from gwasel.core.lanes import WIDTH
from gwasel.synergy.layout import Layout
from gwasel.synergy.measures import (
    MeasureRoom,
    largest_r2,
    measure,
    measure_room,
    set_entropies,
    set_gaussian_entropies,
)
from gwasel.synergy.planes import BLOCK, PLANES, VECTORS, Stripe
from gwasel.synergy.search.bounds import BoundRoom, bound_room, mark_possible, sift
from gwasel.synergy.search.counts import QUARTER, add, assemble, clear, complete, tally
from gwasel.synergy.search.outcome import Layers, Outcome
from gwasel.synergy.search.rosters import PIECE, Rosters, Tile, assign_cells, enrol, has_room, make_rosters

DEVIANCE, SCORE = -1, -2
"""What a screen may rank by, besides the index of a measure."""

SOFT_LIMIT = 4096
"""Several prefixes are abandoned once this many sets pass: the thresholds need to rise first."""

_MOST_SLOTS = 256
CHANGES_BYTES = 24 << 20


class Rules(NamedTuple):
    """Which sets count, and what they are ranked by."""

    ranking: int
    places: Array  # [variant] -> a position along the whole genome
    min_distance: int
    max_r2: float


class Candidates(NamedTuple):
    labels: Array  # [candidate] -> layer, prefix, last variant
    tables: Array  # [candidate, cell, channel]
    values: Array  # [candidate] -> its measure, if ranked by one
    measured: Array  # the same, of each set of the block in hand


class Room(NamedTuple):
    """One thread's scratch space and output."""

    rosters: Rosters
    everyone: Rosters
    margins: Array  # [layer] -> sums of one cell
    sums: Array  # [layer]
    changes: Array  # [slot, layer] -> what its prefix adds to those; no slots if the samples are one piece
    whole: Array  # a permuted outcome's sums
    totals: Array  # of that whole
    table: Array  # [cell, channel, set], for measures
    bounds: BoundRoom
    eligible: Array
    wanted: Array
    out: Candidates


def make_room(
    shape: Layout, outcome: Outcome, layers: Layers, rules: Rules, stripe_size: int, excess: Array
) -> tuple[Room, MeasureRoom | None]:
    """The second is for rules that need it. Without it, less is compiled."""
    (n_layers, n), channels, n_cells = layers.kinds.shape, layers.weights.shape[2], len(shape.levels)
    prefix_cells, capacity = n_cells // shape.n_levels + 1, max(SOFT_LIMIT, stripe_size * n_layers)
    sums = aligned_zeros((n_layers, prefix_cells, PLANES, channels, BLOCK), np.float32)
    slots = _MOST_SLOTS if n <= PIECE else min(max(CHANGES_BYTES // sums.nbytes, 2), _MOST_SLOTS)
    measures = (
        measure_room(shape, n, BLOCK, outcome.gaussian) if rules.ranking >= 0 or rules.max_r2 < 1 else None
    )
    room = Room(
        rosters=make_rosters(prefix_cells, layers, slots),
        everyone=make_rosters(1, layers, 1),
        margins=aligned_zeros((n_layers, 1, PLANES, channels, BLOCK), np.float32),
        sums=sums,
        changes=aligned_zeros((slots * (n > PIECE), *sums.shape), np.float32),
        whole=aligned_zeros(sums.shape[1:], np.float32),
        totals=np.empty((prefix_cells, channels), np.float32),
        table=aligned_zeros((n_cells, channels, BLOCK), np.float32),
        bounds=bound_room(shape, channels, rules.ranking == SCORE, outcome.cushion, excess),
        eligible=np.empty(VECTORS, np.int64),
        wanted=np.empty(VECTORS, np.int64),
        out=Candidates(
            labels=np.empty((capacity, 3), np.int64),
            tables=np.empty((capacity, n_cells, 2), np.float32),
            values=np.empty(capacity),
            measured=measures.values if measures else np.zeros(BLOCK),
        ),
    )
    return room, measures


@inline
def _strike(masks: Array, lane: int) -> int:
    """Clear a lane's bit, and return what it was."""
    was = (masks[lane // WIDTH] >> (lane % WIDTH)) & 1
    masks[lane // WIDTH] ^= was << (lane % WIDTH)
    return was


@kernel
def _mark_eligible(prefix: Array, origin: int, low: int, rules: Rules, eligible: Array) -> int:
    """Set a bit for each set from `low` on that is far enough apart, and count them."""
    for vector in range(VECTORS):
        eligible[vector] = (1 << WIDTH) - (1 << smaller(larger(low - vector * WIDTH, 0), WIDTH))
    count = BLOCK - low
    if rules.min_distance:
        for member in prefix:
            for lane in range(low, BLOCK):
                if abs(rules.places[origin + lane] - rules.places[member]) < rules.min_distance:
                    count -= _strike(eligible, lane)
    return count


@kernel
def _strike_in_ld(
    sums: Array, totals: Array, shape: Layout, most: float, room: Room, measures: MeasureRoom | None
) -> int:
    if measures is None:
        return 0
    for vector in range(VECTORS):
        assemble(sums, totals, vector, room.table, vector * WIDTH)
    channels = (2, 3) if totals.shape[1] > 2 else (as_int(measures.gaussian), 2)
    largest_r2(room.table, channels, shape, measures)
    count = 0
    for lane in range(BLOCK):
        if measures.values[lane] > most:
            count += _strike(room.eligible, lane)
    return count


@kernel
def _mark_by_measure(
    sums: Array,
    totals: Array,
    ranking: int,
    least: float,
    shape: Layout,
    room: Room,
    measures: MeasureRoom | None,
) -> None:
    if measures is None:
        return
    for vector in range(VECTORS):
        assemble(sums, totals, vector, room.table, vector * WIDTH)
    if measures.gaussian:
        set_gaussian_entropies(room.table, shape, measures)
    else:
        set_entropies(room.table, shape, measures)
    measure(room.table, ranking, shape, measures)
    for vector in range(VECTORS):
        reached = 0
        for lane in range(WIDTH):
            reached |= (measures.values[vector * WIDTH + lane] >= least or least == -np.inf) << lane
        room.wanted[vector] = room.eligible[vector] & reached


@inline
def _collect(
    sums: Array, totals: Array, label: tuple[int, int, int], count: int, limit: int, wanted: Array,
    table: Array, out: Candidates,
) -> int:  # fmt: skip
    """Append the wanted sets to the output; return its new length, or -1 if it passes the limit."""
    layer, prefix, origin = label
    for vector in range(VECTORS):
        if not wanted[vector]:
            continue
        assemble(sums, totals, vector, table, 0)
        for lane in range(WIDTH):
            if (wanted[vector] >> lane) & 1:
                if count == limit:
                    return -1
                out.labels[count, 0], out.labels[count, 1] = layer, prefix
                out.labels[count, 2] = origin + vector * WIDTH + lane
                out.values[count] = out.measured[vector * WIDTH + lane]
                for cell in range(len(table)):
                    out.tables[count, cell, 0] = table[cell, 0, lane]
                    out.tables[count, cell, 1] = table[cell, 1, lane]
                count += 1
    return count


@inline
def _enrol_batch(tile: Tile, first: int, n_levels: int, layers: Layers, rosters: Rosters) -> tuple[int, int]:
    """As many prefixes as fit. Returns their number, and the least last variant of their sets."""
    slot, least = 0, 1 << 62
    while first + slot < len(tile.prefixes) and has_room(slot, rosters):
        index = first + slot
        assign_cells(
            tile.levels, tile.rows[index], n_levels, rosters.cells[slot & 1][: layers.kinds.shape[1]]
        )
        enrol(tile.afresh[index] or not slot, tile.skipped[index], slot, layers, rosters)
        slot, least = slot + 1, smaller(least, _after(tile.prefixes[index]))
    return slot, least


@inline
def _after(prefix: Array) -> int:
    return prefix[-1] + 1 if len(prefix) else 0


@kernel
def _count_ahead(planes: Array, used: Array, n_slots: int, low: int, weights: Array, room: Room) -> None:
    """The margins; and the changes, for all of which one piece of one plane stays in cache."""
    rosters, everyone, changes = room.rosters, room.everyone, room.changes[:n_slots]
    clear(room.margins)
    clear(changes)
    for piece in range(rosters.starts.shape[1]):
        for plane in range(PLANES):
            if used[plane]:
                tally(planes, plane, everyone.rows, everyone.starts[0, piece], weights, low, room.margins)
                for slot in range(len(changes)):
                    tally(
                        planes, plane, rosters.rows, rosters.starts[slot, piece], weights, low, changes[slot]
                    )


@inline
def _advance(
    planes: Array,
    used: Array,
    slot: int,
    low: int,
    weights: Array,
    rosters: Rosters,
    changes: Array,
    sums: Array,
) -> None:
    """Bring the sums from the prefix before to this one, but for the skipped cell."""
    if len(changes):
        add(sums, changes[slot], sums)
        return
    for plane in range(PLANES):
        if used[plane]:
            tally(planes, plane, rosters.rows, rosters.starts[slot, 0], weights, low, sums)


@kernel
def screen(
    tile: Tile, stripe: Stripe, layers: Layers, thresholds: Array, shape: Layout, rules: Rules, room: Room,
    measures: MeasureRoom | None,
) -> tuple[int, int]:  # fmt: skip
    """Write the candidates into `room`. Return their number (-1 if too many) and the sets tried."""
    rosters, limit = room.rosters, SOFT_LIMIT if len(tile.prefixes) > 1 else len(room.out.labels)
    enrol(True, -1, 0, layers, room.everyone)
    count = tried = first = 0
    while first < len(tile.prefixes):
        n_slots, least = _enrol_batch(tile, first, shape.n_levels, layers, rosters)
        for block in range(len(stripe.planes)):
            planes, used = stripe.planes[block], stripe.used[block]
            origin = stripe.stop - (len(stripe.planes) - block) * BLOCK
            if origin + BLOCK <= least:
                continue
            # Measures are taken of whole blocks, so they need every count.
            counted = larger(least - origin, 0) // QUARTER * QUARTER if measures is None else 0
            _count_ahead(planes, used, n_slots, counted, layers.weights, room)
            for slot in range(n_slots):
                index = first + slot
                if tile.afresh[index] or not slot:
                    clear(room.sums)
                _advance(planes, used, slot, counted, layers.weights, rosters, room.changes, room.sums)
                low = larger(larger(_after(tile.prefixes[index]), stripe.start) - origin, 0)
                for layer in range(len(layers.kinds)):
                    sums, totals = room.sums[layer], rosters.totals[slot, layer]
                    complete(room.margins[layer], used, tile.skipped[index], counted, sums)
                    if low >= BLOCK:
                        continue
                    if layer:
                        add(room.sums[0], sums, room.whole)
                        for cell in range(len(totals)):
                            for channel in range(totals.shape[1]):
                                room.totals[cell, channel] = (
                                    rosters.totals[slot, 0, cell, channel] + totals[cell, channel]
                                )
                        sums, totals = room.whole, room.totals
                    else:
                        tried += _mark_eligible(tile.prefixes[index], origin, low, rules, room.eligible)
                        if rules.max_r2 < 1:
                            tried -= _strike_in_ld(sums, totals, shape, rules.max_r2, room, measures)
                    if thresholds[layer, 0] == np.inf:
                        continue
                    if rules.ranking >= 0:
                        _mark_by_measure(
                            sums, totals, rules.ranking, thresholds[layer, 0], shape, room, measures
                        )
                    else:
                        copy(room.eligible, room.wanted)
                        sift(sums, totals, shape, thresholds[layer], room.bounds, room.wanted)
                        mark_possible(sums, totals, shape.lines, room.bounds, room.wanted)
                    count = _collect(
                        sums,
                        totals,
                        (layer, index, origin),
                        count,
                        limit,
                        room.wanted,
                        room.bounds.table,
                        room.out,
                    )
                    if count < 0:
                        return -1, 0
        first += n_slots
    return count, tried
