"""Reads results a piece at a time, so that only numbers and the rows of use are held."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.io.files import Inputs
from gwasel.io.results.rows import RowChoice
from gwasel.io.results.statistics import Statistics, Tests
from gwasel.io.results.vcf import VCF_NAMES, Unpacker, is_vcf
from gwasel.io.sites.columns import HARMONISED, NAMES, NUMERIC
from gwasel.io.sites.matching import Candidates
from gwasel.io.sites.roles import OF_ID, Roles, result_roles
from gwasel.io.sites.sites import Placed, Sites, first_rsids, sites_of, spelled_column
from gwasel.io.sites.variants import Variants, Window
from gwasel.io.tables.cells import numbers
from gwasel.io.tables.reading import table_pieces
from gwasel.io.tables.stack import Stack
from gwasel.io.tables.table import Table, fold

log = logging.getLogger(__name__)

_KEYS = (
    *NAMES["ID"],
    *NAMES["POS"],
    *NAMES["Z"],
    "BETA",
    "SE",
    f"{HARMONISED}RSID",
    f"{HARMONISED}POS",
    "PS",
)
_WHILE_MATCHING = 3.5  # the memory that joining rows to a panel takes, over what they hold


class Request(NamedTuple):
    """How to read a file: the options of these names."""

    columns: tuple[str, ...] = ()
    trait: str | None = None
    sample_size: float | None = None
    allows_several: bool = False  # traits


AS_IT_IS = Request()


@dataclass(frozen=True)
class Listing(Placed):
    """A little about each row that a run must account for, whether or not it is held."""

    labels: pa.Array
    sizes: Array


@dataclass(frozen=True)
class Results:
    """By row. The `statistics` are for `sites.effect`, which is only a guess while `roles.is_open`."""

    sites: Sites
    statistics: Statistics
    info: Array  # imputation quality; NaN where not given
    traits: pa.Array | None  # only where several are allowed
    roles: Roles
    listing: Listing | None = None

    def __len__(self) -> int:
        return len(self.sites)

    @property
    def source(self) -> str:
        return self.sites.source

    @property
    def rsids(self) -> pa.Array:
        return first_rsids(self.sites.ids, len(self))

    def take(self, rows: Array) -> Results:
        traits = None if self.traits is None else self.traits.take(rows)
        sites, statistics = self.sites.take(rows), self.statistics.take(rows)
        return Results(sites, statistics, self.info[rows], traits, self.roles, self.listing)


class _Header:
    """Decides, when it is shown a file's column names, which to read and as what."""

    def __init__(self, source: str, request: Request) -> None:
        self._source, self._request = source, request
        self.roles: Roles | None = None
        self.unpack: Unpacker | None = None

    def __call__(self, names: list[str]) -> dict[str, pa.DataType | None]:
        names, (columns, trait, *_) = list(filter(None, names)), self._request
        if is_vcf(names):
            self.unpack = Unpacker(self._source, names, trait)
            self.roles = replace(
                result_roles(self._source, VCF_NAMES, columns, None), trait=self.unpack.trait
            )
            return self.unpack.needed
        roles = self.roles = result_roles(self._source, names, columns, trait)
        types = {roles[role]: pa.float64() for role in (*NUMERIC, "INFO")} | {roles["POS"]: pa.int64()}
        types[roles["P"]] = pa.large_string()  # its text may hold more than a float can
        as_text = {
            name for role in ("ID", "CHR", "A1", "A2", "TRAIT") for name in roles.columns.get(role, ())
        }
        return {name: None if name in as_text else types.get(name) for name in roles.used()}


