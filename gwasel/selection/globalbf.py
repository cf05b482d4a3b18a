"""The chance of the empty model where no chain ever visits it."""

import numpy as np
from scipy.special import gammaln

from gwasel.core.arrays import Array, log_sum
from gwasel.selection.draws import Draws
from gwasel.selection.target import Target


def _log_model_density(draws: Draws, clusters: Array, chances: Array, n_codings: int) -> Array:
    """A density close to the posterior: a count for each cluster, then members by their chances."""
    n, terms = len(draws.heads), draws.models.members["term"]
    # Unlikely clusters share one count, since each alone is seen too seldom to estimate.
    mass = np.bincount(clusters, chances.sum(axis=1))
    labels = np.unique(np.where(mass[clusters] > 0.2, clusters, -1), return_inverse=True)[1]
    mass = np.bincount(labels, chances.sum(axis=1))
    of_member = labels[terms // n_codings]
    density = np.bincount(draws.models.owners, np.log(chances.ravel()[terms] / mass[of_member]), n)
    for label in np.unique(of_member):
        counts = np.bincount(draws.models.owners[of_member == label], minlength=n)
        density = density + np.log(np.bincount(counts)[counts] / n) + gammaln(counts + 1)
    return density


def _log_coefficient_ratio(draws: Draws) -> Array:
    """A normal density for the dense coefficients given the model's size, over their prior."""
    values = draws.dense.astype(np.float64)
    sizes = np.column_stack([np.ones(len(values)), np.log1p(draws.heads["size"])])
    left = values - sizes @ np.linalg.lstsq(sizes, values, rcond=None)[0]
    # A little too narrow, so that the ratio to the posterior stays bounded.
    spread = left.T @ left / len(left) * (1 - 0.5 / (values.shape[1] + 1)) + 1e-6 * np.eye(values.shape[1])
    distance = (left @ np.linalg.inv(spread) * left).sum(axis=1)
    return ((values**2).sum(axis=1) - distance - np.linalg.slogdet(spread)[1]) / 2


def log_marginal_likelihood(target: Target, draws: Draws, clusters: Array, chances: Array) -> float:
    """Gelfand and Dey's identity: 1 / Z is the posterior mean of any density over the joint."""
    heads, scales = draws.heads, draws.heads["scale"]
    density = _log_model_density(draws, clusters, chances, len(target.codings))
    density += _log_coefficient_ratio(draws) + np.log(np.bincount(scales)[scales] / len(heads))
    joint = heads["evidence"] + heads["prior"] - np.log(len(target.scales))
    return float(np.log(len(heads)) - log_sum(density - joint))
