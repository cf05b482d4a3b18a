"""Results without LD, taken as one signal for each locus, as `coloc.abf` takes them."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from gwasel.core.arrays import Array

EFFECT_SD, LOG_ODDS_SD = 0.15, 0.2
"""Of the prior on an effect: as a share of the trait's SD, and for a binary trait."""

_REGION = 2_500_000  # base pairs. Results that stand apart and span no more were cut out as one locus
_FLANK = 500_000


def log_factors(z: Array, ratios: Array) -> Array:
    """Wakefield's (2009). `ratios` are of an effect's prior variance to its estimate's."""
    return (z * z * ratios / (1 + ratios) - np.log1p(ratios)) / 2


def loci(places: Array, logs: Array, least: float) -> Iterator[tuple[slice, bool]]:
    """Of one trait's results, by ascending place; each with whether it is a region that stands apart.

    Otherwise a locus lies around a variant that has the `least` log factor or more, and no stronger one near.
    """
    edges = [0, *(np.flatnonzero(np.diff(places) > 2 * _FLANK) + 1), len(places)]
    for start, stop in pairwise(edges):
        if places[stop - 1] - places[start] <= _REGION:
            yield slice(start, stop), True
            continue
        strong = start + np.flatnonzero(logs[start:stop] >= least)
        at, strengths = places[strong], logs[strong]
        firsts, lasts = np.searchsorted(at, [at - _FLANK, at + _FLANK + 1])
        for number, (first, last) in enumerate(zip(firsts.tolist(), lasts.tolist(), strict=True)):
            if first + strengths[first:last].argmax() == number:
                yield slice(*np.searchsorted(places, [at[number] - _FLANK, at[number] + _FLANK + 1])), False
