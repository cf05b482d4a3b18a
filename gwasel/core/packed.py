"""Products of vectors with hard calls that stay packed, two bits each."""

from collections.abc import Iterable
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array, Reader, aligned_zeros, batches
from gwasel.core.elementary import single, smaller
from gwasel.core.jit import inline, kernel, summing_kernel
from gwasel.core.lanes import WIDTH, floats, lane_sum, load, store, to_floats

_VALUES_HELD = 1 << 24
_CALLS_IN_WORD = 16
_TABLES, _TABLE = 8, 278  # for the bytes of a long word; each padded, so that they share the cache evenly
_FEW_VECTORS, _FEW_VARIANTS = 2, 48  # for which tables do not pay
_UNSHIFTED = (0.25 ** (np.arange(_CALLS_IN_WORD) % 8)).astype(np.float32)[:, None]


class Filled(NamedTuple):
    """The missing calls of some variants, and the copies of A1 that they are given."""

    starts: Array  # [variant] -> its part of the other two
    samples: Array
    values: Array


@kernel
def _count_minor(codes: Array, is_major: Array, out: Array) -> None:
    """From a bed's codes to copies of the rarer allele, with 0 for a missing call."""
    low_bits = np.uint32(0x55555555)
    for variant in range(len(codes)):
        row, target = codes[variant], out[variant]
        flip = np.uint32(0) if is_major[variant] else low_bits
        for i in range(len(row)):
            low, high = row[i] & low_bits, (row[i] >> np.uint32(1)) & low_bits
            target[i] = (high & ~low) | (((low ^ flip) & (high ^ flip)) << np.uint32(1))


@kernel
def _products(words: Array, vectors: Array, bits: int, out: Array) -> None:
    """A call is masked and not shifted, so `vectors` come divided by its place value."""
    count, length = words.shape
    for first in range(0, count, 4):
        i, j, k = smaller(first + 1, count - 1), smaller(first + 2, count - 1), smaller(first + 3, count - 1)
        for vector in range(len(vectors)):
            a, b, c, d = floats(0), floats(0), floats(0), floats(0)
            at = vector * length * _CALLS_IN_WORD
            for word in range(0, length, WIDTH):
                e, f = load(words, first * length + word), load(words, i * length + word)
                g, h = load(words, j * length + word), load(words, k * length + word)
                for _ in range(2):
                    for call in range(8):
                        x, mask = load(vectors, at), bits << 2 * call
                        a, b = a + to_floats(e & mask) * x, b + to_floats(f & mask) * x
                        c, d = c + to_floats(g & mask) * x, d + to_floats(h & mask) * x
                        at += WIDTH
                    e, f, g, h = e >> 16, f >> 16, g >> 16, h >> 16
            out[first, vector], out[i, vector] = lane_sum(a), lane_sum(b)
            out[j, vector], out[k, vector] = lane_sum(c), lane_sum(d)


@inline
def _tabulate(vectors: Array, at: int, bits: int, tables: Array) -> None:
    """[byte of a long word, its value] -> its four calls' products with a group of vectors."""
    for byte in range(_TABLES):
        first = at + 4 * byte * WIDTH
        w, x = load(vectors, first), load(vectors, first + WIDTH)
        y, z = load(vectors, first + 2 * WIDTH), load(vectors, first + 3 * WIDTH)
        for a in range(3):
            for b in range(3):
                low = w * single(a & bits) + x * single(b & bits)
                for c in range(3):
                    for d in range(3):
                        entry = byte * _TABLE + a + 4 * b + 16 * c + 64 * d
                        store(tables, entry * WIDTH, low + y * single(c & bits) + z * single(d & bits))


