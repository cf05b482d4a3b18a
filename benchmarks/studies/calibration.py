"""Whether the defaults hold their stated error rates."""

from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

import gwasel
from benchmarks.cohorts import read_calls
from benchmarks.harness import heading, row
from benchmarks.studies.replicates import column, is_causal, replicate, run_peers, save
from gwasel.report.style import COLOURS, GREY, panels

COHORTS = {
    "signals": ({"causal": 5, "odds_ratio": 1.7, "alpha": 1}, 100),
    "null": ({"causal": 0, "alpha": 0}, 60),
    "polygenic": ({"causal": 30, "odds_ratio": 1.6, "alpha": 0}, 60),
    "weakly polygenic": ({"causal": 30, "odds_ratio": 1.25, "alpha": 0}, 60),
    "varied": ({"causal": 8, "alpha": 1}, 240),
}
VARIED_SD = 0.4
BINS = np.array([0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 1.001])


def _redraw_outcome(made: gwasel.Result, prefix: Path, seed: int) -> None:
    """Give the same causal variants normal effects, so that some are too small to find."""
    rng, fam = np.random.default_rng(seed), Path(f"{prefix}.fam")
    ids = np.loadtxt(f"{prefix}.bim", str, usecols=1)
    x = 2.0 - read_calls(prefix, np.nan)[np.isin(ids, column(made.truth, "VARIANTS"))].T
    liability = np.nan_to_num(x - np.nanmean(x, axis=0)) @ rng.normal(0, VARIED_SD, x.shape[1])
    cases = liability + rng.logistic(size=len(x)) > 0
    lines = zip(fam.read_text().splitlines(), cases, strict=True)
    fam.write_text("".join(f"{line.rsplit(maxsplit=1)[0]} {1 + case}\n" for line, case in lines))


def _study(name: str, seeds: range, folder: Path) -> list[dict]:
    records, prefixes = [], [folder / f"r{seed}" for seed in seeds]
    for seed, prefix in zip(seeds, prefixes, strict=True):
        made = gwasel.simulate(
            samples=2000,
            variants=1000,
            covariates=0,
            min_maf=0.05,
            missing=0.01,
            seed=seed,
            out=prefix,
            threads=1,
            **COHORTS[name][0],
        )
        # Only α is read from these runs. It must pass its usual checks, but their PIPs take far longer.
        length = {"tolerance": 0.05, "max_iterations": 10_000} if name == "weakly polygenic" else {}
        if name == "varied":
            _redraw_outcome(made, prefix, seed)
        run = gwasel.ibmu(prefix, annot=f"{prefix}.simulate.annot.tsv", seed=seed, threads=1, **length)
        records.append(
            {
                "converged": run.converged,
                "causal": is_causal(made, run.variants),
                "pip": column(run.variants, "PIP").round(5),
                "sets": np.nan_to_num(column(run.variants, "CS")),
                "lower": column(run.alpha, "L95")[1:],
                "upper": column(run.alpha, "U95")[1:],
            }
        )
    for record, peer in zip(
        records, run_peers("susie", prefixes) if name in ("signals", "varied") else (), strict=False
    ):
        record |= {"susie pip": peer["susie"], "susie sets": peer["CS"]}
    return records


def _inclusion(title: str, signals: list[dict], axes) -> None:
    causal = np.concatenate([record["causal"] for record in signals])
    heading(
        f"{title}: share causal (mean PIP)", *(f"{low:g} to {min(high, 1):g}" for low, high in pairwise(BINS))
    )
    for label, key, colour in (("`ibmu`", "pip", COLOURS[0]), ("susieR", "susie pip", COLOURS[1])):
        pips = np.concatenate([record[key] for record in signals])
        bins = np.digitize(pips, BINS) - 1
        counts = np.bincount(bins)
        shares = np.bincount(bins, causal) / counts
        cells = zip(shares, counts, np.bincount(bins, pips) / counts, strict=True)
        row(label, *(f"{share:.3f} of {count:,} ({mean:.3f})" for share, count, mean in cells))
        axes.errorbar(
            np.bincount(bins, pips) / counts,
            shares,
            2 * np.sqrt(shares * (1 - shares) / counts),
            fmt="o",
            color=colour,
            markersize=4,
            label=label.strip("`"),
        )
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
    axes.set(xlabel="Mean PIP", ylabel="Share truly causal", title=title)
    axes.legend()

    heading(
        f"{title}: credible sets", "Sets", "Hold a causal variant", "Mean size", "Causal variants covered"
    )
    for label, key in (("`ibmu`", "sets"), ("susieR", "susie sets")):
        sets = [
            np.array(r["causal"])[np.array(r[key]) == number] for r in signals for number in set(r[key]) - {0}
        ]
        row(
            label,
            len(sets),
            f"{np.mean([s.any() for s in sets]):.1%}",
            f"{np.mean(list(map(len, sets))):.2f}",
            f"{sum(s.sum() for s in sets) / causal.sum():.1%}",
        )


