"""`synergy-scan`."""

import logging
import math
from dataclasses import replace
from typing import Any

import numpy as np

from gwasel.api.analysis import KERNEL_BYTES, Analysis, analyse
from gwasel.api.scan_tables import Tabulator
from gwasel.api.session import Frontend, Result, Session
from gwasel.core.arrays import Array
from gwasel.core.errors import InputError, listing
from gwasel.core.job import State
from gwasel.core.messages import duration
from gwasel.io.cohort import Cohort, load_cohort
from gwasel.io.variants import least_distance, read_variant_list
from gwasel.options.synergy import ScanOptions
from gwasel.synergy import measures, scan
from gwasel.synergy.background import indicators, select_background
from gwasel.synergy.outcome import Outcome
from gwasel.synergy.planes import Factors
from gwasel.synergy.refit import Models, adjust
from gwasel.synergy.screen import SCORE, Rules
from gwasel.synergy.search import Search, Shortlist
from gwasel.synergy.tiling import Tiling, arrange

log = logging.getLogger(__name__)

_YEAR = 365 * 86400
_STRANDS = 128  # for each part
_CLUSTER_PARTS = 16  # a Dask run is cut as finely as this many parts
_CLUSTER_CORES = 4096  # the most that one is assumed to have
_QQ_POINTS = 200


def _with_defaults(options: ScanOptions) -> ScanOptions:
    top = options.top or (1000 if options.max_p is None else None)
    # A scan of single variants is a search for main effects, so none are adjusted away.
    background = "none" if options.order == 1 else options.background
    return replace(options, top=top, background=background)


def _quantiles(neg_log_p: Array) -> dict[str, Array]:
    """The points of a QQ plot, from ascending values. They are densest in the tail."""
    count = max(len(neg_log_p), 1)
    ranks = np.unique(np.geomspace(1, count, _QQ_POINTS).astype(int))[: len(neg_log_p)]
    expected = -np.log10((ranks - 0.5) / count)
    observed = neg_log_p[-ranks] / math.log(10)
    return {"expected": expected.round(4), "observed": observed.round(4)}


class Scan(Analysis[ScanOptions]):
    tables = ("interactions", "variants", "cells", "excluded")
    label = "Scanning"

    def __init__(self, options: ScanOptions, session: Session) -> None:
        super().__init__(options, session)
        self.options = options = _with_defaults(self.options)
        cohort, variants = self.cohort, self.cohort.variants
        if cohort.quantitative:
            raise InputError("synergy-scan needs a binary outcome, and this one is quantitative.")
        if cohort.data.calls is None:
            raise InputError(
                "synergy-scan needs hard calls: 0, 1, 2 or missing. Write a feature of -1 and +1 as 0 and 2."
            )
        if (options.min_distance or options.inter_chr) and variants.table["POS"].null_count:
            raise InputError("--min-distance and --inter-chr need positions, and the predictors have none.")
        self.factors = Factors(cohort.data.calls, cohort.data.frequency > 0.5, options.coding)
        self.cases = cohort.outcome.astype(np.uint8)
        set_a, set_b = self._listed(options.set_a), self._listed(options.set_b)
        self.arrangement, prefix_stop, last_start = arrange(len(variants), set_a, set_b)
        self.tiling = Tiling(
            options.order,
            len(self.arrangement),
            len(self.cases),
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
        self.cohort = load_cohort(self.session.inputs, self.options, self.workers, hard_calls=True)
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
        permuted_outcomes = len(self.cases) * self.options.permutations
        tables = 200 * self.tiling.n_variants + 400 * (self.options.top or 0)
        return KERNEL_BYTES + (80 << 20) + permuted_outcomes + tables

    def _cpu_seconds(self) -> float:
        slowdown = 1
        if len(self.cohort.confounders) or self.options.background == "auto":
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
        pace = f"{duration(cpu)} of CPU" if on_cluster else duration(cpu / cores)
        log.info(
            f"Scanning {tiling.n_sets:,} sets of {options.order}: expect about {pace} and {memory:,.0f} MiB."
        )
        return {
            "sets": tiling.n_sets,
            "expected_cpu_seconds": round(cpu, 1),
            "expected_memory_mib": round(memory),
        }

    def plan(self, prepared: State) -> Search:
        options = self.options
        forced = self.cohort.confounders
        variants = self.cohort.variants
        chosen: list[int] = []
        if options.background == "auto":
            chosen = select_background(self.factors, self.cases, forced, self.workers)
        self.background = variants.column("ID").take(np.array(chosen, int)).to_pylist()
        if chosen:
            log.info(f"Adjusting for {len(chosen)} main effects: {listing(self.background, 20)}.")
        adjustment, risks = adjust(self.cases, np.vstack([forced, indicators(self.factors, chosen)]))
        self.models = Models(self.factors, adjustment, options.order)
        ranking, goal = self.request.screening(self.models.adjusted)
        distance = least_distance(options.min_distance, options.inter_chr)
        rules = Rules(ranking, variants.places, distance, 1.0 if options.max_r2 is None else options.max_r2)
        parts = _CLUSTER_PARTS if options.scheduler else self._n_parts
        outcome = Outcome.given(self.cases, risks, ranking == SCORE)
        return Search(
            self.factors, self.arrangement, self.tiling, outcome, rules, goal, _STRANDS * parts, self.shelf
        )

    def _measures(self) -> tuple[str, ...]:
        options = self.options
        wanted = measures.MEASURES if options.all_measures else (*measures.MEASURES[:2], options.rank_by)
        possible = [
            name for name in measures.MEASURES if options.order == 2 or name not in measures.PAIRS_ONLY
        ]
        return tuple(name for name in possible if name in wanted)

    def _put_tables(self, shortlist: Shortlist) -> Tabulator:
        session, cohort, models, workers = self.session, self.cohort, self.models, self.workers
        names, permuted = self._measures(), self.options.permutations > 0
        runs = scan.rank(shortlist, models, self.request, workers, self.shelf)
        tabulator = Tabulator(cohort, models, self.regions, shortlist.n_sets, names, permuted)
        described = scan.describe(runs, models, self.request, names, workers)
        session.put("interactions", map(tabulator.interactions, described))
        information = scan.mutual_information(self.factors, cohort.data.counts, self.cases, workers)
        session.put("variants", tabulator.variants(information))
        session.put("cells", tabulator.cells())
        session.put("excluded", cohort.excluded)
        return tabulator

    def conclude(self, combined: Shortlist) -> Result:
        tabulator = self._put_tables(combined)
        factor, drawn = scan.inflation(self.models, self.tiling, self.arrangement, self.workers)
        if log.isEnabledFor(logging.INFO):
            log.info(tabulator.summary() + f" Genomic inflation: {factor:.2f}.")
        results = {
            "tests": combined.n_sets,
            "reported": tabulator.reported,
            "significant": tabulator.significant,
            "background_variants": self.background,
        }
        diagnostics = {
            "genomic_inflation": factor,
            "inflation_sets": len(drawn),
            "neg_log10_p_quantiles": _quantiles(drawn),
        }
        data = self.cohort.counts
        return self.session.finish(self.options, data=data, results=results, diagnostics=diagnostics)


def run(options: ScanOptions, frontend: Frontend) -> Result:
    return analyse(Scan, options, frontend)
