"""Summary statistics brought into line with the panel that gives their LD."""

import logging
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError, counted
from gwasel.core.job import Workers
from gwasel.core.predictors import Correlations, Predictors
from gwasel.io.files import Inputs
from gwasel.io.filters import Panel, choose_samples, choose_variants, failures
from gwasel.io.genotypes.selected import Selected, select
from gwasel.io.genotypes.sources import open_study
from gwasel.io.genotypes.study import Study
from gwasel.io.people.samples import MALE
from gwasel.io.people.sexes import read_sexes
from gwasel.io.results.agreement import Agreement
from gwasel.io.results.distinct import first_of_each, strongest
from gwasel.io.results.effects import established, require_established
from gwasel.io.results.reading import Request, Results, read_results
from gwasel.io.results.statistics import SIGNIFICANT, Statistics
from gwasel.io.sieve import Sieve
from gwasel.io.sites.ld import Ld, read_ld
from gwasel.io.sites.matching import Match, match_sites, on_genome, stated_places
from gwasel.io.sites.sites import first_rsids
from gwasel.io.sites.variants import Variants, Window, make_variants
from gwasel.io.tables.cells import mask, texts
from gwasel.options.selection import BmuOptions

log = logging.getLogger(__name__)

_LEAST_MATCHED, _MANY_UNMATCHED = 0.1, 0.2
_FEWEST_COPIES = 5  # of an allele in another study's panel, for its correlations to mean anything
_FEWEST_PEOPLE = 30
_WIDEST_GAP = 1_000_000  # base pairs between neighbours, within a stretch that a panel covers
_CLEAR_FREQUENCY, _FREQUENCY_GAP = 0.1, 0.15  # from a half; and between the study and the panel
_ABSENT, _OTHER_ALLELES, _REPEATED, _USED = range(4)
_REASONS = ("not in the panel", "alleles disagree", "repeated result")


class Genotyped(NamedTuple):
    study: Study
    samples: Array  # a mask of those that are the panel


class Matrix(NamedTuple):
    ld: Ld
    named: Variants | None  # its rows, if it names them
    slots: Array  # of the analysed variants


@dataclass(frozen=True)
class Harmonised(Panel):
    """The `statistics` are for each analysed variant's A1."""

    statistics: Statistics
    predictors: Predictors
    lost: Lost
    rsids: pa.Array  # from whichever input had one; else null
    info: Array  # imputation quality; NaN where the results give none
    is_binary: bool  # whether the columns say so
    reference: Genotyped | Matrix  # for the LD of variants without results

    @property
    def study_frequency(self) -> Array:
        """Of A1, by the results; NaN where they give none."""
        return self.statistics.frequency


class Lost(NamedTuple):
    """The results that are left out."""

    labels: pa.Array
    sizes: Array
    places: Array  # -1 where they are not known


def _read(
    inputs: Inputs, options: BmuOptions, variants: Variants | None, sample_size: float | None
) -> Results:
    request = Request(options.columns, options.trait, sample_size)
    window = Window.of(options, options.chr_set if variants is None else variants.autosomes)
    return read_results(inputs, options.sumstats, request, variants, window or True)


def _require_signs(source: str, found: Statistics) -> None:
    if not found.signs.any():
        raise InputError(f"{source} has no signs. Fine-mapping needs a column BETA, OR or Z.")
    if np.isnan(found.errors).all() and np.isnan(found.samples).all():
        raise InputError(f"{source} has neither standard errors nor a column N. Give --sample-size.")


def _by_frequency(theirs: Array, ours: Array) -> Array:
    """The sign of an A/T or C/G pair whose strand is unknown; 0 if the frequencies do not tell."""
    same, swapped = (np.abs(theirs - side) < _FREQUENCY_GAP for side in (ours, 1 - ours))
    return (same.astype(int) - swapped) * (np.abs(ours - 0.5) > _CLEAR_FREQUENCY)


def _matched(results: Results, variants: Variants) -> Match:
    """Enough must match, of the stretch that both cover."""
    found = match_sites(results.sites, variants)
    if not len(found.rows):
        raise variants.no_match(results.source, found.labels)
    assert results.listing is not None
    rows = total = len(results) + results.sites.skipped
    others = len(variants)
    places = stated_places(results.listing, variants)
    if len(stated := places[on_genome(places, variants)]):
        rows = len(stated)
        others = int(np.sum((variants.places >= stated.min()) & (variants.places <= stated.max())))
    if (matched := len(np.unique(found.rows))) < _LEAST_MATCHED * min(rows, others):
        raise InputError(
            f"Only {matched:,} of the {total:,} results in {results.source} match a variant of"
            f" {variants.source}. The likely cause is another genome build, or IDs of another kind: lift one"
            " over, or give both rsIDs."
        )
    _require_signs(results.source, results.statistics)
    return found


