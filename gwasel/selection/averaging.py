"""Averages conditional odds over a few well-chosen draws, for every variant."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from gwasel.core.arrays import Array, log_sum
from gwasel.core.job import Workers
from gwasel.selection.conditionals import EXACT_ABOVE, Conditionals, Neighbourhood
from gwasel.selection.focus import hot_capacity
from gwasel.selection.sample import Sample
from gwasel.selection.sweep import Additions, Sweep
from gwasel.selection.target import Fit, Target
from gwasel.selection.twins import Twins
from gwasel.selection.warmup import Outline

_NO_ROOM = 30.0  # log odds lost where a draw is at --max-size: nearly all, but they stay finite


@dataclass
class Averages:
    log_odds: Array
    error: Array  # the standard error of the PIP
    shares: Array  # [variant, coding], given inclusion
    beta: Array
    variance: Array
    clusters: Array
    alone: Array  # log chances that a variant is its cluster's only member
    vacant: Array  # [variant] -> the log chance that its cluster has none
    twins: Array

    @staticmethod
    def blank(n_variants: int, n_codings: int) -> "Averages":
        log_odds, error, beta, variance, alone, vacant = np.zeros((6, n_variants))
        shares, clusters = np.zeros((n_variants, n_codings)), np.arange(n_variants)
        return Averages(log_odds, error, shares, beta, variance, clusters, alone, vacant, clusters.copy())


def _reduce(
    out: Averages, variants: Array, weights: Array, inside: Array, beta: Array, variance: Array
) -> Array:
    """Fill in what follows from [draw, variant, coding] chances; return their means by variant."""
    weighted = inside * weights[:, None, None]
    by_coding = weighted.sum(axis=0)
    mean = by_coding.sum(axis=1)
    out.shares[variants] = by_coding / mean[:, None]
    out.beta[variants] = (weighted * beta).sum(axis=(0, 2)) / mean
    spread = variance + (beta - out.beta[variants, None]) ** 2
    out.variance[variants] = (weighted * spread).sum(axis=(0, 2)) / mean
    out.error[variants] = np.sqrt(weights**2 @ (inside.sum(axis=2) - mean) ** 2)
    return mean


def _approximate(target: Target, sample: Sample, fits: list[Fit], out: Averages, workers: Workers) -> Array:
    """One sweep for all variants. Returns those likely enough to need the exact evidence."""
    points, weights, carried = sample
    residuals = np.array([fit.residual for fit in fits])
    units = np.array([fit.unit for fit in fits])
    typical = points[int(np.argsort([len(point.model) for point in points])[len(points) // 2])]
    mean_weights = weights @ np.array([fit.weights for fit in fits])
    sweep = Sweep(target, target.fit(typical.model, typical.scale), mean_weights, residuals)
    additions = Additions(target, fits, np.array([point.scale for point in points]))
    coefficients, twins = np.array([point.coefficients for point in points]), Twins(target)

    full = np.array([len(point.model) >= target.largest_size for point in points])

    def average(block: Array) -> Array:
        counts = target.predictors.columns(block)
        twins.see(block, counts)
        by_coding = np.array([additions(swept) for swept in sweep.block(block, counts)])
        factors, beta, variance = by_coding.transpose(1, 3, 2, 0)  # each [draw, variant, coding]
        prior = (
            carried.log_odds[:, target.prior.groups[block]]
            if carried
            else target.prior.log_odds(coefficients, block)
        )
        odds = factors + prior[:, :, None] - np.log(len(target.codings))
        odds[full] -= _NO_ROOM
        inside = expit(odds.clip(-600, 0) - np.log(len(target.codings)) * (odds > 0))
        beta, variance = beta * units[:, None, None], variance * units[:, None, None] ** 2
        mean = _reduce(out, block, weights, inside, beta, variance)
        out.alone[block], out.vacant[block] = np.log(mean), np.log1p(-mean)
        return block[odds.max(axis=(0, 2)) > EXACT_ABOVE]

    likely = np.concatenate(list(workers.map(average, target.predictors.blocks(), "Averaging odds")))
    out.log_odds, out.twins = out.alone - out.vacant, twins.classes()
    return likely


def _refine(
    target: Target, variants: Array, sample: Sample, fits: list[Fit], out: Averages, workers: Workers
) -> None:
    clusters = np.unique(out.clusters[variants], return_inverse=True)[1]
    near, weights = Neighbourhood(target, variants, clusters), sample.weights
    pairs = list(zip(sample.points, fits, strict=True))
    each = workers.map(lambda pair: near.given(*pair), pairs, "Refining odds")
    given = Conditionals(*map(np.array, zip(*each, strict=True)))

    def mean(logs: Array) -> Array:
        return log_sum(logs + np.log(weights)[:, None])

    inside = mean(log_sum(given.inside, 2))
    # Scaled so that no variant's chances underflow.
    scale = np.maximum(inside, -1e4)
    scaled = np.exp(given.inside - scale[:, None]) + 1e-300
    _reduce(out, variants, weights, scaled, given.beta, given.variance)
    out.error[variants] *= np.exp(scale)
    often_open = (weights @ given.open)[clusters] > 0.25
    outside = np.where(often_open, mean(given.outside), mean(given.outside_alone))
    out.log_odds[variants] = scale - outside
    out.alone[variants], out.vacant[variants] = mean(given.alone), mean(given.vacant)[clusters]


def average_odds(outline: Outline, sample: Sample, workers: Workers) -> Averages:
    target, n_codings, points = outline.target, len(outline.target.codings), sample.points
    fits = list(
        workers.map(lambda point: target.fit(point.model, point.scale).brief(), points, "Fitting draws")
    )
    out = Averages.blank(target.n_variants, n_codings)
    likely = _approximate(target, sample, fits, out, workers)

    out.clusters[outline.hot] = outline.leads
    included = [point.model // n_codings for point in points]
    chosen = np.unique(np.concatenate([outline.hot, likely, *included]))
    chosen = chosen[np.argsort(out.clusters[chosen], kind="stable")]
    first_of_cluster = np.searchsorted(out.clusters[chosen], out.clusters[chosen])
    batch = first_of_cluster // min(hot_capacity(target), 768)
    for number in np.unique(batch):
        _refine(target, chosen[batch == number], sample, fits, out, workers)
    return out
