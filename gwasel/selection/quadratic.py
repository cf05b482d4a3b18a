"""Approximate evidence from a quadratic expansion of the likelihood about one fit.

The expansion is a weighted linear model, so adding, dropping or swapping a term costs O(k²)
and touches no sample.
"""

import math
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array, aligned_zeros
from gwasel.core.jit import as_float, inline, kernel, summing_kernel
from gwasel.core.lanes import WIDTH, doubles, load, store
from gwasel.selection.evidence import Terms, column_of, find
from gwasel.selection.target import Target

_AIC_RIDGE = 0.02  # keeps collinear columns apart in single precision


class Quadratic(NamedTuple):
    """The expansion for some slots, with the fixed columns integrated out."""

    weights: Array
    scores: Array  # [slot] -> x'Vz, for the working response z
    projections: Array  # [slot] -> x on the whitened fixed columns
    shared_gram: Array  # x'Vx among shared slots; NaN until first needed
    own_gram: Array  # [own slot, any slot]
    ridges: Array  # [scale] -> the prior precision
    aic: bool


class Linear(NamedTuple):
    """One model under the expansion."""

    inverse: Array  # of the Gram matrix plus the ridge
    coefficients: Array
    cross: Array  # a candidate's products with the model's columns
    solved: Array  # inverse @ cross
    keys: Array
    sums: Array  # for risk indices: the Gram matrix of the sums, and their scores in a last row


class Walker(NamedTuple):
    """Room for a walk on the approximation."""

    quadratic: Quadratic
    unit: float
    linear: Linear
    spare: Linear
    model: Array
    inside: Array  # [slot] -> all false between uses
    flips: Array
    coordinates: Array  # these two keep the probit as it was before a walk
    predictor: Array


