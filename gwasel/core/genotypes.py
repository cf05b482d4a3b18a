"""Hard calls, kept packed as in a PLINK bed: four to a byte, a row for each variant."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gwasel.core.arrays import Array, Reader, batches
from gwasel.core.elementary import popcount
from gwasel.core.jit import as_int, kernel
from gwasel.core.job import Workers

MISSING = 3
"""An unpacked call is its number of A1 copies, or this."""

LOW_BITS = np.uint64(0x5555555555555555)
ONE_BIT = np.uint64(1)

_CALL_OF_CODE = np.array([2, MISSING, 1, 0], np.uint8)
_CODES_OF_BYTE = (np.arange(256)[:, None] >> np.arange(0, 8, 2)) & 3
CALLS_OF_BYTE = np.ascontiguousarray(_CALL_OF_CODE[_CODES_OF_BYTE])

_BLOCK_BYTES = 1 << 21


@kernel
def _pack(fours: Array, out: Array) -> None:
    for i in range(len(fours)):
        low = fours[i] & np.uint32(0x01010101)
        high = (fours[i] >> np.uint32(1)) & np.uint32(0x01010101)
        codes = np.uint32(
            (low ^ high ^ np.uint32(0x01010101)) | ((high ^ np.uint32(0x01010101)) << np.uint32(1))
        )
        out[i] = np.uint32(codes * np.uint32(0x01041040)) >> np.uint32(24)  # gathers four bit pairs


def pack(calls: Array) -> Array:
    """Bed rows for calls given as [variant, sample]; only a call's low two bits count."""
    variants, samples = calls.shape
    padded = np.full((variants, -(-samples // 4) * 4), 2, np.uint8)
    padded[:, :samples] = calls
    out = np.empty((variants, padded.shape[1] // 4), np.uint8)
    _pack(padded.view(np.uint32).ravel(), out.ravel())
    return out


def _squeeze_table() -> Array:
    """[which of a byte's four samples are kept, byte] -> their codes, moved together."""
    kept = (np.arange(16)[:, None] >> np.arange(4)) & 1
    shifts = 2 * (np.cumsum(kept, axis=1) - kept)
    return ((_CODES_OF_BYTE * kept[:, None]) << shifts[:, None]).sum(axis=2).astype(np.uint8)


_SQUEEZE = _squeeze_table()


@kernel
def _keep_samples(rows: Array, kept: Array, squeeze: Array, out: Array) -> None:
    for variant in range(len(rows)):
        row, target = rows[variant], out[variant]
        pending, bits, written = 0, 0, 0
        for i in range(len(kept)):
            pending |= as_int(squeeze[kept[i], row[i]]) << bits
            bits += 2 * popcount(np.uint64(kept[i]))
            if bits >= 32:
                target[written] = pending & 0xFFFFFFFF
                pending, bits, written = pending >> 32, bits - 32, written + 1
        if bits:
            target[written] = pending


@kernel
def _count_calls(words: Array, out: Array) -> None:
    for variant in range(len(words)):
        row = words[variant]
        low = high = both = 0
        for i in range(len(row)):
            first, second = row[i] & LOW_BITS, (row[i] >> ONE_BIT) & LOW_BITS
            low += popcount(first)
            high += popcount(second)
            both += popcount(first & second)
        out[variant, 0], out[variant, 1] = both, high - both
        out[variant, 2] = 32 * len(row) - low - high + both


@kernel
def _unpack(rows: Array, tables: Array, choice: Array, out: Array) -> None:
    for variant in range(len(rows)):
        row, table, target = rows[variant], tables[choice[variant]], out[variant]
        for i in range(len(row)):
            target[i] = table[row[i]]


@dataclass(frozen=True)
class Genotypes:
    """Some samples and variants of a bed, read on demand."""

    source: Reader  # of bed rows, whose padding bits may hold anything
    samples: Array  # a mask over the source's samples
    variants: Array  # rows of the source

    @staticmethod
    def of_calls(calls: Array) -> Genotypes:
        """Genotypes in memory, from calls as [variant, sample]."""
        everyone = np.ones(calls.shape[1], bool)
        return Genotypes(pack(calls).__getitem__, everyone, np.arange(len(calls)))

    @cached_property
    def n_samples(self) -> int:
        return int(self.samples.sum())

    @property
    def n_variants(self) -> int:
        return len(self.variants)

    @cached_property
    def _kept_in_byte(self) -> Array:
        padded = np.pad(self.samples, (0, -len(self.samples) % 4))
        return np.packbits(padded.reshape(-1, 4), axis=1, bitorder="little").ravel()

    def take(self, indices: Array) -> Genotypes:
        return replace(self, variants=self.variants[indices])

    def blocks(self) -> list[Array]:
        """All variants, in runs of a size fit to read at once."""
        size = max(4 * _BLOCK_BYTES // len(self.samples), 1)
        return list(batches(np.arange(self.n_variants), size))

    def read(self, indices: Array) -> Array:
        """Packed rows of the kept samples, padded with missing calls to whole 64-bit words."""
        rows, n = self.source(self.variants[indices]), self.n_samples
        out = np.empty((len(rows), -(-n // 32) * 8), np.uint8)
        if n == len(self.samples):
            out[:, : rows.shape[1]] = rows
        else:
            _keep_samples(rows, self._kept_in_byte, _SQUEEZE, out.view(np.uint32))
        if n % 32:
            real = np.uint64((1 << 2 * (n % 32)) - 1)
            last = out.view(np.uint64)[:, -1]
            last[:] = (last & real) | (LOW_BITS & ~real)
        return out

    def calls(self, indices: Array, recodings: Array | None = None, choice: Array | None = None) -> Array:
        """Unpacked calls as [variant, padded sample], each variant through its choice of map."""
        rows = self.read(indices)
        tables = CALLS_OF_BYTE[None] if recodings is None else recodings[:, CALLS_OF_BYTE]
        words = np.ascontiguousarray(tables, np.uint8).view(np.uint32).reshape(-1, 256)
        out = np.empty(rows.shape, np.uint32)
        _unpack(rows, words, np.zeros(len(rows), np.uint8) if choice is None else choice, out)
        return out.view(np.uint8)

    def counts(self, workers: Workers) -> Array:
        """[variant, copies of A1] -> the number of samples."""

        def count(block: Array) -> Array:
            out = np.empty((len(block), 3), np.int32)
            _count_calls(self.read(block).view(np.uint64), out)
            return out

        return np.concatenate(list(workers.map(count, self.blocks(), "Counting alleles")))


def a1_frequency(counts: Array) -> Array:
    """The frequency of A1 among the calls; 0 where there are none."""
    return (counts[:, 1] + 2.0 * counts[:, 2]) / np.maximum(2 * counts.sum(axis=1), 1)
