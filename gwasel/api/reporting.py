"""`report`."""

import logging
from importlib.util import find_spec
from pathlib import Path

import pyarrow as pa

from gwasel.api.session import Frontend, Result, open_session
from gwasel.core.errors import InputError
from gwasel.io.finished import FinishedRun
from gwasel.options.finishing import ReportOptions
from gwasel.synergy.clumps import MOST_SETS

log = logging.getLogger(__name__)

_SELECTION_PLOTS = ("pips", "loci", "alpha", "convergence", "genes")
_PLOTS = {"bmu": _SELECTION_PLOTS, "ibmu": _SELECTION_PLOTS, "synergy": ("map", "risks", "qq")}
_TABLES = ("variants", "credible_sets", "regions", "alpha", "trace", "chains", "interactions", "cells")


def _read_tables(run: FinishedRun) -> dict[str, pa.Table]:
    return {
        name: run.table(name, MOST_SETS if name == "interactions" else None)
        for name in _TABLES
        if run.has(name)
    }


def run(options: ReportOptions, frontend: Frontend) -> Result:
    if not (find_spec("matplotlib") and find_spec("jinja2")):
        raise InputError("The report needs matplotlib and jinja2: install gwasel with its `report` extra.")
    from gwasel.report.page import Run, render

    stems = {kind: f"{options.out}.{kind}" for kind in _PLOTS}
    stems = {kind: stem for kind, stem in stems.items() if FinishedRun.exists(stem)}
    if not stems:
        raise InputError(
            f"There is no finished bmu, ibmu or synergy-scan run under {options.out}. Give the --out of one."
        )
    names = [
        f"{kind}.{plot}.{ending}"
        for kind, plots in _PLOTS.items()
        for plot in plots
        for ending in ("png", "pdf")
    ]
    with open_session(options, frontend, [*names, "html"]) as session:
        assert session.outputs is not None
        finished = {kind: FinishedRun(session.inputs, stem) for kind, stem in stems.items()}
        runs = {kind: Run(run.manifest, _read_tables(run)) for kind, run in finished.items()}
        page = render(Path(str(options.out)).name, runs, session.outputs.stage)
        session.outputs.stage("html").write_text(page, "utf-8", "replace")
        log.info(f"Open {session.outputs.paths['html']} in a browser.")
        return session.finish(options, results={"runs": list(runs)})
