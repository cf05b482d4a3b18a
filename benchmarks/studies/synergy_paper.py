"""The simulations of the synergy paper."""

from functools import partial
from pathlib import Path

import numpy as np

import gwasel
from benchmarks.harness import heading, row
from benchmarks.studies.replicates import column, replicate, save
from gwasel.report.style import COLOURS, DARK, panels

MEASURES = {
    "NEG_LOG10_P": "Test",
    "SYNERGY": "Synergy",
    "ADJ_SYNERGY": "Adjusted synergy",
    "IGNAC": "Ignac",
    "HAN": "Han",
    "WATANABE": "Watanabe",
    "SCHNEIDMAN": "Schneidman",
}
SIZES = {50: range(500, 3001, 500), 20: range(200, 2001, 200)}
DEPENDENCES = (0.05, 0.08, 0.1)


def _study(features: int, dependence: float, seeds: range, folder: Path) -> list[dict]:
    """One model for each seed, and ever more of its samples."""
    records = []
    for seed in seeds:
        made = gwasel.simulate(
            design="synergy",
            variants=features,
            samples=SIZES[features][-1],
            dependence=dependence,
            seed=seed,
            threads=1,
        )
        x, y = np.column_stack(made.genotypes.columns[2:]), column(made.pheno, "PHENO1")
        planted = [names.replace("snp", "V") for names in column(made.truth, "VARIANTS")[3:]]
        found = {name: [] for name in MEASURES}
        for n in SIZES[features]:
            pairs = gwasel.synergy_scan(
                x[:n], pheno=y[:n], all_measures=True, background="none", top=features**2, threads=1
            ).interactions
            true = np.isin(column(pairs, "ID1") + "," + column(pairs, "ID2"), planted)
            for name in MEASURES:
                found[name].append(true[np.argsort(-column(pairs, name), kind="stable")[:3]].mean())
        records.append(found)
    return records


def _recovery(features: int, dependence: float, count: int) -> dict[str, np.ndarray]:
    records = replicate(f"synergy-{features}-{dependence}", partial(_study, features, dependence), count)
    shares = {name: 100 * np.mean([record[name] for record in records], axis=0) for name in MEASURES}
    heading(
        f"{features} features, dependence {dependence}, {count} models",
        *map(str, SIZES[features]),
        "R² of N on log(1/error)",
    )
    for name in list(MEASURES)[: 3 if dependence else None]:
        fit = (
            np.corrcoef(SIZES[features], -np.log(np.maximum(1 - shares[name] / 100, 1 / (6 * count))))[0, 1]
            ** 2
        )
        row(
            MEASURES[name],
            *(f"{share:.1f}" for share in shares[name]),
            f"{fit:.2f}" if shares[name][-1] > 50 else "",
        )
    return shares


def synergy_paper() -> None:
    figure, grid = panels(4, 2, 3.2)
    independent = {features: _recovery(features, 0.0, 1000 if features == 50 else 200) for features in SIZES}
    for axes, (features, shares) in zip(grid, independent.items(), strict=False):
        for (name, label), colour in zip(MEASURES.items(), (*COLOURS, DARK), strict=True):
            axes.plot(SIZES[features], shares[name], ".-", color=colour, label=label)
        axes.set(title=f"{features} features", xlabel="Samples", ylabel="Planted pairs in the top three, %")
    grid[0].legend(fontsize=7, ncols=2, loc=(0.3, 0.45))
    by_dependence = {0.0: independent[50]} | {value: _recovery(50, value, 100) for value in DEPENDENCES}
    for (value, shares), colour in zip(by_dependence.items(), COLOURS, strict=False):
        grid[2].plot(SIZES[50], shares["ADJ_SYNERGY"], ".-", color=colour, label=f"Dependence {value}")
        grid[2].plot(SIZES[50], shares["SYNERGY"], ":", color=colour)
    grid[2].set(
        title="Adjusted synergy (solid) and synergy (dotted)",
        xlabel="Samples",
        ylabel="Planted pairs in the top three, %",
    )
    grid[2].legend(fontsize=7)
    for name, colour in zip(list(MEASURES)[:3], COLOURS, strict=False):
        grid[3].plot(
            -np.log(1 - independent[50][name] / 100), SIZES[50], ".-", color=colour, label=MEASURES[name]
        )
    grid[3].set(title="50 features", xlabel="log(1 / error rate)", ylabel="Samples")
    grid[3].legend(fontsize=7)
    save(figure, "recovery")
