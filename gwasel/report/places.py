"""From what `--locus` says to a place on the genome, which each run then draws in its own way."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from gwasel.core.errors import InputError
from gwasel.report.run import Run, of_trait

FLANK = 250_000

_RANGE = re.compile(r"(.+):(\d[\d,]{0,15})-(\d[\d,]{0,15})")


class Place(NamedTuple):
    chromosome: str | None  # None for a predictor that has no position
    start: float
    end: float
    variant: str | None = None
    trait: str | None = None
    is_exact: bool = False  # otherwise a figure may widen it, to hold a credible set


def _about(row: dict[str, Any], variant: str, trait: str | None = None) -> Place:
    if not row["POS"]:
        return Place(None, 0, 0, variant, trait)
    return Place(row["CHROM"], max(row["POS"] - FLANK, 0), row["POS"] + FLANK, variant, trait)


def _first(table: pa.Table | None, column: str, name: str) -> dict[str, Any] | None:
    if (
        table is None
        or column not in table.column_names
        or (row := pc.index(table[column], name).as_py()) < 0
    ):
        return None
    return table[row : row + 1].to_pylist()[0]


def _variants(run: Run, name: str) -> Iterator[Place]:
    tables = run.tables
    searches = [("signals", "LEAD", "LEAD"), ("signals", "RSID", "LEAD"), ("variants", "ID", "ID")]
    if "pairs" in tables:
        searches = [("summary", "LEAD1", "LEAD1"), ("surroundings", "ID", "ID")]
        searches += [("summary", "LEAD2", "LEAD1"), ("summary", "SHARED_LEAD", "LEAD1")]
        searches += [("summary", "SHARED_RSID", "LEAD1"), ("surroundings", "RSID", "ID")]
    for table, column, own in searches:
        if row := _first(tables.get(table), column, name):
            yield _about(row, row[own])
    for column in ("ID", "GIVEN"):
        if run.source and (row := _first(run.source.variants.table, column, name)):
            yield _about(row, row["ID"])


def _traits(run: Run, name: str) -> Iterator[Place]:
    if "traits" in run.tables:
        for trait in of_trait(run.tables["traits"], "TRAIT", name).to_pylist():
            if lead := _first(run.tables["variants"], "ID", trait["LEAD"]):
                yield _about(lead, trait["LEAD"], trait["TRAIT"])
            else:
                yield _about(trait, trait["LEAD"], trait["TRAIT"])
    for column in ("TRAIT2", "TRAIT1") if "pairs" in run.tables else ():
        for pair in of_trait(run.tables["pairs"], column, name).sort_by([("H4", "descending")]).to_pylist():
            if lead := _first(run.tables["summary"], "LEAD1", pair["LEAD1"]):
                yield _about(lead, pair["LEAD1"], pair[column])


def _genes(run: Run, name: str) -> Iterator[Place]:
    for gene in run.genes_called(name):
        if gene.get("GENE_ID"):  # which may be the name of a trait
            yield from _traits(run, gene["GENE_ID"])
        yield Place(gene["CHROM"], max(gene["START"] - FLANK, 0), gene["END"] + FLANK)


def locate(name: str, runs: list[Run]) -> Place:
    """Any run may know the name. An ID that looks like a range is taken as the ID."""
    for search in (_variants, _traits, _genes):
        for run in runs:
            if found := next(search(run, name), None):
                return found
    if span := _RANGE.fullmatch(name):
        start, end = (int(edge.replace(",", "")) for edge in span.groups()[1:])
        if end <= start:
            raise InputError(f"--locus {name} must end after it starts.")
        return Place(span[1], start, end, is_exact=True)
    raise InputError(
        f"--locus {name}: no run has a variant or a trait of that name, and no gene of --genes has it. Give"
        " a LEAD or RSID of signals.tsv, or a range of base pairs such as 22:21800000-22100000."
    )
