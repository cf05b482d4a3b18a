"""Numeric columns, one for each variant, whatever they are stored as."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from gwasel.core.arrays import Array, Reader, batches, unit_rows
from gwasel.core.jit import summing_kernel
from gwasel.core.packed import Packed

_BLOCK_VALUES = 1 << 21


@summing_kernel
def _multiply(columns: Array, chosen: Array, exposure: Array) -> None:
    for row in range(len(columns)):
        if not chosen[row]:
            continue
        x, total = columns[row], 0.0
        for i in range(len(x)):
            total += x[i]
        for i in range(len(x)):
            x[i] = (x[i] - np.float32(total / len(x))) * exposure[i]


class Predictors(ABC):
    """Complete columns, read a few at a time."""

    n_samples: int
    n_variants: int

    @abstractmethod
    def columns(self, indices: Array) -> Array:
        """A new float32 array of [variant, sample], with missing values filled."""

    @abstractmethod
    def absent(self, indices: Array) -> Array:
        """A mask of the values that `columns` fills."""

    def first_samples(self, indices: Array, count: int) -> Array:
        """The same for a few samples, which are enough to see the LD."""
        pieces = batches(indices, max(_BLOCK_VALUES // self.n_samples, 1))
        return np.vstack([self.columns(piece)[:, :count].copy() for piece in pieces])

    def packed(self, indices: Array) -> Packed | None:
        """The columns as hard calls, if that is what they are."""
        return None

    def blocks(self) -> list[Array]:
        """All variants in runs. Their size depends on the data alone, and so does each sum."""
        size = min(max(_BLOCK_VALUES // self.n_samples, 32), 4096)
        return list(batches(np.arange(self.n_variants), size))

    def correlations(self, indices: Array, others: Array | None = None) -> Array:
        """Of some variants with others, or among themselves, holding few columns at a time."""
        among = others is None
        others = indices if others is None else others
        out = np.empty((len(indices), len(others)), np.float32)
        size = max(4 * _BLOCK_VALUES // self.n_samples, 64)
        for start in range(0, len(indices), size):
            rows = slice(start, start + size)
            left = unit_rows(self.columns(indices[rows]))
            for columns in (slice(at, at + size) for at in range(0, start if among else len(others), size)):
                out[rows, columns] = left @ unit_rows(self.columns(others[columns])).T
            if among:
                out[rows, rows], out[:start, rows] = left @ left.T, out[rows, :start].T
        if among:
            np.fill_diagonal(out, 1)
        return out.clip(-1, 1, out=out)


@dataclass
class Dosages(Predictors):
    """Any numeric predictors. A missing value takes its column's mean."""

    read: Reader  # with NaN for missing
    n_samples: int
    n_variants: int

    def absent(self, indices: Array) -> Array:
        return np.ascontiguousarray(np.isnan(self.read(indices)))

    def columns(self, indices: Array) -> Array:
        values = np.array(self.read(indices), np.float32, order="C")
        for row in np.flatnonzero(np.isnan(values.sum(axis=1))):
            absent = np.isnan(values[row])
            values[row, absent] = values[row, ~absent].mean(dtype=np.float64)
        return values


class WithProducts(Predictors):
    """Each variant; and then each again, centred and multiplied by an exposure of mean 0 and SD 1."""

    def __init__(self, plain: Predictors, exposure: Array) -> None:
        self.plain, self.exposure = plain, exposure.astype(np.float32)
        self.n_samples = plain.n_samples
        self.n_variants = 2 * plain.n_variants

    def absent(self, indices: Array) -> Array:
        return self.plain.absent(indices % self.plain.n_variants)

    def columns(self, indices: Array) -> Array:
        out = self.plain.columns(indices % self.plain.n_variants)
        _multiply(out, indices >= self.plain.n_variants, self.exposure)
        return out


class Correlations(Predictors):
    """Variants of which only the LD is known."""

    def __init__(self, matrix: Array, slots: Array, n_samples: int | None) -> None:
        """Without `n_samples`, it is told from the chance correlations of the variants farthest apart."""
        self._matrix = matrix
        self._slots = slots
        self.n_variants = len(slots)
        self.signs = np.ones(len(slots), np.float32)  # -1 where the matrix counts the other allele
        far = matrix[: len(matrix) // 4 + 1, -len(matrix) // 4 :]
        self.n_samples = n_samples or int(np.clip(0.455 / (np.median(far**2) + 1e-9), 200, 1e6))

    def columns(self, indices: Array) -> Array:
        raise NotImplementedError("A matrix of LD has no samples.")

    absent = columns

    def correlations(self, indices: Array, others: Array | None = None) -> Array:
        others = indices if others is None else others
        found = self._matrix[np.ix_(self._slots[indices], self._slots[others])]
        return found * self.signs[indices, None] * self.signs[others]
