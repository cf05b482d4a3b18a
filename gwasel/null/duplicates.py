"""Finds samples that are genetically an earlier one again, in time that grows as their number does."""

import numpy as np

from gwasel.core.arrays import Array, Reader, batches

_BANDS, _BAND = 24, 24  # two samples are compared if they agree on every variant of some band
_IDENTICAL = 0.05  # of the usual squared distance; siblings are at a half
_NEAREST, _MOST_COPIES = 0.4, 12


def duplicates(columns: Reader, variants: Array) -> Array:
    """Among the variants of one locus many samples are alike by chance, and then none is taken for one."""
    if len(variants) < 4 * _BAND:
        return np.empty(0, np.int64)
    spread = variants[np.unique(np.linspace(0, len(variants) - 1, 2 * _BANDS * _BAND).astype(int))]
    pieces = (columns(piece) for piece in batches(spread, 16))
    calls = np.vstack(
        [
            np.rint(
                2 * (x - x.min(axis=1, keepdims=True)) / (np.ptp(x, axis=1, keepdims=True) + 1e-30)
            ).astype(np.int8)
            for x in pieces
        ]
    )
    rng, n = np.random.default_rng(0), calls.shape[1]
    varied = np.argsort([-row.var() for row in calls], kind="stable")[: max(len(calls) // 2, 4 * _BAND)]
    calls = calls[rng.permutation(varied)]

    def distances(pairs: Array) -> Array:
        found = [
            np.square(calls[:, a] - calls[:, b]).sum(axis=0)
            for a, b in (some.T for some in batches(pairs, 4096))
        ]
        return np.concatenate([np.empty(0), *found])

    first = rng.integers(n, size=2000)
    usual = distances(np.column_stack([first, (first + rng.integers(1, n, len(first))) % n]))
    if not np.quantile(usual, 0.02) > _NEAREST * usual.mean():
        return np.empty(0, np.int64)
    originals = np.arange(n)
    for band in batches(calls, _BAND):
        keys = 3 ** np.arange(len(band)) @ band
        order = np.argsort(keys, kind="stable")
        pairs = np.column_stack([order[:-1], order[1:]])[np.diff(keys[order]) == 0]
        earlier, later = pairs[distances(pairs) < _IDENTICAL * usual.mean()].T
        originals[later] = np.minimum(originals[later], earlier)
    repeats = np.flatnonzero(originals < np.arange(n))
    for _ in range(_MOST_COPIES):
        originals = originals[originals]
    return repeats if np.bincount(originals).max() <= _MOST_COPIES else repeats[:0]
