"""Which variant a signal lies at, where the LD is borrowed.

Among models of one variant, the evidence follows the z-scores alone, whatever the LD. So a panel's errors can
make a second signal, but do not move the first. A block's mismatch must allow for the one, and would blur the
other. So each strong signal's evidence is shared out again among the variants in LD with it, without the
inflation that it causes itself, and with only the noise that shows between nearly identical variants.
"""

from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array, log_sum
from gwasel.null.variance import CONVINCING
from gwasel.selection.build.mismatch import Fit, Mismatch, log_likelihood
from gwasel.selection.build.statistics import Results

_IN_LD, _TIGHT = 0.25, 0.9  # r², with a signal; and of a pair
_LAGS = 12  # a variant's partner is among so many after it
_UNSEEN = 2.0  # 1 - r that a panel may miss, times its size: one person who differs, at a frequency of 0.15
_NOISES = 0.6 ** np.arange(12)  # over the block's
_NEGLIGIBLE = -10.0  # a log share. Lesser ones stay as they are, so those variants can still be other signals
_MOST_GAINED = 2.0  # by one variant, which would otherwise enter the model for that alone


class _Pairs(NamedTuple):
    """Of variants in tight LD."""

    firsts: Array
    squares: Array  # of the gap between their residuals, halved
    variances: Array  # that the LD gives those

    @staticmethod
    def of(fit: Fit, ratio: float, panel_size: float) -> _Pairs:
        rotated = fit.rotated
        rows = rotated.basis * rotated.values.astype(np.float32)
        residual = rotated.z - rows @ (rotated.response - rotated.residual(fit.signals)).astype(np.float32)
        r = np.zeros((_LAGS, len(rows)), np.float32)
        for lag in range(1, min(_LAGS + 1, len(rows))):
            r[lag - 1, :-lag] = np.einsum("ij,ij->i", rows[:-lag], rows[lag:])
        firsts = np.flatnonzero(np.square(r).max(axis=0) > _TIGHT)
        lags = np.abs(r[:, firsts]).argmax(axis=0)
        seconds, signs = firsts + lags + 1, np.sign(r[lags, firsts])
        variances = Mismatch(fit.mismatch.inflation, 0.0).variances(rotated, ratio).astype(np.float32)
        return _Pairs(
            firsts,
            (residual[firsts] - signs * residual[seconds]) ** 2 / 2,
            np.square(rows[firsts] - signs[:, None] * rows[seconds]) @ variances / 2
            + fit.mismatch.inflation * _UNSEEN / panel_size,
        )

    def noise(self, least: float, most: float, among: Array | slice = slice(None)) -> float:
        """The least, unless these pairs call for more."""
        noises = np.append(least, (most * _NOISES).clip(least))
        worth = log_likelihood(self.squares[among], self.variances[among] + noises[:, None])
        return float(noises[worth.argmax()]) if worth.max() > worth[0] + CONVINCING else least


def _evidence(fit: Fit, variances: Array, signal: int, group: Array) -> tuple[Array, float]:
    """The log of each variant's share of a signal, given the others; and the signal's χ²."""
    factors, columns = variances**-0.5, fit.rotated.columns
    others = np.linalg.qr((columns[np.delete(fit.signals.indices, signal)] * factors).T)[0]
    rows = columns[group] * factors
    rows -= rows @ others @ others.T
    ridge = fit.signals.effects[signal] ** -2.0
    information = np.square(rows).sum(axis=1) + ridge
    fits = (rows @ (fit.rotated.response * factors)) ** 2 / information
    logs = (fits - np.log(information)) / 2
    return logs - log_sum(logs), float(fits.max())


def relocations(results: Results, fit: Fit, ratio: float) -> Array:
    """What each of a block's variants gains in log evidence."""
    gains, rotated, (inflation, noise) = np.zeros(len(fit.variants)), fit.rotated, fit.mismatch
    if results.panel_size == np.inf or not len(fit.signals.indices):
        return gains
    pairs = _Pairs.of(fit, ratio, results.panel_size)
    usual = pairs.noise(0.0, noise) if len(pairs.firsts) else noise
    r2 = np.square(results.panel.correlations(fit.variants[fit.signals.indices], fit.variants))
    for signal, is_in_ld in enumerate(r2 > _IN_LD):
        group = np.flatnonzero(is_in_ld)
        own = _evidence(fit, np.ones(len(rotated.values)), signal, fit.signals.indices[[signal]])[1]
        # Errors in N or in imputation grow with z, so they show most within a peak.
        left = Mismatch(
            max(inflation - own / results.panel_size, 1.0), pairs.noise(usual, noise, is_in_ld[pairs.firsts])
        )
        before, after = (
            _evidence(fit, each.variances(rotated, ratio), signal, group)[0] for each in (fit.mismatch, left)
        )
        change = after.clip(_NEGLIGIBLE) - before.clip(_NEGLIGIBLE)
        excess = max(change[after.argmax()] - _MOST_GAINED, 0)
        gains[group] += (after - excess).clip(_NEGLIGIBLE - excess) - before.clip(_NEGLIGIBLE - excess)
    return gains.clip(max=_MOST_GAINED)
