"""Exact results for chosen sets of one order, given as [set, member], with the adjustment in every model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
from numpy.random import Generator
from scipy.special import betaln, fdtrc

from gwasel.core.arrays import Array
from gwasel.null.flaws import weights_for, weights_with_ties
from gwasel.null.model import NullModel
from gwasel.synergy.exact.cells import Summands, cells_of
from gwasel.synergy.exact.chisquare import excess_deviances, neg_log_ps
from gwasel.synergy.exact.linear import LeastSquares, Squares, squares
from gwasel.synergy.exact.refit import Refitter, Tables
from gwasel.synergy.exact.saddlepoint import Saddlepoint
from gwasel.synergy.exact.statistics import TEST, deviance_test
from gwasel.synergy.layout import Layout
from gwasel.synergy.planes import Factors
from gwasel.synergy.search.outcome import Cases, Outcome, Quantity


@dataclass(frozen=True)
class Models(ABC):
    factors: Factors
    null: NullModel
    order: int
    saddlepoint: bool = False  # whether a P must also hold under the residuals' own distribution
    least_cell: int = 0  # the samples of smaller cells count as uncalled
    inflation: float = 1.0  # by which every statistic is divided

    @property
    def shape(self) -> Layout:
        return self.factors.shape(self.order)

    @property
    def adjusted(self) -> bool:
        return len(self.null.confounders) > 0

    @property
    def batch_size(self) -> int:
        """Sets to handle at once, for bounded memory and a steady pulse of progress."""
        columns = len(self.null.confounders) + len(self.shape.levels)
        return max(min(max((1 << 22) // len(self.null.outcome), 8), (1 << 19) // columns**2, 512), 1)

    def given(self, columns: Array) -> Models:
        return replace(self, null=self.null.given(columns))

    @property
    @abstractmethod
    def least_squares(self) -> LeastSquares: ...

    @cached_property
    def _powers(self) -> Summands:
        return Summands(self.null.outcome.astype(np.float64) ** np.arange(3)[:, None])

    def cells(self, sets: Array) -> Array:
        cells, uncalled = cells_of(self.factors, sets), len(self.shape.levels)
        for own in cells if self.least_cell else ():
            own[(np.bincount(own) < self.least_cell)[own]] = uncalled
        return cells

    def moments(self, sets: Array) -> Array:
        """[set, cell] -> its samples, and the sums of their outcomes and of those squared."""
        return self._powers.sums(self.cells(sets), len(self.shape.levels))

    def have_cells_under(self, sets: Array, size: int) -> Array:
        sizes = self.moments(sets)[:, :, 0]
        return ((sizes > 0) & (sizes < size)).any(axis=1)

    @property
    def _arms(self) -> Array:
        exposure = self.factors.exposure
        return np.zeros(len(self.null.outcome), int) if exposure is None else exposure

    @abstractmethod
    def _exchangeable(self) -> tuple[Array, Array]:
        """Residuals that any sample of the same arm might have had, and the samples' weights."""

    @cached_property
    def _residual_law(self) -> tuple[Saddlepoint, Summands]:
        residuals, weights = self._exchangeable()
        summands = np.array([residuals * weights**0.5, weights, weights**2, np.ones(len(weights))])
        laws = [residuals[self._arms == arm] for arm in range(self._arms.max() + 1)]
        return Saddlepoint([laws[min(arm, len(laws) - 1)] for arm in self.shape.levels[:, 0]]), Summands(
            summands
        )

    def _checked(self, sets: Array, tests: Array) -> Array:
        """Each P becomes the larger of itself and the saddlepoint's."""
        if self.saddlepoint and len(sets):
            law, summands = self._residual_law
            by_cell = summands.sums(self.cells(sets), len(self.shape.levels))
            sums, weights, squared, counts = np.moveaxis(by_cell, 2, 0)
            sizes = weights**2 / np.where(counts > 0, squared, np.inf)  # uneven weights act as fewer samples
            statistics = law.statistics(sums, sizes, weights, self.shape.lower) / self.inflation
            tests["score"] = np.minimum(
                tests["score"], neg_log_ps(statistics, tests["df"], np.zeros(len(sets)))
            )
        return tests

    @abstractmethod
    def tables(self, moments: Array) -> Array:
        """[set, cell, channel], as `measures` takes them."""

    @abstractmethod
    def outcome(self, scores: bool) -> Outcome:
        """For the screen: what the adjustment leaves, if it is to find `scores`."""

    @abstractmethod
    def drawn(self, rng: Generator) -> Models:
        """With an outcome from the null model."""

    @abstractmethod
    def test(self, sets: Array) -> Array: ...

    @abstractmethod
    def plain_test(self, sets: Array, tables: Array) -> Array: ...

    def quick_test(self, sets: Array) -> Array:
        """Close to `test`."""
        return self.test(sets)

    @abstractmethod
    def _last_effects(self, sets: Array, terms: Array) -> Array: ...

    def product_effects(self, sets: Array) -> Array:
        """The coefficient of the members' product and its SE, beside all lower products."""
        subsets = np.array(sorted(product((0, 1), repeat=self.shape.order), key=sum))
        out = self._last_effects(
            sets, (self.shape.levels ** subsets[:, None]).prod(axis=2).astype(np.float32)
        )
        if self.factors.coding == "genotype":  # levels count the minor allele, effects count A1
            out[:, 0] *= np.where(self.factors.a1_is_major[sets], -1, 1).prod(axis=1)
        return out


