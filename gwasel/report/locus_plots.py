"""Each locus: association above inclusion, coloured by linkage, over its genes and annotations."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.lines import Line2D

from gwasel.core.arrays import Array
from gwasel.report.style import BLUE, DARK, GREY, WIDTH, Drawing, Genome, Plot, label_points, short, values

_R2_COLOURS = np.array(["#3b4a9c", "#7fc8e8", "#4fae5b", "#f2a33a", "#d7301f"])
LEAD_COLOUR, _SET_MARKERS = "#7b3294", "os^vph"
R2_NAMES = ("r² below 0.2", "0.2", "0.4", "0.6", "0.8 and above", "Lead")
_GENE_ROWS = 3


def r2_colours(r2: Array) -> Array:
    return _R2_COLOURS[np.minimum(r2 * 5, 4).astype(int)]


def r2_keys() -> list[Line2D]:
    """A legend's, for `R2_NAMES`."""
    keys = [Line2D([], [], color=colour, marker="o", linestyle="", markersize=5) for colour in _R2_COLOURS]
    return [*keys, Line2D([], [], color=LEAD_COLOUR, marker="D", linestyle="", markersize=5)]


def _scatter(axes: Axes, x: Array, y: Array, r2: Array, sets: Array, lead: int) -> None:
    colours = r2_colours(r2)
    order = np.argsort(r2, kind="stable")
    axes.scatter(x[order], y[order], 11, colours[order], linewidths=0, rasterized=len(x) > 500)
    for index, number in enumerate(np.unique(sets[sets > 0])):
        inside = sets == number
        marker = _SET_MARKERS[index % len(_SET_MARKERS)]
        axes.scatter(
            x[inside], y[inside], 26, colours[inside], marker=marker, linewidths=0.7, edgecolors="black"
        )
    axes.scatter(x[lead], y[lead], 38, LEAD_COLOUR, marker="D", linewidths=0.7, edgecolors="black", zorder=4)


def _genes(axes: Axes, regions: pa.Table, unit: float, first_row: int) -> int:
    """Draws the likeliest that fit, and returns the rows used."""
    left, right = axes.get_xlim()
    rows: list[list[tuple[float, float]]] = [[] for _ in range(_GENE_ROWS)]
    for gene in sorted(regions.to_pylist(), key=lambda gene: -(gene["PIP"] or 0)):
        start = max(gene["START"] / unit, left)
        end = min(gene["END"] / unit, right)
        name = short(gene["REGION"], 18)
        half = 0.0105 * (len(name) + 1) * (right - left)
        middle = np.clip((start + end) / 2, left + half, right - half)
        low, high = min(start, middle - half), max(end, middle + half)
        free = next((n for n, taken in enumerate(rows) if all(high < a or b < low for a, b in taken)), None)
        if start <= end and free is not None:
            rows[free].append((low, high))
            axes.plot(
                [start, end], [first_row + 1.5 * free + 0.7] * 2, "|-", color=BLUE, linewidth=2, markersize=4
            )
            axes.text(
                middle,
                first_row + 1.5 * free + 0.45,
                name,
                ha="center",
                va="bottom",
                fontsize=6,
                style="italic",
            )
    return int(np.ceil(1.5 * sum(map(bool, rows))))


def _tracks(axes: Axes, x: Array, near: pa.Table, regions: pa.Table | None, unit: float) -> None:
    names = [name for name in near.column_names if name.startswith("ANNOT_")]
    for row, name in enumerate(names):
        marks = values(near, name)
        shade = marks if np.isin(marks, (0, 1)).all() else (marks / 3).clip(0, 1)
        colours = np.column_stack([np.full((len(x), 3), 0.2), shade])[shade > 0]
        axes.vlines(x[shade > 0], row - 0.35, row + 0.35, colours, linewidth=0.8)
    used = len(names) + (0 if regions is None else _genes(axes, regions, unit, len(names)))
    axes.set_yticks(range(len(names)), [short(name[6:], 21) for name in names], fontsize=6)
    axes.set_ylim(max(used, 1) - 0.3, -0.6)
    axes.spines["left"].set_visible(False)
    axes.tick_params(axis="y", length=0)


