"""The one parser of delimited text."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain
from statistics import mode
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from gwasel.core.errors import InputError, counted
from gwasel.io.files import Inputs
from gwasel.io.tables.cells import USUALLY_ABSENT, holds, is_text, mask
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
from gwasel.io.tables.table import Needed, Table, Wanted, stacked, types_of

_EMPTY_TABBED_CELL = re.compile(r"\t\t|\t\n|\n\t")

Fields = Mapping[int, pa.DataType | None]
"""The places of the columns to read, each with its type; None for text."""


def _has_text(column: pa.Array) -> bool:
    return bool(pc.any(pc.not_equal(column, "")).as_py())


def _parse(
    source: str, text: str, delimiter: str, skip: int, width: int, fields: Fields, quoted: bool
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
                column_types={names[index]: kind or pa.large_string() for index, kind in fields.items()},
                null_values=USUALLY_ABSENT,
                check_utf8=False,
                include_columns=[names[index] for index in fields],
            ),
        )
    except pa.ArrowInvalid as error:
        if not wrong and any(fields.values()):  # `cells` knows more ways to write a number
            return _parse(source, text, delimiter, skip, width, dict.fromkeys(fields), quoted)
        if not wrong:
            raise InputError(
                f"{source}: cannot be read as a table; look for an unclosed quote. ({error})"
            ) from None
        row = wrong[0]
        line = text.count("\n", 0, (text + "\n").find("\n" + row.text + "\n", max(at - 1, 0)) + 1) + 1
        line -= min(skip, 0)
        raise InputError(
            f"{source}, line {line}: {counted(row.actual_columns, 'field')} where {width} are expected, in"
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
    columns = _parse(path, text, delimiter, 0, width, dict.fromkeys(wanted), quoted=False)
    if not len(columns[0]):
        raise InputError(f"{path} is empty.")
    return columns


def _without_empty_rows(columns: list[pa.Array]) -> list[pa.Array]:
    filled = np.zeros(len(columns[0]), bool)
    for column in columns:
        filled |= pc.binary_length(column).to_numpy() > 0 if is_text(column) else mask(column.is_valid())
        if filled.all():
            return columns
    return [column.filter(filled) for column in columns]


def _cells(source: str, text: str, shape: Shape, skip: int, fields: Fields) -> list[pa.Array]:
    if shape.delimiter == " ":
        text = single_spaced(text)
    elif '"' in text:
        text = re.sub(f'(^|{shape.delimiter}) +"', r'\1"', text, flags=re.MULTILINE)
    columns = _parse(source, text, shape.delimiter, skip, shape.width, fields, quoted=True)
    if '"' in text and any(holds(column, "\n") for column in filter(is_text, columns)):
        raise InputError(f"{source}: a quoted value runs over the end of a line. Look for an unclosed quote.")
    if "\xa0" in text or " " in text:
        padded = (is_text(column) and (holds(column, " ") or "\xa0" in text) for column in columns)
        columns = [pc.utf8_trim_whitespace(c) if pad else c for c, pad in zip(columns, padded, strict=True)]
    return _without_empty_rows(columns)


def text_pieces(source: str, pieces: Iterable[str], keys: Collection[str], needed: Needed) -> Iterator[Table]:
    """The first piece gives the table's shape."""
    texts = (unicodedata.normalize("NFC", piece) for piece in pieces)
    if not (lines := leading_lines(first := next(texts, ""))):
        yield Table(source, [], [], False)
        return
    shape = shape_of(lines, keys)
    names = column_names(source, shape)
    used = needed(names) if shape.header else names
    types, kept = types_of(used), {"", *used}
    fields = {index: types.get(name) for index, name in enumerate(names) if name in kept}
    preamble = "\n".join(first.split("\n", shape.first_line)[:-1])
    lines_before, has_header = 0, shape.header is not None
    for text in chain([first], texts):
        columns = _cells(source, text, shape, -lines_before or shape.first_line + has_header, fields)
        if shape.header is not None and len(shape.header) < shape.width and _has_text(columns[-1]):
            raise ragged(source, shape)
        table = Table(
            source, [names[i] for i in fields], columns, has_header, shape.delimiter, preamble=preamble
        )
        yield table.select([index for index, name in enumerate(table.names) if name])
        lines_before += text.count("\n")


def whole_table(pieces: Iterator[Table], wanted: Wanted | None = None) -> Table:
    """Without a header, an empty column is a spreadsheet's margin."""
    table = stacked(pieces, wanted)
    return table.select(
        [i for i, column in enumerate(table.columns) if table.has_header or _has_text(column)]
    )
