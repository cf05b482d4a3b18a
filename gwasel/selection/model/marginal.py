"""Each term alone."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from gwasel.core.arrays import Array, batches
from gwasel.core.job import Workers
from gwasel.selection.model.people import Space


class Marginal(NamedTuple):
    scores: Array
    information: Array
    unit: float

    @property
    def errors(self) -> Array:
        """Of the effects; infinite where the covariates leave nothing to test."""
        is_testable = self.information > 1e-6 * np.median(self.information)
        return self.unit / np.sqrt(np.where(is_testable, self.information, 1e-300))

    @property
    def z(self) -> Array:
        errors = self.errors
        return self.scores * errors / self.unit * (errors < 1e100)


def over_terms(function: Callable[[Array], Array], count: int, n: int, workers: Workers) -> Array:
    """One pass over the genotypes, in pieces whose size depends on the data alone."""
    pieces = list(batches(np.arange(count), int(np.clip((1 << 23) // n, 64, 2048))))
    return np.concatenate(list(workers.map(function, pieces, "Testing each variant")))


def marginal(
    space: Space, count: int, workers: Workers, *residuals: Array, known: Marginal | None = None
) -> tuple[Marginal, Array]:
    """Also returns [residual, term], the scores on some further vectors. `known` spares the information."""
    probes = space.probing(np.array([space.response, *residuals]))

    def test(terms: Array) -> Array:
        stretch = space.stretch(terms)
        scores = stretch.products(probes)
        information = known and known.information[terms]
        return np.column_stack(
            [space.diagonal(terms, stretch, np.abs(scores).max(axis=1), information), scores]
        )

    information, scores, *others = over_terms(test, count, len(space.response), workers).T.astype(float)
    return Marginal(scores, information, space.unit), np.array(others)


def neg_log10_p(z: Array) -> Array:
    return -(log_ndtr(-np.abs(z)) + np.log(2)) / np.log(10) + 0.0
