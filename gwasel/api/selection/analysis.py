"""`bmu` and `ibmu`."""

import logging
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.special import expit

from gwasel.api.analysis import KERNEL_BYTES, Analysis, analyse
from gwasel.api.result import Result
from gwasel.api.selection import factor_tables, signal_tables, tables
from gwasel.api.selection.annotating import build_annotations, refuse_leaks
from gwasel.api.selection.individuals import Individuals
from gwasel.api.selection.observed import Observed
from gwasel.api.selection.several import Alone, Several
from gwasel.api.selection.sizing import size_annotations, with_sizes
from gwasel.api.selection.summarised import Summarised
from gwasel.api.selection.tables import View
from gwasel.api.session import Frontend, Session
from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.core.job import State
from gwasel.io.cohort import Cohort, load_cohort
from gwasel.io.filters import Panel
from gwasel.io.harmonising import Harmonised, harmonise
from gwasel.io.sites.genes import read_genes
from gwasel.io.sites.variants import CHROMOSOME_SPAN
from gwasel.io.stored import factors
from gwasel.io.stored.spill import Spill
from gwasel.io.studies.loading import Studies, load_studies
from gwasel.io.tables.cells import texts
from gwasel.options.selection import BmuOptions, IbmuOptions
from gwasel.run.preparation import spill_path
from gwasel.run.resources import return_free_memory
from gwasel.selection.model.prior import Annotations, Prior
from gwasel.selection.model.sizes import scaled, size_factors
from gwasel.selection.model.study import Study
from gwasel.selection.paper.renormalised import renormalise
from gwasel.selection.paper.single_flip import SingleFlip
from gwasel.selection.posterior import enumeration
from gwasel.selection.posterior.estimators import Estimator, Layout
from gwasel.selection.posterior.loci import loci
from gwasel.selection.posterior.peaks import Answer, answers, clump
from gwasel.selection.posterior.posterior import Posterior
from gwasel.selection.posterior.signals import credible_sets
from gwasel.selection.sampling.chains import Chains, Schedule, restored, stored
from gwasel.selection.sampling.diagnostics import Convergence, judge
from gwasel.selection.sampling.draws import Draws, Point
from gwasel.selection.sampling.informed import Informed
from gwasel.selection.sampling.learning import Learning
from gwasel.selection.sampling.migration import upgraded
from gwasel.selection.sampling.rows import CACHE_BYTES
from gwasel.selection.sampling.worker import Workshop

log = logging.getLogger(__name__)

_LOCI_SHOWN = 24
_FIRST_REVIEW = 144  # iterations; for single flips, 200 for each variant
_SMALL = 50_000  # terms. A review then costs more than the iterations that it could spare
_DRAW_BYTES = 200, 80  # of a block's draw, with its copies: for summary statistics, and for people
_DRAWS_BY_TERM = 2  # such draws in a long chain
_MOST_DRAWS = 3 << 17  # of all blocks, in one chain


