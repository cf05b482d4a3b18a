"""Learning the prior that many traits share: the usual loop, with steps for its further parts.

Those are the share of traits that is open to QTLs, and the chance of each scale of effects.

Each trait's window is thinned first. A variant is kept with a chance that grows with its PIP in a pilot, and
then stands for the inverse of that chance in variants, both in the evidence and in the prior.
"""

import numpy as np
from numpy.random import Generator
from scipy import sparse

from gwasel.core.arrays import Array
from gwasel.selection.model.probit import log_chances
from gwasel.selection.model.study import Study
from gwasel.selection.model.traits import log_occupancy
from gwasel.selection.sampling.coefficients import update_coefficients
from gwasel.selection.sampling.draws import Point
from gwasel.selection.sampling.informed import Scope, run_round
from gwasel.selection.sampling.learning import Learning
from gwasel.selection.sampling.worker import Worker

_FLATTENING = 0.6  # the power of a PIP that its chance of being kept follows
_STEPS = 2  # of the share, in an iteration


def thinned(pips: Array, count: int, rng: Generator) -> tuple[Array, Array]:
    """Up to `count` variants, spread along the window; and how many each stands for."""
    sizes, chances = (pips + 1e-3 / len(pips)) ** _FLATTENING, np.zeros(len(pips))
    if len(pips) <= count:
        return np.arange(len(pips)), np.ones(len(pips))
    while not np.isclose(chances.sum(), count):
        is_certain = chances >= 1
        chances = np.minimum(sizes * (count - is_certain.sum()) / sizes[~is_certain].sum(), 1)
    kept = np.flatnonzero(
        np.diff(np.floor(chances.cumsum() + (start := rng.random())), prepend=np.floor(start))
    )
    return kept, 1 / chances[kept]


def _redraw_scale_chances(heads: Array, chances: Array, rng: Generator) -> None:
    """Under a flat prior. The scales of empty models say nothing, so they are summed out and drawn afresh."""
    is_empty = heads["size"] == 0
    chances[:] = rng.dirichlet(1 + np.bincount(heads["scale"][~is_empty], minlength=len(chances)))
    heads["scale"][is_empty] = rng.choice(len(chances), is_empty.sum(), p=chances)


class TraitLearning(Learning):
    def __init__(self, study: Study, columns: Array, seed: int, weights: Array) -> None:
        """Each term of the thinned windows stands for `weights` variants, in the prior's sizes too."""
        super().__init__(study, columns, seed)
        places = study.blocks_of(np.arange(len(weights))), study.groups
        self._counts = sparse.csr_array((weights.astype(np.float32), places))  # [trait, group]
        self._by_group, self._shifts = self._counts.T.tocsr(), np.log(weights)
        # Nested classes move slowly one at a time, so their updates get up to a third of the work.
        cost = (len(study.prior.sizes) + study.n_blocks) * study.prior.n_dense
        self._steps = int(np.clip(len(weights) // (2 * cost), 1, 8))

    def _log_none(self, predictor: Array) -> Array:
        return self._counts @ log_chances(predictor)[0]

    def iterate(self, worker: Worker, point: Point, share: float, rng: Generator) -> tuple[Point, float]:
        """The models, with the open traits summed out; then those, their share, and the coefficients."""
        study = self.study
        probit = study.prior.probit(point.coefficients)
        worker.blocks["occupancy"] = log_occupancy(share, self._log_none(probit.predictor))
        point = run_round(worker, point, range(1), 1, rng, Scope(shifts=self._shifts, learns=False)).end
        groups = study.groups[point.members["term"]]
        for _ in range(min(self._steps, _STEPS)):
            log_none = self._log_none(probit.predictor)
            is_open = (point.heads["size"] > 0) | (
                rng.random(len(log_none)) < np.exp(log_occupancy(share, log_none))
            )
            share = rng.beta(1 + is_open.sum(), 1 + (~is_open).sum())
            probit = probit._replace(sizes=self._by_group @ is_open.astype(np.float32))
            probit.empty[0] = log_none @ is_open
            count = float(probit.sizes.sum()) + 1
            update_coefficients(groups, self._steps, count, probit, worker.work.stream)
        _redraw_scale_chances(point.heads, worker.work.scale_chances, rng)
        return point._replace(coefficients=probit.coefficients), share
