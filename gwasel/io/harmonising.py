"""Summary statistics brought into line with the panel that gives their LD."""

import logging
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasel.core.arrays import Array, batches
from gwasel.core.errors import InputError
from gwasel.core.job import Workers
from gwasel.core.predictors import Correlations, Predictors
from gwasel.io.files import Inputs
from gwasel.io.filters import Panel, choose_samples, choose_variants, failures
from gwasel.io.genotypes.selected import select
from gwasel.io.genotypes.sources import open_study
from gwasel.io.people.samples import MALE
from gwasel.io.people.sexes import read_sexes
from gwasel.io.sieve import Sieve
from gwasel.io.sites.ld import read_ld
from gwasel.io.sites.matching import Match, described, match
from gwasel.io.sites.sumstats import Statistics, read_results, require_match, statistics
from gwasel.io.sites.variants import Variants, genome_places, make_variants
from gwasel.io.tables.cells import mask, places, texts
from gwasel.io.tables.table import Table
from gwasel.options.selection import BmuOptions

log = logging.getLogger(__name__)

_LEAST_MATCHED = 0.1
_FEWEST_COPIES = 5  # of an allele in another study's panel, for its correlations to mean anything
_FEWEST_PEOPLE = 30
_CLEAR_FREQUENCY, _FREQUENCY_GAP = 0.1, 0.15  # from a half; and between the study and the panel


@dataclass(frozen=True)
class Harmonised(Panel):
    """The `statistics` are for each analysed variant's A1."""

    statistics: Statistics
    predictors: Predictors
    lost: Lost


class Lost(NamedTuple):
    """The results that are left out."""

    labels: pa.Array
    sizes: Array
    places: Array  # -1 where they are not known


def _signed(table: Table, labels: pa.Array, samples: float | None) -> Statistics:
    found = statistics(table, labels, samples)
    if not found.signs.any():
        raise InputError(f"{table.source} has no signs. Fine-mapping needs a column BETA, OR or Z.")
    if np.isnan(found.errors).all() and np.isnan(found.samples).all():
        raise InputError(f"{table.source} has neither standard errors nor a column N. Give --sample-size.")
    return found


def _by_frequency(theirs: Array, ours: Array) -> Array:
    """The sign of an A/T or C/G pair whose strand is unknown; 0 if the frequencies do not tell."""
    same, swapped = (np.abs(theirs - side) < _FREQUENCY_GAP for side in (ours, 1 - ours))
    return (same.astype(int) - swapped) * (np.abs(ours - 0.5) > _CLEAR_FREQUENCY)


def _row_of_each(found: Match, sizes: Array, n_variants: int) -> Array:
    """[variant] -> its place in the match, or -1. Of several rows, the strongest counts."""
    order = np.argsort(np.nan_to_num(sizes[found.rows], nan=-1), kind="stable")
    pairs = np.full(n_variants, -1)
    pairs[found.variants[order]] = order
    return pairs


def _require_overlap(table: Table, found: Match, variants: Variants, stated: Array) -> None:
    """`stated` are the rows' places. Only the stretch that both cover counts."""
    rows, others = len(table), len(variants)
    if (stated >= 0).any():
        rows = int((stated >= 0).sum())
        others = int(
            ((variants.places >= stated[stated >= 0].min()) & (variants.places <= stated.max())).sum()
        )
    if (matched := len(np.unique(found.rows))) < _LEAST_MATCHED * min(rows, others):
        raise InputError(
            f"Only {matched:,} of the {len(table):,} results in {table.source} match a variant of"
            f" {variants.source}. The likely cause is another genome build, or IDs of another kind: lift one"
            " over, or give both rsIDs."
        )


def _stated_places(table: Table, variants: Variants) -> Array:
    sites = Variants(table.source, described(table))
    if sites.table["POS"].null_count:
        return np.full(len(table), -1)
    numbers = variants.chromosomes_of(sites.column("CHROM"))
    return np.where((numbers >= 0) & (sites.positions > 0), genome_places(numbers, sites.positions), -1)


