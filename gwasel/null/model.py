"""The null model, which selection and the scan share: an outcome given some fixed columns."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array, row_basis
from gwasel.core.cholesky import inverse_diagonal
from gwasel.core.cox import RiskRules, risk_sets
from gwasel.core.glm import TO_THE_TOP, Regression, fit, regression
from gwasel.core.packed import Probes, Stretch

CONFOUNDER_PRECISION = 1 / 5**2


class NullFit(NamedTuple):
    """About this fit, the log likelihood is Σ pulls · η - weights · η² / 2 in each sample's predictor η."""

    coefficients: Array
    means: Array  # of the outcome
    weights: Array
    pulls: Array
    predictor: Array

    @staticmethod
    def of(work: Regression, n: int) -> NullFit:
        weights, residual = work.weights[:n], work.residual[:n]
        means = work.response[:n] - residual / work.trials[:n]
        return NullFit(
            work.coefficients, means, weights, weights * work.predictor[:n] + residual, work.predictor[:n]
        )


class NullModel(NamedTuple):
    """`outcome` is 0 or 1; or, if `gaussian`, scaled to mean 0 and SD 1, as each of the `confounders` is."""

    outcome: Array
    gaussian: bool
    confounders: Array  # [column, sample]
    times: Array | None = None  # given, the outcome says which ended in an event
    weights: Array | None = None  # of the samples, where a quantity's variance is uneven
    rules: RiskRules = RiskRules()  # of the times. Indicators of the strata belong among the `confounders`

    @property
    def fixed(self) -> Array:
        return np.vstack([np.ones(len(self.outcome)), self.confounders]).astype(np.float32)

    def given(self, columns: Array) -> NullModel:
        return self._replace(confounders=np.vstack([self.confounders, columns]))

    def regression(self, room: int, precision: float) -> Regression:
        """With the fixed columns in place, the confounders under a normal prior, and room for more."""
        n, fixed = len(self.outcome), self.fixed
        work = regression(n, len(fixed) + room, self.gaussian)
        work.design[: len(fixed), :n], work.response[:n] = fixed, self.outcome
        work.precision[1 : len(fixed)] = precision
        if self.weights is not None:
            work.trials[:n] = self.weights
        if self.times is None:
            return work
        # The baseline hazards stand in for the intercept, and for all else that is constant within strata.
        absorbed = [0]
        if (strata := self.rules.strata) is not None:
            _, firsts, places = np.unique(strata, return_index=True, return_inverse=True)
            absorbed = np.flatnonzero((fixed == fixed[:, firsts[places]]).all(axis=1)).tolist()
        work.design[absorbed], work.precision[absorbed] = 0, 1
        return work._replace(sets=risk_sets(self.times, self.outcome, len(work.design), self.rules))

    def _solve(self, work: Regression) -> tuple[float, int]:
        return fit(work, len(self.outcome), len(work.design), True, TO_THE_TOP)

    def fit(self, precision: float = CONFOUNDER_PRECISION, offsets: Array | None = None) -> NullFit:
        work = self.regression(0, precision)
        self._solve(work if offsets is None else work._replace(offsets=offsets))
        return NullFit.of(work, len(self.outcome))

    def expected_fit(self) -> NullFit:
        """With weights that do not depend on each sample's own outcome, as least squares requires.

        Cox's do: an early event has almost none, and so a wild working response. Each tenth of the risks gets
        its mean, scaled to the events of each stratum.
        """
        self._solve(work := self.regression(0, CONFOUNDER_PRECISION))
        n = len(self.outcome)
        if self.times is not None:
            risks, weights = work.predictor[:n], work.weights[:n]
            tenths = np.searchsorted(np.quantile(risks, np.arange(1, 10) / 10), risks)
            weights[:] = np.bincount(tenths, weights)[tenths] / np.bincount(tenths)[tenths]
            if (strata := self.rules.strata) is not None:
                weights *= ((np.bincount(strata, self.outcome) + 1) / (np.bincount(strata, weights) + 1))[
                    strata
                ]
        return NullFit.of(work, n)

    def effects(self, columns: Array) -> tuple[Array, float]:
        """Without priors: some further columns' effects and standard errors, and the log likelihood."""
        work = self.regression(len(columns), 0.0)
        n = len(self.outcome)
        first = len(self.confounders) + 1
        work.design[first:, :n] = columns
        value, rank = self._solve(work)
        variances = np.array(
            [
                inverse_diagonal(work.factor, len(work.design), j, work.step)
                for j in range(first, len(work.design))
            ]
        )
        variances *= -2 * value / (n - rank) if self.gaussian else 1
        return np.where(variances > 0, [work.coefficients[first:], variances**0.5], np.nan), value


class Weighted:
    """A fit's likelihood as least squares: -|response - β @ rows|² / 2, net of the fixed columns."""

    def __init__(self, fixed: Array, pulls: Array, weights: Array) -> None:
        self._weights = np.maximum(weights, 1e-7).astype(np.float32)
        self.roots, self.counted = np.sqrt(self._weights), weights > 0
        basis = row_basis(fixed * self.roots.astype(np.float64))
        working = pulls / self.roots
        self.response = working - (basis @ working) @ basis
        self.basis = basis.astype(np.float32)

    @property
    def freedom(self) -> int:
        return int(self.counted.sum()) - len(self.basis)

    def projected(self, rows: Array) -> Array:
        """In place, and in pieces that stay in cache."""
        for start in range(0, len(rows), 64):
            piece = rows[start : start + 64]
            piece -= np.dot(piece @ self.basis.T, self.basis)
        return rows

    def rows(self, columns: Array) -> Array:
        return self.projected(columns * self.roots)

    def probing(self, probes: Array) -> Array:
        """[sample, probe], whose products with columns are the probes' with their rows."""
        return (self.projected(probes.astype(np.float32)) * self.roots).T

    @cached_property
    def _probes(self) -> tuple[Probes, Probes]:
        return Probes(self._weights[None]), Probes(self.basis * self.roots)

    def information(self, stretch: Stretch) -> Array:
        """The squares of some columns' rows."""
        weights, basis = self._probes
        on_basis = np.square(stretch.products(basis), dtype=np.float64).sum(axis=1)
        return (stretch.squares(weights)[:, 0] - on_basis).clip(0)
