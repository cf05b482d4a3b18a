"""The prior that many traits share.

A share π of the traits is open to QTLs. In those, a variant enters with chance Φ(α0 + a + W α), where W holds
its annotations and its distance to the trait. The other traits have none. With P0 the chance that no variant
of a window enters, every model but the empty one thus has the factor π P0 / (1 - π + π P0) on its usual odds.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from gwasel.core.arrays import Array, offsets
from gwasel.selection.model.prior import BASELINE_NAMES, Annotations, Prior, baseline

DISTANCES = (2_000, 10_000, 30_000, 100_000, 300_000, 1_000_000)
"""Indicators mark the variants within each. Being nested, a class with few signals follows the next."""

_RISE = 0.3  # of the probit, for each class


def log_occupancy(share: Array | float, log_none: Array) -> Array:
    """The log of that factor, from π and log P0."""
    open_and_empty = np.log(share) + log_none
    return open_and_empty - np.logaddexp(np.log1p(-share), open_and_empty)


@dataclass(frozen=True)
class CisPrior:
    annotations: Annotations  # of all variants
    n_variants: int
    window: int  # base pairs on each side
    usual_count: int  # of variants in a window
    spread: float
    select: bool

    @cached_property
    def distances(self) -> tuple[int, ...]:
        return tuple(distance for distance in DISTANCES if distance < self.window)

    @cached_property
    def names(self) -> tuple[str, ...]:
        near = (f"(within {distance // 1000:,} kb)" for distance in self.distances)
        return (BASELINE_NAMES[0], *near, *self.annotations.names)

    @property
    def units(self) -> Array:
        return np.where(np.arange(len(self.names)), self.spread, 1)

    @property
    def baseline(self) -> float:
        return baseline(self.usual_count)

    @property
    def guess(self) -> Array:
        """Coefficients to start from, which favour the nearer classes a little."""
        out, count = np.zeros(len(self.names)), len(self.distances)
        out[0], out[1 : 1 + count] = -_RISE * count / 4, _RISE / max(self.spread, _RISE)
        return out

    @cached_property
    def _marks(self) -> sparse.csr_array:
        """[variant, annotation] -> 1 where an indicator is."""
        marked = [c if c.dtype.kind != "f" else np.empty(0, np.int32) for c in self.annotations.columns]
        flat, starts = (
            np.concatenate([np.empty(0, np.int32), *marked]),
            offsets(np.array([*map(len, marked)])),
        )
        return sparse.csc_array(
            (np.ones(len(flat), bool), flat, starts), (self.n_variants, len(marked))
        ).tocsr()

    @cached_property
    def _is_continuous(self) -> Array:
        return np.array([column.dtype.kind == "f" for column in self.annotations.columns], bool)

    def over(self, variants: Array, distances: Array, is_whole: bool) -> tuple[Prior, Array]:
        """The prior on some variants at these distances; and each of its coefficients' place among the names.

        Unless `is_whole`, indicators that mark none of them are left out.
        """
        columns = [np.flatnonzero(distances <= distance) for distance in self.distances]
        first, used = 1 + len(columns), np.empty(0, np.int64)
        if self.annotations.names:
            marks = self._marks[variants].tocsc()
            used = np.flatnonzero(self._is_continuous | (np.diff(marks.indptr) > 0) | is_whole)
            columns += [
                self.annotations.columns[index][variants]
                if self._is_continuous[index]
                else marks.indices[marks.indptr[index] : marks.indptr[index + 1]]
                for index in used.tolist()
            ]
        named = np.append(np.arange(first), first + used)
        names = tuple(self.names[place] for place in named[1:].tolist())
        prior = Prior(Annotations(names, tuple(columns)), len(variants), True, self.spread)
        prior.baseline = self.baseline
        if self.select and is_whole:
            prior.chances[prior.places[first:]] = self.annotations.chances()
        return prior, named[np.argsort(prior.places)]
