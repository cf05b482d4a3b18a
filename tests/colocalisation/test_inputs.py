"""Runs, files of Bayes factors and plain results, as inputs of `coloc`."""

import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gwasel
from gwasel.io import files
from gwasel.io.stored import factors
from tests.colocalisation.test_method import catalogue
from tests.helpers import ROOT, cli, column, linked_genotypes, read_rows, write_fileset, write_table

N, P = 1500, 120
SHARED, OURS, THEIRS, WEAK = 20, 60, 66, 100


def results(x, y):
    centred = x - x.mean(axis=0)
    squares = (centred**2).sum(axis=0)
    beta = centred.T @ y / squares
    sites = {"CHR": [1] * P, "POS": 1000 * np.arange(1, P + 1), "EA": ["A"] * P, "NEA": ["G"] * P}
    errors = np.sqrt((y.var() * len(y) / squares - beta**2) / (len(y) - 2))
    return sites | {"BETA": beta, "SE": errors, "N": [len(y)] * P, "EAF": x.mean(axis=0) / 2}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Two cohorts. The traits share one cause, with opposite effects, and each has another. The second names
    its alleles the other way round, and has only a hint of a further cause of the first."""
    folder, rng = tmp_path_factory.mktemp("coloc"), np.random.default_rng(2)
    ours, theirs = np.split(linked_genotypes(rng, 2 * N, P, 0.9, frequencies=(0.3, 0.7)), 2)
    first = ours[:, [SHARED, OURS, WEAK]] @ [0.5, 0.4, 0.4] + rng.standard_normal(N)
    second = theirs[:, [SHARED, THEIRS]] @ [-0.4, 0.4] + rng.standard_normal(N)
    hint = theirs[:, WEAK] - theirs[:, WEAK].mean()
    second += hint * (
        4.0 / np.sqrt(hint @ hint)
        - hint @ (second - theirs[:, [SHARED, THEIRS]] @ [-0.4, 0.4]) / (hint @ hint)
    )
    write_fileset(folder / "a", ours, first)
    write_fileset(folder / "b", 2 - theirs, second, alleles=["G\tA"] * P)
    runs = [gwasel.bmu(folder / name, out=folder / name, seed=1, threads=1) for name in "ab"]
    return SimpleNamespace(
        runs=runs,
        stems=[f"{folder / name}.bmu" for name in "ab"],
        plain=[results(ours, first), results(theirs, second)],
    )


def test_two_runs_from_files_or_from_memory(study):
    shown = cli("coloc", "--first", study.stems[0], "--second", f"{study.stems[1]}.signals.tsv", "--out", "r")
    rows = {row["LEAD1"]: row for row in read_rows("r.coloc.summary.tsv")}
    shared, distinct, weak = (rows[f"rs{variant + 1}"] for variant in (SHARED, OURS, WEAK))
    assert (shared["VERDICT"], shared["SHARED_LEAD"], shared["DIRECTION"]) == (
        "shared",
        f"rs{SHARED + 1}",
        "opposite",
    )
    assert float(distinct["H4"]) < 0.1
    assert (weak["VERDICT"], weak["DIRECTION"]) == ("shared", "same")
    assert "with its best partner" in shown
    signals = {row["SIGNAL"]: row["LEAD"] for row in read_rows(f"{study.stems[0]}.signals.tsv")}
    assert {row["SIGNAL1"]: row["LEAD1"] for row in rows.values()} == signals
    result = gwasel.coloc(*study.runs, out="memory")
    for table in ("pairs", "summary", "surroundings"):
        assert Path(f"memory.coloc.{table}.tsv").read_bytes() == Path(f"r.coloc.{table}.tsv").read_bytes()
    assert set(column(result.pairs, "VARIANT_CT")) == {P}  # beyond the signals' reach too
    assert column(result.pairs, "OVERLAP").min() == pytest.approx(1)
    assert result.plots == ["pairs"]
    cli("report", "--out", "r")
    assert Path("r.report.coloc.pairs.png").exists() and "opposite" in Path("r.report.html").read_text()


def test_plots_show_each_signals_own_tests_though_others_are_passed_over(study):
    first, second = study.runs
    flat = second.factors.to_pylist()[-1] | {"SIGNAL": None, "SITES": [0], "LOG_BF": [0.0], "SIGN": [1]}
    flat["NEG_LOG10_P"] = [0.0] * len(flat["NEAR"])
    stored = pa.concat_tables([pa.Table.from_pylist([flat], factors.FACTORS), second.factors])
    result = gwasel.coloc(first, replace(second, tables=second.tables | {"factors": stored}))
    assert result.pairs == gwasel.coloc(first, second).pairs
    for side, run in enumerate(study.runs, 1):
        expected = column(run.variants, "NEG_LOG10_P")[column(result.surroundings, "POS") // 1000 - 1]
        assert column(result.surroundings, f"NEG_LOG10_P_{side}") == pytest.approx(expected, abs=0.006)


def test_a_hint_below_any_signal_is_stored():
    rng = np.random.default_rng(1)
    x = linked_genotypes(rng, 800, 3000, 0.0)
    y = rng.standard_normal(800)
    y += (x[:, 7] - x[:, 7].mean()) * (3.6 / 800**0.5 - np.corrcoef(x[:, 7], y)[0, 1]) / x[:, 7].std()
    run = gwasel.bmu(write_fileset("c", x, y), seed=1, iterations=100)
    (hint,) = (row for row in run.factors.to_pylist() if 7 in row["SITES"])
    assert (hint["SIGNAL"], column(run.variants, "PIP")[7] < 0.2) == (None, True)
    stated = column(run.variants, "LOG10_BF")[7] * np.log(10)
    assert hint["LOG_BF"][hint["SITES"].index(7)] == pytest.approx(stated, abs=0.3)


def test_the_stored_form_is_read_in_any_pieces(study, monkeypatch):
    table = study.runs[0].factors
    monkeypatch.setattr(factors, "_GROUP_BYTES", 100)
    factors.write_parquet(Path("f"), [table[:0], table[:1], table[1:]])
    assert factors.open_parquet("f").num_row_groups == len(table)
    assert pq.read_table("f").to_pydict() == table.to_pydict()
    pq.write_table(table.replace_schema_metadata({"gwasel.factors.version": "2"}), "newer")
    with pytest.raises(gwasel.InputError, match="newer gwasel"):
        factors.open_parquet("newer")


def test_a_run_of_an_earlier_release_is_to_be_replayed(study):
    shutil.copytree(ROOT / "tests/run/stored/2", ".", dirs_exist_ok=True)
    shown = cli("coloc", "--first", "merged.ibmu", "--second", study.stems[1], status=2)
    replay = shown.split("with: gwasel ")[1].split()
    assert replay == ["ibmu", "--config", "merged.ibmu.manifest.json", "--out", "merged"]
    cli(*replay, "--allow-unconverged")
    cli("coloc", "--first", "merged.ibmu", "--second", "merged.ibmu")


def test_a_signal_on_variants_that_the_other_lacks_gets_no_verdict(study):
    kept = np.abs(np.arange(P) - SHARED) > 0
    cut = {name: np.array(values)[kept] for name, values in study.plain[1].items()}
    row = gwasel.coloc(study.runs[0], cut).summary.to_pylist()[0]
    assert (row["LEAD1"], row["VERDICT"], row["H4"]) == (f"rs{SHARED + 1}", "low overlap", None)
    assert gwasel.coloc(study.runs[0], cut, min_overlap=0).summary["H4"][0].is_valid


def test_plain_results_however_they_are_written(study):
    first, second = ({name: np.array(values)[:45] for name, values in each.items()} for each in study.plain)
    (plain,) = gwasel.coloc(first, second).pairs.to_pylist()
    assert (plain["H4"] > 0.99, plain["DIRECTION"], plain["SHARED_LEAD"]) == (
        True,
        "opposite",
        f"1:{SHARED + 1}000",
    )
    z = second["BETA"] / second["SE"]
    without = {name: values for name, values in second.items() if name not in ("BETA", "SE")}
    rounded = np.where(np.abs(z) == np.abs(z).min(), 0, 1)  # as when an odds ratio is printed as 1.00
    for written in (
        second
        | {"EA": second["NEA"], "NEA": second["EA"], "BETA": -second["BETA"], "EAF": 1 - second["EAF"]},
        second | {"BETA": 40 * second["BETA"], "SE": 40 * second["SE"]},
        second | {"BETA": second["BETA"] * rounded, "SE": second["SE"] * rounded, "Z": z},
        {name: values[::-1] for name, values in second.items()},
        without | {"Z": z},
    ):
        (row,) = gwasel.coloc(first, write_table("second.csv", written, ",")).pairs.to_pylist()
        assert (row["DIRECTION"], row["VARIANT_CT"]) == ("opposite", 45)
        assert np.log(row["H1"]) == pytest.approx(np.log(plain["H1"]), rel=0.05)


def test_a_genome_of_plain_results_has_a_signal_for_each_peak():
    at = 10_000 * np.arange(1, 1001)
    z = sum(size * np.exp(-np.abs(at - peak) / 4e5) for peak, size in ((2e6, 30), (7e6, 7), (9.5e6, 4.2)))
    table = {
        "CHR": [1] * 1000,
        "POS": at,
        "EA": ["A"] * 1000,
        "NEA": ["G"] * 1000,
        "Z": z,
        "N": [5000] * 1000,
    }
    other = {name: np.tile(values, 2) for name, values in table.items()} | {
        "TRAIT": np.repeat(["a", "b"], 1000)
    }
    rows = gwasel.coloc(table, other).summary.to_pylist()
    assert [(row["SIGNAL1"], row["POS"], row["PAIR_CT"]) for row in rows] == [
        (1, 2e6, 2),
        (2, 7e6, 2),
        (None, 9.5e6, 2),
    ]
    assert gwasel.coloc(table, other, second_trait="b").pairs["TRAIT2"].to_pylist() == ["b"] * 3


def test_peaks_of_plain_results_that_lie_apart_are_distinct():
    at = 10_000 * np.arange(1, 1001)
    sites = {"CHR": [1] * 1000, "POS": at, "EA": ["A"] * 1000, "NEA": ["G"] * 1000, "N": [5000] * 1000}
    first, second = (sites | {"Z": 9 * np.exp(-np.abs(at - peak) / 5e4)} for peak in (2e6, 2.8e6))
    assert gwasel.coloc(first, second).summary["VERDICT"].to_pylist() == ["distinct"]
    assert gwasel.coloc(first, second, window_kb=500).summary["VERDICT"].to_pylist() == ["no partner"]
    nothing = gwasel.coloc(sites | {"Z": np.zeros(1000)}, second, out="r")
    assert (len(nothing.pairs), len(nothing.summary), nothing.plots) == (0, 0, [])
    cli("report", "--out", "r")


def test_bayes_factors_in_any_order_and_any_pieces(monkeypatch):
    rng = np.random.default_rng(1)
    table = catalogue({f"g{n}": (20 * n + 1 + np.arange(60), rng.gamma(1, 3, (2, 60))) for n in range(4)})
    whole = gwasel.coloc(write_table("a.tsv", table), "a.tsv").pairs.to_pylist()
    order = rng.permutation(240)
    write_table("b.tsv", {name: np.array(values)[order] for name, values in table.items()})
    monkeypatch.setattr(files, "_PIECE_BYTES", 700)
    key = lambda row: [row[name] for name in ("TRAIT1", "SIGNAL1", "TRAIT2", "SIGNAL2")]  # noqa: E731
    assert sorted(gwasel.coloc("b.tsv", "b.tsv").pairs.to_pylist(), key=key) == [
        pytest.approx(row) for row in whole
    ]


def test_refusals_name_their_cause(study):
    first, plain = study.runs[0], study.plain[1]
    logs = {"g": (1000 * np.arange(1, P + 1), np.full((1, P), 5.0))}
    twice = {name: [*values, *values] for name, values in catalogue(logs).items()} | {
        "lbf_variable1": range(2 * P)
    }
    for second, options, message in (
        (catalogue(logs, shift=137), {}, "different genome builds"),
        (catalogue(logs, shift=10**7), {}, "do not overlap: one covers 1:1000-120000"),
        (twice, {}, "several data sets"),
        (
            str(write_table("endless", twice | {"lbf_variable1": ["Inf"] * 2 * P})),
            {},
            "lbf_variable1 has 'inf'",
        ),
        (catalogue(logs), {"second_trait": "h"}, "--second-trait: .* traits such as g"),
        (catalogue(logs), {"second_sd": 1}, "--second-sd is for plain results"),
        (study.stems[1][:-4], {}, "Did you mean .*b.bmu"),
        (
            {name: plain[name] for name in ("CHR", "POS", "EA")} | {"Z": plain["BETA"]},
            {},
            "--second-sample-size",
        ),
        (plain, {"p12": "often"}, "--p12 must be auto, or a number"),
    ):
        with pytest.raises(gwasel.InputError, match=message):
            gwasel.coloc(first, second, **options)
    renamed = plain | {"POS": plain["POS"] + 137, "ID": [f"rs{j + 1}" for j in range(P)]}
    assert gwasel.coloc(first, renamed).manifest["data"]["variants"] == P  # rsIDs hold across builds
