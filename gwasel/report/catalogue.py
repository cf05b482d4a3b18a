"""Which plots a run has. Each is drawn only when it is asked for."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
from matplotlib import rc_context

from gwasel.report import (
    coloc_plots,
    locus_plots,
    scan_plots,
    selection_plots,
    study_plots,
    trait_plots,
    trial_plots,
)
from gwasel.report.style import SETTINGS, Genome, Plot


class Run(NamedTuple):
    manifest: dict[str, Any]
    tables: dict[str, pa.Table]


@contextmanager
def styled() -> Iterator[None]:
    with rc_context(SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def _of_scan(manifest: dict[str, Any], tables: dict[str, pa.Table]) -> dict[str, Any]:
    sets, parameters = tables["interactions"], manifest["parameters"]
    is_pair = parameters["order"] + bool(parameters.get("interact")) == 2
    return {
        "map": len(sets) and partial(scan_plots.genome_map, sets, tables["variants"], manifest),
        "risks": len(sets)
        and is_pair
        and partial(scan_plots.grids, tables["cells"], parameters.get("interact")),
        "qq": partial(scan_plots.quantiles, sets, manifest),
    }


def _of_selection(
    manifest: dict[str, Any], tables: dict[str, pa.Table], regions: dict[str, pa.Table]
) -> dict[str, Any]:
    variants, genome = tables["variants"], Genome(tables["variants"])
    has_tests = "NEG_LOG10_P" in variants.column_names and variants["NEG_LOG10_P"].null_count < len(variants)

    def has(name: str) -> bool:
        return len(tables.get(name, ())) > 0

    return {
        "manhattan": has_tests and partial(selection_plots.manhattan, variants, genome),
        "pips": partial(selection_plots.pips, variants, genome),
        "loci": partial(locus_plots.loci, tables, genome)
        if has("surroundings")
        else has("credible_sets") and partial(selection_plots.sets, variants, genome),
        "study_loci": has("study_loci") and partial(study_plots.loci, tables, genome),
        "studies": has("studies") and partial(study_plots.forest, tables),
        "survival": has("survival") and partial(trial_plots.survival, tables["survival"]),
        "arms": has("arms") and partial(trial_plots.arms, tables["arms"], manifest["parameters"]["interact"]),
        "alpha": manifest["command"] == "ibmu" and partial(selection_plots.alpha, tables["alpha"]),
        "genes": regions and partial(selection_plots.gene_factors, regions),
        "qq": has_tests and partial(selection_plots.quantiles, variants),
        "convergence": has("trace")
        and partial(selection_plots.convergence, tables["trace"], tables["chains"]),
    }


def _of_traits(tables: dict[str, pa.Table]) -> dict[str, Any]:
    marks = tables["alpha"][len(tables["distances"]) :]  # after the baseline and the classes of distance
    return {
        "distances": partial(trait_plots.distances, tables["distances"]),
        "alpha": len(marks) and partial(selection_plots.alpha, marks),
        "traits": partial(trait_plots.strongest, tables["traits"], tables["variants"]),
    }


def plots_of(kind: str, runs: dict[str, Run]) -> dict[str, Callable[[], Plot]]:
    """Regions are compared among all the runs, in the last that has them."""
    if kind == "coloc":
        manifest, tables = runs[kind]
        draw = partial(coloc_plots.pairs, tables, manifest["parameters"])
        return {"pairs": draw} if len(tables["surroundings"]) else {}
    regions = {name: run.tables["regions"] for name, run in runs.items() if "regions" in run.tables}
    regions = regions if list(regions)[-1:] == [kind] else {}
    if kind == "qtl":
        found = _of_traits(runs[kind].tables)
    else:
        found = _of_scan(*runs[kind]) if kind == "synergy" else _of_selection(*runs[kind], regions)
    return {name: draw for name, draw in found.items() if draw}
