"""Plots of a `synergy-scan` run."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasel.report.style import BLUE, DARK, GREY, ORANGE, Genome, Plot, panels, short, values


def _genome_map(sets: pa.Table, variants: pa.Table, order: int) -> Plot:
    genome, sets = (Genome(variants), sets.take(np.arange(len(sets))[::-1]))  # the best are drawn last
    rows = [
        pc.index_in(sets[f"ID{n + 1}"], variants["ID"].combine_chunks()).fill_null(0).to_numpy()
        for n in range(order)
    ]
    strength = np.nan_to_num(values(sets, "NEG_LOG10_P"))
    figure, (axes,) = panels(1, 1, 6.8 if order > 1 else 3.2)
    if order == 1:
        axes.plot(genome.x[rows[0]], strength, ".", color=BLUE)
        axes.set_ylabel("−log10 P")
        reading = "Each point is one of the best variants, at its place in the genome."
    else:
        x, y = (
            np.concatenate(
                [genome.x[rows[pair[side]]] for pair in zip(*np.triu_indices(order, 1), strict=True)]
            )
            for side in (0, 1)
        )
        strength = np.tile(strength, len(x) // len(strength))
        sizes = 6 + 70 * (strength - strength.min()) / max(np.ptp(strength), 1e-9)
        points = axes.scatter(x, y, sizes, strength, cmap="viridis_r", linewidths=0.3, edgecolors=DARK)
        figure.colorbar(points, ax=axes, label="−log10 P", shrink=0.7)
        ends = (0, genome.x.max() * 1.01)
        axes.plot(ends, ends, color=GREY, linewidth=0.8)
        for edge in genome.edges if len(genome.edges) < 60 else ():
            axes.plot([0, edge, edge], [edge, edge, ends[1]], color="#e4e4e4", linewidth=0.5, zorder=0)
        axes.set(xlim=ends, ylim=ends, aspect="equal")
        genome.label(axes.yaxis)
        reading = (
            "Each point joins two variants of a reported set; darker and larger is stronger. Points on the"
            " diagonal are neighbours, which may only be tagging one untyped variant. A whole row or column"
            " points to one variant with a problem."
        )
    genome.label(axes.xaxis)
    return Plot("map", "The top interactions", reading, figure)


def _risk_tables(cells: pa.Table) -> Plot:
    clumps = values(cells, "CLUMP")
    figure, grid = panels(count := int(clumps.max()), 4, 2.55)
    figure.subplots_adjust(wspace=0.45, hspace=0.5)
    for number, axes in enumerate(grid, 1):
        table = cells.filter(clumps == number)
        side = round(len(table) ** 0.5)
        cases, controls = (values(table, name).reshape(side, side) for name in ("CASES", "CONTROLS"))
        sizes = cases + controls
        risk = np.where(sizes > 0, cases / np.maximum(sizes, 1), np.nan)
        axes.imshow(risk, cmap="cividis", vmin=0, vmax=1)
        for (row, column), size in np.ndenumerate(sizes):
            text = f"{risk[row, column]:.0%}\nof {size:.0f}" if size else "none"
            axes.text(
                column,
                row,
                text,
                ha="center",
                va="center",
                fontsize=7,
                color="white" if size and risk[row, column] < 0.55 else "black",
            )
        first, _, second = table["VARIANTS"][0].as_py().partition(",")
        axes.set(xticks=range(side), yticks=range(side), title=f"Clump {number}")
        axes.set(ylabel=short([first])[0], xlabel=short([second])[0])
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
