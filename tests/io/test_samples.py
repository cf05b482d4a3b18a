"""Samples under other names, and in columns."""

import gzip
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from pyarrow import csv

from gwasel import InputError
from gwasel.io.files import Inputs
from gwasel.io.genotypes.matrix import read_matrix
from gwasel.io.people.samples import Samples, read_sample_table
from gwasel.io.people.traits import read_traits
from gwasel.io.tables.cells import numbers, texts
from tests.helpers import write_table

PEOPLE = ["a", "b", "c", "d", "e"]
SAMPLES = Samples("the genotypes", texts(PEOPLE), None)
VALUES = [[1.5, 2.5, np.nan, 4.5, np.nan], [-1, -2, -3, -4, np.nan]]


def read(path, samples=SAMPLES):
    found = read_sample_table(Inputs(), path, samples, "covar")
    columns = (numbers(found.table, index, found.ids) for index in range(len(found.table.names)))
    return found.table.names, [found.spread(values, np.nan) for values in columns]


@pytest.mark.parametrize(
    ("names", "families", "columns"),
    [
        (["f_a", "g_a", "g_b_1"], None, {"FID": "gfg", "IID": ["b_1", "a", "a"]}),
        (["0_a", "0_b", "0_c"], None, {"FID": "000", "IID": "cab"}),
        (["a_a", "b_b", "c_c"], None, {"IID": "cab"}),
        (["a", "a", "b"], texts(list("fgg")), {"IID": ["g_b", "f_a", "g_a"]}),
    ],
)
def test_fid_iid_names_match_either_way(names, families, columns):
    _, (values,) = read(write_table("t", columns | {"y": [3, 1, 2]}), Samples("g", texts(names), families))
    assert values.tolist() == [1, 2, 3]


@pytest.mark.parametrize("separator", "\t,; ")
@pytest.mark.parametrize("corner", [["ID"], ["#id"], ['""'], []])
def test_covariates_in_columns_however_their_corner_is_written(separator, corner):
    rows = [[*corner, "d", "b", "z", "a", "c"], ["PC1", 4.5, 2.5, 0, 1.5, "NA"], ["age", -4, -2, 0, -1, -3]]
    Path("t").write_text(
        "Covariates of the study\n" * (corner == ["ID"])
        + "".join(separator.join(map(str, row)) + "\n" for row in rows)
    )
    names, values = read("t")
    assert names == ["PC1", "age"]
    np.testing.assert_array_equal(values, VALUES)


def test_a_row_of_whole_numbers_is_no_header_of_numbered_samples():
    Path("t").write_text("".join(f"f{i} {i} {i + 1} {i + 2} {i + 3}\n" for i in range(1, 9)))
    _, values = read("t", Samples("g", texts(list("12345678")), None))
    assert values[0].tolist() == list(range(2, 10))


@pytest.mark.parametrize("name", ["e.bed", "e.bed.gz", "e.bed.parquet"])
@pytest.mark.parametrize("extra", [{}, {"gid": ["G", "G"], "strand": "+-"}])
def test_a_phenotype_bed_gives_all_its_traits_with_their_places(name, extra):
    columns = {"#Chr": ["chr1", "chrX"], "start": [99, 500], "end": [100, 900], "pid": ["t1", "t2"]} | extra
    write_table(
        "e.bed", columns | {"d": [4.5, -4], "z": [0, 0], "a": [1.5, -1], "b": [2.5, -2], "c": ["NA", -3]}
    )
    Path("e.bed.gz").write_bytes(gzip.compress(Path("e.bed").read_bytes()))
    pq.write_table(csv.read_csv("e.bed", parse_options=csv.ParseOptions(delimiter="\t")), "e.bed.parquet")
    intervals, values, groups, strands = read_traits(Inputs(), name, SAMPLES)
    _, chromosomes, starts, ends, names = intervals[:5]
    assert (chromosomes.to_pylist(), [*starts, *ends]) == (["chr1", "chrX"], [99, 500, 100, 900])
    assert (groups and groups.to_pylist(), strands and strands.to_pylist()) == (
        extra.get("gid"),
        list("+-") if extra else None,
    )
    assert names.to_pylist() == read(name)[0] == ["t1", "t2"]
    np.testing.assert_array_equal([values, read(name)[1]], [VALUES] * 2)


def test_what_is_no_phenotype_bed_is_refused():
    with pytest.raises(InputError, match="must be a phenotype BED"):
        read_traits(Inputs(), write_table("t", {"IID": PEOPLE, "y": range(5)}), SAMPLES)
    twice = {"#chr": "11", "start": "00", "end": "11", "id": "gg", "a": "12"}
    with pytest.raises(InputError, match="two rows are named 'g'"):
        read_traits(Inputs(), write_table("t", twice), SAMPLES)


def test_a_gametes_table_has_numbered_samples_and_its_class_for_an_outcome():
    study = read_matrix(
        Inputs(), write_table("t", {"N0": "0120", "N1": "2210", "M0P0": "0011", "Class": "0101"})
    )
    assert study.variants["ID"].to_pylist() == ["N0", "N1", "M0P0"] and len(study.samples) == 4
    assert study.phenotypes.table.columns[0].to_pylist() == list("0101")
