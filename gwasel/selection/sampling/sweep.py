"""A sweep of one block: its slots, a pair of them together, and its effect scale.

Each member's slot, and one that is empty, is redrawn at the times of its own Poisson process. A redraw
and its reverse leave the same other members, so they are in detailed balance.
"""

import math

from gwasel.core.arrays import Array
from gwasel.core.jit import inline, kernel
from gwasel.core.stream import accepts, below, uniform
from gwasel.selection.model.quadratic import gain
from gwasel.selection.sampling import work as w
from gwasel.selection.sampling.evidence import exact, exact_of_model, fit_gram, gather, set_trial
from gwasel.selection.sampling.pairs import redraw_pair, reverse_index
from gwasel.selection.sampling.weighing import choose, weigh
from gwasel.selection.sampling.work import NOTHING, Work, add, drop

_BLIND = 1e-3  # of proposals ignore the quadratic, so that a chain can leave a model that it underrates
_PAIRS = 0.25  # tried in a sweep of length 1


@inline
def _log_ratio(term: int, total: float, work: Work) -> float:
    """A term's prior odds over its chance of being proposed."""
    at = work.status[0]
    weight = math.exp(-at.top) if term == NOTHING else work.vectors[w.WEIGHTS, term]
    odds = 0.0 if term == NOTHING else work.vectors[w.PRIOR, term]
    return odds - math.log((1 - _BLIND) * weight / total + _BLIND / (at.count + 1))


@kernel
def _redraw(position: int, work: Work) -> None:
    """Where the quadratic is not exact, its choice is a proposal, and REFUSALS keeps what it got wrong."""
    at, total = work.status[0], weigh(position, work)
    old = NOTHING if position == NOTHING else work.lists[w.MEMBERS, position]
    is_blind = at.check != w.UNCHECKED and uniform(work.stream) < _BLIND
    new = below(at.count + 1, work.stream) - 1 if is_blind else choose(total, math.exp(-at.top), work)
    if new == old or (new != NOTHING and not work.vectors[w.WEIGHTS, new] > 0):
        return
    if at.check != w.UNCHECKED:
        before = exact_of_model(work) + _log_ratio(old, total, work)
        value = exact(set_trial(position, NOTHING, new, NOTHING, work), at.scale, work)
        refusal = -math.expm1(min(value + _log_ratio(new, total, work) - before, 0.0))
        for term, sign in ((old, 1), (new, -1)):
            if term != NOTHING and not is_blind:
                work.vectors[w.REFUSALS, term] += sign * refusal
        if not uniform(work.stream) > refusal:
            return
        at.exact = value
    if position != NOTHING:
        drop(position, work)
    if new != NOTHING:
        add(new, work)


@kernel
def _redraw_scale(work: Work) -> None:
    at, values, top, total = work.status[0], work.numbers[w.BY_SCALE], -math.inf, 0.0
    size = set_trial(NOTHING, NOTHING, NOTHING, NOTHING, work)
    gather(size, work)
    for scale in range(len(work.ridges)):
        fit, penalty = fit_gram(size, scale, work)
        values[scale] = gain(fit, at.squares, at.freedom) - penalty
        top = max(top, values[scale])
    for scale in range(len(work.ridges)):
        total += math.exp(values[scale] - top)
    new, left = 0, uniform(work.stream) * total - math.exp(values[0] - top)
    while left > 0 and new + 1 < len(work.ridges):
        new, left = new + 1, left - math.exp(values[new + 1] - top)
    if at.check != w.UNCHECKED and size and new != at.scale:
        before, value = exact_of_model(work) - values[at.scale], exact(size, new, work)
        if not accepts(value - values[new] - before, work.stream):
            return
        at.exact = value
    at.scale = new


@inline
def _leap(length: float, indices: Array | None, work: Work) -> None:
    at = work.status[0]
    if indices is not None:
        reverse_index(indices, work)
    elif at.size and not at.is_quiet and uniform(work.stream) < _PAIRS * length:
        redraw_pair(work)


@kernel
def sweep(length: float, work: Work) -> None:
    """The model must have been rebuilt, and must be again before it is next weighed."""
    at, clock = work.status[0], 0.0
    while True:
        clock -= math.log(uniform(work.stream)) / (at.size + 1)
        if clock > length:
            break
        position = below(at.size + 1, work.stream) - 1
        if position != NOTHING or at.size < at.max_size:
            _redraw(position, work)
    _leap(length, work.indices, work)
    _redraw_scale(work)
