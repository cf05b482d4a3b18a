"""A Gibbs step over pairs: free up to two members in a window of hot slots, and weigh their replacements.

This is the way between modes that are different pairs, and between one variant and two that mimic it.
"""

import math

from gwasel.core.arrays import Array
from gwasel.core.jit import inline, kernel
from gwasel.core.stream import accepts, below, uniform
from gwasel.selection.sampling.quadratic import (
    CLOSED,
    INFORMATION,
    NOTHING,
    ODDS,
    ROW,
    SCORES,
    ModelState,
    Quadratic,
    change,
    log_factor,
    project,
)
from gwasel.selection.sampling.weighing import Supposing, look_around, mix_rows, weigh


@inline
def _log_sum(a: float, b: float) -> float:
    high = max(a, b)
    return high + math.log1p(math.exp(min(a, b) - high)) if high > -math.inf else high


@kernel
def _weigh_partners(
    slot: int, k: int, scale: int, first: int, stop: int, pool: Quadratic, state: ModelState
) -> float:
    """`weigh`, as if this slot had been added. Each pair is met twice, so it counts for half."""
    score, information = project(slot, k, pool, state)
    mix_rows(state.solved, k, first, stop, pool, state)
    row, products = state.by_slot[ROW][first:stop], pool.gram[slot][first:stop]
    for at in range(len(row)):
        row[at] = products[at] - row[at]
    variance = 1 / (information + pool.ridges[scale])
    supposing = Supposing(-score * variance, -variance, NOTHING, pool.variants[slot])
    return weigh(supposing, first, stop, scale, pool, state) - math.log(2)


@kernel
def _choose(
    k: int,
    scale: int,
    first: int,
    stop: int,
    log_ways: tuple[float, float, float],
    pool: Quadratic,
    state: ModelState,
    stream: Array,
) -> tuple[int, int]:
    """None, one or two of a window's slots, by their posterior odds times the ways for that number."""
    whole, one, two = log_ways
    rows = state.by_slot
    ridge = pool.ridges[scale]
    chosen = partner = NOTHING
    look_around(k, first, stop, pool, state)
    for slot in range(first, stop):
        if rows[CLOSED, slot] == 0:
            weight = log_factor(
                rows[SCORES, slot], max(rows[INFORMATION, slot], 0.0) + ridge, ridge, pool.aic
            )
            weight += rows[ODDS, slot] + pool.corrections[scale, slot]
            weight += _log_sum(one, two + _weigh_partners(slot, k, scale, first, stop, pool, state))
            whole = _log_sum(whole, weight)
            chosen = slot if accepts(weight - whole, stream) else chosen
    if chosen >= 0:
        paired = two + _weigh_partners(chosen, k, scale, first, stop, pool, state)
        left = uniform(stream) if accepts(paired - _log_sum(one, paired), stream) else -1.0
        for slot in range(first, stop):
            if left >= 0 and state.weights[slot] > 0:
                partner, left = slot, left - state.weights[slot]
    return chosen, partner


@kernel
def redraw_pair(
    k: int, scale: int, width: int, n_hot: int, pool: Quadratic, state: ModelState, stream: Array
) -> tuple[int, float]:
    """Returns the new size, and the gain. Half of these steps keep a member, so that three can become two.

    The window is put over a member, so its chance is its share of the model, and that weighs on the choice.
    """
    anchor = state.model[below(k, stream)] if k else n_hot
    if anchor >= n_hot:
        return k, 0.0
    stop = anchor + 1 + below(width, stream)
    first = max(stop - width, 0)
    stop = min(stop, n_hot)
    least = below(2, stream)
    held = 0
    for position in range(k):
        held += first <= state.model[position] < stop
    kept, gain = max(held - 2, least), 0.0
    if k - held + kept + 2 > pool.max_size:
        return k, gain
    while held > kept:
        position = below(k, stream)
        if first <= state.model[position] < stop:
            gain += change(position, NOTHING, k, scale, pool, state)
            k -= 1
            held -= 1
    fewer = 0.0 if kept == least else -math.inf  # models that would have kept fewer cannot come this way
    none = fewer + math.log(kept / k) if kept else -math.inf
    ways = none, fewer - math.log(k + 1), -math.log((kept + 1) * (k + 2) / 2)
    for slot in _choose(k, scale, first, stop, ways, pool, state, stream):
        if slot >= 0:
            gain, k = gain + change(NOTHING, slot, k, scale, pool, state), k + 1
    return k, gain
