"""Cox's partial likelihood with Breslow's ties, as sums over risk sets."""

import math
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array, aligned_zeros
from gwasel.core.elementary import exp_negative, fill
from gwasel.core.jit import kernel, summing_kernel


class RiskSets(NamedTuple):
    """One for each time at which there is an event, latest first."""

    places: Array  # [sample] -> the first set that holds it; all that follow do too
    events: Array
    totals: Array  # of the samples' hazards
    hazards: Array  # the baseline's, cumulated; and scratch
    means: Array  # [column, set], weighted by the hazards
    weights: Array  # minus the events, as the means count in the curvature
    order: Array  # the samples, by their places
    risks: Array  # their hazards, in that order


def risk_sets(times: Array, events: Array, columns: int) -> RiskSets:
    distinct, counts = np.unique(-times[events > 0], return_counts=True)
    totals, hazards = np.zeros((2, len(counts) + 1))
    means = aligned_zeros((columns, len(counts) + 1), np.float32)
    places = np.searchsorted(distinct, -times)
    order = np.argsort(places, kind="stable").astype(np.uint32)
    weights = -counts.astype(np.float32)
    return RiskSets(
        places.astype(np.uint32), counts * 1.0, totals, hazards, means, weights, order, np.empty(len(order))
    )


@summing_kernel
def partial_likelihood(eta: Array, y: Array, sets: RiskSets, residual: Array, weights: Array) -> float:
    """Also sets each sample's expected events as its weight, and its martingale residual."""
    places, events, totals, hazards = sets.places, sets.events, sets.totals, sets.hazards
    top = -math.inf
    value = 0.0
    for i in range(len(eta)):
        top = max(top, eta[i])
    for i in range(len(eta)):
        weights[i] = exp_negative(top - eta[i])
        value += y[i] * (eta[i] - top)
    fill(totals, 0.0)
    for i in range(len(eta)):
        totals[places[i]] += weights[i]
    running, product, hazards[len(events)] = 0.0, 1.0, 0.0
    for at in range(len(events)):
        totals[at] = running = running + totals[at]
        # One logarithm serves a run of single events.
        product *= running if events[at] == 1 else 1.0
        if events[at] != 1:
            value -= events[at] * math.log(running)
        if not 1e-150 < product < 1e150:
            value, product = value - math.log(product), 1.0
    running = 0.0
    for at in range(len(events) - 1, -1, -1):
        hazards[at] = running = running + events[at] / totals[at]
    for i in range(len(eta)):
        weights[i] *= hazards[places[i]]
        residual[i] = y[i] - weights[i]
    return value - math.log(product)


@kernel
def set_means(design: Array, columns: int, weights: Array, sets: RiskSets) -> None:
    """At the weights that `partial_likelihood` last set."""
    places, order, risks = sets.places, sets.order, sets.risks
    for at in range(len(order)):
        risks[at] = weights[order[at]] / max(sets.hazards[places[order[at]]], 1e-300)
    means, last = sets.means, columns - 1
    for a in range(0, columns, 4):  # four running sums, so that none waits for itself
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        w = x = y = z = 0.0
        for at in range(len(order)):
            i, risk = order[at], risks[at]
            w, x = w + risk * design[a, i], x + risk * design[b, i]
            y, z = y + risk * design[c, i], z + risk * design[d, i]
            place = places[i]  # a set's last sample leaves its whole sums
            means[a, place], means[b, place], means[c, place], means[d, place] = w, x, y, z
    for column in range(columns):
        sums = means[column]
        for at in range(len(sets.events)):
            sums[at] /= sets.totals[at]
