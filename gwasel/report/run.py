"""A finished run, as the plots see it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from gwasel.core.arrays import Array
from gwasel.io.results.rows import is_trait
from gwasel.io.sites.variants import Variants
from gwasel.io.tables.cells import texts

if TYPE_CHECKING:
    from gwasel.io.signals.source import Source


def of_trait(table: pa.Table, column: str, name: str) -> pa.Table:
    """The rows that are about a trait, with or without Ensembl's version."""
    return table.filter(is_trait(table[column].combine_chunks().fill_null(""), name))


@dataclass(frozen=True)
class Run:
    """What is costly to read is a function, which only the figure of one locus calls."""

    manifest: dict[str, Any]
    tables: dict[str, pa.Table]
    read_source: Callable[[], Source] | None = None  # its stored signals, which earlier releases lack
    around_pair: Callable[[int], pa.Table] | None = None  # for coloc: the surroundings of any row of pairs

    @cached_property
    def source(self) -> Source | None:
        return self.read_source() if self.read_source else None

    @property
    def autosomes(self) -> int:
        return self.manifest["parameters"].get("chr_set") or 22

    def rows(self, name: str) -> list[dict[str, Any]]:
        return self.tables[name].to_pylist() if name in self.tables else []

    def is_on(self, table: pa.Table, chromosome: str) -> Array:
        """A mask of the rows whose CHROM is this one, however either is spelled."""
        one = Variants("", pa.table({"CHROM": texts([chromosome])}), self.autosomes)
        return one.chromosomes_of(table["CHROM"].combine_chunks().fill_null("")) >= 0

    def genes_called(self, name: str) -> list[dict[str, Any]]:
        """By symbol or ID, with or without Ensembl's version."""
        if (genes := self.tables.get("genes")) is None:
            return []
        columns = [column for column in ("GENE", "GENE_ID") if column in genes.column_names]
        return [gene for column in columns for gene in of_trait(genes, column, name).to_pylist()]

    def genes_on(self, chromosome: str) -> pa.Table | None:
        """Those of --genes; or else the regions, each of which spans its variants."""
        genes = self.tables.get("genes")
        if genes is None and "START" in getattr(self.tables.get("regions"), "column_names", ()):
            genes = self.tables["regions"].rename_columns({"REGION": "GENE"})
        return None if genes is None else genes.filter(self.is_on(genes, chromosome))
