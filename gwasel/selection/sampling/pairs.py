"""Moves between modes that no change of one member connects."""

import math

from gwasel.core.arrays import Array
from gwasel.core.elementary import find, single
from gwasel.core.jit import inline, kernel, summing_kernel
from gwasel.core.stream import accepts, below, uniform
from gwasel.selection.sampling import work as w
from gwasel.selection.sampling.evidence import present, quadratic
from gwasel.selection.sampling.weighing import choose, weigh
from gwasel.selection.sampling.work import NOTHING, Work, add, drop, rebuild

_UNHINTED = 0.5  # beside hints that add up to the usual number of members
_LEAST_SQUARE = 16.0  # the χ² that some term must have, for a pair to be worth trying


@inline
def _position(term: int, work: Work) -> int:
    return find(work.lists[w.MEMBERS], work.status[0].size, term)


@kernel
def _with_partners(term: int, work: Work) -> tuple[float, float, float]:
    """Add a term. Returns the log of its second slot's weights, their sum, and that of no partner.

    The sum allows for the chance of choosing the pair, which is 1 / size².
    """
    at = work.status[0]
    add(term, work)
    partners = weigh(NOTHING, work) - math.exp(-at.top) if at.size < at.max_size else 0.0
    alone = math.exp(-at.top) * ((at.size + 1) / at.size) ** 2 if partners > 0 else 1.0
    shift = at.top - 2 * math.log(at.size + 1) if partners > 0 else -2 * math.log(at.size)
    return math.log(partners + alone) + shift, partners + alone, alone


@summing_kernel
def _flatten(work: Work) -> float:
    """Replace WEIGHTS by a far flatter function of each term's χ², mixed with the hints.

    Returns their sum; 0 if no χ² is large.
    """
    at, weights, means, variances = (
        work.status[0],
        work.vectors[w.WEIGHTS],
        work.vectors[w.MEANS],
        work.vectors[w.VARIANCES],
    )
    total, hinted, strong, hints = single(0), single(0), 0, work.hints[at.first :]
    least = single(max(_LEAST_SQUARE / 2, at.top / 5))  # a tenth of the largest
    for j in range(at.count):
        square = min(means[j] * means[j] / (variances[j] + single(1e-30)), single(1e8))
        strong += square > single(_LEAST_SQUARE)
        weights[j] = (square * square if square > least else single(1e-20)) if weights[j] > 0 else single(0)
        total += weights[j]
    scale = single(_UNHINTED) / total
    for j in range(at.count):
        weights[j] = weights[j] * scale + hints[j] if weights[j] > 0 else single(0)
        hinted += weights[j]
    return hinted if strong else 0.0


@kernel
def redraw_pair(work: Work) -> None:
    """Free one member and another or an empty slot. Propose the first, with the second summed out.

    This is the way between different pairs, and between one variant and two that mimic it.
    """
    at, members = work.status[0], work.lists[w.MEMBERS]
    first, second = members[below(at.size, work.stream)], members[below(at.size, work.stream)]
    second = NOTHING if second == first else second
    for term in (first, second):
        if term != NOTHING:
            drop(_position(term, work), work)
    weigh(NOTHING, work)
    total = _flatten(work)
    new = choose(total, 0.0, work) if total else NOTHING
    if new != NOTHING and new != first:
        log_ratio = math.log(work.vectors[w.WEIGHTS, first] / work.vectors[w.WEIGHTS, new])
        for term, sign in ((first, -1), (new, 1)):
            log_ratio += sign * work.vectors[w.LOG_WEIGHTS, term]
            log_ratio += (
                sign * math.log(1 / max(work.vectors[w.D, term], work.ridges[at.scale])) / 2 * (not at.aic)
            )
        log_ratio -= _with_partners(first, work)[0]
        drop(at.size - 1, work)
        log_total, total, alone = _with_partners(new, work)
        if accepts(log_ratio + log_total, work.stream):
            first, second = new, choose(total, alone, work) if total > alone else NOTHING
        drop(at.size - 1, work)
    for term in (first, second):
        if term != NOTHING:
            add(term, work)


@kernel
def _log_chance(index: int, terms: int, sign: int, indices: Array, work: Work) -> float:
    """That `reverse_index`, with this sign, proposes those of the index among the first `terms` of TRIAL."""
    at, total = work.status[0], 0.0
    for j in range(at.count):
        if indices[at.first + j, 0] == index:
            chance = _joining(j, sign, work)
            total += math.log(chance if find(work.lists[w.TRIAL], terms, j) < terms else 1 - chance)
    return total


@inline
def _joining(term: int, sign: int, work: Work) -> float:
    weight = math.exp(min(work.vectors[w.LOG_WEIGHTS, term], 30.0)) * (work.vectors[w.MEANS, term] * sign > 0)
    return min(max(weight / (8 + weight), 1e-4), 0.95)


@kernel
def reverse_index(indices: Array, work: Work) -> None:
    """Propose all members of a risk index afresh, for an effect of either sign.

    An index has one coefficient, so variants with opposite effects make it one of two sums.
    """
    at, members, old = work.status[0], work.lists[w.MEMBERS], work.lists[w.OLD]
    index, size, before = (
        indices[at.first + below(at.count, work.stream), 0],
        at.size,
        quadratic(present(work), at.scale, work),
    )
    at.size = 0
    for position in range(size):
        old[position] = members[position]
        if indices[at.first + old[position], 0] != index:
            members[at.size], at.size = old[position], at.size + 1
    rebuild(work)
    weigh(NOTHING, work)
    rest, sign, log_ratio = at.size, 2 * below(2, work.stream) - 1, -before
    for position in range(size):
        work.lists[w.TRIAL, position] = old[position]
        log_ratio -= work.vectors[w.PRIOR, old[position]]
    log_ratio += _log_chance(index, size, -sign, indices, work)
    for j in range(at.count):
        is_proposed = indices[at.first + j, 0] == index and uniform(work.stream) < _joining(j, sign, work)
        if is_proposed and at.size <= at.max_size:
            add(j, work)
    count = present(work)
    for position in range(count):
        log_ratio += work.vectors[w.PRIOR, members[position]]
    log_ratio -= _log_chance(index, count, sign, indices, work)
    if (
        rest < count <= at.max_size
        and rest < size
        and accepts(log_ratio + quadratic(count, at.scale, work), work.stream)
    ):
        return
    for position in range(size):
        members[position] = old[position]
    at.size = size
    rebuild(work)