def _finish(
    variants: Variants, sieve: Sieve, found: Statistics, frequency: Array, predictors: Predictors,
    unmatched: pa.Table, lost: Lost,
) -> Harmonised:  # fmt: skip
    """`found` is by analysed variant."""
    rows = np.flatnonzero(sieve.kept)
    known = found.samples[~np.isnan(found.samples)]
    sizes = f"N from {known.min():,.0f} to {known.max():,.0f}" if len(known) else "N unknown"
    log.info(f"Analysing the results of {len(rows):,} variants ({sizes}).")
    counts = {"variants": len(rows), "variant_filters": sieve.steps, "unmatched_results": len(unmatched)}
    counts |= {"samples": int(known.max())} if len(known) else {}
    excluded = pa.concat_tables([sieve.dropped(variants.column("ID")), unmatched])
    return Harmonised(
        variants, rows, variants.take(rows), frequency, excluded, counts, found, predictors, lost
    )


def _with_panel(inputs: Inputs, options: BmuOptions, table: Table, workers: Workers) -> Harmonised:
    study = open_study(inputs, options)
    variants = make_variants(study.source, study.variants, study.autosomes or options.chr_set)
    log.info(f"{study.source}: {len(variants):,} variants of {len(study.samples):,} samples.")
    matched = require_match(table, match(table, variants), variants)
    _require_overlap(table, matched, variants, stated := _stated_places(table, variants))
    if not matched.signs.any() and not matched.as_written.any():
        raise InputError(
            f"{table.source} and {variants.source} do not both name alleles, so no effect can be aligned."
            " Name the columns A1, for the effect's, and A2."
        )
    sieve, _ = choose_variants(inputs, options, variants)
    asked = sieve.kept
    samples = choose_samples(inputs, options, study, np.flatnonzero(sieve.kept), workers).kept
    if (n := int(samples.sum())) < _FEWEST_PEOPLE:
        raise InputError(
            f"A panel of {n} people cannot give LD. It takes {_FEWEST_PEOPLE}, and should be 500."
        )
    by_row = _signed(table, matched.labels, options.sample_size or (n if options.in_sample_ld else None))
    pairs = _row_of_each(matched, by_row.sizes, len(variants))
    sieve.drop("no result", pairs < 0)
    sieve.drop("no usable test", np.isnan(by_row.z[matched.rows[pairs]]))

    rows = np.flatnonzero(sieve.kept)
    data = select(study, samples, rows, False, workers)
    own = matched.rows[pairs]
    pairs = pairs[rows]
    haploid = variants.on("X", "Y")
    males = read_sexes(inputs, options, study) == MALE
    for reason, fails in failures(
        options, study, samples, rows, data, haploid=haploid, males=males, workers=workers
    ).items():
        sieve.drop(reason, fails, rows)
    if data.counts_alleles and not options.in_sample_ld:
        copies = 2 * data.called * np.minimum(data.frequency, 1 - data.frequency)
        sieve.drop("too rare in the panel", copies < _FEWEST_COPIES - 1e-6, rows)
    signs = matched.signs[pairs]
    guessed = _by_frequency(by_row.frequency[own[rows]], data.frequency) * np.abs(matched.as_written[pairs])
    signs = np.where(signs == 0, guessed, signs)
    sieve.drop("ambiguous alleles", signs == 0, rows)
    kept = np.flatnonzero(sieve.kept[rows])
    log.info(f"The effects of {np.sum(signs[kept] < 0):,} variants are for the panel's A2, and change sign.")

    reasons = np.zeros(len(table), int)
    reasons[matched.refused] = 1
    reasons[matched.rows] = 2
    reasons[own[np.unique(matched.variants)]] = -1
    left = np.flatnonzero(reasons >= 0)
    names = texts(["not in the panel", "alleles disagree", "repeated result"])
    for name, count in zip(names, np.bincount(reasons[left], minlength=3), strict=True):
        log.log(logging.INFO if count else logging.DEBUG, f"Dropped {count:,} results ({name}).")
    unmatched = pa.table({"ID": matched.labels.take(left), "REASON": names.take(reasons[left])})
    dropped = np.intersect1d(np.flatnonzero(asked & ~sieve.kept), matched.variants)
    absent = np.flatnonzero(np.isin(reasons, (0, 1)))
    lost = Lost(
        pa.concat_arrays([matched.labels.take(absent), variants.column("ID").take(dropped)]),
        by_row.sizes[np.append(absent, own[dropped])],
        np.append(stated[absent], variants.places[dropped]),
    )
    data, found = data.take(kept), by_row.take(own[rows[kept]], signs[kept])
    predictors = data.predictors(variants.chromosomes.codes[rows[kept]], options.fill == "linked", workers)
    frequency = data.frequency * (1 if data.counts_alleles else np.nan)
    return _finish(variants, sieve, found, frequency, predictors, unmatched, lost)


