"""Posteriors over an explicit list of models, each fitted at every effect scale."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gwasel.core.arrays import Array, batches, log_sum, log_sum_by
from gwasel.core.job import Workers
from gwasel.selection.model.terms import Terms
from gwasel.selection.sampling.draws import ModelList
from gwasel.selection.sampling.worker import Workshop


class Fitted(NamedTuple):
    models: ModelList  # with effects averaged over scales
    evidences: Array  # [model], the log of the mean over scales
    scale_chances: Array  # [model, scale]


def fit_all(workshop: Workshop, models: ModelList, workers: Workers) -> Fitted:
    """For a study of one block. Each model's terms are in order."""
    n_scales = len(workshop.study.slab)

    def fit(batch: Array) -> tuple[Array, ...]:
        part, worker = models.take(batch), workshop.worker
        evidences, effects = np.empty((len(part), n_scales)), np.zeros((len(part.members), n_scales, 2))
        for model, (start, stop) in enumerate(pairwise(part.starts.tolist())):
            for scale in range(n_scales):
                evidences[model, scale], found = worker.evidence(part.members["term"][start:stop], scale)
                effects[start:stop, scale] = found.T
        total = log_sum(evidences, 1)
        chances = np.exp(evidences - total[:, None])
        beta = (chances[part.owners] * effects[:, :, 0]).sum(axis=1)
        spread = effects[:, :, 1] + (effects[:, :, 0] - beta[:, None]) ** 2
        part.members["beta"] = beta
        part.members["variance"] = (chances[part.owners] * spread).sum(axis=1)
        return part.members, total - np.log(n_scales), chances

    pieces = workers.map(fit, list(batches(np.arange(len(models)), 256)), "Fitting models")
    members, evidences, chances = map(np.concatenate, zip(*pieces, strict=True))
    return Fitted(ModelList(models.sizes, members), evidences, chances)


def effects_of(terms: Terms, models: ModelList, log_weights: Array) -> tuple[Array, Array, Array]:
    """Each variant's effect, its variance and its codings' shares, given inclusion; else NaN."""
    p = terms.n_variants
    totals = np.full(terms.n_variants, -np.inf)
    sums = np.zeros((3, len(terms)))

    def by_member() -> Iterator[tuple[Array, Array, Array]]:
        done = 0
        for piece in models.pieces():
            yield piece.members, piece.members["term"] // terms.each, log_weights[done + piece.owners]
            done += len(piece)

    for _, variants, logs in by_member():
        totals = np.logaddexp(totals, log_sum_by(variants, logs, p))
    for members, variants, logs in by_member():
        beta = members["beta"].astype(float)
        for total, values in zip(sums, (1, beta, beta * beta + members["variance"]), strict=True):
            total += np.bincount(members["term"], np.exp(logs - totals[variants]) * values, len(terms))
    shares, first, second = sums.reshape(3, p, -1) + np.where(np.isfinite(totals), 0, np.nan)[:, None]
    return first.sum(axis=1), second.sum(axis=1) - first.sum(axis=1) ** 2, shares


def event_log_odds(events: sparse.sparray, log_weights: Array) -> Array:
    """The log odds of each [model, event]; neither side is found by subtracting from nearly 1."""
    events = events.tocsc()
    log_weights = log_weights - log_sum(log_weights)
    n_events = events.shape[1]
    inside = log_sum_by(
        np.repeat(np.arange(n_events), np.diff(events.indptr)), log_weights[events.indices], n_events
    )
    outside = np.log1p(-np.exp(np.minimum(inside, -0.5)))
    for event in np.flatnonzero(inside > -0.5):
        outside[event] = log_sum(
            np.delete(log_weights, events.indices[events.indptr[event] : events.indptr[event + 1]])
        )
    return inside - outside


def weighed(terms: Terms, fitted: Fitted, log_weights: Array, regions: sparse.csc_array) -> dict[str, Any]:
    """The fields of a Posterior that the models and their weights settle."""
    incidence = fitted.models.incidence(terms.n_variants, terms.each)
    beta, variance, shares = effects_of(terms, fitted.models, log_weights)
    chances = np.exp(log_weights - log_sum(log_weights))
    return {
        "log_odds": event_log_odds(incidence, log_weights),
        "region_log_odds": event_log_odds(incidence @ regions, log_weights),
        "beta": beta, "variance": variance, "shares": shares,
        "models": fitted.models, "model_chances": chances, "scale_chances": chances @ fitted.scale_chances,
    }  # fmt: skip
