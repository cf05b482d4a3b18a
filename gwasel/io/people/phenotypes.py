"""The outcome and other phenotypes, by sample."""

import logging
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError, listing
from gwasel.io.people.samples import SampleTable
from gwasel.io.people.survival import Status, find_status, read_events, tie_rounded
from gwasel.io.tables.cells import numbers
from gwasel.io.tables.codes import as_numbers, sentinels, stray_codes, without_minus_nine
from gwasel.io.tables.table import choose
from gwasel.options.shared import AnalysisOptions

log = logging.getLogger(__name__)


class Phenotype(NamedTuple):
    name: str
    values: Array  # NaN for missing
    quantitative: bool
    times: Array | None = None  # to the events that `values` mark
    entries: Array | None = None


def measurements(source: SampleTable, index: int, codes: tuple[str, ...]) -> Array:
    """A numeric phenotype by sample, with NaN for missing. `codes` are those of --input-missing-phenotype."""
    values = numbers(source.table, index, source.ids)
    where = f"{source.table.source}: {source.table.names[index]}"
    values = np.where(np.isin(values, as_numbers(codes)), np.nan, values)
    return source.spread(without_minus_nine(values, codes, where), np.nan)


def _refuse_codes(values: Array, where: str) -> None:
    for find, kind in ((stray_codes, "besides cases and controls"), (sentinels, "far from its other values")):
        if len(found := find(values)):
            counts = listing(f"{code:g} ({np.count_nonzero(values == code):,} times)" for code in found)
            raise InputError(
                f"{where} holds {counts} {kind}. If that means missing, give --input-missing-phenotype"
                f" {','.join(f'{code:g}' for code in found)}; if it was measured, --pheno-type quantitative."
            )


def _outcome_column(source: SampleTable, name: str | None, others: tuple[str, ...]) -> int:
    names = source.table.names
    if name:
        where = f"--pheno-name, in {source.table.source} (the file of --pheno, or else the genotypes')"
        if not source.table.has_header:
            where += ", whose first line names no column IID and so is no header"
        chosen = choose(names, [name], where)
    else:
        taken = choose(names, others, f"--annot-biomarker, in {source.table.source}")
        chosen = [index for index in range(len(names)) if index not in taken]
    if len(chosen) != 1:
        raise InputError(
            f"{source.table.source} has the phenotypes {listing(names, 20)}. Choose one with --pheno-name."
        )
    return chosen[0]


def _binary_coding(seen: set[float], options: AnalysisOptions, where: str) -> dict[int, float]:
    """What each code stands for: 0 for a control, 1 for a case, or NaN."""
    if options.one or seen <= {0, 1}:
        coding = {0: 0.0, 1: 1.0}
        if not options.one:
            log.info(f"{where} holds only 0 and 1, which are taken as control and case.")
    else:
        coding = {0: np.nan, 1: 0.0, 2: 1.0}
        if seen == {0, 1, 2} and options.pheno is not None and not options.pheno_type:
            raise InputError(
                f"{where} holds 0, 1 and 2. Say --pheno-type binary if 0 is missing, or --pheno-type"
                " quantitative."
            )
    if strays := seen - set(coding):
        raise InputError(
            f"{where} holds {min(strays):g}, but a binary outcome must be"
            f" {'0/1' if options.one else '1/2 or 0/1'}."
        )
    return coding


def _survival(source: SampleTable, columns: list[int], status: Status, codes: tuple[str, ...]) -> Phenotype:
    """`columns` are the time's, and then any entry's."""
    names = [source.table.names[index] for index in columns]
    if len({*columns, status.column}) <= len(columns):
        raise InputError(
            f"--pheno-name (the time), {status.flag} and any --entry-name must name different columns."
        )
    found = np.array([measurements(source, index, codes) for index in columns])
    for name, times in zip(names, found, strict=True):
        if (times < 0).any():
            raise InputError(
                f"{source.table.source}: {name} holds {np.nanmin(times):g}, and a time cannot be negative."
            )
    events = np.where(np.isnan(found).any(axis=0), np.nan, read_events(source, status, codes))
    return Phenotype(names[0], events, False, *tie_rounded(found))


def read_outcome(source: SampleTable, options: AnalysisOptions, strata: list[str]) -> Phenotype:
    """`strata` are columns that are not the outcome."""
    names = source.table.names
    status = find_status(source, getattr(options, "event_name", None), getattr(options, "censor_name", None))
    entry = getattr(options, "entry_name", None)
    entries = choose(names, [entry] if entry else [], f"--entry-name, in {source.table.source}")[:1]
    taken = [names[index] for index in ([status.column, *entries] if status else [])]
    index = _outcome_column(
        source, options.pheno_name, (*getattr(options, "annot_biomarker", ()), *taken, *strata)
    )
    if status:
        return _survival(source, [index, *entries], status, options.input_missing_phenotype)
    name = names[index]
    values = measurements(source, index, options.input_missing_phenotype)
    seen = set(np.unique(values[~np.isnan(values)])[:4].tolist())
    where = f"{source.table.source}: outcome {name}"
    if not seen or (seen == {0} and options.pheno is None):
        raise InputError(f"{where} is missing for every sample. Give the outcome with --pheno.")
    if options.pheno_type == "quantitative" or not (seen <= {0, 1, 2} or options.one or options.pheno_type):
        if len(seen) <= 3 and not options.pheno_type:
            raise InputError(
                f"{where} holds only {listing(f'{value:g}' for value in sorted(seen))}. Code controls 1,"
                " cases 2 and missing NA, or say --pheno-type quantitative."
            )
        if not options.pheno_type:
            _refuse_codes(values[~np.isnan(values)], where)
        return Phenotype(name, values, True)
    coding = _binary_coding(seen, options, where)
    return Phenotype(
        name, np.select([values == code for code in coding], list(coding.values()), np.nan), False
    )
