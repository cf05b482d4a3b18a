"""One round of a chain: load the terms it may use, run a kernel, and hand back the draws."""

from dataclasses import dataclass, field
from threading import local
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from gwasel.core.arrays import Array
from gwasel.selection.evidence import Fitter
from gwasel.selection.expansion import Expansion
from gwasel.selection.focus import Focus, slots_of
from gwasel.selection.moves import Proposals
from gwasel.selection.pools import Pool, with_others
from gwasel.selection.prior import Prior
from gwasel.selection.probit import Probit
from gwasel.selection.quadratic import Quadratic, Walker, linear
from gwasel.selection.steps import HEAD, MEMBER, Position, Trace, run_informed, run_single_flip
from gwasel.selection.target import Target

_WEAK_WITHIN = 1.0
_LEAST_FAMILY_HINT = 0.5
_FAMILY_LIFT = 5.0  # roughly what a member adds to the log prior odds of its gene's other variants


class Point(NamedTuple):
    """A state of a chain."""

    model: Array  # terms
    scale: int
    coefficients: Array


class Round(NamedTuple):
    end: Point
    heads: Array
    members: Array
    coefficients: Array  # [draw, coefficient]
    accepted: Array
    terms: Array  # that were in the model at some time
    entered: Array  # the first such iteration


@dataclass(frozen=True)
class Runner:
    """Runs rounds for any chain, on any thread."""

    target: Target
    prior: Prior
    focus: Focus
    _thread: local = field(default_factory=local)

    def _begin(self, point: Point, terms: Array, wanted: Array) -> tuple[Fitter, Position, Trace]:
        size, count = self.target.largest_size + 2, int(wanted.sum())
        rooms = vars(self._thread)
        rooms["fitter"] = fitter = self.target.fitter(len(terms), size, rooms.get("fitter"))
        model, trial, groups = np.zeros((3, size), np.int64)
        model[: len(point.model)] = slots_of(point.model, terms)
        head = np.array([(len(point.model), point.scale, 0, 0, 0)], HEAD)
        trace = Trace(
            wanted, np.empty(count, HEAD), np.empty(count * size, MEMBER),
            np.empty((count, len(point.coefficients)), np.float32),
            np.zeros(len(wanted), bool), np.full(len(terms), -1),
        )  # fmt: skip
        return fitter, Position(head, model, np.zeros((size, 2)), trial, groups), trace

    def _end(self, terms: Array, coordinates: Array, at: Position, trace: Trace) -> Round:
        model = terms[at.model[: at.head["size"][0]]]
        end = Point(model, int(at.head["scale"][0]), self.prior.coefficients(coordinates))
        members = trace.members[: trace.heads["size"].sum()].copy()
        members["term"] = terms[members["term"]]
        trace.heads["prior"] -= trace.heads["size"] * np.log(len(self.target.codings))
        drawn, seen = self.prior.coefficients(trace.coordinates), trace.entered >= 0
        return Round(end, trace.heads, members, drawn, trace.accepted, terms[seen], trace.entered[seen])

    def _proposals(self, pool: Pool, factors: Array, mix: Array) -> Proposals:
        target, n_codings, hints = self.target, len(self.target.codings), self.focus.hints[pool.terms]
        # The importance of a strong slot comes from models unlike the one expanded about.
        factors[:, pool.whole | (hints > factors.max(axis=0) + _WEAK_WITHIN)] = -np.inf
        hints = np.where(pool.whole, np.maximum(hints, _LEAST_FAMILY_HINT) + _FAMILY_LIFT, hints)
        variants = pool.terms // n_codings
        return Proposals(
            self.prior.groups[variants], pool.offsets - np.log(n_codings), pool.families, pool.entries,
            pool.growth, hints, factors, self.focus.neighbours, *self.prior.narrow.relatives(variants), mix,
            target.largest_size, len(target.scales), *np.empty((4, len(hints))),
        )  # fmt: skip

    def _walker(self, quadratic: Quadratic, unit: float, probit: Probit, size: int) -> Walker:
        rooms, slots = vars(self._thread), len(quadratic.scores)
        if "linear" not in rooms:
            rooms["linear"] = linear(self.target.room_for(size))
        return Walker(
            quadratic, unit * quadratic.stiffness**0.5, rooms["linear"], np.zeros(size, np.int64),
            np.zeros(slots, bool), np.zeros((3, slots)), np.empty_like(probit.coordinates),
            np.empty_like(probit.predictor),
        )  # fmt: skip

    def informed(
        self, point: Point, expansion: Expansion, lengths: Array, sweeps: Array, wanted: Array,
        mix: Array, rng: Generator, banned: Array | None = None,
    ) -> Round:  # fmt: skip
        """`banned` terms are kept out, which only a search for starting points does."""
        pool, probit = self.focus.pools.draw(point.model, rng), self.prior.probit(point.coefficients)
        if banned is not None:
            pool.offsets[np.isin(pool.terms, banned)] = -np.inf
        loaded = self.target.load(pool.terms, self.focus.columns)
        quadratic, factors = expansion.over(loaded)
        proposals = self._proposals(pool, factors, mix)
        fitter, at, trace = self._begin(point, pool.terms, wanted)
        walker = self._walker(quadratic, expansion.unit, probit, len(at.model))
        carrier = self.prior.carrier(len(at.model), probit)
        run_informed(lengths, sweeps, loaded, proposals, walker, probit, carrier, fitter, at, trace, rng)
        return self._end(pool.terms, probit.coordinates, at, trace)

    def single_flip(self, point: Point, wanted: Array, rng: Generator) -> Round:
        target, n_codings = self.target, len(self.target.codings)
        flips = rng.integers(0, target.n_variants * n_codings, len(wanted))
        terms = with_others(self.focus.hot, np.concatenate([point.model, flips]))
        loaded = target.load(terms, self.focus.columns)
        probit = self.prior.probit(point.coefficients)
        fitter, at, trace = self._begin(point, terms, wanted)
        run_single_flip(
            slots_of(flips, terms), loaded, self.prior.groups[loaded.variants], -np.log(n_codings),
            target.largest_size, probit, self.prior.carrier(len(at.model), probit),
            np.empty(len(probit.sizes)), fitter, at, trace, rng,
        )  # fmt: skip
        return self._end(terms, probit.coordinates, at, trace)
