"""How often a scan reports an independent interaction where there is none, and finds a true one."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import gwasel
from benchmarks.cohorts import patchwork, read_calls
from benchmarks.harness import DATA, heading, row
from benchmarks.studies.replicates import column, replicate

_TRAITS = {
    "Normal": lambda latent, rng: latent,
    "97% zeros": lambda latent, rng: (latent > np.quantile(latent, 0.97)) * rng.lognormal(size=len(latent)),
    "80% zeros": lambda latent, rng: (latent > np.quantile(latent, 0.8)) * rng.lognormal(size=len(latent)),
    "Counts, mean 0.2": lambda latent, rng: rng.poisson(0.2 * np.exp(latent) / np.exp(latent).mean()),
    "90% at a floor": lambda latent, rng: latent.clip(np.quantile(latent, 0.9)),
    "95% at a ceiling": lambda latent, rng: latent.clip(max=np.quantile(latent, 0.05)),
    "Binary": lambda latent, rng: (latent > np.median(latent)) * 1,
}
# The trait, the samples, the covariates, the exposed samples, and the planted product's effect in SDs.
_STUDIES = [(trait, 1500, 2, 0, 1.5) for trait in list(_TRAITS)[1:-1]] + [
    (trait, *shape) for shape in ((150, 40, 0, 3.0), (1500, 10, 40, 0.0)) for trait in ("Normal", "Binary")
]


def _scans(study: tuple[Any, ...], seeds: range, folder: Path) -> list[dict]:
    trait, n, k, exposed, effect = study
    source, records = read_calls(DATA / "geuvadis/geuvadis")[: 3000 if exposed else 1000], []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        calls = patchwork(source, n, rng, 200)
        calls[::2] = rng.binomial(2, rng.uniform(0.003, 0.03, (len(calls) // 2, 1)), (len(calls) // 2, n))
        calls[:2] = rng.binomial(2, 0.5, (2, n))
        z, exposure = rng.standard_normal((n, k)), (np.arange(n) < exposed) * 1
        noise = 0.4 * z.sum(axis=1) / k**0.5 + rng.standard_normal(n) * (1 + exposure)
        options = {"covar": [z, {"e": exposure}], "interact": "e", "order": 1} if exposed else {"covar": z}
        options |= {"pheno_type": "binary" if trait == "Binary" else "quantitative", "top": 20, "threads": 1}
        record = {}
        for size in sorted({0.0, effect}):
            y = _TRAITS[trait](noise + size * (calls[:2] - 1.0).prod(axis=0), rng)
            sets = gwasel.synergy_scan(calls.T, pheno=y, **options).interactions
            found = sets.filter(column(sets, "INDEPENDENT") == 1).to_pylist()
            planted = [(each["ID1"], each.get("ID2")) == ("V1", "V2") for each in found]
            record |= {"true": any(planted)} if size else {"false": len(found) > 0}
        records.append(record)
    return records


def false_findings() -> None:
    heading("Outcome", "Samples", "Covariates", "Exposed", "Null runs with a finding", "Planted pair found")
    for study in _STUDIES:
        records = replicate(f"false-findings-{'-'.join(map(str, study))}", partial(_scans, study), 20)
        counts = [
            sum(each[key] for each in records) if key in records[0] else "" for key in ("false", "true")
        ]
        row(*study[:3], study[3] or "", *counts)
