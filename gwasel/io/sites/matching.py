"""The one way from a table's rows to variants: by ID, else by position, and always checking alleles."""

import logging
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasel.core.arrays import Array, ranges
from gwasel.core.errors import InputError
from gwasel.io.sites.variants import (
    CHROMOSOME_KEYS,
    POSITION_KEYS,
    VARIANT_KEYS,
    Variants,
    genome_places,
    unplaced,
)
from gwasel.io.tables.cells import joined, mask, places, texts
from gwasel.io.tables.table import Table, Wanted

log = logging.getLogger(__name__)

# The allele that an effect is for, and the other. The first pair that a table has is taken.
_ALLELE_PAIRS = (
    ("EFFECT_ALLELE", "OTHER_ALLELE"),  # GWAS-SSF
    ("EA", "NEA"),
    ("EA", "OA"),
    ("A1", "A2"),  # PLINK 1, fastGWA
    ("ALLELE1", "ALLELE0"),  # regenie, BOLT-LMM
    ("ALLELE1", "ALLELE2"),  # METAL; in SAIGE, the other way round
    ("ALT", "REF"),  # FinnGen; in PLINK 2, A1 says which
)
OF_SAIGE = ("AF_ALLELE2", "AC_ALLELE2")
SITE_KEYS = (
    *VARIANT_KEYS,
    *CHROMOSOME_KEYS,
    *POSITION_KEYS,
    *{key for pair in _ALLELE_PAIRS for key in pair},
)
"""Columns that say which variant a row is about."""

_SPELLED_SITE = r"^(?P<chrom>[^:_]+)[:_](?P<pos>\d+)(?:[:_](?P<ref>[ACGTacgt]+)[:_/](?P<alt>[ACGTacgt]+)|$)"
_LEAST_SHARE = 0.01  # of positions. Fewer may coincide by chance with another build's
_FEWEST_STRANDS, _STRAY_STRANDS = 50, 0.002
_DISAGREE, _UNCHECKED, _OTHER_STRAND, _SAME = range(4)


class Match(NamedTuple):
    """Pairs of a row and a variant that it is about."""

    labels: pa.Array  # what to call each of the table's rows
    rows: Array
    variants: Array
    signs: Array  # 1 where the row's effect allele is A1, -1 where it is A2, and 0 where that cannot be told
    as_written: Array  # the same, if both are on one strand
    refused: Array  # the rows that are for other alleles


def _whole_numbers(column: pa.Array) -> Array:
    """-1 for a row that has no position."""
    valid = pc.match_substring_regex(column, r"^\d{1,12}(\.00?)?$|^\d(\.\d+)?[eE]\+?0?\d$")
    return pc.if_else(valid, column, "-1").cast(pa.float64()).to_numpy().astype(np.int64)


def _is_grouped(column: pa.Array) -> Array:
    return mask(pc.match_substring_regex(column, r"^\d{1,3}(\D\d{3})+$"))


class _Sites:
    """A table's positions and alleles: from their columns, or else from IDs such as 1:1000:G:A."""

    def __init__(self, table: Table, keys: list[int]) -> None:
        self.table = table
        self._spelled = next(
            (
                pc.extract_regex(table.columns[key], _SPELLED_SITE)
                for key in keys
                if pc.any(pc.match_substring_regex(table.columns[key][:1000], _SPELLED_SITE)).as_py()
            ),
            None,
        )
        self.chromosomes = self._column(CHROMOSOME_KEYS, "chrom")
        positions = self._column(POSITION_KEYS, "pos")
        self.positions = None if positions is None else _whole_numbers(positions)
        if not keys and positions is not None and (marked := _is_grouped(positions)).any():
            raise InputError(
                f"{table.source}: the position {positions[marked.argmax()]} has a mark for thousands. Write"
                " plain digits."
            )

    def _column(self, names: tuple[str, ...], field: str = "") -> pa.Array | None:
        if (index := self.table.find(*names)) is not None:
            return self.table.columns[index]
        if field and self._spelled is not None:
            return pc.fill_null(pc.struct_field(self._spelled, field), "")
        return None

    def alleles(self) -> tuple[pa.Array | None, pa.Array | None]:
        for names in _ALLELE_PAIRS:
            effect, other = (self._column((name,)) for name in names)
            if effect is None or other is None:
                continue
            if names == ("ALT", "REF") and (tested := self._column(("A1",))) is not None:
                return tested, pc.if_else(pc.equal(tested, other), effect, other)
            is_saige = names[1] == "ALLELE2" and self.table.find(*OF_SAIGE) is not None
            return (other, effect) if is_saige else (effect, other)
        if (alone := self._column(("A1", "EFFECT_ALLELE", "EA"))) is not None:
            return alone, None
        return self._column((), "alt"), self._column((), "ref")


