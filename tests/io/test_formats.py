"""Imputed formats, chromosome X and Hardy-Weinberg equilibrium, against arithmetic and against PLINK 2."""

from fractions import Fraction
from math import factorial
from pathlib import Path

import numpy as np
import pytest

import gwasel
from gwasel.core.equilibrium import hardy_weinberg_p
from gwasel.core.errors import InputError
from gwasel.io.files import Inputs
from gwasel.io.genotypes.sources import open_study
from gwasel.options.selection import BmuOptions
from tests.helpers import (
    DATA,
    binary,
    cli,
    column,
    linked_genotypes,
    needs_data,
    needs_plink,
    plink,
    process,
    read_rows,
    tables,
    write_fileset,
    write_table,
    write_vcf,
)  # fmt: skip


def opened(**source):
    study = open_study(Inputs(), BmuOptions.parse(source))
    return study, np.arange(len(study.variants))


def test_vcf_calls_dosages_and_ploidy():
    nan = np.nan
    records = {
        "1 A GT 0/0 0|1 1/1 ./.": [0, 1, 2, nan],
        "1 A GT 0/. 1/. 1/0 .": [nan, nan, 1, nan],
        "X A GT 0/. 1/. 1 0/1": [0, 2, 2, 1],
        "1 A GT:DS 0/0:0.25 0/1:. ./.:1.5 ./.:.": [0.25, 1, 1.5, nan],
        "X A GT:DS 1:0.75 0:0.25 0/1:0.75 0/0:0": [1.5, 0.5, 0.75, 0],
        "X A GT:GP 1:0.25,0.75 0/1:0,0.5,0.5 ./.:. 0/0:1,0,0": [1.5, 1.5, nan, 0],
        "1 A,T GT 0/2 0/1 1/2 0/0": [nan] * 4,
    }
    write_vcf(records, "abcd")
    study, rows = opened(vcf="g.vcf")
    np.testing.assert_array_equal(study.dosages(rows), list(records.values()))


def test_a_vcf_gives_the_filesets_tables_and_the_scan_counts_lost_dosages(small):
    pheno = write_table("pheno", {"IID": small.samples, "y": small.y})
    words = np.array(["0/0", "0/1", "1/1", "./."])[np.nan_to_num(small.x.T, nan=3).astype(int)]
    records = [" ".join(["1 A GT", *row]) for row in words]
    write_vcf(records, small.samples)
    cli("bmu", "--vcf", "g.vcf", "--pheno", pheno, "--out", "a")
    cli("bmu", "--bfile", "small", "--out", "b")
    assert tables("a") == tables("b")
    write_vcf([*records, "1 A DS" + " 0.5" * 7 + " 0.05 1" * 98, "1 A,T GT" + " 0/2" * 203], small.samples)
    assert "no hard call for 7 dosages (0.5%)" in cli("synergy-scan", "--vcf", "g.vcf", "--pheno", pheno)
    assert read_rows("gwasel.synergy.excluded.tsv") == [{"ID": "rs8", "REASON": "multiallelic"}]


@needs_data
@needs_plink
@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("imputed/imputed.vcf.gz", ["dosage=DS"]),
        ("imputed/michigan.chr14.dose.vcf.gz", ["dosage=DS"]),
        ("imputed/sanger.pbwt_reference_impute.vcf.gz", ["dosage=DS"]),
        ("chrx/chrx.vcf.gz", ["--vcf-half-call", "haploid"]),
        ("imputed/imputed_v1.2.bgen", ["ref-first", "--sample", DATA / "imputed/imputed_v1.2.sample"]),
    ],
)
def test_imports_agree_with_plink2s(name, how):
    source = {"bgen": DATA / name, "sample": how[-1]} if "bgen" in name else {"vcf": DATA / name}
    plink(f"--{next(iter(source))}", DATA / name, *how, "--make-pgen")
    plink("--pfile", "p", "--max-alleles", 2, "--make-pgen")
    (ours, rows), (theirs, same) = opened(**source), opened(pfile="p")
    rows = rows[["," not in alleles for alleles in ours.variants["A1"].to_pylist()]]
    assert ours.variants.take(rows).drop(["CHROM"]) == theirs.variants.drop(["CHROM"])
    assert ours.samples.iid == theirs.samples.iid
    assert np.mean(ours.calls(rows) != theirs.calls(same)) < 0.002  # those just at the threshold
    if ours.dosages:
        np.testing.assert_allclose(ours.dosages(rows), theirs.dosages(same), atol=2e-4)


@needs_data
def test_a_bgens_calls_are_the_same_in_any_order_of_reading():
    (whole, rows), (pieces, _) = (
        opened(bgen=DATA / "imputed/imputed_v1.2.bgen", sample=DATA / "imputed/imputed_v1.2.sample")
        for _ in range(2)
    )
    expected, rng = whole.calls(rows), np.random.default_rng(0)
    for size in (0, 1, 30, 30, len(rows)):
        some = rng.choice(rows, size)
        assert np.array_equal(pieces.calls(some), expected[some])


