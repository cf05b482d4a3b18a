"""The report: each finished run as facts, leading rows and plots, on one self-contained page."""

import warnings
from base64 import b64encode
from collections.abc import Callable, Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from jinja2 import Environment, StrictUndefined
from matplotlib import rc_context

from gwasel.core.version import VERSION
from gwasel.report import scan_plots, selection_plots
from gwasel.report.style import SETTINGS, Plot
from gwasel.report.summary import brief_sets, leading_sets, leading_variants, shown

_TITLES = {
    "bmu": "Joint selection (bmu)",
    "ibmu": "Joint selection with annotations (ibmu)",
    "synergy": "Interaction scan",
}
_ROWS = 15
_DPI = 120


class Run(NamedTuple):
    manifest: dict[str, Any]
    tables: dict[str, pa.Table]


def _facts(kind: str, manifest: dict[str, Any]) -> dict[str, Any]:
    data = manifest["data"]
    results = manifest["results"]
    diagnostics = manifest["diagnostics"]
    facts = {
        "Samples": data["samples"],
        "Cases": data.get("cases"),
        "Variants": data["variants"],
        "Covariate columns": len(data["covariates"]),
    }
    if kind == "synergy":
        facts |= {
            "Sets tested": results["tests"],
            "Pass Bonferroni": results["significant"],
            "Main effects adjusted for": len(results["background_variants"]),
            "Genomic inflation": diagnostics["genomic_inflation"],
        }
    else:
        facts |= {
            "Credible sets": results["credible_sets"],
            "Mean model size": results["mean_model_size"],
            "log10 global Bayes factor": results["log10_global_bf"],
            "Largest PIP error": diagnostics["max_pip_se"],
        }
    return {name: shown(value) for name, value in facts.items() if value is not None}


def _leading_rows(kind: str, tables: dict[str, pa.Table]) -> pa.Table:
    if kind != "synergy":
        return leading_variants(tables["variants"], _ROWS)
    sets = tables["interactions"]
    return brief_sets(sets.take(leading_sets(sets)[:_ROWS]))


def _plots(kind: str, runs: dict[str, Run]) -> Iterator[Plot]:
    manifest, tables = runs[kind]
    if kind == "synergy":
        yield from scan_plots.plots(tables, manifest)
        return
    yield from selection_plots.plots(tables)
    regions = {name: run.tables["regions"] for name, run in runs.items() if "regions" in run.tables}
    if regions and kind == list(regions)[-1]:
        yield selection_plots.gene_factors(regions)


def _save(kind: str, plot: Plot, stage: Callable[[str], Path]) -> dict[str, str]:
    """Write a plot's files, and return what the page shows of it."""
    png, pdf = stage(f"{kind}.{plot.name}.png"), stage(f"{kind}.{plot.name}.pdf")
    plot.figure.savefig(png, dpi=_DPI)
    plot.figure.savefig(pdf, metadata={"CreationDate": None})
    return {"title": plot.title, "reading": plot.reading, "png": b64encode(png.read_bytes()).decode()}


def _section(kind: str, run: Run, figures: list[dict[str, str]]) -> dict[str, Any]:
    rows = _leading_rows(kind, run.tables)
    parameters = run.manifest["parameters"]
    return {
        "kind": kind,
        "title": _TITLES[kind],
        "facts": _facts(kind, run.manifest),
        "figures": figures,
        "problems": run.manifest["diagnostics"].get("problems", []),
        "columns": rows.column_names,
        "rows": [[shown(value) for value in row.values()] for row in rows.to_pylist()],
        "parameters": {
            name: value
            for name, value in parameters.items()
            if value is not False and value not in (None, [])
        },
    }


def render(title: str, runs: dict[str, Run], stage: Callable[[str], Path]) -> str:
    """The page. Each plot is also saved, at the path that `stage` gives for its file name."""
    sections = []
    with rc_context(SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for kind, run in runs.items():
            figures = [_save(kind, plot, stage) for plot in _plots(kind, runs)]
            sections.append(_section(kind, run, figures))
    source = (files("gwasel.report") / "page.html").read_text("utf-8")
    template = Environment(autoescape=True, undefined=StrictUndefined).from_string(source)
    return template.render(title=title, sections=sections, version=VERSION)