def _allele_codes(columns: list[pa.Array]) -> tuple[Array, Array]:
    """[column, row] -> a number for each sequence, or -1 for 0, I, D and the like; and the complements'."""
    coded = pc.utf8_upper(pc.fill_null(pa.concat_arrays(columns), "")).dictionary_encode()
    words = coded.dictionary
    codes = coded.indices.to_numpy().reshape(len(columns), -1)
    single = places(words, texts(list("ACGT")))
    is_sequence = mask(pc.match_substring_regex(words, "^[ACGT]+$"))
    numbers = np.where(single >= 0, single, np.where(is_sequence, 4 + np.arange(len(words)), -1))[codes]
    return numbers, np.where((numbers >= 0) & (numbers < 4), 3 - numbers, -2)


def _compare(sites: _Sites, variants: Variants, rows: Array, found: Array) -> Array:
    """As rows: how well the alleles of each pair agree, its sign, and whether they are A/T or C/G."""
    effect, other = sites.alleles()
    if effect is None or not len(rows):
        return np.outer([_UNCHECKED, 0, 0], np.ones(len(rows), int))
    ours = [variants.column(name).take(found) for name in ("A1", "A2")]
    (a1, a2, *stated), (mirrored, _, *flipped) = _allele_codes(
        [*ours, *(column.take(rows) for column in (effect, other) if column is not None)]
    )

    def sign(alleles: list[Array]) -> Array:
        forward, backward = (np.equal(alleles, pair[: len(alleles)]).all(0) for pair in ([a1, a2], [a2, a1]))
        return forward.astype(int) - backward

    same = sign(stated)
    across = sign(flipped)
    known = np.min([a1, a2, *stated], axis=0) >= 0
    agreement = np.select([~known, same != 0, across != 0], [_UNCHECKED, _SAME, _OTHER_STRAND], _DISAGREE)
    return np.array([agreement, np.where(same != 0, same, across) * known, mirrored == a2])


def _signs(agreement: Array, signs: Array, is_palindrome: Array) -> Array:
    """A/T and C/G read the same from either strand. They take the others' strand, if that is all one."""
    others = agreement[(is_palindrome == 0) & (signs != 0)]
    is_one_strand = len(others) >= _FEWEST_STRANDS and np.mean(others == _OTHER_STRAND) < _STRAY_STRANDS
    return signs * (is_one_strand | (is_palindrome == 0))


def _by_id(table: Table, keys: list[int], variants: Variants) -> tuple[Array, Array]:
    """The column that matches most goes first, and the others serve the rows that it leaves."""
    joins = []
    for column in (table.columns[key] for key in keys):
        joins.append(variants.join(column))
        if pc.any(pc.match_substring(column, ",")).as_py():  # FinnGen lists all of a variant's rsIDs
            lists = pc.split_pattern(column, ",")
            listed, found = variants.join(lists.flatten())
            joins.append((pc.list_parent_indices(lists).to_numpy()[listed], found))
    rows = found = np.empty(0, np.int64)
    for more, theirs in sorted(joins, key=lambda join: -len(join[0])):
        new = ~np.isin(more, rows)
        rows, found = np.append(rows, more[new]), np.append(found, theirs[new])
    return rows, found


def _by_position(sites: _Sites, variants: Variants, least_share: float = _LEAST_SHARE) -> tuple[Array, Array]:
    """Each row with every variant at its place."""
    nothing = np.empty(0, np.int64)
    if sites.chromosomes is None or sites.positions is None or variants.table["POS"].null_count:
        return nothing, nothing
    numbers = variants.chromosomes_of(sites.chromosomes)
    placed = np.flatnonzero((numbers >= 0) & (sites.positions > 0))
    stated = genome_places(numbers, sites.positions)[placed]
    order = np.argsort(variants.places, kind="stable")
    first, stop = (np.searchsorted(variants.places[order], stated, side) for side in ("left", "right"))
    sizes = stop - first
    on_these = int(np.isin(variants.physical_chromosomes, numbers).sum())
    if np.count_nonzero(sizes) < least_share * min(len(placed) + sites.table.skipped, on_these):
        return nothing, nothing
    rows, found = ranges(first, sizes)
    return placed[rows], order[found]