@kernel
def _looked_up(words: Array, vectors: Array, bits: int, filled: Filled, tables: Array, out: Array) -> None:
    """`words` are [long word, variant], `vectors` [group, sample, lane] and `out` [group, variant, lane]."""
    for group in range(len(vectors)):
        own, sums = vectors[group], out[group]
        for variant in range(len(sums)):
            total = floats(0)
            for at in range(filled.starts[variant], filled.starts[variant + 1]):
                total = total + load(own, filled.samples[at] * WIDTH) * filled.values[at]
            store(sums, variant * WIDTH, total)
        for word in range(len(words)):
            _tabulate(own, word * 4 * _TABLES * WIDTH, bits, tables)
            column = words[word]
            for variant in range(len(sums)):
                calls, even, odd = column[variant], load(sums, variant * WIDTH), floats(0)
                for byte in range(0, _TABLES, 2):
                    even = even + load(tables, (byte * _TABLE + (calls >> 8 * byte & 255)) * WIDTH)
                    odd = odd + load(tables, ((byte + 1) * _TABLE + (calls >> 8 * byte + 8 & 255)) * WIDTH)
                store(sums, variant * WIDTH, even + odd)


@summing_kernel
def _add_filled(starts: Array, samples: Array, values: Array, by_sample: Array, out: Array) -> None:
    for variant in range(len(out)):
        target = out[variant]
        if len(target) == 1:
            total = np.float32(0)
            for at in range(starts[variant], starts[variant + 1]):
                total += values[at] * by_sample[samples[at], 0]
            target[0] += total
            continue
        for at in range(starts[variant], starts[variant + 1]):
            source, value = by_sample[samples[at]], values[at]
            for vector in range(len(target)):
                target[vector] += value * source[vector]


