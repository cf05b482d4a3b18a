"""Markov chains as a Job: each strand is a chain, and reviews decide when to stop."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from threading import Lock
from typing import Any, Protocol

import numpy as np
from numpy.random import Generator

from gwasel.core.arrays import Array
from gwasel.core.job import Shelve, State
from gwasel.core.pieces import extended
from gwasel.selection.model.study import Point, Study
from gwasel.selection.sampling.diagnostics import Convergence, judge
from gwasel.selection.sampling.draws import HEAD, MEMBER, Draws, ModelList
from gwasel.selection.sampling.trace import Round

_SECONDS_AT_A_TIME = 0.4
_WORTH_A_THREAD = 50_000  # nanoseconds. A shorter iteration is mostly Python, whose lock threads fight for
_SPARSE_VALUES = 1 << 21
_EFFORTS, _AIM, _GROWTH_IN_BLOCKS = (0.3, 64.0), 1.4, 1.3
_SETTLED = 0.7  # a block whose squared error is below this share of what is allowed may slow down
_HOPELESS_CROWDING = 0.25
_RECORDS = ("heads", "members", "empties", "dense", "sparse")
_SHELVED = ("heads", "members")  # which grow with the number of blocks
# A review needs no more of those than this.
_JUDGED = {"heads": np.dtype([("size", "i2")]), "members": np.dtype([("term", "i4")])}


class Rounds(Protocol):
    """A sampler."""

    @property
    def round_length(self) -> int: ...

    @property
    def iteration_cost(self) -> float:
        """Roughly the nanoseconds that an iteration takes."""

    def run(self, point: Point, iterations: range, stride: int, rng: Generator) -> Round: ...

    def paced(self, efforts: Array) -> Rounds:
        """With each block's steps multiplied."""


@dataclass(frozen=True)
class Schedule:
    seed: int
    tolerance: float
    first: int  # iterations after burn-in before the first review
    iterations: int | None  # exactly this many, or else until converged
    max_iterations: int
    burn_in: int | None  # a tenth of the run if not given
    most_draws: int  # kept for each chain


