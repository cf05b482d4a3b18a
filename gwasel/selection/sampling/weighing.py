"""Weighs every addition to a model at once, over a range of slots."""

import math
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.elementary import exp_negative_single, single
from gwasel.core.jit import as_float, summing_kernel
from gwasel.selection.model.tails import log_odds
from gwasel.selection.sampling.quadratic import (
    CLOSED,
    INFORMATION,
    LOGS,
    ODDS,
    ROW,
    SCORES,
    ModelState,
    Quadratic,
)

_NEGLIGIBLE = 55.0  # a weight so many nats below the largest counts as 0


class Supposing(NamedTuple):
    """A change of the model: scores gain lost · ROW, and information gains precision · ROW²."""

    lost: float
    precision: float
    freed: int  # a variant that leaves the model, or NOTHING
    barred: int  # one that joins it


@summing_kernel
def set_odds(predictor: Array, pool: Quadratic, state: ModelState) -> None:
    """From the probit's predictor of each group."""
    odds = state.by_slot[ODDS]
    groups = pool.groups
    offsets = pool.offsets
    for slot in range(len(groups)):
        odds[slot] = predictor[np.uint64(groups[slot])]
    for slot in range(len(groups)):
        odds[slot] = log_odds(odds[slot]) + offsets[slot]


@summing_kernel
def mix_rows(factors: Array, k: int, first: int, stop: int, pool: Quadratic, state: ModelState) -> None:
    """Set ROW to the sum of the members' rows of the Gram matrix, times their factors."""
    gram = pool.gram
    members = state.model
    last = k - 1
    out = state.by_slot[ROW][first:stop]
    for slot in range(len(out)):
        out[slot] = 0.0
    for at in range(0, k, 4):
        a, b = gram[members[at]][first:], gram[members[min(at + 1, last)]][first:]
        c, d = gram[members[min(at + 2, last)]][first:], gram[members[min(at + 3, last)]][first:]
        u, v = factors[at], factors[at + 1] if at < last else 0.0
        w, x = factors[at + 2] if at + 1 < last else 0.0, factors[at + 3] if at + 2 < last else 0.0
        for slot in range(len(out)):
            out[slot] += u * a[slot] + v * b[slot] + w * c[slot] + x * d[slot]


@summing_kernel
def look_around(k: int, first: int, stop: int, pool: Quadratic, state: ModelState) -> None:
    """Set SCORES and INFORMATION given the members, and CLOSED to -inf for their variants."""
    scores, information = state.by_slot[SCORES][first:stop], state.by_slot[INFORMATION][first:stop]
    closed = state.by_slot[CLOSED][first:stop]
    row = state.by_slot[ROW][first:stop]
    variants = pool.variants[first:stop]
    for at in range(len(scores)):
        scores[at] = pool.scores[first + at]
        information[at] = pool.gram[first + at, first + at]
        closed[at] = 0.0
    for position in range(k):
        mix_rows(state.inverse[position], k, first, stop, pool, state)
        member, coefficient = state.model[position], state.coefficients[position]
        products, variant = pool.gram[member][first:stop], pool.variants[member]
        for at in range(len(scores)):
            scores[at] -= coefficient * products[at]
            information[at] -= row[at] * products[at]
        for at in range(len(scores)):
            closed[at] = -math.inf if variants[at] == variant else closed[at]


@summing_kernel
def weigh(
    supposing: Supposing, first: int, stop: int, scale: int, pool: Quadratic, state: ModelState
) -> float:
    """Set `weights` to each slot's share of the posterior odds of an addition; return the sum's log."""
    lost, precision, freed, barred = supposing
    rows = state.by_slot
    ridge = pool.ridges[scale]
    aic = pool.aic
    scores = rows[SCORES][first:stop]
    information = rows[INFORMATION][first:stop]
    row = rows[ROW][first:stop]
    odds = rows[ODDS][first:stop]
    closed = rows[CLOSED][first:stop]
    logs = rows[LOGS][first:stop]
    variants, corrections = pool.variants[first:stop], pool.corrections[scale][first:stop]
    weights, highest = state.weights[first:stop], np.int32(-(2**30))  # a maximum of whole numbers vectorises
    for at in range(len(logs)):
        score = scores[at] + row[at] * lost
        variance = 1 / (max(information[at] + row[at] * row[at] * precision, 0.0) + ridge)
        shut = 0.0 if variants[at] == freed else closed[at]
        value = 0.5 * score * score * variance + odds[at] + corrections[at] + shut
        value = -math.inf if variants[at] == barred else value
        logs[at], weights[at] = value, ridge * variance
        highest = max(highest, np.int32(min(max(value, -1e9), 1e9)))
    top, total = highest + 1.0, single(0)
    for at in range(len(logs)):
        below = single(top - logs[at])
        occam = single(1 / math.e) if aic else np.sqrt(weights[at])
        weights[at] = exp_negative_single(below) * occam if below < single(_NEGLIGIBLE) else single(0)
        total += weights[at]
    share = single(1) / max(total, single(1e-30))
    for at in range(len(logs)):
        weights[at] *= share
    return as_float(top) + math.log(as_float(total))
