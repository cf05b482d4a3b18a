"""Forward selection of the main effects that a scan adjusts for."""

import math
from dataclasses import replace

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.genotypes import MISSING
from gwasel.core.job import Workers
from gwasel.synergy.outcome import Outcome
from gwasel.synergy.planes import Factors
from gwasel.synergy.ranking import as_score, merge
from gwasel.synergy.refit import Models, adjust
from gwasel.synergy.screen import SCORE, Rules
from gwasel.synergy.search import TEST_DECIMALS, Goal, Search
from gwasel.synergy.tiling import Tiling

MOST = 20
_REFITTED = 30  # of the best scores in each pass


def indicators(factors: Factors, variants: list[int]) -> Array:
    """Centred columns for the variants' genotypes as factors. A missing call takes the mean."""
    n = factors.genotypes.n_samples
    columns = []
    for levels in replace(factors, coding="genotype").levels(np.array(variants, int))[:, :n]:
        called = levels != MISSING
        for level in np.unique(levels[called])[1:]:
            columns.append(called * ((levels == level) - np.mean(levels[called] == level)))
    return np.array(columns).reshape(-1, n)


def _best_scores(factors: Factors, outcome: Outcome, workers: Workers) -> Array:
    n, p = factors.genotypes.n_samples, factors.genotypes.n_variants
    tiling, rules = Tiling(1, p, n, 1, p, 0), Rules(SCORE, np.zeros(p, np.int64), 0, 1.0)
    goal = Goal(_REFITTED)
    search = Search(factors, np.arange(p), tiling, outcome, rules, goal, tiling.n_units, np.asarray)
    states = list(workers.map(search.advance, search.plan(), "Picking main effects"))
    return np.concatenate(list(merge(search.combine(states).runs, _REFITTED)))["members"]


def select_background(factors: Factors, cases: Array, forced: Array, workers: Workers) -> list[int]:
    """Add the most significant variant while one passes 0.05 / p, given `forced` columns."""
    factors = replace(factors, coding="genotype")
    needed = math.log(factors.genotypes.n_variants / 0.05)
    chosen: list[int] = []
    while len(chosen) < MOST:
        adjustment, risks = adjust(cases, np.vstack([forced, indicators(factors, chosen)]))
        outcome = Outcome.given(cases, np.full(len(cases), cases.mean()) if risks is None else risks, True)
        sets = np.sort(_best_scores(factors, outcome, workers), axis=0)
        scores = as_score(Models(factors, adjustment, 1).test(sets)["score"], TEST_DECIMALS - 2)
        if scores.max() <= needed:
            break
        chosen.append(int(sets[scores.argmax(), 0]))
    return chosen
