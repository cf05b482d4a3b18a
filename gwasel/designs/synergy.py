"""The second paper's design: features of -1 and +1, with main effects and pairs."""

import math
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from gwasel.core.errors import InputError
from gwasel.core.genotypes import Genotypes
from gwasel.designs.simulation import Effect, Given, Simulation

DEFAULTS = {"causal": 3, "interactions": 3, "interaction_order": 2}
SYNTHETIC = {"samples": 2000, "variants": 50, "dependence": 0.0}


def simulate(options: Any, given: Given | None, rng: Generator) -> Simulation:
    """A feature of +1 is stored as two copies of A1, and -1 as none."""
    n, p, order = options.samples, options.variants, options.interaction_order
    if options.causal > p or options.interactions > math.comb(p, order):
        raise InputError(f"{p} variants are too few for that many effects.")
    chances = rng.integers(1, 10, p) / 10
    sets = [(int(variant),) for variant in np.sort(rng.choice(p, options.causal, replace=False))]
    while len(sets) < options.causal + options.interactions:
        members = tuple(np.sort(rng.choice(p, order, replace=False)).tolist())
        if members not in sets:
            sets.append(members)
    effects = [Effect(members, float(rng.uniform(1, 2))) for members in sets]
    shift = options.dependence * rng.choice([-1, 1], n)
    present = np.array([rng.random(n) < chance + shift for chance in chances])
    terms = (beta * np.where(present[list(members)], 1, -1).prod(axis=0) for members, beta, _ in effects)
    outcome = rng.random(n) < expit(sum(terms, np.zeros(n)))
    return Simulation(Genotypes.of_calls(2 * present.astype(np.uint8)), outcome, effects)