def _draw(
    panel: SubFigure, locus: dict, near: pa.Table, tables: dict[str, pa.Table], genome: Genome, depth: float
) -> None:
    variants, lead_name = tables["variants"], locus["LEAD"]
    rows, ids = near["ROW"].to_numpy(), near["ID"].to_pylist()
    prefix = "" if lead_name in ids else "GXE_"  # a product is named for its variant and the exposure
    lead = (
        ids.index(lead_name)
        if not prefix
        else max(range(len(ids)), key=lambda j: len(ids[j]) * lead_name.startswith(f"{ids[j]}:"))
    )
    unit = 1e6 if genome.placed else 1
    x = genome.positions[rows] / unit
    r2 = values(near, "R2")
    sets = np.nan_to_num(values(variants, f"{prefix}CS")[rows])
    top, middle, *bottom = panel.subplots(
        2 + (depth > 0), sharex=True, height_ratios=[1.3, 1, depth][: 2 + (depth > 0)]
    )
    owned = tables["credible_sets"].filter(values(tables["credible_sets"], "LOCUS") == locus["LOCUS"])
    sets = sets * np.isin(sets, values(owned, "CS"))
    scores = np.nan_to_num(values(variants, f"{prefix}NEG_LOG10_P")[rows])
    pips = values(variants, f"{prefix}PIP")[rows]
    _scatter(top, x, scores, r2, sets, lead)
    _scatter(middle, x, pips, r2, sets, lead)
    top.set(ylabel="−log10 P", ylim=np.array([-0.03, 1.15]) * max(scores.max(), 1))
    top.set_title(
        f"Locus {locus['LOCUS']:.0f}: PIP {locus['PIP']:.2f}, {locus['SIGNALS']:.1f} signals", loc="left"
    )
    middle.set(
        ylabel="PIP",
        ylim=np.array([-0.04, 1.22]) * min(max(pips.max(), 0.05) * 1.1, 1),
        xlim=middle.get_xlim(),
    )
    middle.set_yticks([tick for tick in middle.get_yticks() if 0 <= tick <= min(middle.get_ylim()[1], 1.001)])
    label_points(middle, x[[lead]], pips[[lead]], [short(lead_name, 26)], np.empty((0, 2)))
    numbers = np.unique(sets[sets > 0])[: len(_SET_MARKERS)]
    keys = [
        Line2D([], [], marker=marker, linestyle="", color="white", mec="black", markersize=5)
        for marker in _SET_MARKERS
    ]
    if len(numbers):
        names = [f"Set {number:.0f}" for number in numbers]
        top.legend(
            keys[: len(names)],
            names,
            fontsize=7,
            loc="lower right",
            bbox_to_anchor=(1.03, 0.96),
            ncols=2,
            handletextpad=0,
            columnspacing=0.4,
        )
    regions = tables.get("regions")
    if regions is not None:
        regions = regions.filter(pc.equal(regions["CHROM"], locus["CHROM"] or "")) if genome.placed else None
    for axes in bottom:
        _tracks(axes, x, near, regions, unit)
    last = [middle, *bottom][-1]
    last.set_xlabel(f"Chromosome {locus['CHROM']}, Mb" if genome.placed else "Predictor")
    last.locator_params(axis="x", nbins=5)
    last.ticklabel_format(axis="x", useOffset=False)


def loci(tables: dict[str, pa.Table], genome: Genome) -> Plot:
    near = tables["surroundings"]
    near = near.append_column("ROW", pc.index_in(near["ID"], tables["variants"]["ID"].combine_chunks()))
    near, numbers = near.filter(near["ROW"].is_valid()), np.unique(values(near, "LOCUS")).astype(int)
    depth = 0.11 * (near.num_columns - 4) + 0.45 * ("regions" in tables and genome.placed)
    columns = min(len(numbers), 2)
    rows = -(-len(numbers) // columns)
    figure = Drawing((WIDTH if columns > 1 else 6, rows * (3.1 + depth) + 0.3), layout="constrained")
    for number, panel in zip(numbers, figure.subfigures(rows, columns, squeeze=False).ravel(), strict=False):
        locus = tables["loci"][number - 1 : number].to_pylist()[0]
        _draw(panel, locus, near.filter(values(near, "LOCUS") == number), tables, genome, depth)
    keys = [*r2_keys(), Line2D([], [], color=GREY, mec=DARK, marker="o", linestyle="")]
    names = [*R2_NAMES, "In a set"]
    figure.legend(
        keys, names, loc="outside upper center", ncols=7, fontsize=7, handletextpad=0, columnspacing=1
    )
    which = "Each locus" if len(numbers) == len(tables["loci"]) else f"The {len(numbers)} strongest loci"
    reading = (
        f"{which}, with each variant's own test above its PIP, coloured by r² with the lead. A credible set's"
        " variants are outlined: one of them is in the model with probability 0.95 or more. Below are the"
        " annotations that matter most, darker where higher, and the span of each region's variants."
    )
    return Plot("loci", "Loci", reading, figure)
