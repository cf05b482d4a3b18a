"""The first paper's second design: real genotypes, with genes and one continuous annotation."""

from typing import Any

import numpy as np
from numpy.random import Generator

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.designs.ibmu_independent import paper_truth
from gwasel.designs.simulation import (
    Given,
    Simulation,
    case_control,
    draw_causal,
    genetic_values,
    main_effects,
)

DEFAULTS = {"causal": None, "odds_ratio": 1.5, "alpha": (), "cases": None}
SYNTHETIC: dict[str, Any] = {}

CONTINUOUS = "score"
_MOST_GENES = 1000


def simulate(options: Any, given: Given | None, rng: Generator) -> Simulation:
    if given is None or not 0 < len(given.regions) <= _MOST_GENES:
        raise InputError(
            f"--design ibmu-study needs genotypes and up to {_MOST_GENES:,} genes: give --bfile and"
            " --regions."
        )
    genotypes, frequency, genes = given
    p = genotypes.n_variants
    annotations: dict[str, Array] = {
        name: np.isin(np.arange(p), members).astype(np.int8) for name, members in genes.items()
    }
    annotations[CONTINUOUS] = rng.normal(1, 1, p).round(3)  # the paper's has mean 1 and SD 1
    informative = list(annotations)[rng.integers(len(annotations))]
    alpha, count = paper_truth(options, p, rng)
    polymorphic = (frequency > 0) & (frequency < 1)
    causal = draw_causal(alpha * annotations[informative], polymorphic, count, rng)
    effects = main_effects(causal, options.odds_ratio)
    outcome = case_control(genetic_values(genotypes, effects), options.cases, rng)
    resolved = {"alpha": (alpha,), "causal": count}
    return Simulation(
        genotypes,
        outcome,
        effects,
        annotations,
        regions=genes,
        resolved=resolved,
        alphas={informative: alpha},
    )
