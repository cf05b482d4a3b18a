"""What `enrich` reads: a finished scan, reference pairs and gene sets."""

import logging
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.io.files import Inputs
from gwasel.io.sites.variants import Variants, least_distance, make_variants, unplaced
from gwasel.io.stored.finished import FinishedRun
from gwasel.io.stored.tsv import as_typed
from gwasel.io.tables.cells import numbers, places
from gwasel.io.tables.reading import read_table
from gwasel.io.tables.table import Table

log = logging.getLogger(__name__)

_SUFFIX = "interactions.tsv"


class ScanFiles(NamedTuple):
    members: Array  # [set, member] -> ID
    variants: Variants | None
    n_tests: int | None
    parameters: dict[str, Any]


def _scanned_variants(source: str, run: FinishedRun) -> Variants:
    table = run.table("variants").combine_chunks()
    columns = unplaced(table["ID"].chunk(0)).set_column(0, "CHROM", table["CHROM"])
    if not table["POS"].null_count:
        columns = columns.set_column(1, "POS", table["POS"].cast(pa.int64()))
    return make_variants(source, columns, run.count("parameters", "chr_set"))


def _findings(table: Table, labels: pa.Array) -> Array:
    """The row of each clump's best set, unless other interactions explain it."""
    if (place := table.find("CLUMP")) is None:
        return np.arange(len(table))
    clumps = np.nan_to_num(numbers(table, place, labels))
    flags = table.find("INDEPENDENT")
    echoes = [] if flags is None else clumps[numbers(table, flags, labels) == 0]
    known, firsts = np.unique(clumps, return_index=True)
    return np.sort(firsts[(known > 0) & ~np.isin(known, echoes)])


def read_scan(inputs: Inputs, source: Any, top: int) -> ScanFiles:
    """The best independent sets, and whatever the scan's other files, if beside them, say about the rest."""
    table = read_table(inputs, source, ("ID1",), "interactions")
    columns = [index for number in range(1, 5) if (index := table.find(f"ID{number}")) is not None]
    if not columns or not len(table):
        raise InputError(f"{table.source} must be a scan's {_SUFFIX}, with at least one set.")
    rows = _findings(table, table.columns[columns[0]])
    members = np.array(
        [as_typed(table.columns[index].take(rows[:top])).to_pylist() for index in columns], object
    ).T
    stem = source.removesuffix(f".{_SUFFIX}") if isinstance(source, str) else ""
    if not stem or not FinishedRun.exists(stem):
        return ScanFiles(members, None, None, {})
    run = FinishedRun(inputs, stem)
    return ScanFiles(
        members,
        _scanned_variants(f"{stem}.variants.tsv", run),
        run.count("results", "tests"),
        run.manifest["parameters"],
    )


def read_pairs(inputs: Inputs, path: str, scan: ScanFiles) -> set[frozenset[str]]:
    """Those of the listed pairs that were scanned, as far as the scan's files tell."""
    table = read_table(inputs, path, ("ID1", "CHR1", "SNP_A", "ID_A"))  # snp1 may be an ID
    if len(table.columns) < 2 or not len(table):
        raise InputError(f"{path} must hold two variant IDs on each line.")
    found = table.find("ID1", "SNP1", "SNP_A", "ID_A"), table.find("ID2", "SNP2", "SNP_B", "ID_B")
    first, second = (
        as_typed(table.columns[default if index is None else index]) for default, index in enumerate(found)
    )
    if scan.variants is not None:
        rows = np.array([places(ids, scan.variants.column("ID")) for ids in (first, second)])
        if not (scanned := (rows >= 0).all(axis=0)).any():
            raise scan.variants.no_match(path, first)
        least = least_distance(scan.parameters.get("min_distance"), scan.parameters.get("inter_chr"))
        scanned &= np.ptp(scan.variants.places[rows], axis=0) >= least
        log.info(f"{path}: {scanned.sum():,} of its {len(table):,} pairs were scanned.")
        first, second = first.filter(scanned), second.filter(scanned)
    return {
        frozenset(pair)
        for pair in zip(first.to_pylist(), second.to_pylist(), strict=True)
        if pair[0] not in (pair[1], "SNP1")
    }


def read_gene_sets(inputs: Inputs, path: str) -> dict[str, set[str]]:
    """A GMT file: a name, a description, then genes, separated by tabs. Genes come in upper case."""
    sets: dict[str, set[str]] = {}
    for number, line in enumerate(inputs.text(path).split("\n"), 1):
        if line.strip() and not line.startswith("#"):
            name, *rest = (cell.strip().strip('"') for cell in line.split("\t"))
            if not (genes := {gene.upper() for gene in rest[1:] if gene}):
                raise InputError(
                    f"{path}, line {number}: a GMT line is a name, a description and genes, separated by"
                    " tabs."
                )
            sets.setdefault(name, set()).update(genes)
    if not sets:
        raise InputError(f"{path} is empty.")
    return sets
