"""Chains that only learn a prior: the usual loop on the blocks' quadratics, with further steps between."""

from dataclasses import replace
from functools import cached_property, partial
from threading import local
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import logit

from gwasel.core.arrays import Array
from gwasel.core.job import Workers
from gwasel.selection.model.likelihood import Independent
from gwasel.selection.model.sizes import draw_sizes, scaled_rows, size_factors
from gwasel.selection.model.study import Study
from gwasel.selection.sampling.diagnostics import mixing
from gwasel.selection.sampling.draws import Point
from gwasel.selection.sampling.informed import run_round
from gwasel.selection.sampling.worker import Worker, Workshop

MAX_RHAT, MIN_ESS = 1.1, 20
"""Of the prior. Its mean is then known to a quarter of its posterior SD."""

_FIRST, _MOST, _AT_A_TIME = 120, 4000, 20  # iterations
_MOST_DRAWS = 500  # of each chain


class Learned(NamedTuple):
    """Draws of the prior."""

    coefficients: Array  # [chain, draw, coefficient], in units of their prior SDs
    shares: Array  # [chain, draw] -> of the blocks that are open to members
    deltas: Array  # [chain, draw, δ0 and then each δ]; none without annotations of size
    scale_chances: Array  # [chain, draw, scale]

    def convergence(self) -> tuple[float, float]:
        """The largest R-hat and the least effective sample size, but of what is often 0."""
        values = np.dstack([self.coefficients, self.deltas[:, :, 1:], logit(self.shares)])
        rhat, ess = mixing(values[:, :, np.mean(values != 0, axis=(0, 1)) > 0.9])
        return float(rhat.max(initial=1)), float(ess.min(initial=self.shares.size))

    @property
    def has_converged(self) -> bool:
        rhat, ess = self.convergence()
        return rhat < MAX_RHAT and ess >= MIN_ESS

    def factors(self, columns: Array) -> Array:
        """On the effects' scale, at the mean of δ."""
        return size_factors(self.deltas.mean(axis=(0, 1), dtype=float), columns)


class _Sized(local):
    """Each thread's view of a study, whose columns follow the δ of the chain in hand."""

    def __init__(self, study: Study, columns: Array) -> None:
        plain, self._columns, self._plain = study.likelihood, columns, Workshop(study)
        self._factors = np.ones(len(plain.scores), np.float32)
        grams = [
            scaled_rows(partial(self._row, b), self._factors[plain.span(b)]) for b in range(plain.n_blocks)
        ]
        likelihood = Independent(
            bounds=plain.bounds, scores=plain.scores.copy(), diagonal=plain.diagonal.copy(), grams=grams,
            units=plain.units, corrections=plain.corrections, noise=plain.noise, variances=np.zeros(1),
        )  # fmt: skip
        self._study = replace(study, likelihood=likelihood)

    @cached_property
    def worker(self) -> Worker:
        return Worker(self._study)

    def _row(self, block: int, term: int, stop: int) -> Array:
        return self._plain.worker.gram_row(block, term)[None]

    def set(self, deltas: Array) -> None:
        plain, ours = self._plain.study.likelihood, self._study.likelihood
        self._factors[:] = size_factors(deltas, self._columns)
        ours.scores[:], ours.diagonal[:] = plain.scores * self._factors, plain.diagonal * self._factors**2
        self.worker.forget_rows()

    def step(self, point: Point, deltas: Array, rng: Generator) -> tuple[Point, Array]:
        """Given the drawn effects. A block's residual variance is taken at its estimate."""
        study, terms, heads = self._study, point.members["term"], point.heads.copy()
        variances, owners, is_held = np.ones(study.n_blocks), study.blocks_of(terms), heads["size"] > 0
        if (noise := study.likelihood.noise) is not None:
            fits = np.bincount(owners, point.members["beta"] * study.likelihood.scores[terms], study.n_blocks)
            np.divide((noise[:, 0] - fits).clip(1e-9), noise[:, 1], out=variances, where=noise[:, 1] > 0)
        effects = point.members["drawn"] * self._factors[terms] / np.sqrt(variances[owners])
        deltas, heads["scale"][is_held] = draw_sizes(
            deltas, self._columns[:, terms], effects, heads["size"][is_held], study.slab.scales,
            self.worker.work.scale_chances, rng,
        )  # fmt: skip
        return point._replace(heads=heads), deltas


class _State(NamedTuple):
    point: Point
    share: float
    deltas: Array
    scale_chances: Array


class Learning:
    def __init__(self, study: Study, columns: Array, seed: int) -> None:
        """`columns` are [annotation, term], for those that may inform the size of an effect."""
        self.study, self._seed, self._n_deltas = study, seed, len(columns) and len(columns) + 1
        self._sized = _Sized(study, columns) if len(columns) else None
        self._workshop = self._sized or Workshop(study)

    def iterate(self, worker: Worker, point: Point, share: float, rng: Generator) -> tuple[Point, float]:
        """It may also redraw the worker's chances of the scales."""
        return run_round(worker, point, range(1), 1, rng).end, 0.5

    def _advance(self, states: list[_State], iterations: range, chain: int) -> tuple[_State, Array]:
        (point, share, deltas, earlier), records = states[chain], []
        (chances := self._workshop.worker.work.scale_chances)[:] = earlier
        rng = np.random.default_rng([self._seed, 5, chain, iterations.start])
        for _ in iterations:
            if self._sized:
                self._sized.set(deltas)
            point, share = self.iterate(self._workshop.worker, point, share, rng)
            if self._sized:
                point, deltas = self._sized.step(point, deltas, rng)
            records.append(np.concatenate([point.coefficients, [share], chances, deltas]))
        return _State(point, share, deltas, chances.copy()), np.array(records, np.float32)

    def run(
        self, start: Point, n_chains: int, iterations: int | None, workers: Workers
    ) -> tuple[Learned, int]:
        """Until the chains converge, unless `iterations` is given. The first fifth is the burn-in."""
        n_scales, first = len(self.study.slab), self.study.slab.chances
        states = [
            _State(start, (n + 0.5) / n_chains, np.zeros(self._n_deltas), first) for n in range(n_chains)
        ]
        width, done, goal, kept = len(start.coefficients), 0, iterations or _FIRST, np.empty(0, int)
        records = np.empty((n_chains, 0, width + 1 + n_scales + self._n_deltas), np.float32)
        while True:
            while done < goal:
                some, stride = (
                    range(done, done := min(done + _AT_A_TIME, goal)),
                    1 << (goal // _MOST_DRAWS).bit_length(),
                )
                ends = list(
                    workers.map(partial(self._advance, states, some), range(n_chains), "Learning the prior")
                )
                states, kept = [state for state, _ in ends], np.append(kept, some)
                is_kept = (kept % stride == 0) & (kept >= goal // 5)
                records = np.concatenate([records, [drawn for _, drawn in ends]], axis=1)[:, is_kept]
                kept = kept[is_kept]
            coefficients, shares, chances, deltas = np.split(records, np.cumsum([width, 1, n_scales]), axis=2)
            shares = shares[:, :, 0].astype(float).clip(1e-7, 1 - 1e-7)
            learned = Learned(coefficients, shares, deltas, chances)
            if iterations or goal >= _MOST or learned.has_converged:
                return learned, goal
            goal = min(goal * 4 // 3, _MOST)
