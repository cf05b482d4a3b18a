"""Samples, and tables joined to them by ID."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.io.files import Inputs
from gwasel.io.people.wide import by_sample
from gwasel.io.repeats import repeated
from gwasel.io.tables.cells import joined, mask, places, texts
from gwasel.io.tables.reading import read_table
from gwasel.io.tables.table import Table, fold
from gwasel.options.shared import MAX_SAMPLES

log = logging.getLogger(__name__)

MALE, FEMALE = 1, 2
SAMPLE_KEYS = ("IID", "ID_2", "EID")
_NOT_VALUES = ("FID", "IID", "SID", "PAT", "MAT")


@dataclass(frozen=True)
class Samples:
    source: str
    iid: pa.Array
    fid: pa.Array | None  # None unless they are real

    def __len__(self) -> int:
        return len(self.iid)

    def keys(self, with_fid: bool) -> pa.Array:
        return joined(self.fid, self.iid, separator="\t") if with_fid else self.iid

    def example(self, with_fid: bool, row: int = 0) -> str:
        if with_fid and self.fid is not None:
            return f"'{self.fid[row]} {self.iid[row]}'"
        return f"'{self.iid[row]}'"


@dataclass(frozen=True)
class SampleTable:
    """Value columns, and for each sample its row, or -1."""

    table: Table
    ids: pa.Array
    rows: Array

    def spread(self, values: Array, absent: float) -> Array:
        """Values by row as values by sample."""
        return np.append(values, absent)[self.rows]


def make_samples(source: str, iid: pa.Array, fid: pa.Array | None) -> Samples:
    if len(iid) > MAX_SAMPLES:
        raise InputError(f"{source} has {len(iid):,} samples; the limit is {MAX_SAMPLES:,}.")
    real = fid is not None and not pc.all(pc.is_in(fid, pa.array(["0", ""], fid.type))).as_py()
    return Samples(source, iid, fid if real else None)


def sexes_of(column: pa.Array) -> Array:
    """MALE, FEMALE or 0."""
    words = texts(["1", "2", "M", "F", "MALE", "FEMALE"])
    return np.array([*[MALE, FEMALE] * 3, 0], np.int8)[places(pc.utf8_upper(column), words)]


def split_ids(table: Table) -> tuple[Samples, Table]:
    """A sample table's IDs, and its other columns."""
    iid, fid = table.find(*SAMPLE_KEYS), table.find("FID", "ID_1")
    if iid is None:
        fid, iid = (0, 1) if len(table.columns) > 1 else (None, 0)
    kept = [i for i, name in enumerate(table.names) if i not in (fid, iid) and fold(name) not in _NOT_VALUES]
    names = [table.names[i] if table.has_header else f"V{n + 1}" for n, i in enumerate(kept)]
    samples = make_samples(table.source, table.columns[iid], None if fid is None else table.columns[fid])
    return samples, replace(table, names=names, columns=[table.columns[i] for i in kept])


def _as_one_word(samples: Samples) -> list[pa.Array]:
    """FID_IID, as PLINK names the samples of a VCF or BGEN. An unknown FID was 0, or the IID again."""
    families = [samples.iid, texts(["0"] * len(samples))] if samples.fid is None else [samples.fid]
    return [joined(fid, samples.iid, separator="_") for fid in families]


def match_samples(samples: Samples, others: Samples, values: Table | None) -> Array:
    """Each sample's row among `others`, or -1. Rows that repeat an ID must agree in `values`."""
    with_fid = samples.fid is not None and others.fid is not None
    ours, theirs = samples.keys(with_fid), others.keys(with_fid)
    one_to_one = ours.equals(theirs) and with_fid == (samples.fid is not None)
    rows = np.arange(len(ours)) if one_to_one else places(ours, theirs)
    if not (rows >= 0).any() and not with_fid:
        joins = [(ours, key) for key in _as_one_word(others)] + [
            (key, theirs) for key in _as_one_word(samples)
        ]
        ours, theirs = max(joins, key=lambda join: np.count_nonzero(places(*join) >= 0))
        rows = places(ours, theirs)
    found = rows[rows >= 0]
    if not len(found):
        hint = ""
        if values is not None and not values.has_header:
            hint = " With no column named IID, the first two are taken as FID and IID."
        raise InputError(
            f"{others.source}: no sample matches {samples.source}, which has IDs such as"
            f" {samples.example(with_fid)} where this has {others.example(with_fid)}.{hint}"
        )
    if (uses := np.bincount(found)).max() > 1:
        raise InputError(
            f"{others.source}: IID '{others.iid[uses.argmax()]}' belongs to several families in"
            f" {samples.source}. Add an FID column."
        )
    if values is not None and len(found) < len(theirs):
        first = places(theirs, theirs)
        for column in values.columns:
            if (clash := mask(pc.not_equal(column, column.take(first))) & np.isin(first, found)).any():
                raise InputError(
                    f"{others.source}: sample {others.example(with_fid, int(clash.argmax()))} has two rows"
                    " that differ. Keep one."
                )
    log.log(
        logging.INFO if 2 * len(found) >= min(len(ours), len(theirs)) else logging.WARNING,
        f"{others.source}: {len(found):,} of its {len(theirs):,} rows match a sample.",
    )
    return rows


def read_sample_table(inputs: Inputs, source: Any, samples: Samples, role: str) -> SampleTable:
    return sample_table(by_sample(inputs, source, SAMPLE_KEYS, role, samples.iid), samples, role)


def sample_table(table: Table, samples: Samples, role: str) -> SampleTable:
    if not len(table):
        raise InputError(f"{table.source} has no rows.")
    if table.in_memory and table.find(*SAMPLE_KEYS) is None:
        if len(table) != len(samples):
            raise InputError(
                f"{role} has {len(table):,} rows for {len(samples):,} samples. Add an IID column to join by."
            )
        return SampleTable(table, samples.iid, np.arange(len(samples)))
    others, values = split_ids(table)
    if not values.columns:
        raise InputError(
            f"{table.source} has no columns besides the IDs. Name the ID column IID: otherwise the first two"
            " are FID and IID."
        )
    rows = match_samples(samples, others, values)
    if len(used := np.unique(rows[rows >= 0])) < len(others):  # other people's rows cannot be at fault
        among_used = np.where(rows < 0, -1, np.searchsorted(used, rows))
        return SampleTable(values.take(used), others.iid.take(used), among_used)
    return SampleTable(values, others.iid, rows)


def read_sample_list(inputs: Inputs, path: str, samples: Samples) -> Array:
    """A mask of the samples that a --keep or --remove file names."""
    table = read_table(inputs, path, SAMPLE_KEYS)
    if not len(table):
        return np.zeros(len(samples), bool)
    return match_samples(samples, split_ids(table)[0], None) >= 0


def require_unique(samples: Samples) -> None:
    keys = samples.keys(samples.fid is not None)
    if (repeats := repeated(keys)).any():
        raise InputError(
            f"{samples.source}: sample {samples.example(True, int(repeats.argmax()))} appears twice. Make"
            " the IDs unique."
        )
