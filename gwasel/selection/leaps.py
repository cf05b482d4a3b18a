"""Moves of the probit coefficients and the effect scale that take many variants along.

A model's weak members pin the coefficients and are pinned by them, so updating the two in turn
crawls. But those members are nearly independent, each with a chance that follows from its prior and
a guess at its Bayes factor. A leap changes the coefficients, and perhaps the scale, and then adds or
drops just enough members at random to follow the chances. That is reversible for the independent
law, so only the errors of the guesses, and the strong members, can refuse it.
"""

import math

from numpy.random import Generator

from gwasel.core.arrays import Array
from gwasel.core.elementary import copy, exp_negative_single, fill, log1p_unit_single
from gwasel.core.jit import as_float, as_int, inline, kernel, summing_kernel
from gwasel.selection.carrying import Carrier, prior_change, restore
from gwasel.selection.moves import Move, Proposals, add, entry
from gwasel.selection.probit import Probit, log_empty_after, log_prior_odds
from gwasel.selection.quadratic import Walker, approximate
from gwasel.selection.tails import log_odds, single

_SMALLEST_STEP, _LARGEST_STEP = 0.15, 3.0  # in log odds
_SLACK = 3.0  # of the guessed log ratio, beyond which it decides before the evidence is found


@inline
def _guess(predictor: float, offset: float, factor: float) -> float:
    """A slot's log odds under the independent law."""
    return log_odds(predictor) + single(offset + factor)


@summing_kernel
def _hazards(step: float, scale: int, proposals: Proposals, slopes: Array, out: Array) -> float:
    """Minus the log of each slot's chance of staying out, and their sum."""
    predictors, offsets, factors = proposals.predictors, proposals.offsets, proposals.factors[scale]
    total = 0.0
    for slot in range(len(out)):
        odds = _guess(predictors[slot] + step * slopes[slot], offsets[slot], factors[slot])
        hazard = max(odds, single(0)) + log1p_unit_single(exp_negative_single(abs(odds)))
        out[slot] = hazard if odds > -math.inf else 0.0
        total += out[slot]
    return total


@inline
def _excess(model: Array, step: float, scale: int, proposals: Proposals, slopes: Array) -> float:
    """The log of a model's weight in the pool, over its odds under the independent law."""
    total = 0.0
    for position in range(len(model)):
        slot = model[position]
        total += entry(slot, model[:position], proposals) + proposals.offsets[slot]
        if proposals.factors[scale, slot] > -math.inf:
            x = proposals.predictors[slot] + step * slopes[slot]
            total -= _guess(x, proposals.offsets[slot], proposals.factors[scale, slot])
    return total


@inline
def _choose(scale: int, n_scales: int, probit: Probit, rng: Generator) -> tuple[int, float, int]:
    """An axis, or -1 for the baseline; a step along it; and a scale. Smaller effects need more members."""
    kind, slope = rng.random() if len(probit.level) else 1.0, max(-0.8 * probit.baseline, 1.0)
    if kind < 0.4 and n_scales > 1:
        down = 1 if rng.random() < 0.5 else -1
        return as_int(-1), down * (1.2 * rng.random() - 0.1) / slope, scale - down
    step = rng.standard_normal() * _SMALLEST_STEP * math.pow(_LARGEST_STEP / _SMALLEST_STEP, rng.random())
    return as_int(-1) if kind < 0.7 else int(rng.random() * len(probit.effects)), step / slope, scale


@kernel
def _shift(axis: int, step: float, effect: Array, probit: Probit) -> float:
    """Move the coefficients, and return the change in their log prior."""
    change = 0.0
    for i in range(len(probit.effects)):
        part = step * (probit.level[i] if axis < 0 else as_float(i == axis))
        change -= part * (probit.coordinates[i] + part / 2)
        probit.coordinates[i] += part
    for group in range(len(effect)):
        probit.predictor[group] += step * effect[group]
    return change


