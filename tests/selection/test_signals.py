"""An answer for every peak, and none where nothing acts."""

from pathlib import Path

import numpy as np
import pytest
from scipy.special import logit

import gwasel
from gwasel.api.selection.analysis import Selection
from gwasel.core.predictors import Dosages
from gwasel.selection.build.sample_sizes import sample_sizes
from gwasel.selection.posterior.peaks import answers
from gwasel.selection.posterior.signals import signal_of
from tests.helpers import DATA, cli, column, dataset, linked_genotypes, needs_data, read_rows, write_fileset
from tests.reference.posterior import enumerate_posterior
from tests.selection.test_summaries import members, results, study


@pytest.mark.parametrize("sampler", ["enumerate", "informed"])
def test_a_signals_chances_and_factors_against_enumeration(sampler, monkeypatch):
    """With one member at most, a signal that reaches every variant is the whole posterior."""
    rng, seen, view = np.random.default_rng(3), [], Selection._view
    x = linked_genotypes(rng, 500, 6, linkage=0.97, frequencies=(0.4, 0.6))
    y = 0.2 * x[:, 2] + rng.standard_normal(500)
    monkeypatch.setattr(
        Selection, "_view", lambda self, posterior: seen.append(posterior) or view(self, posterior)
    )
    gwasel.bmu(x, pheno=y, max_size=1, baseline="fixed", sampler=sampler, max_iterations=2000, seed=1)
    truth = enumerate_posterior(x, y, learned=False, quantitative=True, max_size=1)
    (signal,), pips = seen[0].signals, truth.pip[seen[0].signals[0].variants]
    assert 0.5 < pips.sum() < 0.98 and len(pips) == 6
    assert signal.chance == pytest.approx(pips.sum(), abs=0.015)
    expected = np.log(pips / (1 - pips.sum())) - logit(truth.prior[signal.variants])
    assert np.allclose(signal.log_factors(seen[0].prior_log_odds), expected, atol=0.2)


def test_two_signals_never_share_a_lead():
    x = linked_genotypes(np.random.default_rng(0), 300, 4, linkage=0).astype(np.float32)
    x[:, 1] = x[:, 0]
    chances = np.array([[0.2, 0.19, 0.18, 0.1], [0.3, 0.29, 0.1, 0.2]])
    signals = [signal_of(0, each, np.log(1 - each.sum()), 0) for each in chances]
    found = answers(
        Dosages(x.T.__getitem__, 300, 4), signals, np.empty(0, int), np.zeros(4), np.zeros(4), np.inf
    )
    assert [(answer.lead, answer.signal) for answer in found] == [(0, 1), (2, 0)]


def test_the_table_names_sets_shadows_joint_effects_and_genes():
    rng = np.random.default_rng(1)
    x = linked_genotypes(rng, 6000, 40, linkage=0, frequencies=(0.3, 0.5))
    x[:, 12] = np.where(rng.random(6000) < 0.4, x[:, 10], x[:, 12])
    x[:, 30] = np.where(rng.random(6000) < 0.17, x[:, 10], x[:, 30])
    y = 1.2 * x[:, 10] - 0.3 * x[:, 12] + rng.standard_normal(6000)
    write_fileset("f", x, y)
    Path("genes.bed").write_text("1\t0\t2000\tFAR\n1\t10500\t11500\tHOME\n1\t33000\t34000\t=NEXT\n")
    printed = cli("bmu", "--bfile", "f", "--genes", "genes.bed", "--seed", 1, "--out", "r")
    first, second, shadow = read_rows("r.bmu.signals.tsv")
    names = "LEAD", "STATUS", "GENE", "GENE_DISTANCE"
    assert [tuple(map(row.get, names)) for row in (first, second, shadow)] == [
        ("rs11", "set", "HOME", "0"), ("rs13", "set", "HOME", "1500"), ("rs31", "shadow", "'=NEXT", "2001"),
    ]  # fmt: skip
    assert (first["RSID"], first["VARIANTS"], shadow["NOTE"]) == (
        "rs11",
        "rs11",
        "Explained by signal 1 (rs11)",
    )
    design = np.column_stack([np.ones(6000), x[:, [10, 12]]])
    effects, (squares,) = np.linalg.lstsq(design, y)[:2]
    error = np.sqrt(np.linalg.inv(design.T @ design)[2, 2] * squares / 5997)
    assert (float(second["JOINT_BETA"]), float(second["JOINT_SE"])) == pytest.approx(
        (effects[2], error), rel=1e-3
    )
    assert float(second["MARGINAL_BETA"]) > 0 and printed.index("Signals") < printed.index("Top variants")
    cli("report", "--out", "r")
    assert "HOME" in Path("r.report.html").read_text()


