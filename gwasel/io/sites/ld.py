"""A matrix of signed correlations, as PLINK, PolyFun, ieugwasr, R and NumPy write one."""

import math
import os
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError, counted
from gwasel.io.files import Inputs
from gwasel.io.genotypes.plink import read_bim
from gwasel.io.sites.sites import SPELLED_SITE, table_sites
from gwasel.io.sites.variants import VARIANT_KEYS
from gwasel.io.tables.cells import joined, numbers, texts
from gwasel.io.tables.reading import read_table
from gwasel.io.tables.table import Table, fold
from gwasel.io.tables.text import text_pieces, whole_table

MAX_SIZE = 50_000
_SLACK = 0.02  # for rounding, and for pairs with unlike missing calls
_ROWS_AT_ONCE = 512
_SEPARATORS = str.maketrans(',;"', "   ")
_NUMBER = re.compile(r"[-+.\deE]+$|(?i:-?nan?)$")
_WITH_ALLELES = r"^(?P<id>.+)_(?P<counted>[ACGT]+|[ID])_(?P<other>[ACGT]+|[ID])$"
_FIRST_OF_PAIR = ("SNP_A", "ID_A")


class Ld(NamedTuple):
    source: str
    matrix: Array  # NaN for a variant that does not vary
    variants: pa.Table | None  # CHROM POS ID A1 A2, as far as they are known
    counts_a1: bool = False  # whether the signs are sure to be for A1
    aliases: pa.Array | None = None  # the names as written, if the IDs are shorter


def squared(source: str, because: str) -> InputError:
    return InputError(f"{source} {because}, so it seems to hold r². Give the signed r, as from PLINK's --r.")


def _require_size(inputs: Inputs, source: str, size: int, copies: int) -> None:
    if size > MAX_SIZE:
        raise InputError(f"{source} has {size:,} columns; the limit is {MAX_SIZE:,}. Give a panel instead.")
    inputs.require_room(source, 4 * copies * size**2, "give a smaller matrix")


def _described(source: str, ids: pa.Array) -> pa.Table:
    """With the places and alleles that the IDs spell, if they do."""
    return table_sites(Table(source, ["ID"], [ids], True)).described()


def _named(source: str, matrix: Array, names: pa.Array) -> Ld:
    """ieugwasr's names, such as rs123_A_G, end with the allele that is counted and the other."""
    parts = pc.extract_regex(names, _WITH_ALLELES)
    if parts.null_count > len(names) / 2:
        return Ld(source, matrix, _described(source, names))
    ids, counted, other = (pc.struct_field(parts, name) for name in ("id", "counted", "other"))
    if (
        pc.any(pc.match_substring_regex(ids, r"^[^:_]+[:_]\d+$")).as_py()
        and not pc.any(pc.invert(pc.match_substring_regex(names, SPELLED_SITE))).as_py()
    ):
        return Ld(
            source, matrix, _described(source, names)
        )  # 1_1000_G_A is an ID, and names no counted allele
    table = (
        _described(source, pc.coalesce(ids, names)).set_column(3, "A1", counted).set_column(4, "A2", other)
    )
    return Ld(source, matrix, table, True, names)


def _from_pairs(inputs: Inputs, table: Table) -> Ld:
    """The table that PLINK writes unless it is asked for a shape."""
    source = table.source
    if (values := table.find("R", "UNPHASED_R", "PHASED_R")) is None:
        raise squared(source, "has no column R")

    def columns(*names: str) -> pa.Array:
        found = [table.find(*(f"{name}_{side}" for name in names)) for side in "AB"]
        if None in found:
            raise InputError(f"{source} must have the columns CHR, BP and SNP for both A and B.")
        return pa.concat_arrays([table.columns[index or 0] for index in found])

    sites = [columns("CHR", "CHROM"), columns("BP", "POS"), columns("SNP", "ID")]
    codes = joined(*sites, separator="\t").dictionary_encode().indices.to_numpy()
    firsts = np.unique(codes, return_index=True)[1]
    _require_size(inputs, source, size := len(firsts), 2)
    matrix = np.full((size, size), np.inf, np.float32)
    one, other = codes.reshape(2, -1)
    matrix[one, other] = matrix[other, one] = numbers(table, values, sites[2])
    np.fill_diagonal(matrix, 1)
    if absent := np.count_nonzero(np.isinf(matrix)) // 2:
        raise InputError(
            f"{source} lacks {absent:,} pairs of its {size:,} variants, as PLINK's window leaves them out."
            " Write all of them, with `--r square`."
        )
    named = Table(source, ["CHR", "POS", "ID"], sites, True).take(firsts)
    return Ld(source, matrix, table_sites(named).described())