@needs_data
def test_bgen_and_vcf_agree_on_odd_ploidies_and_damage_is_named():
    (ours, rows), (theirs, _) = (
        opened(**{kind: DATA / f"imputed/complex.{kind}"}) for kind in ("bgen", "vcf")
    )
    np.testing.assert_array_equal(ours.dosages(rows), theirs.dosages(rows))
    for kind, name in (("bgen", "imputed_v1.2.bgen"), ("vcf", "imputed.vcf.gz")):
        Path(name).write_bytes((DATA / "imputed" / name).read_bytes()[:100_000])
        with pytest.raises(InputError, match="cannot be read as"):
            opened(**{kind: name})


@needs_data
def test_a_bgen_run_says_each_line_once():
    with process("bmu", "--bgen", DATA / "imputed/complex.bgen") as child:
        assert child.stderr.read().count("10 variants of 4 samples") == 1


@pytest.fixture
def on_x():
    """A disease of males, which no variant affects. Some males have heterozygous calls."""
    rng = np.random.default_rng(1)
    x, male = linked_genotypes(rng, 1500, 12, linkage=0.2, frequencies=(0.05, 0.3)), rng.random(1500) < 0.5
    x[male, 2:] = 2 * (x[male, 2:] > 0)
    x[np.flatnonzero(male)[:5], 4] = 1
    write_fileset("g", x, 1 + binary(rng, 3.0 * male), chromosomes=["PAR1"] * 2 + ["0X"] * 10)
    people = [line.split() for line in Path("g.fam").read_text().splitlines()]
    for person, sex in zip(people, [0, *(2 - male[1:])], strict=True):
        person[4] = str(sex)
    Path("g.fam").write_text("".join(" ".join(person) + "\n" for person in people))
    return x, male


def test_a_sex_biased_disease_has_no_hits_on_x(on_x):
    result, ignoring = gwasel.bmu("g", chr="X"), gwasel.bmu("g", chr="X", x_sex=False)
    assert column(result.variants, "PIP").max() < 0.2 < 0.99 < column(ignoring.variants, "PIP").max()
    assert (result.manifest["data"]["samples"], len(result.variants)) == (1499, 10)
    assert gwasel.bmu("g").manifest["data"]["covariates"] == []
    write_fileset("h", on_x[0], on_x[1] + 1, chromosomes=["X"] * 12)
    with pytest.raises(InputError, match="need each sample's sex"):
        gwasel.bmu("h", chr="X")
    sexes = {"IID": [f"s{i + 1}" for i in range(1500)], "SEX": np.where(on_x[1], "M", "F")}
    assert (
        gwasel.bmu("g", chr="X", update_sex=write_table("sexes", sexes)).manifest["data"]["samples"] == 1500
    )


@needs_plink
def test_x_is_tested_and_counted_as_in_plink2(on_x):
    ids, y = [f"s{i + 1}" for i in range(1500)], on_x[1] + on_x[0][:, 4] / 9 + np.sin(np.arange(1500))
    write_table("pheno", {"FID": ids, "IID": ids, "y": y})
    glm = ("--glm", "allow-no-covars", "hide-covar", "omit-ref")
    plink("--bfile", "g", "--chr", "X", "--remove-nosex", "--mac", 500, "--pheno", "pheno", *glm)
    ours, theirs = gwasel.bmu("g", chr="X", mac=500, pheno="pheno").variants, read_rows("p.y.glm.linear")
    assert ours["ID"].to_pylist() == [row["ID"] for row in theirs] and "rs5" in ours["ID"].to_pylist()
    assert len(ours) < 10
    assert column(ours, "MARGINAL_BETA") == pytest.approx([float(row["BETA"]) for row in theirs], abs=1e-4)


def test_hardy_weinberg_p_is_the_exact_one():
    def weight(a, b, c):
        return Fraction(2**b, factorial(a) * factorial(b) * factorial(c))

    counts = np.random.default_rng(1).integers(0, 40, (100, 3))
    for (a, b, c), p in zip(counts.tolist(), hardy_weinberg_p(counts), strict=True):
        weights = [weight(a + k, b - 2 * k, c + k) for k in range(-min(a, c), b // 2 + 1)]
        assert p == pytest.approx(float(sum(w for w in weights if w <= weight(a, b, c)) / sum(weights)))


def test_hwe_drops_a_variant_without_heterozygotes_but_not_x_for_its_males(on_x):
    assert len(gwasel.bmu("g", chr="X", hwe=1e-6).variants) == 10
    write_fileset("h", on_x[0][:, :4], on_x[1] + 1)
    assert gwasel.bmu("h", hwe=1e-6).excluded.to_pydict() == {"ID": ["rs3", "rs4"], "REASON": ["--hwe"] * 2}


def test_a_five_column_bim_and_a_wide_fam(small):
    cli("bmu", "--bfile", "small", "--out", "a")
    Path("small.bim").write_text(Path("small.bim").read_text().replace("\t0\t", "\t"))
    Path("small.fam").write_text(Path("small.fam").read_text().replace("\n", " 0.3 x\n"))
    cli("bmu", "--bfile", "small", "--out", "b")
    assert tables("a") == tables("b")


@needs_plink
def test_a_pvar_gives_its_number_of_autosomes(small):
    write_fileset("g", small.x, small.y + 1, chromosomes=["1", "23", "24", "26", "29", "30"])
    plink("--bfile", "g", "--cow", "--make-pgen")
    assert gwasel.bmu(pfile="p").variants["CHROM"].to_pylist() == ["1", "23", "24", "26", "29"]
