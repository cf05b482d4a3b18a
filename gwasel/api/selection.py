"""`bmu` and `ibmu`."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from gwasel.api import selection_tables as tables
from gwasel.api.analysis import KERNEL_BYTES, Analysis, analyse
from gwasel.api.annotating import build_annotations
from gwasel.api.session import Frontend, Result, Session
from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.io.regions import Regions
from gwasel.options.selection import SCALES, BmuOptions, IbmuOptions
from gwasel.selection import enumeration
from gwasel.selection.chains import Chains, Schedule
from gwasel.selection.codings import CODINGS
from gwasel.selection.credible import credible_sets
from gwasel.selection.diagnostics import judge
from gwasel.selection.draws import Draws
from gwasel.selection.estimators import estimate
from gwasel.selection.focus import hot_capacity
from gwasel.selection.prior import Annotations, Prior
from gwasel.selection.target import Target
from gwasel.selection.warmup import untuned, warm_up

log = logging.getLogger(__name__)

_MOST_INDICES = 16  # that one variant adds to


def _risk_indices(regions: Regions) -> Array:
    """[variant, k]. With regions, a variant in none of them is an index to itself."""
    rows = regions.members.tocsr()
    counts = np.diff(rows.indptr)
    if counts.max() > _MOST_INDICES:
        raise InputError(
            f"--risk-index: a variant lies in {counts.max()} regions; the limit is {_MOST_INDICES}. Narrow"
            " --window-kb."
        )
    indices = np.full((len(counts), max(counts.max(), 1)), -1)
    indices[np.arange(indices.shape[1]) < counts[:, None]] = rows.indices
    indices[counts == 0, 0] = len(regions.names) + np.arange((counts == 0).sum()) if regions.names else 0
    return indices


class Selection(Analysis[BmuOptions]):
    tables = (
        "variants",
        "models",
        "credible_sets",
        "regions",
        "alpha",
        "trace",
        "chains",
        "annot",
        "excluded",
    )
    label, hard_calls = "Sampling", False

    def __init__(self, options: BmuOptions, session: Session) -> None:
        super().__init__(options.with_presets(), session)
        options, cohort = self.options, self.cohort
        data, p, y = cohort.data, len(cohort.variants), cohort.outcome
        if p < 2:
            raise InputError("Selection needs at least two variants, and one remains.")
        by_minor = options.coding != "additive" or options.risk_index
        if by_minor and not data.counts_alleles:
            raise InputError(
                "--coding and --risk-index need allele counts from 0 to 2, and the predictors have other"
                " values."
            )
        fill = options.fill if data.calls else "mean"
        if fill != options.fill and cohort.counts["missing_rate"]:
            log.info("Missing dosages take their variant's mean.")
        scales = tuple(sorted(set(options.prior_sd))) or SCALES[str(options.pheno_type)]
        aic, learned = options.evidence == "aic", options.baseline == "learned"
        self.unit = float(y.std()) if cohort.quantitative else 1.0
        plain = Target(
            data.predictors(cohort.variants.chromosomes.codes, fill == "linked", self.workers),
            (y - y.mean()) / self.unit if cohort.quantitative else y, cohort.quantitative, cohort.confounders,
            Prior(Annotations(), p, learned), aic, np.array((1.0,) if aic else scales), options.max_size,
        )  # fmt: skip
        self.annotations, spread = Annotations(), 1.0
        if isinstance(options, IbmuOptions):
            self.annotations = build_annotations(options, session, cohort, self.regions, plain)
            spread = options.annot_sd
        self.target = replace(
            plain,
            prior=Prior(self.annotations, p, learned, spread),
            codings=CODINGS if options.coding == "any" else (options.coding,),
            a1_is_major=data.frequency > 0.5 if by_minor else None,
            indices=_risk_indices(self.regions) if options.risk_index else None,
        )
        sampler = self._choose_sampler()
        most = options.max_iterations or (20_000_000 if sampler == "single-flip" else 500_000)
        if (options.burn_in or 0) >= (options.iterations or most):
            raise InputError("--burn-in must be less than the number of iterations.")
        self.options = replace(options, fill=fill, prior_sd=scales, sampler=sampler, max_iterations=most)

    def _choose_sampler(self) -> str | None:
        options = self.options
        if options.sampler == "auto":
            wants_chains = options.iterations or options.first_entry or options.estimator != "rao-blackwell"
            return "enumerate" if enumeration.is_quicker(self.target) and not wants_chains else "informed"
        if options.sampler == "enumerate" and enumeration.n_models(self.target) > enumeration.MOST_MODELS:
            raise InputError(
                f"{self.target.n_variants:,} variants make more than the {enumeration.MOST_MODELS:,} models"
                " that --sampler enumerate can list. Use --sampler informed."
            )
        return options.sampler

    @property
    def uses_seed(self) -> bool:
        return self.options.sampler != "enumerate"

    def forecast(self) -> dict[str, Any]:
        target, options = self.target, self.options
        n, terms = target.n_samples, target.n_variants * len(target.codings)
        hot = min(hot_capacity(target) * len(target.codings), terms)
        shared = KERNEL_BYTES + 8 * n * hot + 16 * hot**2 + 120 * terms + 1500 * n
        shared += 4 * target.prior.n_dense * len(target.prior.sizes) + options.chains * (
            8 * target.n_variants + (1 << 22)
        )
        pool, each = hot // 2, 24 << 20
        if target.prior.carries:
            # Every coefficient has draws, and whole genes swell the pool of a large model.
            kept = 1600 * min(target.prior.n_coefficients, 20_000)
            shared += 160 * len(target.prior.sizes) + options.chains * kept
            pool = min(2 * hot, terms - hot)
            each += 8 * pool * (pool + hot)
        each += n * (4 * (len(target.fixed) + 100) + 6 * pool)
        memory = self.session.fit_memory(shared, each)
        how = (
            "Enumerating every model"
            if not self.uses_seed
            else f"Running {options.chains} {options.sampler} chains with seed {options.seed}"
        )
        log.info(f"{how}, in about {memory:,.0f} MiB.")
        return {"expected_memory_mib": round(memory)}

    def plan(self) -> Chains | None:
        options: Any = self.options
        if options.sampler == "enumerate":
            return None
        plain = options.sampler == "single-flip" and options.estimator != "rao-blackwell"
        if plain and self.target.n_variants > hot_capacity(self.target):  # below that, tuning is cheap
            tuning = untuned(self.target, options.chains)
        else:
            tuning = warm_up(self.target, options.chains, options.seed, self.workers)
        self.outline = tuning.outline()
        most_draws = max(
            int(8 / options.tolerance**2 / options.chains),
            1 << 18 if options.estimator == "renormalised" else 1024,
        )
        return Chains(
            tuning,
            Schedule(
                options.sampler,
                options.seed,
                options.tolerance,
                options.iterations,
                options.max_iterations,
                options.burn_in,
                most_draws,
            ),
        )

    def _judge(self, draws: Draws) -> tuple[bool, dict[str, Any]]:
        options, verdict = self.options, judge(draws, self.target, self.options.tolerance)
        if not verdict.problems:
            log.info(f"Converged after {draws.iterations:,} iterations of each chain.")
        else:
            raised = (
                "--max-size"
                if verdict.crowded_share > options.tolerance
                else "--iterations"
                if options.iterations
                else "--max-iterations"
            )
            log.warning(
                f"Not converged after {draws.iterations:,} iterations: {'; '.join(verdict.problems)}. Raise"
                f" {raised}."
            )
        figures = {
            "converged": not verdict.problems,
            "iterations": draws.iterations,
            "burn_in": draws.burn_in,
            **vars(verdict),
        }
        return not verdict.problems, figures | {"problems": verdict.problems}

    def conclude(self, combined: Draws | None) -> Result:
        options = self.options
        target = self.target
        session = self.session
        members = self.regions.members
        if combined is None:
            posterior = enumeration.enumerate_models(target, members, self.workers)
            converged = True
            diagnostics = {"converged": True, "max_pip_se": posterior.error.max()}
        else:
            converged, diagnostics = self._judge(combined)
            posterior = estimate(str(options.estimator), self.outline, combined, members, self.workers)
        sets = credible_sets(target, posterior)
        view = tables.View(self.cohort, target, posterior, sets, self.unit)
        variants = view.variants(combined.entered if combined and options.first_entry else None)
        session.put("variants", variants)
        session.put("models", view.models())
        session.put("credible_sets", view.credible_sets())
        session.put("alpha", alpha := view.alpha())
        if self.regions.names:
            session.put("regions", view.regions(self.regions))
        if combined:
            session.put("trace", tables.trace(combined))
            session.put("chains", view.chains(combined))
        if getattr(options, "write_annot", False):
            session.put("annot", tables.annotations(self.annotations, self.cohort))
        session.put("excluded", self.cohort.excluded)
        results = view.results()
        if log.isEnabledFor(logging.INFO):
            log.info(tables.summary(variants, alpha, results))
        status = "complete" if converged else "not_converged"
        return session.finish(
            options, status, data=self.cohort.counts, results=results, diagnostics=diagnostics
        )


def run(options: BmuOptions, frontend: Frontend) -> Result:
    return analyse(Selection, options, frontend)