def _lines(pieces: Iterator[str]) -> Iterator[list[str]]:
    for piece in pieces:
        yield from filter(None, map(str.split, piece.translate(_SEPARATORS).split("\n")))


def _row(path: str, number: int, words: list[str]) -> Array:
    try:
        return np.array(
            ["nan" if word == "NA" else word for word in words] if "NA" in words else words, np.float32
        )
    except ValueError as error:
        raise InputError(f"{path}, row {number}: {error}. It must be a square matrix of r.") from None


def _from_text(inputs: Inputs, path: str) -> Ld:
    """R and pandas write the names of the columns above, and those of the rows in front."""
    pieces = inputs.pieces(path)
    pieces = chain([start := next(pieces, "")], pieces)
    first = next(_lines(iter([start.lstrip().partition("\n")[0]])), [])
    if set(map(fold, first)) & set(_FIRST_OF_PAIR):
        return _from_pairs(inputs, whole_table(text_pieces(path, pieces, _FIRST_OF_PAIR, set)))
    _require_size(inputs, path, len(first), 2)
    lines, is_named = _lines(pieces), not all(map(_NUMBER.match, first))
    rows: list[Array] = []
    is_triangle = len(first) == 1
    for number, words in enumerate(lines, 1):
        if number > is_named:
            rows.append(_row(path, number, words[is_named and not _NUMBER.match(words[0]) :]))
            if len(rows[-1]) != (expected := len(rows) if is_triangle else len(rows[0])):
                raise InputError(
                    f"{path}, row {number}: {counted(len(rows[-1]), 'value')} where {expected} are expected."
                )
            _require_size(inputs, path, len(rows), 2)
    matrix = _from_triangle(rows) if is_triangle else np.array(rows, ndmin=2)
    return _named(path, matrix, texts(first[-len(rows) :])) if is_named else Ld(path, matrix, None)


def _from_triangle(rows: list[Array]) -> Array:
    matrix = np.empty((len(rows), len(rows)), np.float32)
    for index, row in enumerate(rows):
        matrix[index, : index + 1] = matrix[: index + 1, index] = row
    return matrix


def _from_binary(inputs: Inputs, path: str) -> Array:
    """PLINK's, in single or double precision, as a square or a lower triangle."""
    size = inputs.note(path)
    inputs.require_room(path, 2 * size, "give a smaller matrix")
    for kind in ("f4", "f8"):
        values = np.fromfile(path, kind)
        side, edge = math.isqrt(len(values)), math.isqrt(2 * len(values))
        # Only the right reading puts 1, or NaN, all along the diagonal.
        if side**2 == len(values) and not (np.abs(values[:: side + 1] - 1) > _SLACK).any():
            return values.astype(np.float32, copy=False).reshape(side, side)
        ends = np.cumsum(np.arange(1, edge + 1))
        if edge and ends[-1] == len(values) and not (np.abs(values[ends - 1] - 1) > _SLACK).any():
            return _from_triangle(np.split(values, ends[:-1]))
    raise InputError(f"{path} is neither a square nor a triangle of correlations, with 1 on the diagonal.")


