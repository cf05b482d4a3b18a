"""The traits that `qtl` analyses, their samples and their windows."""

import logging
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasel.api.session import Session
from gwasel.core.arrays import Array, row_basis, unit_rows
from gwasel.core.errors import InputError
from gwasel.core.predictors import Predictors
from gwasel.io.cohort import Cohort, load_cohort
from gwasel.io.genotypes.study import Study
from gwasel.io.people.phenotypes import Phenotype
from gwasel.io.people.samples import SampleTable
from gwasel.io.people.traits import Traits, read_placed_traits
from gwasel.io.sieve import Sieve
from gwasel.io.sites.variants import CHROMOSOME_SPAN, Variants, genome_places
from gwasel.io.tables.table import Table
from gwasel.null.flaws import normal_scores
from gwasel.options.qtl import QtlOptions

log = logging.getLogger(__name__)

_FEWEST = 10  # samples of a trait, beyond the covariates
_RELATED, _NOISE = 0.2, 7.0  # a correlation of genotypes that shows relatives: at least this, and so many SDs
_MOST_COMPARED, _VARIANTS_COMPARED = 3000, 3000


class Cis(NamedTuple):
    """The analysed traits, by the starts of their windows."""

    order: Array  # the analysed variants, along the genome
    variants: Variants  # in that order
    names: pa.Array
    chromosomes: pa.Array
    sites: Array  # [first or last, trait] -> the positions that distances are measured from
    limits: Array  # [first or last, trait] -> the positions of its window
    starts: Array  # of its window among the variants
    stops: Array
    values: Array  # [trait, sample]
    excluded: pa.Table

    def span(self, trait: int) -> slice:
        return slice(int(self.starts[trait]), int(self.stops[trait]))

    def distances(self, trait: int) -> Array:
        return np.abs(self.variants.positions[self.span(trait)] - self.sites[:, trait, None]).min(axis=0)


def _windows(traits: Traits, cohort: Cohort, options: QtlOptions) -> Cis:
    (_, chromosomes, starts, ends, names, *_), window = traits.intervals, round(1000 * options.cis_window_kb)
    order = np.argsort(cohort.variants.places, kind="stable")
    variants = cohort.variants
    if (np.diff(order) != 1).any():
        variants = Variants(variants.source, variants.table.take(order), variants.autosomes)
    codes, places = cohort.variants.chromosomes_of(chromosomes.fill_null("")), cohort.variants.places[order]
    sites = np.array([np.minimum(starts + 1, ends), ends])
    limits = (sites + np.array([[-window], [window]])).clip(0, CHROMOSOME_SPAN // 2)
    first = np.searchsorted(places, genome_places(codes, limits[0]))
    stop = np.searchsorted(places, genome_places(codes, limits[1]), "right")
    for side, strand in enumerate("+-" if traits.strands else ""):
        on_strand = pc.equal(traits.strands, strand).fill_null(False).to_numpy(False)
        sites[1 - side, on_strand] = sites[side, on_strand]
    if not (stop > first).any():
        raise InputError(
            f"{traits.intervals.source}: no trait has an analysed variant in its window. The first lies at"
            f" {traits.intervals.label(0)}, and the variants begin at {variants.column('CHROM')[0]}:"
            f"{variants.positions[0]}. Check the chromosome names and the genome build."
        )

    values = traits.values if cohort.samples.all() else traits.values.compress(cohort.samples, axis=1)
    sieve, covariates = Sieve("trait", len(names)), cohort.confounders
    sieve.drop("trait without a position", chromosomes.is_null().to_numpy(False))
    sieve.drop("trait without variants", stop == first)
    sieve.drop("trait with too few samples", (~np.isnan(values)).sum(axis=1) < len(covariates) + _FEWEST)
    sieve.drop("constant trait", ~(np.fmin.reduce(values, axis=1) < np.fmax.reduce(values, axis=1)))
    if len(covariates):
        left = np.flatnonzero(sieve.kept)
        sieve.drop("trait that the covariates explain", _explained(values, left, covariates), left)
    kept = np.flatnonzero(sieve.kept)
    # By name too, so that no result depends on the order of the file.
    kept = kept[np.lexsort((pc.rank(names).to_numpy()[kept], stop[kept], sites[0, kept], first[kept]))]
    cohort.counts.update(traits=len(kept), trait_filters=sieve.steps)
    return Cis(
        order, variants, names.take(kept), variants.column("CHROM").take(first[kept]), sites[:, kept],
        limits[:, kept], first[kept], stop[kept], values[kept], sieve.dropped(names),
    )  # fmt: skip


def _explained(values: Array, traits: Array, covariates: Array) -> Array:
    """Traits that are a sum of the covariates, or whose normal scores are."""
    everyone, found = row_basis(np.vstack([np.ones(values.shape[1]), covariates])), []
    for row in map(values.__getitem__, traits.tolist()):
        is_known = ~np.isnan(row)
        own = everyone if is_known.all() else row_basis(everyone[:, is_known])
        both = unit_rows(np.array([row := row[is_known].astype(float), normal_scores(row / np.ptp(row))]))
        found.append(np.square(both @ own.T).sum(axis=1).max() > 1 - 1e-6)
    return np.array(found)


def load(options: QtlOptions, session: Session) -> tuple[Cohort, Cis]:
    read: list[Traits] = []

    def stand_in(study: Study, variants: Variants) -> tuple[SampleTable, Phenotype]:
        if variants.table["POS"].null_count:
            raise InputError(f"A trait's window needs positions, and there are none in {variants.source}.")
        read.append(traits := read_placed_traits(session.inputs, options, study.samples, variants))
        noise = np.random.default_rng(0).standard_normal(len(study.samples))
        noise[np.isnan(traits.values).all(axis=0)] = np.nan
        nothing = SampleTable(
            Table(traits.intervals.source, [], [], True), study.samples.iid, np.empty(0, int)
        )
        return nothing, Phenotype(f"{len(traits.values):,} traits", noise, True)

    cohort = load_cohort(session.inputs, options, session.threads, False, stand_in=stand_in)
    return cohort, _windows(read.pop(), cohort, options)


def related_pairs(cohort: Cohort, predictors: Predictors) -> int:
    """Pairs whose common variants correlate beyond chance, given the covariates. It warns of any."""
    common = np.flatnonzero(~(np.abs(cohort.frequency - 0.5) > 0.4))
    if len(common) < 100:
        return 0
    some = common[np.unique(np.linspace(0, len(common) - 1, _VARIANTS_COMPARED).astype(int))]
    columns = unit_rows(predictors.first_samples(some, _MOST_COMPARED))
    n = columns.shape[1]
    basis = row_basis(np.vstack([np.ones(n), cohort.confounders[:, :n]])).astype(np.float32)
    people = unit_rows(np.ascontiguousarray((columns - columns @ basis.T @ basis).T))
    r = (people @ people.T)[~np.tri(n, dtype=bool)]
    pairs = int(np.count_nonzero(r > max(_RELATED, _NOISE * 1.48 * np.median(np.abs(r - np.median(r))))))
    if pairs:
        log.warning(
            f"Some samples are related: {pairs:,} pairs{f' of the first {n:,}' * (n < predictors.n_samples)}"
            " are as alike as close relatives. qtl takes samples to be unrelated, so heritable traits may"
            " get false signals. Leave out one of each pair with --remove;"
            " `plink2 --king-cutoff 0.088` lists them."
        )
    return pairs