def linear(room: int) -> Linear:
    padded = (room // WIDTH + 3) * WIDTH  # rows are worked on in whole vectors
    coefficients, cross, solved = aligned_zeros((3, padded), np.float64)
    inverse = aligned_zeros((room + 1, padded), np.float64)
    sums = np.zeros((room + 1, room + 1))
    return Linear(inverse, coefficients, cross, solved, np.zeros(room + 1, np.int64), sums)


def ridges(target: Target) -> Array:
    return np.full(len(target.scales), _AIC_RIDGE) if target.aic else target.scales**-2.0


class Expansion:
    """Expands about a linear predictor, for shared columns and any others that join them."""

    def __init__(self, target: Target, shared: Array, predictor: Array, unit: float) -> None:
        if target.quantitative:
            weights, working = np.ones(len(predictor)), target.outcome / unit
        else:
            risks = 1 / (1 + np.exp(-predictor.clip(-30, 30)))
            weights = risks * (1 - risks)
            working = target.outcome - risks + weights * predictor
        weighted = target.fixed * weights
        curvature = weighted @ target.fixed.T + np.diag(target.fixed_precision + 1e-6)
        whitener = np.linalg.inv(np.linalg.cholesky(curvature))
        basis = whitener @ weighted
        left = working - (whitener @ (target.fixed @ working)) @ basis
        self.unit, self._target, self._weights = unit, target, weights.astype(np.float32)
        self._probes = np.vstack([left, basis]).astype(np.float32).T
        self._shared = shared @ self._probes
        self._gram = np.full((len(shared),) * 2, np.nan, np.float32)

    def over(self, terms: Terms) -> Quadratic:
        products = np.vstack([self._shared, terms.own @ self._probes]).astype(np.float64)
        own_gram = np.full((len(terms.own), len(products)), np.nan, np.float32)
        scores, projections = products[:, 0].copy(), products[:, 1:].copy()
        return Quadratic(
            self._weights, scores, projections, self._gram, own_gram, ridges(self._target), self._target.aic
        )


@summing_kernel
def _weighted_dot(x: Array, y: Array, weights: Array) -> float:
    total = 0.0
    for start in range(0, len(x), 4096):
        a = x[start : start + 4096]
        b = y[start : start + 4096]
        w = weights[start : start + 4096]
        part = np.float32(0)
        for i in range(len(a)):
            part += a[i] * b[i] * w[i]
        total += as_float(part)
    return total


@inline
def _product(member: int, other: int, terms: Terms, quadratic: Quadratic) -> float:
    """Chains may fill a shared entry at once: they write the same value."""
    n_shared, low, high = len(terms.shared), min(member, other), max(member, other)
    if high < n_shared:
        value = quadratic.shared_gram[np.uint64(member), np.uint64(other)]
    else:
        value = quadratic.own_gram[np.uint64(high - n_shared), np.uint64(low)]
    if value == value:
        return as_float(value)
    total = _weighted_dot(column_of(terms, low), column_of(terms, high), quadratic.weights)
    for k in range(quadratic.projections.shape[1]):
        total -= quadratic.projections[low, k] * quadratic.projections[high, k]
    if high < n_shared:
        quadratic.shared_gram[low, high] = quadratic.shared_gram[high, low] = total
    else:
        quadratic.own_gram[high - n_shared, low] = total
    return as_float(np.float32(total))


@inline
def gain(score: float, information: float, ridge: float, aic: bool) -> float:
    """The log Bayes factor of a column, from its score and its information with the ridge."""
    occam = 1.0 if aic else 0.5 * math.log(information / ridge)
    return 0.5 * score * score / information - occam


@inline
def _project(k: int, score: float, square: float, ridge: float, model: Linear) -> tuple[float, float]:
    """A candidate's score and information given the model, from `model.cross`."""
    stride = model.inverse.shape[1]
    for at in range(0, k, WIDTH):
        total = doubles(0)
        for j in range(k):
            total = total + load(model.inverse, j * stride + at) * model.cross[j]
        store(model.solved, at, total)
    for i in range(k):
        score -= model.cross[i] * model.coefficients[i]
        square -= model.cross[i] * model.solved[i]
    return score, max(square, 0.0) + ridge


@inline
def _add_outer(k: int, weight: float, coefficient: float, model: Linear) -> None:
    """Add weight · solved solved' to the inverse, and coefficient · solved to the coefficients."""
    stride, inverse, solved = model.inverse.shape[1], model.inverse, model.solved
    store(solved, k, doubles(0))
    for at in range(0, k, WIDTH):
        part = load(solved, at)
        store(model.coefficients, at, load(model.coefficients, at) + part * coefficient)
        part = part * weight
        for j in range(k):
            store(inverse, j * stride + at, load(inverse, j * stride + at) + part * solved[j])


@inline
def _append(k: int, score: float, information: float, model: Linear) -> None:
    variance = 1 / information
    _add_outer(k, variance, -score * variance, model)
    for j in range(k):
        model.inverse[j, k] = model.inverse[k, j] = -model.solved[j] * variance
    model.inverse[k, k], model.coefficients[k] = variance, score * variance


@inline
def _remove(k: int, position: int, model: Linear) -> None:
    """Drop a column, and move the last one into its place."""
    inverse, last = model.inverse, k - 1
    for at in range(0, k, WIDTH):
        store(model.solved, at, load(inverse[position], at))
    precision = 1 / inverse[position, position]
    _add_outer(k, -precision, -model.coefficients[position] * precision, model)
    for j in range(k):
        inverse[j, position] = inverse[j, last]
    for at in range(0, k, WIDTH):
        store(inverse[position], at, load(inverse[last], at))
    model.coefficients[position] = model.coefficients[last]


@inline
def _candidate(
    members: Array, slot: int, ridge: float, terms: Terms, quadratic: Quadratic, model: Linear
) -> tuple[float, float]:
    for i in range(len(members)):
        model.cross[i] = _product(members[i], slot, terms, quadratic)
    square = _product(slot, slot, terms, quadratic)
    return _project(len(members), quadratic.scores[slot], square, ridge, model)


@kernel
def _sum_indices(members: Array, terms: Terms, quadratic: Quadratic, model: Linear) -> int:
    count, sums, scores = 0, model.sums, model.sums[len(model.sums) - 1]
    for slot in members:
        for key in terms.indices[slot]:
            if key >= 0 and find(model.keys, count, key) == count:
                model.keys[count], scores[count] = key, 0.0
                count += 1
    for j in range(count):
        for i in range(count):
            sums[j, i] = 0.0
    for slot in members:
        for key in terms.indices[slot]:
            if key >= 0:
                column = find(model.keys, count, key)
                scores[column] += quadratic.scores[slot]
                for other in members:
                    product = _product(slot, other, terms, quadratic)
                    for other_key in terms.indices[other]:
                        if other_key >= 0:
                            sums[column, find(model.keys, count, other_key)] += product
    return count


@kernel
def rebuild(members: Array, scale: int, terms: Terms, quadratic: Quadratic, model: Linear) -> float:
    """Set `model` up for these slots, and return their approximate log evidence."""
    ridge, total, summed = quadratic.ridges[scale], 0.0, terms.indices.shape[1] > 0
    for k in range(_sum_indices(members, terms, quadratic, model) if summed else len(members)):
        if summed:
            for i in range(k):
                model.cross[i] = model.sums[k, i]
            score, information = _project(k, model.sums[-1, k], model.sums[k, k], ridge, model)
        else:
            score, information = _candidate(members[:k], members[k], ridge, terms, quadratic, model)
        total += gain(score, information, ridge, quadratic.aic)
        _append(k, score, information, model)
    return total


@inline
def change(
    members: Array, position: int, slot: int, scale: int, terms: Terms, quadratic: Quadratic,
    model: Linear,
) -> tuple[float, float, float]:  # fmt: skip
    """The change in log evidence on dropping a position and adding a slot; either may be -1.

    Also returns the added term's score and information.
    """
    ridge, total, score, information = quadratic.ridges[scale], 0.0, 0.0, 1.0
    if slot >= 0:
        score, information = _candidate(members, slot, ridge, terms, quadratic, model)
    if position >= 0:
        precision = 1 / model.inverse[position, position]
        lost = model.coefficients[position] * precision
        total -= gain(lost, max(precision, ridge), ridge, quadratic.aic)
        score += model.solved[position] * lost
        information += model.solved[position] ** 2 * precision
    if slot >= 0:
        total += gain(score, information, ridge, quadratic.aic)
    return total, score, information


@inline
def commit(
    changed: Array, position: int, slot: int, score: float, information: float, scale: int,
    terms: Terms, quadratic: Quadratic, model: Linear,
) -> None:  # fmt: skip
    """Make the change last evaluated; `changed` is the model that results."""
    k = len(changed) - (slot >= 0)
    if position >= 0:
        _remove(k + 1, position, model)
        if slot >= 0:
            ridge = quadratic.ridges[scale]
            score, information = _candidate(changed[:k], slot, ridge, terms, quadratic, model)
    if slot >= 0:
        _append(k, score, information, model)
