"""The one parser of delimited text."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from statistics import mode
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from gwasel.core.errors import InputError
from gwasel.io.files import Inputs
from gwasel.io.tables.shape import (
    COMMENTS,
    Shape,
    column_names,
    is_blank,
    leading_lines,
    ragged,
    shape_of,
    single_spaced,
)
from gwasel.io.tables.table import Needed, Table, Wanted, stacked

_EMPTY_TABBED_CELL = re.compile(r"\t\t|\t\n|\n\t")


def _has_text(column: pa.Array) -> bool:
    return bool(pc.any(pc.not_equal(column, "")).as_py())


def _parse(
    source: str, text: str, delimiter: str, skip: int, width: int, fields: Sequence[int], quoted: bool
) -> list[pa.Array]:
    """A negative `skip` is the number of lines that came before this text."""
    wrong: list[Any] = []

    def judge(row: Any) -> str:
        if is_blank(row.text) or COMMENTS.match(row.text):
            return "skip"
        wrong.append(row)
        return "error"

    at = 0
    for _ in range(skip):
        at = text.find("\n", at) + 1 or len(text)
    names = [str(index) for index in range(width)]
    body = text.encode()
    body += b"" if body.endswith(b"\n") and at < len(text) else b"\n"
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(body).slice(len(text[:at].encode())),
            arrow_csv.ReadOptions(
                column_names=names, use_threads=False, block_size=max(1 << 22, 1024 * width)
            ),
            arrow_csv.ParseOptions(delimiter=delimiter, quote_char=quoted and '"', invalid_row_handler=judge),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()),
                check_utf8=False,
                include_columns=[names[index] for index in fields],
            ),
        )
    except pa.ArrowInvalid as error:
        if not wrong:
            raise InputError(
                f"{source}: cannot be read as a table; look for an unclosed quote. ({error})"
            ) from None
        row = wrong[0]
        line = text.count("\n", 0, (text + "\n").find("\n" + row.text + "\n", max(at - 1, 0)) + 1) + 1
        line -= min(skip, 0)
        raise InputError(
            f"{source}, line {line}: {row.actual_columns} fields where {width} are expected, in"
            f" {row.text[:70]!r}. Write NA for a missing value, and quote any that holds the separator."
        ) from None
    columns = table.columns
    del table, body
    return [columns.pop(0).combine_chunks() for _ in range(len(columns))]


def read_plink_table(inputs: Inputs, path: str, layouts: Mapping[int, tuple[int, ...]]) -> list[pa.Array]:
    """Some fields of a bim or fam, which has no header and no quoting: those listed for its least width."""
    text = unicodedata.normalize("NFC", inputs.text(path))
    tabbed = " " not in text and not _EMPTY_TABBED_CELL.search(text[: 1 << 16])
    widths = [len(line.split()) for _, line in leading_lines(text) if not COMMENTS.match(line)]
    width = max(mode(widths or [0]), min(layouts))
    wanted = layouts[max(least for least in layouts if least <= width)]
    text, delimiter = (text, "\t") if tabbed else (single_spaced(text), " ")
    columns = _parse(path, text, delimiter, 0, width, wanted, quoted=False)
    if not len(columns[0]):
        raise InputError(f"{path} is empty.")
    return columns


def _without_empty_rows(columns: list[pa.Array]) -> list[pa.Array]:
    filled = np.zeros(len(columns[0]), bool)
    for column in columns:
        filled |= pc.binary_length(column).to_numpy() > 0
        if filled.all():
            return columns
    return [column.filter(filled) for column in columns]


def _named_table(shape: Shape, table: Table) -> Table:
    if shape.header is None:
        return table.select([index for index, column in enumerate(table.columns) if _has_text(column)])
    if len(shape.header) < shape.width and _has_text(table.columns[-1]):
        raise ragged(table.source, shape)
    return table.select([index for index, name in enumerate(table.names) if name])


def _cells(source: str, text: str, shape: Shape, skip: int, fields: list[int]) -> list[pa.Array]:
    if shape.delimiter == " ":
        text = single_spaced(text)
    elif '"' in text:
        text = re.sub(f'(^|{shape.delimiter}) +"', r'\1"', text, flags=re.MULTILINE)
    columns = _parse(source, text, shape.delimiter, skip, shape.width, fields, quoted=True)
    if '"' in text and any(pc.any(pc.match_substring(column, "\n")).as_py() for column in columns):
        raise InputError(f"{source}: a quoted value runs over the end of a line. Look for an unclosed quote.")
    if " " in text or "\xa0" in text:
        columns = [pc.utf8_trim_whitespace(column) for column in columns]
    return _without_empty_rows(columns)


def read_text(
    source: str, pieces: Iterable[str], keys: Collection[str], needed: Needed, wanted: Wanted | None = None
) -> Table:
    """The first piece gives the table's shape."""
    texts = (unicodedata.normalize("NFC", piece) for piece in pieces)
    if not (lines := leading_lines(first := next(texts, ""))):
        return Table(source, [], [], False)
    shape = shape_of(lines, keys)
    names = column_names(source, shape)
    used = {"", *(needed(names) if shape.header else names)}
    fields = [index for index, name in enumerate(names) if name in used]

    def tables() -> Iterator[Table]:
        lines_before, has_header = 0, shape.header is not None
        for text in chain([first], texts):
            columns = _cells(source, text, shape, -lines_before or shape.first_line + has_header, fields)
            yield Table(source, [names[index] for index in fields], columns, has_header, shape.delimiter)
            lines_before += text.count("\n")

    return _named_table(shape, stacked(tables(), wanted))
