"""How the informed sampler divides its effort."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from gwasel.core.arrays import Array
from gwasel.selection.quadratic import Expansion
from gwasel.selection.rounds import Point, Round, Runner
from gwasel.selection.steps import SIZE_MARGIN

_JOINT_SHARE = 0.4


@dataclass(frozen=True)
class Pace:
    """How an iteration divides its effort, from costs that depend on the data alone."""

    length: float  # of a full walk, for each variant that the prior expects
    wary: bool  # whether the approximation proved poor
    sweeps: float  # of the coefficients, for each iteration
    mix: Array
    iteration_cost: float
    round_length: int
    joint_moves: int  # in an iteration that takes them

    def sweeps_at(self, iterations: Array) -> Array:
        return (np.floor((iterations + 1) * self.sweeps) - np.floor(iterations * self.sweeps)).astype(int)

    def lengths(self, count: int, rng: Generator) -> Array:
        choices = self.length * np.array([1, 1 / 6, 0])
        lengths = choices[np.searchsorted([0.7, 0.85] if self.wary else [0.92, 0.96], rng.random(count))]
        return np.where(rng.random(count) < _JOINT_SHARE * (self.joint_moves > 0), -self.joint_moves, lengths)


def pace_for(runner: Runner, size: float, expected: float, shortening: int = 1) -> Pace:
    """For models of this size, where the prior expects that size. Costs are rough nanoseconds."""
    target, focus = runner.target, runner.focus
    step_cost = 100 + 10 * size + size**2 / (0.3 if target.indices is not None else 16)
    step_cost += 0.05 * target.n_samples * focus.cold_share * size
    fit_cost = target.fit_cost(size)
    length = np.clip(fit_cost / step_cost, 6 * (size + SIZE_MARGIN), 30 * (size + 4)) / shortening
    cost = fit_cost + length * step_cost
    rare = min(0.04, 1 / (3 * size + 8))  # such a move costs as much as k / 2 others
    scale = 1.5 * rare * (len(target.scales) > 1)
    mix = np.array([0.55, 1 - rare / 2 - scale, 1 - scale, 1])
    eagerness = 0.15 + 6 / (size + 10)  # the coefficients are what mixes slowest when signals are few
    sweeps = (
        min(eagerness * (cost / target.prior.sweep_cost) ** 0.5, 3.0) if target.prior.n_coefficients else 0.0
    )
    cost_with_sweeps = cost + sweeps * target.prior.sweep_cost
    joint_moves = int(
        min(1.5 * cost / (8 * len(focus.hot) + 1.5 * len(target.prior.sizes) + 6 * step_cost), 100)
    )
    if joint_moves < 6 or not target.prior.n_dense or len(target.codings) > 1 or target.indices is not None:
        joint_moves = 0
    pool_cost = 4e5 + focus.rates[-1] * (8000 + target.n_samples * (0.6 + 0.05 * size))
    between_pools = (
        np.clip(5 * pool_cost / cost_with_sweeps, 12, 96)
        if focus.has_pool
        else np.clip(3e7 / cost_with_sweeps, 16, 512)
    )
    return Pace(
        length / (min(expected, target.largest_size) + SIZE_MARGIN),
        shortening > 1,
        sweeps,
        mix,
        cost_with_sweeps,
        int(between_pools),
        joint_moves,
    )


def expected_size(rounds: list[Round]) -> float:
    return float(np.median([-done.heads["empty"].mean() for done in rounds[-4:]]))


def mean_size(rounds: list[Round]) -> float:
    return float(np.median([done.heads["size"].mean() for done in rounds]))


def best_pace(
    runner: Runner, expansion: Expansion, recent: list[Round], starts: list[Point], rng: Generator
) -> Pace:
    """Long walks go further, but are refused more often where the approximation is poor."""
    paces = [
        pace_for(runner, mean_size(recent), expected_size(recent), shortening) for shortening in (1, 3, 12)
    ]
    choices = np.array([*(pace.length for pace in paces), -paces[0].joint_moves])
    lengths, (accepted, travelled) = np.tile(choices, 16), np.zeros((2, len(choices)))
    sweeps = paces[0].sweeps_at(np.arange(len(lengths)))
    wanted = np.ones(len(lengths), bool)
    for start in starts[:4]:
        done = runner.informed(start, expansion, lengths, sweeps, wanted, paces[0].mix, rng)
        accepted += done.accepted.reshape(-1, len(choices)).sum(axis=0)
        travelled += (
            np.abs(np.diff(done.heads["size"], prepend=len(start.model)))
            .reshape(-1, len(choices))
            .sum(axis=0)
        )
    best = int(np.argmax((accepted[:-1] + 0.1) * choices[:-1] ** 0.3))
    # Joint moves are for changing the size; where the data fix it, they only cost.
    return paces[best] if travelled[-1] > 0.6 * travelled[best] else replace(paces[best], joint_moves=0)
