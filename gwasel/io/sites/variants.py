"""Variants, their chromosomes, and lists joined to them by ID."""

import logging
import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError, counted, listing
from gwasel.io.files import Inputs
from gwasel.io.repeats import repeated
from gwasel.io.sites.columns import NAMES
from gwasel.io.tables.cells import joined, mask, places, texts
from gwasel.io.tables.reading import read_table
from gwasel.io.tables.table import fold
from gwasel.options.shared import MAX_VARIANTS, AnalysisOptions

log = logging.getLogger(__name__)

VARIANT_KEYS, CHROMOSOME_KEYS, POSITION_KEYS = NAMES["ID"], NAMES["CHR"], NAMES["POS"]
NOT_AUTOSOMES = ("X", "Y", "MT")
CHROMOSOME_SPAN = 1 << 42

_ON_X = ("PAR1", "PAR2", "XY")  # inherited as autosomes are, but placed on X
_LIST_COMMENT = re.compile(r"(^|[ \t])#+([ \t].*)?$", re.MULTILINE)
_CHROMOSOME_RANGE = re.compile(r"(?:chr)?(\d{1,4})-(?:chr)?(\d{1,4})", re.IGNORECASE)


class Chromosomes(NamedTuple):
    names: list[str]  # in order of appearance
    codes: Array  # each variant's place among the names


def chromosome_name(text: str, autosomes: int) -> str:
    """One spelling for each chromosome: chr1 and 1.0 are 1, and for humans 23 is X."""
    name = re.sub(r"^(CHR)?(0(?=[XYM]))?|\.0$", "", text.upper())
    if name.isascii() and name.isdigit() and len(name) < 9:
        beyond = int(name) - autosomes
        return ("X", "Y", "XY", "MT")[beyond - 1] if 1 <= beyond <= 4 else str(int(name))
    return "MT" if name == "M" else name


@dataclass(frozen=True)
class Variants:
    source: str
    table: pa.Table  # CHROM POS ID A1 A2, and the ID as the file gave it
    autosomes: int = 22
    is_window: bool = False  # whether the file has others, which were not read

    def __len__(self) -> int:
        return len(self.table)

    def column(self, name: str) -> pa.Array:
        column = self.table[name]
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()

    @cached_property
    def positions(self) -> Array:
        return pc.fill_null(self.column("POS"), 0).to_numpy()

    @cached_property
    def chromosomes(self) -> Chromosomes:
        coded = pc.fill_null(self.column("CHROM"), "0").dictionary_encode()
        spelled = [chromosome_name(text, self.autosomes) for text in coded.dictionary.to_pylist()]
        numbers = {name: number for number, name in enumerate(dict.fromkeys(spelled))}
        by_spelling = np.array([numbers[name] for name in spelled], np.int32)
        return Chromosomes(list(numbers), by_spelling[coded.indices.to_numpy()])

    @cached_property
    def _physical(self) -> dict[str, int]:
        """A number for each chromosome that has variants. The pseudo-autosomal regions have X's."""
        numbers = {name: number for number, name in enumerate(self.chromosomes.names)}
        on_x = [numbers[name] for name in ("X", *_ON_X) if name in numbers]
        return numbers | dict.fromkeys(("X", *_ON_X) if on_x else (), on_x[0] if on_x else -1)

    @cached_property
    def physical_chromosomes(self) -> Array:
        names, codes = self.chromosomes
        return np.array([self._physical[name] for name in names], np.int32)[codes]

    def chromosomes_of(self, column: pa.Array) -> Array:
        """Another file's chromosomes, as physical ones; -1 for one that has no variants."""
        coded = column.dictionary_encode()
        spelled = (chromosome_name(text, self.autosomes) for text in coded.dictionary.to_pylist())
        return np.array([self._physical.get(name, -1) for name in spelled], np.int64)[
            coded.indices.to_numpy()
        ]

    def on(self, *chromosomes: str) -> Array:
        names, codes = self.chromosomes
        return np.isin(names, chromosomes)[codes]

    @cached_property
    def places(self) -> Array:
        """A position along the whole genome."""
        return genome_places(self.physical_chromosomes, self.positions)

    def take(self, rows: Array) -> Variants:
        """Some variants, given in ascending order."""
        if len(rows) == len(self):
            return self
        kept = np.zeros(len(self), bool)
        kept[rows] = True
        return Variants(self.source, self.table.filter(kept), self.autosomes)

    def alleles(self, rows: Array, second: Array) -> pa.Array:
        """Of these variants: A2 where `second`, and otherwise A1."""
        return pc.if_else(second[rows], self.column("A2").take(rows), self.column("A1").take(rows))

    def join(self, ids: pa.Array) -> tuple[Array, Array]:
        """Rows of a list of IDs and the variants they name. A repeated ID names all that had it."""
        variants = places(ids, self.column("ID"))
        rows = np.flatnonzero(variants >= 0)
        given = self.column("GIVEN")
        differs = pc.not_equal(given, self.column("ID"))
        renamed = np.flatnonzero(mask(pc.and_(differs, pc.not_equal(given, "."))))
        if not len(renamed):
            return rows, variants[rows]
        old = pa.table({"key": given.take(renamed), "variant": renamed})
        listed = pa.table({"key": ids, "row": np.arange(len(ids))})
        pairs = old.join(listed, "key", join_type="inner", use_threads=False)
        pairs = pairs.sort_by([("row", "ascending"), ("variant", "ascending")])
        more_rows, more_variants = pairs["row"].to_numpy(), pairs["variant"].to_numpy()
        return np.append(rows, more_rows), np.append(variants[rows], more_variants)

    def no_match(self, source: str, ids: pa.Array) -> InputError:
        theirs = f"'{ids[0]}'" if len(ids) else "none"
        return InputError(
            f"{source}: no ID matches a variant of {self.source}, which has IDs such as"
            f" '{self.column('ID')[0]}' where this has {theirs}. If these hold positions, check the genome"
            " build."
        )


