"""Fisher's exact test of the overlap between hits and reference sets, within classes of like items."""

from functools import reduce

import numpy as np

from gwasel.core.arrays import Array


def size_classes(sizes: Array) -> Array:
    """Genes whose numbers of variants are within a factor of √2 are about as likely to be hit by chance."""
    return np.unique(np.floor(2 * np.log2(sizes)), return_inverse=True)[1]


def _chances(size: int, hits: int, universe: int) -> Array:
    """Of each overlap from 0, by ratios of terms, which stay exact in a universe of 1e14."""
    least, most = max(0, size + hits - universe), min(size, hits)
    k = np.arange(least, most, dtype=float)
    ratios = (size - k) * (hits - k) / ((k + 1) * (float(universe - size - hits) + k + 1))
    logs = np.concatenate([[0.0], np.cumsum(np.log(ratios))])
    terms = np.exp(logs - logs.max())
    return np.pad(terms / terms.sum(), (least, 0))


def _upper_tail(overlap: int, sizes: Array, hits: Array, universe: Array) -> float:
    classes = np.column_stack([sizes, hits, universe])[(sizes > 0) & (hits > 0)].tolist()
    return min(
        float(reduce(np.convolve, (_chances(*each) for each in classes), np.ones(1))[overlap:].sum()), 1.0
    )


def fisher(overlaps: Array, sizes: Array, hits: Array, universe: Array) -> dict[str, Array]:
    """One-sided tests of [set, class], with Mantel and Haenszel's odds ratios and false discovery rates."""
    p = np.array(
        [
            _upper_tail(overlap.sum(), size, hits, universe)
            for overlap, size in zip(overlaps, sizes, strict=True)
        ]
    )
    order = np.argsort(-p, kind="stable")
    fdr = np.empty(len(p))
    fdr[order] = np.minimum.accumulate(p[order] * len(p) / np.arange(len(p), 0, -1))
    neither, shares = universe.astype(float) - sizes - hits + overlaps, 1 / universe
    with np.errstate(divide="ignore", invalid="ignore"):
        odds_ratio = (overlaps * neither) @ shares / (((sizes - overlaps) * (hits - overlaps)) @ shares)
    return {"EXPECTED": sizes @ (hits * shares), "ODDS_RATIO": odds_ratio, "P": p, "FDR": fdr}
