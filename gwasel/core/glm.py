"""The one GLM fitter: ridge-penalised binomial, Gaussian or Cox regression by Newton's method."""

from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array, aligned_zeros
from gwasel.core.cholesky import factorise, solve
from gwasel.core.cox import RiskSets, partial_likelihood, set_means
from gwasel.core.elementary import exp_negative, larger, log1p_unit, smaller
from gwasel.core.jit import inline, kernel, summing_kernel

_CHUNK = 2048  # rows handled at a time, so that they stay in cache between passes
_TOLERANCE = 4e-7  # on the Newton decrement: twice the objective left to gain
TO_THE_TOP = 200  # steps
_ROWS_FOR_SINGLE = 256
_LEAST_PIVOT = 0.01  # of a column's square. Above it, single precision costs a log determinant under 1e-4


class Regression(NamedTuple):
    """A problem, its solution and the room to solve it. Any leading rows and columns may be used."""

    design: Array  # [column, row]
    response: Array  # successes, or the Gaussian outcome
    trials: Array  # or a Gaussian outcome's weights
    precision: Array  # of each coefficient's prior; 0 is flat
    coefficients: Array  # the start on entry, the mode on return
    factor: Array  # Cholesky factor of the curvature
    predictor: Array
    residual: Array
    weights: Array
    rounded: Array  # the weights in single precision
    gradient: Array
    step: Array
    gaussian: bool
    sets: RiskSets | None  # without them, nothing of Cox's model is compiled
    offsets: Array  # added to the linear predictor, unless there are none


