"""Whether survival outcomes and products with an exposure keep their error rates, on real linkage."""

import subprocess
from functools import partial
from pathlib import Path

import numpy as np

import gwasel
from benchmarks.cohorts import patchwork, read_calls, standardised, trait
from benchmarks.harness import DATA, ROOT, WORK, heading, row
from benchmarks.studies.polygenic import MICE, tally
from benchmarks.studies.replicates import column, replicate
from gwasel.core.cox import RiskRules
from gwasel.designs.simulation import censored
from gwasel.null.model import NullModel

SAMPLES, WIDTH = 3000, 300


def _window(source: np.ndarray, rng: np.random.Generator, samples: int = SAMPLES) -> np.ndarray:
    start = rng.integers(len(source) - WIDTH)
    return patchwork(source[start : start + WIDTH], samples, rng)


def _survival(share: float | None, seeds: range, folder: Path) -> list[dict]:
    """Three signals at z of about 6, over small ones. With no share, the mice, of which half die."""
    source, records = read_calls(DATA / "geuvadis/geuvadis" if share else MICE), []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        calls = _window(source, rng) if share else source
        causal = rng.choice(len(calls) if share else len(calls) // 2, 103 if share else 503, replace=False)
        events = round((share or 0.5) * calls.shape[1])
        if share:
            sizes = np.r_[[6] * 3, [0.1] * 100] * rng.choice([-1, 1], 103) / events**0.5
            log_hazards = sizes @ standardised(calls[causal])
        else:
            log_hazards = 1.2 * trait(calls, causal[:3], 0.1, causal[3:], 0.5, rng)
        observed, days = censored(log_hazards, events, rng)
        pheno = {"time": days, "event": observed * 1}
        run = gwasel.bmu(calls.T, pheno=pheno, event_name="event", tolerance=0.025, seed=seed, threads=1)
        sets, kept = np.zeros(len(calls)), [int(name[1:]) - 1 for name in column(run.variants, "ID")]
        sets[kept] = np.nan_to_num(column(run.variants, "CS"))
        stray = not share and any(np.flatnonzero(sets == k)[0] > 0.6 * len(calls) for k in set(sets) - {0})
        records.append({"converged": run.converged, "stray": stray} | tally(sets, causal[:3], causal))
    return records


def _no_product(kind: str, seeds: range, folder: Path) -> list[dict]:
    source, records = read_calls(DATA / "geuvadis/geuvadis"), []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        calls, covar = _window(source, rng), {"arm": 1.0 * (rng.random(SAMPLES) < 0.3)}
        common = np.flatnonzero(calls.std(axis=1) > 0.55)
        signal, noise = standardised(calls[rng.choice(common, 1)])[0], rng.standard_normal(SAMPLES)
        if "main effect" in kind:
            y = 1.0 * (signal + covar["arm"] - 1 + rng.logistic(size=SAMPLES) > 0)
        elif "variance" in kind:
            y = 0.3 * signal + covar["arm"] + noise * (1 + 2 * covar["arm"])
        else:  # one population copies few people, is treated more often, and responds more
            second = np.arange(SAMPLES) < SAMPLES // 2
            calls[:, second] = patchwork(calls[:, -12:], second.sum(), rng)
            ancestry = second + 0.05 * rng.standard_normal(SAMPLES)
            covar = {"arm": 1.0 * (rng.random(SAMPLES) < 0.2 + 0.5 * second), "PC1": ancestry}
            y = 0.3 * standardised(calls[rng.choice(common, 1)])[0] + second * (1 + covar["arm"]) + noise
        run = gwasel.bmu(calls.T, pheno=y, covar=covar, interact="arm", seed=seed, threads=1)
        records.append({"converged": run.converged, "largest": column(run.variants, "GXE_PIP").max()})
    return records


def trials() -> None:
    heading(
        "Survival",
        "Runs",
        "Converged",
        "Sets",
        "Hold a large effect",
        "Hold any effect",
        "Runs with a set far from any effect",
    )
    for label, share, count in (("5% events", 0.05, 60), ("50% events", 0.5, 60), ("Mice", None, 20)):
        records = replicate(f"survival-{share}", partial(_survival, share), count)
        row(
            label,
            count,
            *(sum(r[key] for r in records) for key in ("converged", "sets", "large", "true", "stray")),
        )
    heading("No product", "Runs", "Converged", "With a product above 0.9", "Largest PIP")
    for kind in ("A strong main effect", "Nine times the variance in one arm", "Exposure follows ancestry"):
        records = replicate(f"product-{kind}", partial(_no_product, kind), 20)
        largest = np.array([r["largest"] for r in records])
        row(kind, 20, sum(r["converged"] for r in records), (largest > 0.9).sum(), f"{largest.max():.2f}")


def against_r() -> None:
    """Fixed models of two linked variants and a covariate, with tied times, strata and late entry."""
    rng = np.random.default_rng(1)
    x, z = _window(read_calls(DATA / "geuvadis/geuvadis"), rng, 1500), rng.standard_normal(1500)
    x = x[x.std(axis=1) > 0.65][[0, 5]]
    risk = 0.3 * z + 0.2 * x[0] * x[1]
    observed, days = censored(risk, 600, rng)
    data = {"a": x[0], "b": x[1], "z": z, "time": np.ceil(days / 20), "event": observed * 1}
    data["y"] = risk + rng.uniform(-2, 2, 1500)
    data |= {"centre": rng.integers(4, size=1500), "entry": np.floor(data["time"] * rng.random(1500))}
    rules = RiskRules(data["centre"], data["entry"])
    WORK.mkdir(exist_ok=True)
    np.savetxt(WORK / "fixed.txt", np.transpose(list(data.values())), header=" ".join(data), comments="")
    command = ["Rscript", ROOT / "benchmarks" / "fixed.R", WORK / "fixed.txt"]
    theirs = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    pair = gwasel.synergy_scan(
        x.T, pheno=data["y"], covar=z, background="none", transform="none"
    ).interactions
    terms = np.vstack([x, x[0] * z])
    ours = {
        "`coxph`": NullModel(data["event"], False, z[None], data["time"], rules=rules).effects(terms)[0],
        "`glm`": NullModel(data["event"], False, z[None]).effects(terms)[0],
        "`anova`": [column(pair, "STAT"), column(pair, "P")],
    }
    heading("Against R", "Largest relative difference")
    for (name, values), line in zip(ours.items(), theirs, strict=True):
        row(name, f"{np.abs(np.ravel(values) / np.array(line.split(), float) - 1).max():.1e}")
