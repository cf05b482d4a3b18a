"""The linear mixed model, with dense matrices and no shortcuts."""

import numpy as np
from scipy.optimize import minimize_scalar


def standardised(x):
    return (x - x.mean(0)) / np.sqrt(np.maximum(x.var(0), 0.02))


def projector(x, fixed, ratio, residual=1.0):
    """V⁻¹ with the fixed columns integrated out, and minus half the log determinant that goes with it."""
    a = standardised(x)
    variance = residual * (np.eye(len(x)) + ratio * a @ a.T)
    inverse = np.linalg.inv(variance)
    among = fixed.T @ inverse @ fixed
    value = -(np.linalg.slogdet(variance)[1] + np.linalg.slogdet(among)[1]) / 2
    return inverse - inverse @ fixed @ np.linalg.solve(among, fixed.T @ inverse), value


def reml(x, fixed, y):
    """The ratio of each variant's variance to the residual's."""

    def loss(log_ratio):
        p, value = projector(x, fixed, np.exp(log_ratio))
        return (len(y) - fixed.shape[1]) * np.log(y @ p @ y) / 2 - value

    return np.exp(minimize_scalar(loss, bounds=(-14, 0), options={"xatol": 1e-3}).x)


def posterior(x, y, p, prior_variance, chance):
    """PIPs and mean effects of a few columns, each in the model with the given chance."""
    models = (np.arange(2 ** x.shape[1])[:, None] >> np.arange(x.shape[1]) & 1).astype(bool)
    weights, effects = np.zeros(len(models)), np.zeros(models.shape)
    for number, model in enumerate(models):
        curvature = x[:, model].T @ p @ x[:, model] + np.eye(model.sum()) / prior_variance
        effects[number, model] = np.linalg.solve(curvature, scores := x[:, model].T @ p @ y)
        weights[number] = (
            scores @ effects[number, model] - np.linalg.slogdet(curvature * prior_variance)[1]
        ) / 2
    weights += models.sum(1) * np.log(chance / (1 - chance))
    weights = np.exp(weights - weights.max())
    return weights @ models / weights.sum(), weights @ effects / weights.sum()
