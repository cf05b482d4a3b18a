"""Plots of a `synergy-scan` run."""

from itertools import combinations, compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from matplotlib.axes import Axes
from scipy.special import stdtrit

from gwasel.core.arrays import Array
from gwasel.report.style import BLUE, GREY, ORANGE, RED, Genome, Plot, panels, short, values

_MOST_GRIDS = 6


def _draw_pairs(axes: Axes, genome: Genome, places: list[Array], strength: Array, needed: float) -> None:
    """A point for each pair within each set. `places` holds an array for each member."""
    pairs = list(combinations(places, 2))
    x = np.concatenate([first for first, _ in pairs])
    y = np.concatenate([second for _, second in pairs])
    strength = np.tile(strength, len(pairs))
    weak = strength <= needed
    limits = {"vmin": min(strength.min(), needed), "vmax": max(strength.max(), needed + 0.5)}
    points = axes.scatter(x[weak], y[weak], 7, strength[weak], cmap="viridis_r", linewidths=0, **limits)
    axes.scatter(
        x[~weak], y[~weak], 45, strength[~weak], cmap="viridis_r", linewidths=0.8, edgecolors=RED, **limits
    )
    bar = axes.figure.colorbar(points, ax=axes, label="−log10 P", shrink=0.7)
    bar.ax.axhline(needed, color=RED, linewidth=2)
    bar.ax.text(
        -0.3,
        needed,
        "Significant",
        color=RED,
        ha="right",
        va="center",
        fontsize=7,
        transform=bar.ax.get_yaxis_transform(),
        in_layout=False,
    )
    end = genome.x.max() * 1.01
    axes.plot([0, end], [0, end], color=GREY, linewidth=0.8)
    if len(genome.edges) < 60:
        for edge in genome.edges:
            axes.plot([0, edge, edge], [edge, edge, end], color="#e4e4e4", linewidth=0.5, zorder=0)
    axes.set(xlim=(0, end), ylim=(0, end), aspect="equal")
    genome.label(axes.yaxis)


def genome_map(sets: pa.Table, variants: pa.Table, manifest: dict[str, Any]) -> Plot:
    order = manifest["parameters"]["order"]
    needed = np.log10(manifest["results"]["tests"] / 0.05)
    genome, ids = Genome(variants), variants["ID"].combine_chunks()
    sets = sets.take(np.arange(len(sets))[::-1])  # the best are drawn last
    members = [pc.index_in(sets[f"ID{n + 1}"], ids).fill_null(0).to_numpy() for n in range(order)]
    places = [genome.x[rows] for rows in members]
    strength = np.nan_to_num(values(sets, "NEG_LOG10_P"))
    figure, (axes,) = panels(1, 1, *((6.0, 7.2) if order > 1 else (3.2, None)))
    if order == 1:
        axes.plot(places[0], strength, ".", color=BLUE)
        axes.axhline(needed, color=RED, linewidth=0.7, linestyle="--")
        axes.set_ylabel("−log10 P")
        reading = "The best variants, along the genome. The line is Bonferroni's 0.05."
    else:
        _draw_pairs(axes, genome, places, strength, needed)
        reading = (
            "Each point joins two variants of a reported set; darker is stronger, and those ringed in red"
            " pass Bonferroni's 0.05. Points on the diagonal are neighbours, which may only be tagging one"
            " untyped variant (see CAVEAT). A whole row or column points to one variant with a problem."
        )
    genome.label(axes.xaxis)
    return Plot("map", "The top interactions", reading, figure)


def _estimates(cells: pa.Table) -> tuple[Array, list[str]]:
    """Each cell's share of cases, with Wilson's interval; or its mean."""
    with np.errstate(divide="ignore", invalid="ignore"):
        if "MEAN" in cells.column_names:
            sizes, means = values(cells, "N"), values(cells, "MEAN")
            margins = stdtrit(sizes - 1, 0.975) * values(cells, "SD") / sizes**0.5
            spread = np.nanmax(values(cells, "SD"), initial=1e-9)
            digits = int(np.clip(2 - np.floor(np.log10(spread)), 0, 6))
            lines = [
                f"{mean:.{digits}f}\n" + f"± {margin:.{digits}f}\n" * bool(n > 1) + f"n = {n:,.0f}"
                for mean, margin, n in zip(means, margins, sizes, strict=True)
            ]
        else:
            cases = values(cells, "CASES")
            sizes = cases + values(cells, "CONTROLS")
            means, middles = cases / sizes, (cases + 1.92) / (sizes + 3.84)
            margins = 1.96 * np.sqrt(cases * (1 - means) + 0.96) / (sizes + 3.84)
            figures = zip(means, np.abs(middles - margins), middles + margins, cases, sizes, strict=True)
            lines = [
                f"{risk:.0%}\n{100 * low:.0f}–{high:.0%}\n{k:,.0f}/{n:,.0f}"
                for risk, low, high, k, n in figures
            ]
    return means, [line if size else "none" for line, size in zip(lines, sizes, strict=True)]


