"""The samples and variants that an analysis uses, after every filter."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.cox import RiskRules
from gwasel.core.errors import InputError, counted, listing
from gwasel.core.fill import WINDOW
from gwasel.core.job import Workers
from gwasel.io.files import Inputs
from gwasel.io.filters import Panel, choose_samples, choose_variants, failures
from gwasel.io.genotypes.selected import Selected, missing_by_sample, select
from gwasel.io.genotypes.sources import open_study
from gwasel.io.genotypes.study import Study
from gwasel.io.people.covariates import Covariate, design, independent, read_covariates
from gwasel.io.people.exposures import Exposure, exposure_of, with_products
from gwasel.io.people.phenotypes import Phenotype, read_outcome
from gwasel.io.people.samples import MALE, SampleTable, read_sample_table
from gwasel.io.people.sexes import read_sexes, sex_covariate
from gwasel.io.people.survival import crossed, read_factor
from gwasel.io.sieve import Sieve
from gwasel.io.sites.variants import Variants, make_variants, on_chromosomes
from gwasel.io.tables.cells import texts
from gwasel.io.tables.table import choose, fold
from gwasel.null.duplicates import duplicates
from gwasel.null.flaws import separating
from gwasel.options.shared import AnalysisOptions

log = logging.getLogger(__name__)


class Whole(NamedTuple):
    """The variants that would be analysed without --chr and a window, and those that are."""

    data: Selected
    chromosomes: Array
    places: Array  # of the analysed variants among them


@dataclass(frozen=True)
class Cohort(Panel):
    data: Selected
    samples: Array  # a mask over the fileset's
    outcome: Array
    quantitative: bool
    times: Array | None  # given, the outcome marks events
    rules: RiskRules
    exposure: Exposure | None
    confounders: Array
    phenotypes: SampleTable
    whole: Callable[[], Whole]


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


def _events(name: str, events: Array, times: Array) -> dict[str, int]:
    if not events.any():
        raise InputError(f"Outcome {name} has no events among the {len(events):,} samples that are left.")
    if not np.ptp(times):
        raise InputError(f"Outcome {name} is {times[0]:g} for every sample that is left, so it is no time.")
    return {"events": int(events.sum()), "censored": int(len(events) - events.sum())}


def _drop_ended_before_entry(sieve: Sieve, outcome: Phenotype) -> None:
    if outcome.times is None or outcome.entries is None:
        return
    ended = (outcome.times <= outcome.entries) & sieve.kept
    if 2 * ended.sum() > sieve.kept.sum():
        raise InputError(
            f"Outcome {outcome.name} is no later than --entry-name for {ended.sum():,} of the"
            " samples. Both must be on one scale, such as age, and not the time since entry."
        )
    if ended.any():
        log.warning(f"Samples that end no later than they enter, and so are never at risk: {ended.sum():,}.")
    sieve.drop("never at risk", ended)


def _phenotypes(inputs: Inputs, options: AnalysisOptions, study: Study) -> SampleTable:
    if options.pheno is not None:
        return read_sample_table(inputs, options.pheno, study.samples, "pheno")
    if study.phenotypes is None:
        raise InputError(f"{study.samples.source} holds no outcome: give one with --pheno.")
    return study.phenotypes


def _drop_incomplete(sieve: Sieve, outcome: Phenotype, covariates: list[Covariate]) -> None:
    sieve.drop("no outcome", np.isnan(outcome.values))
    if covariates:
        sieve.drop("missing covariate", np.any([np.isnan(c.values) for c in covariates], axis=0))


def _drop_duplicates(sieve: Sieve, study: Study, rows: Array, workers: Workers) -> None:
    def columns(some: Array) -> Array:
        return (
            select(study, kept, some, True, workers)
            .predictors(some, False, workers)
            .columns(np.arange(len(some)))
        )

    kept = sieve.kept
    if study.calls and len(repeats := duplicates(columns, rows)):
        sieve.drop("duplicate", np.ones(len(repeats), bool), np.flatnonzero(kept)[repeats])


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
        raise InputError(
            f"{n:,} samples are too few for {counted(len(names), 'covariate column')} and a variant."
        )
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


def _report_lost_dosages(study: Study, samples: Array, rows: Array, data: Selected, workers: Workers) -> None:
    absent = data.n_samples * len(rows) - int(data.called.sum())
    if absent and (lost := absent - int(missing_by_sample(study, rows, workers)[samples].sum())):
        share = lost / (data.n_samples * len(rows))
        log.warning(
            f"There is no hard call for {counted(lost, 'dosage')} ({share:.1%}), which will count as missing."
        )


def load_cohort(
    inputs: Inputs, options: AnalysisOptions, workers: Workers, hard_calls: bool, distinct: bool = False,
    stand_in: Callable[[Study, Variants], tuple[SampleTable, Phenotype]] | None = None,
) -> Cohort:  # fmt: skip
    """`hard_calls` ignores a pgen's dosages. `distinct` drops duplicated samples.

    `stand_in` reads --pheno where it holds many traits, and gives an outcome that is known wherever one is.
    """
    study = open_study(inputs, options)
    variants = make_variants(
        study.source, study.variants, study.autosomes or options.chr_set, study.is_window
    )
    log.info(f"{study.source}: {counted(len(variants), 'variant')} of {len(study.samples):,} samples.")
    phenotypes, outcome = (
        stand_in(study, variants) if stand_in else (_phenotypes(inputs, options, study), None)
    )
    named, offered = getattr(options, "strata", ()), phenotypes.table.names
    among_phenotypes = [name for name in named if fold(name) in map(fold, offered) or not options.covar]
    among_covariates = [name for name in named if name not in among_phenotypes]
    factors = [read_factor(phenotypes, at) for at in choose(offered, among_phenotypes, "--strata")]
    outcome = outcome or read_outcome(phenotypes, options, among_phenotypes)
    covariates = read_covariates(inputs, options, study.samples, among_covariates)
    factors += [covariates[at] for at in choose([c.name for c in covariates], among_covariates, "--strata")]

    by_variant, allowed = choose_variants(inputs, options, variants)
    conditioned = _conditioned(variants, options.condition)
    rows = np.flatnonzero(by_variant.kept)

    by_sample = choose_samples(inputs, options, study, rows, workers)
    sexes = read_sexes(inputs, options, study)
    haploid = variants.on("X", "Y") & (options.x_sex is not False)
    if haploid[rows].any() and (sex := sex_covariate(sexes, covariates, study.samples.source)):
        by_sample.drop("unknown sex", sexes == 0)
        covariates.append(sex)
    _drop_incomplete(by_sample, outcome, covariates)
    if factors:
        by_sample.drop("missing stratum", np.any([np.isnan(factor.values) for factor in factors], axis=0))
    _drop_ended_before_entry(by_sample, outcome)
    if distinct:
        _drop_duplicates(by_sample, study, np.flatnonzero(allowed & on_chromosomes(variants, ())), workers)
    samples = by_sample.kept
    values = outcome.values[samples]
    times = None if outcome.times is None else outcome.times[samples]
    split = (
        _cases_and_controls(outcome.name, values, outcome.quantitative)
        if times is None
        else _events(outcome.name, values, times)
    )

    linked = getattr(options, "fill", "linked") == "linked"
    covariates += [
        _variant_as_covariate(
            study, variants, row, name, samples, linked=linked, hard_calls=hard_calls, workers=workers
        )
        for row, name in zip(conditioned, options.condition, strict=True)
    ]
    # The strata count as covariates too, so that a variant's differences between them are no information.
    strata = [crossed(factors, samples)] if factors else []
    others = [c for c in covariates if c.name not in {factor.name for factor in factors}]
    names, confounders = design(strata + others, samples)
    rules = RiskRules(
        strata[0].values[samples].astype(int) if strata else None,
        None if outcome.entries is None else outcome.entries[samples],
        getattr(options, "ties", None) != "breslow",
    )
    exposure = None
    if options.interact:
        exposure = exposure_of(
            covariates[choose([c.name for c in covariates], [options.interact], "--interact")[0]], samples
        )
        names, confounders = independent(*with_products(names, confounders, exposure), ())
    _check_confounders(
        names, confounders, values if times is None else times, outcome.quantitative or times is not None
    )

    data = select(study, samples, rows, hard_calls, workers)
    if hard_calls and study.dosages and study.calls:
        _report_lost_dosages(study, samples, rows, data, workers)
    failing = partial(
        failures, options, study, samples, haploid=haploid, males=sexes == MALE, workers=workers
    )
    for reason, fails in failing(rows, data).items():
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
        kept = np.flatnonzero(~np.any(list(failing(wider, found).values()), axis=0))
        return Whole(
            found.take(kept), variants.chromosomes.codes[wider[kept]], np.searchsorted(wider[kept], rows)
        )

    kind = ", ".join(f"{count:,} {name}" for name, count in split.items()) or "quantitative"
    log.info(
        f"Analysing {counted(len(rows), 'variant')} in {data.n_samples:,} samples ({outcome.name}: {kind})"
        f" with {counted(len(names), 'covariate column')}."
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
        frequency=data.frequency * (1 if data.counts_alleles else np.nan),
        data=data,
        samples=samples,
        outcome=values,
        quantitative=outcome.quantitative,
        times=times,
        rules=rules,
        exposure=exposure,
        confounders=confounders,
        phenotypes=phenotypes,
        excluded=by_variant.dropped(variants.column("ID")),
        counts=counts,
        whole=whole,
    )
