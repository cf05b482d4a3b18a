"""Exact results for chosen sets of one order, given as [set, member], with the adjustment in every model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
from numpy.random import Generator
from scipy.special import betaln, fdtrc

from gwasel.core.arrays import Array
from gwasel.core.jit import kernel
from gwasel.null.flaws import weights_for
from gwasel.null.model import NullModel
from gwasel.synergy import refit
from gwasel.synergy.chisquare import excess_deviances, neg_log_ps
from gwasel.synergy.layout import Layout
from gwasel.synergy.linear import LeastSquares
from gwasel.synergy.outcome import Cases, Outcome, Quantity
from gwasel.synergy.planes import Factors
from gwasel.synergy.rosters import assign_cells
from gwasel.synergy.statistics import TEST, deviance_test, score_test


@kernel
def _tabulate(levels: Array, sets: Array, n_levels: int, values: Array, cells: Array, out: Array) -> None:
    for index in range(len(sets)):
        assign_cells(levels, sets[index], n_levels, cells)
        sums = out[index]
        for i in range(len(cells)):
            cell, value = np.uint64(cells[i]), values[i]
            sums[cell, 0], sums[cell, 1], sums[cell, 2] = (
                sums[cell, 0] + 1,
                sums[cell, 1] + value,
                sums[cell, 2] + value * value,
            )


@dataclass(frozen=True)
class Models(ABC):
    factors: Factors
    null: NullModel
    order: int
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
        return max((1 << 21) // (len(self.null.outcome) * (1 + 3 * self.adjusted)), 8)

    def given(self, columns: Array) -> "Models":
        return replace(self, null=self.null.given(columns))

    @property
    @abstractmethod
    def least_squares(self) -> LeastSquares: ...

    def _fits(self, sets: Array) -> Array:
        shape = self.shape
        return self.least_squares.fit(*self.factors.of_sets(sets), shape.n_levels, shape.terms, shape.n_lower)

    def moments(self, sets: Array) -> Array:
        """[set, cell] -> its samples, and the sums of their outcomes and of those squared."""
        values, shape = self.null.outcome.astype(np.float64), self.shape
        out = np.zeros((len(sets), len(shape.levels) + 1, 3))
        _tabulate(*self.factors.of_sets(sets), shape.n_levels, values, np.empty(len(values), np.uint8), out)
        return out[:, :-1]

    @abstractmethod
    def tables(self, moments: Array) -> Array:
        """[set, cell, channel], as `measures` takes them."""

    @abstractmethod
    def outcome(self, scores: bool) -> Outcome:
        """For the screen: what the adjustment leaves, if it is to find `scores`."""

    @abstractmethod
    def drawn(self, rng: Generator) -> "Models":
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
    def _adjustment(self) -> refit.Adjustment:
        return refit.adjustment_of(self.null)

    @cached_property
    def _risks(self) -> Array:
        return self.null.fit(0.0).means.clip(0, 1)

    @cached_property
    def _excess(self) -> Array:
        return excess_deviances(self.shape.order, self.null.outcome)

    @cached_property
    def least_squares(self) -> LeastSquares:
        fit = self.null.fit()
        return LeastSquares(self.null.fixed, fit.pulls, fit.weights)

    def tables(self, moments: Array) -> Array:
        return np.stack([moments[:, :, 1], moments[:, :, 0] - moments[:, :, 1]], axis=2).astype(np.float32)

    def outcome(self, scores: bool) -> Outcome:
        return Cases.given(self.null.outcome, self._risks if self.adjusted or scores else None, scores)

    def drawn(self, rng: Generator) -> Models:
        cases = (rng.random(len(self._risks)) < self._risks).astype(np.uint8)
        return replace(self, null=self.null._replace(outcome=cases))

    def plain_test(self, sets: Array, tables: Array) -> Array:
        return deviance_test(tables, self.shape, self._excess)

    def _scored(self, statistics: Array, df: Array, sets: Array) -> Array:
        out, excess = np.zeros(len(sets), TEST), np.zeros(len(sets))
        if self.shape.order > 2:
            excess = self._excess[self.moments(sets)[:, :, 0].astype(int)].sum(axis=1)
        out["stat"], out["df"] = statistics, df
        out["score"] = neg_log_ps(statistics / self.inflation, out["df"], excess)
        return out

    def forecast(self, sets: Array) -> Array:
        """The score test, plus what the likelihood ratio adds to it in the plain table's sparse cells."""
        fits = self._fits(sets)
        moments = self.moments(sets)
        share = self.null.outcome.mean()
        sums = np.stack(
            [moments[:, :, 1] - share * moments[:, :, 0], share * (1 - share) * moments[:, :, 0]], 2
        )
        added = (
            self.plain_test(sets, self.tables(moments))["stat"]
            - score_test(sums.astype(np.float32), self.shape, 0.0)["stat"]
        )
        return self._scored(fits["explained"] + added.clip(0), fits["df"], sets)["score"]

    def quick_test(self, sets: Array) -> Array:
        fits = self._fits(sets)
        return self._scored(fits["explained"], fits["df"], sets)

    def test(self, sets: Array) -> Array:
        if self.adjusted:
            return self._scored(
                *refit.likelihood_ratios(*self.factors.of_sets(sets), self.shape, self._adjustment), sets
            )
        plain = self.plain_test(sets, self.tables(self.moments(sets)))
        return plain if self.inflation == 1 else self._scored(plain["stat"], plain["df"], sets)

    def _last_effects(self, sets: Array, terms: Array) -> Array:
        return refit.last_effects(*self.factors.of_sets(sets), self.shape, terms, self._adjustment)


