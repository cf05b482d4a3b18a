"""`synergy-scan`."""

import logging
import math
from dataclasses import replace
from typing import Any

import numpy as np

from gwasel.api.analysis import KERNEL_BYTES, Analysis, analyse
from gwasel.api.outcomes import null_for, transformed
from gwasel.api.result import Result
from gwasel.api.scan.adjustment import adopt, fit_adjustment, needs_saddlepoint
from gwasel.api.scan.findings import Findings
from gwasel.api.scan.tables import Tabulator
from gwasel.api.session import Frontend, Session
from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.core.job import State
from gwasel.core.messages import duration
from gwasel.io.cohort import Cohort, load_cohort
from gwasel.io.sites.variants import least_distance, read_variant_list
from gwasel.options.synergy import ScanOptions
from gwasel.run.driver import Work
from gwasel.synergy import measures, scan
from gwasel.synergy.inflation import SETS, Inflation, inflation
from gwasel.synergy.planes import Factors
from gwasel.synergy.search.job import Search, Shortlist
from gwasel.synergy.search.screen import SCORE, Rules
from gwasel.synergy.search.tiling import Tiling, arrange

log = logging.getLogger(__name__)

_YEAR = 365 * 86400
_TASKS = 128  # for each part
_CLUSTER_PARTS = 16  # a Dask run is cut as finely as this many parts
_CLUSTER_CORES = 4096  # the most that one is assumed to have
_QQ_POINTS = 200
_INFLATED, _GENOME = 1.12, 1000  # among fewer variants, the echoes of one interaction can inflate all sets


def _with_defaults(options: ScanOptions) -> ScanOptions:
    top = options.top or (1000 if options.max_p is None else None)
    # A scan of single variants is a search for main effects, so none are adjusted away.
    background = "none" if options.order == 1 and not options.interact else options.background
    polygenic = options.polygenic or options.background
    return replace(
        options, top=top, background=background, polygenic=polygenic, transform=options.transform or "auto"
    )


def _quantiles(drawn: Inflation) -> dict[str, Array]:
    """The points of a QQ plot. They are densest in the tail."""
    count = min(len(drawn.observed), len(drawn.expected))
    ranks = np.unique(np.geomspace(1, max(count, 1), _QQ_POINTS).astype(int))[:count]
    return {name: (getattr(drawn, name)[-ranks] / math.log(10)).round(4) for name in ("expected", "observed")}


