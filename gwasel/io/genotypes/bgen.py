"""BGEN, through bgen. A1 is the second allele."""

import logging
import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing
from copy import copy
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from gwasel.core.arrays import Array, Reader
from gwasel.core.errors import InputError
from gwasel.io.files import Inputs
from gwasel.io.genotypes.imputed import Site, hard_calls, library, readable, variant_table
from gwasel.io.genotypes.plink import MAGIC, BedFile
from gwasel.io.genotypes.study import Study
from gwasel.io.people.samples import Samples, make_samples, require_unique, sexes_of
from gwasel.io.sites.variants import Window
from gwasel.io.tables.cells import texts
from gwasel.io.tables.reading import read_table

log = logging.getLogger(__name__)


def _oxford_samples(inputs: Inputs, path: str) -> tuple[Samples, Array | None]:
    table = read_table(inputs, path, ("ID_1", "ID"))
    if not table.has_header or len(table) < 2 or table.columns[0][0].as_py() != "0":
        raise InputError(f"{path} must begin with a header such as ID_1 ID_2, and then a line of types.")
    table, second = table.take(np.arange(1, len(table))), table.find("ID_2")
    samples = make_samples(path, table.columns[second or 0], table.columns[0] if second else None)
    return samples, None if (sex := table.find("SEX")) is None else sexes_of(table.columns[sex])


def _indexed_chromosomes(path: str, file: Any) -> list[str]:
    """As the index spells them. It must list every variant, up to the file's very end."""
    with closing(sqlite3.connect(f"{Path(f'{path}.bgi').absolute().as_uri()}?mode=ro", uri=True)) as index:
        query = (
            "SELECT chromosome, COUNT(*), MAX(file_start_position + size_in_bytes) FROM Variant GROUP BY 1"
        )
        names, counts, ends = zip(*index.execute(query), strict=True)
    if sum(counts) != file.header.nvariants:
        raise ValueError(f"it lists {sum(counts):,} of the {file.header.nvariants:,} variants")
    if max(ends) != os.path.getsize(path):
        raise ValueError("it is that of another file")
    return list(names)


def _fetched(path: str, file: Any, window: Window) -> list[Any] | None:
    """The window's records, or None if no index can give them."""
    if not os.path.exists(f"{path}.bgi"):
        return None
    try:
        names = filter(window.has, map(str, _indexed_chromosomes(path, file)))
        records = [record for name in names for record in file.fetch(name, window.first, window.last)]
        if not all(window.first <= record.pos <= window.last for record in records):
            raise ValueError("it is that of another file")
    except (sqlite3.Error, ValueError) as error:
        log.warning(f"{path}.bgi is not used, so the whole file is read: {error}.")
        return None
    return sorted(records, key=lambda record: record.fileoffset)


def _stored(path: str, file: Any, records: list[Any]) -> Iterator[bytes]:
    """The bytes of the header, which names the samples, and of some records."""
    spans = [(0, file.header.offset), *((r.fileoffset, r.next_variant_offset) for r in records)]
    with open(path, "rb") as opened:
        yield from (os.pread(opened.fileno(), stop - start, start) for start, stop in spans)


def _site(record: Any) -> Site:
    name = next((name for name in (record.rsid, record.varid) if name not in ("", ".")), ".")
    return record.chrom, record.pos, name, ",".join(record.alleles[1:]), record.alleles[0]


class _Dosages:
    """Reads each record from its own place in the file, and so needs no index."""

    def __init__(self, path: str, file: Any, records: list[Any]) -> None:
        self._path, self._file, self._records = path, file, records
        self._lock = Lock()

    def __call__(self, indices: Array) -> Array:
        out = np.full((len(indices), self._file.header.nsamples), np.nan, np.float32)
        with self._lock, readable(self._path, "BGEN"):
            for row, index in zip(out, indices.tolist(), strict=True):
                if len(self._records[index].alleles) == 2:
                    row[:] = _expected_copies(copy(self._records[index]))  # a record keeps what it decodes
        return out


def read_bgen(inputs: Inputs, path: str, sample: str | None, window: Window | None) -> Study:
    reader = library("bgen", "bgen").BgenReader
    inputs.require_file(path)
    with readable(path, "BGEN"):
        file = reader(path, delay_parsing=True)
        if window is None or (records := _fetched(path, file, window)) is None:
            inputs.note(path)
            records, window = list(islice(file, None)), None  # list(file) would ask the index for its length
            if len(records) != file.header.nvariants:
                raise ValueError("it is truncated.")
        else:
            inputs.note_window(path, _stored(path, file, records))
        variants = variant_table(path, list(map(_site, records)), window)
        n, named = file.header.nsamples, file.header.has_sample_ids
    if not sample and not named:
        raise InputError(f"{path} does not name its samples: give --sample.")
    samples, sexes = (
        _oxford_samples(inputs, sample) if sample else (Samples(path, texts(file.samples), None), None)
    )
    if len(samples) != n:
        raise InputError(f"{sample} lists {len(samples):,} samples, but {path} has {n:,}.")
    require_unique(samples)
    dosages = _Dosages(path, file, records)
    calls = _kept_calls(path, dosages, len(records), n)
    return Study(path, variants, samples, None, calls, dosages, sexes, is_window=bool(window))


def _kept_calls(path: str, dosages: Reader, n_variants: int, n_samples: int) -> Reader:
    """Decoding is slow, so each variant's hard calls go to a temporary file when they are first read."""
    file, row_bytes = tempfile.TemporaryFile(), -(-n_samples // 4)  # noqa: SIM115
    kept, is_kept = BedFile(path, file, row_bytes), np.zeros(n_variants, bool)
    writing = Lock()

    def read(indices: Array) -> Array:
        new = np.unique(indices[~is_kept[indices]])
        rows = hard_calls(dosages(new))
        with writing:
            for index, row in zip(new.tolist(), rows, strict=True):
                file.seek(len(MAGIC) + index * row_bytes)
                file.write(row.data)
            file.flush()
            is_kept[new] = True
        return kept(indices)

    return read


def _expected_copies(record: Any) -> Array:
    if not record.is_phased and (record.ploidy == 2).all():
        return record.alt_dosage.clip(0, 2)
    chances, ploidy = record.probabilities, record.ploidy
    copies = np.arange(chances.shape[1]) % 2 if record.is_phased else np.arange(chances.shape[1])
    values = (np.nan_to_num(chances) @ copies + 0 * chances[:, 0]) * 2 / np.maximum(ploidy, 1)
    return np.where((ploidy > 0) & (ploidy <= 2), values.clip(0, 2), np.nan)
