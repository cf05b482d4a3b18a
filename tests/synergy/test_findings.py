"""Sets that are significant and yet no findings, and outcomes on which the F and χ² laws fail."""

from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import null_space
from scipy.optimize import minimize
from scipy.special import logsumexp

import gwasel
from gwasel.synergy.exact.saddlepoint import Saddlepoint
from gwasel.synergy.layout import layout
from tests.helpers import (
    DATA,
    binary,
    cli,
    column,
    linked_genotypes,
    manifest,
    needs_data,
    sets_of,
    write_fileset,
    write_table,
)


def findings(run):
    return sets_of(run.interactions.filter(column(run.interactions, "INDEPENDENT") == 1))


def product(x, first, second):
    return (x[:, first] - x[:, first].mean()) * (x[:, second] - x[:, second].mean())


def scan_of_files(x, y, chromosomes=None, spacing=1000):
    write_fileset("f", x, np.ones(len(x), int), chromosomes=chromosomes)
    lines = [line.split() for line in Path("f.bim").read_text().splitlines()]
    Path("f.bim").write_text(
        "".join(f"{c} {v} 0 {int(at) // 1000 * spacing} A G\n" for c, v, _, at, *_ in lines)
    )
    return gwasel.synergy_scan("f", pheno=y, polygenic="none")


@pytest.mark.parametrize("order", [1, 2, 3])
def test_the_saddlepoint_equals_a_general_optimisers(order):
    rng, shape = np.random.default_rng(order), layout(order, 3)
    residuals = rng.poisson(0.3, 500) * 1.0  # few values, so that the bins lose nothing
    values = (residuals - residuals.mean()) / residuals.std()
    cells = rng.choice(3**order, (5, 500), p=rng.dirichlet(np.ones(3**order)))
    sums, sizes = (
        np.array([np.bincount(own, each, 3**order) for own in cells]) for each in (values, np.ones(500))
    )
    found = Saddlepoint([values] * 3**order).statistics(sums, sizes, sizes, shape.lower)
    for statistic, total, size in zip(found, sums, sizes, strict=True):
        contrasts = null_space(shape.lower * size)

        def loss(theta, contrasts=contrasts, total=total, size=size):
            tilts = contrasts @ theta
            return size @ logsumexp(np.outer(tilts, values), axis=1, b=1 / 500) - tilts @ total

        assert statistic == pytest.approx(-2 * minimize(loss, np.zeros(contrasts.shape[1])).fun, abs=2e-3)


def test_two_tags_of_an_untyped_cause_are_local_and_a_distant_pair_is_not():
    rng = np.random.default_rng(1)
    haplotypes = rng.random((2, 3000, 2)) < 0.5  # the cause is the haplotype with both alleles
    x = linked_genotypes(rng, 3000, 40, frequencies=(0.3, 0.7))
    x[:, [4, 6]] = haplotypes.sum(axis=0)
    x[:, 5] = np.where(rng.random(3000) < 0.5, x[:, 4], x[:, 5])
    y = haplotypes.all(axis=2).sum(axis=0) + 0.4 * product(x, 12, 30) + rng.standard_normal(3000)
    run = scan_of_files(x, y, ["1"] * 20 + ["2"] * 20)
    rows = dict(zip(sets_of(run.interactions), run.interactions.to_pylist(), strict=True))
    assert (rows["rs5", "rs7"]["CAVEAT"], rows["rs5", "rs7"]["INDEPENDENT"]) == ("local", 0)
    assert findings(run) == [("rs13", "rs31")] and rows["rs13", "rs31"]["CAVEAT"] is None
    write_table("y", {"IID": [f"s{i + 1}" for i in range(3000)], "y": y})
    assert rows["rs6", "rs7"]["CAVEAT"] == "local"  # an echo, in a clump of its own
    printed = cli("synergy-scan", "--bfile", "f", "--pheno", "y", "--polygenic", "none", "--out", "r")
    assert "Independent interactions: 1. Clumps set apart: local 2." in printed
    assert manifest("r", "synergy")["results"]["caveats"] == {"local": 2, "small cells": 0}
    cli("report", "--out", "r")
    assert "Significant, but set apart" in Path("r.report.html").read_text()


@pytest.mark.parametrize(
    ("ld", "spacing", "caveat"), [(0.7, 1000, "local"), (0.7, 100_000, None), (0.7, 0, None), (0, 1000, None)]
)
def test_nearness_counts_only_with_positions_and_ld(ld, spacing, caveat):
    rng = np.random.default_rng(2)
    x = linked_genotypes(rng, 1000, 30, ld, frequencies=(0.3, 0.7))
    best = scan_of_files(
        x, product(x, 3, 25) + rng.standard_normal(1000), spacing=spacing
    ).interactions.to_pylist()[0]
    assert (best["ID1"], best["ID2"], best["CAVEAT"], best["INDEPENDENT"]) == (
        "rs4",
        "rs26",
        caveat,
        caveat is None,
    )


