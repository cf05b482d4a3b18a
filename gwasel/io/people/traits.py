"""Molecular phenotypes, from a BED as tensorQTL, FastQTL and QTLtools take it."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.io.files import Inputs
from gwasel.io.people.samples import SAMPLE_KEYS, Samples, make_samples, match_samples
from gwasel.io.people.wide import is_bed, leading_columns, read_either_way, row_names
from gwasel.io.sites.intervals import Intervals, checked
from gwasel.io.tables.cells import numbers, texts


class Traits(NamedTuple):
    intervals: Intervals  # named by trait. One of a single base is a start site, at its `ends`
    values: Array  # [trait, sample], with NaN for what is missing and for samples that the file lacks
    groups: pa.Array | None  # QTLtools' gid
    strands: pa.Array | None


def read_traits(inputs: Inputs, source: Any, samples: Samples) -> Traits:
    """Every trait of the file, by the samples of the genotypes."""
    table, _ = read_either_way(inputs, source, SAMPLE_KEYS, "pheno", samples.iid)
    if not table.has_header or not is_bed(table.names) or not len(table):
        raise InputError(
            f"{table.source} must be a phenotype BED: a header of #chr, start, end, an ID and the samples,"
            " and then a row for each trait."
        )
    names, skipped = row_names(table), leading_columns(table.names)
    places = match_samples(samples, make_samples(table.source, texts(table.names[skipped:]), None), None)
    inputs.require_room(table.source, 8 * len(table) * len(samples), "give fewer traits")
    values = np.full((len(samples), len(table)), np.nan)
    for sample in np.flatnonzero(places >= 0):
        values[sample] = numbers(table, skipped + places[sample], names)
    groups, strands = table.columns[4:6] if skipped > 4 else (None, None)
    return Traits(checked(table.select([0, 1, 2]), names, 0), np.ascontiguousarray(values.T), groups, strands)
