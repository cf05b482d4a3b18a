"""Covariates, background effects, permutations and the calibration of P-values."""

import numpy as np
import pytest
from scipy.stats import chi2

import gwasel
from benchmarks.cohorts import read_calls
from gwasel.synergy import scan
from gwasel.synergy.exact.chisquare import critical_value, neg_log_p
from gwasel.synergy.search.outcome import Cases
from tests.helpers import binary, column, dataset, linked_genotypes, needs_data, sets_of
from tests.reference.regression import logistic
from tests.reference.scan import brute_force
from tests.synergy.test_exactness import awkward_cohort


@pytest.mark.parametrize("df", [1, 2, 3, 4, 7, 16])
def test_chi_square_tails(df):
    for statistic in (0.0, 0.3, 9.0, 150.0, 1300.0):
        assert neg_log_p(statistic, df) == pytest.approx(-chi2.logsf(statistic, df), rel=1e-9, abs=1e-12)
    assert 1e4 * 0.99 < neg_log_p(critical_value(1e4, df), df) <= 1e4


@pytest.mark.parametrize(("order", "p"), [(1, 12), (2, 9), (3, 5)])
@pytest.mark.parametrize("discrete", [False, True])
def test_adjusted_test_equals_the_refit_by_definition(order, p, discrete):
    x, y = awkward_cohort(7, 400, p)
    z = np.random.default_rng(0).standard_normal((400, 2)) + 0.5 * y[:, None]
    z = (z > 0.3) * 1.0 if discrete else z
    truth = brute_force(x, y, order, "genotype", z)
    plain = brute_force(x, y, order, "genotype")
    table = gwasel.synergy_scan(x, pheno=y, covar=z, order=order, background="none").interactions
    for heading, source, name in (
        ("STAT", truth, "stat"),
        ("DF", truth, "df"),
        ("NEG_LOG10_P", truth, "test"),
        ("TABLE_STAT", plain, "stat"),
    ):
        assert np.allclose(
            column(table, heading), [source[s][name] for s in sets_of(table)], atol=5e-3, equal_nan=True
        )


@pytest.mark.parametrize(
    "trouble", ["few cases", "many covariates", "a pure batch", "a member", "a strong pair"]
)
def test_refits_reach_the_top_where_the_null_is_a_poor_guide(trouble):
    rng = np.random.default_rng(1)
    x = linked_genotypes(rng, 500, 9, 0.6, missing=0.02, frequencies=(0.05, 0.5))
    z, filled = rng.standard_normal((500, 40 if trouble == "many covariates" else 3)), np.nan_to_num(x)
    if trouble == "a member":
        z[:, 1], z[:, 2] = filled[:, 0] == 1, filled[:, 0] == 2
    risk = 2 * z[:, 0] + filled[:, 0] + 5 * (trouble == "a strong pair") * filled[:, 2] * filled[:, 7]
    y = (
        binary(rng, risk)
        if trouble != "few cases"
        else 1 * (np.argsort(np.argsort(-risk - rng.logistic(size=500))) < 25)
    )
    if trouble == "a pure batch":
        z[:, 1] = (y == 0) & (rng.random(500) < 0.2)
    truth = brute_force(x, y, 2, "genotype", z)
    table = gwasel.synergy_scan(x, pheno=y, covar=z, background="none").interactions
    for heading, name in (("STAT", "stat"), ("DF", "df")):
        assert np.allclose(column(table, heading), [truth[s][name] for s in sets_of(table)], atol=5e-3)
    for row in table.filter(column(table, "SE") < 3).to_pylist():
        pair = x[:, [int(row[key][1:]) - 1 for key in ("ID1", "ID2")]]
        called = ~np.isnan(pair).any(1)
        own = pair[:, 1:] if trouble == "a member" and row["ID1"] == "V1" else pair
        _, mode, curvature = logistic(
            np.column_stack([np.ones(500), z, own, pair.prod(1)])[called], y[called]
        )
        error = np.linalg.pinv(curvature)[-1, -1] ** 0.5
        assert (row["BETA"], row["SE"]) == pytest.approx((mode[-1], error), abs=5e-3 * error)


def test_a_refit_does_not_depend_on_the_sets_beside_it():
    x, y = awkward_cohort(3, 600, 30)
    options = {"pheno": y, "covar": np.random.default_rng(0).standard_normal((600, 3)) + y[:, None]}
    everything = gwasel.synergy_scan(x, **options).interactions.select(["ID1", "ID2", "STAT", "BETA", "SE"])
    few = gwasel.synergy_scan(x, max_p=0.05, **options).interactions.select(everything.column_names)
    assert len(few) > 5 and few.equals(everything[: len(few)])


def test_the_score_screen_keeps_what_scoring_every_set_would(monkeypatch):
    x, y = awkward_cohort(8, 700, 120)
    shortlists, rank = [], scan.rank
    monkeypatch.setattr(
        scan, "rank", lambda shortlist, *rest: shortlists.append(shortlist) or rank(shortlist, *rest)
    )
    monkeypatch.setattr(scan, "_LEAST_REFITTED", 1)
    for top in (5, 1000):
        gwasel.synergy_scan(x, pheno=y, covar=np.random.default_rng(0).standard_normal(700) + y, top=top)
    few, everything = (np.concatenate(list(scan.merge(shortlist.runs))) for shortlist in shortlists)
    assert len(few) < len(everything) == 120 * 119 // 2
    assert (few[:50] == everything[:50]).all()