def test_a_finding_must_survive_without_its_small_cells():
    rng = np.random.default_rng(3)
    x = linked_genotypes(rng, 1500, 20, 0, frequencies=(0.2, 0.21))
    for pair in ([0, 1], [2, 3]):  # each has a cell of four
        x[np.flatnonzero((x[:, pair] == 2).all(axis=1)), pair[0]] = 1
        x[np.ix_(4 * pair[0] + np.arange(4), pair)] = 2
    y = 0.8 * product(x, 2, 3) + rng.standard_normal(1500)
    y[:4] = 4
    run = gwasel.synergy_scan(x, pheno=y, transform="none", background="none")
    passed = run.interactions.filter(column(run.interactions, "P_BONFERRONI") < 0.05)
    caveats = dict(zip(sets_of(passed), passed["CAVEAT"].to_pylist(), strict=True))
    assert caveats.pop(("V3", "V4")) is None
    assert ("V1", "V2") in caveats and set(caveats.values()) == {"small cells"}
    assert findings(run) == [("V3", "V4")]


TIED = {
    "zeros": lambda latent, rng: (latent > 1.9) * rng.lognormal(size=len(latent)),
    "counts": lambda latent, rng: rng.poisson(0.1 * np.exp(latent)),
    "floor": lambda latent, rng: latent.clip(1.3),
    "ceiling": lambda latent, rng: -latent.clip(1.6),
}


@pytest.mark.parametrize("kind", TIED)
def test_ties_make_no_interactions_and_hide_none(kind):
    rng = np.random.default_rng(4)
    x, z = linked_genotypes(rng, 1500, 120, 0, frequencies=(0.005, 0.1)), rng.standard_normal(1500)
    x[:, :2] = rng.binomial(2, 0.5, (1500, 2))
    latent = 0.2 * z + rng.standard_normal(1500)
    options = {"covar": z, "pheno_type": "quantitative", "top": 50}
    y = TIED[kind](latent, rng)
    assert gwasel.synergy_scan(x, pheno=y, **options).manifest["results"]["significant"] == 0
    assert gwasel.synergy_scan(x, pheno=y, transform="none", background="none", **options).manifest[
        "results"
    ]["significant"]
    assert findings(
        gwasel.synergy_scan(x, pheno=TIED[kind](latent + 1.5 * product(x, 0, 1), rng), **options)
    ) == [("V1", "V2")]


def test_a_trait_of_zeros_has_the_power_of_its_binary_form():
    for seed in range(4, 7):
        rng = np.random.default_rng(seed)
        x, z = rng.binomial(2, 0.5, (1500, 6)), rng.standard_normal(1500)
        y = TIED["zeros"](0.3 * z + product(x, 0, 1) + rng.standard_normal(1500), rng)
        ours, cases = (gwasel.synergy_scan(x, pheno=each, covar=z).interactions for each in (y, (y > 0) * 1))
        assert sets_of(ours)[0] == ("V1", "V2")
        assert column(ours, "NEG_LOG10_P")[0] > 0.6 * column(cases, "NEG_LOG10_P")[0]


@pytest.mark.parametrize("kind", ["quantitative", "binary", "rare exposure"])
def test_many_covariates_leave_the_test_its_level(kind):
    rng = np.random.default_rng(5)
    n, k = (600, 12) if kind == "rare exposure" else (150, 40)
    x, z = (
        linked_genotypes(rng, n, 500 if k == 12 else 40, 0, frequencies=(0.2, 0.8)),
        rng.standard_normal((n, k)),
    )
    y, options = 0.2 * z.sum(axis=1) + rng.standard_normal(n), {"covar": z}
    if kind == "rare exposure":
        options = {"covar": [z, {"e": (np.arange(n) < 25) * 1}], "interact": "e", "order": 1}
    run = gwasel.synergy_scan(x, pheno=binary(rng, 0.5 * y) if kind == "binary" else y, **options)
    assert 0.01 < np.mean(column(run.interactions, "P") < 0.05) < 0.075


@needs_data
def test_the_mices_hdl_rests_on_small_cells():
    mice = DATA / "mice"
    run = gwasel.synergy_scan(
        mice / "mice", pheno=mice / "pheno.tsv", pheno_name="HDL", covar=mice / "covar.tsv"
    )
    assert not findings(run) and run.interactions["CAVEAT"][0].as_py() == "small cells"
