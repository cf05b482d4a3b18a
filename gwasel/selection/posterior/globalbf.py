"""The chance of the empty model where no chain ever visits it."""

import numpy as np
from scipy.special import gammaln

from gwasel.core.arrays import Array, log_sum
from gwasel.selection.model.probit import log_prior_odds
from gwasel.selection.model.study import Study
from gwasel.selection.sampling.draws import Draws, ModelList

_MOST_VALUES = 1 << 23  # members times dense coefficients
_ENOUGH = 30  # draws, from which a coefficient's posterior can be estimated


def _log_frequencies(values: Array) -> Array:
    return np.log(np.bincount(values)[values] / len(values))


def _log_model_density(models: ModelList, clusters: Array, chances: Array) -> Array:
    """A density close to the posterior: a count for each cluster, then members by their chances."""
    n, terms = len(models), models.members["term"]
    # Unlikely clusters share one count, since each alone is seen too seldom to estimate.
    mass = np.bincount(clusters, chances.sum(axis=1))
    labels = np.unique(np.where(mass[clusters] > 0.2, clusters, -1), return_inverse=True)[1]
    mass = np.bincount(labels, chances.sum(axis=1))
    of_member = labels[terms // chances.shape[1]]
    density = np.bincount(models.owners, np.log(chances.ravel()[terms] / mass[of_member]), n)
    for counts in np.bincount(of_member * n + models.owners, minlength=len(mass) * n).reshape(-1, n):
        density = density + _log_frequencies(counts) + gammaln(counts + 1)
    return density


def _log_coefficient_ratio(study: Study, coefficients: Array, sizes: Array) -> Array:
    """A density for the coefficients, over their prior. Where draws show nothing else, it is the prior."""
    ratio, first = np.zeros(len(sizes)), study.prior.n_baselines
    guides = [np.ones(len(sizes)), np.log1p(sizes)]
    counts = np.count_nonzero(coefficients, axis=0)
    means = coefficients.mean(axis=0)
    is_learned = (counts >= _ENOUGH) & ((np.arange(len(means)) < study.prior.n_dense) | (np.abs(means) > 0.5))
    # Each is normal given the earlier ones, and the baselines come last.
    for axis in [*(first + np.flatnonzero(is_learned[first:])[: len(sizes) // _ENOUGH]), *range(first)]:
        values, chance = coefficients[:, axis], study.prior.chances[axis]
        on, given = values != 0, np.column_stack(guides)
        left = values - given @ np.linalg.lstsq(given[on], values[on], rcond=None)[0]
        variance = 0.9 * np.mean(left[on] ** 2) + 1e-6  # a little narrow, so that ratios stay bounded
        ratio += _log_frequencies(on * 1) - np.log(np.where(on, chance, 1 - chance + 1e-300))
        ratio += on * (values**2 - left**2 / variance - np.log(variance)) / 2
        guides.append(values)
    return ratio


def log_marginal_likelihood(study: Study, draws: Draws, clusters: Array, chances: Array) -> float:
    """Gelfand and Dey's identity: 1 / Z is the posterior mean of any density over the joint."""
    prior = study.prior
    values = draws.models.sizes[draws.complete].sum() * (prior.n_dense + 4)
    which = np.arange(0, len(draws.complete), 1 + values // _MOST_VALUES)
    models = draws.models.take(draws.complete[which])
    heads = draws.heads[draws.complete[which]]
    coefficients = draws.coefficients(which)
    groups = study.groups[models.members["term"]]
    predictors = (coefficients[:, : prior.n_dense][models.owners] * prior.effects[:, groups].T).sum(axis=1)
    member, gene = prior.by_group[groups].nonzero()
    lifts = np.bincount(member, coefficients[models.owners[member], prior.n_dense + gene], len(groups))
    odds = log_prior_odds(prior.baseline + predictors + prior.spread * lifts) - np.log(study.terms.each)
    joint = draws.empties[draws.complete[which]] + np.bincount(models.owners, odds, len(models))
    joint += heads["evidence"].sum(axis=1)
    density = _log_model_density(models, clusters, chances) + _log_coefficient_ratio(
        study, coefficients, models.sizes
    )
    for scales in heads["scale"].T[heads["size"].mean(axis=0) > 0.2]:
        density += _log_frequencies(scales) - np.log(study.slab.chances[scales])
    return float(np.log(len(models)) - log_sum(density - joint))
