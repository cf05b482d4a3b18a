"""Matrices of LD, as each program writes them, give the correlations of the effects' alleles."""

import gzip
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from gwasel import InputError
from tests.helpers import needs_plink, plink, write_table
from tests.io.studies import harmonised, make_study, reasons, write_results

RESULTS = "ID={id} CHR=1 POS={pos} A1={e} A2={o} BETA={b} SE={se} N=5000"
TURNS = np.where(np.arange(60) % 3 == 0, -1, 1)


@pytest.fixture
def study():
    return make_study()


def check(study, **options):
    found = harmonised(**options)
    assert found.statistics.z == pytest.approx(study.z * TURNS)
    assert found.predictors.correlations(np.arange(60)) == pytest.approx(
        study.r * np.outer(TURNS, TURNS), abs=1e-4
    )
    return found


@needs_plink
@pytest.mark.parametrize(
    ("shape", "name"),
    [
        ("square", "p.ld"), ("square spaces", "p.ld"), ("triangle gz", "p.ld.gz"), ("square bin", "p.ld.bin"),
        ("triangle bin4", "p.ld.bin"), ("inter-chr --ld-window-r2 0", "p.ld"),
    ],
)  # fmt: skip
def test_each_shape_that_plink_writes(study, shape, name):
    plink("--bfile", "panel", "--r", *shape.split(), program="plink1.9")
    write_results(study, RESULTS + " EAF={f}", turns=True)
    check(study, ld=name)


@needs_plink
def test_plinks_matrix_is_named_by_the_list_or_the_bim_beside_it(study):
    order = study.rng.permutation(60)
    plink("--bfile", "panel", "--r", "square", "--write-snplist", program="plink1.9")
    check(study, ld="p.ld", sumstats=write_results(study, RESULTS + " EAF={f}", True, order=order))
    plink("--bfile", "panel", "--r", "square", "--keep-allele-order", program="plink1.9")
    shutil.copy("panel.bim", "p.bim")
    check(study, ld="p.ld", sumstats=write_results(study, RESULTS, True, order=order))
    for command, message in (
        (["--r"], "lacks .* pairs"),
        (["--r2", "inter-chr"], "r²"),
        (["--r2", "square"], "r²"),
    ):
        plink("--bfile", "panel", *command, program="plink1.9")
        with pytest.raises(InputError, match=message):
            harmonised(ld="p.ld")


def test_polyfuns_and_ieugwasrs_matrices_say_which_allele_they_count(study, monkeypatch):
    monkeypatch.setattr("gwasel.io.sites.ld._ROWS_AT_ONCE", 16)
    counted = study.rng.choice([1, -1], 60)
    r, pairs = study.r * np.outer(counted, counted), np.where(counted > 0, "A_G", "G_A")
    write_results(study, RESULTS, True, order=study.rng.permutation(60))
    names = [f"{name}_{pair}" for name, pair in zip(study.ids, pairs, strict=True)]
    check(study, ld=write_table("named.ld", dict(zip(names, r, strict=True))))
    sparse.save_npz("chr1.npz", sparse.coo_matrix(np.tril(r) - np.eye(60) / 2))
    with pytest.raises(InputError, match="table of its variants"):
        harmonised(ld="chr1.npz")
    lines = (f". 1 {1000 * (j + 1)} {pair[0]} {pair[2]}\n" for j, pair in enumerate(pairs))
    Path("chr1.gz").write_bytes(
        gzip.compress(("rsid chromosome position allele1 allele2\n" + "".join(lines)).encode())
    )
    check(study, ld="chr1.npz")


def test_any_id_column_names_the_matrix_and_repeats_give_way(study):
    np.savetxt("m.ld", study.r * np.outer(TURNS, TURNS))
    write_results(study, RESULTS + " variant=v{pos}", True, order=[*range(60), 4, 9])
    repeats = {"rs5": "repeated result", "rs10": "repeated result"}
    assert reasons(check(study, ld="m.ld")) == repeats
    Path("m.ld.vars").write_text("".join(f"v{1000 * (j + 1)}\n" for j in range(60)))
    with open("results.tsv", "a") as file:
        file.write("rs99\t1\t7000000\tA\tG\t1\t0.1\t5000\tfar\n")
    found = check(study, ld="m.ld")
    assert reasons(found) == repeats | {"rs99": "not in the panel"}
    assert found.lost.places.tolist() == [7_000_000]


def test_a_matrix_may_name_some_variants_by_their_places(study, caplog):
    np.savetxt("m.ld", study.r * np.outer(TURNS, TURNS))
    Path("m.ld.vars").write_text("\n".join(["1:1000:G:A", *study.ids[1:]]))
    check(study, ld="m.ld", sumstats=write_results(study, RESULTS, True))
    assert "disagree" not in caplog.text


@pytest.mark.parametrize("size", [8, 12, 28, 60])
def test_squares_and_other_orders_are_refused_by_name_and_the_true_matrix_is_not(size):
    for seed in range(5):
        study = make_study(size, seed)
        turns = TURNS[:size]
        r, layout = study.r * np.outer(turns, turns), RESULTS + " EAF={f}"
        write_results(study, layout, True)
        assert len(harmonised(ld=r).rows) == size
        with pytest.raises(InputError, match="r²"):
            harmonised(ld=r * r)
        order = np.argsort(-np.abs(study.z))
        write_results(study, layout, True, order=order)
        assert len(harmonised(ld=r[np.ix_(order, order)]).rows) == size
        with pytest.raises(InputError, match="order"):
            harmonised(ld=r)


def test_a_few_variants_in_tight_ld_need_no_negative_r(study):
    rows = {"ID": ["a", "b", "c"], "Z": [8, 7.3, 6.5], "N": [5000] * 3}
    assert len(harmonised(rows, ld=np.array([[1, 0.9, 0.8], [0.9, 1, 0.85], [0.8, 0.85, 1]])).rows) == 3


def test_signs_that_no_allele_explains_are_refused():
    study = make_study(linkage=0.995)
    with pytest.raises(InputError, match="signs are for other alleles"):
        harmonised(write_results(study, RESULTS, True), ld=study.r)
