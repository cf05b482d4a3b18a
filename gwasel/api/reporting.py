"""`report`."""

import logging
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import pyarrow as pa

from gwasel.api.session import Frontend, Result, open_session
from gwasel.core.errors import InputError
from gwasel.io.files import Inputs, describe_file, reading
from gwasel.io.manifest import read_manifest
from gwasel.io.tsv import read_tsv
from gwasel.options.finishing import ReportOptions

log = logging.getLogger(__name__)

_SELECTION_PLOTS = ("pips", "loci", "alpha", "convergence", "genes")
_PLOTS = {"bmu": _SELECTION_PLOTS, "ibmu": _SELECTION_PLOTS, "synergy": ("map", "risks", "qq")}
_TABLES = ("variants", "credible_sets", "regions", "alpha", "trace", "chains", "interactions", "cells")
_MOST_SETS = 3000


def _read_tables(inputs: Inputs, stem: str, outputs: list[dict[str, str]]) -> dict[str, pa.Table]:
    tables = {}
    for name, output in product(_TABLES, outputs):
        if output["path"].endswith(f".{name}.tsv"):
            inputs.note(path := f"{stem}.{name}.tsv")
            with reading(path):
                if describe_file(path)["sha256"] != output["sha256"]:
                    raise InputError(f"{path} has changed since its run wrote it. Restore it, or run the analysis again.")
            tables[name] = read_tsv(Path(path), _MOST_SETS if name == "interactions" else None)
    return tables


def run(options: ReportOptions, frontend: Frontend) -> Result:
    if not (find_spec("matplotlib") and find_spec("jinja2")):
        raise InputError("The report needs matplotlib and jinja2: install gwasel with its `report` extra.")
    from gwasel.report.page import Run, render

    stems = {kind: f"{options.out}.{kind}" for kind in _PLOTS if Path(f"{options.out}.{kind}.manifest.json").exists()}
    if not stems:
        raise InputError(f"There is no finished bmu, ibmu or synergy-scan run under {options.out}. Give the --out of one.")
    names = [f"{kind}.{plot}.{ending}" for kind, plots in _PLOTS.items() for plot in plots for ending in ("png", "pdf")]
    with open_session(options, frontend, [*names, "html"]) as session:
        assert session.outputs is not None
        manifests = {kind: read_manifest(session.inputs, f"{stem}.manifest.json") for kind, stem in stems.items()}
        runs = {kind: Run(found, _read_tables(session.inputs, stems[kind], found["outputs"])) for kind, found in manifests.items()}
        page = render(Path(str(options.out)).name, runs, session.outputs.stage)
        session.outputs.stage("html").write_text(page, "utf-8", "replace")
        log.info(f"Open {session.outputs.paths['html']} in a browser.")
        return session.finish(options, results={"runs": list(runs)})
