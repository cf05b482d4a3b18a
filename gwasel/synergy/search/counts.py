"""Genotype tables of one prefix against a whole block of last variants.

Adding the bit planes of a list's samples, with carry-save adders, counts them for every variant of the block
at once. Sums are [cell of the prefix, plane, channel, variant].
"""

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.elementary import smaller
from gwasel.core.jit import as_int, inline, kernel
from gwasel.core.lanes import WIDTH, Lanes, floats, full_adder, load, store, to_floats, words
from gwasel.synergy.planes import BLOCK, PLANES
from gwasel.synergy.search.rosters import ROWS_PER_STEP

_ROWS_PER_FLUSH = 240  # whose count fits in eight bits
_BITS = np.where(np.arange(256)[:, None] >> np.arange(8) & 1, 0xFFFFFFFF, 0).astype(np.uint32)
_SCALES = (256.0 ** -np.arange(4)).astype(np.float32)

QUARTER = BLOCK // 4
"""Quarters of a block that hold no wanted set are left out of the sums."""

Counter = tuple[Lanes, ...]
"""Eight vectors, each with one bit of every variant's count."""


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
def _add_rows(plane: Array, rows: Array, start: int, stop: int, counter: Counter) -> Counter:
    b0, b1, b2, b3, b4, b5, b6, b7 = counter
    for at in range(start, stop, 2 * ROWS_PER_STEP):
        first, b0, b1 = _add_four(plane, rows, at, b0, b1)
        second, b0, b1 = _add_four(plane, rows, at + 4, b0, b1)
        early, b2 = full_adder(b2, first, second)
        late = words(0)
        if at + ROWS_PER_STEP < stop:
            first, b0, b1 = _add_four(plane, rows, at + 8, b0, b1)
            second, b0, b1 = _add_four(plane, rows, at + 12, b0, b1)
            late, b2 = full_adder(b2, first, second)
        carry, b3 = full_adder(b3, early, late)
        carry, b4 = b4 & carry, b4 ^ carry
        carry, b5 = b5 & carry, b5 ^ carry
        carry, b6 = b6 & carry, b6 ^ carry
        b7 = b7 ^ carry
    return b0, b1, b2, b3, b4, b5, b6, b7


@inline
def _counting_from(n: int) -> Counter:
    bits = _BITS[np.uint8(n)]
    low = words(bits[0]), words(bits[1]), words(bits[2]), words(bits[3])
    return low + (words(bits[4]), words(bits[5]), words(bits[6]), words(bits[7]))  # noqa: RUF005


@inline
def _complement(counter: Counter) -> Counter:
    (b0, b1, b2, b3, b4, b5, b6, b7), ones = counter, words(-1)
    return b0 ^ ones, b1 ^ ones, b2 ^ ones, b3 ^ ones, b4 ^ ones, b5 ^ ones, b6 ^ ones, b7 ^ ones


@inline
def _as_bytes(counter: Counter) -> tuple[Lanes, ...]:
    """Byte q of the t-th vector returned is the count at bit 8q + t; less 128, if q is 3."""
    b0, b1, b2, b3, b4, b5, b6, b7 = counter
    b7 = b7 ^ 0xFF000000
    (b0, b1), (b2, b3) = _exchange(b0, b1, 1, 0x55555555), _exchange(b2, b3, 1, 0x55555555)
    (b4, b5), (b6, b7) = _exchange(b4, b5, 1, 0x55555555), _exchange(b6, b7, 1, 0x55555555)
    (b0, b2), (b1, b3) = _exchange(b0, b2, 2, 0x33333333), _exchange(b1, b3, 2, 0x33333333)
    (b4, b6), (b5, b7) = _exchange(b4, b6, 2, 0x33333333), _exchange(b5, b7, 2, 0x33333333)
    (b0, b4), (b1, b5) = _exchange(b0, b4, 4, 0x0F0F0F0F), _exchange(b1, b5, 4, 0x0F0F0F0F)
    (b2, b6), (b3, b7) = _exchange(b2, b6, 4, 0x0F0F0F0F), _exchange(b3, b7, 4, 0x0F0F0F0F)
    return b0, b1, b2, b3, b4, b5, b6, b7


