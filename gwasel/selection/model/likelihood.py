"""What the sampler asks of the data: for each block, scores, a diagonal and rows of a Gram matrix."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.job import Workers
from gwasel.selection.model.regression import Glm


@dataclass(kw_only=True)
class Likelihood(ABC):
    """A quadratic in each block's effects. Terms are numbered through all blocks."""

    bounds: Array  # each block's first term, and then the number of terms
    scores: Array
    diagonal: Array
    units: Array  # [block] -> an effect of 1, in the outcome's units
    # [scale, term] -> what a member adds to the log evidence, for skew or to bar it; or no columns
    corrections: Array = field(default_factory=lambda: np.empty((1, 0), np.float32))
    # [block] -> the outcome's squares and degrees of freedom, if its variance is integrated out
    noise: Array | None = None
    exact: Glm | None = None  # where the quadratic only proposes
    empty_evidence: float = 0.0  # what that of every model is measured from

    @property
    def n_blocks(self) -> int:
        return len(self.bounds) - 1

    def span(self, block: int) -> slice:
        return slice(*self.bounds[block : block + 2].tolist())

    @abstractmethod
    def gram_rows(self, block: int, term: int) -> tuple[int, Array]:
        """Consecutive rows that include this term's, and the first of them. Both count from the block's."""

    @abstractmethod
    def among(self, block: int, terms: Array) -> Array:
        """The Gram matrix of a few of a block's terms."""

    @abstractmethod
    def background_effects(self, effects: Array, workers: Workers) -> Array:
        """Each term's mean effect in the polygenic background, given its mean selected one."""


@dataclass(kw_only=True)
class Independent(Likelihood):
    """Blocks that share nothing but the prior, each with its Gram matrix at hand."""

    grams: list[Callable[[int, int], Array]]  # (first row, stop) -> rows
    variances: Array  # [term] -> of its effect in the background

    def gram_rows(self, block: int, term: int) -> tuple[int, Array]:
        return term, self.grams[block](term, term + 1)

    def among(self, block: int, terms: Array) -> Array:
        own = terms - self.bounds[block]
        return np.vstack([self.grams[block](term, term + 1)[:, own] for term in own.tolist()])

    def background_effects(self, effects: Array, workers: Workers) -> Array:
        def of(block: int) -> Array:
            span, unit = self.span(block), self.units[block]
            explained = self.grams[block](0, span.stop - span.start) @ (effects[span] / unit).astype("f4")
            return self.variances[span] * (self.scores[span] - explained) * unit

        if not self.variances.any():
            return np.zeros(len(effects))
        return np.concatenate(list(workers.map(of, range(self.n_blocks), "Weighing the background")))
