"""`report`."""

import logging
from pathlib import Path

import pyarrow as pa

from gwasel.api.result import Result, require_report_extra
from gwasel.api.session import Frontend, open_session
from gwasel.core.errors import InputError
from gwasel.io.stored.finished import FinishedRun
from gwasel.options.finishing import ReportOptions
from gwasel.synergy.clumps import MOST_SETS

log = logging.getLogger(__name__)

_SELECTION_PLOTS = ("manhattan", "pips", "loci", "survival", "arms", "alpha", "genes", "qq", "convergence")
_STUDY_PLOTS = ("study_loci", "studies")
_PLOTS = {
    "bmu": _SELECTION_PLOTS + _STUDY_PLOTS,
    "ibmu": _SELECTION_PLOTS + _STUDY_PLOTS,
    "qtl": ("distances", "alpha", "traits"),
    "coloc": ("pairs",),
    "synergy": ("map", "risks", "qq"),
}
_TABLES = (
    "pairs",
    "summary",
    "signals",
    "variants",
    "credible_sets",
    "loci",
    "surroundings",
    "survival",
    "arms",
    "regions",
    "alpha",
    "trace",
    "chains",
    "interactions",
    "cells",
    "traits",
    "distances",
    "studies",
    "study_loci",
)


def _read_tables(run: FinishedRun) -> dict[str, pa.Table]:
    return {
        name: run.table(name, MOST_SETS if name == "interactions" else None)
        for name in _TABLES
        if run.has(name)
    }


def report_on(options: ReportOptions, frontend: Frontend, results: list[Result]) -> Result:
    """On the runs under the prefix, if there are no `results`."""
    require_report_extra()
    from gwasel.report.catalogue import Run
    from gwasel.report.page import render

    given = {result.kind: Run(result.manifest, result.tables) for result in results if result.kind}
    if len(given) < len(results):
        raise InputError(
            "A report takes at most one finished result each of bmu, ibmu, qtl, coloc and synergy_scan."
        )
    stems = {kind: f"{options.out}.{kind}" for kind in _PLOTS}
    stems = {kind: stem for kind, stem in stems.items() if not given and FinishedRun.exists(stem)}
    if not stems and not given:
        raise InputError(
            f"There is no finished bmu, ibmu, qtl, coloc or synergy-scan run under {options.out}."
            " Give the --out of one."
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
        runs = given or {kind: Run(run.manifest, _read_tables(run)) for kind, run in finished.items()}
        page = render(Path(str(options.out)).name, runs, session.outputs.stage)
        session.outputs.stage("html").write_text(page, "utf-8", "replace")
        log.info(f"Open {session.outputs.paths['html']} in a browser.")
        return session.finish(options, results={"runs": list(runs)})


def run(options: ReportOptions, frontend: Frontend) -> Result:
    return report_on(options, frontend, [])
