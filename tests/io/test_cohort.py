"""Files that say the same thing give the same analysis."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pgenlib
import pytest

import gwasel
from gwasel.core.errors import InputError
from gwasel.core.genotypes import Genotypes
from gwasel.io.files import Inputs
from gwasel.io.genotypes.sources import open_fileset
from tests.helpers import (
    bed_bytes,
    cli,
    column,
    dataset,
    needs_plink,
    plink,
    read_plink1_bin,
    read_rows,
    write_fileset,
    write_table,
)


def pips(*genotypes, **options):
    return column(gwasel.bmu(*genotypes, **options).variants, "PIP")


def test_outcome_codings(small):
    expected, order = pips("small"), small.rng.permutation(203)
    people = np.array(small.samples)[order]
    write_fileset("other", small.x, 2 - small.y)
    for values, options in (
        (small.y + 1, {}),
        (small.y, {}),
        (small.y, {"one": True}),
        (small.y + 1.0, {}),
        (small.y > 0, {}),
    ):
        write_table("t", {"#IID": people, "decoy": np.arange(203), "y": values[order]})
        assert (pips("other", pheno="t", pheno_name="y", **options) == expected).all()
    Path("t").write_text(
        "".join(f"{name} {name} {y + 1}\n" for name, y in zip(small.samples, small.y, strict=True))
    )
    assert (pips("other", pheno="t") == expected).all()


@pytest.mark.parametrize("absent", ["NA", "-9", "0", "nan", "NONE", "."])
def test_one_missing_outcome_drops_one_sample(small, absent):
    write_fileset("gap", small.x, [absent, *small.y[1:] + 1])
    write_fileset("rest", small.x[1:], small.y[1:] + 1)
    assert (pips("gap") == pips("rest")).all()


def test_matching_by_fid_and_iid(small):
    samples = ["NA", "007", "7", "1e5", *small.samples[4:]]
    families = [f"f{i // 3}" for i in range(203)]
    expected = pips("small")
    for fam, fids in (
        (families, None),
        (["0"] * 203, families),
        (families, ["0"] * 203),
        (families, families),
    ):
        write_fileset("f", small.x, [-9] * 203, samples=samples, families=fam)
        write_table("t", ({"FID": fids[::-1]} if fids else {}) | {"IID": samples[::-1], "y": small.y[::-1]})
        assert (pips("f", pheno="t") == expected).all()
    within = [str(i % 3) for i in range(203)]
    write_fileset("f", small.x, [-9] * 203, samples=within, families=families)
    write_table("t", {"FID": families[::-1], "IID": within[::-1], "y": small.y[::-1]})
    assert (pips("f", pheno="t") == expected).all()
    with pytest.raises(gwasel.InputError, match="several families"):
        pips("f", pheno=write_table("t", {"IID": ["0", "1", "2"], "y": [1, 2, 1]}))


def test_covariate_forms(small, caplog):
    year, site = small.rng.integers(1940, 1990, 203), small.rng.integers(4, size=203)
    expected = pips("small", covar=np.column_stack([(year - 1965) / 10, *(site == k for k in (1, 2, 3))]))
    write_table(
        "text",
        {
            "IID": small.samples,
            "born": year,
            "site": np.array(list("abcd"))[site],
            "age": 2020 - year,
            "one": [1] * 203,
        },
    )
    assert np.allclose(pips("small", covar="text"), expected, atol=1e-5)
    assert "age is dropped: it is collinear" in caplog.text
    assert "one is dropped: it is constant" in caplog.text
    files = [
        write_table(name, {"IID": small.samples, name: values})
        for name, values in (("born", year), ("site", site + 101))
    ]
    assert np.allclose(pips("small", covar=files, covar_categorical="site"), expected, atol=1e-5)
    pips("small", covar=files)
    assert "--covar-categorical site" in caplog.text


def test_variant_names_chromosomes_and_alleles(small):
    x, insertion = np.column_stack([small.x, small.x[:, :3], np.zeros(203)]), "ACGT" * 3000
    chromosomes = ["chr1", "1", "1", "scaffold_7", "Chr2", "0", "23", "chrX", "MT", "2"]
    ids = ["a", "a", ".", "=b", "NA", "[red]c", "x1", "x2", "m", "mono"]
    alleles = ["A\tG", f"{insertion}\tA", *["A\tG"] * 7, "0\tG"]
    folder = Path("my [data] é")
    folder.mkdir()
    write_fileset(folder / "f", x, small.y + 1, ids, chromosomes, alleles=alleles)
    shown = cli("bmu", "--bfile", folder / "f", "--fill", "mean", "--out", folder / "r")
    rows = read_rows(folder / "r.bmu.variants.tsv")
    assert [row["ID"] for row in rows] == [
        "chr1:1000:G:A",
        f"1:2000:A:{insertion}",
        "1:3000:G:A",
        "'=b",
        "NA",
        "[red]c",
    ]
    assert np.allclose([float(row["PIP"]) for row in rows], pips("small", fill="mean"), atol=1e-6)
    assert "[red]c" in shown
    assert [row["REASON"] for row in read_rows(folder / "r.bmu.excluded.tsv")] == ["not autosomal"] * 3 + [
        "monomorphic"
    ]
    assert gwasel.bmu(folder / "f", chr="X,chr2", x_sex=False).variants["ID"].to_pylist() == [
        "NA",
        "x1",
        "x2",
    ]
    assert len(gwasel.bmu(folder / "f", extract=write_table("t", {"SNP": ["a"]})).variants) == 2


def write_pfile(prefix, small, dosages=None):
    with pgenlib.PgenWriter(
        f"{prefix}.pgen".encode(), 203, 6, False, dosage_present=dosages is not None
    ) as writer:
        if dosages is None:
            writer.append_biallelic_batch(np.nan_to_num(small.x.T, nan=-9).astype(np.int8, order="C"))
        else:
            writer.append_dosages_batch(np.nan_to_num(dosages.T, nan=-9).astype(np.float32, order="C"))
    write_table(
        f"{prefix}.pvar",
        {"#CHROM": [1] * 6, "POS": range(1000, 7000, 1000), "ID": small.ids, "REF": "G" * 6, "ALT": "A" * 6},
    )
    write_table(f"{prefix}.psam", {"#IID": small.samples, "SEX": ["NA"] * 203, "PHENO1": small.y + 1})


def test_every_source_of_the_same_calls(small):
    bed = Path("small.bed").read_bytes()
    padded = bed_bytes(small.x)
    padded[:, -1] |= 0b11000000
    Path("padded.bed").write_bytes(bed[:3] + padded.tobytes())
    Path("major.bed").write_bytes(bed[:2] + b"\0" + bed_bytes(small.x.T).tobytes())
    write_pfile("p", small)
    lines = Path("small.bim").read_text().splitlines(True)
    for name, part in (("a", slice(0, 2)), ("b", slice(2, 6))):
        write_fileset(name, small.x[:, part], small.y + 1)
        Path(f"{name}.bim").write_text("".join(lines[part]))
    Path("beds").write_text("a\r\nb\r\n")
    Path("pgens").write_text("p\n")
    keep = write_table("keep", {"IID": small.samples[3:]})
    sources = [{"bed": f"{name}.bed", "bim": "small.bim", "fam": "small.fam"} for name in ("padded", "major")]
    if not find_spec("pandas_plink"):
        with pytest.raises(InputError, match="takes pandas-plink"):
            gwasel.bmu(**sources.pop())
    sources += [{"pfile": "p"}, {"pfile_list": "pgens"}, {"bfile_list": "beds"}]
    for source in sources:
        assert gwasel.bmu(**source, keep=keep).variants.equals(gwasel.bmu("small", keep=keep).variants)
        assert gwasel.synergy_scan(**source).interactions.equals(gwasel.synergy_scan("small").interactions)
    write_table("matrix", {"IID": small.samples, **dict(zip(small.ids, small.x.T, strict=True))})
    assert (pips(small.x, pheno=small.y) == pips("small")).all()
    assert (pips(matrix="matrix", pheno=small.y) == pips("small")).all()
    ours, theirs = (
        gwasel.bmu(source).variants for source in ("small", read_plink1_bin("small.bed", verbose=False))
    )
    assert (theirs["ID"], set(theirs["A1"].to_pylist())) == (ours["ID"], {"G"})
    assert np.allclose(column(theirs, "BETA"), -column(ours, "BETA"), atol=1e-4)


def test_a_pgens_dosages_are_used(small):
    dosages = (small.x * 0.75 + small.rng.integers(3, size=(203, 6)) / 4).clip(0, 2)
    write_pfile("p", small, dosages)
    assert np.allclose(pips(pfile="p"), pips(dosages, pheno=small.y), atol=1e-5)


@pytest.mark.parametrize("name", ["example", "ra_genes", "lct"])
def test_the_packed_reader_agrees_with_pandas_plink(name):
    expected = np.nan_to_num(read_plink1_bin(f"{dataset(name)}.bed", verbose=False, ref="a0").values.T, nan=3)
    study = open_fileset(Inputs(), str(dataset(name)))
    rows = np.array([5, 6, 7, 300, 9, 9, 200, 203])
    genotypes = Genotypes(study.calls, np.ones(expected.shape[1], bool), np.arange(len(expected)))
    assert (genotypes.calls(rows)[:, : expected.shape[1]] == expected[rows]).all()


def test_filters_run_in_the_stated_order():
    rng = np.random.default_rng(0)
    x = rng.binomial(2, rng.uniform(0.01, 0.3, 80), (150, 80)).astype(float)
    x[rng.random(x.shape) < rng.random(150)[:, None] * rng.random(80) * 0.4] = np.nan
    y = rng.choice([-9, 1, 2], 150, p=[0.1, 0.5, 0.4])
    write_fileset("f", x, y)
    write_table("keep", {"IID": [f"s{i + 1}" for i in range(10, 150)]})
    write_table("remove", {"IID": [f"s{i + 1}" for i in range(140, 150)]})
    result = gwasel.synergy_scan(
        "f",
        keep="keep",
        remove="remove",
        mind=0.15,
        geno=0.1,
        maf=0.05,
        mac=12,
        chr=1,
        from_bp=3000,
        to_bp=78_000,
    )
    x = x[10:140, 2:78]
    x = x[(np.isnan(x).mean(1) <= 0.15) & (y[10:140] > 0)]
    kept = (np.isnan(x).mean(0) <= 0.1) & (np.nanmean(x, 0) >= 0.1) & (np.nansum(x, 0) >= 12)
    assert result.variants["ID"].to_pylist() == [f"rs{j + 3}" for j in np.flatnonzero(kept)]
    assert (result.manifest["data"]["samples"], len(result.excluded)) == (len(x), 80 - kept.sum())


@needs_plink
@pytest.mark.parametrize("name", ["example", "pnat", "rare", "ra_genes", "mice", "asthma", "lct"])
def test_filters_keep_what_plink2_keeps(name):
    filters = {"mind": 0.12, "geno": 0.02, "maf": 0.002 if name == "rare" else 0.1, "mac": 9}
    flags = [str(word) for key, value in filters.items() for word in (f"--{key}", value)]
    plink("--bfile", dataset(name), "--nonfounders", *flags, "--write-snplist", "--write-samples")
    result = gwasel.synergy_scan(dataset(name), order=1, polygenic="none", **filters)
    assert result.variants["ID"].to_pylist() == Path("p.snplist").read_text().split()
    assert result.manifest["data"]["samples"] == len(Path("p.id").read_text().splitlines()) - 1


def test_a_pandas_index_of_ids_is_joined_by(small):
    frame = pd.DataFrame({"IID": small.samples, "y": small.y}).sample(frac=1, random_state=0)
    indexed = frame.set_index("IID")
    for pheno in (frame, indexed, indexed.rename_axis(None), indexed["y"], frame.sort_index()["y"]):
        assert (pips("small", pheno=pheno) == pips("small")).all()


def test_no_line_of_a_list_is_taken_for_a_title(small):
    Path("t").write_text("s1 s1\n" + "".join(f"s{i} s{i} withdrawn\n" for i in range(2, 6)))
    with pytest.raises(gwasel.InputError, match="line 1: 2 fields"):
        pips("small", remove="t")


def test_a_replay_on_another_outcome_decides_its_type_afresh(small):
    write_table("t", {"IID": small.samples, "level": small.rng.random(203), "disease": [0, *small.y[1:] + 1]})
    gwasel.bmu("small", pheno="t", pheno_name="level", out="r")
    with pytest.raises(gwasel.InputError, match="--pheno-type"):
        pips(config="r.bmu.manifest.json", pheno_name="disease")
    binary = {"pheno_name": "disease", "pheno_type": "binary"}
    assert (pips(config="r.bmu.manifest.json", **binary) == pips("small", pheno="t", **binary)).all()


@pytest.mark.parametrize(
    "text",
    [
        "rs1 # in LD with rs2\n# rs5 failed\nrs3\n",
        "Top SNP list\nrs1\nrs3\n", "# SNP list\nrs1 rs3\nrs9 rs8\n",
        "\ufeffrs1\n\ufeffrs3\n", '"rs1","rs3"', "SNP,proxy\nrs1,rs2\nrs3,rs4\n",
    ],
)  # fmt: skip
def test_variant_lists(small, text):
    Path("t").write_text(text)
    assert gwasel.bmu("small", extract="t").variants["ID"].to_pylist() == ["rs1", "rs3"]


def test_plinks_raw_file_as_a_matrix(small):
    people = {
        "FID": small.samples,
        "IID": small.samples,
        "PAT": [0] * 203,
        "MAT": [0] * 203,
        "SEX": np.arange(203) % 2,
    }
    calls = dict(zip(small.ids, np.nan_to_num(small.x.T, nan=-9), strict=True))
    assert (
        pips(matrix=write_table("t", people | {"PHENOTYPE": small.y + 1} | calls, " ")) == pips("small")
    ).all()
