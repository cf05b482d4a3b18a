"""Approximate evidence from a quadratic expansion of the likelihood about one fit.

The expansion is a weighted linear model, so adding, dropping or swapping a term costs O(k²)
and touches no sample.
"""

import math
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array, aligned_zeros
from gwasel.core.cholesky import factorise, half_log_determinant, whiten
from gwasel.core.elementary import copy
from gwasel.core.jit import as_float, inline, kernel
from gwasel.core.lanes import WIDTH, doubles, lane_sum, load, multiply_halves, store, words
from gwasel.selection.evidence import find
from gwasel.selection.target import Target

_AIC_RIDGE = 0.02  # keeps collinear columns apart in single precision


class Quadratic(NamedTuple):
    """The expansion for some slots, with the fixed columns integrated out."""

    shared: Array  # [slot, sample] -> √V x, in whole numbers of its unit, two to a word
    own: Array
    units: Array
    scores: Array  # [slot] -> x'Vz, for the working response z
    projections: Array  # [slot] -> x on the whitened fixed columns
    squares: Array  # [slot] -> x'Vx
    shared_gram: Array  # x'Vx among shared slots; NaN until first needed
    own_gram: Array  # [own slot, any slot]
    indices: Array  # as in Terms
    ridges: Array  # [scale] -> the prior precision
    aic: bool
    stiffness: float  # multiplies the ridge in a fit, though not in the Occam factor
    corrections: Array  # [scale, slot] -> added to the log evidence while it is a member


class Linear(NamedTuple):
    """One model under the expansion."""

    inverse: Array  # of the Gram matrix plus the ridge
    coefficients: Array
    cross: Array  # a candidate's products with the model's columns
    solved: Array  # inverse @ cross
    keys: Array
    gram: Array  # scratch: of the model's columns, which may be sums; and their scores in a last row


class Walker(NamedTuple):
    """Room for a walk on the approximation."""

    quadratic: Quadratic
    unit: float
    linear: Linear
    model: Array
    inside: Array  # [slot] -> all false between uses
    by_slot: Array  # three rows of scratch
    coordinates: Array  # these two keep the probit as it was before a walk
    predictor: Array


