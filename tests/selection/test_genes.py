"""Many narrow indicators."""

from functools import cache

import numpy as np
import pytest
from scipy.special import logit, logsumexp
from scipy.stats import norm

import gwasel
from gwasel.selection.model import prior
from tests.helpers import binary, cli, column, linked_genotypes, write_table
from tests.reference.posterior import enumerate_posterior
from tests.selection.test_enumeration import LN10, study

GENES = [[0, 1, 2, 3], [2, 3, 4, 5, 6]]


@cache
def overlapping(spread, annot_prior="select"):
    x, y, z, _ = study(4, 400, 8)
    w = np.array([np.isin(np.arange(8), gene) for gene in GENES], float).T
    return x, y, z, w, enumerate_posterior(x, y, z, w * spread, regions=GENES, select=annot_prior == "select")


@pytest.fixture
def all_sparse(monkeypatch):
    monkeypatch.setattr(prior, "_SPARSE_FROM", 0)
    monkeypatch.setattr(prior, "_SPARSE_SHARE", 1)


def gene_table(genes):
    pairs = [(f"V{j + 1}", f"G{number}") for number, gene in enumerate(genes) for j in gene]
    return write_table("genes", {"ID": [pair[0] for pair in pairs], "GENE": [pair[1] for pair in pairs]})


@pytest.mark.parametrize(
    ("sampler", "spread"), [("informed", 1), ("informed", 0.4), ("informed", 2), ("single-flip", 0.4)]
)
@pytest.mark.parametrize("annot_prior", ["select", "normal"])
def test_overlapping_genes_against_enumeration(annot_prior, sampler, spread, all_sparse):
    x, y, z, _, truth = overlapping(spread, annot_prior)
    result = gwasel.ibmu(
        x, pheno=y, covar=z, regions=gene_table(GENES), annot_regions=True, annot_sd=spread,
        annot_prior=annot_prior, sampler=sampler, seed=3,
        tolerance=0.004 if spread == 2 else 0.002 if (sampler, spread) == ("informed", 0.4) else 0.003,
    )  # fmt: skip
    assert np.abs(column(result.variants, "PIP") - truth.pip).max() < 0.012
    assert np.allclose(column(result.variants, "PRIOR"), truth.prior, rtol=0.15)
    assert np.allclose(column(result.regions, "PRIOR"), truth.region_prior, atol=0.05)
    assert np.allclose(column(result.alpha, "MEAN"), truth.alpha * [1, spread, spread], atol=0.06 * spread)
    assert result.manifest["results"]["log10_global_bf"] == pytest.approx(truth.log10_global_bf, abs=0.12)


@pytest.mark.parametrize("sampler", ["enumerate", "informed", "single-flip"])
def test_the_prior_sd_of_dense_annotations(sampler):
    x, y, z, w, truth = overlapping(0.4)
    result = gwasel.ibmu(x, pheno=y, covar=z, annot=w, annot_sd=0.4, sampler=sampler, tolerance=0.004, seed=1)
    assert np.abs(column(result.variants, "PIP") - truth.pip).max() < 0.012
    assert np.allclose(column(result.alpha, "MEAN"), truth.alpha * [1, 0.4, 0.4], atol=0.04)


def test_genes_and_other_annotations_are_separate_families():
    x, y, _, w = study(4, 60, 8, effect=0)
    genes = gene_table([[j] for j in range(7)])
    options = {"annot": w, "regions": genes, "annot_regions": True, "prior_sd": 1e-5, "tolerance": 0.005}
    result = gwasel.ibmu(x, pheno=y, seed=1, **options)  # effects so small that the posterior is the prior
    assert np.allclose(column(result.alpha, "PIP"), [1, 1 / 2, *[1 / 8] * 7], atol=0.025)


def test_small_priors_and_odds_hold_the_rare_large_coefficients():
    """Nearly all of a gene's mean prior comes from coefficients that few draws ever show."""
    rng, p, width = np.random.default_rng(1), 4000, 20
    x = linked_genotypes(rng, 300, p, linkage=0)
    y = binary(rng, 2.5 * (x[:, 0] - x[:, 0].mean()))
    genes = np.arange(p).reshape(-1, width)
    options = {"pheno": y, "baseline": "fixed", "prior_sd": 3.2, "seed": 1}
    result = gwasel.ibmu(x, regions=gene_table(genes), annot_regions=True, annot_prior="normal", **options)
    plain = gwasel.bmu(x, **options)

    alpha = np.linspace(-8, 8, 2001)
    inside, outside = (f(norm.ppf(1 - 2 ** (-1 / p)) + alpha) for f in (norm.logcdf, norm.logsf))

    def log_prior(members):
        return logsumexp(norm.logpdf(alpha) + members * inside + (width - members) * outside)

    quiet = genes[column(result.regions, "PIP") < 0.01].ravel()
    assert len(quiet) > p / 2
    odds = logit(column(result.variants, "PIP"))[quiet] - column(plain.variants, "LOG10_BF")[quiet] * LN10
    assert np.median(np.abs(odds - log_prior(1) + log_prior(0))) < 0.25
    mean = logsumexp(norm.logpdf(alpha) + inside + width * outside) - log_prior(0)
    assert np.median(np.abs(np.log(column(result.variants, "PRIOR")[quiet]) - mean)) < 0.25


def test_annotations_that_would_overwhelm_the_data_draw_advice(small):
    columns = {f"a{number}": small.rng.standard_normal(6) for number in range(16)}
    options = ["--bfile", "small", "--annot", write_table("annot", {"ID": small.ids} | columns), "--dry-run"]
    assert "--annot-sd" not in cli("ibmu", *options)
    options += ["--annot-prior", "normal"]
    assert "--annot-sd 0.1." in " ".join(cli("ibmu", *options).split())
    assert "--annot-sd" not in cli("ibmu", *options, "--annot-sd", 0.1)
