"""Each term's evidence in several studies, given the other members.

A variant's score u is then a vector over the studies, and its information D a matrix. With g_k for its LD
with the members in study k, and β and Q for the mean and covariance of their effects,

    u_k = z_k - g_kᵀ β_k        D_kl = [k = l] G_k - g_kᵀ Q_kl g_l

Under a prior precision P, its log Bayes factor is  uᵀ (D + P)⁻¹ u / 2 - log det(I + P⁻¹ D) / 2.  Each entry
of these matrices is a row over the block's variants, so every step is one vector loop.
"""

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


@inline
def _entry(matrix: int, row: int, column: int, room: Array) -> int:
    """The flat offset of one entry's row."""
    return ((matrix * room.shape[1] + row) * room.shape[2] + column) * room.shape[3]


@inline
def _set(target: int, source: Array, start: int, factor: float, shift: float, room: Array, n: int) -> None:
    for j in range(0, n, WIDTH):
        store(room, target + j, load(source, start + j) * factor + shift)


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


@summing_kernel
def condition(position: int, studies: Studies, work: Work) -> float:
    """Sets the first matrix of `room` to D, with u below it; and U and D for the terms of single studies.

    Returns the fit of the other members.
    """
    at, room, rows, vectors = work.status[0], studies.room, work.rows, work.matrices[w.INVERSE]
    size, each, n_studies = without(position, work), at.each, at.each - N_COMMON
    fit, length, quadratics = (
        fit_jointly(size, at.scale, studies, work)[0],
        at.count // each,
        studies.quadratics,
    )
    _whiten_members(size, studies, work)
    for k in range(n_studies):
        start, scores = k * quadratics.shape[2] + at.first // each, _entry(0, n_studies, k, room)
        _set(scores, quadratics[0], start, 1.0, 0.0, room, length)
        for other in range(k + 1):
            _set(_entry(0, k, other, room), quadratics[1], start, 1.0 * (other == k), 0.0, room, length)
        for a in range(size):
            ours = work.lists[w.OLD, a] * rows.shape[1] + k * length
            effect = work.numbers[w.BETA, a * n_studies + k]
            for j in range(0, length, WIDTH):
                store(room, scores + j, load(room, scores + j) - load(rows, ours + j) * effect)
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
    ridge = single(work.ridges[at.scale])
    for k in range(n_studies):
        u, d = work.vectors[w.U, N_COMMON + k :], work.vectors[w.D, N_COMMON + k :]
        own_u, own_d = room[0, n_studies, k], room[0, k, k]
        for j in range(length):
            u[np.uint64(j * each)], d[np.uint64(j * each)] = own_u[j], own_d[j] + ridge
    return fit


@summing_kernel
def _eliminate(rho: float, ridge: float, n_studies: int, room: Array, length: int) -> None:
    """The second matrix of `room` is D + P, bordered by u and by h = 1 / K, which takes the mean of effects.

    Gaussian elimination leaves the corner with -uᵀ (D + P)⁻¹ u, and the like for h. The log determinant is
    added to the first.
    """
    last, own = n_studies + 1, ridge / (1 - rho)  # P = own I + common 11ᵀ
    common, inverses = -own * rho / (1 + (n_studies - 1) * rho), _entry(0, last, last, room)
    for row in range(last + 1):
        for column in range(row + 1):
            is_given, shift = (
                row < last and column < n_studies,
                (row == last and column < n_studies) / n_studies,
            )
            shift = common + own * (row == column) if row < n_studies else shift
            source = _entry(0, row, column, room) if is_given else _entry(0, 0, 0, room)
            _set(_entry(1, row, column, room), room, source, 1.0 * is_given, shift, room, length)
    for k in range(n_studies):
        least = own * (own + (k + 1) * common) / (own + k * common)  # the pivot of P alone
        floor, scale = single(least), single(1 / least)
        pivots, corner, inverse = room[1, k, k], room[1, n_studies, n_studies], room[0, last, last]
        for j in range(length):
            pivot = max(pivots[j], floor)
            inverse[j] = single(1) / pivot
            corner[j] += log1p_single(pivot * scale - single(1))
        for row in range(k + 1, last + 1):
            for column in range(k + 1, row + 1):
                target, left, right = (
                    _entry(1, row, column, room),
                    _entry(1, row, k, room),
                    _entry(1, column, k, room),
                )
                for j in range(0, length, WIDTH):
                    product = load(room, left + j) * load(room, inverses + j) * load(room, right + j)
                    store(room, target + j, load(room, target + j) - product)


@kernel
def score_common(studies: Studies, work: Work) -> None:
    """For the terms that act in every study. Their determinants count in their fit, which cannot overflow."""
    at, room, vectors = work.status[0], studies.room, work.vectors
    each, n_studies, ridge = at.each, at.each - N_COMMON, work.ridges[at.scale]
    fits, means, variances = room[1, n_studies, n_studies], room[1, -1, n_studies], room[1, -1, -1]
    for pattern in range(N_COMMON):
        _eliminate(studies.correlations[pattern], ridge, n_studies, room, at.count // each)
        for j in range(at.count // each):
            term = np.uint64(j * each + pattern)
            vectors[w.LOG_WEIGHTS, term], vectors[w.WEIGHTS, term], vectors[w.D, term] = -fits[j], 1, ridge
            vectors[w.MEANS, term], vectors[w.VARIANCES, term] = -means[j], -variances[j]
