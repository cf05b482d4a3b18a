"""Bad input gets status 2 and one message, before anything is lost."""

from pathlib import Path

import numpy as np
import pytest

from gwasel import InputError
from tests.helpers import cli, tables, write_fileset, write_table
from tests.io.damage import make_files, try_one


def test_random_damage_is_read_or_refused():
    runs = make_files()
    assert 0.1 < np.mean([try_one(runs, seed) for seed in range(600)]) < 0.9


def test_a_nul_in_any_text_file_is_refused():
    for name, run in make_files().items():
        original = Path(name).read_bytes()
        Path(name).write_bytes(b"\0" + original)
        with pytest.raises(InputError):
            run()
        Path(name).write_bytes(original)


def edit(name, change):
    return lambda small: Path(name).write_bytes(change(Path(name).read_bytes()))


def drop_lines(count):
    return lambda data: b"".join(data.splitlines(True)[:-count])


def table(**columns):
    return lambda small: write_table(
        "t", {"IID": small.samples} | {k: np.resize(v, 203) for k, v in columns.items()}
    )


CASES = {
    "truncated bed": (edit("small.bed", lambda d: d[:-5]), [], "truncated"),
    "empty bed": (edit("small.bed", lambda d: b""), [], "small.bed is empty"),
    "bad magic": (edit("small.bed", lambda d: b"PK" + d[2:]), [], "magic bytes"),
    "short bim": (edit("small.bim", drop_lines(1)), [], "5 variants of small.bim"),
    "short fam": (edit("small.fam", drop_lines(4)), [], "199 samples of small.fam"),
    "ragged fam": (edit("small.fam", lambda d: d.replace(b"\n", b" 1\n", 1)), [], "line 1: 7 fields"),
    "repeated sample": (edit("small.fam", lambda d: d.replace(b"s2 s2 ", b"s1 s1 ")), [], "appears twice"),
    "bad position": (edit("small.bim", lambda d: d.replace(b"2000", b"2k")), [], "'2k' for rs2"),
    "too many chromosomes": (edit("small.bim", lambda d: b"29" + d[1:]), [], "--chr-set"),
    "no cases": (table(y=[1]), ["--pheno", "t", "--pheno-type", "binary"], "has no"),
    "no outcome": (table(y=[-9]), ["--pheno", "t"], "missing for every sample"),
    "0, 1 and 2": (table(y=[0, 1, 2]), ["--pheno", "t"], "--pheno-type"),
    "several phenotypes": (table(y=[1, 2], z=[2, 1]), ["--pheno", "t"], "--pheno-name"),
    "no overlap": (
        lambda s: write_table("t", {"IID": ["a", "b"], "y": [1, 2]}),
        ["--pheno", "t"],
        "'s1' where this has 'a'",
    ),
    "nobody to remove": (lambda s: Path("t").write_text("x x\n"), ["--remove", "t"], "no sample matches"),
    "stray text": (table(age=[1.5, 2.5, "old"]), ["--covar", "t"], "'old' for s3"),
    "two spellings": (table(sex=["male", "Male", "female"]), ["--covar", "t"], "both 'Male' and 'male'"),
    "a level for everyone": (table(code=[f"c{i}" for i in range(203)]), ["--covar", "t"], "203 categories"),
    "outcome as covariate": (
        lambda s: write_table("t", {"IID": s.samples, "y": s.y}),
        ["--covar", "t"],
        "outcome itself",
    ),
    "conflicting rows": (
        lambda s: write_table("t", {"IID": ["s1", "s1"], "y": [1, 2]}),
        ["--pheno", "t"],
        "two rows that differ",
    ),
    "no such file": (lambda s: None, ["--covar", "nowhere"], "nowhere: cannot read"),
    "misspelt flag": (lambda s: None, ["--tolerence", "0.1"], "--tolerance"),
    "repeated flag": (lambda s: None, ["--maf", "0.1", "--maf", "0.2"], "given twice"),
    "misspelt key": (
        lambda s: Path("t").write_text("tolerence = 0.1"),
        ["--config", "t"],
        "Did you mean 'tolerance'",
    ),
    "bad TOML": (lambda s: Path("t").write_text("evidence = aic"), ["--config", "t"], "line 1"),
    "bad value": (lambda s: None, ["--maf", "5"], "between 0 and 0.5"),
    "nothing left": (lambda s: None, ["--mac", "999"], "No variants remain"),
    "too little memory": (lambda s: None, ["--memory", "50"], "--memory allows 50"),
    "output over input": (lambda s: None, ["--extract", "r.bmu.variants.tsv"], "would overwrite"),
}


@pytest.mark.parametrize("case", CASES)
def test_refused_with_earlier_results_whole(small, case):
    cli("bmu", "--bfile", "small", "--out", "r")
    spoil, flags, message = CASES[case]
    spoil(small)
    before, files = tables("r"), sorted(Path().iterdir())
    assert message in cli("bmu", "--bfile", "small", "--out", "r", *flags, status=2)
    assert (tables("r"), sorted(Path().iterdir())) == (before, files)


@pytest.mark.parametrize("lost", [1, 2, 3])
def test_a_fam_too_short_to_change_the_size(lost):
    rng = np.random.default_rng(0)
    write_fileset("f", rng.binomial(2, 0.3, (100, 60)), rng.integers(1, 3, 100))
    edit("f.fam", drop_lines(lost))(None)
    assert "genotypes for more" in cli("bmu", "--bfile", "f", status=2)


def test_an_unwritable_prefix(small):
    assert "cannot write" in cli("bmu", "--bfile", "small", "--out", "small.bed/r", status=2)
    assert "is a folder" in cli("bmu", "--bfile", "small", "--out", "results/", status=2)


def test_a_hopeless_scan_is_refused_at_once(cohort):
    huge = ("synergy-scan", "--bfile", cohort, "--order", 4, "--permutations", 1000)
    assert "years" in cli(*huge, status=2)
    assert "1,899,675,764,350 sets" in cli(*huge, "--dry-run")
    assert not list(Path().iterdir())
