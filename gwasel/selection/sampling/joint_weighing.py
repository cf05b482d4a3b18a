"""Each term's evidence in several studies, given the other members.

A variant's score u is then a vector over the studies, and its information D a matrix. With g_k for its LD
with the members in study k, and β and Q for the mean and covariance of their effects,

    u_k = z_k - g_kᵀ β_k        D_kl = [k = l] G_k - g_kᵀ Q_kl g_l

Under a prior precision P, its log Bayes factor is  uᵀ (D + P)⁻¹ u / 2 - log det(I + P⁻¹ D) / 2.  Each entry
of these matrices is a row over the block's variants, so every step is one vector loop.
"""

import math

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.cholesky import whiten
from gwasel.core.elementary import find, log1p_single, single
from gwasel.core.jit import inline, kernel, summing_kernel
from gwasel.core.lanes import WIDTH, load, store
from gwasel.selection.model.joint import N_COMMON
from gwasel.selection.sampling import work as w
from gwasel.selection.sampling.evidence import without
from gwasel.selection.sampling.joint_evidence import fit_jointly
from gwasel.selection.sampling.work import Studies, Work

_PIVOTS_TO_A_LOG = 3  # the product of more could overflow
_LIFT = 1e8  # keeps a ratio of determinants above 1, where log1p is precise


@inline
def _entry(matrix: int, row: int, column: int, room: Array) -> int:
    """The flat offset of one entry's row."""
    return ((matrix * room.shape[1] + row) * room.shape[2] + column) * room.shape[3]


@inline
def _set(target: int, source: Array, start: int, factor: float, shift: float, room: Array, n: int) -> None:
    for j in range(0, n, WIDTH):
        store(room, target + j, load(source, start + j) * factor + shift)


@inline
def _add(target: int, source: Array, start: int, factor: float, room: Array, n: int) -> None:
    for j in range(0, n, WIDTH):
        store(room, target + j, load(room, target + j) + load(source, start + j) * factor)


@inline
def _whiten_members(size: int, studies: Studies, work: Work) -> None:
    """Row (m, k) of INVERSE becomes a vector whose products give Q, and entry (m, k) of BETA that effect."""
    at, keys, places = work.status[0], work.lists[w.KEYS], work.lists[w.PLACES]
    n_studies, count = at.each - N_COMMON, at.n_coefficients
    for member in range(size):
        work.lists[w.OLD, member] = find(work.lists[w.MEMBERS], at.size, work.lists[w.TRIAL, member])
        for study in range(n_studies):
            vector, effect = work.matrices[w.INVERSE, member * n_studies + study], 0.0
            for i in range(count):
                vector[i] = studies.loadings[keys[i], study] * (places[member] <= i < places[member + 1])
                effect += vector[i] * work.numbers[w.MODE, i]
            work.numbers[w.BETA, member * n_studies + study] = effect
            whiten(work.matrices[w.FACTOR], count, vector)


@inline
def _explain(size: int, studies: Studies, work: Work) -> None:
    """The first matrix of `room` becomes D, with u below it."""
    at, room, rows, vectors = work.status[0], studies.room, work.rows, work.matrices[w.INVERSE]
    n_studies, length, quadratics = at.each - N_COMMON, at.count // at.each, studies.quadratics
    for k in range(n_studies):
        start, scores = k * quadratics.shape[2] + at.first // at.each, _entry(0, n_studies, k, room)
        _set(scores, quadratics[0], start, 1.0, 0.0, room, length)
        for other in range(k + 1):
            _set(_entry(0, k, other, room), quadratics[1], start, 1.0 * (other == k), 0.0, room, length)
        for a in range(size):
            ours = work.lists[w.OLD, a] * rows.shape[1] + k * length
            _add(scores, rows, ours, -work.numbers[w.BETA, a * n_studies + k], room, length)
            for other in range(k + 1):
                target = _entry(0, k, other, room)
                for b in range(a + 1 if other == k else size):
                    theirs, covariance = work.lists[w.OLD, b] * rows.shape[1] + other * length, 0.0
                    for i in range(at.n_coefficients):
                        covariance += vectors[a * n_studies + k, i] * vectors[b * n_studies + other, i]
                    covariance *= 2 if other == k and b < a else 1
                    for j in range(0, length if covariance else 0, WIDTH):
                        product = load(rows, ours + j) * load(rows, theirs + j)
                        store(room, target + j, load(room, target + j) - product * covariance)