class Logistic(Models):
    @cached_property
    def _refitter(self) -> Refitter:
        return Refitter(self.null, self._risks)

    @cached_property
    def _risks(self) -> Array:
        return self.null.fit(0.0).means.clip(0, 1)

    @cached_property
    def _excess(self) -> Array:
        return excess_deviances(self.shape.order, self.null.outcome)

    @property
    def least_squares(self) -> LeastSquares:
        return self._refitter.least_squares

    def _exchangeable(self) -> tuple[Array, Array]:
        residuals, arms = self.null.outcome - self._risks, self._arms
        variances = (np.bincount(arms, residuals**2) / np.bincount(arms)).clip(1e-9)[arms]
        return residuals / variances**0.5, variances

    def tables(self, moments: Array) -> Array:
        return np.stack([moments[:, :, 1], moments[:, :, 0] - moments[:, :, 1]], axis=2).astype(np.float32)

    def outcome(self, scores: bool) -> Outcome:
        return Cases.given(self.null.outcome, self._risks if self.adjusted or scores else None, scores)

    def drawn(self, rng: Generator) -> Models:
        cases = (rng.random(len(self._risks)) < self._risks).astype(np.uint8)
        return replace(self, null=self.null._replace(outcome=cases))

    def plain_test(self, sets: Array, tables: Array) -> Array:
        return deviance_test(tables, self.shape, self._excess)

    def _scored(self, statistics: Array, df: Array, sizes: Array) -> Array:
        out, excess = np.zeros(len(sizes), TEST), self._excess[sizes.astype(int)].sum(axis=1)
        out["stat"], out["df"] = statistics, df
        out["score"] = neg_log_ps(statistics / self.inflation, out["df"], excess)
        return out

    def _score_test(self, sets: Array) -> tuple[Squares, Tables]:
        scatter, tables = self._refitter.summarise(self.cells(sets), len(self.shape.levels))
        return squares(scatter, self.shape.terms, self.shape.df), tables

    def forecast(self, sets: Array) -> Array:
        """The score test, times the factor by which the likelihood ratio differs from it in the table."""
        fits, tables = self._score_test(sets)
        factors = (tables.fit(self.shape.lower)[0] + 0.1) / (tables.score(self.shape) + 0.1)
        return self._scored(fits.explained * factors, fits.df, tables.sizes)["score"]

    def quick_test(self, sets: Array) -> Array:
        fits, tables = self._score_test(sets)
        return self._scored(fits.explained, fits.df, tables.sizes)

    def test(self, sets: Array) -> Array:
        if self.adjusted:
            return self._checked(
                sets, self._scored(*self._refitter.likelihood_ratios(self.cells(sets), self.shape))
            )
        moments = self.moments(sets)
        plain = self.plain_test(sets, self.tables(moments))
        return plain if self.inflation == 1 else self._scored(plain["stat"], plain["df"], moments[:, :, 0])

    def _last_effects(self, sets: Array, terms: Array) -> Array:
        return self._refitter.last_effects(self.cells(sets), terms)


