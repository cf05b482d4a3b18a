"""Annotation tables, and the rules that turn any raw column into a column of W."""

import logging
from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError, counted, listing
from gwasel.io.files import Inputs
from gwasel.io.sites.matching import about, match
from gwasel.io.sites.regions import DESCRIPTIVE
from gwasel.io.sites.variants import POSITION_KEYS, VARIANT_KEYS, Variants
from gwasel.io.tables.cells import categories, numbers_unless_text, refuse_near_duplicates
from gwasel.io.tables.reading import read_table
from gwasel.io.tables.table import Table, choose, fold
from gwasel.selection.model.prior import Annotations

log = logging.getLogger(__name__)

MAX_COLUMNS = 100_000
MAX_CONTINUOUS = 2000


class Builder:
    """Collects the columns of W over the analysed variants."""

    def __init__(self, n_variants: int, raw: bool) -> None:
        self._n_variants, self._raw = n_variants, raw
        self._columns: dict[str, Array] = {}
        self._constant: list[str] = []
        self._incomplete: dict[str, int] = {}

    def indicator(self, name: str, variants: Array) -> None:
        if 0 < len(variants) < self._n_variants:
            self._put(name, variants.astype(np.int32))
        else:
            self._constant.append(name)

    def numbers(self, name: str, values: Array) -> None:
        """NaN marks a variant that the source lacks."""
        present = values[~np.isnan(values)].astype(np.float64)
        if not len(present) or (low := present.min()) == (high := present.max()):
            self._constant.append(name)
            return
        if len(present) < len(values):
            self._incomplete[name] = len(values) - len(present)
        if ((present == low) | (present == high)).all():
            self.indicator(name, np.flatnonzero(values == high))
            return
        filled = np.where(np.isnan(values), present.mean(), values.astype(np.float64))
        scaled = filled if self._raw else (filled - filled.mean()) / filled.std()
        self._put(name, scaled.astype(np.float32))

    def _put(self, name: str, column: Array) -> None:
        if name in self._columns:
            raise InputError(
                f"Two annotations are named '{name}'. Rename one; files are stacked only if all their"
                " columns agree."
            )
        if len(self._columns) == MAX_COLUMNS:
            raise InputError(
                f"There are more than {MAX_COLUMNS:,} annotation columns, from '{name}' on. Choose some with"
                " --annot-name."
            )
        self._columns[name] = column

    def finish(self) -> Annotations:
        if self._constant:
            log.info(f"Annotations dropped as constant: {listing(self._constant)}.")
        if self._incomplete:
            counts = listing(f"{name} {count:,}" for name, count in self._incomplete.items())
            log.info(f"Variants without a value get 0 in an indicator and otherwise the mean: {counts}.")
        if not self._columns:
            raise InputError(
                "No annotation varies among the analysed variants"
                f" ({listing(self._constant) or 'there are none'}). To mark a list of variants, give the"
                " others a 0."
            )
        if (count := sum(column.dtype.kind == "f" for column in self._columns.values())) > MAX_CONTINUOUS:
            raise InputError(
                f"There are {count:,} continuous annotations; the limit is {MAX_CONTINUOUS:,}. Choose some"
                " with --annot-name."
            )
        log.info(f"Using {counted(len(self._columns), 'annotation')}: {listing(self._columns)}.")
        return Annotations(tuple(self._columns), tuple(self._columns.values()))


class _Piece(NamedTuple):
    """One file's share of a column."""

    source: str
    variants: Array
    values: Array | pa.Array

    @property
    def is_text(self) -> bool:
        return isinstance(self.values, pa.Array)


def _join(table: Table, everything: Variants, analysed: Array) -> tuple[pa.Array, Array, Array]:
    """The table's IDs, the rows that match any variant, and those variants among the analysed, or -1."""
    found = match(table, everything)
    if found is None and table.in_memory and len(table) == len(everything):
        return everything.column("ID"), np.arange(len(table)), analysed
    if found is None:
        raise InputError(
            f"{table.source} has no column ID, SNP or rsid, nor a chromosome and a position, and rows are"
            " never matched by their order. For LDSC's thin files, paste in the IDs of the bim that they were"
            " made from."
        )
    total = len(table) + table.skipped
    log.info(f"{table.source}: {len(np.unique(found.rows)):,} of its {total:,} rows match a variant.")
    return found.labels, found.rows, analysed[found.variants]


