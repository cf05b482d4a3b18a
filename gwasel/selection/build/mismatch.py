"""The price of LD that comes from other people.

A row whose eigenvalue is d has variance  inflation + ratio · d + noise / d.  The ratio is the polygenic
background, which the genome shares. The inflation is at least 1 + χ² / n, for a block whose effects have that
total χ² and a panel of n: that is the panel's sampling error, times the effects. The noise is in each z on
its own, and takes what the panel cannot explain. Both rise only where a block's own rows demand it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array
from gwasel.null.signals import Signals, forward, select, threshold
from gwasel.null.spectra import Scaled
from gwasel.null.variance import CONVINCING
from gwasel.selection.build.statistics import LEAST_KEPT, Results, Rotated

_MOST_ROUNDS, _MOST_PURGES = 3, 5
_CONTRADICTION = 40.0  # the χ² of a z against all the others...
_DISCORD, _PARTNER_R2 = 16.0, 0.3  # ...and against one that is so closely linked
_FEW_RESULTS = 16
_FLIP = 10.0  # the χ² that a change of sign must gain
_LEAST_NOISE, _USUAL_NOISE = 1e-6, 0.2


class Mismatch(NamedTuple):
    inflation: float
    noise: float

    def variances(self, rotated: Rotated, ratio: float) -> Array:
        return self.inflation + ratio * rotated.reach + self.noise / rotated.values


class Fit(NamedTuple):
    """Of one block."""

    variants: Array  # its own that were kept, and its neighbours' signals
    rotated: Rotated
    mismatch: Mismatch
    signals: Signals
    least: float = 1.0  # inflation, from signals outside it

    def space(self, ratio: float) -> Scaled:
        return Scaled(self.rotated, self.mismatch.variances(self.rotated, ratio) ** -0.5)


def log_likelihood(squares: Array, variances: Array) -> Array:
    return -(np.log(variances) + squares / variances).sum(axis=-1) / 2


def least_inflation(results: Results, fit: Fit, explained: float) -> float:
    if results.panel_size == np.inf:  # the noise is what the effects leave of the outcome's variance
        return max(1 - explained / results.samples[fit.variants].max(), 0.05)
    return fit.least + explained / results.panel_size


def estimate(results: Results, fit: Fit, squares: Array, explained: float, ratio: float) -> Mismatch:
    """By maximum likelihood, on grids that close in. The effects leave `squares`, and explain such a χ²."""
    rotated, least = fit.rotated, least_inflation(results, fit, explained + ratio * len(fit.variants))
    squares, shared, inverse = (
        each.astype(np.float32) for each in (squares, ratio * rotated.reach, 1 / rotated.values)
    )
    # Most blocks are settled by the score test of each variance.
    slopes, excess = (
        np.array([np.ones(len(squares)), inverse]) / (least + shared),
        squares / (least + shared) - 1,
    )
    if np.all(slopes @ excess < np.sqrt(2 * CONVINCING * np.square(slopes).sum(axis=1))):
        return Mismatch(least, 0.0)
    lows = np.log([least, _LEAST_NOISE])
    highs = np.log([least + 2 * squares.mean(), 2 * (squares * rotated.values).mean() + 2 * _LEAST_NOISE])
    # Every signal could pass for mismatch, with no null result to say otherwise.
    if results.is_cut_short or (len(rotated.z) <= _FEW_RESULTS and np.abs(rotated.z).min() > LEAST_KEPT):
        highs = np.log([least, _USUAL_NOISE])
    for _ in range(4):
        grids = np.linspace(lows, highs, 7).T
        inflations, noises = np.exp(grids).astype(np.float32)
        values = log_likelihood(squares, inflations[:, None, None] + (shared + noises[:, None] * inverse))
        best = np.array(np.unravel_index(values.argmax(), values.shape))
        lows, highs = (grids[[0, 1], np.clip(best + step, 0, 6)] for step in (-1, 1))
    gain = values.max() - log_likelihood(squares, least + shared)
    return (
        Mismatch(float(inflations[best[0]]), float(noises[best[1]]))
        if gain > 2 * CONVINCING
        else Mismatch(least, 0.0)
    )


def _refined(results: Results, fit: Fit, ratio: float) -> Fit:
    """Estimate the mismatch and pick the signals in turn."""
    rotated, price = fit.rotated, threshold(len(results.z))
    for rounds_left in reversed(range(_MOST_ROUNDS + 1)):
        residual = rotated.residual(fit.signals)
        explained = float(np.sum((rotated.response - residual) ** 2))
        fit = fit._replace(mismatch=estimate(results, fit, residual**2, explained, ratio))
        if not rounds_left:
            break
        earlier = fit.signals.indices
        fit = fit._replace(signals=select(fit.space(ratio), price, fit.signals.indices))
        if np.array_equal(earlier, fit.signals.indices):
            break
    return fit


def _are_discordant(results: Results, suspects: Array, variants: Array) -> Array:
    """Whether each has a partner whose z it could not have caused, nor the reverse.

    Against the whole block a true signal looks wrong too, since its neighbours lack its chance correlations.
    """
    r = results.panel.correlations(suspects, variants)
    ours = results.z[suspects, None]
    theirs = results.z[variants]
    spread = 0.5 + (1 - r * r) * (1 + 4 * np.maximum(ours**2, theirs**2) / results.panel_size)
    gaps = np.minimum((theirs - r * ours) ** 2, (ours - r * theirs) ** 2)
    return ((gaps > _DISCORD * spread) & (r * r > _PARTNER_R2)).any(axis=1)


def _flipped(results: Results, fit: Fit, ratio: float) -> Array:
    """A wrong sign can pass as two or three signals. This is the one, if any, whose flip explains more."""
    rotated = fit.rotated
    signals = fit.signals
    price = threshold(len(results.z))
    factors = fit.space(ratio).factors

    def misfit(place: int | None) -> float:
        flip = 0 if place is None else 2 * rotated.z[place] * rotated.basis[place]
        changed = replace(rotated, response=rotated.response - flip)
        found = select(Scaled(changed, factors), price, signals.indices)
        return float(np.sum((changed.residual(found) * factors) ** 2) + price * len(found.indices))

    if len(signals.indices) < 2:
        return signals.indices[:0]
    suspects = signals.indices[_are_discordant(results, fit.variants[signals.indices], fit.variants)]
    gains = np.array([misfit(None) - misfit(place) for place in suspects])
    return suspects[(gains > _FLIP) & (gains == gains.max(initial=0))]


def _contradictions(results: Results, fit: Fit, ratio: float) -> Array:
    """The places of the z-scores that are far from what all the others predict.

    Here the directions that the panel lacks count too: they are all that tells identical variants apart.
    """
    rotated, space = fit.rotated, fit.space(ratio)
    vectors = rotated.basis * np.sqrt(rotated.values).astype(np.float32)
    stray = rotated.z - vectors @ (rotated.z.astype(np.float32) @ vectors)
    n_stray = len(vectors) - len(rotated.values)
    spread = max(stray @ stray / max(n_stray, 1), fit.mismatch.noise, 1e-3)

    rows = rotated.basis * space.factors.astype(np.float32)
    held = np.linalg.qr(space.rows(fit.signals.indices).T)[0]
    rows = rows - (rows @ held) @ held.T
    scores = rows @ space.response.astype(np.float32) + stray / spread
    information = (
        np.einsum("ij,ij->i", rows, rows) + (1 - np.einsum("ij,ij->i", vectors, vectors)).clip(0) / spread
    )
    suspects = np.flatnonzero((scores**2 > _CONTRADICTION * information) & (information > 1e-3))
    if len(suspects):
        suspects = suspects[_are_discordant(results, fit.variants[suspects], fit.variants)]
    rows, vectors = rows[suspects].astype(float), vectors[suspects].astype(float)
    gram = rows @ rows.T + (np.eye(len(suspects)) - vectors @ vectors.T) / spread
    return suspects[forward(gram, scores[suspects], _CONTRADICTION, min(len(suspects), 20))]


def purged(results: Results, variants: Array, least: float, ratio: float) -> Fit:
    """A first fit, by forward selection, of those of the variants that do not contradict the LD."""

    def afresh(variants: Array) -> Fit:
        """The strongest result is a signal from the start, or it might pass for mismatch."""
        rotated = results.rotated(variants)
        lead = np.abs(rotated.z).argmax(keepdims=True)[
            : int(np.max(rotated.z**2) > threshold(len(results.z)))
        ]
        signals = Signals(lead, rotated.z[lead] / rotated.scales[lead])
        return _refined(results, Fit(variants, rotated, Mismatch(1.0, 0.0), signals, least), ratio)

    fit = afresh(variants)
    for _ in range(_MOST_PURGES):
        wrong = _flipped(results, fit, ratio)
        if not len(wrong):
            wrong = _contradictions(results, fit, ratio)
        if not 0 < len(wrong) < len(fit.variants) / 2:
            break
        fit = afresh(np.delete(fit.variants, wrong))
    return fit
