"""Markov chains as a Job: each task is a chain, and reviews decide when to stop."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Protocol

import numpy as np
from numpy.random import Generator

from gwasel.core.arrays import Array
from gwasel.core.job import State
from gwasel.selection.model.study import Study
from gwasel.selection.sampling.diagnostics import Convergence, slowness
from gwasel.selection.sampling.draws import HEAD, MEMBER, NO_GUIDE, Draws, Guide, ModelList, Point, Round

_SECONDS_AT_A_TIME = 0.4
_SPARSE_VALUES = 1 << 23
_HOPELESS_CROWDING = 0.25
_BY_DRAW = ("iterations", "complete", "heads", "empties", "dense")
_RECORDS = (*_BY_DRAW, "members", "sparse")


class Rounds(Protocol):
    """A sampler."""

    @property
    def round_length(self) -> int: ...

    def run(self, point: Point, iterations: range, stride: int, rng: Generator, guide: Guide) -> Round: ...


@dataclass(frozen=True)
class Schedule:
    seed: int
    first: int  # iterations after burn-in before the first review
    iterations: int | None  # exactly this many, or else until converged
    max_iterations: int
    burn_in: int | None  # a tenth of the run if not given
    most_draws: int  # kept for each chain


def _stride(iterations: int, most: int) -> int:
    """The least power of two that thins this many iterations to `most`."""
    return 1 << max(-(-iterations // most) - 1, 0).bit_length()


def stored(point: Point | Guide, prefix: str = "point") -> State:
    return {f"{prefix}.{name}": values for name, values in point._asdict().items()}


def restored(state: State, prefix: str = "point") -> Point:
    return Point(*(state[f"{prefix}.{name}"] for name in Point._fields))


def _guide_of(state: State) -> Guide:
    return NO_GUIDE._replace(
        **{name: state[key] for name in Guide._fields if (key := f"guide.{name}") in state}
    )


def _chosen(values: Array, mask: Array) -> Array:
    """Without a copy, if only the first go."""
    first = len(mask) - np.count_nonzero(mask)
    return values[mask] if mask[:first].any() else values[first:]


def _thinned(state: State, kept: Array, complete: Array) -> State:
    """`complete` marks the draws that keep their sparse coefficients too."""
    members = _chosen(state["members"], kept.repeat(state["heads"]["size"].sum(axis=1)))
    sparse = state["sparse"][(kept & complete)[state["complete"]]]
    state = state | {"complete": state["complete"] & complete}
    return (
        state
        | {name: _chosen(state[name], kept) for name in _BY_DRAW}
        | {"members": members, "sparse": sparse}
    )


class Chains:
    """A round's random numbers depend on the seed, the chain and the iteration, and nothing else."""

    def __init__(
        self,
        study: Study,
        schedule: Schedule,
        starts: Callable[[], list[Point]],
        sampler: Rounds,
        judge: Callable[[Draws], Convergence],
    ) -> None:
        self._study, self._schedule, self._starts = study, schedule, starts
        self._sampler, self._judge = sampler, judge
        n_sparse = study.prior.n_coefficients - study.prior.n_dense
        self._most_sparse = min(max(_SPARSE_VALUES // max(n_sparse, 1), 64), schedule.most_draws)

    def plan(self) -> list[State]:
        schedule, prior = self._schedule, self._study.prior
        goal = schedule.iterations or min(schedule.first + (schedule.burn_in or 0), schedule.max_iterations)
        blank = {
            "iterations": np.empty(0, np.int64),
            "complete": np.empty(0, bool),
            "heads": np.empty((0, self._study.n_blocks), HEAD),
            "members": np.empty(0, MEMBER),
            "empties": np.empty(0),
            "dense": np.empty((0, prior.n_dense), np.float32),
            "sparse": np.empty((0, prior.n_coefficients - prior.n_dense), np.float32),
            "entered": np.full(self._study.n_variants, -1, np.int32),
        }
        return [
            {"strand": chain, "done": 0, "goal": goal, **stored(start), **blank}
            | {"guide.centre": start.coefficients[: prior.n_dense]}
            for chain, start in enumerate(self._starts())
        ]

    def _strides(self, goal: int) -> tuple[int, int]:
        """Iterations between draws, and between draws that keep their sparse coefficients."""
        return _stride(goal, self._schedule.most_draws), _stride(goal, self._most_sparse)

    def advance(self, state: State) -> State:
        study, sampler, done, goal = self._study, self._sampler, int(state["done"]), int(state["goal"])
        point, entered = restored(state), state["entered"].view(np.uint32)  # so that -1 is the latest
        stride, sparse_stride = self._strides(goal)
        records = [[state[name] for name in _RECORDS]]
        guide = _guide_of(state)
        deadline = time.monotonic() + _SECONDS_AT_A_TIME
        while len(records) == 1 or (done < goal and time.monotonic() < deadline):
            iterations = range(done, min(done + sampler.round_length, goal))
            rng = np.random.default_rng([self._schedule.seed, 3, int(state["strand"]), done])
            result = sampler.run(point, iterations, stride, rng, guide)
            kept = np.arange(done + -done % stride, iterations.stop, stride)
            complete = kept % sparse_stride == 0
            dense, lifts = np.split(result.coefficients, [study.prior.n_dense], axis=1)
            records.append(
                [kept, complete, result.heads, result.empties, dense, result.members, lifts[complete]]
            )
            entered = np.minimum(
                entered, result.entered.view(np.uint32).reshape(len(entered), -1).min(axis=1)
            )
            point, done = result.end, iterations.stop
        joined = {name: np.concatenate(parts) for name, *parts in zip(_RECORDS, *records, strict=True)}
        return state | joined | stored(point) | {"done": done, "entered": entered.view(np.int32)}

    def review(self, states: list[State]) -> list[State]:
        schedule, goal = self._schedule, int(states[0]["goal"])
        if schedule.iterations or goal >= schedule.max_iterations:
            return states
        verdict = self._judge(draws := self.combine(states))
        if verdict.shortfall < 1 or verdict.crowded_share > _HOPELESS_CROWDING:
            return states
        # Early estimates of the shortfall are noisy, so approach the goal in steps.
        longer = min(int(goal * np.clip(1.25 * verdict.shortfall, 1.4, 4)) + 1, schedule.max_iterations)
        strides, efforts = self._strides(longer), _guide_of(states[0]).efforts
        if self._study.shared:  # independent blocks can run on alone
            efforts = np.minimum(
                efforts * np.ceil(slowness(draws, self._study)).astype(int), 2 * self._study.n_blocks
            )
        guide = Guide.of(draws.models.members, len(draws.heads), efforts)
        guide = guide._replace(centre=draws.dense.mean(axis=0, dtype=float))
        return [
            _thinned(state, *(state["iterations"] % stride == 0 for stride in strides))
            | stored(guide, "guide")
            | {"goal": longer}
            for state in states
        ]

    def combine(self, states: list[State]) -> Draws:
        goal = int(states[0]["goal"])
        burn_in = goal // 10 if self._schedule.burn_in is None else self._schedule.burn_in
        # Chains that an earlier release began may have kept different iterations.
        kept, complete = (
            reduce(np.intersect1d, [state["iterations"][state["complete"] | whether] for state in states])
            for whether in (True, False)
        )
        kept = kept[kept >= min(burn_in, complete[-1])]
        states = [
            _thinned(s, np.isin(s["iterations"], kept), np.isin(s["iterations"], complete)) for s in states
        ]
        joined = {name: np.concatenate([state[name] for state in states]) for name in _RECORDS}
        entered = np.min([state["entered"].view(np.uint32) for state in states], axis=0).view(np.int32)
        return Draws(
            len(states), goal, burn_in, joined["heads"],
            ModelList(joined["heads"]["size"].sum(axis=1), joined["members"]), joined["empties"],
            joined["dense"], np.flatnonzero(joined["complete"]), joined["sparse"], entered,
        )  # fmt: skip
