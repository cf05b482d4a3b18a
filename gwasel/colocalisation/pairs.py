"""Sums of Bayes factors, for every pair of nearby signals."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gwasel.colocalisation.signals import Side, Signal
from gwasel.core.arrays import Array

PAIR = np.dtype(
    [
        ("first", np.int64),
        ("second", np.int64),
        ("count", np.int64),  # of the variants that were analysed for both traits
        ("nearby", np.int64),  # of those, within the window around the first signal
        ("in_ld", np.int64),  # of those, in LD with the sharper signal's lead, but for that
        ("ld_share", float),  # of ΣaΣb − Σab, in which the other signal is in LD with that lead
        ("overlap", float),  # the lesser share of a signal's probability that lies on them
        ("is_judged", bool),  # whether that is enough for a verdict
        ("log_sums", float, 4),  # Σa, Σb, ΣaΣb − Σab, Σab
        ("lead", np.int64),  # the common variant that is likeliest to be shared, or -1
        ("lead_chance", float),
        ("direction", np.int8),  # 1 if an allele moves both traits the same way, -1 if not, and 0 if unknown
    ]
)

_CLEAR_DIRECTION = 0.8  # the mean product of the signs, over the variants that may be the shared one


class _Loaded(NamedTuple):
    """A signal's records of the common variants."""

    variants: Array
    log_factors: Array  # less `top`
    signs: Array
    top: float
    total: float  # of all its factors, common or not, over exp(top)
    window: tuple[int, int] | None
    in_ld: Array | None

    @staticmethod
    def of(signal: Signal, side: Side) -> _Loaded:
        records = signal.records[:]
        logs = records["log_factor"].astype(float)
        logs -= (top := logs.max())
        sites, kept = records["site"], side.common[records["site"]] >= 0
        signs = records["sign"][kept] * side.flips[sites[kept]]
        in_ld = None if signal.in_ld is None else side.common[signal.in_ld[:]]
        total = np.exp(signal.log_sum - top)
        return _Loaded(side.common[sites[kept]], logs[kept], signs, top, total, signal.window, in_ld)

    def spread(self, start: int, stop: int, side: Side) -> tuple[Array, Array, Array]:
        """Over common variants that include its own: its factors, its signs, and which were analysed."""
        factors, signs, is_analysed = (np.zeros(stop - start, kind) for kind in (float, np.int8, bool))
        if self.window:
            places = side.places[start:stop]
            is_analysed = (self.window[0] <= places) & (places <= self.window[1])
        own = self.variants - start
        factors[own], signs[own], is_analysed[own] = np.exp(self.log_factors), self.signs, True
        return factors, signs, is_analysed


def _located(side: Side, places: Array) -> tuple[Array, Array]:
    """The signals that have a common variant, by the place of their likeliest; and those places."""
    found = []
    for number, signal in enumerate(side.signals):
        records = signal.records[:]
        variants = side.common[records["site"]]
        if (kept := variants >= 0).any():
            found.append((places[variants[kept][records["log_factor"][kept].argmax()]], number))
    at, numbers = np.array(sorted(found), np.int64).reshape(-1, 2).T
    return numbers, at


def _in_ld(
    ours: _Loaded, theirs: _Loaded, a: Array, b: Array, shared: Array, start: int
) -> tuple[int, float]:
    """PAIR's `in_ld` and `ld_share`. The sharper signal's lead stands for all of its variants."""
    sides = [each for each in ((ours, a, b), (theirs, b, a)) if each[0].in_ld is not None]
    if not sides:
        return 0, 0.0
    signal, own, other = min(sides, key=lambda each: each[0].total)
    assert signal.in_ld is not None
    near = signal.in_ld[(start <= signal.in_ld) & (signal.in_ld < start + len(a))] - start
    near = near[shared[near]]
    apart = other * (own @ shared - own) * shared
    return max(len(near) - 1, 0), float(apart[near].sum() / total) if (total := apart.sum()) > 0 else 0.0


def _sums(ours: _Loaded, theirs: _Loaded, near: Array, first: Side, second: Side) -> tuple:
    start = min(near[0], ours.variants.min(), theirs.variants.min())
    stop = max(near[1], ours.variants.max() + 1, theirs.variants.max() + 1)
    a, our_signs, in_ours = ours.spread(start, stop, first)
    b, their_signs, in_theirs = theirs.spread(start, stop, second)
    shared, both = in_ours & in_theirs, a * b
    sum_a, sum_b, sum_both = a @ in_theirs, b @ in_ours, both.sum()
    with np.errstate(divide="ignore"):
        logs = np.log(np.array([sum_a, sum_b, sum_a * sum_b - sum_both, sum_both]).clip(0))
    logs += [ours.top, theirs.top, ours.top + theirs.top, ours.top + theirs.top]
    products, lead = our_signs * their_signs, int(both.argmax())
    agreement = both @ products
    is_clear = abs(agreement) > _CLEAR_DIRECTION * (both @ np.abs(products))
    return (
        np.count_nonzero(shared),
        np.count_nonzero(shared[near[0] - start : near[1] - start]),
        *_in_ld(ours, theirs, a, b, shared, start),
        min(sum_a / ours.total, sum_b / theirs.total, 1),
        True,  # until the caller has seen the overlap
        logs,
        *((start + lead, both[lead] / sum_both) if sum_both else (-1, np.nan)),
        np.sign(agreement) * is_clear,
    )


def nearby_pairs(first: Side, second: Side, places: Array, window: int, least_overlap: float) -> Array:
    """An array of PAIR, in the order of the signals. `places` are the common variants', ascending."""
    partners, partners_at = _located(second, places)

    def pairs() -> Iterator[tuple]:
        for number, at in sorted(zip(*_located(first, places), strict=True)):
            ours, limits = _Loaded.of(first.signals[number], first), [at - window, at + window + 1]
            near = np.searchsorted(places, limits)
            for partner in np.sort(partners[slice(*np.searchsorted(partners_at, limits))]):
                theirs = _Loaded.of(second.signals[partner], second)
                yield number, partner, *_sums(ours, theirs, near, first, second)

    found = np.fromiter(pairs(), PAIR)
    found["is_judged"] = found["overlap"] >= least_overlap
    return found
