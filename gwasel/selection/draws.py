"""Lists of models, as a sampler draws them or an enumeration weighs them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from gwasel.core.arrays import Array, offsets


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
        return np.repeat(np.arange(len(self)), self.sizes)

    def terms(self, model: int) -> Array:
        return self.members["term"][self.starts[model] : self.starts[model + 1]].astype(np.int64)

    def take(self, models: Array) -> "ModelList":
        sizes = self.sizes[models]
        shifts = np.repeat(self.starts[models] - offsets(sizes)[:-1], sizes)
        return ModelList(sizes, self.members[np.arange(len(shifts)) + shifts])

    def incidence(self, n_variants: int, n_codings: int) -> sparse.csr_array:
        """[model, variant] -> 1 where the variant is in, under any coding."""
        variants = self.members["term"] // n_codings
        return sparse.csr_array((np.ones(len(variants)), variants, self.starts), (len(self), n_variants))

    def distinct(self) -> tuple[Array, Array]:
        """The first place of each distinct model, in order of appearance, and each model's kind."""
        keys = np.random.default_rng(0).integers(0, 2**64, self.members["term"].max(initial=0) + 1, np.uint64)
        running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(keys[self.members["term"]])])
        _, firsts, kinds = np.unique(np.diff(running[self.starts]), True, True)
        order = np.argsort(firsts)
        return firsts[order], np.argsort(order)[kinds]


@dataclass(frozen=True)
class Draws:
    """The draws of all chains after burn-in, chain after chain."""

    n_chains: int
    iterations: int
    burn_in: int
    heads: Array
    models: ModelList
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
