"""`qtl`."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasel.api.analysis import KERNEL_BYTES, Analysis, analyse
from gwasel.api.result import Result
from gwasel.api.selection import factor_tables
from gwasel.api.selection.annotating import build_annotations
from gwasel.api.selection.sizing import size_annotations, summarised, with_sizes
from gwasel.api.selection.tables import annotations as annotation_table
from gwasel.api.session import Frontend, Session
from gwasel.api.traits import tables
from gwasel.api.traits.loading import load, related_pairs
from gwasel.api.traits.mapping import EachTrait, Mapping
from gwasel.core.errors import listing
from gwasel.core.job import State
from gwasel.io.cohort import Cohort
from gwasel.io.sites.genes import read_genes
from gwasel.io.stored import factors
from gwasel.io.stored.spill import BYTES_HELD, Spill
from gwasel.options.qtl import QtlOptions
from gwasel.report.summary import as_text, leading_traits, strongest_annotations
from gwasel.run.driver import Work
from gwasel.selection.build.traits import VALUES_HELD
from gwasel.selection.model.prior import Annotations
from gwasel.selection.model.slab import TYPICAL_VARIANCE, Slab, default_scales
from gwasel.selection.model.traits import CisPrior
from gwasel.selection.sampling.learning import Learned
from gwasel.selection.sampling.rows import CACHE_BYTES

log = logging.getLogger(__name__)

_LARGEST_SCALE = 1.0
_FDR = 0.05
_UNSETTLED = 0.01  # the share of traits that may miss the tolerance in a run that has converged


def _fine_scales(error: float) -> tuple[float, ...]:
    """With one between each two of the usual.

    A mixture of distant scales has more tiny effects than the scale between them. Learned in its place, it
    would count traits that have no QTL among those whose QTL is too weak to see.
    """
    usual = default_scales(error, _LARGEST_SCALE)
    return tuple(sorted([*usual, *(float(f"{scale * 2**0.5:.4g}") for scale in usual[:-1])]))


class Qtl(Analysis[QtlOptions]):
    tables = (
        "traits", "signals", "credible_sets", "variants", "alpha", "distances", "annot", "excluded", "genes"
    )  # fmt: skip
    stored = factors.FILES
    label = "Fine-mapping traits"
    shares_preparation = True
    uses_seed = True
    panel: Cohort

    def __init__(self, options: QtlOptions, session: Session) -> None:
        super().__init__(options, session)
        cohort, cis = self.panel, self.cis
        error = (TYPICAL_VARIANCE * (cohort.data.n_samples - len(cohort.confounders))) ** -0.5
        scales = tuple(sorted(set(options.prior_sd))) or _fine_scales(error)
        self.resolved |= {} if options.prior_sd else {"prior_sd": scales}
        self.options = options = replace(
            options, prior_sd=scales, annot_prior=options.annot_prior or "select"
        )
        marks = (
            build_annotations(options, session, cohort, self.regions)
            if options.is_annotated
            else Annotations()
        )
        self.prior = CisPrior(
            marks, len(cohort.variants), round(1000 * options.cis_window_kb),
            max(int(np.median(cis.stops - cis.starts)), 2), options.annot_sd, options.annot_prior == "select",
        )  # fmt: skip
        self._sized, self._size_columns = size_annotations(options.annot_effects, marks, len(cohort.variants))
        self.genes = read_genes(session.inputs, options.genes, cohort.all_variants) if options.genes else None

    def load(self) -> Cohort:
        cohort, self.cis = load(self.options, self.session)
        return cohort

    @cached_property
    def _mapping(self) -> Mapping:
        cohort, options = self.panel, self.options
        predictors = cohort.data.predictors(
            cohort.variants.chromosomes.codes, options.fill == "linked", self.workers
        )
        slab = Slab(np.array(options.prior_sd))
        return Mapping(
            self.cis,
            predictors,
            cohort.confounders,
            slab,
            self.prior,
            self._size_columns,
            options.max_size,
            options.seed or 0,
        )

    def forecast(self) -> dict[str, Any]:
        options, counts, n = self.options, self.cis.stops - self.cis.starts, self.panel.data.n_samples
        widest, learned = int(counts.max()), min(len(counts), options.learn_traits)
        shared = KERNEL_BYTES + 60 * len(self.panel.variants) + min(learned << 18, BYTES_HELD)
        shared += learned * 256 * (150 + 8 * min(len(self.prior.names), 64))
        each = (
            (32 << 20)
            + min(4 * widest**2, CACHE_BYTES)
            + widest * (n + 2000)
            + 8 * min(n * widest, VALUES_HELD)
        )
        memory = self.session.fit_memory(shared, each)
        log.info(
            f"Fine-mapping {len(counts):,} traits, with a median of {np.median(counts):,.0f} variants in a"
            f" window and seed {options.seed}, in about {memory:,.0f} MiB."
        )
        return {"expected_memory_mib": round(memory)}

    def prepare(self) -> State:
        options, outputs = self.options, self.session.outputs
        store = Spill(outputs.staging if outputs else None, None)
        learned, done = self._mapping.learn(
            options.learn_traits, options.chains, options.iterations, store, self.workers
        )
        return learned._asdict() | {"iterations": np.array(done)}

    def plan(self, prepared: State) -> EachTrait:
        # The first stored runs took every scale to be as likely.
        prepared = {"scale_chances": np.ones((1, 1, len(self.options.prior_sd)))} | prepared
        self._learned = Learned(*(prepared[name] for name in Learned._fields))
        self._iterations = int(prepared["iterations"])
        tables_of = tables.TraitTables(
            self._mapping, self.panel, self._learned, self.options.tolerance, self.genes
        )
        return EachTrait(self._mapping, tables_of, self.shelf)

    @property
    def work(self) -> Work:
        sizes, runs = self.cis.stops - self.cis.starts, self._mapping.runs
        return lambda state, traits: float(sizes[runs[int(state["strand"])][:traits]].sum())

    def _judge(self, traits: pa.Table) -> dict[str, Any]:
        tolerance, (rhat, ess) = self.options.tolerance, self._learned.convergence()
        problems = []
        if not self._learned.has_converged:
            problems.append(
                f"the prior has an R-hat of {rhat:.2f} and an effective sample size of {ess:.0f} after"
                f" {self._iterations:,} iterations (raise --iterations)"
            )
        flaws = {
            "MAX_PIP_SE": "have a PIP whose error is above --tolerance",
            "CROWDED": "press on --max-size",
        }
        for column, flaw in flaws.items():
            if names := traits.filter(pc.field(column) >= tolerance)["TRAIT"].to_pylist():
                message = f"{len(names):,} traits {flaw}: {listing(names)}"
                if len(names) > _UNSETTLED * len(traits):
                    problems.append(message)
                else:
                    log.warning(f"{message}.")
        if problems:
            log.warning(f"Not converged: {'; '.join(problems)}.")
        return {
            "converged": not problems,
            "iterations": self._iterations,
            "max_pip_se": pc.max(traits["MAX_PIP_SE"]).as_py(),
            "max_rhat": rhat,
            "min_ess": ess,
            "related_pairs": related_pairs(self.panel, self._mapping.predictors),
            "problems": problems,
        }

    def conclude(self, pieces: Callable[[str], Iterator[pa.Table]]) -> Result:
        options, put, learned = self.options, self.session.put, self._learned
        traits = tables.with_rates(pa.concat_tables(pieces("traits")))
        diagnostics = self._judge(traits)
        put("traits", traits := traits.drop_columns("CROWDED"))
        for name in ("signals", "credible_sets", "variants"):
            put(name, pieces(name))
        alpha = summarised(self.prior.names, learned.coefficients * self.prior.units)
        put("alpha", alpha := with_sizes(alpha, self._sized, learned.deltas))
        put("distances", distances := tables.distances(self.prior, learned))
        put("excluded", [self.cis.excluded, self.panel.excluded])
        if self.genes:
            put("genes", self.genes.table)
        if options.write_annot:
            put("annot", annotation_table(self.prior.annotations, self.panel))
        factor_tables.put_factors(self.session, self.cis.variants, pieces("factors"))
        results = {
            "traits_found": int(np.count_nonzero(traits["Q"].to_numpy() <= _FDR)),
            "traits_with_sets": int(np.count_nonzero(traits["SETS"].to_numpy())),
            "share_with_qtl": float(traits["PIP"].to_numpy().mean()),
            "scale_chances": learned.scale_chances.mean(axis=(0, 1), dtype=float).tolist(),
            "signals": pc.sum(traits["SIGNALS"]).as_py(),
            "credible_sets": pc.sum(traits["SETS"]).as_py(),
        }
        if log.isEnabledFor(logging.INFO):
            text = as_text(*leading_traits(traits, 10)) + as_text("The prior by distance", distances)
            if len(marks := alpha[len(distances) :]):
                text += as_text(
                    "Annotations", strongest_annotations(marks, 8).drop_columns(["SD", "RHAT", "ESS"])
                )
            log.info(
                f"{text}\nTraits with a QTL at a false discovery rate of {_FDR:.0%}:"
                f" {results['traits_found']:,} of {len(traits):,}."
                f" Credible sets: {results['credible_sets']:,}, in {results['traits_with_sets']:,} traits."
            )
        status = "complete" if diagnostics["converged"] else "not_converged"
        sections = {"data": self.panel.counts, "results": results, "diagnostics": diagnostics}
        return self.session.finish(options, status, resolved=self.resolved, **sections)


def run(options: QtlOptions, frontend: Frontend) -> Result:
    return analyse(Qtl, options, frontend)
