"""The posterior that every sampler aims at: blocks of variants, independent given one prior."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array
from gwasel.selection.model.likelihood import Likelihood
from gwasel.selection.model.prior import Prior
from gwasel.selection.model.slab import Slab
from gwasel.selection.model.terms import Model, Terms


class Block(NamedTuple):
    """Consecutive variants, with their own data, effect scale and limit on size."""

    likelihood: Likelihood
    start: int
    stop: int

    @property
    def n_variants(self) -> int:
        return self.stop - self.start

    @property
    def span(self) -> slice:
        """Of its terms."""
        each = self.likelihood.terms.each
        return slice(self.start * each, self.stop * each)


class Point(NamedTuple):
    """A state of a chain."""

    models: list[Model]  # one for each block
    coefficients: Array


@dataclass(frozen=True)
class Study:
    blocks: list[Block]
    prior: Prior
    max_size: int  # of each block's model

    @property
    def terms(self) -> Terms:
        return self.blocks[0].likelihood.terms

    @property
    def slab(self) -> Slab:
        return self.blocks[0].likelihood.slab

    @property
    def n_variants(self) -> int:
        return self.terms.n_variants

    @cached_property
    def bounds(self) -> Array:
        """Each block's first term, and then the number of terms."""
        return np.array([*(block.span.start for block in self.blocks), len(self.terms)])

    def largest_size(self, block: Block) -> int:
        return min(self.max_size, block.n_variants)

    @cached_property
    def room(self) -> int:
        """The most coefficients that any block's model can have, even while a move is tried."""
        return self.terms.most_coefficients(max(map(self.largest_size, self.blocks)) + 1)

    @cached_property
    def empty_evidence(self) -> float:
        nothing = np.empty(0, np.int64)
        likelihoods = [block.likelihood for block in self.blocks]
        return sum(each.evidence(each.load(nothing), 0)(nothing, 0, np.empty((0, 2))) for each in likelihoods)

    def groups(self, terms: Array) -> Array:
        """The terms' rows of the prior."""
        return self.prior.groups[self.terms.variants(terms)]

    def split(self, terms: Array, scales: Array) -> list[Model]:
        """Models from their terms, which come block after block."""
        stops = np.searchsorted(
            np.searchsorted(self.bounds, terms, "right"), np.arange(1, len(scales)), "right"
        )
        pieces = np.split(terms.astype(np.int64), stops)
        return [Model(piece, scale) for piece, scale in zip(pieces, scales.tolist(), strict=True)]
