"""Significant peaks, and an answer for each: the signal that it is, or the one whose shadow it is."""

from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.predictors import Predictors
from gwasel.null.cuts import LONGEST
from gwasel.selection.model.study import Study
from gwasel.selection.posterior.signals import LIKELY, SAME_SIGNAL_R2, Signal

SIGNIFICANT = -np.log10(5e-8)

_CLUMP_R2, _CLUMP_SPAN = 0.05, 1_000_000
_MOST_SOURCES = 50
_UNSEEN = 16.0  # the χ² that a peak may keep, over the variance that a panel leaves it
_SHADOW = 0.5  # the share of a peak's χ² that other signals may leave
_SAME_LEAD_R2 = 0.9  # beyond it, two leads' effects cannot be told apart


def clump(predictors: Predictors, scores: Array, places: Array) -> Array:
    """The leads of the peaks of -log10 P, in the order of the variants."""
    significant = np.flatnonzero(scores > SIGNIFICANT)
    significant = significant[np.argsort(places[significant], kind="stable")]
    ordered, is_free, leads = places[significant], np.ones(len(significant), bool), []
    for place in np.argsort(-scores[significant], kind="stable").tolist():
        if is_free[place]:
            start, stop = np.searchsorted(
                ordered, [ordered[place] - _CLUMP_SPAN, ordered[place] + _CLUMP_SPAN + 1]
            )
            near = start + np.flatnonzero(is_free[start:stop])
            r = predictors.correlations(significant[place : place + 1], significant[near])[0]
            is_free[near[r * r > _CLUMP_R2]] = False
            leads.append(significant[place])
    return np.sort(np.array(leads, np.int64))


class Answer(NamedTuple):
    """A row of the table of signals."""

    lead: int
    signal: int | None  # None for a peak that no model could hold
    source: int | None  # the likely signal that explains it


def _source(predictors: Predictors, peak: int, leads: Array, z: Array, panel_size: float) -> int | None:
    """The place among `leads` of the one that explains most of a peak, if together they explain it.

    Beside a giant, a peak may also come from LD that is too weak for a panel to show.
    """
    r = predictors.correlations(np.array([peak]), leads)[0].astype(float)
    unseen = z[leads] ** 2 / panel_size * (np.abs(leads - peak) < LONGEST)
    some = np.argsort(-np.abs(r * z[leads]), kind="stable")[:_MOST_SOURCES]
    some, parts = some[r[some] ** 2 * predictors.n_samples > 9], np.zeros(len(leads))
    slopes = (
        np.linalg.solve(predictors.correlations(leads[some]) + 1e-3 * np.eye(len(some)), r[some])
        if len(some)
        else r[:0]
    )
    parts[some] = slopes * z[leads[some]]
    left = (z[peak] - parts.sum()) ** 2 / max(1 - slopes @ r[some], 0.05)
    is_explained = left < max(_SHADOW * z[peak] ** 2, _UNSEEN * unseen.sum())
    return int(np.argmax(parts * np.sign(z[peak]) + np.sqrt(unseen))) if is_explained else None


def _leads(predictors: Predictors, signals: list[Signal]) -> Array:
    """Each signal's likeliest variant, unless that is likelier under another, as where both are diffuse.

    It then takes the next that can be told from it.
    """
    leads, taken = np.zeros(len(signals), np.int64), set()
    for number in sorted(range(len(signals)), key=lambda number: -signals[number].chances[0]):
        lead = (variants := signals[number].variants[:_MOST_SOURCES])[0]
        if lead in taken:
            is_alike = predictors.correlations(variants[:1], variants)[0] ** 2 >= _SAME_LEAD_R2
            lead = variants[np.lexsort((is_alike, [variant in taken for variant in variants]))[0]]
        taken.add(lead)
        leads[number] = lead
    return leads


def answers(
    predictors: Predictors,
    signals: list[Signal],
    peaks: Array,
    z: Array,
    chromosomes: Array,
    panel_size: float,
) -> list[Answer]:
    """Every likely signal, and every peak that is none of them, in the order of the variants."""
    leads = _leads(predictors, signals)
    anchors = np.array([signal.anchor for signal in signals], np.int64)
    is_likely = np.array([signal.chance > LIKELY for signal in signals], bool)
    found = {
        number: Answer(int(leads[number]), number, None) for number in np.flatnonzero(is_likely).tolist()
    }
    unheld = []
    for peak in peaks.tolist():
        here = np.flatnonzero(chromosomes[leads] == chromosomes[peak])
        near = here[np.argsort(np.abs(anchors[here] - peak), kind="stable")[:_MOST_SOURCES]]
        r2 = np.square(predictors.correlations(np.array([peak]), np.append(leads[near], anchors[near])))
        r2 = r2.reshape(2, -1).max(axis=0)
        if (is_likely[near] & (r2 >= SAME_SIGNAL_R2)).any():
            continue
        likely = here[is_likely[here]]
        place = _source(predictors, peak, leads[likely], z, panel_size) if len(likely) else None
        source = None if place is None else int(likely[place])
        own = int(near[r2.argmax()]) if r2.max(initial=0) >= SAME_SIGNAL_R2 else None
        if own is None or own in found:
            unheld.append(Answer(peak, own, source))
        else:
            found[own] = Answer(peak, own, source)
    return sorted([*found.values(), *unheld], key=lambda answer: answer.lead)


def joint_effects(study: Study, leads: Array, is_likely: Array, terms: Array) -> Array:
    """[effect or error, lead], with no prior, given the likely signals' leads.

    `terms` stand for the leads.
    """
    likelihood, out, blocks = study.likelihood, np.full((2, len(leads)), np.nan), study.blocks_of(terms)
    for block in np.unique(blocks).tolist():
        own = np.flatnonzero(blocks == block)
        gram, scores = likelihood.among(block, terms[own]).astype(float), likelihood.scores[terms[own]]
        for place in range(len(own)):
            is_other = is_likely[own] & (
                gram[place] ** 2 < _SAME_LEAD_R2 * gram[place, place] * np.diag(gram)
            )
            model = np.append(place, np.flatnonzero(is_other))
            if gram[place, place] > 0:
                among = gram[np.ix_(model, model)]
                inverse = np.linalg.pinv(among + 1e-6 * np.diag(np.diag(among)), hermitian=True)
                effects, variance = inverse @ scores[model], 1.0
                if likelihood.noise is not None:
                    squares, freedom = likelihood.noise[block]
                    variance = max(squares - effects @ scores[model], 0) / max(freedom - len(model), 1)
                out[:, own[place]] = (
                    np.array([effects[0], np.sqrt(inverse[0, 0] * variance)]) * likelihood.units[block]
                )
    return out
