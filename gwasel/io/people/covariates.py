"""Covariates by sample, and the design matrix that they make."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError, listing
from gwasel.io.files import Inputs
from gwasel.io.people.samples import Samples, SampleTable, read_sample_table
from gwasel.io.tables.cells import categories, numbers_unless_text, refuse_near_duplicates
from gwasel.io.tables.codes import without_nines
from gwasel.io.tables.table import choose
from gwasel.options.shared import AnalysisOptions

log = logging.getLogger(__name__)

MAX_LEVELS = 1000
MAX_COVARIATES = 2000  # after categories become indicators


@dataclass(frozen=True)
class Covariate:
    name: str
    values: Array  # numbers, or the codes of `levels`; NaN for missing
    levels: list[str] | None
    is_implied: bool = False  # and so may well repeat one that the user gave


def _warn_if_codes(name: str, values: Array) -> None:
    if (values[:4096] % 1 > 0).any():
        return
    count = len(np.unique(values[~np.isnan(values)]))
    if 2 < count <= 20:
        log.warning(
            f"Covariate {name} takes {count} whole numbers and is used as a quantity. If they are"
            f" codes, pass --covar-categorical {name}."
        )


def _covariate(source: SampleTable, index: int, categorical: bool, missing: tuple[str, ...]) -> Covariate:
    table, name = source.table, source.table.names[index]
    remedy = f", or pass --covar-categorical {name}"
    values = None if categorical else numbers_unless_text(table, index, source.ids, remedy)
    if values is not None:
        values = source.spread(without_nines(values, missing, f"{table.source}: {name}"), np.nan)
        _warn_if_codes(name, values)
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
    sizes = np.bincount(codes % (len(levels) + 1))  # -1, for missing, comes last
    counts = (f"{level} {size:,}" for level, size in zip([*levels, "missing"], sizes, strict=False))
    log.info(f"Covariate {name} is categorical: {listing(counts, 12)}. The first is the reference.")
    return Covariate(name, source.spread(np.where(codes < 0, np.nan, codes), np.nan), levels)


def read_covariates(
    inputs: Inputs, options: AnalysisOptions, samples: Samples, strata: Sequence[str] = ()
) -> list[Covariate]:
    """`strata` are further columns to read, as categories."""
    tables = [read_sample_table(inputs, source, samples, "covar") for source in options.covar]
    columns = [(table, index) for table in tables for index in range(len(table.table.names))]
    names = [table.table.names[index] for table, index in columns]
    chosen = choose(names, options.covar_name, "--covar-name") if options.covar_name else range(len(names))
    chosen = sorted({*chosen, *choose(names, [options.interact] if options.interact else [], "--interact")})
    categorical = choose(names, options.covar_categorical, "--covar-categorical")
    factors = choose(names, strata, "--strata, which is not in --pheno")
    chosen, categorical = sorted({*chosen, *factors}), [*categorical, *factors]
    covariates = [
        _covariate(*columns[place], place in categorical, options.input_missing_phenotype) for place in chosen
    ]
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


def _columns(covariates: list[Covariate], kept: Array) -> tuple[list[str], Array]:
    """A category becomes an indicator for each level that is present, but the first."""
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
    return names, np.array(columns, np.float64).reshape(len(columns), int(kept.sum()))


def design(covariates: list[Covariate], kept: Array) -> tuple[list[str], Array]:
    """Columns of mean 0 and SD 1 over the kept samples, less any that add nothing."""
    names, matrix = _columns(covariates, kept)
    return independent(names, matrix, set(names) - {c.name for c in covariates if c.is_implied})


def independent(names: list[str], matrix: Array, given: Collection[str]) -> tuple[list[str], Array]:
    """The same of any columns, which are changed. Dropping one that was `given` is worth a warning."""
    n = matrix.shape[1]
    varies = np.ptp(matrix, axis=1) > 0
    matrix -= matrix.mean(axis=1, keepdims=True)
    deviations = np.sqrt(np.einsum("ij,ij->i", matrix, matrix) / n)
    matrix /= np.where(varies, deviations, np.inf)[:, None]
    left = matrix @ matrix.T / n  # the covariance that the columns used so far do not explain
    used = []
    for index, name in enumerate(names):
        if left[index, index] > 1e-7:
            used.append(index)
            left[index:, index:] -= np.outer(left[index:, index], left[index:, index]) / left[index, index]
        elif name in given:
            reason = "collinear with earlier ones" if varies[index] else "constant"
            log.warning(f"Covariate {name} is dropped: it is {reason}.")
    return [names[index] for index in used], matrix if len(used) == len(names) else matrix[used]
