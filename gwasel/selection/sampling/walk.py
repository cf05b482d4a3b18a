"""A walk on the expansion. Its steps are drawn at random and each is reversible, so the whole walk is too."""

import math
from typing import NamedTuple

from gwasel.core.arrays import Array
from gwasel.core.cholesky import factorise, half_log_determinant, whiten
from gwasel.core.jit import inline, kernel
from gwasel.core.stream import accepts, below, uniform
from gwasel.selection.sampling.pairs import redraw_pair
from gwasel.selection.sampling.proposals import Guides, propose, set_additions
from gwasel.selection.sampling.quadratic import ModelState, Quadratic, attempt, rebuild
from gwasel.selection.sampling.weighing import set_odds


class Stride(NamedTuple):
    """How one block's walks divide their steps."""

    steps: int
    scale_share: float
    pair_share: float
    pair_window: int


@kernel
def _log_evidence(members: Array, scale: int, pool: Quadratic, state: ModelState) -> float:
    """Several times quicker than `rebuild`, and leaves the state's model as it is."""
    k = len(members)
    ridge = pool.ridges[scale]
    gram = state.square
    total = 0.0
    for i in range(k):
        for j in range(i + 1):
            gram[i, j] = pool.gram[members[i], members[j]]
        gram[i, i] += ridge
        state.cross[i] = pool.scores[members[i]]
        total = total + pool.corrections[scale, members[i]]
    factorise(gram, k)
    return total + whiten(gram, k, state.cross) / 2 - half_log_determinant(gram, k) + k * math.log(ridge) / 2


@inline
def other_scale(scale: int, n_scales: int, stream: Array) -> int:
    """A symmetric proposal; the same scale if it would leave the grid."""
    other = scale + (-2, -1, -1, -1, 1, 1, 1, 2)[below(8, stream)]
    return other if 0 <= other < n_scales else scale


@kernel
def walk(
    start: Array,
    scale: int,
    stride: Stride,
    predictor: Array,
    guides: Guides,
    pool: Quadratic,
    state: ModelState,
    effects: Array,
    stream: Array,
) -> tuple[int, int, float, float]:
    """Returns the size and scale at the end, and the log evidences at both ends. The model is in `state`."""
    set_odds(predictor, pool, state)
    set_additions(guides.hints, state)
    first = value = rebuild(start, scale, pool, state)
    k = len(start)
    for _ in range(stride.steps):
        kind = uniform(stream)
        if kind >= stride.scale_share + stride.pair_share:
            position, slot, log_ratio = propose(k, guides, pool, state, stream)
            if log_ratio > -math.inf:
                gain = attempt(position, slot, k, scale, math.log(uniform(stream)) - log_ratio, pool, state)
                if not math.isnan(gain):
                    k, value = k + (slot >= 0) - (position >= 0), value + gain
        elif kind >= stride.scale_share:
            k, gain = redraw_pair(k, scale, stride.pair_window, len(guides.worth), pool, state, stream)
            value += gain
        else:
            other = other_scale(scale, len(pool.ridges), stream)
            if other != scale and accepts(_log_evidence(state.model[:k], other, pool, state) - value, stream):
                scale, value = other, rebuild(state.model[:k], other, pool, state)
    for position in range(k):
        effects[position, 0] = state.coefficients[position]
        effects[position, 1] = state.inverse[position, position]
    return k, scale, first, value