@needs_data
def test_the_coat_colour_interaction_is_first():
    result = gwasel.synergy_scan(dataset("mice"))
    assert sets_of(result.interactions)[0] == ("rs3687374", "rs6164040")
    assert len(result.manifest["results"]["background_variants"]) == 4


@needs_data
def test_one_additive_variant_makes_no_phantom_pair():
    y = binary(np.random.default_rng(1), 2.0 * (2 - read_calls(dataset("mice"))[2774]))
    plain, adjusted = (
        gwasel.synergy_scan(dataset("mice"), pheno=y, background=mode) for mode in ("none", "auto")
    )
    assert plain.manifest["results"]["significant"] > 0
    assert adjusted.manifest["results"]["significant"] == 0


def test_structure_is_adjusted_away_and_planted_pairs_are_kept():
    made = gwasel.simulate(
        samples=3000, variants=700, populations=4, fst=0.1, min_maf=0.15, causal=0, covariates=0, seed=2
    )
    x = np.column_stack(made.genotypes.columns[2:]).astype(float)
    rng = np.random.default_rng(3)
    centred, planted = x - x.mean(0), [(30, 400), (150, 620)]
    pcs = np.linalg.svd(centred / x.std(0), full_matrices=False)[0][:, :5]
    y = binary(
        rng,
        np.repeat([-1.5, 1.5, -0.5, 1], 750) + sum(1.3 * centred[:, i] * centred[:, j] for i, j in planted),
    )
    plain, adjusted = (
        gwasel.synergy_scan(x, pheno=y, covar=z, background="none", inter_chr=False) for z in (None, pcs)
    )
    assert plain.manifest["diagnostics"]["genomic_inflation"] > 1.2
    assert adjusted.manifest["diagnostics"]["genomic_inflation"] == pytest.approx(1, abs=0.12)
    significant = adjusted.interactions.filter(column(adjusted.interactions, "P_BONFERRONI") < 0.05)
    assert {(f"V{i + 1}", f"V{j + 1}") for i, j in planted} <= set(sets_of(significant))
    null = gwasel.synergy_scan(
        x, pheno=binary(rng, np.repeat([-1.5, 1.5, -0.5, 1], 750)), covar=pcs, max_p=0.001
    )
    assert 0.4 < len(null.interactions) / null.manifest["results"]["tests"] / 0.001 < 2


@pytest.mark.parametrize(("order", "p"), [(3, 45), (4, 19)])
def test_sparse_cells_do_not_inflate_higher_orders(order, p):
    rng = np.random.default_rng(order)
    x = linked_genotypes(rng, 600, p, linkage=0, frequencies=(0.1, 0.4))
    table = gwasel.synergy_scan(
        x, pheno=rng.integers(2, size=600), order=order, background="none", top=10**5
    ).interactions
    uncorrected = chi2.sf(column(table, "STAT"), np.maximum(column(table, "DF"), 1))
    assert np.mean(column(table, "P") < 0.01) < 0.02
    assert np.mean(column(table, "P") < 0.01) < np.mean(uncorrected < 0.01)


@pytest.mark.parametrize("measure", ["test", "synergy"])
def test_permuted_scans_equal_scans_of_the_permuted_outcome(measure):
    x, y = awkward_cohort(9, 250, 30)[0], np.random.default_rng(3).integers(2, size=250)
    options = {"rank_by": measure, "background": "none"}
    heading = "NEG_LOG10_P" if measure == "test" else "SYNERGY"
    table = gwasel.synergy_scan(x, pheno=y, permutations=30, seed=5, top=60, **options).interactions
    outcome = Cases.given(y, None, False)
    best = [
        column(gwasel.synergy_scan(x, pheno=outcome.permuted(5, k), top=1, **options).interactions, heading)[
            0
        ]
        for k in range(30)
    ]
    expected = (1 + (np.array(best) >= column(table, heading)[:, None]).sum(1)) / 31
    assert len(set(expected)) > 1
    assert np.allclose(column(table, "P_FWER"), expected)


def test_adjusted_permutations_keep_strata_and_hold_their_level():
    rng = np.random.default_rng(0)
    outcome = Cases.given(rng.integers(2, size=500), rng.random(500), True)
    assert (
        np.bincount(outcome.strata, outcome.permuted(1, 0)) == np.bincount(outcome.strata, outcome.values)
    ).all()
    smallest = []
    for seed in range(40):
        x, z = linked_genotypes(rng, 400, 12), rng.standard_normal(400)
        found = gwasel.synergy_scan(
            x, pheno=binary(rng, z + 1.5 * x[:, 5]), covar=z, permutations=39, seed=seed
        )
        smallest.append(column(found.interactions, "P_FWER").min())
    assert 0.35 < np.mean(smallest) < 0.75
