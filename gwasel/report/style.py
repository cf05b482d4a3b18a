"""How every plot looks, and the genome axis that several share."""

from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gwasel.core.arrays import Array

# Okabe and Ito's colours, which the common kinds of colour blindness can tell apart.
BLUE, ORANGE, GREEN, RED, SKY, PURPLE = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7")
COLOURS = (BLUE, ORANGE, GREEN, PURPLE, SKY, RED)
GREY, DARK = "#9a9a9a", "#555555"

SETTINGS: dict[Any, Any] = {
    "font.size": 9, "axes.titlesize": 9, "axes.spines.top": False, "axes.spines.right": False,
    "legend.frameon": False, "pdf.fonttype": 42,
    "axes.titley": 1.0,  # searching for room above each axes took a tenth of a report's time
    "text.parse_math": False,  # an ID with dollar signs is no formula
}  # fmt: skip

WIDTH = 9.0
_SHIFTS = ((7, 7), (-7, 7), (7, -7), (-7, -7), (7, 18), (-7, 18))  # of a name from its point


class Plot(NamedTuple):
    name: str
    title: str
    reading: str
    figure: Figure


class Drawing(Figure):
    """A notebook shows it without pyplot."""

    def _repr_png_(self) -> bytes:
        self.savefig(png := BytesIO(), format="png", dpi=110)
        return png.getvalue()


def panels(count: int, columns: int, height: float, width: float | None = None) -> tuple[Figure, list[Axes]]:
    """A figure with `count` axes, each of so many inches. By default they fill the page's width."""
    rows = -(-count // columns)
    figure = Drawing((width * columns if width else WIDTH, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def label_points(
    axes: Axes, x: Array, y: Array, names: list[str], others: Array, insist: bool = False
) -> None:
    """Each name is tied to its point by a line, in the nearest free place. With none, it is left out.

    `others` are all the points, as [point, x or y]. With `insist`, a name covers some before it is left out.
    """
    left, right = axes.get_xlim()
    low, high = axes.get_ylim()
    width, height = axes.bbox.size * 72 / axes.figure.dpi
    points, others = (
        (some - (left, low)) / (right - left, high - low) * (width, height)
        for some in (np.column_stack([x, y]), others)
    )
    taken = np.hstack([others - 1, others + 1])
    for name, (u, v), point in zip(names, points, zip(x, y, strict=True), strict=True):
        length, shifts = 4.6 * len(name), np.array(_SHIFTS)
        starts, middles = u + shifts[:, 0] - length * (shifts[:, 0] < 0), v + shifts[:, 1]
        boxes = np.column_stack([starts, middles - 4, starts + length, middles + 4])
        covers = ~((boxes[:, None, 2:] < taken[:, :2]) | (taken[:, 2:] < boxes[:, None, :2])).any(axis=2)
        is_free = ~covers[:, len(others) * insist :].any(axis=1)
        is_free &= (boxes[:, :2] > 0).all(axis=1) & (boxes[:, 2:] < (width, height + 6)).all(axis=1)
        if is_free.any():
            best = np.where(is_free, covers.sum(axis=1), np.inf).argmin()
            across, up = _SHIFTS[best]
            line = {"arrowstyle": "-", "linewidth": 0.5, "color": DARK, "shrinkA": 0, "shrinkB": 2}
            axes.annotate(
                name,
                point,
                (across, up),
                textcoords="offset points",
                ha="left" if across > 0 else "right",
                va="center",
                fontsize=7,
                arrowprops=line | {"relpos": (int(across < 0), 0.5)},
                in_layout=False,
            )
            taken = np.vstack([taken, boxes[best]])


def values(table: pa.Table, name: str) -> Array:
    return table[name].to_numpy()


def short(name: object, most: int = 22) -> str:
    text = str(name)
    return text if len(text) <= most else text[: most - 1] + "…"


class Genome:
    """Lays chromosomes end to end. Predictors with no position are laid out in their order."""

    def __init__(self, variants: pa.Table) -> None:
        self.placed = not variants["POS"].null_count and bool(values(variants, "POS").any())
        coded = variants["CHROM"].fill_null("").combine_chunks().dictionary_encode()
        self.names = coded.dictionary.to_pylist()
        self.chromosomes = coded.indices.to_numpy()
        self.positions = values(variants, "POS") if self.placed else np.arange(len(variants)) + 1.0
        low = np.full(len(self.names), np.inf)
        high = np.zeros(len(self.names))
        np.minimum.at(low, self.chromosomes, self.positions)
        np.maximum.at(high, self.chromosomes, self.positions)
        gap = max((high - low).sum(), 1) * 0.008
        self.edges = np.concatenate([[0], np.cumsum(high - low + gap)])
        self.offsets = self.edges[:-1] - low + gap / 2
        self.x = self.positions + self.offsets[self.chromosomes] if self.placed else self.positions

    def label(self, axis: Axis) -> None:
        if not self.placed:
            axis.set_label_text("Predictor")
            return
        if len(self.names) == 1:
            shift = self.positions[0] - self.x[0]
            ticks = MaxNLocator(8).tick_values(self.positions.min(), self.positions.max())
            ticks = ticks[(ticks >= self.positions.min()) & (ticks <= self.positions.max())]
            axis.set_ticks(ticks - shift, [f"{tick / 1e6:.7g}" for tick in ticks])
            axis.set_label_text(f"Chromosome {short(self.names[0])}, Mb")
            return
        middles, shown = (self.edges[1:] + self.edges[:-1]) / 2, [0]
        for index in range(1, len(middles)):
            if middles[index] - middles[shown[-1]] > 0.028 * self.edges[-1]:
                shown.append(index)
        axis.set_ticks(middles[shown], [short(self.names[index], 6) for index in shown])
        axis.set_label_text("Chromosome")


def _binned(numbers: Array, bins: int) -> Array:
    return ((numbers - numbers.min()) / max(np.ptp(numbers), 1e-300) * bins).astype(np.int64)


def visible(x: Array, y: Array, columns: int = 900, rows: int = 250) -> Array:
    """One point from each small cell of the plot: the rest would be hidden behind it."""
    cells = _binned(x, columns) * (rows + 1) + _binned(y, rows)
    _, firsts = np.unique(cells, return_index=True)
    return firsts
