"""The polygenic background, on every route."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import gwasel
from gwasel.api.selection.polygenic import Polygenic
from gwasel.core.fill import fill_by_mean
from gwasel.core.genotypes import Genotypes
from gwasel.null import similarity
from gwasel.null.background import Limits
from gwasel.null.cuts import cut
from gwasel.null.genome import Genome
from gwasel.selection.model import people
from gwasel.selection.model.terms import Terms
from tests.helpers import (
    DATA,
    WORKERS,
    binary,
    cli,
    column,
    dataset,
    linked_genotypes,
    manifest,
    needs_data,
    tables,
    write_fileset,
)
from tests.reference import mixed as dense

SHAPES = {"exact, by samples": (300, 500), "exact, by variants": (500, 150)}


def families(rng, n, p, size=5):
    """Siblings share most of their calls."""
    x = linked_genotypes(rng, n, p, linkage=0.7)
    return np.where(rng.random(x.shape) < 0.6, x[np.arange(n) // size * size], x)


def polygenic(rng, x, share=0.5):
    values = dense.standardised(x) @ rng.standard_normal(x.shape[1])
    return share**0.5 * values / values.std() + (1 - share) ** 0.5 * rng.standard_normal(len(x))


@pytest.fixture
def in_blocks(monkeypatch):
    monkeypatch.setattr(Polygenic, "limits", Limits(exact=100, block=150))


@pytest.mark.parametrize("sampler", ["enumerate", "informed", "single-flip"])
@pytest.mark.parametrize("route", SHAPES)
def test_a_dense_mixed_model_agrees(route, sampler):
    rng, (n, p) = np.random.default_rng(1), SHAPES[route]
    x, z = families(rng, n, p), rng.standard_normal(n)
    y = 10 + 3 * (polygenic(rng, x) + 0.3 * x[:, 2] + z)
    write_fileset("f", x, y, chromosomes=["1"] * 6 + ["2"] * (p - 6))
    options = {"prior_sd": 0.5, "baseline": "fixed", "tolerance": 0.004, "seed": 1}
    result = gwasel.bmu("f", covar=z, chr=1, polygenic="on", sampler=sampler, **options)
    found = result.manifest["results"]["background"]
    variants = result.variants
    fixed = np.column_stack([np.ones(n), z])
    assert (found["route"], found["variants"], found["strong_signals"]) == (route, p, 0)
    assert found["ratio"] == pytest.approx(dense.reml(x, fixed, y), rel=0.06)

    residual = found["residual_variance"] * y.var()
    projector, here = dense.projector(x, fixed, found["ratio"], residual)[0], x[:, :6]
    assert y @ projector @ y == pytest.approx(n - 2, rel=2e-3)
    information = np.diag(here.T @ projector @ here)
    assert np.allclose(column(variants, "MARGINAL_BETA"), here.T @ projector @ y / information, atol=1e-3)
    assert np.allclose(column(variants, "MARGINAL_SE"), information**-0.5, rtol=1e-3)
    pips, effects = dense.posterior(here, y, projector, 0.25 * residual, 1 - 2 ** (-1 / 6))
    assert np.abs(column(variants, "PIP") - pips).max() < (0.001 if sampler == "enumerate" else 0.015)
    small = found["ratio"] * residual / here.var(0) * (here.T @ projector @ (y - here @ effects))
    assert np.abs(small).max() > 0.05
    assert np.allclose(
        column(variants, "WEIGHT"), effects + small, atol=0.001 if sampler == "enumerate" else 0.02
    )


def test_bits_give_the_products():
    rng = np.random.default_rng(0)
    calls = rng.binomial(2, rng.uniform(0.2, 0.5, (30_000, 1)), (30_000, 205)).astype(np.uint8)
    calls[:, 1] = calls[:, 0]
    calls[rng.random(calls.shape) < 0.002] = 3
    genotypes = Genotypes.of_calls(calls)
    counts = genotypes.counts(WORKERS)
    genome = Genome(Terms(fill_by_mean(genotypes, counts)).columns, np.zeros(len(calls)), 205, True)
    plain = similarity.by_products(genome, WORKERS)
    bits = similarity.by_bits(genome, genotypes, counts, WORKERS)
    assert np.allclose(bits, bits.T, atol=0.1)
    assert np.abs(bits - plain).max() < 0.004 * plain[0, 1]


def test_a_sparse_trait_keeps_the_exact_evidence(cohort):
    run = ("bmu", "--bfile", cohort, "--iterations", 100, "--seed", 1)
    assert "do not call for" in cli(*run, "--out", "auto")
    cli(*run, "--polygenic", "none", "--out", "none")
    assert (manifest("auto", "bmu")["resolved"]["polygenic"], tables("auto")) == ("none", tables("none"))


def related_study(seed, n=900, p=1200, binary_outcome=False, missing=0.0):
    """Only the first of three chromosomes has effects; the first two variants' are large."""
    rng = np.random.default_rng(seed)
    x = families(rng, n, p, size=30)
    y = polygenic(rng, x[:, : p // 3]) + 0.8 * x[:, 50] - 0.8 * x[:, 250]
    x[rng.random(x.shape) < missing] = np.nan
    chromosomes = list(map(str, 1 + np.arange(p) * 3 // p))
    write_fileset("f", x, 1 + (y > np.median(y)) if binary_outcome else y, chromosomes=chromosomes)
    return x


@pytest.mark.parametrize(
    "options", [{}, {"coding": "any"}, {"risk_index": True, "regions": "genes"}], ids=str
)
@pytest.mark.parametrize("binary_outcome", [False, True])
def test_relatives_make_no_false_sets(binary_outcome, options):
    related_study(1, binary_outcome=binary_outcome, missing=0.01)
    Path("genes").write_text("ID GENE\n" + "".join(f"rs{j + 1} G{j // 20}\n" for j in range(1200)))
    result = gwasel.bmu("f", seed=1, tolerance=0.02, **options)
    assert result.converged and result.manifest["resolved"]["polygenic"] == "on"
    assert sorted(result.credible_sets["LEAD"].to_pylist()) == ["rs251", "rs51"]
    assert column(result.variants, "PIP")[400:].max() < 0.5
    assert np.mean(column(result.variants, "NEG_LOG10_P")[400:] > 2) < 0.025


def test_a_window_does_not_change_the_answer():
    related_study(2)
    whole, window = (
        gwasel.bmu("f", seed=1, prior_sd=1, **options)
        for options in ({}, {"chr": 1, "from_bp": 30_001, "to_bp": 80_000})
    )
    assert whole.manifest["results"]["background"] == window.manifest["results"]["background"]
    for name, close in (("BETA", 0.01), ("BETA_SD", 0.002), ("PIP", 0.01)):
        assert column(window.variants, name)[20] == pytest.approx(column(whole.variants, name)[50], abs=close)


def test_approximate_information_leaves_the_signals_as_they_are(monkeypatch):
    related_study(3)
    exact = gwasel.bmu("f", seed=1).variants
    monkeypatch.setattr(people, "_EXACT_DIAGONAL", 0)
    rough = gwasel.bmu("f", seed=1).variants
    errors = column(rough, "MARGINAL_SE") / column(exact, "MARGINAL_SE") - 1
    assert np.abs(errors[[50, 250]]).max() < 1e-5 < np.median(np.abs(errors)) < 0.03
    assert np.abs(column(rough, "PIP") - column(exact, "PIP")).max() < 0.04


def test_quiet_blocks_may_stay_out_of_the_shared_residual(monkeypatch):
    rng = np.random.default_rng(6)
    x = families(rng, 1000, 1500)
    y = polygenic(rng, x, 0.3) + x[:, [100, 700, 1300]] @ [0.5, 0.3, 0.25]
    monkeypatch.setattr("gwasel.selection.build.people.LONGEST", 100)
    exact, fetched = gwasel.bmu(x, pheno=y, seed=1, polygenic="on").variants, []
    rows = people.People.rows
    monkeypatch.setattr(people.People, "rows", lambda *a: fetched.append(a[0].is_loose.mean()) or rows(*a))
    monkeypatch.setattr(people, "_DEAR_ROW", 0)
    monkeypatch.setattr(people, "ROWS_HELD", 0)
    loose = gwasel.bmu(x, pheno=y, seed=1, polygenic="on").variants
    gaps = np.abs(column(loose, "PIP") - column(exact, "PIP"))
    assert (gaps < 4 * np.hypot(column(loose, "PIP_SE"), column(exact, "PIP_SE")) + 0.003).all()
    assert min(fetched) > 0.5 and len(fetched) < 50


def test_blocks_give_the_exact_routes_sets(request):
    rng = np.random.default_rng(4)
    x = linked_genotypes(rng, 6000, 600, linkage=0.9)
    y = polygenic(rng, x, 0.1) + x[:, [100, 149, 420]] @ [0.3, 0.3, -0.3]
    exact = gwasel.bmu(x, pheno=y, seed=1)
    request.getfixturevalue("in_blocks")
    blocks = gwasel.bmu(x, pheno=y, seed=1)
    found = blocks.manifest["results"]["background"]
    assert (found["route"], blocks.converged) == ("LD blocks", True) and found["blocks"] >= 4
    assert (
        sorted(blocks.credible_sets["LEAD"].to_pylist())
        == sorted(exact.credible_sets["LEAD"].to_pylist())
        == ["V101", "V150", "V421"]
    )
    assert np.corrcoef(column(blocks.variants, "WEIGHT"), column(exact.variants, "WEIGHT"))[0, 1] > 0.98
    with pytest.raises(gwasel.InputError, match="--polygenic none"):
        gwasel.bmu(x, pheno=y, risk_index=True)


@pytest.mark.parametrize("route", ["exact, by samples", "exact, by variants", "LD blocks"])
def test_duplicated_samples_inflate_nothing(route, request):
    rng = np.random.default_rng(5)
    x = linked_genotypes(rng, 300 if "samples" in route else 1500, 1500, linkage=0.5)
    y = rng.standard_normal(1500)
    samples = np.arange(3 * len(x)) // 3
    if route == "LD blocks":
        request.getfixturevalue("in_blocks")
    result = gwasel.bmu(x[samples], pheno=y[samples], seed=1, tolerance=0.03)
    assert result.manifest["results"]["background"]["route"] == route
    assert (len(result.credible_sets), np.mean(column(result.variants, "NEG_LOG10_P") > 2) < 0.025) == (
        0,
        True,
    )


def test_rare_alleles_in_a_few_cases_are_no_signal():
    rng = np.random.default_rng(6)
    x = np.hstack([families(rng, 1200, 700, size=20), rng.binomial(1, 0.003, (1200, 2000))])
    y = polygenic(rng, x[:, :700], 0.7)
    result = gwasel.bmu(x, pheno=y > np.quantile(y, 0.95), polygenic="on", seed=1, tolerance=0.03)
    assert column(result.variants, "PIP").max() < 0.8
    assert np.nanmax(column(result.variants, "NEG_LOG10_P")) < 5


@pytest.mark.parametrize("route", ["exact", "blocks"])
def test_threads_and_parts_give_the_same_bytes(route, request):
    related_study(7, 400, 600, True, 0.01)
    if route == "blocks":
        request.getfixturevalue("in_blocks")
    Path("annot").write_text("ID near\n" + "".join(f"rs{j + 1} {int(j % 50 == 0)}\n" for j in range(600)))
    run = ("ibmu", "--bfile", "f", "--annot", "annot", "--iterations", 200, "--seed", 1)
    assert "A polygenic background" in cli(*run, "--threads", 1, "--out", "one")
    for part in (2, 1):
        cli(*run, "--parallel", part, 2, "--threads", 2, "--out", "split")
    cli("merge", "--out", "split")
    assert tables("split") == tables("one")


def test_cuts_fall_between_runs_of_linkage():
    rng, ends = np.random.default_rng(0), np.array([0, 70, 115, 190, 260, 300, 350])
    x = np.hstack([linked_genotypes(rng, 500, size, linkage=0.98) for size in np.diff(ends)])
    cuts = cut(np.arange(350) >= 300, lambda near: np.corrcoef(x[:, near].T), np.ones(350), 100, WORKERS)
    assert cuts.tolist() == ends.tolist()


def test_marginal_tests_without_a_background():
    rng = np.random.default_rng(0)
    x = np.column_stack([linked_genotypes(rng, 800, 3), np.arange(800) < 12])
    y = x[:, 0] * 4 + rng.standard_normal(800)
    found, fit = gwasel.bmu(x, pheno=y).variants.to_pylist()[1], stats.linregress(x[:, 1], y)
    assert (found["MARGINAL_BETA"], found["MARGINAL_SE"], found["NEG_LOG10_P"]) == pytest.approx(
        (fit.slope, fit.stderr, -np.log10(fit.pvalue)), rel=1e-4
    )
    y = binary(rng, 0.5 * x[:, 0]) * (rng.random(800) < 0.1)
    y[:12] = np.arange(12) < 5
    tail = stats.hypergeom(800, y.sum(), 12)
    mid_p = 2 * (tail.sf(5) + tail.pmf(5) / 2)  # the normal law would give 1e-8 or so
    assert column(gwasel.bmu(x, pheno=y).variants, "NEG_LOG10_P")[3] == pytest.approx(
        -np.log10(mid_p), abs=0.3
    )


@needs_data
def test_mouse_hdl():
    files = {"pheno": DATA / "mice/pheno.tsv", "covar": DATA / "mice/covar.tsv"}
    result = gwasel.bmu(dataset("mice"), pheno_name="HDL", seed=1, **files)
    (locus,), scores = result.loci.to_pylist(), column(result.variants, "NEG_LOG10_P")
    assert result.converged and (locus["CHROM"], locus["PIP"] > 0.999, round(locus["SIGNALS"])) == (
        "1",
        True,
        2,
    )
    assert result.manifest["results"]["background"]["share"] == pytest.approx(0.36, abs=0.02)
    assert result.variants["ID"][scores.argmax()].as_py() == "rs13476237"
    assert scores.max() == pytest.approx(20.0, rel=0.15)  # GEMMA's, whose variances include this signal