def _neg_log_f_tail(f: Array, df: Array, df_left: Array) -> Array:
    """Past the range of floats, from the first term of the incomplete beta function's series."""
    x, a, b = df_left / (df_left + df * f), df_left / 2, df / 2
    far = a * np.log(x) + (b - 1) * np.log1p(-x) - np.log(a) - betaln(a, b)
    return -np.where((tail := fdtrc(df, df_left, f)) < 1e-300, far, np.log(tail)) + 0.0


class Linear(Models):
    @cached_property
    def least_squares(self) -> LeastSquares:
        weights = np.ones(len(self.null.outcome)) if self.null.weights is None else self.null.weights
        return LeastSquares(self.null.fixed, weights * self.null.outcome, weights, np.ones((1, len(weights))))

    @cached_property
    def _unadjusted(self) -> Linear:
        return Linear(self.factors, NullModel(self.null.outcome, True, self.null.confounders[:0]), self.order)

    def given(self, columns: Array) -> Models:
        """What they explain may be why the variance was uneven, so the weights are tempered to fit."""
        wider = super().given(columns)
        if (weights := self.null.weights) is None:
            return wider
        left = wider.least_squares.studentised / weights**0.5
        weights = (
            weights_with_ties(1 / weights[None], left)
            if self.saddlepoint
            else weights_for(np.log(weights)[None], left)
        )
        return replace(wider, null=wider.null._replace(weights=weights))

    def _exchangeable(self) -> tuple[Array, Array]:
        residuals = self.least_squares.residuals
        return residuals, np.ones(len(residuals)) if self.null.weights is None else self.null.weights

    def tables(self, moments: Array) -> Array:
        n, total, second = moments.sum(axis=1).T[:, :, None]
        mean = total / np.maximum(n, 1)
        sd = np.sqrt(np.maximum(second / np.maximum(n, 1) - mean**2, 1e-12))
        sums = (moments[:, :, 1] - mean * moments[:, :, 0]) / sd
        return np.stack([sums, moments[:, :, 0]], axis=2).astype(np.float32)

    def outcome(self, scores: bool) -> Outcome:
        return Quantity(self.least_squares.residuals if scores else self.null.outcome, self.saddlepoint)

    def drawn(self, rng: Generator) -> Models:
        values = rng.permutation(self.least_squares.residuals) * (
            1 if self.null.weights is None else self.null.weights**-0.5
        )
        return replace(self, null=self.null._replace(outcome=values))

    def plain_test(self, sets: Array, tables: Array) -> Array:
        return self._unadjusted.test(sets)

    def _fits(self, sets: Array, terms: Array, n_tested: int) -> tuple[Squares, Array]:
        """With the degrees of freedom that are left."""
        scatter, (sizes,) = self.least_squares.scatter(self.cells(sets), terms.shape[1])
        fits = squares(scatter, terms, n_tested)
        return fits, sizes.sum(axis=1) - fits.rank

    def test(self, sets: Array) -> Array:
        fits, freedom = self._fits(sets, self.shape.terms, self.shape.df)
        df, df_left = (np.where(each > 0, each, np.nan) for each in (fits.df, freedom))
        out = np.zeros(len(sets), TEST)
        with np.errstate(divide="ignore", invalid="ignore"):
            f = fits.explained / df / (np.maximum(fits.left, 1e-12) / df_left)
            out["score"] = _neg_log_f_tail(f / self.inflation, df, df_left)
        out["stat"], out["df"] = np.nan_to_num(f), fits.df
        return self._checked(sets, out)

    def _last_effects(self, sets: Array, terms: Array) -> Array:
        fits, freedom = self._fits(sets, terms, 1)
        errors = np.sqrt(fits.left / np.maximum(freedom, 1)) / np.where(fits.df, fits.pivot, np.nan)
        return np.column_stack([fits.beta, errors])


def models_for(factors: Factors, null: NullModel, order: int, saddlepoint: bool = False) -> Models:
    return (Linear if null.gaussian else Logistic)(factors, null, order, saddlepoint)
