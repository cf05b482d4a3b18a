"""What makes two runs the same run, so that checkpoints and parts cannot be mixed up."""

import glob
import os
from pathlib import Path
from typing import Any

from gwasel.core.errors import InputError, listing
from gwasel.core.version import VERSION
from gwasel.io.stored.states import read_header
from gwasel.options.base import flag_of
from gwasel.options.qtl import QtlOptions
from gwasel.options.selection import BmuOptions, IbmuOptions
from gwasel.options.shared import AnalysisOptions
from gwasel.options.synergy import ScanOptions

PART_NAME = "state.npz"

KINDS: tuple[type[AnalysisOptions], ...] = (ScanOptions, BmuOptions, IbmuOptions, QtlOptions)


def make_header(options: AnalysisOptions, inputs: list[dict[str, Any]], uses_seed: bool) -> dict[str, Any]:
    """Files count by content alone. Threads, memory and an unused seed do not count."""
    declared = options.declared()
    values = options.record(lambda path: "(file)")
    settings = {name: value for name, value in values.items() if declared[name].shapes_results}
    return {
        "command": options.command,
        "version": VERSION,
        "part": options.parallel and list(options.parallel),
        "parameters": options.record(os.path.abspath),
        "fingerprint": {
            "settings": settings | {"seed": options.seed if uses_seed else None},
            "inputs": [item["sha256"] for item in inputs],
        },
        "input_paths": [item["path"] for item in inputs],
    }


def require_same(path: Path, stored: dict[str, Any], wanted: dict[str, Any], other: str, remedy: str) -> None:
    theirs, ours = stored["fingerprint"], wanted["fingerprint"]
    # A run from before an option existed had that option's default.
    defaults = next((kind().record() for kind in KINDS if kind.command == wanted["command"]), {})
    before, now = defaults | theirs["settings"], defaults | ours["settings"]
    changed = [flag_of(name) for name, value in before.items() if now.get(name) != value]
    changed += [
        name
        for name, digest in zip(wanted["input_paths"], ours["inputs"], strict=True)
        if digest not in theirs["inputs"]
    ]
    if changed or theirs["inputs"] != ours["inputs"]:
        raise InputError(
            f"{path} does not belong with {other}: they differ in {listing(changed) or 'their input files'}."
            f" {remedy}"
        )


def require_same_version(path: Path, stored: dict[str, Any], wanted: dict[str, Any], other: str) -> None:
    theirs, ours = (header.get("version", "0.3.0 or earlier") for header in (stored, wanted))
    if theirs != ours:
        raise InputError(f"{path} has gwasel {theirs}, and {other} has {ours}. Use one version throughout.")


def _part_path(stem: str, number: int) -> Path:
    return Path(f"{stem}.part{number}.{PART_NAME}")


def _most_typical(headers: dict[Path, dict[str, Any]]) -> Path:
    """A part of the run that most of them belong to."""
    runs = {}
    for path, header in headers.items():
        _, count = header["part"] or (0, 0)
        runs[path] = (header["fingerprint"], count)
    votes = list(runs.values())
    return max(runs, key=lambda path: votes.count(runs[path]))


def find_parts(stem: str) -> dict[Path, dict[str, Any]]:
    """The headers of a complete and consistent set of parts, in order; none if there are no parts."""
    found = map(Path, glob.glob(f"{glob.escape(stem)}.part*.{PART_NAME}"))
    paths = sorted(found, key=lambda path: (len(path.name), path.name))  # 9 before 10
    headers = {path: read_header(path) for path in paths}
    if not headers:
        return {}
    # Judged against the majority, so that the odd one out is the one named.
    model = _most_typical(headers)
    _, total = headers[model]["part"] or (1, 1)
    for path, header in headers.items():
        number, count = header["part"] or (0, 0)
        if path != _part_path(stem, number):
            raise InputError(
                f"{path} holds part {number}, so it is a repeat or was renamed. Remove it, and run the part"
                " it stands for."
            )
        if count != total:
            raise InputError(
                f"{path} is one of {count} parts, but {model} is one of {total}. Remove the older run's"
                " parts."
            )
        require_same_version(path, header, headers[model], str(model))
        require_same(
            path, header, headers[model], str(model), "Run it again with the same options and inputs."
        )
    expected = [_part_path(stem, number) for number in range(1, total + 1)]
    if missing := [path for path in expected if path not in headers]:
        raise InputError(
            f"Missing {len(missing)} of {total} parts: {listing(missing)}. Run them with --parallel K"
            f" {total}."
        )
    return headers
