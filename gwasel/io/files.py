"""Opens input files, and keeps the record of what was read."""

import hashlib
import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from gwasel.core.errors import InputError

_CODECS = {".gz": "gzip", ".bgz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_PIECE_BYTES = 1 << 23
_BESIDES_MIB = 320  # the libraries, and the piece that is being parsed


def describe_file(path: str | Path) -> dict[str, Any]:
    digest, size = hashlib.sha256(), 0
    with open(path, "rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
            size += len(chunk)
    return {"path": str(path), "size": size, "sha256": digest.hexdigest()}


@contextmanager
def reading(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror or error}.") from None


def _decoded(path: str, data: bytes, lines_before: int) -> str:
    try:
        text = data.decode().replace("\ufeff", "")  # joined files have a byte-order mark each
    except UnicodeDecodeError as error:
        line = lines_before + data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8 text or CSV; a compressed"
            " file's name must end in .gz, .bz2 or .zst."
        ) from None
    if "\0" in text:
        raise InputError(f"{path}: this is not UTF-8 text. Save the file as UTF-8 text or CSV.")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


class Inputs:
    """The files of one run. None of them may be among the paths that the run will write."""

    def __init__(self, outputs: Iterable[Path] = (), memory: int | None = None) -> None:
        """`memory` is the run's, in MiB."""
        self._memory = memory
        self._outputs = list(outputs)
        self._seen: list[dict[str, Any] | str] = []  # a path alone is hashed later
        self._piped: dict[str, bytes] = {}
        self.reopenable = True

    def _guard(self, path: str) -> None:
        for output in self._outputs:
            if output.exists() and output.samefile(path):
                raise InputError(f"{path} is an input, and --out would overwrite it: choose another prefix.")

    def require_file(self, path: str) -> int:
        """The size of a large file that is read in pieces."""
        with reading(path), open(path, "rb") as file:
            self._guard(path)
            if not file.seekable():
                raise InputError(
                    f"{path}: genotypes are read several times, so they cannot come from a pipe."
                )
            return os.fstat(file.fileno()).st_size

    def note(self, path: str) -> int:
        """Register such a file, and return its size."""
        size = self.require_file(path)
        self._seen.append(path)
        return size

    def require_room(self, source: str, size: float, remedy: str) -> None:
        """Refuse an input that takes more bytes than the memory leaves."""
        if self._memory and size > (self._memory - _BESIDES_MIB) << 20 and size > _PIECE_BYTES:
            raise InputError(
                f"{source} takes more than the {self._memory:,} MiB of --memory to read. Raise that, or"
                f" {remedy}."
            )

    def _note_chunks(self, label: str, chunks: Iterable[Any]) -> None:
        digest, size = hashlib.sha256(), 0
        for chunk in chunks:
            digest.update(chunk)
            size += memoryview(chunk).nbytes
        self._seen.append({"path": label, "size": size, "sha256": digest.hexdigest()})

    def note_window(self, path: str, chunks: Iterable[Any]) -> None:
        """Register what was read through a file's index. Hashing all of it would cost more than the run."""
        self._note_chunks(f"{path} (window)", chunks)

    def note_memory(self, name: str, chunks: Iterable[Any]) -> None:
        self._note_chunks(f"({name}, in memory)", chunks)
        self.reopenable = False

    def _opened(self, path: str) -> str | pa.Buffer:
        if Path(path).is_file():
            self._seen.append(describe_file(path) | {"path": path})
            return path
        data = self._piped[path] = self._piped.get(path) or Path(path).read_bytes()
        self._seen.append({"path": path, "size": len(data), "sha256": hashlib.sha256(data).hexdigest()})
        self.reopenable = False
        return pa.py_buffer(data)

    def pieces(self, path: str) -> Iterator[str]:
        """A text file or pipe, some whole lines at a time, with plain line ends."""
        with reading(path):
            source, lines = self._opened(path), 0
            self._guard(path)
            with io.BufferedReader(pa.input_stream(source, _CODECS.get(Path(path).suffix.lower()))) as stream:
                while data := stream.read(_PIECE_BYTES) + stream.readline():
                    yield (text := _decoded(path, data, lines))
                    lines += text.count("\n")

    def text(self, path: str) -> str:
        return "".join(self.pieces(path))

    def records(self) -> list[dict[str, Any]]:
        """Path, size and SHA-256 of each input, in the order of reading."""
        self._seen = [describe_file(item) if isinstance(item, str) else item for item in self._seen]
        return list({item["path"]: item for item in self._seen if isinstance(item, dict)}.values())
