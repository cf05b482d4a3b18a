"""Checkpoints and parts: a job's states as a NumPy archive, with a header that says whose they are."""

import json
import os
import tempfile
import weakref
import zipfile
import zlib
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.core.job import OUTPUT, Shelve, State
from gwasel.options.earlier import completed, former_defaults, lacked

FORMAT_VERSION = 3
"""Format 1 held nothing prepared. Formats 1 and 2 held people as one block, and no drawn effects."""

_PREPARED = "prepared"

# What reading a damaged archive can raise.
_DAMAGE = (
    OSError,
    ValueError,
    KeyError,
    IndexError,
    TypeError,
    EOFError,
    NotImplementedError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
)


class Shelf:
    """Keeps finished records in one temporary file, out of memory."""

    def __init__(self, folder: Path | None) -> None:
        self._file, self._lock, self._size = tempfile.TemporaryFile(dir=folder), Lock(), 0  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def __call__(self, records: Array) -> ShelvedRecords:
        with self._lock:
            offset, self._size = self._size, self._size + records.nbytes
            self._file.write(records.tobytes())
            self._file.flush()
        return ShelvedRecords(self, offset, len(records), np.dtype((records.dtype, records.shape[1:])))

    def read(self, offset: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), size, offset)


class ShelvedRecords:
    def __init__(self, shelf: Shelf, offset: int, length: int, dtype: np.dtype[Any]) -> None:
        self._shelf = shelf
        self._offset = offset
        self._length = length
        self._dtype = dtype

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(self._length)
        size = self._dtype.itemsize
        data = self._shelf.read(self._offset + start * size, (stop - start) * size)
        return np.frombuffer(data, self._dtype)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return self[:]


def shelved(state: State, shelf: Shelve) -> State:
    return {name: shelf(value) if name.startswith(OUTPUT) else value for name, value in state.items()}


def write_states(path: Path, header: dict[str, Any], states: list[State], prepared: State) -> None:
    """A state's counts go in the header, and its arrays beside it."""
    counts = [
        {name: int(value) for name, value in state.items() if isinstance(value, int | np.integer)}
        for state in states
    ]
    arrays: dict[str, Any] = {
        f"{n}/{name}": value
        for n, state in enumerate(states)
        for name, value in state.items()
        if name not in counts[n]
    }
    arrays |= {f"{_PREPARED}/{name}": value for name, value in prepared.items()}
    text = json.dumps({**header, "format_version": FORMAT_VERSION, "states": counts})
    with zipfile.ZipFile(path, "w") as archive:  # numpy's savez leaves it open when a write fails
        for name, value in ({"header": np.frombuffer(text.encode(), np.uint8)} | arrays).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, np.asanyarray(value), allow_pickle=False)


def _read(path: Path, shelf: Shelve | None) -> tuple[dict[str, Any], list[State], State]:
    prepared = {}
    try:
        with open(path, "rb") as file, np.load(file, allow_pickle=False) as archive:
            header = json.loads(archive["header"].tobytes())
            newer = header["format_version"] > FORMAT_VERSION
            states = header.pop("states")
            for key in archive.files:
                if shelf and not newer and key != "header":
                    number, name = key.split("/")
                    if number == _PREPARED:
                        prepared[name] = archive[key]
                    else:
                        states[int(number)] |= shelved({name: archive[key]}, shelf)
            if not newer and (missing := lacked(header["command"], header["parameters"])):
                header["adopted"] = missing | (header.get("adopted") or {})
            for options in (header, header["fingerprint"]) if not newer else ():
                name = "parameters" if options is header else "settings"
                options[name] = completed(header["command"], options[name])
            if header["format_version"] == 1:
                header["adopted"] = former_defaults(header["command"], header["parameters"])
    except _DAMAGE as error:
        raise InputError(
            f"{path} is truncated, damaged or not gwasel's ({error}). Remove it and run that job again."
        ) from None
    if newer:
        raise InputError(f"{path} was written by a newer gwasel: upgrade to read it.")
    return header, states, prepared


def read_header(path: Path) -> dict[str, Any]:
    return _read(path, None)[0]


def read_states(path: Path, shelf: Shelve) -> tuple[list[State], State]:
    """The strands, and what their job prepared for all of them."""
    return _read(path, shelf)[1:]
