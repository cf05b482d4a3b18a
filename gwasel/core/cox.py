"""Cox's partial likelihood as sums over risk sets, with strata, late entry, and Efron's or Breslow's ties.

A risk set has the total hazard T, of which D belongs to its d events. Under Efron's rule the k-th of them
meets T - f D, where f = k / d. Under Breslow's, all meet T.
"""

import math
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array, aligned_zeros
from gwasel.core.elementary import exp_negative, fill
from gwasel.core.jit import kernel, summing_kernel


class RiskRules(NamedTuple):
    """Who is compared with whom."""

    strata: Array | None = None  # numbered from 0; each has its own baseline hazard
    entries: Array | None = None  # a sample is at risk after this time
    efron: bool = True


class RiskSets(NamedTuple):
    """A stratum has one for each time of an event, latest first, and then an empty one."""

    places: Array  # [sample] -> the first set that holds it
    late: Array  # the samples that their stratum's last sets lack
    exits: Array  # [late sample] -> the first of those sets
    events: Array  # [set]
    tied: Array  # the sets that Efron's rule applies to
    tied_events: Array  # their events' samples, set after set
    # Going through the sets in order, each sample joins them once, and a late one leaves again.
    movers: Array
    move_places: Array
    move_signs: Array
    move_starts: Array  # [stratum], and then the end
    # What `partial_likelihood` leaves:
    risks: Array  # [sample] -> its hazard
    totals: Array  # [set] -> T
    hazards: Array  # [set] -> the baseline's, cumulated
    spared: Array  # [set] -> the part of its own hazard that its events do not meet
    scales: Array  # [row of `means`]
    shares: Array  # [tied set] -> the mean f, weighted by 1 / (T - f D)²
    # What `set_means` leaves:
    moved: Array  # scratch
    means: Array  # [column, set and then tied set]. The curvature is X'WX less their squares
    weights: Array  # -1 for each


def risk_sets(times: Array, events: Array, columns: int, rules: RiskRules) -> RiskSets:
    n, ended = len(times), events > 0
    strata = np.zeros(n, int) if rules.strata is None else rules.strata
    entries = np.full(n, -np.inf) if rules.entries is None else rules.entries
    distinct = np.unique(-times[ended])
    width = len(distinct) + 1
    own, entered = (strata * width + np.searchsorted(distinct, -each) for each in (times, entries))
    keys = np.union1d(own[ended], np.arange(1, strata.max() + 2) * width - 1)
    places, exits = np.searchsorted(keys, own), np.searchsorted(keys, entered)
    counts = np.bincount(places[ended], minlength=len(keys))
    ends = np.flatnonzero(counts == 0)
    places = np.where(places < exits, places, ends[strata])  # or else it is in no set
    at_risk = np.flatnonzero(counts[places])
    late = at_risk[counts[exits[at_risk]] > 0]
    is_tied = (counts > 1) & rules.efron
    tied, tied_events = np.flatnonzero(is_tied), np.flatnonzero(ended & is_tied[places])
    move_places = np.append(places[at_risk], exits[late])
    order = np.argsort(move_places, kind="stable")
    rows = len(keys) + len(tied)
    indices = {
        "places": places,
        "late": late,
        "exits": exits[late],
        "tied": tied,
        "tied_events": tied_events[np.argsort(places[tied_events], kind="stable")],
        "movers": np.append(at_risk, late)[order],
        "move_places": move_places[order],
    }
    return RiskSets(
        **{name: values.astype(np.uint32) for name, values in indices.items()},
        events=counts,
        move_signs=np.where(order < len(at_risk), 1.0, -1.0),
        move_starts=np.append(0, np.searchsorted(move_places[order], ends)),
        risks=np.empty(n),
        totals=np.empty(len(keys)),
        hazards=np.empty(len(keys)),
        spared=np.zeros(len(keys)),
        scales=np.zeros(rows),
        shares=np.empty(len(tied)),
        moved=np.empty(len(order)),
        means=aligned_zeros((columns, rows), np.float32),
        weights=np.full(rows, -1, np.float32),
    )


