"""The posterior of docs/selection.md, by listing every model and integrating the prior on a grid."""

from itertools import product
from types import SimpleNamespace

import numpy as np
from scipy.special import logsumexp
from scipy.stats import norm

from tests.reference.regression import logistic


def default_scales(y, fixed, quantitative, variance=0.375):
    flat = np.array([0] + [1 / 25] * (fixed.shape[1] - 1))
    information = len(y) if quantitative else logistic(fixed, y, 1.0, flat)[2][0, 0]
    scales = [min(4 / np.sqrt(variance * information), 0.8)]
    while scales[-1] < 3.2:
        scales.append(2 * scales[-1])
    return scales


def log_evidence(y, fixed, columns, sd, aic, quantitative):
    """Also returns the modes and variances of the columns' coefficients."""
    design, (n, k) = np.column_stack([fixed, columns]), columns.shape
    precision = np.array([0] + [1 / 25] * (fixed.shape[1] - 1) + [sd**-2] * k) * (not aic)
    if quantitative:  # whose covariates have a flat prior, and so each take a degree of freedom
        precision[: fixed.shape[1]], freedom = 0, n - fixed.shape[1]
        curvature = design.T @ design + np.diag(precision)
        mode = np.linalg.lstsq(curvature, design.T @ y, rcond=None)[0]
        squares = y @ y - mode @ design.T @ y
        value, dispersion = -(n if aic else freedom) / 2 * np.log(squares), squares / (freedom - 2)
    else:
        (value, mode, curvature), dispersion = logistic(design, y, 1.0, precision), 1
    value -= k if aic else k * np.log(sd) + np.linalg.slogdet(curvature)[1] / 2
    return (value, mode[fixed.shape[1] :], np.diag(np.linalg.pinv(curvature))[fixed.shape[1] :] * dispersion)


def enumerate_posterior(
    x, y, z=None, w=None, aic=False, learned=True, codings=("additive",), indices=None, regions=(),
    quantitative=False, scales=None, max_size=99, select=True,
):  # fmt: skip
    """`x` is [sample, variant] with no gaps; `indices` are lists of variants that are summed."""
    n, p = x.shape
    fixed = np.ones((n, 1)) if z is None else np.column_stack([np.ones(n), (z - z.mean(0)) / z.std(0)])
    minor = np.where(x.mean(0) > 1, 2 - x, x)
    coded = {
        "additive": x if codings == ("additive",) else minor,
        "dominant": minor >= 1,
        "recessive": minor == 2,
    }
    models = np.array(
        [m for m in product(range(len(codings) + 1), repeat=p) if np.count_nonzero(m) <= max_size]
    )
    variance = 0.375 if (x % 1 == 0).all() else np.median(x.var(0))
    scales = (1.0,) if aic else scales or default_scales(y, fixed, quantitative, variance)
    evidence, (beta, second) = np.zeros(len(models)), np.zeros((2, len(models), p))
    for row, model in enumerate(models):
        if indices is None:
            columns = [coded[codings[code - 1]][:, j] for j, code in enumerate(model) if code]
        else:
            columns = [minor[:, members] @ model[members] for members in indices if model[members].any()]
        columns = np.array(columns, float).reshape(len(columns), n).T
        values, modes, variances = map(
            np.array,
            zip(*(log_evidence(y, fixed, columns, sd, aic, quantitative) for sd in scales), strict=True),
        )
        evidence[row], weights = logsumexp(values), np.exp(values - logsumexp(values))
        if indices is None:
            beta[row, model > 0], second[row, model > 0] = weights @ modes, weights @ (variances + modes**2)

    effects = np.column_stack([np.ones((p, int(learned))), np.empty((p, 0)) if w is None else w])
    axis = np.linspace(-6, 6, (1, 241, 61, 25)[effects.shape[1]])
    nodes = np.array(list(product(axis, repeat=effects.shape[1])))
    n_alphas = effects.shape[1] - learned
    selected = np.array([1.0] * learned + [1 / (n_alphas + 1) if select else 1.0] * n_alphas)
    slab = selected * norm.pdf(nodes) / norm.pdf(axis).sum()
    either = slab + (1 - selected) * (np.abs(nodes) < 1e-9)
    node_weights = np.log(either).sum(1)
    predictor, included = norm.ppf(1 - 2 ** (-1 / p)) + nodes @ effects.T, models > 0
    prior = (
        included @ (norm.logcdf(predictor) - np.log(len(codings))).T
        + ~included @ norm.logsf(predictor).T
        + node_weights
    )
    joint = prior + evidence[:, None]
    joint -= logsumexp(joint)
    by_model, by_node = logsumexp(joint, 1), np.exp(logsumexp(joint, 0))

    def log_odds(event):
        return logsumexp(by_model[event]) - logsumexp(by_model[~event])

    chances, occupied = np.exp(by_model), included.any(1)
    given = np.array([np.exp(np.where(c, by_model - logsumexp(by_model[c]), -np.inf)) for c in included.T]).T
    mean = (given * beta).sum(0)
    return SimpleNamespace(
        pip=chances @ included,
        log_odds=np.array([log_odds(column) for column in included.T]),
        prior=by_node @ norm.cdf(predictor),
        alpha=by_node @ nodes,
        alpha_pip=by_node @ (slab / either),
        beta=mean,
        beta_sd=np.sqrt((given * second).sum(0) - mean**2),
        shares=np.array([(given * (models == code + 1)).sum(0) for code in range(len(codings))]).T,
        region_log_odds=np.array([log_odds(included[:, members].any(1)) for members in regions]),
        region_prior=np.array(
            [by_node @ (1 - norm.sf(predictor)[:, members].prod(1)) for members in regions]
        ),
        log10_global_bf=(log_odds(occupied) - logsumexp(prior[occupied]) + logsumexp(prior[~occupied]))
        / np.log(10),
        included=included,
        chances=chances,
        evidence=evidence,
    )
