"""Studies on which a simpler model loses signals or invents them.

Their generator lies beside the test data.
"""

import contextlib
import runpy
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

import gwasel
from benchmarks.harness import DATA, heading, row
from benchmarks.studies.replicates import replicate

NAMES = "zero-inflated", "many-covariates", "uneven-n", "long-ld", "beside-a-giant", "like-height"
BINS = 0, 0.5, 0.7, 0.9, 0.99, 1.001
VISIBLE = 3  # standard errors


def _runs(name: str, seeds: range, folder: Path) -> list[dict]:
    write, records = runpy.run_path(str(DATA.parent / "hard_cases.py"))["CASES"][name], []
    for seed in seeds:
        with contextlib.chdir(folder):
            _, *words = write(np.random.default_rng(seed + 1)).split()
            files = {flag[2:]: value for flag, value in zip(words[::2], words[1::2], strict=True)}
            run, truth = gwasel.bmu(**files, seed=1, threads=1), set(Path("truth.txt").read_text().split())
            if name == "like-height":
                ids, effects = np.loadtxt("effects.tsv", str, skiprows=1).T
                truth = set(ids[np.abs(effects.astype(float)) >= VISIBLE])
        rows = [each for each in run.signals.to_pylist() if each["STATUS"] not in ("shadow", "excluded")]
        records.append(
            {
                "causes": len(truth),
                "chances": [each["PIP"] for each in rows],
                "is_set": [each["STATUS"] == "set" for each in rows],
                "is_true": [bool(truth & set(each["VARIANTS"].split(","))) for each in rows],
            }
        )
    return records


def hard_cases() -> None:
    heading("Study", "Causes", "Sets", "Hold a cause", "Signals above 0.5", "Hold a cause")
    for name in NAMES:
        records = replicate(f"hard-{name}", partial(_runs, name), 20)
        chances, is_set, is_true = (
            np.hstack([record[key] for record in records]) for key in ("chances", "is_set", "is_true")
        )
        counts = (is_set, is_set * is_true, chances > 0.5, (chances > 0.5) * is_true)
        row(name, sum(record["causes"] for record in records), *(int(each.sum()) for each in counts))
    heading("Chance", "Signals", "Mean chance", "Share with a cause")
    for low, high in pairwise(BINS):
        within = (low <= chances) & (chances < high)
        row(
            f"{low} to {high:.2g}",
            within.sum(),
            f"{chances[within].mean():.3f}",
            f"{is_true[within].mean():.3f}",
        )
