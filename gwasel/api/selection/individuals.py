"""A selection's data, where they are genotypes and an outcome."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from gwasel.api.outcomes import null_for, transformed
from gwasel.api.selection import trial_tables
from gwasel.api.selection.modelling import marginal_tests, slab_for, terms_for
from gwasel.api.selection.observed import Observed
from gwasel.api.selection.polygenic import Polygenic
from gwasel.api.session import Session
from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.core.job import State
from gwasel.core.predictors import WithProducts
from gwasel.io.cohort import Cohort
from gwasel.io.people.phenotypes import measurements
from gwasel.io.sites.regions import Regions
from gwasel.io.tables.table import choose
from gwasel.null.background import Background
from gwasel.null.flaws import has_heavy_tails
from gwasel.null.model import NullModel
from gwasel.options.selection import BmuOptions
from gwasel.selection.model.regression import Glm
from gwasel.selection.model.study import Block
from gwasel.selection.model.terms import Terms
from gwasel.selection.summaries.leaks import absolute_t

log = logging.getLogger(__name__)


class Individuals(Observed):
    def __init__(self, options: BmuOptions, cohort: Cohort, regions: Regions, session: Session) -> None:
        super().__init__(session)
        scored = transformed(cohort, options.transform, has_heavy_tails)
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
        scales, self._slab = slab_for(options, cohort, self.terms, self._null)
        self.blocks = [Block(Glm(self.terms, self._slab, self._null), 0, self.terms.n_variants)]
        self.options = replace(options, fill=fill, prior_sd=scales)

    def own_statistics(self) -> tuple[Array, Array]:
        # A rare variant's statistic takes few values, which follow its frequency, as honest annotations may.
        cohort, data = self._cohort, self._cohort.data
        rarer_outcome = 1 if cohort.quantitative else min(cohort.outcome.mean(), 1 - cohort.outcome.mean())
        smooth = 2 * data.called * np.minimum(data.frequency, 1 - data.frequency) * rarer_outcome >= 10
        return self.marginal.z[:: self.terms.each][: len(smooth)], smooth | (not data.counts_alleles)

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
            additive = Glm(Terms(self._plain), self._slab, NullModel(trait, True, cohort.confounders))
            yield offered[index], absolute_t(additive, cohort.confounders, trait, self.workers)

    @cached_property
    def _polygenic(self) -> Polygenic:
        return Polygenic(self.options, self._cohort, self._null, self.terms, self._slab, self.session)

    def fit(self) -> State:
        background = self._polygenic.fit() if self.options.polygenic != "none" else None
        return {"has_background": np.array(bool(background))} | (background.arrays() if background else {})

    def adopt(self, prepared: State) -> None:
        background = Background.of(prepared) if prepared.get("has_background") else None
        report = self._polygenic.report(background) if self.options.polygenic != "none" else {}
        self.results = {"background": report} if report else {}
        if self.options.polygenic == "auto":
            self.resolved["polygenic"] = "on" if background else "none"
        if background:
            self.blocks, self.marginal = self._polygenic.blocks(background)

    def tests(self) -> tuple[Array, Array, Array]:
        is_quadratic = self.blocks[0].likelihood.is_quadratic
        return marginal_tests(self.terms, self._null, self.marginal, is_quadratic, self.workers)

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
