"""Rough inclusion probabilities for every term, from one streamed pass."""

import numpy as np
from scipy.special import expit

from gwasel.core.arrays import Array
from gwasel.core.job import Workers
from gwasel.selection.quadratic import ridges
from gwasel.selection.rounds import Point
from gwasel.selection.sweep import Additions, Sweep, log_bayes_factor
from gwasel.selection.target import Target

_LEAST_IMPORTANCE = 1e-30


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
    importance = np.empty(len(log_odds))

    def weigh(block: Array) -> None:
        for swept in sweep.block(block, target.predictors.columns(block)):
            odds = log_odds[swept.terms, None]
            chance = expit(additions(swept)[0] + odds).mean(axis=1)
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