def _pieces(inputs: Inputs, source: Any, request: Request) -> tuple[Roles, Iterator[Table]]:
    name = source if isinstance(source, str) else "sumstats"
    header = _Header(name, request)
    keys = (*_KEYS, *(fold(item.partition("=")[2]) for item in request.columns))
    pieces = table_pieces(inputs, source, keys, "sumstats", header)
    first = next(pieces)
    if header.roles is None and not len(first):
        raise InputError(f"{name} has no rows.")
    if header.roles is None or not (header.roles["ID"] or (header.roles["CHR"] and header.roles["POS"])):
        raise InputError(
            f"{name} has no column ID, SNP or rsid, nor a chromosome and a position. Name its columns with"
            " --columns, as in ID=marker."
        )
    pieces = chain([first], pieces)
    return header.roles, map(header.unpack, pieces) if header.unpack else pieces


def _info(table: Table, roles: Roles, sites: Sites) -> Array:
    """Some programs' INFO is a list of remarks, and that is no fault."""
    if name := roles["INFO"]:
        try:
            return numbers(table, table.names.index(name), sites.labels, infinite=True).astype(np.float32)
        except InputError:
            if "INFO" in roles.chosen:
                raise
            del roles.columns["INFO"]
    return np.full(len(table), np.nan, np.float32)


def _rows(columns: list[Any], wanted: Array) -> list[Any]:
    rows = np.flatnonzero(wanted)
    return [None if column is None else column.take(rows) for column in columns]


def _brief(sites: Sites, found: Statistics, listed: Window | bool) -> list[Any]:
    """The columns of a `Listing`."""
    columns = [sites.numbers, sites.chromosomes, sites.positions, sites.labels, found.sizes]
    if not isinstance(listed, Window) or sites.chromosomes is None or sites.positions is None:
        return columns
    return _rows(columns, listed.holds(sites.chromosomes, sites.positions) | (sites.positions <= 0))


def _report(source: str, roles: Roles, spelled: str | None) -> None:
    if roles["A1"] in OF_ID and not spelled:
        del roles.columns["A1"]
    like = f", laid out as by {roles.layouts[-1]}" if roles.layouts else ""
    log.info(f"{source}{like}{f', for {roles.trait}' * bool(roles.trait)}: {roles}.")


def read_results(
    inputs: Inputs,
    source: Any,
    request: Request = AS_IT_IS,
    variants: Variants | None = None,
    listed: Window | bool = False,
) -> Results:
    """One trait's marginal tests. Given `variants`, only the rows that may be about them are held.

    The rows that are `listed`, all or those of a window, go into the `listing`.
    """
    roles, pieces = _pieces(inputs, source, request)
    name = source if isinstance(source, str) else "sumstats"
    choose = RowChoice(name, roles, request.trait, request.allows_several)
    tests, candidates = Tests(roles, request.sample_size), None if variants is None else Candidates(variants)
    held, listing, count, spelled = Stack(), Stack(), 0, None
    for table in filter(len, map(choose, pieces)):
        if not count:
            spelled = spelled_column(table, roles)
        sites = sites_of(table, roles, spelled, count)
        found = tests.of(table, sites)
        traits = table[roles["TRAIT"] or ""] if request.allows_several and roles["TRAIT"] else None
        columns = [*found, _info(table, roles, sites), traits, *sites.columns()]
        if candidates:
            wanted = candidates.among(sites)
            wanted[0] |= not count  # so that messages have an example
            columns = _rows(columns, wanted)
            if listed:
                listing.add(_brief(sites, found, listed))
        held.add(columns)
        count += len(table)
        needs = (held.bytes + listing.bytes) * (_WHILE_MATCHING if candidates else 1)
        inputs.require_room(name, needs, "analyse a part of it, as with --chr")
    choose.require_any()
    _report(name, roles, spelled)
    whole = iter(held.columns())
    statistics = Statistics(*(next(whole) for _ in Statistics._fields))
    info, traits, sites = next(whole), next(whole), sites.with_columns(list(whole))
    tests.settle(name, statistics, sites.numbers)
    brief = listing.columns()
    sites = replace(sites, skipped=count - len(sites))
    return Results(sites, statistics, info, traits, roles, Listing(*brief) if brief else None)
