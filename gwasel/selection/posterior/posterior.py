"""What a run concludes, whichever sampler and estimator led there."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array, batches
from gwasel.selection.model.prior import Prior
from gwasel.selection.posterior.signals import Signal
from gwasel.selection.sampling.draws import ModelList


class Coefficients(NamedTuple):
    """Summaries of a and α, in the order of `Prior.names`."""

    mean: Array
    sd: Array
    lower: Array
    upper: Array
    positive: Array
    selected: Array
    rhat: Array
    ess: Array

    @staticmethod
    def of(prior: Prior, summaries: Array) -> Coefficients:
        """From [summary, coefficient], in the order and the units of a vector of coefficients."""
        ordered = summaries[:, prior.places]
        ordered[:4] *= prior.units
        return Coefficients(*ordered)


@dataclass(frozen=True)
class Posterior:
    log_odds: Array  # [variant]; infinite only under estimators that count visits
    error: Array  # of the PIP
    beta: Array
    variance: Array
    shares: Array  # [variant, coding], given inclusion
    prior_log_odds: Array
    region_log_odds: Array
    region_prior_log_odds: Array
    models: ModelList  # distinct
    model_chances: Array
    coefficients: Coefficients
    scale_chances: Array
    log_global_bf: float
    signals: list[Signal] = field(default_factory=list)


def summarise(draws: Array, weights: Array | None = None) -> Array:
    """The first six summaries of [draw, coefficient], as rows."""
    weights = np.full(len(draws), 1 / len(draws)) if weights is None else weights
    out = np.empty((6, draws.shape[1]))
    for columns in batches(np.arange(draws.shape[1]), max((1 << 20) // len(draws), 1)):
        values = draws[:, columns].astype(np.float64)
        mean, order = weights @ values, np.argsort(values, axis=0)
        ordered = np.take_along_axis(values, order, 0)
        below = weights[order].cumsum(axis=0)
        limits = [
            ordered[(below >= level).argmax(axis=0), np.arange(len(columns))] for level in (0.025, 0.975)
        ]
        shares = (np.minimum(weights @ event, 1) for event in (values > 0, values != 0))
        out[:, columns] = (mean, np.sqrt(weights @ (values - mean) ** 2), *limits, *shares)
    return out
