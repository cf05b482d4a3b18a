"""Long columns that arrive in pieces. They grow in place: joining them would take twice the memory."""

from typing import Any

import numpy as np
import pyarrow as pa

from gwasel.core.arrays import Array


class _Numbers:
    def __init__(self, dtype: Any) -> None:
        self._dtype, self._bytes = dtype, bytearray()

    def add(self, values: Array) -> None:
        self._bytes += np.ascontiguousarray(values, self._dtype).data

    def whole(self) -> Array:
        return np.frombuffer(self._bytes, self._dtype)


class _Texts:
    """Large strings, without nulls."""

    def __init__(self) -> None:
        self._offsets, self._bytes = _Numbers(np.int64), bytearray()
        self._offsets.add(np.zeros(1))

    def add(self, values: pa.Array) -> None:
        if len(values):
            _, offsets, data = values.buffers()
            edges = np.frombuffer(offsets, np.int64)[values.offset : values.offset + len(values) + 1]
            self._offsets.add(edges[1:] + (len(self._bytes) - edges[0]))
            self._bytes += memoryview(data or b"")[edges[0] : edges[-1]]

    def whole(self) -> pa.Array:
        edges = self._offsets.whole()
        return pa.LargeStringArray.from_buffers(
            len(edges) - 1, pa.py_buffer(edges), pa.py_buffer(self._bytes)
        )


class Stack:
    """Each column is an array of numbers or of text, or is None in every piece."""

    def __init__(self) -> None:
        self._columns: list[_Numbers | _Texts | None] = []
        self.bytes = 0

    def add(self, columns: list[Any]) -> None:
        self._columns = self._columns or [
            None if each is None else _Texts() if isinstance(each, pa.Array) else _Numbers(each.dtype)
            for each in columns
        ]
        for ours, column in zip(self._columns, columns, strict=True):
            if ours is not None:
                ours.add(column)
                self.bytes += column.nbytes

    def columns(self) -> list[Any]:
        return [None if column is None else column.whole() for column in self._columns]
