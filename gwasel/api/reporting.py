"""`report`."""

import logging
import re
from pathlib import Path

from gwasel.api.result import Result, require_report_extra
from gwasel.api.session import Frontend, open_session
from gwasel.api.viewing import from_files, from_memory, with_genes
from gwasel.core.errors import InputError
from gwasel.io.stored.finished import FinishedRun
from gwasel.options.finishing import ReportOptions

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
_LONGEST_NAME = 80


def _plot_names(loci: tuple[str, ...]) -> dict[str, str]:
    """The loci, by names that are safe in any file system, and that differ even without regard to case."""
    found: dict[str, str] = {}
    for locus in dict.fromkeys(loci):
        name = "locus." + re.sub(r"[^A-Za-z0-9.+-]", "_", locus)[:_LONGEST_NAME]
        while name.lower() in map(str.lower, found):
            name += "_"
        found[name] = locus
    return found


def report_on(options: ReportOptions, frontend: Frontend, results: list[Result]) -> Result:
    """On the runs under the prefix, if there are no `results`."""
    require_report_extra()
    from gwasel.report.page import render

    given = {result.kind: result for result in results if result.kind}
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
    loci = _plot_names(options.locus)
    names = [
        f"{kind}.{plot}.{ending}"
        for kind, plots in _PLOTS.items()
        for plot in (*plots, *loci)
        for ending in ("png", "pdf")
    ]
    with open_session(options, frontend, [*names, "html"]) as session:
        assert session.outputs is not None
        runs = {kind: from_memory(session.inputs, result) for kind, result in given.items()}
        runs |= {kind: from_files(session.inputs, stem) for kind, stem in stems.items()}
        runs = with_genes(session.inputs, runs, options.genes)
        page = render(Path(str(options.out)).name, runs, loci, session.outputs.stage)
        for name, path in session.outputs.paths.items():
            if ".locus." in name and name.endswith(".png") and (session.outputs.staging / name).exists():
                log.info(f"Drew {path}, and its PDF.")
        session.outputs.stage("html").write_text(page, "utf-8", "replace")
        log.info(f"Open {session.outputs.paths['html']} in a browser.")
        return session.finish(options, results={"runs": list(runs)})


def run(options: ReportOptions, frontend: Frontend) -> Result:
    return report_on(options, frontend, [])
