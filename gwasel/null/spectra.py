"""The routes by variants: a block's columns and response in the basis of its LD's eigenvectors.

There the background adds ratio · d to the variance of a row whose eigenvalue is d, and nothing else.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from gwasel.core.arrays import Array, batches
from gwasel.null.genome import Genome
from gwasel.null.model import Weighted
from gwasel.null.signals import Signals
from gwasel.null.variance import Spread

_VALUES_HELD = 1 << 27
_LEAST_VALUE = 2e-6  # of the largest; smaller eigenvalues are rounding


def _leading(gram: Array) -> tuple[Array, Array]:
    """Eigenvalues and their vectors, less those no larger than the errors that negative ones betray."""
    values, vectors = eigh(gram.T, lower=False, overwrite_a=True, check_finite=False, driver="evd")
    first = np.searchsorted(values, max(_LEAST_VALUE * values[-1], -values[0], 1e-30))
    return values[first:].astype(np.float64), vectors[:, first:]


@dataclass(frozen=True)
class Spectrum:
    values: Array
    columns: Array  # [column, row], in the columns' own units
    response: Array
    scales: Array  # what standardised the columns

    @staticmethod
    def of(gram: Array, scores: Array, scales: Array) -> Spectrum:
        """`gram` is used up."""
        gram *= scales.astype(gram.dtype)
        gram *= scales.astype(gram.dtype)[:, None]
        values, vectors = _leading(gram)
        response = (scores * scales).astype(vectors.dtype) @ vectors / np.sqrt(values)
        columns = np.multiply(vectors, np.sqrt(values).astype(np.float32), dtype=np.float32, order="C")
        columns /= scales.astype(np.float32)[:, None]
        return Spectrum(values, columns, response, scales)

    @staticmethod
    def of_rows(rows: Array, scores: Array) -> Spectrum:
        """The same from standardised [column, sample], which is quicker if the samples are fewer."""
        values, vectors = _leading(rows.T @ rows)
        columns = rows @ vectors
        return Spectrum(values, columns, scores.astype(np.float32) @ columns / values, np.ones(len(rows)))

    def residual(self, signals: Signals) -> Array:
        return self.response - signals.effects @ self.columns[signals.indices]


class Scaled(NamedTuple):
    """The `Space` in which each row of a spectrum is divided by its SD."""

    spectrum: Spectrum
    factors: Array

    @property
    def response(self) -> Array:
        return self.spectrum.response * self.factors

    def rows(self, indices: Array | slice) -> Array:
        return self.spectrum.columns[indices] * self.factors.astype(np.float32)

    def strengths(self, residual: Array) -> Array:
        columns = self.spectrum.columns
        factors = self.factors.astype(np.float32)
        squares = np.einsum("ij,ij,j->i", columns, columns, factors**2)
        return np.abs(columns @ (residual.astype(np.float32) * factors)) / np.sqrt(
            squares + 1e-6 * squares.mean() + 1e-30
        )


def spectrum_of(genome: Genome, weighted: Weighted, indices: Array) -> Spectrum:
    """Holds few columns at a time, and fills the lower triangle alone."""
    gram, (scores, scales) = np.zeros((len(indices),) * 2, np.float32), np.zeros((2, len(indices)))
    pieces = list(batches(np.arange(len(indices)), max(_VALUES_HELD // 2 // genome.n_samples, 256)))
    for number, piece in enumerate(pieces):
        columns = genome.columns(indices[piece])
        here = slice(piece[0], piece[-1] + 1)
        scales[here] = genome.scales_of(columns)
        rows = weighted.projected(np.multiply(columns, weighted.roots, out=columns))
        gram[here, here], scores[here] = rows @ rows.T, rows @ weighted.response.astype(np.float32)
        rows *= weighted.roots
        for other in pieces[:number]:
            gram[here, other[0] : other[-1] + 1] = rows @ genome.columns(indices[other]).T
    return Spectrum.of(gram, scores, scales)


class Spectra(NamedTuple):
    """Blocks that are taken to be independent. One block that holds every variant is exact."""

    blocks: list[Spectrum]
    idle: tuple[float, float]  # as in `Spread`
    mean_value: float

    def spread(self, signals: list[Signals]) -> Spread:
        values = np.concatenate([block.values for block in self.blocks])
        residuals = np.concatenate(list(map(Spectrum.residual, self.blocks, signals, strict=True)))
        return Spread(values, np.ones(len(values)), values, residuals**2, self.idle)

    def spaces(self, ratio: float) -> list[Scaled]:
        return [Scaled(block, (1 + ratio * block.values) ** -0.5) for block in self.blocks]
