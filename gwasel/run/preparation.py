"""Lets the parts of a run share what they prepare: the first to start does it, and the others wait."""

import glob
import hashlib
import json
import logging
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from gwasel.core.errors import InputError
from gwasel.core.job import State
from gwasel.io.stored.states import read_header, read_states, write_states
from gwasel.options.shared import AnalysisOptions

log = logging.getLogger(__name__)


def _paths(options: AnalysisOptions) -> tuple[Path, Path, Path]:
    """The file, its lock and its draft."""
    stem = f"{options.out}.{options.kind}.warmup"
    return Path(f"{stem}.npz"), Path(f"{stem}.lock"), Path(f"{stem}.draft{(options.parallel or (0,))[0]}")


def prepared_once(options: AnalysisOptions, header: dict[str, Any], prepare: Callable[[], State]) -> State:
    """The result depends on the run alone, so a part that cannot use the file loses only time."""
    path, lock, draft = _paths(options)
    with ExitStack() as stack:
        with suppress(OSError, NotImplementedError):
            stack.enter_context(FileLock(lock))
        with suppress(InputError):
            stored = read_header(path)
            if (stored["fingerprint"], stored.get("version")) == (header["fingerprint"], header["version"]):
                log.info(f"Taking the warm-up from {path}.")
                return read_states(path, np.asarray)[1]
        if prepared := prepare():
            with suppress(OSError):
                write_states(draft, header, [], prepared)
                draft.replace(path)
        return prepared


def spill_path(options: AnalysisOptions, header: dict[str, Any]) -> Path | None:
    """Where the processes of one run share its large matrices."""
    digest = hashlib.sha256(json.dumps([header["fingerprint"], header["version"]], sort_keys=True).encode())
    return (
        Path(f"{options.out}.{options.kind}.warmup.{digest.hexdigest()[:16]}.spill") if options.out else None
    )


def discard_preparation(options: AnalysisOptions) -> None:
    spills = glob.glob(f"{glob.escape(f'{options.out}.{options.kind}')}.warmup.*.spill")
    for path in (*_paths(options), *map(Path, spills)):
        with suppress(OSError):
            path.unlink()
