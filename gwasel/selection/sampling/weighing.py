"""The weight of every term, as the occupant of one slot given the other members: ω · BF, or 1 for none.

Without member l, u_j gains B_lj β_l / A_ll and d_j gains B_lj² / A_ll. So a slot costs one vector loop.
"""

import math

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.cholesky import solve
from gwasel.core.elementary import exp_negative_single, find, larger, single
from gwasel.core.jit import inline, kernel, summing_kernel
from gwasel.core.stream import uniform
from gwasel.selection.model.quadratic import gain_single, squares_left
from gwasel.selection.sampling import work as w
from gwasel.selection.sampling.evidence import fit_gram, gather, without
from gwasel.selection.sampling.joint_weighing import condition, refit_common
from gwasel.selection.sampling.work import NOTHING, Studies, Work, add_multiple

_BARRED = -1e9
_CHUNK = 64


@summing_kernel
def _score_terms(position: int, work: Work) -> float:
    """Sets each term's gain in fit as LOG_WEIGHTS, its determinant's factor as WEIGHTS, and its effect.

    Returns the fit of the other members.
    """
    at, vectors = work.status[0], work.vectors
    u, d, row = vectors[w.U], vectors[w.D], vectors[w.DIAGONAL]
    fits, factors, means, variances = (
        vectors[w.LOG_WEIGHTS],
        vectors[w.WEIGHTS],
        vectors[w.MEANS],
        vectors[w.VARIANCES],
    )
    ridge, information, beta = single(work.ridges[at.scale]), 0.0, 0.0
    if position != NOTHING:
        row, beta = work.solved[position], work.numbers[w.BETA, position]
        information = 1 / work.matrices[w.INVERSE, position, position]
    a, b = single(beta * information), single(information)
    for j in range(at.count):
        variances[j] = single(1) / max(d[j] + b * row[j] * row[j], ridge)
    for j in range(at.count):
        score = u[j] + a * row[j]
        means[j], fits[j] = score * variances[j], score * score * variances[j]
    for j in range(at.count):
        factors[j] = single(math.exp(-1)) if at.aic else np.sqrt(ridge * variances[j])
    return at.fit - beta * beta * information


