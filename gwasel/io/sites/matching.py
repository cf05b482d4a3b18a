"""The one way from a table's rows to variants: by ID, else by position, and always checking alleles."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasel.core.arrays import Array, ranges
from gwasel.core.errors import InputError, counted
from gwasel.io.repeats import hashes
from gwasel.io.sites.alleles import DISAGREE, Compared, compare, mirrored, signs_by_strand
from gwasel.io.sites.sites import Placed, Sites, table_sites
from gwasel.io.sites.variants import Variants, genome_places
from gwasel.io.tables.cells import holds
from gwasel.io.tables.table import Table, Wanted

log = logging.getLogger(__name__)

_LEAST_SHARE = 0.01  # of positions. Fewer may coincide by chance with another build's
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2^64 / φ, whose multiples spread any keys evenly


class Match(NamedTuple):
    """Pairs of a row and a variant that it is about."""

    labels: pa.Array  # what to call each of the table's rows
    rows: Array
    variants: Array
    signs: Array  # 1 where the row's effect allele is A1, -1 where it is A2, and 0 where that cannot be told
    as_written: Array  # the same, if both are on one strand
    refused: Array  # the rows that are for other alleles


def _listed_ids(sites: Sites) -> Iterator[tuple[pa.Array, Array]]:
    """Each column of IDs, with the row of each."""
    for column in sites.ids:
        yield column, np.arange(len(column))
        if holds(column, ","):  # FinnGen and deCODE list all of a variant's rsIDs
            lists = pc.split_pattern(column, ",")
            yield lists.flatten(), pc.list_parent_indices(lists).to_numpy()


def _among(values: Array, others: Array, size: int) -> Array:
    """np.isin, for indices below `size`."""
    return np.bincount(others, minlength=size)[values] > 0


def _by_id(sites: Sites, variants: Variants) -> tuple[Array, Array]:
    """The column that matches most goes first, and the others serve the rows that it leaves."""
    joins = []
    for ids, owners in _listed_ids(sites):
        listed, found = variants.join(ids)
        joins.append((owners[listed], found))
    rows = found = np.empty(0, np.int64)
    for more, theirs in sorted(joins, key=lambda join: -len(join[0])):
        new = ~_among(more, rows, len(sites))
        rows, found = np.append(rows, more[new]), np.append(found, theirs[new])
    return rows, found


def stated_places(sites: Placed, variants: Variants) -> Array:
    """Along the variants' genome: -1 if there is none, and past its end on a chromosome that it lacks."""
    if sites.chromosomes is None or sites.positions is None or variants.table["POS"].null_count:
        return np.full(len(sites.numbers), -1)
    numbers = variants.chromosomes_of(sites.chromosomes) % (len(variants.chromosomes.names) + 1)
    return np.where(sites.positions > 0, genome_places(numbers, sites.positions), -1)


def on_genome(places: Array, variants: Variants) -> Array:
    """A mask of the stated places that lie on a chromosome of the variants."""
    return (places >= 0) & (places < genome_places(np.array(len(variants.chromosomes.names)), np.array(0)))


def _by_position(sites: Sites, variants: Variants) -> tuple[Array, Array]:
    """Each row with every variant at its place."""
    nothing = np.empty(0, np.int64)
    stated = stated_places(sites, variants)
    if not len(placed := np.flatnonzero(on_genome(stated, variants))):
        return nothing, nothing
    order = np.argsort(variants.places, kind="stable")
    first, stop = (
        np.searchsorted(variants.places[order], stated[placed], side) for side in ("left", "right")
    )
    sizes = stop - first
    on_these = int(np.isin(variants.physical_chromosomes, variants.chromosomes_of(sites.chromosomes)).sum())
    if np.count_nonzero(sizes) < _LEAST_SHARE * min(len(placed) + sites.skipped, on_these):
        return nothing, nothing
    rows, found = ranges(first, sizes)
    return placed[rows], order[found]


