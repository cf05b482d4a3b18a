"""The simulations of Quintana and Conti."""

import os
from functools import partial
from pathlib import Path

import numpy as np

import gwasel
from benchmarks.harness import DATA, heading, row
from benchmarks.studies.replicates import column, is_causal, replicate, run_peers, save
from gwasel.report.style import COLOURS, panels

REPLICATES = int(os.environ.get("GWASEL_REPLICATES", 1000))
PAPER_ITERATIONS = 50_000  # the paper ran 250,000; `paper-length` shows what that changes
LENGTHS = (10_000, PAPER_ITERATIONS, 250_000)
BRIDGE = os.environ.get("GRPREG_RSCRIPT")  # an Rscript that has grpreg
METHODS = {
    "ibmu": "`ibmu`", "bmu": "`bmu`",
    "paper ibmu": "`ibmu --paper`", "paper bmu": "`bmu --paper`",
    "susie": "susieR", "lasso": "Lasso", "enet": "Elastic net", "bridge": "Group bridge",
}  # fmt: skip
DESIGNS = ("ibmu-study", "ibmu-independent")
RATES = np.linspace(0, 1, 101)


def _simulate(design: str, seed: int, prefix: Path) -> gwasel.Result:
    given = (
        {"bfile": DATA / "pnat/pnat", "regions": DATA / "pnat/genes.tsv"} if design == "ibmu-study" else {}
    )
    return gwasel.simulate(design=design, seed=seed, out=prefix, threads=1, **given)


def _paper_run(prefix: Path, seed: int, iterations: int, annotated: bool = True):
    run = partial(gwasel.ibmu, annot=f"{prefix}.simulate.annot.tsv") if annotated else gwasel.bmu
    return run(
        prefix, paper=True, chains=1, iterations=iterations, first_entry=True, seed=seed, threads=1
    ).variants


def _factors(variants) -> np.ndarray:
    """A variant that was never visited comes last, and one that never left comes first."""
    factors = column(variants, "LOG10_BF_BASE")
    return np.where(np.isnan(factors), np.where(column(variants, "PIP") > 0.5, 99, -99), factors).round(4)


def _truth(made: gwasel.Result, variants) -> dict:
    ((annotation, alpha),) = made.manifest["results"]["alpha"].items()
    return {
        "alpha": alpha,
        "continuous": annotation == "score",
        "annotation": column(made.annot, annotation),
        "causal": is_causal(made, variants),
    }


def _defaults(design: str, seeds: range, folder: Path) -> list[dict]:
    records = []
    for seed in seeds:
        made = _simulate(design, seed, prefix := folder / f"r{seed}")
        short = {"chains": 1, "iterations": 1000, "seed": seed, "threads": 1}
        runs = {
            "ibmu": gwasel.ibmu(prefix, annot=f"{prefix}.simulate.annot.tsv", **short).variants,
            "bmu": gwasel.bmu(prefix, **short).variants,
        }
        likely = {name: np.flatnonzero(column(run, "PIP") > 0.5) for name, run in runs.items()}
        factors = {name: _factors(run) for name, run in runs.items()}
        records.append(_truth(made, runs["bmu"]) | factors | {"likely": likely})
    return records


def _rivals(design: str, seeds: range, folder: Path) -> list[dict]:
    """The paper's own method and the R packages."""
    records, prefixes = [], [folder / f"r{seed}" for seed in seeds]
    for seed, prefix in zip(seeds, prefixes, strict=True):
        made = _simulate(design, seed, prefix)
        informed, plain = (
            _paper_run(prefix, seed, PAPER_ITERATIONS, annotated) for annotated in (True, False)
        )
        records.append(
            {
                **_truth(made, plain),
                "entry": np.nan_to_num(column(informed, "FIRST_ENTRY"), nan=PAPER_ITERATIONS),
                "paper ibmu": _factors(informed),
                "paper bmu": _factors(plain),
            }
        )
    peers = [run_peers("susie,lasso,enet", prefixes)]
    if BRIDGE and design == "ibmu-study":
        peers.append(run_peers("bridge", prefixes, BRIDGE))
    for found in peers:
        for record, scores in zip(records, found, strict=True):
            record |= {name: values for name, values in scores.items() if name in METHODS}
    return records


def _groups(design: str, run) -> dict[str, list[dict]]:
    records = replicate(f"{design}{run.__name__}", partial(run, design), REPLICATES)
    if design == "ibmu-independent":
        return {f"α = {alpha}": [r for r in records if r["alpha"] == alpha] for alpha in range(4)}
    return {
        "α = 0": [r for r in records if not r["alpha"]],
        "A gene informs": [r for r in records if r["alpha"] and not r["continuous"]],
        "The score informs": [r for r in records if r["alpha"] and r["continuous"]],
    }


