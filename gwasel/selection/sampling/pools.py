"""Random pools of the cold terms.

A pool has N tickets. The model's k cold members hold one each, and the rest are drawn from all cold terms,
with chances g. Given the tickets, the posterior is the original one, with a term's prior odds multiplied by
its tickets over g, and the whole by (N - k)! and the chance of that N. Drawing a pool and then sampling in it
is therefore a Gibbs step, exact for any g.

N is nearly always the same, so every pool holds about the same total odds and none drags the baseline along.
It doubles as members come to fill it.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from gwasel.core.arrays import Array, places_in
from gwasel.selection.model.likelihood import Expansion, Loaded
from gwasel.selection.model.study import Block, Study
from gwasel.selection.model.terms import Model
from gwasel.selection.sampling.proposals import Guides, guides_for
from gwasel.selection.sampling.quadratic import Quadratic

_WIDER, _CROWDING = 0.01, 12  # each doubling is so much less likely, and a full pool less by this power


class Focus(NamedTuple):
    """Where the chains spend their effort in one block, and how its expansion is corrected."""

    hot: Array  # terms, in order; all codings of each hot variant
    importance: Array  # of those: a rough PIP
    corrections: Array  # [scale, hot term] -> added to the log evidence while it is a member
    rates: Array  # [term of the block] -> its tickets in a usual pool; 0 for the hot
    hints: Array  # [term of the block] -> a guess at its log Bayes factor
    stiffness: Array  # a factor on what a model explains, and a gain for each member


class Pool(NamedTuple):
    """The terms that a round may use. The hot ones fill the first slots."""

    loaded: Loaded
    quadratic: Quadratic
    guides: Guides

    def slots(self, terms: Array) -> Array:
        return places_in(self.loaded.terms, terms)


def _ticket_chances(usual: int, max_size: int) -> tuple[Array, Array]:
    """The values of N, and [k, value] -> its chance. The last has room for any model."""
    doublings = np.arange(max(int(np.log2(max_size / usual)) + 2, 0) + 1)
    counts = usual << doublings
    members = np.arange(max_size + 2)[:, None]
    weights = _WIDER**doublings * (1 - members / (counts + 1)).clip(0) ** _CROWDING
    return counts, weights / weights.sum(axis=1, keepdims=True)


class Pools:
    """Keeps what all pools of a block share: the hot terms' columns, and their products."""

    def __init__(self, study: Study, block: Block, expansion: Expansion, focus: Focus) -> None:
        self.study = study
        self.block = block
        self.expansion = expansion
        self.focus = focus
        columns = block.likelihood.columns(focus.hot)
        self._columns = columns[:0] if block.likelihood.is_quadratic else columns  # only exact fits need them
        self._rows = expansion.rows(columns)
        self._response = expansion.response.astype(np.float32)
        self.gram, self._scores = self._rows @ self._rows.T, self._rows @ self._response
        self._guides = guides_for(focus.hints, self.gram, focus.importance)

    def draw(self, model: Model, rng: Generator) -> Pool:
        rates, first = self.focus.rates, self.block.span.start
        running = rates.cumsum(dtype=np.float64)
        members = model.terms[rates[model.terms - first] > 0] - first
        if not running[-1]:
            return self.having(model.terms)
        counts, chances = _ticket_chances(round(running[-1]), self.study.largest_size(self.block))
        choice = rng.choice(len(counts), p=chances[len(members)])
        drawn = np.searchsorted(running, rng.uniform(0, running[-1], counts[choice] - len(members)), "right")
        cold, tickets = np.unique(np.append(drawn, members), return_counts=True)
        possible = chances[: counts[choice] + 1, choice]
        growth = np.full(len(chances), -np.inf)
        growth[: len(possible) - 1] = np.diff(np.log(possible)) - np.log(
            counts[choice] - np.arange(len(possible) - 1)
        )
        return self._having(
            cold + first,
            np.log(tickets * running[-1] / rates[cold] / counts[choice]),
            growth + np.log(counts[choice]),
        )

    def having(self, terms: Array) -> Pool:
        """The hot terms and these, for weighing models but not for sampling."""
        cold = np.setdiff1d(terms, self.focus.hot)
        return self._having(cold, np.zeros(len(cold)), np.zeros(1))

    def _having(self, cold: Array, offsets: Array, growth: Array) -> Pool:
        study, focus, first = self.study, self.focus, len(self.focus.hot)
        terms = np.append(focus.hot, cold)
        columns = self.block.likelihood.columns(cold)
        gram = self.gram
        rows = self.expansion.rows(columns)
        stiffness, toll = focus.stiffness
        if len(cold):
            cross = rows @ self._rows.T
            gram = np.empty((len(terms), len(terms)), np.float32)
            gram[:first, :first] = self.gram
            gram[first:, first:] = rows @ rows.T
            gram[first:, :first], gram[:first, first:] = cross, cross.T
        scores = np.append(self._scores, rows @ self._response).astype(np.float64) * stiffness**0.5
        corrections = np.add(self.block.likelihood.corrections_of(terms), toll, dtype=float, order="C")
        corrections[:, :first] += focus.corrections
        quadratic = Quadratic(
            gram, scores, corrections, study.slab.ridges, study.slab.aic, study.terms.variants(terms),
            study.terms.indices_of(terms), study.largest_size(self.block), study.groups(terms),
            np.append(np.zeros(first), offsets) - np.log(study.terms.each), growth,
        )  # fmt: skip
        hints = focus.hints[terms - self.block.span.start]
        return Pool(Loaded(terms, self._columns, columns), quadratic, self._guides._replace(hints=hints))

    @property
    def unit(self) -> float:
        """Of a pool's coefficients, in the likelihood's units."""
        return float(self.expansion.unit / self.focus.stiffness[0] ** 0.5)
