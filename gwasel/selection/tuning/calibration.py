"""Fits corrections of the expansion to exact evidences.

A logistic model that explains more has smaller weights, so the plain expansion underrates it: `stiffness`
takes that out. For a term of large effect, as a rare variant's may be, several nats of error remain, and
hardly depend on the rest of the model: `corrections` take those out.
"""

import numpy as np

from gwasel.core.arrays import Array
from gwasel.selection.model.terms import Model
from gwasel.selection.sampling import sums
from gwasel.selection.sampling.pools import Pool, Pools
from gwasel.selection.sampling.quadratic import model_state, rebuild
from gwasel.selection.tuning.settings import Settings

_MOST_STIFFENING = 0.3
_FIRM = 40.0  # the χ² from which a member is always in, or replaced by a proxy
_GENTLE = 1.2  # a term that moves no sample's predictor by more has little error
_NOISE = 0.25  # of one measured error; so much of it is left in


class Errors:
    """The exact log evidence of a pool's models, less the expansion's. The latter's fit stays in `state`."""

    def __init__(self, pools: Pools, pool: Pool, size: int) -> None:
        self._pool, self._unit = pool.quadratic, pools.unit
        self._evidence = pools.block.likelihood.evidence(pool.loaded, size)
        self.state = model_state(pools.study.terms.most_coefficients(size), size)

    def __call__(self, slots: Array, scale: int) -> float:
        effects = np.zeros((len(slots), 2))
        if self._pool.indices.shape[1]:
            approximate = sums.log_evidence(slots, scale, self._pool, self.state)[0]
        else:
            approximate = rebuild(slots, scale, self._pool, self.state)
            effects[:, 0] = self.state.coefficients[: len(slots)] * self._unit
        return self._evidence(slots, scale, effects) - approximate


def _stiffness(pools: Pools, models: list[Model]) -> Array:
    pool = pools.having(np.concatenate([model.terms for model in models]))
    figures = []
    error = Errors(pools, pool, max(len(model.terms) for model in models))
    for terms, scale in models:
        left = error(slots := pool.slots(terms), scale)
        figures.append(
            (left, error.state.coefficients[: len(slots)] @ pool.quadratic.scores[slots] / 2, len(slots))
        )
    products = np.cov(np.transpose(figures), bias=True)
    slope, toll = np.linalg.solve(products[1:, 1:] + np.diag([0.5, 0.5]), products[0, 1:])
    return np.array([1 + slope, toll] if abs(slope) < _MOST_STIFFENING else [1.0, 0.0])


def _errors(pools: Pools, model: Model, scales: Array, count: int) -> Array:
    """Of each hot term, as an addition to this model or in place of the member that it resembles."""
    pool = pools.having(pools.focus.hot)
    errors = np.zeros(pools.focus.corrections.shape)
    quadratic = pool.quadratic
    members = pool.slots(model.terms[np.isin(model.terms, pool.loaded.terms)])
    gram = quadratic.gram
    squares = np.diag(quadratic.gram)
    error = Errors(pools, pool, len(members) + 1)
    error(members, model.scale)
    state = error.state
    is_firm = state.coefficients[: len(members)] ** 2 > _FIRM * np.diag(state.inverse)[: len(members)]
    beta = np.abs(quadratic.scores) / (squares + quadratic.ridges[scales].min()) * pools.unit
    ranked = np.argsort(-pools.focus.importance, kind="stable")
    ranked = ranked[
        (beta * np.abs(pool.loaded.shared).max(axis=1) > _GENTLE)[ranked] & ~np.isin(ranked, members)
    ]
    for scale in scales.tolist():
        base = error(members, scale)
        for position in np.flatnonzero(~is_firm):
            errors[scale, members[position]] = base - error(np.delete(members, position), scale)
        for slot in ranked[: count // len(scales)]:
            r2 = gram[slot, members] ** 2 / (squares[slot] * squares[members] + 1e-30)
            r2[quadratic.variants[members] == quadratic.variants[slot]] = 2
            replaced = (r2 > 0.5) & (r2 == r2.max(initial=0))
            rest = np.append(members[~replaced], slot)
            errors[scale, slot] = error(rest, scale) - base + errors[scale, members[replaced]].sum()
    nearest = scales[np.abs(np.arange(len(errors))[:, None] - scales).argmin(axis=1)]
    return (errors - errors.clip(-_NOISE, _NOISE))[nearest]


def calibrate(pools: Pools, models: list[Model], settings: Settings) -> None:
    """Set the corrections of a focus that has none, from some models drawn near the posterior."""
    if pools.block.likelihood.is_quadratic or pools.study.terms.are_summed:
        return
    if settings.stiffens:
        pools.focus = pools.focus._replace(stiffness=_stiffness(pools, models))
    if settings.calibrating_fits:
        typical = sorted(models, key=lambda model: len(model.terms))[len(models) // 2]
        counts = np.bincount([model.scale for model in models])
        errors = _errors(
            pools, typical, np.flatnonzero(counts >= 0.1 * counts.max()), settings.calibrating_fits
        )
        pools.focus = pools.focus._replace(corrections=errors)
