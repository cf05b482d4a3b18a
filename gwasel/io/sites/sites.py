"""What a table's rows say of the variants that they are about."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.io.sites.columns import LAST_OF_ID
from gwasel.io.sites.roles import OF_ID, Roles, site_roles
from gwasel.io.sites.variants import unplaced
from gwasel.io.tables.cells import is_text, joined, mask, texts
from gwasel.io.tables.table import Table

SPELLED_SITE = r"^(?P<chrom>[^:_]+)[:_](?P<pos>\d+)(?:[:_](?P<ref>[ACGTacgt]+)[:_/](?P<alt>[ACGTacgt]+)|$)"
_NO_ID = texts(["", ".", "NA", "#NA"])


@dataclass(frozen=True)
class Placed:
    """Some rows of a table. What it does not say is None."""

    numbers: Array  # of the rows in their table, from 0
    chromosomes: pa.Array | None
    positions: Array | None  # -1 for a row that has none


@dataclass(frozen=True)
class Sites(Placed):
    source: str
    ids: list[pa.Array]
    effect: pa.Array | None
    other: pa.Array | None
    reference: pa.Array | None  # whichever of those is REF
    skipped: int = 0  # rows of the table that are not among these

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def is_placed(self) -> bool:
        return self.chromosomes is not None and self.positions is not None

    def columns(self) -> list[Any]:
        return [
            self.numbers,
            self.chromosomes,
            self.positions,
            self.effect,
            self.other,
            self.reference,
            *self.ids,
        ]

    def with_columns(self, columns: list[Any]) -> Sites:
        numbers, chromosomes, positions, effect, other, reference, *ids = columns
        return Sites(
            numbers, chromosomes, positions, self.source, ids, effect, other, reference, self.skipped
        )

    def take(self, rows: Array) -> Sites:
        return self.with_columns([None if column is None else column.take(rows) for column in self.columns()])

    def swapped(self) -> Sites:
        return replace(self, effect=self.other, other=self.effect)

    @cached_property
    def labels(self) -> pa.Array:
        """A row's ID; or else its place, or its number."""
        labels = self.ids[0] if self.ids else pa.repeat(_NO_ID[0], len(self))
        short = np.flatnonzero(pc.binary_length(labels).to_numpy() < 4)
        if not len(rows := short[mask(pc.is_in(labels.take(short), _NO_ID))]):
            return labels
        if self.chromosomes is None or self.positions is None:
            made = pa.array(self.numbers[rows] + 1).cast(pa.large_string())
        else:
            made = joined(self.chromosomes.take(rows), pa.array(self.positions[rows]), separator=":")
        return pc.replace_with_mask(labels, np.bincount(rows, minlength=len(self)) > 0, made)

    def described(self) -> pa.Table:
        """As variants: CHROM POS ID A1 A2, with nulls for what is not known. A1 is the effect's allele."""
        columns = {"A1": self.effect, "A2": self.other}
        if self.chromosomes is not None and self.positions is not None:
            columns |= {"CHROM": self.chromosomes, "POS": pa.array(self.positions.clip(0))}
        bare = unplaced(self.labels)
        return pa.table(
            {name: bare[name] if columns.get(name) is None else columns[name] for name in bare.column_names}
        )


def first_rsids(columns: list[pa.Array], count: int) -> pa.Array:
    """Each row's first rsID in any of some columns, or null."""
    found = (pc.extract_regex(column, r"(?:^|[,;])(?P<id>rs\d+)(?:$|[,;:_])") for column in columns)
    return pc.coalesce(*(pc.struct_field(each, "id") for each in found), pa.nulls(count, pa.large_string()))


def _whole_numbers(column: pa.Array) -> Array:
    """-1 for a row that has no position."""
    with suppress(pa.ArrowInvalid):
        column[:64].cast(pa.int64())  # a cast that fails is slow, so try a few cells first
        return pc.fill_null(column.cast(pa.int64()), -1).to_numpy().clip(-1, 10**12)
    column = pc.fill_null(column.cast(pa.large_string()), "")
    valid = pc.match_substring_regex(column, r"^\d{1,12}(\.00?)?$|^\d(\.\d+)?[eE]\+?0?\d$")
    return pc.if_else(valid, column, "-1").cast(pa.float64()).to_numpy().astype(np.int64)


def _refuse_thousands(source: str, column: pa.Array, positions: Array) -> None:
    if is_text(column):
        unread = column.filter(positions < 0)
        if len(marked := unread.filter(pc.match_substring_regex(unread, r"^\d{1,3}(\D\d{3})+$"))):
            raise InputError(
                f"{source}: the position {marked[0]} has a mark for thousands. Write plain digits."
            )


def spelled_column(table: Table, roles: Roles) -> str | None:
    """The column whose IDs are such as 1:1000:G:A, if there is one."""
    for name in roles.columns.get("ID", ()):
        if pc.any(pc.match_substring_regex(table[name][:1000], SPELLED_SITE)).as_py():
            return name
    return None


def sites_of(table: Table, roles: Roles, spelled: str | None, first_row: int = 0) -> Sites:
    """Positions and alleles come from their columns, or else from the IDs of the `spelled` one."""
    parts: Callable[[], pa.Array] = cache(lambda: pc.extract_regex(table[spelled or ""], SPELLED_SITE))

    def column(role: str, part: str = "") -> pa.Array | None:
        if (name := roles[role]) is not None and name not in OF_ID:
            return table[name]
        return pc.fill_null(pc.struct_field(parts(), part), "") if part and spelled else None

    ids = [table[name] for name in roles.columns.get("ID", ())]
    stated = column("POS", "pos")
    positions = None if stated is None else _whole_numbers(stated)
    if not ids and positions is not None:
        _refuse_thousands(table.source, stated, positions)
    effect, other, reference = column("A1"), column("A2"), column("REF")
    if roles["A1"] in OF_ID:
        first, last = column("", "ref"), column("", "alt")
        effect, other = (last, first) if roles["A1"] == LAST_OF_ID else (first, last)
        reference = first
    elif roles.either:
        first, last = (table[name] for name in roles.either)
        other = pc.if_else(pc.equal(pc.utf8_upper(effect), pc.utf8_upper(first)), last, first)
    numbers = np.arange(first_row, first_row + len(table), dtype=np.int32)
    chromosomes = column("CHR", "chrom")
    return Sites(numbers, chromosomes, positions, table.source, ids, effect, other, reference, table.skipped)


def table_sites(table: Table) -> Sites:
    """Of any table about variants."""
    roles = site_roles(table.names if table.has_header else [])
    return sites_of(table, roles, spelled_column(table, roles))
