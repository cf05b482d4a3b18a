"""One model under an expansion.

The expansion is a linear model, so adding, dropping or swapping a term costs O(k²) and touches no sample.
"""

import math
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array, aligned_zeros
from gwasel.core.jit import inline, kernel
from gwasel.core.lanes import WIDTH, doubles, lane_sum, load, store

NOTHING = -1


class Quadratic(NamedTuple):
    """The posterior within a pool, as the expansion has it. Terms are known by their slots."""

    gram: Array
    scores: Array
    corrections: Array  # [scale, slot] -> added to the log evidence while it is a member
    ridges: Array  # [scale] -> the prior precision
    aic: bool
    variants: Array
    indices: Array  # [slot, k] -> its risk indices; no columns if there are none
    max_size: int
    groups: Array  # [slot] -> its row of the prior
    offsets: Array  # added to its log prior odds
    growth: Array  # [k] -> added too, for a cold term that joins k others


class ModelState(NamedTuple):
    """One thread's model, with room for any pool up to some size."""

    model: Array  # slots
    inverse: Array  # of the members' Gram matrix plus the ridge
    coefficients: Array
    cross: Array  # a candidate's products with the members
    solved: Array  # inverse @ cross
    square: Array  # scratch
    by_slot: Array  # rows named below
    weights: Array  # [slot] -> scratch, in single precision


ODDS, ADDITIONS, SCORES, INFORMATION, CLOSED, ROW, LOGS = range(7)
"""A slot's log prior odds; a running total of their weights as additions; and five rows for `weighing`."""


def model_state(size: int, n_slots: int) -> ModelState:
    padded, width = (size // WIDTH + 3) * WIDTH, (max(n_slots, size) // 16 + 1) * 16  # in whole vectors
    coefficients, cross, solved = aligned_zeros((3, padded), np.float64)
    return ModelState(
        np.zeros(size + 2, np.int64),
        aligned_zeros((size + 2, padded), np.float64),
        coefficients,
        cross,
        solved,
        np.zeros((size + 2, size + 2)),
        aligned_zeros((7, width), np.float64),
        aligned_zeros((width,), np.float32),
    )


@inline
def log_factor(score: float, information: float, ridge: float, aic: bool) -> float:
    """The log Bayes factor of a column, from its score and its information with the ridge."""
    return 0.5 * score * score / information - (1.0 if aic else 0.5 * math.log(information / ridge))


@inline
def project(slot: int, k: int, pool: Quadratic, state: ModelState) -> tuple[float, float]:
    """A candidate's score and information given the k members. Sets `cross` and `solved`."""
    stride = state.inverse.shape[1]
    inverse = state.inverse
    cross = state.cross
    for j in range(k):  # along the members' rows, which stay in cache
        cross[j] = pool.gram[np.uint64(state.model[j]), np.uint64(slot)]
    store(cross, k, doubles(0))
    fitted = explained = doubles(0)
    for at in range(0, k, WIDTH):
        even = odd = doubles(0)  # two sums, so that neither waits for the other
        for j in range(0, k - 1, 2):
            even = even + load(inverse, j * stride + at) * cross[np.uint64(j)]
            odd = odd + load(inverse, (j + 1) * stride + at) * cross[np.uint64(j + 1)]
        solved = even + odd + load(inverse, (k - 1) * stride + at) * (cross[np.uint64(k - 1)] * (k & 1))
        store(state.solved, at, solved)
        fitted = fitted + load(cross, at) * load(state.coefficients, at)
        explained = explained + load(cross, at) * solved
    return pool.scores[slot] - lane_sum(fitted), max(pool.gram[slot, slot] - lane_sum(explained), 0.0)


@inline
def _add_outer(k: int, vector: Array, weight: float, coefficient: float, state: ModelState) -> None:
    """Add weight · vector vector' to the inverse, and coefficient · vector to the coefficients."""
    stride, inverse = state.inverse.shape[1], state.inverse
    store(vector, k, doubles(0))
    for at in range(0, k, WIDTH):
        part = load(vector, at)
        store(state.coefficients, at, load(state.coefficients, at) + part * coefficient)
        part = part * weight
        for j in range(k):
            store(inverse, j * stride + at, load(inverse, j * stride + at) + part * vector[j])


@inline
def _append(k: int, slot: int, score: float, information: float, state: ModelState) -> None:
    variance = 1 / information
    _add_outer(k, state.solved, variance, -score * variance, state)
    for j in range(k):
        state.inverse[j, k] = state.inverse[k, j] = -state.solved[j] * variance
    state.model[k] = slot
    state.inverse[k, k] = variance
    state.coefficients[k] = score * variance


@inline
def _remove(k: int, position: int, is_swap: bool, state: ModelState) -> None:
    """Drop a member, and move the last one into its place. In a swap, the candidate's `solved` follows."""
    inverse = state.inverse
    last = k - 1
    pivot = state.cross
    solved = state.solved
    precision = 1 / inverse[position, position]
    shift = -solved[position] * precision if is_swap else 0.0
    for at in range(0, k, WIDTH):
        store(pivot, at, load(inverse[position], at))
        store(solved, at, load(solved, at) + load(pivot, at) * shift)
    _add_outer(k, pivot, -precision, -state.coefficients[position] * precision, state)
    for j in range(k):
        inverse[j, position] = inverse[j, last]
    for at in range(0, k, WIDTH):
        store(inverse[position], at, load(inverse[last], at))
    state.coefficients[position], solved[position] = state.coefficients[last], solved[last]
    state.model[position] = state.model[last]


@inline
def own_score(position: int, state: ModelState) -> tuple[float, float]:
    """A member's score and information, with the ridge, given the others."""
    precision = 1 / state.inverse[position, position]
    return state.coefficients[position] * precision, precision


@inline
def attempt(
    position: int, slot: int, k: int, scale: int, needed: float, pool: Quadratic, state: ModelState
) -> float:
    """Drop a position and add a slot, either of which may be NOTHING, if that gains more than is needed.

    Returns the gain in log evidence; NaN if the change was not made.
    """
    ridge = pool.ridges[scale]
    gain = 0.0
    score = 0.0
    information = 1.0
    if slot >= 0:
        score, information = project(slot, k, pool, state)
    if position >= 0:
        lost, precision = own_score(position, state)
        gain -= log_factor(lost, max(precision, ridge), ridge, pool.aic)
        gain -= pool.corrections[scale, state.model[position]]
        score += state.solved[position] * lost
        information += state.solved[position] ** 2 * precision
    if slot >= 0:
        gain += log_factor(score, information + ridge, ridge, pool.aic) + pool.corrections[scale, slot]
    if not gain > needed:
        return math.nan
    if position >= 0:
        _remove(k, position, slot >= 0, state)
    if slot >= 0:
        _append(k - (position >= 0), slot, score, information + ridge, state)
    return gain


@kernel
def change(position: int, slot: int, k: int, scale: int, pool: Quadratic, state: ModelState) -> float:
    """`attempt`, whatever the gain."""
    return attempt(position, slot, k, scale, -math.inf, pool, state)


@kernel
def rebuild(members: Array, scale: int, pool: Quadratic, state: ModelState) -> float:
    """Set `state` up for these slots, which may be its own, and return their log evidence."""
    total = 0.0
    for k in range(len(members)):
        total += change(NOTHING, members[k], k, scale, pool, state)
    return total
