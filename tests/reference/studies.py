"""The posterior of several studies, from the normal density of their z-scores under every model."""

from itertools import product

import numpy as np
from scipy.special import logsumexp


def patterns(rho, count):
    """The correlations of a member's effects."""
    return [(1 - rho) * np.eye(count) + rho, np.eye(count), *map(np.diag, np.eye(count))]


def log_density(z, ld, errors, covariances):
    """`z` and `errors` are [study, variant], with NaN for no z. `covariances` are by member."""
    count, p = z.shape
    noise, prior = np.zeros((2, count, p, count, p))
    noise[range(count), :, range(count)] = ld
    for variant, covariance in covariances.items():
        prior[:, variant, :, variant] = covariance / np.outer(errors[:, variant], errors[:, variant])
    noise, prior, seen = noise.reshape(z.size, -1), prior.reshape(z.size, -1), np.isfinite(z).ravel()
    total, z = (noise + noise @ prior @ noise)[np.ix_(seen, seen)], z.ravel()[seen]
    return -(z @ np.linalg.solve(total, z) + np.linalg.slogdet(total)[1]) / 2


def pips(z, ld, errors, scales, rho, shares):
    """Under a prior that gives the empty model one half."""
    count, p = z.shape
    kinds, odds = patterns(rho, count), 2 ** (1 / p) - 1
    models, logs = np.array(list(product(range(-1, len(kinds)), repeat=p))), []
    for model in models:
        members = np.flatnonzero(model >= 0)
        by_scale = [log_density(z, ld, errors, {j: s * s * kinds[model[j]] for j in members}) for s in scales]
        logs.append(logsumexp(by_scale) + np.log(odds * np.array(shares)[model[members]]).sum())
    return np.exp(logs - logsumexp(logs)) @ (models >= 0)
