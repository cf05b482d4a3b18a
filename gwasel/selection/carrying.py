"""Changes of the model that carry the coefficients of narrow indicators, such as genes, along.

A gene's coefficient is near 0 until one of its variants is in the model, and near 3 while it is. Each
holds the other in place, and averages over the coefficient are ruled by draws that never occur. So
adding a variant also maps the sum of its genes' coefficients from a normal approximation of its law
without the variant to one of its law with it, and dropping the variant undoes that. With the map's
Jacobian in the prior ratio, moves and averages are exact however rough the approximation is.
"""

import math
from typing import NamedTuple

from gwasel.core.arrays import Array
from gwasel.core.jit import as_float, as_int, inline, kernel, view
from gwasel.selection.probit import Probit, emptier_by, hazard, log_prior_odds, shift_sparse

_NEWTON_STEPS, _LONGEST_STEP = 3, 0.6


class Carrier(NamedTuple):
    """The indicators that each group carries, and room for one change. Models are lists of groups."""

    starts: Array  # [group] -> its part of `columns`
    columns: Array  # sparse coordinates, counted from 0
    widths: Array  # [group] -> the mean number of variants that its indicators mark
    before: Array
    after: Array
    steps: Array  # of the last change: [dropped or added, position] -> the step that its indicators took
    ends: Array  # of the last change: how many members were kept, and the two sizes
    saved: Array  # the coordinates as they were before a walk


@view
def _columns(group: int, carrier: Carrier) -> Array:
    return carrier.columns[carrier.starts[group] : carrier.starts[group + 1]]


@inline
def _shared(columns: Array, other: int, carrier: Carrier) -> int:
    count = 0
    for place in range(carrier.starts[other], carrier.starts[other + 1]):
        for column in columns:
            count += column == carrier.columns[place]
    return count


@inline
def _lift(columns: Array, probit: Probit) -> float:
    total = 0.0
    for column in columns:
        total += probit.coordinates[len(probit.effects) + column]
    return total * probit.spread


@inline
def marginal_predictor(group: int, carrier: Carrier, probit: Probit) -> tuple[float, float]:
    """A group's predictor with what it carries integrated out, and the factor by which that shrinks it."""
    columns = _columns(group, carrier)
    shrink = 1 / math.sqrt(1 + len(columns) * probit.spread**2)
    return (probit.predictor[group] - _lift(columns, probit)) * shrink, shrink


@inline
def _law(mean: float, variance: float, hits: float, width: float) -> tuple[float, float]:
    """The mode and precision of a normal predictor, given that so many of `width` variants are in."""
    misses, precision = max(width - hits, 0.0), 1.0
    x = min(mean / (1 + variance * hits), -0.8 * math.sqrt(2 * math.log(max(width / (hits + 1), 1.0))))
    for _ in range(_NEWTON_STEPS):
        up, down = hazard(-x), hazard(x)
        precision = 1 / variance + max(hits * up * (up + x) + misses * down * (down - x), 0.0)
        step = ((mean - x) / variance + hits * up - misses * down) / precision
        x += min(max(step, -_LONGEST_STEP), _LONGEST_STEP)
    return x, precision


@kernel
def _transport(
    group: int, adding: bool, others: Array, carrier: Carrier, probit: Probit
) -> tuple[float, float, float]:
    """Add or drop a member beside `others`.

    Returns the log prior ratio, the part of it that `log_empty` makes, and the step taken.
    """
    columns, x = _columns(group, carrier), probit.predictor[group]
    if not len(columns):
        return log_prior_odds(x) if adding else -log_prior_odds(x), 0.0, 0.0
    count, lift, hits = len(columns), _lift(columns, probit), 0.0
    for other in others:
        hits += _shared(columns, other, carrier) / count
    variance, width = count * probit.spread**2, as_float(carrier.widths[group])
    start, tightness = _law(x - lift, variance, hits + (not adding), width)
    end, new_tightness = _law(x - lift, variance, hits + adding, width)
    stretch = math.sqrt(tightness / new_tightness)
    rise = end + (x - start) * stretch - x
    log_ratio = math.log(stretch) - rise * (lift + rise / 2) / variance
    log_ratio += log_prior_odds(x + rise) if adding else -log_prior_odds(x)
    for other in others[: len(others) if hits else 0]:
        y = probit.predictor[other]
        log_ratio += log_prior_odds(y + rise * _shared(columns, other, carrier) / count) - log_prior_odds(y)
    step, emptier = rise / count / probit.spread, 0.0
    for column in columns:
        emptier += emptier_by(probit, column, rise / count)
        shift_sparse(probit, column, step)
    return log_ratio + emptier, emptier, step


