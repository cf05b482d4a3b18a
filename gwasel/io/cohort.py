"""The samples and variants that an analysis uses, after every filter."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.core.fill import WINDOW
from gwasel.core.job import Workers
from gwasel.io.cells import texts
from gwasel.io.files import Inputs
from gwasel.io.phenotypes import Covariate, design, read_covariates, read_outcome
from gwasel.io.samples import SampleTable, read_sample_list, read_sample_table
from gwasel.io.selected import Selected, missing_by_sample, select
from gwasel.io.sources import open_study
from gwasel.io.variants import Variants, make_variants, on_chromosomes, read_variant_list
from gwasel.options.shared import AnalysisOptions

log = logging.getLogger(__name__)

_ROUNDING = 1e-12


class Sieve:
    """Applies filters in turn, and remembers which one dropped each item."""

    def __init__(self, noun: str, count: int) -> None:
        self._noun, self._reasons, self._dropped_by = noun, [""], np.zeros(count, np.uint8)
        self.steps: list[dict[str, Any]] = []

    @property
    def kept(self) -> Array:
        return self._dropped_by == 0

    def drop(self, reason: str, unwanted: Array, among: Array | None = None) -> None:
        rows = np.flatnonzero(unwanted) if among is None else among[unwanted]
        rows, before = rows[self._dropped_by[rows] == 0], int(np.count_nonzero(self.kept))
        self._dropped_by[rows], after = len(self._reasons), before - len(rows)
        self._reasons.append(reason)
        self.steps.append({"filter": reason, "before": before, "after": after})
        if after < before:
            log.info(f"Dropped {before - after:,} {self._noun} ({reason}); {after:,} remain.")
        if not after:
            raise InputError(
                f"No {self._noun} remain: the last {before:,} were dropped ({reason}). Check the filters and"
                " the inputs."
            )

    def dropped(self, ids: pa.Array) -> pa.Table:
        rows = np.flatnonzero(self._dropped_by)
        return pa.table({"ID": ids.take(rows), "REASON": texts(self._reasons).take(self._dropped_by[rows])})


@dataclass(frozen=True)
class Cohort:
    all_variants: Variants
    rows: Array  # of the analysed variants among those
    variants: Variants
    data: Selected
    samples: Array  # a mask over the fileset's
    outcome: Array
    quantitative: bool
    confounders: Array
    phenotypes: SampleTable
    excluded: pa.Table
    counts: dict[str, Any]  # for the manifest


def _choose_variants(inputs: Inputs, options: AnalysisOptions, variants: Variants) -> Sieve:
    sieve = Sieve("variants", len(variants))
    sieve.drop("--chr" if options.chr else "not autosomal", ~on_chromosomes(variants, options.chr))
    if options.given("from_bp", "to_bp"):
        if np.ptp(variants.chromosomes[1][sieve.kept]):
            raise InputError("--from-bp and --to-bp need --chr to name a single chromosome.")
        last = np.inf if options.to_bp is None else options.to_bp
        sieve.drop(
            "--from-bp/--to-bp", (variants.positions < (options.from_bp or 0)) | (variants.positions > last)
        )
    if options.extract:
        sieve.drop("--extract", ~read_variant_list(inputs, options.extract, variants))
    if options.exclude:
        sieve.drop("--exclude", read_variant_list(inputs, options.exclude, variants))
    return sieve


def _conditioned(variants: Variants, ids: tuple[str, ...]) -> Array:
    rows, found = variants.join(texts(list(ids)))
    for row, name in enumerate(ids):
        if (count := (rows == row).sum()) != 1:
            raise InputError(f"--condition: {variants.source} has {count} variants named '{name}'.")
    return found


def _check_outcome(name: str, values: Array, quantitative: bool) -> dict[str, int]:
    if quantitative:
        if not np.ptp(values):
            raise InputError(f"Outcome {name} is {values[0]:g} for every sample that is left.")
        return {}
    cases = int(values.sum())
    if cases in (0, len(values)):
        raise InputError(
            f"Outcome {name} has no {'controls' if cases else 'cases'} among the {len(values):,} samples"
            " that are left. Cases are 2 and controls 1, or 1 and 0."
        )
    return {"cases": cases, "controls": len(values) - cases}


def load_cohort(inputs: Inputs, options: AnalysisOptions, workers: Workers, hard_calls: bool) -> Cohort:
    """`hard_calls` ignores a pgen's dosages."""
    study = open_study(inputs, options)
    variants = make_variants(study.source, study.variants, options.chr_set)
    log.info(f"{study.source}: {len(variants):,} variants of {len(study.samples):,} samples.")
    phenotypes = (
        study.phenotypes
        if options.pheno is None
        else read_sample_table(inputs, options.pheno, study.samples, "pheno")
    )
    if phenotypes is None:
        raise InputError(f"{study.samples.source} holds no outcome: give one with --pheno.")
    outcome = read_outcome(phenotypes, options)
    covariates = read_covariates(inputs, options, study.samples)
    by_variant = _choose_variants(inputs, options, variants)
    conditioned = _conditioned(variants, options.condition)

    by_sample = Sieve("samples", len(study.samples))
    if options.keep:
        by_sample.drop("--keep", ~read_sample_list(inputs, options.keep, study.samples))
    if options.remove:
        by_sample.drop("--remove", read_sample_list(inputs, options.remove, study.samples))
    rows = np.flatnonzero(by_variant.kept)
    if options.mind is not None:
        absent = missing_by_sample(study, rows, workers)
        by_sample.drop("--mind", absent > (options.mind + _ROUNDING) * len(rows))
    by_sample.drop("no outcome", np.isnan(outcome.values))
    if covariates:
        by_sample.drop("missing covariate", np.any([np.isnan(c.values) for c in covariates], axis=0))
    samples = by_sample.kept
    values, n = outcome.values[samples], int(samples.sum())
    split = _check_outcome(outcome.name, values, outcome.quantitative)

    for row, name in zip(conditioned, options.condition, strict=True):
        near = np.arange(max(row - WINDOW, 0), min(row + WINDOW + 1, len(variants)))
        around = select(study, samples, near, hard_calls, workers)
        if not around.varies[row - near[0]]:
            raise InputError(f"--condition: {name} does not vary among the analysed samples.")
        column = np.zeros(len(samples))
        linked = getattr(options, "fill", "linked") == "linked"
        column[samples] = around.predictors(variants.chromosomes[1][near], linked, workers).columns(
            row - near[:1]
        )[0]
        covariates.append(Covariate(name, column, None))
    names, confounders = design(covariates, samples)
    if len(names) + 2 >= n:
        raise InputError(f"{n:,} samples are too few for {len(names):,} covariate columns and a variant.")
    if (
        names
        and np.abs(closeness := confounders @ (values - values.mean()) / (n * values.std())).max() > 1 - 1e-9
    ):
        raise InputError(
            f"Covariate {names[np.abs(closeness).argmax()]} is the outcome itself. Choose the covariates"
            " with --covar-name."
        )

    data = select(study, samples, rows, hard_calls, workers)
    if options.geno is not None:
        by_variant.drop("--geno", n - data.called > (options.geno + _ROUNDING) * n, rows)
    if options.given("maf", "mac") and not data.counts_alleles:
        raise InputError(
            f"--maf and --mac need allele counts from 0 to 2, and {study.source} has other values."
        )
    minor = np.minimum(data.frequency, 1 - data.frequency)
    if options.maf is not None:
        by_variant.drop("--maf", minor < options.maf - _ROUNDING, rows)
    if options.mac is not None:
        by_variant.drop("--mac", 2 * minor * data.called < options.mac - 1e-6, rows)
    by_variant.drop("monomorphic", ~data.varies, rows)
    if len(conditioned) and not hard_calls:
        by_variant.drop("--condition", np.isin(rows, conditioned), rows)
    data = data.take(np.flatnonzero(by_variant.kept[rows]))
    rows = np.flatnonzero(by_variant.kept)

    kind = f"{split['cases']:,} cases, {split['controls']:,} controls" if split else "quantitative"
    log.info(
        f"Analysing {len(rows):,} variants in {n:,} samples ({outcome.name}: {kind}) with {len(names)}"
        " covariate columns."
    )
    counts = {
        "samples": n, "variants": len(rows), **split, "covariates": names,
        "missing_rate": float(1 - data.called.mean() / n),
        "sample_filters": by_sample.steps, "variant_filters": by_variant.steps,
    }  # fmt: skip
    excluded = by_variant.dropped(variants.column("ID"))
    return Cohort(
        variants,
        rows,
        variants.take(rows),
        data,
        samples,
        values,
        outcome.quantitative,
        confounders,
        phenotypes,
        excluded,
        counts,
    )
