"""Which plots a run has. Each is drawn only when it is asked for."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import pyarrow as pa
from matplotlib import rc_context

from gwasel.core.errors import InputError
from gwasel.report import (
    coloc_plots,
    loci,
    locus_plots,
    scan_plots,
    selection_plots,
    study_plots,
    trait_plots,
    trial_plots,
)
from gwasel.report.places import Place, locate
from gwasel.report.run import Run
from gwasel.report.style import SETTINGS, Genome, Plot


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


def _of_selection(run: Run, regions: dict[str, pa.Table]) -> dict[str, Any]:
    manifest, tables, exposure = run.manifest, run.tables, run.manifest["parameters"].get("interact")
    variants, genome = tables["variants"], Genome(tables["variants"])
    has_tests = "NEG_LOG10_P" in variants.column_names and variants["NEG_LOG10_P"].null_count < len(variants)

    def has(name: str) -> bool:
        return len(tables.get(name, ())) > 0

    return {
        "manhattan": has_tests
        and partial(selection_plots.manhattan, variants, genome, tables.get("signals"), exposure),
        "pips": partial(selection_plots.pips, variants, genome),
        "loci": partial(locus_plots.loci, run, genome)
        if has("surroundings")
        else has("credible_sets") and partial(selection_plots.sets, variants, genome),
        "study_loci": has("study_loci") and partial(study_plots.loci, tables, genome),
        "studies": has("studies") and partial(study_plots.forest, tables),
        "survival": has("survival") and partial(trial_plots.survival, tables["survival"]),
        "arms": has("arms") and partial(trial_plots.arms, tables["arms"], exposure),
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
    run = runs[kind]
    if kind == "coloc":
        return {"pairs": partial(coloc_plots.pairs, run)} if len(run.tables["surroundings"]) else {}
    regions = {name: each.tables["regions"] for name, each in runs.items() if "regions" in each.tables}
    regions = regions if list(regions)[-1:] == [kind] else {}
    if kind == "qtl":
        found = _of_traits(run.tables)
    else:
        found = _of_scan(run.manifest, run.tables) if kind == "synergy" else _of_selection(run, regions)
    return {name: draw for name, draw in found.items() if draw}


def _alone(kind: str, run: Run, place: Place, name: str) -> Plot | None:
    if kind == "coloc":
        return None if (row := loci.of_pairs(run, place)) is None else coloc_plots.alone(run, row, name)
    locus = loci.of_traits(run, place) if kind == "qtl" else loci.of_selection(run, place)
    return locus_plots.alone(run, locus, name) if locus else None


def locus_plots_of(name: str, runs: dict[str, Run]) -> dict[str, Plot]:
    """The figure of one locus, by each kind of run that has something there."""
    if not (runs := {kind: run for kind, run in runs.items() if kind != "synergy"}):
        raise InputError("--locus draws runs of bmu, ibmu, qtl and coloc, and there is only a scan.")
    place = locate(name, list(runs.values()))
    found = {kind: plot for kind, run in runs.items() if (plot := _alone(kind, run, place, name))}
    if not found:
        lacks = {"qtl": "no signal", "coloc": "no pair of signals"}
        raise InputError(
            f"--locus {name}: {' and '.join(f'{kind} has {lacks.get(kind, "no variant")}' for kind in runs)}"
            " there. Check the chromosome and the genome build."
        )
    return found
