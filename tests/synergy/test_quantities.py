"""Scans of quantitative outcomes, of relatives and with an exposure; and which findings are independent."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import f as fisher_f

import gwasel
from benchmarks.cohorts import read_calls, trait
from gwasel.synergy.search.outcome import Quantity
from tests.helpers import DATA, binary, column, dataset, linked_genotypes, needs_data, sets_of, write_table
from tests.reference.scan import indicators, levels_of, likelihood_ratio
from tests.synergy.test_exactness import awkward_cohort

PLAIN = {"background": "none", "transform": "none"}


def left_by(design, y):
    beta, _, rank, _ = np.linalg.lstsq(design, y, rcond=1e-9)
    return np.sum((y - design @ beta) ** 2), rank


def anova(levels, y, z):
    """F, DF, -log10 P and the synergy."""
    called, order = ~np.isnan(levels).any(1), levels.shape[1]
    levels, y, z = levels[called], y[called], z[called]
    (small, lower), (large, rank) = (
        left_by(np.hstack([z, indicators(levels, k)]), y) for k in (order - 1, order)
    )
    statistic = (small - large) / max(rank - lower, 1) / (large / (len(y) - rank))
    synergy = sum(
        (-1) ** (order - size + 1)
        * np.log(left_by(indicators(levels[:, axes], size), y)[0] / y.var() / len(y))
        / 2
        for size in range(1, order + 1)
        for axes in map(list, combinations(range(order), size))
    )
    return (
        statistic,
        rank - lower,
        -fisher_f.logsf(statistic, rank - lower, len(y) - rank) / np.log(10),
        synergy,
    )


def quantitative_cohort(order, p):
    x, _ = awkward_cohort(order, 400, p)
    rng, filled = np.random.default_rng(order), np.nan_to_num(x)
    z = rng.standard_normal((400, 2))
    return (
        x,
        50 + z[:, 0] + filled[:, 2] + 0.5 * filled[:, 4] * filled[:, -1] + 2 * rng.standard_normal(400),
        z,
    )


@pytest.mark.parametrize(("order", "p"), [(1, 30), (2, 70), (3, 13), (4, 7)])
@pytest.mark.parametrize("n_covariates", [0, 2])
def test_the_top_equals_brute_force(order, p, n_covariates):
    x, y, z = quantitative_cohort(order, p)
    z, levels = z[:, :n_covariates], levels_of(x, "genotype")
    truth = {tuple(f"V{j + 1}" for j in s): anova(levels[:, s], y, z) for s in combinations(range(p), order)}
    for rank_by, place, name in (("test", 2, "NEG_LOG10_P"), ("synergy", 3, "SYNERGY")):
        table = gwasel.synergy_scan(
            x, pheno=y, covar=z if n_covariates else None, order=order, rank_by=rank_by, top=100, **PLAIN
        ).interactions
        best = -np.sort([-figures[place] for figures in truth.values()])[:100]
        assert np.allclose(column(table, name), best, atol=1e-5, equal_nan=True)
        found = np.column_stack([column(table, name) for name in ("STAT", "DF", "NEG_LOG10_P", "SYNERGY")])
        assert np.allclose(found, [truth[members] for members in sets_of(table)], atol=1e-4, equal_nan=True)


@pytest.mark.parametrize("kind", ["quantitative", "binary"])
def test_refitting_only_what_has_a_chance_loses_nothing(kind):
    rng = np.random.default_rng(1)
    x = linked_genotypes(rng, 1500, 170, missing=0.01, frequencies=(0.2, 0.8))
    z = rng.standard_normal((1500, 4))
    y = binary(rng, 0.4 * z.sum(1)) if kind == "binary" else z.sum(1) + rng.standard_normal(1500)
    few, every = (gwasel.synergy_scan(x, pheno=y, covar=z, top=top, **PLAIN) for top in (500, 15_000))
    assert sets_of(few.interactions) == sets_of(every.interactions)[:500]


def test_effects_cells_and_permutations_of_a_quantity():
    x, y, _ = quantitative_cohort(2, 12)
    run = gwasel.synergy_scan(x, pheno=y, permutations=30, seed=5, top=40, **PLAIN)
    row = run.interactions.to_pylist()[0]
    pair = x[:, [int(row[key][1:]) - 1 for key in ("ID1", "ID2")]]
    called = ~np.isnan(pair).any(1)
    design = np.column_stack([np.ones(400), pair, pair.prod(1)])[called]
    beta, (left,), *_ = np.linalg.lstsq(design, y[called], rcond=None)
    error = (left / (called.sum() - 4) * np.linalg.inv(design.T @ design)[3, 3]) ** 0.5
    assert (row["BETA"], row["SE"]) == pytest.approx((beta[3], error), rel=1e-4)
    cell = run.cells.to_pylist()[0]
    inside = (levels_of(x, "genotype")[:, [int(row[k][1:]) - 1 for k in ("ID1", "ID2")]] == 0).all(1)
    assert (cell["N"], cell["MEAN"], cell["SD"]) == pytest.approx(
        (inside.sum(), y[inside].mean(), y[inside].std(ddof=1))
    )
    shuffled = (Quantity(y).permuted(5, number) for number in range(30))
    best = np.array(
        [column(gwasel.synergy_scan(x, pheno=each, top=1, **PLAIN).interactions, "P")[0] for each in shuffled]
    )
    expected = (1 + (best <= column(run.interactions, "P")[:, None]).sum(1)) / 31
    assert np.abs(column(run.interactions, "P_FWER") - expected).max() < 0.2 < np.ptp(expected)


@pytest.mark.parametrize("arms", [2, 3])
@pytest.mark.parametrize("order", [1, 2])
def test_an_exposure_joins_every_set(order, arms):
    x, y = awkward_cohort(4, 600, 8)
    arm, levels = np.random.default_rng(0).integers(arms, size=600), levels_of(x, "genotype")
    table = gwasel.synergy_scan(
        x, pheno=y, covar={"arm": arm}, interact="arm", order=order, **PLAIN
    ).interactions
    for members, statistic in zip(sets_of(table), column(table, "STAT"), strict=True):
        part = np.column_stack([arm, levels[:, [int(name[1:]) - 1 for name in members]]])
        called = ~np.isnan(part).any(1)
        assert statistic == pytest.approx(
            likelihood_ratio(part[called], y[called], None, y.mean())[0], abs=5e-3
        )


def excess(x, y, **options):
    run = gwasel.synergy_scan(x, pheno=y, max_p=1e-4, **options)
    return len(run.interactions) / run.manifest["results"]["tests"] / 1e-4


@pytest.mark.parametrize("flaw", ["skew", "variance", "duplicates"])
def test_null_scans_hold_their_level(flaw):
    rng = np.random.default_rng(2)
    x, y = linked_genotypes(rng, 1200, 900, 0.3, frequencies=(0.05, 0.5)), rng.standard_normal(1200)
    if flaw == "duplicates":
        x[800:], y[800:] = x[:400], y[:400]
        x[rng.random(x.shape) < 0.01] = np.nan
    y = (
        np.exp(0.6 * y)
        if flaw == "skew"
        else y * (1 + (flaw == "variance") * 2 * x[:, x.mean(0).argsort()[200]])
    )
    assert excess(x, y) < 2 < excess(x, y, **PLAIN)


@needs_data
@pytest.mark.parametrize("step", [8, 14], ids=["by samples", "by variants"])
def test_relatives(step):
    calls = read_calls(dataset("mice"))
    y = trait(calls, np.empty(0, int), 0, np.arange(len(calls)), 0.6, np.random.default_rng(0))
    assert excess(calls[::step].T, y) < 2 < excess(calls[::step].T, y, polygenic="none")


def test_inflation_is_one_on_rare_variants_and_is_taken_out_where_it_is_high():
    rng = np.random.default_rng(3)
    x = linked_genotypes(rng, 2000, 300, 0, frequencies=(0.002, 0.03))
    run = gwasel.synergy_scan(x, pheno=rng.integers(2, size=2000), top=1)
    assert run.manifest["diagnostics"]["genomic_inflation"] == pytest.approx(1, abs=0.12)
    x, y = linked_genotypes(rng, 700, 1000, 0).repeat(2, axis=0), rng.standard_normal(700).repeat(2)
    x[::2] = np.where(rng.random((700, 1000)) < 0.3, x[::2][::-1], x[::2])  # as twins would be, but unlike
    run = gwasel.synergy_scan(x, pheno=y, max_p=1e-4)
    assert len(run.interactions) < 2e-4 * run.manifest["results"]["tests"]


def test_echoes_are_told_from_a_second_interaction():
    rng = np.random.default_rng(1)
    x = linked_genotypes(rng, 4000, 60, 0.85, frequencies=(0.3, 0.7))
    centred = x - x.mean(0)
    run = gwasel.synergy_scan(
        x,
        pheno=1.2 * centred[:, 5] * centred[:, 30]
        + 0.4 * centred[:, 18] * centred[:, 50]
        + rng.standard_normal(4000),
        transform="none",
    )
    flags = column(run.interactions, "INDEPENDENT")
    assert sets_of(run.interactions.filter(flags == 1)) == [("V6", "V31"), ("V19", "V51")]
    assert (flags == 0).sum() > 3 and run.manifest["results"]["independent"] == 2
    assert np.array_equal(np.isnan(flags), np.isnan(column(run.interactions, "P_CONDITIONAL")))


@needs_data
def test_real_interactions():
    mice = DATA / "mice"
    run = gwasel.synergy_scan(mice / "mice", covar=[mice / "covar.tsv", mice / "pcs.eigenvec"])
    kept = run.interactions.filter(column(run.interactions, "INDEPENDENT") == 1).to_pylist()
    assert len(kept) <= 4 and (kept[0]["CHROM1"], kept[0]["CHROM2"]) == ("2", "4")
    run = gwasel.synergy_scan(
        dataset("arabidopsis"), pheno=DATA / "arabidopsis/pheno.tsv", pheno_name="But.3.enyl.Mean"
    )
    assert run.interactions.select(["CHROM1", "CHROM2"]).to_pylist()[0] == {"CHROM1": "4", "CHROM2": "5"}


def test_long_genes_are_not_enriched_by_their_length():
    rng = np.random.default_rng(5)
    x, sizes = linked_genotypes(rng, 300, 1500, 0.3), np.rint(rng.lognormal(1, 1.1, 400)).clip(1)
    genes = np.repeat(np.arange(400), sizes.astype(int))[:1500]
    write_table("genes", {"ID": [f"V{j + 1}" for j in range(1500)], "GENE": [f"G{gene}" for gene in genes]})
    longest = np.argsort(-np.bincount(genes))[:25]
    Path("sets.gmt").write_text("\t".join(["long", "", *(f"G{gene}" for gene in longest)]))
    found = []
    for _ in range(20):
        gwasel.synergy_scan(x, pheno=rng.integers(2, size=300), top=30, out="r", **PLAIN)
        table = gwasel.enrich(
            interactions="r.synergy.interactions.tsv", gene_sets="sets.gmt", regions="genes"
        ).enrichment
        found.append([table[name][0].as_py() for name in ("P", "OVERLAP", "EXPECTED")])
    p, overlaps, expected = np.transpose(found)
    assert np.sum(p < 0.05) <= 2 and overlaps.sum() == pytest.approx(expected.sum(), rel=0.1)
