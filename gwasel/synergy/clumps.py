"""Groups reported sets that tag the same interaction, and tells interactions from the echoes of others."""

from dataclasses import replace
from itertools import permutations

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.predictors import Predictors
from gwasel.synergy.caveats import LEAST_CELL
from gwasel.synergy.exact.models import Models

MIN_R2 = 0.5
MOST_SETS = 3000  # the work grows with its square; at most ranking.LEAST_MERGED

_AT_ONCE = 256
_MOST_COLUMNS = 400  # later interactions are independent of the leading ones, but not held in the model


def clump(sets: Array, predictors: Predictors) -> Array:
    """Clump numbers from 1, for sets given best first."""
    variants, members = np.unique(sets, return_inverse=True)
    members = members.reshape(sets.shape)
    r = predictors.correlations(variants)
    in_ld = np.square(r, out=r) >= MIN_R2 - 1e-6
    matchings = list(permutations(range(sets.shape[1])))
    leads = np.full(len(sets), -1)
    for start in range(0, len(sets), _AT_ONCE):
        # [set, candidate] -> whether the candidate could join a clump that the set leads
        chunk, later = members[start : start + _AT_ONCE], members[start:]
        near = [[in_ld[ours][:, theirs] for theirs in later.T] for ours in chunk.T]
        matched = np.any(
            [np.all([near[i][j] for i, j in enumerate(pairing)], axis=0) for pairing in matchings], axis=0
        )
        rest = leads[start:]
        for offset, row in enumerate(matched):
            if rest[offset] < 0:
                rest[row & (rest < 0)] = start + offset
    return np.unique(leads, return_inverse=True)[1] + 1


def _cell_indicators(models: Models, members: Array) -> Array:
    """Centred, with the mean for a sample that lacks a call."""
    (cells,) = models.cells(members[None])
    called = cells < len(models.shape.levels)
    marks = cells == np.unique(cells[called])[1:, None]
    return (marks - marks[:, called].mean(axis=1, keepdims=True)) * called


def in_turn(sets: Array, models: Models, needed: float) -> Array:
    """Each set's -log P, given the earlier ones that reached what is `needed`.

    The second row is the same without the set's small cells, where the first is enough.
    """
    scores, trimmed = both = np.empty((2, len(sets)))
    room = len(models.null.confounders) + _MOST_COLUMNS
    for index, members in enumerate(sets):
        scores[index] = trimmed[index] = np.nan_to_num(models.test(members[None])["score"][0])
        if scores[index] > needed and models.have_cells_under(members[None], LEAST_CELL)[0]:
            without = replace(models, least_cell=LEAST_CELL).test(members[None])
            trimmed[index] = np.nan_to_num(without["score"][0])
        if scores[index] > needed and index + 1 < len(sets) and len(models.null.confounders) < room:
            models = models.given(_cell_indicators(models, members))
    return both