@summing_kernel
def _break_ties(sets: RiskSets) -> float:
    """Replace Breslow's terms by Efron's in the tied sets, and return the change in the log likelihood."""
    change, start = 0.0, 0
    for number in range(len(sets.tied)):
        at = sets.tied[number]
        count, total, dying = sets.events[at], sets.totals[at], 0.0
        for i in sets.tied_events[start : start + count]:
            dying += sets.risks[i]
        start += count
        fall, product = min(dying / total, 1.0), 1.0
        met = spared = squares = first = second = 0.0
        for k in range(count):
            f = k / count
            inverse = 1 / (1 - f * fall)
            met, spared = met + inverse, spared + f * inverse
            squares += inverse**2
            first, second = first + f * inverse**2, second + (f * inverse) ** 2
            product *= inverse
            if product > 1e150:
                change, product = change + math.log(product), 1.0
        change += math.log(product)
        sets.hazards[at], sets.spared[at] = met / total, spared / total
        # With S and E the sums of hazard times x over the set and its events, the d means (S - f E) /
        # (T - f D) have the same squares as one multiple of S - share E, and one of E.
        sets.shares[number], sets.scales[at] = first / squares, math.sqrt(squares) / total
        sets.scales[len(sets.events) + number] = math.sqrt(max(second - first**2 / squares, 0.0)) / total
    return change


@summing_kernel
def partial_likelihood(eta: Array, y: Array, sets: RiskSets, residual: Array, weights: Array) -> float:
    """Also sets each sample's expected events as its weight, and its martingale residual."""
    places, events, totals, hazards, risks = sets.places, sets.events, sets.totals, sets.hazards, sets.risks
    late, exits = sets.late, sets.exits
    top = -math.inf
    value = 0.0
    for i in range(len(eta)):
        top = max(top, eta[i])
    for i in range(len(eta)):
        risks[i] = exp_negative(top - eta[i])
        value += y[i] * (eta[i] - top)
    fill(totals, 0.0)
    for i in range(len(eta)):
        totals[places[i]] += risks[i]
    for number in range(len(late)):
        totals[exits[number]] -= risks[late[number]]
    running, product = 0.0, 1.0
    for at in range(len(events)):
        totals[at] = running = running + totals[at] if events[at] else 0.0
        # One logarithm serves a run of single events.
        product *= running if events[at] == 1 else 1.0
        if events[at] > 1:
            value -= events[at] * math.log(running)
        if not 1e-150 < product < 1e150:
            value, product = value - math.log(product), 1.0
    for at in range(len(events)):
        inverse = 1 / totals[at] if events[at] else 0.0
        hazards[at], sets.scales[at] = events[at] * inverse, math.sqrt(events[at]) * inverse
    value += _break_ties(sets)
    for at in range(len(events) - 1, -1, -1):
        hazards[at] = running = running + hazards[at] if events[at] else 0.0
    for i in range(len(eta)):
        weights[i] = risks[i] * hazards[places[i]]
    for i in sets.tied_events:
        weights[i] -= risks[i] * sets.spared[places[i]]
    for number in range(len(late)):
        i = late[number]
        weights[i] = max(weights[i] - risks[i] * hazards[exits[number]], 0.0)
    for i in range(len(eta)):
        residual[i] = y[i] - weights[i]
    return value - math.log(product)


@kernel
def set_means(design: Array, columns: int, sets: RiskSets) -> None:
    """At the hazards that `partial_likelihood` last set."""
    movers, moved, means, last = sets.movers, sets.moved, sets.means, columns - 1
    for move in range(len(movers)):
        moved[move] = sets.move_signs[move] * sets.risks[movers[move]]
    for a in range(0, columns, 4):  # four running sums, so that none waits for itself
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        for stratum in range(len(sets.move_starts) - 1):
            start, stop = sets.move_starts[stratum], sets.move_starts[stratum + 1]
            samples, risks, places = movers[start:stop], moved[start:stop], sets.move_places[start:stop]
            w = x = y = z = 0.0
            for move in range(len(samples)):
                i, risk = samples[move], risks[move]
                w, x = w + risk * design[a, i], x + risk * design[b, i]
                y, z = y + risk * design[c, i], z + risk * design[d, i]
                place = places[move]  # a set's last move leaves its whole sums
                means[a, place], means[b, place], means[c, place], means[d, place] = w, x, y, z
    for column in range(columns):
        sums, values, start = means[column], design[column], 0
        for number in range(len(sets.tied)):
            at, dying = sets.tied[number], 0.0
            for i in sets.tied_events[start : start + sets.events[at]]:
                dying += sets.risks[i] * values[i]
            start += sets.events[at]
            sums[at] -= sets.shares[number] * dying
            sums[len(sets.events) + number] = dying
        for row in range(len(sets.scales)):
            sums[row] *= sets.scales[row]
