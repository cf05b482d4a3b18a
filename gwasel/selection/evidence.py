"""The exact evidence of a model: Laplace's approximation at the true mode, or the paper's AIC."""

import math
from typing import NamedTuple

from gwasel.core.arrays import Array
from gwasel.core.cholesky import half_log_determinant, inverse_diagonal
from gwasel.core.glm import Regression, fit
from gwasel.core.jit import as_float, as_int, inline, kernel, view

_LARGEST_START = 3.0


class Terms(NamedTuple):
    """The terms that a kernel may use, each in a slot. A model is an array of slots."""

    shared: Array  # [slot, sample]: centred columns, common to all chains
    own: Array  # those of the remaining slots
    variants: Array
    indices: Array  # [slot, k] -> the risk indices it adds to, or -1; no columns if there are none


class Fitter(NamedTuple):
    """One thread's room for fitting models."""

    work: Regression  # begins with the intercept and the confounders
    n_samples: int
    start: Array  # coefficients of those fixed columns
    scales: Array
    aic: bool
    held: Array  # [model column] -> the slot copied into it, or its risk index
    columns: Array  # [position in the model] -> its first model column
    guesses: Array  # [slot] -> a starting coefficient
    summary: Array  # of the last fit: its number of model columns, and its dispersion


@view
def column_of(terms: Terms, slot: int) -> Array:
    return terms.shared[slot] if slot < len(terms.shared) else terms.own[slot - len(terms.shared)]


@inline
def find(keys: Array, count: int, key: int) -> int:
    """Where a key stands among the first `count`; `count` if it is not there."""
    place = 0
    while place < count and keys[place] != key:
        place += 1
    return place


@kernel
def _lay_out(model: Array, terms: Terms, fitter: Fitter) -> int:
    """Put the model's columns and starting values in place, and count the columns."""
    work, fixed, count = fitter.work, len(fitter.start), 0
    for position in range(len(model)):
        slot = model[position]
        source = column_of(terms, slot)
        for k in range(max(terms.indices.shape[1], 1)):
            summed = terms.indices.shape[1] > 0
            key = terms.indices[slot, k] if summed else slot
            if key < 0:
                break
            column = find(fitter.held, count, key) if summed else count
            target = work.design[fixed + column]
            if column < count:
                for i in range(len(source)):
                    target[i] += source[i]
            else:
                if summed or fitter.held[column] != key:
                    for i in range(len(source)):
                        target[i] = source[i]
                fitter.held[column], work.coefficients[fixed + column] = key, fitter.guesses[slot]
                count += 1
            if k == 0:
                fitter.columns[position] = column
    return count


@kernel
def log_evidence_near(model: Array, scale: int, information: float, terms: Terms, fitter: Fitter) -> float:
    """`log_evidence`, made quicker if the last fit began with all of this model but its last term.

    `information` is then a guess at that term's, and otherwise 0.
    """
    work, fixed, n = fitter.work, len(fitter.start), fitter.n_samples
    k, sd = _lay_out(model, terms, fitter), fitter.scales[scale]
    separated = False
    for column in range(fixed, fixed + k):
        work.precision[column] = 0.0 if fitter.aic else 1 / (sd * sd)
        separated |= fitter.aic and abs(work.coefficients[column]) > _LARGEST_START
    for column in range(fixed + k if separated else fixed):
        work.coefficients[column] = fitter.start[column] if column < fixed else 0.0
    primed = information > 0 and not (fitter.aic or work.gaussian or terms.indices.shape[1] > 0)
    for column in range(fixed + k if primed else 0):
        work.factor[fixed + k - 1, column] = math.sqrt(information) * (column == fixed + k - 1)
    value, _ = fit(work, n, fixed + k, not fitter.aic, primed)
    fitter.summary[0], fitter.summary[1] = k, 1.0
    if work.gaussian:
        squares = max(-2 * value, 1e-12 * n)
        value = -(n if fitter.aic else n - 1) / 2 * math.log(squares / n)
        fitter.summary[1] = squares / max(n - 3, 1)
    if fitter.aic:
        return value - k
    return value - k * math.log(sd) - half_log_determinant(work.factor, fixed + k)


@kernel
def log_evidence(model: Array, scale: int, terms: Terms, fitter: Fitter) -> float:
    """log p(y | model, s), up to a constant. The fit stays in `fitter`."""
    return log_evidence_near(model, scale, as_float(0), terms, fitter)


@inline
def effect(position: int, fitter: Fitter) -> tuple[float, float]:
    """The mode and variance of one member's coefficient in the last fit."""
    work, fixed = fitter.work, len(fitter.start)
    column, size = fixed + fitter.columns[position], fixed + int(fitter.summary[0])
    variance = inverse_diagonal(work.factor, size, column, work.step) * fitter.summary[1]
    return work.coefficients[column], variance


@inline
def remember(model: Array, fitter: Fitter) -> None:
    """Start later fits from the last one."""
    fixed = len(fitter.start)
    for position in range(len(model)):
        fitter.guesses[model[position]] = fitter.work.coefficients[fixed + fitter.columns[position]]
    for column in range(0 if fitter.aic else fixed):
        fitter.start[column] = fitter.work.coefficients[column]


@kernel
def fit_models(
    slots: Array, starts: Array, terms: Terms, fitter: Fitter, evidences: Array, effects: Array
) -> None:
    """Set evidences[model, scale] and effects[member, scale, mode or variance]."""
    for index in range(len(evidences)):
        model = slots[starts[index] : starts[index + 1]]
        for scale in range(len(fitter.scales)):
            evidences[index, scale] = log_evidence(model, as_int(scale), terms, fitter)
            remember(model, fitter)
            for position in range(len(model)):
                out = effects[starts[index] + position, scale]
                out[0], out[1] = effect(position, fitter)
