"""Intervals from BED, GTF, GFF or a table, brought to one layout: BED's, with a name."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError, listing
from gwasel.io.sites.variants import CHROMOSOME_KEYS
from gwasel.io.tables.cells import joined, mask, positions, texts
from gwasel.io.tables.shape import COMMENTS
from gwasel.io.tables.table import Table

START_KEYS, END_KEYS = ("START", "CHROMSTART"), ("END", "CHROMEND", "STOP")
NAME_KEYS = ("REGION", "GENE", "SET", "NAME", "GENE_NAME", "SYMBOL", "GENE_ID")

_FEATURE = r"^([^#\s]\S*)\t[^\t\n]*\t{}\t(\d+)\t(\d+)\t[^\t\n]*\t([^\t\n]*)\t[^\t\n]*\t(.*)"
_ATTRIBUTES = [re.compile(rf'(?:^|;) *{key}[ =]"?([^";]+)') for key in ("gene_name", "Name", "gene_id", "ID")]


class Intervals(NamedTuple):
    """Each holds the 1-based positions from its start + 1 to its end."""

    source: str
    chromosomes: pa.Array
    starts: Array
    ends: Array
    names: pa.Array
    strands: pa.Array | None = None  # as the file gives them
    ids: pa.Array | None = None  # of a gene model's genes, such as Ensembl's

    def label(self, row: int) -> str:
        return f"{self.chromosomes[row]}:{self.starts[row]}"


def is_gene_model(path: str) -> bool:
    return bool({".gtf", ".gff", ".gff3"} & set(Path(path.lower()).suffixes[-2:]))


def genes(path: str, text: str) -> Intervals:
    """The genes of a GTF or GFF file, or its transcripts if it has no lines for genes."""
    for feature in (r"\w*gene", "(?:transcript|mRNA)"):
        if lines := re.findall(_FEATURE.format(feature), text, re.MULTILINE):
            chromosomes, starts, ends, strands, attributes = zip(*lines, strict=True)
            names, ids = (
                [next((m[1] for key in keys if (m := key.search(each))), "") for each in attributes]
                for keys in (_ATTRIBUTES, _ATTRIBUTES[2:])
            )
            columns = [texts(column) for column in (chromosomes, starts, ends)]
            found = checked(Table(path, ["CHROM", "START", "END"], columns, False), texts(names), 1)
            return found._replace(strands=texts(strands), ids=texts([each or None for each in ids]))
    raise InputError(f"{path} has no line for a gene or a transcript, with nine fields separated by tabs.")


def checked(table: Table, given: pa.Array | None, first_base: int) -> Intervals:
    """From three columns. An interval with no name is called by its coordinates."""
    chromosomes, *edges = table.columns
    spelled = joined(chromosomes, joined(*edges, separator="-"), separator=":")
    starts, ends = positions(table, 1, spelled), positions(table, 2, spelled)
    if (backwards := (ends < starts) | (starts < 0)).any():
        raise InputError(
            f"{table.source}: the interval at {spelled[backwards.argmax()]} ends before it starts, or starts"
            " below 0."
        )
    names = spelled if given is None else pc.if_else(pc.is_in(given, texts(["", "."])), spelled, given)
    return Intervals(table.source, chromosomes, starts - first_base, ends, names)


def _all_match(column: pa.Array, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(column, pattern)).as_py())


def _is_gene_first(table: Table) -> bool:
    """MAGMA's layout: gene, chromosome, start, end, and perhaps strand and symbol."""
    if table.has_header or len(table.columns) < 4 or not _all_match(table.columns[3], r"^\d+$"):
        return False
    is_chromosome = r"(?i)^(chr)?(\d{1,2}|X|Y|XY|MT?)$"
    return _all_match(table.columns[1], is_chromosome) and not _all_match(table.columns[0], is_chromosome)


def from_table(table: Table, needs_names: bool) -> Intervals:
    if len(table):
        table = table.take(
            np.flatnonzero(~mask(pc.match_substring_regex(table.columns[0], f"^{COMMENTS.pattern}")))
        )
    if len(table.columns) < 3 or not len(table):
        raise InputError(f"{table.source}: BED intervals need a chromosome, a start and an end on each line.")
    strands = next((each for each in table.columns[5:2:-1] if _all_match(each, r"^[-+.*]$")), None)
    if _is_gene_first(table):
        names = table.columns[5 if len(table.columns) > 5 else 0]
        return checked(table.select([1, 2, 3]), names, 1)._replace(strands=strands)
    found = [table.find(*keys) for keys in (CHROMOSOME_KEYS, START_KEYS, END_KEYS)]
    coordinates = table.select([default if index is None else index for default, index in enumerate(found)])
    if not table.has_header and not coordinates.columns[1][0].as_py()[:1].isdigit():
        raise InputError(
            f"{table.source}: line 1 is no BED interval. A table's header must name its column ID, or START"
            " and END; and a file of genes must end in .gtf, .gff or .gff3."
        )
    name = table.find(*NAME_KEYS, "ID")
    if name is None and len(table.columns) > 3 and needs_names:
        if table.has_header:
            raise InputError(
                f"{table.source}: which of {listing(table.names)} names the region? Call that column REGION"
                " or GENE."
            )
        name = 3
    # R's GRanges count from 1.
    return checked(
        coordinates, None if name is None else table.columns[name], table.find("SEQNAMES") is not None
    )._replace(strands=strands)
