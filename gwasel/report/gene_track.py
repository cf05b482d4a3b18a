"""Genes under a locus, in as few rows as their names allow."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes

from gwasel.report.style import BLUE, DARK, RED, short, values

ROW_INCHES = 0.21
_FONT = 6.5
_LETTER_INCHES = 0.7 * _FONT / 72
_ARROWS = {"+": "{}→", "-": "←{}"}


class _Gene(NamedTuple):
    name: str
    start: float
    end: float
    middle: float  # of its name
    row: int
    is_marked: bool


class GeneTrack:
    """Positions are in Mb. If not all fit, those nearest to `centre` are drawn.

    The `marked` ones come first, and stand out.
    """

    def __init__(
        self,
        genes: pa.Table | None,
        limits: tuple[float, float],
        centre: float,
        inches: float,
        most_rows: int,
        marked: Collection[str] = (),
    ) -> None:
        self._genes: list[_Gene] = []
        self._left_out = 0
        if genes is None:
            return
        left, right = limits
        starts, ends = values(genes, "START") / 1e6, values(genes, "END") / 1e6
        inside = np.flatnonzero((starts <= right) & (ends >= left))
        inside = inside[np.argsort(np.maximum(starts - centre, centre - ends)[inside].clip(0), kind="stable")]
        rows: list[list[tuple[float, float]]] = [[] for _ in range(most_rows)]
        for gene in sorted(genes.take(inside).to_pylist(), key=lambda gene: gene["GENE"] not in marked):
            start, end = max(gene["START"] / 1e6, left), min(gene["END"] / 1e6, right)
            name = _ARROWS.get(gene.get("STRAND"), "{}").format(short(gene["GENE"], 20))
            half = (len(name) + 1) / 2 * _LETTER_INCHES / inches * (right - left)
            middle = float(np.clip((start + end) / 2, left + half, right - half))
            gap = 0.004 * (right - left)
            low, high = min(start - gap, middle - half), max(end + gap, middle + half)
            for number, taken in enumerate(rows):
                if all(high < a or b < low for a, b in taken):
                    taken.append((low, high))
                    self._genes.append(_Gene(name, start, end, middle, number, gene["GENE"] in marked))
                    break
        self._left_out = len(inside) - len(self._genes)

    @property
    def n_rows(self) -> int:
        return max((gene.row + 1 for gene in self._genes), default=0) + bool(self._left_out)

    def draw(self, axes: Axes) -> None:
        for name, start, end, middle, row, is_marked in self._genes:
            font = {"color": RED, "weight": "bold"} if is_marked else {}
            colour = font.get("color", BLUE)
            axes.plot([start, end], [row + 0.8] * 2, "|-", color=colour, linewidth=2, markersize=3.5)
            axes.text(middle, row + 0.68, name, ha="center", va="bottom", size=_FONT, style="italic", **font)
        if self._left_out:
            note = f"Genes not shown: {self._left_out:,}"
            axes.text(
                1, 0.02, note, ha="right", va="bottom", fontsize=6, color=DARK, transform=axes.transAxes
            )
        axes.set(ylim=(max(self.n_rows, 1) + 0.2, 0), yticks=[])
        axes.spines["left"].set_visible(False)
