"""The outcome and the covariates, by sample."""

import logging
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError, listing
from gwasel.io.cells import categories, numbers, numbers_unless_text, refuse_near_duplicates
from gwasel.io.files import Inputs
from gwasel.io.samples import Samples, SampleTable, read_sample_table
from gwasel.io.tables import choose
from gwasel.options.shared import AnalysisOptions

log = logging.getLogger(__name__)

MAX_LEVELS = 1000
MAX_COVARIATES = 2000  # after categories become indicators

_PLINK_MISSING = -9


class Outcome(NamedTuple):
    name: str
    values: Array  # NaN for missing
    quantitative: bool


def measurements(source: SampleTable, index: int) -> Array:
    """A numeric phenotype by sample, with NaN for missing."""
    values = numbers(source.table, index, source.ids)
    return source.spread(np.where(values == _PLINK_MISSING, np.nan, values), np.nan)


def _outcome_column(source: SampleTable, name: str | None, others: tuple[str, ...]) -> int:
    names = source.table.names
    if name:
        chosen = choose(
            names,
            [name],
            f"--pheno-name, in {source.table.source} (the file of --pheno, or else the genotypes')",
        )
    else:
        taken = choose(names, others, f"--annot-biomarker, in {source.table.source}")
        chosen = [index for index in range(len(names)) if index not in taken]
    if len(chosen) != 1:
        raise InputError(
            f"{source.table.source} has the phenotypes {listing(names, 20)}. Choose one with --pheno-name."
        )
    return chosen[0]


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
    return Outcome(name, np.select([values == code for code in coding], list(coding.values()), np.nan), False)


@dataclass(frozen=True)
class Covariate:
    name: str
    values: Array  # numbers, or the codes of `levels`; NaN for missing
    levels: list[str] | None


def _covariate(source: SampleTable, index: int, categorical: bool) -> Covariate:
    table, name = source.table, source.table.names[index]
    remedy = f", or pass --covar-categorical {name}"
    values = None if categorical else numbers_unless_text(table, index, source.ids, remedy)
    if values is not None:
        values = source.spread(np.where(values == _PLINK_MISSING, np.nan, values), np.nan)
        if (
            not (values[:4096] % 1 > 0).any()
            and 2 < (count := len(np.unique(values[~np.isnan(values)]))) <= 20
        ):
            log.warning(
                f"Covariate {name} takes {count} whole numbers and is used as a quantity. If they are"
                f" codes{remedy.replace(' or', '')}."
            )
        return Covariate(name, values, None)
    levels, codes = categories(table.columns[index], ("-9", "-9.0"))
    if not categorical:
        refuse_near_duplicates(levels, f"{table.source}: covariate {name}", remedy)
    if len(levels) > min(MAX_LEVELS, max(len(codes) // 2, 2)):
        raise InputError(
            f"{table.source}: covariate {name} has {len(levels):,} categories, such as '{levels[0]}'; the"
            f" limit is {MAX_LEVELS:,}, or half the samples. Make it numeric, or leave it out with"
            " --covar-name."
        )
    counts = (
        f"{level} {count:,}"
        for level, count in zip([*levels, "missing"], np.bincount(codes % (len(levels) + 1)), strict=False)
    )
    log.info(f"Covariate {name} is categorical: {listing(counts, 12)}.")
    return Covariate(name, source.spread(np.where(codes < 0, np.nan, codes), np.nan), levels)


def read_covariates(inputs: Inputs, options: AnalysisOptions, samples: Samples) -> list[Covariate]:
    tables = [read_sample_table(inputs, source, samples, "covar") for source in options.covar]
    columns = [(table, index) for table in tables for index in range(len(table.table.names))]
    names = [table.table.names[index] for table, index in columns]
    chosen = choose(names, options.covar_name, "--covar-name") if options.covar_name else range(len(names))
    categorical = choose(names, options.covar_categorical, "--covar-categorical")
    covariates = [_covariate(*columns[place], place in categorical) for place in chosen]
    for covariate in covariates:
        if np.isnan(covariate.values).all():
            raise InputError(
                f"Covariate {covariate.name} is missing for every sample. Leave it out with --covar-name."
            )
    if (width := sum(len(c.levels) - 1 if c.levels else 1 for c in covariates)) > MAX_COVARIATES:
        raise InputError(
            f"The covariates make {width:,} columns; the limit is {MAX_COVARIATES:,}. Choose some with"
            " --covar-name."
        )
    return covariates


def design(covariates: list[Covariate], kept: Array) -> tuple[list[str], Array]:
    """Columns of mean 0 and SD 1 over the kept samples, less any that add nothing."""
    names, columns = [], []
    for covariate in covariates:
        values = covariate.values[kept]
        present = [] if covariate.levels is None else np.unique(values).astype(int).tolist()
        if covariate.levels is not None and len(present) > 1:
            names += [f"{covariate.name}={covariate.levels[code]}" for code in present[1:]]
            columns += [values == code for code in present[1:]]
        else:
            names.append(covariate.name)
            columns.append(values)
    matrix = np.array(columns, np.float64).reshape(len(columns), int(kept.sum()))
    varies = np.ptp(matrix, axis=1) > 0
    matrix -= matrix.mean(axis=1, keepdims=True)
    matrix /= np.where(varies, np.sqrt(np.einsum("ij,ij->i", matrix, matrix) / matrix.shape[1]), np.inf)[
        :, None
    ]
    left, used = matrix @ matrix.T / matrix.shape[1], []
    for index, name in enumerate(names):
        if left[index, index] > 1e-7:
            used.append(index)
            left[index:, index:] -= np.outer(left[index:, index], left[index:, index]) / left[index, index]
        else:
            log.warning(
                f"Covariate {name} is dropped: it is"
                f" {'collinear with earlier ones' if varies[index] else 'constant'}."
            )
    return [names[index] for index in used], matrix if len(used) == len(names) else matrix[used]
