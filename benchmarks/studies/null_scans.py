"""Whether a scan's P-values hold on awkward outcomes without any interaction."""

from functools import partial
from pathlib import Path

import numpy as np

import gwasel
from benchmarks.cohorts import patchwork, read_calls, trait
from benchmarks.harness import DATA, heading, row
from benchmarks.studies.replicates import column, replicate

KINDS = (
    "Normal",
    "Log-normal",
    "Mildly skewed",
    "A variant changes the variance",
    "Mice",
    "Mice, binary",
    "A third are duplicates",
    "Duplicates, binary",
)


def _cohort(kind: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    if "Mice" in kind:
        calls = read_calls(DATA / "mice/mice")
        y, calls = trait(calls, np.empty(0, int), 0, np.arange(len(calls)), 0.5, rng), calls[::3]
    else:
        calls = patchwork(read_calls(DATA / "chr22/chr22")[::8], 2000, rng, 5)
        y = rng.gamma(6, size=2000) if "Mildly" in kind else rng.standard_normal(2000)
    if "variance" in kind:
        y *= 1 + 0.7 * calls[np.abs(calls.mean(axis=1) - 0.4).argmin()]
    if "uplicates" in kind:
        calls, y = calls[:, np.r_[:1333, :667]], y[np.r_[:1333, :667]]
    return calls.T, np.exp(y) if "Log" in kind else (y > np.median(y)) * 1 if "binary" in kind else y


def _scans(kind: str, seeds: range, folder: Path) -> list[dict]:
    records = []
    for seed in seeds[:10]:
        x, y = _cohort(kind, np.random.default_rng(seed))
        run = gwasel.synergy_scan(x, pheno=y, max_p=1e-4, threads=1)
        p, tests = column(run.interactions, "P"), run.manifest["results"]["tests"]
        rates = {str(level): np.sum(p <= level) / tests / level for level in (1e-4, 1e-5)}
        records.append(rates | {"inflation": run.manifest["diagnostics"]["genomic_inflation"]})
    return records


def null_scans() -> None:
    heading("Outcome", "Times the nominal rate at 1e-4", "At 1e-5", "Inflation")
    for kind in KINDS:
        records = replicate(f"null-scans-{kind}", partial(_scans, kind), 1)
        row(kind, *(f"{np.mean([record[key] for record in records]):.2f}" for key in records[0]))
