"""One block's PIPs and signals, from as many draws and further sweeps as its precision needs."""

from collections.abc import Iterator
from functools import cached_property
from threading import Lock
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gwasel.core.arrays import Array, batches
from gwasel.core.packed import Probes
from gwasel.selection.model.probit import log_chances
from gwasel.selection.model.study import Study
from gwasel.selection.posterior.averaging import Given, Sums, average
from gwasel.selection.sampling import work as w
from gwasel.selection.sampling.diagnostics import batch_errors, n_batches_of
from gwasel.selection.sampling.draws import NO_GUIDE, Draws, Guide, ModelList
from gwasel.selection.sampling.worker import Workshop

_VALUES_AT_A_TIME, _RESIDUALS_HELD = 1 << 22, 3 << 22
_CHEAP = 2e6  # draws times terms, which every study can afford
_BUSY, _FEWEST_IF_BUSY = 0.2, 4  # a block with so many members on average takes so many draws of each batch
_SURE_SWEEPS, _MOST_SWEEPS = 32, 512  # fewer than the first may fail to lower an error by chance
_ENOUGH_VISITS, _PLENTY = 5.0, 2000


class Averaged(NamedTuple):
    """By term; but the errors are by variant."""

    pips: Array
    errors: Array
    beta: Array
    variance: Array
    mean_prior: Array  # over the draws that were used
    log_empty: float  # the chance of the empty model, under the quadratic
    by_signal: Array  # [signal, term]
    log_absent: Array
    anchors: Array


def sums_for(count: int, n_batches: int, affinities: Array) -> Sums:
    chances, visits, controls = np.zeros((3, n_batches, count))
    return Sums(
        np.zeros(n_batches), chances, visits, controls, np.array([np.nan, 0, 0]), np.zeros((2, count)),
        affinities, np.zeros(affinities.shape),
        np.full(len(affinities), -1e300), np.zeros(len(affinities), np.int64), np.full(1, -1e300),
    )  # fmt: skip


def log_odds_of(study: Study, block: int, coefficients: Array) -> tuple[Array, Array]:
    """[draw, term] -> the log prior odds; and the sum of each term's prior chances."""
    groups, places = np.unique(study.groups[study.likelihood.span(block)], return_inverse=True)
    excluded, included = log_chances(study.prior.predictors(coefficients, groups))
    odds = (included - excluded - np.float32(np.log(study.terms.each))).take(places, axis=1)
    return odds, np.exp(included).sum(axis=0, dtype=np.float64)[places]


def _corrected(sums: Sums) -> Array:
    """What the exact evidence adds to each term's sums. One that is seldom in is only scaled by it."""
    if not sums.inverses[1]:
        return np.zeros((1, 1))
    # Where visits are many, the batches show how much of the control helps.
    usual, centred = sums.inverses[1] / sums.inverses[2], sums.controls - sums.controls.mean(axis=0)
    slopes = (centred * sums.visits).sum(axis=0) / (np.square(centred).sum(axis=0) + 1e-30)
    slopes = np.where(sums.visits.sum(axis=0) > 2 * len(centred), slopes.clip(0, usual), usual)
    added = sums.visits - slopes * sums.controls - sums.chances
    expected, total = sums.chances.sum(axis=0), added.sum(axis=0)
    trust = np.minimum(expected / _ENOUGH_VISITS + (total.clip(0) / _ENOUGH_VISITS) ** 4, 1)
    return added * np.minimum(trust, 0.98 * expected / np.maximum(-total, 1e-30))


