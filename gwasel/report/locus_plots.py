"""A locus: association above inclusion, coloured by LD, over its annotations and genes."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D

from gwasel.core.arrays import Array
from gwasel.report.gene_track import ROW_INCHES, GeneTrack
from gwasel.report.loci import Locus, strongest
from gwasel.report.run import Run
from gwasel.report.style import GREY, WIDTH, Drawing, Genome, Plot, label_points, short

PAPER_WIDTH = 7.0  # inches: a journal's two columns
GENE_ROWS, GENE_ROWS_ALONE = 3, 7

_R2_COLOURS = np.array(["#3b4a9c", "#7fc8e8", "#4fae5b", "#f2a33a", "#d7301f"])
_R2_NAMES = ("r² below 0.2", "0.2", "0.4", "0.6", "0.8 and above")
_LEAD_COLOUR, _SET_MARKERS = "#7b3294", "os^vph"
_MARK_INCHES = 0.11


def _key(colour: str, marker: str = "o", edge: str | None = None) -> Line2D:
    return Line2D([], [], color=colour, marker=marker, mec=edge or colour, linestyle="", markersize=5)


def r2_legend(figure: Figure, has_unknown: bool) -> None:
    keys = dict(zip(_R2_NAMES, map(_key, _R2_COLOURS), strict=True)) | {"Lead": _key(_LEAD_COLOUR, "D")}
    keys |= {"LD unknown": _key(GREY)} if has_unknown else {}
    figure.legend(
        keys.values(), keys, loc="outside upper center", ncols=7, fontsize=7, handletextpad=0, columnspacing=1
    )


def scatter(axes: Axes, x: Array, y: Array, r2: Array, lead: int | None, sets: Array | None = None) -> None:
    """Coloured by r² with the lead. Each set's variants are outlined, in a shape of its own."""
    colours = np.where(np.isnan(r2), GREY, _R2_COLOURS[np.minimum(np.nan_to_num(r2) * 5, 4).astype(int)])
    order = np.argsort(np.nan_to_num(r2, nan=-1), kind="stable")
    axes.scatter(x[order], y[order], 11, colours[order], linewidths=0, rasterized=len(x) > 5000)
    outline = {"linewidths": 0.7, "edgecolors": "black"}
    for index, number in enumerate(() if sets is None else np.unique(sets[sets > 0])):
        inside, marker = sets == number, _SET_MARKERS[index % len(_SET_MARKERS)]
        axes.scatter(x[inside], y[inside], 26, colours[inside], marker=marker, **outline)
    if lead is not None:
        axes.scatter(x[lead], y[lead], 38, _LEAD_COLOUR, marker="D", zorder=4, **outline)


def padded(x: Array) -> tuple[float, float]:
    margin = 0.02 * np.ptp(x) or 0.01
    return x.min() - margin, x.max() + margin


def label_positions(axes: Axes, chromosome: str | None) -> None:
    axes.set_xlabel(f"Chromosome {short(chromosome)}, Mb" if chromosome else "Predictor")
    axes.locator_params(axis="x", nbins=6)
    axes.ticklabel_format(axis="x", useOffset=False)


def _draw_marks(axes: Axes, x: Array, marks: dict[str, Array]) -> None:
    for row, own in enumerate(marks.values()):
        shade = own if np.isin(own, (0, 1)).all() else (own / 3).clip(0, 1)
        colours = np.column_stack([np.full((len(x), 3), 0.2), shade])[shade > 0]
        axes.vlines(x[shade > 0], row - 0.35, row + 0.35, colours, linewidth=0.8)
    axes.set_yticks(range(len(marks)), [short(name, 21) for name in marks], fontsize=6)
    axes.set_ylim(len(marks) - 0.3, -0.6)
    axes.spines["left"].set_visible(False)
    axes.tick_params(axis="y", length=0)


