"""Single-variant statistics: for biomarker annotations, and to catch annotations that leak the outcome."""

import numpy as np

from gwasel.core.arrays import Array, unit_rows
from gwasel.core.job import Workers
from gwasel.selection.prior import Annotations
from gwasel.selection.sweep import Sweep
from gwasel.selection.target import Target

_WINDOWS = np.arange(0, 6.01, 0.25)  # where each band of abs(z) starts; all are one unit wide
_DRAWN, _LINKED_R2 = 160, 0.2
_HONEST_R = 0.45
_SIGMAS, _FEWEST = 4.5, 20  # a false alarm blocks an honest run, so it must be very rare


def _scores(target: Target, weights: Array, residual: Array, workers: Workers) -> Array:
    null = target.fit(np.empty(0, np.int64), 0)
    sweep = Sweep(target, null._replace(precision=0 * null.precision), weights, residual[None])

    def score(block: Array) -> Array:
        swept = next(sweep.block(block, target.predictors.columns(block)))
        return swept.scores[:, 0] / np.sqrt(np.where(swept.information > 1e-3, swept.information, np.inf))

    return np.concatenate(list(workers.map(score, target.predictors.blocks(), "Testing each variant")))


def absolute_t(target: Target, trait: Array, workers: Workers) -> Array:
    """Of each variant in a linear model with the confounders, over the samples that have the trait."""
    known, residual = ~np.isnan(trait), np.zeros(len(trait))
    fixed = target.fixed[:, known].T.astype(np.float64)
    coefficients, _, rank, _ = np.linalg.lstsq(fixed, trait[known], rcond=1e-6)
    residual[known] = trait[known] - fixed @ coefficients
    r = _scores(target, known.astype(float), residual / np.linalg.norm(residual), workers)
    return np.abs(r) * np.sqrt((known.sum() - rank - 1) / np.maximum(1 - r * r, 1e-9))


def _unlinked(target: Target, variants: Array) -> Array:
    variants = variants[:: -(-len(variants) // _DRAWN)]
    linked = target.predictors.correlations(variants) ** 2 > _LINKED_R2
    kept = np.ones(len(variants), bool)
    for index in range(len(variants)):
        kept[index + 1 :] &= ~(linked[index, index + 1 :] & kept[index])
    return variants[kept]


def _ranks(values: Array) -> Array:
    _, kinds, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[kinds]


def leaking(target: Target, annotations: Annotations, usable: Array, workers: Workers) -> str | None:
    """The name of an annotation that follows this run's own statistics at the `usable` variants.

    Within a band of abs(z) one unit wide, what varies is mostly this sample's noise. Even the true
    effects correlate with it by only 0.3, so a closer match, among unlinked variants, is no
    independent knowledge.
    """
    null = target.fit(np.empty(0, np.int64), 0)
    z = np.abs(_scores(target, null.weights, null.residual, workers))
    place = np.full(target.n_variants, -1)
    bands = [np.flatnonzero(usable & (z > start) & (z <= start + 1)) for start in _WINDOWS]
    bands = [
        band
        for band in (_unlinked(target, band) for band in bands if len(band) >= _FEWEST)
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
            ranks = unit_rows(np.array([_ranks(z[band]), *(_ranks(form[place[band]]) for form in forms)]))
            if np.abs(ranks[1:] @ ranks[0]).max() > np.tanh(
                np.arctanh(_HONEST_R) + _SIGMAS / np.sqrt(len(band) - 3)
            ):
                return name
    return None
