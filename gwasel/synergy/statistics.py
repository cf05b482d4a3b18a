"""Exact statistics of genotype tables: the likelihood-ratio test and the adjusted score."""

import math

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.cholesky import factorise, whiten
from gwasel.core.elementary import fill
from gwasel.core.glm import Regression, climb, fit, regression
from gwasel.core.jit import as_float, inline, kernel
from gwasel.synergy.chisquare import corrected_score, neg_log_p
from gwasel.synergy.layout import Layout

_STAGES = (2, 2, 3)  # Newton steps between looks at the floor

TEST = np.dtype([("stat", "f8"), ("df", "i8"), ("score", "f8")])
"""A test's result. The score is -log P, and NaN where there is no test."""


@inline
def _log_share(part: float, whole: float) -> float:
    return part * math.log(part / whole) if part > 0 else 0.0


@inline
def _falls_short(
    floor: float, saturated: float, sparseness: float, rows: int, columns: int, work: Regression
) -> bool:
    """Whether part of a fit shows that a score is below the floor. Sparse tables take long to finish."""
    fill(work.coefficients, 0.0)
    df = -1
    for steps in _STAGES:
        lower, rank = climb(work, rows, columns, False, False, steps)
        df = rows - rank if df < 0 else df
        if not corrected_score(2 * (saturated - lower), df, sparseness) > floor - 1e-4:
            return True
    return False


@kernel
def _deviances(
    tables: Array, floors: Array, shape: Layout, excess: Array, work: Regression, out: Array
) -> None:
    for index in range(len(tables)):
        rows, saturated, sparseness = 0, 0.0, 0.0
        for cell in range(tables.shape[1]):
            cases = as_float(tables[index, cell, 0])
            controls = as_float(tables[index, cell, 1])
            if cases + controls > 0:
                work.response[rows], work.trials[rows] = cases, cases + controls
                for term in range(shape.n_lower):
                    work.design[term, rows] = shape.terms[term, cell]
                saturated += _log_share(cases, cases + controls)
                saturated += _log_share(controls, cases + controls)
                sparseness += excess[int(cases + controls)]
                rows += 1
        staged = shape.order > 2 and floors[index] > -math.inf
        if staged and _falls_short(floors[index], saturated, sparseness, rows, shape.n_lower, work):
            out[index]["score"] = math.nan
            continue
        fill(work.coefficients, 0.0)
        lower, rank = fit(work, rows, shape.n_lower, False, False)
        statistic = max(2 * (saturated - lower), 0.0) if rows > rank else 0.0
        df = rows - rank
        out[index]["stat"], out[index]["df"] = statistic, df
        out[index]["score"] = corrected_score(statistic, df, sparseness)


@kernel
def _scores(tables: Array, shape: Layout, cushion: float, gram: Array, moments: Array, out: Array) -> None:
    for index in range(len(tables)):
        occupied, total = 0, 0.0
        for j in range(shape.n_lower):
            moments[j] = 0.0
            for k in range(j + 1):
                gram[j, k] = 0.0
        for cell in range(tables.shape[1]):
            residual = as_float(tables[index, cell, 0])
            variance = tables[index, cell, 1]
            if variance > 0:
                variance += cushion
                occupied, total = occupied + 1, total + residual * residual / variance
                for j in range(shape.n_lower):
                    if shape.terms[j, cell]:
                        moments[j] += residual
                        for k in range(j + 1):
                            gram[j, k] += variance * shape.terms[k, cell]
        df = occupied - factorise(gram, shape.n_lower)
        statistic = max(total - whiten(gram, shape.n_lower, moments), 0.0)
        out[index]["stat"], out[index]["df"] = statistic, df
        out[index]["score"] = neg_log_p(statistic, df)


def deviance_test(tables: Array, shape: Layout, excess: Array, floors: Array | None = None) -> Array:
    """The saturated model against all lower-order terms, for [set, cell, cases or controls].

    A set that would score below its floor may be given no test.
    """
    floors = np.full(len(tables), -np.inf) if floors is None else floors
    out = np.empty(len(tables), TEST)
    _deviances(tables, floors, shape, excess, regression(len(shape.levels), shape.n_lower), out)
    return out


def score_test(tables: Array, shape: Layout, cushion: float) -> Array:
    """The weighted misfit of lower-order terms, for [set, cell, residual or variance]."""
    out = np.empty(len(tables), TEST)
    _scores(tables, shape, cushion, np.empty((shape.n_lower,) * 2), np.empty(shape.n_lower), out)
    return out
