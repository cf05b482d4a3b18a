"""One block and its model, as the kernels hold them. Within a block, terms count from its first.

With the Gram matrix G, the scores z, the model M and a ridge of 1 / s², the kernels keep

    A = (G_MM + ridge)⁻¹    B = A G_M·    β = A z_M    u = z - G_·M β    d = diag G + ridge - G_·M B
"""

import math
from typing import NamedTuple

import numpy as np

from gwasel.core.addresses import floats_at, read_at
from gwasel.core.arrays import Array
from gwasel.core.callbacks import call_back
from gwasel.core.elementary import fill, single
from gwasel.core.jit import inline, kernel, summing_kernel
from gwasel.core.lanes import WIDTH, floats, load, store

NOTHING = -1

# Rows of `vectors`, each over the block's terms.
SCORES, DIAGONAL, PRIOR, ODDS, U, D, LOG_WEIGHTS, WEIGHTS, MEANS, VARIANCES = range(N_VECTORS := 10)
# Rows of `numbers` and of `lists`, each over the members of a model or its coefficients.
BETA, TRIAL_SCORES, MODE, NOISE, MEMBER_MODES, MEMBER_VARIANCES, MEMBER_DRAWS = range(N_NUMBERS := 7)
MEMBERS, TRIAL, KEYS, PLACES, OLD, BEFORE = range(N_LISTS := 6)
INVERSE, GRAM, FACTOR = range(N_MATRICES := 3)
# What kernels ask of Python.
GRAM_ROW, ROW, FIT, SETTLE = range(4)
# What corrects the quadratic: nothing, the other blocks' present effects, or a full fit.
UNCHECKED, BY_RESIDUAL, BY_FIT = range(3)

_WHOLE_NUMBERS = (
    "callback", "spare",  # addresses: of Python's answers, and of room for any one row
    "each", "max_size", "aic", "width", "is_joint", "check", "uses_quiet",  # of the study and the round
    "block", "first", "count", "is_quiet", "pieces", "file", "offset", "visit", "draw",  # of the block
    "size", "scale", "n_coefficients",  # of its model
)  # fmt: skip
_REAL_NUMBERS = (
    "squares", "freedom", "occupancy", "residual_squares", "other_squares", "other_freedom",
    "fit", "fit_of_trial", "penalty", "error", "top",
)  # fmt: skip
STATUS = np.dtype([(name, "i8") for name in _WHOLE_NUMBERS] + [(name, "f8") for name in _REAL_NUMBERS])
BLOCK = np.dtype(
    [
        ("first", "i8"),
        ("count", "i8"),
        ("is_quiet", "i8"),
        ("is_loose", "i8"),
        ("pieces", "i8"),
        ("effort", "i8"),
        ("file", "i8"),  # that holds its Gram matrix, or NOTHING
        ("offset", "i8"),
        ("squares", "f8"),
        ("freedom", "f8"),
        ("occupancy", "f8"),  # the log of a factor on the prior of every model but the empty one
    ]
)


class Studies(NamedTuple):
    """What the kernels need besides, where each member has an effect in each of several studies."""

    quadratics: Array  # [scores or diagonal, study, variant]
    correlations: Array  # [pattern that acts in every study] -> ρ
    loadings: Array  # [coefficient, study]: the mean, the contrasts, and then each study alone
    room: Array  # [matrix, row, column, variant of the block]


class Work(NamedTuple):
    """One thread's room, and its view of the study."""

    status: Array  # one STATUS record
    vectors: Array
    rows: Array  # [member] -> G_m·
    solved: Array  # B
    matrices: Array
    numbers: Array
    lists: Array
    stream: Array

    ridges: Array
    scale_chances: Array
    corrections: Array
    indices: Array | None  # [term, k] -> the risk indices that it adds to, or -1
    studies: Studies | None
    hints: Array  # [term] -> its share of earlier draws, which guides the pair move
    addresses: Array  # [GRAM_ROW or ROW, term] -> where it is kept, or 0
    residual: Array  # of all blocks but this one


@kernel
def kept(kind: int, term: int, work: Work) -> int:
    """The address of a term's row, which later rows may overwrite. Python makes it if need be."""
    at, size = work.status[0], 4 * work.status[0].count
    if not work.addresses[kind, at.first + term]:
        if at.file != NOTHING and read_at(at.file, at.spare, size, at.offset + size * term) == size:
            return at.spare
        call_back(at.callback, kind, term)
    return work.addresses[kind, at.first + term] or at.spare  # if Python has failed


@summing_kernel
def add_multiple(factor: float, source: Array, target: Array, count: int) -> None:
    multiple = single(factor)
    for j in range(count):
        target[j] += multiple * source[j]


@summing_kernel
def dot(left: Array, right: Array) -> float:
    total = single(0)
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@inline
def _add_row(factor: float, source: Array, row: int, target: int, work: Work) -> None:
    """To a row of B. Rows are padded to whole vectors, which spares short ones a slow end."""
    solved, width, multiple = work.solved, work.solved.shape[1], floats(single(factor))
    for j in range(0, work.status[0].count, WIDTH):
        at = target * width + j
        store(solved, at, load(solved, at) + multiple * load(source, row * width + j))


