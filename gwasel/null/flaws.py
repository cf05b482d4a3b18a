"""Outcomes that no model of variants can be trusted on: heavy tails, uneven variance, separation."""

import numpy as np
from scipy.special import ndtri

from gwasel.core.arrays import Array, row_basis
from gwasel.null.model import NullModel

_KURTOSIS = 6.0  # twice the normal's
_FARTHEST = 7.0  # SDs. One carrier of a rare allele would be a hit
_PRIOR_SAMPLES = 2.0  # of the usual variance, which each column's own are pooled with
_LEAST_VARIANCE = 0.25  # of the mean. Samples with less may just not have left the tie yet
_LEAST_INFORMATION = 3.0  # what six cases and six controls hold


def residuals(outcome: Array, confounders: Array) -> Array:
    """In SDs. The farthest hundredth on each side does not pull the fit."""
    solver = np.linalg.inv(confounders @ confounders.T)
    left = clipped = outcome - outcome.mean()
    for _ in range(3):
        left = left - (solver @ (confounders @ clipped)) @ confounders
        clipped = left.clip(np.quantile(left, 0.01, method="higher"), np.quantile(left, 0.99, method="lower"))
    return (left - left.mean()) / max(left.std(), 1e-300)


def has_heavy_tails(values: Array) -> bool:
    return bool(np.mean(values**4) > _KURTOSIS or np.abs(values).max() > _FARTHEST)


def is_not_normal(values: Array) -> bool:
    """A stricter test, for statistics that may rest on a cell of one or two samples."""
    n = len(values)
    skew = abs(np.mean(values**3))
    excess = np.mean(values**4) - 3
    is_skewed, has_tails = skew > max(3.5 * (6 / n) ** 0.5, 0.1), excess > max(4.5 * (24 / n) ** 0.5, 0.25)
    return bool(is_skewed or has_tails or np.abs(values).max() > -ndtri(1e-3 / n))


def ranks(values: Array) -> Array:
    """As shares, strictly between 0 and 1. Ties share their mean."""
    _, levels, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ((counts.cumsum() - counts / 2) / len(values))[levels]


def normal_scores(values: Array) -> Array:
    return ndtri(ranks(values.round(11)))


def weights_for(columns: Array, residuals: Array) -> Array:
    """The inverse of each sample's variance, by a gamma regression of the squares on some columns."""
    squares = residuals**2 / np.mean(residuals**2)
    design = np.vstack([np.ones(len(squares)), columns])
    logs = np.zeros(len(squares))
    ridge = np.diag(np.append(0, _PRIOR_SAMPLES / np.ptp(columns, axis=1) ** 2))
    solver = np.linalg.pinv(design @ design.T + ridge)
    for _ in range(25):
        logs = (solver @ (design @ (logs + (squares * np.exp(-logs) - 1).clip(max=20)))) @ design
    return np.exp(-logs)


def weights_with_ties(columns: Array, residuals: Array) -> Array:
    """The same by least squares. A gamma regression would fit the ties, whose residuals are next to 0."""
    basis = row_basis(np.vstack([np.ones(len(residuals)), columns]))
    return 1 / ((basis @ (residuals**2 / np.mean(residuals**2))) @ basis).clip(_LEAST_VARIANCE)


def separating(outcome: Array, confounders: Array) -> Array:
    """The confounders that tell cases from controls, if they leave next to nothing to explain."""
    cases, none = outcome == 1, np.empty(0, int)
    linear = np.linalg.solve(confounders @ confounders.T, confounders @ outcome) @ confounders
    if np.median(linear[cases]) <= np.quantile(linear[~cases], 0.75):  # far from it, so spare the fit
        return none
    fit = NullModel(outcome, False, confounders).fit()
    is_complete = fit.means[cases].min() > fit.means[~cases].max()
    if not is_complete and fit.weights.sum() > min(_LEAST_INFORMATION, 0.05 * len(outcome) * outcome.var()):
        return none
    sizes = np.abs(fit.coefficients[1:])
    return np.flatnonzero(sizes > sizes.max() / 3)
