"""`merge`: finishes a run that was split with --parallel."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from gwasel.api.analysis import Analysis, merge_parts
from gwasel.api.result import Result
from gwasel.api.session import Frontend
from gwasel.core.errors import InputError
from gwasel.io.files import Inputs
from gwasel.io.stored.finished import FinishedRun
from gwasel.options.finishing import MergeOptions
from gwasel.options.qtl import QtlOptions
from gwasel.options.shared import AnalysisOptions
from gwasel.options.synergy import ScanOptions
from gwasel.run.identity import KINDS, PART_NAME, find_parts

log = logging.getLogger(__name__)


def _analysis_of(kind: type[AnalysisOptions]) -> type[Analysis[Any]]:
    """Imported on use, so that merging one method's parts does not load the other's kernels."""
    if kind is ScanOptions:
        from gwasel.api.scan.analysis import Scan

        return Scan
    if kind is QtlOptions:
        from gwasel.api.traits.analysis import Qtl

        return Qtl
    from gwasel.api.selection.analysis import Selection

    return Selection


def _current_parts(stem: str) -> dict[Path, dict[str, Any]]:
    """The parts' headers; none if a later run on one machine has written results that they would replace."""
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


def _merge(
    kind: type[AnalysisOptions], parts: dict[Path, dict[str, Any]], options: MergeOptions, frontend: Frontend
) -> Result:
    first_header = next(iter(parts.values()))
    stored = kind.parse(first_header["parameters"])
    here = replace(
        stored, out=options.out, threads=options.threads, memory=options.memory, parallel=None, resume=False
    )
    return merge_parts(_analysis_of(kind), here, parts, frontend)


def run(options: MergeOptions, frontend: Frontend) -> Result:
    # Every command's parts are checked before any are merged.
    found = {kind: _current_parts(f"{options.out}.{kind.kind}") for kind in KINDS}
    results = [_merge(kind, parts, options, frontend) for kind, parts in found.items() if parts]
    if not results:
        raise InputError(
            f"There are no parts to merge named {options.out}.KIND.partK.{PART_NAME}. Give the --out of the"
            " --parallel runs."
        )
    unconverged = [result for result in results if not result.converged]
    return (unconverged or results)[-1]
