"""What X and Y need. As in PLINK 2, a male's one copy counts as 0 or 2, and sex is a covariate."""

import logging

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.core.job import Workers
from gwasel.io.files import Inputs
from gwasel.io.genotypes.selected import Selected, select
from gwasel.io.genotypes.study import Study
from gwasel.io.people.covariates import Covariate
from gwasel.io.people.samples import read_sample_table, sexes_of
from gwasel.io.tables.table import fold
from gwasel.options.shared import AnalysisOptions

log = logging.getLogger(__name__)


def read_sexes(inputs: Inputs, options: AnalysisOptions, study: Study) -> Array:
    """By sample; 0 for unknown."""
    sexes = np.zeros(len(study.samples), np.int8) if study.sexes is None else study.sexes
    if not options.update_sex:
        return sexes
    source = read_sample_table(inputs, options.update_sex, study.samples, "update-sex")
    cells = source.table.columns[source.table.find("SEX") or 0]
    if set(cells.unique().to_pylist()) == {"0", "1"}:
        raise InputError(
            f"{options.update_sex} codes sex as 0 and 1. Write 1 or M for males, 2 or F for females."
        )
    return np.where(source.rows >= 0, source.spread(sexes_of(cells), 0), sexes)


def sex_covariate(sexes: Array, covariates: list[Covariate], source: str) -> Covariate | None:
    """None if only the user's own covariate knows it."""
    if sexes.any():
        log.info("X or Y is analysed, so sex is a covariate.")
        return Covariate("SEX (for X)", sexes.astype(float), None, is_implied=True)
    if not any(fold(covariate.name) == "SEX" for covariate in covariates):
        raise InputError(
            f"X and Y need each sample's sex, and {source} gives none. Give --update-sex or a covariate named"
            " SEX; or --no-x-sex, if all are of one sex."
        )
    return None


def allele_counts(
    study: Study, data: Selected, rows: Array, haploid: Array, males: Array, workers: Workers
) -> tuple[Array, Array]:
    """Copies of each variant's minor allele, and of both. A male has one copy of those that are `haploid`."""
    total = 2.0 * data.called
    copies = total * data.frequency
    if haploid.any() and males.any():
        theirs = select(study, males, rows[haploid], data.calls is not None, workers)
        total[haploid] -= theirs.called
        copies[haploid] -= theirs.called * theirs.frequency
    return np.minimum(copies, total - copies), total
