"""Cuts chromosomes into blocks where LD is least."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from gwasel.core.arrays import Array, unit_rows
from gwasel.core.job import Workers

LONGEST = 1024
"""The most variants of a block, unless they are dense."""

_SAMPLES = 512  # which are enough to see LD
_REACH = 0.125  # of the longest block: LD across a cut is summed so far on each side
_SIGNAL = 20.0  # beyond this χ², a variant's LD counts in proportion to it
_RIVAL, _RIVAL_R2, _MOST_RIVALS = 12.0, 0.5, 256  # a rival's χ² falls short of its lead's by at most so much


def from_samples(
    first_samples: Callable[[Array, int], Array], count: int = _SAMPLES
) -> Callable[[Array], Array]:
    def correlations(indices: Array) -> Array:
        rows = unit_rows(first_samples(indices, count))
        return rows @ rows.T

    return correlations


def _cut_one(
    start: int,
    stop: int,
    correlations: Callable[[Array], Array],
    squares: Array,
    longest: int,
    shortest: float,
) -> list[int]:
    cuts, reach = [start], max(int(_REACH * longest), 1)
    band = np.tri(longest, k=2 * reach, dtype=bool) & ~np.tri(longest, dtype=bool)
    while stop - cuts[-1] > longest:
        first = cuts[-1] + int(longest * shortest)
        last = min(cuts[-1] + longest, stop - longest // 4)
        near = np.arange(first - reach, min(last + reach, stop))
        weights = np.maximum(squares[near] / _SIGNAL, 1).astype(np.float32)
        ld = np.square(np.square(r := correlations(near), out=r), out=r)
        ld *= band[: len(near), : len(near)]
        # Moving a cut past a variant adds its links forwards, and takes away its links back.
        across = np.cumsum(weights * (ld @ weights - weights @ ld), dtype=np.float64)
        cuts.append(first + int(across[reach - 1 : last - near[0]].argmin()))
    return cuts


def cut(
    chromosomes: Array,
    correlations: Callable[[Array], Array],
    squares: Array,
    longest: int,
    workers: Workers,
    shortest: float = 1 / 3,
) -> Array:
    """Each block's first variant, then their number. `squares` are their χ², so that no signal is split.

    LD counts as r⁴, so that a few proxies outweigh the noise among thousands of pairs.
    """
    ends = [0, *(np.flatnonzero(np.diff(chromosomes)) + 1).tolist(), len(chromosomes)]
    found = workers.map(
        lambda span: _cut_one(*span, correlations, squares, longest, shortest),
        list(pairwise(ends)),
        "Cutting blocks",
    )
    return np.concatenate([*found, ends[-1:]])


def rivals_of(
    leads: Array,
    squares: Array,
    chromosomes: Array,
    correlations: Callable[[Array, Array], Array],
    panel_size: float = np.inf,
) -> list[tuple[int, int]]:
    """For each lead, the first and the last variant of its chromosome that could be its signal instead."""
    strong, spans = np.flatnonzero(squares > _SIGNAL / 2), []
    for lead in leads.tolist():
        least = squares[lead] - _RIVAL * (1 + squares[lead] / panel_size)
        some = strong[
            (chromosomes[strong] == chromosomes[lead]) & (squares[strong] > max(least, squares[lead] / 2))
        ]
        some = np.union1d(some[np.argsort(np.abs(some - lead), kind="stable")[:_MOST_RIVALS]], [lead])
        rivals = some[(correlations(np.array([lead]), some)[0] ** 2 > _RIVAL_R2) | (some == lead)]
        spans.append((int(rivals[0]), int(rivals[-1])))
    return spans


def joined(cuts: Array, spans: list[tuple[int, int]], longest: int) -> Array:
    """Without the cuts inside each span, unless that makes a block too long."""
    for first, last in spans:
        start, stop = np.searchsorted(cuts, [first, last], "right")
        if cuts[stop] - cuts[start - 1] <= longest:
            cuts = np.delete(cuts, slice(start, stop))
    return cuts
