"""Fine-mapping from summary statistics."""

from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax

import gwasel
from gwasel.core.errors import InputError
from gwasel.io.files import Inputs
from gwasel.io.sites.ld import read_ld
from tests.helpers import (
    DATA,
    cli,
    column,
    dataset,
    linked_genotypes,
    manifest,
    needs_data,
    read_rows,
    tables,
    write_fileset,
    write_table,
)


def results(x, y):
    """Each variant's own regression, for A1."""
    x, y = x - x.mean(0), y - y.mean()
    beta = y @ x / (x * x).sum(0)
    errors = np.sqrt((y @ y / (x * x).sum(0) - beta**2) / (len(y) - 2))
    ids = [f"rs{j + 1}" for j in range(len(beta))]
    return {
        "ID": ids,
        "A1": ["A"] * len(ids),
        "A2": ["G"] * len(ids),
        "BETA": beta,
        "SE": errors,
        "N": [len(y)] * len(ids),
    }


def study(seed, n, p, signals, others=500, linkage=0.95):
    """Writes the filesets `own` and `panel`. `signals` are z-scores by variant."""
    rng = np.random.default_rng(seed)
    x = np.abs(linked_genotypes(rng, n + others, p, linkage) - 2 * (np.arange(p) % 7 == 1))
    causal = x[:n, list(signals)]
    genetic = (causal - causal.mean(0)) / causal.std(0) @ np.array(list(signals.values())) / n**0.5
    y = genetic + max(1 - genetic.var(), 0.1) ** 0.5 * rng.standard_normal(n)
    write_fileset("own", x[:n], y)
    write_fileset("panel", x[n:], np.zeros(others))
    return x[:n], results(x[:n], y)


def members(run):
    return [
        {int(name[2:]) - 1 for name in row.split(",")} for row in run.credible_sets["VARIANTS"].to_pylist()
    ]


def reasons(run):
    return dict(zip(*run.excluded.to_pydict().values(), strict=True))


@pytest.mark.parametrize("n", [600, 5000])
def test_in_sample_ld_gives_the_individual_level_posterior(n):
    x, found = study(1, n, 150, {20: 6, 26: -4, 100: 4.5})
    options = {"seed": 1, "tolerance": 0.004}
    people = gwasel.bmu("own", **options).variants
    for source in ({"bfile": "own"}, {"ld": np.corrcoef(x.T)}):
        variants = gwasel.bmu(sumstats=found, in_sample_ld=True, **source, **options).variants
        assert np.abs(column(variants, "PIP") - column(people, "PIP")).max() < 0.03
        assert column(variants, "BETA")[100] == pytest.approx(column(people, "BETA")[100], rel=0.05)


def test_borrowed_ld_makes_no_false_set():
    signals = {40: 35, 55: -12, 200: 9}
    run = gwasel.bmu("panel", sumstats=study(2, 20_000, 300, signals)[1], seed=1)
    assert len(members(run)) >= 2 and all(found & set(signals) for found in members(run))
    assert column(run.loci, "LD_INFLATION")[0] > 2  # beside the giant


def lone_signal(seed):
    """At z = 20, amid 200 variants that each differ from the last in few people. The panel has 300."""
    rng = np.random.default_rng(seed)
    x = rng.binomial(2, 0.4, (200, 8300))
    for j in range(1, 200):
        x[j] = np.where(rng.random(8300) < 0.01, x[j], x[j - 1])
    write_fileset("panel", x.T[8000:], np.zeros(300))
    return results(x.T[:8000], 0.33 * x[100, :8000] + rng.standard_normal(8000))


def test_a_small_panel_does_not_blur_where_a_lone_signal_lies():
    """Its chances follow from the z-scores alone."""
    gaps = []
    for found in map(lone_signal, range(5)):
        squares = (found["BETA"] / found["SE"]) ** 2
        exact = softmax(squares / (1 + squares / 8000) / 2)
        pips = column(gwasel.bmu("panel", sumstats=found, max_size=1, seed=1).variants, "PIP")
        gaps.append(np.abs(pips - exact).sum() / 2)
    assert np.median(gaps) < 0.15  # some have variants that are identical in the panel


def test_noise_in_the_z_scores_still_blurs_it():
    for seed in range(5):
        found = lone_signal(seed)
        found["BETA"] += 0.4 * found["SE"] * np.random.default_rng(seed).standard_normal(200)
        run = gwasel.bmu("panel", sumstats=found, max_size=1, seed=1)
        assert column(run.variants, "PIP")[100] > 0.05


def test_blocks_learn_how_large_their_effects_are(monkeypatch):
    monkeypatch.setattr("gwasel.selection.build.partition.cut", lambda chromosomes, *_: np.arange(0, 401, 20))
    found = study(1, 5000, 400, dict.fromkeys(range(10, 200, 20), 6), 3000, 0.5)[1]
    run = gwasel.bmu("panel", sumstats=found, prior_sd=[0.1, 1], seed=1)
    # Equal chances would give the larger scale to half of the ten blocks that have no signal.
    assert run.manifest["results"]["prior_sd_posterior"]["0.1"] > 0.85


