"""Proposals to add, drop or swap a term. What they are drawn from does not depend on the model."""

import math
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array, offsets
from gwasel.core.elementary import exp_negative_single, single
from gwasel.core.jit import as_float, as_int, inline, summing_kernel
from gwasel.core.stream import below, by_cumulative, uniform
from gwasel.selection.sampling.quadratic import ADDITIONS, NOTHING, ODDS, ModelState, Quadratic

_LEAST_R2 = 0.08
_ADD, _DROP, _LINKED_SWAP = 0.3, 0.6, 0.94  # cumulative chances; the rest let unlinked rivals take turns


class Guides(NamedTuple):
    """A hot slot's neighbours are the hot slots linked to it, with chances in proportion to r² · worth."""

    hints: Array  # [slot] -> a guess at its log Bayes factor
    worth: Array  # [hot slot]
    starts: Array  # [hot slot] -> its part of the next two
    neighbours: Array
    cumulative: Array


def guides_for(hints: Array, gram: Array, importance: Array) -> Guides:
    """Being neighbours is mutual, whatever the rounding: a swap must be reversible."""
    worth = np.sqrt(importance) + importance + 0.004
    squares = np.maximum(np.diag(gram), 1e-20)
    least = _LEAST_R2**0.25 * np.sqrt(squares)
    rows, slots = np.nonzero(np.abs(gram) >= np.outer(least, least))
    rows, slots = rows[rows != slots], slots[rows != slots]
    r2 = gram[rows, slots].astype(np.float64) ** 2 / (squares[rows] * squares[slots])
    starts = offsets(np.bincount(rows, minlength=len(gram)))
    running = np.append(0, r2 * worth[slots]).cumsum()
    return Guides(hints, worth, starts, slots.astype(np.int32), running[1:] - running[starts[rows]])


@summing_kernel
def set_additions(hints: Array, state: ModelState) -> None:
    """Weigh each slot by its guessed posterior odds, up to 1."""
    odds = state.by_slot[ODDS]
    additions = state.by_slot[ADDITIONS]
    total = 0.0
    for slot in range(len(hints)):
        additions[slot] = exp_negative_single(
            min(max(single(-odds[slot] - hints[slot]), single(0)), single(14))
        )
    for slot in range(len(hints)):
        total += additions[slot]
        additions[slot] = total


@inline
def _chance(cumulative: Array, slot: int) -> float:
    return (cumulative[slot] - (cumulative[slot - 1] if slot else 0.0)) / cumulative[len(cumulative) - 1]


@inline
def _reach(slot: int, guides: Guides) -> float:
    """The total weight of a slot's neighbours."""
    if slot >= len(guides.worth) or guides.starts[slot] == guides.starts[slot + 1]:
        return 0.0
    return as_float(guides.cumulative[guides.starts[slot + 1] - 1])


@inline
def propose(
    k: int, guides: Guides, pool: Quadratic, state: ModelState, stream: Array
) -> tuple[int, int, float]:
    """A position to drop, a slot to add, and the log ratio of their priors and proposals; or -inf."""
    kind = uniform(stream)
    odds = state.by_slot[ODDS]
    additions = state.by_slot[ADDITIONS][: len(guides.hints)]
    position = slot = NOTHING
    if k == (pool.max_size if kind < _ADD else 0):
        return position, slot, -math.inf
    old, n_hot = NOTHING, len(guides.worth)
    if kind < _ADD:
        slot = by_cumulative(additions, stream)
        log_ratio = odds[slot] - math.log((k + 1) * _chance(additions, slot))
    elif kind < _DROP:
        position = below(k, stream)
        old = state.model[position]
        log_ratio = math.log(k * _chance(additions, old)) - odds[old]
    else:
        position = below(k, stream)
        old = state.model[position]
        if kind >= _LINKED_SWAP:
            slot = by_cumulative(additions, stream)
            reverse = _chance(additions, old) / _chance(additions, slot)
        elif _reach(old, guides):
            first, stop = guides.starts[old], guides.starts[old + 1]
            slot = as_int(guides.neighbours[first + by_cumulative(guides.cumulative[first:stop], stream)])
            reverse = guides.worth[old] * _reach(old, guides) / (guides.worth[slot] * _reach(slot, guides))
        else:
            return position, slot, -math.inf
        log_ratio = odds[slot] - odds[old] + math.log(reverse)
    variant = pool.variants[slot] if slot >= 0 else NOTHING
    n_cold = 0
    is_held = False
    for other in range(k):
        n_cold += (state.model[other] >= n_hot) & (other != position)
        is_held |= (pool.variants[np.uint64(state.model[other])] == variant) & (other != position)
    if (slot >= n_hot) != (old >= n_hot):
        log_ratio += pool.growth[n_cold] if slot >= n_hot else -pool.growth[n_cold]
    return position, slot, -math.inf if is_held else log_ratio
