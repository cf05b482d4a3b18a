"""Several studies, each brought into line with its own panel and then with the others."""

import logging
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasel.core.arranged import Arranged, Sparse, Strongest
from gwasel.core.arrays import Array
from gwasel.core.errors import counted
from gwasel.core.job import Workers
from gwasel.core.predictors import Correlations, Predictors
from gwasel.io.files import Inputs
from gwasel.io.filters import Panel
from gwasel.io.harmonising import Harmonised, Lost, Matrix, harmonise, screened
from gwasel.io.sites.variants import CHROMOSOME_SPAN, Variants, genome_places
from gwasel.io.studies.table import Listed, about_study, read_studies
from gwasel.io.studies.union import Links, linked, union_of
from gwasel.io.tables.cells import joined, texts
from gwasel.options.selection import BmuOptions

log = logging.getLogger(__name__)

_RUN, _FLANK = 256, 64  # variants whose signs are told from LD at a time; and those on each side
_PROXY, _CONSENSUS = 0.25, 0.6  # a pair's r in one study times its r in the others; their net share


class Aligned(NamedTuple):
    """One study, on the list of all variants and for its A1."""

    listed: Listed
    tested: Array  # the variants that have a result
    own: Harmonised  # of those alone
    ld: Sparse  # of any others that its panel has too
    frequency: Array  # NaN where it is not known


@dataclass(frozen=True)
class Studies(Panel):
    studies: list[Aligned]
    predictors: Predictors
    rsids: pa.Array


class _Reach(NamedTuple):
    """The variants of the list whose LD a study has. Those that it tested come first, in its own order."""

    study: Harmonised
    variants: Array
    signs: Array
    frequency: Array  # of the study's A1
    further: Predictors | Array  # for the others: their columns, or their slots in a matrix

    def predictors(self, rows: Array) -> Predictors:
        """For the list's A1, or where that is not known for the study's."""
        own, signs = self.study.predictors, np.where(self.signs[rows] < 0, -1, 1).astype(np.float32)
        if isinstance(self.further, Predictors):
            return Arranged(own, self.further, rows, signs)
        matrix = self.study.reference
        assert isinstance(matrix, Matrix) and isinstance(own, Correlations)
        found = Correlations(matrix.ld.matrix, np.append(matrix.slots, self.further)[rows], own.n_samples)
        found.signs = signs * np.append(own.signs, np.ones(len(self.further), np.float32))[rows]
        return found

    def ld(self, rows: Array, n_variants: int) -> Sparse:
        return Sparse(self.predictors(rows), self.variants[rows], n_variants)


def _reach(
    inputs: Inputs, options: BmuOptions, study: Harmonised, links: Links, union: Variants, rsids: pa.Array,
    workers: Workers,
) -> _Reach:  # fmt: skip
    reference, none = study.reference, np.empty(0, np.int64)
    named = reference.named if isinstance(reference, Matrix) else study.all_variants
    more = Links(none, none, none)
    if named is not None and len(links.variants) < len(union):
        more = linked(union, rsids, named)
        used = reference.slots if isinstance(reference, Matrix) else study.rows
        new = np.flatnonzero(~np.isin(more.rows, links.variants) & ~np.isin(more.variants, used))
        more = Links(*(values[new[np.argsort(more.variants[new])]] for values in more))
    further: Predictors | Array
    if isinstance(reference, Matrix):
        kept = np.flatnonzero(reference.ld.matrix[more.variants, more.variants] > 0.5)
        more = more._replace(signs=more.signs * reference.ld.counts_a1)
        further, frequency = more.variants[kept], np.full(len(kept), np.nan)
    elif len(more.rows):
        data, frequency, failing = screened(
            inputs, options, reference, study.all_variants, more.variants, workers
        )
        kept = np.flatnonzero(~np.any(list(failing.values()), axis=0))
        chromosomes, frequency = study.all_variants.chromosomes.codes[more.variants[kept]], frequency[kept]
        further = study.predictors
        if len(kept):
            further = data.take(kept).predictors(chromosomes, options.fill == "linked", workers)
    else:
        kept, frequency, further = none, np.empty(0), study.predictors
    return _Reach(
        study,
        np.append(links.variants, more.rows[kept]),
        np.append(links.signs, more.signs[kept]),
        np.append(study.frequency, frequency),
        further,
    )