def least_distance(min_distance: int | None, inter_chr: bool | None) -> int:
    """Between the places of two variants that pass these filters."""
    return CHROMOSOME_SPAN // 2 if inter_chr else min_distance or 0


def genome_places(chromosomes: Array, positions: Array) -> Array:
    return chromosomes.astype(np.int64) * CHROMOSOME_SPAN + positions


def make_variants(source: str, table: pa.Table, autosomes: int, is_window: bool = False) -> Variants:
    """From CHROM POS ID A1 A2. IDs that are repeated or `.` become CHROM:POS:A2:A1."""
    if len(table) > MAX_VARIANTS:
        raise InputError(f"{source} has {len(table):,} variants; the limit is {MAX_VARIANTS:,}.")
    ids = given = Variants(source, table).column("ID")
    if (unusable := repeated(given) | mask(pc.equal(given, "."))).any():
        if table["POS"].null_count:
            raise InputError(f"{source}: two predictors are named '{given[unusable.argmax()]}'. Rename one.")
        rows = table.filter(unusable)
        made = joined(*(rows[name].combine_chunks() for name in ("CHROM", "POS", "A2", "A1")), separator=":")
        ids = pc.replace_with_mask(given, unusable, made)
        if (again := repeated(ids)).any():  # the same site twice
            numbered = joined(ids.filter(again), pa.array(np.flatnonzero(again) + 1), separator="#")
            ids = pc.replace_with_mask(ids, again, numbered)
        log.info(
            f"{source}: a repeated or '.' ID is replaced by CHROM:POS:A2:A1 in"
            f" {counted(unusable.sum(), 'variant')}."
        )
    return Variants(
        source, table.set_column(2, "ID", ids).append_column("GIVEN", given), autosomes, is_window
    )


def unplaced(ids: pa.Array) -> pa.Table:
    """Variant columns for predictors that have only names."""
    unknown = pa.nulls(len(ids), pa.large_string())
    return pa.table(
        {"CHROM": unknown, "POS": pa.nulls(len(ids), pa.int64()), "ID": ids, "A1": unknown, "A2": unknown}
    )


