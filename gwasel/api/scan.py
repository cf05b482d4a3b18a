"""`synergy-scan`."""

import logging
import math
from dataclasses import replace
from typing import Any

import numpy as np

from gwasel.api.analysis import KERNEL_BYTES, Analysis, analyse
from gwasel.api.scan_tables import Tabulator
from gwasel.api.session import Frontend, Result, Session
from gwasel.core.errors import InputError, listing
from gwasel.core.messages import duration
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


class Scan(Analysis[ScanOptions]):
    tables = ("interactions", "variants", "cells", "excluded")
    label, hard_calls = "Scanning", True

    def __init__(self, options: ScanOptions, session: Session) -> None:
        super().__init__(options, session)
        top = options.top or (1000 if options.max_p is None else None)
        # A scan of single variants is a search for main effects, so none are adjusted away.
        self.options = options = replace(
            self.options, top=top, background="none" if options.order == 1 else options.background
        )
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
        paths = (options.set_a, options.set_b)
        lists = [
            read_variant_list(session.inputs, path, cohort.all_variants)[cohort.rows] if path else None
            for path in paths
        ]
        self.arrangement, prefix_stop, last_start = arrange(len(variants), *lists)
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
        self.request = scan.Request(
            options.rank_by, top, options.max_p, options.permutations, options.seed or 0
        )

    @property
    def uses_seed(self) -> bool:
        return self.options.permutations > 0

    def forecast(self) -> dict[str, Any]:
        options, tiling, n = self.options, self.tiling, len(self.cases)
        shared = (
            KERNEL_BYTES
            + (80 << 20)
            + n * options.permutations
            + 200 * tiling.n_variants
            + 400 * (options.top or 0)
        )
        memory = self.session.fit_memory(shared, tiling.thread_bytes())
        slower = (
            1
            + (bool(len(self.cohort.confounders)) or options.background == "auto")
            + 2 * (options.rank_by != "test")
        )
        cpu = tiling.cpu_seconds() * slower
        cores = (
            _CLUSTER_CORES
            if options.scheduler not in (None, "local")
            else self.workers.count * (options.parallel or (1, 1))[1]
        )
        if cpu / cores > _YEAR and not options.dry_run:
            raise InputError(
                f"Scanning {tiling.n_sets:.3g} sets would take about {duration(cpu / cores)} on {cores:,}"
                " cores. Narrow it with --extract, --chr, --maf, --set-a or a lower --order, or spread it"
                " with --parallel."
            )
        pace = f"{duration(cpu)} of CPU" if cores == _CLUSTER_CORES else duration(cpu / cores)
        log.info(
            f"Scanning {tiling.n_sets:,} sets of {options.order}: expect about {pace} and {memory:,.0f} MiB."
        )
        return {
            "sets": tiling.n_sets,
            "expected_cpu_seconds": round(cpu, 1),
            "expected_memory_mib": round(memory),
        }

    def plan(self) -> Search:
        options = self.options
        forced = self.cohort.confounders
        variants = self.cohort.variants
        chosen = (
            select_background(self.factors, self.cases, forced, self.workers)
            if options.background == "auto"
            else []
        )
        self.background = variants.column("ID").take(np.array(chosen, int)).to_pylist()
        if chosen:
            log.info(f"Adjusting for {len(chosen)} main effects: {listing(self.background, 20)}.")
        adjustment, risks = adjust(self.cases, np.vstack([forced, indicators(self.factors, chosen)]))
        self.models = Models(self.factors, adjustment, options.order)
        ranking, goal = self.request.screening(self.models.adjusted)
        distance = least_distance(options.min_distance, options.inter_chr)
        rules = Rules(ranking, variants.places, distance, 1.0 if options.max_r2 is None else options.max_r2)
        parts = _CLUSTER_PARTS if options.scheduler else (options.parallel or (1, 1))[1]
        outcome = Outcome.given(self.cases, risks, ranking == SCORE)
        return Search(
            self.factors, self.arrangement, self.tiling, outcome, rules, goal, _STRANDS * parts, self.shelf
        )

    def _measures(self) -> tuple[str, ...]:
        options = self.options
        names = (name for name in measures.MEASURES if options.order == 2 or name not in measures.PAIRS_ONLY)
        return tuple(
            name
            for name in names
            if options.all_measures or name in (*measures.MEASURES[:2], options.rank_by)
        )

    def conclude(self, combined: Shortlist) -> Result:
        options = self.options
        session = self.session
        models = self.models
        workers = self.workers
        runs = scan.rank(combined, models, self.request, workers, self.shelf)
        tabulator = Tabulator(
            self.cohort, models, self.regions, combined.n_sets, self._measures(), options.permutations > 0
        )
        session.put(
            "interactions",
            map(tabulator.interactions, scan.describe(runs, models, self.request, self._measures(), workers)),
        )
        session.put(
            "variants",
            tabulator.variants(
                scan.mutual_information(self.factors, self.cohort.data.counts, self.cases, workers)
            ),
        )
        session.put("cells", tabulator.cells())
        session.put("excluded", self.cohort.excluded)
        factor, drawn = scan.inflation(models, self.tiling, self.arrangement, workers)
        if log.isEnabledFor(logging.INFO):
            log.info(tabulator.summary() + f" Genomic inflation: {factor:.2f}.")
        ranks = np.unique(np.geomspace(1, max(len(drawn), 1), _QQ_POINTS).astype(int))[: len(drawn)]
        quantiles = {
            "expected": -np.log10((ranks - 0.5) / max(len(drawn), 1)),
            "observed": drawn[-ranks] / math.log(10),
        }
        results = {
            "tests": combined.n_sets,
            "reported": tabulator.reported,
            "significant": tabulator.significant,
            "background_variants": self.background,
        }
        diagnostics = {
            "genomic_inflation": factor,
            "inflation_sets": len(drawn),
            "neg_log10_p_quantiles": {k: v.round(4) for k, v in quantiles.items()},
        }
        return session.finish(options, data=self.cohort.counts, results=results, diagnostics=diagnostics)


def run(options: ScanOptions, frontend: Frontend) -> Result:
    return analyse(Scan, options, frontend)
