"""Metropolis-Hastings updates of the probit coefficients, given the models.

Proposals are shaped by the members' annotations, and so by nothing that they change. A dense α moves with
the baseline, about the members' mean, so that the prior goes on expecting as many members as there are.
"""

import math
from typing import NamedTuple

from gwasel.core.arrays import Array
from gwasel.core.elementary import single, smaller
from gwasel.core.jit import inline, kernel, summing_kernel
from gwasel.core.stream import accepts, below, normal, uniform
from gwasel.selection.model.probit import Probit, log_excluded
from gwasel.selection.model.tails import log_odds

_CHUNK = 1024  # groups that are summed in single precision
_WALK = 2.4  # the best step of a random walk, in posterior SDs
_JUMP, _WIDEST_JUMP = 3.5, 1.5  # an α whose selection is in doubt lies about so many SDs from 0
_FARTHEST_JUMP = 4.0  # in units of that; beyond it an α must walk back before it can become 0
_BLIND_JUMPS = 4.0  # tried in a sweep, for coefficients that the members give no reason to try


class Step(NamedTuple):
    """In two dense coefficients, and in the baseline."""

    axis: int
    size: float
    other: int
    other_size: float
    level: float


@summing_kernel
def _empty_after(step: Step, probit: Probit) -> float:
    """The log prior of the empty model after a step."""
    x = probit.predictor
    sizes = probit.sizes
    u = probit.effects[step.axis]
    v = probit.effects[step.other]
    a = single(step.size)
    b = single(step.other_size)
    level = single(step.level)
    empty = 0.0
    for start in range(0, len(sizes), _CHUNK):
        xs = x[start:]
        ns = sizes[start : start + _CHUNK]
        us = u[start:]
        vs = v[start:]
        part = single(0)
        for at in range(len(ns)):
            part += ns[at] * log_excluded(xs[at] + (a * us[at] + b * vs[at] + level))
        empty += part
    return empty


@summing_kernel
def _change(step: Step, groups: Array, probit: Probit) -> float:
    """The rest of the step's log posterior ratio."""
    x, u, v = probit.predictor, probit.effects[step.axis], probit.effects[step.other]
    a, b, level, change = single(step.size), single(step.other_size), single(step.level), 0.0
    for group in groups:
        change += log_odds(x[group] + (a * u[group] + b * v[group] + level)) - log_odds(x[group])
    for axis in range(probit.n_baselines):
        change -= step.level * (probit.coefficients[axis] + step.level / 2)
    change -= step.size * (probit.coefficients[step.axis] + step.size / 2)
    return change - step.other_size * (probit.coefficients[step.other] + step.other_size / 2)


@summing_kernel
def _take(step: Step, empty: float, n_members: int, probit: Probit) -> None:
    """In a surrogate, the members follow the groups that have sizes."""
    x = probit.predictor
    u = probit.effects[step.axis]
    v = probit.effects[step.other]
    a, b, level = single(step.size), single(step.other_size), single(step.level)
    for group in range(smaller(len(x), len(probit.sizes) + n_members)):
        x[group] += a * u[group] + b * v[group] + level
    for axis in range(probit.n_baselines):
        probit.coefficients[axis] += step.level
    probit.coefficients[step.axis] += step.size
    probit.coefficients[step.other] += step.other_size
    probit.empty[0] = empty


@kernel
def _try(step: Step, log_ratio: float, groups: Array, probit: Probit, stream: Array) -> None:
    empty = _empty_after(step, probit)
    if accepts(log_ratio + _change(step, groups, probit) + empty - probit.empty[0], stream):
        _take(step, empty, len(groups), probit)


@inline
def _log_logistic(x: float) -> float:
    return -abs(x) - 2 * math.log1p(math.exp(-abs(x)))


