"""Posteriors over an explicit list of models, each fitted at every effect scale."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gwasel.core.arrays import Array, batches, log_sum, log_sum_by
from gwasel.core.job import Workers
from gwasel.selection.draws import ModelList
from gwasel.selection.evidence import fit_models
from gwasel.selection.posterior import Posterior
from gwasel.selection.target import Target


class Fitted(NamedTuple):
    models: ModelList  # with effects averaged over scales
    evidences: Array  # [model], the log of the mean over scales
    scale_chances: Array  # [model, scale]


def fit_all(target: Target, models: ModelList, workers: Workers) -> Fitted:
    def fit(batch: Array) -> tuple[Array, ...]:
        part = models.take(batch)
        terms, slots = np.unique(part.members["term"].astype(np.int64), return_inverse=True)
        evidences = np.empty((len(part), len(target.scales)))
        effects = np.empty((len(slots), len(target.scales), 2))
        fitter = target.fitter(len(terms), int(part.sizes.max()))
        fit_models(slots, part.starts, target.load(terms), fitter, evidences, effects)
        total = log_sum(evidences, 1)
        chances = np.exp(evidences - total[:, None])
        beta = (chances[part.owners] * effects[:, :, 0]).sum(axis=1)
        spread = effects[:, :, 1] + (effects[:, :, 0] - beta[:, None]) ** 2
        part.members["beta"], part.members["variance"] = beta, (chances[part.owners] * spread).sum(axis=1)
        return part.members, total - np.log(len(target.scales)), chances

    pieces = workers.map(fit, list(batches(np.arange(len(models)), 256)), "Fitting models")
    members, evidences, chances = map(np.concatenate, zip(*pieces, strict=True))
    return Fitted(ModelList(models.sizes, members), evidences, chances)


def effects_of(target: Target, models: ModelList, log_weights: Array) -> tuple[Array, Array, Array]:
    """Each variant's effect, its variance and its codings' shares, given inclusion; else NaN."""
    p, n_codings, members = target.n_variants, len(target.codings), models.members
    variants, logs = members["term"] // n_codings, log_weights[models.owners]
    totals = log_sum_by(variants, logs, p)
    weights = np.exp(logs - totals[variants])
    unseen = np.where(np.isfinite(totals), 0, np.nan)
    beta = np.bincount(variants, weights * members["beta"], p) + unseen
    spread = members["variance"] + (members["beta"] - beta[variants]) ** 2
    shares = np.bincount(members["term"], weights, p * n_codings).reshape(p, n_codings)
    return beta, np.bincount(variants, weights * spread, p) + unseen, shares + unseen[:, None]


def event_log_odds(events: sparse.sparray, log_weights: Array) -> Array:
    """The log odds of each [model, event]; neither side is found by subtracting from nearly 1."""
    events, log_weights = events.tocsc(), log_weights - log_sum(log_weights)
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


def weighed(target: Target, fitted: Fitted, log_weights: Array, regions: sparse.csc_array) -> dict[str, Any]:
    """The fields of a Posterior that the models and their weights settle."""
    incidence = fitted.models.incidence(target.n_variants, len(target.codings))
    beta, variance, shares = effects_of(target, fitted.models, log_weights)
    chances = np.exp(log_weights - log_sum(log_weights))
    return {
        "log_odds": event_log_odds(incidence, log_weights),
        "region_log_odds": event_log_odds(incidence @ regions, log_weights),
        "beta": beta, "variance": variance, "shares": shares,
        "models": fitted.models, "model_chances": chances, "scale_chances": chances @ fitted.scale_chances,
    }  # fmt: skip


def renormalise(target: Target, counted: Posterior, regions: sparse.csc_array, workers: Workers) -> Posterior:
    """The paper's estimator: evidence times the mean prior, over the distinct models visited."""
    fitted = fit_all(target, counted.models, workers)
    odds = counted.prior_log_odds - np.log(len(target.codings))
    log_weights = fitted.evidences + fitted.models.incidence(target.n_variants, len(target.codings)) @ odds
    occupied = log_sum(log_weights[fitted.models.sizes > 0]) - target.empty_evidence
    log_bf = occupied - np.log(np.expm1(np.logaddexp(0, counted.prior_log_odds).sum()))
    return replace(counted, **weighed(target, fitted, log_weights, regions), log_global_bf=float(log_bf))
