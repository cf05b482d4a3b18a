"""Picks the strong signals, which the background must not swallow."""

from typing import NamedTuple, Protocol

import numpy as np

from gwasel.core.arrays import Array

_MOST, _FEW, _CANDIDATES = 100, 4, 400
_NEIGHBOURS = 16  # of so many consecutive columns, the best stands for all


class Rows(Protocol):
    """Columns and a response as least squares, with errors that are independent and alike."""

    @property
    def response(self) -> Array: ...

    def rows(self, indices: Array, /) -> Array: ...


class Space(Rows, Protocol):
    def strengths(self, residual: Array) -> Array:
        """Of every column, roughly as abs(z)."""


class Signals(NamedTuple):
    indices: Array
    effects: Array


NO_SIGNALS = Signals(np.empty(0, np.int64), np.empty(0))


def threshold(n_columns: int) -> float:
    """The χ² that makes a signal strong: one that chance seldom gives any of these columns."""
    return 2 * float(np.log(n_columns)) + 2


def forward(gram: Array, scores: Array, least: float, most: int) -> list[int]:
    """Columns in turn, while one adds a χ² above `least`."""
    chosen: list[int] = []
    information = np.diag(gram).copy()
    floor = 0.02 * np.diag(gram) + 1e-20
    factor = np.empty((most, len(gram)))
    while len(chosen) < most:
        gains = scores**2 / np.maximum(information, floor) * (information > floor)
        if not gains[best := int(gains.argmax())] > least:
            break
        done = factor[: len(chosen)]
        row = factor[len(chosen)] = (gram[best] - done[:, best] @ done) / np.sqrt(information[best])
        scores, information = scores - row * scores[best] / row[best], information - row * row
        chosen.append(best)
    return chosen


def select(space: Space, least: float, earlier: Array) -> Signals:
    rows = space.rows(earlier).astype(np.float64)
    left = space.response - np.linalg.lstsq(rows.T, space.response, rcond=None)[0] @ rows
    return select_among(space, least, earlier, space.strengths(left))


def select_among(space: Rows, least: float, earlier: Array, strengths: Array) -> Signals:
    """By forward selection, among the `earlier` signals and the columns that are strongest given them.

    `least` is the threshold in the space's own units of variance.
    """
    candidates = np.arange(len(strengths))
    if len(strengths) > _CANDIDATES:
        runs = np.pad(strengths, (0, -len(strengths) % _NEIGHBOURS)).reshape(-1, _NEIGHBOURS)
        leads = runs.argmax(axis=1) + _NEIGHBOURS * np.arange(len(runs))
        candidates = np.union1d(leads[np.argsort(-strengths[leads], kind="stable")[:_CANDIDATES]], earlier)
        candidates = candidates[(strengths[candidates] ** 2 > least / 4) | np.isin(candidates, earlier)]
    if not len(candidates):
        return NO_SIGNALS
    rows = space.rows(candidates)
    gram = (rows @ rows.T).astype(np.float64)
    scores = (rows @ space.response.astype(rows.dtype)).astype(np.float64)
    most = min(_MOST, max(rows.shape[1] // 2, _FEW))
    chosen = np.sort(np.array(forward(gram, scores, least, most), np.int64))
    return Signals(candidates[chosen], np.linalg.solve(gram[np.ix_(chosen, chosen)], scores[chosen]))
