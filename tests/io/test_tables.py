"""Tables as people save them give the clean result, or a message that names the cause."""

import gzip
import os
from pathlib import Path

import numpy as np
import pytest

from gwasel import InputError
from gwasel.io.files import Inputs
from gwasel.io.stored.tsv import as_typed, result_table, write_tsv
from gwasel.io.tables.cells import numbers, texts
from gwasel.io.tables.reading import read_table
from gwasel.io.tables.table import choose
from tests.helpers import read_rows

ROWS = [
    ["#FID", "IID", "age", "site"],
    ["f1", "NA", "41.5", "north"],
    ["f1", "007", "NA", "south"],
    ["f2", "1e5", "-3.25", "north"],
]


def text(separator="\t", cell=str, rows=ROWS):
    return "".join(separator.join(map(cell, row)) + "\n" for row in rows)


FORMS = {
    "commas": text(","),
    "semicolons and decimal commas": text(";").replace(".", ","),
    "tabs and decimal commas": text().replace(".", ","),
    "quoted decimal commas": text(",", lambda c: f'"{c}"').replace(".", ","),
    "spaces": text(" "),
    "aligned": text(" ", lambda c: c.rjust(9)),
    "PLINK's mix": text().replace("\t", " ", 1).replace("f1\t", "f1 ").replace("f2\t", "f2 "),
    "spaces below a tabbed header": text(rows=ROWS[:1]) + text(" ", rows=ROWS[1:]),
    "spaces after commas": text(", "),
    "quotes": text(" ", lambda c: f'"{c}"'),
    "spaces and quotes": text(", ", lambda c: f'"{c}"'),
    "CRLF": text().replace("\n", "\r\n"),
    "CR": text().replace("\n", "\r"),
    "byte-order mark": "\ufeff" + text(),
    "no last newline": text()[:-1],
    "blank lines": "\n" + text().replace("\n", "\n\n  \n"),
    "empty rows": text(",").replace("\n", "\n,,,\n"),
    "title": "Cohort export, by IID\n\n" + text(),
    "padded title": "Cohort export;;;\n" + text(";"),
    "comments": "## made today\n" + text() + "# end\n",
    "lower case": text().replace("#FID", "fid").replace("IID", "iid"),
    "trailing separators": text(",").replace("\n", ",\n"),
    "trailing separators in rows": text(rows=ROWS[:1]) + text(rows=ROWS[1:]).replace("\n", "\t\n"),
    "row numbers": text(",", rows=[[str(n or ""), *row] for n, row in enumerate(ROWS)]),
    **{
        f"R's row numbers, split by {separator!r}": text(separator, lambda c: f'"{c}"', ROWS[:1])
        + text(separator, rows=[[f'"{n}"', *row] for n, row in enumerate(ROWS[1:], 1)])
        for separator in " \t,"
    },
    "an empty cell": text().replace("007\tNA", "007\t"),
    "a minus sign": text().replace("-", "\u2212"),
}


def content(path):
    table = read_table(Inputs(), str(path), ("IID",))
    ids = table.columns[table.find("IID")]
    return (
        len(table.names),
        ids.to_pylist(),
        str(numbers(table, table.find("AGE"), ids).tolist()),
        table.columns[3].to_pylist(),
    )


CLEAN = (4, ["NA", "007", "1e5"], "[41.5, nan, -3.25]", ["north", "south", "north"])


@pytest.mark.parametrize("form", FORMS)
def test_ordinary_forms(form):
    Path("t").write_text(FORMS[form], newline="")
    assert content("t") == CLEAN


def test_a_row_that_holds_a_key_is_not_the_header():
    Path("t").write_text(",ID,TYPE\n0,rs1,INDEL\n1,rs2,SNP\n")
    assert read_table(Inputs(), "t", ("ID", "SNP")).names == ["ID", "TYPE"]


def test_gzip_and_pipes():
    Path("t.gz").write_bytes(gzip.compress(text().encode()))
    reader, writer = os.pipe()
    os.write(writer, text().encode())
    os.close(writer)
    assert content("t.gz") == content(f"/dev/fd/{reader}") == CLEAN


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (text().encode("utf-16"), "not UTF-8"),
        (text().replace("south", "süd").encode("latin-1"), "line 3: this is not UTF-8"),
        (text().replace("\tsouth", "").encode(), "line 3: 3 fields where 4"),
        (text().replace("41.5", "41.5kg").encode(), "'41.5kg' for NA"),
        (text().replace("41.5", "inf").encode(), "'inf'"),
        (text().replace("41.5", "41,5").encode(), "one decimal mark"),
        (text().replace("41.5", "1,234").replace("-3.25", "7").encode(), "decimals or thousands"),
        (text().replace("site", "age").encode(), "two columns are named 'age'"),
        (text().replace("north", '"north', 1).encode(), "quote"),
        (
            text(" ", rows=[ROWS[0], *([str(n), *row] for n, row in enumerate(ROWS[1:]))]).encode(),
            "header has 4 fields",
        ),
    ],
)
def test_ambiguous_forms_name_their_cause(data, message):
    Path("t").write_bytes(data)
    with pytest.raises(InputError, match=message):
        content("t")


def test_choosing_columns():
    names = ["age", "PC1", "PC2", "PC3", "waist-hip", "sex"]
    assert choose(names, ["pc1-PC3", "waist-hip"], "") == [1, 2, 3, 4]
    with pytest.raises(InputError, match="Did you mean 'age'"):
        choose(names, ["agee"], "--covar-name")


def test_numbers_are_written_to_seven_digits_and_formulas_stay_text():
    rng = np.random.default_rng(0)
    values = np.append(
        rng.standard_normal(3000) * 10.0 ** rng.integers(-300, 300, 3000), [0, 1, np.nan, np.inf]
    )
    ids = ["=1+1", "+x", "@y", "-z", "-", "'q", '"=2"', "rs1"]
    write_tsv(Path("n"), [result_table({"X": values})])
    write_tsv(Path("s"), [result_table({"ID": texts(ids)})])
    written = [row["X"] for row in read_rows("n")]
    assert written[-4:] == ["0", "1", "NA", "NA"]
    assert np.allclose(np.array(written[:-2], float), values[:-2], rtol=1e-6, atol=0)
    cells = [row["ID"] for row in read_rows("s")]
    assert cells == ["'=1+1", "'+x", "'@y", "'-z", "-", "''q", '\'"=2"', "rs1"]
    assert as_typed(texts(cells)).to_pylist() == ids
