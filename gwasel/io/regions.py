"""Regions of variants, from a table or from BED intervals."""

import logging
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from gwasel.core.arrays import Array, offsets
from gwasel.core.errors import InputError, listing
from gwasel.io.cells import categories, joined, positions, refuse_near_duplicates, texts
from gwasel.io.files import Inputs
from gwasel.io.tables import Table, fold, read_table
from gwasel.io.variants import (
    CHROMOSOME_KEYS,
    CHROMOSOME_SPAN,
    POSITION_KEYS,
    VARIANT_KEYS,
    Variants,
    genome_places,
)

log = logging.getLogger(__name__)

DESCRIPTIVE = (
    *VARIANT_KEYS,
    *CHROMOSOME_KEYS,
    *POSITION_KEYS,
    "CM",
    "A1",
    "A2",
    "REF",
    "ALT",
    "START",
    "END",
)
"""Columns that say which variant a row is about."""

_START_KEYS, _END_KEYS = ("START", "CHROMSTART"), ("END", "CHROMEND", "STOP")
_NAME_KEYS = ("REGION", "GENE", "SET", "NAME", "GENE_NAME", "SYMBOL", "GENE_ID")


class Regions(NamedTuple):
    names: list[str]
    members: sparse.csc_array  # [variant, region]

    def take(self, variants: Array) -> "Regions":
        """Over some variants, without the regions that then have none."""
        members = sparse.csc_array(self.members.tocsr()[variants])
        kept = np.flatnonzero(np.diff(members.indptr))
        return Regions([self.names[index] for index in kept], sparse.csc_array(members[:, kept]))

    def variants_of(self, region: int) -> Array:
        return self.members.indices[self.members.indptr[region] : self.members.indptr[region + 1]]

    def labels(self, variants: Array) -> pa.Array:
        """The names of each variant's regions, joined by commas."""
        rows = self.members.tocsr()[variants]
        names = texts(self.names).take(rows.indices)
        lists = pa.LargeListArray.from_arrays(rows.indptr.astype(np.int64), names)
        labels = pc.binary_join(lists, pa.scalar(",", pa.large_string()))
        return pc.if_else(np.diff(rows.indptr) > 0, labels, None)


def no_regions(n_variants: int) -> Regions:
    return Regions([], sparse.csc_array((n_variants, 0)))


def _coordinate_columns(table: Table) -> list[int]:
    """Those of the chromosome, the start and the end: by name, or else the first three."""
    found = [table.find(*keys) for keys in (CHROMOSOME_KEYS, _START_KEYS, _END_KEYS)]
    return [default if index is None else index for default, index in enumerate(found)]


