"""How the test behaves on a random draw of sets, nearly all of which are null.

Sparse cells keep a statistic from its χ² law in the middle, so the yardstick is the same sets under outcomes
drawn from the null model.
"""

import math
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array, batches
from gwasel.core.job import Workers
from gwasel.synergy.exact.models import Models

SETS = 2000
_FAR, _MOST_REFITTED = math.log(100), 200
_LEAST_FREEDOM = 200  # of an exposure's rarest arm. With less, its chance variance decides the factor
_TRIMMED = 0.1  # the share of the largest statistics, which may be true or wild, that is left out


class Inflation(NamedTuple):
    factor: float
    observed: Array  # -log P of the sets drawn, ascending
    expected: Array  # the same, for a null outcome


def inflation(models: Models, sets: Array, workers: Workers) -> Inflation:
    def tests(some: Models) -> Array:
        found = np.concatenate(
            list(workers.map(some.quick_test, list(batches(sets, some.batch_size)), "Checking inflation"))
        )
        if len(
            far := np.flatnonzero(found["score"] > _FAR)[:_MOST_REFITTED]
        ):  # where a score test can be wild
            found["score"][far] = np.nan_to_num(some.test(sets[far])["score"])
        return found[found["df"] > 0]

    def typical(found: Array) -> float:
        ratios = np.sort(found["stat"] / (1 if models.null.gaussian else found["df"]))
        return float(ratios[: math.ceil((1 - _TRIMMED) * len(ratios))].mean())

    if (
        not len(sets)
        or not len(observed := tests(models))
        or not len(expected := tests(models.drawn(np.random.default_rng(0))))
    ):
        return Inflation(math.nan, np.empty(0), np.empty(0))
    factor = typical(observed) / max(typical(expected), 1e-9)
    if (arms := models.factors.exposure) is not None:
        sizes = np.bincount(arms)
        if sizes.min() - len(models.null.confounders) / len(sizes) < _LEAST_FREEDOM:
            factor = math.nan
    return Inflation(factor, np.sort(observed["score"]), np.sort(expected["score"]))