class Selection(Analysis[BmuOptions]):
    tables = (
        "signals",
        "variants",
        "weights",
        "models",
        "credible_sets",
        "loci",
        "regions",
        "alpha",
        "trace",
        "chains",
        "annot",
        "excluded",
        "surroundings",
        "survival",
        "arms",
        "genes",
        "studies",
        "study_loci",
    )
    stored = factors.FILES
    label = "Sampling"
    shares_preparation = True

    def __init__(self, options: BmuOptions, session: Session) -> None:
        super().__init__(options.with_presets(), session)
        options = self.options
        panel = self.panel
        p = len(self.panel.variants)
        if p < 2:
            raise InputError("Selection needs at least two variants, and one remains.")
        self.observed: Observed
        if isinstance(panel, Harmonised):
            self.observed = Summarised(options, panel, session)
        elif isinstance(panel, Studies):
            self.observed = (Several if len(panel.studies) > 1 else Alone)(options, panel, session)
        else:
            assert isinstance(panel, Cohort)
            self.observed = Individuals(options, panel, self.regions, session)

        self.annotations = Annotations()
        learned = options.baseline == "learned" and not self.observed.is_cut_short
        kinds = 1 + bool(options.interact)
        prior = Prior(self.annotations, p, learned, kinds=kinds)
        if isinstance(options, IbmuOptions):
            return_free_memory()
            biomarkers = self.observed.biomarkers(options.annot_biomarker)
            self.annotations = build_annotations(options, session, panel, self.regions, biomarkers)
            return_free_memory()
            prior = Prior(
                self.annotations, p, learned, options.annot_sd, options.annot_prior == "select", kinds
            )
        self.regions = self.regions._replace(
            members=sparse.csc_array(sparse.vstack([self.regions.members] * kinds))
        )
        self.prior = prior
        self._sized, columns = size_annotations(getattr(options, "annot_effects", ()), self.annotations, p)
        self._size_columns, self._deltas, self._sizes = np.tile(columns, kinds), np.empty(0), np.ones(1)
        self.genes = read_genes(session.inputs, options.genes, panel.all_variants) if options.genes else None
        self._workshop: Workshop | None = None
        self._estimator: tuple[int, Estimator] | None = None

        sampler = self._choose_sampler()
        most = options.max_iterations or (20_000_000 if sampler == "single-flip" else 500_000)
        if (options.burn_in or 0) >= (options.iterations or most):
            raise InputError("--burn-in must be less than the number of iterations.")
        self.resolved |= {"prior_sd": self.observed.options.prior_sd} if not options.prior_sd else {}
        self.resolved |= {"sampler": sampler} if options.sampler == "auto" else {}
        self.options = self.observed.options = replace(
            self.observed.options, sampler=sampler, max_iterations=most
        )

    def load(self) -> Panel:
        if self.options.studies is not None:
            return load_studies(self.session.inputs, self.options, self.workers)
        if self.options.sumstats is not None:
            return harmonise(self.session.inputs, self.options, self.workers)
        return load_cohort(self.session.inputs, self.options, self.workers, hard_calls=False)

    def _choose_sampler(self) -> str | None:
        options = self.options
        terms = self.observed.terms
        if options.sampler == "auto":
            wants_chains = options.iterations or options.first_entry or options.estimator != "rao-blackwell"
            can_list = self.observed.can_be_one_block and enumeration.is_quicker(
                terms, self.observed.slab, self.prior
            )
            return "enumerate" if can_list and not wants_chains and not self._sized else "informed"
        if options.sampler == "enumerate" and enumeration.n_models(terms) > enumeration.MOST_MODELS:
            raise InputError(
                f"{terms.n_variants:,} variants make more than the {enumeration.MOST_MODELS:,} models"
                " that --sampler enumerate can list. Use --sampler informed."
            )
        return options.sampler

    @property
    def uses_seed(self) -> bool:
        return self.options.sampler != "enumerate"

    def forecast(self) -> dict[str, Any]:
        options, prior, terms = self.options, self.prior, len(self.observed.terms)
        n = self.observed.terms.predictors.n_samples * isinstance(self.observed, Individuals)
        lifts = 1600 * min(prior.n_coefficients - prior.n_dense, 20_000)
        shared = KERNEL_BYTES + 200 * terms + 1500 * n + min(4096 * n, 1 << 27)
        shared += 4 * prior.n_dense * len(prior.sizes) + options.chains * (4 * terms + lifts + (1 << 21))
        shared += options.chains * _DRAW_BYTES[bool(n)] * min(terms * _DRAWS_BY_TERM, _MOST_DRAWS)
        each = (32 << 20) + 4 * n * (len(self.panel.counts.get("covariates", ())) + 100) + 8 * terms
        each += min(4096 * terms, CACHE_BYTES) + min(4 * n * terms, CACHE_BYTES)
        each += min(8192 * n + 256 * terms, 1 << 27)  # a block's columns and draws, as they are averaged
        memory = self.session.fit_memory(shared, each)
        if options.dry_run and self.annotations.names:  # a real run checks once it has its tests
            refuse_leaks(self.annotations, self.observed)
        how = f"Running {options.chains} {options.sampler} chains with seed {options.seed}"
        log.info(f"{how if self.uses_seed else 'Enumerating every model'}, in about {memory:,.0f} MiB.")
        return {"expected_memory_mib": round(memory)}

    @cached_property
    def _spill(self) -> Spill:
        outputs = self.session.outputs
        return Spill(outputs.staging if outputs else None, spill_path(self.options, self.header()))

    def _adopt(self, prepared: State) -> Workshop:
        if not self._workshop:
            observed = self.observed
            self._spill.open()
            prepared |= observed.completed(prepared, self._spill)
            likelihood = observed.adopt(prepared, self._spill)
            self.study = Study(observed.terms, observed.slab, likelihood, self.prior, self.options.max_size)
            observed.learn(self.study, prepared)
            self.study = self._with_sizes(self.study, prepared) if self._sized else self.study
            self._workshop = Workshop(self.study)
        return self._workshop

    def _with_sizes(self, study: Study, prepared: State) -> Study:
        """δ is learned first, and then held at its mean."""
        if "deltas" not in prepared:
            columns = self._size_columns.repeat(study.terms.each, axis=1)
            strong = prepared.get("strong", np.empty(0, np.int64))
            start = Point.of(study, strong, np.zeros(study.prior.n_coefficients))
            learned, _ = Learning(study, columns, self.options.seed or 0).run(start, 2, None, self.workers)
            if not learned.has_converged:
                log.warning(
                    "The chains that learn the sizes of effects have not converged: see RHAT in alpha.tsv."
                )
            prepared["deltas"] = learned.deltas
        self._deltas = prepared["deltas"]
        self._sizes = size_factors(self._deltas.mean(axis=(0, 1), dtype=float), self._size_columns)
        return replace(study, likelihood=scaled(study.likelihood, self._sizes.repeat(study.terms.each)))

    def _sampler(self, workshop: Workshop) -> Informed | SingleFlip:
        if self.options.sampler == "single-flip":
            return SingleFlip(workshop, self.observed.terms.predictors.n_samples)
        return Informed(workshop)

    def prepare(self) -> State:
        options, prepared = self.options, self.observed.fit(self._spill)
        if self.annotations.names:
            refuse_leaks(self.annotations, self.observed)
        if options.parallel or options.scheduler:
            self._spill.publish()
        workshop = self._adopt(prepared)
        if options.sampler != "enumerate":
            for chain, start in enumerate(self._starts(workshop, prepared)):
                prepared |= stored(start, f"chain{chain}")
        workshop.release()
        return_free_memory()
        return prepared

    def _starts(self, workshop: Workshop, prepared: State) -> list[Point]:
        if "chain0.heads" in prepared:
            return [restored(prepared, f"chain{chain}") for chain in range(self.options.chains)]
        strong = prepared.get("strong", np.empty(0, np.int64))
        return self._sampler(workshop).starts(strong, self.options.chains, self.options.seed or 0)

    def upgraded(self, state: State) -> State:
        return upgraded(state, self.study)

    def plan(self, prepared: State) -> Chains | None:
        options: Any = self.options
        workshop, study = self._adopt(prepared), self.study
        if options.sampler == "enumerate":
            return None
        most_draws = max(int(8 / options.tolerance**2 / options.chains), 1024)
        most_draws = (
            1 << 18 if options.estimator == "renormalised" else min(most_draws, _MOST_DRAWS // study.n_blocks)
        )
        first = (
            200 * study.n_variants
            if options.sampler == "single-flip"
            else _FIRST_REVIEW * (3 if len(study.terms) < _SMALL else 1)
        )
        limits = options.iterations, options.max_iterations, options.burn_in
        starts = partial(self._starts, workshop, prepared)
        schedule = Schedule(options.seed, first, *limits, most_draws)
        return Chains(
            study, schedule, starts, self._sampler(workshop), lambda draws: self._verdict(draws, True)
        )

    @cached_property
    def _tests(self) -> tuple[Array, Array, Array]:
        beta, errors, scores = self.observed.tests()
        return beta * self.observed.units, errors * self.observed.units, scores

    @cached_property
    def _places(self) -> tuple[Array, Array | None]:
        """The variants' chromosomes, and their places if known. Products lie on chromosomes of their own."""
        variants, kinds = self.panel.variants, np.arange(self.prior.kinds)[:, None]
        shifts = kinds * len(variants.chromosomes.names)
        is_placed = not variants.table["POS"].null_count and variants.positions.any()
        places = (variants.places + shifts * CHROMOSOME_SPAN).ravel() if is_placed else None
        return (variants.chromosomes.codes + shifts).ravel(), places

    @cached_property
    def _layout(self) -> Layout:
        (chromosomes, places), scores = self._places, np.nan_to_num(self._tests[2])
        scores[self.observed.contradicting] = 0
        places = (
            chromosomes.astype(np.int64) * CHROMOSOME_SPAN + np.arange(len(scores)) * 1000
            if places is None
            else places
        )
        return Layout(
            self.regions.members, chromosomes, clump(self.observed.terms.predictors, scores, places)
        )

    def _estimator_of(self, draws: Draws) -> Estimator:
        """The last review's work serves the results too."""
        assert self._workshop
        if not self._estimator or self._estimator[0] != draws.iterations:
            self._estimator = None
            return_free_memory()
            is_averaged = self.options.estimator == "rao-blackwell" and self.uses_seed
            tolerance = self.options.tolerance if is_averaged else 1.0
            self._estimator = (
                draws.iterations,
                Estimator(self._workshop, draws, self._layout, tolerance, self.workers),
            )
        return self._estimator[1]

    def _verdict(self, draws: Draws, gives_up: bool) -> Convergence:
        """With `gives_up`, it stops at the first shortfall."""
        verdict = judge(draws, self.study, self.options.tolerance)
        if gives_up and verdict.problems:
            return verdict
        estimator = self._estimator_of(draws)
        is_averaged = self.options.estimator == "rao-blackwell"
        return replace(
            verdict,
            max_pip_se=estimator.largest_error(gives_up) if is_averaged else estimator.visits[1].max(),
        )

    def _judge(self, draws: Draws) -> dict[str, Any]:
        options, verdict = self.options, self._verdict(draws, False)
        if not verdict.problems:
            log.info(f"Converged after {draws.iterations:,} iterations of each chain.")
        else:
            length = "--iterations" if options.iterations else "--max-iterations"
            log.warning(
                f"Not converged after {draws.iterations:,} iterations: {'; '.join(verdict.problems)}. Raise"
                f" {'--max-size' if verdict.crowded_share > options.tolerance else length}."
            )
        figures = {
            "converged": not verdict.problems,
            "iterations": draws.iterations,
            "burn_in": draws.burn_in,
        }
        figures |= vars(verdict) | {"blocks": self.study.n_blocks}
        return figures | {"problems": verdict.problems}

    def _estimate(self, draws: Draws | None) -> Posterior:
        assert self._workshop
        regions, chosen = self.regions.members, self.options.estimator
        if draws is None:
            posterior, draws = enumeration.enumerate_models(self._workshop, regions, self.workers)
        elif chosen == "rao-blackwell":
            return self._estimator_of(draws).averaged()
        else:
            posterior = self._estimator_of(draws).counted
            posterior = (
                posterior
                if chosen == "frequency"
                else renormalise(self._workshop, posterior, regions, self.workers)
            )
        return replace(posterior, signals=self._estimator_of(draws).signals(posterior))

    def _view(self, posterior: Posterior) -> View:
        observed, study = self.observed, self.study
        sets = credible_sets(study.terms.predictors, posterior.signals)
        found = loci(posterior.signals, self._places[1], expit(posterior.log_odds))
        panel = tables.with_products(self.panel, observed.exposure) if observed.exposure else self.panel
        return View(panel, study, posterior, sets, found, observed.units * self._sizes)

    def _put_variants(self, view: View, entered: Array | None) -> Array:
        """With the signals. Returns the leads of the loci that stand out most."""
        observed, put, (beta, errors, scores) = self.observed, self.session.put, self._tests
        alone = {"MARGINAL_BETA": beta, "MARGINAL_SE": errors, "NEG_LOG10_P": scores}
        weights = view.weights(self.workers)
        variants = view.variants(entered, alone | {"WEIGHT": weights.sum(axis=1)})
        per_allele = view.per_allele(weights)[: len(self.panel.variants)]  # without any products
        if len(gone := observed.contradicting):
            kept = np.delete(np.arange(len(variants)), gone)
            variants, per_allele = variants.take(kept), per_allele.take(kept)
        put("variants", tables.side_by_side(variants) if observed.exposure else variants)
        put("weights", per_allele)
        dropped = [self.panel.variants.column("ID").take(gone), texts(["contradicts the LD"] * len(gone))]
        put("excluded", [self.panel.excluded, pa.table(dropped, self.panel.excluded.column_names)])
        _, chromosomes, peaks = self._layout
        found = answers(
            view.study.terms.predictors,
            view.posterior.signals,
            peaks,
            np.nan_to_num(beta / errors),
            chromosomes,
            observed.panel_size,
        )
        put(
            "signals",
            signals := signal_tables.signals(view, found, self._tests, observed.lost_peaks(), self.genes),
        )
        self._put_factors(view, found)
        if log.isEnabledFor(logging.INFO):
            log.info(
                tables.summary(
                    signals, variants, with_sizes(view.alpha(), self._sized, self._deltas), view.results()
                )
                + observed.remarks()
            )
        leads = np.array([locus.variants[0] for locus in view.found_loci], np.int64)
        leads = np.sort(leads[np.argsort(-np.nan_to_num(scores[leads]), kind="stable")[:_LOCI_SHOWN]])
        put("surroundings", near := view.surroundings(leads, self.annotations))
        for name, table in observed.signal_tables(view, found, near):
            put(name, table)
        return leads

    def _put_factors(self, view: View, found: list[Answer]) -> None:
        """Products with an exposure take no part in colocalisation."""
        posterior, terms, variants = view.posterior, view.study.terms, self.panel.variants
        p, flips = len(variants), False if terms.a1_is_major is None else terms.a1_is_major
        piece = factor_tables.factors_of(
            terms.predictors,
            posterior.signals,
            found,
            log_odds=posterior.log_odds[:p],
            prior_log_odds=posterior.prior_log_odds[:p],
            effects=np.where(flips, -posterior.beta, posterior.beta)[:p],
            scores=self._tests[2][:p],
            places=(np.arange(p) * 1000 if self._places[1] is None else variants.places),
        )
        rsids = getattr(self.panel, "rsids", None)
        factor_tables.put_factors(self.session, variants, [piece], rsids, self.observed.contradicting)

    def conclude(self, combined: Draws | None) -> Result:
        options, observed, put = self.options, self.observed, self.session.put
        diagnostics = self._judge(combined) if combined else {}
        return_free_memory()
        view = self._view(self._estimate(combined))
        return_free_memory()
        diagnostics = diagnostics or {"converged": True, "max_pip_se": view.posterior.error.max()}
        leads = self._put_variants(view, combined.entered if combined and options.first_entry else None)
        put("models", view.models())
        put("credible_sets", view.credible_sets())
        put("loci", view.loci(observed.about_loci))
        put("alpha", with_sizes(view.alpha(), self._sized, self._deltas))
        for name, table in observed.tables(leads):
            put(name, table)
        if self.genes:
            put("genes", self.genes.table)
        if self.regions.names:
            put("regions", view.regions(self.regions))
        if combined:
            put("trace", tables.trace(combined, self.study.likelihood.empty_evidence))
            put("chains", view.chains(combined))
        if getattr(options, "write_annot", False):
            put("annot", tables.annotations(self.annotations, self.panel))

        results = view.results() | observed.results
        sections = {"data": self.panel.counts, "results": results, "diagnostics": diagnostics}
        status = "complete" if diagnostics["converged"] else "not_converged"
        return self.session.finish(options, status, resolved=self.resolved | observed.resolved, **sections)


def run(options: BmuOptions, frontend: Frontend) -> Result:
    return analyse(Selection, options, frontend)