class Averager:
    """Draws are taken in doubling levels, each spread evenly over every batch of every chain."""

    def __init__(self, workshop: Workshop, draws: Draws, tolerance: float) -> None:
        self._workshop, self._study, self._draws, self._tolerance = workshop, workshop.study, draws, tolerance
        self._residuals: dict[bytes, tuple[Probes, Array]] = {}
        self._lock, self.guide = Lock(), Guide.of(draws.models.members, len(draws.heads), NO_GUIDE.efforts)

    def forget_residuals(self) -> None:
        self._residuals.clear()

    @cached_property
    def _levels(self) -> list[Array]:
        """[batch, draw] -> its place among the complete draws."""
        draws = self._draws
        by_chain = draws.by_chain(np.arange(len(draws.complete)))
        each = (
            n_batches_of(draws.n_chains, by_chain.size, self._study.bounds[-1] * 64 < _CHEAP)
            // draws.n_chains
        )
        length = by_chain.shape[1] // each
        places = by_chain[:, -each * length :].reshape(-1, length)
        order = np.argsort(np.arange(length) * 0.6180339887498949 % 1, kind="stable")
        levels = np.split(order, [1 << power for power in range((length - 1).bit_length())])
        return [places[:, np.sort(level)] for level in levels]

    def _residual(self, places: Array) -> tuple[Probes, Array]:
        """Of all blocks in some draws; with its squares and freedom, in which their effects' prior counts."""
        with self._lock:
            if found := self._residuals.get(places.tobytes()):
                return found
            people, which = self._study.shared, self._draws.complete[places]
            assert people
            models, heads = self._draws.models.take(which), self._draws.heads[which]
            are_in = ~people.is_loose[self._study.blocks_of(models.members["term"])]
            terms, columns = np.unique(models.members["term"][are_in], return_inverse=True)
            places_of = models.owners[are_in], columns
            effects = sparse.csc_array((models.members["drawn"][are_in], places_of), (len(which), len(terms)))
            left = people.space.response.astype(np.float32) - people.space.combined(terms, effects)
            squares = np.einsum("ij,ij->i", left, left, dtype=float) + heads["penalty"].sum(axis=1)
            found = (
                people.space.probing(left),
                np.column_stack([squares, heads["n_coefficients"].sum(axis=1)]),
            )
            if (sum(len(probes) for probes, _ in self._residuals.values()) + len(left)) * left.shape[
                1
            ] < _RESIDUALS_HELD:
                self._residuals[places.tobytes()] = found
            return found

    def _given(self, block: int, level: Array) -> Iterator[tuple[Array, Given, Array]]:
        study, draws, people = self._study, self._draws, self._study.shared
        widest = max(np.diff(study.bounds).max(), len(people.space.response) if people else 0)
        for piece in batches(np.arange(level.size), max(_VALUES_AT_A_TIME // widest, 16)):
            which = draws.complete[places := level.ravel()[piece]]
            heads, (odds, chances) = (
                draws.heads[which, block],
                log_odds_of(study, block, draws.coefficients(places)),
            )
            scores, noise = np.empty((0, 1), np.float32), np.empty((0, 2))
            if people and not people.exact:
                probes, noise = self._residual(places)
                scores = np.ascontiguousarray(people.stretch(block).products(probes).T)
                noise = noise - np.column_stack([heads["penalty"], heads["n_coefficients"]])
                noise[:, 1] = 0 if people.noise is None else noise[:, 1] + people.noise[block, 1]
            starts = draws.starts[which, block]
            yield (
                which,
                Given(heads, starts, draws.models.members, piece // level.shape[1], odds, scores, noise),
                chances,
            )

    def _others(self, draw: int, block: int) -> tuple[Array, Array]:
        models = self._draws.models
        members = models.members[models.starts[draw] : models.starts[draw + 1]]
        members = members[self._study.blocks_of(members["term"]) != block]
        return members["term"], members["drawn"]

    def __call__(self, block: int, models: ModelList, affinities: Array) -> Averaged:
        """`models` are the block's own.

        Its error stays above the tolerance only if the chains are too short.
        """
        study, draws, worker, levels = self._study, self._draws, self._workshop.worker, self._levels
        count, each = affinities.shape[1], study.terms.each
        sums, priors, used = sums_for(count, len(levels[0]), affinities), np.zeros(count), 0
        rng = np.random.default_rng([draws.iterations, block, len(draws.models.members)])
        worker.guide(self.guide)
        worker.begin(w.BY_FIT if study.likelihood.exact else w.UNCHECKED, rng)

        def add(level: Array, sweeps: int) -> Array:
            nonlocal used
            runs_on = sweeps > 1 and not study.shared
            for which, given, chances in self._given(block, level):
                worker.others = lambda block, which=which: self._others(which[worker.status["draw"]], block)  # type: ignore[misc]
                average(block, sweeps, runs_on, given, sums, *worker.quadratic)
                worker.callback.check()
                priors[:], used = priors + sweeps * chances, used + sweeps * len(which)
            means = (sums.chances + _corrected(sums)) / sums.counts[:, None]
            return batch_errors(means.reshape(len(means), -1, each).sum(axis=2), draws.n_chains)

        is_busy = models.sizes.mean() > _BUSY
        least = max(_CHEAP / study.bounds[-1], len(levels[0]) * (_FEWEST_IF_BUSY if is_busy else 1))
        least = least if self._tolerance < 1 else 0
        seen, taken, is_one_chain = [np.inf] * 2, [], study.n_blocks == 1 or study.shared
        for level in levels:
            taken.append(level)
            if (error := (errors := add(level, 1)).max()) < self._tolerance and used >= least:
                break
            if is_one_chain and used > _PLENTY and error > max(0.75 * seen[-2], 1.15 * self._tolerance):
                break  # the draws in between would say the same
            seen.append(error)
        # Among several blocks, further sweeps of one cost far less than longer chains, while they help.
        sweeps, earlier, n_taken, most = 1, np.inf, used, 2 if study.likelihood.exact else _MOST_SWEEPS
        while study.n_blocks > 1 and self._tolerance <= errors.max() < 0.85 * earlier and sweeps < most:
            done, earlier = used / n_taken, errors.max()
            sweeps = int(np.clip(done * (1.3 * (earlier / self._tolerance) ** 2 - 1), 2 * done, 8 * done))
            for level in taken if study.shared else [np.sort(np.hstack(taken))]:
                errors = add(level, sweeps)
            earlier = earlier if study.shared or sweeps >= _SURE_SWEEPS else np.inf
        proposed, total = sums.chances.sum(axis=0) + 1e-300, sums.counts.sum()
        pips, (beta, second) = proposed + np.sum(_corrected(sums), axis=0), sums.moments / proposed
        return Averaged(
            pips / total, errors, beta, second - beta**2, priors / used, sums.log_empty[0] - np.log(total),
            sums.by_signal * (pips / proposed / total),
            sums.log_absent - np.log(total), affinities.argmax(axis=1) // each,
        )  # fmt: skip
