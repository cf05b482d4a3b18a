"""Proposals: add, drop, swap, split, merge, flip within a gene, and a change of the effect scale."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from gwasel.core.arrays import Array
from gwasel.core.elementary import copy, exp_negative_single
from gwasel.core.jit import as_float, inline, kernel, summing_kernel
from gwasel.selection.carrying import Carrier, marginal_predictor
from gwasel.selection.evidence import find
from gwasel.selection.neighbours import Neighbours
from gwasel.selection.probit import Probit
from gwasel.selection.tails import log_odds, single

FLIP, SWAP, SPLIT, SCALE = range(4)


class Proposals(NamedTuple):
    """What proposals are drawn from. None of it depends on the current model."""

    groups: Array  # [slot] -> its row of annotations
    offsets: Array  # these four are a Pool's
    families: Array
    entries: Array
    growth: Array
    hints: Array  # [slot] -> a guess at its log Bayes factor
    factors: Array  # [scale, slot] -> a closer one for weak slots, and -inf for the rest
    neighbours: Neighbours
    relatives: Array  # the slots, family after family
    spans: Array  # [slot] -> where its family starts and stops there
    mix: Array  # cumulative chances of the kinds of move; the rest flip a relative
    max_size: int
    n_scales: int
    predictors: Array  # these four follow the probit coefficients; see `marginal_predictor`
    shrinks: Array
    log_odds: Array  # with the offsets, but without what a Carrier finds
    additions: Array  # cumulative weights of each slot as an addition


class Move(NamedTuple):
    """A proposal. Its model is in the caller's `trial`."""

    size: int  # -1 if there is nothing to try
    scale: int
    log_ratio: float  # of the priors, and of the reverse proposal to this one
    position: int  # dropped, or -1
    slot: int  # added, or -1; both are -1 if the move is more than that


@summing_kernel
def _weigh_additions(predictors: Array, offsets: Array, hints: Array, odds: Array, weights: Array) -> float:
    expected = 0.0
    for slot in range(len(odds)):
        odds[slot] = log_odds(predictors[slot]) + offsets[slot]
    for slot in range(len(odds)):
        against = single(-odds[slot])
        expected += exp_negative_single(max(against, single(0)))
        weights[slot] = exp_negative_single(min(max(against - single(hints[slot]), single(0)), single(14)))
    return expected


@kernel
def follow(probit: Probit, carrier: Carrier | None, proposals: Proposals) -> float:
    """Bring the prior odds and the weights of additions up to date. Returns the prior's mean size."""
    groups, predictors, additions = proposals.groups, proposals.predictors, proposals.additions
    for slot in range(len(groups)):
        if carrier is None:
            predictors[slot], proposals.shrinks[slot] = probit.predictor[np.uint64(groups[slot])], 1.0
        else:
            predictors[slot], proposals.shrinks[slot] = marginal_predictor(groups[slot], carrier, probit)
    expected = _weigh_additions(predictors, proposals.offsets, proposals.hints, proposals.log_odds, additions)
    if carrier is not None:
        copy(proposals.offsets, proposals.log_odds)
    total = 0.0
    for slot in range(len(additions)):
        total += additions[slot]
        additions[slot] = total
    return expected


@inline
def _draw(cumulative: Array, uniform: float) -> int:
    value, low, size = uniform * cumulative[len(cumulative) - 1], 0, len(cumulative)
    while size > 1:
        half = size // 2
        low += half if cumulative[np.uint64(low + half - 1)] <= value else 0
        size -= half
    return low


@inline
def _chance(cumulative: Array, slot: int) -> float:
    below = as_float(cumulative[slot - 1]) if slot else 0.0
    return (cumulative[slot] - below) / max(cumulative[len(cumulative) - 1], 1e-30)


@inline
def _reach(slot: int, near: Neighbours) -> float:
    """The total weight of a slot's neighbours."""
    if slot >= len(near.weights) or near.starts[slot] == near.starts[slot + 1]:
        return 0.0
    return as_float(near.cumulative[near.starts[slot + 1] - 1])


@inline
def _neighbour(slot: int, near: Neighbours, rng: Generator) -> int:
    if not _reach(slot, near):
        return -1
    start = near.starts[slot]
    return near.slots[start + _draw(near.cumulative[start : near.starts[slot + 1]], rng.random())]


@inline
def _link(start: int, end: int, near: Neighbours) -> float:
    return near.r2[start, end] * near.weights[end] / max(_reach(start, near), 1e-30)


@inline
def drop(trial: Array, size: int, position: int) -> int:
    trial[position] = trial[size - 1]
    return size - 1


@inline
def add(trial: Array, size: int, slot: int, variants: Array, max_size: int) -> int:
    """The new size, or -1 if the variant is in already or there is no room."""
    if slot < 0 or size < 0 or size >= max_size:
        return -1
    for position in range(size):
        if variants[trial[position]] == variants[slot]:
            return -1
    trial[size] = slot
    return size + 1


