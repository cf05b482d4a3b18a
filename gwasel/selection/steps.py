"""The samplers' iterations.

An informed iteration walks on the quadratic approximation, by moves that are reversible for it,
and then accepts the whole walk by the ratio of exact to approximate evidence at its two ends.
That is Metropolis-Hastings for the exact posterior, at the price of one fit.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from gwasel.core.arrays import Array
from gwasel.core.elementary import copy
from gwasel.core.jit import as_float, as_int, inline, kernel, view
from gwasel.selection.carrying import Carrier, carry, prior_change, restore, undo
from gwasel.selection.evidence import Fitter, Terms, effect, find, log_evidence, remember
from gwasel.selection.latents import update_by_latents
from gwasel.selection.leaps import leap
from gwasel.selection.metropolis import update
from gwasel.selection.moves import Move, Proposals, add, drop, follow, propose
from gwasel.selection.probit import Probit, log_empty, log_prior_odds
from gwasel.selection.quadratic import Walker, approximate, change, commit, rebuild

HEAD = np.dtype([("size", "i4"), ("scale", "i4"), ("evidence", "f8"), ("prior", "f8"), ("empty", "f8")])
"""One draw: with the logs of its evidence, of its model's prior and of the empty model's prior."""

SIZE_MARGIN, SIZE_POWER = 8, 0.4
"""A walk's length grows as this power of the size that the prior expects, plus this margin."""

MEMBER = np.dtype([("term", "i4"), ("beta", "f4"), ("variance", "f4")])


class Position(NamedTuple):
    """Where a chain is. Kernels number terms by slot."""

    head: Array  # one HEAD
    model: Array
    effects: Array  # [position, mode or variance]
    trial: Array
    groups: Array


class Trace(NamedTuple):
    """What a run of iterations leaves behind."""

    wanted: Array  # [iteration] -> whether to record it
    heads: Array
    members: Array  # of the recorded draws, back to back
    coordinates: Array
    accepted: Array  # [iteration]
    entered: Array  # [slot] -> the first iteration at which it was in the model, or -1


@kernel
def _settle(model: Array, scale: int, evidence: float, at: Position, fitter: Fitter) -> None:
    """Move to the model last fitted."""
    at.head[0]["size"], at.head[0]["scale"], at.head[0]["evidence"] = len(model), scale, evidence
    copy(model, at.model)
    remember(model, fitter)
    for position in range(len(model)):
        at.effects[position, 0], at.effects[position, 1] = effect(position, fitter)


@kernel
def _try(move: Move, terms: Terms, fitter: Fitter, at: Position, rng: Generator) -> bool:
    """Let the exact evidence decide on the model in `at.trial`."""
    if move.size < 0:
        return False
    model = at.trial[: move.size]
    evidence = log_evidence(model, move.scale, terms, fitter)
    if not math.log(rng.random()) < evidence - at.head[0]["evidence"] + move.log_ratio:
        return False
    _settle(model, move.scale, evidence, at, fitter)
    return True


@inline
def _current(at: Position) -> tuple[Array, int]:
    return at.model[: at.head[0]["size"]], as_int(at.head[0]["scale"])


@inline
def _begin(terms: Terms, fitter: Fitter, at: Position) -> None:
    model, scale = _current(at)
    _settle(model, scale, log_evidence(model, scale, terms, fitter), at, fitter)


@view
def _groups(at: Position, groups: Array) -> Array:
    model, _ = _current(at)
    for position in range(len(model)):
        at.groups[position] = groups[model[position]]
    return at.groups[: len(model)]


@kernel
def _record(
    iteration: int, filled: tuple[int, int], groups: Array, probit: Probit, carrier: Carrier | None,
    at: Position, trace: Trace,
) -> tuple[int, int]:  # fmt: skip
    draws, members = filled
    model, _ = _current(at)
    for slot in model:
        if trace.entered[slot] < 0:
            trace.entered[slot] = iteration
    if not trace.wanted[iteration]:
        return filled
    head = at.head[0]
    # Over the density of any carried coefficients, which is the prior's once the model is emptied.
    log_ratio, emptier = prior_change(model, model[:0], groups, carrier, probit)
    head["prior"] = head["empty"] + emptier - log_ratio
    if carrier is not None:
        undo(carrier, probit)
    for position in range(len(model)):
        member = trace.members[members + position]
        member["term"] = model[position]
        member["beta"], member["variance"] = at.effects[position, 0], at.effects[position, 1]
    trace.heads[draws] = head
    copy(probit.coordinates, trace.coordinates[draws])
    return draws + 1, members + len(model)


