"""Regions of variants, from a table or from BED intervals."""

import logging
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from gwasel.core.arrays import Array, ranges
from gwasel.core.errors import InputError, counted, listing
from gwasel.io.files import Inputs
from gwasel.io.sites.intervals import NAME_KEYS, START_KEYS, Intervals, from_table, genes, is_gene_model
from gwasel.io.sites.matching import match
from gwasel.io.sites.roles import SITE_KEYS
from gwasel.io.sites.variants import CHROMOSOME_SPAN, VARIANT_KEYS, Variants, genome_places
from gwasel.io.tables.cells import categories, refuse_near_duplicates, texts
from gwasel.io.tables.reading import read_table
from gwasel.io.tables.table import Table, fold

log = logging.getLogger(__name__)

DESCRIPTIVE = (*SITE_KEYS, "CM", "START", "END")
"""Columns that hold no annotation and no region."""


class Regions(NamedTuple):
    names: list[str]
    members: sparse.csc_array  # [variant, region]

    def take(self, variants: Array) -> Regions:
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


def _spans(intervals: Intervals, variants: Variants, window: int) -> tuple[Array, Array, Array]:
    """The variants in genome order, and the range of those that each interval holds."""
    source, chromosomes, starts, ends, *_ = intervals
    if variants.table["POS"].null_count:
        raise InputError(f"{source}: intervals need positions, and {variants.source} has none.")
    numbers = variants.chromosomes_of(chromosomes)
    order = np.argsort(variants.places, kind="stable")

    def count_up_to(edges: Array) -> Array:
        places = genome_places(numbers, edges.clip(-1, CHROMOSOME_SPAN // 2))
        return np.searchsorted(variants.places[order], places, "right")

    first, stop = count_up_to(starts - window), count_up_to(ends + window)
    if not (stop > first).any() and not variants.is_window:
        raise InputError(
            f"{source}: no interval holds a variant of {variants.source}. It begins at {intervals.label(0)},"
            f" and the variants at {variants.column('CHROM')[0]}:{variants.positions[0]}. Check the"
            " chromosome names and the genome build."
        )
    if (elsewhere := numbers < 0).any():
        log.info(
            f"{source}: intervals on chromosomes with no variant: {elsewhere.sum():,}, as at"
            f" {intervals.label(int(elsewhere.argmax()))}."
        )
    return order, first, stop


def in_intervals(inputs: Inputs, path: str, variants: Variants) -> Array:
    """A mask of the variants inside any interval of a file."""
    if is_gene_model(path):
        intervals = genes(path, inputs.text(path))
    else:
        intervals = from_table(read_table(inputs, path, START_KEYS), needs_names=False)
    order, first, stop = _spans(intervals, variants, 0)
    length = len(order) + 1
    depth = np.cumsum(np.bincount(first, minlength=length) - np.bincount(stop, minlength=length))
    inside = np.empty(len(order), bool)
    inside[order] = depth[:-1] > 0
    log.info(f"{path}: {counted(inside.sum(), 'variant')} in its {counted(len(first), 'interval')}.")
    return inside


def _from_intervals(intervals: Intervals, variants: Variants, window: int) -> tuple[pa.Array, Array, Array]:
    """Each row's region name, then the rows and the variants that they hold, pair by pair."""
    order, first, stop = _spans(intervals, variants, window)
    rows, found = ranges(first, stop - first)
    return intervals.names, rows, order[found]


def _from_table(table: Table, variants: Variants) -> tuple[pa.Array, Array, Array]:
    matched = match(table, variants)
    labels, rows, found = matched[:3] if matched else (table.columns[0], *variants.join(table.columns[0]))
    key = None if matched else 0
    others = [
        index for index, name in enumerate(table.names) if index != key and fold(name) not in DESCRIPTIVE
    ]
    name = others[0] if len(others) == 1 else table.find(*NAME_KEYS)
    if name is None:
        raise InputError(
            f"{table.source}: which of {listing(table.names)} is the region? Name that column REGION or"
            " GENE, and the variants' ID."
        )
    if not len(rows):
        raise variants.no_match(table.source, labels)
    return table.columns[name], rows, found


def _read(inputs: Inputs, path: str) -> Intervals | Table:
    if is_gene_model(path):
        return genes(path, inputs.text(path))
    table = read_table(inputs, path, (*VARIANT_KEYS, *START_KEYS))
    if not len(table):
        raise InputError(f"{path} has no rows.")
    are_intervals = table.find(*START_KEYS) is not None or (not table.has_header and len(table.columns) > 2)
    return from_table(table, needs_names=True) if are_intervals else table


def _memberships(inputs: Inputs, path: str, variants: Variants, window: int) -> tuple[pa.Array, Array, Array]:
    if isinstance(found := _read(inputs, path), Intervals):
        return _from_intervals(found, variants, window)
    if window:
        raise InputError(f"--window-kb widens BED intervals, but {path} is a table of variants.")
    return _from_table(found, variants)


def named_intervals(inputs: Inputs, path: str, variants: Variants) -> Intervals:
    """The regions of a file, wherever they lie. In a table of variants, each spans those that it has."""
    if variants.table["POS"].null_count:
        raise InputError(f"{path}: genes need positions, and {variants.source} has none.")
    if isinstance(found := _read(inputs, path), Intervals):
        if (variants.chromosomes_of(found.chromosomes) < 0).all():
            raise InputError(
                f"{path} begins at {found.label(0)}, and has nothing on the chromosomes of {variants.source}."
            )
        return found
    names, rows, members = _from_table(found, variants)
    places = {name: variants.column(name).take(members) for name in ("CHROM", "POS")}
    spans = (
        pa.table(places | {"NAME": names.take(rows)})
        .drop_null()
        .group_by(["NAME", "CHROM"], use_threads=False)
    )
    spans = spans.aggregate([("POS", "min"), ("POS", "max")]).combine_chunks()
    chromosomes, names = (spans[name].combine_chunks() for name in ("CHROM", "NAME"))
    return Intervals(path, chromosomes, spans["POS_min"].to_numpy() - 1, spans["POS_max"].to_numpy(), names)


def read_regions(inputs: Inputs, path: str, variants: Variants, window_kb: float | None) -> Regions:
    """Regions come in the order of their first variants."""
    names, rows, found = _memberships(inputs, path, variants, round(1000 * (window_kb or 0)))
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
    log.info(
        f"{path}: {counted(len(np.unique(found)), 'variant')} in"
        f" {counted(len(np.unique(regions)), 'region')}."
    )
    return Regions([levels[index] for index in order], members.sign())