def _mask_of(variants: Variants, ids: pa.Array, source: str) -> Array:
    """A mask of the variants that a list names."""
    rows, found = variants.join(ids)
    if len(ids) and not len(rows) and not variants.is_window:
        raise variants.no_match(source, ids)
    log.info(f"{source}: {len(np.unique(rows)):,} of its {len(ids):,} IDs match a variant.")
    return np.bincount(found, minlength=len(variants)) > 0


def _may_have_header(text: str) -> bool:
    """Whether a list has several columns, and an early line of about their width names an ID column."""
    lines = [re.split(r"[\s,;]+", line.strip()) for line in text[:8192].split("\n")[:50]]
    widest = max(map(len, lines[1:]), default=1)
    words = (word for line in lines if 1 < len(line) <= widest + 1 for word in line)
    return widest > 1 and any(fold(word.strip('"')) in VARIANT_KEYS for word in words)


def read_variant_list(inputs: Inputs, path: str, variants: Variants) -> Array:
    """As in PLINK every word is an ID, unless a header names the column that holds them.

    A # that stands apart begins a comment.
    """
    text = _LIST_COMMENT.sub("", inputs.text(path))
    if _may_have_header(text):
        table = read_table(inputs, path, VARIANT_KEYS)
        if (index := table.find(*VARIANT_KEYS)) is not None:
            return _mask_of(variants, table.columns[index], path)
    words = [word.strip('",;') for word in text.split()]
    # Commas and semicolons separate IDs, but may be part of one too.
    compound = (word for word in words if "," in word or ";" in word)
    parts = [part.strip('"') for word in compound for part in re.split("[,;]", word)]
    return _mask_of(variants, texts([word for word in words + parts if word]), path)


def _spelled_out(item: str, autosomes: int) -> set[str]:
    """The chromosomes of one item of --chr, which may be a range."""
    span = _CHROMOSOME_RANGE.fullmatch(item)
    items = map(str, range(int(span[1]), int(span[2]) + 1)) if span else [item]
    return {chromosome_name(text, autosomes) for text in items}


class Window(NamedTuple):
    """What --chr, --from-bp and --to-bp select."""

    chromosomes: frozenset[str]
    first: int
    last: int
    autosomes: int

    @classmethod
    def of(cls, options: AnalysisOptions, autosomes: int) -> Window | None:
        names = frozenset(name for item in options.chr for name in _spelled_out(item, autosomes))
        last = CHROMOSOME_SPAN if options.to_bp is None else min(options.to_bp, CHROMOSOME_SPAN)
        return cls(names, min(options.from_bp or 0, last), last, autosomes) if names else None

    def has(self, chromosome: str) -> bool:
        return chromosome_name(chromosome, self.autosomes) in self.chromosomes

    def holds(self, chromosomes: pa.Array, positions: Array) -> Array:
        coded = chromosomes.dictionary_encode()
        chosen = np.array(list(map(self.has, coded.dictionary.to_pylist())), bool)[coded.indices.to_numpy()]
        return chosen & (self.first <= positions) & (positions <= self.last)


def on_chromosomes(variants: Variants, wanted: tuple[str, ...]) -> Array:
    """A mask of the variants on the chromosomes of --chr, or else on autosomes."""
    names, codes = variants.chromosomes
    if too_high := [name for name in names if name.isdecimal() and variants.autosomes < int(name[:9]) < 100]:
        raise InputError(
            f"{variants.source} has chromosome {too_high[0]}, more than a species with {variants.autosomes}"
            " autosomes has. Give the number of autosomes with --chr-set."
        )
    if not wanted:
        return np.array([name not in NOT_AUTOSOMES for name in names])[codes]
    chosen: set[str] = set()
    for item in wanted:
        spelled = _spelled_out(item, variants.autosomes)
        if not spelled & set(names) and not variants.is_window:
            log.warning(
                f"--chr {item}: {variants.source} has no such chromosome. It has {listing(names, 30)}."
            )
        chosen |= spelled
    return np.array([name in chosen for name in names])[codes]
