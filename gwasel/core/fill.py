"""Hard calls as predictors, with each missing call predicted from a linked neighbour."""

from dataclasses import dataclass

import numpy as np

from gwasel.core.arrays import Array, batches
from gwasel.core.elementary import popcount
from gwasel.core.genotypes import CALLS_OF_BYTE, LOW_BITS, MISSING, ONE_BIT, Genotypes, a1_frequency
from gwasel.core.jit import inline, kernel
from gwasel.core.job import Workers
from gwasel.core.packed import Filled, Packed
from gwasel.core.predictors import Predictors

WINDOW = 50  # variants on each side that count as nearby
PARTNERS = 4  # the best of them are tried in turn
MIN_R2 = 0.2
MIN_SHARED = 20  # samples called at both, below which a correlation is not trusted
# Among 1,024 samples, an r² of 0.2 is four standard errors above this one, even for an allele with 20 copies.
_GLIMPSED_WORDS, _GLIMPSED_R2, _GLIMPSED_SQUARES = 32, 0.01, 20.0

_DOSAGES_OF_BYTE = CALLS_OF_BYTE.astype(np.float32)


@inline
def _missing(word: np.uint64) -> np.uint64:
    return word & ~(word >> ONE_BIT) & LOW_BITS


@inline
def _planes(word: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The copies of A2 as a count of bits, and both bits of every called sample."""
    missing = _missing(word)
    called = ~(missing | (missing << ONE_BIT))
    return word & called, called


@inline
def _offer(lines: Array, steps: Array, r2: float, step: int, base: float, slope: float) -> None:
    """Insert a partner among a variant's best, which are kept in order of r²."""
    place = PARTNERS
    while place > 0 and lines[place - 1, 0] < np.float32(r2):
        place -= 1
        if place + 1 < PARTNERS:
            steps[place + 1] = steps[place]
            for field in range(3):
                lines[place + 1, field] = lines[place, field]
    if place < PARTNERS:
        steps[place] = step
        lines[place, 0] = r2
        lines[place, 1] = base
        lines[place, 2] = slope


@kernel
def _moments(left: Array, right: Array) -> tuple[float, float, float, float, float, float]:
    """Over the samples called at both: their number, the mean copies of A1, the squares and the product."""
    twice = sx = sy = doubles = sxy = 0
    for w in range(len(left)):
        (x, has_x), (y, has_y) = _planes(left[w]), _planes(right[w])
        x, y = x & has_y, y & has_x
        x2, y2 = x & LOW_BITS, y & LOW_BITS
        twice += popcount(has_x & has_y)
        sx += popcount(x)
        sy += popcount(y)
        doubles += popcount(x2) + (popcount(y2) << 32)
        crossed = (x2 & (y >> ONE_BIT)) | ((y2 << ONE_BIT) & x)
        sxy += popcount(x & y) + popcount(crossed)
    n = twice / 2
    var_x, var_y = sx + 2 * (doubles & 0xFFFFFFFF) - sx * sx / n, sy + 2 * (doubles >> 32) - sy * sy / n
    return n, 2 - sx / n, 2 - sy / n, var_x, var_y, sxy - sx * sy / n


@kernel
def _find_partners(
    words: Array, glimpse: Array, chromosomes: Array, incomplete: Array, lines: Array, steps: Array
) -> None:
    """Regress each variant on its neighbours, but for common ones that a `glimpse` of samples rules out."""
    for i in range(len(words)):
        for j in range(i + 1, min(i + 1 + WINDOW, len(words))):
            if chromosomes[i] != chromosomes[j] or not (incomplete[i] or incomplete[j]):
                continue
            if glimpse.shape[1]:
                _, _, _, var_x, var_y, covariance = _moments(glimpse[i], glimpse[j])
                if min(var_x, var_y) > _GLIMPSED_SQUARES and covariance**2 < _GLIMPSED_R2 * var_x * var_y:
                    continue
            n, mean_x, mean_y, var_x, var_y, covariance = _moments(words[i], words[j])
            r2 = covariance * covariance / (var_x * var_y)
            if n >= MIN_SHARED and min(var_x, var_y) > 1e-6 and r2 >= MIN_R2:
                on_y, on_x = covariance / var_y, covariance / var_x
                _offer(lines[i], steps[i], r2, j - i, mean_x - on_y * mean_y, on_y)
                _offer(lines[j], steps[j], r2, i - j, mean_y - on_x * mean_x, on_x)


@kernel
def _predict(
    rows: Array, places: Array, lines: Array, means: Array, n_samples: int, gapped: Array, out: Filled
) -> None:
    """`places` holds each variant's row, then its partners' rows (its own, if it has fewer)."""
    count = 0
    for variant in range(len(places)):
        words, n_gapped = rows[places[variant, 0]].view(np.uint64), 0
        for w in range((n_samples + 31) // 32):  # listed first, since a branch would be mispredicted
            gapped[n_gapped] = w
            n_gapped += _missing(words[w]) != 0
        first = count
        for w in gapped[:n_gapped]:
            missing = _missing(words[w])
            while missing:
                i = 32 * w + popcount(~missing & (missing - ONE_BIT)) // 2
                missing &= missing - ONE_BIT
                if i < n_samples:
                    out.samples[count], count = i, count + 1
        samples, values = out.samples[first:count], out.values[first:count]
        for at in range(len(samples)):
            i, value = samples[at], means[variant]
            for k in range(PARTNERS):
                call = CALLS_OF_BYTE[rows[places[variant, k + 1], i >> 2], i & 3]
                if call != MISSING:
                    value = min(max(lines[variant, k, 0] + lines[variant, k, 1] * call, 0.0), 2.0)
                    break
            values[at] = value
        out.starts[variant + 1] = count


@kernel
def _decode(rows: Array, places: Array, filled: Filled, out: Array) -> None:
    samples = out.shape[1]
    for variant in range(len(out)):
        row, target = rows[places[variant, 0]], out[variant]
        for i in range(samples // 4):
            four = _DOSAGES_OF_BYTE[row[i]]
            a, b, c, d = four[0], four[1], four[2], four[3]
            target[4 * i] = a
            target[4 * i + 1] = b
            target[4 * i + 2] = c
            target[4 * i + 3] = d
        for i in range(samples - samples % 4, samples):
            target[i] = _DOSAGES_OF_BYTE[row[i // 4], i % 4]
        for at in range(filled.starts[variant], filled.starts[variant + 1]):
            target[filled.samples[at]] = filled.values[at]


@dataclass
class FilledGenotypes(Predictors):
    """Copies of A1. A missing call takes a partner's prediction, or else the variant's mean."""

    genotypes: Genotypes
    counts: Array  # [variant, copies of A1] -> samples
    steps: Array  # [variant, partner] -> how far along the partner lies; 0 for none
    lines: Array  # [variant, partner] -> intercept and slope

    def __post_init__(self) -> None:
        self.n_samples = self.genotypes.n_samples
        self.n_variants = self.genotypes.n_variants
        self._means = 2 * a1_frequency(self.counts)
        self._gaps = self.n_samples - self.counts.sum(axis=1)

    def absent(self, indices: Array) -> Array:
        return self.genotypes.calls(indices)[:, : self.n_samples] == MISSING

    def _read(self, indices: Array, n_samples: int) -> tuple[Array, Array, Filled]:
        """Rows of the bed, the places among them of these variants and their partners, and the fill."""
        wanted = np.empty((len(indices), PARTNERS + 1), np.int64)
        wanted[:, 0], wanted[:, 1:] = indices, indices[:, None] + self.steps[indices]
        needed = (
            np.array(sorted(set(wanted[0].tolist()))) if len(indices) == 1 else np.unique(wanted, sorted=True)
        )
        rows, places = self.genotypes.read(needed), needed.searchsorted(wanted)
        room = self._gaps[indices].sum()
        filled = Filled(np.zeros(len(indices) + 1, np.int64), np.empty(room, np.uint32), np.empty(room, "f4"))
        if room:
            gapped = np.empty(rows.shape[1] // 8, np.int64)
            _predict(rows, places, self.lines[indices], self._means[indices], n_samples, gapped, filled)
        return rows, places, filled

    def columns(self, indices: Array) -> Array:
        return self.first_samples(indices, self.n_samples)

    def first_samples(self, indices: Array, count: int) -> Array:
        out = np.empty((len(indices), min(count, self.n_samples)), np.float32)
        _decode(*self._read(indices, out.shape[1]), out)
        return out

    def packed(self, indices: Array) -> Packed:
        rows, places, filled = self._read(indices, self.n_samples)
        first, last = places[0, 0], places[-1, 0]
        rows = rows[first : last + 1] if (np.diff(places[:, 0]) == 1).all() else rows[places[:, 0]]
        return Packed(rows, filled, self.counts[indices, 1] + 2 * self.counts[indices, 2], self.n_samples)


def fill_by_mean(genotypes: Genotypes, counts: Array) -> FilledGenotypes:
    shape = (genotypes.n_variants, PARTNERS)
    steps, lines = np.zeros(shape, np.int8), np.zeros((*shape, 2), np.float32)
    return FilledGenotypes(genotypes, counts, steps, lines)


def fill_by_linkage(
    genotypes: Genotypes, counts: Array, chromosomes: Array, workers: Workers
) -> FilledGenotypes:
    filled = fill_by_mean(genotypes, counts)
    incomplete = counts.sum(axis=1) < genotypes.n_samples

    def link(block: Array) -> None:
        near = np.arange(max(block[0] - WINDOW, 0), min(block[-1] + 1 + WINDOW, len(counts)))
        steps = np.zeros((len(near), PARTNERS), np.int8)
        lines = np.zeros((len(near), PARTNERS, 3), np.float32)
        words = genotypes.read(near).view(np.uint64)
        step = words.shape[1] // _GLIMPSED_WORDS
        glimpse = words[:, ::step][:, :_GLIMPSED_WORDS] if step >= 4 else words[:, :0]
        _find_partners(words, glimpse.copy(), chromosomes[near], incomplete[near], lines, steps)
        block = block[incomplete[block]]
        filled.steps[block] = steps[block - near[0]]
        filled.lines[block] = lines[block - near[0], :, 1:]

    size = max(len(genotypes.blocks()[0]), 8 * WINDOW)
    blocks = [block for block in batches(np.arange(len(counts)), size) if incomplete[block].any()]
    list(workers.map(link, blocks, "Finding linked variants"))
    return filled