def _stride(iterations: int, most: int) -> int:
    """The least power of two that thins this many iterations to `most`."""
    return 1 << max(-(-iterations // most) - 1, 0).bit_length()


def _fields(records: Array, kind: np.dtype[Any]) -> Array:
    return records[list(kind.names or ())]


def stored(point: Point) -> State:
    terms, scales = zip(*point.models, strict=True)
    return {"model": np.concatenate(terms), "scales": np.array(scales), "coefficients": point.coefficients}


def restored(study: Study, state: State) -> Point:
    return Point(study.split(state["model"], state["scales"]), state["coefficients"])


def upgraded(state: State) -> State:
    """A chain of format 1 had one block, and kept its `empties` among its heads."""
    if "scales" in state:
        return state
    old = state["heads"]
    heads = np.empty((len(state["heads"]), 1), HEAD)
    for name in ("size", "scale", "evidence"):
        heads[name] = old[name][:, None]
    rest = {name: value for name, value in state.items() if name != "scale"}
    return rest | {"heads": heads, "empties": old["empty"].copy(), "scales": np.array([state["scale"]])}


class Chains:
    """A round's random numbers depend on the seed, the chain and the iteration, and nothing else."""

    def __init__(
        self,
        study: Study,
        schedule: Schedule,
        starts: list[Point],
        sampler: Callable[[], Rounds],
        shelve: Shelve,
    ) -> None:
        """The sampler is made when first needed: a merge, or the client of a cluster, never needs it."""
        self._study = study
        self._schedule = schedule
        self._starts = starts
        self._make_sampler = sampler
        n_sparse = study.prior.n_coefficients - study.prior.n_dense
        self._most_sparse = min(max(_SPARSE_VALUES // max(n_sparse, 1), 64), schedule.most_draws)
        self._making, self._turn = Lock(), Lock()
        self._shelve = shelve

    @cached_property
    def _sampler(self) -> Rounds:
        return self._make_sampler()

    def plan(self) -> list[State]:
        schedule, prior = self._schedule, self._study.prior
        goal = schedule.iterations or min(schedule.first + (schedule.burn_in or 0), schedule.max_iterations)
        blank = {
            "heads": np.empty((0, len(self._study.blocks)), HEAD),
            "members": np.empty(0, MEMBER),
            "empties": np.empty(0),
            "dense": np.empty((0, prior.n_dense), np.float32),
            "sparse": np.empty((0, prior.n_coefficients - prior.n_dense), np.float32),
            "entered": np.full(self._study.n_variants, -1, np.int32),
        }
        return [
            {"strand": chain, "done": 0, "goal": goal, **stored(start), **blank}
            for chain, start in enumerate(self._starts)
        ]

    def _strides(self, goal: int) -> tuple[int, int]:
        """Iterations between draws, and between draws that keep their sparse coefficients."""
        return _stride(goal, self._schedule.most_draws), _stride(goal, self._most_sparse)

    def advance(self, state: State) -> State:
        with self._making:
            sampler = self._sampler.paced(state["efforts"]) if "efforts" in state else self._sampler
        with self._turn if sampler.iteration_cost < _WORTH_A_THREAD else nullcontext():
            return self._advance(state, sampler)

    def _advance(self, state: State, sampler: Rounds) -> State:
        study = self._study
        done = int(state["done"])
        goal = int(state["goal"])
        entered = state["entered"].copy()
        point = restored(study, state)
        stride, sparse_stride = self._strides(goal)
        records = [[state[name] for name in _RECORDS]]
        deadline = time.monotonic() + _SECONDS_AT_A_TIME
        while len(records) == 1 or (done < goal and time.monotonic() < deadline):
            iterations = range(done, min(done + sampler.round_length, goal))
            rng = np.random.default_rng([self._schedule.seed, 3, int(state["strand"]), done])
            result = sampler.run(point, iterations, stride, rng)
            complete = np.arange(done + -done % stride, iterations.stop, stride) % sparse_stride == 0
            dense, lifts = np.split(result.coefficients, [study.prior.n_dense], axis=1)
            records.append([result.heads, result.members, result.empties, dense.copy(), lifts[complete]])
            terms, firsts = result.entries
            np.minimum.at(
                entered.view(np.uint32), study.terms.variants(terms), (firsts + 1).astype(np.uint32)
            )
            point, done = result.end, iterations.stop
        joined = {
            name: np.concatenate(parts)
            if name not in _SHELVED
            else extended(parts[0], parts[1:], self._shelve)
            for name, *parts in zip(_RECORDS, *records, strict=True)
        }
        return state | joined | stored(point) | {"done": done, "entered": entered}

    def review(self, states: list[State]) -> list[State]:
        schedule, goal = self._schedule, int(states[0]["goal"])
        if schedule.iterations or goal >= schedule.max_iterations:
            return states
        verdict = judge(self._draws(states, _JUDGED), self._study, schedule.tolerance)
        if verdict.shortfall < 1 or verdict.crowded_share > _HOPELESS_CROWDING:
            return states
        # Early estimates of the shortfall are noisy, so approach the goal in steps.
        growth = float(np.clip(0.8 * verdict.shortfall, 1.12, 2.5))
        longer = min(int(goal * growth) + 1, schedule.max_iterations)
        efforts = {}
        if len(self._study.blocks) > 1:
            efforts["efforts"] = self._efforts(states[0].get("efforts", 1.0), verdict, goal)
            longer = min(longer, max(int(_GROWTH_IN_BLOCKS * goal) + 1, self._independent_length))
        return [self._prolong(state, longer) | efforts for state in states]

    @property
    def _independent_length(self) -> int:
        """The iterations that would do for a PIP of a half, if each were an independent draw."""
        return int(0.25 / self._schedule.tolerance**2 / len(self._starts))

    def _efforts(self, earlier: Array, verdict: Convergence, goal: int) -> Array:
        """Blocks that mix slowly get more of each iteration, so that the rest need not wait for them."""
        shortfalls, aim = (verdict.block_errors / verdict.tolerance) ** 2, _AIM * self._independent_length
        aims = np.where(shortfalls > _SETTLED, aim, max(aim, goal))
        return np.clip(earlier * np.clip(goal * shortfalls / aims, 0.25, 4), *_EFFORTS)

    def _prolong(self, state: State, goal: int) -> State:
        before, after = self._strides(int(state["goal"])), self._strides(goal)
        if before == after:
            return state | {"goal": goal}
        state = state | {name: np.asarray(state[name]) for name in _SHELVED}
        kept = np.arange(0, len(state["heads"]), after[0] // before[0])
        return state | {
            "goal": goal,
            **{name: state[name][kept] for name in ("heads", "empties", "dense")},
            "members": ModelList(state["heads"]["size"].sum(axis=1), state["members"]).take(kept).members,
            "sparse": state["sparse"][:: after[1] // before[1]],
        }

    def combine(self, states: list[State]) -> Draws:
        return self._draws(states, {"heads": HEAD, "members": MEMBER})

    def _draws(self, states: list[State], kinds: dict[str, np.dtype[Any]]) -> Draws:
        goal = int(states[0]["goal"])
        burn_in = goal // 10 if self._schedule.burn_in is None else self._schedule.burn_in
        stride, sparse_stride = self._strides(goal)
        ratio = sparse_stride // stride
        n_draws = len(states[0]["empties"])
        first_sparse = min(-(-burn_in // sparse_stride), len(states[0]["sparse"]) - 1)
        first = min(-(-burn_in // stride), first_sparse * ratio)
        empties, dense = (
            np.concatenate([state[name][first:] for state in states]) for name in ("empties", "dense")
        )
        heads = np.concatenate(
            [
                _fields(np.asarray(state["heads"])[first:], kinds["heads"]).astype(kinds["heads"])
                for state in states
            ]
        )
        members = np.empty(heads["size"].sum(dtype=np.int64), kinds["members"])
        done = 0
        for state, sizes in zip(states, np.split(heads["size"], len(states)), strict=True):
            own = np.asarray(state["members"])
            count = int(sizes.sum(dtype=np.int64))
            members[done : done + count] = _fields(own[len(own) - count :], members.dtype)
            done += count
        complete = np.arange(first_sparse * ratio, n_draws, ratio) - first
        entered = np.min([state["entered"].astype(np.uint32) for state in states], axis=0).view(np.int32)
        return Draws(
            len(states), goal, burn_in, heads, ModelList(heads["size"].sum(axis=1), members), empties, dense,
            (complete + (n_draws - first) * np.arange(len(states))[:, None]).ravel(),
            np.concatenate([state["sparse"][first_sparse:] for state in states]), entered,
        )  # fmt: skip
