"""The posterior that every sampler aims at: blocks of terms, their likelihood, and one prior."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gwasel.core.arrays import Array
from gwasel.selection.model.likelihood import Likelihood
from gwasel.selection.model.people import People
from gwasel.selection.model.prior import Prior
from gwasel.selection.model.slab import Slab
from gwasel.selection.model.terms import Terms


@dataclass(frozen=True)
class Study:
    """Each block has its own effect scale, and its own limit on size."""

    terms: Terms
    slab: Slab
    likelihood: Likelihood
    prior: Prior
    max_size: int

    @property
    def n_variants(self) -> int:
        return self.terms.n_variants

    @property
    def n_blocks(self) -> int:
        return self.likelihood.n_blocks

    @property
    def bounds(self) -> Array:
        return self.likelihood.bounds

    @cached_property
    def cuts(self) -> Array:
        """Each block's first variant, and then their number."""
        return self.bounds // self.terms.each

    @cached_property
    def largest_size(self) -> int:
        return min(self.max_size, int(np.diff(self.cuts).max()))

    @cached_property
    def shared(self) -> People | None:
        """The likelihood, if blocks share a residual."""
        return self.likelihood if isinstance(self.likelihood, People) and self.n_blocks > 1 else None

    @cached_property
    def groups(self) -> Array:
        """[term] -> its row of the prior."""
        return self.prior.groups.repeat(self.terms.each).astype(np.int32)

    def blocks_of(self, terms: Array) -> Array:
        return np.searchsorted(self.bounds, terms, "right") - 1
