import numpy as np
import pytest

from gwasel.core.fill import MIN_R2, MIN_SHARED, PARTNERS, WINDOW, fill_by_linkage, fill_by_mean
from gwasel.core.genotypes import MISSING, Genotypes, pack
from tests.helpers import WORKERS, bed_bytes, linked_genotypes


def as_calls(x):
    return np.nan_to_num(x.T, nan=MISSING).astype(np.uint8)


@pytest.mark.parametrize("n", [1, 3, 4, 31, 32, 33, 64, 130])
def test_any_subset_unpacks_to_its_calls_whatever_the_padding(n):
    rng = np.random.default_rng(n)
    x = linked_genotypes(rng, n, 9, missing=0.2)
    packed = bed_bytes(x)
    assert (pack(as_calls(x)) == packed).all()
    if n % 4:
        packed[:, -1] |= (rng.integers(256, size=9) << 2 * (n % 4)).astype(np.uint8)
    for kept in (np.ones(n, bool), (rng.random(n) < 0.6) | (np.arange(n) == 0)):
        genotypes = Genotypes(packed.__getitem__, kept, np.array([7, 0, 3]))
        calls = as_calls(x)[[7, 0, 3]][:, kept]
        assert (genotypes.calls(np.arange(3))[:, : kept.sum()] == calls).all()
        assert (genotypes.counts(WORKERS) == [[(row == k).sum() for k in range(3)] for row in calls]).all()


def slow_fill(x, chromosomes):
    filled = x.copy()
    for j in range(x.shape[1]):
        lines = []
        for k in range(max(j - WINDOW, 0), min(j + WINDOW + 1, x.shape[1])):
            both = ~np.isnan(x[:, j] + x[:, k])
            if k != j and chromosomes[k] == chromosomes[j] and both.sum() >= MIN_SHARED:
                lines.append(
                    (np.corrcoef(x[both, j], x[both, k])[0, 1] ** 2, k, np.polyfit(x[both, k], x[both, j], 1))
                )
        best = [line for line in sorted(lines, key=lambda line: -line[0]) if line[0] >= MIN_R2][:PARTNERS]
        for i in np.flatnonzero(np.isnan(x[:, j])):
            guesses = [np.polyval(line, x[i, k]).clip(0, 2) for _, k, line in best if not np.isnan(x[i, k])]
            filled[i, j] = guesses[0] if guesses else np.nanmean(x[:, j])
    return filled


def test_fills_match_their_definitions():
    x = linked_genotypes(np.random.default_rng(0), 301, 70, linkage=0.9, missing=0.2)
    genotypes = Genotypes.of_calls(as_calls(x))
    chromosomes = np.arange(70) // 60
    order = np.arange(70)[::-1]
    counts = genotypes.counts(WORKERS)
    by_mean = np.where(np.isnan(x), np.nanmean(x, 0), x)
    assert np.allclose(fill_by_mean(genotypes, counts).columns(order).T, by_mean[:, order], atol=1e-6)
    linked = fill_by_linkage(genotypes, counts, chromosomes, WORKERS).columns(order).T
    assert np.allclose(linked, slow_fill(x, chromosomes)[:, order], atol=1e-5)
    assert not np.allclose(linked, by_mean[:, order], atol=0.1)
