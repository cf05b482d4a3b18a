"""The weights of a score, and the order of columns."""

import numpy as np
import pytest

import gwasel
from tests.helpers import column, needs_plink, plink, read_rows, write_fileset, write_table


def study(coding):
    """The cause's A1 is its major allele."""
    rng = np.random.default_rng(0)
    x = rng.binomial(2, [0.3, 0.65, 0.5, 0.8], (4000, 4)).astype(float)
    minor = 2 - x[:, 1]
    effect = {"dominant": minor >= 1, "recessive": minor == 2}.get(coding, minor)
    write_fileset("f", x, (3 * effect + rng.standard_normal(4000)).round(4))
    return x, 3.0 * effect


@pytest.mark.parametrize(
    ("truth", "coding"),
    [("additive", "additive"), ("dominant", "dominant"), ("recessive", "recessive"), ("recessive", "any")],
)
def test_weights_are_for_a_copy_of_a1_under_any_coding(truth, coding):
    x, effect = study(truth)
    weights = gwasel.bmu("f", coding=coding, transform="none").weights
    assert weights.column_names == ["ID", "A1", "WEIGHT"]
    slope = np.polyfit(x[:, 1], effect, 1)[0]
    assert column(weights, "WEIGHT") == pytest.approx([0, slope, 0, 0], abs=0.08)


@needs_plink
def test_plink_scores_the_file_as_it_is():
    x, _ = study("dominant")
    weights = gwasel.bmu("f", coding="any", out="r").weights
    plink("--bfile", "f", "--score", "r.bmu.weights.tsv", "header", "cols=+scoresums")
    scores = [float(row["SCORE1_SUM"]) for row in read_rows("p.sscore")]
    assert scores == pytest.approx(x @ column(weights, "WEIGHT"), abs=1e-4)


def test_options_only_add_columns_at_the_end(small):
    write_table("genes", {"ID": small.ids, "GENE": "AAABBB"})
    for name, flags in (
        ("bmu", {"coding": "any", "first_entry": True, "iterations": 20, "genes": "genes"}),
        ("synergy_scan", {"coding": "dominant", "all_measures": True, "permutations": 2, "regions": "genes"}),
    ):
        plain, full = (getattr(gwasel, name)("small", seed=1, **each).tables for each in ({}, flags))
        assert sum(full[table].num_columns > plain[table].num_columns for table in plain) > 0
        for table in plain:
            assert full[table].column_names[: plain[table].num_columns] == plain[table].column_names
