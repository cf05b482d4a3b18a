"""The odds of a variant or a region that the chains seldom or never leave.

What holds the rest of its chance is other models altogether: proxies, pairs of them, another effect scale, a
lower baseline. A short chain whose prior is tilted against the terms, by about their odds, spends half its
time among those. It runs on the expansion, and exact fits of some of its draws correct it.
"""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy.special import logit

from gwasel.core.arrays import Array, log_sum
from gwasel.selection.model.likelihood import solve
from gwasel.selection.model.study import Point
from gwasel.selection.model.terms import Model
from gwasel.selection.sampling.draws import ModelList
from gwasel.selection.sampling.pools import Pools
from gwasel.selection.sampling.rounds import Sampler, Tilt
from gwasel.selection.summaries.conditionals import conditionals
from gwasel.selection.tuning.calibration import Errors

_MOST_TRIALS, _BALANCED = 8, 2.5  # short runs adjust the tilt until the log odds under it are within this


def _guess(pools: Pools, point: Point, terms: Array) -> float:
    """The odds against dropping the terms, less what the best proxy would recover."""
    likelihood, study, (model,) = pools.block.likelihood, pools.study, point.models
    rows = pools.expansion.rows(likelihood.columns(model.terms))
    held = np.isin(model.terms, terms)
    whole, rest = (
        solve(likelihood, pools.expansion, Model(model.terms[kept], model.scale), rows[kept]).log_evidence
        for kept in (np.ones(len(held), bool), ~held)
    )
    squares = np.diag(pools.gram) + 1e-30
    inside = np.isin(pools.focus.hot, model.terms[held])
    r2 = pools.gram[inside] ** 2 / np.outer(squares[inside], squares) * ~np.isin(pools.focus.hot, terms)
    prior = -np.log(study.n_variants / (len(model.terms) + 1))
    return max(min(whole - rest + prior, (whole - rest) * (1 - r2.max(initial=0))), 3.0)


def _log_mean_ratio(pools: Pools, models: list[Model]) -> float:
    """Of the exact evidence to the expansion's."""
    pool = pools.having(np.concatenate([model.terms for model in models]))
    errors = Errors(pools, pool, max(len(model.terms) for model in models))
    return float(
        log_sum(np.array([errors(pool.slots(terms), scale) for terms, scale in models])) - np.log(len(models))
    )


def log_odds_of_one(sampler: Sampler, point: Point, terms: Array, length: int, rng: Generator) -> float:
    """That exactly one of these terms is in the model, against none. The sampler moves their block alone."""
    (pools,) = sampler.pools
    shift = _guess(sampler.pools[0], point, terms)
    count = max(length // 10, 16)
    sides: tuple[list[Model], list[Model]] = [], list(point.models)  # the latest draws without and with
    for trial in range(_MOST_TRIALS + 1):
        tilt = Tilt(terms, -shift)
        done = replace(sampler, tilt=tilt).run(point, range(count), 1, rng)
        models = ModelList(done.heads["size"][:, 0], done.members)
        point = done.end
        drawn = [
            Model(models.terms(draw), scale) for draw, scale in enumerate(done.heads["scale"][:, 0].tolist())
        ]
        chances = conditionals(pools, drawn, done.coefficients, np.full(count, 1 / count), tilt).chances
        left = logit(
            np.clip(chances[:, np.isin(pools.focus.hot, terms)].sum() / count, 1e-20, 1 - 0.1 / count)
        )
        inside = np.bincount(models.owners, np.isin(models.members["term"], terms), count) > 0
        for holds, side in enumerate(sides):
            side[:] = [drawn[draw] for draw in np.flatnonzero(inside == holds)] or side
        if count == length:
            break
        count = length if abs(left) < _BALANCED or trial == _MOST_TRIALS - 1 else count
        shift += left if -45 < left < 4 else np.sign(left) * max(shift / 3, 4)
    if pools.block.likelihood.is_quadratic or not sides[0]:
        return float(shift + left)
    without, held = (_log_mean_ratio(pools, side[:: -(-len(side) // max(length // 16, 8))]) for side in sides)
    return float(shift + left + held - without)
