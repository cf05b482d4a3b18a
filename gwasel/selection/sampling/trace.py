"""What a round of any sampler leaves behind."""

from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array
from gwasel.selection.model.probit import Probit
from gwasel.selection.model.study import Point
from gwasel.selection.model.terms import Model
from gwasel.selection.sampling.draws import HEAD, MEMBER


class Visit(NamedTuple):
    """One block's model, fitted."""

    terms: Array
    scale: int
    evidence: float
    effects: Array  # [member, mode or variance]


class Round(NamedTuple):
    end: Point
    heads: Array  # [draw, block]
    members: Array  # of the draws, back to back
    coefficients: Array  # [draw, coefficient]
    empties: Array
    entries: tuple[Array, Array]  # every term that was in a model, and the first such iteration


class Trace:
    """Keeps the draws of the iterations that are multiples of `stride`."""

    def __init__(self, iterations: range, stride: int) -> None:
        self._iterations, self._stride = iterations, stride
        self._visits: list[list[Visit]] = []
        self._coefficients: list[Array] = []
        self._empties: list[float] = []

    def add(self, visits: list[Visit], probit: Probit) -> None:
        if (self._iterations.start + len(self._visits)) % self._stride == 0:
            self._coefficients.append(probit.coefficients.astype(np.float32))
            self._empties.append(probit.empty[0])
        self._visits.append(visits)

    def _entries(self) -> tuple[Array, Array]:
        terms = [visit.terms for visits in self._visits for visit in visits]
        distinct, firsts = np.unique(np.concatenate(terms), return_index=True)
        owners = np.cumsum(list(map(len, terms))).searchsorted(np.asarray(firsts), "right")
        return distinct, self._iterations.start + owners // len(self._visits[0])

    def finish(self, probit: Probit) -> Round:
        rows = self._visits[-self._iterations.start % self._stride :: self._stride]
        kept = [visit for visits in rows for visit in visits]
        last = self._visits[-1]
        heads = np.array([(len(visit.terms), visit.scale, visit.evidence) for visit in kept], HEAD)
        members = np.empty(heads["size"].sum(), MEMBER)
        if kept:
            members["term"] = np.concatenate([visit.terms for visit in kept])
            members["beta"], members["variance"] = np.concatenate([visit.effects for visit in kept]).T
        return Round(
            Point([Model(visit.terms, visit.scale) for visit in last], probit.coefficients),
            heads.reshape(len(rows), len(last)),
            members,
            np.array(self._coefficients, np.float32).reshape(len(rows), len(probit.coefficients)),
            np.array(self._empties),
            self._entries(),
        )
