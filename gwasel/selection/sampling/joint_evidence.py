"""The evidence of one trial model in several studies.

A member that acts in all K has K coefficients, which are independent under the prior: the mean of its
effects, and contrasts between them. One that acts in a single study has one.
"""

import math

from gwasel.core.addresses import floats_at
from gwasel.core.arrays import Array
from gwasel.core.elementary import find
from gwasel.core.jit import inline, kernel
from gwasel.selection.model.joint import N_COMMON
from gwasel.selection.model.quadratic import fit_model
from gwasel.selection.sampling import work as w
from gwasel.selection.sampling.work import Studies, Work, kept


@inline
def _relative_variance(pattern: int, coefficient: int, n_studies: int, correlations: Array) -> float:
    if pattern >= N_COMMON:
        return 1.0
    rho = correlations[pattern]
    return 1 - rho if coefficient else (1 + (n_studies - 1) * rho) / n_studies


@kernel
def fit_jointly(size: int, scale: int, studies: Studies, work: Work) -> tuple[float, float]:
    """As `fit_gram`. Member m's coefficients start at PLACES[m], and KEYS are their rows of `loadings`."""
    at, factor, mode = work.status[0], work.matrices[w.FACTOR], work.numbers[w.MODE]
    trial, keys, places = work.lists[w.TRIAL], work.lists[w.KEYS], work.lists[w.PLACES]
    n_studies, loadings, ridge = at.each - N_COMMON, studies.loadings, work.ridges[scale]
    length, origin, count, penalty = at.count // at.each, at.first // at.each, 0, 0.0
    for member in range(size):
        term = trial[member]
        variant, pattern = term // at.each, term % at.each
        position = find(work.lists[w.MEMBERS], at.size, term)
        row = work.rows[position] if position < at.size else floats_at(kept(w.GRAM_ROW, term, work), at.count)
        places[member] = count
        for coefficient in range(n_studies if pattern < N_COMMON else 1):
            key = keys[count] = coefficient if pattern < N_COMMON else n_studies + pattern - N_COMMON
            mode[count], places[member + 1] = 0.0, count + 1
            for study in range(n_studies):
                mode[count] += loadings[key, study] * studies.quadratics[0, study, origin + variant]
            for other in range(member + 1):
                theirs = trial[other] // at.each
                for column in range(places[other], places[other + 1]):
                    total = 0.0
                    for study in range(n_studies):
                        both = loadings[key, study] * loadings[keys[column], study]
                        total += both * row[study * length + theirs]
                    factor[count, column] = total
            variance = _relative_variance(pattern, coefficient, n_studies, studies.correlations)
            factor[count, count] += ridge / variance - ridge
            penalty, count = penalty + math.log(variance) / 2, count + 1
        penalty -= work.corrections[scale, at.first + term]
    at.n_coefficients = count
    fit, determinant = fit_model(factor, mode, count, ridge, False)
    for member in range(size):
        work.numbers[w.MEMBER_MODES, member] = mode[places[member]]
    return fit, penalty + determinant
