"""The few draws on which costly estimates rest, and what they say of the prior."""

from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.job import Workers
from gwasel.selection.draws import Draws
from gwasel.selection.rounds import Point
from gwasel.selection.target import Target
from gwasel.selection.warmup import Outline

_FEWEST, _MOST = 12, 128
_FOR_LIFTS, _MOST_FOR_CHANCES = 256, 2000
_CHANCES = 200_000  # draws times groups


class Carried(NamedTuple):
    """Estimates for a prior that carries, whose plain averages would be far too small."""

    log_odds: Array  # [draw, group] -> of adding a variant
    chances: Array  # [group] -> its posterior mean prior chance


class Sample(NamedTuple):
    points: list[Point]
    weights: Array
    carried: Carried | None


def pick(draws: Draws, count: int) -> tuple[Array, Array]:
    """Places in `draws.complete`, and weights that make them stand for all draws.

    They are spread evenly over scale and expected model size, and favour the large sizes, which
    are rare but hold much of a small PIP.
    """
    heads = draws.heads[draws.complete]
    expected = -heads["empty"]
    order = np.lexsort((expected, heads["scale"]))
    rates = (expected + expected.mean())[order]
    points = (np.arange(count) + 0.5) * rates.sum() / count
    chosen, repeats = np.unique(np.searchsorted(rates.cumsum(), points), return_counts=True)
    weights = repeats / rates[chosen]
    return order[chosen], weights / weights.sum()


def _point(draws: Draws, place: int) -> Point:
    draw = draws.complete[place]
    return Point(draws.models.terms(draw), int(draws.heads["scale"][draw]), draws.coefficients([place])[0])


def _carried(target: Target, draws: Draws, points: list[Point], weights: Array, workers: Workers) -> Carried:
    """A gene's prior is hundreds of times larger while it has a member, so those spells get more draws."""
    prior, n_groups, label = target.prior, len(target.prior.sizes), "Averaging the prior"

    def given(point: Point, everywhere: bool = True) -> tuple[Array, ...]:
        members = point.model // len(target.codings)
        lifted = prior.narrow.lifted_by(members)
        groups = np.arange(n_groups) if everywhere else lifted
        return lifted, *prior.narrow.given_model(prior.probit(point.coefficients), members, groups)

    odds = np.empty((len(points), n_groups), np.float32)
    few, idle, idle_share, busy, busy_share = np.zeros((5, n_groups))
    for draw, (lifted, odds[draw], chances) in enumerate(workers.map(given, points, label)):
        shares = np.full(n_groups, weights[draw])
        few += shares * chances
        shares[lifted] = 0
        idle, idle_share = idle + shares * chances, idle_share + shares
    affordable = min(_CHANCES // n_groups, _MOST_FOR_CHANCES)
    everywhere = affordable >= _FOR_LIFTS  # few groups can all have the extra draws
    places, many = pick(draws, max(affordable, _FOR_LIFTS))
    spells = workers.map(lambda place: given(_point(draws, place), everywhere), list(places), label)
    for weight, (lifted, _, chances) in zip(many, spells, strict=True):
        groups = slice(None) if everywhere else lifted
        busy[groups] += weight * chances
        busy_share[groups] += weight
    chances = np.where(idle_share > 0, busy + (1 - busy_share).clip(0) * idle / (idle_share + 1e-300), few)
    odds += np.log(chances / few)
    return Carried(odds, chances)


def _draws_to_use(outline: Outline, draws: Draws) -> int:
    """As many as cost a sixth of the sampling."""
    target, size = outline.target, draws.heads["size"].mean()
    importance = outline.importance
    exact = (importance > 5e-3).sum() * target.fit_cost(size) * (not target.quantitative)
    exact += (importance > 5e-4).sum() * (size + 10) * (20 + 0.1 * target.n_samples)
    each = 2e6 + exact + target.n_variants * len(target.codings) * (150 + 0.02 * target.n_samples)
    each += 1500 * len(target.prior.sizes) * target.prior.carries
    budget = max(min(draws.iterations, 20_000) * draws.n_chains * outline.iteration_cost / 6, 2e8)
    return int(np.clip(budget / each, _FEWEST, _MOST))


def sample_of(outline: Outline, draws: Draws, workers: Workers) -> Sample:
    target, (places, weights) = outline.target, pick(draws, _draws_to_use(outline, draws))
    points = [_point(draws, place) for place in places]
    carried = _carried(target, draws, points, weights, workers) if target.prior.carries else None
    return Sample(points, weights, carried)