@kernel
def _score_summed(position: int, indices: Array, work: Work) -> float:
    """The same for risk indices. A term that joins the indices e adds e gᵀ + g eᵀ + G_jj e eᵀ to their G."""
    at, vectors, places, keys = work.status[0], work.vectors, work.lists[w.PLACES], work.lists[w.KEYS]
    size, width, ridge = without(position, work), indices.shape[1], work.ridges[at.scale]
    gather(size, work)
    base, count, mode, inverse = (
        fit_gram(size, at.scale, None, work)[0],
        at.n_coefficients,
        work.numbers[w.MODE],
        work.matrices[w.INVERSE],
    )
    for i in range(count):
        for j in range(count):
            inverse[i, j] = i == j
        solve(work.matrices[w.FACTOR], count, inverse[i])
        for j in range(at.count):
            work.solved[i, j] = 0
    for entry in range(size * width):
        if places[entry] != NOTHING:
            member = find(work.lists[w.MEMBERS], at.size, work.lists[w.TRIAL, entry // width])
            add_multiple(1.0, work.rows[member], work.solved[places[entry]], at.count)
    u, d = vectors[w.U], vectors[w.D]  # z - gᵀ A z, and G_jj - gᵀ A g
    for j in range(at.count):
        u[j], d[j] = vectors[w.SCORES, j], vectors[w.DIAGONAL, j]
    for i in range(count):
        add_multiple(-mode[i], work.solved[i], u, at.count)
        for other in range(count):
            left, right, value = work.solved[i], work.solved[other], single(inverse[i, other])
            for j in range(at.count):
                d[j] -= value * left[j] * right[j]
    for j in range(at.count):
        own = indices[at.first + j]
        ee, eg, effect, new = 0.0, 1.0, 0.0, 0
        for key in own:
            i = find(keys, count, key)
            if i < count:
                effect += mode[i]
                for other in range(count):
                    eg += inverse[i, other] * work.solved[other, j]
                    ee += inverse[i, other] * (find(own, width, keys[other]) < width)
            elif key >= 0:
                ee, new = ee + 1 / ridge, new + 1
        left = max(d[j], 0.0)
        ratio = eg * eg + ee * left  # of the determinants
        vectors[w.LOG_WEIGHTS, j] = (ee * u[j] ** 2 + 2 * eg * effect * u[j] - left * effect**2) / ratio
        vectors[w.WEIGHTS, j] = math.exp(-new) if at.aic else 1 / math.sqrt(ratio)
        vectors[w.MEANS, j], vectors[w.VARIANCES, j] = (eg * effect + ee * u[j]) / ratio, ee / ratio
    return base


@inline
def _score(position: int, indices: Array | None, studies: Studies | None, work: Work) -> float:
    """Without risk indices or several studies, none of their code is compiled."""
    if studies is not None:
        fit = condition(position, studies, work)
        _score_terms(NOTHING, work)
        refit_common(studies, work)
        return fit
    if indices is not None:
        return _score_summed(position, indices, work)
    return _score_terms(position, work)


@summing_kernel
def weigh(position: int, work: Work) -> float:
    """Sets WEIGHTS for this member's slot, or for an empty one. Returns their sum, with that of no term.

    All are over exp(top), and LOG_WEIGHTS keeps their logarithms but for the determinant.
    """
    at, count = work.status[0], work.status[0].count
    logs, weights, odds, variances = (
        work.vectors[w.LOG_WEIGHTS], work.vectors[w.WEIGHTS], work.vectors[w.ODDS], work.vectors[w.VARIANCES]
    )  # fmt: skip
    fit = _score(position, work.indices, work.studies, work)
    if at.freedom:
        left, freedom = single(squares_left(fit, at.squares)), single(at.freedom)
        inverse, share = single(1) / left, single(1 / max(at.freedom - 2, 1))
        for j in range(count):
            variances[j] *= max(left - logs[j], single(0)) * share
            logs[j] = odds[j] + gain_single(logs[j] * inverse, freedom)
    else:
        for j in range(count):
            logs[j] = odds[j] + single(0.5) * logs[j]
    if at.occupancy and at.size == (position != NOTHING):  # the other slots are empty
        rise = single(at.occupancy)
        for j in range(count):
            logs[j] += rise
    for member in range(at.size):  # a variant enters once, under one coding
        first = work.lists[w.MEMBERS, member] // at.each * at.each
        for j in range(first, first + at.each * (member != position)):
            logs[j], weights[j] = _BARRED, 0
    top = np.int32(0)
    for j in range(count):
        top = max(top, np.int32(logs[j]))
    at.top, total = larger(top, 0) + 1.0, single(0)
    ceiling = single(at.top)
    for j in range(count):
        weights[j] *= exp_negative_single(ceiling - logs[j])
        total += weights[j]
    return total + math.exp(-at.top)


@summing_kernel
def choose(total: float, empty: float, work: Work) -> int:
    """A term by its share of WEIGHTS, or NOTHING by `empty`'s."""
    weights, count = work.vectors[w.WEIGHTS], work.status[0].count
    left = uniform(work.stream) * total - empty
    for start in range(0, count if left > 0 else 0, _CHUNK):
        chunk, part = weights[start : min(start + _CHUNK, count)], single(0)
        for j in range(len(chunk)):
            part += chunk[j]
        for j in range(len(chunk) if part >= left else 0):
            if chunk[j] >= left:
                return start + j
            left -= chunk[j]
        left -= part * (part < left)
    for j in range(count if left > 0 else 0):  # rounding has run past the end
        if weights[j] * count >= total - empty:
            return j
    return NOTHING
