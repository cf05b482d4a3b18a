"""The informed sampler's main loop.

An iteration walks on each block's expansion, by steps that are reversible for it, and accepts the whole walk
by the ratio of exact to approximate evidence at its two ends. That is Metropolis-Hastings for the exact
posterior, at the price of one fit. Then it updates the prior that the blocks share.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from gwasel.core.arrays import Array
from gwasel.core.stream import stream_from
from gwasel.selection.model.probit import log_prior_odds
from gwasel.selection.model.study import Point, Study
from gwasel.selection.model.terms import Model
from gwasel.selection.sampling import sums, walk
from gwasel.selection.sampling.coefficients import update_coefficients
from gwasel.selection.sampling.pools import Pool, Pools
from gwasel.selection.sampling.quadratic import ModelState, model_state
from gwasel.selection.sampling.trace import Round, Trace, Visit
from gwasel.selection.sampling.walk import Stride

_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly


class Pace(NamedTuple):
    """How iterations divide their effort."""

    strides: list[tuple[Stride, Stride]]  # [block] -> for a usual walk and for a short one
    short_share: float
    exchange_share: float
    sweeps: float  # of the coefficients, for each iteration
    round_length: int
    cost: float  # of an iteration, in rough nanoseconds


class Tilt(NamedTuple):
    """A change of the target, for searches and estimates: these terms' log prior odds are shifted."""

    terms: Array
    shift: float


class Walker:
    """One block's model, during a round."""

    def __init__(self, pools: Pools, pool: Pool, model: Model, exact: bool, rng: Generator) -> None:
        likelihood, unit, room = pools.block.likelihood, pools.unit, pool.quadratic.max_size
        self._terms = pool.loaded.terms
        self._pool = pool.quadratic
        self._guides = pool.guides
        self._rng = rng
        self._walk = sums.walk if likelihood.terms.are_summed else walk.walk
        self._units = np.array([unit, pools.expansion.unit**2])
        self._effects = np.zeros((room, 2))
        self._evidence = (
            likelihood.evidence(pool.loaded, room) if exact and not likelihood.is_quadratic else None
        )
        self._importance = pools.focus.importance
        slots = pool.slots(model.terms)
        effects = np.zeros((len(model.terms), 2))
        self._settle(
            slots,
            model.scale,
            self._evidence(slots, model.scale, effects) if self._evidence else 0.0,
            effects,
        )

    def _settle(self, slots: Array, scale: int, evidence: float, effects: Array) -> None:
        self._slots, self.groups = slots, self._pool.groups[slots]
        self.visit = Visit(self._terms[slots], scale, evidence, effects)

    def update(self, stride: Stride, predictor: Array, state: ModelState, stream: Array) -> None:
        size, scale, first, last = self._walk(
            self._slots,
            self.visit.scale,
            stride,
            predictor,
            self._guides,
            self._pool,
            state,
            self._effects,
            stream,
        )
        slots = state.model[:size].copy()
        effects = self._effects[:size] * self._units
        evidence = last
        if self._evidence:
            evidence = self._evidence(slots, scale, effects)
            if not (evidence - last) - (self.visit.evidence - first) > -self._rng.standard_exponential():
                return
        self._settle(slots, scale, evidence, effects)

    def exchange(self, predictor: Array) -> None:
        """Add, drop or swap a hot term by exact fits alone.

        Walks cannot leave a model that the expansion much underrates.
        """
        if not self._evidence:
            return
        pool = self._pool
        rng = self._rng
        slots = self._slots
        chances = self._importance + np.float64(1e-9)
        kind = rng.integers(3)
        log_ratio = 0.0
        chances = chances / chances.sum(dtype=np.float64)

        def worth(slot: int) -> float:
            """Its log prior odds, and the chance of proposing to drop it over that of adding it."""
            odds = log_prior_odds(predictor[pool.groups[[slot]]])[0] + pool.offsets[slot]
            return odds - np.log(chances[slot] * (len(slots) + 1))

        if kind != 0:
            if not len(slots) or (old := slots[rng.integers(len(slots))]) >= len(chances):
                return
            slots = slots[slots != old]
            log_ratio -= worth(old)
        if kind != 1:
            new = min(int(np.searchsorted(chances.cumsum(), rng.random())), len(chances) - 1)
            if len(slots) >= pool.max_size or pool.variants[new] in pool.variants[slots]:
                return
            log_ratio += worth(new)
            slots = np.append(slots, new).astype(slots.dtype)
        evidence = self._evidence(slots, self.visit.scale, effects := np.zeros((len(slots), 2)))
        if evidence - self.visit.evidence + log_ratio > -rng.standard_exponential():
            self._settle(slots, self.visit.scale, evidence, effects)


@dataclass(frozen=True)
class Sampler:
    """Runs rounds for any chain, on any thread."""

    study: Study
    pools: list[Pools]  # for the blocks that move
    pace: Pace
    exact: bool = True  # if not, the target is the expansion's posterior
    tilt: Tilt | None = None
    frozen: tuple[Array, ...] = ()  # the groups of the other blocks' members
    rests: Array | None = None  # [block] -> the share of the iterations in which it does not move

    @property
    def round_length(self) -> int:
        return self.pace.round_length

    @property
    def iteration_cost(self) -> float:
        return self.pace.cost

    def paced(self, efforts: Array) -> "Sampler":
        strides = [
            (usual._replace(steps=int(usual.steps * max(effort, 1))), short)
            for (usual, short), effort in zip(self.pace.strides, efforts.tolist(), strict=True)
        ]
        return replace(self, pace=self.pace._replace(strides=strides), rests=1 - efforts)

    def _walkers(self, point: Point, rng: Generator) -> tuple[list[Walker], ModelState]:
        walkers, n_slots = [], 0
        for pools, model in zip(self.pools, point.models, strict=True):
            pool = pools.draw(model, rng)
            if self.tilt:
                tilted = np.isin(pool.loaded.terms, self.tilt.terms)
                pool.quadratic.offsets[tilted] += self.tilt.shift
                pool.guides.hints[tilted] -= self.tilt.shift
            walkers.append(Walker(pools, pool, model, self.exact, rng))
            n_slots = max(n_slots, len(pool.loaded.terms))
        return walkers, model_state(self.study.room, n_slots)

    def run(self, point: Point, iterations: range, stride: int, rng: Generator) -> Round:
        """Keeps the draws of the iterations that are multiples of `stride`."""
        walkers, state = self._walkers(point, rng)
        pace = self.pace
        trace = Trace(iterations, stride)
        probit = self.study.prior.probit(point.coefficients)
        stream = stream_from(rng)
        n_variants = float(self.study.n_variants)
        for iteration in iterations:
            short = (luck := rng.random()) < pace.short_share
            moving = (
                range(len(walkers))
                if self.rests is None or iteration == iterations.start  # a walk gives a model its effects
                else np.flatnonzero(self.rests <= iteration * _GOLDEN % 1).tolist()
            )
            for index in moving:
                walkers[index].update(pace.strides[index][short], probit.predictor, state, stream)
                if 1 - luck < pace.exchange_share:
                    walkers[index].exchange(probit.predictor)
            if sweeps := int((iteration + 1) * pace.sweeps) - int(iteration * pace.sweeps):
                groups = np.concatenate([*self.frozen, *(walker.groups for walker in walkers)])
                update_coefficients(groups, sweeps, n_variants, probit, stream)
            trace.add([walker.visit for walker in walkers], probit)
        return trace.finish(probit)