class Probes:
    """Vectors over the samples, as [vector, sample], laid out once for many products."""

    def __init__(self, vectors: Array) -> None:
        self.vectors = vectors.astype(np.float32, copy=False)

    def __len__(self) -> int:
        return len(self.vectors)

    @cached_property
    def sums(self) -> Array:
        return self.vectors.sum(axis=1, dtype=np.float64).astype(np.float32)

    @cached_property
    def by_sample(self) -> Array:
        return np.ascontiguousarray(self.vectors.T)

    @cached_property
    def grouped(self) -> Array:
        """[group, sample, lane]."""
        count, n = self.vectors.shape
        out = aligned_zeros((-(-count // WIDTH), n + -n % (WIDTH * _CALLS_IN_WORD), WIDTH), np.float32)
        for group, some in zip(out, batches(self.vectors, WIDTH), strict=True):
            group[:n, : len(some)] = some.T
        return out

    @cached_property
    def arranged(self) -> Array:
        n = len(self.by_sample)
        padded = np.zeros((n + -n % (WIDTH * _CALLS_IN_WORD), len(self)), np.float32)  # np.pad is slow
        padded[:n] = self.by_sample
        by_call = padded.reshape(-1, WIDTH, _CALLS_IN_WORD, len(self)).transpose(3, 0, 2, 1)
        out = np.multiply(by_call, _UNSHIFTED, out=aligned_zeros(by_call.shape, np.float32))
        return out.reshape(len(self), -1)


class Packed:
    """Some variants' columns, centred, for A1."""

    def __init__(self, rows: Array, filled: Filled, counts: Array, n_samples: int) -> None:
        """`rows` are a bed's, and `counts` the copies of A1 in their calls."""
        gaps = np.diff(filled.starts)
        is_major = counts > n_samples - gaps
        codes = rows.view(np.uint32)
        self._words = aligned_zeros((len(rows), -(-n_samples // (WIDTH * 16)) * WIDTH), np.uint32)
        _count_minor(codes, is_major, self._words)
        values = np.where(is_major.repeat(gaps), 2 - filled.values, filled.values)
        self._filled = filled._replace(values=values)
        totals = np.zeros((len(rows), 1), np.float32)
        _add_filled(*self._filled, np.ones((n_samples, 1), np.float32), totals)
        minor = np.where(is_major, 2 * (n_samples - gaps) - counts, counts)
        self._means = ((minor[:, None] + totals) / n_samples).astype(np.float32)
        self._signs = np.where(is_major, -1, 1).astype(np.float32)[:, None]

    def coded(self, are_flipped: Array, thresholds: Array, n_samples: int) -> Packed | None:
        """The rarer allele's count, or where a threshold is 1 or 2, whether it has so many copies.

        A missing call takes the regression of that on the count. None if the flips are not to that allele.
        """
        if (are_flipped != (self._signs[:, 0] < 0)).any():
            return None
        out, gaps, low = copy(self), np.diff(self._filled.starts), np.uint32(0x55555555)
        ones, twos = self._words & low, self._words >> 1 & low
        out._words = aligned_zeros(self._words.shape, np.uint32)
        out._words[:] = np.choose(thresholds[:, None], [self._words, ones | twos, twos])
        n, (n1, n2) = n_samples - gaps, (np.bitwise_count(each).sum(1, dtype=float) for each in (ones, twos))
        total, squares = n1 + 2 * n2, n1 + 4 * n2
        marked, products = (
            np.choose(thresholds, v) for v in ([total, n1 + n2, n2], [squares, total, 2 * n2])
        )
        slopes = (n * products - total * marked) / np.maximum(n * squares - total**2, 1e-9)
        slopes[thresholds == 0] = 1
        values = ((marked - slopes * total) / n).repeat(gaps) + slopes.repeat(gaps) * self._filled.values
        sums = marked + np.bincount(np.arange(len(gaps)).repeat(gaps), values, len(gaps))
        out._filled = self._filled._replace(values=values.astype(np.float32))
        out._means, out._signs = (sums[:, None] / n_samples).astype(np.float32), np.abs(self._signs)
        return out

    def part(self, rows: slice) -> Packed:
        """Some consecutive variants, which share these calls."""
        part = copy(self)
        part._words, part._means, part._signs = self._words[rows], self._means[rows], self._signs[rows]
        vars(part).pop("_by_word", None)
        part._filled = self._filled._replace(starts=self._filled.starts[rows.start : rows.stop + 1])
        return part

    @cached_property
    def _by_word(self) -> Array:
        return np.ascontiguousarray(self._words.view(np.int64).T)

    def _sums(self, probes: Probes, bits: int, values: Array) -> Array:
        if len(probes) > _FEW_VECTORS and len(self._words) > _FEW_VARIANTS:
            out = aligned_zeros((len(probes.grouped), len(self._words), WIDTH), np.float32)
            tables = aligned_zeros((_TABLES * _TABLE, WIDTH), np.float32)
            _looked_up(self._by_word, probes.grouped, bits, self._filled._replace(values=values), tables, out)
            return out.transpose(1, 0, 2).reshape(len(self._words), -1)[:, : len(probes)]
        out = np.empty((len(self._words), len(probes)), np.float32)
        _products(self._words, probes.arranged, bits, out)
        _add_filled(self._filled.starts, self._filled.samples, values, probes.by_sample, out)
        return out

    def products(self, probes: Probes) -> Array:
        """[variant, vector]."""
        return (self._sums(probes, 3, self._filled.values) - self._means * probes.sums) * self._signs

    def squares(self, weights: Probes) -> Array:
        """[variant, vector] -> Σ weight · x². A count's square is itself, and its high bit again."""
        values, means = self._filled.values, self._means.astype(np.float64)
        firsts = self._sums(weights, 3, values)
        return (
            firsts * (1 - 2 * means) + self._sums(weights, 2, values * (values - 1)) + means**2 * weights.sums
        )


class Decoded:
    """The same products of any centred columns, which are read a piece at a time."""

    def __init__(self, columns: Reader, indices: Array, n_samples: int) -> None:
        self._columns, self._pieces = columns, list(batches(indices, max(_VALUES_HELD // n_samples, 16)))
        self._held = columns(indices) if len(self._pieces) == 1 else None

    def _read(self) -> Iterable[Array]:
        return map(self._columns, self._pieces) if self._held is None else [self._held]

    def products(self, probes: Probes) -> Array:
        return np.vstack([columns @ probes.vectors.T for columns in self._read()])

    def squares(self, weights: Probes) -> Array:
        return np.vstack([np.square(columns) @ weights.vectors.T for columns in self._read()])


type Stretch = Packed | Decoded
