"""What `enrich` reads: a finished scan, reference pairs and gene sets."""

import logging
import os
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.io.cells import places, positions
from gwasel.io.files import Inputs
from gwasel.io.manifest import read_manifest
from gwasel.io.tables import read_table
from gwasel.io.tsv import as_typed
from gwasel.io.variants import Variants, make_variants, unplaced

log = logging.getLogger(__name__)

_SUFFIX = "interactions.tsv"


class ScanFiles(NamedTuple):
    members: Array  # [set, member] -> ID
    variants: Variants | None
    n_tests: int | None


def _scanned_variants(inputs: Inputs, path: str, autosomes: int) -> Variants:
    table = read_table(inputs, path, ("ID",))
    if table.names[:3] != ["CHROM", "POS", "ID"]:
        raise InputError(f"{path} is not a scan's table of variants.")
    ids = as_typed(table.columns[2])
    columns = unplaced(ids)
    if table.columns[1][0].as_py() != "NA":
        columns = columns.set_column(0, "CHROM", table.columns[0]).set_column(
            1, "POS", pa.array(positions(table, 1, ids))
        )
    return make_variants(path, columns, autosomes)


def read_scan(inputs: Inputs, source: Any, top: int) -> ScanFiles:
    """The best sets, and whatever the scan's other files, if beside them, say about the rest."""
    table = read_table(inputs, source, ("ID1",), "interactions")
    columns = [index for number in range(1, 5) if (index := table.find(f"ID{number}")) is not None]
    if not columns or not len(table):
        raise InputError(f"{table.source} must be a scan's {_SUFFIX}, with at least one set.")
    members = np.array(
        [as_typed(table.columns[index][:top]).to_pylist() for index in columns], object
    ).T
    stem = (
        source.removesuffix(_SUFFIX)
        if isinstance(source, str) and source.endswith(_SUFFIX)
        else None
    )
    if stem is None or not os.path.exists(stem + "manifest.json"):
        return ScanFiles(members, None, None)
    manifest = read_manifest(inputs, stem + "manifest.json")
    variants = _scanned_variants(inputs, stem + "variants.tsv", manifest["parameters"]["chr_set"])
    return ScanFiles(members, variants, manifest["results"]["tests"])


def read_pairs(inputs: Inputs, path: str, scan: ScanFiles) -> set[frozenset[str]]:
    """Those of the listed pairs whose variants were scanned."""
    table = read_table(inputs, path, ("ID1", "SNP1", "SNP_A"))
    if len(table.columns) < 2 or not len(table):
        raise InputError(f"{path} must hold two variant IDs on each line.")
    found = table.find("ID1", "SNP1", "SNP_A"), table.find("ID2", "SNP2", "SNP_B")
    first, second = (
        as_typed(table.columns[default if index is None else index])
        for default, index in enumerate(found)
    )
    if scan.variants is not None:
        scanned = np.all(
            [places(ids, scan.variants.column("ID")) >= 0 for ids in (first, second)], axis=0
        )
        if not scanned.any():
            raise scan.variants.no_match(path, first)
        log.info(f"{path}: {scanned.sum():,} of its {len(table):,} pairs were scanned.")
        first, second = first.filter(scanned), second.filter(scanned)
    return {
        frozenset(pair)
        for pair in zip(first.to_pylist(), second.to_pylist(), strict=True)
        if pair[0] != pair[1]
    }


def read_gene_sets(inputs: Inputs, path: str) -> dict[str, set[str]]:
    """A GMT file: a name, a description, then genes, separated by tabs. Genes come in upper case."""
    sets: dict[str, set[str]] = {}
    for number, line in enumerate(inputs.text(path).split("\n"), 1):
        if line.strip() and not line.startswith("#"):
            name, *rest = (cell.strip().strip('"') for cell in line.split("\t"))
            if not (genes := {gene.upper() for gene in rest[1:] if gene}):
                raise InputError(
                    f"{path}, line {number}: a GMT line is a name, a description and genes, separated by tabs."
                )
            sets.setdefault(name, set()).update(genes)
    if not sets:
        raise InputError(f"{path} is empty.")
    return sets
