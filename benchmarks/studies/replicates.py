"""Runs replicates in batches on all cores, and keeps each batch so that a rerun resumes."""

import csv
import json
import logging
import os
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import gwasel
from benchmarks.harness import ROOT, WORK
from gwasel.run.resources import allotted_threads

BATCH = 20
FIGURES = ROOT / "docs" / "figures"

Study = Callable[[range, Path], list[dict]]
"""From seeds and a scratch folder to a record for each replicate."""


def _batch(name: str, study: Study, start: int) -> list[dict]:
    kept = WORK / "studies" / f"{name}.{start}.json"
    if not kept.exists():
        logging.disable()
        with tempfile.TemporaryDirectory() as folder:
            records = study(range(start, start + BATCH), Path(folder))
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.with_suffix(".part").write_text(json.dumps(records, default=lambda value: value.tolist()))
        kept.with_suffix(".part").replace(kept)
    return json.loads(kept.read_text())


def replicate(name: str, study: Study, count: int) -> list[dict]:
    with ProcessPoolExecutor(allotted_threads()) as pool:
        return [
            record
            for batch in pool.map(partial(_batch, name, study), range(0, count, BATCH))
            for record in batch
        ]


def column(table, name: str) -> np.ndarray:
    return table[name].to_numpy()


def is_causal(made: gwasel.Result, variants) -> np.ndarray:
    return np.isin(column(variants, "ID"), column(made.truth, "VARIANTS"))


def run_peers(
    methods: str | None, prefixes: list[Path], rscript: str = "Rscript"
) -> list[dict[str, np.ndarray]]:
    """Each R peer's score for each variant of each fileset. With no methods, those of susie_rss."""
    script = [ROOT / "benchmarks" / "peers.R", methods] if methods else [ROOT / "benchmarks" / "rss.R"]
    command = [rscript, *script, *prefixes]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    results = []
    for prefix in prefixes:
        with open(f"{prefix}.peers.tsv") as file:
            rows = list(csv.DictReader(file, delimiter="\t"))
        results.append(
            {name: np.array([row[name] for row in rows], str if name == "ID" else float) for name in rows[0]}
        )
    return results


def save(figure, name: str) -> None:
    FIGURES.mkdir(parents=True, exist_ok=True)
    figure.savefig(FIGURES / f"{name}.png", dpi=90)