@inline
def _thin(
    model: Array, step: float, proposals: Proposals, slopes: Array, before: Array, after: Array,
    trial: Array, rng: Generator,
) -> tuple[int, float]:  # fmt: skip
    """Put the members that stay in `trial`. Returns their number, and the strong ones' gain in prior."""
    kept, gain = 0, 0.0
    for slot in model:
        if proposals.factors[0, slot] == -math.inf:
            x = proposals.predictors[slot]
            gain += log_prior_odds(x + step * slopes[slot]) - log_prior_odds(x)
        elif rng.random() * math.expm1(-before[slot]) < math.expm1(-after[slot]):
            continue
        trial[kept], kept = slot, kept + 1
    return kept, gain


@inline
def _thicken(
    model: Array, size: int, before: Array, after: Array, inside: Array, variants: Array, max_size: int,
    trial: Array, rng: Generator,
) -> int:  # fmt: skip
    """Add to `trial` slots from outside the model, by their rises in hazard. Returns its size, or -1."""
    clock = rng.standard_exponential()
    for slot in model:
        inside[slot] = True
    for slot in range(len(before)):
        clock -= 0.0 if inside[slot] else max(after[slot] - before[slot], 0.0)
        if clock < 0:
            size, clock = add(trial, size, slot, variants, max_size), rng.standard_exponential()
    for slot in model:
        inside[slot] = False
    return size


@kernel
def leap(
    count: int, start: Array, scale: int, empty: float, variants: Array, proposals: Proposals,
    probit: Probit, carrier: Carrier | None, walker: Walker, trial: Array, rng: Generator,
) -> tuple[Move, float]:  # fmt: skip
    """Try so many leaps on the approximation. Leaves `probit` at their end, and returns its `log_empty`."""
    model, groups = walker.model, proposals.groups
    slopes, before, after = walker.by_slot[0], walker.by_slot[1], walker.by_slot[2]
    size, moved = len(start), False
    copy(start, model)
    fill(probit.effect, 1.0)
    first = value = approximate(start, scale, walker.quadratic, walker.linear)
    total = _hazards(as_float(0), scale, proposals, slopes, before)
    for _ in range(count):
        axis, step, other = _choose(scale, proposals.n_scales, probit, rng)
        if not 0 <= other < proposals.n_scales:
            continue
        effect = probit.effect if axis < 0 else probit.effects[axis]
        for slot in range(len(slopes)):
            slopes[slot] = effect[groups[slot]] * proposals.shrinks[slot]
        new_total = _hazards(step, other, proposals, slopes, after)

        kept, guess = _thin(model[:size], step, proposals, slopes, before, after, trial, rng)
        rises, new_size = 0.0, -1
        # Members leave at the old coefficients and join at the new, so the way back is the same.
        if carrier is not None:
            copy(probit.coordinates, carrier.saved)
        log_ratio, emptier = prior_change(model[:size], trial[:kept], groups, carrier, probit)
        for slot in trial[:kept]:
            x = probit.predictor[groups[slot]]
            rises += log_prior_odds(x + step * effect[groups[slot]]) - log_prior_odds(x)
        new_empty = log_empty_after(probit, effect, step)
        shifted = _shift(axis, step, effect, probit) + new_empty - empty - emptier
        guess += new_total - total + shifted
        early = guess - min(max(guess, -_SLACK), _SLACK) if other == scale else 0.0

        if early > -rng.standard_exponential():
            new_size = _thicken(
                model[:size], kept, before, after, walker.inside, variants, proposals.max_size, trial, rng
            )
        if new_size >= 0:
            joined, emptier = prior_change(trial[:kept], trial[:new_size], groups, carrier, probit)
            reached = approximate(trial[:new_size], other, walker.quadratic, walker.linear)
            log_ratio += rises + shifted + joined + new_total - total + reached - value - early
            log_ratio += _excess(trial[:new_size], step, other, proposals, slopes)
            log_ratio -= _excess(model[:size], as_float(0), scale, proposals, slopes)
            if log_ratio > -rng.standard_exponential():
                copy(trial[:new_size], model)
                for slot in range(len(slopes)):
                    proposals.predictors[slot] += step * slopes[slot]
                size, scale, value, empty, moved = new_size, other, reached, new_empty + emptier, True
                total, before, after = new_total, after, before
                continue
        _shift(axis, -step, effect, probit)
        if carrier is not None:
            restore(carrier, probit)
    copy(model[:size], trial)
    return Move(size if moved else -1, scale, first - value, -1, -1), empty
