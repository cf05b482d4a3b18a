"""Several blocks that share a residual, against an enumeration of all their models together."""

from functools import cache
from itertools import product

import numpy as np
import pytest
from scipy.special import logit, logsumexp
from scipy.stats import norm

import gwasel
from gwasel.selection.build import people
from tests.helpers import binary, column, linked_genotypes, write_fileset, write_table
from tests.reference.regression import logistic

SCALES, LN10 = (0.3, 0.9), np.log(10)
MODELS = np.array(list(product([False, True], repeat=8)))


@pytest.fixture(autouse=True)
def short_blocks(monkeypatch):
    monkeypatch.setattr(people, "LONGEST", 4)


@cache
def solved(quantitative, effect):
    """Two chromosomes of four variants, in LD across their ends.

    Returns the data and each model's log chance.
    """
    rng = np.random.default_rng(2)
    x = linked_genotypes(rng, 800, 8, linkage=0.8)
    predictor = effect * x[:, 1] - 0.25 * x[:, 5]
    y = predictor + 1.8 * rng.standard_normal(800) if quantitative else binary(rng, predictor)
    centred, left, evidence = x - x.mean(0), y - y.mean(), []
    for model, scales in product(MODELS, product(SCALES, repeat=2)):
        precision = np.repeat(scales, 4)[model] ** -2.0
        if quantitative:
            curvature, scores = (
                centred[:, model].T @ centred[:, model] + np.diag(precision),
                left @ centred[:, model],
            )
            value = -799 / 2 * np.log(left @ left - scores @ np.linalg.solve(curvature, scores))
        else:
            value, _, curvature = logistic(
                np.column_stack([np.ones(800), x[:, model]]), y, 1.0, np.append(0, precision)
            )
        evidence.append(value + np.log(precision).sum() / 2 - np.linalg.slogdet(curvature)[1] / 2)
    nodes, sizes = np.linspace(-7, 7, 281), MODELS.sum(1)[:, None]
    level = norm.ppf(1 - 2 ** (-1 / 8)) + nodes
    prior = logsumexp(sizes * norm.logcdf(level) + (8 - sizes) * norm.logsf(level) - nodes**2 / 2, 1)
    return x, y, prior + logsumexp(np.reshape(evidence, (-1, 4)), 1)


def odds(joint, event):
    return logsumexp(joint[event]) - logsumexp(joint[~event])


def run(x, y, **options):
    write_fileset("f", x, y, chromosomes=["1"] * 4 + ["2"] * 4)
    result = gwasel.bmu("f", sampler="informed", prior_sd=SCALES, seed=1, **options)
    assert result.converged and result.manifest["diagnostics"]["blocks"] == 2
    return result


@pytest.mark.parametrize("kind", ["quantitative", "fixed weights", "exact fits"])
def test_pips_are_within_their_errors(kind, monkeypatch):
    x, y, joint = solved(kind == "quantitative", 0.3)
    if kind == "exact fits":
        monkeypatch.setattr(people, "WIDEST_ERROR", 0)
        monkeypatch.setattr(people, "MOST_JOINED", 0)
    variants = run(x, y, tolerance=0.01 if kind == "exact fits" else 0.004).variants
    errors = np.abs(column(variants, "PIP") - np.exp(joint - logsumexp(joint)) @ MODELS)
    assert (errors < 3.5 * column(variants, "PIP_SE") + (0.006 if kind == "fixed weights" else 0.001)).all()


@pytest.mark.parametrize("quantitative", [False, True])
def test_a_certain_variant_and_a_region_across_a_blocks_end(quantitative):
    x, y, joint = solved(quantitative, 0.9 if quantitative else 1.3)
    write_table("regions", {"ID": ["rs5", "rs6", "rs2", "rs3", "rs4"], "GENE": ["A"] * 5})
    result = run(x, y, regions="regions")
    found = column(result.variants, "LOG10_BF")[1] + logit(column(result.variants, "PRIOR")[1]) / LN10
    assert odds(joint, MODELS[:, 1]) > 7 and found == pytest.approx(
        odds(joint, MODELS[:, 1]) / LN10, abs=0.15
    )
    region = column(result.regions, "LOG10_BF")[0] + logit(column(result.regions, "PRIOR")[0]) / LN10
    assert region == pytest.approx(odds(joint, MODELS[:, 1:6].any(1)) / LN10, rel=0.1)
