"""Large matrices that a run makes once: in memory while they are few, and otherwise in a spill file."""

import json
import os
import tempfile
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import IO

import numpy as np

from gwasel.core.addresses import Filed
from gwasel.core.arrays import Array

BYTES_HELD = 1 << 24


class Spill:
    """Of single-precision matrices.

    One that was published at `path` is read in place of making them again.
    """

    def __init__(self, folder: Path | None, path: Path | None) -> None:
        self._folder, self._path, self._lock = folder, path, Lock()
        self._held: dict[int, Array] = {}
        self._places: dict[int, tuple[int, ...]] = {}  # offset, rows and columns
        self._file: IO[bytes] | None = None
        self._end = 0

    def open(self) -> None:
        """The file ends with its index, and then the index's offset."""
        with suppress(OSError, ValueError):
            if self._path and not self._places and not self._held:
                weakref.finalize(self, (file := open(self._path, "rb")).close)  # noqa: SIM115
                file.seek(-8, os.SEEK_END)
                file.seek(int.from_bytes(file.read(8)))
                self._places = {int(key): tuple(place) for key, place in json.loads(file.read()[:-8]).items()}
                self._file = file

    def __contains__(self, key: int) -> bool:
        return key in self._held or key in self._places

    def _write(self, key: int, matrix: Array) -> None:
        if not self._file:
            self._file = tempfile.NamedTemporaryFile(dir=self._folder)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._places[key], self._end = (self._end, *matrix.shape), self._end + matrix.nbytes
        self._file.write(np.ascontiguousarray(matrix, np.float32).data)
        self._file.flush()

    def put(self, key: int, matrix: Array, is_read_whole: bool = False) -> None:
        with self._lock:
            if (
                is_read_whole
                or sum(held.nbytes for held in self._held.values()) + matrix.nbytes <= BYTES_HELD
            ):
                self._held[key] = matrix
            else:
                self._write(key, matrix)

    def publish(self) -> None:
        """For the run's other processes, which lose only time if it fails."""
        if self._path and (self._held or self._end):
            with suppress(OSError):
                for key, matrix in self._held.items():
                    self._write(key, matrix)
                assert self._file
                self._file.write(json.dumps(self._places).encode() + self._end.to_bytes(8))
                self._file.flush()
                os.link(self._file.name, self._path)

    def reader(self, key: int) -> Callable[[int, int], Array]:
        if key in self._held:
            return lambda first, stop, matrix=self._held[key]: matrix[first:stop]  # type: ignore[misc]
        assert self._file
        return Filed(self._file, *self._places[key])
