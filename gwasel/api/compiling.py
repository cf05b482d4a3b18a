"""`compile`: small runs of every kind, which leave their kernels in the cache."""

import logging
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from gwasel import api
from gwasel.api.result import Result
from gwasel.api.session import Frontend
from gwasel.core.errors import InputError
from gwasel.core.jit import cache_root, instruction_set
from gwasel.options.finishing import CompileOptions

log = logging.getLogger(__name__)


def _runs(prefix: Path) -> list[tuple[Any, dict[str, Any]]]:
    def made(name: str) -> str:
        return f"{prefix}.simulate.{name}.tsv"

    rng = np.random.default_rng(0)
    short = {"iterations": 60, "chains": 2, "seed": 1}
    cohort = {"bfile": prefix, "covar": made("covar")}
    quantity = {"pheno": np.where(np.arange(400) < 3, np.nan, rng.standard_normal(400)), "bfile": prefix}
    genes = {"regions": made("regions"), "annot": made("annot"), "annot_regions": True}
    times = {"time": rng.exponential(size=400), "event": rng.integers(2, size=400)}
    wide = {"genotypes": rng.integers(3, size=(40, 40_000)), "pheno": rng.standard_normal(40)}
    effects = {"causal": 2, "odds_ratio": 4, "interactions": 1, "missing": 0.01, "min_maf": 0.2}
    return [
        (
            api.simulate,
            {"samples": 400, "variants": 2000, "sumstats": True, "seed": 1, "out": prefix, **effects},
        ),
        (api.ibmu, cohort | short | genes | {"hwe": 1e-9}),
        (api.bmu, cohort | short | {"interact": "sex", "polygenic": "on"}),
        (api.bmu, quantity | short | {"coding": "any", "chr": 1}),
        (api.bmu, cohort | short | {"regions": made("regions"), "risk_index": True}),
        (api.ibmu, cohort | short | {"annot": made("annot"), "paper": True, "chr": 1}),
        (api.bmu, short | {"bfile": prefix, "sumstats": made("sumstats"), "chr": 1}),
        (api.bmu, cohort | short | {"pheno": times, "event_name": "event", "chr": 1}),
        (api.bmu, wide | short | {"polygenic": "on"}),
        (api.simulate, {"design": "qtl", "traits": 4, "variants": 2000, "seed": 1, "out": f"{prefix}qtl"}),
        (api.qtl, short | {"bfile": f"{prefix}qtl", "pheno": f"{prefix}qtl.simulate.traits.tsv"}),
        (api.simulate, {"design": "studies", "samples": 400, "variants": 99, "seed": 1, "out": f"{prefix}s"}),
        (api.bmu, short | {"studies": f"{prefix}s.simulate.studies.tsv"}),
        (api.synergy_scan, cohort | {"chr": 1, "top": 20}),
        (api.synergy_scan, cohort | {"chr": 1, "top": 20, "rank_by": "synergy"}),
        (api.synergy_scan, quantity | {"chr": 1, "to_bp": 100_000, "order": 3, "top": 20}),
        (api.synergy_scan, {"bfile": prefix, "chr": 1, "to_bp": 100_000, "order": 3, "background": "none"}),
    ]


def run(options: CompileOptions, frontend: Frontend) -> Result:
    if not (root := cache_root()):
        raise InputError("There is nowhere to keep compiled kernels. Set GWASEL_CACHE to a writable folder.")
    log.info(f"Compiling kernels for {instruction_set()} into {root}.")
    everything = logging.getLogger("gwasel")
    handlers = everything.handlers
    everything.handlers = [logging.NullHandler()]
    try:
        with tempfile.TemporaryDirectory() as folder, frontend.progress.task("Compiling") as report:
            for done, (function, arguments) in enumerate(runs := _runs(Path(folder, "small"))):
                report(done, len(runs))
                function(**arguments)
    finally:
        everything.handlers = handlers
    log.info("Runs on this kind of CPU now start at once.")
    return Result({}, {"command": options.command, "status": "complete"})