@summing_kernel
def condition(position: int, studies: Studies, work: Work) -> float:
    """Sets each term's U and D, as if its effect were equal wherever it acts. Returns the others' fit."""
    at, room, size = work.status[0], studies.room, without(position, work)
    each, n_studies, length = at.each, at.each - N_COMMON, at.count // at.each
    fit, ridge = fit_jointly(size, at.scale, studies, work)[0], single(work.ridges[at.scale])
    _whiten_members(size, studies, work)
    _explain(size, studies, work)
    scores, information = _entry(0, 0, n_studies, room), _entry(0, n_studies, n_studies, room)
    for total in (scores, information):
        _set(total, room, 0, 0.0, 0.0, room, length)
    for k in range(n_studies):
        _add(scores, room, _entry(0, n_studies, k, room), 1.0, room, length)
        for other in range(k + 1):
            _add(information, room, _entry(0, k, other, room), 1.0 + (other < k), room, length)
    for pattern in range(each):
        k, u, d = pattern - N_COMMON, work.vectors[w.U, pattern:], work.vectors[w.D, pattern:]
        own_u = room[0, 0, n_studies] if k < 0 else room[0, n_studies, k]
        own_d = room[0, n_studies, n_studies] if k < 0 else room[0, k, k]
        for j in range(length):
            u[np.uint64(j * each)], d[np.uint64(j * each)] = own_u[j], own_d[j] + ridge
    return fit


@summing_kernel
def _eliminate(rho: float, ridge: float, n_studies: int, room: Array, length: int) -> None:
    """The second matrix of `room` is D + P, bordered by u.

    Gaussian elimination leaves its corner with -uᵀ (D + P)⁻¹ u. To that is added the log determinant, less
    that of equal effects, which the term's weight has already.
    """
    own = ridge / (1 - rho)  # P = own I + common 11ᵀ
    common = -own * rho / (1 + (n_studies - 1) * rho)
    for row in range(n_studies + 1):
        for column in range(row + 1):
            shift = common + own * (row == column) if row < n_studies else 0.0
            shift = -math.log(_LIFT) if column == n_studies else shift
            source, factor = _entry(0, row, column, room), 1.0 * (column < n_studies)
            _set(_entry(1, row, column, room), room, source, factor, shift, room, length)
    # These lie outside the matrix, or LLVM would suspect an overlap and run their loops without vectors.
    inverse, ratio, corner = room[2, 0, 0], room[2, 0, 1], room[1, n_studies, n_studies]
    inverses, pooled, precision = _entry(2, 0, 0, room), room[0, n_studies, n_studies], single(ridge)
    for j in range(length):
        ratio[j] = single(_LIFT) * precision / (max(pooled[j], single(0)) + precision)
    for k in range(n_studies):
        least = own * (own + (k + 1) * common) / (own + k * common)  # the pivot of P alone
        pivots, floor, scale = room[1, k, k], single(least), single(1 / least)
        for j in range(length):
            pivot = max(pivots[j], floor)
            inverse[j], ratio[j] = single(1) / pivot, ratio[j] * (pivot * scale)
        if k % _PIVOTS_TO_A_LOG == _PIVOTS_TO_A_LOG - 1 or k == n_studies - 1:
            for j in range(length):
                corner[j] += log1p_single(ratio[j] - single(1))
                ratio[j] = 1
        for row in range(k + 1, n_studies + 1):
            for column in range(k + 1, row + 1):
                target, left = _entry(1, row, column, room), _entry(1, row, k, room)
                right = _entry(1, column, k, room)
                for j in range(0, length, WIDTH):
                    product = load(room, left + j) * load(room, inverses + j) * load(room, right + j)
                    store(room, target + j, load(room, target + j) - product)


@kernel
def refit_common(studies: Studies, work: Work) -> None:
    """The fit of each term that acts in every study, with an effect in each."""
    at, each, n_studies = work.status[0], work.status[0].each, work.status[0].each - N_COMMON
    for pattern in range(N_COMMON):
        _eliminate(
            studies.correlations[pattern], work.ridges[at.scale], n_studies, studies.room, at.count // each
        )
        corner, fits = studies.room[1, n_studies, n_studies], work.vectors[w.LOG_WEIGHTS, pattern:]
        for j in range(at.count // each):
            fits[np.uint64(j * each)] = -corner[j]
