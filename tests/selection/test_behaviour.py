"""What the defaults promise on data too large to enumerate."""

import numpy as np
import pytest
from scipy import sparse
from scipy.signal import lfilter
from scipy.special import log_ndtr

import gwasel
from gwasel.core.jit import kernel
from gwasel.selection import averaging, conditionals, sample
from gwasel.selection.diagnostics import frequencies, mixing
from gwasel.selection.probit import log_excluded
from tests.helpers import binary, cli, column, linked_genotypes, manifest, read_rows


def test_the_spline_of_the_normal_tail():
    evaluate = kernel(lambda x: log_excluded(x))
    x = np.linspace(-9.9, 9.9, 1001)
    assert np.allclose([evaluate(value) for value in x], log_ndtr(-x), rtol=2e-6, atol=0)
    assert evaluate(14.0) == pytest.approx(log_ndtr(-14), abs=0.1)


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


def test_the_approximation_for_unlikely_variants_is_close(cohort, monkeypatch):
    options = {"covar": f"{cohort}.simulate.covar.tsv", "seed": 1, "iterations": 300}
    monkeypatch.setattr(sample, "_MOST", 12)
    usual = gwasel.bmu(cohort, **options).variants
    monkeypatch.setattr(averaging, "EXACT_ABOVE", -np.inf)
    monkeypatch.setattr(conditionals, "_weigh", exact_for_all(conditionals._weigh))
    errors = np.abs(column(usual, "LOG10_BF") - column(gwasel.bmu(cohort, **options).variants, "LOG10_BF"))
    assert 0 < np.median(errors) < 0.01
    assert np.quantile(errors, 0.99) < 0.1


def exact_for_all(weigh):
    def wrapped(model, scale, moves, *rest):
        moves["log_ratio"] += 1000
        weigh(model, scale, moves, *rest)
        moves["log_ratio"] -= 1000

    return wrapped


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
    assert column(gwasel.bmu(cohort, max_size=1, iterations=200, seed=1).variants, "PIP").sum() < 1.001
