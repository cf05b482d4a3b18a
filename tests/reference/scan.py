"""Every measure and the test of one set, straight from their definitions."""

from itertools import combinations, product

import numpy as np
from scipy.stats import binom, chi2

from tests.reference.regression import logistic


def levels_of(x, coding):
    """[sample, variant] with NaN for missing, counted from the major homozygote."""
    minor = np.where(np.nanmean(x, 0) > 1, 2 - x, x)
    return {"genotype": minor, "dominant": np.minimum(minor, 1), "recessive": np.floor(minor / 2)}[coding]


def entropy(*columns):
    shares = np.bincount(sum(3**k * column.astype(int) for k, column in enumerate(columns))) / len(columns[0])
    return -(shares[shares > 0] * np.log(shares[shares > 0])).sum()


def ratio(numerator, denominator):
    return numerator / denominator if denominator > 1e-12 else np.nan


def measures(levels, y, coding):
    z, m, h = [*levels.T, y], levels.shape[1] + 1, entropy
    synergy = sum(
        (-1) ** (m - size + 1) * h(*subset) for size in range(1, m + 1) for subset in combinations(z, size)
    )
    variances = levels.var(0) * (1 if coding == "genotype" else 4)
    values = {
        "synergy": synergy,
        "adjusted-synergy": synergy / (variances.prod() / 8) if variances.min() > 0 else np.nan,
        "watanabe": sum(map(h, z)) - h(*z),
        "han": h(*z) - sum(h(*z) - h(*rest) for rest in combinations(z, m - 1)),
    }
    if m == 3:
        a, b, _ = z
        values["schneidman"] = ratio(synergy, h(a, b) + h(y) - h(a, b, y))
        given = ratio(h(a, y) + h(b, y) - h(a, b, y) - h(y), max(h(a, y), h(b, y)) - h(y))
        values["ignac"] = given - ratio(h(a) + h(b) - h(a, b), max(h(a), h(b)))
    return values


def indicators(levels, degree):
    """One column for each combination of levels of every `degree` variants."""
    columns = [
        (levels[:, list(axes)] == values).all(1)
        for axes in combinations(range(levels.shape[1]), degree)
        for values in product(range(3), repeat=degree)
    ]
    return np.array([column for column in columns if column.any()], float).T


def expected_deviance(size, rate):
    k = np.arange(size + 1)
    deviance = 2 * (binom.logpmf(k, size, k / size) - binom.logpmf(k, size, rate))
    return binom.pmf(k, size, rate) @ deviance


def likelihood_ratio(levels, y, covariates=None, case_fraction=None):
    """STAT, DF and -log10 P."""
    order, trials = levels.shape[1], np.ones(len(y))
    cells, cell, sizes = np.unique(levels, axis=0, return_inverse=True, return_counts=True)
    if covariates is None:
        levels = cells
        y = np.bincount(cell.ravel(), y)
        trials = sizes
        covariates = np.empty((len(cells), 0))
    small, large = (
        np.column_stack([covariates, indicators(levels, degree)]) for degree in (order - 1, order)
    )
    df = np.linalg.matrix_rank(large) - np.linalg.matrix_rank(small)
    if not df:
        return 0.0, 0, np.nan
    statistic = max(2 * (logistic(large, y, trials)[0] - logistic(small, y, trials)[0]), 0)
    excess = sum(expected_deviance(size, case_fraction) - 1 for size in sizes) if order > 2 else 0
    return statistic, df, -chi2.logsf(statistic / max(1, 1 + excess / df), df) / np.log(10)


def brute_force(x, y, order, coding, covariates=None):
    """A dict of values for every set, by its IDs as an array's variants get them."""
    levels, found = levels_of(x, coding), {}
    for members in combinations(range(x.shape[1]), order):
        called = ~np.isnan(levels[:, members]).any(1)
        part = levels[called][:, members]
        stat, df, score = likelihood_ratio(
            part, y[called], None if covariates is None else covariates[called], y.mean()
        )
        found[tuple(f"V{j + 1}" for j in members)] = measures(part, y[called], coding) | {
            "test": score,
            "stat": stat,
            "df": df,
            "n": called.sum(),
        }
    return found
