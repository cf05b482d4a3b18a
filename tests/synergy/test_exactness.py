"""A plain scan's output must equal that of scoring every set exactly."""

from functools import cache
from itertools import combinations

import numpy as np
import pytest

import gwasel
from gwasel.synergy import ranking
from gwasel.synergy.search import job as search
from gwasel.synergy.search import tiling
from gwasel.synergy.search.outcome import Cases
from gwasel.synergy.search.rosters import PIECE
from tests.helpers import (
    binary,
    column,
    dataset,
    linked_genotypes,
    needs_data,
    read_rows,
    sets_of,
    write_fileset,
)
from tests.reference.regression import logistic
from tests.reference.scan import brute_force, levels_of, likelihood_ratio

COLUMNS = {
    "test": "NEG_LOG10_P",
    "synergy": "SYNERGY",
    "adjusted-synergy": "ADJ_SYNERGY",
    "watanabe": "WATANABE",
    "han": "HAN",
    "schneidman": "SCHNEIDMAN",
    "ignac": "IGNAC",
}


def awkward_cohort(seed, n, p):
    """Strong linkage and main effects, a twin, a rare variant and missing calls."""
    rng = np.random.default_rng(seed)
    x = linked_genotypes(rng, n, p, linkage=0.93)
    x[:, 1], x[:, 3] = 2 - x[:, 0], rng.random(n) < 0.03
    y = binary(rng, 1.5 * x[:, 2] + 0.7 * x[:, 4] * x[:, -1])
    x[:, 2:][rng.random((n, p - 2)) < 0.04] = np.nan
    return x, y


@cache
def solved(order, coding):
    x, y = awkward_cohort(order, 331, {1: 40, 2: 22, 3: 10, 4: 7}[order])
    return x, y, brute_force(x, y, order, coding)


@pytest.mark.parametrize("coding", ["genotype", "dominant", "recessive"])
@pytest.mark.parametrize(
    ("order", "measure"),
    [(o, m) for o in (1, 2, 3, 4) for m in COLUMNS if o == 2 or m not in ("schneidman", "ignac")],
)
def test_top_equals_brute_force(order, coding, measure):
    x, y, truth = solved(order, coding)
    table = gwasel.synergy_scan(
        x, pheno=y, order=order, coding=coding, rank_by=measure, all_measures=True, background="none", top=12
    ).interactions
    best = np.sort([-values[measure] for values in truth.values()])[:12]
    tolerance = {"atol": 2e-3 if measure == "test" else 1e-9, "rtol": 1e-6, "equal_nan": True}
    assert np.allclose(column(table, COLUMNS[measure]), -best, **tolerance)
    for name, heading in (COLUMNS | {"stat": "STAT", "df": "DF", "n": "N"}).items():
        if heading in table.column_names:
            assert np.allclose(
                column(table, heading),
                [truth[s][name] for s in sets_of(table)],
                rtol=1e-6,
                atol=2e-3 if name in ("test", "stat") else 1e-9,
                equal_nan=True,
            )


@pytest.mark.parametrize(("order", "p", "n"), [(2, 150, 97), (2, 150, 2501), (3, 26, 413), (4, 12, 600)])
@pytest.mark.parametrize("seed", range(3))
def test_the_screen_never_drops_a_set_that_qualifies(order, p, n, seed):
    x, y = awkward_cohort(seed, n, p)
    options = {"pheno": y, "order": order, "background": "none"}
    everything = gwasel.synergy_scan(x, top=10**6, **options).interactions
    assert gwasel.synergy_scan(x, top=20, **options).interactions.equals(everything[:20])
    passing = everything.filter(column(everything, "P") <= 0.05)
    assert sets_of(gwasel.synergy_scan(x, max_p=0.05, **options).interactions) == sets_of(passing)


@pytest.mark.parametrize(("order", "p"), [(2, 14), (3, 7)])
@pytest.mark.parametrize("n", [PIECE, 2 * PIECE + 13])
def test_samples_counted_in_pieces_give_the_same_tables(order, p, n):
    x, y = awkward_cohort(1, n, p)
    options = {"order": order, "background": "none", "rank_by": "synergy", "top": 9}
    found = gwasel.synergy_scan(x, pheno=y, permutations=2, seed=1, **options).interactions
    best = sorted(values["synergy"] for values in brute_force(x, y, order, "genotype").values())[::-1]
    assert np.allclose(column(found, "SYNERGY"), best[:9], atol=1e-9)
    shuffled = (Cases.given(y, None, False).permuted(1, number) for number in range(2))
    rivals = [column(gwasel.synergy_scan(x, pheno=s, **options).interactions, "SYNERGY")[0] for s in shuffled]
    expected = (1 + (np.array(rivals) >= column(found, "SYNERGY")[:, None]).sum(1)) / 3
    assert np.allclose(column(found, "P_FWER"), expected)


def test_every_tile_and_shelf_boundary(monkeypatch):
    """Many stripes, units and shelved runs give the same list as few."""
    x, y = awkward_cohort(5, 120, 1300)
    options = {"pheno": y, "background": "none", "max_p": 0.01}
    expected = gwasel.synergy_scan(x, **options)
    monkeypatch.setattr(tiling, "_STRIPE_CALLS", 1)
    monkeypatch.setattr(tiling, "_UNIT_CALLS", 1)
    monkeypatch.setattr(search, "RUN_LENGTH", 64)
    monkeypatch.setattr(ranking, "RUN_LENGTH", 100)
    monkeypatch.setattr(ranking, "_MERGE_RECORDS", 500)
    found = gwasel.synergy_scan(x, **options)
    assert len(found.interactions) > 5000
    assert found.manifest["results"]["tests"] == 1300 * 1299 // 2
    assert found.interactions.equals(expected.interactions)
    assert found.variants.equals(expected.variants)
    for row in found.interactions.take(np.arange(0, 5000, 250)).to_pylist():
        levels = levels_of(x, "genotype")[:, [int(row["ID1"][1:]) - 1, int(row["ID2"][1:]) - 1]]
        called = ~np.isnan(levels).any(1)
        assert row["STAT"] == pytest.approx(likelihood_ratio(levels[called], y[called])[0], abs=2e-3)


