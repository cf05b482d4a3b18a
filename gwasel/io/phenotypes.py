"""The outcome and other phenotypes, by sample."""

import logging
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError, listing
from gwasel.io.cells import numbers
from gwasel.io.samples import SampleTable
from gwasel.io.tables import choose
from gwasel.options.shared import AnalysisOptions

log = logging.getLogger(__name__)

_PLINK_MISSING = -9


class Outcome(NamedTuple):
    name: str
    values: Array  # NaN for missing
    quantitative: bool


def by_sample(source: SampleTable, values: Array) -> Array:
    """A column's numbers by sample, with NaN for PLINK's -9 and for samples that have no row."""
    return source.spread(np.where(values == _PLINK_MISSING, np.nan, values), np.nan)


def measurements(source: SampleTable, index: int) -> Array:
    """A numeric phenotype by sample, with NaN for missing."""
    return by_sample(source, numbers(source.table, index, source.ids))


def _outcome_column(source: SampleTable, name: str | None, others: tuple[str, ...]) -> int:
    names = source.table.names
    if name:
        where = f"--pheno-name, in {source.table.source} (the file of --pheno, or else the genotypes')"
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


def read_outcome(source: SampleTable, options: AnalysisOptions) -> Outcome:
    index = _outcome_column(source, options.pheno_name, getattr(options, "annot_biomarker", ()))
    name, values = source.table.names[index], measurements(source, index)
    seen = set(np.unique(values[~np.isnan(values)])[:4].tolist())
    where = f"{source.table.source}: outcome {name}"
    if not seen:
        raise InputError(f"{where} is missing for every sample. Give the outcome with --pheno.")
    if options.pheno_type == "quantitative" or not (seen <= {0, 1, 2} or options.one or options.pheno_type):
        if len(seen) <= 3 and not options.pheno_type:
            raise InputError(
                f"{where} holds only {listing(f'{value:g}' for value in sorted(seen))}. Code controls 1,"
                " cases 2 and missing NA, or say --pheno-type quantitative."
            )
        return Outcome(name, values, True)
    coding = _binary_coding(seen, options, where)
    return Outcome(name, np.select([values == code for code in coding], list(coding.values()), np.nan), False)
