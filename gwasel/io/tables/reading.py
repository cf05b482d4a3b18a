"""Reads a table from text, from Parquet or from memory."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasel.core.errors import InputError
from gwasel.io.files import Inputs
from gwasel.io.tables.table import Needed, Table, Wanted, fold, types_of
from gwasel.io.tables.text import text_pieces, whole_table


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
        columns = pa.table({str(name): data[name] for name in names if str(name) in wanted})
        table = _as_text(role, columns, ())
    inputs.note_memory(role, (buffer for column in table.columns for buffer in column.buffers() if buffer))
    return replace(table, in_memory=True)


@contextmanager
def _arrow_errors(source: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, TypeError, OSError) as error:
        raise InputError(f"{source}: cannot be read as a table: {error}") from None


def _as_text(source: str, table: pa.Table, may_be_numbers: Collection[str]) -> Table:
    def converted(name: str, column: pa.ChunkedArray) -> pa.Array:
        whole = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        if name in may_be_numbers and (pa.types.is_floating(whole.type) or pa.types.is_integer(whole.type)):
            return whole
        return pc.fill_null(whole.cast(pa.large_string()), "")

    return Table(
        source,
        table.column_names,
        [converted(*pair) for pair in zip(table.column_names, table.columns, strict=True)],
        True,
    )


def _parquet_pieces(path: str, needed: Needed) -> Iterator[Table]:
    from pyarrow.parquet import ParquetFile

    with _arrow_errors(path), open(path, "rb") as opened, ParquetFile(opened, pre_buffer=False) as file:
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        used = needed(names)
        names = [name for name in names if name in used]
        for batch in file.iter_batches(1 << 17, columns=names, use_threads=False):
            yield _as_text(path, pa.table(batch), types_of(used))
        if not file.metadata.num_rows:
            yield _as_text(path, file.schema_arrow.empty_table().select(names), ())


def is_parquet(path: str) -> bool:
    return path.lower().endswith(".parquet")


def table_pieces(
    inputs: Inputs, source: Any, keys: Sequence[str], role: str = "table", needed: Needed = set
) -> Iterator[Table]:
    """A file, or columns in memory. The header is the line that names one of `keys`, if any does."""
    if not isinstance(source, str):
        return iter([_from_memory(inputs, source, keys, role, needed)])
    if is_parquet(source):
        inputs.note(source)
        return _parquet_pieces(source, needed)
    return text_pieces(source, inputs.pieces(source), keys, needed)


def read_table(
    inputs: Inputs,
    source: Any,
    keys: Sequence[str],
    role: str = "table",
    needed: Needed = set,
    wanted: Wanted | None = None,
) -> Table:
    """The same in one piece."""
    return whole_table(table_pieces(inputs, source, keys, role, needed), wanted)
