"""Every sampler and every model against an independent enumeration."""

from functools import cache

import numpy as np
import pytest
from scipy.special import expit, logit, logsumexp

import gwasel
from gwasel.selection.model import prior
from tests.helpers import binary, column, linked_genotypes, write_table
from tests.reference.posterior import enumerate_posterior

SAMPLERS = ["enumerate", "informed", "single-flip"]
LN10 = np.log(10)


def study(seed, n, p, effect=0.55, quantitative=False):
    rng = np.random.default_rng(seed)
    x, z = linked_genotypes(rng, n, p, linkage=0.9), rng.standard_normal((n, 2))
    z[:, 1] += 0.3 * x[:, 0]
    predictor = effect * (x[:, 2] - 0.7 * x[:, -1]) + 0.4 * z.sum(1)
    y = 7 + 3 * (predictor + 2 * rng.standard_normal(n)) if quantitative else binary(rng, predictor)
    return x, y, z, (np.arange(p) % 3 == 2) * 1.0


@cache
def ten_variants(evidence, annot_prior="select"):
    x, y, z, w = study(1, 400, 10)
    return x, y, z, w, enumerate_posterior(x, y, z, w, aic=evidence == "aic", select=annot_prior == "select")


@pytest.mark.parametrize(
    ("evidence", "annot_prior"), [("laplace", "select"), ("laplace", "normal"), ("aic", "normal")]
)
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_ten_variants_with_confounders_and_an_annotation(sampler, evidence, annot_prior):
    x, y, z, w, truth = ten_variants(evidence, annot_prior)
    result = gwasel.ibmu(
        x,
        pheno=y,
        covar=z,
        annot=w,
        sampler=sampler,
        evidence=evidence,
        annot_prior=annot_prior,
        tolerance=0.003,
        seed=1,
    )
    variants, close = result.variants, 0.003 if sampler == "enumerate" else 0.03
    assert np.abs(column(variants, "PIP") - truth.pip).max() < (0.001 if sampler == "enumerate" else 0.01)
    assert np.allclose(column(variants, "PRIOR"), truth.prior, atol=close / 2)
    assert np.allclose(
        column(variants, "LOG10_BF"), (truth.log_odds - logit(truth.prior)) / LN10, atol=2 * close
    )
    assert np.allclose(
        column(variants, "LOG10_BF_BASE"), (truth.log_odds - logit(truth.prior.mean())) / LN10, atol=2 * close
    )
    assert np.allclose(column(variants, "BETA"), truth.beta, atol=close)
    assert np.allclose(column(variants, "BETA_SD"), truth.beta_sd, atol=close)
    assert np.allclose(column(result.alpha, "MEAN"), truth.alpha, atol=1.5 * close)
    assert np.allclose(column(result.alpha, "PIP"), truth.alpha_pip, atol=close)
    assert result.manifest["results"]["log10_global_bf"] == pytest.approx(
        truth.log10_global_bf, abs=4 * close
    )
    best = result.models.to_pylist()[0]
    assert best["PROB"] == pytest.approx(truth.chances.max(), abs=0.015)
    assert best["SIZE"] == truth.included[truth.chances.argmax()].sum()


REGIONS = [[0, 1, 2], [2, 3], [4]]
MODELS = {
    "fixed baseline": ({"baseline": "fixed"}, {"learned": False}),
    "one scale": ({"prior_sd": 0.3}, {"scales": (0.3,)}),
    "small models": ({"max_size": 2}, {"max_size": 2}),
    "dominant": ({"coding": "dominant"}, {"codings": ("dominant",)}),
    "recessive": ({"coding": "recessive"}, {"codings": ("recessive",)}),
    "any coding": (
        {"coding": "any", "prior_sd": [0.2, 0.8]},
        {"codings": ("additive", "dominant", "recessive"), "scales": (0.2, 0.8)},
    ),
    "an index for each region": ({"risk_index": True}, {"indices": [*REGIONS, [5]]}),
    "an index for each region, by AIC": (
        {"risk_index": True, "evidence": "aic"},
        {"indices": [*REGIONS, [5]], "aic": True},
    ),
    "one index": ({"risk_index": True, "regions": None}, {"indices": [list(range(6))]}),
    "quantitative": ({}, {"quantitative": True}),
    "quantitative, by AIC": ({"evidence": "aic"}, {"quantitative": True, "aic": True}),
    "dosages": ({}, {}),
}


