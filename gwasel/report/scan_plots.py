"""Plots of a `synergy-scan` run."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from matplotlib.axes import Axes

from gwasel.core.arrays import Array
from gwasel.report.style import BLUE, DARK, GREY, ORANGE, Genome, Plot, panels, short, values


def _draw_pairs(axes: Axes, genome: Genome, places: list[Array], strength: Array) -> None:
    """A point for each pair within each set. `places` holds an array for each member."""
    pairs = list(combinations(places, 2))
    x = np.concatenate([first for first, _ in pairs])
    y = np.concatenate([second for _, second in pairs])
    strength = np.tile(strength, len(pairs))
    sizes = 6 + 70 * (strength - strength.min()) / max(np.ptp(strength), 1e-9)
    points = axes.scatter(x, y, sizes, strength, cmap="viridis_r", linewidths=0.3, edgecolors=DARK)
    axes.figure.colorbar(points, ax=axes, label="−log10 P", shrink=0.7)
    end = genome.x.max() * 1.01
    axes.plot([0, end], [0, end], color=GREY, linewidth=0.8)
    if len(genome.edges) < 60:
        for edge in genome.edges:
            axes.plot([0, edge, edge], [edge, edge, end], color="#e4e4e4", linewidth=0.5, zorder=0)
    axes.set(xlim=(0, end), ylim=(0, end), aspect="equal")
    genome.label(axes.yaxis)


def _genome_map(sets: pa.Table, variants: pa.Table, order: int) -> Plot:
    genome, ids = Genome(variants), variants["ID"].combine_chunks()
    sets = sets.take(np.arange(len(sets))[::-1])  # the best are drawn last
    members = [pc.index_in(sets[f"ID{n + 1}"], ids).fill_null(0).to_numpy() for n in range(order)]
    places = [genome.x[rows] for rows in members]
    strength = np.nan_to_num(values(sets, "NEG_LOG10_P"))
    figure, (axes,) = panels(1, 1, 6.8 if order > 1 else 3.2)
    if order == 1:
        axes.plot(places[0], strength, ".", color=BLUE)
        axes.set_ylabel("−log10 P")
        reading = "Each point is one of the best variants, at its place in the genome."
    else:
        _draw_pairs(axes, genome, places, strength)
        reading = (
            "Each point joins two variants of a reported set; darker and larger is stronger. Points on the"
            " diagonal are neighbours, which may only be tagging one untyped variant. A whole row or column"
            " points to one variant with a problem."
        )
    genome.label(axes.xaxis)
    return Plot("map", "The top interactions", reading, figure)


def _draw_risks(axes: Axes, cells: pa.Table) -> None:
    side = round(len(cells) ** 0.5)
    cases = values(cells, "CASES").reshape(side, side)
    sizes = cases + values(cells, "CONTROLS").reshape(side, side)
    risk = np.where(sizes > 0, cases / np.maximum(sizes, 1), np.nan)
    axes.imshow(risk, cmap="cividis", vmin=0, vmax=1)
    for (row, column), size in np.ndenumerate(sizes):
        text = f"{risk[row, column]:.0%}\nof {size:.0f}" if size else "none"
        colour = "white" if size and risk[row, column] < 0.55 else "black"
        axes.text(column, row, text, ha="center", va="center", fontsize=7, color=colour)
    first, _, second = cells["VARIANTS"][0].as_py().partition(",")
    axes.set(xticks=range(side), yticks=range(side), ylabel=short(first), xlabel=short(second))


def _risk_tables(cells: pa.Table) -> Plot:
    clumps = values(cells, "CLUMP")
    count = int(clumps.max())
    figure, grid = panels(count, 4, 2.55)
    figure.subplots_adjust(wspace=0.45, hspace=0.5)
    for number, axes in enumerate(grid, 1):
        _draw_risks(axes, cells.filter(clumps == number))
        axes.set_title(f"Clump {number}")
    reading = (
        f"The share of cases in each genotype combination, for the best pair of the first {count} clumps,"
        " without adjustment. Levels count from the major homozygote. In an interaction the rows differ in"
        " pattern, not only in level. Distrust one that rests on a tiny cell."
    )
    return Plot("risks", "Risk tables", reading, figure)


def _quantiles(sets: pa.Table, manifest: dict[str, Any]) -> Plot:
    drawn = manifest["diagnostics"]["neg_log10_p_quantiles"]
    tests = manifest["results"]["tests"]
    figure, (axes,) = panels(1, 1, 4.0)
    figure.subplots_adjust(left=0.25, right=0.75)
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


def plots(tables: dict[str, pa.Table], manifest: dict[str, Any]) -> Iterator[Plot]:
    sets, order = tables["interactions"], manifest["parameters"]["order"]
    if len(sets):
        yield _genome_map(sets, tables["variants"], order)
        if order == 2:
            yield _risk_tables(tables["cells"])
    yield _quantiles(sets, manifest)
