"""`merge`: finishes a run that was split with --parallel."""

import logging
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from gwasel.api.analysis import merge_parts
from gwasel.api.session import Frontend, Result
from gwasel.core.errors import InputError
from gwasel.io.files import Inputs
from gwasel.io.finished import FinishedRun
from gwasel.options.finishing import MergeOptions
from gwasel.options.selection import BmuOptions, IbmuOptions
from gwasel.options.synergy import ScanOptions
from gwasel.run.identity import PART_NAME, find_parts

log = logging.getLogger(__name__)

_ANALYSES = (
    (ScanOptions, "scan", "Scan"),
    (BmuOptions, "selection", "Selection"),
    (IbmuOptions, "selection", "Selection"),
)


def _current_parts(stem: str) -> dict[Path, dict[str, Any]]:
    """None if a later run on one machine has written results that they would replace."""
    parts = find_parts(stem)
    if parts and FinishedRun.exists(stem):
        finished = FinishedRun(Inputs(), stem)
        is_later = all(path.stat().st_mtime_ns <= finished.path.stat().st_mtime_ns for path in parts)
        if is_later and not finished.count("resources", "merged_parts"):
            log.warning(
                f"{stem}.part*: not merged, since {finished.path} is from a later run. Remove it to merge"
                " them."
            )
            return {}
    return parts


def run(options: MergeOptions, frontend: Frontend) -> Result:
    results = []
    for (kind, module, name), parts in [
        (entry, _current_parts(f"{options.out}.{entry[0].kind}")) for entry in _ANALYSES
    ]:
        if parts:
            stored = kind.parse(next(iter(parts.values()))["parameters"])
            here = replace(
                stored,
                out=options.out,
                threads=options.threads,
                memory=options.memory,
                parallel=None,
                resume=False,
            )
            results.append(
                merge_parts(getattr(import_module(f"gwasel.api.{module}"), name), here, parts, frontend)
            )
    if not results:
        raise InputError(
            f"There are no parts to merge named {options.out}.KIND.partK.{PART_NAME}. Give the --out of the"
            " --parallel runs."
        )
    return min(reversed(results), key=lambda result: result.converged)