def _spans(table: Table, variants: Variants, window: int) -> tuple[Array, Array, Array]:
    """The variants in genome order, and the range of those that each interval holds."""
    if variants.table["POS"].null_count:
        raise InputError(f"{table.source}: intervals need positions, and {variants.source} has none.")
    if len(table.columns) < 3 or not len(table):
        raise InputError(f"{table.source}: BED intervals need a chromosome, a start and an end on each line.")
    chromosome, start, end = _coordinate_columns(table)
    if not table.has_header and not table.columns[start][0].as_py()[:1].isdigit():
        raise InputError(
            f"{table.source}: line 1 is no BED interval. A table's header must name its column ID, or START"
            " and END."
        )
    labels = joined(table.columns[chromosome], table.columns[start], separator=":")
    starts, ends = positions(table, start, labels), positions(table, end, labels)
    if (backwards := (ends < starts) | (starts < 0)).any():
        raise InputError(
            f"{table.source}: the interval at {labels[backwards.argmax()]} ends before it starts, or starts"
            " below 0."
        )
    numbers = variants.chromosomes_of(table.columns[chromosome])
    order = np.argsort(variants.places, kind="stable")

    def count_up_to(edges: Array) -> Array:
        places = genome_places(numbers, edges.clip(-1, CHROMOSOME_SPAN // 2))
        return np.searchsorted(variants.places[order], places, "right")

    # An interval from s to e holds the 1-based positions s + 1 to e.
    first, stop = count_up_to(starts - window), count_up_to(ends + window)
    if not (stop > first).any():
        raise InputError(
            f"{table.source}: no interval holds a variant of {variants.source}. It begins at {labels[0]},"
            f" and the variants at {variants.column('CHROM')[0]}:{variants.positions[0]}. Check the"
            " chromosome names and the genome build."
        )
    if (elsewhere := numbers < 0).any():
        log.info(
            f"{table.source}: {elsewhere.sum():,} intervals are on chromosomes with no variant, as at"
            f" {labels[elsewhere.argmax()]}."
        )
    return order, first, stop


def in_intervals(inputs: Inputs, path: str, variants: Variants) -> Array:
    """A mask of the variants inside any interval of a BED file."""
    order, first, stop = _spans(read_table(inputs, path, _START_KEYS), variants, 0)
    length = len(order) + 1
    depth = np.cumsum(np.bincount(first, minlength=length) - np.bincount(stop, minlength=length))
    inside = np.empty(len(order), bool)
    inside[order] = depth[:-1] > 0
    log.info(f"{path}: {inside.sum():,} variants lie in its {len(first):,} intervals.")
    return inside


def _interval_names(table: Table) -> pa.Array:
    """An interval with no name is called by its coordinates."""
    name = table.find(*_NAME_KEYS, "ID")
    if name is None and len(table.columns) > 3:
        if table.has_header:
            raise InputError(
                f"{table.source}: which of {listing(table.names)} names the region? Call that column REGION"
                " or GENE."
            )
        name = 3
    chromosome, *ends = (table.columns[index] for index in _coordinate_columns(table))
    spelled = joined(chromosome, joined(*ends, separator="-"), separator=":")
    if name is None:
        return spelled
    given = table.columns[name]
    return pc.if_else(pc.is_in(given, texts(["", "."])), spelled, given)


def _from_intervals(table: Table, variants: Variants, window: int) -> tuple[pa.Array, Array, Array]:
    """Each row's region name, then the rows and the variants that they hold, pair by pair."""
    order, first, stop = _spans(table, variants, window)
    names = _interval_names(table)
    sizes = stop - first
    rows = np.repeat(np.arange(len(sizes)), sizes)
    return names, rows, order[np.arange(len(rows)) + (first - offsets(sizes)[:-1])[rows]]


def _from_table(table: Table, variants: Variants) -> tuple[pa.Array, Array, Array]:
    key, rows, found = variants.join_table(table) or (0, *variants.join(table.columns[0]))
    others = [
        index for index, name in enumerate(table.names) if index != key and fold(name) not in DESCRIPTIVE
    ]
    name = others[0] if len(others) == 1 else table.find(*_NAME_KEYS)
    if name is None:
        raise InputError(
            f"{table.source}: which of {listing(table.names)} is the region? Name that column REGION or"
            " GENE, and the variants' ID."
        )
    if not len(rows):
        raise variants.no_match(table.source, table.columns[key])
    return table.columns[name], rows, found


def read_regions(inputs: Inputs, path: str, variants: Variants, window_kb: float | None) -> Regions:
    """Regions come in the order of their first variants."""
    table = read_table(inputs, path, (*VARIANT_KEYS, *_START_KEYS))
    if not len(table):
        raise InputError(f"{path} has no rows.")
    if table.find(*_START_KEYS) is not None or (not table.has_header and len(table.columns) > 2):
        names, rows, found = _from_intervals(table, variants, round(1000 * (window_kb or 0)))
    elif window_kb:
        raise InputError(f"--window-kb widens BED intervals, but {path} is a table of variants.")
    else:
        names, rows, found = _from_table(table, variants)
    levels, codes = categories(names)
    refuse_near_duplicates(levels, f"{path}: the region column")
    regions = codes[rows]
    found, regions = found[regions >= 0], regions[regions >= 0]
    first = np.full(len(levels), len(variants))
    np.minimum.at(first, regions, found)
    order = np.argsort(first, kind="stable")
    members = sparse.csc_array(
        (np.ones(len(found)), (found, np.argsort(order)[regions])), (len(variants), len(levels))
    )
    log.info(f"{path}: {len(np.unique(found)):,} variants lie in {len(np.unique(regions)):,} regions.")
    return Regions([levels[index] for index in order], members.sign())
