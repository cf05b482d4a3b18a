"""What the defaults promise on data too large to enumerate."""

import numpy as np
import pytest
from scipy import sparse
from scipy.signal import lfilter

import gwasel
from gwasel.selection.sampling.diagnostics import frequencies, mixing
from tests.helpers import binary, cli, column, linked_genotypes, manifest, read_rows, write_fileset
from tests.reference.posterior import default_scales
from tests.reference.regression import logistic


def test_diagnostics_of_known_series():
    series = lfilter([1], [1, -0.9], np.random.default_rng(0).standard_normal((4, 20_000, 1)), axis=1)
    rhat, ess = mixing(series)
    assert (rhat[0], ess[0]) == (pytest.approx(1, abs=0.005), pytest.approx(80_000 / 19, rel=0.2))
    assert mixing(series + 2 * (np.arange(4) == 0)[:, None, None])[0][0] > 1.05
    stuck = sparse.csr_array((np.arange(4000) < 1000)[:, None] * 1.0)
    assert frequencies(stuck, 4) == (pytest.approx(0.25), pytest.approx(0.25))


def test_signals_get_credible_sets_that_keep_their_definition(cohort):
    result = gwasel.ibmu(
        cohort, covar=f"{cohort}.simulate.covar.tsv", annot=f"{cohort}.simulate.annot.tsv", seed=1
    )
    sets = [row["VARIANTS"].split(",") for row in result.credible_sets.to_pylist()]
    members = [name for found in sets for name in found]
    causal = {row["VARIANTS"] for row in read_rows(f"{cohort}.simulate.truth.tsv") if row["TYPE"] == "main"}
    assert result.converged
    assert causal <= set(members)
    assert len(set(members)) == len(members) == np.isfinite(column(result.variants, "CS")).sum()
    assert column(result.credible_sets, "COVERAGE").min() >= 0.95
    assert column(result.credible_sets, "MIN_ABS_R").min() >= 0.5