def _draw_grid(axes: Axes, cells: pa.Table, exposure: str | None) -> None:
    levels = cells["GENOTYPES" if "GENOTYPES" in cells.column_names else "LEVELS"].to_pylist()
    exists = ["," in (each or "") for each in levels]  # an exposure may lack a third level
    cells = cells.filter(pa.array(exists))
    levels = [each.rsplit(",", 1) for each in compress(levels, exists)]
    rows, columns = (list(dict.fromkeys(names)) for names in zip(*levels, strict=True))
    means, lines = _estimates(cells)
    is_firm = values(cells, "N") >= 5 if "N" in cells.column_names else np.zeros(0, bool)
    low, high = (means[is_firm].min(), means[is_firm].max() + 1e-9) if is_firm.any() else (0, 1)
    axes.imshow(means.reshape(len(rows), -1), cmap="cividis", vmin=low, vmax=high)
    for (row, column), mean, line in zip(np.ndindex(len(rows), len(columns)), means, lines, strict=True):
        colour = "white" if mean < low + 0.55 * (high - low) else "black"
        axes.text(column, row, line, ha="center", va="center", fontsize=7, color=colour)
    first, _, second = cells["VARIANTS"][0].as_py().partition(",")
    axes.set(
        ylabel=short(exposure or first),
        xlabel=short(first if exposure else second),
        title=f"Clump {values(cells, 'CLUMP')[0]:.0f}",
    )
    axes.set_xticks(range(len(columns)), [short(name, 9) for name in columns])
    axes.set_yticks(range(len(rows)), [short(name, 9) for name in rows])


def grids(cells: pa.Table, exposure: str | None) -> Plot:
    clumps = np.unique(values(cells, "CLUMP"))[:_MOST_GRIDS]
    figure, grid = panels(len(clumps), min(len(clumps), 3), 2.9, 3.0)
    for number, axes in zip(clumps, grid, strict=True):
        _draw_grid(axes, cells.filter(values(cells, "CLUMP") == number), exposure)
    what = "mean outcome" if "MEAN" in cells.column_names else "share of cases"
    reading = (
        f"The {what} in each combination, with its 95% interval and its counts, for the"
        " leading sets of the table above, without adjustment. In an interaction the rows differ in"
        " pattern, not only in level. Distrust one that rests on a tiny cell."
    )
    return Plot("risks", "Outcome by genotype", reading, figure)


def quantiles(sets: pa.Table, manifest: dict[str, Any]) -> Plot:
    drawn = manifest["diagnostics"]["neg_log10_p_quantiles"]
    tests = manifest["results"]["tests"]
    figure, (axes,) = panels(1, 1, 3.8, 4.2)
    axes.plot(drawn["expected"], drawn["observed"], ".", color=BLUE, label="A random draw of sets")
    reach = max(drawn["expected"], default=1)
    if manifest["parameters"]["rank_by"] == "test" and len(sets):
        expected = -np.log10((np.arange(len(sets)) + 0.5) / tests)
        axes.plot(expected, values(sets, "NEG_LOG10_P"), ".", color=ORANGE, label="The reported sets")
        reach = max(reach, expected[0])
    axes.plot([0, reach], [0, reach], color=GREY, linewidth=0.8, zorder=0)
    axes.set(xlabel="Expected −log10 P", ylabel="Observed −log10 P")
    axes.legend()
    reading = (
        "Without interactions the points follow the line, and real ones lift only the far right. If the"
        " blue points rise above it, the test is inflated: add principal components as covariates. Below"
        " it, sparse cells have made the test cautious."
    )
    return Plot("qq", "Calibration", reading, figure)
