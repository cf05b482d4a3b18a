"""What a model is made of. A term is a variant under one coding, numbered variant * codings + coding."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.packed import Decoded, Stretch
from gwasel.core.predictors import Predictors
from gwasel.selection.model.codings import CODINGS, recode


@dataclass(frozen=True)
class Terms:
    """The terms of one variant exclude each other, and share its prior equally."""

    predictors: Predictors
    codings: tuple[str, ...] = CODINGS[:1]
    a1_is_major: Array | None = None  # given, terms count the minor allele
    indices: Array | None = None  # [variant, k] -> the risk indices that it adds to, padded with -1

    @property
    def n_variants(self) -> int:
        return self.predictors.n_variants

    @property
    def each(self) -> int:
        """Terms for each variant."""
        return len(self.codings)

    @property
    def are_summed(self) -> bool:
        """Whether members share coefficients, as in a risk index."""
        return self.indices is not None

    def __len__(self) -> int:
        return self.n_variants * self.each

    def of(self, variants: Array) -> Array:
        return (variants[:, None] * self.each + np.arange(self.each)).ravel()

    def variants(self, terms: Array) -> Array:
        return terms // self.each

    def columns(self, terms: Array) -> Array:
        """Centred, as [term, sample]."""
        variants, codings = terms // self.each, self._coding_numbers[terms % self.each]
        flipped = np.zeros(len(terms), bool) if self.a1_is_major is None else self.a1_is_major[variants]
        absent = self.predictors.absent(variants) if self.codings != CODINGS[:1] else np.empty((0, 0), bool)
        counts = self.predictors.columns(variants)
        recode(counts, flipped, codings, absent)
        return counts

    @cached_property
    def _coding_numbers(self) -> Array:
        return np.array([CODINGS.index(name) for name in self.codings])

    def stretch(self, terms: Array) -> Stretch:
        """The same columns, for their products. Only hard calls can stay packed."""
        packed = self.predictors.packed(variants := self.variants(terms))
        if packed and self.a1_is_major is not None:
            codings = self._coding_numbers[terms % self.each]
            packed = packed.coded(self.a1_is_major[variants], codings, self.predictors.n_samples)
        return packed or Decoded(self.columns, terms, self.predictors.n_samples)

    def indices_of(self, terms: Array) -> Array:
        """With no columns if each term has a coefficient of its own."""
        if self.indices is None:
            return np.empty((len(terms), 0), np.int64)
        return self.indices[self.variants(terms)]

    def most_coefficients(self, size: int) -> int:
        """That a model of this size can have."""
        return size * (1 if self.indices is None else self.indices.shape[1])

    def summed(self, terms: Array) -> tuple[Array, Array]:
        """[coefficient, member] -> 1 where the member adds to its column; and each member's first."""
        if self.indices is None:
            return np.eye(len(terms)), np.arange(len(terms))
        indices = self.indices_of(terms)
        keys = np.unique(indices[indices >= 0])
        return (indices == keys[:, None, None]).any(axis=2) * 1.0, np.searchsorted(keys, indices[:, 0])
