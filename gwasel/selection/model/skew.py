"""What a quadratic misses of cases or events: with few of them or rare alleles, scores are skewed."""

import math

import numpy as np
from scipy.special import log_ndtr

from gwasel.core.arrays import Array, batches
from gwasel.core.elementary import exp_negative, log1p_unit
from gwasel.core.jit import summing_kernel
from gwasel.core.job import Workers
from gwasel.null.model import NullFit, Weighted
from gwasel.selection.model.marginal import Marginal
from gwasel.selection.model.study import Block
from gwasel.selection.model.terms import Terms

_NORMAL_WITHIN = 2.0  # for abs(z) below this the normal law serves
_LARGEST_SHIFT = 25.0  # of any sample's log odds; a score at the end of its range would need an infinite one


@summing_kernel
def _cumulants(x: Array, t: float, log_odds: Array) -> tuple[float, float, float]:
    """Σ log(1 + exp(log_odds + t x)), with its first two derivatives."""
    value = slope = bend = 0.0
    for i in range(len(x)):
        eta = log_odds[i] + t * x[i]
        tail = exp_negative(abs(eta))
        large = 1 / (1 + tail)
        value += max(eta, 0.0) + log1p_unit(tail)
        slope += x[i] * (large if eta > 0 else tail * large)
        bend += x[i] * x[i] * tail * large * large
    return value, slope, bend


def _saddlepoint(x: Array, z: float, log_odds: Array) -> tuple[float, float]:
    """For a score of z SDs: the normal deviate with the same tail, and the effect in units of its SE at 0."""
    base, mean, variance = _cumulants(x, 0.0, log_odds)
    score, limit = z * math.sqrt(variance), _LARGEST_SHIFT / np.abs(x).max()
    low, high = sorted((0.0, math.copysign(limit, z)))
    t = float(np.clip(score / variance, -limit / 8, limit / 8))
    for _ in range(40):
        value, slope, bend = _cumulants(x, t, log_odds)
        low, high = (t, high) if slope - mean < score else (low, t)
        if abs(slope - mean - score) < 1e-3 * math.sqrt(bend):
            break
        t = new if low < (new := t + (score + mean - slope) / (bend + 1e-300)) < high else (low + high) / 2
    root = math.sqrt(2 * max(t * (slope - mean) - (value - base - t * mean), 1e-12))
    # Barndorff-Nielsen's correction fails at the end of the range, where the tail is one outcome's chance.
    deviate = root + math.log(max(abs(t) * math.sqrt(bend) / root, 0.4)) / root
    return math.copysign(max(deviate, 1e-6), z), t * math.sqrt(variance)


def binary_tests(terms: Terms, fixed: Array, fit: NullFit, z: Array, workers: Workers) -> tuple[Array, Array]:
    """Each term's z by the saddlepoint approximation; and its effect, over the one that the score implies."""
    weighted = Weighted(fixed, fit.pulls, fit.weights)
    risks = fit.means.clip(1e-12, 1 - 1e-12)
    log_odds = np.log(risks / (1 - risks))
    deviates = z.copy()
    ratios = np.ones(len(z))

    def correct(piece: Array) -> None:
        for term, x in zip(piece, weighted.rows(terms.columns(piece)) / weighted.roots, strict=True):
            deviates[term], effect = _saddlepoint(x, z[term], log_odds)
            ratios[term] = effect / z[term]

    list(
        workers.map(correct, list(batches(np.flatnonzero(np.abs(z) > _NORMAL_WITHIN), 64)), "Refining tests")
    )
    return deviates, ratios


def neg_log10_p(z: Array) -> Array:
    return -(log_ndtr(-np.abs(z)) + np.log(2)) / np.log(10) + 0.0


def skew_corrections(
    block: Block, fit: NullFit, is_binary: bool, residual: Array, marginal: Marginal
) -> Array:
    """[scale, term of the block] -> what the third cumulant takes from its log evidence.

    As in Bernstein's inequality, a score in the long tail has its variance raised by a third of itself times
    the skewness. `residual` is the expansion's, at the fit that gave its weights.
    """
    likelihood = block.likelihood
    span = block.span
    out = np.zeros((len(block.likelihood.slab), len(marginal.z[block.span])), np.float32)
    sweep = likelihood.expand([]).sweep(residual[None], False)
    ridges = likelihood.slab.ridges[:, None]
    second = fit.weights.astype(np.float32)
    third = (fit.weights * (1 - 2 * is_binary * fit.means)).astype(np.float32)
    for terms in batches(span.start + np.flatnonzero(np.abs(marginal.z[span]) > _NORMAL_WITHIN + 0.5), 256):
        x = likelihood.terms.columns(terms)
        scores = sweep(likelihood.columns(terms))[0][:, 0]
        information = marginal.information[terms]
        squares = x * x
        extra = (scores * ((squares * x) @ third) / (squares @ second) / 3).clip(0)
        out[:, terms - span.start] = (
            scores**2 / 2 * (1 / (information + ridges + extra) - 1 / (information + ridges))
        )
    return out
