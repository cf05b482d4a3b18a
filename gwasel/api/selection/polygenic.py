"""`--polygenic`: from a cohort's background to the blocks of a selection model."""

import logging
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from gwasel.api.selection.modelling import require_informed
from gwasel.api.session import Session
from gwasel.core.arrays import Array, batches, unit_rows
from gwasel.core.errors import InputError
from gwasel.core.predictors import WithProducts
from gwasel.io.cohort import Cohort
from gwasel.null.background import (
    BY_SAMPLES,
    BY_VARIANTS,
    IN_BLOCKS,
    Background,
    Fitted,
    Limits,
    Working,
    bytes_needed,
    fit_background,
    route_for,
)
from gwasel.null.genome import Genome
from gwasel.null.kinship import Kinship
from gwasel.null.model import NullModel
from gwasel.null.similarity import similarity
from gwasel.null.spectra import Scaled, Spectra
from gwasel.options.selection import BmuOptions
from gwasel.selection.model.marginal import Marginal, marginal
from gwasel.selection.model.mixed import Reduced, Related
from gwasel.selection.model.skew import skew_corrections
from gwasel.selection.model.slab import Slab
from gwasel.selection.model.study import Block
from gwasel.selection.model.terms import Terms

log = logging.getLogger(__name__)

_LINKED_R2 = 0.1