def _unmatched(results: Results, matched: Match, used: Array, variants: Variants) -> tuple[pa.Table, Lost]:
    """The listed results that stand for no variant; and, placed among `variants`, all but repeats."""
    listing = results.listing
    assert listing is not None
    reasons = np.full(len(results) + results.sites.skipped, _ABSENT, np.int8)
    for rows, reason in ((matched.refused, _OTHER_ALLELES), (matched.rows, _REPEATED), (used, _USED)):
        reasons[results.sites.numbers[rows]] = reason
    reasons = reasons[listing.numbers]
    absent = reasons < _REPEATED
    lost = Lost(
        listing.labels.filter(absent), listing.sizes[absent], stated_places(listing, variants)[absent]
    )
    unplaced = np.flatnonzero((lost.places < 0) & (lost.sizes > SIGNIFICANT))
    if len(unplaced) and not variants.table["POS"].null_count:  # a variant of the same ID tells the place
        rows = pc.index_in(variants.column("ID"), lost.labels.take(unplaced)).fill_null(-1).to_numpy()
        lost.places[unplaced[rows[rows >= 0]]] = variants.places[rows >= 0]
    left_out = _left_out(listing.labels, reasons)
    _warn_if_many(results.source, lost, len(used), variants)
    return left_out, lost


def _warn_if_many(source: str, lost: Lost, n_used: int, variants: Variants) -> None:
    """Results beyond the stretch that the variants cover do not count, if their places tell."""
    is_near = lost.places < 0
    if not is_near.all():
        ours = np.sort(variants.places)
        after = np.searchsorted(ours, lost.places).clip(1, len(ours) - 1)
        below, above = ours[after - 1], ours[after]
        is_near |= (below <= lost.places) & (lost.places <= above) & (above - below < _WIDEST_GAP)
    if (count := int(is_near.sum())) > _MANY_UNMATCHED * (count + n_used):
        significant = np.sum(lost.sizes[is_near] > SIGNIFICANT)
        log.warning(
            f"{source}: {count / (count + n_used):.0%} of the results ({count:,} of {count + n_used:,}) were"
            f" dropped for want of a match in the LD reference, {significant:,} of them significant. A cause"
            " among them would be credited to its neighbours. See excluded.tsv; a denser panel, on the"
            " results' genome build, would keep more."
        )


def _left_out(labels: pa.Array, reasons: Array) -> pa.Table:
    for reason, name in enumerate(_REASONS):
        if count := np.count_nonzero(reasons == reason):
            log.info(f"Dropped {counted(count, 'result')} ({name}).")
    left = reasons != _USED
    return pa.table({"ID": labels.filter(left), "REASON": texts(_REASONS).take(reasons[left])})


def _finish(
    variants: Variants, sieve: Sieve, results: Results, signs: Array, frequency: Array,
    predictors: Predictors, reference: Genotyped | Matrix, unmatched: pa.Table, lost: list[Lost],
    other_ids: pa.Array | None = None,
) -> Harmonised:  # fmt: skip
    """`results`, `signs` and `other_ids` are by analysed variant."""
    rows = np.flatnonzero(sieve.kept)
    found = results.statistics.take(np.arange(len(rows)), signs)
    known = found.samples[~np.isnan(found.samples)]
    sizes = f"N from {known.min():,.0f} to {known.max():,.0f}" if len(known) else "N unknown"
    log.info(f"Analysing the results of {counted(len(rows), 'variant')} ({sizes}).")
    counts = {"variants": len(rows), "variant_filters": sieve.steps, "unmatched_results": len(unmatched)}
    counts |= {"samples": int(known.max())} if len(known) else {}
    excluded = pa.concat_tables([sieve.dropped(variants.column("ID")), unmatched])
    analysed = variants.take(rows)
    ids = [analysed.column("GIVEN"), *results.sites.ids, *([] if other_ids is None else [other_ids])]
    labels, strengths, places = zip(*lost, strict=True)
    return Harmonised(
        variants, rows, analysed, frequency, excluded, counts, found, predictors,
        Lost(pa.concat_arrays(labels), np.concatenate(strengths), np.concatenate(places)),
        first_rsids(ids, len(rows)), results.info.astype(float),
        bool(results.roles["OR"] or results.roles["N_CASES"]), reference,
    )  # fmt: skip