def _is_same_build(sites: Sites, variants: Variants, rows: Array, found: Array) -> bool:
    """Judged by the rows that match by ID."""
    if sites.positions is None or variants.table["POS"].null_count:
        return True
    stated, ours = sites.positions[rows], variants.positions[found]
    moved = np.flatnonzero((stated > 0) & (ours != 0) & (stated != ours))
    if len(moved):
        first = found[moved[0]]
        log.warning(
            f"{sites.source}: {len(moved):,} of {len(rows):,} positions disagree with {variants.source}"
            f" ({variants.column('ID')[first]}: {stated[moved[0]]} against {variants.positions[first]}), as"
            " from another genome build. Variants were joined by ID; check the build of any BED file too."
        )
    return len(moved) <= 0.1 * len(rows)


def _best(owners: Array, quality: Array) -> Array:
    top = np.zeros(owners.max(initial=0) + 1, quality.dtype)
    np.maximum.at(top, owners, quality)
    return quality == top[owners]


class Candidates:
    """Tells which rows `match_sites` could use, at a cost for each that does not grow with the variants.

    It marks a slot for the hash of every ID and place, so a few rows in a hundred pass by chance.
    """

    def __init__(self, variants: Variants) -> None:
        self._variants = variants
        bits = min((64 * len(variants)).bit_length(), 30)
        self._shift = np.uint64(64 - bits)
        self._marked = np.zeros(1 << bits, bool)
        for keys in (hashes(variants.column("ID")), hashes(variants.column("GIVEN")), variants.places):
            self._marked[self._slots(keys)] = True

    def _slots(self, keys: Array) -> Array:
        return (keys.view(np.uint64) * _GOLDEN >> self._shift).view(np.int64)

    def among(self, sites: Sites) -> Array:
        places = stated_places(sites, self._variants)
        kept = self._marked.take(self._slots(places)) & (places >= 0)
        for ids, owners in _listed_ids(sites):
            kept[owners[self._marked.take(self._slots(hashes(ids)))]] = True
        return kept


def about(variants: Variants) -> Wanted:
    """The rows that `match` could use."""
    candidates = Candidates(variants)
    return lambda piece: candidates.among(table_sites(piece))


def match_sites(sites: Sites, variants: Variants) -> Match:
    rows, found = _by_id(sites, variants)
    compared = compare(sites, variants, rows, found)
    named, n_by_id = compared.agreement > DISAGREE, len(rows)
    is_named = np.bincount(rows[named], minlength=len(sites)) > 0
    if _is_same_build(sites, variants, rows, found) and not is_named.all():
        more, theirs = _by_position(sites, variants)
        free = ~is_named[more] & ~_among(theirs, found[named], len(variants))
        rows, found = np.append(rows, more[free]), np.append(found, theirs[free])
        added = compare(sites, variants, more[free], theirs[free])
        compared = Compared(*map(np.append, compared, added, strict=True))
    agreement = compared.agreement
    kept = np.flatnonzero((agreement > DISAGREE) & _best(rows, agreement) & _best(found, agreement))
    wrong, doubtful = mirrored(sites, rows[kept], found[kept], compared.take(kept), kept < n_by_id)
    kept, doubtful = kept[~wrong], doubtful[~wrong]
    if len(refused := np.unique(rows[~_among(rows, rows[kept], len(sites))])):
        log.info(
            f"{sites.source}: other alleles than those of {variants.source} in"
            f" {counted(len(refused), 'row')}."
        )
    if len(refused) and not len(kept):
        raise InputError(
            f"{sites.source}: its rows name variants of {variants.source}, but never with the same alleles."
            " Check the genome build and the allele columns."
        )
    compared = compared.take(kept)
    signs, as_written = (values * ~doubtful for values in (signs_by_strand(compared), compared.signs))
    return Match(sites.labels, rows[kept], found[kept], signs, as_written, refused)


def match(table: Table, variants: Variants) -> Match | None:
    """None if the table has neither IDs nor positions."""
    sites = table_sites(table)
    return match_sites(sites, variants) if sites.ids or sites.is_placed else None
