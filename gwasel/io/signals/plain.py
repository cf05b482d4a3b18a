"""Association results with no LD, as one signal for each locus of each trait."""

import logging
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import log_ndtr

from gwasel.colocalisation import marginal
from gwasel.colocalisation.signals import records_of, shelved_signal
from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.core.job import Shelve
from gwasel.io.files import Inputs
from gwasel.io.results.distinct import read_without_panel
from gwasel.io.results.reading import Request, Results
from gwasel.io.results.statistics import SIGNIFICANT, Statistics
from gwasel.io.signals.source import LEAST_LOG_FACTOR, Source, Surroundings, by_trait, is_placed, with_rsids
from gwasel.io.sites.variants import make_variants
from gwasel.io.tables.cells import joined

log = logging.getLogger(__name__)

_USUAL_HETEROZYGOSITY = 0.3
_PRECISE = 0.1  # the share of the variants, those with the least errors, that have a frequency near a half
_MOST_UNPLACED = 50_000  # results of one trait that could be one locus
_SMALLEST_STUDY = 30


def _trait_sd(scaled: Array, spread: Array) -> float:
    """From each estimate's variance times N, and 2f(1 − f) where that is known."""
    if (estimates := (scaled * spread)[scaled * spread > 0]).size:
        return float(np.median(estimates) ** 0.5)
    return float(np.nanquantile(scaled / 2, _PRECISE) ** 0.5)


def _ratios(name: str, found: Statistics, sd: float | str | None) -> tuple[Array, str]:
    """Of an effect's prior variance to its estimate's; and what that rests on.

    An estimate's variance is about SD² / (N · 2f(1 − f)), with an SD of 2 for log odds and the effective N.
    """
    spread = 2 * found.frequency * (1 - found.frequency)
    variances = np.where(found.errors > 0, found.errors**2, np.nan)  # an effect rounded to 0 has none
    has_n = not np.isnan(found.samples).all()
    information = found.samples * np.where(spread > 0, spread, _USUAL_HETEROZYGOSITY)
    if np.isnan(variances).all():
        if not has_n:
            raise InputError(f"{name} has neither standard errors nor a column N. Give --sample-size.")
        share = marginal.LOG_ODDS_SD / 2 if sd == "binary" else marginal.EFFECT_SD
        return information * share**2, "scaled by N"
    estimates = variances * found.samples
    if sd == "binary":
        width, basis = marginal.LOG_ODDS_SD, "in log odds"
    elif sd is not None:
        width, basis = marginal.EFFECT_SD * float(sd), f"for a trait of SD {sd:g}"
    elif (estimates > 0).any():
        width = marginal.EFFECT_SD * _trait_sd(estimates, spread)
        basis = "for the SD that its errors and N imply"
    elif np.nanmin(variances) > 2 / _SMALLEST_STUDY:
        raise InputError(
            f"{name}: its errors are too large for a trait of SD 1. Give --sd, or --sample-size."
        )
    else:
        width, basis = marginal.EFFECT_SD, "for a trait of SD 1, since there is no N"
    return width**2 / np.where(np.isnan(variances), np.nanmedian(variances), variances), basis


def _distinct(results: Results) -> tuple[Array, Array]:
    """The first row of each variant, and each row's variant. Several traits repeat them."""
    if results.traits is None:
        return np.arange(len(results)), np.arange(len(results))
    columns = (
        column.combine_chunks().cast(pa.large_string()).fill_null("")
        for column in results.sites.described().columns
    )
    codes = joined(*columns, separator="\t").dictionary_encode().indices.to_numpy()
    return np.unique(codes, return_index=True)[1], codes


def read_plain(
    inputs: Inputs, source: Any, name: str, request: Request, sd: float | str | None, shelf: Shelve
) -> Source:
    results = read_without_panel(inputs, source, request)
    if sd is None and (results.roles["OR"] or results.roles["N_CASES"]):
        sd = "binary"
    firsts, sites = _distinct(results)
    distinct = results if len(firsts) == len(results) else results.take(firsts)
    variants = with_rsids(make_variants(name, distinct.sites.described(), 22), distinct.rsids)
    placed, statistics = is_placed(variants), results.statistics
    places = variants.places[sites] if placed else np.zeros(len(sites), np.int64)
    usable = np.flatnonzero(np.isfinite(statistics.sizes) & (variants.positions[sites] >= placed))
    signals, shown, bases = [], [], set()
    traits = [(results.roles.trait, usable)] if results.traits is None else by_trait(results.traits, usable)
    # A lone trait was analysed at every variant, even beyond a locus. Of several, each may have its own.
    window = (0, int(places.max())) if len(traits) == 1 and placed else None
    for trait, rows in traits:
        if not placed and len(rows) > _MOST_UNPLACED:
            raise InputError(
                f"{name} has no positions, so its {len(rows):,} results cannot be cut into loci. Name the"
                " columns with --columns CHR=NAME,POS=NAME, or fine-map it with `gwasel bmu --sumstats`."
            )
        rows = rows[np.argsort(places[rows], kind="stable")]
        found, count = statistics.take(rows), 0
        ratios, basis = _ratios(name, found, sd)
        logs = marginal.log_factors(found.sizes, np.where(np.isnan(ratios), np.nanmedian(ratios), ratios))
        bases.add(basis)
        for span, stands_apart in marginal.loci(places[rows], logs, LEAST_LOG_FACTOR):
            best = span.start + int(logs[span].argmax())
            is_only = stands_apart and span.stop - span.start == len(rows)
            if is_only or logs[best] >= LEAST_LOG_FACTOR:
                count += (is_listed := is_only or bool(found.sizes[span].max() > SIGNIFICANT))
                records = records_of(sites[rows[span]], logs[span], found.signs[span])
                number, lead = count if is_listed else None, int(sites[rows[best]])
                signals.append(shelved_signal(shelf, trait, number, lead, records, window))
                shown.append(rows[span])
    log.info(f"{name}: the prior on an effect is {'; or '.join(sorted(bases))}.")
    tested = statistics.tested

    def surroundings(signal: int) -> Surroundings:
        rows = shown[signal]
        return Surroundings(sites[rows], -(log_ndtr(-tested[rows]) + np.log(2)) / np.log(10))

    is_analysed = np.bincount(sites[usable], minlength=len(variants)) > 0
    kind = "results without LD, one signal for each locus"
    return Source(variants, signals, len(usable), surroundings, kind, is_analysed)