def screened(
    inputs: Inputs, options: BmuOptions, panel: Genotyped, variants: Variants, rows: Array, workers: Workers
) -> tuple[Selected, Array, dict[str, Array]]:
    """Some of a panel's variants, with their frequencies and those that fail each filter."""
    data = select(*panel, rows, False, workers)
    haploid, males = variants.on("X", "Y"), read_sexes(inputs, options, panel.study) == MALE
    failing = failures(options, *panel, rows, data, haploid=haploid, males=males, workers=workers)
    if data.counts_alleles and not options.in_sample_ld:
        copies = 2 * data.called * np.minimum(data.frequency, 1 - data.frequency)
        failing["too rare in the panel"] = copies < _FEWEST_COPIES - 1e-6
    return data, data.frequency * (1 if data.counts_alleles else np.nan), failing


def _with_panel(inputs: Inputs, options: BmuOptions, workers: Workers) -> Harmonised:
    study = open_study(inputs, options)
    variants = make_variants(
        study.source, study.variants, study.autosomes or options.chr_set, study.is_window
    )
    log.info(f"{study.source}: {counted(len(variants), 'variant')} of {len(study.samples):,} samples.")
    sieve, _ = choose_variants(inputs, options, variants)
    asked = sieve.kept
    samples = choose_samples(inputs, options, study, np.flatnonzero(sieve.kept), workers).kept
    if (n := int(samples.sum())) < _FEWEST_PEOPLE:
        raise InputError(
            f"A panel of {n} people cannot give LD. It takes {_FEWEST_PEOPLE}, and should be 500."
        )
    results = _read(inputs, options, variants, options.sample_size or (n if options.in_sample_ld else None))
    matched = _matched(results, variants)
    if not matched.signs.any() and not matched.as_written.any():
        raise InputError(
            f"{results.source} and {variants.source} do not both name alleles, so no effect can be aligned."
            " Name the columns A1, for the effect's, and A2, or give --columns A1=NAME,A2=NAME."
        )
    pairs = strongest(results, matched.rows, matched.variants, len(variants))
    own, has_result = matched.rows[pairs], pairs >= 0
    sieve.drop("no result", ~has_result)
    sieve.drop("no usable test", np.isnan(results.statistics.z[own]))

    rows, panel = np.flatnonzero(sieve.kept), Genotyped(study, samples)
    data, frequency, failing = screened(inputs, options, panel, variants, rows, workers)
    for reason, fails in failing.items():
        sieve.drop(reason, fails, rows)
    signs, as_written = matched.signs[pairs[rows]], matched.as_written[pairs[rows]]
    results, turn = established(results, own[rows][signs != 0], (0.5 + (frequency - 0.5) * signs)[signs != 0])
    guessed = _by_frequency(results.statistics.frequency[own[rows]], frequency) * np.abs(as_written)
    signs = np.where(signs == 0, guessed, turn * signs)
    sieve.drop("ambiguous alleles", signs == 0, rows)
    kept = np.flatnonzero(sieve.kept[rows])
    turned = counted(np.sum(signs[kept] < 0), "variant")
    log.info(f"The effects of {turned} are for the panel's A2, and change sign.")

    unmatched, absent = _unmatched(results, matched, own[has_result], variants)
    dropped = np.flatnonzero(asked & ~sieve.kept & has_result)
    sizes = results.statistics.sizes[own[dropped]]
    lost = [absent, Lost(variants.column("ID").take(dropped), sizes, variants.places[dropped])]
    chromosomes = variants.chromosomes.codes[rows[kept]]
    predictors = data.take(kept).predictors(chromosomes, options.fill == "linked", workers)
    used = results.take(own[rows[kept]])
    return _finish(variants, sieve, used, signs[kept], frequency[kept], predictors, panel, unmatched, lost)


class _Slots(NamedTuple):
    """Results in the order of a matrix."""

    results: Results
    variants: Variants  # the same rows
    slots: Array
    named_signs: Array  # 1 where the effect's allele is the matrix's first; 0 if unknown
    unmatched: pa.Table
    lost: list[Lost]
    named: Variants | None = None  # the matrix's rows


def _as_variants(results: Results, options: BmuOptions) -> tuple[Results, Variants]:
    require_established(results)
    return results, make_variants(results.source, results.sites.described(), options.chr_set)


def _in_order(inputs: Inputs, options: BmuOptions, ld: Ld) -> _Slots:
    """The matrix names no variants. It has a row for every result, or for every variant."""
    results = _read(inputs, options, None, options.sample_size)
    _require_signs(results.source, results.statistics)
    rows = first_of_each(results)
    if len(ld.matrix) == len(results):
        rows = slots = np.sort(rows)
    elif len(ld.matrix) == len(rows):
        slots = np.arange(len(rows))
    else:
        raise InputError(
            f"{ld.source} has {len(ld.matrix):,} rows, and {results.source} has {len(results):,} results."
            f" Give both in one order, or name the matrix's variants in {ld.source}.vars."
        )
    reasons = np.where(np.bincount(rows, minlength=len(results)), _USED, _REPEATED)
    repeats = _left_out(results.sites.labels, reasons)
    return _Slots(*_as_variants(results.take(rows), options), slots, np.zeros(len(rows)), repeats, [])