def test_a_peak_that_the_panel_lacks_is_listed():
    _, found = study(7, 5000, 80, {40: 15})
    found["A2"][40] = "C"
    last = gwasel.bmu("panel", sumstats=found, seed=1).signals.to_pylist()[-1]
    assert (last["LEAD"], last["POS"], last["STATUS"], last["NOTE"]) == (
        "rs41",
        41_000,
        "excluded",
        "alleles disagree",
    )


@pytest.mark.parametrize("kind", ["zeros", "counts", "ceiling"])
def test_a_trait_that_is_mostly_one_value_keeps_its_signal_and_gets_no_other(kind):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        x = np.hstack(
            [
                linked_genotypes(rng, 1000, 300, 0.98),
                rng.binomial(2, rng.uniform(0.002, 0.02, 700), (1000, 700)),
            ]
        )
        x[:, 0] = rng.binomial(2, 0.3, 1000)
        rates = 0.012 * 3.6 ** x[:, 0] if seed else np.full(1000, 0.03)
        y = (
            rng.poisson(rates)
            if kind == "counts"
            else (rng.random(1000) < rates) * np.exp(rng.standard_normal(1000))
        )
        run = gwasel.bmu(
            x, pheno=100 - y if kind == "ceiling" else y * 1.0, pheno_type="quantitative", seed=1
        )
        assert run.converged and run.loci["LEAD"].to_pylist() == ["V1"] * bool(seed)
        assert np.nanmax(column(run.variants, "NEG_LOG10_P")[1:]) < 5.5


def test_many_covariates_each_take_a_degree_of_freedom():
    rng = np.random.default_rng(0)
    x, z = linked_genotypes(rng, 150, 900, 0.3), rng.standard_normal((150, 60))
    run = gwasel.bmu(x, pheno=x[:, 0] * 1.5 + z.sum(1) + rng.standard_normal(150), covar=z, seed=1)
    assert run.converged and run.loci["LEAD"].to_pylist() == ["V1"]
    assert 0.02 < np.mean(column(run.variants, "NEG_LOG10_P") > np.log10(20)) < 0.08


def test_standard_errors_tell_the_sample_sizes_unless_effects_are_standardised():
    rng = np.random.default_rng(0)
    f, n, unknown = rng.uniform(0.02, 0.98, 600), np.where(np.arange(600) % 3, 3e5, 1e5), np.full(600, np.nan)
    errors = (2 * f * (1 - f) * n * np.exp(0.04 * rng.standard_normal(600))) ** -0.5
    assert np.allclose(sample_sizes(np.full(600, 3e5), errors, f, np.inf, unknown), n, rtol=0.16)
    found = sample_sizes(unknown, errors, f, np.inf, unknown)
    assert np.allclose(found / found.max(), n / 3e5, rtol=0.16)
    assert np.array_equal(sample_sizes(n, errors, f, np.inf, unknown), n)
    assert np.array_equal(sample_sizes(n, n**-0.5, f, np.inf, unknown), n)
    assert np.allclose(sample_sizes(n, unknown, f, np.inf, np.full(600, 0.5)), n / 2)