@needs_data
@pytest.mark.parametrize("name", ["pnat", "ra_genes", "asthma", "mice"])
def test_boost_statistics(name):
    table = gwasel.synergy_scan(dataset(name), background="none", top=2000).interactions
    ours = dict(zip(sets_of(table), column(table, "TABLE_STAT"), strict=True))
    reference = read_rows(dataset(name).with_name("reference.boost.tsv"))
    assert len(reference) == 200
    for row in reference:
        assert ours[row["ID1"], row["ID2"]] == pytest.approx(float(row["STAT"]), abs=0.01)


@pytest.mark.parametrize("order", [2, 3])
@pytest.mark.parametrize("adjusted", [False, True])
def test_pair_filters_apply_before_top_and_reduce_the_count(order, adjusted):
    x, y = awkward_cohort(2, 300, 14)
    write_fileset("f", x, y + 1, chromosomes=["1"] * 6 + ["2"] * 5 + ["3"] * 3)
    options = {"order": order, "background": "none", "covar": np.arange(300.0) % 7.5 if adjusted else None}
    everything = gwasel.synergy_scan("f", **options).interactions
    for filters, passes in (
        ({"min_distance": 3000}, lambda row: row["DISTANCE"] is None or row["DISTANCE"] >= 3000),
        ({"inter_chr": True}, lambda row: len({row[f"CHROM{k + 1}"] for k in range(order)}) == order),
        ({"max_r2": 0.2}, lambda row: row["R2"] <= 0.2),
    ):
        expected = everything.filter([passes(row) for row in everything.to_pylist()])
        found = gwasel.synergy_scan("f", top=9, **options, **filters)
        assert sets_of(found.interactions) == sets_of(expected)[:9]
        assert 9 < found.manifest["results"]["tests"] == len(expected) < len(everything)
        assert np.allclose(
            column(found.interactions, "P_BONFERRONI"),
            np.minimum(column(expected[:9], "P") * len(expected), 1),
        )


@pytest.mark.parametrize(
    ("first", "second"), [({1, 5, 9}, None), ({1, 2, 3}, {7, 8}), ({2, 6, 7}, {1, 6, 7, 9}), ({3, 4}, {3, 4})]
)
def test_two_lists_give_each_pair_between_them_once(first, second, tmp_path):
    x, y = awkward_cohort(3, 200, 10)
    for name, members in (("a", first), ("b", second or ())):
        (tmp_path / name).write_text("\n".join(f"V{j}" for j in members))
    found = gwasel.synergy_scan(x, pheno=y, set_a="a", set_b=second and "b", background="none")
    others = second or set(range(1, 11))
    pairs = [
        (f"V{i}", f"V{j}")
        for i, j in combinations(range(1, 11), 2)
        if (i in first and j in others) or (j in first and i in others)
    ]
    assert sorted(sets_of(found.interactions)) == sorted(pairs)
    assert found.manifest["results"]["tests"] == len(pairs)


def test_the_other_columns():
    rng = np.random.default_rng(4)
    x, z = linked_genotypes(rng, 900, 8, linkage=0.3), rng.standard_normal(900)
    x[:, 1], x[:, 6] = x[:, 0], 2 - x[:, 5]
    y = binary(rng, z + 1.2 * (x[:, 0] - 1) * (x[:, 5] - 1))
    write_fileset("f", x, y + 1)
    with open("genes", "w") as file:
        file.write("rs1 A\nrs1 B\nrs6 C\n")
    result = gwasel.synergy_scan("f", covar=z, regions="genes", background="none", top=8)
    rows = result.interactions.to_pylist()
    assert sets_of(result.interactions)[:4] == [
        ("rs1", "rs6"),
        ("rs1", "rs7"),
        ("rs2", "rs6"),
        ("rs2", "rs7"),
    ]
    assert [row["CLUMP"] for row in rows[:5]] == [1, 1, 1, 1, 2]
    assert (rows[0]["GENE1"], rows[0]["GENE2"], rows[1]["GENE2"], rows[0]["DISTANCE"]) == (
        "A,B",
        "C",
        None,
        5000,
    )
    for row in rows[:4]:
        a, b = (x[:, int(row[key][2:]) - 1] for key in ("ID1", "ID2"))
        _, mode, curvature = logistic(np.column_stack([np.ones(900), z, a, b, a * b]), y)
        assert (row["BETA"], row["SE"]) == pytest.approx(
            (mode[-1], np.linalg.inv(curvature)[-1, -1] ** 0.5), abs=1e-3
        )
        assert row["R2"] == pytest.approx(np.corrcoef(a, b)[0, 1] ** 2)
    singles = brute_force(x, y, 1, "genotype")
    assert np.allclose(
        column(result.variants, "MUTUAL_INFO"), [values["synergy"] for values in singles.values()]
    )
    first = result.variants.to_pylist()[0]
    assert (first["BEST_PARTNER"], first["BEST_P"]) == ("rs6", pytest.approx(rows[0]["P"]))
    assert first["HIT_CT"] == sum("rs1" in pair for pair in sets_of(result.interactions))