@kernel
def _update_level(groups: Array, n_variants: float, slope: float, probit: Probit, stream: Array) -> None:
    """The number of members is nearly Poisson, which says where the baseline should be.

    The proposal's logistic tails are heavier than the target's, or it would be refused from far away.
    """
    k = len(groups)
    sd = 1 / math.sqrt(1 + slope * slope * k)
    if not 3 <= k < n_variants / 2 or uniform(stream) < 0.3:
        _try(Step(0, 0.0, 0, 0.0, _WALK * sd * normal(stream)), 0.0, groups, probit, stream)
        return
    wanted = n_variants * math.log1p(-k / n_variants)
    noise = math.log(1 / uniform(stream) - 1)
    step = Step(0, 0.0, 0, 0.0, math.log(wanted / probit.empty[0]) / slope + 0.6 * sd * noise)
    empty = _empty_after(step, probit)
    change = empty - probit.empty[0] + _change(step, groups, probit)
    back = (step.level + math.log(wanted / empty) / slope) / (0.6 * sd)
    if accepts(change + _log_logistic(back) - _log_logistic(noise), stream):
        _take(step, empty, k, probit)


@kernel
def _jump(axis: int, sd: float, surprise: float, probit: Probit, stream: Array) -> tuple[float, float]:
    """A step to 0 or away from it, and its log ratio but for the normal density's exponent. 0 for none.

    `surprise` is the log of how much the members favour a coefficient, and makes it tried more often.
    """
    value = probit.coefficients[axis]
    odds = probit.log_odds[axis]
    reach = min(_JUMP * sd, _WIDEST_JUMP)
    if odds == math.inf:
        return 0.0, 0.0
    rate = min(_BLIND_JUMPS * math.exp(odds + min(surprise, 30.0)), 1.0)
    if not value and uniform(stream) >= rate:
        return 0.0, 0.0
    noise = value / reach if value else normal(stream)
    if abs(noise) > _FARTHEST_JUMP:
        return 0.0, 0.0
    selecting = odds + math.log(reach / rate) + noise * noise / 2
    return (-value, -selecting) if value else (noise * reach, selecting)


@summing_kernel
def _among_members(axis: int, groups: Array, probit: Probit) -> tuple[float, float]:
    """The point about which an annotation's α turns, and the members' squares about it."""
    effect = probit.effects[axis]
    mean = probit.means[axis]
    total = 0.0
    squares = 0.0
    for group in groups:
        total, squares = total + effect[group], squares + effect[group] * effect[group]
    centre = (total + mean) / (len(groups) + 1) if probit.n_baselines and axis >= probit.n_baselines else 0.0
    squares += centre * (len(groups) * centre - 2 * total)
    return centre, max(squares, 0.0) + probit.covariances[axis, axis] + (mean - centre) ** 2


@kernel
def _hand_over(axis: int, centre: float, groups: Array, probit: Probit, stream: Array) -> None:
    """Let a closely correlated annotation stand in for this one, or the reverse."""
    covariances, first, values = probit.covariances, probit.n_baselines, probit.coefficients
    other = first + below(len(covariances) - first, stream)
    variance = covariances[axis, axis]
    ratio = math.sqrt(covariances[axis, axis] / covariances[other, other])
    r = covariances[axis, other] * ratio / variance
    if abs(r) > 0.5 and (values[axis] == 0) != (values[other] == 0):
        ratio = math.copysign(ratio, r)
        size, other_size = values[other] / ratio - values[axis], values[axis] * ratio - values[other]
        level = -size * centre - other_size * _among_members(other, groups, probit)[0]
        log_ratio = math.log(abs(ratio)) + probit.log_odds[other] - probit.log_odds[axis]
        step = Step(axis, size, other, other_size, level)
        _try(step, log_ratio if values[axis] else -log_ratio, groups, probit, stream)


