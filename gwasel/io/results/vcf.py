"""GWAS-VCF, in which each trait is a sample, as a plain table."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasel.core.errors import InputError
from gwasel.io.sites.roles import pick_trait
from gwasel.io.tables.table import Table, fold

_FIXED = ("CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT")
_KEPT = ("CHROM", "POS", "ID", "REF", "ALT", "FILTER")
_FIELDS = ("ES", "SE", "LP", "EZ", "AF", "SI", "SS")
_LATER_NAMES = {"NS": "SS"}
VCF_NAMES = [*_KEPT, "RSID", *_FIELDS]
"""The columns that `Unpacker` makes."""


def is_vcf(names: list[str]) -> bool:
    return tuple(map(fold, names[: len(_FIXED)])) == _FIXED and len(names) > len(_FIXED)


class Unpacker:
    def __init__(self, source: str, names: list[str], trait: str | None) -> None:
        self.trait = pick_trait(source, names[len(_FIXED) :], trait)
        self._names = dict(zip(_FIXED, names, strict=False))
        self.needed = dict.fromkeys([*self._names.values(), self.trait]) | {self._names["POS"]: pa.int64()}

    def _stated_size(self, preamble: str) -> str:
        """From the trait's line of the header."""
        line = re.search(rf"^##(?:SAMPLE|trait)=<ID={re.escape(self.trait)}[,>].*", preamble, re.MULTILINE)
        totals = dict(re.findall(r"Total(Samples|Cases|Controls)=(\d+)", line[0] if line else ""))
        return totals.get("Samples") or str(sum(map(int, totals.values())) or ".")

    def __call__(self, table: Table) -> Table:
        formats = table[self._names["FORMAT"]].dictionary_encode()
        keys = [
            [_LATER_NAMES.get(key, key) for key in text.split(":")] for text in formats.dictionary.to_pylist()
        ]
        if keys and not any("ES" in each for each in keys):
            raise InputError(
                f"{table.source} has no FORMAT field ES, so it is no GWAS-VCF. Genotypes go to --vcf."
            )
        cells = pc.split_pattern(table[self.trait], ":")
        starts, kinds = cells.offsets.to_numpy(), formats.indices.to_numpy()

        def field(name: str, absent: str) -> pa.Array:
            places = np.array([each.index(name) if name in each else -1 for each in keys], int)[kinds]
            lacking = (places < 0) | (starts[:-1] + places >= starts[1:])  # trailing fields may be dropped
            values = cells.values.take(pa.array(starts[:-1] + places, mask=lacking))
            return pc.fill_null(
                values if absent == "." else pc.if_else(pc.equal(values, "."), None, values), absent
            )

        ids, notes = table[self._names["ID"]], table[self._names["INFO"]]
        rsids = pa.repeat(pa.scalar(".", pa.large_string()), len(table))
        if "##INFO=<ID=RSID," in table.preamble:
            rsids = pc.fill_null(pc.struct_field(pc.extract_regex(notes, r"RSID=(?P<id>rs\d+)"), "id"), ".")
            ids = pc.if_else(pc.equal(ids, "."), rsids, ids)
        columns = [ids if name == "ID" else table[self._names[name]] for name in _KEPT]
        size = self._stated_size(table.preamble)
        columns += [rsids, *(field(name, size if name == "SS" else ".") for name in _FIELDS)]
        return replace(table, names=VCF_NAMES, columns=columns)
