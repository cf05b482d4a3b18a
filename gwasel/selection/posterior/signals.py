"""Signals.

Each is one effect, with a chance of being there and, if it is, a distribution over the variants.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.predictors import Predictors

COVERAGE, MIN_ABS_R = 0.95, 0.5
"""Of a credible set."""

LIKELY = 0.5
SAME_SIGNAL_R2 = 0.25
"""A peak is a signal's if their leads have this r²."""

_REACH, _NOISE = 0.3, 4.5  # a signal reaches the variants with this abs(r), and so many SEs, to its anchor
_LEAST_CHANCE = 0.2  # of a signal that is no peak
_WORTH_COUNTING = 0.7  # of its own signal, in a set
_MOST_CANDIDATES, _MOST_LISTED = 400, 2000


class Signal(NamedTuple):
    variants: Array  # within its reach, by falling chance
    chances: Array  # that it is at each
    log_absent: float
    anchor: int

    @property
    def chance(self) -> float:
        return float(-np.expm1(self.log_absent))

    def holding(self, share: float) -> Array:
        """The likeliest variants, which hold this share of it if it is there."""
        return self.variants[: np.searchsorted(self.chances.cumsum(), share * self.chances.sum()) + 1]

    def log_factors(self, prior_log_odds: Array) -> Array:
        """Its Bayes factor for each of its variants, given the other signals and with no annotation."""
        return np.log(self.chances) - prior_log_odds[self.variants] - self.log_absent


class CredibleSet(NamedTuple):
    variants: Array  # by falling chance
    coverage: float
    min_abs_r: float
    signal: int


def signal_of(first: int, chances: Array, log_absent: float, anchor: int) -> Signal:
    """From a block's variants. Corrections to their chances do not overrule a signal's certainty."""
    order = np.argsort(-chances, kind="stable")[: np.count_nonzero(chances)]
    total = float(chances.sum())
    if log_absent > np.log(0.02):
        log_absent = float(np.log1p(-min(total, 0.99)))
    return Signal(
        first + order, chances[order] * (-np.expm1(log_absent) / (total + 1e-300)), log_absent, anchor
    )


def _reach(predictors: Predictors, chromosomes: Array, some: Array, others: Array | None = None) -> Array:
    """r², or 0 where it is too little."""
    r2 = np.square(predictors.correlations(some, others))
    least = np.clip(_NOISE / predictors.n_samples**0.5, _REACH, MIN_ABS_R)
    return r2 * (
        (r2 >= least**2) & (chromosomes[some, None] == chromosomes[some if others is None else others])
    )


def affinities(
    predictors: Predictors, chromosomes: Array, block: Array, members: Array, owners: Array, n_draws: int,
    peaks: Array
) -> Array:  # fmt: skip
    """[signal, variant of the block] -> r² with its anchor, from the members of some draws.

    An anchor stands in the group in LD that holds the most members. It takes one from each draw, and the next
    is found among the rest. Each of the `peaks` that no anchor stands for becomes one.
    """
    anchors = []
    if len(members) > _LEAST_CHANCE * n_draws:
        variants, places, counts = np.unique(members, return_inverse=True, return_counts=True)
        kept = np.sort(np.argsort(-counts, kind="stable")[:_MOST_CANDIDATES])
        variants, is_kept = variants[kept], np.isin(places, kept)
        places, owners = np.searchsorted(kept, places[is_kept]), owners[is_kept]
        r2, untried = _reach(predictors, chromosomes, variants), np.ones(len(variants))
        while True:
            counts = np.bincount(places, minlength=len(variants))
            masses = (r2 @ counts.astype(np.float32) + 1e-3 * counts) * untried * (counts > 0)
            if masses[best := int(masses.argmax())] < _LEAST_CHANCE * n_draws / 4:
                break
            order = np.lexsort((-r2[best, places], owners))
            taken = order[np.diff(owners[order], prepend=-1) > 0]
            taken = taken[r2[best, places[taken]] > 0]
            if len(taken) > _LEAST_CHANCE * n_draws:
                anchors.append(variants[best])
                places, owners = np.delete(places, taken), np.delete(owners, taken)
            else:
                untried[r2[best] > SAME_SIGNAL_R2] = 0
    if not anchors and not len(peaks):
        return np.empty((0, len(block)), np.float32)
    found = _reach(predictors, chromosomes, np.array([*anchors, *peaks], np.int64), block)
    is_new = ~(found[: len(anchors), peaks - block[0]] >= SAME_SIGNAL_R2).any(axis=0)
    return found[np.append(np.ones(len(anchors), bool), is_new)]


def credible_sets(
    predictors: Predictors, signals: list[Signal], holds: Callable[[Array], Array] | None = None
) -> list[CredibleSet]:
    """Each takes its signal's variants in order, but for those in too little LD with it or in another set.

    Where signals overlap, a set may hold a cause more surely than it holds its own signal. `holds` gives that
    chance for the first of some variants, the first two, and so on.
    """
    found, is_free = [], np.ones(predictors.n_variants, bool)
    for number in np.argsort([-signal.chances[0] for signal in signals], kind="stable").tolist():
        signal = signals[number]
        if signal.chance < COVERAGE:
            continue
        listed = signal.holding(1 - (signal.chance - COVERAGE) / 8)[:_MOST_LISTED]
        r, allowed = np.abs(predictors.correlations(listed)), is_free[listed]
        chosen, coverage = [], 0.0
        for place in range(len(listed)):
            if allowed[place] and coverage < COVERAGE:
                chosen.append(place)
                coverage += signal.chances[place]
                allowed &= r[place] >= MIN_ABS_R
        if holds and _WORTH_COUNTING < coverage < COVERAGE:
            shares = holds(listed[chosen])
            chosen = chosen[: np.searchsorted(shares, COVERAGE) + 1]
            coverage = float(shares[len(chosen) - 1])
        if coverage >= COVERAGE:
            is_free[listed[chosen]] = False
            found.append(
                CredibleSet(listed[chosen], min(coverage, 1), float(r[np.ix_(chosen, chosen)].min()), number)
            )
    return found
