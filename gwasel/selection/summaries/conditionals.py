"""Rao-Blackwell estimates for the hot terms.

Call a model's bases the model itself, and the model less any one member. For any term j,

    P(j is in) = E Σ over the bases B of  π(B + j) / (π(B) + Σ_l π(B + l)),

since each base B is reached from just the models in that denominator. So a term is weighed against every
member that it could replace. Cold members are weak and nearly independent of the rest, and are left out.
"""

import math
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array, offsets
from gwasel.core.elementary import copy
from gwasel.core.jit import kernel, summing_kernel
from gwasel.selection.model.terms import Model
from gwasel.selection.sampling import sums
from gwasel.selection.sampling.pools import Pools
from gwasel.selection.sampling.quadratic import (
    INFORMATION,
    NOTHING,
    ODDS,
    ROW,
    SCORES,
    ModelState,
    Quadratic,
    model_state,
    own_score,
    rebuild,
)
from gwasel.selection.sampling.rounds import Tilt
from gwasel.selection.sampling.weighing import Supposing, look_around, mix_rows, set_odds, weigh


class Conditionals(NamedTuple):
    chances: Array  # [draw, hot term]; their mean is the PIP
    beta: Array  # [hot term], given inclusion
    variance: Array


@summing_kernel
def _add_base(
    supposing: Supposing,
    weight: float,
    scale: int,
    pool: Quadratic,
    state: ModelState,
    chances: Array,
    moments: Array,
) -> None:
    share = 1 / (1 + math.exp(min(-weigh(supposing, 0, len(chances), scale, pool, state), 600.0)))
    scores = state.by_slot[SCORES]
    information = state.by_slot[INFORMATION]
    rows = state.by_slot[ROW]
    ridge, first, second = pool.ridges[scale], moments[0], moments[1]
    for slot in range(len(chances)):
        chance, row = state.weights[slot] * share, rows[slot]
        variance = 1 / (max(information[slot] + row * row * supposing.precision, 0.0) + ridge)
        beta = (scores[slot] + row * supposing.lost) * variance
        chances[slot] += chance
        first[slot] += weight * chance * beta
        second[slot] += weight * chance * (beta * beta + variance)


@kernel
def _by_bases(
    members: Array,
    scale: int,
    weight: float,
    pool: Quadratic,
    state: ModelState,
    chances: Array,
    moments: Array,
) -> None:
    k = len(members)
    rebuild(members, scale, pool, state)
    look_around(k, 0, len(chances), pool, state)
    for position in range(k + (k < pool.max_size)):
        supposing = Supposing(0.0, 0.0, NOTHING, NOTHING)
        if position < k:
            mix_rows(state.inverse[position], k, 0, len(chances), pool, state)
            lost, precision = own_score(position, state)
            supposing = Supposing(lost, precision, pool.variants[members[position]], NOTHING)
        _add_base(supposing, weight, scale, pool, state, chances, moments)


@kernel
def _by_flips(
    members: Array,
    scale: int,
    weight: float,
    pool: Quadratic,
    state: ModelState,
    chances: Array,
    moments: Array,
) -> None:
    """For risk indices: each term's chance given all the others."""
    copy(members, state.model)
    value = sums.log_evidence(members, scale, pool, state)[0]
    size = len(members)
    for slot in range(len(chances)):
        flipped = sums.flip(slot, size, state.model)
        other, count = sums.log_evidence(state.model[:flipped], scale, pool, state)
        odds = state.by_slot[ODDS, slot] + (other - value if flipped > size else value - other)
        sums.flip(slot, flipped, state.model)
        if flipped < size:
            count = sums.log_evidence(members, scale, pool, state)[1]
        beta, variance = sums.effect_of(slot, count, pool, state)
        chances[slot] = (flipped <= pool.max_size) / (1 + math.exp(min(-odds, 600.0)))
        moments[0, slot] += weight * chances[slot] * beta
        moments[1, slot] += weight * chances[slot] * (beta * beta + variance)


def conditionals(
    pools: Pools, models: list[Model], coefficients: Array, weights: Array, tilt: Tilt | None = None
) -> Conditionals:
    study, hot = pools.study, pools.focus.hot
    pool, unit = pools.having(hot).quadratic, pools.unit
    predictors = study.prior.predictors(coefficients, pool.groups)
    pool = pool._replace(groups=np.arange(len(hot)))
    if tilt:
        pool.offsets[np.isin(hot, tilt.terms)] += tilt.shift
    terms = np.concatenate([m.terms for m in models])
    starts = offsets(np.array([len(m.terms) for m in models]))
    slots = np.searchsorted(hot, terms).clip(0, len(hot) - 1)
    is_hot = hot[slots] == terms
    slots, starts = slots[is_hot], offsets(is_hot)[starts].tolist()
    chances = np.zeros((len(models), len(hot)))
    moments = np.zeros((2, len(hot)))
    state = model_state(study.room, len(hot))
    weigh_draw = _by_flips if study.terms.are_summed else _by_bases
    for draw, model in enumerate(models):
        set_odds(predictors[draw], pool, state)
        weigh_draw(
            slots[starts[draw] : starts[draw + 1]],
            model.scale,
            weights[draw],
            pool,
            state,
            chances[draw],
            moments,
        )
    beta, second = moments / (weights @ chances + 1e-300)
    return Conditionals(chances, beta * unit, (second - beta**2) * pools.expansion.unit**2)
