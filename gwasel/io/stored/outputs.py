"""Publishes a run's files: all are staged, then renamed, with the manifest last."""

import errno
import fcntl
import logging
import os
import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gwasel.core.errors import InputError
from gwasel.core.signals import on_stop
from gwasel.io.files import describe_file

log = logging.getLogger(__name__)

MANIFEST = "manifest.json"


class Outputs:
    """The files that one command may write under one prefix, by their short names."""

    def __init__(self, stem: str, paths: dict[str, Path]) -> None:
        self.paths, self.stem = paths, stem
        self.staging = Path(f"{stem}.staging")
        self._staged: list[str] = []

    @contextmanager
    def claimed(self) -> Iterator[Outputs]:
        """Hold the prefix against other runs. The lock dies with the process."""
        lock = Path(f"{self.stem}.lock")
        try:
            lock.parent.mkdir(parents=True, exist_ok=True)
            descriptor = _lock(lock)
        except BlockingIOError:
            raise InputError(
                f"Another run is writing {self.stem}.*: wait for it, or choose another --out."
            ) from None
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise InputError(f"--out: cannot write in {lock.parent}: {error.strerror}.") from None
        try:
            for path in self.paths.values():
                if path.is_dir():
                    raise InputError(f"--out: {path} is a folder. Choose another prefix.")
            shutil.rmtree(self.staging, ignore_errors=True)  # a killed run's
            self.staging.mkdir()
            yield self
        finally:
            shutil.rmtree(self.staging, ignore_errors=True)
            lock.unlink(missing_ok=True)
            os.close(descriptor)

    def stage(self, name: str) -> Path:
        self._staged.append(name)
        return self.staging / name

    def records(self) -> list[dict[str, Any]]:
        return [describe_file(self.staging / name) | {"path": str(self.paths[name])} for name in self._staged]

    def replace_now(self, staged: Path, path: Path) -> None:
        _sync(staged)
        staged.replace(path)

    def publish(self) -> None:
        """Replace the earlier run's files, whose manifest goes first so that it never misleads."""
        for name in self._staged:
            _sync(self.staging / name)
        with on_stop(signal.SIG_IGN):  # by now, finishing is the quickest way to stop
            for name, path in sorted(self.paths.items(), key=lambda item: item[0] != MANIFEST):
                if name == MANIFEST or name not in self._staged:
                    path.unlink(missing_ok=True)
            for name in sorted(self._staged, key=lambda name: name == MANIFEST):
                (self.staging / name).replace(self.paths[name])


def _lock(path: Path) -> int:
    while True:
        descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            raise
        except OSError:
            log.warning(
                f"{path.parent} does not support file locks, so two runs on one prefix would go unnoticed."
            )
        # The last holder may have removed the file between the opening and the locking.
        if path.exists() and os.path.samestat(path.stat(), os.fstat(descriptor)):
            return descriptor
        os.close(descriptor)


def _sync(path: Path) -> None:
    with open(path, "rb") as file:
        os.fsync(file.fileno())