def _by_name(inputs: Inputs, options: BmuOptions, ld: Ld) -> _Slots:
    assert ld.variants is not None
    ids = ld.variants["ID"].combine_chunks()
    table = ld.variants.set_column(2, "ID", ids if ld.aliases is None else ld.aliases)
    named = make_variants(ld.source, table, options.chr_set)
    named = replace(named, table=named.table.set_column(5, "GIVEN", ids))
    results = _read(inputs, options, named, options.sample_size)
    matched = _matched(results, named)
    pairs = strongest(results, matched.rows, matched.variants, len(named))
    pairs = pairs[pairs >= 0]
    pairs = pairs[np.sort(np.unique(matched.rows[pairs], return_index=True)[1])]  # one variant to a row
    used, variants = _as_variants(results.take(matched.rows[pairs]), options)
    unmatched, lost = _unmatched(results, matched, matched.rows[pairs], variants)
    signs = matched.signs if ld.counts_a1 else matched.as_written
    return _Slots(used, variants, matched.variants[pairs], signs[pairs], unmatched, [lost], named)


def _counted_alleles(ld: Ld, results: Results, slots: Array, named_signs: Array) -> Array:
    """1 where the matrix counts the effect's allele, and otherwise -1.

    Few matrices say. PLINK's count the minor or the major alleles, or REF; variants in LD tell which.
    """
    sites, found = results.sites, results.statistics
    ways = {"the first of its variants'": named_signs} if named_signs.all() else {}
    if not ld.counts_a1:
        ways = {
            "the effects'": np.ones(len(slots)),
            "the major": np.where(found.frequency > 0.5, -1, 1),
        } | ways
        if sites.reference is not None and sites.effect is not None:
            ways["REF"] = np.where(mask(pc.equal(sites.reference, sites.effect)), -1, 1)
    agreement, signed = Agreement(ld, slots), np.array(list(ways.values())) * found.z
    agreement.refuse_squares(signed)
    way = agreement.best(signed)
    if ld.variants is None and sites.positions is not None:
        agreement.refuse_other_order(results.source, signed, way, np.argsort(sites.positions, kind="stable"))
    if not ld.counts_a1:
        agreement.refuse_contradiction(results.source, signed[way])
    log.info(f"The matrix's signs are taken to be for {list(ways)[way]} alleles.")
    return list(ways.values())[way]


def _with_matrix(inputs: Inputs, options: BmuOptions) -> Harmonised:
    """The results' own rows are the variants, in the matrix's order."""
    ld = read_ld(inputs, options.ld)
    join = _in_order if ld.variants is None else _by_name
    results, variants, slots, named_signs, unmatched, lost, named = join(inputs, options, ld)
    ld = ld._replace(counts_a1=ld.counts_a1 and results.sites.effect is not None)
    sieve, _ = choose_variants(inputs, options, variants)
    asked = sieve.kept
    sieve.drop("no usable test", np.isnan(results.statistics.z))
    sieve.drop("monomorphic", np.array([np.isnan(ld.matrix[slot]).mean() > 0.5 for slot in slots]))
    sieve.drop("ambiguous alleles", (named_signs == 0) & ld.counts_a1)
    rows, dropped = np.flatnonzero(sieve.kept), np.flatnonzero(asked & ~sieve.kept)
    places = np.where(variants.positions > 0, variants.places, -1)
    lost.append(Lost(variants.column("ID").take(dropped), results.statistics.sizes[dropped], places[dropped]))
    for row in ld.matrix:
        np.nan_to_num(row, copy=False)
    used, slots = results.take(rows), slots[rows]
    predictors = Correlations(ld.matrix, slots, options.panel_size)
    predictors.signs = _counted_alleles(ld, used, slots, named_signs[rows]).astype(np.float32)
    names = None if ld.variants is None else ld.variants["ID"].combine_chunks().take(slots)
    signs, frequency, matrix = np.ones(len(rows)), used.statistics.frequency, Matrix(ld, named, slots)
    return _finish(variants, sieve, used, signs, frequency, predictors, matrix, unmatched, lost, names)


def harmonise(inputs: Inputs, options: BmuOptions, workers: Workers) -> Harmonised:
    return _with_panel(inputs, options, workers) if options.ld is None else _with_matrix(inputs, options)
