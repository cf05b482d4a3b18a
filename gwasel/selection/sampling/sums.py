"""The walk for risk indices, whose members share coefficients: each model is weighed afresh."""

import math

from gwasel.core.arrays import Array
from gwasel.core.cholesky import factorise, half_log_determinant, inverse_diagonal, solve
from gwasel.core.elementary import copy, find
from gwasel.core.jit import inline, kernel
from gwasel.core.stream import accepts, uniform
from gwasel.selection.sampling.proposals import Guides, propose, set_additions
from gwasel.selection.sampling.quadratic import LOGS, ModelState, Quadratic
from gwasel.selection.sampling.walk import Stride, other_scale
from gwasel.selection.sampling.weighing import set_odds


@kernel
def log_evidence(members: Array, scale: int, pool: Quadratic, state: ModelState) -> tuple[float, int]:
    """Also returns the number of indices, whose keys are left in LOGS and modes in `coefficients`."""
    keys = state.by_slot[LOGS]
    gram = state.square
    scores = state.coefficients
    ridge = pool.ridges[scale]
    width, places, count = pool.indices.shape[1], state.inverse[0], 0
    for at in range(len(members) * width):
        slot = members[at // width]
        key = pool.indices[slot, at % width]
        column = find(keys, count, key) if key >= 0 else -1
        places[at] = column
        if column == count:
            keys[count], scores[count], count = key, 0.0, count + 1
            for j in range(count):
                gram[column, j] = ridge * (j == column)
        if column >= 0:
            scores[column] += pool.scores[slot]
            gram[column, column] += pool.gram[slot, slot]
            for position in range(at // width + 1):
                product = pool.gram[slot, members[position]]
                for earlier in range(position * width, min(position * width + width, at)):
                    other = int(places[earlier])
                    if other >= 0:
                        gram[max(column, other), min(column, other)] += product * (1 + (other == column))
    factorise(gram, count)
    occam = 1.0 * count if pool.aic else half_log_determinant(gram, count) - count * math.log(ridge) / 2
    for slot in members:
        occam -= pool.corrections[scale, slot]
    return solve(gram, count, scores) / 2 - occam, count


@kernel
def effect_of(slot: int, count: int, pool: Quadratic, state: ModelState) -> tuple[float, float]:
    """The mode and variance of a member's first index, in the model last weighed."""
    column = find(state.by_slot[LOGS], count, pool.indices[slot, 0])
    return state.coefficients[column], inverse_diagonal(state.square, count, column, state.solved)


@inline
def flip(slot: int, size: int, model: Array) -> int:
    """Add a slot or drop it, and return the new size."""
    if slot < 0:
        return size
    position = find(model, size, slot)
    model[position] = model[size - 1] if position < size else slot
    return size - 1 if position < size else size + 1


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
    """As `walk.walk`."""
    set_odds(predictor, pool, state)
    set_additions(guides.hints, state)
    copy(start, state.model)
    model, size = state.model, len(start)
    first = value = log_evidence(start, scale, pool, state)[0]
    for _ in range(stride.steps):
        old = -1
        new = -1
        other = other_scale(scale, len(pool.ridges), stream)
        log_ratio = 0.0
        if uniform(stream) >= stride.scale_share:
            position, new, log_ratio = propose(size, guides, pool, state, stream)
            other = scale
            old = model[position] if position >= 0 else -1
        if log_ratio > -math.inf:
            trial = flip(new, flip(old, size, model), model)
            reached = log_evidence(model[:trial], other, pool, state)[0]
            if accepts(reached - value + log_ratio, stream):
                size, scale, value = trial, other, reached
            else:
                flip(old, flip(new, trial, model), model)
    count = log_evidence(model[:size], scale, pool, state)[1]
    for position in range(size):
        effects[position, 0], effects[position, 1] = effect_of(model[position], count, pool, state)
    return size, scale, first, value
