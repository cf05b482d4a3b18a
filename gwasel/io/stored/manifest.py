"""The manifest, which describes a run and can replay it; and config files."""

import json
import math
import platform
import tomllib
from importlib import import_module
from pathlib import Path
from typing import Any

from gwasel.core.errors import InputError, listing
from gwasel.core.version import VERSION
from gwasel.io.files import Inputs, describe_file
from gwasel.options.base import Options, name_of
from gwasel.options.earlier import completed, decided_by_data
from gwasel.options.selection import PAPER
from gwasel.options.shared import SOURCES, AnalysisOptions

SCHEMA_VERSION = 1

_ALWAYS_REPLAYED = {"out", "seed", "allow_unconverged", "genes"}
_DATA_OPTIONS = {*SOURCES, "sumstats", "studies", "ld", "pheno", "pheno_name", "pheno_type"}


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    if hasattr(value, "tolist"):
        return _as_json(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def make_manifest(options: Options, status: str, **sections: Any) -> dict[str, Any]:
    libraries = {name: import_module(name).__version__ for name in ("numpy", "scipy", "numba", "pyarrow")}
    manifest = {
        "schema_version": SCHEMA_VERSION,
        "status": status,
        "software": {"name": "gwasel", "version": VERSION},
        "command": options.command,
        "parameters": options.record(),
        **sections,
        "environment": {
            "python": platform.python_version(),
            "platform": f"{platform.system()} {platform.machine()}",
            "libraries": libraries,
        },
    }
    return _as_json(manifest)


def write_manifest(path: Path, manifest: dict[str, Any]) -> None:
    path.write_text(json.dumps(manifest, indent=2, allow_nan=False) + "\n")


def read_manifest(inputs: Inputs, path: str) -> dict[str, Any]:
    return _parse_manifest(path, inputs.text(path))


def _parse_manifest(path: str, text: str) -> dict[str, Any]:
    try:
        manifest = json.loads(text)
        newer = manifest["schema_version"] > SCHEMA_VERSION
        manifest["parameters"] = dict(manifest["parameters"])
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not a gwasel manifest: {error!r}.") from None
    if newer:
        raise InputError(f"{path} was written by a newer gwasel: upgrade to read it.")
    return manifest


def parse_toml(path: str, text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Write each option as key = value,"
            ' with text in "quotes" and no backslashes.'
        ) from None


def _toml_values(path: str, text: str) -> dict[str, Any]:
    settings = parse_toml(path, text)
    if sections := [key for key, value in settings.items() if isinstance(value, dict)]:
        raise InputError(f"{path}: options stand at the top level, so remove the heading [{sections[0]}].")
    values = {name_of(key): value for key, value in settings.items()}
    if len(values) < len(settings):
        raise InputError(f"{path} sets an option twice, under two spellings.")
    return values


def _replayed_values(
    path: str, manifest: dict[str, Any], kind: type[Options], other_data: bool
) -> dict[str, Any]:
    if manifest.get("command") != kind.command:
        raise InputError(f"{path} describes a run of {manifest.get('command')}, not of {kind.command}.")
    # How a run was carried out belongs to its machine and its day, and is not replayed.
    local = {name for name, item in kind.declared().items() if not item.shapes_results} - _ALWAYS_REPLAYED
    parameters = completed(kind.command, manifest["parameters"])
    resolved = manifest.get("resolved")
    if other_data:  # nor is what its own data decided
        local |= {
            "pheno_type",
            *(
                resolved.keys() & {"prior_sd", "sampler"}
                if isinstance(resolved, dict)
                else decided_by_data(parameters)
            ),
        }
    return {name: value for name, value in parameters.items() if name not in local}


def _refuse_changed_inputs(path: str, manifest: dict[str, Any], kind: type[Options], named: set[str]) -> None:
    """An input belongs to the option whose path begins it, or else to a list of filesets or studies."""
    owners = {"": "studies" if manifest["parameters"].get("studies") else "bfile_list"}
    for name, item in kind.declared().items():
        stored = manifest["parameters"].get(name) if item.kind.is_path and name != "out" else None
        owners |= {v: name for v in (stored if isinstance(stored, list) else [stored]) if isinstance(v, str)}
    try:
        recorded = {str(item["path"]): item["sha256"] for item in manifest.get("inputs", ())}
    except KeyError, TypeError:
        raise InputError(f"{path} is not a gwasel manifest: its inputs are damaged.") from None
    changed = [
        file
        for file, digest in recorded.items()
        if owners[max(filter(file.startswith, owners), key=len)] not in named
        and Path(file).is_file()
        and describe_file(file)["sha256"] != digest
    ]
    if changed:
        raise InputError(
            f"{listing(changed)} changed after the run that {path} describes. Restore that, or name the input"
            " on the command line to use it as it is."
        )


def with_config(kind: type[Options], given: dict[str, Any]) -> dict[str, Any]:
    """The given values over those of their `config` file, if they name one."""
    given = {name: value for name, value in given.items() if value is not None}
    if "config" not in given:
        return given
    path = str(given.pop("config"))
    text = Inputs().text(path)
    manifest = _parse_manifest(path, text) if text.lstrip().startswith("{") else None
    if manifest:
        other_data = issubclass(kind, AnalysisOptions) and bool(given.keys() & _DATA_OPTIONS)
        values = _replayed_values(path, manifest, kind, other_data)
    else:
        values = _toml_values(path, text)
    try:
        kind.convert(values)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    overruled = (
        [*SOURCES, "ld", "panel_size", "bim", "fam", "sample"] if given.keys() & {*SOURCES, "ld"} else []
    )
    overruled += ["studies"] * bool(given.keys() & {*SOURCES, "ld"})
    overruled += [*SOURCES, "ld", "sumstats"] * ("studies" in given)
    if manifest:
        _refuse_changed_inputs(path, manifest, kind, {*given, *overruled})
    overruled += PAPER if given.get("paper") else []
    return {name: value for name, value in values.items() if name not in overruled} | given