@inline
def _sort(values: Array) -> None:
    for stop in range(1, len(values)):
        value, place = values[stop], stop
        while place and values[place - 1] > value:
            values[place] = values[place - 1]
            place -= 1
        values[place] = value


@kernel
def carry(model: Array, trial: Array, groups: Array, carrier: Carrier, probit: Probit) -> tuple[float, float]:
    """Go from one list of slots to another. Returns the log prior ratio, and the change in `log_empty`.

    Members leave in falling order and join in rising order, so the reverse change retraces this one.
    """
    before, after, kept = carrier.before, carrier.after, 0
    for position in range(len(model)):
        before[position] = groups[model[position]]
    for position in range(len(trial)):
        after[position] = groups[trial[position]]
    for position in range(len(model)):
        group, match = before[position], position
        if match >= len(trial) or after[match] != group:
            match = kept
            while match < len(trial) and after[match] != group:
                match += 1
        if match < len(trial):
            before[position], after[match] = before[kept], after[kept]
            before[kept] = after[kept] = group
            kept += 1
    _sort(before[kept : len(model)])
    _sort(after[kept : len(trial)])
    carrier.ends[0], carrier.ends[1], carrier.ends[2] = kept, len(model), len(trial)
    log_ratio = emptier = 0.0
    for turn in range(len(model) + len(trial) - 2 * kept):
        adding = turn >= len(model) - kept
        members = after if adding else before
        position = turn - len(model) + 2 * kept if adding else len(model) - 1 - turn
        ratio, empty, step = _transport(members[position], adding, members[:position], carrier, probit)
        log_ratio, emptier, carrier.steps[as_int(adding), position] = log_ratio + ratio, emptier + empty, step
    return log_ratio, emptier


@kernel
def prior_change(
    model: Array, trial: Array, groups: Array, carrier: Carrier | None, probit: Probit
) -> tuple[float, float]:
    """`carry`, for any prior."""
    if carrier is not None:
        return carry(model, trial, groups, carrier, probit)
    total = 0.0
    for slot in trial:
        total += log_prior_odds(probit.predictor[groups[slot]])
    for slot in model:
        total -= log_prior_odds(probit.predictor[groups[slot]])
    return total, 0.0


@kernel
def undo(carrier: Carrier, probit: Probit) -> None:
    """Take back the last `carry`."""
    for side in range(2):
        members = carrier.after if side else carrier.before
        for position in range(carrier.ends[0], carrier.ends[1 + side]):
            for column in _columns(members[position], carrier):
                shift_sparse(probit, column, -carrier.steps[side, position])


@kernel
def restore(carrier: Carrier, probit: Probit) -> None:
    """Take back a whole walk."""
    n_dense = len(probit.effects)
    for axis in range(n_dense, len(carrier.saved)):
        if carrier.saved[axis] != probit.coordinates[axis]:
            shift_sparse(probit, axis - n_dense, carrier.saved[axis] - probit.coordinates[axis])


@kernel
def weigh_changes(
    model: Array, positions: Array, added: Array, groups: Array, carrier: Carrier, probit: Probit,
    trial: Array, out: Array,
) -> None:  # fmt: skip
    """For each dropped position and added slot, either of which may be -1, set two numbers in `out`.

    They are the log prior ratio and the added slot's predictor after the change.
    """
    for index in range(len(added)):
        size, slot = 0, added[index]
        for position in range(len(model)):
            trial[size] = model[position]
            size += position != positions[index]
        trial[size] = slot
        out[0, index], _ = carry(model, trial[: size + (slot >= 0)], groups, carrier, probit)
        out[1, index] = probit.predictor[groups[slot]]
        undo(carrier, probit)
