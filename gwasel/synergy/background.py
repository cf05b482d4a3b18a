"""The main effects that a scan adjusts for: on the outcome, and on a quantity's variance."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import fdtrc

from gwasel.core.arrays import Array
from gwasel.core.genotypes import MISSING
from gwasel.core.job import Workers
from gwasel.null.flaws import weights_for, weights_with_ties
from gwasel.null.model import NullModel
from gwasel.synergy.exact.models import models_for
from gwasel.synergy.planes import Factors
from gwasel.synergy.ranking import as_score, merge
from gwasel.synergy.search.job import TEST_DECIMALS, Goal, Search
from gwasel.synergy.search.outcome import Outcome
from gwasel.synergy.search.screen import SCORE, Rules
from gwasel.synergy.search.tiling import Tiling

MOST = 20
_REFITTED = 30  # of the best scores in each pass
_UNEVEN = 1e-4  # the P at which covariates are taken to change the variance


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
    tiling = Tiling(1, p, n, 1, p, 0)
    rules = Rules(SCORE, np.zeros(p, np.int64), 0, 1.0)
    goal = Goal(_REFITTED)
    search = Search(factors, np.arange(p), tiling, outcome, rules, goal, tiling.n_units, np.asarray)
    states = list(workers.map(search.advance, search.plan(), "Picking main effects"))
    return np.concatenate(list(merge(search.combine(states).runs, _REFITTED)))["members"]


def select_background(
    factors: Factors, null: NullModel, workers: Workers, saddlepoint: bool = False
) -> list[int]:
    """Add the most significant variant while one passes 0.05 / p."""
    factors = replace(factors, coding="genotype", exposure=None)
    needed = math.log(factors.genotypes.n_variants / 0.05)
    chosen: list[int] = []
    while len(chosen) < MOST:
        models = models_for(factors, null.given(indicators(factors, chosen)), 1, saddlepoint)
        sets = np.sort(_best_scores(factors, models.outcome(True), workers), axis=0)
        scores = as_score(models.test(sets)["score"], TEST_DECIMALS - 2)
        if scores.max() <= needed:
            break
        chosen.append(int(sets[scores.argmax(), 0]))
    return chosen


def even_out(
    factors: Factors, null: NullModel, workers: Workers, saddlepoint: bool = False
) -> tuple[list[int], Array | None]:
    """The variants that change a quantity's variance; and weights, if they or the adjustment do."""
    residuals = models_for(factors, null, 1).least_squares.studentised
    sizes = np.abs(residuals / residuals.std())
    # With ties, the samples of least variance are those in which an effect would seldom show.
    columns = null.confounders[:0] if saddlepoint else null.confounders
    left = models_for(factors, NullModel(sizes, True, columns), 1).least_squares.residuals
    k, freedom = len(columns), len(sizes) - len(columns) - 1
    if not k or fdtrc(k, freedom, freedom / k * (sizes.var() / left.var() - 1)) > _UNEVEN:
        columns = columns[:0]
    chosen = select_background(factors, NullModel(sizes, True, columns), workers, saddlepoint)
    if not len(columns := np.vstack([columns, indicators(factors, chosen)])):
        return chosen, None
    weights = (weights_with_ties if saddlepoint else weights_for)(columns, sizes)
    return chosen, weights * (1 if null.weights is None else null.weights)
