"""`--polygenic`: a cohort's background, by whichever route suits it."""

import logging
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from gwasel.api.selection.modelling import needs_one_block, require_informed
from gwasel.api.session import Session
from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.core.predictors import WithProducts
from gwasel.io.cohort import Cohort
from gwasel.io.stored.spill import BYTES_HELD, Spill
from gwasel.null import background as routes
from gwasel.null.background import BY_SAMPLES, BY_VARIANTS, IN_BLOCKS, Background, Fitted, Limits, Working
from gwasel.null.genome import Genome
from gwasel.null.kinship import Kinship
from gwasel.null.screen import Screen
from gwasel.null.spectra import Spectra
from gwasel.options.selection import BmuOptions
from gwasel.selection.build.mixed import Mixed
from gwasel.selection.build.outcome import Outcome
from gwasel.selection.model.marginal import Marginal, marginal
from gwasel.selection.model.people import Space
from gwasel.selection.model.terms import Terms

log = logging.getLogger(__name__)

ROUTES = (BY_SAMPLES, BY_VARIANTS, IN_BLOCKS)
"""Stored runs name their route by its place here."""

_INFLATED = 1.1  # the median χ² over its expectation, beyond which relatives' tests get a background


class Polygenic:
    """The background comes from the whole fileset, whichever part of it --chr and a window select."""

    limits = Limits()

    def __init__(self, options: BmuOptions, cohort: Cohort, outcome: Outcome, session: Session) -> None:
        self._options, self._cohort, self._outcome, self._session = options, cohort, outcome, session
        self._screen: Screen | None = None

    @cached_property
    def _plain(self) -> tuple[Genome, Array, Any]:
        """Every variant's allele count, the place of each analysed variant among them, and their data."""
        data, chromosomes, places = self._cohort.whole()
        plain = getattr(predictors := self._outcome.terms.predictors, "plain", predictors)
        if len(places) < len(chromosomes):
            plain = data.predictors(chromosomes, self._options.fill == "linked", self._session.threads)
        terms, calls = Terms(plain), None if data.calls is None else (data.calls, data.counts)
        genome = Genome(terms.columns, chromosomes, data.n_samples, data.counts_alleles, calls, terms.stretch)
        return genome, places, (plain, data.frequency)

    @cached_property
    def route(self) -> str:
        (genome, _, _), terms, options = self._plain, self._outcome.terms, self._options
        size = genome.n_samples, len(genome) * len(terms) // len(self._cohort.variants)
        route = routes.route_for(*size, self.limits)
        if (
            route != IN_BLOCKS
            and routes.blocks_are_cheaper(route, *size)
            and not (needs_one_block(options) or options.risk_index)
        ):
            is_related = routes.are_related(
                genome, Working(self._outcome.null, genome, np.empty(0, int)).weighted
            )
            return route if is_related else IN_BLOCKS
        return route

    def take_route(self, number: Array | None) -> None:
        """That of a stored run. Up to 0.5.1 it followed from the study's size alone."""
        genome, terms = self._plain[0], self._outcome.terms
        size = genome.n_samples, len(genome) * len(terms) // len(self._cohort.variants)
        self.route = routes.route_for(*size, self.limits) if number is None else ROUTES[int(number)]

    @cached_property
    def _whole(self) -> tuple[Genome, Array]:
        """With the place of each analysed term in it. The routes by variants need every term as a column."""
        (genome, places, (plain, frequency)), terms = self._plain, self._outcome.terms
        chromosomes, has_products = genome.chromosomes, isinstance(terms.predictors, WithProducts)
        if self.route == BY_SAMPLES or (terms.a1_is_major is None and not has_products):
            return genome, places.repeat(terms.each)
        if isinstance(terms.predictors, WithProducts):
            plain = WithProducts(plain, terms.predictors.exposure)
            places = np.append(places, places + len(chromosomes))
            chromosomes = np.append(chromosomes, chromosomes + chromosomes.max() + 1)
        terms = Terms(plain, terms.codings, None if terms.a1_is_major is None else frequency > 0.5)
        chromosomes = chromosomes.repeat(terms.each)
        return replace(
            genome, columns=terms.columns, chromosomes=chromosomes, calls=None, packed=None, each=terms.each
        ), terms.of(places)

    def reserve(self) -> None:
        options, (genome, places) = self._options, self._whole
        if self.route == IN_BLOCKS:
            remedy = f"Keep at most {self.limits.exact:,} variants with --extract, or give --polygenic none."
            require_informed(options, "These data need a polygenic background in LD blocks", remedy)
        n, m, block = genome.n_samples, len(genome), self.limits.block
        held = min(4 * block * len(places), BYTES_HELD) + 4 * block * min(m, 48 * block)
        needs = held if self.route == IN_BLOCKS else routes.bytes_needed(self.route, n, m)
        try:
            self._session.fit_memory(
                needs, min(8 * n * block, 1 << 29) if self.route == IN_BLOCKS else 3 << 24
            )
        except InputError as error:
            raise InputError(
                f"With its polygenic background: {error} --polygenic none does without one."
            ) from None

    def _fit(self, insist: bool, has_signals: bool) -> Fitted | None:
        null, genome, workers = self._outcome.null, self._whole[0], self._session.threads
        if len(genome) < routes.FEWEST_VARIANTS and not insist:
            return None
        self._screen = self._screen or routes.screen_of(null, genome, workers)
        arguments = self.route, insist, self.limits, workers, self.reserve, self._screen, has_signals
        return routes.fit_background(null, genome, *arguments)

    def fit(self) -> Fitted | None:
        fitted = self._fit(self._options.polygenic == "on", True)
        if not fitted and self._options.polygenic == "on":
            log.warning(
                "The strong signals explain nearly every outcome, so no polygenic background is fitted."
            )
        return fitted

    @property
    def plain_marginal(self) -> Marginal | None:
        """Where the search for a background has tested the very terms, under the plain null model."""
        terms, screen = self._outcome.terms, self._screen
        is_same = (
            terms.a1_is_major is None
            and screen
            and len(screen.information) == len(terms) == len(self._cohort.variants)
        )
        return (
            Marginal(screen.first_scores.astype(float), screen.information, 1.0)
            if screen and is_same and self._outcome.null.times is None
            else None
        )

    def mixed_marginal(self) -> Marginal | None:
        """A variant's own test holds no signals, so among relatives it needs a background anyway."""
        screen, genome, outcome = self._screen, self._whole[0], self._outcome
        if not screen or screen.inflation < _INFLATED or self.route == IN_BLOCKS:
            return None
        if not routes.are_related(genome, Working(outcome.null, genome, np.empty(0, int)).weighted):
            return None
        if not (fitted := self._fit(False, False)):
            return None
        log.info("The samples are related, so each variant's own test is that of a mixed model.")
        space = self.space(self.mixed(fitted.background, Spill(None, None), fitted), fitted)
        return marginal(space, len(outcome.terms), outcome.workers)[0]

    def mixed(self, background: Background, spill: Spill, fitted: Fitted | None = None) -> Mixed:
        genome, places = self._whole
        working = (
            fitted.working
            if fitted
            else Working(self._outcome.null, genome, background.held, background.repeats)
        )
        return Mixed(
            self._outcome,
            working,
            replace(background, cuts=background.cuts // genome.each * genome.each),
            places,
            spill,
        )

    def space(self, mixed: Mixed, fitted: Fitted | None = None) -> Space:
        known = fitted and fitted.route
        if self.route == BY_SAMPLES:
            return mixed.by_samples(known if isinstance(known, Kinship) else None)
        return mixed.by_variants(known if isinstance(known, Spectra) else None)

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
