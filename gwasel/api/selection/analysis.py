"""`bmu` and `ibmu`."""

import logging
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from gwasel.api.analysis import KERNEL_BYTES, Analysis, analyse
from gwasel.api.result import Result
from gwasel.api.selection import tables
from gwasel.api.selection.annotating import build_annotations
from gwasel.api.selection.individuals import Individuals
from gwasel.api.selection.observed import Observed
from gwasel.api.selection.summarised import Summarised
from gwasel.api.selection.tables import View
from gwasel.api.session import Frontend, Session
from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.core.job import State
from gwasel.io.cohort import Cohort, load_cohort
from gwasel.io.filters import Panel
from gwasel.io.harmonising import Harmonised, harmonise
from gwasel.io.sites.variants import CHROMOSOME_SPAN
from gwasel.io.tables.cells import texts
from gwasel.options.selection import BmuOptions, IbmuOptions
from gwasel.selection.model.prior import Annotations, Prior
from gwasel.selection.model.study import Study
from gwasel.selection.paper.renormalised import renormalise
from gwasel.selection.paper.single_flip import SingleFlip
from gwasel.selection.sampling.chains import Chains, Schedule, upgraded
from gwasel.selection.sampling.diagnostics import judge
from gwasel.selection.sampling.draws import Draws
from gwasel.selection.summaries import enumeration
from gwasel.selection.summaries.estimators import Estimator
from gwasel.selection.summaries.loci import Placement, sets_and_loci
from gwasel.selection.summaries.posterior import Posterior
from gwasel.selection.summaries.weights import weights
from gwasel.selection.tuning.focus import hot_capacity
from gwasel.selection.tuning.settings import Settings
from gwasel.selection.tuning.tuning import Tuning
from gwasel.selection.tuning.warmup import warm_up

log = logging.getLogger(__name__)

_LOCI_SHOWN = 24
_FIRST_REVIEW = 400  # iterations; for single flips, half as many for each variant


