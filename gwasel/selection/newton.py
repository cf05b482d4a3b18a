"""Nearly independent draws of the coupled probit coefficients, proposed from a Newton step."""

import math

import numpy as np
from numpy.random import Generator

from gwasel.core.arrays import Array
from gwasel.core.cholesky import factorise, half_log_determinant, solve
from gwasel.core.elementary import fill
from gwasel.core.jit import inline, kernel, summing_kernel
from gwasel.selection.probit import CHUNK, COUPLED, Probit, hazard, log_prior_odds
from gwasel.selection.tails import single, tails

_MEMORIES = (0.0, 0.55)  # of each try: its correlation with the point before, were the law normal


@summing_kernel
def _survey(probit: Probit, groups: Array, shift: Array, out: Array) -> tuple[float, float]:
    """The log density and `log_empty` at shifted coordinates.

    Leaves the factor of the curvature there in `out`, and the Newton step in its last row.
    """
    effects, gradient, empty, value = probit.effects, out[COUPLED], 0.0, 0.0
    for i in range(len(shift)):
        gradient[i] = -probit.coordinates[i] - shift[i]
        value -= gradient[i] ** 2 / 2
        for j in range(i + 1):
            out[i, j] = i == j
    for start in range(0, len(probit.sizes), CHUNK):
        sizes, predictor = probit.sizes[start : start + CHUNK], probit.predictor[start : start + CHUNK]
        xs, slopes, bends = probit.chunk[0], probit.chunk[1], probit.chunk[2]
        for at in range(len(sizes)):
            xs[at] = predictor[at]
        for i in range(len(shift)):
            row, part = effects[i, start : start + CHUNK], np.float32(shift[i])
            for at in range(len(sizes)):
                xs[at] += part * row[at]
        outside = single(0)
        for at in range(len(sizes)):
            x, size = xs[at], sizes[at]
            excluded, _, down = tails(x)
            outside += size * excluded
            slopes[at], bends[at] = size * down, size * down * (down - x)
        empty += outside
        for i in range(len(shift)):
            row, total = effects[i, start : start + CHUNK], np.float32(0)
            for at in range(len(sizes)):
                total += slopes[at] * row[at]
            gradient[i] -= total
            for j in range(i + 1):
                other, total = effects[j, start : start + CHUNK], np.float32(0)
                for at in range(len(sizes)):
                    total += bends[at] * row[at] * other[at]
                out[i, j] += total
    for group in groups:
        x = probit.predictor[group]
        for i in range(len(shift)):
            x += shift[i] * effects[i, group]
        up, down = hazard(-x), hazard(x)
        value += log_prior_odds(x)
        for i in range(len(shift)):
            gradient[i] += (up + down) * effects[i, group]
            for j in range(i + 1):
                out[i, j] += (up * (up + x) - down * (down - x)) * effects[i, group] * effects[j, group]
    factorise(out, len(shift))
    solve(out, len(shift), gradient)
    return value + empty, empty


@inline
def _log_proposal(survey: Array, start: Array, end: Array, memory: float) -> float:
    total = 0.0
    for i in range(len(start)):
        part = 0.0
        for j in range(i, len(start)):
            part += survey[j, i] * (end[j] - start[j] - (1 - memory) * survey[COUPLED, j])
        total += part * part
    return half_log_determinant(survey, len(start)) - total / (2 * (1 - memory * memory))


@kernel
def update_by_newton(probit: Probit, groups: Array, rng: Generator) -> float:
    """Metropolis-Hastings steps that cost one pass over the groups each. Returns the new `log_empty`."""
    n = min(len(probit.effects), COUPLED)
    here, there, shift, trial = (
        probit.factors[0],
        probit.factors[1],
        probit.factors[2, 0, :n],
        probit.factors[2, 1, :n],
    )
    fill(shift, 0.0)
    value, empty = _survey(probit, groups, shift, here)
    for memory in _MEMORIES:
        fill(trial, 0.0)
        for j in range(n):
            noise = rng.standard_normal() * math.sqrt(1 - memory * memory)
            for i in range(j, n):
                trial[i] += here[i, j] * noise
        solve(here, n, trial)
        for i in range(n):
            trial[i] += shift[i] + (1 - memory) * here[COUPLED, i]
        proposed, proposed_empty = _survey(probit, groups, trial, there)
        reverse = _log_proposal(there, trial, shift, memory) - _log_proposal(here, shift, trial, memory)
        if proposed - value + reverse > -rng.standard_exponential():
            here, there, shift, trial, value, empty = there, here, trial, shift, proposed, proposed_empty
    for i in range(n):
        row, part = probit.effects[i], shift[i]
        probit.coordinates[i] += part
        for group in range(len(row) if part else 0):
            probit.predictor[group] += part * row[group]
    return empty