@pytest.mark.parametrize("in_sample", [False, True])
def test_a_huge_signal_and_one_at_every_edge_get_one_set_each(in_sample, monkeypatch):
    monkeypatch.setattr(
        "gwasel.selection.build.partition.cut",
        lambda chromosomes, *_: np.arange(0, len(chromosomes) + 1, 100),
    )
    signals = {99: 14, 300: -14, 550: 100}
    found = study(3, 30_000, 700, signals, 3000, 0.97)[1]
    run = gwasel.bmu("own" if in_sample else "panel", sumstats=found, in_sample_ld=in_sample, seed=1)
    assert sorted(len(each & set(signals)) for each in members(run)) == [1, 1, 1]


def test_alleles_are_aligned_and_every_dropped_row_is_listed():
    _, found = study(4, 5000, 120, {60: 12})
    clean = gwasel.bmu("panel", sumstats=found, seed=1)
    for j in range(0, 120, 3):
        found["A1"][j], found["A2"][j], found["BETA"][j] = "G", "A", -found["BETA"][j]
    assert gwasel.bmu("panel", sumstats=found, seed=1).variants.equals(clean.variants)
    found["BETA"][62] *= -1
    found["A2"][5], found["ID"][7], found["BETA"][9], found["ID"][11] = "C", "elsewhere", np.nan, "rs13"
    run = gwasel.bmu("panel", sumstats=found, seed=1)
    assert {(row["ID"], row["REASON"]) for row in run.excluded.to_pylist()} >= {
        ("rs63", "contradicts the LD"),
        ("rs6", "alleles disagree"),
        ("elsewhere", "not in the panel"),
        ("rs10", "no usable test"),
        ("rs13", "repeated result"),
    }
    assert members(run) == [{60}] and "rs63" not in run.variants["ID"].to_pylist()


def test_palindromes_follow_the_strand_or_the_frequency():
    x, found = study(5, 3000, 80, {40: 8})
    frequency, pairs = x.mean(0) / 2, ["A\tG"] * 80
    clear, even = np.abs(frequency - 0.5).argmax(), np.abs(frequency - 0.5).argmin()
    for j in (clear, even):
        pairs[j], found["A2"][j] = "A\tT", "T"
    write_fileset("panel", x, np.zeros(3000), alleles=pairs)
    assert not reasons(gwasel.bmu("panel", sumstats=found, seed=1))
    for j in {*range(0, 80, 4), clear} - {even}:
        found["A1"][j], found["A2"][j] = "T", "A" if j == clear else "C"
    run = gwasel.bmu("panel", sumstats=found | {"EAF": frequency}, seed=1)
    assert reasons(run) == {f"rs{even + 1}": "ambiguous alleles"}
    assert np.allclose(column(run.variants, "MARGINAL_BETA"), np.delete(found["BETA"], even))


def test_uneven_sample_sizes_make_no_false_set():
    x, _ = study(6, 20_000, 120, {60: 1}, 5000, 0.99)
    y = 0.3 * x[:, 60] + np.random.default_rng(0).standard_normal(20_000)
    whole, third = results(x, y), results(x[:7000], y[:7000])
    found = {name: np.where(np.arange(120) % 2, whole[name], third[name]) for name in whole}
    assert [60 in each for each in members(gwasel.bmu("panel", sumstats=found, seed=1))] == [True]


def test_a_strong_signal_that_the_panel_lacks_is_named():
    _, found = study(7, 5000, 80, {40: 15})
    found["A2"][40] = "C"
    write_table("s.tsv", found)
    assert "strongest of their loci: rs41 (z" in cli(
        "bmu", "--bfile", "panel", "--sumstats", "s.tsv", "--out", "r"
    )


def test_a_matrix_however_it_is_saved_and_whichever_alleles_it_counts():
    x, found = study(8, 3000, 60, {30: 9})
    found, r = found | {"A1_FREQ": x.mean(0) / 2}, np.corrcoef(x.T).round(6)
    options = {"sumstats": write_table("s.tsv", found), "seed": 1, "in_sample_ld": True}
    major = np.where(found["A1_FREQ"] > 0.5, 1, -1)
    np.save("r.npy", r)
    np.savetxt("major.vcor1", r * np.outer(major, major), delimiter="\t")
    Path("major.vcor1.vars").write_text("\n".join(found["ID"]))
    r.tofile("r.bin")
    write_table("named.csv", {'""': found["ID"], **dict(zip(found["ID"], r, strict=True))}, ",")
    expected = gwasel.bmu(ld=r, **options).variants
    for path in ("r.npy", "major.vcor1", "r.bin", "named.csv"):
        assert gwasel.bmu(ld=path, **options).variants.equals(expected)
    for matrix, message in (
        (r * r, "signed r"),
        (r[:9, :9], "one order"),
        (np.tril(r), "symmetric"),
        (r[:9], "square"),
    ):
        with pytest.raises(InputError, match=message):
            gwasel.bmu(ld=matrix, **options)


