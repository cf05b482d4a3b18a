"""The route for fewer samples than variants: K among the samples, and a Cholesky factor of I + ratio · K."""

from functools import cached_property

import numpy as np
from scipy.linalg import cholesky, lapack, solve_triangular

from gwasel.core.arrays import Array
from gwasel.core.job import Workers
from gwasel.null.genome import Genome
from gwasel.null.model import Weighted
from gwasel.null.signals import Signals
from gwasel.null.variance import Spread

_PROBE_VALUES, _FEWEST_PROBES = 1 << 17, 16
_MOST_STEPS, _ACCURACY = 120, 1e-4


def _quadrature(matrix: Array, starts: Array, ratio: float) -> tuple[Array, Array]:
    """Gauss's rule for each start's spread over the eigenvalues, by Lanczos's steps, as nodes and weights.

    It is good for 1 / (1 + ratio · d), and so for any smaller ratio.
    """
    lengths = np.linalg.norm(starts, axis=1) + 1e-300
    current = starts / lengths[:, None]
    previous = np.zeros(starts.shape)
    beta = np.zeros(len(starts))
    bands = np.zeros((len(starts), _MOST_STEPS + 1, _MOST_STEPS + 1))
    earlier = np.inf
    for step in range(_MOST_STEPS):
        image = current.astype(np.float32) @ matrix - beta[:, None] * previous
        bands[:, step, step] = alpha = (image * current).sum(axis=1)
        image -= alpha[:, None] * current
        bands[:, step + 1, step] = beta = np.linalg.norm(image, axis=1)
        current, previous = image / (beta[:, None] + 1e-300), current
        if step % 6 == 5:
            nodes, vectors = np.linalg.eigh(bands[:, : step + 1, : step + 1])
            value = (vectors[:, 0] ** 2 / (1 + ratio * nodes.clip(0))).sum()
            if abs(value - earlier) < _ACCURACY * value:
                break
            earlier = value
    return nodes.clip(0).ravel(), ((vectors[:, 0] * lengths[:, None]) ** 2).ravel()


class Whitening:
    """Weighted rows, times the inverse of a lower factor."""

    def __init__(self, factor: Array, weighted: Weighted) -> None:
        self._factor, self.weighted = factor, weighted
        self.response = self._solved(self.weighted.response[None].astype(np.float32))[0].astype(np.float64)

    def _solved(self, rows: Array, transposed: bool = False) -> Array:
        if not len(rows):
            return rows
        return solve_triangular(
            self._factor, rows.T, int(transposed), True, overwrite_b=True, check_finite=False
        ).T

    def precision(self) -> tuple[Array, Array]:
        """The variance's inverse times the response, and its diagonal. The factor is used up."""
        inverse = lapack.strtri(self._factor, lower=1, overwrite_c=1)[0]
        return self.response.astype(np.float32) @ inverse, np.einsum("ij,ij->j", inverse, inverse)

    def rows_of(self, columns: Array) -> Array:
        return self._solved(self.weighted.rows(columns))

    def probing(self, probes: Array) -> Array:
        """As `Weighted.probing`."""
        return self.weighted.probing(self._solved(probes.astype(np.float32), transposed=True))


class Whitened(Whitening):
    """The `Space` of one ratio."""

    def __init__(self, kinship: Kinship, ratio: float) -> None:
        super().__init__(kinship.factor(ratio), kinship.weighted)
        self._genome, self._workers, self._errors = kinship.genome, kinship.workers, kinship.errors

    def rows(self, indices: Array) -> Array:
        return self.rows_of(self._genome.columns(indices))

    def strengths(self, residual: Array) -> Array:
        assert self._errors is not None
        scores = np.abs(self._genome.products(self.probing(residual[None]), self._workers)) / self._errors
        # A whitened row is shorter than a weighted one, by much the same factor for all.
        some = np.linspace(0, len(scores) - 1, 32).astype(int)
        return scores / max(
            np.quantile(np.linalg.norm(self.rows(some), axis=1) / self._errors[some], 0.25), 1e-3
        )


class Kinship:
    """`matrix` is used up. `errors`, the lengths of the genome's weighted rows, serve to find signals."""

    def __init__(
        self, genome: Genome, matrix: Array, weighted: Weighted, workers: Workers, errors: Array | None = None
    ) -> None:
        self.genome, self.workers, self.errors = genome, workers, errors
        matrix *= weighted.roots
        matrix *= weighted.roots[:, None]
        self.matrix = matrix
        self.project(weighted)

    def project(self, weighted: Weighted) -> None:
        """Take out some more fixed columns, under the same weights."""
        self.weighted, basis = weighted, weighted.basis
        images = basis @ self.matrix
        images -= (images @ basis.T / 2) @ basis
        left = np.vstack([basis, images]).T
        right = np.vstack([images, basis])
        for start in range(0, len(left), 256):
            self.matrix[start : start + 256] -= left[start : start + 256] @ right
        self.mean_value = float(np.trace(self.matrix, dtype=np.float64)) / weighted.freedom

    @cached_property
    def _eigenvalues(self) -> tuple[Array, Array]:
        """From random probes, weighed so that they give the dimensions and the trace exactly."""
        n, freedom = len(self.matrix), self.weighted.freedom
        signs = np.random.default_rng(0).choice(
            [-1.0, 1.0], (max(min(_PROBE_VALUES // n, 128), _FEWEST_PROBES), n)
        )
        values, counts = _quadrature(
            self.matrix, self.weighted.projected(signs * self.weighted.counted), 2 / self.mean_value
        )
        counts *= freedom / counts.sum()
        return values * (self.mean_value * freedom / (counts @ values)), counts

    def spread(self, signals: list[Signals]) -> Spread:
        ((indices, effects),) = signals
        residual = self.weighted.response - effects @ self.weighted.rows(self.genome.columns(indices))
        return Spread(*self._eigenvalues, *_quadrature(self.matrix, residual[None], 4 / self.mean_value))

    def factor(self, ratio: float, is_last: bool = False) -> Array:
        """Of I + ratio · K. The last one takes the matrix's own memory."""
        variance = np.multiply(self.matrix, np.float32(ratio), out=self.matrix if is_last else None)
        variance.flat[:: len(variance) + 1] += 1
        return cholesky(variance.T, lower=True, overwrite_a=True, check_finite=False)

    def spaces(self, ratio: float) -> list[Whitened]:
        return [Whitened(self, ratio)]