@cache
def solved(name):
    x, y, z, _ = study(2, 350, 5 if name == "any coding" else 6, quantitative="quantitative" in name)
    if name == "dosages":
        x = (0.8 * x + 0.4 * np.random.default_rng(0).random(x.shape)).astype(np.float32).astype(float)
    return x, y, z, enumerate_posterior(x, y, z, regions=REGIONS, **MODELS[name][1])


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_each_model(sampler, name):
    x, y, z, truth = solved(name)
    members = [(f"V{j + 1}", f"R{r}") for r, region in enumerate(REGIONS) for j in region]
    options = {
        "regions": write_table("regions", dict(zip(("ID", "GENE"), zip(*members, strict=True), strict=True)))
    } | MODELS[name][0]
    result = gwasel.bmu(
        x,
        pheno=y,
        covar=z,
        sampler=sampler,
        iterations=70_000 if sampler == "single-flip" else 40_000,
        seed=2,
        **options,
    )
    assert np.abs(column(result.variants, "PIP") - truth.pip).max() < (
        0.02 if sampler == "single-flip" else 0.01
    )
    if options["regions"]:
        assert np.abs(column(result.regions, "PIP") - expit(truth.region_log_odds)).max() < (
            0.02 if sampler == "single-flip" else 0.01
        )
        assert np.allclose(column(result.regions, "PRIOR"), truth.region_prior, atol=0.02)
    if "index" not in name:
        assert np.allclose(column(result.variants, "BETA"), truth.beta, atol=0.25 * truth.beta_sd)
    if name == "any coding":
        assert np.allclose(column(result.variants, "SHARE_RECESSIVE"), truth.shares[:, 2], atol=0.04)


@pytest.mark.parametrize("quantitative", [False, True])
def test_an_index_whose_variants_have_opposite_effects(quantitative):
    """Its modes share no member, and every model between them is far worse."""
    rng = np.random.default_rng(0)
    x = rng.binomial(2, 0.3, (400, 5)).astype(float)
    mirrored = np.column_stack([x[:, 2:4], x[:, :2], x[:, 4]])
    risk = 1.2 * (x[:, :2].sum(1) - x[:, 2:4].sum(1))
    y = risk + rng.standard_normal(400) if quantitative else binary(rng, risk)
    x, y = np.vstack([x, mirrored]), np.append(y, -y if quantitative else 1 - y)
    x, z = np.vstack([x, x[:3]]), np.empty((803, 0))
    y = np.append(y, y[:3])
    truth = enumerate_posterior(x, y, z, indices=[list(range(5))], quantitative=quantitative)
    result = gwasel.bmu(x, pheno=y, risk_index=True, sampler="informed", max_iterations=30_000, seed=1)
    assert result.converged and 0.1 < truth.pip[0] < 0.9
    assert np.abs(column(result.variants, "PIP") - truth.pip).max() < 0.03


def test_counts_of_visits_agree_too():
    x, y, z, w, truth = ten_variants("laplace")
    result = gwasel.ibmu(
        x, pheno=y, covar=z, annot=w, sampler="informed", estimator="frequency", tolerance=0.004, seed=3
    )
    assert np.abs(column(result.variants, "PIP") - truth.pip).max() < 0.012