def _from_polyfun(inputs: Inputs, path: str) -> Ld:
    """One triangle with 0.5 on the diagonal, and its variants in a table of the same name."""
    inputs.note(path)
    stem = path.removesuffix(".npz")
    if not (listed := next(filter(os.path.exists, (f"{stem}.parquet", f"{stem}.gz")), None)):
        raise InputError(f"{path} needs the table of its variants beside it, as {stem}.gz or {stem}.parquet.")
    sites = table_sites(read_table(inputs, listed, VARIANT_KEYS))
    _require_size(inputs, path, len(sites), 2)
    matrix = sparse.load_npz(path).astype(np.float32).toarray()
    if len(matrix) == matrix.shape[1] and np.nanmax(np.diag(matrix)) < 1 - _SLACK:
        for start in range(0, len(matrix), _ROWS_AT_ONCE):
            band = slice(start, start + _ROWS_AT_ONCE)
            matrix[band, start:] = whole = matrix[band, start:] + matrix[start:, band].T
            matrix[start:, band] = whole.T
    return Ld(path, matrix, sites.described(), sites.other is not None)


def _with_neighbour(inputs: Inputs, ld: Ld) -> Ld:
    """Named by PLINK 2's .vars; or else by what --write-snplist or --make-just-bim put beside it."""
    plain = re.sub(r"\.(zst|gz)$", "", ld.source)
    stem = re.sub(r"\.ld(\.bin)?$", "", plain)
    if os.path.exists(listed := f"{plain}.vars"):
        return _named(ld.source, ld.matrix, texts(inputs.text(listed).split()))
    if ld.variants is not None or stem == plain:
        return ld
    if os.path.exists(f"{stem}.bim") and len(bim := read_bim(inputs, f"{stem}.bim")) == len(ld.matrix):
        return ld._replace(variants=bim)
    if os.path.exists(listed := f"{stem}.snplist"):
        return _named(ld.source, ld.matrix, texts(inputs.text(listed).split()))
    return ld


def _check(source: str, matrix: Array) -> None:
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1] or len(matrix) < 2:
        raise InputError(f"{source} has the shape {' x '.join(map(str, matrix.shape))}, and must be square.")
    diagonal = np.diag(matrix)
    for start in range(0, len(matrix), _ROWS_AT_ONCE):
        band = slice(start, start + _ROWS_AT_ONCE)
        rows, mirror = matrix[band], matrix[:, band].T
        if (np.abs(diagonal[band] - 1) > _SLACK).any() or (np.abs(rows) > 1 + _SLACK).any():
            raise InputError(f"{source} must hold correlations: from -1 to 1, with 1 on the diagonal.")
        if (np.abs(rows - mirror) > _SLACK).any():
            raise InputError(f"{source} is not symmetric. Write both triangles, as with PLINK's `square`.")
        lone = np.isnan(rows) & ~np.isnan(mirror)
        own = np.arange(len(rows))
        lone[own, own + start] = np.isnan(diagonal[band]) & (np.abs(rows) > 0).any(axis=1)
        if lone.any():
            row, column = np.argwhere(lone)[0] + 1
            raise InputError(f"{source}: row {row + start}, column {column} alone is missing.")


def _read(inputs: Inputs, source: Any) -> Ld:
    if not isinstance(source, str):
        inputs.note_memory("ld", [matrix := np.array(source, np.float32, order="C")])
        return Ld("ld", matrix, None)
    if source.endswith(".npz"):
        return _from_polyfun(inputs, source)
    if source.endswith(".npy"):
        inputs.require_room(source, 1.5 * inputs.note(source), "give a smaller matrix")
        ld = Ld(source, np.load(source, allow_pickle=False).astype(np.float32, copy=False), None)
    elif source.endswith(".bin"):
        ld = Ld(source, _from_binary(inputs, source), None)
    else:
        ld = _from_text(inputs, source)
    return _with_neighbour(inputs, ld) if ld.matrix.ndim else ld


def read_ld(inputs: Inputs, source: Any) -> Ld:
    try:
        ld = _read(inputs, source)
    except InputError:
        raise
    except (ValueError, EOFError, KeyError, BadZipFile) as error:
        name = source if isinstance(source, str) else "ld"
        raise InputError(f"{name} is no matrix of numbers: {error}") from None
    _check(ld.source, ld.matrix)
    if ld.variants is not None and len(ld.variants) != len(ld.matrix):
        raise InputError(
            f"{ld.source} has {len(ld.matrix):,} rows, and {len(ld.variants):,} variants are named for it."
        )
    return ld
