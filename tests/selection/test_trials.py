"""Survival outcomes, and products with an exposure."""

from itertools import product

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm

import gwasel
from gwasel.core.errors import InputError
from gwasel.designs.simulation import censored
from gwasel.null.model import NullModel
from tests.helpers import DATA, binary, cli, column, dataset, linked_genotypes, needs_data, read_rows
from tests.reference.regression import cox, logistic

SCALES = [0.3, 0.6]


def trial(seed, n, p, main=0.35, treated=0.0):
    rng = np.random.default_rng(seed)
    x, z, arm = linked_genotypes(rng, n, p), rng.standard_normal(n), rng.integers(2, size=n)
    predictor = 0.4 * z + main * x[:, 1] + arm * (treated * (x[:, -1] - x[:, -1].mean()) - 0.3)
    events, days = censored(predictor, n // 2, rng)
    return x, z, arm, predictor, {"time": np.ceil(days / 10), "event": events * 1}, rng


def standard(values):
    return (values - values.mean(0)) / values.std(0)


def exact_pips(columns, fixed, fit, kinds):
    """Under a learned baseline for each kind of term."""
    count, k = columns.shape[1], fixed.shape[1]
    models, evidence = np.array(list(product([False, True], repeat=count))), []
    for model in models:
        logs = []
        for sd in SCALES:
            value, _, curvature = fit(
                np.hstack([fixed, columns[:, model]]), np.r_[[1 / 25] * k, [sd**-2] * model.sum()]
            )
            logs.append(value - model.sum() * np.log(sd) - np.linalg.slogdet(curvature)[1] / 2)
        evidence.append(logsumexp(logs))
    nodes, sizes = np.linspace(-7, 7, 281), models.reshape(len(models), kinds, -1).sum(2)[:, :, None]
    level = norm.ppf(1 - 2 ** (-1 / count)) + nodes
    prior = logsumexp(
        sizes * norm.logcdf(level) + (count // kinds - sizes) * norm.logsf(level) - nodes**2 / 2, 2
    )
    joint = evidence + prior.sum(1)
    return np.exp(joint - logsumexp(joint)) @ models


@pytest.mark.parametrize("n", [150, 700])
def test_coxs_fit_with_ties_equals_the_slow_one(n):
    x, z, _, _, outcome, _ = trial(1, n, 3)
    _, beta, curvature = cox(np.column_stack([z, x]), outcome["time"], outcome["event"])
    (effects, errors), _ = NullModel(outcome["event"], False, z[None], outcome["time"]).effects(x.T)
    assert np.allclose(effects, beta[1:], atol=3e-4)
    assert np.allclose(errors, np.diag(np.linalg.inv(curvature))[1:] ** 0.5, rtol=1e-3)


@pytest.mark.parametrize("sampler", ["enumerate", "informed", "single-flip"])
def test_survival_against_enumeration(sampler):
    x, z, _, _, outcome, _ = trial(2, 300, 6)
    truth = exact_pips(
        x, standard(z)[:, None], lambda design, ridge: cox(design, *outcome.values(), ridge), 1
    )
    options = {"prior_sd": SCALES, "sampler": sampler, "tolerance": 0.004, "seed": 1}
    variants = gwasel.bmu(x, pheno=outcome, event_name="event", covar=z, **options).variants
    assert (np.abs(column(variants, "PIP") - truth) < 0.001 + 3.5 * column(variants, "PIP_SE")).all()


@pytest.mark.parametrize("sampler", ["enumerate", "informed", "single-flip"])
def test_products_against_enumeration(sampler):
    x, z, arm, predictor, _, rng = trial(3, 500, 4, 0.5, 0.7)
    y, given = binary(rng, predictor), standard(np.column_stack([z, arm, standard(z) * standard(arm)]))

    def fit(design, ridge):
        return logistic(np.column_stack([np.ones(500), design]), y, 1.0, np.r_[0, ridge])

    truth = exact_pips(np.hstack([x, (x - x.mean(0)) * standard(arm)[:, None]]), given, fit, 2)
    options = {"prior_sd": SCALES, "sampler": sampler, "tolerance": 0.004, "seed": 1}
    variants = gwasel.bmu(x, pheno=y, covar={"z": z, "arm": arm}, interact="arm", **options).variants
    found, errors = (
        np.r_[column(variants, name), column(variants, f"GXE_{name}")] for name in ("PIP", "PIP_SE")
    )
    assert (np.abs(found - truth) < 0.002 + 3.5 * errors).all()


def test_a_products_effect_is_the_difference_between_the_arms():
    x, z, arm, predictor, _, rng = trial(4, 4000, 12, 0.6, 0.9)
    y = binary(rng, predictor)
    run = gwasel.bmu(
        x,
        pheno=y,
        covar={"z": z, "arm": np.array(["control", "treated"])[arm]},
        interact="arm",
        prior_sd=9,
        seed=1,
    )
    design = np.column_stack(
        [np.ones(4000), z, arm, z * arm, x[:, 1], (x[:, -1] - x[:, -1].mean()) * (arm - arm.mean()), x[:, -1]]
    )
    _, beta, curvature = logistic(design, y)
    assert column(run.variants, "GXE_BETA")[-1] == pytest.approx(beta[5], abs=0.01)
    assert column(run.variants, "GXE_BETA_SD")[-1] == pytest.approx(
        np.linalg.inv(curvature)[5, 5] ** 0.5, rel=0.02
    )
    assert "V12:arm" in run.credible_sets["LEAD"].to_pylist()
    assert run.arms["ARM"].to_pylist() == ["control", "treated"]
    assert np.abs(column(run.arms, "BETA") - [0, 0.9]).max() < 3 * column(run.arms, "SE").max()


@pytest.mark.parametrize("continuous", [False, True])
def test_a_variance_that_differs_with_the_exposure_makes_no_product(continuous):
    rng = np.random.default_rng(5)
    x = linked_genotypes(rng, 2000, 150)
    exposure = rng.standard_normal(2000) if continuous else rng.random(2000) < 0.15
    y = x[:, 7] + rng.standard_normal(2000) * np.exp((0.6 if continuous else 1.4) * exposure)
    variants = gwasel.bmu(x, pheno=y, covar={"e": exposure * 1.0}, interact="e", seed=1).variants
    assert column(variants, "GXE_PIP").max() < 0.5 < column(variants, "PIP")[7]


@needs_data
def test_listeria_as_coxph_has_it():
    run = gwasel.bmu(
        dataset("listeria"),
        pheno=DATA / "listeria/pheno.tsv",
        event_name="event",
        ties="breslow",
        fill="mean",
        seed=1,
    )
    rows = {row["ID"]: row for row in run.variants.to_pylist()}
    for name, figures in (("D5M357", (0.8635, 0.1645)), ("D13M147", (-0.8269, 0.1863))):
        assert (rows[name]["MARGINAL_BETA"], rows[name]["MARGINAL_SE"]) == pytest.approx(figures, abs=2e-4)
    certain = [locus for locus in run.loci.to_pylist() if locus["PIP"] > 0.9]
    certain.sort(key=lambda locus: -rows[locus["LEAD"]]["NEG_LOG10_P"])  # both PIPs are 1, but for chance
    assert [locus["CHROM"] for locus in certain] == ["5", "13"]


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [("time", -3, "cannot be negative"), ("event", 2, "1 for an event and 0"), ("event", None, "no events")],
)
def test_impossible_survival_data(name, values, message):
    x, _, _, _, outcome, _ = trial(6, 100, 3)
    outcome[name][0 if values else slice(None)] = values or 0
    with pytest.raises(InputError, match=message):
        gwasel.bmu(x, pheno=outcome, event_name="event")


def test_a_simulated_trial_from_files_to_its_report():
    effects = "--causal 1 --odds-ratio 2 --treatment-effects 1 --interaction-odds-ratio 3 --min-maf 0.2"
    cli(
        "simulate", "--pheno-type", "survival", "--variants", 200, *effects.split(), "--seed", 1, "--out", "t"
    )
    inputs = ["--bfile", "t", "--covar", "t.simulate.covar.tsv", "--interact", "treatment", "--out", "t"]
    cli(
        "ibmu",
        *inputs,
        "--pheno",
        "t.simulate.pheno.tsv",
        "--event-name",
        "event",
        "--annot",
        "t.simulate.annot.tsv",
        "--seed",
        1,
    )
    main, treated = (row["VARIANTS"] for row in read_rows("t.simulate.truth.tsv"))
    found = {name for row in read_rows("t.ibmu.credible_sets.tsv") for name in row["VARIANTS"].split(",")}
    assert {main, f"{treated}:treatment"} <= found
    assert float(read_rows("t.ibmu.survival.tsv")[0]["SURVIVAL"]) == 1
    cli("synergy-scan", *inputs, "--order", 1)
    assert read_rows("t.synergy.interactions.tsv")[0]["INDEPENDENT"] == "1"
    cli("report", "--out", "t")


def test_survival_in_families_gets_a_background_and_keeps_its_signal():
    rng = np.random.default_rng(7)
    fathers, mothers = rng.integers(2, size=(2, 2, 60, 1500)).repeat(20, axis=2)
    x = sum(
        np.where(rng.random((1200, 50)).repeat(30, axis=1) < 0.5, *parent) for parent in (fathers, mothers)
    )
    small = standard(x[:, :700] @ rng.standard_normal(700))
    events, days = censored(0.9 * small + 0.5 * standard(x[:, 100]), 600, rng)
    pheno = {"time": days, "event": events * 1}
    run = gwasel.bmu(x, pheno=pheno, event_name="event", tolerance=0.03, seed=1)
    assert 0.2 < run.manifest["results"]["background"]["share"] < 0.7
    assert np.flatnonzero(column(run.variants, "PIP") > 0.5).tolist() == [100]