def test_an_n_that_only_the_errors_show_makes_no_false_set():
    x, _ = study(6, 20_000, 120, {60: 1}, 5000, 0.99)
    y = 0.3 * x[:, 60] + np.random.default_rng(0).standard_normal(20_000)
    whole, third = results(x, y), results(x[:7000], y[:7000])
    found = {name: np.where(np.arange(120) % 2, whole[name], third[name]) for name in whole if name != "N"}
    assert [
        60 in each for each in members(gwasel.bmu("panel", sumstats=found | {"EAF": x.mean(0) / 2}, seed=1))
    ] == [True]


def test_signals_beside_a_giant_are_found():
    signals = {30: 14, 250: 150, 470: -14}
    run = gwasel.bmu("panel", sumstats=study(3, 40_000, 500, signals, 1000, 0.9)[1], seed=1)
    assert sorted(len(each & set(signals)) for each in members(run)) == [1, 1, 1]
    assert set(run.signals["STATUS"].to_pylist()) <= {"set", "shadow"}


def test_ld_that_outruns_the_blocks_gives_one_set(monkeypatch):
    monkeypatch.setattr("gwasel.selection.build.partition.cut", lambda *_: np.arange(0, 401, 50))
    rng = np.random.default_rng(0)
    x = linked_genotypes(rng, 6000, 400, 0.5)
    x[:, 5::20] = np.where(rng.random((6000, 20)) < 0.88, x[:, [200]], rng.permutation(x[:, 200])[:, None])
    write_fileset("panel", x[4000:], np.zeros(2000))
    found = results(x[:4000], 0.5 * x[:4000, 200] + rng.standard_normal(4000))
    assert members(gwasel.bmu("panel", sumstats=found, seed=1)) == [{200}]


def test_results_cut_to_their_significant_rows_are_refused_but_for_a_few():
    rng = np.random.default_rng(0)
    x = linked_genotypes(rng, 3000, 40, 0)
    write_fileset("panel", x, np.zeros(3000), chromosomes=["1"] * 4 + ["2"] * 36)
    found = results(x, x.sum(1) + rng.standard_normal(3000))
    with pytest.raises(gwasel.InputError, match="only significant results"):
        gwasel.bmu("panel", sumstats=found)
    eight = gwasel.bmu("panel", sumstats={name: values[:8] for name, values in found.items()}, seed=1)
    assert eight.converged and len(eight.credible_sets) == 8


def test_ld_that_explains_nothing_is_an_error():
    _, found = study(1, 20_000, 300, {50: 12, 150: 12, 250: 12}, linkage=0.99)
    found["BETA"] *= np.random.default_rng(0).choice([-1, 1], 300)
    with pytest.raises(gwasel.InputError, match="so poorly"):
        gwasel.bmu("panel", sumstats=found, seed=1)


@needs_data
def test_a_mendelian_trait_among_relatives():
    """Albino is on chromosome 7. A background must not take it, and the tests elsewhere need one."""
    run = gwasel.bmu(
        dataset("mice"), pheno=DATA / "mice/pheno.tsv", pheno_name="albino", polygenic="on", seed=1
    )
    assert run.converged and run.loci["CHROM"].to_pylist() == ["7"]
    elsewhere = column(run.variants, "NEG_LOG10_P")[column(run.variants, "CHROM") != "7"]
    assert elsewhere.max() < 6 and 0.15 < np.median(elsewhere) < 0.4


@pytest.mark.parametrize("count", [1, 2, 3])
def test_signals_that_fill_a_short_chromosome_are_not_taken_for_mismatch(count):
    rng = np.random.default_rng(0)
    x = linked_genotypes(rng, 3000, 60, 0)
    write_fileset("panel", x, np.zeros(3000), chromosomes=["1"] * count + ["2"] * (60 - count))
    found = results(x, 0.4 * x[:, :count].sum(1) + rng.standard_normal(3000))
    run = gwasel.bmu("panel", sumstats=found, seed=1)
    assert sorted(map(min, members(run))) == list(range(count))