@inline
def entry(slot: int, others: Array, proposals: Proposals) -> float:
    """What a slot adds to the log prior, given the pool, by its family and by the size."""
    family, count = proposals.families[slot], 0
    for other in others[: len(others) if family >= 0 else 0]:
        count += proposals.families[other] == family
    by_family = proposals.entries[slot, count] if family >= 0 and count < 2 else 0.0
    return by_family + proposals.growth[len(others)]


@inline
def _odds(slot: int, others: Array, proposals: Proposals) -> float:
    return proposals.log_odds[slot] + entry(slot, others, proposals)


@kernel
def _split_or_merge(
    model: Array, scale: int, variants: Array, proposals: Proposals, trial: Array, rng: Generator
) -> Move:
    """One term for two of its neighbours, or back: the way between modes that mimic each other."""
    k, split, near = len(model), rng.random() < 0.5, proposals.neighbours
    if k < 2 - split:
        return Move(-1, scale, 0.0, -1, -1)
    position = int(rng.random() * k)
    size, start = drop(trial, k, position), model[position]
    end = _neighbour(start, near, rng)
    if split:
        one, first, second = start, end, _neighbour(start, near, rng)
        size = add(trial, size, second, variants, proposals.max_size)
    else:
        position = int(rng.random() * size)
        one, first, second = end, start, trial[position]
        size = drop(trial, size, position)
    size = add(trial, size, end, variants, proposals.max_size)
    if size < 0 or second >= len(near.weights):
        return Move(-1, scale, 0.0, -1, -1)
    splitting = 2 * _link(one, first, near) * _link(one, second, near)
    merging = (_link(first, one, near) + _link(second, one, near)) / max(size, k)
    odds = proposals.log_odds
    log_ratio = odds[first] + odds[second] - odds[one] + math.log(merging / splitting)
    log_ratio += proposals.growth[min(size, k)]
    return Move(size, scale, log_ratio if split else -log_ratio, -1, -1)


@kernel
def _flip_a_relative(
    model: Array, scale: int, variants: Array, proposals: Proposals, trial: Array, rng: Generator
) -> Move:
    """A gene with members lifts its other variants far above their weights as additions."""
    k, nothing = len(model), Move(-1, scale, 0.0, -1, -1)
    if not k:
        return nothing
    anchor = model[int(rng.random() * k)]
    start, stop = proposals.spans[anchor, 0], proposals.spans[anchor, 1]
    slot = proposals.relatives[start + int(rng.random() * (stop - start))]
    position = find(model, k, slot)
    if position < k and slot != anchor:
        size = drop(trial, k, position)
        return Move(size, scale, math.log(k / size) - _odds(slot, trial[:size], proposals), position, -1)
    size = add(trial, k, slot, variants, proposals.max_size)
    if size < 0:
        return nothing
    return Move(size, scale, _odds(slot, model, proposals) + math.log(k / size), -1, slot)


@inline
def propose(
    model: Array, scale: int, variants: Array, proposals: Proposals, trial: Array, rng: Generator
) -> Move:
    k, choice, near = len(model), rng.random(), proposals.neighbours
    nothing = Move(-1, scale, 0.0, -1, -1)
    copy(model, trial)
    if choice < proposals.mix[FLIP] / 2:
        slot = _draw(proposals.additions, rng.random())
        size = add(trial, k, slot, variants, proposals.max_size)
        if size < 0:
            return nothing
        odds = _odds(slot, model, proposals)
        return Move(size, scale, odds - math.log(size * _chance(proposals.additions, slot)), -1, slot)
    if choice < proposals.mix[SWAP]:
        if k == 0:
            return nothing
        position = int(rng.random() * k)
        size, old = drop(trial, k, position), model[position]
        lost = _odds(old, trial[:size], proposals)
        if choice < proposals.mix[FLIP]:
            return Move(size, scale, math.log(k * _chance(proposals.additions, old)) - lost, position, -1)
        # Most swaps are between linked terms; the rest let unlinked rivals take turns.
        linked = rng.random() < 0.85
        slot = _neighbour(old, near, rng) if linked else _draw(proposals.additions, rng.random())
        if slot == old or add(trial, size, slot, variants, proposals.max_size) < 0:
            return nothing
        if linked:
            reverse = near.weights[old] * _reach(old, near) / (near.weights[slot] * _reach(slot, near))
        else:
            reverse = _chance(proposals.additions, old) / _chance(proposals.additions, slot)
        return Move(k, scale, _odds(slot, trial[:size], proposals) - lost + math.log(reverse), position, slot)
    if choice < proposals.mix[SPLIT]:
        return _split_or_merge(model, scale, variants, proposals, trial, rng)
    if choice >= proposals.mix[SCALE]:
        return _flip_a_relative(model, scale, variants, proposals, trial, rng)
    other = scale + (-2, -1, -1, -1, 1, 1, 1, 2)[int(rng.random() * 8)]
    return Move(k, other, 0.0, -1, -1) if 0 <= other < proposals.n_scales else nothing
