"""The samples and variants that an analysis uses, after every filter."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasel.core.arrays import Array
from gwasel.core.equilibrium import hardy_weinberg_p
from gwasel.core.errors import InputError, listing
from gwasel.core.fill import WINDOW
from gwasel.core.job import Workers
from gwasel.io.cells import mask, texts
from gwasel.io.covariates import Covariate, design, read_covariates
from gwasel.io.files import Inputs
from gwasel.io.phenotypes import Outcome, read_outcome
from gwasel.io.samples import MALE, SampleTable, read_sample_list, read_sample_table
from gwasel.io.selected import Selected, missing_by_sample, select
from gwasel.io.sexes import allele_counts, read_sexes, sex_covariate
from gwasel.io.sieve import Sieve
from gwasel.io.sources import open_study
from gwasel.io.study import Study
from gwasel.io.variants import Variants, make_variants, on_chromosomes, read_variant_list
from gwasel.null.flaws import separating
from gwasel.options.shared import AnalysisOptions

log = logging.getLogger(__name__)

_ROUNDING = 1e-12


class Whole(NamedTuple):
    """The variants that would be analysed without --chr and a window, and those that are."""

    data: Selected
    chromosomes: Array
    places: Array  # of the analysed variants among them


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
    whole: Callable[[], Whole]


def _choose_variants(inputs: Inputs, options: AnalysisOptions, variants: Variants) -> tuple[Sieve, Array]:
    """Also returns those that the lists allow, wherever they lie."""
    sieve = Sieve("variants", len(variants))
    sieve.drop("--chr" if options.chr else "not autosomal", ~on_chromosomes(variants, options.chr))
    if options.given("from_bp", "to_bp"):
        if np.ptp(variants.chromosomes.codes[sieve.kept]):
            raise InputError("--from-bp and --to-bp need --chr to name a single chromosome.")
        first = options.from_bp or 0
        last = np.inf if options.to_bp is None else options.to_bp
        sieve.drop("--from-bp/--to-bp", (variants.positions < first) | (variants.positions > last))
    allowed = np.ones(len(variants), bool)
    several = mask(pc.fill_null(pc.match_substring(variants.column("A1"), ","), False))
    for reason, unusable in (("negative position", variants.positions < 0), ("multiallelic", several)):
        if unusable.any():
            allowed &= ~unusable
            sieve.drop(reason, unusable)
    for flag, path, wanted in (("--extract", options.extract, True), ("--exclude", options.exclude, False)):
        if path:
            allowed &= (passes := read_variant_list(inputs, path, variants) == wanted)
            sieve.drop(flag, ~passes)
    return sieve, allowed


def _conditioned(variants: Variants, ids: tuple[str, ...]) -> Array:
    rows, found = variants.join(texts(list(ids)))
    for row, name in enumerate(ids):
        if (count := (rows == row).sum()) != 1:
            raise InputError(f"--condition: {variants.source} has {count} variants named '{name}'.")
    return found


def _cases_and_controls(name: str, values: Array, quantitative: bool) -> dict[str, int]:
    """Their counts; none for a quantitative outcome. Either kind must vary."""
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


def _phenotypes(inputs: Inputs, options: AnalysisOptions, study: Study) -> SampleTable:
    if options.pheno is not None:
        return read_sample_table(inputs, options.pheno, study.samples, "pheno")
    if study.phenotypes is None:
        raise InputError(f"{study.samples.source} holds no outcome: give one with --pheno.")
    return study.phenotypes


def _choose_samples(
    inputs: Inputs, options: AnalysisOptions, study: Study, rows: Array, workers: Workers
) -> Sieve:
    """`rows` are the variants that --mind judges by."""
    sieve = Sieve("samples", len(study.samples))
    if options.keep:
        sieve.drop("--keep", ~read_sample_list(inputs, options.keep, study.samples))
    if options.remove:
        sieve.drop("--remove", read_sample_list(inputs, options.remove, study.samples))
    if options.mind is not None:
        absent = missing_by_sample(study, rows, workers)
        sieve.drop("--mind", absent > (options.mind + _ROUNDING) * len(rows))
    return sieve


def _drop_incomplete(sieve: Sieve, outcome: Outcome, covariates: list[Covariate]) -> None:
    sieve.drop("no outcome", np.isnan(outcome.values))
    if covariates:
        sieve.drop("missing covariate", np.any([np.isnan(c.values) for c in covariates], axis=0))


def _variant_as_covariate(
    study: Study, variants: Variants, row: int, name: str, samples: Array,
    *, linked: bool, hard_calls: bool, workers: Workers,
) -> Covariate:  # fmt: skip
    """The variant is read with its neighbours, from which its missing calls may be filled."""
    near = np.arange(max(row - WINDOW, 0), min(row + WINDOW + 1, len(variants)))
    place = row - near[0]
    around = select(study, samples, near, hard_calls, workers)
    if not around.varies[place]:
        raise InputError(f"--condition: {name} does not vary among the analysed samples.")
    predictors = around.predictors(variants.chromosomes.codes[near], linked, workers)
    column = np.zeros(len(samples))
    column[samples] = predictors.columns(np.array([place]))[0]
    return Covariate(name, column, None)


def _check_confounders(names: list[str], confounders: Array, outcome: Array, quantitative: bool) -> None:
    n = len(outcome)
    if len(names) + 2 >= n:
        raise InputError(f"{n:,} samples are too few for {len(names):,} covariate columns and a variant.")
    if not names:
        return
    correlations = np.abs(confounders @ (outcome - outcome.mean()) / (n * outcome.std()))
    if correlations.max() > 1 - 1e-9:
        raise InputError(
            f"Covariate {names[correlations.argmax()]} is the outcome itself. Choose the covariates"
            " with --covar-name."
        )
    if not quantitative and len(found := separating(outcome, confounders)):
        raise InputError(
            f"Cases are told from controls by the covariates {listing(names[i] for i in found)}, so"
            " nothing is left for variants to explain. Leave those out with --covar-name; but if they are"
            " batches, a hit may then be a batch effect."
        )


def _failures(
    options: AnalysisOptions, study: Study, samples: Array, rows: Array, data: Selected,
    *, haploid: Array, males: Array, workers: Workers,
) -> dict[str, Array]:  # fmt: skip
    """Those that fail each filter that depends on the samples. Males have one copy of the `haploid`."""
    n, failures, haploid, males = data.n_samples, {}, haploid[rows], samples & males
    if options.geno is not None:
        failures["--geno"] = n - data.called > (options.geno + _ROUNDING) * n
    if (flags := options.given("hwe", "maf", "mac")) and not data.counts_alleles:
        raise InputError(f"{flags[0]} needs allele counts from 0 to 2, and {study.source} has other values.")
    if options.hwe is not None:
        if study.calls is None:
            raise InputError(f"--hwe needs hard calls, and {study.source} has none.")
        counts = (data if data.calls else select(study, samples, rows, True, workers)).counts.copy()
        if haploid.any() and males.any():
            counts[haploid] -= select(study, males, rows[haploid], True, workers).counts
        failures["--hwe"] = hardy_weinberg_p(counts) < options.hwe
    if options.given("maf", "mac"):
        minor, total = allele_counts(study, data, rows, haploid, males, workers)
        if options.maf is not None:
            failures["--maf"] = minor < (options.maf - _ROUNDING) * total
        if options.mac is not None:
            failures["--mac"] = minor < options.mac - 1e-6
    return failures | {"monomorphic": ~data.varies}


def _report_lost_dosages(study: Study, samples: Array, rows: Array, data: Selected, workers: Workers) -> None:
    absent = data.n_samples * len(rows) - int(data.called.sum())
    if absent and (lost := absent - int(missing_by_sample(study, rows, workers)[samples].sum())):
        share = lost / (data.n_samples * len(rows))
        log.warning(f"{lost:,} dosages ({share:.1%}) have no hard call, and count as missing.")


def load_cohort(inputs: Inputs, options: AnalysisOptions, workers: Workers, hard_calls: bool) -> Cohort:
    """`hard_calls` ignores a pgen's dosages."""
    study = open_study(inputs, options)
    variants = make_variants(study.source, study.variants, study.autosomes or options.chr_set)
    log.info(f"{study.source}: {len(variants):,} variants of {len(study.samples):,} samples.")
    phenotypes = _phenotypes(inputs, options, study)
    outcome = read_outcome(phenotypes, options)
    covariates = read_covariates(inputs, options, study.samples)

    by_variant, allowed = _choose_variants(inputs, options, variants)
    conditioned = _conditioned(variants, options.condition)
    rows = np.flatnonzero(by_variant.kept)

    by_sample = _choose_samples(inputs, options, study, rows, workers)
    sexes, haploid = read_sexes(inputs, options, study), variants.on("X", "Y") & (options.x_sex is not False)
    if haploid[rows].any() and (sex := sex_covariate(sexes, covariates, study.samples.source)):
        by_sample.drop("unknown sex", sexes == 0)
        covariates.append(sex)
    _drop_incomplete(by_sample, outcome, covariates)
    samples = by_sample.kept
    values = outcome.values[samples]
    split = _cases_and_controls(outcome.name, values, outcome.quantitative)

    linked = getattr(options, "fill", "linked") == "linked"
    covariates += [
        _variant_as_covariate(
            study, variants, row, name, samples, linked=linked, hard_calls=hard_calls, workers=workers
        )
        for row, name in zip(conditioned, options.condition, strict=True)
    ]
    names, confounders = design(covariates, samples)
    _check_confounders(names, confounders, values, outcome.quantitative)

    data = select(study, samples, rows, hard_calls, workers)
    if hard_calls and study.dosages and study.calls:
        _report_lost_dosages(study, samples, rows, data, workers)
    failures = partial(
        _failures, options, study, samples, haploid=haploid, males=sexes == MALE, workers=workers
    )
    for reason, fails in failures(rows, data).items():
        by_variant.drop(reason, fails, rows)
    if len(conditioned) and not hard_calls:
        by_variant.drop("--condition", np.isin(rows, conditioned), rows)
    data = data.take(np.flatnonzero(by_variant.kept[rows]))
    rows = np.flatnonzero(by_variant.kept)

    def whole() -> Whole:
        if not options.chr:
            return Whole(data, variants.chromosomes.codes[rows], np.arange(len(rows)))
        wider = np.union1d(
            np.setdiff1d(np.flatnonzero(allowed & on_chromosomes(variants, ())), conditioned), rows
        )
        found = select(study, samples, wider, hard_calls, workers)
        kept = np.flatnonzero(~np.any(list(failures(wider, found).values()), axis=0))
        return Whole(
            found.take(kept), variants.chromosomes.codes[wider[kept]], np.searchsorted(wider[kept], rows)
        )

    kind = f"{split['cases']:,} cases, {split['controls']:,} controls" if split else "quantitative"
    log.info(
        f"Analysing {len(rows):,} variants in {data.n_samples:,} samples ({outcome.name}: {kind}) with"
        f" {len(names)} covariate columns."
    )
    counts = {
        "samples": data.n_samples,
        "variants": len(rows),
        **split,
        "covariates": names,
        "missing_rate": float(1 - data.called.mean() / data.n_samples),
        "sample_filters": by_sample.steps,
        "variant_filters": by_variant.steps,
    }
    return Cohort(
        all_variants=variants,
        rows=rows,
        variants=variants.take(rows),
        data=data,
        samples=samples,
        outcome=values,
        quantitative=outcome.quantitative,
        confounders=confounders,
        phenotypes=phenotypes,
        excluded=by_variant.dropped(variants.column("ID")),
        counts=counts,
        whole=whole,
    )