def _roc(records: list[dict], method: str) -> np.ndarray:
    """The mean over replicates of the true positive rate at each false positive rate. Ties are shared."""
    curves = []
    for record in (record for record in records if any(record["causal"])):
        causal = np.array(record["causal"])
        levels = np.unique(-np.array(record[method]), return_inverse=True)[1]
        true, false = (
            np.append(0, np.bincount(levels, side).cumsum()) / side.sum() for side in (causal, ~causal)
        )
        curves.append(np.interp(RATES + 1e-9, false + np.arange(len(false)) * 1e-13, true))
    return np.mean(curves, axis=0)


def _compare(name: str, groups: dict[str, list[dict]]) -> dict:
    methods = [method for method in METHODS if method in next(iter(groups.values()))[0]]
    curves = {
        (title, method): _roc(records, method) for title, records in groups.items() for method in methods
    }
    heading(
        f"{name}: true positives at 5%, 10%, 20% false",
        *(f"{title} ({len(records)})" for title, records in groups.items()),
    )
    for method in methods:
        row(
            METHODS[method],
            *(" ".join(f"{rate:.2f}" for rate in curves[title, method][[5, 10, 20]]) for title in groups),
        )
    return curves


def _with_defaults(design: str) -> None:
    groups, methods = _groups(design, _defaults), ("ibmu", "bmu")
    curves = _compare(design, groups)
    heading(f"{design}: false variants above PIP 0.5, in a run", *groups)
    for method in methods:
        counts = (
            [sum(not r["causal"][j] for j in r["likely"][method]) for r in records]
            for records in groups.values()
        )
        row(METHODS[method], *(f"{np.mean(each):.2f}" for each in counts))
    figure, grid = panels(len(groups), len(groups), 3.2)
    for axes, title in zip(grid, groups, strict=True):
        for method, colour in zip(methods, COLOURS, strict=False):
            axes.plot(RATES, curves[title, method], color=colour, linewidth=1.2, label=method)
        axes.set(title=title, xlabel="False positive rate", ylim=(0, 1))
    grid[0].set_ylabel("True positive rate")
    grid[0].legend()
    save(figure, f"roc-{design.removeprefix('ibmu-')}")


def selection_defaults() -> None:
    for design in DESIGNS:
        _with_defaults(design)


def _pooled(records: list[dict], key: str) -> np.ndarray:
    return np.concatenate([record[key] for record in records])


def _boxes(axes, groups: dict[str, tuple[np.ndarray, np.ndarray]], title: str, ylabel: str) -> None:
    """Each group holds values and whether each is of a causal variant."""
    for shift, wanted, colour in ((-0.18, False, COLOURS[0]), (0.18, True, COLOURS[1])):
        parts = [values[causal == wanted] for values, causal in groups.values()]
        style = {
            "patch_artist": True,
            "showfliers": False,
            "medianprops": {"color": "black"},
            "boxprops": {"facecolor": colour},
        }
        axes.boxplot(parts, positions=np.arange(len(parts)) + shift, widths=0.3, **style)
    axes.set_xticks(range(len(groups)), list(groups))
    axes.set(title=title, ylabel=ylabel)


def _sensitivity(scored: list[dict], by_alpha: dict[str, list[dict]]) -> None:
    figure, grid = panels(2, 2, 3.0)
    band = np.digitize(_pooled(scored, "annotation"), [1, 3])
    factors = _pooled(scored, "paper ibmu").clip(-3, 8)
    bands = {
        label: (factors[band == k], _pooled(scored, "causal")[band == k])
        for k, label in enumerate(("below 1", "1 to 3", "above 3"))
    }
    _boxes(grid[0], bands, "ibmu --paper, by the continuous annotation", "log10 Bayes factor")
    entries = {
        title: (_pooled(records, "entry"), _pooled(records, "causal")) for title, records in by_alpha.items()
    }
    _boxes(grid[1], entries, "ibmu --paper, independent predictors", "Iteration of first acceptance")
    save(figure, "sensitivity")
    heading("Median iteration of first acceptance", *entries)
    for label, wanted in (("Causal", True), ("Null", False)):
        row(label, *(f"{np.median(values[causal == wanted]):,.0f}" for values, causal in entries.values()))


def selection_paper() -> None:
    study, independent = (_groups(design, _rivals) for design in DESIGNS)
    _compare(DESIGNS[0], study)
    _compare(DESIGNS[1], independent)
    _sensitivity(study["The score informs"], independent)


def _lengths(seeds: range, folder: Path) -> list[dict]:
    records = []
    for seed in seeds:
        made = _simulate("ibmu-study", seed, prefix := folder / f"r{seed}")
        runs = {str(length): _paper_run(prefix, seed, length) for length in LENGTHS}
        records.append(
            {"causal": is_causal(made, runs["250000"]), **{name: _factors(run) for name, run in runs.items()}}
        )
    return records


def paper_length() -> None:
    records = replicate("length", _lengths, 40)
    heading("Iterations of `ibmu --paper`", "True positives at 5%, 10%, 20% false")
    for length in LENGTHS:
        row(f"{length:,}", " ".join(f"{rate:.2f}" for rate in _roc(records, str(length))[[5, 10, 20]]))
