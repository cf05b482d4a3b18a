"""Lists of models, as a sampler draws them or an enumeration weighs them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gwasel.core.arrays import Array, offsets, ranges
from gwasel.selection.model.study import Study

HEAD = np.dtype(
    [("size", "i4"), ("scale", "i4"), ("evidence", "f8"), ("penalty", "f4"), ("n_coefficients", "i4")]
)
"""One block's part of a draw. The evidence is over the empty model's, and the penalty is Σ effect² / s²."""

MEMBER = np.dtype([("term", "i4"), ("beta", "f4"), ("variance", "f4"), ("drawn", "f4")])


class Point(NamedTuple):
    """A state of a chain."""

    heads: Array  # [block]
    members: Array  # block after block
    coefficients: Array

    @staticmethod
    def of(study: Study, terms: Array, coefficients: Array) -> Point:
        """With effects of 0, at the middle scale. Terms that no model could hold as well are left out."""
        terms = terms[np.unique(study.terms.variants(terms), return_index=True)[1]]
        blocks = study.blocks_of(terms)
        terms = terms[np.arange(len(terms)) - np.searchsorted(blocks, blocks) < study.largest_size]
        heads, members = np.zeros(study.n_blocks, HEAD), np.zeros(len(terms), MEMBER)
        heads["size"] = np.bincount(study.blocks_of(terms), minlength=study.n_blocks)
        heads["scale"], members["term"] = len(study.slab) // 2, terms
        return Point(heads, members, coefficients)


class Guide(NamedTuple):
    """What earlier draws say of where moves pay. It changes how fast a chain mixes, and not its target."""

    terms: Array
    shares: Array  # of the draws that held each
    efforts: Array  # [block] -> its sweeps in an iteration
    centre: Array = np.empty(0)  # usual values of the dense coefficients, if they are known

    @staticmethod
    def of(members: Array, n_draws: int, efforts: Array) -> Guide:
        terms, counts = np.unique_counts(members["term"])
        return Guide(terms[counts > 1], (counts[counts > 1] / n_draws).astype(np.float32), efforts)


NO_GUIDE = Guide(np.empty(0, np.int32), np.empty(0, np.float32), np.ones(1, np.int64))


class Round(NamedTuple):
    """What some iterations of any sampler leave behind."""

    end: Point
    heads: Array  # [draw, block]
    members: Array  # of the draws, back to back
    coefficients: Array  # [draw, coefficient]
    empties: Array  # [draw] -> the log prior of the empty model
    entered: Array  # [term] -> the first iteration that ended with it in, or -1


@dataclass(frozen=True)
class ModelList:
    sizes: Array
    members: Array  # MEMBER records, back to back

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def starts(self) -> Array:
        return offsets(self.sizes)

    @cached_property
    def owners(self) -> Array:
        """[member] -> its model."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.sizes)

    def terms(self, model: int) -> Array:
        return self.members["term"][self.starts[model] : self.starts[model + 1]].astype(np.int64)

    def take(self, models: Array) -> ModelList:
        sizes = self.sizes[models]
        _, places = ranges(self.starts[models], sizes)
        return ModelList(sizes, self.members[places])

    def pieces(self) -> Iterator[ModelList]:
        """Runs of models with about a million members."""
        edges = [
            *np.unique(np.searchsorted(self.starts[:-1], np.arange(0, len(self.members) + 1, 1 << 20))),
            len(self),
        ]
        return (
            ModelList(self.sizes[a:b], self.members[self.starts[a] : self.starts[b]])
            for a, b in pairwise(edges)
        )

    def incidence(self, n_variants: int, n_codings: int) -> sparse.csr_array:
        """[model, variant] -> 1 where the variant is in, under any coding."""
        variants = np.ascontiguousarray(
            self.members["term"] // n_codings if n_codings > 1 else self.members["term"]
        )
        ones = np.ones(len(variants), np.float32)
        starts = self.starts.astype(np.int32 if len(variants) < 1 << 31 else np.int64)
        return sparse.csr_array((ones, variants, starts), (len(self), n_variants))

    def distinct(self) -> tuple[Array, Array]:
        """The first place of each distinct model, in order of appearance, and each model's kind."""
        keys = np.random.default_rng(0).integers(0, 2**64, self.members["term"].max(initial=0) + 1, np.uint64)
        hashes = [np.empty(0, np.uint64)]
        for piece in self.pieces():
            running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(keys[piece.members["term"]])])
            hashes.append(np.diff(running[piece.starts]))
        _, firsts, kinds = np.unique(np.concatenate(hashes), True, True)
        order = np.argsort(firsts)
        return firsts[order], np.argsort(order)[kinds]


@dataclass(frozen=True)
class Draws:
    """The draws of all chains after burn-in, chain after chain."""

    n_chains: int
    iterations: int
    burn_in: int
    heads: Array  # [draw, block]
    models: ModelList
    empties: Array  # [draw] -> the log prior of the empty model
    dense: Array  # [draw, dense coefficient]
    complete: Array  # the draws whose sparse coefficients were kept too
    sparse: Array  # [complete draw, sparse coefficient]
    entered: Array  # [variant] -> the first iteration at which any chain included it, or -1

    def by_chain(self, values: Array) -> Array:
        """[draw, ...] as [chain, draw, ...]."""
        return values.reshape(self.n_chains, len(values) // self.n_chains, *values.shape[1:])

    def coefficients(self, which: Array | list[int]) -> Array:
        """Whole coefficient vectors, for places in `complete`."""
        return np.hstack([self.dense[self.complete[which]], self.sparse[which]]).astype(np.float64)

    @cached_property
    def starts(self) -> Array:
        """[draw, block] -> where its members begin."""
        return offsets(self.heads["size"].ravel())[:-1].reshape(self.heads.shape)

    def of_block(self, block: int) -> ModelList:
        sizes = self.heads["size"][:, block]
        return ModelList(sizes, self.models.members[ranges(self.starts[:, block], sizes)[1]])

    def point(self, place: int) -> Point:
        """Of a place in `complete`."""
        draw = self.complete[place]
        members = self.models.members[self.models.starts[draw] : self.models.starts[draw + 1]]
        return Point(self.heads[draw], members, self.coefficients([place])[0])

    def pick(self, count: int) -> tuple[Array, Array]:
        """Places in `complete`, and weights that make them stand for all draws.

        They are spread evenly over scale and expected model size, and favour the large sizes, which
        are rare but hold much of a small PIP.
        """
        expected = -self.empties[self.complete]
        order = np.lexsort((expected, self.heads["scale"][self.complete, 0]))
        rates = (expected + expected.mean() + 1e-30)[order]
        points = (np.arange(count) + 0.5) * rates.sum() / count
        chosen, repeats = np.unique(np.searchsorted(rates.cumsum(), points), return_counts=True)
        weights = repeats / rates[chosen]
        return order[chosen], weights / weights.sum()
