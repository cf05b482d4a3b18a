"""Monte Carlo errors, R-hat and effective sample sizes, and the verdict that they lead to."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import sparse
from scipy.special import betainccinv

from gwasel.core.arrays import Array, batches
from gwasel.null.flaws import normal_scores
from gwasel.selection.model.study import Study
from gwasel.selection.sampling.draws import Draws

MAX_RHAT = 1.05
MIN_ESS = 100
_BATCHES = 32  # over all chains
_USUAL_TIME = 8.0  # of autocorrelation, in draws, for the slowest variant of a block
_CROWDED = 0.9  # a model this near to --max-size feels it
_SELECTED = 0.05  # an α that is 0 in all but this share of the draws has too few others to be judged


@cache
def _disagreement(n_chains: int, n_batches: int) -> float:
    """The ratio of squared errors at which chains disagree. Chance gives it to one PIP in 10,000."""
    if n_chains == n_batches:
        return 1.0
    share = betainccinv((n_chains - 1) / 2, (n_batches - n_chains) / 2, 1e-4)
    return float(share * (n_batches - 1) / (n_chains - 1))


def n_batches_of(n_chains: int, n_draws: int, can_double: bool = True) -> int:
    return n_chains * min(
        max(_BATCHES * (1 + bool(can_double and n_draws > 1024)) // n_chains, 2), n_draws // n_chains
    )


def batch_errors(means: Array, n_chains: int) -> Array:
    """The standard error of each column's mean, from [batch, column] in the chains' order.

    Batches are compared with the mean of all chains, so chains that disagree raise the error.
    """
    if len(means) < 2:
        return np.full(means.shape[1], 0.5)
    within = means.var(axis=0, ddof=1) / len(means)
    if n_chains < 2:
        return np.sqrt(within)
    between = means.reshape(n_chains, -1, means.shape[1]).mean(axis=1).var(axis=0, ddof=1) / n_chains
    return np.sqrt(np.where(between > _disagreement(n_chains, len(means)) * within, between, within))


def frequencies(events: sparse.sparray, n_chains: int) -> tuple[Array, Array]:
    """The share of [draw, event] that each event occurs in, and its standard error."""
    n, (shares, errors) = events.shape[0], np.zeros((2, events.shape[1]))
    n_batches = n_batches_of(n_chains, n)
    starts = -(-np.arange(n_batches + 1) * n // n_batches)
    counts = sparse.csc_array(sparse.csr_array((np.ones(n), np.arange(n), starts)) @ events)
    seen = np.flatnonzero(np.diff(counts.indptr))
    for some in batches(seen, 1 << 14):
        held = counts[:, some].toarray()
        shares[some], errors[some] = (
            held.sum(axis=0) / n,
            batch_errors(held / np.diff(starts)[:, None], n_chains),
        )
    return shares, errors


def mixing(values: Array) -> tuple[Array, Array]:
    """Split R-hat and effective sample size of each series in [chain, draw, series]."""
    half = values.shape[1] // 2
    rhat, ess = np.full((2, values.shape[2]), np.nan)
    for start in range(0, values.shape[2] if half > 1 else 0, step := max((1 << 17) // max(half, 1), 1)):
        piece = np.s_[start : start + step]
        halves = np.concatenate([values[:, :half, piece], values[:, -half:, piece]]).astype(np.float64)
        means = halves.mean(axis=1)
        spectrum = np.fft.rfft(halves - means[:, None], 1 << (2 * half).bit_length(), axis=1)
        covariance = np.fft.irfft((np.abs(spectrum) ** 2).mean(axis=0), axis=0)[:half] / half
        within = covariance[0] * half / (half - 1)
        total = covariance[0] + means.var(axis=0, ddof=1)
        varies = total > 1e-20
        rhat[piece] = np.where(varies, np.sqrt(total / np.maximum(within, 1e-20)), 1)
        # Geyer's initial monotone sequence.
        correlation = 1 - (within - covariance) / np.where(varies, total, 1)
        pairs = correlation[: half - half % 2].reshape(half // 2, 2, -1).sum(axis=1)
        time = 2 * np.minimum.accumulate(pairs, axis=0).clip(0).sum(axis=0) - 1
        ess[piece] = len(halves) * half / np.where(varies, np.maximum(time, 1), 1)
    return rhat, ess


@dataclass(frozen=True)
class Convergence:
    max_pip_se: float
    max_rhat: float
    min_ess: float
    crowded_share: float  # of draws at or near --max-size
    tolerance: float

    @property
    def problems(self) -> list[str]:
        checks = {
            f"a PIP's standard error is {self.max_pip_se:.3g}, above {self.tolerance:g}": self.max_pip_se
            < self.tolerance,
            f"R-hat is {self.max_rhat:.3f}, above {MAX_RHAT}": self.max_rhat < MAX_RHAT,
            f"an effective sample size is {self.min_ess:.0f}, below {MIN_ESS}": self.min_ess >= MIN_ESS,
            f"{self.crowded_share:.0%} of the models press on --max-size": self.crowded_share
            <= self.tolerance,
        }
        return [problem for problem, passed in checks.items() if not passed]

    @property
    def shortfall(self) -> float:
        """Roughly how many times longer the chains must run; at most 1 if no longer."""
        rhat = (self.max_rhat**2 - 1) / (MAX_RHAT**2 - 1)
        needs = np.array([(self.max_pip_se / self.tolerance) ** 2, rhat, MIN_ESS / self.min_ess])
        return float(np.nan_to_num(needs, nan=np.inf).max())


def slowness(draws: Draws, study: Study) -> Array:
    """[block] -> how many times longer its sweeps should be, for its members to change as usual."""
    shares, errors = frequencies(draws.models.incidence(study.n_variants, study.terms.each), draws.n_chains)
    times = errors**2 * len(draws.heads) / (shares * (1 - shares)).clip(0.1)
    return np.clip(np.maximum.reduceat(times, study.cuts[:-1]) / _USUAL_TIME, 1, 8)


def judge(draws: Draws, study: Study, tolerance: float) -> Convergence:
    """All but the PIPs' errors, which depend on their estimator.

    Sizes have a long tail, so they are ranked.
    """
    dense = draws.dense[:, np.mean(draws.dense != 0, axis=0) > _SELECTED]
    rhat, ess = mixing(draws.by_chain(np.column_stack([normal_scores(draws.models.sizes), dense])))
    is_limited = study.max_size < np.diff(study.cuts)
    crowded = (np.mean(draws.heads["size"] >= _CROWDED * study.max_size, axis=0) * is_limited).max()
    return Convergence(0.0, float(rhat.max()), float(ess.min()), float(crowded), tolerance)
