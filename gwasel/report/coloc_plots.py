"""A pair of signals: the two traits' locus plots, one above the other, and their tests against each other."""

from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.lines import Line2D

from gwasel.core.arrays import Array
from gwasel.report.locus_plots import LEAD_COLOUR, R2_NAMES, r2_colours, r2_keys
from gwasel.report.style import GREY, WIDTH, Drawing, Plot, label_points, short, values

_HEIGHT = 3.2  # inches, for each pair


def _strengths(near: pa.Table, side: int) -> tuple[Array, str]:
    """An input of Bayes factors has no P."""
    if near[f"NEG_LOG10_P_{side}"].null_count < len(near):
        return values(near, f"NEG_LOG10_P_{side}"), "−log10 P"
    return values(near, f"LOG10_BF_{side}"), "log10 BF"


def _name(pair: dict[str, Any], side: int, inputs: list[str]) -> str:
    number = pair[f"SIGNAL{side}"]
    signal = "a weak signal" if number is None else f"signal {number:.0f}"
    return f"{short(pair[f'TRAIT{side}'] or inputs[side - 1], 28)}, {signal}"


def _scatter(axes: Axes, x: Array, y: Array, r2: Array, lead: Array) -> None:
    order = np.argsort(np.nan_to_num(r2, nan=-1), kind="stable")
    colours = np.where(np.isnan(r2), GREY, r2_colours(np.nan_to_num(r2)))
    axes.scatter(x[order], y[order], 10, colours[order], linewidths=0, rasterized=len(x) > 500)
    axes.scatter(x[lead], y[lead], 36, LEAD_COLOUR, marker="D", linewidths=0.7, edgecolors="black", zorder=4)
    axes.margins(y=0.12)


def _draw(panel: SubFigure, pair: dict[str, Any], near: pa.Table, inputs: list[str]) -> None:
    axes = panel.subplot_mosaic([[1, 0], [2, 0]], width_ratios=[1.9, 1])
    axes[1].sharex(axes[2])
    axes[1].tick_params(labelbottom=False)
    placed = not near["POS"].null_count
    x = values(near, "POS") / 1e6 if placed else np.arange(len(near)) + 1.0
    with_ld = 1 if near["R2_1"].null_count < len(near) else 2
    r2 = values(near, f"R2_{with_ld}")
    has_ld = not np.isnan(r2).all()
    lead_name = pair[f"LEAD{with_ld}"] if has_ld else pair["SHARED_LEAD"]
    lead = np.flatnonzero(np.array(near["ID"].to_pylist()) == lead_name)
    if not len(lead) and has_ld and with_ld == 2:  # it goes by the first input's ID here
        lead = np.flatnonzero(r2 == 1)
        lead = lead[np.argsort(-values(near, "LOG10_BF_2")[lead], kind="stable")[:1]]
    (first, first_unit), (second, second_unit) = _strengths(near, 1), _strengths(near, 2)
    for side, y, unit in ((1, first, first_unit), (2, second, second_unit)):
        _scatter(axes[side], x, y, r2, lead)
        axes[side].set_ylabel(unit)
        axes[side].set_title(_name(pair, side, inputs), loc="left", fontsize=8, pad=3)
    axes[2].set_xlabel(f"Chromosome {near['CHROM'][0]}, Mb" if placed else "Variant")
    axes[2].ticklabel_format(axis="x", useOffset=False)
    labelled = lead[np.isfinite(first[lead])]
    label_points(
        axes[1], x[labelled], first[labelled], [short(lead_name, 26)] * len(labelled), np.empty((0, 2))
    )
    _scatter(axes[0], first, second, r2, lead)
    axes[0].set(xlabel=f"First trait, {first_unit}", ylabel=f"Second trait, {second_unit}")
    verdict = f"No verdict: overlap {pair['OVERLAP']:.2f}"
    if pair["H4"] is not None:
        direction = f", {pair['DIRECTION']} direction" * bool(pair["DIRECTION"] and pair["H4"] >= 0.5)
        verdict = f"H4 {pair['H4']:.2f}, H3 {pair['H3']:.2f}{direction}"
    axes[0].set_title(verdict, loc="left", fontweight="bold", pad=3)


def pairs(tables: dict[str, pa.Table], parameters: dict[str, Any]) -> Plot:
    near, inputs = (
        tables["surroundings"],
        [str(parameters[side]).rpartition("/")[2] for side in ("first", "second")],
    )
    inputs = [
        usual if name == "(in memory)" else name
        for name, usual in zip(inputs, ("First trait", "Second trait"), strict=True)
    ]
    numbers = list(dict.fromkeys(values(near, "PAIR").astype(int).tolist()))
    figure = Drawing((WIDTH, len(numbers) * _HEIGHT + 0.3), layout="constrained")
    for number, panel in zip(numbers, figure.subfigures(len(numbers), squeeze=False).ravel(), strict=True):
        pair = tables["pairs"][number - 1 : number].to_pylist()[0]
        _draw(panel, pair, near.filter(values(near, "PAIR") == number), inputs)
    keys = [*r2_keys(), Line2D([], [], color=GREY, marker="o", linestyle="", markersize=5)]
    names = [*R2_NAMES, "LD unknown"]
    figure.legend(
        keys, names, loc="outside upper center", ncols=7, fontsize=7, handletextpad=0, columnspacing=1
    )
    reading = (
        "The signals that are likeliest to be shared, each with its best partner, at the variants that both"
        " inputs have. Colours are r² with the lead, where an input has LD. With one shared cause the peaks"
        " coincide, and the points on the right rise along one line; with two causes they part into two arms."
        " P is each variant's own test, so a trait's other signals show too."
    )
    return Plot("pairs", "Pairs of signals", reading, figure)
