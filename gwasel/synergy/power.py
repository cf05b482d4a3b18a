"""How many samples an interaction needs."""

import math
from itertools import product

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtri, chndtrinc, expit

from gwasel.synergy.exact.statistics import deviance_test
from gwasel.synergy.layout import layout

_NOMINAL_SAMPLES = 1e6


def samples_for_test(
    order: int, odds_ratio: float, maf: float, case_fraction: float, level: float, power: float
) -> float:
    """For independent variants in Hardy-Weinberg proportions, with an effect on their product."""
    shape = layout(order, 3)
    genotype = np.array([(1 - maf) ** 2, 2 * maf * (1 - maf), maf**2])
    shares = np.array([math.prod(cell) for cell in product(genotype, repeat=order)])
    effects = math.log(odds_ratio) * shape.levels.prod(axis=1)
    reach = 40 + np.abs(effects).max()
    base = brentq(lambda b: shares @ expit(b + effects) - case_fraction, -reach, reach)
    table = _NOMINAL_SAMPLES * shares[:, None] * expit(np.outer(base + effects, [1, -1]))
    no_excess = np.zeros(1)
    # The statistic of the expected table is the non-centrality, which grows in step with N.
    statistic = deviance_test(table[None].astype(np.float32), shape, no_excess)["stat"][0]
    df = 2**order
    needed = chndtrinc(chdtri(df, level), df, 1 - power)
    return float(needed * _NOMINAL_SAMPLES / statistic) if statistic > 1e-5 else math.inf


def samples_for_estimate(order: int, delta: float, epsilon: float) -> float:
    """Theorem 5: with this many, synergy is within `delta` with probability 1 - `epsilon`."""
    m = 2 ** (2 * order + 3) / delta**2 * math.log(max(2 ** (order + 1), 6) / epsilon)
    return math.e**2 / (math.e - 2) ** 2 * m * math.log(m) ** 2
