"""Fine-maps three ancestries jointly: beside a European study of the same size, and beside SuShiE."""

import json
import os
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.cohorts import patchwork, read_calls, standardised, write_fileset
from benchmarks.harness import DATA, ROOT, WORK, gwasel, heading, main, manifest, row, timed
from benchmarks.loci import RUN
from gwasel.io.stored.tsv import read_tsv

SUSHIE = os.environ.get("GWASEL_BENCHMARK_SUSHIE", "python3.12")  # a Python that has it
BATCHES, LOCI, WIDTH = int(os.environ.get("GWASEL_BENCHMARK_BATCHES", 3)), 50, 500
SAMPLES, PANEL = 6000, 500  # of each ancestry
RATIO = 0.01  # the χ² of each variant's effect in the background, in all the samples
SPREAD = 0.2  # of an effect between ancestries, over its size

ANCESTRIES = ("EUR", "AFR", "EAS")
COHORTS = {**{name: (name, SAMPLES) for name in ANCESTRIES}, "European": ("EUR", 3 * SAMPLES)}
TRAITS = ("shared", "one", "two")  # the ancestries in which each locus's first signal acts


def _effects(calls: dict[str, np.ndarray], rng: np.random.Generator) -> tuple[np.ndarray, dict]:
    """One to three causes, with z from 6 to 20 where they act; and [trait][cohort] -> effects per allele."""
    variances = np.array([calls[name].var(axis=1, dtype=np.float32) for name in ANCESTRIES])
    causal = rng.choice(WIDTH, rng.integers(1, 4), replace=False)
    z = rng.choice([-1, 1], len(causal)) * 6 * (20 / 6) ** rng.random(len(causal))
    z = z * (1 + SPREAD * rng.standard_normal((3, len(causal))))
    background = rng.standard_normal(WIDTH) * (RATIO / SAMPLES / variances.sum(axis=0).mean()) ** 0.5
    order = np.argsort((variances[:, causal[0]] < 0.04) + rng.random(3))  # first, one in which it varies
    found = {}
    for trait, acting in zip(TRAITS, (order, order[:1], order[:2]), strict=True):
        acts = np.ones(z.shape)
        acts[:, 0] = np.isin(range(3), acting)
        effects = np.tile(background, (3, 1))
        effects[:, causal] += acts * z / np.sqrt(SAMPLES * (acts * variances[:, causal]).sum(axis=0))
        found[trait] = dict(zip(COHORTS, [*effects, effects[0]], strict=True))
    return causal, found


def _results(calls: np.ndarray, effects: list[np.ndarray], locus: int, rng: np.random.Generator) -> list:
    """For each trait, the lines of the variants that vary."""
    x, n, sds = standardised(calls), calls.shape[1], calls.std(axis=1, dtype=np.float32)
    genetic = (np.array(effects) * sds).astype(np.float32) @ x
    y = genetic + np.sqrt((1 - genetic.var(axis=1, keepdims=True)).clip(0.1)) * rng.standard_normal(n)
    found, frequency = [], calls.mean(axis=1) / 2
    for r, sd in zip(standardised(y.astype(np.float32)) @ x.T / n, y.std(axis=1), strict=True):
        errors, beta = np.array([np.sqrt((1 - r * r) / (n - 2)), r]) * sd / sds.clip(1e-9)
        found.append(
            [
                f"v{locus * WIDTH + j}\tA\tG\t{frequency[j]:.5g}\t{beta[j]:.6g}\t{errors[j]:.6g}\t{n}\n"
                for j in np.flatnonzero(sds)
            ]
        )
    return found


def _make(batch: int) -> Path:
    """Each locus is a chromosome, with people of its own."""
    folder, rng = WORK / f"ancestries{batch}", np.random.default_rng(batch)
    if (folder / "truth.json").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    sources = {name: read_calls(DATA / "ancestries" / name) for name in ANCESTRIES}
    regions = np.loadtxt(DATA / "ancestries/EUR.bim", int, usecols=0)
    starts = rng.choice(np.flatnonzero(regions[:-WIDTH] == regions[WIDTH:]), LOCI)
    people: dict[str, list] = {name: [] for name in COHORTS}
    lines: dict[tuple[str, str], list] = {(trait, name): [] for trait in TRAITS for name in COHORTS}
    truth = {}
    for locus, start in enumerate(starts):
        for name, (source, n) in COHORTS.items():
            people[name].append(patchwork(sources[source][start : start + WIDTH], n + PANEL, rng, RUN))
        calls = {name: people[name][-1][:, :-PANEL] for name in COHORTS}
        causal, effects = _effects(calls, rng)
        for name in COHORTS:
            found = _results(calls[name], [effects[trait][name] for trait in TRAITS], locus, rng)
            for trait, some in zip(TRAITS, found, strict=True):
                lines[trait, name] += some
        truth |= {f"v{locus * WIDTH + j}": calls["European"][j].mean() / 2 for j in causal}
    bim = [f"L{j // WIDTH} v{j} 0 {400 * (j % WIDTH + 1)} A G" for j in range(LOCI * WIDTH)]
    for name in COHORTS:
        for ld, some in (("own", slice(-PANEL)), ("panel", slice(-PANEL, None))):
            stacked = np.vstack([each[:, some] for each in people[name]])
            write_fileset(folder / f"{name}.{ld}", stacked, bim, np.zeros(stacked.shape[1]))
        lines["missing", name] = [line for line in lines["shared", name] if rng.random() > 0.1]
    for (trait, name), some in lines.items():
        (folder / f"{name}.{trait}.tsv").write_text("ID\tA1\tA2\tA1_FREQ\tBETA\tSE\tN\n" + "".join(some))
    (folder / "truth.json").write_text(json.dumps(truth))
    return folder


