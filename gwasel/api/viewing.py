"""Finished runs, on disk or in memory, as the plots take them."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasel.io.files import Inputs
from gwasel.io.signals.runs import from_result, read_run
from gwasel.io.sites.genes import read_genes
from gwasel.io.sites.variants import Variants
from gwasel.io.stored.finished import FinishedRun
from gwasel.report.run import Run
from gwasel.synergy.clumps import MOST_SETS

_TABLES = (
    "pairs", "summary", "signals", "variants", "credible_sets", "loci", "surroundings", "survival", "arms",
    "regions", "alpha", "trace", "chains", "interactions", "cells", "traits", "distances", "genes",
    "studies", "study_loci",
)  # fmt: skip
_SITE = pa.schema({"CHROM": pa.large_string(), "POS": pa.int64(), "ID": pa.large_string()})


def _run(inputs: Inputs, manifest: dict[str, Any], tables: dict[str, pa.Table], read_source: Any) -> Run:
    if "pairs" not in tables:
        return Run(manifest, tables, read_source)
    from gwasel.api.colocalisation.analysis import reopened

    return Run(manifest, tables, around_pair=reopened(manifest, tables["pairs"], inputs))


def from_files(inputs: Inputs, stem: str) -> Run:
    run = FinishedRun(inputs, stem)
    tables = {
        name: run.table(name, MOST_SETS if name == "interactions" else None)
        for name in _TABLES
        if run.has(name)
    }
    read = partial(read_run, inputs, stem, None, np.asarray) if run.has("factors") else None
    return _run(inputs, run.manifest, tables, read)


def from_memory(inputs: Inputs, result: Any) -> Run:
    read = partial(from_result, inputs, "the result", result, None, np.asarray)
    return _run(inputs, result.manifest, result.tables, read if "factors" in result.tables else None)


def _sites(runs: list[Run]) -> Variants:
    """Every variant that any of the runs names, once."""
    pieces = [_SITE.empty_table()]
    for run in runs:
        own = run.tables["surroundings" if "pairs" in run.tables else "variants"]
        pieces.append(own.select(_SITE.names).cast(_SITE))
        if "summary" in run.tables:
            pieces.append(run.tables["summary"].select(["CHROM", "POS", "LEAD1"]).rename_columns(_SITE.names))
    table = pa.concat_tables([piece.cast(_SITE) for piece in pieces]).combine_chunks()
    table = table.take(pc.index_in(table["ID"].unique(), table["ID"].combine_chunks()))
    for name in ("A1", "A2"):
        table = table.append_column(name, pa.nulls(len(table), pa.large_string()))
    return Variants(
        "the results", table.append_column("GIVEN", table["ID"]), max(run.autosomes for run in runs)
    )


def with_genes(inputs: Inputs, runs: dict[str, Run], path: str | None) -> dict[str, Run]:
    """The genes of a file name every run's signals. Without one, runs that have none borrow another's."""
    if path is None:
        stored = next(({"genes": run.tables["genes"]} for run in runs.values() if "genes" in run.tables), {})
        return {kind: replace(run, tables=stored | run.tables) for kind, run in runs.items()}
    if not len(sites := _sites(list(runs.values()))):
        return runs
    genes, found = read_genes(inputs, path, sites), {}
    for kind, run in runs.items():
        named = {"signals": genes.naming(run.tables["signals"])} if "signals" in run.tables else {}
        found[kind] = replace(run, tables=run.tables | named | {"genes": genes.table})
    return found
