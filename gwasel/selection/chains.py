"""Markov chains as a Job: each strand is a chain, and reviews decide when to stop."""

import time
from dataclasses import dataclass

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.job import State
from gwasel.selection.diagnostics import judge
from gwasel.selection.draws import Draws, ModelList
from gwasel.selection.rounds import Point, Round
from gwasel.selection.steps import HEAD, MEMBER
from gwasel.selection.warmup import Tuning

_SECONDS_AT_A_TIME = 0.4
_SPARSE_VALUES = 1 << 21
_HOPELESS_CROWDING = 0.25


@dataclass(frozen=True)
class Schedule:
    sampler: str
    seed: int
    tolerance: float
    iterations: int | None  # exactly this many, or else until converged
    max_iterations: int
    burn_in: int | None  # a tenth of the run if not given
    most_draws: int  # kept for each chain


def _stride(iterations: int, most: int) -> int:
    """The least power of two that thins this many iterations to `most`."""
    return 1 << max(-(-iterations // most) - 1, 0).bit_length()


class Chains:
    """A round's random numbers depend on the seed, the chain and the iteration, and nothing else."""

    def __init__(self, tuning: Tuning, schedule: Schedule) -> None:
        self._tuning, self._schedule, self._runner = tuning, schedule, tuning.runner
        self._target, self._prior = tuning.runner.target, tuning.runner.prior
        n_sparse = self._prior.n_coefficients - self._prior.n_dense
        self._most_sparse = min(max(_SPARSE_VALUES // max(n_sparse, 1), 64), schedule.most_draws)
        self._round = tuning.pace.round_length
        if schedule.sampler == "single-flip":
            at_most = 256 if tuning.runner.focus.pools.size else 4096
            self._round = int(np.clip(5e7 / self._target.fit_cost(8), 64, at_most))

    def plan(self) -> list[State]:
        schedule, prior = self._schedule, self._prior
        first = 600 if schedule.sampler == "informed" else 200 * self._target.n_variants
        goal = schedule.iterations or min(first + (schedule.burn_in or 0), schedule.max_iterations)
        states = []
        for chain, start in enumerate(self._tuning.starts):
            if schedule.sampler == "single-flip":  # as in the paper, it gets no help in finding signals
                rng = np.random.default_rng([schedule.seed, 2, chain])
                variants = rng.choice(self._target.n_variants, min(chain, self._target.largest_size), False)
                start = Point(variants * len(self._target.codings), start.scale, 0 * start.coefficients)
            states.append({
                "strand": chain, "done": 0, "goal": goal, **start._asdict(),
                "heads": np.empty(0, HEAD), "members": np.empty(0, MEMBER),
                "dense": np.empty((0, prior.n_dense), np.float32),
                "sparse": np.empty((0, prior.n_coefficients - prior.n_dense), np.float32),
                "entered": np.full(self._target.n_variants, -1, np.int32),
            })  # fmt: skip
        return states

    def _strides(self, goal: int) -> tuple[int, int]:
        """Iterations between draws, and between draws that keep their sparse coefficients."""
        return _stride(goal, self._schedule.most_draws), _stride(goal, self._most_sparse)

    def _run(self, point: Point, chain: int, iterations: Array, stride: int) -> Round:
        rng = np.random.default_rng([self._schedule.seed, 3, chain, int(iterations[0])])
        wanted, pace = iterations % stride == 0, self._tuning.pace
        if self._schedule.sampler == "single-flip":
            return self._runner.single_flip(point, wanted, rng)
        lengths, sweeps = pace.lengths(len(iterations), rng), pace.sweeps_at(iterations)
        return self._runner.informed(point, self._tuning.expansion, lengths, sweeps, wanted, pace.mix, rng)

    def advance(self, state: State) -> State:
        done, goal, n_dense = int(state["done"]), int(state["goal"]), self._prior.n_dense
        point = Point(state["model"], int(state["scale"]), state["coefficients"])
        entered = state["entered"].copy()
        parts = {name: [state[name]] for name in ("heads", "members", "dense", "sparse")}
        (stride, sparse_stride) = self._strides(goal)
        deadline = time.monotonic() + _SECONDS_AT_A_TIME
        while True:
            iterations = np.arange(done, min(done + self._round, goal))
            result = self._run(point, int(state["strand"]), iterations, stride)
            complete = iterations[iterations % stride == 0] % sparse_stride == 0
            parts["heads"].append(result.heads)
            parts["members"].append(result.members)
            parts["dense"].append(result.coefficients[:, :n_dense].copy())
            parts["sparse"].append(result.coefficients[complete, n_dense:])
            latest_first = np.argsort(-result.entered)
            variants = result.terms[latest_first] // len(self._target.codings)
            new = entered[variants] < 0
            entered[variants[new]] = done + 1 + result.entered[latest_first][new]
            point, done = result.end, done + len(iterations)
            if done == goal or time.monotonic() > deadline:
                break
        joined = {name: np.concatenate(arrays) for name, arrays in parts.items()}
        return state | joined | point._asdict() | {"done": done, "entered": entered}

    def review(self, states: list[State]) -> list[State]:
        schedule, goal = self._schedule, int(states[0]["goal"])
        if schedule.iterations or goal >= schedule.max_iterations:
            return states
        verdict = judge(self.combine(states), self._target, schedule.tolerance)
        if verdict.shortfall < 1 or verdict.crowded_share > _HOPELESS_CROWDING:
            return states
        # Early estimates of the shortfall are noisy, so approach the goal in steps.
        growth = float(np.clip(0.8 * verdict.shortfall, 1.12, 2.5))
        longer = min(int(goal * growth), schedule.max_iterations)
        return [self._prolong(state, longer) for state in states]

    def _prolong(self, state: State, goal: int) -> State:
        before, after = self._strides(int(state["goal"])), self._strides(goal)
        kept = np.arange(0, len(state["heads"]), after[0] // before[0])
        return state | {
            "goal": goal,
            "heads": state["heads"][kept],
            "members": ModelList(state["heads"]["size"], state["members"]).take(kept).members,
            "dense": state["dense"][kept],
            "sparse": state["sparse"][:: after[1] // before[1]],
        }

    def combine(self, states: list[State]) -> Draws:
        goal = int(states[0]["goal"])
        burn_in = goal // 10 if self._schedule.burn_in is None else self._schedule.burn_in
        stride, sparse_stride = self._strides(goal)
        ratio, n_draws = sparse_stride // stride, len(states[0]["heads"])
        first_sparse = min(-(-burn_in // sparse_stride), len(states[0]["sparse"]) - 1)
        first = min(-(-burn_in // stride), first_sparse * ratio)
        heads = np.concatenate([state["heads"][first:] for state in states])
        members = np.concatenate([s["members"][s["heads"]["size"][:first].sum() :] for s in states])
        complete = np.arange(first_sparse * ratio, n_draws, ratio) - first
        entered = np.min([state["entered"].astype(np.uint32) for state in states], axis=0).view(np.int32)
        return Draws(
            len(states), goal, burn_in, heads, ModelList(heads["size"], members),
            np.concatenate([state["dense"][first:] for state in states]),
            (complete + (n_draws - first) * np.arange(len(states))[:, None]).ravel(),
            np.concatenate([state["sparse"][first_sparse:] for state in states]), entered,
        )  # fmt: skip
