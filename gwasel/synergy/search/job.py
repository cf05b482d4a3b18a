"""The exhaustive search, as a Job: screen every unit, and score its candidates exactly."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from threading import local
from typing import Any, NamedTuple

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.job import OUTPUT, Shelve, State
from gwasel.synergy.exact.chisquare import critical_line, excess_deviances
from gwasel.synergy.exact.statistics import deviance_test, score_test
from gwasel.synergy.measures import MeasureRoom
from gwasel.synergy.planes import Factors, Stripe, make_stripe
from gwasel.synergy.ranking import RUN_LENGTH, Cutoff, as_score, best_first, record_type
from gwasel.synergy.search.outcome import Layers, Outcome
from gwasel.synergy.search.rosters import Tile, make_tile
from gwasel.synergy.search.screen import DEVIANCE, SCORE, Room, Rules, make_room, screen
from gwasel.synergy.search.tiling import Tiling

_PERMUTATIONS_AT_ONCE = 24
TEST_DECIMALS, MEASURE_DECIMALS = 8, 12


@dataclass(frozen=True)
class Goal:
    """Which sets to keep: the best `keep`, of those that score at least `floor`."""

    keep: int | None
    floor: float = -np.inf
    permutations: int = 0
    seed: int = 0


class Shortlist(NamedTuple):
    runs: list[Any]  # sorted runs, which together hold the best sets and perhaps more
    n_sets: int  # that passed the pair filters
    permuted_best: Array


class Search:
    """Each task is a range of units."""

    def __init__(
        self, factors: Factors, arrangement: Array, tiling: Tiling, outcome: Outcome, rules: Rules,
        goal: Goal, n_tasks: int, shelve: Shelve,
    ) -> None:  # fmt: skip
        self._factors = factors.take(arrangement)
        self._arrangement = arrangement
        self._rules = rules._replace(places=rules.places[arrangement])
        self._tiling = tiling
        self._goal = goal
        self._n_tasks = n_tasks
        self._shelve = shelve
        self._shape = factors.shape(tiling.order)
        self._excess = excess_deviances(0 if outcome.gaussian else self._shape.order, outcome.values)
        self._outcome = outcome
        numbers = range(goal.permutations)
        with_counts = rules.ranking == SCORE and rules.max_r2 < 1
        self._batches = [
            outcome.layers(numbers[start : start + _PERMUTATIONS_AT_ONCE], goal.seed, with_counts)
            for start in numbers[::_PERMUTATIONS_AT_ONCE] or [0]
        ]
        # A task may use the others' cutoff: that drops sets sooner, but never one of the best.
        self._cutoff = Cutoff(goal.keep, goal.floor)
        self._permuted_best = np.full(goal.permutations, -np.inf)
        self._threshold = lru_cache(2 * goal.permutations + 2)(self._threshold_for)
        self._thread = local()

    def plan(self) -> list[State]:
        count = min(self._n_tasks, self._tiling.n_units)
        edges = [self._tiling.n_units * task // count for task in range(count + 1)]
        none = np.empty(0, record_type(self._tiling.order))
        start = {"done": 0, "tried": 0, "records": none, "permuted_best": self._permuted_best}
        return [
            start | {"strand": task, "first": first, "goal": stop - first}
            for task, (first, stop) in enumerate(pairwise(edges))
        ]

    def advance(self, state: State) -> State:
        task = int(state["strand"])
        records = state["records"]
        tried = int(state["tried"])
        number, prefixes = self._tiling.unit(int(state["first"]) + int(state["done"]))
        stripe = self._stripe(number)
        tile = self._tile(prefixes)
        # What a task ends with stays in memory, so its last unit spills more eagerly.
        most_held = RUN_LENGTH // (16 if state["done"] + 1 == state["goal"] else 1)
        state, best = dict(state), np.maximum(state["permuted_best"], self._permuted_best)
        for batch in range(len(self._batches)):
            for layers, found, count in self._candidates(tile, stripe, batch, best):
                permuted = batch * _PERMUTATIONS_AT_ONCE + layers[layers > 0] - 1
                np.maximum.at(best, permuted, found["score"][layers > 0])
                if batch == 0:
                    tried += count
                    records = self._cutoff.trim(task, np.concatenate([records, found[layers == 0]]))
                if self._goal.keep is None and len(records) >= most_held:
                    name = f"{OUTPUT}{state['done']}_{len(state)}"
                    state[name] = self._shelve(best_first(records))
                    records = records[:0]
        self._permuted_best = best
        return state | {"done": state["done"] + 1, "tried": tried, "records": records, "permuted_best": best}

    def review(self, states: list[State]) -> list[State]:
        return states

    def combine(self, states: list[State]) -> Shortlist:
        runs = [best_first(state["records"]) for state in states]
        runs += [run for state in states for name, run in state.items() if name.startswith(OUTPUT)]
        best = np.max([state["permuted_best"] for state in states], axis=0)
        return Shortlist(runs, sum(int(state["tried"]) for state in states), best)

    def _stripe(self, number: int) -> Stripe:
        held = vars(self._thread)
        start, stop = self._tiling.stripes[number]
        if "stripe" not in held or held["stripe"].start != start:
            held.pop("stripe", None)  # freed before its successor is made
            held["stripe"] = make_stripe(self._factors, start, stop)
        return held["stripe"]

    def _tile(self, prefixes: Array) -> Tile:
        """The prefixes that pass the pair filters by themselves, with their genotypes."""
        gaps = np.diff(np.sort(self._rules.places[prefixes], axis=1), axis=1)
        prefixes = prefixes[(gaps >= self._rules.min_distance).all(axis=1)]
        levels, rows = self._factors.of_sets(prefixes)
        return make_tile(prefixes, rows, levels, self._shape.n_levels)

    def _threshold_for(self, score: float) -> tuple[float, float, float]:
        if self._rules.ranking >= 0 or np.isinf(score):
            return score - 10.0**-MEASURE_DECIMALS, 0.0, score
        return critical_line(score, self._shape.df)

    def _room(self, layers: Layers) -> tuple[Room, MeasureRoom | None]:
        rooms = vars(self._thread)
        if (key := str(len(layers.kinds))) not in rooms:
            rooms[key] = make_room(
                self._shape, self._outcome, layers, self._rules, self._tiling.stripe_size, self._excess
            )
        return rooms[key]

    def _candidates(
        self, tile: Tile, stripe: Stripe, batch: int, permuted_best: Array
    ) -> Iterator[tuple[Array, Array, int]]:
        """Layers, records and the number of sets tried, for piece after piece of a tile.

        Each piece is screened with the thresholds that its predecessors led to. Pieces shrink
        while too many sets pass, and grow back when few do.
        """
        layers = self._batches[batch]
        (room, measures), first = self._room(layers), batch * _PERMUTATIONS_AT_ONCE
        stop = size = len(tile.prefixes)
        while stop > 0:
            scores = [np.inf if batch else self._cutoff.value]
            scores += permuted_best[first : first + _PERMUTATIONS_AT_ONCE].tolist()
            thresholds = np.array([self._threshold(score) for score in scores])
            piece = slice(max(stop - size, 0), stop)
            part = tile.part(piece)
            count, tried = screen(part, stripe, layers, thresholds, self._shape, self._rules, room, measures)
            if count < 0:
                size = max(len(part.prefixes) // 8, 1)
                continue
            stop = piece.start
            size = size * 2 if count < len(room.out.labels) // 16 else size
            layer, prefix, last = room.out.labels[:count].T
            records = np.empty(count, record_type(self._tiling.order))
            members = self._arrangement[np.column_stack([part.prefixes[prefix], last])]
            records["members"] = np.sort(members, axis=1)
            records["score"] = self._score(room, np.array(scores)[layer])
            yield layer, records, tried

    def _score(self, room: Room, floors: Array) -> Array:
        count = len(floors)
        if self._rules.ranking >= 0:
            return as_score(room.out.values[:count], MEASURE_DECIMALS)
        tables = room.out.tables[:count]
        if self._rules.ranking == DEVIANCE:
            return as_score(deviance_test(tables, self._shape, self._excess, floors)["score"], TEST_DECIMALS)
        return as_score(score_test(tables, self._shape, self._outcome.cushion)["score"], TEST_DECIMALS)
