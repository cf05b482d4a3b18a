"""PLINK 1 filesets: checked, then read a few rows at a time."""

import os
import tempfile
import weakref
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.io.files import Inputs
from gwasel.io.genotypes.study import Study
from gwasel.io.people.samples import SampleTable, make_samples, require_unique, sexes_of
from gwasel.io.stored.tsv import write_rows
from gwasel.io.tables.cells import positions
from gwasel.io.tables.table import Table
from gwasel.io.tables.text import read_plink_table

MAGIC = b"\x6c\x1b\x01"

_GAP_BYTES = 1 << 14  # reading this much unwanted costs less than another system call
_READ_BYTES = 1 << 23
_FEW_ROWS = 8


class BedFile:
    """Positional reads, which threads can share and which leave nothing resident."""

    def __init__(self, name: str, file: IO[bytes], row_bytes: int) -> None:
        self._name = name
        self._descriptor = file.fileno()
        self._row_bytes = row_bytes
        weakref.finalize(self, file.close)

    def _read(self, first: int, out: Array) -> None:
        if os.preadv(self._descriptor, [out.data], len(MAGIC) + first * self._row_bytes) != out.size:
            raise InputError(f"{self._name} became shorter while it was being read.")

    def __call__(self, indices: Array) -> Array:
        out = np.empty((len(indices), self._row_bytes), np.uint8)
        if len(indices) <= _FEW_ROWS:  # numpy would take longer over them than the reads do
            for place, index in enumerate(indices.tolist()):
                self._read(index, out[place : place + 1])
            return out
        steps = np.diff(indices)
        windows = indices * self._row_bytes // _READ_BYTES
        breaks = (steps < 1) | ((steps - 1) * self._row_bytes > _GAP_BYTES) | (np.diff(windows) != 0)
        edges = [0, *(np.flatnonzero(breaks) + 1).tolist(), len(indices)]
        listed = indices.tolist()
        for start, stop in pairwise(edges):
            first, span = listed[start], listed[stop - 1] - listed[start] + 1
            if span == stop - start:
                self._read(first, out[start:stop])
            else:
                self._read(first, whole := np.empty((span, self._row_bytes), np.uint8))
                out[start:stop] = whole[indices[start:stop] - first]
        return out


def _row_bytes(n_calls: int) -> int:
    return (n_calls + 3) // 4


def _open_bed(inputs: Inputs, bed: str, bim: str, fam: str, n_variants: int, n_samples: int) -> BedFile:
    size = inputs.note(bed)
    with open(bed, "rb") as file:
        magic = file.read(3)
    if magic[:2] != MAGIC[:2] or magic[2:] not in (b"\x00", b"\x01"):
        if not size:
            raise InputError(f"{bed} is empty.")
        if magic[:2] == MAGIC[:2] and size > 3:
            raise InputError(f"{bed} is a pgen: use --pfile.")
        raise InputError(f"{bed} does not begin with a PLINK bed's magic bytes.")
    rows, columns = (n_variants, n_samples) if magic == MAGIC else (n_samples, n_variants)
    if size != (expected := len(MAGIC) + rows * _row_bytes(columns)):
        raise InputError(
            f"{bed} has {size:,} bytes, but the {n_variants:,} variants of {bim} and the {n_samples:,}"
            f" samples of {fam} need {expected:,}. One of the three is truncated, or from another fileset."
        )
    if magic == MAGIC:
        source: IO[bytes] = open(bed, "rb")  # noqa: SIM115
    else:
        from gwasel.io.genotypes.xarrays import transpose_bed

        source = tempfile.TemporaryFile()  # noqa: SIM115
        source.write(MAGIC)
        transpose_bed(bed, n_variants, n_samples, source)
    return BedFile(bed, source, _row_bytes(n_samples))


def _refuse_short_fam(reader: BedFile, fam: str, n_variants: int, n_samples: int) -> None:
    """A fam that lacks up to three samples gives the right size, but leaves calls in the padding.

    Other tools pad with a constant, so padding is suspect only if it varies as genotypes do.
    """
    if n_samples % 4:
        last = reader(np.unique(np.linspace(0, n_variants - 1, 400).astype(int)))[:, -1]
        codes = np.bincount((last >> 2 * (n_samples % 4)) & 3, minlength=4)
        if min(codes[2], codes[0] + codes[3]) >= max(3, 0.02 * len(last)) and codes[1] < 0.5 * codes[2]:
            raise InputError(
                f"{fam} lists {n_samples:,} samples, but the bed holds genotypes for more. If the fam is"
                " right, clear the bed's padding with `plink2 --make-bed`."
            )


def read_bim(inputs: Inputs, path: str) -> pa.Table:
    chromosomes, stated, ids, a1, a2 = read_plink_table(
        inputs, path, {5: (0, 2, 1, 3, 4), 6: (0, 3, 1, 4, 5)}
    )
    base_pairs = positions(Table(path, ["POS"], [stated], False), 0, ids)
    return pa.table({"CHROM": chromosomes, "POS": base_pairs, "ID": ids, "A1": a1, "A2": a2})


def read_bfile(inputs: Inputs, bed: str, bim: str, fam: str) -> Study:
    fid, iid, sexes, phenotype = read_plink_table(inputs, fam, {6: (0, 1, 4, 5)})
    samples = make_samples(fam, iid, fid)
    variants = read_bim(inputs, bim)
    reader = _open_bed(inputs, bed, bim, fam, len(variants), len(samples))
    _refuse_short_fam(reader, fam, len(variants), len(samples))
    require_unique(samples)
    phenotypes = SampleTable(Table(fam, ["PHENO1"], [phenotype], False), iid, np.arange(len(iid)))
    return Study(bim, variants, samples, phenotypes, reader, None, sexes_of(sexes))


def write_bed(path: Path, blocks: Iterable[Array]) -> None:
    with open(path, "wb") as file:
        file.write(MAGIC)
        for rows in blocks:
            file.write(rows.data)


def _write_columns(path: Path, *columns: Any) -> None:
    with open(path, "wb") as file:
        write_rows(file, pa.table(list(columns), [str(index) for index in range(len(columns))]), inert=False)


def write_bim(path: Path, variants: pa.Table) -> None:
    unmapped = np.zeros(len(variants), np.int8)
    _write_columns(
        path, variants["CHROM"], variants["ID"], unmapped, variants["POS"], variants["A1"], variants["A2"]
    )


def write_fam(path: Path, fid: pa.Array, iid: pa.Array, phenotype: Array) -> None:
    unknown = np.zeros(len(iid), np.int8)
    _write_columns(path, fid, iid, unknown, unknown, unknown, phenotype)