def _signs_by_ld(reach: _Reach, others: list[Sparse], n_variants: int) -> Array:
    """Where alleles do not tell a variant's sign, its proxies do: their r has one sign in every ancestry."""
    signs, unknown = reach.signs.copy(), np.flatnonzero(reach.signs == 0)
    unknown = unknown[np.argsort(reach.variants[unknown])]
    ours, sure = reach.ld(np.arange(len(signs)), n_variants), np.sort(reach.variants[signs != 0])
    for rows in np.split(unknown, np.flatnonzero(np.diff(reach.variants[unknown] // _RUN)) + 1):
        if len(some := reach.variants[rows]):
            first, stop = np.searchsorted(sure, some[[0, -1]])
            near = sure[max(first - _FLANK, 0) : stop + _FLANK]
            products = ours.correlations(some, near) * np.array(
                [ld.correlations(some, near) for ld in others]
            )
            products *= np.abs(products) > _PROXY
            net, total = products.sum(axis=(0, 2)), np.abs(products).sum(axis=(0, 2))
            signs[rows] = np.sign(net) * (np.abs(net) > _CONSENSUS * total)
    return signs


def _lost_among(lost: Lost, before: Variants, after: Variants) -> Lost:
    """Places count a list's own chromosomes."""
    codes = np.append(after.chromosomes_of(texts(before.chromosomes.names)), -1)
    codes = codes[lost.places.clip(0) // CHROMOSOME_SPAN] % (len(after.chromosomes.names) + 1)
    places = genome_places(codes, lost.places % CHROMOSOME_SPAN)
    return lost._replace(places=np.where(lost.places < 0, -1, places))


def _aligned(listed: Listed, reach: _Reach, union: Variants) -> Aligned:
    study, known = reach.study, np.flatnonzero(reach.signs)
    known = known[np.argsort(reach.variants[known])]
    rows, frequency = known[known < len(study.variants)], np.full(len(union), np.nan)
    frequency[reach.variants[known]] = 0.5 + (reach.frequency[known] - 0.5) * reach.signs[known]
    tested, variants = reach.variants[rows], union.take(reach.variants[rows])
    ambiguous = study.variants.column("ID").filter(reach.signs[: len(study.variants)] == 0)
    reasons = texts(["ambiguous alleles"] * len(ambiguous))
    own = replace(
        study,
        variants=variants,
        frequency=frequency[tested],
        excluded=pa.concat_tables(
            [study.excluded, pa.table([ambiguous, reasons], study.excluded.column_names)]
        ),
        statistics=study.statistics.take(rows, reach.signs[rows]),
        predictors=reach.predictors(rows),
        lost=_lost_among(study.lost, study.all_variants, variants),
        rsids=study.rsids.take(rows),
        info=study.info[rows],
    )
    log.info(
        f"{listed.name} has results for {len(rows):,} of the {len(union):,} variants, and the LD of"
        f" {len(known) - len(rows):,} more."
        + f" Dropped {counted(len(ambiguous), 'result')} (ambiguous alleles)."
        * bool(len(ambiguous))
    )
    return Aligned(listed, tested, own, reach.ld(known, len(union)), frequency)


def _mean_frequency(studies: list[Aligned]) -> Array:
    """Over the studies where it is known, weighted by their sizes."""
    frequency = np.array([study.frequency for study in studies])
    weights = np.isfinite(frequency) * [[study.own.counts.get("samples", 1)] for study in studies]
    total = weights.sum(axis=0)
    return np.nansum(frequency * weights, axis=0) / np.where(total > 0, total, np.nan)


def _excluded(study: Aligned) -> pa.Table:
    table = study.own.excluded.filter(pc.field("REASON") != "no result")
    reasons = table["REASON"].combine_chunks()
    return table.set_column(
        1, "REASON", joined(pa.repeat(study.listed.name, len(table)), reasons, separator=": ")
    )


def _alone(listed: Listed, own: Harmonised) -> Studies:
    everyone = np.arange(len(own.variants))
    study = Aligned(listed, everyone, own, Sparse(own.predictors, everyone, len(everyone)), own.frequency)
    panel = own.all_variants, own.rows, own.variants, own.frequency, own.excluded, own.counts
    return Studies(*panel, [study], own.predictors, own.rsids)


def load_studies(inputs: Inputs, options: BmuOptions, workers: Workers) -> Studies:
    listed, harmonised = read_studies(inputs, options), []
    for each in listed:
        log.info(f"Study {each.name}:")
        with about_study(each.name):
            harmonised.append(harmonise(inputs, each.options, workers))
    if len(listed) == 1:
        return _alone(listed[0], harmonised[0])
    union, rsids, links = union_of([each.name for each in listed], harmonised)
    reaches = [
        _reach(inputs, each.options, study, own, union, rsids, workers)
        for each, study, own in zip(listed, harmonised, links, strict=True)
    ]
    sure, studies = [reach.ld(np.flatnonzero(reach.signs), len(union)) for reach in reaches], []
    for number, (each, reach) in enumerate(zip(listed, reaches, strict=True)):
        signs = _signs_by_ld(reach, sure[:number] + sure[number + 1 :], len(union))
        studies.append(_aligned(each, reach._replace(signs=signs), union))
    counts = {"variants": len(union), "studies": {each.listed.name: each.own.counts for each in studies}}
    if all("samples" in study.counts for study in harmonised):
        counts["samples"] = sum(study.counts["samples"] for study in harmonised)
    return Studies(
        union, np.arange(len(union)), union, _mean_frequency(studies),
        pa.concat_tables(list(map(_excluded, studies))), counts, studies,
        Strongest([study.ld for study in studies]), rsids,
    )  # fmt: skip