def regression(rows: int, columns: int, gaussian: bool = False) -> Regression:
    """Room for a regression of up to this size."""
    padded = -(-rows // 16) * 16
    response, trials, predictor, residual, weights = aligned_zeros((5, padded), np.float64)
    precision, coefficients, gradient, step = np.zeros((4, columns))
    trials[:] = 1
    design = aligned_zeros((columns, padded), np.float32)
    factor = np.zeros((columns, columns))
    return Regression(
        design, response, trials, precision, coefficients, factor,
        predictor, residual, weights, aligned_zeros((padded,), np.float32), gradient, step, gaussian,
        None, np.empty(0),
    )  # fmt: skip


@summing_kernel
def _logistic(eta: Array, y: Array, trials: Array, residual: Array, weights: Array) -> float:
    total = 0.0
    for i in range(len(eta)):
        tail = exp_negative(abs(eta[i]))
        large = 1.0 / (1.0 + tail)
        small = tail * large
        # Counted from the unlikely outcome, so that near-certain rows keep their precision.
        unlikely = trials[i] - y[i] if eta[i] > 0 else y[i]
        excess = unlikely - trials[i] * small
        residual[i] = -excess if eta[i] > 0 else excess
        weights[i] = trials[i] * small * large
        total -= unlikely * abs(eta[i]) + trials[i] * log1p_unit(tail)
    return total


@summing_kernel
def _gaussian(eta: Array, y: Array, trials: Array, residual: Array, weights: Array) -> float:
    total = 0.0
    for i in range(len(eta)):
        weights[i], residual[i] = trials[i], trials[i] * (y[i] - eta[i])
        total -= 0.5 * residual[i] * (y[i] - eta[i])
    return total


@summing_kernel
def _evaluate(work: Regression, sets: RiskSets | None, rows: int, columns: int) -> float:
    """The objective at the current coefficients; sets the gradient, residuals and weights."""
    value = 0.0
    for j in range(columns):
        work.gradient[j] = -work.precision[j] * work.coefficients[j]
        value += 0.5 * work.gradient[j] * work.coefficients[j]
    chunk = _CHUNK if sets is None else larger(rows, 1)
    for start in range(0, rows, chunk):
        stop = smaller(start + chunk, rows)
        eta, y = work.predictor[start:stop], work.response[start:stop]
        residual, weights = work.residual[start:stop], work.weights[start:stop]
        for i in range(len(eta)):
            eta[i] = work.offsets[start + i] if len(work.offsets) else 0.0
        for j in range(columns):
            x, coefficient = work.design[j][start:stop], work.coefficients[j]
            for i in range(len(eta)):
                eta[i] += coefficient * x[i]
        if sets is not None:
            value += partial_likelihood(eta, y, sets, residual, weights)
        elif work.gaussian:
            value += _gaussian(eta, y, work.trials[start:stop], residual, weights)
        else:
            value += _logistic(eta, y, work.trials[start:stop], residual, weights)
        for j in range(columns):
            x, slope = work.design[j][start:stop], 0.0
            for i in range(len(eta)):
                slope += residual[i] * x[i]
            work.gradient[j] += slope
    return value


@inline
def _four(design: Array, first: int, columns: int, start: int, stop: int) -> tuple[Array, ...]:
    last = columns - 1
    return (
        design[first][start:stop],
        design[smaller(first + 1, last)][start:stop],
        design[smaller(first + 2, last)][start:stop],
        design[smaller(first + 3, last)][start:stop],
    )


@summing_kernel
def _add_products(design: Array, weights: Array, rows: int, columns: int, out: Array) -> None:
    """Add X'WX to the lower triangle, in the weights' precision and in 4 x 4 tiles that live in registers."""
    zero = weights.dtype.type(0)
    for start in range(0, rows, _CHUNK):
        stop = smaller(start + _CHUNK, rows)
        w = weights[start:stop]
        for j in range(0, columns, 4):
            a, b, c, d = _four(design, j, columns, start, stop)
            for k in range(0, j + 1, 4):
                e, f, g, h = _four(design, k, columns, start, stop)
                ae = af = ag = ah = be = bf = bg = bh = ce = cf = cg = ch = de = df = dg = dh = zero
                for i in range(len(w)):
                    wa, wb, wc, wd = w[i] * a[i], w[i] * b[i], w[i] * c[i], w[i] * d[i]
                    ae = ae + wa * e[i]
                    af = af + wa * f[i]
                    ag = ag + wa * g[i]
                    ah = ah + wa * h[i]
                    be = be + wb * e[i]
                    bf = bf + wb * f[i]
                    bg = bg + wb * g[i]
                    bh = bh + wb * h[i]
                    ce = ce + wc * e[i]
                    cf = cf + wc * f[i]
                    cg = cg + wc * g[i]
                    ch = ch + wc * h[i]
                    de = de + wd * e[i]
                    df = df + wd * f[i]
                    dg = dg + wd * g[i]
                    dh = dh + wd * h[i]
                tile = (ae, af, ag, ah, be, bf, bg, bh, ce, cf, cg, ch, de, df, dg, dh)
                for row in range(smaller(4, columns - j)):
                    for column in range(smaller(4, j + row + 1 - k)):
                        out[j + row, k + column] += tile[4 * row + column]


@inline
def _set_curvature(work: Regression, sets: RiskSets | None, weights: Array, rows: int, columns: int) -> None:
    for j in range(columns):
        for k in range(j):
            work.factor[j, k] = 0.0
        work.factor[j, j] = work.precision[j]
    _add_products(work.design, weights, rows, columns, work.factor)
    if sets is not None:
        set_means(work.design, columns, sets)
        _add_products(sets.means, sets.weights, len(sets.weights), columns, work.factor)


@kernel
def _factorise_curvature(work: Regression, rows: int, columns: int, single: bool) -> tuple[int, bool]:
    """Factorise X'WX + the prior precision at the current weights.

    Returns its rank, and whether `single` precision served, as it does unless columns are nearly collinear.
    """
    if single:
        for i in range(rows):
            work.rounded[i] = max(work.weights[i], 1e-25)  # subnormal numbers are slow
        _set_curvature(work, work.sets, work.rounded, rows, columns)
        for j in range(columns):
            work.step[j] = work.factor[j, j]
        rank = factorise(work.factor, columns)
        for j in range(columns):
            single &= _LEAST_PIVOT * work.step[j] <= work.factor[j, j] ** 2 < np.inf
        if single:
            return rank, True
    _set_curvature(work, work.sets, work.weights, rows, columns)
    return factorise(work.factor, columns), False


@inline
def _newton_step(work: Regression, columns: int) -> float:
    for j in range(columns):
        work.step[j] = work.gradient[j]
    return solve(work.factor, columns, work.step)


@kernel
def fit(work: Regression, rows: int, columns: int, need_curvature: bool, steps: int) -> tuple[float, int]:
    """Raise the penalised log likelihood for at most so many steps; return it and the design's rank.

    Under separation the value is the supremum. `factor` belongs to the mode only if
    `need_curvature`: the curvature is the costly part, and is reused while steps shrink fast.
    """
    value = _evaluate(work, work.sets, rows, columns)
    rank, single = _factorise_curvature(work, rows, columns, rows >= _ROWS_FOR_SINGLE)
    previous, stale = 1.0, False
    for _ in range(steps):
        decrement = _newton_step(work, columns)
        if stale and (need_curvature if decrement < _TOLERANCE else decrement > 0.05 * previous):
            _, single = _factorise_curvature(work, rows, columns, single)
            decrement = _newton_step(work, columns) / 4  # so a mode found is not lost to rounding
        if not decrement > _TOLERANCE:
            break
        length, move = 1.0, 1.0
        while True:
            for j in range(columns):
                work.coefficients[j] += move * work.step[j]
            reached = _evaluate(work, work.sets, rows, columns)
            if reached >= value - 1e-12 * abs(value) or length < 1e-12:
                break
            length *= 0.25
            move = -3 * length
        gain, value = reached - value, reached
        if gain <= 0 and length < 1:
            break
        previous, stale = max(gain, 0.0) * 2, not work.gaussian
    return value, rank
