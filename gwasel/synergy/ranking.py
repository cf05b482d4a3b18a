"""Records of scored sets, kept best first with ties in variant order, however many there are."""

from collections.abc import Iterable, Iterator
from threading import Lock
from typing import Any

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.job import Shelve

RUN_LENGTH = 1 << 16
LEAST_MERGED = 4096
"""Every piece that `merge` yields, but the last, has this many records or more."""

_MERGE_RECORDS = 1 << 18


def record_type(order: int, *scores: str) -> np.dtype[Any]:
    fields = [(name, "f8") for name in ("score", *scores)]
    return np.dtype([("members", "i4", (order,)), *fields])


def as_score(values: Array, decimals: int) -> Array:
    """Values fit for ranking: equal tables tie despite rounding error, and NaN comes last."""
    return np.where(np.isnan(values), -np.inf, values.round(decimals))


def _rank(records: Array) -> Array:
    return np.lexsort((*records["members"].T[::-1], -records["score"]))


def best_first(records: Array) -> Array:
    return records[_rank(records)]


def sorted_runs(batches: Iterable[Array], shelve: Shelve) -> list[Any]:
    """Gather batches into sorted runs, and put all but the last in the spill file."""
    runs: list[Any] = []
    held: list[Array] = []
    for batch in batches:
        held.append(batch)
        if sum(map(len, held)) >= 4 * RUN_LENGTH:
            runs.append(shelve(best_first(np.concatenate(held))))
            held = []
    return [*runs, best_first(np.concatenate(held))] if held else runs


def merge(runs: list[Any], limit: int | None = None) -> Iterator[Array]:
    """The best `limit` records of some sorted runs, in order, a bounded number at a time."""
    step = max(_MERGE_RECORDS // max(len(runs), 1), 64)
    cursors = np.zeros(len(runs), int)
    lengths = np.array([len(run) for run in runs], int)
    left = min(int(lengths.sum()), limit) if limit is not None else int(lengths.sum())
    ready: list[Array] = []
    while left > 0:
        heads = [run[at : at + step] for run, at in zip(runs, cursors, strict=True)]
        sizes = np.array([len(head) for head in heads])
        pooled = np.concatenate(heads)
        order = _rank(pooled)
        # Records are final up to the first that ends the head of a run with more to come.
        ends = np.flatnonzero(np.isin(order, (np.cumsum(sizes) - 1)[cursors + sizes < lengths]))
        taken = order[: min(ends[0] + 1 if len(ends) else len(order), left)]
        cursors += np.bincount(np.repeat(np.arange(len(runs)), sizes)[taken], minlength=len(runs))
        left -= len(taken)
        ready.append(pooled[taken])
        if not left or sum(map(len, ready)) >= LEAST_MERGED:
            yield np.concatenate(ready)
            ready = []


class Cutoff:
    """The score that a set needs to be among the best `keep` of those that any task has seen."""

    def __init__(self, keep: int | None, floor: float) -> None:
        self.value = floor
        self._keep = keep
        self._scores: dict[int, Array] = {}
        self._lock = Lock()

    def trim(self, task: int, records: Array) -> Array:
        """Note all of a task's records, and return those that may still qualify."""
        records = records[records["score"] >= self.value]
        if self._keep is None:
            return records
        if len(records) > self._keep:
            records = best_first(records)[: self._keep]
        with self._lock:
            self._scores[task] = records["score"].copy()
            seen = np.concatenate(list(self._scores.values()))
            if len(seen) >= self._keep:
                self.value = max(self.value, float(np.partition(seen, -self._keep)[-self._keep]))
            if len(seen) > 2 * self._keep:
                self._scores = {
                    key: s[s >= self.value]
                    for key, s in self._scores.items()
                    if s.max(initial=-np.inf) >= self.value
                }
        return records
