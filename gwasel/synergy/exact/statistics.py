"""Exact statistics of genotype tables: the likelihood-ratio test and the adjusted score."""

import math

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.cholesky import factorise, whiten
from gwasel.core.elementary import copy, fill, smaller
from gwasel.core.glm import TO_THE_TOP, Regression, fit, regression
from gwasel.core.jit import as_float, as_int, inline, kernel
from gwasel.synergy.exact.ceiling import ceilings
from gwasel.synergy.exact.chisquare import corrected_score, neg_log_p
from gwasel.synergy.layout import Layout

TEST = np.dtype([("stat", "f8"), ("df", "i8"), ("score", "f8")])
"""A test's result. The score is -log P, and NaN where there is no test."""


@inline
def _log_share(part: float, whole: float) -> float:
    return part * math.log(part / whole) if part > 0 else 0.0


@kernel
def _deviances(
    tables: Array, terms: Array, shifts: Array, excess: Array, work: Regression, out: Array,
    coefficients: Array,
) -> None:  # fmt: skip
    for index in range(len(tables)):
        rows, saturated, sparseness = 0, 0.0, 0.0
        for cell in range(tables.shape[1]):
            cases, controls = as_float(tables[index, cell, 0]), as_float(tables[index, cell, 1])
            size, scale = cases + controls, shifts[index, cell, 1]
            if size > 0:
                work.response[rows], work.trials[rows] = cases / scale, size / scale
                work.offsets[rows] = shifts[index, cell, 0]
                for term in range(len(terms)):
                    work.design[term, rows] = terms[term, cell] * scale
                saturated += (_log_share(cases, size) + _log_share(controls, size)) / scale
                sparseness += excess[smaller(as_int(size), len(excess) - 1)]
                rows += 1
        fill(work.coefficients, 0.0)
        lower, rank = fit(work, rows, len(terms), False, TO_THE_TOP)
        df = rows - rank
        statistic = max(2 * (saturated - lower), 0.0) if df else 0.0
        out[index]["stat"], out[index]["df"] = statistic, df
        out[index]["score"] = corrected_score(statistic, df, sparseness)
        copy(work.coefficients, coefficients[index])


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


def _fit(tables: Array, terms: Array, shifts: Array, excess: Array) -> tuple[Array, Array]:
    out, coefficients = np.empty(len(tables), TEST), np.empty((len(tables), len(terms)))
    work = regression(terms.shape[1], len(terms))._replace(offsets=np.zeros(terms.shape[1]))
    _deviances(tables, np.ascontiguousarray(terms), shifts, excess, work, out, coefficients)
    return out, coefficients


def deviance_test(tables: Array, shape: Layout, excess: Array, floors: Array | None = None) -> Array:
    """The saturated model against all lower-order terms, for [set, cell, cases or controls].

    A set that scores below its floor may be given any score that does.
    """
    out, needed = np.zeros(len(tables), TEST), np.ones(len(tables), bool)
    if floors is not None and shape.order > 2:
        out["score"] = ceilings(tables, shape, excess, floors)
        needed = ~(out["score"] < floors)
    shifts = np.tile([0.0, 1.0], (needed.sum(), tables.shape[1], 1))
    out[needed] = _fit(tables[needed], shape.lower, shifts, excess)[0]
    return out


def fit_tables(tables: Array, terms: Array, shifts: Array) -> tuple[Array, Array]:
    """Deviances and coefficients. `shifts` hold each cell's offset and its flattening, as in `refit`."""
    tests, coefficients = _fit(tables, terms, shifts, np.zeros(1))
    return tests["stat"], coefficients


def score_test(tables: Array, shape: Layout, cushion: float) -> Array:
    """The weighted misfit of lower-order terms, for [set, cell, residual or variance]."""
    out = np.empty(len(tables), TEST)
    _scores(tables, shape, cushion, np.empty((shape.n_lower,) * 2), np.empty(shape.n_lower), out)
    return out
