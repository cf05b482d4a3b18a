"""Turns each optional piece of the sampler's tuning off in turn, and prints effective draws per second."""

import logging
import time
from dataclasses import replace

import numpy as np

import gwasel
from benchmarks.harness import DATA, ROOT, WORK, cohort, heading, row
from gwasel.api.selection.analysis import Selection

PIECES = {
    "Nothing": {},
    "Pair moves": {"pair_steps": 0},
    "The survey of pairs": {"lead_share": 0},
    "Hot neighbours": {"linked_reach": 0},
    "Stiffening": {"stiffens": False},
    "Corrections of single terms": {"calibrating_fits": 0},
    "Exact moves": {"exchange_share": 0},
    "Short walks": {"short_share": 0},
    "The prior's favourites": {"prior_draws": 0},
}
SEEDS, ITERATIONS = range(3), 1500


def _cases() -> dict[str, dict]:
    def simulated(prefix) -> dict:
        return {"bfile": prefix, "annot": f"{prefix}.simulate.annot.tsv"}

    ten = cohort(2000, 10_000, "--causal 10 --odds-ratio 1.7 --covariates 0 --min-maf 0.05", 2)
    mice = {"bfile": DATA / "mice/mice", "polygenic": "none"}
    return {
        "Example": simulated(ROOT / "example_data/example"),
        "Ten signals": {"bfile": WORK / ten},
        "60 cases": simulated(WORK / cohort(3000, 5000, "--causal 3 --odds-ratio 2.5 --cases 60")),
        "Coat colour": mice,
        "HDL": {
            "bfile": mice["bfile"],
            "pheno": DATA / "mice/pheno.tsv",
            "pheno_name": "HDL",
            "covar": DATA / "mice/covar.tsv",
        },
    }


def _rate(options: dict) -> float:
    """By the worst PIP, as if it were 0.5; the geometric mean over seeds."""
    run, rates = gwasel.ibmu if "annot" in options else gwasel.bmu, []
    for seed in SEEDS:
        began = time.process_time()
        result = run(**options, iterations=ITERATIONS, estimator="frequency", seed=seed, threads=1)
        rates.append(0.25 / result.manifest["diagnostics"]["max_pip_se"] ** 2 / (time.process_time() - began))
    return float(np.exp(np.log(rates).mean()))


if __name__ == "__main__":
    logging.disable()
    cases, settings = _cases(), Selection.tuning
    _rate(cases["Example"])  # loads the kernels
    heading("Turned off", *cases)
    for piece, changes in PIECES.items():
        Selection.tuning = replace(settings, **changes)
        row(piece, *(f"{_rate(options):,.0f}" for options in cases.values()))
