"""The prior as kernels see it."""

from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.jit import inline, summing_kernel
from gwasel.selection.model.tails import tails


class Probit(NamedTuple):
    """One chain's coefficients, and the linear predictor that they give each group."""

    n_baselines: int  # the leading coefficients; a step in all of them adds to every group
    spread: float  # what a sparse coefficient adds to the predictor, for each unit
    sizes: Array  # [group] -> variants in it
    effects: Array  # [dense coefficient, group]
    means: Array  # of those, over variants
    covariances: Array
    log_odds: Array  # [coefficient] -> that it is not 0; infinite if it never is
    starts: Array  # [sparse coefficient] -> its part of `marked`
    marked: Array  # the groups in which a sparse indicator is 1
    group_starts: Array  # [group] -> its part of `marks`
    marks: Array  # the sparse indicators that are 1 in it

    coefficients: Array
    predictor: Array  # [group]
    empty: Array  # one number: the log prior of the empty model

    included: Array  # [group] -> scratch, all zeros between calls
    hits: Array  # [sparse coefficient] -> the same


@inline
def log_excluded(x: float) -> float:
    """log Φ(-x), the log chance of staying out of the model."""
    return tails(x)[0]


@summing_kernel
def log_empty(predictor: Array, sizes: Array) -> float:
    total = 0.0
    for group in range(len(sizes)):
        total += sizes[group] * log_excluded(predictor[group])
    return total


@summing_kernel
def _fill_tails(predictors: Array, excluded: Array, included: Array) -> None:
    for i in range(len(predictors)):
        excluded[i], included[i] = tails(predictors[i])


def log_chances(predictors: Array) -> Array:
    """Of staying out and of entering, along a new first axis."""
    out = np.empty((2, *predictors.shape), np.float32)
    _fill_tails(np.ascontiguousarray(predictors, np.float32).ravel(), out[0].ravel(), out[1].ravel())
    return out


def log_prior_odds(predictors: Array) -> Array:
    excluded, included = log_chances(predictors)
    return included - excluded
