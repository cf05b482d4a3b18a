"""The LD of several studies, on one list of variants."""

from collections.abc import Callable, Sequence

import numpy as np

from gwasel.core.arrays import Array, unit_rows
from gwasel.core.packed import Probes
from gwasel.core.predictors import Predictors

_FEW, _LARGE = 16, 2000  # variants; samples


class Arranged(Predictors):
    """Columns from two sets of the same samples, in any order and for either allele."""

    def __init__(self, first: Predictors, second: Predictors, places: Array, signs: Array) -> None:
        """`places` count through the variants of both, end to end."""
        self._first, self._second, self._places, self._signs = first, second, places, signs
        self.n_samples, self.n_variants = first.n_samples, len(places)

    def _gathered(self, indices: Array, read: Callable[[Predictors, Array], Array]) -> Array:
        places, count = self._places[indices], self._first.n_variants
        out = read(self._first, places * (is_first := places < count))
        if not is_first.all():
            out[~is_first] = read(self._second, places[~is_first] - count)
        return out

    def _signed(self, indices: Array, columns: Array) -> Array:
        for row in np.flatnonzero(self._signs[indices] < 0).tolist():
            np.negative(columns[row], out=columns[row])
        return columns

    def columns(self, indices: Array) -> Array:
        return self._signed(indices, self._gathered(indices, lambda source, own: source.columns(own)))

    def first_samples(self, indices: Array, count: int) -> Array:
        return self._signed(
            indices, self._gathered(indices, lambda source, own: source.first_samples(own, count))
        )

    def absent(self, indices: Array) -> Array:
        return self._gathered(indices, lambda source, own: source.absent(own))

    def correlations(self, indices: Array, others: Array | None = None) -> Array:
        """Those of a few variants with many come from packed calls, which spares decoding a large cohort."""
        is_lopsided = others is not None and len(indices) <= _FEW < len(others) and self.n_samples > _LARGE
        if (
            others is None
            or not is_lopsided
            or (places := self._places[others]).max() >= self._first.n_variants
        ):
            return super().correlations(indices, others)
        if not (packed := self._first.packed(places)):
            return super().correlations(indices, others)
        r = packed.products(Probes(unit_rows(self.columns(indices))))
        r /= np.sqrt(packed.squares(Probes(np.ones((1, self.n_samples), np.float32))).clip(1e-9))
        return (r.T * self._signs[others]).clip(-1, 1)


class _OnlyLd(Predictors):
    def columns(self, indices: Array) -> Array:
        raise NotImplementedError("Several studies have no samples in common.")

    absent = columns


class Sparse(_OnlyLd):
    """One study's LD. A variant that it lacks is in LD with nothing."""

    def __init__(self, panel: Predictors, variants: Array, n_variants: int) -> None:
        """The `panel` has these of the variants."""
        self.panel, self.places = panel, np.full(n_variants, -1, np.int32)
        self.places[variants] = np.arange(len(variants))
        self.n_samples, self.n_variants = panel.n_samples, n_variants

    def spread(self, correlations: Callable[..., Array], *sides: Array) -> Array:
        """Any measure of the panel's LD, among some variants or between two lists."""
        places = [self.places[side] for side in sides]
        known = [np.flatnonzero(each >= 0) for each in places]
        if all(0 < len(some) == len(side) for some, side in zip(known, sides, strict=True)):
            return correlations(*places)
        out = np.zeros((len(sides[0]), len(sides[-1])), np.float32)
        if all(map(len, known)):
            out[np.ix_(known[0], known[-1])] = correlations(*map(np.take, places, known, strict=True))
        return out

    def correlations(self, indices: Array, others: Array | None = None) -> Array:
        return self.spread(self.panel.correlations, *([indices] if others is None else [indices, others]))


def strongest_of(correlations: Sequence[Array]) -> Array:
    found = correlations[0]
    for r in correlations[1:]:
        found = np.where(np.abs(r) > np.abs(found), r, found)
    return found


class Strongest(_OnlyLd):
    """Each pair's r in the study where it is strongest. Variants in LD in any study may share a signal."""

    def __init__(self, studies: Sequence[Sparse]) -> None:
        self._studies = studies
        self.n_samples, self.n_variants = min(each.n_samples for each in studies), studies[0].n_variants

    def correlations(self, indices: Array, others: Array | None = None) -> Array:
        return strongest_of([study.correlations(indices, others) for study in self._studies])
