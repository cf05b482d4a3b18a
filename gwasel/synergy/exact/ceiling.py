"""A cheap ceiling on a table's score, which spares most tables of three or more variants their fit.

The screen can only bound the degrees of freedom of a table with empty cells. Here they are exact, and the
deviance is bounded by that of a few rounds of proportional fitting, which stay within the lower-order model.
"""

import math

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.cholesky import factorise
from gwasel.core.elementary import fill, smaller
from gwasel.core.jit import as_float, as_int, inline, kernel
from gwasel.synergy.exact.chisquare import corrected_score
from gwasel.synergy.layout import Layout

_LOOKS, _ROUNDS, _PSEUDOCOUNT, _MARGIN = 4, 4, 0.01, 1e-4


@inline
def _freedom(table: Array, contrasts: Array, gram: Array) -> int:
    """The dimension of the interaction contrasts that give no weight to an empty cell."""
    for j in range(len(gram)):
        fill(gram[j], 0.0)
    for cell in range(len(table)):
        if table[cell, 0] + table[cell, 1] == 0:
            for j in range(len(gram)):
                if contrasts[cell, j]:
                    for k in range(j + 1):
                        gram[j, k] += contrasts[cell, j] * contrasts[cell, k]
    return len(gram) - factorise(gram, len(gram))


@inline
def _adjust(table: Array, lines: Array, odds: Array) -> None:
    for line in range(len(lines)):
        cases = controls = fit_cases = fit_controls = _PSEUDOCOUNT
        for level in range(lines.shape[1]):
            cell = lines[line, level]
            fitted = (table[cell, 0] + table[cell, 1]) / (1 + odds[cell])
            cases, controls = cases + table[cell, 0], controls + table[cell, 1]
            fit_cases, fit_controls = fit_cases + fitted * odds[cell], fit_controls + fitted
        factor = cases * fit_controls / (controls * fit_cases)
        for level in range(lines.shape[1]):
            odds[lines[line, level]] *= factor


@inline
def _deviance(table: Array, odds: Array) -> float:
    total = 0.0
    for cell in range(len(table)):
        cases, controls = as_float(table[cell, 0]), as_float(table[cell, 1])
        share = (1 + odds[cell]) / (cases + controls)
        total += cases * math.log(cases * share / odds[cell]) if cases else 0.0
        total += controls * math.log(controls * share) if controls else 0.0
    return 2 * total


@kernel
def _lower_ceilings(
    tables: Array, lines: Array, contrasts: Array, excess: Array, floors: Array, gram: Array, odds: Array,
    out: Array,
) -> None:  # fmt: skip
    for index in range(len(tables)):
        table, sparseness = tables[index], 0.0
        df = _freedom(table, contrasts, gram)
        for cell in range(len(table)):
            sparseness += excess[smaller(as_int(table[cell, 0] + table[cell, 1]), len(excess) - 1)]
        fill(odds, 1.0)
        out[index] = math.inf if df else -math.inf
        for _ in range(_LOOKS if df and floors[index] > -math.inf else 0):
            for _ in range(_ROUNDS):
                _adjust(table, lines, odds)
            out[index] = corrected_score(_deviance(table, odds), df, sparseness) + _MARGIN
            if out[index] < floors[index]:
                break


def ceilings(tables: Array, shape: Layout, excess: Array, floors: Array) -> Array:
    """No table scores more. Each is lowered only until it is under its floor."""
    contrasts = np.linalg.inv(shape.terms.astype(float))[:, shape.n_lower :].round()
    out, gram, odds = np.empty(len(tables)), np.empty((shape.df,) * 2), np.empty(len(shape.levels))
    _lower_ceilings(tables, shape.lines, np.ascontiguousarray(contrasts), excess, floors, gram, odds, out)
    return out