def test_what_cannot_be_fine_mapped_is_refused():
    _, found = study(9, 1000, 200, {30: 5})
    z = {"ID": found["ID"], "A1": found["A1"], "A2": found["A2"], "Z": found["BETA"] / found["SE"]}
    moved = {"CHR": [1] * 200, "POS": 1000 * np.arange(1, 201) + 7 * (np.arange(200) > 5)}
    for table, options, message in (
        (z, {}, "--sample-size"),
        ({"ID": z["ID"], "Z": z["Z"], "N": found["N"]}, {}, "name alleles"),
        ({**z, "Z": np.full(200, np.nan), "P": np.full(200, 0.5)}, {}, "no signs"),
        (moved | {name: found[name] for name in found if name != "ID"}, {}, "genome build"),
        (found, {"covar": "c.tsv"}, "each person's data"),
    ):
        with pytest.raises(InputError, match=message):
            gwasel.bmu("panel", sumstats=table, **options)


def test_blocks_give_the_same_bytes_however_they_are_run(monkeypatch):
    options = (
        "--samples 6000 --variants 3000 --causal 8 --odds-ratio 1.25 --min-maf 0.1 --pheno-type quantitative"
    )
    cli("simulate", *options.split(), "--sumstats", "--panel", 500, "--seed", 1, "--out", "s")
    run = [
        "ibmu",
        "--bfile",
        "s.panel",
        "--sumstats",
        "s.simulate.sumstats.tsv",
        "--annot",
        "s.simulate.annot.tsv",
        "--seed",
        1,
    ]
    cli(*run, "--iterations", 200, "--threads", 1, "--allow-unconverged", "--out", "one")
    cli(*run, "--threads", 1, "--out", "whole")
    monkeypatch.setattr("gwasel.io.stored.spill.BYTES_HELD", 0)
    cli(*run, "--scheduler", "local", "--threads", 2, "--out", "dask")
    for part in (2, 1):
        cli(*run, "--iterations", 200, "--parallel", part, 2, "--allow-unconverged", "--out", "split")
    cli("merge", "--out", "split")
    assert tables("one") == tables("split") and tables("whole") == tables("dask")
    assert len(manifest("whole", "ibmu")["results"]["block_starts"]) > 2
    causal = {row["VARIANTS"] for row in read_rows("s.simulate.truth.tsv")}
    sets = read_rows("whole.ibmu.credible_sets.tsv")
    assert sum(bool(causal & set(row["VARIANTS"].split(","))) for row in sets) == len(sets) >= 6
    cli("report", "--out", "whole")


@needs_data
def test_height():
    run = gwasel.bmu(dataset("chr22"), sumstats=DATA / "chr22/height.fastGWA.gz", seed=1)
    places = dict(zip(*run.variants.select(["ID", "POS"]).to_pydict().values(), strict=True))
    assert len(run.loci) >= 10
    for lead in ("rs9614670", "rs4303813", "rs1477178", "rs7290364", "rs713875"):
        assert ((column(run.loci, "START") <= places[lead]) & (places[lead] <= column(run.loci, "END"))).any()


@needs_data
def test_loci_at_which_borrowed_ld_is_known_to_mislead():
    ldl = gwasel.bmu(dataset("ldl"), sumstats=DATA / "ldl/sumstats.tsv", seed=1)
    assert len(ldl.credible_sets) in (1, 2) and column(ldl.variants, "PIP").max() < 0.5
    folder = DATA / "mismatch"
    assert (
        len(gwasel.bmu(sumstats=folder / "sumstats.tsv", ld=folder / "ld.tsv.gz", seed=1).credible_sets) <= 1
    )
    lupus = gwasel.bmu(dataset("geuvadis"), sumstats=DATA / "geuvadis/lupus.tsv.gz", seed=1)
    assert any("22:21921686:" in names for names in lupus.credible_sets["VARIANTS"].to_pylist())


def test_a_lone_gap_in_a_matrix_is_not_taken_for_no_linkage():
    with pytest.raises(InputError, match="row 1, column 2 alone is missing"):
        read_ld(Inputs(), [[1, np.nan], [0.9, 1]])
    with pytest.raises(InputError, match="row 2, column 2 alone is missing"):
        read_ld(Inputs(), [[1, 0.9], [0.9, np.nan]])


@pytest.mark.parametrize(("between", "warning"), [(1, None), (50, "38% of the results (50 of 130)")])
def test_many_unmatched_results_are_a_warning_unless_they_lie_beyond_the_panel(between, warning, caplog):
    _, found = study(5, 3000, 80, {40: 8})
    found |= {"CHR": ["1"] * 80, "POS": 1000 * np.arange(1, 81)}
    places = [*(1500 + 1000 * np.arange(between)), *(10**6 + np.arange(100))]
    more = {name: [cells[0]] * len(places) for name, cells in found.items()}
    more |= {"ID": [f"new{at}" for at in places], "POS": places}
    with caplog.at_level("INFO", "gwasel"):
        gwasel.bmu("panel", sumstats={name: [*found[name], *more[name]] for name in found}, iterations=20)
    warnings = [record.message for record in caplog.records if "want of a match" in record.message]
    assert [warning in message for message in warnings] == [True] * bool(warning)
    assert f"Dropped {between + 100} results" in caplog.text
