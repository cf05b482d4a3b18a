"""Studies of one trait in several populations, whose frequencies and LD differ."""

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from gwasel.core.errors import InputError
from gwasel.core.genotypes import Genotypes
from gwasel.designs.gwas import annotations_of, lift_of
from gwasel.designs.haplotypes import Haplotypes
from gwasel.designs.simulation import Effect, Simulation, case_control, draw_causal, genetic_values

DEFAULTS = {
    "causal": 5,
    "odds_ratio": 1.3,
    "alpha": (1.0,),
    "effect_correlation": 0.95,
    "specific": 0,
    "cases": None,
    "pheno_type": "binary",
}
SYNTHETIC = {"samples": 5000, "variants": 2000, "min_maf": 0.05, "populations": 3, "fst": 0.02, "panel": 500}


def simulate(options: Any, rng: Generator) -> list[Simulation]:
    """One for each population, with a panel of other people from it."""
    count, n, p, each = (
        options.populations,
        options.samples,
        options.variants,
        options.samples + options.panel,
    )
    if options.specific > options.causal:
        raise InputError(f"--specific {options.specific} is more than --causal {options.causal}.")
    if options.pheno_type == "survival":
        raise InputError("--design studies needs a binary or quantitative outcome.")
    model = Haplotypes(options.seed, each * np.arange(count + 1), options.fst, options.min_maf, 0.0)
    annotations = annotations_of(p, rng)
    causal = draw_causal(lift_of(options.alpha, annotations, p), np.ones(p, bool), options.causal, rng)
    rho = options.effect_correlation
    betas = rho**0.5 * rng.choice([-1, 1], len(causal)) + (1 - rho) ** 0.5 * rng.normal(
        size=(count, len(causal))
    )
    for place in rng.permutation(len(causal))[: options.specific]:
        betas[np.arange(count) != rng.integers(count), place] = 0
    (populations, ranks), found = np.divmod(np.arange(count * each), each), []
    for population, own in enumerate((betas * math.log(options.odds_ratio)).tolist()):
        genotypes, panel = (
            Genotypes(model, (populations == population) & some, np.arange(p))
            for some in (ranks < n, ranks >= n)
        )
        effects = [Effect((variant,), beta) for variant, beta in zip(causal.tolist(), own, strict=True)]
        predictor = genetic_values(genotypes, effects)
        if options.pheno_type == "quantitative":
            outcome = predictor + rng.standard_normal(n)
        else:
            outcome = case_control(predictor, options.cases, rng)
        alphas = dict(zip(annotations, options.alpha, strict=False))
        found.append(Simulation(genotypes, outcome, effects, annotations, alphas=alphas, panel=panel))
    return found
