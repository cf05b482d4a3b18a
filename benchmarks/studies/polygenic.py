"""Whether credible sets are true on polygenic traits, in related and in unrelated samples."""

from functools import partial
from pathlib import Path

import numpy as np

import gwasel
from benchmarks.cohorts import patchwork, read_calls, standardised, trait, write_fileset
from benchmarks.harness import DATA, WORK, heading, row
from benchmarks.studies.replicates import column, replicate, run_peers
from gwasel.null.model import NullModel

MICE = DATA / "mice" / "mice"
KINDS = {"Quantitative": None, "Binary": 0.5, "5% cases": 0.05, "A third are duplicates": None}


def tally(sets: np.ndarray, large: np.ndarray, causal: np.ndarray) -> dict:
    members = [np.flatnonzero(sets == number) for number in np.unique(sets[sets > 0])]
    return {
        "sets": len(members),
        "large": sum(np.isin(found, large).any() for found in members),
        "true": sum(np.isin(found, causal).any() for found in members),
    }


def _significant(calls: np.ndarray, is_case: np.ndarray, idle: np.ndarray) -> dict:
    """How many causes reach P < 5e-8 in a logistic fit of just those, by the likelihood ratio.

    That ignores the relatives. Genomic control divides by the `idle` variants' mean χ², given the causes.
    """
    null, x = NullModel(is_case.astype(np.uint8), False, np.empty((0, len(is_case)))), calls * 1.0
    squares = 2 * np.array([null.effects(x)[1] - null.effects(np.delete(x, j, 0))[1] for j in range(len(x))])
    left = is_case - null.given(x).fit().means
    inflation = np.mean(np.square(standardised(idle) @ left)) / (left @ left)
    return {"logistic": np.sum(squares > 29.7), "controlled": np.sum(squares / inflation > 29.7)}


def _on_mice(kind: str, seeds: range, folder: Path) -> list[dict]:
    """All effects are on chromosomes 1 to 10: three of 5% of the variance each, and 500 that share 25%."""
    calls, bim, records = read_calls(MICE), Path(f"{MICE}.bim").read_text().splitlines(), []
    early = np.flatnonzero([int(line.split()[0]) <= 10 for line in bim])
    for seed in seeds:
        rng = np.random.default_rng(seed)
        causal = rng.choice(early, 503, replace=False)
        y, samples = trait(calls, causal[:3], 0.05, causal[3:], 0.25, rng), np.arange(calls.shape[1])
        if share := KINDS[kind]:
            y = 1.0 + (y > np.quantile(y, 1 - share))
        if "duplicates" in kind:
            samples = rng.permutation(samples)[np.r_[:1210, :605]]
        write_fileset(folder / "f", calls[:, samples], bim, y[samples])
        run = gwasel.bmu(folder / "f", seed=seed, threads=1)
        sets = np.nan_to_num(column(run.variants, "CS"))
        late = column(run.credible_sets, "CHROM").astype(int) > 10
        record = {
            "converged": run.converged,
            "stray": late.any(),
            "on": run.manifest["resolved"]["polygenic"] == "on",
        }
        record |= _significant(calls[causal[:3]], y - 1, calls[early[-1] + 1 :]) if share else {}
        records.append(record | tally(sets, causal[:3], causal))
    return records


def mice() -> None:
    heading(
        "Trait",
        "Runs",
        "Converged",
        "With a background",
        "Sets",
        "Hold a large effect",
        "Hold any effect",
        "Runs with a set on 11 to 19",
        "Significant in the true logistic model",
        "The same with genomic control",
    )
    for kind in KINDS:
        records = replicate(f"mice-{kind}", partial(_on_mice, kind), 20 if "duplicates" in kind else 40)
        row(
            kind,
            len(records),
            *(
                sum(r.get(key, 0) for r in records)
                for key in ("converged", "on", "sets", "large", "true", "stray", "logistic", "controlled")
            ),
        )


def unrelated() -> None:
    """Twelve signals at z of about 9, over 3,000 small ones that share 2% of the variance."""
    panel = read_calls(DATA / "chr22/chr22")[:6000]
    bim = (DATA / "chr22/chr22.bim").read_text().splitlines()[:6000]
    heading("20,000 x 6,000", "Sets", "Hold a large effect", "susieR's sets", "Hold a large effect")
    for seed in range(3):
        rng, prefix = np.random.default_rng(seed), WORK / "patchwork"
        calls, causal = patchwork(panel, 20_000, rng), rng.choice(6000, 3012, replace=False)
        write_fileset(prefix, calls, bim, trait(calls, causal[:12], 81 / 20_000, causal[12:], 0.02, rng))
        ours = np.nan_to_num(column(gwasel.bmu(prefix, seed=1).variants, "CS"))
        tallies = (
            tally(sets, causal[:12], causal) for sets in (ours, run_peers("susie20", [prefix])[0]["CS"])
        )
        row(f"Cohort {seed + 1}", *(each[key] for each in tallies for key in ("sets", "large")))
