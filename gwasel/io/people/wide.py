"""Tables that have a column for each sample: a phenotype BED, or covariates as GTEx lays them out."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from gwasel.core.errors import InputError
from gwasel.io.files import Inputs
from gwasel.io.sites.variants import CHROMOSOME_KEYS
from gwasel.io.tables.cells import places, texts
from gwasel.io.tables.reading import is_parquet, read_table
from gwasel.io.tables.shape import leading_lines, split_line
from gwasel.io.tables.table import Table, fold
from gwasel.io.tables.text import text_pieces, whole_table

log = logging.getLogger(__name__)

_FEWEST = 3  # samples in one line; a row of an ordinary table may repeat its IID as its FID
_MOST_TITLES = 10


def is_bed(names: list[str]) -> bool:
    return len(names) > 4 and fold(names[0]) in CHROMOSOME_KEYS and fold(names[1]).endswith("START")


def leading_columns(names: list[str]) -> int:
    """Those before the samples. QTLtools has a group and a strand after the BED's four."""
    if not is_bed(names):
        return 1
    return 6 if len(names) > 6 and fold(names[5]) == "STRAND" else 4


def _count_samples(words: list[str], ids: pa.Array) -> int:
    return int(np.count_nonzero(places(texts(list(set(words))), ids) >= 0))


def _name_samples(names: list[str], ids: pa.Array, keys: Sequence[str]) -> bool:
    """Whether these are the names of a table with samples in columns."""
    if any(fold(name) in keys for name in names):
        return False
    return is_bed(names) or _count_samples(names, ids) >= max(_FEWEST, min(len(names), len(ids)) / 2)


def _header(lines: list[str], keys: Sequence[str], ids: pa.Array) -> tuple[str, str, list[str]] | None:
    """The line that names samples, if one does; its separator; and a name for every column."""
    for number, line in enumerate(lines[:_MOST_TITLES]):
        separator = next((mark for mark in "\t;," if mark in line), " ")
        names = split_line(line, separator)
        if any(fold(name) in keys for name in names):
            break
        if number + 1 < len(lines) and _name_samples(names, ids, keys):
            rows = [split_line(each, separator) for each in lines]
            # Where samples are numbered, a row of a table without a header may name some by chance.
            seconds = [row[1] for row in rows if len(row) > 1]
            if not is_bed(names) and _count_samples(seconds, ids) >= max(len(rows) / 2, _FEWEST):
                break
            # R and pandas leave the column of the rows' names unnamed.
            return (
                line,
                separator,
                ["ID"] * (len(rows[number + 1]) > len(names)) + [names[0] or "ID", *names[1:]],
            )
    return None


def _from_text(inputs: Inputs, path: str, keys: Sequence[str], ids: pa.Array) -> tuple[Table, bool]:
    pieces = inputs.pieces(path)
    first = next(pieces, "")
    if found := _header([line for _, line in leading_lines(first)], keys, ids):
        line, separator, names = found
        header = separator.join(f'"{name}"' if separator in name else name for name in names)
        first, keys = first.replace(line, header, 1), [fold(names[0])]
    return whole_table(text_pieces(path, chain([first], pieces), keys, set)), bool(found)


def read_either_way(
    inputs: Inputs, source: Any, keys: Sequence[str], role: str, ids: pa.Array
) -> tuple[Table, bool]:
    """A table, and whether the samples of these `ids` are its columns."""
    if isinstance(source, str) and not is_parquet(source):
        return _from_text(inputs, source, keys, ids)
    table = read_table(inputs, source, keys, role)
    return table, _name_samples(table.names, ids, keys)


def row_names(table: Table) -> pa.Array:
    names = table.columns[3 if is_bed(table.names) else 0]
    if repeats := [name for name, count in Counter(names.to_pylist()).items() if count > 1]:
        raise InputError(f"{table.source}: two rows are named '{repeats[0]}'. Rename one.")
    return names


def by_sample(inputs: Inputs, source: Any, keys: Sequence[str], role: str, ids: pa.Array) -> Table:
    """A table with a row for each sample, whichever way it was written."""
    table, is_wide = read_either_way(inputs, source, keys, role, ids)
    if not is_wide:
        return table
    if not is_bed(table.names) and _count_samples(table.names[:1], ids):
        raise InputError(
            f"{table.source} has its samples in columns, so its first column must name the rows."
        )
    log.info(f"{table.source} has its samples in columns.")
    skipped, count = leading_columns(table.names), len(table)
    cells = pa.concat_arrays(table.columns[skipped:])
    columns = [cells.take(np.arange(row, len(cells), count)) for row in range(count)]
    names = ["IID", *row_names(table).to_pylist()]
    return replace(table, names=names, columns=[texts(table.names[skipped:]), *columns])
