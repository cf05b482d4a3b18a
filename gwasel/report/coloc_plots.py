"""A pair of signals: the two traits' locus plots, one above the other, and their tests against each other."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure, SubFigure

from gwasel.core.arrays import Array
from gwasel.report.gene_track import ROW_INCHES, GeneTrack
from gwasel.report.locus_plots import (
    GENE_ROWS,
    GENE_ROWS_ALONE,
    PAPER_WIDTH,
    label_positions,
    padded,
    r2_legend,
    scatter,
)
from gwasel.report.run import Run
from gwasel.report.style import WIDTH, Drawing, Plot, label_points, short, values

_TRAIT_INCHES = 1.15
_ENDINGS = re.compile(r"(?<=.)(\.(bmu|ibmu|qtl)(\..*)?|(\.(tsv|csv|txt|parquet|vcf|b?gz|zst))+)$")
_READING = (
    " Colours are r² with the lead, where an input has LD. With one shared cause the peaks coincide, and the"
    " points on the right rise along one line; with two causes they part into two arms. P is each variant's"
    " own test, so a trait's other signals show too."
)


def _strengths(near: pa.Table, side: int) -> tuple[Array, str]:
    """An input of Bayes factors has no P."""
    if near[f"NEG_LOG10_P_{side}"].null_count < len(near):
        return values(near, f"NEG_LOG10_P_{side}"), "−log10 P"
    return values(near, f"LOG10_BF_{side}"), "log10 BF"


def _trait(run: Run, pair: dict[str, Any], side: int) -> tuple[str, str | None]:
    """What to call it, and the gene that it is."""
    which, trait, parameters = ("first", "second")[side - 1], pair[f"TRAIT{side}"], run.manifest["parameters"]
    given = parameters.get(f"{which}_name")
    if trait:
        gene = next((gene["GENE"] for gene in run.genes_called(trait)), trait)
        return f"{gene} ({given})" if given else gene, gene
    source = _ENDINGS.sub("", str(parameters[which]).rpartition("/")[2])
    return given or (f"{which.title()} trait" if source == "(in memory)" else source), None


def _variant(near: pa.Table, row: int) -> str:
    """By its rsID, if that is known."""
    (variant,) = near[row : row + 1].to_pylist()
    return short(variant.get("RSID") or variant["ID"], 26)


def _lead(pair: dict[str, Any], near: pa.Table) -> tuple[int | None, Array]:
    """Its row, and r² with it."""
    with_ld = 1 if near["R2_1"].null_count < len(near) else 2
    r2 = values(near, f"R2_{with_ld}")
    has_ld = not np.isnan(r2).all()
    name = pair[f"LEAD{with_ld}"] if has_ld else pair["SHARED_LEAD"]
    rows = np.flatnonzero(np.array(near["ID"].to_pylist()) == name)
    if not len(rows) and has_ld and with_ld == 2:  # it goes by the first input's ID here
        rows = np.flatnonzero(r2 == 1)
        rows = rows[np.argsort(-values(near, "LOG10_BF_2")[rows], kind="stable")]
    return int(rows[0]) if len(rows) else None, r2


def _verdict(pair: dict[str, Any]) -> str:
    if pair["H4"] is None:
        return f"No verdict: overlap {pair['OVERLAP']:.2f}"
    direction = f", {pair['DIRECTION']} direction" * bool(pair["DIRECTION"] and pair["H4"] >= 0.5)
    return f"H4 {pair['H4']:.2f}, H3 {pair['H3']:.2f}{direction}"


class _Panel:
    """One row of pairs.tsv, laid out for a width in inches."""

    def __init__(self, run: Run, row: int, near: pa.Table, width: float, gene_rows: int) -> None:
        self._near, self._pair = near, run.tables["pairs"][row : row + 1].to_pylist()[0]
        self._chromosome = None if near["POS"].null_count else near["CHROM"][0].as_py()
        self._x = x = values(near, "POS") / 1e6 if self._chromosome else np.arange(len(near)) + 1.0
        self._lead, self.r2 = _lead(self._pair, near)
        genes = run.genes_on(self._chromosome) if self._chromosome else None
        centre = x.mean() if self._lead is None else x[self._lead]
        self._names, marked = zip(*(_trait(run, self._pair, side) for side in (1, 2)), strict=True)
        self._genes = GeneTrack(genes, padded(x), centre, 0.62 * width - 0.6, gene_rows, marked)
        self._heights = [_TRAIT_INCHES] * 2 + [ROW_INCHES * self._genes.n_rows] * bool(self._genes.n_rows)
        self.height = sum(self._heights) + 0.9

    def draw(self, panel: Figure | SubFigure, is_lettered: bool = False) -> None:
        x, near, lead, rows = self._x, self._near, self._lead, len(self._heights)
        grid = panel.add_gridspec(rows, 2, width_ratios=[1.8, 1], wspace=0.05, height_ratios=self._heights)
        stack = [panel.add_subplot(grid[row, 0], xlim=padded(x)) for row in range(rows)]
        (first, first_unit), (second, second_unit) = sides = _strengths(near, 1), _strengths(near, 2)
        for side, (y, unit) in enumerate(sides, 1):
            scatter(axes := stack[side - 1], x, y, self.r2, lead)
            axes.margins(y=0.12)
            axes.set_ylim(top=axes.get_ylim()[1] + 0.12 * np.ptp(axes.get_ylim()))  # room for the lead's name
            axes.set_ylabel(unit)
            number = self._pair[f"SIGNAL{side}"]
            signal = "a weak signal" if number is None else f"signal {number:.0f}"
            axes.set_title(f"{short(self._names[side - 1], 32)}, {signal}", loc="left", fontsize=8, pad=3)
        if rows > 2:
            self._genes.draw(stack[2])
        for axes in stack:
            label_positions(axes, self._chromosome)
        for axes in stack[:-1]:
            axes.set_xlabel("")
            axes.tick_params(labelbottom=False)
        if lead is not None and np.isfinite(first[lead]):
            others = np.column_stack([x, np.nan_to_num(first)])
            label_points(stack[0], x[[lead]], first[[lead]], [_variant(near, lead)], others, insist=True)
        scatter(both := panel.add_subplot(grid[:, 1], box_aspect=1, anchor="N"), first, second, self.r2, lead)
        first_name, second_name = (short(name, 24) for name in self._names)
        both.set(xlabel=f"{first_name}, {first_unit}", ylabel=f"{second_name}, {second_unit}")
        both.set_title(_verdict(self._pair), loc="right", fontsize=8, fontweight="bold", pad=3)
        for letter, axes in zip("abc" * is_lettered, (*stack[:2], both), strict=False):
            axes.annotate(letter, (0, 1), (-30, 3), "axes fraction", "offset points", size=10, weight="bold")


def _kept(run: Run, row: int) -> pa.Table:
    return run.tables["surroundings"].filter(values(run.tables["surroundings"], "PAIR") == row + 1)


def pairs(run: Run) -> Plot:
    rows = dict.fromkeys((values(run.tables["surroundings"], "PAIR").astype(int) - 1).tolist())
    panels = [_Panel(run, row, _kept(run, row), WIDTH, GENE_ROWS) for row in rows]
    heights = [panel.height for panel in panels]
    figure = Drawing((WIDTH, sum(heights) + 0.3), layout="constrained")
    rooms = figure.subfigures(len(panels), squeeze=False, height_ratios=heights).ravel()
    for panel, room in zip(panels, rooms, strict=True):
        panel.draw(room)
    r2_legend(figure, True)
    which = (
        "The signals that are likeliest to be shared, each with its best partner, at their common variants."
    )
    return Plot("pairs", "Pairs of signals", which + _READING, figure)


def alone(run: Run, row: int, name: str) -> Plot | None:
    """None if the two signals have no variant in common."""
    assert run.around_pair
    if not len(near := _kept(run, row) or run.around_pair(row)):
        return None
    panel = _Panel(run, row, near, PAPER_WIDTH, GENE_ROWS_ALONE)
    figure = Drawing((PAPER_WIDTH, panel.height + 0.3), layout="constrained")
    panel.draw(figure, is_lettered=True)
    r2_legend(figure, bool(np.isnan(panel.r2).any()))
    return Plot("locus", f"Locus {name}", "The pair that is likeliest to be shared there." + _READING, figure)