@pytest.mark.parametrize("annot_prior", ["select", "normal"])
@pytest.mark.parametrize("sampler", ["informed", "single-flip"])
def test_sparse_indicators_are_updated_exactly(sampler, annot_prior, monkeypatch):
    x, y, z, w, truth = ten_variants("laplace", annot_prior)
    monkeypatch.setattr(prior, "_SPARSE_FROM", 0)
    monkeypatch.setattr(prior, "_SPARSE_SHARE", 1)
    result = gwasel.ibmu(
        x, pheno=y, covar=z, annot=w, sampler=sampler, annot_prior=annot_prior, tolerance=0.004, seed=3
    )
    assert np.abs(column(result.variants, "PIP") - truth.pip).max() < 0.012
    assert np.allclose(column(result.alpha, "MEAN"), truth.alpha, atol=0.05)


def test_reported_errors_match_the_real_ones_over_many_seeds():
    x, y, z, w, truth = ten_variants("laplace")
    runs = [
        gwasel.ibmu(x, pheno=y, covar=z, annot=w, sampler="informed", seed=seed).variants
        for seed in range(30)
    ]
    errors = np.array([(column(run, "PIP") - truth.pip) / column(run, "PIP_SE") for run in runs])
    assert 0.7 < np.sqrt(np.mean(errors**2)) < 1.3
    assert np.mean(np.abs(errors) > 3) < 0.02


def test_extreme_odds_are_finite_and_right():
    x, y, z, _ = study(3, 4000, 8, effect=1.2)
    write_table("regions", {"ID": ["V2", "V3", "V4", "V6"], "GENE": ["A", "A", "A", "B"]})
    truth = enumerate_posterior(x, y, z, regions=[[1, 2, 3], [5]], scales=(0.4, 1.6))
    result = gwasel.bmu(
        x, pheno=y, covar=z, regions="regions", prior_sd="0.4,1.6", sampler="informed", seed=1
    )
    expected = (truth.log_odds - logit(truth.prior.mean())) / LN10
    assert expected.max() > 30
    assert np.allclose(column(result.variants, "LOG10_BF_BASE"), expected, atol=0.15, rtol=0.03)
    base = logit(1 - (1 - truth.prior.mean()) ** np.array([3, 1]))
    assert np.allclose(
        column(result.regions, "LOG10_BF_BASE"), (truth.region_log_odds - base) / LN10, atol=0.15, rtol=0.1
    )
    assert result.manifest["results"]["log10_global_bf"] == pytest.approx(truth.log10_global_bf, abs=0.15)


@pytest.mark.parametrize(("seed", "n"), [(5, 1200), (6, 1000), (7, 1500), (8, 1000)])
def test_bayes_factors_where_the_pip_is_near_1(seed, n):
    x, y, z, w = study(seed, n, 9, effect=0.9)
    truth = enumerate_posterior(x, y, z, w)
    result = gwasel.ibmu(x, pheno=y, covar=z, annot=w, sampler="informed", seed=1)
    assert truth.pip.max() > 0.99
    assert (
        np.abs(column(result.variants, "LOG10_BF") - (truth.log_odds - logit(truth.prior)) / LN10).max() < 0.1
    )


def test_correlated_annotations_take_turns():
    x, y, z, w = study(9, 900, 9, effect=0.9)
    w = np.column_stack([w, 0.3 * np.sin(np.arange(9)) - 2 * w])
    truth = enumerate_posterior(x, y, z, w)
    result = gwasel.ibmu(
        x, pheno=y, covar=z, annot=w, annot_raw=True, sampler="informed", tolerance=0.004, seed=1
    )
    assert np.allclose(column(result.alpha, "PIP"), truth.alpha_pip, atol=0.025)
    assert np.abs(column(result.variants, "PIP") - truth.pip).max() < 0.012