class _Panel:
    """One locus, laid out for a width in inches."""

    def __init__(self, run: Run, locus: Locus, width: float, tall: float, gene_rows: int) -> None:
        unit = 1e6 if locus.chromosome else 1
        self._locus, self._x = locus, locus.positions / unit
        self._limits = (locus.limits[0] / unit, locus.limits[1] / unit) if locus.limits else padded(self._x)
        centre = self._x[locus.scores.argmax() if locus.lead is None else locus.lead]
        genes = run.genes_on(locus.chromosome) if locus.chromosome else None
        self._genes = GeneTrack(genes, self._limits, centre, width - 0.9, gene_rows)
        self._heights = {"tests": 1.3 * tall, "pips": 0.9 * tall}
        self._heights |= {"marks": _MARK_INCHES * len(locus.marks)} if locus.marks else {}
        self._heights |= {"genes": ROW_INCHES * self._genes.n_rows} if self._genes.n_rows else {}
        self.height = sum(self._heights.values()) + 0.5 + 0.12 * len(self._heights)

    def draw(self, panel: Figure | SubFigure) -> None:
        locus, x, heights = self._locus, self._x, self._heights
        grid = panel.subplots(len(heights), sharex=True, height_ratios=list(heights.values()))
        axes = dict(zip(heights, grid, strict=True))
        top, middle = axes["tests"], axes["pips"]
        scatter(top, x, locus.scores, locus.r2, locus.lead, locus.sets)
        scatter(middle, x, locus.pips, locus.r2, locus.lead, locus.sets)
        top.set(
            ylabel="−log10 P", ylim=np.array([-0.03, 1.15]) * max(locus.scores.max(), 1), xlim=self._limits
        )
        top.set_title(locus.title, loc="left")
        highest = min(max(locus.pips.max(), 0.05) * 1.1, 1)
        middle.set(ylabel="PIP", ylim=(-0.05 * highest, 1.22 * highest))
        middle.set_yticks([tick for tick in middle.get_yticks() if 0 <= tick <= min(1.22 * highest, 1.001)])
        rows, others = list(locus.labels), np.column_stack([x, locus.pips])[locus.pips > 0.05 * highest]
        label_points(middle, x[rows], locus.pips[rows], list(locus.labels.values()), others, insist=True)
        if len(numbers := np.unique(locus.sets[locus.sets > 0])[: len(_SET_MARKERS)]):
            keys = [_key("white", marker, "black") for marker in _SET_MARKERS[: len(numbers)]]
            place = {"loc": "lower right", "bbox_to_anchor": (1.02, 0.96), "ncols": 2, "borderaxespad": 0.2}
            names = [f"Set {number:.0f}" for number in numbers]
            top.legend(keys, names, fontsize=7, handletextpad=0, columnspacing=0.4, **place)
        if "marks" in axes:
            _draw_marks(axes["marks"], x, locus.marks)
        if "genes" in axes:
            self._genes.draw(axes["genes"])
        label_positions(grid[-1], locus.chromosome)


_READING = (
    " Each variant's own test is above its PIP, coloured by r² with the lead. A credible set's variants are"
    " outlined: one of them is in the model with probability 0.95 or more."
)


def loci(run: Run, genome: Genome) -> Plot:
    found = list(strongest(run, genome))
    columns = min(len(found), 2)
    rows, width = -(-len(found) // columns), WIDTH if columns > 1 else 6
    panels = [_Panel(run, locus, width / columns - 0.3, 1, GENE_ROWS) for locus in found]
    figure = Drawing((width, rows * max(panel.height for panel in panels) + 0.3), layout="constrained")
    for panel, room in zip(panels, figure.subfigures(rows, columns, squeeze=False).ravel(), strict=False):
        panel.draw(room)
    r2_legend(figure, False)
    which = "Every locus." if len(found) == len(run.tables["loci"]) else f"The {len(found)} strongest loci."
    below = " Below are any genes, and the annotations that matter most, darker where higher."
    return Plot("loci", "Loci", which + _READING + below, figure)


def alone(run: Run, locus: Locus, name: str) -> Plot:
    panel = _Panel(run, locus, PAPER_WIDTH, 1.45, GENE_ROWS_ALONE)
    figure = Drawing((PAPER_WIDTH, panel.height + 0.3), layout="constrained")
    panel.draw(figure)
    r2_legend(figure, bool(np.isnan(locus.r2).any()))
    return Plot("locus", f"Locus {name}", _READING.strip(), figure)
