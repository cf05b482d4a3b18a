"""Loci: stretches of linked variants that more likely than not hold a signal."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from gwasel.core.arrays import Array
from gwasel.core.predictors import Predictors
from gwasel.selection.model.study import Study
from gwasel.selection.summaries.credible import CredibleSet, candidates_in, credible_sets
from gwasel.selection.summaries.posterior import Posterior

LEAST_CHANCE = 0.5
MIN_ABS_R = 0.3

_LEAST_LEAD = 0.005
_TRIMMED = 0.03  # of its variants' PIPs, from the least, so that one faint proxy does not stretch a locus
_NOISE = 4.5  # correlations below this many standard errors are chance


class Locus(NamedTuple):
    variants: Array  # by falling PIP
    chance: float
    signals: float  # their expected number


def _merged(groups: list[Array], places: Array | None, among: Array) -> list[Array]:
    """Overlapping groups joined; with positions, each then takes in all that lies within it."""
    joined: list[Array] = []
    for group in groups:
        for index in reversed(range(len(joined))):
            if np.isin(group, joined[index]).any() or (
                places is not None
                and places[group].min() <= places[joined[index]].max()
                and places[joined[index]].min() <= places[group].max()
            ):
                group = np.union1d(group, joined.pop(index))
        joined.append(group)
    if places is None:
        return joined
    return [among[(places[among] >= places[g].min()) & (places[among] <= places[g].max())] for g in joined]


class Placement(NamedTuple):
    """Where the variants lie."""

    chromosomes: Array
    places: Array | None  # along the genome, if they are known


def _loci(
    predictors: Predictors, layout: Placement, among: Array, candidates: Array, sets: list[CredibleSet],
    pips: Array, incidence: sparse.csc_array, chances: Array,
) -> list[Locus]:  # fmt: skip
    """Of the variants of a block. Every credible set's lead lies in one of them."""
    chromosomes, places = layout

    def chance(variants: Array) -> float:
        return min(float(chances[np.unique(incidence[:, variants].indices)].sum()), 1.0)

    groups = [found.variants[chromosomes[found.variants] == chromosomes[found.variants[0]]] for found in sets]
    if pips[candidates].sum() > 0.8 * LEAST_CHANCE:
        leads = candidates[pips[candidates] > _LEAST_LEAD]
        free = np.ones(len(candidates), bool)
        least = min(max(MIN_ABS_R, _NOISE / predictors.n_samples**0.5), 0.5)
        for chromosome in np.unique(chromosomes[leads]):
            here = np.flatnonzero(chromosomes[candidates] == chromosome)
            own = leads[chromosomes[leads] == chromosome]
            if pips[candidates[here]].sum() < 0.8 * LEAST_CHANCE:
                continue
            for lead, r in zip(here, np.abs(predictors.correlations(own, candidates[here])), strict=False):
                linked = here[free[here] & (r >= least)]
                mass = pips[candidates[linked]]
                if free[lead] and mass.sum() > 0.8 * LEAST_CHANCE:
                    kept = candidates[linked[mass.cumsum() - mass < (1 - _TRIMMED) * mass.sum()]]
                    if chance(kept) >= LEAST_CHANCE:
                        groups.append(kept)
                        free[linked] = False
    ordered = [group[np.argsort(-pips[group], kind="stable")] for group in _merged(groups, places, among)]
    return [Locus(group, max(chance(group), pips[group[0]]), float(pips[group].sum())) for group in ordered]


def sets_and_loci(
    study: Study, posterior: Posterior, layout: Placement
) -> tuple[list[CredibleSet], list[Locus]]:
    """Sets by their leads' PIPs, and loci in the order of the variants."""
    pips = expit(posterior.log_odds)
    chances = posterior.model_chances
    predictors = study.terms.predictors
    incidence = posterior.models.incidence(study.n_variants, study.terms.each).tocsc()
    sets = []
    loci = []
    for block in study.blocks:
        candidates = candidates_in(pips, block.start, block.stop)
        among = np.arange(block.start, block.stop)
        sets += (found := credible_sets(predictors, candidates, pips, incidence, chances))
        loci += _loci(predictors, layout, among, candidates, found, pips, incidence, chances)
    sets.sort(key=lambda found: -posterior.log_odds[found.variants[0]])
    return sets, sorted(loci, key=lambda locus: locus.variants.min())
