"""Several studies: each locus in each, and each signal's effects side by side."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.lines import Line2D

from gwasel.core.arrays import Array
from gwasel.report.locus_plots import label_positions, r2_legend, scatter
from gwasel.report.style import COLOURS, DARK, GREY, WIDTH, Drawing, Genome, Plot, panels, short, values

_MOST_LOCI, _MOST_SIGNALS = 12, 24


def _strongest(scores: Array, count: int) -> Array:
    return np.sort(np.argsort(-np.nan_to_num(scores), kind="stable")[:count])


def _points(axes: Axes, x: Array, y: Array, r2: Array, is_lead: Array, label: str) -> None:
    scatter(axes, x, y, r2, int(is_lead.argmax()) if is_lead.any() else None)
    axes.set_ylim(np.array([-0.05, 1.2]) * max(y.max(initial=0), 1))
    axes.set_ylabel(label, fontsize=7)
    axes.tick_params(labelsize=7)


def _stack(
    panel: SubFigure, locus: dict, near: pa.Table, names: list[str], variants: pa.Table, genome: Genome
) -> None:
    rows, r2, scores = (values(near, name) for name in ("ROW", "R2", "NEG_LOG10_P"))
    x, is_lead = genome.positions[rows] / (1e6 if genome.placed else 1), values(near, "ID") == locus["LEAD"]
    *above, last = panel.subplots(len(names) + 1, sharex=True)
    for axes, name in zip(above, names, strict=True):
        own = values(near, "STUDY") == name
        _points(axes, x[own], scores[own], r2[own], is_lead[own], f"{short(name, 12)}\n−log10 P")
    order = np.argsort(-np.nan_to_num(r2), kind="stable")
    once = order[np.unique(rows[order], return_index=True)[1]]
    _points(last, x[once], values(variants, "PIP")[rows[once]], r2[once], is_lead[once], "Jointly\nPIP")
    for axes in (*above, last) if is_lead.any() else ():
        axes.axvline(x[is_lead][0], color=GREY, linewidth=0.5, zorder=0)
    above[0].set_title(f"Locus {locus['LOCUS']:.0f}: {short(locus['LEAD'], 24)}", loc="left")
    label_positions(last, locus["CHROM"] if genome.placed else None)
    last.locator_params(axis="x", nbins=4)
    panel.align_ylabels()


def loci(tables: dict[str, pa.Table], genome: Genome) -> Plot:
    near, variants = tables["study_loci"], tables["variants"]
    near = near.append_column("ROW", pc.index_in(near["ID"], variants["ID"].combine_chunks()))
    near, names = near.filter(near["ROW"].is_valid()), near["STUDY"].unique().to_pylist()
    owners = values(near, "LOCUS")
    numbers = np.unique(owners).astype(int)
    peaks = np.array([values(near, "NEG_LOG10_P")[owners == number].max() for number in numbers])
    numbers = numbers[_strongest(peaks, _MOST_LOCI)]
    columns = min(len(numbers), 3)
    rows = -(-len(numbers) // columns)
    figure = Drawing(
        (WIDTH if columns > 1 else 6, rows * (0.9 * len(names) + 1.6) + 0.3), layout="constrained"
    )
    for number, panel in zip(numbers, figure.subfigures(rows, columns, squeeze=False).ravel(), strict=False):
        locus = tables["loci"][number - 1 : number].to_pylist()[0]
        _stack(panel, locus, near.filter(owners == number), names, variants, genome)
    r2_legend(figure, near["R2"].null_count > 0)
    which = "Each locus" if len(numbers) == len(tables["loci"]) else f"The {len(numbers)} strongest loci"
    reading = (
        f"{which} in each study, coloured by r² with the lead in that study's own LD, and grey if the lead"
        " does not vary there. Below are the joint PIPs, coloured by the highest of those r². A proxy of the"
        " lead loses its PIP where one study's LD tells them apart."
    )
    return Plot("study_loci", "Loci in each study", reading, figure)


def forest(tables: dict[str, pa.Table]) -> Plot:
    studies, signals = tables["studies"], tables["signals"]
    signals = signals.filter(np.isin(values(signals, "SIGNAL"), values(studies, "SIGNAL")))
    total, scores = len(signals), values(signals, "NEG_LOG10_P") + 1e6 * (values(signals, "PIP") > 0.5)
    signals = signals.take(_strongest(scores, _MOST_SIGNALS))
    names = studies["STUDY"].unique().to_pylist()
    figure, grid = panels(
        len(signals), min(len(signals), 4), 0.24 * len(names) + 0.9, WIDTH / 4 + 2 * (total == 1)
    )
    rows, colours = np.arange(len(names)), np.resize(COLOURS, len(names))
    for axes, signal in zip(grid, signals.to_pylist(), strict=True):
        own = studies.filter(values(studies, "SIGNAL") == signal["SIGNAL"])
        joint, half = values(own, "JOINT_BETA"), 1.96 * values(own, "JOINT_SE")
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.hlines(rows - 0.12, joint - half, joint + half, colours)
        axes.scatter(joint, rows - 0.12, 18, colours, marker="s")
        axes.scatter(values(own, "BETA"), rows + 0.2, 12, "white", edgecolors=DARK, linewidths=0.7)
        axes.set_yticks(rows, [short(name, 12) for name in names])
        axes.set_ylim(len(names) - 0.4, -0.6)
        axes.tick_params(labelsize=7)
        axes.locator_params(axis="x", nbins=4)
        title = f"{signal['SIGNAL']:.0f}: {short(signal['LEAD'], 20)} {short(signal['A1'] or '', 4)}"
        axes.set_title(title, loc="left", fontsize=8)
    keys = [
        Line2D([], [], color=DARK, marker="s", markersize=4),
        Line2D([], [], color="white", mec=DARK, marker="o", linestyle="", markersize=4),
    ]
    figure.legend(keys, ["Given the other signals", "Alone"], loc="outside upper center", ncols=2, fontsize=7)
    figure.supxlabel("Effect of the allele", fontsize=9)
    which = (
        "each signal's lead"
        if total == len(signals)
        else f"the leads of the {len(signals)} strongest signals"
    )
    reading = (
        f"The effect of {which} in each study, in common units, with its 95% interval. A study that lacks the"
        " lead's result has no circle, and its square comes from the variants in LD with the lead."
    )
    return Plot("studies", "Effects in each study", reading, figure)
