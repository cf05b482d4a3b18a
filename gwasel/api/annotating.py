"""Builds W from every source that `ibmu` was given."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from gwasel.api.session import Session
from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.io.annotations import Builder, add_tables
from gwasel.io.cohort import Cohort
from gwasel.io.phenotypes import measurements
from gwasel.io.regions import Regions, in_intervals
from gwasel.io.sumstats import read_sumstats
from gwasel.io.tables import choose
from gwasel.null.model import NullModel
from gwasel.options.selection import IbmuOptions
from gwasel.selection.model.likelihood import Likelihood
from gwasel.selection.model.prior import Annotations
from gwasel.selection.model.regression import Glm
from gwasel.selection.model.terms import Terms
from gwasel.selection.summaries.leaks import absolute_t, leaking

log = logging.getLogger(__name__)

_WIDEST_SPREAD, _ADVISED_SPREAD = 2.5, 0.45  # of a variant's prior, on the probit scale


def _warn_if_vague(annotations: Annotations, n_variants: int, sd: float) -> None:
    shares = (
        np.array([len(column) for column in annotations.columns if column.dtype.kind != "f"]) / n_variants
    )
    variance = sum(column.var(dtype=float) for column in annotations.columns if column.dtype.kind == "f")
    spread = float(np.sqrt(variance + shares @ (1 - shares)))
    if spread * sd > _WIDEST_SPREAD:
        log.warning(
            f"At --annot-sd {sd:g}, these annotations are expected to rule most variants in or out before any"
            " data are seen, and the chains may not converge. Use --annot-prior select, or --annot-sd"
            f" {_ADVISED_SPREAD / spread:.1g}."
        )


def _name_by_file(path: str, everyone: tuple[str, ...]) -> str:
    """The shortest form of a file's name that tells it from the others."""
    for shorten in (lambda name: Path(name.removesuffix(".gz")).stem, lambda name: Path(name).name):
        if list(map(shorten, everyone)).count(shorten(path)) == 1:
            return shorten(path)
    return path


def build_annotations(
    options: IbmuOptions, session: Session, cohort: Cohort, regions: Regions, likelihood: Likelihood, z: Array
) -> Annotations:
    """`z` is each variant's own statistic."""
    predictors = likelihood.terms.predictors
    inputs, builder = session.inputs, Builder(len(cohort.variants), bool(options.annot_raw))
    add_tables(builder, inputs, options.annot, options.annot_name, cohort.all_variants, cohort.rows)
    files = options.annot_bed + options.annot_sumstats
    for path in options.annot_bed:
        name = _name_by_file(path, files)
        builder.indicator(name, np.flatnonzero(in_intervals(inputs, path, cohort.all_variants)[cohort.rows]))
    for index, name in enumerate(regions.names if options.annot_regions else ()):
        builder.indicator(name, np.sort(regions.variants_of(index)))
    for path in options.annot_sumstats:
        name = _name_by_file(path, files)
        builder.numbers(name, read_sumstats(inputs, path, cohort.all_variants).sizes[cohort.rows])
    names = cohort.phenotypes.table.names
    for index in choose(names, options.annot_biomarker, "--annot-biomarker"):
        trait = measurements(cohort.phenotypes, index, options.input_missing_phenotype)[cohort.samples]
        known = trait[~np.isnan(trait)]
        if len(known) < len(cohort.confounders) + 4 or not np.ptp(known):
            raise InputError(
                f"--annot-biomarker {names[index]} is constant, or known for too few of the analysed samples."
            )
        additive = Glm(Terms(predictors), likelihood.slab, NullModel(trait, True, cohort.confounders))
        builder.numbers(names[index], absolute_t(additive, cohort.confounders, trait, session.threads))
    annotations = replace(builder.finish(), genes=frozenset(regions.names if options.annot_regions else ()))
    # A rare variant's statistic takes few values, which follow its frequency, as honest annotations may.
    data = cohort.data
    rarer_outcome = 1 if cohort.quantitative else min(cohort.outcome.mean(), 1 - cohort.outcome.mean())
    smooth = 2 * data.called * np.minimum(data.frequency, 1 - data.frequency) * rarer_outcome >= 10
    if leak := leaking(predictors, z, annotations, smooth | (not data.counts_alleles)):
        raise InputError(
            f"Annotation {leak} tracks this run's own association statistics more closely than an"
            " independent study could. Using the outcome twice manufactures hits: leave it out, or derive"
            " it from other samples."
        )
    if options.annot_prior == "normal":
        _warn_if_vague(annotations, len(cohort.variants), options.annot_sd)
    return annotations
