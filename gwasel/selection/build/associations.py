"""Each variant's own test."""

import numpy as np
from scipy.special import stdtr

from gwasel.core.arrays import Array, batches
from gwasel.selection.build.outcome import Outcome
from gwasel.selection.model.cumulants import saddlepoints
from gwasel.selection.model.marginal import Marginal, neg_log10_p

_NORMAL_WITHIN = 2.0  # abs(z)
_REFITTED_FROM = 3.0  # abs(z), in Cox's model


def _by_cox(outcome: Outcome, z: Array, errors: Array) -> tuple[Array, Array, Array]:
    """The notable variants get a fit and a likelihood ratio."""
    null, terms, beta = outcome.null, outcome.terms, z * errors
    notable, plain = (
        np.flatnonzero(np.abs(z) > _REFITTED_FROM),
        null.effects(np.empty((0, len(null.outcome))))[1],
    )
    fits = outcome.workers.map(
        lambda variant: null.effects(terms.columns(variant * terms.each)),
        list(notable[:, None]),
        "Refining tests",
    )
    for variant, (effects, value) in zip(notable, fits, strict=True):
        beta[variant], errors[variant] = effects[:, 0]
        z[variant] = np.sqrt(2 * max(value - plain, 0))
    return beta, errors, neg_log10_p(z)


def _by_student(z: Array, errors: Array, freedom: int) -> tuple[Array, Array, Array]:
    """Far out, by Wallace's approximation. `freedom` is what the covariates and the variant leave."""
    beta, errors = z * errors, errors * np.sqrt(np.maximum(freedom + 1 - z * z, 1e-9) / freedom)
    tails = 2 * stdtr(freedom, -np.abs(beta / errors))
    far = np.sqrt((freedom - 0.5) * np.log1p((beta / errors) ** 2 / freedom))
    return beta, errors, np.where(tails > 1e-290, -np.log10(tails + 1e-300), neg_log10_p(far)) + 0.0


def _tests(outcome: Outcome, z: Array, errors: Array, is_mixed: bool) -> tuple[Array, Array, Array]:
    if outcome.null.times is not None and not is_mixed:
        return _by_cox(outcome, z, errors)
    space, fit = outcome.plain()
    if (law := outcome.law(fit, space.response)) is None:
        return (
            (z * errors, errors, neg_log10_p(z))
            if is_mixed
            else _by_student(z, errors, space.weighted.freedom - 1)
        )
    deviates, effects = z.copy(), z.copy()

    def refine(some: Array) -> None:
        columns = outcome.adjusted(space.weighted, some * outcome.terms.each)
        deviates[some], effects[some] = saddlepoints(columns, z[some], law)

    are_normal = (np.abs(z) <= _NORMAL_WITHIN) | outcome.are_normal(z, errors**-2.0)
    pieces = list(batches(np.flatnonzero(~are_normal), 64))
    list(outcome.workers.map(refine, pieces, "Refining tests"))
    effects = z if outcome.null.gaussian else effects
    widening = np.divide(effects, deviates, out=np.ones(len(z)), where=z != deviates)
    return effects * errors, errors * widening, neg_log10_p(deviates)


def associations(outcome: Outcome, found: Marginal, is_mixed: bool = False) -> tuple[Array, Array, Array]:
    """Its effect, its standard error and -log10 P, under the first coding. `found` is standardised."""
    each = outcome.terms.each
    beta, errors, scores = _tests(outcome, found.z[::each], found.errors[::each], is_mixed)
    known = np.where(errors < 1e100, 1, np.nan)
    return beta * known, errors * known, scores * known