def linear(room: int) -> Linear:
    padded = (room // WIDTH + 3) * WIDTH  # rows are worked on in whole vectors
    coefficients, cross, solved = aligned_zeros((3, padded), np.float64)
    inverse = aligned_zeros((room + 1, padded), np.float64)
    gram = np.zeros((room + 1, room + 1))
    return Linear(inverse, coefficients, cross, solved, np.zeros(room + 1, np.int64), gram)


def ridges(target: Target) -> Array:
    return np.full(len(target.scales), _AIC_RIDGE) if target.aic else target.scales**-2.0


@kernel
def _find_product(low: int, high: int, quadratic: Quadratic) -> float:
    """Chains may fill a shared entry at once: they write the same value."""
    n_shared, dots = len(quadratic.shared), words(0)
    x = quadratic.shared[low] if low < n_shared else quadratic.own[low - n_shared]
    y = quadratic.shared[high] if high < n_shared else quadratic.own[high - n_shared]
    for at in range(0, len(x), WIDTH):
        dots = dots + multiply_halves(load(x, at), load(y, at))
    total = np.int32(lane_sum(dots)) * quadratic.units[low] * quadratic.units[high]
    for k in range(quadratic.projections.shape[1]):
        total -= quadratic.projections[low, k] * quadratic.projections[high, k]
    if high < n_shared:
        quadratic.shared_gram[low, high] = quadratic.shared_gram[high, low] = total
    else:
        quadratic.own_gram[high - n_shared, low] = total
    return as_float(np.float32(total))


@inline
def _stored(member: int, other: int, quadratic: Quadratic) -> float:
    n_shared, low, high = len(quadratic.shared_gram), min(member, other), max(member, other)
    if high < n_shared:
        return as_float(quadratic.shared_gram[np.uint64(member), np.uint64(other)])
    return as_float(quadratic.own_gram[np.uint64(high - n_shared), np.uint64(low)])


@inline
def _product(member: int, other: int, quadratic: Quadratic) -> float:
    value = _stored(member, other, quadratic)
    return value if value == value else _find_product(min(member, other), max(member, other), quadratic)


@inline
def gain(score: float, information: float, ridge: float, aic: bool) -> float:
    """The log Bayes factor of a column, from its score and its information with the ridge."""
    occam = 1.0 if aic else 0.5 * math.log(information / ridge)
    return 0.5 * score * score / information - occam


@inline
def _project(k: int, score: float, square: float, ridge: float, model: Linear) -> tuple[float, float]:
    """A candidate's score and information given the model, from `model.cross`."""
    stride, inverse, cross = model.inverse.shape[1], model.inverse, model.cross
    store(cross, k, doubles(0))
    fitted = explained = doubles(0)
    for at in range(0, k, WIDTH):
        even = odd = doubles(0)  # two sums, so that neither waits for the other
        for j in range(0, k - 1, 2):
            even = even + load(inverse, j * stride + at) * cross[np.uint64(j)]
            odd = odd + load(inverse, (j + 1) * stride + at) * cross[np.uint64(j + 1)]
        solved = even + odd + load(inverse, (k - 1) * stride + at) * (cross[np.uint64(k - 1)] * (k & 1))
        store(model.solved, at, solved)
        fitted = fitted + load(cross, at) * load(model.coefficients, at)
        explained = explained + load(cross, at) * solved
    return score - lane_sum(fitted), max(square - lane_sum(explained), 0.0) + ridge


@inline
def _add_outer(k: int, vector: Array, weight: float, coefficient: float, model: Linear) -> None:
    """Add weight · vector vector' to the inverse, and coefficient · vector to the coefficients."""
    stride, inverse = model.inverse.shape[1], model.inverse
    store(vector, k, doubles(0))
    for at in range(0, k, WIDTH):
        part = load(vector, at)
        store(model.coefficients, at, load(model.coefficients, at) + part * coefficient)
        part = part * weight
        for j in range(k):
            store(inverse, j * stride + at, load(inverse, j * stride + at) + part * vector[j])


@inline
def _append(k: int, score: float, information: float, model: Linear) -> None:
    variance = 1 / information
    _add_outer(k, model.solved, variance, -score * variance, model)
    for j in range(k):
        model.inverse[j, k] = model.inverse[k, j] = -model.solved[j] * variance
    model.inverse[k, k], model.coefficients[k] = variance, score * variance


@inline
def _remove(k: int, position: int, is_swap: bool, model: Linear) -> None:
    """Drop a column, and move the last one into its place. In a swap, the candidate's `solved` follows."""
    inverse, last, pivot, solved = model.inverse, k - 1, model.cross, model.solved
    precision = 1 / inverse[position, position]
    shift = -solved[position] * precision * is_swap
    for at in range(0, k, WIDTH):
        store(pivot, at, load(inverse[position], at))
        store(solved, at, load(solved, at) + load(pivot, at) * shift)
    _add_outer(k, pivot, -precision, -model.coefficients[position] * precision, model)
    for j in range(k):
        inverse[j, position] = inverse[j, last]
    for at in range(0, k, WIDTH):
        store(inverse[position], at, load(inverse[last], at))
    model.coefficients[position], solved[position] = model.coefficients[last], solved[last]


@inline
def _products(members: Array, slot: int, quadratic: Quadratic, out: Array) -> None:
    total = 0.0
    for i in range(len(members)):  # in a loop of their own, so that the cache misses overlap
        out[i] = _stored(members[i], slot, quadratic)
        total += out[i]
    for i in range(0 if total == total else len(members)):
        out[i] = _product(members[i], slot, quadratic)


@kernel
def _sum_indices(members: Array, quadratic: Quadratic, model: Linear) -> int:
    count, sums, scores = 0, model.gram, model.gram[len(model.gram) - 1]
    for slot in members:
        for key in quadratic.indices[slot]:
            if key >= 0 and find(model.keys, count, key) == count:
                model.keys[count], scores[count] = key, 0.0
                count += 1
    for j in range(count):
        for i in range(count):
            sums[j, i] = 0.0
    for slot in members:
        for key in quadratic.indices[slot]:
            if key >= 0:
                column = find(model.keys, count, key)
                scores[column] += quadratic.scores[slot]
                for other in members:
                    product = _product(slot, other, quadratic)
                    for other_key in quadratic.indices[other]:
                        if other_key >= 0:
                            sums[column, find(model.keys, count, other_key)] += product
    return count


@kernel
def _set_gram(members: Array, quadratic: Quadratic, model: Linear) -> int:
    """Fill the lower triangle and the scores. Returns the number of columns."""
    if quadratic.indices.shape[1]:
        return _sum_indices(members, quadratic, model)
    for k in range(len(members)):
        _products(members[:k], members[k], quadratic, model.gram[k])
        model.gram[k, k], model.gram[-1, k] = quadratic.squares[members[k]], quadratic.scores[members[k]]
    return len(members)


@inline
def _corrections(members: Array, scale: int, quadratic: Quadratic) -> float:
    total = 0.0
    for slot in members:
        total += quadratic.corrections[scale, slot]
    return total


@kernel
def approximate(members: Array, scale: int, quadratic: Quadratic, model: Linear) -> float:
    """The log evidence of these slots. Several times quicker than `rebuild`, and leaves `model` as it is."""
    k, ridge, gram = _set_gram(members, quadratic, model), quadratic.ridges[scale], model.gram
    for j in range(k):
        gram[j, j] += ridge * quadratic.stiffness
    factorise(gram, k)
    occam = k if quadratic.aic else half_log_determinant(gram, k) - k * math.log(ridge) / 2
    return whiten(gram, k, gram[len(gram) - 1]) / 2 - occam + _corrections(members, scale, quadratic)


@kernel
def rebuild(members: Array, scale: int, quadratic: Quadratic, model: Linear) -> float:
    """Set `model` up for these slots, and return their approximate log evidence."""
    ridge, gram, total = quadratic.ridges[scale], model.gram, 0.0
    for k in range(_set_gram(members, quadratic, model)):
        copy(gram[k][:k], model.cross)
        score, information = _project(k, gram[-1, k], gram[k, k], ridge * quadratic.stiffness, model)
        total += gain(score, information, ridge, quadratic.aic)
        _append(k, score, information, model)
    return total + _corrections(members, scale, quadratic)


@inline
def change(
    members: Array, position: int, slot: int, scale: int, quadratic: Quadratic,
    model: Linear,
) -> tuple[float, float, float]:  # fmt: skip
    """The change in log evidence on dropping a position and adding a slot; either may be -1.

    Also returns the added term's score and information.
    """
    ridge, total, score, information = quadratic.ridges[scale], 0.0, 0.0, 1.0
    if slot >= 0:
        _products(members, slot, quadratic, model.cross)
        score, square = quadratic.scores[slot], quadratic.squares[slot]
        score, information = _project(len(members), score, square, ridge * quadratic.stiffness, model)
    if position >= 0:
        precision = 1 / model.inverse[position, position]
        lost = model.coefficients[position] * precision
        total -= gain(lost, max(precision, ridge), ridge, quadratic.aic)
        total -= quadratic.corrections[scale, members[position]]
        score += model.solved[position] * lost
        information += model.solved[position] ** 2 * precision
    if slot >= 0:
        total += gain(score, information, ridge, quadratic.aic) + quadratic.corrections[scale, slot]
    return total, score, information


@inline
def commit(size: int, position: int, slot: int, score: float, information: float, model: Linear) -> None:
    """Make the change last evaluated, to a model of this size."""
    if position >= 0:
        _remove(size, position, slot >= 0, model)
    if slot >= 0:
        _append(size - (position >= 0), score, information, model)
