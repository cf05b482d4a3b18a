"""Rough inclusion probabilities for every term, from one streamed pass."""

import numpy as np
from scipy.special import expit

from gwasel.core.arrays import Array
from gwasel.core.job import Workers
from gwasel.selection.quadratic import ridges
from gwasel.selection.rounds import Point
from gwasel.selection.sweep import Additions, Sweep, Swept, log_bayes_factor
from gwasel.selection.target import Target

_LEAST_IMPORTANCE = 1e-30
_LEAD_SHARE = 1 / 24  # of a block


def _in_pairs(
    target: Target, sweep: Sweep, swept: Swept, ridge: float, odds: Array, families: Array, chance: Array
) -> Array:
    """Raise the chances of terms that are far likelier together than apart.

    Linked variants may mask each other, and those of a gene share their prior. Chains would enter such
    a pair seldom and then stay for long.
    """
    leads = np.argsort(-chance, kind="stable")[: int(np.ceil(_LEAD_SHARE * len(chance)))]
    score, information, cross = swept.scores.mean(axis=1), swept.information, sweep.products(swept, leads)
    slope = cross / (information[leads, None] + ridge)
    left = np.maximum(information - slope * cross, 0)
    beside = log_bayes_factor(score - slope * score[leads, None], left, ridge, target.aic)
    related = (families[leads, None] == families) & (families >= 0)
    beside += np.where(related, target.prior.beside_a_relative(odds), odds)
    alone = log_bayes_factor(score, information, ridge, target.aic) + odds
    pairs = np.log(chance[leads, None] + _LEAST_IMPORTANCE) + beside - np.logaddexp(alone, 0)
    pairs[np.arange(len(leads)), leads] = -np.inf
    raised = np.maximum(chance, expit(pairs.max(axis=0)).clip(0, 0.5))
    raised[leads] = np.maximum(raised[leads], expit(pairs.max(axis=1)).clip(0, 0.5))
    return raised


def importance_of_terms(target: Target, points: list[Point], log_odds: Array, workers: Workers) -> Array:
    """Each term's chance of joining these models, or of replacing a member of the last one."""
    point, fixed = points[-1], len(target.fixed)
    fits = [target.fit(other.model, other.scale).brief() for other in points[:-1]]
    fits.append(fit := target.fit(point.model, point.scale))
    sweep = Sweep(target, fit, fit.weights, np.array([other.residual for other in fits]))
    additions = Additions(target, fits, np.array([other.scale for other in points]))
    ridge = ridges(target)[point.scale]
    precision = 1 / np.diag(sweep.inverse)[fixed:]
    lost = fit.coefficients[fixed:] * precision
    loss = log_bayes_factor(lost, np.maximum(precision - ridge, 0), ridge, target.aic)
    # A member that holds its place by a narrow margin lends no weight to unlinked terms.
    held = np.logaddexp(loss + log_odds[point.model], 0) if target.indices is None else None
    importance, families = np.empty(len(log_odds)), target.prior.narrow.families

    def weigh(block: Array) -> None:
        for swept in sweep.block(block, target.predictors.columns(block)):
            odds = log_odds[swept.terms, None]
            chance = expit(additions(swept)[0] + odds).mean(axis=1)
            if held is not None and (len(held) or target.prior.carries):
                chance = _in_pairs(target, sweep, swept, ridge, odds[:, 0], families[block], chance)
            if held is not None and len(held):
                solved = swept.solved[:, fixed:]
                score = swept.scores[:, -1:] + solved * lost
                information = swept.information[:, None] + solved**2 * precision
                swaps = log_bayes_factor(score, information, ridge, target.aic) + odds - held
                chance = np.maximum(chance, expit(swaps.max(axis=1)))
            importance[swept.terms] = chance

    list(workers.map(weigh, target.predictors.blocks(), "Weighing variants"))
    importance[point.model] = np.maximum(
        importance[point.model], expit(loss + log_odds[point.model]).clip(0, 0.5) if held is not None else 0.5
    )
    return np.maximum(importance, _LEAST_IMPORTANCE)