def _counted_alleles(
    table: Table, variants: Variants, rows: Array, found: Statistics, ld: Predictors
) -> Array:
    """1 where the matrix counts the effect's allele, and otherwise -1.

    A matrix names no alleles. PLINK 2's counts the major ones, or REF. Linked variants' z-scores tell which.
    """
    ways = {"the effects'": np.ones(len(rows)), "the major": np.where(found.frequency > 0.5, -1, 1)}
    if (ref := table.find("REF")) is not None:
        ways["REF"] = np.where(mask(pc.equal(table.columns[ref], variants.column("A1")))[rows], -1, 1)
    z = np.array(list(ways.values())) * found.z
    accord = np.zeros(len(ways))
    for piece in batches(np.arange(len(rows)), 1024):
        accord += ((z[:, piece] @ ld.correlations(piece) ** 3) * z[:, piece] - z[:, piece] ** 2).sum(axis=1)
    name = list(ways)[int(accord.argmax())]
    log.info(f"The matrix's signs are taken to be for {name} alleles.")
    return ways[name]


def _with_matrix(inputs: Inputs, options: BmuOptions, table: Table) -> Harmonised:
    """The results' own rows are the variants, in the matrix's order."""
    ld, sites = read_ld(inputs, options.ld), described(table)
    slots = np.arange(len(table)) if ld.ids is None else places(sites["ID"].combine_chunks(), ld.ids)
    if ld.ids is None and len(table) != len(ld.matrix):
        raise InputError(
            f"{ld.source} has {len(ld.matrix):,} rows, and {table.source} has {len(table):,} results. Give"
            f" both in one order, or name the matrix's variants in {ld.source}.vars."
        )
    if (slots >= 0).sum() < max(_LEAST_MATCHED * min(len(table), len(ld.matrix)), 1):
        raise InputError(
            f"Few IDs of {table.source} are among those of {ld.source}. Name the variants alike."
        )
    order = np.argsort(slots, kind="stable")
    table, slots = table.take(order), slots[order]
    variants = make_variants(table.source, sites.take(order), options.chr_set)
    by_row = _signed(table, variants.column("ID"), options.sample_size)
    sieve, _ = choose_variants(inputs, options, variants)
    asked, unknown = sieve.kept, np.isnan(ld.matrix)
    sieve.drop("not in the panel", slots < 0)
    sieve.drop("no usable test", np.isnan(by_row.z))
    sieve.drop("monomorphic", (unknown.mean(axis=1) > 0.5)[slots])
    rows, dropped = np.flatnonzero(sieve.kept), np.flatnonzero(asked & ~sieve.kept)
    found = by_row.take(rows, np.ones(len(rows)))
    ids = variants.column("ID")
    predictors = Correlations(np.nan_to_num(ld.matrix, copy=False), slots[rows], options.panel_size)
    predictors.signs = _counted_alleles(table, variants, rows, found, predictors).astype(np.float32)
    lost = Lost(
        ids.take(dropped),
        by_row.sizes[dropped],
        np.where(variants.positions > 0, variants.places, -1)[dropped],
    )
    return _finish(variants, sieve, found, found.frequency, predictors, sieve.dropped(ids)[:0], lost)


def harmonise(inputs: Inputs, options: BmuOptions, workers: Workers) -> Harmonised:
    table = read_results(inputs, options.sumstats)
    if options.ld is None:
        return _with_panel(inputs, options, table, workers)
    return _with_matrix(inputs, options, table)
