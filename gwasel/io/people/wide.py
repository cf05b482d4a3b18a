"""Tables that have a column for each sample: a phenotype BED, or covariates as GTEx lays them out."""

import logging
import re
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
from gwasel.io.tables.shape import leading_lines
from gwasel.io.tables.table import Table, fold
from gwasel.io.tables.text import text_pieces, whole_table

log = logging.getLogger(__name__)

_FEWEST = 3  # samples in one line; a row of an ordinary table may repeat its IID as its FID


def is_bed(names: list[str]) -> bool:
    return len(names) > 4 and fold(names[0]) in CHROMOSOME_KEYS and fold(names[1]).endswith("START")


def leading_columns(names: list[str]) -> int:
    """Those before the samples. QTLtools has a group and a strand after the BED's four."""
    if not is_bed(names):
        return 1
    return 6 if len(names) > 6 and fold(names[5]) == "STRAND" else 4


def _name_samples(names: list[str], ids: pa.Array, keys: Sequence[str]) -> bool:
    """Whether these are the names of a table with samples in columns."""
    if is_bed(names):
        return True
    if any(fold(name) in keys for name in names):
        return False
    found = {name for name, place in zip(names, places(texts(names), ids), strict=True) if place >= 0}
    # Where samples are numbered, a row of whole numbers may name some by chance.
    is_row = names[0] in found and all(map(str.isdecimal, found)) and len(found) < len(names)
    return len(found) >= max(_FEWEST, min(len(names), len(ids)) / 2) and not (is_row and len(names) < 30)


def _from_text(inputs: Inputs, path: str, keys: Sequence[str], ids: pa.Array) -> Table:
    pieces = inputs.pieces(path)
    lines = leading_lines(first := next(pieces, ""))
    (_, header), *rows = lines or [(0, "")]
    names = [name.strip('"') for name in re.split(r"[ \t]*[\t,;][ \t]*| +", header.strip(" "))]
    if rows and _name_samples(names, ids, keys):
        separator = next((mark for mark in "\t;," if mark in header), " ")
        is_short = len(re.split(" +" if separator == " " else separator, rows[0][1].strip(" "))) > len(names)
        # R and pandas leave the column of the rows' names unnamed.
        if is_short or not names[0]:
            first = first.replace(header, "ID" + separator * is_short + header.removeprefix('""'), 1)
            names = ["ID"]
        keys = [fold(names[0])]
    return whole_table(text_pieces(path, chain([first], pieces), keys, set))


def read_either_way(
    inputs: Inputs, source: Any, keys: Sequence[str], role: str, ids: pa.Array
) -> tuple[Table, bool]:
    """A table, and whether the samples of these `ids` are its columns."""
    if isinstance(source, str) and not is_parquet(source):
        table = _from_text(inputs, source, keys, ids)
    else:
        table = read_table(inputs, source, keys, role)
    return table, table.has_header and bool(table.names) and _name_samples(table.names, ids, keys)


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
    log.info(f"{table.source} has its samples in columns.")
    skipped, count = leading_columns(table.names), len(table)
    cells = pa.concat_arrays(table.columns[skipped:])
    columns = [cells.take(np.arange(row, len(cells), count)) for row in range(count)]
    names = ["IID", *row_names(table).to_pylist()]
    return replace(table, names=names, columns=[texts(table.names[skipped:]), *columns])
