"""Logistic models of chosen sets, with the adjustment in them.

A model starts from the fit of a table that stands in for it, which is close even where cells are sparse or
separated. Each of Newton's steps then takes one pass over the samples: it renews the cells' weights, and
keeps the covariates' scatter within cells. That is worked out again only for a set whose steps shrink slowly.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from gwasel.core.arrays import Array
from gwasel.core.elementary import exp_negative_single, log1p_unit_single, single, smaller
from gwasel.core.jit import summing_kernel
from gwasel.null.model import NullModel
from gwasel.synergy.exact.linear import LeastSquares, Scatter, squares
from gwasel.synergy.exact.statistics import fit_tables, score_test
from gwasel.synergy.layout import Layout

_CHUNK = 1024  # samples that stay in cache for all the sets
_TOLERANCE = 5e-5  # on Newton's decrement, half of which is then added to the log likelihood
_ROUNDING = 2e-3  # of a log likelihood in single precision, at most
# Separation leaves next to no curvature, and rounding in the gradient must not be divided by that.
_RIDGE_OF_FIXED, _RIDGE_OF_TERMS = 1e-6, 1e-4
_SLOW, _MOST_STEPS = 0.1, 200
_LEAST_RISK, _LEAST_FLATTENING = 1e-9, 0.3
_UNBOUNDED_SE = 100.0
# The null's scatter does for an effect's SE, to 1 in 1,000, if the covariates add little to that SE and the
# cells' effects have a small mean square.
_UNRELATED, _SMALL_EFFECTS = 0.995, 0.004


class Tables(NamedTuple):
    """By set and cell. A cell of mixed risks has less curvature than a binomial at their mean.

    Its stand-in is that binomial's log likelihood at `flattening` times the cell's effect, over `flattening`.
    """

    cases: Array
    sizes: Array
    risks: Array
    flattening: Array

    def fit(self, terms: Array) -> tuple[Array, Array]:
        """The deviance, and the coefficients."""
        counts = np.stack([self.cases, self.sizes - self.cases], axis=2).astype(np.float32)
        if len(terms) < terms.shape[1]:
            return fit_tables(counts, terms, np.stack([logit(self.risks), self.flattening], axis=2))
        shares = np.where(self.sizes > 0, self.cases / self.sizes.clip(1), self.risks)
        effects = (logit(shares.clip(_LEAST_RISK, 1 - _LEAST_RISK)) - logit(self.risks)) / self.flattening
        return np.zeros(len(counts)), (effects[:, None] @ np.linalg.inv(terms.astype(float)))[:, 0]

    def score(self, shape: Layout) -> Array:
        expected = self.sizes * self.risks
        sums = np.stack([self.cases - expected, self.flattening * expected * (1 - self.risks)], axis=2)
        return score_test(sums.astype(np.float32), shape, 0.0)["stat"]


class Samples(NamedTuple):
    design: Array  # [fixed column, sample]
    log_odds: Array  # under the adjustment alone
    cases: Array


@summing_kernel
def _evaluate(
    samples: Samples,
    cells: Array,
    slopes: Array,
    effects: Array,
    scratch: Array,
    totals: Array,
    by_cell: Array,
) -> None:
    """Add up `totals`, the gradient and then the log likelihood; and each cell's residuals and weights."""
    k, n_cells = len(samples.design), by_cell.shape[2]
    for start in range(0, cells.shape[1], _CHUNK):
        stop = smaller(start + _CHUNK, cells.shape[1])
        y, base = samples.cases[start:stop], samples.log_odds[start:stop]
        eta, residuals, weights = scratch[0], scratch[1], scratch[2]
        for index in range(len(cells)):
            own, effect = cells[index][start:stop], effects[index]
            for i in range(len(own)):
                eta[i] = base[i] + effect[own[i]]
            for j in range(k):
                x, slope = samples.design[j][start:stop], slopes[index, j]
                for i in range(len(own)):
                    eta[i] += slope * x[i]
            value = 0.0
            for i in range(len(own)):
                tail, called = exp_negative_single(abs(eta[i])), single(own[i] != np.uint8(n_cells))
                large, surprise = called / (single(1) + tail), (eta[i] > 0) != y[i]
                miss = large if surprise else large * tail
                residuals[i], weights[i] = miss if y[i] else -miss, large * large * tail
                value -= called * (log1p_unit_single(tail) + (abs(eta[i]) if surprise else single(0)))
            totals[index, k] += value
            for j in range(k):
                x, pull = samples.design[j][start:stop], single(0)
                for i in range(len(own)):
                    pull += residuals[i] * x[i]
                totals[index, j] += pull
            for cell in range(n_cells):
                pull = weight = single(0)
                for i in range(len(own)):
                    inside = single(own[i] == np.uint8(cell))
                    pull += inside * residuals[i]
                    weight += inside * weights[i]
                by_cell[0, index, cell] += pull
                by_cell[1, index, cell] += weight


