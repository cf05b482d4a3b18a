"""K = AᵀA over all samples, for standardised columns A, up to terms that an intercept absorbs."""

import numpy as np

from gwasel.core.arrays import Array, aligned_zeros, batches
from gwasel.core.elementary import popcount
from gwasel.core.genotypes import Genotypes, a1_frequency
from gwasel.core.jit import kernel
from gwasel.core.job import Workers
from gwasel.null.genome import Genome

BY_BITS_FROM = 40_000
"""From so many variants, calls are compared as bits. Sorted by frequency, a run has nearly one scale."""

_RUNS, _LONGEST_RUN = 48, 8192
_TILE = 12  # samples whose bits stay in the nearest cache
_LABEL = "Finding the samples' relatedness"


@kernel
def _spread_bits(calls: Array, word: int, some: Array, both: Array, planes: Array) -> None:
    """Up to 64 variants become one word of each sample, in planes for at least one copy and for two."""
    for bit in range(len(calls)):
        row, shift = calls[bit], np.uint64(bit)
        for i in range(len(some)):
            some[i] |= np.uint64(row[i] > 0) << shift
            both[i] |= np.uint64(row[i] > 1) << shift
    for i in range(len(some)):
        planes[i, 0, word] = some[i]
        planes[i, 1, word] = both[i]
        some[i] = 0
        both[i] = 0


@kernel
def _subtract_distances(planes: Array, first: int, stop: int, weight: float, out: Array) -> None:
    """From some rows of the lower triangle. Calls that differ in both planes differ by 2, which counts 4."""
    for tile in range(first, stop, _TILE):
        for k in range(min(tile + _TILE, stop)):
            a, b = planes[k, 0], planes[k, 1]
            for i in range(tile, min(tile + _TILE, stop)):
                c, d, ones, twos = planes[i, 0], planes[i, 1], 0, 0
                for word in range(len(a)):
                    low, high = a[word] ^ c[word], b[word] ^ d[word]
                    ones += popcount(low ^ high)
                    twos += popcount(low & high)
                out[i, k] -= np.float32(weight * (ones + 4 * twos))


def by_bits(genome: Genome, genotypes: Genotypes, counts: Array, workers: Workers) -> Array:
    """A product is minus half a squared distance, plus terms of each sample. Missing calls are modal."""
    n, means = genome.n_samples, 2 * a1_frequency(counts)
    weights = genome.scales(((np.arange(3) - means[:, None]) ** 2 * counts).sum(axis=1) / n) ** 2
    recodings = np.array([[0, 1, 2, call] for call in range(3)])
    usual = np.rint(means).astype(np.uint8)
    length = min(-(-len(means) // (_RUNS * 512)) * 512, _LONGEST_RUN)
    out, (some, both) = np.zeros((n, n), np.float32), np.zeros((2, n), np.uint64)
    bands = list(batches(np.arange(n), 16 * _TILE))
    for run in batches(np.argsort(weights, kind="stable"), length):
        planes = aligned_zeros((n, 2, length // 64), np.uint64)
        weight = float(weights[run].mean() / 2)
        for word, variants in enumerate(batches(np.sort(run), 64)):
            _spread_bits(genotypes.calls(variants, recodings, usual[variants]), word, some, both, planes)

        def subtract(band: Array, planes: Array = planes, weight: float = weight) -> None:
            _subtract_distances(planes, band[0], band[-1] + 1, weight, out)

        list(workers.map(subtract, bands, _LABEL))
    for band in bands:
        rows, stop = slice(band[0], band[-1] + 1), band[-1] + 1
        out[rows, rows] = np.tril(out[rows, rows]) + np.tril(out[rows, rows], -1).T
        out[rows, stop:] = out[stop:, rows].T
    centres = out.mean(axis=1, dtype=np.float64)
    centres = (centres - centres.mean() / 2).astype(np.float32)
    out -= centres
    out -= centres[:, None]
    return out


def by_products(genome: Genome, workers: Workers) -> Array:
    def standardised(piece: Array) -> Array:
        columns = genome.columns(piece)
        return np.multiply(columns, genome.scales_of(columns)[:, None], out=columns)

    out = np.zeros((genome.n_samples,) * 2, np.float32)
    for columns in workers.map(standardised, genome.pieces(2048), _LABEL):
        out += columns.T @ columns
    return out


def similarity(genome: Genome, workers: Workers) -> Array:
    if genome.calls and len(genome) >= BY_BITS_FROM:
        return by_bits(genome, *genome.calls, workers)
    return by_products(genome, workers)
