"""Any numeric predictors: a table of samples by predictors, or an array."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gwasel.core.arrays import Array, batches
from gwasel.core.errors import InputError
from gwasel.core.genotypes import MISSING, pack
from gwasel.io.files import Inputs
from gwasel.io.genotypes.study import Study
from gwasel.io.genotypes.xarrays import describe_xarray, is_plink_xarray
from gwasel.io.people.samples import SAMPLE_KEYS, Samples, SampleTable, require_unique, split_ids
from gwasel.io.sites.variants import unplaced
from gwasel.io.tables.cells import numbers, texts
from gwasel.io.tables.reading import read_table
from gwasel.io.tables.table import Table

_CLASS = "CLASS"  # the outcome, last in a table of GAMETES or MDR, which names no samples


class _Matrix(NamedTuple):
    values: Array  # [variant, sample]
    variants: pa.Table
    samples: Samples
    phenotypes: SampleTable | None


def _numbered(count: int) -> Samples:
    return Samples("the genotypes", pa.array(np.arange(1, count + 1)).cast(pa.large_string()), None)


def _as_calls(values: Array) -> Array | None:
    """Bed rows, if every value is 0, 1, 2 or missing."""
    rows = []
    for block in batches(values, max((1 << 20) // values.shape[1], 1)):
        calls = block.astype(np.float32, order="C")
        absent = np.isnan(calls)
        if not ((calls == 0) | (calls == 1) | (calls == 2) | absent).all():
            return None
        calls[absent] = MISSING
        rows.append(pack(calls.astype(np.uint8)))
    return np.concatenate(rows)


def _from_array(inputs: Inputs, source: Any, name: str) -> _Matrix:
    if is_plink_xarray(source):
        source = source.transpose("sample", "variant")
    values = np.asarray(source).T
    if values.ndim != 2 or values.dtype.kind not in "biuf" or not values.size or np.isinf(values).any():
        raise InputError(
            "The genotypes must be a two-dimensional array of finite numbers or NaN, samples by variants."
        )
    if is_plink_xarray(source):
        samples, variants, trait = describe_xarray(source)
        phenotypes = SampleTable(Table(name, ["trait"], [trait], False), samples.iid, np.arange(len(samples)))
    else:
        samples, phenotypes = _numbered(values.shape[1]), None
        variants = unplaced(texts([f"V{j + 1}" for j in range(len(values))]))
    inputs.note_memory("matrix", (np.ascontiguousarray(block).data for block in batches(values.T, 64)))
    return _Matrix(values, variants, samples, phenotypes)


def _from_table(inputs: Inputs, source: Any, name: str) -> _Matrix:
    table = read_table(inputs, source, (*SAMPLE_KEYS, _CLASS), name)
    is_gametes = table.find(*SAMPLE_KEYS) is None and table.find(_CLASS) == len(table.names) - 1
    if not len(table) or is_gametes or (table.in_memory and table.find("IID") is None):
        samples = _numbered(len(table))
    else:
        samples, table = split_ids(table)
    if not len(table):
        raise InputError(
            f"{name} needs a row for each sample, and a column for each predictor after the IDs."
        )
    if not table.has_header and not table.columns[0][0].as_py()[-1:].isdigit():
        raise InputError(
            f"{name}: name the ID column IID. Otherwise the file has no header, and begins with FID and IID."
        )
    phenotypes = None
    if (trait := table.find(_CLASS if is_gametes else "PHENOTYPE")) is not None:  # the second is PLINK's
        phenotypes = SampleTable(table.select([trait]), samples.iid, np.arange(len(samples)))
        not_predictors = (trait, table.find("SEX"))
        table = table.select([index for index in range(len(table.names)) if index not in not_predictors])
    values = np.array(
        [numbers(table, index, samples.iid).astype(np.float32) for index in range(len(table.names))]
    )
    if ((values == -9) | ~((values < 0) | (values > 2))).all():  # allele counts, with PLINK's missing
        values[values == -9] = np.nan
    variants = unplaced(texts(table.names))
    return _Matrix(values, variants, samples, phenotypes)


def read_matrix(inputs: Inputs, source: Any) -> Study:
    name = source if isinstance(source, str) else "the genotypes"
    is_array = hasattr(source, "shape") and not hasattr(source, "columns")
    read = _from_array if is_array else _from_table
    values, variants, samples, phenotypes = read(inputs, source, name)
    require_unique(samples)
    if (packed := _as_calls(values)) is not None:
        return Study(name, variants, samples, phenotypes, packed.__getitem__, None)

    def dosages(rows: Array) -> Array:
        return values[rows].astype(np.float32, order="C")

    return Study(name, variants, samples, phenotypes, None, dosages)
