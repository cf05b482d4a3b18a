"""The five hypotheses of Giambartolomei et al. (2014), for one signal of each trait (Wallace 2021).

With Bayes factors a and b for the variants that both traits have, their weights are

    H0: 1     H1: p1 Σa     H2: p2 Σb     H3: p1 p2 (Σa Σb − Σab)     H4: p12 Σab
"""

from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array, log_sum

CONVINCING = 0.8
USUAL_P12 = 5e-6
FEWEST_PAIRS = 50
"""That are expected to have both signals, to learn p12 from."""

_LOG_P12_SD = 2.0  # of its prior, around the usual value
_HALVINGS = 40


class Priors(NamedTuple):
    """That a variant is causal for the first trait alone, for the second alone, and for both."""

    p1: float
    p2: float
    p12: float


def _log_weights(pairs: Array, priors: Priors) -> Array:
    p1, p2, p12 = priors
    return np.column_stack([np.zeros(len(pairs)), pairs["log_sums"] + np.log([p1, p2, p1 * p2, p12])])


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


def learned_p12(pairs: Array, priors: Priors) -> float | None:
    """None if the pairs are too few. `priors.p12` is the guess.

    Signals are listed because they were found, so how many there are says nothing. What is learned from is
    how often two that are there coincide. Among Q variants the prior chance of that is

        π = p12 / (p12 + p1 p2 (Q − 1)),

    and the score for log p12 is Σ H4 − π (H3 + H4). It is sought between independence, p1 p2, and the
    lesser of p1 and p2.
    """
    pairs = pairs[pairs["is_judged"]]
    if posteriors(pairs, priors)[:, 3:].sum() < FEWEST_PAIRS:
        return None
    p1, p2, guess = priors
    low, high = np.log([p1 * p2, min(p1, p2)])
    for _ in range(_HALVINGS):
        p12 = float(np.exp(middle := (low + high) / 2))
        distinct, shared = posteriors(pairs, Priors(p1, p2, p12))[:, 3:].T
        expected = p12 / (p12 + p1 * p2 * (pairs["nearby"] - 1).clip(0))
        score = shared.sum() - expected @ (distinct + shared) - (middle - np.log(guess)) / _LOG_P12_SD**2
        low, high = (middle, high) if score > 0 else (low, middle)
    return float(f"{p12:.3g}")