def _score(folder: Path, variants: Path) -> Counter:
    table, truth = read_tsv(variants), json.loads((folder / "truth.json").read_text())
    ids, is_sure = table["ID"].to_pylist(), table["PIP"].to_numpy() > 0.9
    frequency = np.array([truth.get(name, np.nan) for name in ids])
    is_causal, sets = np.isfinite(frequency), np.nan_to_num(table["CS"].to_numpy())
    return Counter(
        causes=len(truth),
        sets=len(np.unique(sets[sets > 0])),
        true=len(np.unique(sets[(sets > 0) & is_causal])),
        members=np.sum(sets > 0),
        found=np.sum((sets > 0) & is_causal),
        sure=np.sum(is_sure & is_causal),
        common=np.sum(is_sure & (np.abs(frequency - 0.5) < 0.45)),
        false=np.sum(is_sure & ~is_causal),
    )


def _ours(batch: int, names: tuple[str, ...], trait: str, ld: str) -> Counter:
    folder, is_own = _make(batch), ld == "own"
    if len(names) > 1:
        rows = (f"{name} {name}.{trait}.tsv {name}.{ld} {is_own}\n" for name in names)
        (folder / "studies.txt").write_text("NAME SUMSTATS BFILE IN_SAMPLE_LD\n" + "".join(rows))
        data = f"--studies {folder}/studies.txt"
    else:
        data = f"--sumstats {folder}/{names[0]}.{trait}.tsv --bfile {folder}/{names[0]}.{ld}"
        data += " --in-sample-ld" * is_own
    cost = gwasel(f"bmu {data} --seed 1")
    rho = manifest("bmu")["results"].get("effect_correlation", {}).get("median", 0)
    extra = {"cpu": cost.cpu, "unconverged": cost.status == 3, "rho": rho}
    return Counter(_score(folder, WORK / "out.bmu.variants.tsv") | Counter(extra))


def _sushie(batch: int) -> Counter:
    """It is given each locus's LD ready made, and its time is that of its fits alone."""
    folder = _make(batch)
    if not (folder / "sushie.cpu").exists():
        z = np.full((3, LOCI * WIDTH), np.nan)
        for number, name in enumerate(ANCESTRIES):
            table = np.genfromtxt(folder / f"{name}.shared.tsv", None, names=True, encoding="utf-8")
            z[number, [int(each[1:]) for each in table["ID"]]] = table["BETA"] / table["SE"]
        cohorts = (np.split(read_calls(folder / f"{name}.own"), LOCI) for name in ANCESTRIES)
        ld = [[(x := standardised(calls)) @ x.T / SAMPLES for calls in loci] for loci in cohorts]
        np.savez(folder / "sushie.npz", z=z.reshape(3, LOCI, WIDTH), ld=np.array(ld), samples=SAMPLES)
        timed(f"{SUSHIE} {ROOT / 'benchmarks/sushie_loci.py'} {folder / 'sushie'}")
    return _score(folder, folder / "sushie.tsv") + Counter(cpu=float((folder / "sushie.cpu").read_text()))


def _heading() -> None:
    heading(
        *("Studies", "LD", "Sets", "Hold a cause", "Mean size", "Causes in a set", "Causes above 0.9"),
        *("Common in Europe", "Others above 0.9", "ρ", "Unconverged", "CPU s"),
    )


def _row(title: str, ld: str, records: list[Counter]) -> None:
    total = sum(records, Counter())
    row(
        *(title, ld, total["sets"], f"{total['true'] / total['sets']:.1%}"),
        *(f"{total['members'] / total['sets']:.1f}", f"{total['found']} of {total['causes']}"),
        *(
            total["sure"],
            total["common"],
            total["false"],
            f"{total['rho'] / len(records):.2f}" * bool(total["rho"]),
        ),
        *(total["unconverged"], f"{total['cpu']:.1f}"),
    )


def _rows(title: str, names: tuple[str, ...], trait: str, batches: int = BATCHES) -> None:
    for ld in ("own", "panel"):
        _row(title, ld, [_ours(batch, names, trait, ld) for batch in range(batches)])


def shared() -> None:
    _heading()
    _rows("Three ancestries", ANCESTRIES, "shared")
    _rows("One of them", ("EUR",), "shared")


def european() -> None:
    _heading()
    _rows("As many Europeans", ("European",), "shared")


def unshared() -> None:
    _heading()
    _rows("A signal in one ancestry", ANCESTRIES, "one", 1)
    _rows("A signal in two", ANCESTRIES, "two", 1)


def missing() -> None:
    _heading()
    _rows("A tenth of the results missing", ANCESTRIES, "missing", 1)


def sushie() -> None:
    _heading()
    _row("SuShiE", "own", [_sushie(batch) for batch in range(BATCHES)])


if __name__ == "__main__":
    main(__doc__, (shared, european, unshared, missing, sushie))
