"""Chooses each block's hot variants, and the chances with which the others join a pool."""

import numpy as np

from gwasel.core.arrays import Array
from gwasel.selection.model.likelihood import Likelihood
from gwasel.selection.model.study import Block, Study
from gwasel.selection.sampling.pools import Focus
from gwasel.selection.tuning.settings import Settings

_FEWEST_IN_A_BLOCK = 8


def hot_capacity(study: Study, block: Block, settings: Settings) -> int:
    """In variants."""
    return (
        int(np.clip(settings.hot_values // block.likelihood.n_rows, *settings.hot_capacity))
        // study.terms.each
    )


def dearness(block: Block, settings: Settings) -> float:
    """Where columns cost more than reading them, the factor on hot variants and on a round's length."""
    usual = Likelihood.column_cost(block.likelihood)
    return min((block.likelihood.column_cost() / usual) ** 0.5, settings.most_dearness)


def _hot_variants(study: Study, block: Block, importance: Array, settings: Settings) -> Array:
    capacity = hot_capacity(study, block, settings)
    fewest = settings.fewest_hot // len(study.blocks)
    if block.n_variants <= min(capacity, 3 * fewest):
        return np.arange(block.n_variants)
    needed = min((importance > 10 * settings.hot_importance).sum(), 2 * capacity)
    useful = max(
        (importance > settings.hot_importance / dearness(block, settings)).sum(),
        fewest,
        min(_FEWEST_IN_A_BLOCK, settings.fewest_hot),
    )
    return np.sort(np.argsort(-importance, kind="stable")[: max(needed, min(useful, capacity), 1)])


def focus_on(study: Study, block: Block, importance: Array, log_odds: Array, settings: Settings) -> Focus:
    """From every term's importance and log prior odds."""
    importance = importance[block.span].astype(np.float64) + 1e-30
    hot = study.terms.of(
        _hot_variants(study, block, importance.reshape(block.n_variants, -1).sum(axis=1), settings)
    )
    is_cold = np.ones(len(importance), bool)
    rates = np.zeros(len(importance))
    is_cold[hot] = False
    size = max(settings.least_pool / len(study.blocks), 2) + settings.pool_for_each * (importance @ is_cold)
    size = np.minimum(size, hot_capacity(study, block, settings))
    guides = importance * is_cold, np.exp(log_odds[block.span].clip(-40, 0)) * is_cold, is_cold
    for share, guide in zip(settings.pool_shares, guides, strict=True) if is_cold.any() else ():
        rates += size * share * guide / guide.sum()
    corrections = np.zeros((len(study.slab), len(hot)))
    hints = np.logaddexp(np.log(importance) - log_odds[block.span], np.log(0.1)).astype(np.float32)
    return Focus(
        hot + block.span.start,
        importance[hot],
        corrections,
        rates.astype(np.float32),
        hints,
        np.array([1.0, 0.0]),
    )