def _add_text(builder: Builder, name: str, pieces: list[_Piece]) -> None:
    levels, codes = categories(pa.concat_arrays([piece.values for piece in pieces]))
    if len(levels) > MAX_COLUMNS:
        raise InputError(
            f"{pieces[0].source}: column {name} has {len(levels):,} categories; the limit is"
            f" {MAX_COLUMNS:,}. Leave it out with --annot-name."
        )
    refuse_near_duplicates(levels, f"{pieces[0].source}: column {name}")
    variants = np.concatenate([piece.variants for piece in pieces])
    pairs = np.unique((codes << 32 | variants)[codes >= 0])  # sorted by level, then variant
    edges = np.searchsorted(pairs >> 32, np.arange(1, len(levels)))
    for level, marked in zip(levels, np.split(pairs & 0xFFFFFFFF, edges), strict=False):
        builder.indicator(f"{name}={level}", marked)


def _add_numbers(builder: Builder, name: str, pieces: list[_Piece], variants: Variants) -> None:
    values = np.full(len(variants), np.nan, np.float32)
    for piece in pieces:
        known = ~np.isnan(piece.values)
        values[piece.variants[known]] = piece.values[known]
    for piece in pieces:
        if (clash := np.abs(values[piece.variants] - piece.values) > 0).any():
            variant = variants.column("ID")[piece.variants[clash.argmax()]]
            raise InputError(
                f"{piece.source}: {variant} has two different values of {name}, here or in a file with the"
                " same columns. Keep one."
            )
    builder.numbers(name, values)


def _add_column(builder: Builder, name: str, pieces: list[_Piece], variants: Variants) -> None:
    pieces = [piece for piece in pieces if piece.is_text or not np.isnan(piece.values).all()]
    text = [piece for piece in pieces if piece.is_text]
    if not text:
        _add_numbers(builder, name, pieces, variants)
    elif len(text) == len(pieces):
        _add_text(builder, name, pieces)
    else:
        raise InputError(
            f"{text[0].source}: column {name} is text here, but numbers in a file with the same columns."
        )


def _picked(names: list[str], wanted: tuple[str, ...]) -> set[str]:
    """Those of one file's columns that --annot-name asks for; by default, all."""
    if not wanted:
        return set(names)
    picked: set[str] = set()
    for item in wanted:
        with suppress(InputError):  # it may be in another file
            picked.update(names[place] for place in choose(names, [item], "--annot-name"))
    return picked


def _values(table: Table, index: int, ids: pa.Array, rows: Array) -> Array | pa.Array:
    """Some rows of a column, as numbers unless it is text."""
    values = numbers_unless_text(table, index, ids)
    if values is None:
        return table.columns[index].take(rows)
    if np.isnan(values).any() and (values[~np.isnan(values)] == 1).all():
        values = np.nan_to_num(values)  # a flag of ones and blanks
    return values[rows].astype(np.float32)


def add_tables(
    builder: Builder, inputs: Inputs, sources: tuple[Any, ...], wanted: tuple[str, ...],
    everything: Variants, rows: Array,
) -> None:  # fmt: skip
    """Stack the files that have the same columns, and join the others. `rows` are the analysed variants."""
    analysed = np.full(len(everything), -1)
    analysed[rows] = np.arange(len(rows))
    pieces: dict[tuple[frozenset[str], str], list[_Piece]] = defaultdict(list)
    unmatched: dict[frozenset[str], InputError | None] = {}
    offered: list[str] = []
    headers: list[list[str]] = []

    def needed(names: list[str]) -> set[str]:
        headers.append([name for name in names if name and fold(name) not in DESCRIPTIVE])
        return set(names) - set(headers[-1]) | _picked(headers[-1], wanted)

    for source in sources:
        table = read_table(
            inputs, source, (*VARIANT_KEYS, *POSITION_KEYS), "annot", needed, about(everything)
        )
        ids, matched, variants = _join(table, everything, analysed)
        usable = headers[-1]
        stack = frozenset(usable)
        if len(matched):
            unmatched[stack] = None  # one file that matches clears its whole stack
        else:
            unmatched.setdefault(stack, everything.no_match(table.source, ids))
        offered += [name for name in usable if name not in offered]
        matched, variants = matched[variants >= 0], variants[variants >= 0]
        picked = _picked(usable, wanted)
        for index, name in enumerate(table.names):
            if name in picked and len(matched):
                pieces[stack, name].append(
                    _Piece(table.source, variants, _values(table, index, ids, matched))
                )
    for error in filter(None, unmatched.values()):
        raise error
    choose(offered, wanted, "--annot-name")
    kept = everything.take(rows)
    for stack, name in list(pieces):
        _add_column(builder, name, pieces.pop((stack, name)), kept)
