"""The five hypotheses of Giambartolomei et al. (2014), for one signal of each trait (Wallace 2021).

With Bayes factors a and b for the variants that both traits have, their weights are

    H0: 1     H1: p1 Σa     H2: p2 Σb     H3: p1 p2 (Σa Σb − Σab)     H4: p12 Σab

Causes cluster, so H3's terms for two variants in LD may be given w times their weight.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from gwasel.colocalisation.signals import Side
from gwasel.core.arrays import Array, log_sum

CONVINCING = 0.8
FEWEST_PAIRS = 50
"""That are expected to have both signals, to learn the priors from."""

_LOG_SD = 2.0  # of what is learned from the pairs, around its usual value
_MOST_ROUNDS, _PRECISION = 50, 1e-3


class Priors(NamedTuple):
    """That a variant is causal for the first trait alone, for the second alone, and for both."""

    p1: float
    p2: float
    p12: float
    ld_enrichment: float  # w


USUAL = Priors(1e-4, 1e-4, 5e-6, 1.0)


def _h3_factor(pairs: Array, enrichment: float) -> Array:
    return 1 + (enrichment - 1) * pairs["ld_share"]


def _log_weights(pairs: Array, priors: Priors) -> Array:
    p1, p2, p12, enrichment = priors
    logs = np.column_stack([np.zeros(len(pairs)), pairs["log_sums"] + np.log([p1, p2, p1 * p2, p12])])
    logs[:, 3] += np.log(_h3_factor(pairs, enrichment))
    return logs


def _or_no_verdict(pairs: Array, values: Array) -> Array:
    values[~pairs["is_judged"]] = np.nan
    return values


def posteriors(pairs: Array, priors: Priors) -> Array:
    """[pair, hypothesis]; NaN where the overlap is too little."""
    logs = _log_weights(pairs, priors)
    return _or_no_verdict(pairs, np.exp(logs - log_sum(logs, 1)[:, None]))


def p12_needed(pairs: Array, priors: Priors) -> Array:
    """The least that makes H4 convincing; NaN if no probability would."""
    others = log_sum(_log_weights(pairs, priors)[:, :4], 1)
    logs = np.log(CONVINCING / (1 - CONVINCING)) + others - pairs["log_sums"][:, 3]
    return _or_no_verdict(pairs, np.exp(np.where(logs < 0, logs, np.nan)))


def _density(side: Side) -> float:
    """The share of a trait's variants that are causal, by EM. Its prior is worth one signal."""
    log_sums, density = np.array([signal.log_sum for signal in side.signals]), USUAL.p1
    for _ in range(_MOST_ROUNDS):
        density = (expit(np.log(density) + log_sums).sum() + 1) / (side.n_tests + 1 / USUAL.p1)
    return float(density)


def _scores(pairs: Array, priors: Priors, gaps: Array) -> tuple[Array, Array]:
    """With their information, for the logs of p12 / (p1 p2) and of w, which are `gaps` from their guesses.

    Signals are listed because they were found, so how many there are says nothing here. What is learned from
    is where a second signal lies, given the first. It is at the same variant, at one of the L in LD with it,
    or at one of the F others nearby, in the ratio p12 / (p1 p2) : w L : F.
    """
    p1, p2, p12, enrichment = priors
    distinct, shared = posteriors(pairs, priors)[:, 3:].T
    in_ld = distinct * enrichment * pairs["ld_share"] / _h3_factor(pairs, enrichment)
    others = (pairs["nearby"] - 1 - pairs["in_ld"]).clip(0)
    chances = np.array([np.full(len(pairs), p12 / (p1 * p2)), enrichment * pairs["in_ld"], others])
    chances = chances[:2] / chances.sum(axis=0)
    expected = chances * (distinct + shared)
    score = [shared.sum(), in_ld.sum()] - expected.sum(axis=1) - gaps / _LOG_SD**2
    return score, np.diag(expected.sum(axis=1) + _LOG_SD**-2) - expected @ chances.T


def learned(pairs: Array, guess: Priors, free: Collection[str], first: Side, second: Side) -> Priors | None:
    """With p12, and the other fields that are `free`, from the data. None if the pairs are too few.

    p12 is sought between independence, p1 p2, and the lesser of p1 and p2; the enrichment from 1 up.
    """
    pairs = pairs[pairs["is_judged"]]
    if posteriors(pairs, guess)[:, 3:].sum() < FEWEST_PAIRS:
        return None
    is_free = np.array([name in free for name in Priors._fields])
    densities = np.where(is_free[:2], [_density(first), _density(second)], guess[:2])
    logs = start = np.log([guess.p12 / (guess.p1 * guess.p2), guess.ld_enrichment])
    alone, priors = densities, guess
    for _ in range(_MOST_ROUNDS):
        ratio, enrichment = np.exp(logs)
        alone = densities / (1 + is_free[:2] * ratio * alone[::-1])  # so that p1 + p12 is the density
        earlier, priors = priors, Priors(alone[0], alone[1], ratio * alone.prod(), enrichment)
        if np.allclose(earlier, priors, _PRECISION, 0) and earlier is not guess:
            break
        score, information = _scores(pairs, priors, logs - start)
        highest = [-np.log(alone.max()), np.inf]
        moves = is_free[2:] & np.where(score > 0, logs < highest, logs > 0)
        steps = np.zeros(2)
        steps[moves] = np.linalg.solve(information[np.ix_(moves, moves)], score[moves])
        logs = np.where(is_free[2:], (logs + steps.clip(-1, 1)).clip(0, highest), logs)
    return guess._replace(**{name: float(f"{getattr(priors, name):.3g}") for name in free})
