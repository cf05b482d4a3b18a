"""Fisher's exact test of the overlap between hits and reference sets."""

import numpy as np

from gwasel.core.arrays import Array, log_sum


def _upper_tail(overlap: int, size: int, hits: int, universe: int) -> float:
    """P(at least this overlap), from ratios of terms, which stay exact in a universe of 1e14."""
    least, most = max(0, size + hits - universe), min(size, hits)
    k = np.arange(least, most, dtype=float)
    ratios = (size - k) * (hits - k) / ((k + 1) * (float(universe - size - hits) + k + 1))
    terms = np.concatenate([[0.0], np.cumsum(np.log(ratios))])
    return float(np.exp(log_sum(terms[overlap - least :]) - log_sum(terms)))


def fisher(overlaps: Array, sizes: Array, hits: int, universe: int) -> dict[str, Array]:
    """One-sided tests, with Benjamini and Hochberg's false discovery rates."""
    pairs = zip(overlaps.tolist(), sizes.tolist(), strict=True)
    p = np.array([_upper_tail(overlap, size, hits, universe) for overlap, size in pairs])
    order = np.argsort(-p, kind="stable")
    fdr = np.empty(len(p))
    fdr[order] = np.minimum.accumulate(p[order] * len(p) / np.arange(len(p), 0, -1))
    neither = float(universe) - sizes - hits + overlaps
    with np.errstate(divide="ignore", invalid="ignore"):
        odds_ratio = overlaps * neither / ((sizes - overlaps) * (hits - overlaps))
    return {"EXPECTED": sizes * (hits / universe), "ODDS_RATIO": odds_ratio, "P": p, "FDR": fdr}
