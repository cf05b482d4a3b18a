"""Result tables as text."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from gwasel.io.tables.cells import joined, texts

_TEXT_COLUMNS = (
    r"(CHROM|ID|GENE)\d?|A[12]|ANNOT|ARM|BEST_PARTNER|CAVEAT|EFFECT_ALLELE|GENOTYPES|LEAD"
    r"|GENE_ID|LEVELS|NOTE|REGION|RSID|STATUS|STRAND|STUDY|TRAIT|TYPE|VARIANTS"
    r"|(TRAIT|TYPE|LEAD)[12]|SHARED_(LEAD|RSID)|DIRECTION|VERDICT"
)
# Elsewhere NA may be a name.
_MAY_BE_ABSENT = r"CAVEAT|DIRECTION|GENE_ID|NOTE|RSID|STRAND|TRAIT[12]|LEAD2|SHARED_(LEAD|RSID)"
_DIGITS = 7
_ROWS_AT_ONCE = 1 << 16
_FORMULA = r'^([=+@"\']|-.)'
"""Text that a spreadsheet would not leave as it is gets an apostrophe in front."""


def result_table(columns: dict[str, Any]) -> pa.Table:
    """An Arrow table in which numbers that are not finite are null."""

    def column(values: Any) -> Any:
        is_float = isinstance(values, np.ndarray) and values.dtype.kind == "f"
        return pa.array(np.ascontiguousarray(values), mask=~np.isfinite(values)) if is_float else values

    return pa.table({name: column(values) for name, values in columns.items()})


def _number_text(column: pa.Array) -> pa.Array:
    values = column.to_numpy(zero_copy_only=False).astype(np.float64) + 0.0
    finite = np.isfinite(values)
    logarithms = np.log10(np.abs(values), where=finite & (values != 0), out=np.zeros(len(values)))
    shift = _DIGITS - 1 - np.floor(logarithms)
    exact = (shift >= 0) & (shift <= 22)  # powers of ten that a double holds
    power = 10.0 ** np.where(exact, shift, 0)
    text = pa.array(np.rint(values * power) / power, mask=~finite).cast(pa.large_string())
    if not exact.all():
        text = pc.replace_with_mask(text, ~exact, texts([f"{value:.{_DIGITS}g}" for value in values[~exact]]))
    return text


def _inert(column: pa.Array) -> pa.Array:
    if not pc.any(pc.match_substring_regex(column, _FORMULA)).as_py():
        return column
    return pc.replace_substring_regex(column, _FORMULA, r"'\1")


def _cells(column: pa.Array, inert: bool) -> pa.Array:
    if pa.types.is_floating(column.type):
        column = _number_text(column)
    elif inert and not pa.types.is_integer(column.type):
        column = _inert(column)
    return pc.fill_null(column.cast(pa.large_string()), "NA")


def write_rows(file: IO[bytes], table: pa.Table, inert: bool = True) -> None:
    for batch in table.to_batches(max(_ROWS_AT_ONCE * 8 // max(table.num_columns, 8), 1)):
        if len(batch):
            rows = joined(*(_cells(column, inert) for column in batch.columns), separator="\t")
            lines = joined(rows, pa.repeat("", len(rows)), separator="\n")
            file.write(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])


def write_tsv(path: Path, pieces: Iterable[pa.Table]) -> None:
    """Write a table that comes in one or more pieces."""
    with open(path, "wb") as file:
        for number, piece in enumerate(pieces):
            if number == 0:
                file.write("\t".join(_inert(texts(piece.column_names)).to_pylist()).encode() + b"\n")
            write_rows(file, piece)


def as_typed(column: pa.Array) -> pa.Array:
    """Undo the apostrophe that keeps text from being a formula."""
    return pc.replace_substring_regex(column, "^'", "")


def read_tsv(path: Path, most_rows: int | None = None) -> pa.Table:
    """One of gwasel's own tables, with every number as a float."""
    with open(path, encoding="utf-8") as file:
        names = file.readline().rstrip("\n").split("\t")
    text = {name for name in names if re.fullmatch(_TEXT_COLUMNS, name)}
    types = {name: pa.large_string() if name in text else pa.float64() for name in names}
    reader = csv.open_csv(
        path,
        csv.ReadOptions(use_threads=False, block_size=1 << 23),
        csv.ParseOptions(delimiter="\t", quote_char=False),
        csv.ConvertOptions(column_types=types, null_values=["NA"]),
    )
    pieces, count = [], 0
    for piece in reader:
        pieces.append(piece)
        if most_rows is not None and (count := count + len(piece)) >= most_rows:
            break
    table = pa.Table.from_batches(pieces, reader.schema)[:most_rows]
    columns = {name: as_typed(table[name]) if name in text else table[name] for name in names}
    for name in filter(re.compile(_MAY_BE_ABSENT).fullmatch, names):
        columns[name] = pc.if_else(pc.equal(table[name], "NA"), None, columns[name])
    return pa.table(columns)
