"""Credible sets: small groups of linked variants, at least one of which is in the model."""

import heapq
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gwasel.core.arrays import Array
from gwasel.core.predictors import Predictors

COVERAGE = 0.95
MIN_ABS_R = 0.5

_LEAST_PIP, _MOST_CANDIDATES = 1e-3, 4000
_PROBE_SPACING = 0.1  # in PIP summed along the genome


class CredibleSet(NamedTuple):
    variants: Array  # by falling PIP
    coverage: float
    min_abs_r: float


def _grow(lead: int, allowed: Array, linked: Array, models_of: list[Array], chances: Array) -> list[int]:
    """Add whichever compatible variant covers the most, then shed any that became needless."""
    chosen: list[int] = []
    uncovered, total = chances.copy(), 0.0
    # A variant's gain only falls as the set grows, so stale gains are upper bounds.
    queue = [
        (-np.inf if j == lead else -chances[models_of[j]].sum(), int(j)) for j in np.flatnonzero(allowed)
    ]
    heapq.heapify(queue)
    while queue and total < COVERAGE:
        _, j = heapq.heappop(queue)
        if not allowed[j]:
            continue
        gain = uncovered[models_of[j]].sum()
        if chosen and queue and -gain > queue[0][0]:
            heapq.heappush(queue, (-gain, j))
            continue
        chosen.append(j)
        uncovered[models_of[j]] = 0
        total = total + gain
        allowed = allowed & linked[j]
    if total < COVERAGE:
        return []
    covers = np.bincount(np.concatenate([models_of[j] for j in chosen]), minlength=len(chances))
    for j in chosen[::-1]:
        own = chances[models_of[j]][covers[models_of[j]] == 1].sum()
        if total - own >= COVERAGE:
            chosen.remove(j)
            covers[models_of[j]] -= 1
            total -= own
    return chosen


def _in_rich_loci(predictors: Predictors, candidates: Array, pips: Array) -> Array:
    """Those linked to a probe whose locus could make a set. A set is all but certain to hold a probe."""
    in_order = np.sort(candidates)
    probes = in_order[np.diff(pips[in_order].cumsum() // _PROBE_SPACING, prepend=0) > 0]
    linked = np.abs(predictors.correlations(probes, candidates)) >= MIN_ABS_R - 1e-4
    return candidates[linked[linked @ pips[candidates] > COVERAGE - 0.15].any(axis=0)]


def candidates_in(pips: Array, start: int, stop: int) -> Array:
    """The variants of a block that could matter to a set or a locus, by falling PIP."""
    order = start + np.argsort(-pips[start:stop], kind="stable")
    return order[pips[order] > _LEAST_PIP][:_MOST_CANDIDATES]


def credible_sets(
    predictors: Predictors, candidates: Array, pips: Array, incidence: sparse.csc_array, chances: Array
) -> list[CredibleSet]:
    """`incidence` is [model, variant], and `chances` are the models'."""
    if pips[candidates].sum() < 0.9 or not len(candidates := _in_rich_loci(predictors, candidates, pips)):
        return []
    incidence = incidence[:, candidates]
    models_of = np.split(incidence.indices, incidence.indptr[1:-1])
    r = np.abs(predictors.correlations(candidates))
    linked, shares = r >= MIN_ABS_R, chances @ incidence

    def coverage(members: Array) -> float:
        covered = np.zeros(len(chances), bool)
        covered[np.concatenate([models_of[j] for j in members])] = True
        return min(float(chances[covered].sum()), 1.0)

    found, (free, untried) = [], np.ones((2, len(candidates)), bool)
    for lead in range(len(candidates)):
        allowed = free & linked[lead]
        if not (free[lead] and untried[lead]) or shares[allowed].sum() < COVERAGE:
            continue
        untried[r[lead] > 0.9] = False  # from these the search would go the same way
        if coverage(np.flatnonzero(allowed)) >= COVERAGE and (
            chosen := _grow(lead, allowed, linked, models_of, chances)
        ):
            members = np.sort(chosen)
            free[members], untried[r[lead] > 0.9] = False, True
            found.append(
                CredibleSet(candidates[members], coverage(members), float(r[np.ix_(members, members)].min()))
            )
    return found
