"""The filters that PLINK users know, and the variants that pass them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasel.core.arrays import Array
from gwasel.core.equilibrium import hardy_weinberg_p
from gwasel.core.errors import InputError
from gwasel.core.job import Workers
from gwasel.io.files import Inputs
from gwasel.io.genotypes.selected import Selected, missing_by_sample, select
from gwasel.io.genotypes.study import Study
from gwasel.io.people.samples import read_sample_list
from gwasel.io.people.sexes import allele_counts
from gwasel.io.sieve import Sieve
from gwasel.io.sites.variants import Variants, on_chromosomes, read_variant_list
from gwasel.io.tables.cells import mask
from gwasel.options.shared import AnalysisOptions

_ROUNDING = 1e-12


@dataclass(frozen=True)
class Panel:
    """The variants of an analysis."""

    all_variants: Variants
    rows: Array  # of the analysed variants among those
    variants: Variants
    frequency: Array  # of A1; NaN where that means nothing
    excluded: pa.Table
    counts: dict[str, Any]  # for the manifest


def choose_variants(inputs: Inputs, options: AnalysisOptions, variants: Variants) -> tuple[Sieve, Array]:
    """Also returns those that the lists allow, wherever they lie."""
    sieve = Sieve("variant", len(variants))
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


def choose_samples(
    inputs: Inputs, options: AnalysisOptions, study: Study, rows: Array, workers: Workers
) -> Sieve:
    """`rows` are the variants that --mind judges by."""
    sieve = Sieve("sample", len(study.samples))
    if options.keep:
        sieve.drop("--keep", ~read_sample_list(inputs, options.keep, study.samples))
    if options.remove:
        sieve.drop("--remove", read_sample_list(inputs, options.remove, study.samples))
    if options.mind is not None:
        absent = missing_by_sample(study, rows, workers)
        sieve.drop("--mind", absent > (options.mind + _ROUNDING) * len(rows))
    return sieve


def failures(
    options: AnalysisOptions, study: Study, samples: Array, rows: Array, data: Selected,
    *, haploid: Array, males: Array, workers: Workers,
) -> dict[str, Array]:  # fmt: skip
    """Those that fail each filter that depends on the samples. Males have one copy of the `haploid`."""
    n = data.n_samples
    failing = {}
    haploid = haploid[rows]
    males = samples & males
    if options.geno is not None:
        failing["--geno"] = n - data.called > (options.geno + _ROUNDING) * n
    if (flags := options.given("hwe", "maf", "mac")) and not data.counts_alleles:
        raise InputError(f"{flags[0]} needs allele counts from 0 to 2, and {study.source} has other values.")
    if options.hwe is not None:
        if study.calls is None:
            raise InputError(f"--hwe needs hard calls, and {study.source} has none.")
        counts = (data if data.calls else select(study, samples, rows, True, workers)).counts.copy()
        if haploid.any() and males.any():
            counts[haploid] -= select(study, males, rows[haploid], True, workers).counts
        failing["--hwe"] = hardy_weinberg_p(counts) < options.hwe
    if options.given("maf", "mac"):
        minor, total = allele_counts(study, data, rows, haploid, males, workers)
        if options.maf is not None:
            failing["--maf"] = minor < (options.maf - _ROUNDING) * total
        if options.mac is not None:
            failing["--mac"] = minor < options.mac - 1e-6
    return failing | {"monomorphic": ~data.varies}