def test_modes_that_are_different_pairs_are_crossed():
    """Two pairs have the same sum, and no variant of one is like enough to one of the other to replace it."""
    rng = np.random.default_rng(0)
    parts = rng.binomial(1, 0.3, (4, 3000))
    x = np.column_stack(
        [parts[i] + parts[j] for i, j in ((0, 1), (2, 3), (0, 2), (1, 3))] + [rng.binomial(2, 0.3, 3000)]
    )
    y = 2.0 * parts.sum(0) + rng.standard_normal(3000)
    options = {
        "pheno": y,
        "prior_sd": 400,
        "baseline": "fixed",
        "sampler": "informed",
        "iterations": 2000,
        "seed": 1,
    }
    result = gwasel.bmu(x, **options)
    truth = enumerate_posterior(x * 1.0, y, learned=False, quantitative=True, scales=(400,))
    assert 0.1 < truth.pip[0] < 0.9
    assert np.abs(column(result.variants, "PIP") - truth.pip).max() < 0.03


def test_the_renormalised_estimator_weighs_visited_models_at_the_mean_prior():
    x, y, z, w, truth = ten_variants("aic")
    result = gwasel.ibmu(
        x, pheno=y, covar=z, annot=w, paper=True, iterations=150, chains=1, seed=1, first_entry=True
    )
    listed = [set((names or "").split(",")) for names in result.models["VARIANTS"].to_pylist()]
    included = np.array([[f"V{j + 1}" in model for j in range(10)] for model in listed])
    weights = truth.evidence[included @ 2 ** np.arange(9, -1, -1)] + included @ logit(
        column(result.variants, "PRIOR")
    )
    assert 3 < len(listed) < 1000
    assert np.allclose(
        column(result.variants, "PIP"), np.exp(weights - logsumexp(weights)) @ included, atol=1e-4
    )
    assert np.isfinite(column(result.variants, "FIRST_ENTRY")[included.any(0)]).all()
    assert np.isnan(column(result.variants, "LOG10_BF")[~included.any(0)]).all()


def test_two_separated_modes_are_crossed():
    """A third variant is nearly the sum of two others, and either explanation fits."""
    rng = np.random.default_rng(0)
    a, b = rng.binomial(1, 0.3, (2, 5000))
    noise, y = rng.binomial(2, 0.3, (5000, 3)), binary(rng, 1.0 * (a + b))
    x = np.column_stack([a, b, a + b, noise]).astype(float)
    x[np.flatnonzero((y == 0) & (a + b == 1))[:9], 2] = 2
    options = {"scales": (0.8,), "learned": False}
    truth = enumerate_posterior(x, y, w=np.full(6, 0.0), **options)
    assert 0.1 < truth.pip[0] < 0.9
    result = gwasel.bmu(x, pheno=y, prior_sd=0.8, baseline="fixed", sampler="informed", seed=1)
    assert result.converged
    assert np.abs(column(result.variants, "PIP") - truth.pip).max() < 0.03


def test_conditioning_is_a_covariate(small):
    write_table(
        "covar",
        {
            "IID": small.samples,
            "x": np.where(np.isnan(small.x[:, 2]), np.nanmean(small.x[:, 2]), small.x[:, 2]),
        },
    )
    write_table("drop", {"ID": ["rs3"]})
    conditioned, adjusted = (
        gwasel.bmu("small", fill="mean", **options)
        for options in ({"condition": "rs3"}, {"covar": "covar", "exclude": "drop"})
    )
    assert np.allclose(column(conditioned.variants, "PIP"), column(adjusted.variants, "PIP"), atol=1e-5)
    assert conditioned.excluded.to_pylist() == [{"ID": "rs3", "REASON": "--condition"}]


def test_single_flips_counted():
    x, y, z, w, truth = ten_variants("aic")
    options = {"sampler": "single-flip", "evidence": "aic", "estimator": "frequency"}
    result = gwasel.ibmu(x, pheno=y, covar=z, annot=w, tolerance=0.007, seed=1, **options)
    assert np.abs(column(result.variants, "PIP") - truth.pip).max() < 0.025
