"""Reads a table from text, from Parquet or from memory."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasel.core.errors import InputError
from gwasel.io.files import Inputs
from gwasel.io.tables.table import Needed, Table, Wanted, fold, stacked
from gwasel.io.tables.text import read_text


def _with_index(frame: Any, keys: Sequence[str]) -> Any:
    """A pandas frame or series, with its index as a column if that holds the IDs."""
    frame = frame.to_frame(frame.name or "V1") if hasattr(frame, "to_frame") else frame
    if any(fold(str(name)) in keys for name in frame.columns):
        return frame
    if any(fold(str(name)) in keys for name in frame.index.names):
        return frame.reset_index()
    if frame.index.nlevels > 1:
        raise InputError(f"Name the level of the index that holds the IDs {keys[0]}.")
    return frame if frame.index.dtype.kind in "iu" else frame.rename_axis(keys[0]).reset_index()


def _from_memory(inputs: Inputs, data: Any, keys: Sequence[str], role: str, needed: Needed) -> Table:
    if hasattr(data, "reset_index") and hasattr(data, "iloc"):
        data = _with_index(data, keys)
    if not isinstance(data, Mapping | pa.Table) and not hasattr(data, "columns"):
        matrix = np.asarray(data)
        data = {f"V{index + 1}": column for index, column in enumerate(matrix.reshape(len(matrix), -1).T)}
    names = data.column_names if isinstance(data, pa.Table) else list(data)
    wanted = needed(list(map(str, names)))
    with _arrow_errors(role):
        table = _as_text(role, pa.table({str(name): data[name] for name in names if str(name) in wanted}))
    inputs.note_memory(role, (buffer for column in table.columns for buffer in column.buffers() if buffer))
    return replace(table, in_memory=True)


@contextmanager
def _arrow_errors(source: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, TypeError, OSError) as error:
        raise InputError(f"{source}: cannot be read as a table: {error}") from None


def _as_text(source: str, table: pa.Table) -> Table:
    columns = [pc.fill_null(column.cast(pa.large_string()).combine_chunks(), "") for column in table.columns]
    return Table(source, table.column_names, columns, True)


def _parquet_pieces(path: str, needed: Needed) -> Iterator[Table]:
    from pyarrow.parquet import ParquetFile

    with _arrow_errors(path), open(path, "rb") as opened, ParquetFile(opened) as file:
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        names = list(filter(needed(names).__contains__, names))
        for batch in file.iter_batches(1 << 17, columns=names, use_threads=False):
            yield _as_text(path, pa.table(batch))
        yield _as_text(path, file.schema_arrow.empty_table().select(names))  # in case it has no rows


def read_table(
    inputs: Inputs,
    source: Any,
    keys: Sequence[str],
    role: str = "table",
    needed: Needed = set,
    wanted: Wanted | None = None,
) -> Table:
    """A file, or columns in memory. The header is the line that names one of `keys`, if any does."""
    if not isinstance(source, str):
        return _from_memory(inputs, source, keys, role, needed)
    if source.lower().endswith(".parquet"):
        inputs.note(source)
        return stacked(_parquet_pieces(source, needed), wanted)
    return read_text(source, inputs.pieces(source), keys, needed, wanted)
