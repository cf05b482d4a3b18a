"""The eQTL Catalogue's files of SuSiE's log Bayes factors: a row for each trait and variant, and a column
`lbf_variableK` for each signal."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasel.colocalisation.signals import Signal, records_of, shelved_signal
from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.core.job import Shelve
from gwasel.io.files import Inputs
from gwasel.io.repeats import hashes
from gwasel.io.results.rows import RowChoice
from gwasel.io.signals.source import LEAST_LOG_FACTOR, WHILE_JOINING, Source, by_trait
from gwasel.io.sites.columns import NAMES
from gwasel.io.sites.roles import SITE_KEYS, Roles
from gwasel.io.sites.sites import table_sites
from gwasel.io.sites.variants import make_variants
from gwasel.io.tables.cells import numbers
from gwasel.io.tables.reading import is_parquet, table_pieces
from gwasel.io.tables.table import fold

_FACTORS = re.compile(r"LBF_VARIABLE(\d+)")
_KEYS = ("LBF_VARIABLE1", *NAMES["ID"])


def _needed(names: list[str]) -> dict[str, pa.DataType | None]:
    wanted = {name: None for name in names if fold(name) in (*SITE_KEYS, *NAMES["TRAIT"]) or name == names[0]}
    return wanted | {name: pa.float64() for name in names if _FACTORS.fullmatch(fold(name))}


def is_catalogue(inputs: Inputs, source: Any) -> bool:
    if isinstance(source, str) and not is_parquet(source):
        return bool(_FACTORS.search(next(inputs.pieces(source), "")[: 1 << 16].upper()))
    return any(
        _FACTORS.fullmatch(fold(name))
        for name in next(table_pieces(inputs, source, _KEYS, needed=_needed)).names
    )


class _Numbering:
    """Numbers IDs as they come. Neighbouring genes repeat them, so a file has far more rows than variants."""

    def __init__(self) -> None:
        self._runs: list[
            tuple[Array, Array]
        ] = []  # sorted hashes and their numbers; each under half the last
        self._count = 0

    def __call__(self, ids: pa.Array) -> tuple[Array, Array]:
        """Each row's number; and the first rows of the new ones, in the order of their numbers."""
        keys, firsts, kinds = np.unique(hashes(ids), return_index=True, return_inverse=True)
        found = np.full(len(keys), -1)
        for known, theirs in self._runs:
            at = np.searchsorted(known[:-1], keys)
            found = np.where(known[at] == keys, theirs[at], found)
        new = np.flatnonzero(found < 0)
        in_order = new[np.argsort(firsts[new])]
        found[in_order] = self._count + np.arange(len(new))
        self._count += len(new)
        keys, added = keys[new], found[new]
        while self._runs and len(self._runs[-1][0]) < 2 * len(keys):
            keys, added = map(np.append, self._runs.pop(), (keys, added), strict=True)
            order = np.argsort(keys, kind="stable")
            keys, added = keys[order], added[order]
        self._runs += [(keys, added)] if len(keys) else []
        return found[kinds], firsts[in_order]


def _signals(
    name: str, trait: str | None, rows: Array, signals: list[int], shelf: Shelve
) -> Iterator[Signal]:
    _, firsts, kinds = np.unique(rows["site"], return_index=True, return_inverse=True)
    if not np.allclose(rows["logs"], rows["logs"][firsts][kinds], atol=0.01, equal_nan=True):
        raise InputError(
            f"{name} has different Bayes factors for one variant{f' of {trait}' * bool(trait)}, as if"
            " several data sets were joined. Give each its own molecular_trait_id, or its own file."
        )
    rows = rows[firsts]
    for number, logs in zip(signals, rows["logs"].T, strict=True):
        known = ~np.isnan(logs)
        if logs[known].max(initial=0) >= LEAST_LOG_FACTOR:  # SuSiE's spare signals are flat
            lead = int(rows["site"][np.nanargmax(logs)])
            yield shelved_signal(shelf, trait, number, lead, records_of(rows["site"][known], logs[known]))


def read_catalogue(inputs: Inputs, source: Any, name: str, trait: str | None, shelf: Shelve) -> Source:
    """Only the variants are held in memory."""
    numbering, parts, described = _Numbering(), defaultdict(list), []
    choose, size = None, 0
    for table in table_pieces(inputs, source, _KEYS, name, _needed):
        columns = {
            int(m[1]): n for n, each in enumerate(table.names) if (m := _FACTORS.fullmatch(fold(each)))
        }
        id_column, trait_column = table.find(*NAMES["ID"]), table.find(*NAMES["TRAIT"])
        if id_column is None or not columns:
            raise InputError(f"{name} needs a header with the columns variant and lbf_variable1.")
        roles = Roles({} if trait_column is None else {"TRAIT": [table.names[trait_column]]})
        choose = choose or RowChoice(name, roles, trait, True)
        if not len(table := choose(table)):
            continue
        ids, rows = (
            table.columns[id_column],
            np.empty(len(table), [("site", np.int32), ("logs", np.float32, (len(columns),))]),
        )
        if pc.any(pc.equal(ids, "")).as_py():
            raise InputError(f"{name} has a row whose column {table.names[id_column]} is empty.")
        rows["logs"] = np.column_stack([numbers(table, index, ids) for index in columns.values()])
        rows["site"], new = numbering(ids)
        if len(new):
            described.append(table_sites(table.take(new)).described())
            size += described[-1].nbytes
        inputs.require_room(name, size * WHILE_JOINING, "give one chromosome of it at a time")
        everything = np.arange(len(table))
        groups = (
            [(None, everything)]
            if trait_column is None
            else by_trait(table.columns[trait_column], everything)
        )
        for each, own in groups:
            parts[each].append(shelf(rows[own]))
    assert choose
    choose.require_any()
    variants = make_variants(name, pa.concat_tables(described).combine_chunks(), 22)
    signals = [
        signal
        for each, own in parts.items()
        for signal in _signals(name, each, np.concatenate([part[:] for part in own]), list(columns), shelf)
    ]
    n_tests = sum(len(part) for own in parts.values() for part in own)
    return Source(variants, signals, n_tests, None, "SuSiE's Bayes factors")
