"""Moves of the probit coefficients that carry the model along.

Where each variant says little, the model pins the coefficients and they pin it, so updating them
in turn crawls. Think of variant j as included when a uniform u_j is below its prior chance. Holding
the u of the hot variants while the coefficients move flips those that are crossed, and their prior
then cancels: only the evidence, and the cold variants' prior, can refuse the move.
"""

import math

from numpy.random import Generator

from gwasel.core.arrays import Array
from gwasel.core.jit import as_int, inline, kernel
from gwasel.core.lanes import WIDTH, load, store
from gwasel.selection.evidence import Terms, find
from gwasel.selection.moves import Move, Proposals, copy, drop
from gwasel.selection.probit import Probit, log_empty_after, log_excluded, log_prior_odds
from gwasel.selection.quadratic import Linear, Walker, change, commit, rebuild

MOST_FLIPS = 32
_SMALLEST_STEP, _LARGEST_STEP = 0.04, 1.5


@inline
def _cross(
    model: Array, effect: Array, step: float, n_hot: int, groups: Array, probit: Probit, walker: Walker,
    rng: Generator,
) -> tuple[int, float]:  # fmt: skip
    """List the hot slots that flip. Returns their number, and the log prior ratio that does not cancel."""
    log_ratio, count, clock = 0.0, 0, rng.standard_exponential()
    for slot in model:
        walker.inside[slot] = True
        if slot >= n_hot:
            x = probit.predictor[groups[slot]]
            log_ratio += log_prior_odds(x + step * effect[groups[slot]]) - log_prior_odds(x)
    for slot in range(n_hot):
        before = probit.predictor[groups[slot]]
        after = before + step * effect[groups[slot]]
        hazard = log_excluded(before) - log_excluded(after)
        log_ratio += hazard
        if walker.inside[slot]:
            hazard = log_excluded(-before) - log_excluded(-after)
        clock -= max(hazard, 0.0)  # so that it flips with chance 1 - exp(-hazard)
        if clock < 0:
            walker.flips[min(count, MOST_FLIPS)], clock = slot, rng.standard_exponential()
            count += 1
    for slot in model:
        walker.inside[slot] = False
    return count, log_ratio


@kernel
def _flip_all(
    model: Array, flips: Array, scale: int, terms: Terms, walker: Walker, linear: Linear, spare: Linear,
    trial: Array,
) -> tuple[int, float]:  # fmt: skip
    """Make the flips in `trial` and `spare`; return the new size and the gain in log evidence."""
    size, total = len(model), 0.0
    copy(model, trial)
    for at in range(0, size, WIDTH):
        store(spare.coefficients, at, load(linear.coefficients, at))
        for row in range(size):
            store(spare.inverse[row], at, load(linear.inverse[row], at))
    for flipped in flips:
        position = find(trial, size, flipped)
        position, slot = (position, as_int(-1)) if position < size else (as_int(-1), flipped)
        gain, score, information = change(trial[:size], position, slot, scale, terms, walker.quadratic, spare)
        if slot < 0:
            size = drop(trial, size, position)
        else:
            trial[size], size = slot, size + 1
        commit(trial[:size], position, slot, score, information, scale, terms, walker.quadratic, spare)
        total += gain
    return size, total


@kernel
def walk_jointly(
    length: int, start: Array, scale: int, empty: float, terms: Terms, proposals: Proposals, probit: Probit,
    walker: Walker, trial: Array, rng: Generator,
) -> tuple[Move, float]:  # fmt: skip
    """Take such moves on the approximation. Leaves `probit` at their end, and returns its `log_empty` too."""
    linear = walker.linear
    spare = walker.spare
    model = walker.model
    size = len(start)
    moved = False
    copy(start, model)
    first = value = rebuild(start, scale, terms, walker.quadratic, linear)
    for _ in range(length):
        axis = int(rng.random() * len(probit.effects))
        step = rng.standard_normal() * _SMALLEST_STEP * math.pow(_LARGEST_STEP / _SMALLEST_STEP, rng.random())
        effect = probit.effects[axis]
        count, log_ratio = _cross(
            model[:size], effect, step, len(terms.shared), proposals.groups, probit, walker, rng
        )
        if count > MOST_FLIPS:
            continue
        proposed = log_empty_after(probit, effect, step)
        log_ratio += proposed - empty - step * (probit.coordinates[axis] + step / 2)
        new_size, gain = _flip_all(
            model[:size], walker.flips[:count], scale, terms, walker, linear, spare, trial
        )
        if new_size <= proposals.max_size and gain + log_ratio > -rng.standard_exponential():
            copy(trial[:new_size], model)
            linear, spare, size, value, empty, moved = spare, linear, new_size, value + gain, proposed, True
            probit.coordinates[axis] += step
            for group in range(len(effect)):
                probit.predictor[group] += step * effect[group]
    copy(model[:size], trial)
    return Move(size if moved else -1, scale, first - value, -1, -1), empty