@inline
def _take_out(position: int, effect: float, information: float, work: Work) -> None:
    """From u and d, what one row of B explains."""
    vectors, width = work.vectors, work.solved.shape[1]
    a, b = floats(single(effect * information)), floats(single(information))
    for j in range(0, work.status[0].count, WIDTH):
        row, u, d = load(work.solved, position * width + j), U * width + j, D * width + j
        store(vectors, u, load(vectors, u) - a * row)
        store(vectors, d, load(vectors, d) - b * row * row)


@kernel
def add(term: int, work: Work) -> None:
    at, inverse, beta, along = work.status[0], work.matrices[INVERSE], work.numbers[BETA], work.numbers[NOISE]
    k, count, ridge = at.size, at.count, work.ridges[at.scale]
    row, solved = work.rows[k], work.solved[k]
    if at.is_quiet:
        for j in range(count):
            row[j] = 0
    else:
        source = floats_at(kept(GRAM_ROW, term, work), count)
        for j in range(count):
            row[j] = source[j]
    if not at.is_joint:
        row[term] = work.vectors[DIAGONAL, term]
    work.lists[MEMBERS, k], at.size = term, k + 1
    if at.width:  # a member has no one coefficient of its own, so terms are weighed afresh
        return
    information, score = row[term] + ridge, 1.0 * work.vectors[SCORES, term]
    fill(along[:k], 0.0)
    for n in range(k):
        link, line = work.rows[n, term], inverse[n]
        for m in range(k):
            along[m] += line[m] * link
    for m in range(k):
        information -= along[m] * work.rows[m, term]
        score -= beta[m] * work.rows[m, term]
    information = max(information, ridge)
    scale = single(1 / information)
    for j in range(0, count, WIDTH):
        store(solved, j, load(row, j) * scale)
    for m in range(k):
        _add_row(-along[m] / information, work.rows, m, k, work)
    beta[k], inverse[k, k] = score / information, 1 / information
    for m in range(k):
        _add_row(-along[m], work.solved, k, m, work)
        beta[m] -= along[m] * beta[k]
        line, share = inverse[m], along[m] / information
        line[k] = inverse[k, m] = -share
        for n in range(k):
            line[n] += share * along[n]
    _take_out(k, beta[k], information, work)
    at.fit += score * beta[k]


@kernel
def drop(position: int, work: Work) -> None:
    """The last member takes its place."""
    at, inverse, beta = work.status[0], work.matrices[INVERSE], work.numbers[BETA]
    last, count = at.size - 1, at.count
    if not at.width:
        information = 1 / inverse[position, position]
        _take_out(position, beta[position], -information, work)
        at.fit -= beta[position] ** 2 * information
        for m in range(last + 1):
            if m != position:
                share = inverse[m, position] * information
                _add_row(-share, work.solved, position, m, work)
                beta[m] -= share * beta[position]
                for n in range(last + 1):
                    inverse[m, n] -= share * inverse[position, n] * (n != position)
        for m in range(last + 1):
            inverse[position, m] = inverse[last, m]
        for m in range(last + 1):
            inverse[m, position] = inverse[m, last]
        beta[position] = beta[last]
    for table in (work.rows, work.solved):
        source, target = table[last], table[position]
        for j in range(count if position < last else 0):
            target[j] = source[j]
    work.lists[MEMBERS, position], at.size = work.lists[MEMBERS, last], last


@kernel
def rebuild(work: Work) -> None:
    """From the members, the scale, the scores and the prior. It also clears the rounding of updates."""
    at, size = work.status[0], work.status[0].size
    ridge, u, d, odds = single(work.ridges[at.scale]), work.vectors[U], work.vectors[D], work.vectors[ODDS]
    scores, diagonal, prior = work.vectors[SCORES], work.vectors[DIAGONAL], work.vectors[PRIOR]
    for j in range(at.count):
        u[j], d[j], odds[j] = scores[j], diagonal[j] + ridge, prior[j]
    if work.corrections.shape[1]:
        add_multiple(1.0, work.corrections[at.scale][at.first :], odds, at.count)
    at.size, at.fit = 0, 0.0
    for position in range(size):
        add(work.lists[MEMBERS, position], work)


@kernel
def enter(block: int, blocks: Array, scores: Array, diagonal: Array, work: Work) -> None:
    """Take up a block. Its prior and its model are still to be set."""
    at, own = work.status[0], blocks[block]
    at.block, at.first, at.count, at.is_quiet = block, own.first, own.count, own.is_quiet * at.uses_quiet
    at.squares, at.freedom, at.error, at.size = own.squares, own.freedom, math.nan, 0
    at.visit, at.pieces = at.visit + 1, own.pieces
    at.occupancy, at.file, at.offset = own.occupancy, own.file, own.offset
    z, g, our_z, our_g = (
        scores[own.first :],
        diagonal[own.first :],
        work.vectors[SCORES],
        work.vectors[DIAGONAL],
    )
    for j in range(own.count):
        our_z[j], our_g[j] = z[j], g[j]