def _neg_log_f_tail(f: Array, df: Array, df_left: Array) -> Array:
    """Past the range of floats, from the first term of the incomplete beta function's series."""
    x, a, b = df_left / (df_left + df * f), df_left / 2, df / 2
    far = a * np.log(x) + (b - 1) * np.log1p(-x) - np.log(a) - betaln(a, b)
    return -np.where((tail := fdtrc(df, df_left, f)) < 1e-300, far, np.log(tail)) + 0.0


class Linear(Models):
    @cached_property
    def least_squares(self) -> LeastSquares:
        weights = np.ones(len(self.null.outcome)) if self.null.weights is None else self.null.weights
        return LeastSquares(self.null.fixed, weights * self.null.outcome, weights)

    @cached_property
    def _unadjusted(self) -> "Linear":
        return Linear(self.factors, NullModel(self.null.outcome, True, self.null.confounders[:0]), self.order)

    def given(self, columns: Array) -> Models:
        """What they explain may be why the variance was uneven, so the weights are tempered to fit."""
        wider = super().given(columns)
        if (weights := self.null.weights) is None:
            return wider
        weights = weights_for(np.log(weights)[None], wider.least_squares.residuals / weights**0.5)
        return replace(wider, null=wider.null._replace(weights=weights))

    def tables(self, moments: Array) -> Array:
        n, total, squares = moments.sum(axis=1).T[:, :, None]
        mean = total / np.maximum(n, 1)
        sd = np.sqrt(np.maximum(squares / np.maximum(n, 1) - mean**2, 1e-12))
        sums = (moments[:, :, 1] - mean * moments[:, :, 0]) / sd
        return np.stack([sums, moments[:, :, 0]], axis=2).astype(np.float32)

    def outcome(self, scores: bool) -> Outcome:
        return Quantity(self.least_squares.residuals if scores else self.null.outcome)

    def drawn(self, rng: Generator) -> Models:
        values = rng.permutation(self.least_squares.residuals) * (
            1 if self.null.weights is None else self.null.weights**-0.5
        )
        return replace(self, null=self.null._replace(outcome=values))

    def plain_test(self, sets: Array, tables: Array) -> Array:
        return self._unadjusted.test(sets)

    def test(self, sets: Array) -> Array:
        fits, out = self._fits(sets), np.zeros(len(sets), TEST)
        df, df_left = (np.where(fits[name] > 0, fits[name], np.nan) for name in ("df", "df_left"))
        with np.errstate(divide="ignore", invalid="ignore"):
            f = fits["explained"] / df / (np.maximum(fits["left"], 1e-12) / df_left)
            out["score"] = _neg_log_f_tail(f / self.inflation, df, df_left)
        out["stat"], out["df"] = np.nan_to_num(f), fits["df"]
        return out

    def _last_effects(self, sets: Array, terms: Array) -> Array:
        fits = self.least_squares.fit(*self.factors.of_sets(sets), self.shape.n_levels, terms, len(terms) - 1)
        errors = np.sqrt(fits["left"] / np.maximum(fits["df_left"], 1)) / np.where(
            fits["df"], fits["pivot"], np.nan
        )
        return np.column_stack([fits["beta"], errors])


def models_for(factors: Factors, null: NullModel, order: int) -> Models:
    return (Linear if null.gaussian else Logistic)(factors, null, order)