class Scan(Analysis[ScanOptions]):
    tables = ("interactions", "variants", "cells", "excluded")
    cohort: Cohort
    label, shares_preparation = "Scanning", True

    def __init__(self, options: ScanOptions, session: Session) -> None:
        super().__init__(_with_defaults(options), session)
        options = self.options
        scored = transformed(self.cohort, self.options.transform, for_scan=True)
        self.cohort = cohort = scored or self.cohort
        variants = cohort.variants
        self.null, self.unit = null_for(cohort)
        if options.transform == "auto" and cohort.quantitative:
            self.resolved["transform"] = "rank" if scored else "none"
        if cohort.data.calls is None:
            raise InputError(
                "synergy-scan needs hard calls: 0, 1, 2 or missing. Write a feature of -1 and +1 as 0 and 2."
            )
        if (options.min_distance or options.inter_chr) and variants.table["POS"].null_count:
            raise InputError("--min-distance and --inter-chr need positions, and the predictors have none.")
        if cohort.exposure and not cohort.exposure.has_levels:
            raise InputError(
                f"--interact: a scan needs two or three levels, and {cohort.exposure.name} has more."
            )
        arms = cohort.exposure.arms.astype(np.uint8) if cohort.exposure else None
        self.factors = Factors(cohort.data.calls, cohort.data.frequency > 0.5, options.coding, arms)
        self.saddlepoint = needs_saddlepoint(options, self.factors, self.null)
        set_a, set_b = self._listed(options.set_a), self._listed(options.set_b)
        self.arrangement, prefix_stop, last_start = arrange(len(variants), set_a, set_b)
        self.tiling = Tiling(
            options.order,
            len(self.arrangement),
            len(self.null.outcome),
            1 + options.permutations,
            prefix_stop,
            last_start,
        )
        if not self.tiling.n_sets:
            raise InputError(
                f"The variants that remain make no set of {options.order}. Check the filters and any --set-a"
                " and --set-b."
            )
        seed = options.seed or 0
        self.request = scan.Request(options.rank_by, options.top, options.max_p, options.permutations, seed)

    def load(self) -> Cohort:
        distinct = self.options.polygenic != "none"
        self.cohort = load_cohort(
            self.session.inputs, self.options, self.workers, hard_calls=True, distinct=distinct
        )
        return self.cohort

    def _listed(self, path: str | None) -> Array | None:
        """Which of the analysed variants a file names."""
        if not path:
            return None
        return read_variant_list(self.session.inputs, path, self.cohort.all_variants)[self.cohort.rows]

    @property
    def uses_seed(self) -> bool:
        return self.options.permutations > 0

    @property
    def _n_parts(self) -> int:
        _, parts = self.options.parallel or (1, 1)
        return parts

    def _shared_bytes(self) -> int:
        permuted_outcomes = len(self.null.outcome) * self.options.permutations
        tables = 200 * self.tiling.n_variants + 400 * (self.options.top or 0)
        return KERNEL_BYTES + (80 << 20) + permuted_outcomes + tables

    def _cpu_seconds(self) -> float:
        slowdown = 1
        if len(self.cohort.confounders) or self.cohort.quantitative or self.options.background == "auto":
            slowdown += 1
        if self.options.rank_by != "test":
            slowdown += 2
        return self.tiling.cpu_seconds() * slowdown

    def forecast(self) -> dict[str, Any]:
        options, tiling = self.options, self.tiling
        memory = self.session.fit_memory(self._shared_bytes(), tiling.thread_bytes())
        cpu = self._cpu_seconds()
        on_cluster = options.scheduler not in (None, "local")
        cores = _CLUSTER_CORES if on_cluster else self.workers.count * self._n_parts
        if cpu / cores > _YEAR and not options.dry_run:
            raise InputError(
                f"Scanning {tiling.n_sets:.3g} sets would take about {duration(cpu / cores)} on {cores:,}"
                " cores. Narrow it with --extract, --chr, --maf, --set-a or a lower --order, or spread it"
                " with --parallel."
            )
        log.info(f"Scanning {tiling.n_sets:,} sets of {options.order}, in about {memory:,.0f} MiB.")
        return {"sets": tiling.n_sets, "expected_memory_mib": round(memory)}

    @property
    def work(self) -> Work:
        before = self.tiling.sets_before
        return lambda state, units: before(int(state["first"]) + units) - before(int(state["first"]))

    def prepare(self) -> State:
        return fit_adjustment(
            self.options, self.cohort, self.factors, self.null, self.saddlepoint, self.session
        )

    def plan(self, prepared: State) -> Search:
        options, variants = self.options, self.cohort.variants
        prepared = prepared or self.prepare()  # parts of 0.4.0 and earlier hold none
        self.models, self.adjustment = adopt(
            prepared, self.cohort, self.factors, self.null, options.order, self.saddlepoint
        )
        if options.polygenic == "auto":
            self.resolved["polygenic"] = "on" if "prediction" in prepared else "none"
        ranking, goal = self.request.screening(self.models)
        distance = least_distance(options.min_distance, options.inter_chr)
        rules = Rules(ranking, variants.places, distance, 1.0 if options.max_r2 is None else options.max_r2)
        parts = _CLUSTER_PARTS if options.scheduler else self._n_parts
        outcome = self.models.outcome(ranking == SCORE)
        return Search(
            self.factors, self.arrangement, self.tiling, outcome, rules, goal, _TASKS * parts, self.shelf
        )

    def _measures(self) -> tuple[str, ...]:
        options = self.options
        wanted = measures.MEASURES if options.all_measures else (*measures.MEASURES[:2], options.rank_by)
        possible = [
            name
            for name in measures.MEASURES
            if self.models.shape.order == 2 or name not in measures.PAIRS_ONLY
        ]
        return tuple(name for name in possible if name in wanted)

    def _put_tables(self, shortlist: Shortlist) -> Tabulator:
        session = self.session
        cohort = self.cohort
        models = self.models
        workers = self.workers
        names, permuted = self._measures(), self.options.permutations > 0
        runs = scan.rank(shortlist, models, self.request, workers, self.shelf)
        findings = Findings(cohort, models, shortlist.n_sets, workers)
        tabulator = Tabulator(
            cohort, models, findings, self.regions, shortlist.n_sets, names, permuted, self.unit
        )
        described = scan.describe(runs, models, self.request, names, workers)
        session.put("interactions", map(tabulator.interactions, described))
        information = scan.mutual_information(models, cohort.data.counts, workers)
        session.put("variants", tabulator.variants(information))
        session.put("cells", tabulator.cells())
        session.put("excluded", cohort.excluded)
        return tabulator

    def conclude(self, combined: Shortlist) -> Result:
        drawn = inflation(self.models, self.arrangement[self.tiling.sample(SETS)], self.workers)
        # The factor is of STAT, and the saddlepoint may already have allowed for it.
        is_inflated = drawn.factor > _INFLATED and (
            not self.saddlepoint or np.mean(drawn.observed > math.log(100)) > 0.01
        )
        if self.options.polygenic != "none" and is_inflated and len(self.arrangement) >= _GENOME:
            log.warning(
                f"The test is inflated by {drawn.factor:.2f}, so every statistic is divided by that before"
                " its P is taken. Principal components as covariates may remove the cause."
            )
            self.models = replace(self.models, inflation=drawn.factor)
        tabulator = self._put_tables(combined)
        if log.isEnabledFor(logging.INFO):
            log.info(
                tabulator.summary() + f" Genomic inflation: {drawn.factor:.2f}." * math.isfinite(drawn.factor)
            )
        results = {
            "tests": combined.n_sets,
            "reported": tabulator.reported,
            "significant": tabulator.significant,
            "independent": tabulator.findings.independent,
            "caveats": tabulator.findings.caveats,
            **self.adjustment,
        }
        diagnostics = {
            "genomic_inflation": drawn.factor,
            "genomic_control": self.models.inflation,
            "inflation_sets": len(drawn.observed),
            "neg_log10_p_quantiles": _quantiles(drawn),
        }
        data = self.cohort.counts
        return self.session.finish(
            self.options, resolved=self.resolved, data=data, results=results, diagnostics=diagnostics
        )


def run(options: ScanOptions, frontend: Frontend) -> Result:
    return analyse(Scan, options, frontend)
