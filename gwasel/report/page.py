"""The report: each finished run as facts, leading rows and plots, on one self-contained page."""

from base64 import b64encode
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from gwasel.core.version import VERSION
from gwasel.report.catalogue import locus_plots_of, plots_of, styled
from gwasel.report.run import Run
from gwasel.report.style import Plot
from gwasel.report.summary import facts, leading_tables, shown

_TITLES = {
    "bmu": "Joint selection (bmu)",
    "ibmu": "Joint selection with annotations (ibmu)",
    "qtl": "Molecular QTLs",
    "synergy": "Interaction scan",
    "coloc": "Colocalisation",
}
_ROWS = 10
_DPI, _PRINT_DPI = 140, 300


def _save(kind: str, plot: Plot, stage: Callable[[str], Path], dpi: int = _DPI) -> dict[str, str]:
    """Write a plot's files, and return what the page shows of it."""
    png, pdf = stage(f"{kind}.{plot.name}.png"), stage(f"{kind}.{plot.name}.pdf")
    if engine := plot.figure.get_layout_engine():  # which would otherwise run twice for each file
        plot.figure.set_dpi(dpi)
        engine.execute(plot.figure)
        plot.figure.set_layout_engine(None)
    plot.figure.savefig(png, dpi=dpi)
    plot.figure.savefig(pdf, dpi=dpi, metadata={"CreationDate": None})
    return {"title": plot.title, "reading": plot.reading, "png": b64encode(png.read_bytes()).decode()}


def _section(kind: str, run: Run, figures: list[dict[str, str]]) -> dict[str, Any]:
    parameters = run.manifest["parameters"]
    return {
        "kind": kind,
        "title": _TITLES[kind],
        "facts": facts(run.manifest),
        "figures": figures,
        "problems": run.manifest["diagnostics"].get("problems", []),
        "tables": [
            (title, table.column_names, [list(map(shown, row.values())) for row in table.to_pylist()])
            for title, table in leading_tables(run.tables, _ROWS).items()
        ],
        "left_out": run.manifest["results"].get("signals_left_out", []),
        "parameters": {
            name: value
            for name, value in parameters.items()
            if value is not False and value not in (None, [])
        },
    }


def render(title: str, runs: dict[str, Run], loci: dict[str, str], stage: Callable[[str], Path]) -> str:
    """The page. Each plot is also saved, at the path that `stage` gives for its file name.

    `loci` are those to draw alone, by the names of their plots.
    """
    figures: dict[str, list[dict[str, str]]] = {kind: [] for kind in runs}
    with styled():
        for name, locus in loci.items():
            for kind, plot in locus_plots_of(locus, runs).items():
                figures[kind].append(_save(kind, plot._replace(name=name), stage, _PRINT_DPI))
        for kind in runs:
            figures[kind] += [_save(kind, draw(), stage) for draw in plots_of(kind, runs).values()]
    sections = [_section(kind, run, figures[kind]) for kind, run in runs.items()]
    source = (files("gwasel.report") / "page.html").read_text("utf-8")
    template = Environment(autoescape=True, undefined=StrictUndefined).from_string(source)
    return template.render(title=title, sections=sections, version=VERSION)