@kernel
def _update_dense(
    axis: int, is_reversed: bool, groups: Array, slope: float, probit: Probit, stream: Array
) -> None:
    """A jump, a walk and a handing over."""
    centre, squares = _among_members(axis, groups, probit)
    k = len(groups)
    mean = probit.means[axis]
    variance = probit.covariances[axis, axis]
    sd = 1 / math.sqrt(1 + slope * slope * (squares + k * variance) / 2)
    surprise = (k + 1) * (centre - mean) ** 2 / (2 * variance) if probit.n_baselines else math.inf
    for move in range(3):
        size, log_ratio, pivot = 0.0, 0.0, centre
        if move == 2 * is_reversed:
            size, log_ratio = _jump(axis, sd, surprise, probit, stream)
            # On the way from 0, the prior's mean annotation runs from all variants' to the members'.
            if size and probit.n_baselines and uniform(stream) < 0.5:
                pivot = (centre + mean) / 2
        elif move == 1:
            if probit.coefficients[axis] or probit.log_odds[axis] == math.inf:
                size = _WALK * normal(stream) / math.sqrt(1 + slope * slope * squares)
        elif probit.log_odds[axis] < math.inf:
            _hand_over(axis, centre, groups, probit, stream)
        if size:
            _try(Step(axis, size, axis, 0.0, -size * pivot), log_ratio, groups, probit, stream)


@kernel
def _try_sparse(column: int, size: float, log_ratio: float, probit: Probit, stream: Array) -> None:
    axis = len(probit.effects) + column
    rise = single(size * probit.spread)
    emptier = 0.0
    marked = probit.marked[probit.starts[column] : probit.starts[column + 1]]
    for group in marked:
        x = probit.predictor[group]
        emptier += probit.sizes[group] * (log_excluded(x + rise) - log_excluded(x))
        if probit.included[group]:
            log_ratio += probit.included[group] * (log_odds(x + rise) - log_odds(x))
    if accepts(log_ratio + emptier - size * (probit.coefficients[axis] + size / 2), stream):
        probit.coefficients[axis] += size
        probit.empty[0] += emptier
        for group in marked:
            probit.predictor[group] += rise


@inline
def _tally(groups: Array, sign: int, probit: Probit) -> None:
    for group in groups:
        probit.included[group] += sign
        for column in probit.marks[probit.group_starts[group] : probit.group_starts[group + 1]]:
            probit.hits[column] += sign


@kernel
def update_sparse(groups: Array, probit: Probit, stream: Array) -> None:
    _tally(groups, 1, probit)
    for column in range(len(probit.hits)):
        axis, hits = len(probit.effects) + column, probit.hits[column]
        is_certain = probit.log_odds[axis] == math.inf
        sd = 1 / math.sqrt(1 + 2 * hits * probit.spread**2)
        for _ in range(3 if hits else 1):
            size, log_ratio = _jump(axis, sd, 12.0 * hits, probit, stream)
            if size:
                _try_sparse(column, size, log_ratio, probit, stream)
            value = probit.coefficients[axis]
            if value or is_certain:
                # With no member the conditional is nearly the prior, so propose from that.
                size = _WALK * sd * normal(stream) if hits else normal(stream) - value
                _try_sparse(column, size, 0.0 if hits else size * (value + size / 2), probit, stream)
    _tally(groups, -1, probit)


@kernel
def update_axes(
    start: int, stop: int, is_reversed: bool, groups: Array, n_variants: float, probit: Probit, stream: Array
) -> None:
    """Some steps of the cycle through the level and the dense coefficients, forwards or backwards."""
    slope = math.sqrt(max(1.7 * math.log(n_variants / (len(groups) + 0.5)), 1.0))  # of a member's log odds
    for step in range(stop - start):
        axis = (stop - 1 - step if is_reversed else start + step) % (len(probit.effects) + 1) - 1
        if axis < 0 and probit.n_baselines:
            _update_level(groups, n_variants, slope, probit, stream)
        # A lone baseline is the level itself; two also move apart.
        if axis >= (probit.n_baselines == 1):
            _update_dense(axis, is_reversed, groups, slope, probit, stream)


@kernel
def update_coefficients(groups: Array, sweeps: int, n_variants: float, probit: Probit, stream: Array) -> None:
    """`groups` are those of all blocks' members."""
    for _ in range(sweeps):
        update_axes(0, len(probit.effects) + 1, False, groups, n_variants, probit, stream)
        update_sparse(groups, probit, stream)