def _is_same_build(source: str, sites: _Sites, variants: Variants, rows: Array, found: Array) -> bool:
    """Judged by the rows that match by ID."""
    if sites.positions is None or variants.table["POS"].null_count:
        return True
    stated = sites.positions[rows]
    moved = np.flatnonzero((stated > 0) & (stated != variants.positions[found]))
    if len(moved):
        first = found[moved[0]]
        log.warning(
            f"{source}: {len(moved):,} of {len(rows):,} positions disagree with {variants.source}"
            f" ({variants.column('ID')[first]}: {stated[moved[0]]} against {variants.positions[first]}), as"
            " from another genome build. Variants were joined by ID; check the build of any BED file too."
        )
    return len(moved) <= 0.1 * len(rows)


def _best(owners: Array, quality: Array) -> Array:
    top = np.zeros(owners.max(initial=0) + 1, quality.dtype)
    np.maximum.at(top, owners, quality)
    return quality == top[owners]


def _keys(table: Table) -> list[int]:
    return [index for name in VARIANT_KEYS if (index := table.find(name)) is not None]


def _labels(table: Table, sites: _Sites) -> pa.Array:
    """A row's ID; or else its place, or its number."""
    keys = _keys(table)
    if keys and not pc.any(absent := pc.is_in(table.columns[keys[0]], texts(["", ".", "NA", "#NA"]))).as_py():
        return table.columns[keys[0]]
    if sites.chromosomes is None or sites.positions is None:
        made = pa.array(np.arange(len(table)) + 1).cast(pa.large_string())
    else:
        made = joined(sites.chromosomes, pa.array(sites.positions), separator=":")
    return pc.if_else(absent, made, table.columns[keys[0]]) if keys else made


def about(variants: Variants) -> Wanted:
    """The rows that `match` could use."""

    def wanted(piece: Table) -> Array:
        keys, kept = _keys(piece), np.zeros(len(piece), bool)
        kept[_by_id(piece, keys, variants)[0]] = True
        kept[_by_position(_Sites(piece, keys), variants, 0)[0]] = True
        return kept

    return wanted


def match(table: Table, variants: Variants) -> Match | None:
    """None if the table has neither IDs nor positions."""
    keys = _keys(table)
    sites = _Sites(table, keys)
    if not keys and (sites.chromosomes is None or sites.positions is None):
        return None
    rows, found = _by_id(table, keys, variants)
    compared = _compare(sites, variants, rows, found)
    named = compared[0] > _DISAGREE
    if (
        _is_same_build(table.source, sites, variants, rows, found)
        and not np.isin(np.arange(len(table)), rows[named]).all()
    ):
        more, theirs = _by_position(sites, variants)
        free = ~np.isin(more, rows[named]) & ~np.isin(theirs, found[named])
        rows, found = np.append(rows, more[free]), np.append(found, theirs[free])
        compared = np.hstack([compared, _compare(sites, variants, more[free], theirs[free])])
    agreement = compared[0]
    kept = (agreement > _DISAGREE) & _best(rows, agreement) & _best(found, agreement)
    if len(refused := np.setdiff1d(rows, rows[kept])):
        log.info(
            f"{table.source}: {len(refused):,} rows are for other alleles than those of {variants.source}."
        )
    if len(refused) and not kept.any():
        raise InputError(
            f"{table.source}: its rows name variants of {variants.source}, but never with the same alleles."
            " Check the genome build and the allele columns."
        )
    labels = _labels(table, sites)
    return Match(labels, rows[kept], found[kept], _signs(*compared[:, kept]), compared[1, kept], refused)


def described(table: Table) -> pa.Table:
    """The rows as variants: CHROM POS ID A1 A2, with nulls for what the table does not say."""
    sites = _Sites(table, _keys(table))
    columns = dict(zip(("A1", "A2"), sites.alleles(), strict=True))
    if sites.chromosomes is not None and sites.positions is not None:
        columns |= {"CHROM": sites.chromosomes, "POS": pa.array(sites.positions.clip(0))}
    bare = unplaced(_labels(table, sites))
    return pa.table(
        {name: bare[name] if columns.get(name) is None else columns[name] for name in bare.column_names}
    )
