"""From summary statistics to independent blocks, with the background and each block's mismatch."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array, offsets
from gwasel.core.job import State, Workers
from gwasel.null.signals import NO_SIGNALS
from gwasel.null.variance import CONVINCING
from gwasel.selection.build.draws import ROUNDS, Drawer, Drawn, log_odds_of, slab_of
from gwasel.selection.build.independent import Block, Store, stored
from gwasel.selection.build.locations import relocations
from gwasel.selection.build.mismatch import Fit, Mismatch, estimate, least_inflation, log_likelihood, purged
from gwasel.selection.build.partition import Partition
from gwasel.selection.build.statistics import Results
from gwasel.selection.model.slab import Slab
from gwasel.selection.model.terms import Terms

_BLOCKS_FITTED = 48
_RATIOS = np.append(0, 1e-3 * 1.4 ** np.arange(30))
_INFLATIONS = 1.35 ** np.arange(1, 7, dtype=np.float32)  # over the least
_BARRED = -60.0  # the log evidence of a variant that contradicts the LD
_SETTLED = 0.03  # the change in a block's variances at which its rounds end


class Fitting(NamedTuple):
    """A block, and what its latest draws leave."""

    fit: Fit
    drawn: Drawn

    @staticmethod
    def of(fit: Fit) -> Fitting:
        signals, residual = fit.signals.indices, fit.rotated.residual(fit.signals)
        return Fitting(fit, Drawn.of(fit.rotated.response, residual[None], len(signals), signals))

    def worth(self, results: Results, ratios: Array) -> Array:
        """The log likelihood of each ratio, with the best mismatch for it."""
        (fit, drawn), rotated = self, self.fit.rotated
        least = np.array(
            [least_inflation(results, fit, drawn.explained + ratio * len(fit.variants)) for ratio in ratios],
            np.float32,
        )
        squares, shared = drawn.squares.astype(np.float32), np.outer(ratios, rotated.reach).astype(np.float32)
        noise = (fit.mismatch.noise / rotated.values).astype(np.float32)
        inflations = np.vstack([np.outer(_INFLATIONS, least), least, least.clip(fit.mismatch.inflation)])
        raised = log_likelihood(squares, inflations[:, :, None] + (shared + noise)).max(axis=0)
        return np.maximum(log_likelihood(squares, least[:, None] + shared), raised - 2 * CONVINCING).astype(
            float
        )


@dataclass(frozen=True)
class Summaries:
    terms: Terms
    slab: Slab
    results: Results
    errors: Array  # [variant] -> the effect whose z is 1
    workers: Workers
    store: Store

    def _units(self, fit: Fit) -> tuple[float, Array]:
        """As for people, the slab is in residual SDs.

        Returns that SD, and each variant's z for an effect of 1.
        """
        unit = min(fit.mismatch.inflation, 1.0) ** 0.5
        return unit, (unit / (self.errors[fit.variants] * fit.rotated.scales)).astype(np.float32)

    def _estimated(self, fitting: Fitting, ratio: float) -> Fit:
        fit, drawn = fitting
        return fit._replace(mismatch=estimate(self.results, fit, drawn.squares, drawn.explained, ratio))

    def _step(self, ratio: float, drawer: Drawer, step: int, fitting: Fitting) -> Fitting:
        """The mismatch given the draws, and new draws given that."""
        fit, drawn = self._estimated(fitting, ratio), fitting.drawn
        rotated, rng = fit.rotated, np.random.default_rng([step, int(fit.variants[0])])
        columns, variances = (
            rotated.columns * self._units(fit)[1][:, None],
            fit.mismatch.variances(rotated, ratio),
        )
        return Fitting(fit, drawer(columns, rotated.response, variances, drawn.last, rng))

    def _settled(self, ratio: float, drawer: Drawer, fitting: Fitting, rounds: int) -> Fit:
        for step in range(rounds):
            before = fitting.fit.mismatch.variances(fitting.fit.rotated, ratio)
            fitting = self._step(ratio, drawer, step, fitting)
            fit = self._estimated(fitting, ratio)
            if np.abs(np.log(fit.mismatch.variances(fit.rotated, ratio) / before)).mean() < _SETTLED:
                return fit
        return self._estimated(fitting, ratio)

    def _ratio(self, fittings: list[Fitting], polygenic: str, earlier: float | None) -> float:
        """It is 0 unless the data call for more."""
        if polygenic == "none" or self.results.is_cut_short:
            return 0.0
        ratios = _RATIOS[1::2] if not earlier else earlier * 1.2 ** np.arange(-4, 4)
        ratios = np.append(0, ratios.clip(*_RATIOS[[1, -1]]))
        worth = np.sum([fitting.worth(self.results, ratios) for fitting in fittings], axis=0)
        best = 1 + int(worth[1:].argmax())
        return float(ratios[best]) if polygenic == "on" or worth[best] > worth[0] + CONVINCING else 0.0

    def background(self, fittings: list[Fitting], polygenic: str) -> tuple[float, Drawer, list[Fitting]]:
        """From some blocks, which stand for all. Their forward selections decide whether there is one."""
        ratio, count = (
            self._ratio(fittings, polygenic, None),
            sum(len(fitting.fit.variants) for fitting in fittings),
        )
        for step in range(ROUNDS):
            ratio = self._ratio(fittings, "on", ratio) if ratio and step else ratio
            found = [each.drawn for each in fittings]
            slab = slab_of(found, self.slab) if len(found) > 1 else self.slab
            drawer = Drawer(self.terms, slab, log_odds_of(found, count))
            fittings = list(
                self.workers.map(partial(self._step, ratio, drawer, step), fittings, "Fitting the background")
            )
        return ratio, drawer, fittings

    def _block(self, number: int, fit: Fit, cuts: Array, ratio: float) -> Block:
        """The signals of other blocks are projected out, so that none is found twice."""
        (start, stop), space, (unit, sizes) = cuts[number : number + 2], fit.space(ratio), self._units(fit)
        is_own = (fit.variants >= start) & (fit.variants < stop)
        own, rows, response = fit.variants[is_own] - start, space.rows(slice(None)), space.response
        if not is_own.all():
            beside = np.linalg.qr(rows[~is_own].T)[0]
            rows, response = rows[is_own], response - beside @ (response @ beside)
            rows -= (rows @ beside) @ beside.T
        columns, variances = np.zeros((stop - start, len(response)), np.float32), np.zeros(stop - start)
        columns[own], variances[own] = rows * sizes[is_own, None], ratio / sizes[is_own] ** 2
        return Block.of(number, columns, response, unit, variances, self.store)

    def _stored(self, blocks: list[Block], cuts: Array, used: list[Array], gains: Array) -> State:
        state = stored(blocks)
        gone = np.concatenate(
            [np.setdiff1d(np.arange(*cuts[n : n + 2]), some, True) for n, some in enumerate(used)]
        )
        if len(gone) or gains.any():
            state["corrections"] = np.tile(gains, (len(self.slab), 1))
            state["corrections"][:, gone] = _BARRED
        return state | {"contradicting": gone}

    def _partition(self, is_kept_whole: bool) -> Partition:
        return Partition(self.results, is_kept_whole, self.workers)

    def fit(self, polygenic: str, is_kept_whole: bool) -> State:
        partition = self._partition(is_kept_whole)
        cuts = partition.cuts

        def first(ratio: float, number: int) -> Fitting:
            return Fitting.of(purged(self.results, *partition.around(number), ratio))

        numbers = np.unique(np.linspace(0, len(cuts) - 2, _BLOCKS_FITTED).round().astype(int)).tolist()
        ratio, drawer, fittings = self.background(
            list(self.workers.map(partial(first, 0.0), numbers, "Finding LD")), polygenic
        )
        known = dict(zip(numbers, fittings, strict=True))
        del fittings
        gains = np.zeros(cuts[-1], np.float32)

        def build(number: int) -> tuple[Block, Array, Mismatch]:
            rounds = 0 if number in known else ROUNDS
            fit = self._settled(
                ratio, drawer, known.pop(number) if number in known else first(ratio, number), rounds
            )
            is_own = (cuts[number] <= fit.variants) & (fit.variants < cuts[number + 1])
            gains[fit.variants[is_own]] = relocations(self.results, fit, ratio)[is_own]
            return self._block(number, fit, cuts, ratio), fit.variants, fit.mismatch

        blocks, used, mismatches = map(
            list, zip(*self.workers.map(build, range(len(cuts) - 1), "Finding LD"), strict=True)
        )
        return self._stored(blocks, cuts, used, gains) | {
            "relocations": gains,
            "scale_chances": drawer.slab.chances,
            "cuts": cuts,
            "ratio": np.array(ratio),
            "mismatches": np.array(mismatches),
            "used": np.concatenate(used).astype(np.int32),
            "used_counts": np.array(list(map(len, used))),
        }

    def rebuilt(self, prepared: State) -> State:
        """The blocks of a stored fit."""
        cuts, ratio = np.asarray(prepared["cuts"]), float(prepared["ratio"])
        used = np.split(prepared["used"].astype(np.int64), offsets(prepared["used_counts"])[1:-1])

        def build(number: int) -> Block:
            mismatch = Mismatch(*prepared["mismatches"][number].tolist())
            return self._block(
                number,
                Fit(used[number], self.results.rotated(used[number]), mismatch, NO_SIGNALS),
                cuts,
                ratio,
            )

        gains = prepared.get("relocations", np.zeros(cuts[-1], np.float32))
        return prepared | self._stored(
            list(self.workers.map(build, range(len(used)), "Finding LD")), cuts, used, gains
        )
