"""Hints of an effect, too weak to count as signals alone, which another trait's signal may bear out."""

import numpy as np
from scipy.special import expit

from gwasel.core.arrays import Array
from gwasel.selection.posterior.signals import Signal

_LEAD_FACTOR = np.log(20)  # under coloc's priors, less cannot make a shared cause likelier than not
_SPAN = 250_000  # base pairs on each side of a lead
_MOST_CHANCE = 0.5


def weak_signals(
    signals: list[Signal], log_odds: Array, prior_log_odds: Array, places: Array
) -> list[Signal]:
    """Among the variants that no signal reaches. Those near a lead, which the data favour, make one."""
    factors = log_odds - prior_log_odds
    is_free = factors > 0
    for signal in signals:
        is_free[signal.variants] = False
    free = np.flatnonzero(is_free)
    free = free[np.argsort(places[free], kind="stable")]
    ordered, leads, found = places[free], np.flatnonzero(is_free & (factors > _LEAD_FACTOR)), []
    for lead in leads[np.argsort(-factors[leads], kind="stable")].tolist():
        if is_free[lead]:
            near = free[slice(*np.searchsorted(ordered, [places[lead] - _SPAN, places[lead] + _SPAN + 1]))]
            near = near[is_free[near]]
            near = near[np.argsort(-log_odds[near], kind="stable")]
            is_free[near] = False
            chances = expit(log_odds[near])
            found.append(Signal(near, chances, float(np.log1p(-min(chances.sum(), _MOST_CHANCE))), lead))
    return sorted(found, key=lambda signal: signal.anchor)
