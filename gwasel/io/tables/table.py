"""A table whose cells are the text that was typed, and the choice of its columns."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError, listing, suggestion

Needed = Callable[[list[str]], Collection[str]]
"""From the names of all the columns to those that must be read.

If it gives a mapping, the columns that have a numeric type there may come as numbers, which is faster.
"""


def types_of(needed: Collection[str]) -> dict[str, pa.DataType]:
    return {name: kind for name, kind in needed.items() if kind} if isinstance(needed, Mapping) else {}


@dataclass(frozen=True)
class Table:
    source: str
    names: list[str]  # V1, V2, ... if there is no header
    columns: list[pa.Array]
    has_header: bool
    delimiter: str = "\t"
    in_memory: bool = False
    skipped: int = 0  # rows that were not wanted
    preamble: str = ""  # the text above the header

    def __getitem__(self, name: str) -> pa.Array:
        return self.columns[self.names.index(name)]

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def find(self, *names: str) -> int | None:
        """The column with the first of these names that is present, in any letter case."""
        folded = [fold(name) for name in self.names] if self.has_header else []
        return next((folded.index(name) for name in names if name in folded), None)

    def select(self, indices: list[int]) -> Table:
        names = [self.names[i] for i in indices]
        return replace(self, names=names, columns=[self.columns[i] for i in indices])

    def take(self, rows: Any) -> Table:
        return replace(self, columns=[column.take(rows) for column in self.columns])


Wanted = Callable[[Table], Array]
"""From a piece of a long table to a mask of the rows worth keeping."""


def fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().lstrip("#").strip().upper()


def choose(names: list[str], wanted: Collection[str], flag: str) -> list[int]:
    """The places of some columns, each given by its name or in a range such as PC1-PC10."""
    folded = [fold(name) for name in names]

    def place(name: str) -> int | None:
        if name in names:
            return names.index(name)
        return folded.index(fold(name)) if folded.count(fold(name)) == 1 else None

    chosen: list[int] = []
    for item in wanted:
        ranges = [(item, item), *((item[: m.start()], item[m.end() :]) for m in re.finditer("-", item))]
        for first, last in ((place(a), place(b)) for a, b in ranges):
            if first is not None and last is not None and first <= last:
                chosen += range(first, last + 1)
                break
        else:
            raise InputError(
                f"{flag}: there is no column '{item}'.{suggestion(item, names)} There are:"
                f" {listing(names, 20)}."
            )
    return sorted(set(chosen))


def stacked(pieces: Iterator[Table], wanted: Wanted | None) -> Table:
    """The first piece is kept whole, so that messages have examples."""
    first, skipped = next(pieces), 0
    parts = [[column] for column in first.columns]
    for piece in pieces:
        kept = piece.take(np.flatnonzero(wanted(piece))) if wanted else piece
        skipped += len(piece) - len(kept)
        for part, column in zip(parts, kept.columns, strict=True):
            part.append(column)
    return replace(first, columns=[pa.concat_arrays(parts.pop(0)) for _ in first.columns], skipped=skipped)
