"""The informed sampler's main loop.

An iteration walks on each block's expansion, by steps that are reversible for it, and accepts the whole walk
by the ratio of exact to approximate evidence at its two ends. That is Metropolis-Hastings for the exact
posterior, at the price of one fit. Then it updates the prior that the blocks share.
"""

from collections.abc import Sequence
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
from gwasel.selection.sampling.jumps import Modes, propose_jump
from gwasel.selection.sampling.pools import Pool, Pools
from gwasel.selection.sampling.quadratic import ModelState, model_state
from gwasel.selection.sampling.trace import Round, Trace, Visit
from gwasel.selection.sampling.walk import Stride

_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly
_NO_STEPS = Stride(0, 0.0, 0.0, 0)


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

    def _walked(
        self, slots: Array, stride: Stride, predictor: Array, state: ModelState, stream: Array
    ) -> tuple[Array, int, float, Array, float, float]:
        """The slots, scale, evidence and effects at the end; then the expansion's evidence at both ends."""
        size, scale, first, last = self._walk(
            slots, self.visit.scale, stride, predictor, self._guides, self._pool, state, self._effects, stream
        )
        slots, effects = state.model[:size].copy(), self._effects[:size] * self._units
        evidence = self._evidence(slots, scale, effects) if self._evidence else last
        return slots, scale, evidence, effects, first, last

    def _accepts(self, log_ratio: float) -> bool:
        return log_ratio > -self._rng.standard_exponential()

    def _log_odds(self, slots: Array, predictor: Array) -> float:
        return float((log_prior_odds(predictor[self._pool.groups[slots]]) + self._pool.offsets[slots]).sum())

    def update(self, stride: Stride, predictor: Array, state: ModelState, stream: Array) -> None:
        slots, scale, evidence, effects, first, last = self._walked(
            self._slots, stride, predictor, state, stream
        )
        if not self._evidence or self._accepts((evidence - last) - (self.visit.evidence - first)):
            self._settle(slots, scale, evidence, effects)

    def jump(self, modes: Modes, predictor: Array, state: ModelState, stream: Array) -> None:
        proposal = propose_jump(modes, self._slots, self._pool.indices[self._slots, 0], self._rng)
        if not proposal or len(proposal[0]) > self._pool.max_size:
            return
        slots, scale, evidence, effects, _, _ = self._walked(proposal[0], _NO_STEPS, predictor, state, stream)
        odds = self._log_odds(slots, predictor) - self._log_odds(self._slots, predictor)
        if self._accepts(evidence - self.visit.evidence + odds + proposal[1]):
            self._settle(slots, scale, evidence, effects)

    def exchange(self, predictor: Array) -> None:
        """Add, drop or swap a hot term by exact fits alone.

        Walks cannot leave a model that the expansion much underrates.
        """
        if not self._evidence:
            return
        pool, rng, slots = self._pool, self._rng, self._slots
        chances = self._importance + np.float64(1e-9)
        chances = chances / chances.sum(dtype=np.float64)
        kind, log_ratio = rng.integers(3), 0.0

        def worth(slot: int) -> float:
            """Its log prior odds, and the chance of proposing to drop it over that of adding it."""
            return self._log_odds(np.array([slot]), predictor) - np.log(chances[slot] * (len(slots) + 1))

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
        if self._accepts(evidence - self.visit.evidence + log_ratio):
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
    modes: Sequence[Modes] = ()  # of a study of one block

    @property
    def round_length(self) -> int:
        return self.pace.round_length

    @property
    def iteration_cost(self) -> float:
        return self.pace.cost

    def paced(self, efforts: Array) -> Sampler:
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
            if self.modes:
                walkers[0].jump(self.modes[iteration % len(self.modes)], probit.predictor, state, stream)
            if sweeps := int((iteration + 1) * pace.sweeps) - int(iteration * pace.sweeps):
                groups = np.concatenate([*self.frozen, *(walker.groups for walker in walkers)])
                update_coefficients(groups, sweeps, n_variants, probit, stream)
            trace.add([walker.visit for walker in walkers], probit)
        return trace.finish(probit)
