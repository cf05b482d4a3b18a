"""The first paper's first design: independent predictors, and one binary annotation."""

from typing import Any

import numpy as np
from numpy.random import Generator

from gwasel.core.genotypes import Genotypes
from gwasel.designs.simulation import (
    Given,
    Simulation,
    case_control,
    draw_causal,
    genetic_values,
    main_effects,
)

DEFAULTS = {"causal": None, "odds_ratio": 1.1, "alpha": (), "cases": None}
SYNTHETIC = {"samples": 1000, "variants": 100}

MOST_CAUSAL = 10
_GROUP_SHARE = 0.2  # the paper gives neither this nor the predictors' distribution


def paper_truth(options: Any, p: int, rng: Generator) -> tuple[float, int]:
    """α and the number of causal variants, which the paper draws at random."""
    alpha = float(rng.integers(4))
    count = int(rng.integers(min(MOST_CAUSAL, p) + 1))
    if options.alpha:
        alpha = options.alpha[0]
    if options.causal is not None:
        count = options.causal
    return alpha, count


def simulate(options: Any, given: Given | None, rng: Generator) -> Simulation:
    n, p = options.samples, options.variants
    calls = [rng.binomial(2, frequency, n).astype(np.uint8) for frequency in rng.uniform(0.05, 0.5, p)]
    genotypes = Genotypes.of_calls(np.array(calls))
    group = (rng.permutation(p) < max(_GROUP_SHARE * p, 1)).astype(np.int8)
    alpha, count = paper_truth(options, p, rng)
    effects = main_effects(draw_causal(alpha * group, np.ones(p, bool), count, rng), options.odds_ratio)
    outcome = case_control(genetic_values(genotypes, effects), options.cases, rng)
    resolved = {"alpha": (alpha,), "causal": count}
    annotations, alphas = {"group": group}, {"group": alpha}
    return Simulation(genotypes, outcome, effects, annotations, resolved=resolved, alphas=alphas)
