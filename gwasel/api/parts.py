"""`merge`: finishes a run that was split with --parallel."""

from dataclasses import replace
from importlib import import_module

from gwasel.api.analysis import merge_parts
from gwasel.api.session import Frontend, Result
from gwasel.core.errors import InputError
from gwasel.options.finishing import MergeOptions
from gwasel.options.selection import BmuOptions, IbmuOptions
from gwasel.options.synergy import ScanOptions
from gwasel.run.identity import PART_NAME, find_parts

_ANALYSES = (
    (ScanOptions, "scan", "Scan"),
    (BmuOptions, "selection", "Selection"),
    (IbmuOptions, "selection", "Selection"),
)


def run(options: MergeOptions, frontend: Frontend) -> Result:
    results = []
    for (kind, module, name), parts in [
        (entry, find_parts(f"{options.out}.{entry[0].kind}")) for entry in _ANALYSES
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
            f"There are no parts named {options.out}.KIND.partK.{PART_NAME}. Give the --out of the"
            " --parallel runs."
        )
    return min(reversed(results), key=lambda result: result.converged)