def _selection(grid) -> None:
    studies = {
        name: replicate(f"calibration-{name}", partial(_study, name), count)
        for name, (_, count) in COHORTS.items()
    }
    _inclusion("Normal effects", studies["varied"], grid[0])
    _inclusion("Equal effects", studies["signals"], grid[1])
    heading(
        "α's 95% interval holds the truth", "Runs", "Converged", "`functional`", "`conservation`", "`decoy`"
    )
    for name, records in studies.items():
        truth = np.array([COHORTS[name][0]["alpha"], 0, 0])
        held = np.mean(
            [(record["lower"] <= truth) & (truth <= record["upper"]) for record in records], axis=0
        )
        row(
            name.capitalize(),
            len(records),
            sum(record["converged"] for record in records),
            *(f"{share:.1%}" for share in held),
        )


def _null_scans() -> dict[str, tuple[np.ndarray, np.ndarray, np.ndarray | None]]:
    """Genotypes, an outcome with no interaction in it, and covariates."""

    def made(step: int, **options):
        result = gwasel.simulate(
            samples=3000, variants=256 * step, min_maf=0.1, covariates=0, seed=1, **options
        )
        return np.column_stack(result.genotypes.columns[2::step]).astype(float), column(
            result.pheno, "PHENO1"
        )

    rng, linked = np.random.default_rng(1), made(1, causal=0)
    unlinked = rng.binomial(2, rng.uniform(0.1, 0.5, 256), (3000, 256)).astype(float)
    x, _ = made(8, causal=0, populations=4, fst=0.1)
    pcs = np.linalg.svd((x - x.mean(0)) / x.std(0), full_matrices=False)[0][:, :5]
    by_population = (rng.logistic(size=3000) < np.repeat([-1.5, 1.5, -0.5, 1], 750)) * 1
    main_effects = (rng.logistic(size=3000) < 1.2 * (unlinked[:, :4] - unlinked[:, :4].mean(0)).sum(1)) * 1
    return {
        "No effects": (unlinked, linked[1], None),
        "Main effects": (unlinked, main_effects, None),
        "LD": (*linked, None),
        "LD and main effects": (*made(1, causal=4, odds_ratio=4), None),
        "Structure, Fst 0.1": (x, by_population, pcs),
    }


def _scan(grid) -> None:
    heading("Null scan: P below 0.001, over nominal (smallest P)", "Plain table", "Adjusted")
    for axes, (title, (x, y, covariates)) in zip(grid, _null_scans().items(), strict=True):
        cells = []
        for label, options, colour in (
            ("Plain", {"background": "none"}, COLOURS[1]),
            ("Adjusted", {"covar": covariates}, COLOURS[0]),
        ):
            scores = column(gwasel.synergy_scan(x, pheno=y, top=10**6, **options).interactions, "NEG_LOG10_P")
            scores = scores[np.isfinite(scores)]
            ranks = np.unique(np.geomspace(1, len(scores), 300).astype(int))
            axes.plot(
                -np.log10((ranks - 0.5) / len(scores)),
                scores[ranks - 1],
                ".",
                color=colour,
                markersize=3,
                label=label,
            )
            cells.append(f"{np.mean(scores > 3) * 1000:.1f} ({10 ** -scores[0]:.0e})")
        axes.plot([0, 5], [0, 5], color=GREY, linewidth=0.8)
        axes.set(title=title, xlabel="Expected −log10 P", ylabel="Observed")
        row(title, *cells)
    grid[0].legend()


def calibration() -> None:
    figure, grid = panels(7, 4, 2.8)
    _selection(grid)
    _scan(grid[2:])
    save(figure, "calibration")