class Polygenic:
    """The background comes from the whole fileset, whichever part of it --chr and a window select."""

    limits = Limits()

    def __init__(
        self, options: BmuOptions, cohort: Cohort, null: NullModel, terms: Terms, slab: Slab, session: Session
    ) -> None:
        self._options = options
        self._cohort = cohort
        self._null = null
        self._terms = terms
        self._slab = slab
        self._session, self._workers = session, session.threads
        self._fitted: Fitted | None = None

    @cached_property
    def _whole(self) -> tuple[Genome, Array]:
        """With the place of each analysed term in it. The routes by variants need every term as a column."""
        options = self._options
        terms = self._terms
        data, chromosomes, places = self._cohort.whole()
        plain = terms.predictors.plain if isinstance(terms.predictors, WithProducts) else terms.predictors
        if len(places) < len(chromosomes):
            plain = data.predictors(chromosomes, options.fill == "linked", self._workers)
        has_products = isinstance(terms.predictors, WithProducts)
        self.route = route_for(
            data.n_samples, len(chromosomes) * terms.each * (1 + has_products), self.limits
        )
        if self.route == BY_SAMPLES:
            calls = None if data.calls is None else (data.calls, data.counts)
            genome = Genome(Terms(plain).columns, chromosomes, data.n_samples, data.counts_alleles, calls)
            return genome, places.repeat(terms.each)
        if isinstance(terms.predictors, WithProducts):
            plain = WithProducts(plain, terms.predictors.exposure)
            places = np.append(places, places + len(chromosomes))
            chromosomes = np.append(chromosomes, chromosomes + chromosomes.max() + 1)
        terms = Terms(plain, terms.codings, None if terms.a1_is_major is None else data.frequency > 0.5)
        return Genome(
            terms.columns, chromosomes.repeat(terms.each), data.n_samples, data.counts_alleles
        ), terms.of(places)

    def _reserve(self) -> None:
        options, (genome, places) = self._options, self._whole
        if self.route == IN_BLOCKS:
            remedy = f"Keep at most {self.limits.exact:,} variants with --extract, or give --polygenic none."
            require_informed(options, "These data need a polygenic background in LD blocks", remedy)
        n, m, block = genome.n_samples, len(genome), self.limits.block
        needs = 2 * block * len(places) if self.route == IN_BLOCKS else bytes_needed(self.route, n, m)
        try:
            self._session.fit_memory(needs, 12 * n * block if self.route == IN_BLOCKS else 3 << 24)
        except InputError as error:
            raise InputError(
                f"With its polygenic background: {error} --polygenic none does without one."
            ) from None

    def fit(self) -> Background | None:
        (genome, _), insist = self._whole, self._options.polygenic == "on"
        self._fitted = fit_background(
            self._null, genome, self.route, insist, self.limits, self._workers, self._reserve
        )
        return self._fitted and self._fitted.background

    def _outside(self, signals: Array) -> Array:
        """Strong signals outside a window become covariates, unless they are linked to its variants."""
        genome, places = self._whole
        outside = np.setdiff1d(signals, places)
        rows = unit_rows(genome.columns(outside))
        is_linked = np.zeros(len(outside), bool)
        for piece in batches(places[np.isin(genome.chromosomes[places], genome.chromosomes[outside])], 256):
            together = genome.chromosomes[outside, None] == genome.chromosomes[piece]
            is_linked |= ((rows @ unit_rows(genome.columns(piece)).T) ** 2 * together > _LINKED_R2).any(
                axis=1
            )
        return outside[~is_linked]

    def _by_samples(
        self, background: Background, working: Working, outside: Array
    ) -> tuple[list[Block], list[Array]]:
        kinship = (
            self._fitted.route
            if self._fitted
            else Kinship(
                working.genome, similarity(working.genome, self._workers), working.weighted, self._workers
            )
        )
        assert isinstance(kinship, Kinship)
        if len(outside):
            kinship.project(working.given(outside))
        (whitening,) = kinship.spaces(background.ratio)
        variances = (background.residual, background.ratio)
        likelihood = Related(
            self._terms, self._slab, whitening, working.genome, variances, self._null.gaussian
        )
        return [Block(likelihood, 0, self._terms.n_variants)], [whitening.rows(working.held)]

    def _by_variants(
        self, background: Background, working: Working, outside: Array
    ) -> tuple[list[Block], list[Array]]:
        _, places = self._whole
        cuts = background.cuts
        each = self._terms.each
        sd = background.residual**0.5
        unit = sd if self._null.gaussian else 1.0
        bounds = np.searchsorted(places, cuts)
        known = (
            self._fitted.route if self._fitted and self.route == BY_VARIANTS and not len(outside) else None
        )

        def reduce(number: int) -> tuple[Block, Array]:
            spectrum = known.blocks[0] if isinstance(known, Spectra) else working.block(cuts, number, outside)
            space = Scaled(spectrum, (1 + background.ratio * spectrum.values) ** -0.5 * unit / sd)
            own = places[bounds[number] : bounds[number + 1]] - cuts[number]
            held = working.held - cuts[number]
            variances = background.ratio * (spectrum.scales[own] * sd / unit) ** 2
            likelihood = Reduced(
                self._terms,
                self._slab,
                bounds[number],
                space.rows(own).__getitem__,
                space.response / unit,
                unit,
                variances,
            )
            block = Block(likelihood, bounds[number] // each, bounds[number + 1] // each)
            return block, space.rows(held[(held >= 0) & (held < len(spectrum.scales))])

        blocks, held = zip(
            *self._workers.map(reduce, np.flatnonzero(np.diff(bounds)).tolist(), "Finding linkage"),
            strict=True,
        )
        return list(blocks), list(held)

    def blocks(self, background: Background) -> tuple[list[Block], Marginal]:
        genome, each = self._whole[0], self._terms.each
        if not self._fitted:
            self._reserve()
        working = (
            self._fitted.working
            if self._fitted
            else Working(self._null, genome, background.held, background.repeats)
        )
        # A block holds all of a variant's terms. In blocks, signals beyond the next one are as noise.
        background = replace(background, cuts=background.cuts // each * each)
        outside = self._outside(background.signals[:0] if self.route == IN_BLOCKS else background.signals)
        build = self._by_samples if self.route == BY_SAMPLES else self._by_variants
        blocks, held = build(background, working, outside)
        self._fitted = None
        found = marginal(blocks, self._workers)
        for block, rows in zip(blocks, held, strict=True) if not self._null.gaussian else ():
            response = block.likelihood.expand([]).response
            residual = response - np.linalg.lstsq(rows.T.astype(np.float64), response, rcond=1e-4)[0] @ rows
            block.likelihood.corrections = (
                block.span.start,
                skew_corrections(block, working.fit, self._null.times is None, residual, found),
            )
        return blocks, found

    def report(self, background: Background | None) -> dict[str, Any]:
        """Logs what ran, and returns it for the manifest."""
        if background is None:
            log.info("The data do not call for a polygenic background.")
            return {}
        genome, n_blocks = self._whole[0], len(background.cuts) - 1
        log.info(
            f"A polygenic background from {len(genome):,} variants ({self.route}) takes"
            f" {background.share:.0%} of the variance that the covariates and {len(background.signals)}"
            " strong signals leave."
        )
        if len(background.repeats):
            log.info(
                f"Left out {len(background.repeats):,} samples that are genetically an earlier one again."
            )
        return {
            "duplicates": len(background.repeats),
            "route": self.route,
            "variants": len(genome),
            "blocks": n_blocks,
            "share": background.share,
            "residual_variance": background.residual,
            "ratio": background.ratio,
            "strong_signals": len(background.signals),
        }
