"""Molecular phenotypes, from a BED as tensorQTL, FastQTL and QTLtools take it."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.io.files import Inputs
from gwasel.io.people.samples import SAMPLE_KEYS, Samples, make_samples, match_samples, sample_table
from gwasel.io.people.wide import is_bed, leading_columns, read_either_way, row_names
from gwasel.io.sites.intervals import Intervals, checked
from gwasel.io.sites.regions import named_intervals
from gwasel.io.sites.variants import Variants
from gwasel.io.tables.cells import numbers, texts
from gwasel.io.tables.codes import PLINK_MISSING, as_numbers, without_minus_nine
from gwasel.io.tables.table import Table, choose
from gwasel.options.qtl import QtlOptions


class Traits(NamedTuple):
    intervals: Intervals  # named by trait. One of a single base is a start site, at its `ends`
    values: Array  # [trait, sample], with NaN for what is missing and for samples that the file lacks
    groups: pa.Array | None  # QTLtools' gid
    strands: pa.Array | None


def _values(inputs: Inputs, table: Table, samples: Samples) -> Array:
    names, skipped = row_names(table), leading_columns(table.names)
    places = match_samples(samples, make_samples(table.source, texts(table.names[skipped:]), None), None)
    inputs.require_room(table.source, 8 * len(table) * len(samples), "give fewer traits")
    values = np.full((len(samples), len(table)), np.nan)
    for sample in np.flatnonzero(places >= 0):
        values[sample] = numbers(table, skipped + places[sample], names)
    return np.ascontiguousarray(values.T)


def read_traits(inputs: Inputs, source: Any, samples: Samples) -> Traits:
    """Every trait of the file, by the samples of the genotypes."""
    table, _ = read_either_way(inputs, source, SAMPLE_KEYS, "pheno", samples.iid)
    if not table.has_header or not is_bed(table.names) or not len(table):
        raise InputError(
            f"{table.source} must be a phenotype BED: a header of #chr, start, end, an ID and the samples,"
            " and then a row for each trait. A table of traits needs --trait-positions."
        )
    names, values = row_names(table), _values(inputs, table, samples)
    groups, strands = table.columns[4:6] if leading_columns(table.names) > 4 else (None, None)
    return Traits(checked(table.select([0, 1, 2]), names, 0), values, groups, strands)


def _placed(names: pa.Array, places: Intervals) -> Intervals:
    """By each name, or by an Ensembl ID without its version. A trait that is not there has no chromosome."""

    def plain(column: pa.Array) -> pa.Array:
        return pc.replace_substring_regex(column, r"^(ENS[A-Z]*\d+)\.\d+$", r"\1")

    rows = pc.coalesce(pc.index_in(names, places.names), pc.index_in(plain(names), plain(places.names)))
    if rows.null_count == len(rows):
        raise InputError(
            f"{places.source} places none of the traits: it has names such as '{places.names[0]}', and the"
            f" traits such as '{names[0]}'."
        )
    found = rows.fill_null(0).to_numpy()
    # A name on several rows, as a gene has for its exons, spans those on the chromosome of its first.
    firsts = pc.index_in(places.names, places.names).to_numpy()
    same = np.flatnonzero(pc.equal(places.chromosomes, places.chromosomes.take(firsts)).to_numpy(False))
    starts, ends = places.starts.copy(), places.ends.copy()
    np.minimum.at(starts, firsts[same], places.starts[same])
    np.maximum.at(ends, firsts[same], places.ends[same])
    return Intervals(places.source, places.chromosomes.take(rows), starts[found], ends[found], names)


def read_placed_traits(inputs: Inputs, options: QtlOptions, samples: Samples, variants: Variants) -> Traits:
    """The traits of --pheno: a phenotype BED, or any table of them with --trait-positions."""
    if options.trait_positions:
        table, is_wide = read_either_way(inputs, options.pheno, SAMPLE_KEYS, "pheno", samples.iid)
        if is_wide:
            names, values = row_names(table), _values(inputs, table, samples)
        else:
            source = sample_table(table, samples, "pheno")
            names, values = texts(source.table.names), np.empty((len(source.table.names), len(samples)))
            for index in range(len(names)):
                values[index] = source.spread(numbers(source.table, index, source.ids), np.nan)
        places = named_intervals(inputs, options.trait_positions, variants)
        traits = Traits(_placed(names, places), values, None, None)
    else:
        traits = read_traits(inputs, options.pheno, samples)
    source_name, chromosomes, starts, ends, names, *_ = traits.intervals
    if options.pheno_name:
        kept = np.unique(choose(names.to_pylist(), options.pheno_name, "--pheno-name"))
        intervals = Intervals(source_name, chromosomes.take(kept), starts[kept], ends[kept], names.take(kept))
        traits = Traits(intervals, traits.values[kept], *(each and each.take(kept) for each in traits[2:]))
    values, codes = traits.values, options.input_missing_phenotype
    values[np.isin(values, as_numbers(codes))] = np.nan
    for row in np.flatnonzero((values == PLINK_MISSING).any(axis=1)).tolist():
        values[row] = without_minus_nine(values[row], codes, f"Trait {traits.intervals.names[row]}")
    return traits
