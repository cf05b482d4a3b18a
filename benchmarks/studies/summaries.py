"""Whether fine-mapping from summary statistics stays right when the LD is borrowed."""

from functools import partial
from pathlib import Path

import numpy as np

import gwasel
from benchmarks.cohorts import read_calls
from benchmarks.harness import DATA, WORK, heading, row
from benchmarks.loci import SAMPLES, Locus, locus, write_loci
from benchmarks.studies.replicates import column, replicate, run_peers

WIDTH, RATIO = 500, 0.01
PANELS = {
    "The study's own": slice(0, SAMPLES),
    "5,000 others": slice(-5000, None),
    "500 others": slice(-500, None),
}


def _locus(source: np.ndarray, rng: np.random.Generator) -> Locus:
    """One to three signals, with z evenly spread in its logarithm from 6 to 40."""
    start, effects, count = rng.integers(len(source) - WIDTH), np.zeros(WIDTH), rng.choice([1, 1, 2, 3])
    effects[rng.choice(WIDTH, count, replace=False)] = (
        rng.choice([-1, 1], count) * 6 * (40 / 6) ** rng.random(count)
    )
    return locus(source[start : start + WIDTH], effects, RATIO, 5000, rng)


def _score(ids: np.ndarray, pips: np.ndarray, sets: np.ndarray, causal: np.ndarray) -> dict:
    is_causal, sets = np.isin(ids, np.char.add("v", causal.astype(str))), np.nan_to_num(sets)
    return {
        "signals": len(causal),
        "sets": len(np.unique(sets[sets > 0])),
        "true": len(np.unique(sets[(sets > 0) & is_causal])),
        "found": int(((sets > 0) & is_causal).sum()),
        "certain": int((pips > 0.9)[is_causal].sum()),
        "false": int((pips > 0.9)[~is_causal].sum()),
    }


def _ours(run: gwasel.Result, causal: np.ndarray) -> dict:
    return _score(*(column(run.variants, name) for name in ("ID", "PIP", "CS")), causal)


def _batch(panel: str, method: str, seeds: range, folder: Path) -> list[dict]:
    source = read_calls(DATA / "geuvadis/geuvadis")
    loci, records = [_locus(source, np.random.default_rng(seed)) for seed in seeds], []
    for some in [[each] for each in loci] if method == "gwasel, a locus a run" else [loci]:
        results = write_loci(folder / "p", some, PANELS[panel])
        causal = np.concatenate([each.causal + WIDTH * number for number, each in enumerate(some)])
        if method == "susie_rss":
            (peer,) = run_peers(None, [folder / "p"])
            records.append(_score(peer["ID"], peer["susie"], peer["CS"], causal))
        else:
            run = gwasel.bmu(folder / "p", sumstats=results, in_sample_ld="own" in panel, seed=1, threads=1)
            records.append(_ours(run, causal) | {"unconverged": not run.converged})
    return records


def borrowed_ld() -> None:
    heading(
        "LD",
        "Method",
        "Sets",
        "Hold a signal",
        "Signals in a set",
        "True PIPs above 0.9",
        "False",
        "Unconverged",
    )
    for panel in PANELS:
        for method in ("gwasel", *["gwasel, a locus a run"] * (panel == "500 others"), "susie_rss"):
            records = replicate(f"borrowed-{panel}-{method}", partial(_batch, panel, method), 120)
            total = {key: sum(record[key] for record in records) for key in records[0]}
            shares = f"{total['true'] / total['sets']:.1%}", f"{total['found']} of {total['signals']}"
            row(
                panel,
                method,
                total["sets"],
                *shares,
                total["certain"],
                total["false"],
                total.get("unconverged", ""),
            )


def huge_signal() -> None:
    """One signal at z = 100 among 200 at z = 7, each in a block of its own."""
    source, rng, loci = read_calls(DATA / "geuvadis/geuvadis"), np.random.default_rng(1), []
    for number, start in enumerate(rng.integers(len(source) - 300, size=201)):
        effects, is_huge = (np.arange(300) == 30) * 7.0, number == 100
        loci.append(
            locus(
                source[start : start + 300],
                effects * (100 / 7) ** is_huge,
                RATIO,
                500,
                rng,
                SAMPLES if is_huge else 2000,
            )
        )
    loci = [each._replace(calls=each.calls[:, -500:]) for each in loci]
    results = write_loci(WORK / "huge", loci, PANELS["500 others"])
    run = gwasel.bmu(WORK / "huge", sumstats=results, tolerance=0.04, seed=1)
    record, sets = _ours(run, 30 + 300 * np.arange(201)), np.nan_to_num(column(run.variants, "CS"))
    near = np.isin(column(run.variants, "ID"), [f"v{j}" for j in range(30_000, 30_300)])
    heading("Sets", "Hold a signal", "In the huge one's locus", "It is in a set")
    row(
        record["sets"],
        record["true"],
        len(set(sets[near]) - {0}),
        sets[column(run.variants, "ID") == "v30030"][0] > 0,
    )


def _annotated(seeds: range, folder: Path) -> list[dict]:
    """500 loci with a signal each. A twentieth of the variants are marked, and are 20 times as likely."""
    source, rng, loci, marks = read_calls(DATA / "geuvadis/geuvadis"), np.random.default_rng(seeds[0]), [], []
    for start in rng.integers(len(source) - 200, size=500):
        marks.append(marked := rng.random(200) < 0.05)
        effects = np.zeros(200)
        effects[rng.choice(200, p=(1 + 19 * marked) / (200 + 19 * marked.sum()))] = (
            6 * (20 / 6) ** rng.random()
        )
        loci.append(locus(source[start : start + 200], effects, RATIO, 5000, rng, 5000))
    results, marked = write_loci(folder / "p", loci, PANELS["5,000 others"], 5000), np.concatenate(marks)
    annot = {
        "ID": [f"v{j}" for j in range(len(marked))],
        "marked": marked * 1,
        "decoy": rng.random(len(marked)),
    }
    causal = np.concatenate([each.causal + 200 * number for number, each in enumerate(loci)])
    runs = gwasel.bmu, partial(gwasel.ibmu, annot=annot)
    return [_ours(run(folder / "p", sumstats=results, tolerance=0.04, seed=1), causal) for run in runs]


def annotated_loci() -> None:
    heading("500 loci", "True PIPs above 0.9", "False", "Sets", "Hold a signal")
    for name, record in zip(("bmu", "ibmu"), replicate("annotated-loci", _annotated, 1), strict=True):
        row(name, *(record[key] for key in ("certain", "false", "sets", "true")))
