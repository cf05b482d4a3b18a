"""Annotations from this run's own samples: those of biomarkers, and those that leak the outcome."""

import numpy as np

from gwasel.core.arrays import Array, unit_rows
from gwasel.core.job import Workers
from gwasel.core.predictors import Predictors
from gwasel.null.flaws import ranks
from gwasel.null.model import Weighted
from gwasel.selection.model.marginal import marginal
from gwasel.selection.model.people import Unrelated
from gwasel.selection.model.prior import Annotations
from gwasel.selection.model.terms import Terms

_WINDOWS = np.arange(0, 6.01, 0.25)  # where each band of abs(z) starts; all are one unit wide
_DRAWN, _LINKED_R2 = 160, 0.2
_HONEST_R = 0.45
_SIGMAS, _FEWEST = 4.5, 20  # a false alarm blocks an honest run, so it must be very rare


def absolute_t(terms: Terms, confounders: Array, trait: Array, workers: Workers) -> Array:
    """Of each variant in a linear model with the confounders, over the samples that have the trait."""
    known = ~np.isnan(trait)
    fixed = np.vstack([np.ones(len(trait)), confounders])
    centred = np.where(known, trait - trait[known].mean(), 0)
    space = Unrelated(terms, Weighted(fixed * known, centred, known * 1.0))
    r = marginal(space, len(terms), workers)[0].z / np.linalg.norm(space.response)
    rank = np.linalg.matrix_rank(fixed[:, known])
    return np.abs(r) * np.sqrt((known.sum() - rank - 1) / np.maximum(1 - r * r, 1e-9))


def _unlinked(predictors: Predictors, variants: Array) -> Array:
    variants = variants[:: -(-len(variants) // _DRAWN)]
    linked = predictors.correlations(variants) ** 2 > _LINKED_R2
    kept = np.ones(len(variants), bool)
    for index in range(len(variants)):
        kept[index + 1 :] &= ~(linked[index, index + 1 :] & kept[index])
    return variants[kept]


def leaking(predictors: Predictors, z: Array, annotations: Annotations, usable: Array) -> str | None:
    """The name of an annotation that follows this run's own statistics at the `usable` variants.

    Within a band of abs(z) one unit wide, what varies is mostly this sample's noise. Even the true
    effects correlate with it by only 0.3, so a closer match, among unlinked variants, is no
    independent knowledge.
    """
    z, place = np.abs(z), np.full(len(z), -1)
    bands = [np.flatnonzero(usable & (z > start) & (z <= start + 1)) for start in _WINDOWS]
    bands = [
        band
        for band in (_unlinked(predictors, band) for band in bands if len(band) >= _FEWEST)
        if len(band) >= _FEWEST
    ]
    drawn = np.unique(np.concatenate([np.empty(0, np.int64), *bands]))
    place[drawn] = np.arange(len(drawn))
    for name, column in zip(annotations.names, annotations.columns, strict=True):
        if column.dtype.kind == "f":  # signed statistics are folded about their middle
            forms = [
                column[drawn],
                np.abs(column[drawn] - np.median(column[:: max(len(column) // 50_000, 1)])),
            ]
        elif (place[column] >= 0).sum() >= 8:
            forms = [np.isin(drawn, column)]
        else:
            continue
        for band in bands:
            ranked = unit_rows(np.array([ranks(z[band]), *(ranks(form[place[band]]) for form in forms)]))
            if np.abs(ranked[1:] @ ranked[0]).max() > np.tanh(
                np.arctanh(_HONEST_R) + _SIGMAS / np.sqrt(len(band) - 3)
            ):
                return name
    return None
