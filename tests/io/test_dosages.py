"""Dosages of every kind, and windows that are read through an index."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from bgen import BgenWriter

from gwasel import InputError
from gwasel.io.cohort import load_cohort
from gwasel.io.files import Inputs
from gwasel.io.genotypes.sources import open_study
from gwasel.options.selection import BmuOptions
from tests.helpers import WORKERS, needs_plink, plink, write_table, write_vcf

needs_bcftools = pytest.mark.skipif(not shutil.which("bcftools"), reason="bcftools is absent")
nan = np.nan
PEOPLE = [f"s{i}" for i in range(40)]
WINDOW = {"chr": 1, "from_bp": 5000, "to_bp": 9000}


def dosages(inputs=None, **options):
    study = open_study(inputs or Inputs(), BmuOptions.parse(options))
    rows = np.arange(len(study.variants))
    return next(WORKERS.map(study.dosages, [rows, rows], "")), study  # as in a run, from another thread


def write_dosages(records, samples="abcd"):
    write_vcf(records, samples)
    line = '##FORMAT=<ID=HDS,Number=.,Type=Float,Description="">\n#CHROM'
    Path("g.vcf").write_text(Path("g.vcf").read_text().replace("#CHROM", line))
    return "g.vcf"


def test_haplotype_dosages_and_imperfect_probabilities():
    records = {
        "1 A GT:HDS 0|0:0.25,0.5 1|0:1,0 ./.:. 1|1:.": [0.75, 1, nan, 2],
        "X A GT:HDS 1:0.75 0:0.25 0|1:0,0.75 0|0:0,0": [1.5, 0.5, 0.75, 0],
        "1 A GT:GP ./.:0,0,0 1/1:0,0.01,1 0/1:0.33,0.33,0.33 0/0:1,0,0": [nan, 2.01 / 1.01, 1, 0],
        "X A GT:GP 1:0,0,1 0:0.5,0.5,0 1:0.25,0.75 0/1:0,1,0": [2, 0.5, 1.5, 1],
        "1 A GT:GP 0/0:0,30,90 0/1:30,0,30 1/1:90,30,0 ./.:0,0,0": [0, 1, 2, nan],
    }
    np.testing.assert_allclose(dosages(vcf=write_dosages(records))[0], list(records.values()), atol=1e-4)


@needs_plink
@pytest.mark.parametrize("field", ["HDS", "GP"])
def test_rounded_dosages_agree_with_plink2s(field):
    rng = np.random.default_rng(1)
    chances = rng.dirichlet([0.5] * 3, (5, 40)).round(2)[..., : 2 if field == "HDS" else 3]
    cells = [["0|1:" + ",".join(map(str, each)) for each in row] for row in chances]
    write_dosages([f"1 A GT:{field} " + " ".join(row) for row in cells], PEOPLE)
    plink("--vcf", "g.vcf", f"dosage={field}" + "-force" * (field == "GP"), "--make-pgen")
    np.testing.assert_allclose(dosages(vcf="g.vcf")[0], dosages(pfile="p")[0], atol=2e-4)


HAPLOID = [
    "X A GT:DS 0:0.25 0:0.5 0/1:1 .:1.5",
    "X A GT:DS 1:. 0:0.25 0/1:1 0/0:0",
    "X A GT:DS 1:{} 0:0 0/1:1 0/0:0",
]


@pytest.mark.parametrize(("last", "scale"), [(1, 2), (2, 1)])
def test_one_scale_holds_for_every_haploid_call_of_a_file(last, scale):
    found, _ = dosages(vcf=write_dosages([record.format(last) for record in HAPLOID]))
    assert found.tolist() == [[scale / 4, scale / 2, 1, 1.5], [2, scale / 4, 1, 0], [2, 0, 1, 0]]


def indexed(path, kind="z"):
    name = "g.bcf" if kind == "b" else "g.vcf.gz"
    subprocess.run(["bcftools", "view", f"-O{kind}", "-o", name, path], check=True)
    subprocess.run(["bcftools", "index", "-f", "-c" if kind == "b" else "-t", name], check=True)
    return name


@needs_bcftools
def test_a_window_takes_the_scale_of_its_whole_chromosome():
    path = indexed(write_dosages([record.format(2) for record in HAPLOID]))
    assert dosages(vcf=path, chr="X", to_bp=1000)[0].tolist() == [[0.25, 0.5, 1, 1.5]]


def write_bgen(x, ploidy=2, rsid=None):
    """It comes with its index. The second half of the variants are on chromosome 2."""
    with BgenWriter("g.bgen", x.shape[1], samples=PEOPLE) as file:
        for j, row in enumerate(x):
            chances = np.eye(3)[row]
            chances[np.broadcast_to(ploidy, row.shape) == 0] = [1, nan, nan]
            place = ("01" if j < len(x) / 2 else "02", 1000 * (j + 1))
            file.add_variant(f"rs{j + 1}", rsid or f"rs{j + 1}", *place, ["G", "A"], chances, ploidy=ploidy)
    return "g.bgen"


@pytest.fixture
def x():
    return np.random.default_rng(1).integers(3, size=(24, 40))


def test_a_bgens_calls_of_no_allele_are_missing_and_its_other_id_names_it(x):
    ploidy = np.where(np.arange(40) % 4, 2, 0).astype(np.uint8)
    found, study = dosages(bgen=write_bgen(x, ploidy, "."))
    np.testing.assert_array_equal(found, np.where(ploidy, x, nan))
    assert study.variants["ID"][0].as_py() == "rs1"


@pytest.mark.parametrize(
    "change",
    [
        "DELETE FROM Variant WHERE position IN (1000, 6000)",
        "UPDATE Variant SET size_in_bytes = 9",
        "DROP TABLE Variant",
    ],
)
def test_a_partial_stale_or_broken_index_misleads_no_read(x, change):
    write_bgen(x)
    with closing(sqlite3.connect("g.bgen.bgi")) as index, index:
        index.execute(change)
    for options in ({}, WINDOW):
        np.testing.assert_array_equal(dosages(bgen="g.bgen", **options)[0], x)


@pytest.fixture(params=["bgen", *(pytest.param(kind, marks=needs_bcftools) for kind in "zb")])
def write_indexed(request):
    def write(x):
        if request.param == "bgen":
            return {"bgen": write_bgen(x)}
        records = [f"{'1' if j < 12 else 'X'} A DS " + " ".join(map(str, row)) for j, row in enumerate(x)]
        return {"vcf": indexed(write_dosages(records, PEOPLE), request.param)}

    return write


def test_an_index_gives_the_window_and_nothing_else_is_read(x, write_indexed):
    def fingerprint(x):
        found, _ = dosages(inputs := Inputs(), **write_indexed(x), **WINDOW)
        np.testing.assert_array_equal(found, x[4:9])
        return inputs.records()

    outside, inside = x.copy(), x.copy()
    outside[9], inside[8] = 2 - x[9], 2 - x[8]
    assert fingerprint(x) == fingerprint(outside) != fingerprint(inside)
    source = write_indexed(x)
    assert len(dosages(**source, chr="chr1", polygenic="none")[0]) == 12
    for needs_more in ({"chr": 1}, WINDOW | {"polygenic": "on"}, WINDOW | {"condition": "rs1"}):
        assert len(dosages(**source, **needs_more)[0]) == 24
    with pytest.raises(InputError, match="no variants within"):
        dosages(**source, chr=1, from_bp=10**6)


def test_lists_may_name_only_variants_outside_the_window(x, write_indexed):
    Path("unwanted").write_text("rs1\n")
    pheno = write_table("pheno", {"IID": PEOPLE, "y": np.sin(np.arange(40))})
    options = BmuOptions.parse(write_indexed(x) | WINDOW | {"pheno": pheno, "exclude": "unwanted"})
    assert load_cohort(Inputs(), options, WORKERS, False).variants.column("ID").to_pylist()[::4] == [
        "rs5",
        "rs9",
    ]


@needs_bcftools
def test_an_index_older_than_its_vcf_is_not_trusted(x):
    path = indexed(write_dosages(["1 A DS " + " ".join(map(str, row)) for row in x], PEOPLE))
    os.utime(f"{path}.tbi", (0, 0))
    assert len(dosages(vcf=path, **WINDOW)[0]) == 24
