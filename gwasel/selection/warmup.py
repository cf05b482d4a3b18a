"""The seeded warm-up that all chains share. Everything adaptive happens here, and then stops."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from gwasel.core.arrays import Array
from gwasel.core.job import Workers
from gwasel.selection.calibration import calibrate
from gwasel.selection.expansion import Expansion
from gwasel.selection.focus import Focus, focus_on, hot_capacity
from gwasel.selection.importance import importance_of_terms
from gwasel.selection.pace import Pace, best_pace, expected_size, mean_size, pace_for
from gwasel.selection.rounds import Point, Round, Runner
from gwasel.selection.target import Target

_MOST_PASSES = 7
_PILOT_ROUND = 16
_STRONG_Z = 4.0


class Outline(NamedTuple):
    """What the estimators need of a Tuning, without its bulk."""

    target: Target
    importance: Array
    hot: Array  # variants
    leads: Array  # of each one's cluster
    iteration_cost: float


@dataclass(frozen=True)
class Tuning:
    runner: Runner
    expansion: Expansion
    pace: Pace
    starts: list[Point]

    def outline(self) -> Outline:
        target, focus = self.runner.target, self.runner.focus
        return Outline(
            target, focus.importance, *focus.clusters(len(target.codings)), self.pace.iteration_cost
        )


def _empty(target: Target, scale: int) -> Point:
    return Point(np.empty(0, np.int64), scale, np.zeros(target.prior.n_coefficients))


def _prior_odds(target: Target, coefficients: Array, lifted: bool = True) -> Array:
    n_codings = len(target.codings)
    return np.repeat(target.prior.typical_log_odds(coefficients, lifted), n_codings) - np.log(n_codings)


def _expand(runner: Runner, points: list[Point]) -> Expansion:
    """About the mean of these states' fits."""
    fits = [runner.target.fit(point.model, point.scale) for point in points]
    predictor = np.mean([fit.predictor for fit in fits], axis=0)
    return Expansion(runner.target, runner.focus.columns, predictor, float(np.mean([f.unit for f in fits])))


def _explore(
    runner: Runner, point: Point, rounds: int, rng: Generator, banned: Array | None = None
) -> list[Round]:
    """Rounds that expand afresh wherever the last expansion has become poor, and so can travel far."""
    done: list[Round] = []
    for number in range(rounds):
        if number < 2 or done[-1].accepted[::2].mean() < 0.6:
            expansion = _expand(runner, [point])
        pace = pace_for(runner, len(point.model), expected_size(done) if done else len(point.model))
        lengths = np.resize(pace.length * np.array([1, 1 / 64, 1, 1 / 16, 1, 1 / 4, 1, 0]), _PILOT_ROUND)
        sweeps = pace.sweeps_at(np.arange(_PILOT_ROUND)) + (np.arange(_PILOT_ROUND) % 8 == 0)
        wanted = np.ones(_PILOT_ROUND, bool)
        done.append(runner.informed(point, expansion, lengths, sweeps, wanted, pace.mix, rng, banned))
        point = done[-1].end
    return done


def _visit_shares(rounds: list[Round], n_terms: int) -> Array:
    visits = np.bincount(np.concatenate([r.members["term"] for r in rounds]), minlength=n_terms)
    # One excursion says little, and a pilot has many.
    return np.maximum(visits - _PILOT_ROUND / 2, 0) / sum(len(r.heads) for r in rounds)


