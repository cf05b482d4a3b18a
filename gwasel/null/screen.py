"""A pass or two over the genome, which find its strong signals and say whether anything else may be there.

With A the standardised columns and K = AᵀA, the score test for a background sets rᵀKr against the trace
of K. Its variance needs the trace of K², which a few random probes give.
"""

from functools import cached_property

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.job import Workers
from gwasel.core.packed import Probes
from gwasel.null.genome import Genome
from gwasel.null.model import Weighted
from gwasel.null.signals import NO_SIGNALS, Signals, select_among, threshold

_PROBES, _PIECES_PROBED = 7, 96
MEDIAN_CHI_SQUARE = 0.4549
_WORTH_FITTING = 2.3  # in standard errors
_LABEL = "Looking for a polygenic background"


class Screen:
    """It is also the `Space` in which there is no background."""

    def __init__(self, genome: Genome, weighted: Weighted, workers: Workers) -> None:
        self._genome = genome
        self._weighted = weighted
        self._workers = workers
        self.response = weighted.response
        noise = np.random.default_rng(0).standard_normal((_PROBES, genome.n_samples), np.float32)
        probe, on_noise = Probes(weighted.probing(self.response[None]).T), weighted.probing(noise)
        flat, pieces = weighted.projected(noise), genome.pieces()
        step = -(-len(pieces) // _PIECES_PROBED)

        def test(number: int) -> tuple[Array, ...]:
            stretch = genome.stretch(pieces[number])
            information, scales = weighted.information(stretch), genome.scales_of(stretch)
            uneven = np.zeros(1)
            if number % step == 0:
                columns = genome.columns(pieces[number])
                image = ((columns @ on_noise).T * (scales**2).astype(np.float32)) @ columns
                uneven = weighted.rows(image) - information @ scales**2 / weighted.freedom * flat
            return stretch.products(probe)[:, 0], information, scales, uneven

        total, own, parts = np.zeros(noise.shape), 0.0, []
        for *figures, uneven in workers.map(test, range(len(pieces)), _LABEL):
            total, own = total + uneven, own + np.sum(uneven**2)
            parts.append(figures)
        self.first_scores, self.information, self.scales = map(np.concatenate, zip(*parts, strict=True))
        self.trace = float(self.information @ self.scales**2)
        # Of a large genome some pieces stand for all, and their pairs for all pairs.
        times = len(pieces) / len(pieces[::step])
        squares = max(times * own + times**2 * (np.sum(total**2) - own), own)
        self._spread = float(np.sqrt(2 * squares / _PROBES)) + 1e-9 * self.trace
        self.errors = np.sqrt(self.information + 1e-6 * self.information.mean())
        self._latest = self.response, self.first_scores

    def rows(self, indices: Array) -> Array:
        return self._weighted.rows(self._genome.columns(indices))

    def scores(self, residual: Array) -> Array:
        if not np.array_equal(residual, self._latest[0]):
            self._latest = (
                residual,
                self._genome.products(self._weighted.probing(residual[None]), self._workers),
            )
        return self._latest[1]

    def strengths(self, residual: Array) -> Array:
        return np.abs(self.scores(residual)) / self.errors

    def residual(self, signals: Signals) -> Array:
        return self.response - signals.effects @ self.rows(signals.indices)

    @cached_property
    def inflation(self) -> float:
        """The median χ² over its expectation; at least 1."""
        squares = (
            np.median((self.first_scores / self.errors) ** 2)
            / (self.response @ self.response)
            * self._weighted.freedom
        )
        return max(float(squares / MEDIAN_CHI_SQUARE), 1.0)

    def signals(self, inflation: float, earlier: Signals = NO_SIGNALS) -> Signals:
        """Those that stand out when statistics are taken to be so inflated."""
        residual = self.residual(earlier)
        least = threshold(len(self._genome)) * inflation * (residual @ residual) / self._weighted.freedom
        return select_among(self, float(least), earlier.indices, self.strengths(residual))

    def suggests_more(self, signals: Signals) -> bool:
        residual = self.residual(signals)
        found = (
            np.sum((self.scores(residual) * self.scales) ** 2)
            / (residual @ residual + 1e-300)
            * self._weighted.freedom
        )
        return bool(found - self.trace > _WORTH_FITTING * self._spread)
