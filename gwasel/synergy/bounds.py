"""Upper bounds on a set's statistic, a vector of sets at a time.

Both statistics are the least misfit of a model with all lower-order terms, so the misfit of any
one such model is a true bound. A few rounds of adjusting the table's lines, the runs of cells
along one axis, find a good one.
"""

from gwasel.core.arrays import Array
from gwasel.core.jit import inline, kernel
from gwasel.synergy.lanes import WIDTH, Lanes, floats, greater, lesser, load, not_below, store
from gwasel.synergy.planes import BLOCK
from gwasel.synergy.statistics import VARIANCE_CUSHION

_ROUNDS = 6
_TINY = 1e-12
# Room for float32 rounding, which is some thousand times smaller.
_RELATIVE_MARGIN, _ABSOLUTE_MARGIN = 1.002, 0.02


@inline
def _adjust_odds(table: Array, at: int, span: int, lines: Array, odds: Array) -> None:
    """Scale each line's odds by its observed over its expected odds."""
    for line in range(len(lines)):
        cases = controls = fit_cases = fit_controls = floats(0.01)
        for level in range(lines.shape[1]):
            cell = lines[line, level]
            a, b = load(table, at + cell * span), load(table, at + cell * span + BLOCK)
            ratio = load(odds, cell * WIDTH)
            share = (a + b) / (ratio + 1)
            cases, controls = cases + a, controls + b
            fit_cases, fit_controls = fit_cases + share * ratio, fit_controls + share
        factor = cases * fit_controls / (controls * fit_cases)
        for level in range(lines.shape[1]):
            place = lines[line, level] * WIDTH
            store(odds, place, load(odds, place) * factor)


@inline
def _deviance_bound(table: Array, at: int, span: int, odds: Array) -> Lanes:
    """Uses o log(o/e) - o + e <= (o - e)² / (e + min(o, e)), which needs no logarithm."""
    total = floats(0)
    for cell in range(len(table)):
        a, b = load(table, at + cell * span), load(table, at + cell * span + BLOCK)
        ratio = load(odds, cell * WIDTH)
        inverse = 1 / (ratio + 1)
        fit_b = (a + b) * inverse
        fit_a, gap = fit_b * ratio, (a - b * ratio) * inverse
        left, right = fit_a + lesser(a, fit_a) + _TINY, fit_b + lesser(b, fit_b) + _TINY
        total = total + gap * gap * (left + right) / (left * right)
    return total * 2


@inline
def _adjust_means(lines: Array, residuals: Array, variances: Array) -> None:
    """Take each line's weighted mean out of the residuals."""
    for line in range(len(lines)):
        residual, variance = floats(0), floats(_TINY)
        for level in range(lines.shape[1]):
            place = lines[line, level] * WIDTH
            residual, variance = residual + load(residuals, place), variance + load(variances, place)
        mean = residual / variance
        for level in range(lines.shape[1]):
            place = lines[line, level] * WIDTH
            store(residuals, place, load(residuals, place) - mean * load(variances, place))


@inline
def _score_bound(residuals: Array, variances: Array) -> Lanes:
    total = floats(0)
    for place in range(0, residuals.size, WIDTH):
        residual = load(residuals, place)
        total = total + residual * residual / (load(variances, place) + _TINY)
    return total


@kernel
def mark_possible(
    table: Array, lanes: tuple[int, int], lines: Array, scores: bool, critical: Array,
    scratch: Array, wanted: Array,
) -> None:  # fmt: skip
    """Clear the bits of `wanted` whose sets cannot reach the critical statistic.

    The channels are cases and controls, or residuals and variances if `scores`. `critical` holds
    the statistic needed on all degrees of freedom, the most that one empty cell lowers it, and
    the statistic needed on one degree.
    """
    span, fit, variances = table.shape[1] * BLOCK, scratch[0], scratch[1]
    for vector in range(lanes[0] // WIDTH, (lanes[1] + WIDTH - 1) // WIDTH):
        at, occupied = vector * WIDTH, floats(0)
        for cell in range(len(table)):
            a, b = load(table, at + cell * span), load(table, at + cell * span + BLOCK)
            filled = lesser(b * 1e30 if scores else a + b, floats(1))
            occupied = occupied + filled
            store(fit, cell * WIDTH, a if scores else floats(1))
            store(variances, cell * WIDTH, b + filled * VARIANCE_CUSHION)
        needed = greater(critical[0] - (len(table) - occupied) * critical[1], floats(critical[2]))
        for _ in range(_ROUNDS):
            if not wanted[vector]:
                break
            if scores:
                _adjust_means(lines, fit, variances)
                bound = _score_bound(fit, variances)
            else:
                _adjust_odds(table, at, span, lines, fit)
                bound = _deviance_bound(table, at, span, fit)
            wanted[vector] &= not_below(bound * _RELATIVE_MARGIN + _ABSOLUTE_MARGIN, needed)
