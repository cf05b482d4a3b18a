"""The shape of a set's genotype table."""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array


class Layout(NamedTuple):
    """Cells are numbered with the last variant's level changing fastest."""

    order: int
    n_exposures: int  # the leading axes, which are no variants
    n_levels: int
    levels: Array  # [cell, axis]
    lines: Array  # [line, level] -> cell; the runs of cells along the last axis, and then each other
    boxes: Array  # [cell with no level at 0] -> the cells that setting some of its levels to 0 gives
    terms: Array  # [term, cell]: the saturated design, lower-order terms first
    n_lower: int
    # The table extended by all its margins, over the variants and the outcome:
    parts: Array  # [entry] -> the entries that a margin adds up; cells come first and have none
    subsets: Array  # [entry] -> a bit for each axis kept; the outcome's is the highest

    @property
    def df(self) -> int:
        """Of a table with no empty cell."""
        return len(self.boxes)

    @property
    def lower(self) -> Array:
        return self.terms[: self.n_lower]


def _margins(shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Order the entries so that each margin follows its parts. None marks an axis summed over."""
    entries = sorted(product(*((*range(size), None) for size in shape)), key=lambda e: e.count(None))
    place = {entry: index for index, entry in enumerate(entries)}
    parts = np.full((len(entries), 3), -1)
    for index, entry in enumerate(entries):
        if None in entry:
            axis = entry.index(None)
            for level in range(shape[axis]):
                part = (*entry[:axis], level, *entry[axis + 1 :])
                parts[index, level] = place[part]
    kept = np.array([[level is not None for level in entry] for entry in entries])
    return parts, kept @ (1 << np.arange(len(shape)))


@cache
def layout(order: int, n_levels: int, exposed: bool = False) -> Layout:
    order += exposed
    shape = (n_levels,) * order
    levels = np.array(list(product(range(n_levels), repeat=order)))
    cells = np.arange(len(levels)).reshape(shape)
    lines = [np.moveaxis(cells, axis, -1).reshape(-1, n_levels) for axis in range(-1, order - 1)]
    by_degree = levels[np.argsort((levels > 0).sum(axis=1), kind="stable")][:, None]
    terms = ((by_degree == 0) | (by_degree == levels)).all(axis=2).astype(np.float32)
    corners, kept = levels[levels.all(axis=1)], np.array(list(product((0, 1), repeat=order)))
    boxes = (corners[:, None] * kept) @ n_levels ** np.arange(order)[::-1]
    n_lower = len(levels) - len(corners)
    all_lines = np.ascontiguousarray(np.concatenate(lines))
    return Layout(
        order, int(exposed), n_levels, levels, all_lines, boxes, terms, n_lower, *_margins((*shape, 2))
    )
