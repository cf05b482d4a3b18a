"""Which of a file's rows are one trait's marginal tests."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError, listing
from gwasel.io.sites.roles import Roles
from gwasel.io.tables.cells import mask, texts
from gwasel.io.tables.table import Table

_ADDITIVE = re.compile("ADD(-WGR.*)?", re.IGNORECASE)
# PLINK's rows that share a model with ADD. Beside regenie's ADD-INT rows, ADD is a marginal test.
_JOINT = {re.compile("ADDx.+"): "an interaction", re.compile(r"DOMDEV|GENO_2DF"): "a genotypic model"}
_ENSEMBL_VERSION = r"^(ENS[A-Z]*\d+)\.\d+$"
_MOST_NAMED = 1000


def _is_additive(source: str, column: pa.Array) -> Array:
    coded = column.dictionary_encode()
    tests = coded.dictionary.to_pylist()
    for pattern, model in _JOINT.items():
        if test := next(filter(pattern.fullmatch, tests), None):
            raise InputError(
                f"{source} has rows whose TEST is {test}, from {model}. Its ADD rows are then not marginal"
                " tests. Give the results of a plain additive model."
            )
    return np.array([bool(_ADDITIVE.fullmatch(test)) for test in tests], bool)[coded.indices.to_numpy()]


def _unversioned(names: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(names, _ENSEMBL_VERSION, r"\1")


def is_trait(names: pa.Array, trait: str) -> Array:
    coded = names.dictionary_encode()
    found = pc.equal(_unversioned(coded.dictionary), _unversioned(texts([trait]))[0])
    return mask(found)[coded.indices.to_numpy()]


class RowChoice:
    """Takes a file's pieces in order."""

    def __init__(self, source: str, roles: Roles, trait: str | None, allows_several: bool) -> None:
        self._source, self._roles, self._allows_several = source, roles, allows_several
        self._trait = None if roles.trait else trait
        self._offered: dict[str, None] = {}
        self._kept: dict[str, None] = {}
        self._count = 0
        if self._trait and not roles["TRAIT"]:
            raise InputError(f"--trait: {source} has no column of traits. Name it with --columns TRAIT=NAME.")

    def _is_of_trait(self, table: Table) -> Array:
        """A gene may be asked for by any column that names it, with or without Ensembl's version."""
        kept = np.zeros(len(table), bool)
        for name in self._roles.columns["TRAIT"]:
            kept |= is_trait(table[name], self._trait or "")
        return kept

    def __call__(self, table: Table) -> Table:
        kept = np.ones(len(table), bool)
        if test := self._roles["TEST"]:
            kept &= _is_additive(self._source, table[test])
        if (traits := self._roles["TRAIT"]) and self._trait:
            kept &= self._is_of_trait(table)
            if len(self._offered) < _MOST_NAMED:
                self._offered |= dict.fromkeys(table[traits].unique().to_pylist())
        table = table if kept.all() else table.take(np.flatnonzero(kept))
        self._count += len(table)
        if traits and not self._allows_several:
            self._kept |= dict.fromkeys(table[traits].unique().to_pylist())
            if len(self._kept) > 1:
                raise InputError(
                    f"{self._source} holds several traits{f' of {self._trait}' * bool(self._trait)} in its"
                    f" column {traits}, such as {listing(list(self._kept)[:4])}. Choose one with --trait; or"
                    " if that column names no trait, give --columns TRAIT=none."
                )
        return table

    def require_any(self) -> None:
        if not self._count and self._offered:
            raise InputError(
                f"--trait: {self._source} has no results for '{self._trait}'. It has traits such as"
                f" {listing(list(self._offered)[:8])}."
            )
        if not self._count:
            raise InputError(f"{self._source} has no rows{' whose TEST is ADD' * bool(self._roles['TEST'])}.")
