"""How the informed sampler divides its effort."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from gwasel.core.arrays import Array
from gwasel.selection.expansion import Expansion
from gwasel.selection.focus import Focus
from gwasel.selection.prior import Prior
from gwasel.selection.rounds import Point, Round, Runner
from gwasel.selection.steps import SIZE_MARGIN, SIZE_POWER
from gwasel.selection.target import Target

_RELATIVE_SHARE = 0.6
_STEADINESS, _LEAP_SHARES = (0.18, 0.35), (0.4, 0.06)  # passing members pin the coefficients, and need leaps


@dataclass(frozen=True)
class Pace:
    """How an iteration divides its effort, from costs that depend on the data alone."""

    length: float  # of a full walk, before the allowance for size
    wary: bool  # whether the approximation proved poor
    sweeps: float  # of the coefficients, for each iteration
    mix: Array
    iteration_cost: float
    round_length: int
    leaps: int  # in an iteration that leaps
    leap_share: float = 0.0  # of iterations

    def sweeps_at(self, iterations: Array) -> Array:
        return (np.floor((iterations + 1) * self.sweeps) - np.floor(iterations * self.sweeps)).astype(int)

    def lengths(self, count: int, rng: Generator) -> Array:
        choices = self.length * np.array([1, 1 / 6, 0])
        lengths = choices[np.searchsorted([0.7, 0.85] if self.wary else [0.92, 0.96], rng.random(count))]
        return np.where(rng.random(count) < self.leap_share * (self.leaps > 0), -self.leaps, lengths)


def _move_mix(target: Target, size: float) -> Array:
    """Cumulative chances of a flip, a swap, a split or merge, and a new scale. The rest flip a relative."""
    rare = min(0.04, 1 / (3 * size + 8))  # the last two cost as much as k / 2 others
    scale = 1.5 * rare if len(target.scales) > 1 else 0.0
    relative = _RELATIVE_SHARE * target.prior.carries
    return np.array([0.55, 1 - rare / 2 - scale, 1 - scale, 1]) * (1 - relative)


def _sweeps(prior: Prior, size: float, walk_cost: float) -> float:
    if not prior.n_coefficients:
        return 0.0
    eagerness = 0.2 + 8 / (size + 10)  # the coefficients are what mixes slowest when signals are few
    return min(eagerness * (walk_cost / prior.sweep_cost) ** 0.5, 3.0)


def _leaps(target: Target, focus: Focus, size: float, step_cost: float, walk_cost: float) -> int:
    if not target.prior.n_dense or target.indices is not None:
        return 0
    passes = 12 * (len(focus.hot) + focus.pools.size) + 2.5 * len(target.prior.sizes)
    cost = passes + (6 + size / 3) * step_cost
    return int(np.clip(1.5 * walk_cost / cost, 3, 24))


def _round_length(target: Target, focus: Focus, size: float, iteration_cost: float) -> int:
    """Long enough to repay the loading of a pool, and short enough to keep the pool fresh."""
    if not focus.pools.size:
        return int(np.clip(3e7 / iteration_cost, 16, 512))
    pool_cost = 4e5 + focus.pools.size * (8000 + target.n_samples * (0.6 + 0.05 * size))
    # Cold genes last for several pools. Otherwise a stale pool matters little if the model seldom uses it.
    patience = 2.5 if target.prior.carries else np.clip(1.6 / (focus.cold_share + 0.01), 6, 18)
    return int(np.clip(patience * pool_cost / iteration_cost, 12, 160))


def pace_for(runner: Runner, size: float, expected: float, shortening: int = 1) -> Pace:
    """For models of this size, where the prior expects that size. Costs are rough nanoseconds."""
    target, focus = runner.target, runner.focus
    step_cost = 100 + 10 * size + size**2 / (0.3 if target.indices is not None else 16)
    step_cost += 0.05 * target.n_samples * focus.cold_share * size  # products with cold members
    step_cost += 400 * target.prior.carries
    fit_cost = target.fit_cost(size)
    steps = np.clip(fit_cost / step_cost, 6 * (size + SIZE_MARGIN), 30 * (size + 4)) / shortening
    steps *= 4 if target.prior.carries else 1  # a gene fills and empties a variant at a time
    walk_cost = fit_cost + steps * step_cost
    sweeps = _sweeps(target.prior, size, walk_cost)
    iteration_cost = walk_cost + sweeps * target.prior.sweep_cost
    return Pace(
        length=steps / (min(expected, target.largest_size) + SIZE_MARGIN) ** SIZE_POWER,
        wary=shortening > 1,
        sweeps=sweeps,
        mix=_move_mix(target, size),
        iteration_cost=iteration_cost,
        round_length=_round_length(target, focus, size, iteration_cost),
        leaps=_leaps(target, focus, size, step_cost, walk_cost),
    )


def expected_size(rounds: list[Round]) -> float:
    return float(np.median([-done.heads["empty"].mean() for done in rounds[-4:]]))


def mean_size(rounds: list[Round]) -> float:
    return float(np.median([done.heads["size"].mean() for done in rounds]))


def _steadiness(rounds: list[Round]) -> float:
    """The chance that a member of one of these draws is in another."""
    visits = np.unique(np.concatenate([done.members["term"] for done in rounds]), return_counts=True)[1]
    return float(visits @ visits / (max(visits.sum(), 1) * sum(len(done.heads) for done in rounds)))


def best_pace(
    runner: Runner, expansion: Expansion, recent: list[Round], starts: list[Point], rng: Generator
) -> Pace:
    """Long walks go further, but are refused more often where the approximation is poor."""
    paces = [
        pace_for(runner, mean_size(recent), expected_size(recent), shortening) for shortening in (1, 3, 12)
    ]
    choices = np.array([pace.length for pace in paces])
    lengths, accepted = np.tile(choices, 12), np.zeros(len(choices))
    sweeps = paces[0].sweeps_at(np.arange(len(lengths)))
    wanted = np.zeros(len(lengths), bool)
    for start in starts[:4]:
        done = runner.informed(start, expansion, lengths, sweeps, wanted, paces[0].mix, rng)
        accepted += done.accepted.reshape(-1, len(choices)).sum(axis=0)
    best = paces[int(np.argmax(accepted >= 0.6 * accepted.max()))]
    return replace(best, leap_share=float(np.interp(_steadiness(recent), _STEADINESS, _LEAP_SHARES)))