class Modes(NamedTuple):
    """By set."""

    values: Array  # of the log likelihood; under separation, its supremum
    coefficients: Array  # of the fixed columns, as changes from the null's; then of the terms
    scatter: Scatter


class Refitter:
    """The scatter is about a fit with a weak prior, whose weights stay far enough from 0 to tell ranks."""

    def __init__(self, null: NullModel, risks: Array) -> None:
        fit, cases = null.fit(), null.outcome.astype(bool)
        others = np.array([cases, np.ones(len(cases)), risks])
        self.least_squares = LeastSquares(null.fixed, fit.pulls, fit.weights, others)
        log_odds = logit(risks.clip(1e-15, 1 - 1e-15)).astype(np.float32)
        self._samples = Samples(np.ascontiguousarray(self.least_squares.design), log_odds, cases)

    def summarise(self, cells: Array, n_cells: int) -> tuple[Scatter, Tables]:
        scatter, (cases, sizes, expected) = self.least_squares.scatter(cells, n_cells)
        risks = (expected / sizes.clip(1)).clip(_LEAST_RISK, 1 - _LEAST_RISK)
        flattening = scatter.weights / (sizes.clip(1) * risks * (1 - risks))
        return scatter, Tables(cases, sizes, risks, flattening.clip(_LEAST_FLATTENING, 1))

    def _split(self, coefficients: Array, terms: Array) -> tuple[Array, Array]:
        """The fixed columns' slopes; and each cell's effect, with one more for the uncalled."""
        slopes, own = np.split(coefficients, [len(self._samples.design)], axis=1)
        effects = (own[:, None] @ np.column_stack([terms, np.zeros(len(terms))]))[:, 0]
        return slopes.astype(np.float32), effects.astype(np.float32)

    def _pass(self, cells: Array, coefficients: Array, terms: Array) -> tuple[Array, Array, Array]:
        """The log likelihoods, their gradients, and the cells' weights."""
        totals = np.zeros((len(cells), len(self._samples.design) + 1))
        by_cell = np.zeros((2, len(cells), terms.shape[1]))
        scratch = np.empty((3, _CHUNK), np.float32)
        _evaluate(self._samples, cells, *self._split(coefficients, terms), scratch, totals, by_cell)
        return totals[:, -1], np.hstack([totals[:, :-1], (by_cell[0, :, None] @ terms.T)[:, 0]]), by_cell[1]

    def _renew(self, modes: Modes, index: int, cells: Array, terms: Array) -> None:
        """Work out one set's scatter under its own weights."""
        design, log_odds, _ = self._samples
        (slopes,), (effects,) = self._split(modes.coefficients[index : index + 1], terms)
        risks = expit(-np.abs(log_odds + slopes @ design + effects[cells]), dtype=float)
        roots = np.sqrt(risks * (1 - risks)) * (cells < terms.shape[1])
        rows, marks = design * roots, (cells == np.arange(terms.shape[1])[:, None]) * roots
        fresh = Scatter.of((marks @ roots)[None], (marks @ rows.T)[None], (rows @ rows.T)[None])
        modes.scatter.weights[index] = fresh.weights
        modes.scatter.means[index, :, :-1], modes.scatter.within[index, :-1, :-1] = fresh.means, fresh.within

    def _climb(self, cells: Array, scatter: Scatter, tables: Tables, terms: Array) -> Modes:
        """A step that loses is cut to a quarter. A small one ends the fit if its curvature is trusted."""
        count = len(cells)
        start = np.hstack([np.zeros((count, len(self._samples.design))), tables.fit(terms)[1]])
        modes = Modes(np.full(count, -np.inf), start, Scatter(*(part.copy() for part in scatter)))
        steps, decrements = np.zeros(start.shape), np.full(count, np.inf)
        is_open, is_slow = np.ones(count, bool), np.zeros(count, bool)
        ridges = np.repeat([_RIDGE_OF_FIXED, _RIDGE_OF_TERMS], [len(self._samples.design), len(terms)])
        for _ in range(_MOST_STEPS):
            if not len(sets := np.flatnonzero(is_open)):
                break
            values, gradients, weights = self._pass(cells[sets], modes.coefficients[sets], terms)
            rose = values >= modes.values[sets] - _ROUNDING
            steps[sets[~rose]] /= 4
            modes.coefficients[sets[~rose]] -= 3 * steps[sets[~rose]]
            sets, gradients = sets[rose], gradients[rose]
            modes.values[sets], modes.scatter.weights[sets] = values[rose], weights[rose]
            for index in sets[is_slow[sets]]:
                self._renew(modes, index, cells[index], terms)
            curvatures = Scatter(*(part[sets] for part in modes.scatter)).grams(terms)[:, :-1, :-1]
            steps[sets] = np.linalg.solve(curvatures + np.diag(ridges), gradients[:, :, None])[:, :, 0]
            latest = (steps[sets] * gradients).sum(axis=1)
            is_quick = latest < _SLOW * decrements[sets]
            is_open[sets] = (latest > _TOLERANCE) | ~(is_quick | is_slow[sets])
            decrements[sets], is_slow[sets] = latest, ~is_quick
            modes.coefficients[sets] += steps[sets]
        return modes._replace(values=modes.values + np.where(is_open, 0, decrements / 2))

    def likelihood_ratios(self, cells: Array, shape: Layout) -> tuple[Array, Array, Array]:
        """The statistics, their degrees of freedom, and the cells' sizes."""
        scatter, tables = self.summarise(cells, len(shape.levels))
        df = squares(scatter, shape.terms, shape.df).df
        lower, full = (self._climb(cells, scatter, tables, terms) for terms in (shape.lower, shape.terms))
        return 2 * (full.values - lower.values).clip(0) * (df > 0), df, tables.sizes

    def last_effects(self, cells: Array, terms: Array) -> Array:
        """[set] -> the last term's coefficient and its SE."""
        scatter, tables = self.summarise(cells, terms.shape[1])
        modes = self._climb(cells, scatter, tables, terms)
        modes.scatter.weights[:] = self._pass(cells, modes.coefficients, terms)[2]
        weights, means, within = modes.scatter
        alone = squares(Scatter(weights, means[:, :, -1:], within[:, -1:, -1:]), terms, 1).pivot
        is_related = squares(modes.scatter, terms, 1).pivot < _UNRELATED * alone
        effects = self._split(modes.coefficients, terms)[1][:, :-1]
        is_large = (weights * effects**2).sum(axis=1) > _SMALL_EFFECTS * weights.sum(axis=1)
        for index in np.flatnonzero((is_related | is_large) & (len(self._samples.design) > 1)).tolist():
            self._renew(modes, index, cells[index], terms)
        weights[weights < 10 * _RIDGE_OF_TERMS] = 0  # such cells are separated
        pivots = squares(modes.scatter, terms, 1).pivot
        pivots[pivots * _UNBOUNDED_SE <= 1] = np.nan
        return np.column_stack([modes.coefficients[:, -1] + 0 * pivots, 1 / pivots])
