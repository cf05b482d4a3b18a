"""Builds W from every source that `ibmu` was given."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from gwasel.api.selection.observed import Observed
from gwasel.api.session import Session
from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.io.filters import Panel
from gwasel.io.sites.annotations import Builder, add_tables
from gwasel.io.sites.regions import Regions, in_intervals
from gwasel.io.sites.sumstats import read_sumstats
from gwasel.options.qtl import QtlOptions
from gwasel.options.selection import IbmuOptions
from gwasel.selection.build.leaks import leaking
from gwasel.selection.model.prior import Annotations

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
    options: IbmuOptions | QtlOptions, session: Session, panel: Panel, regions: Regions,
    biomarkers: Iterable[tuple[str, Array]] = (),
) -> Annotations:  # fmt: skip
    inputs = session.inputs
    builder = Builder(len(panel.variants), bool(options.annot_raw))
    add_tables(builder, inputs, options.annot, options.annot_name, panel.all_variants, panel.rows)
    files = options.annot_bed + options.annot_sumstats
    for path in options.annot_bed:
        name = _name_by_file(path, files)
        builder.indicator(name, np.flatnonzero(in_intervals(inputs, path, panel.all_variants)[panel.rows]))
    for index, name in enumerate(regions.names if options.annot_regions else ()):
        builder.indicator(name, np.sort(regions.variants_of(index)))
    for path in options.annot_sumstats:
        name = _name_by_file(path, files)
        builder.numbers(name, read_sumstats(inputs, path, panel.all_variants, options).sizes[panel.rows])
    for name, values in biomarkers:
        builder.numbers(name, values)
    annotations = replace(builder.finish(), genes=frozenset(regions.names if options.annot_regions else ()))
    if options.annot_prior == "normal":
        _warn_if_vague(annotations, len(panel.variants), options.annot_sd)
    return annotations


def refuse_leaks(annotations: Annotations, observed: Observed) -> None:
    leaks = (leaking(observed.terms.predictors, z, annotations, ok) for z, ok in observed.all_statistics())
    if leak := next(filter(None, leaks), None):
        raise InputError(
            f"Annotation {leak} tracks this run's own association statistics more closely than an"
            " independent study could. Using the outcome twice manufactures hits: leave it out, or derive"
            " it from other samples."
        )