@kernel
def _walk(
    length: int, terms: Terms, proposals: Proposals, walker: Walker, probit: Probit,
    carrier: Carrier | None, fitter: Fitter, at: Position, rng: Generator,
) -> tuple[Move, float]:  # fmt: skip
    """Take `length` steps on the approximation, and propose the model at their end with its `log_empty`."""
    start, scale = _current(at)
    quadratic = walker.quadratic
    linear = walker.linear
    model = walker.model
    size, moved, summed = len(start), False, terms.indices.shape[1] > 0
    empty = as_float(at.head[0]["empty"])
    copy(start, model)
    first = value = rebuild(start, scale, quadratic, linear)
    for _ in range(length):
        move = propose(model[:size], scale, terms.variants, proposals, at.trial, rng)
        if move.size < 0:
            continue
        trial, needed = at.trial[: move.size], -rng.standard_exponential() - move.log_ratio
        afresh, score, information, emptier = summed or max(move.position, move.slot) < 0, 0.0, 0.0, 0.0
        if afresh:
            gain = approximate(trial, move.scale, quadratic, linear) - value
        else:
            gain, score, information = change(
                model[:size], move.position, move.slot, scale, quadratic, linear
            )
        needed -= gain
        if carrier is not None:
            log_ratio, emptier = carry(model[:size], trial, proposals.groups, carrier, probit)
            needed -= log_ratio
        if not needed < 0:
            if carrier is not None:
                undo(carrier, probit)
            continue
        if not afresh:
            commit(size, move.position, move.slot, score, information, linear)
        elif not summed:
            rebuild(trial, move.scale, quadratic, linear)
        empty += emptier
        copy(trial, model)
        size, scale, value, moved = move.size, move.scale, value + gain, True
    copy(model[:size], at.trial)
    for position in range(0 if summed else size):
        fitter.guesses[model[position]] = linear.coefficients[position] * walker.unit
    return Move(size if moved else -1, scale, first - value, -1, -1), empty


@kernel
def run_informed(
    lengths: Array, sweeps: Array, terms: Terms, proposals: Proposals, walker: Walker,
    probit: Probit, carrier: Carrier | None, fitter: Fitter, at: Position, trace: Trace, rng: Generator,
) -> None:  # fmt: skip
    """Each iteration walks, then sweeps the coefficients so many times.

    A negative length is that many leaps. A length of 0 is one move judged by the exact evidence
    alone, which frees a chain from any model that the approximation badly underrates.
    """
    _begin(terms, fitter, at)
    head, filled = at.head[0], (as_int(0), as_int(0))
    head["empty"] = log_empty(probit)
    expected = 0.0
    for iteration in range(len(lengths)):
        if iteration == 0 or sweeps[iteration - 1] or lengths[iteration - 1] < 0:
            expected = follow(probit, carrier, proposals)
        (model, scale), empty = _current(at), head["empty"]
        if carrier is not None and lengths[iteration] >= 0:
            copy(probit.coordinates, carrier.saved)
        if lengths[iteration] < 0:
            copy(probit.coordinates, walker.coordinates)
            copy(probit.predictor, walker.predictor)
            count, variants = int(-lengths[iteration]), terms.variants
            move, empty = leap(
                count, model, scale, empty, variants, proposals, probit, carrier, walker, at.trial, rng
            )
        elif lengths[iteration]:
            # It may follow the coefficients that a walk holds fixed, though not the model.
            allowance = (SIZE_MARGIN + min(expected, proposals.max_size)) ** SIZE_POWER
            length = int(lengths[iteration] * allowance) + 1
            move, empty = _walk(length, terms, proposals, walker, probit, carrier, fitter, at, rng)
        else:
            move = propose(model, scale, terms.variants, proposals, at.trial, rng)
            if carrier is not None and move.size >= 0:
                log_ratio, emptier = carry(model, at.trial[: move.size], proposals.groups, carrier, probit)
                move, empty = Move(move.size, move.scale, move.log_ratio + log_ratio, -1, -1), empty + emptier
        trace.accepted[iteration] = _try(move, terms, fitter, at, rng)
        if trace.accepted[iteration]:
            head["empty"] = empty
        elif lengths[iteration] < 0:
            copy(walker.coordinates, probit.coordinates)
            copy(walker.predictor, probit.predictor)
        elif carrier is not None:
            restore(carrier, probit)
        for _ in range(sweeps[iteration]):
            head["empty"] = update(probit, _groups(at, proposals.groups), head["empty"], rng)
        filled = _record(iteration, filled, proposals.groups, probit, carrier, at, trace)


@kernel
def run_single_flip(
    flips: Array, terms: Terms, groups: Array, offset: float, max_size: int, probit: Probit,
    carrier: Carrier | None, latents: Array, fitter: Fitter, at: Position, trace: Trace, rng: Generator,
) -> None:  # fmt: skip
    """The paper's iteration: flip the given slot, then draw the coefficients through latent values."""
    _begin(terms, fitter, at)
    filled, n_scales = (as_int(0), as_int(0)), len(fitter.scales)
    for iteration in range(len(flips)):
        (model, scale), slot = _current(at), flips[iteration]
        odds = log_prior_odds(probit.predictor[groups[slot]]) + offset
        copy(model, at.trial)
        position = find(model, len(model), slot)
        if position < len(model):
            move = Move(drop(at.trial, len(model), position), scale, -odds, -1, -1)
        else:
            move = Move(add(at.trial, len(model), slot, terms.variants, max_size), scale, odds, -1, -1)
        trace.accepted[iteration] = _try(move, terms, fitter, at, rng)
        if rng.random() < 0.05:
            model, scale = _current(at)
            other = scale + (1 if rng.random() < 0.5 else -1)
            copy(model, at.trial)
            _try(
                Move(len(model) if 0 <= other < n_scales else -1, other, 0.0, -1, -1), terms, fitter, at, rng
            )
        at.head[0]["empty"] = update_by_latents(probit, _groups(at, groups), latents, rng)
        filled = _record(iteration, filled, groups, probit, carrier, at, trace)