def _strong_and_proxies(target: Target, focus: Focus, rounds: list[Round]) -> Array:
    last = rounds[-1]
    members = last.members[len(last.members) - len(last.end.model) :]
    strong = members["term"][members["beta"] ** 2 > _STRONG_Z**2 * members["variance"]]
    proxies = (focus.neighbours.r2[np.isin(focus.hot, strong)] > 0.8).any(axis=0)
    return target.terms_of(np.union1d(strong, focus.hot[proxies]) // len(target.codings))


def _disperse(
    runner: Runner, pilot: list[Round], chains: int, seed: int, workers: Workers
) -> list[list[Round]]:
    """Searches from unlike places: with the leaders banned, from nothing, and from an overfull model."""
    target, focus, found = runner.target, runner.focus, pilot[-1].end

    def search(chain: int) -> list[Round]:
        rng = np.random.default_rng([seed, 1, chain])
        scale = int(rng.integers(len(target.scales)))
        point = Point(found.model[:0], scale, found.coefficients * (chain % 4 != 2))
        if chain % 4 == 0:
            point = found
        elif chain % 4 == 1:
            point = _explore(runner, point, 5, rng, _strong_and_proxies(target, focus, pilot))[-1].end
        elif chain % 4 == 3:
            size = min(len(found.model) + 8, target.largest_size)
            variants = rng.permutation(focus.hot[:: len(target.codings)])[:size]
            point = point._replace(model=variants + rng.integers(len(target.codings), size=len(variants)))
        return _explore(runner, point, len(pilot) * 3 // 4, rng)

    return list(workers.map(search, range(chains), "Finding starting points"))


def _is_settled(focus: Focus, pilot: list[Round], fresh: Array, earlier_size: float) -> bool:
    """Whether the pilot stayed where it was expected to, and the sweep after it found nothing new."""
    visited = np.concatenate([done.members["term"] for done in pilot])
    cold, size = np.isin(visited, focus.hot, invert=True).sum(), mean_size(pilot)
    surprises = np.setdiff1d(np.flatnonzero(fresh > 0.7), [*focus.hot, *pilot[-1].end.model])
    expected = cold / (len(pilot) * _PILOT_ROUND) < 1.5 * focus.cold_share * focus.importance.sum() + 10
    return bool(expected and not len(surprises) and size < 1.2 * earlier_size + 15)


def untuned(target: Target, chains: int) -> Tuning:
    """For single flips whose visits are merely counted or renormalised: nothing tuned would be used."""
    prior = target.prior
    start = _empty(target, len(target.scales) // 2)
    log_odds = _prior_odds(target, start.coefficients)
    focus = focus_on(target, np.exp(log_odds), log_odds, start.model, np.zeros(len(log_odds)))
    runner = Runner(target, prior.oriented(np.ones(target.n_variants)), focus)
    return Tuning(runner, _expand(runner, [start]), pace_for(runner, 1, 1), [start] * chains)


def warm_up(target: Target, chains: int, seed: int, workers: Workers) -> Tuning:
    """Alternate sweeps of all variants with pilot runs, until a sweep turns up nothing new."""
    rng = np.random.default_rng([seed, 0])
    prior = target.prior
    n_codings = len(target.codings)

    outliers = np.repeat(prior.extremes(), n_codings) / n_codings

    def refocused() -> Runner:
        turned = prior.oriented(importance.reshape(-1, n_codings).sum(axis=1))
        log_odds = _prior_odds(target, typical, lifted=False)
        return Runner(target, turned, focus_on(target, importance, log_odds, favoured, outliers))

    empties = [_empty(target, scale) for scale in range(len(target.scales))]
    point, typical = empties[len(empties) // 2], empties[0].coefficients
    importance = importance_of_terms(target, empties, _prior_odds(target, typical), workers)
    # Marginal signals stay hot: those that the pilot explains away may form another mode.
    marginal = importance.reshape(-1, n_codings).max(axis=1)
    favoured = np.argsort(-marginal, kind="stable")[: min((marginal > 0.1).sum(), hot_capacity(target) // 6)]
    pilot = _explore(runner := refocused(), point, 10, rng)[3:]
    earlier_size = float(pilot[0].heads["size"].mean())
    for number in range(1, _MOST_PASSES):
        typical = np.concatenate([done.coefficients for done in pilot]).mean(axis=0)
        spread = pilot[:: -max(len(pilot) // 7, 1)][::-1]
        fresh = importance_of_terms(
            target, [done.end for done in spread], _prior_odds(target, typical), workers
        )
        settled = _is_settled(runner.focus, pilot, fresh, earlier_size)
        earlier_size = mean_size(pilot)
        fresh = np.maximum(fresh, _visit_shares(pilot, len(fresh)))
        importance = fresh if number == 1 else (importance + fresh) / 2
        del runner  # its columns go before their successors come
        runner = refocused()
        pilot = _explore(runner, pilot[-1].end, 4 + 6 * number, rng)[3:]
        if settled:
            break

    searches = _disperse(runner, pilot, chains, seed, workers)
    recent = pilot + [done for search in searches for done in search[-2:]]
    importance = np.maximum(importance, _visit_shares(recent, len(importance)))
    starts = [search[-1].end for search in searches]
    favoured = np.union1d(favoured, np.concatenate([start.model for start in starts]) // n_codings)
    del runner
    runner = refocused()
    expansion = _expand(runner, [done.end for done in recent[:24]])
    calibrate(runner, expansion, recent)
    return Tuning(runner, expansion, best_pace(runner, expansion, recent, starts, rng), starts)