class Selection(Analysis[BmuOptions]):
    tables = (
        "variants",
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
    )
    label = "Sampling"
    shares_preparation = True
    tuning = Settings()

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
        else:
            assert isinstance(panel, Cohort)
            self.observed = Individuals(options, panel, self.regions, session)

        self.annotations = Annotations()
        learned = options.baseline == "learned"
        kinds = 1 + bool(options.interact)
        prior = Prior(self.annotations, p, learned, kinds=kinds)
        if isinstance(options, IbmuOptions):
            self.annotations = build_annotations(options, session, panel, self.regions, self.observed)
            prior = Prior(
                self.annotations, p, learned, options.annot_sd, options.annot_prior == "select", kinds
            )
        self.regions = self.regions._replace(
            members=sparse.csc_array(sparse.vstack([self.regions.members] * kinds))
        )
        self.study = Study(self.observed.blocks, prior, options.max_size)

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
        if self.options.sumstats is not None:
            return harmonise(self.session.inputs, self.options, self.workers)
        return load_cohort(self.session.inputs, self.options, self.workers, hard_calls=False)

    def _choose_sampler(self) -> str | None:
        options = self.options
        if options.sampler == "auto":
            wants_chains = options.iterations or options.first_entry or options.estimator != "rao-blackwell"
            return "enumerate" if enumeration.is_quicker(self.study) and not wants_chains else "informed"
        if options.sampler == "enumerate" and enumeration.n_models(self.study) > enumeration.MOST_MODELS:
            raise InputError(
                f"{self.study.n_variants:,} variants make more than the {enumeration.MOST_MODELS:,} models"
                " that --sampler enumerate can list. Use --sampler informed."
            )
        return options.sampler

    @property
    def uses_seed(self) -> bool:
        return self.options.sampler != "enumerate"

    def forecast(self) -> dict[str, Any]:
        study, options, prior = self.study, self.options, self.study.prior
        n, terms = study.blocks[0].likelihood.n_rows, len(study.terms)
        hot = min(hot_capacity(study, study.blocks[0], self.settings) * study.terms.each, terms)
        shared = KERNEL_BYTES + 8 * n * hot + 4 * hot**2 + 160 * terms + 1500 * n
        shared += 1000 * terms * (options.sumstats is not None)  # the draws, at three signals in a thousand
        lifts = 1600 * min(prior.n_coefficients - prior.n_dense, 20_000)
        shared += 4 * prior.n_dense * len(prior.sizes) + options.chains * (
            8 * study.n_variants + lifts + (1 << 22)
        )
        each = (
            (24 << 20) + n * (4 * (len(self.panel.counts.get("covariates", ())) + 100) + 4 * hot) + 9 * hot**2
        )
        memory = self.session.fit_memory(shared, each)
        how = f"Running {options.chains} {options.sampler} chains with seed {options.seed}"
        log.info(f"{how if self.uses_seed else 'Enumerating every model'}, in about {memory:,.0f} MiB.")
        return {"expected_memory_mib": round(memory)}

    def _adopt(self, prepared: State) -> None:
        if self.observed.results is None:
            self.observed.adopt(prepared)
            self.study = replace(self.study, blocks=self.observed.blocks)

    @property
    def settings(self) -> Settings:
        return self.tuning.in_blocks() if len(self.study.blocks) > 1 else self.tuning

    def prepare(self) -> State:
        options, prepared = self.options, self.observed.fit()
        self._adopt(prepared)
        if options.sampler == "informed":
            prepared |= warm_up(
                self.study,
                self.observed.marginal,
                options.chains,
                options.seed or 0,
                self.settings,
                self.workers,
            ).arrays()
        return prepared

    def upgraded(self, state: State) -> State:
        return upgraded(state)

    def plan(self, prepared: State) -> Chains | None:
        options: Any = self.options
        self._adopt(prepared)
        study, first = self.study, _FIRST_REVIEW
        if options.sampler == "enumerate":
            return None
        most_draws = max(
            int(8 / options.tolerance**2 / options.chains),
            1 << 18 if options.estimator == "renormalised" else 1024,
        )
        if options.sampler == "single-flip":
            flips, first = SingleFlip(study), first // 2 * study.n_variants
            starts = [
                flips.start(c, np.random.default_rng([options.seed, 2, c])) for c in range(options.chains)
            ]
            sampler: Any = lambda: flips  # noqa: E731
        else:
            starts = Tuning.of(study, prepared).starts if prepared else []  # format 1 stored no warm-up
            sampler = partial(self._informed, prepared)
        limits = options.iterations, options.max_iterations, options.burn_in
        return Chains(
            study,
            Schedule(options.seed, options.tolerance, first, *limits, most_draws),
            starts,
            sampler,
            self.shelf,
        )

    def _informed(self, prepared: State) -> Any:
        return Tuning.of(self.study, prepared).sampler(self.study, self.settings)

    def _judge(self, draws: Draws) -> dict[str, Any]:
        options = self.options
        verdict = judge(draws, self.study, self.options.tolerance)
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
        figures |= {name: value for name, value in vars(verdict).items() if name != "block_errors"}
        return figures | {"problems": verdict.problems}

    def _estimate(self, draws: Draws) -> Posterior:
        estimator = Estimator(self.study, draws, self.regions.members)
        chosen = self.options.estimator
        if chosen == "rao-blackwell":
            return estimator.smoothed(self.observed.marginal, self.settings, self.workers)
        if chosen == "frequency":
            return estimator.counted()
        return renormalise(self.study, estimator.counted(), self.regions.members, self.workers)

    def _view(self, posterior: Posterior) -> View:
        panel = self.panel
        variants = self.panel.variants
        kinds = np.arange(self.study.prior.kinds)[:, None]
        # Products lie as if on chromosomes of their own.
        chromosomes = (variants.chromosomes.codes + kinds * len(variants.chromosomes.names)).ravel()
        places = (variants.places + kinds * len(variants.chromosomes.names) * CHROMOSOME_SPAN).ravel()
        is_placed = not variants.table["POS"].null_count and variants.positions.any()
        found = sets_and_loci(self.study, posterior, Placement(chromosomes, places if is_placed else None))
        panel = tables.with_products(panel, self.observed.exposure) if self.observed.exposure else panel
        return View(panel, self.study, posterior, *found, self.observed.units)

    def _put_variants(self, view: View, entered: Array | None) -> Array:
        """Returns the leads of the loci that stand out most."""
        observed = self.observed
        beta, errors, scores = self.observed.tests()
        put = self.session.put
        alone = {"MARGINAL_BETA": beta * view.unit, "MARGINAL_SE": errors * view.unit, "NEG_LOG10_P": scores}
        alone["WEIGHT"] = (
            weights(self.study, view.posterior, observed.marginal.information, self.workers) * view.unit
        )
        variants = view.variants(entered, alone)
        gone = observed.contradicting
        if len(gone):
            variants = variants.take(np.delete(np.arange(len(variants)), gone))
        put("variants", tables.side_by_side(variants) if observed.exposure else variants)
        dropped = [self.panel.variants.column("ID").take(gone), texts(["contradicts the LD"] * len(gone))]
        put("excluded", [self.panel.excluded, pa.table(dropped, self.panel.excluded.column_names)])
        if log.isEnabledFor(logging.INFO):
            log.info(tables.summary(variants, view.alpha(), view.results()) + observed.remarks())
        leads = np.array([locus.variants[0] for locus in view.found_loci], np.int64)
        return np.sort(leads[np.argsort(-np.nan_to_num(scores[leads]), kind="stable")[:_LOCI_SHOWN]])

    def conclude(self, combined: Draws | None) -> Result:
        options, observed, put = self.options, self.observed, self.session.put
        if combined is None:
            posterior = enumeration.enumerate_models(self.study, self.regions.members, self.workers)
            diagnostics = {"converged": True, "max_pip_se": posterior.error.max()}
        else:
            diagnostics = self._judge(combined)
            posterior = self._estimate(combined)
        view = self._view(posterior)
        leads = self._put_variants(view, combined.entered if combined and options.first_entry else None)
        put("models", view.models())
        put("credible_sets", view.credible_sets())
        put("loci", view.loci(observed.about_loci))
        put("surroundings", view.surroundings(leads, self.annotations))
        put("alpha", view.alpha())
        for name, table in observed.tables(leads):
            put(name, table)
        if self.regions.names:
            put("regions", view.regions(self.regions))
        if combined:
            put("trace", tables.trace(combined))
            put("chains", view.chains(combined))
        if getattr(options, "write_annot", False):
            put("annot", tables.annotations(self.annotations, self.panel))

        results = view.results() | (observed.results or {})
        sections = {"data": self.panel.counts, "results": results, "diagnostics": diagnostics}
        status = "complete" if diagnostics["converged"] else "not_converged"
        return self.session.finish(options, status, resolved=self.resolved | observed.resolved, **sections)


def run(options: BmuOptions, frontend: Frontend) -> Result:
    return analyse(Selection, options, frontend)
