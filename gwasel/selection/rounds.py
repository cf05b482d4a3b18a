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
from gwasel.selection.prior import Prior
from gwasel.selection.quadratic import Walker, linear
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

    def informed(
        self, point: Point, expansion: Expansion, lengths: Array, sweeps: Array, wanted: Array,
        mix: Array, rng: Generator, banned: Array | None = None,
    ) -> Round:  # fmt: skip
        """`banned` terms are kept out, which only a search for starting points does."""
        target, focus, rooms = self.target, self.focus, vars(self._thread)
        terms, offsets, families, entries, whole = focus.pool(point.model, rng)
        offsets -= np.log(len(target.codings))
        if banned is not None:
            offsets[np.isin(terms, banned)] = -np.inf
        loaded = target.load(terms, focus.columns)
        quadratic, factors = expansion.over(loaded)
        # The importance of a strong slot comes from models unlike the one expanded about.
        hints = focus.hints[terms]
        hints = np.where(whole, np.maximum(hints, _LEAST_FAMILY_HINT) + _FAMILY_LIFT, hints)
        factors[:, whole | (hints > factors.max(axis=0) + _WEAK_WITHIN)] = -np.inf
        proposals = Proposals(
            self.prior.groups[loaded.variants], offsets, families, entries, hints, factors, focus.neighbours,
            mix, target.largest_size, len(target.scales), *np.empty((4, len(terms))),
        )  # fmt: skip
        fitter, at, trace = self._begin(point, terms, wanted)
        if "linears" not in rooms:
            rooms["linears"] = [linear(target.room_for(len(at.model))) for _ in range(2)]
        first, second = rooms["linears"]
        probit = self.prior.probit(point.coefficients)
        walker = Walker(
            quadratic,
            expansion.unit * expansion.stiffness**0.5,
            first,
            second,
            at.model.copy(),
            np.zeros(len(terms), bool),
            np.zeros((3, len(terms))),
            np.empty_like(probit.coordinates),
            np.empty_like(probit.predictor),
        )
        carrier = self.prior.carrier(len(at.model))
        run_informed(lengths, sweeps, loaded, proposals, walker, probit, carrier, fitter, at, trace, rng)
        return self._end(terms, probit.coordinates, at, trace)

    def single_flip(self, point: Point, wanted: Array, rng: Generator) -> Round:
        target, n_codings = self.target, len(self.target.codings)
        flips = rng.integers(0, target.n_variants * n_codings, len(wanted))
        terms = self.focus.with_others(np.concatenate([point.model, flips]))
        loaded = target.load(terms, self.focus.columns)
        probit = self.prior.probit(point.coefficients)
        fitter, at, trace = self._begin(point, terms, wanted)
        run_single_flip(
            slots_of(flips, terms), loaded, self.prior.groups[loaded.variants], -np.log(n_codings),
            target.largest_size, probit, self.prior.carrier(len(at.model)), np.empty(len(probit.sizes)),
            fitter, at, trace, rng,
        )  # fmt: skip
        return self._end(terms, probit.coordinates, at, trace)