def test_loci_hold_the_sets_and_a_signal_too_diffuse_for_one():
    rng = np.random.default_rng(3)
    x = linked_genotypes(rng, 3000, 60, linkage=0, frequencies=(0.3, 0.5))
    hidden = rng.binomial(2, 0.4, 3000)
    x[:, 20:44] = np.where(rng.random((3000, 24)) < 0.62, hidden[:, None], rng.binomial(2, 0.4, (3000, 24)))
    write_fileset("f", x, 0.14 * hidden + 0.3 * x[:, 5] + rng.standard_normal(3000))
    result = gwasel.bmu("f", seed=1)
    (found,), (first, second) = result.credible_sets.to_pylist(), result.loci.to_pylist()
    assert [found[name] for name in ("LEAD", "CHROM", "START", "END", "LOCUS")] == ["rs6", "1", 6000, 6000, 1]
    assert (found["LEAD_PIP"], found["BETA"]) == (pytest.approx(1), pytest.approx(0.3, abs=0.06))
    assert (first["LEAD"], first["PIP"], first["SIGNALS"]) == ("rs6", pytest.approx(1), pytest.approx(1))
    assert 21_000 <= second["START"] < second["END"] <= 44_000 and second["PIP"] > 0.9
    inside = slice(second["START"] // 1000 - 1, second["END"] // 1000)
    assert second["SIGNALS"] == pytest.approx(column(result.variants, "PIP")[inside].sum())


@pytest.mark.parametrize("kind", ["binary", "few cases", "quantitative", "matrix"])
def test_the_default_scales_start_at_four_standard_errors(kind):
    rng = np.random.default_rng(0)
    x, z = linked_genotypes(rng, 900, 4) * (7.5 if kind == "matrix" else 1), rng.standard_normal(900)
    y = z + rng.logistic(size=900)
    y = y if kind == "quantitative" else (y > (5 if kind == "few cases" else 0)) * 1
    fixed, variance = np.column_stack([np.ones(900), (z - z.mean()) / z.std()]), np.median(x.var(0))
    expected = default_scales(y, fixed, kind == "quantitative", variance if kind == "matrix" else 0.375)
    found = gwasel.bmu(x, pheno=y, covar=z).manifest
    assert (
        found["parameters"]["prior_sd"] == found["resolved"]["prior_sd"] == pytest.approx(expected, rel=1e-3)
    )


def test_the_factors_of_unlikely_variants_are_close_to_the_exact_ones():
    rng = np.random.default_rng(0)
    x = linked_genotypes(rng, 1500, 600, linkage=0.6)
    y = binary(rng, 0.9 * x[:, 0])

    def log_evidence(*columns):
        design = np.column_stack([np.ones(1500), x[:, columns]])
        value, _, curvature = logistic(design, y, 1.0, np.array([0] + [1.0] * len(columns)))
        return value - np.linalg.slogdet(curvature)[1] / 2

    found = gwasel.bmu(x, pheno=y, prior_sd=1, baseline="fixed", seed=1).variants
    exact = np.array([log_evidence(0, j) for j in range(1, 600)]) - log_evidence(0)
    errors = np.abs(column(found, "LOG10_BF")[1:] - exact / np.log(10))
    assert 0 < np.median(errors) < 0.01
    assert np.quantile(errors, 0.99) < 0.1


def test_missing_calls_do_not_hand_the_signal_to_a_neighbour():
    pips = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        x = linked_genotypes(rng, 6000, 6, linkage=0, frequencies=(0.3, 0.4))
        x[:, 1] = np.where(rng.random(6000) < 0.025, x[:, 1], x[:, 0])
        y, gappy = binary(rng, 0.8 * x[:, 0]), x.copy()
        gappy[rng.random(6000) < 0.1, 0] = np.nan
        runs = (gwasel.bmu(x, pheno=y), gwasel.bmu(gappy, pheno=y), gwasel.bmu(gappy, pheno=y, fill="mean"))
        pips.append([column(run.variants, "PIP")[0] for run in runs])
    complete, linked, mean = np.mean(pips, 0)
    assert linked > complete - 0.1 > 0.7 > mean


def test_not_converging_is_status_3_with_results(cohort):
    short = ("bmu", "--bfile", cohort, "--seed", 1, "--out", "r")
    assert "Not converged" in cli(*short, "--max-iterations", 50, status=3)
    assert manifest("r", "bmu")["status"] == "not_converged"
    assert len(read_rows("r.bmu.variants.tsv")) == 2600
    cli(*short, "--max-iterations", 50, "--allow-unconverged")
    assert "Not converged" in cli(*short, "--iterations", 50)
    assert "--max-size" in cli(*short, "--max-size", 2, status=3)


@pytest.mark.parametrize("iterations", [1, 2, 5, 11])
@pytest.mark.parametrize("sampler", ["informed", "single-flip"])
def test_absurdly_short_runs_still_finish(small, sampler, iterations):
    result = gwasel.bmu("small", sampler=sampler, iterations=iterations, chains=1 + iterations % 2, seed=1)
    assert not result.converged
    assert np.isfinite(column(result.variants, "LOG10_BF")).all()


@pytest.mark.parametrize("coding", ["additive", "dominant", "recessive", "any"])
@pytest.mark.parametrize("scale", [1, 0.999], ids=["calls", "dosages"])
def test_calls_missing_among_cases_are_no_effect(coding, scale):
    rng = np.random.default_rng(0)
    x = linked_genotypes(rng, 20_000, 3, linkage=0.7, frequencies=(0.4, 0.6))
    y = rng.integers(2, size=20_000)
    complete = column(gwasel.bmu(scale * x, pheno=y, coding=coding).variants, "PIP")
    x[(y == 1) & (rng.random(20_000) < 0.15), 1] = np.nan
    assert column(gwasel.bmu(scale * x, pheno=y, coding=coding).variants, "PIP")[1] < complete[1] + 0.15


def test_pips_respect_max_size(cohort):
    for options in ({}, {"chr": 1, "to_bp": 400_000}):
        run = gwasel.bmu(cohort, max_size=1, iterations=200, seed=1, **options)
        assert column(run.variants, "PIP").sum() < 1.001 * run.manifest["diagnostics"]["blocks"]
    assert run.manifest["diagnostics"]["blocks"] == 1


@pytest.mark.parametrize("effect", [0, 1.5])
def test_einsum_never_gets_an_empty_axis(monkeypatch, effect):
    """It would read stray memory, and now and then return NaN."""
    einsum, rng = np.einsum, np.random.default_rng(1)

    def checked(subscripts, *operands, **options):
        result = einsum(subscripts, *operands, **options)
        assert not result.size or all(np.size(operand) for operand in operands), subscripts
        return result

    monkeypatch.setattr(np, "einsum", checked)
    x = linked_genotypes(rng, 600, 200)
    gwasel.ibmu(x, pheno=binary(rng, effect * x[:, 9]), annot=rng.normal(size=200), iterations=100, seed=1)
    gwasel.bmu(x, pheno=binary(rng, effect * x[:, 9]), baseline="fixed", iterations=100, seed=1)


def test_among_thousands_of_pips_only_chains_that_disagree_are_said_to():
    events = np.random.default_rng(0).random((4000, 6000)) < 0.5
    events[:1000, 0] = np.random.default_rng(1).random(1000) < 0.75
    errors = frequencies(sparse.csr_array(events * 1.0), 4)[1] / (0.5 / 4000**0.5)
    assert errors[0] > 6 and errors[1:].max() < 1.5