@inline
def _flush(counts: tuple[Lanes, ...], bias: int, weights: Array, out: Array, origin: int, low: int) -> None:
    """Bytes are converted where they lie, and the weights scaled to match. The top one is signed."""
    for q in range(4):
        if q * QUARTER < low:
            continue
        mask, zero = words(0xFF << 8 * q), floats((bias - 128 * (q == 3)) << 8 * q)
        for channel in range(len(weights)):
            if weights[channel] != 0:
                weight, first = floats(weights[channel] * _SCALES[q]), origin + channel * BLOCK + q * QUARTER
                for t in range(8):
                    at = first + t * WIDTH
                    store(out, at, load(out, at) + (to_floats(counts[t] & mask) - zero) * weight)


@inline
def _move(
    bits: Array, rows: Array, starts: Array, weights: Array, sums: Array, origin: int, low: int
) -> None:
    """Add one list's rows to some sums, and subtract the next's."""
    joining, leaving, stop = as_int(starts[0]), as_int(starts[1]), as_int(starts[2])
    while joining < starts[1] or leaving < stop:
        # To subtract is to add to the complement. Starting from `gone` keeps a count positive.
        gone, counter = smaller(stop - leaving, _ROWS_PER_FLUSH), _counting_from(0)
        if gone:
            counter = _complement(_add_rows(bits, rows, leaving, leaving + gone, _counting_from(255 - gone)))
        come = smaller(starts[1] - joining, _ROWS_PER_FLUSH - gone)
        _flush(
            _as_bytes(_add_rows(bits, rows, joining, joining + come, counter)),
            gone,
            weights,
            sums,
            origin,
            low,
        )
        joining, leaving = joining + come, leaving + gone


@kernel
def tally(
    planes: Array, plane: int, rows: Array, starts: Array, weights: Array, low: int, sums: Array
) -> None:
    """Move the samples of starts[layer] into and out of one plane of sums[layer], from variant `low` on."""
    n_layers, n_groups, channels = weights.shape
    for layer in range(n_layers):
        for cell in range(sums.shape[1]):
            origin = (cell * PLANES + plane) * channels * BLOCK
            for group in range(n_groups):
                lists = starts[layer][2 * (cell * (n_groups + 1) + group) :]
                _move(planes[plane], rows, lists, weights[layer, group], sums[layer], origin, low)


@kernel
def clear(sums: Array) -> None:
    for at in range(0, sums.size, WIDTH):
        store(sums, at, floats(0))


@kernel
def add(left: Array, right: Array, out: Array) -> None:
    for at in range(0, out.size, WIDTH):
        store(out, at, load(left, at) + load(right, at))


@kernel
def complete(margins: Array, used: Array, skipped: int, low: int, sums: Array) -> None:
    """Give the skipped cell what the others leave of the margins."""
    n_cells, _, channels, _ = sums.shape
    step = PLANES * channels * BLOCK
    for row in range(PLANES * channels):
        if not used[row // channels]:
            continue
        for at in range(row * BLOCK + low, (row + 1) * BLOCK, 4 * WIDTH):
            a, b = load(margins, at), load(margins, at + WIDTH)
            c, d = load(margins, at + 2 * WIDTH), load(margins, at + 3 * WIDTH)
            for cell in range(n_cells):
                if cell != skipped:
                    source = cell * step + at
                    a, b = a - load(sums, source), b - load(sums, source + WIDTH)
                    c, d = c - load(sums, source + 2 * WIDTH), d - load(sums, source + 3 * WIDTH)
            for place, rest in enumerate((a, b, c, d)):
                store(sums, skipped * step + at + place * WIDTH, rest)


@inline
def by_level(sums: Array, span: int, at: int, total: float) -> tuple[Lanes, Lanes, Lanes]:
    """One channel of a prefix's cell, at each level of the last variant."""
    first, second = load(sums, at), load(sums, span + at)
    return floats(total) - load(sums, 2 * span + at) - first - second, first, second


@kernel
def assemble(sums: Array, totals: Array, vector: int, table: Array, lane: int) -> None:
    """Put one vector of sets in table[cell of the whole set, channel], from that lane on."""
    n_cells, channels = totals.shape
    n_levels, span = (3 if len(table) > 2 * (n_cells - 1) else 2), channels * BLOCK
    step = channels * table.shape[2]
    for cell in range(n_cells - 1):
        for channel in range(channels):
            at = cell * PLANES * span + channel * BLOCK + vector * WIDTH
            parts = by_level(sums, span, at, totals[cell, channel])
            target = cell * n_levels * step + channel * table.shape[2] + lane
            store(table, target, parts[0])
            store(table, target + step, parts[1])
            if n_levels == 3:
                store(table, target + 2 * step, parts[2])
