"""A sweep of one block: its slots, pairs of them, and its effect scale.

Each member's slot, some that are empty, the pair move and the scale are redrawn at the times of their own
Poisson processes. Each move is in detailed balance for the block's quadratic, and so the whole sweep is.
Accepting its end with the ratio of exact to quadratic evidence, at the end over at the start, is then exact.
"""

import math

from gwasel.core.arrays import Array
from gwasel.core.elementary import exp_negative_single, larger, single, smaller
from gwasel.core.jit import inline, kernel, summing_kernel
from gwasel.core.stream import accepts, uniform
from gwasel.selection.model.quadratic import gain
from gwasel.selection.sampling import work as w
from gwasel.selection.sampling.evidence import exact, fit_gram, gather, present, quadratic
from gwasel.selection.sampling.pairs import redraw_pair, reverse_index
from gwasel.selection.sampling.weighing import choose, weigh
from gwasel.selection.sampling.work import NOTHING, Work, add, drop, rebuild

_PAIR_RATE = 0.5  # beside 1 for a slot and for the scale
_VACANCY_SHARE, _MOST_VACANCIES, _GLIMPSE = 0.5, 24.0, 128  # of the size expected, as so many terms tell it


@summing_kernel
def _vacancies(work: Work) -> int:
    """Empty slots. Where the prior expects many members, as many let the size change quickly.

    Their number must not depend on the model.
    """
    odds, count, total = work.vectors[w.PRIOR], work.status[0].count, single(0)
    for j in range(smaller(count, _GLIMPSE)):
        total += exp_negative_single(max(-odds[j], single(0)))
    return 1 + int(min(total * count / smaller(count, _GLIMPSE) * _VACANCY_SHARE, _MOST_VACANCIES))


@kernel
def _redraw(position: int, vacancies: int, work: Work) -> None:
    at, total = work.status[0], weigh(position, work)
    empty = math.exp(-at.top)
    new = choose(total + (vacancies - 1) * empty, vacancies * empty, work)
    if position != NOTHING:
        if new == work.lists[w.MEMBERS, position]:
            return
        drop(position, work)
    if new != NOTHING:
        add(new, work)


@kernel
def _redraw_scale(work: Work) -> None:
    """By Gumbel's maximum."""
    at, size, old, top = work.status[0], present(work), work.status[0].scale, -math.inf
    gather(size, work)
    for scale in range(len(work.ridges)):
        fit, penalty = fit_gram(size, scale, work.studies, work)
        wait = -math.log(uniform(work.stream)) / work.scale_chances[scale]
        value = gain(fit, at.squares, at.freedom) - penalty - math.log(wait)
        if value > top:
            top, at.scale = value, scale
    if at.scale != old:
        rebuild(work)


@inline
def _leap(indices: Array | None, work: Work) -> None:
    at = work.status[0]
    if indices is not None:
        reverse_index(indices, work)
    elif at.size and not at.is_quiet:
        redraw_pair(work)


@kernel
def _walk(length: float, work: Work) -> None:
    at, clock, vacancies = work.status[0], 0.0, _vacancies(work)
    while True:
        rate = at.size + vacancies + 1 + _PAIR_RATE
        clock -= math.log(uniform(work.stream)) / rate
        if clock > length:
            return
        move = int(uniform(work.stream) * rate) - vacancies
        if move < 0 and at.size == at.max_size:
            continue
        if move < at.size:
            _redraw(larger(move, NOTHING), vacancies, work)
        elif move == at.size:
            _redraw_scale(work)
        else:
            _leap(work.indices, work)


@kernel
def log_error(work: Work) -> float:
    """The present model's exact evidence, less its quadratic one."""
    at, size = work.status[0], present(work)
    return exact(size, at.scale, work) - quadratic(size, at.scale, work) if size else 0.0


@kernel
def sweep(length: float, work: Work) -> None:
    """The model must have been rebuilt.

    Where the quadratic errs more, the sweep is corrected in more pieces.
    """
    at, members, old = work.status[0], work.lists[w.MEMBERS], work.lists[w.BEFORE]
    for _ in range(1 if at.check == w.UNCHECKED else at.pieces):
        size, scale = at.size, at.scale
        for position in range(size):
            old[position] = members[position]
        if at.check != w.UNCHECKED and math.isnan(at.error):
            at.error = log_error(work)
        _walk(length if at.check == w.UNCHECKED else length / at.pieces, work)
        is_same = at.size == size and (at.scale == scale or not size)
        for position in range(size):
            is_same &= old[position] == members[position]
        if at.check == w.UNCHECKED or is_same:
            continue
        error = log_error(work)
        if accepts(error - at.error, work.stream):
            at.error = error
            continue
        at.size, at.scale = size, scale
        for position in range(size):
            members[position] = old[position]
        rebuild(work)
