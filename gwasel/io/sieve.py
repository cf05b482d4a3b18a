"""The record of which filter dropped each sample or variant."""

import logging
from typing import Any

import numpy as np
import pyarrow as pa

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError, counted
from gwasel.io.tables.cells import texts

log = logging.getLogger(__name__)


class Sieve:
    """Applies filters in turn, and remembers which one dropped each item."""

    def __init__(self, noun: str, count: int) -> None:
        self._noun = noun
        self._reasons = [""]
        self._dropped_by = np.zeros(count, np.uint8)  # a place among the reasons; 0 while kept
        self.steps: list[dict[str, Any]] = []

    @property
    def kept(self) -> Array:
        return self._dropped_by == 0

    def drop(self, reason: str, unwanted: Array, among: Array | None = None) -> None:
        """`unwanted` is a mask over all the items, or over those that `among` lists."""
        rows = np.flatnonzero(unwanted) if among is None else among[unwanted]
        rows = rows[self._dropped_by[rows] == 0]
        before = int(np.count_nonzero(self.kept))
        after = before - len(rows)
        self._dropped_by[rows] = len(self._reasons)
        self._reasons.append(reason)
        self.steps.append({"filter": reason, "before": before, "after": after})
        if after < before:
            log.info(
                f"Dropped {counted(before - after, self._noun)} ({reason}); {after:,}"
                f" remain{'s' * (after == 1)}."
            )
        if not after:
            raise InputError(
                f"No {self._noun}s remain: the last {before:,} were dropped ({reason}). Check the filters and"
                " the inputs."
            )

    def dropped(self, ids: pa.Array) -> pa.Table:
        rows = np.flatnonzero(self._dropped_by)
        return pa.table({"ID": ids.take(rows), "REASON": texts(self._reasons).take(self._dropped_by[rows])})
