"""A selection's data, where they are genotypes and an outcome."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from gwasel.api.outcomes import null_for, transformed
from gwasel.api.selection import trial_tables
from gwasel.api.selection.modelling import needs_one_block, slab_for, terms_for
from gwasel.api.selection.observed import Observed
from gwasel.api.selection.polygenic import ROUTES, Polygenic
from gwasel.api.session import Session
from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.core.job import State
from gwasel.core.predictors import WithProducts
from gwasel.io.cohort import Cohort
from gwasel.io.people.phenotypes import measurements
from gwasel.io.sites.regions import Regions
from gwasel.io.stored.spill import Spill
from gwasel.io.tables.table import choose
from gwasel.null.background import IN_BLOCKS, Background, Fitted
from gwasel.null.spectra import Spectra
from gwasel.options.selection import BmuOptions
from gwasel.selection.build.associations import associations
from gwasel.selection.build.independent import independent_of, is_stored
from gwasel.selection.build.leaks import absolute_t
from gwasel.selection.build.mixed import Mixed
from gwasel.selection.build.outcome import Outcome
from gwasel.selection.build.people import Under, fit_people, people_of
from gwasel.selection.model.likelihood import Likelihood
from gwasel.selection.model.marginal import Marginal, marginal
from gwasel.selection.model.people import Space
from gwasel.selection.model.terms import Terms

log = logging.getLogger(__name__)


class Individuals(Observed):
    def __init__(self, options: BmuOptions, cohort: Cohort, regions: Regions, session: Session) -> None:
        super().__init__(session)
        scored = transformed(cohort, options.transform, for_scan=False)
        self._cohort = cohort = scored or cohort
        self.resolved |= {"transform": "rank" if scored else "none"} if options.transform == "auto" else {}
        fill = options.fill if cohort.data.calls else "mean"
        if fill != options.fill and cohort.counts["missing_rate"]:
            log.info("Missing dosages take their variant's mean.")
        self.terms = terms_for(options, cohort, regions, fill == "linked", self.workers)
        self._null, self._unit = null_for(cohort)
        self._plain = self.terms.predictors
        self.units = np.full(len(cohort.variants), self._unit)
        if cohort.exposure and isinstance(self._plain, WithProducts):
            self._plain, self.exposure = self._plain.plain, cohort.exposure.name
            self.units = np.append(self.units, self.units / cohort.exposure.values.std())
        scales, self.slab = slab_for(options, cohort, self.terms, self._null)
        self.options = replace(options, fill=fill, prior_sd=scales)
        self._outcome = Outcome(self.terms, self.slab, self._null, self.workers)
        self._space: Space | None = None

    def own_statistics(self) -> tuple[Array, Array]:
        # A rare variant's statistic takes few values, which follow its frequency, as honest annotations may.
        cohort, data = self._cohort, self._cohort.data
        rarer_outcome = 1 if cohort.quantitative else min(cohort.outcome.mean(), 1 - cohort.outcome.mean())
        smooth = 2 * data.called * np.minimum(data.frequency, 1 - data.frequency) * rarer_outcome >= 10
        z = self._plain_marginal.z[:: self.terms.each][: len(smooth)]
        return z, smooth | (not data.counts_alleles)

    @cached_property
    def _plain_marginal(self) -> Marginal:
        space = self._outcome.plain()[0]
        return self._polygenic.plain_marginal or marginal(space, len(self.terms), self.workers)[0]

    def biomarkers(self, names: tuple[str, ...]) -> Iterator[tuple[str, Array]]:
        cohort, offered = self._cohort, self._cohort.phenotypes.table.names
        for index in choose(offered, names, "--annot-biomarker"):
            trait = measurements(cohort.phenotypes, index, self.options.input_missing_phenotype)[
                cohort.samples
            ]
            known = trait[~np.isnan(trait)]
            if len(known) < len(cohort.confounders) + 4 or not np.ptp(known):
                raise InputError(
                    f"--annot-biomarker {offered[index]} is constant, or known for too few of the analysed"
                    " samples."
                )
            yield offered[index], absolute_t(Terms(self._plain), cohort.confounders, trait, self.workers)

    @cached_property
    def _polygenic(self) -> Polygenic:
        return Polygenic(self.options, self._cohort, self._outcome, self.session)

    def fit(self, spill: Spill) -> State:
        polygenic = self._polygenic
        if self.options.polygenic == "none" or not (fitted := polygenic.fit()):
            prepared = self._blocks(None, spill)
            if self.options.polygenic != "none" and (found := polygenic.mixed_marginal()):
                prepared |= {
                    "marginal": np.array(found[:2]),
                    "marginal_unit": np.array(found.unit),
                    "has_mixed_tests": np.array(True),
                }
            return prepared
        mixed = polygenic.mixed(fitted.background, spill, fitted)
        if isinstance(fitted.route, Spectra) and polygenic.route == IN_BLOCKS:
            mixed = mixed.fitted_to_draws(fitted.route, fitted.numbers)
        return self._blocks(mixed, spill, fitted)

    def _blocks(self, mixed: Mixed | None, spill: Spill, fitted: Fitted | None = None) -> State:
        polygenic, kinds = self._polygenic, np.arange(len(self.units) // len(self._cohort.variants))[:, None]
        names, codes = self._cohort.variants.chromosomes
        chromosomes = None if needs_one_block(self.options) else (codes + kinds * len(names)).ravel()
        if not mixed:
            found = fit_people(self._outcome, chromosomes, None, self._plain_marginal)
            return found | {"has_background": np.array(False)}
        stored = mixed.background.arrays() | {
            "has_background": np.array(True),
            "route": np.array(ROUTES.index(polygenic.route)),
        }
        if polygenic.route == IN_BLOCKS:
            known = (
                zip(fitted.numbers.tolist(), fitted.route.blocks, strict=True)
                if fitted and isinstance(fitted.route, Spectra)
                else ()
            )
            return stored | mixed.in_blocks(dict(known))
        self._space = polygenic.space(mixed, fitted)
        under = Under(self._space, mixed.working.weighted, mixed.working.fit)
        return stored | fit_people(self._outcome, chromosomes, under, None)

    def _mixed(self, prepared: State, spill: Spill) -> Mixed | None:
        if not prepared.get("has_background"):
            return None
        self._polygenic.take_route(prepared.get("route"))
        return self._polygenic.mixed(Background.of(prepared), spill)

    def completed(self, prepared: State, spill: Spill) -> State:
        mixed = self._mixed(prepared, spill)
        is_whole = (
            is_stored(prepared, spill)
            if mixed and self._polygenic.route == IN_BLOCKS
            else "scores" in prepared
        )
        if mixed and 0 not in spill:
            self._polygenic.reserve()
        return prepared if is_whole else prepared | self._blocks(mixed, spill)

    def adopt(self, prepared: State, spill: Spill) -> Likelihood:
        mixed, self._prepared = self._mixed(prepared, spill), prepared
        background = mixed.background if mixed else None
        report = self._polygenic.report(background) if self.options.polygenic != "none" else {}
        self.results = {"background": report} if report else {}
        if self.options.polygenic == "auto":
            self.resolved["polygenic"] = "on" if mixed else "none"
        if mixed and self._polygenic.route == IN_BLOCKS:
            return independent_of(prepared, spill)
        space = self._space or (self._polygenic.space(mixed) if mixed else None)
        people = people_of(self._outcome, space, prepared)
        if people.joined_bytes:
            self.session.fit_memory(people.joined_bytes, 1 << 26)
        return people

    def tests(self) -> tuple[Array, Array, Array]:
        prepared = self._prepared
        (scores, information), is_mixed = (
            prepared["marginal"],
            prepared["has_background"] or "has_mixed_tests" in prepared,
        )
        found = Marginal(scores, information, float(prepared["marginal_unit"]))
        return associations(self._outcome, found, bool(is_mixed))

    def tables(self, leads: Array) -> Iterator[tuple[str, pa.Table]]:
        cohort, p = self._cohort, self._plain.n_variants
        if cohort.times is not None and cohort.data.counts_alleles:
            yield "survival", trial_tables.survival(cohort, self._plain, leads[leads < p])
        if cohort.exposure:
            yield (
                "arms",
                trial_tables.arms(
                    cohort, cohort.exposure, self._null, self._plain, leads[leads >= p] - p, self._unit
                ),
            )
