"""The two passes over the traits: some are thinned to learn the prior from, and then each is fine-mapped."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from threading import local
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gwasel.api.traits.loading import Cis
from gwasel.core.arrays import Array, offsets
from gwasel.core.job import OUTPUT, Shelve, State, Workers
from gwasel.core.predictors import Predictors
from gwasel.selection.build.independent import Store
from gwasel.selection.build.traits import Neighbourhood, TraitBlock, block_of, neighbourhoods
from gwasel.selection.model.likelihood import Independent
from gwasel.selection.model.sizes import scaled
from gwasel.selection.model.slab import Slab
from gwasel.selection.model.study import Study
from gwasel.selection.model.terms import Terms
from gwasel.selection.model.traits import CisPrior
from gwasel.selection.posterior.traits import TraitChains
from gwasel.selection.sampling.draws import Point
from gwasel.selection.sampling.learning import Learned
from gwasel.selection.sampling.traits import TraitLearning, thinned

_KEPT, _KEPT_IN_ALL = (256, 1024), 32_000  # variants of a thinned window; of all, if they are few
_PILOT = 5  # draws of each chain
_PILOT_SHARE = 0.9
_SECONDS_AT_A_TIME, _BYTES_WRITTEN = 1.0, 1 << 21

type Tables = dict[str, pa.Table]


class _Thinned(NamedTuple):
    """By kept variant; but the last two have one row."""

    variants: Array
    distances: Array
    weights: Array
    scores: Array
    diagonal: Array
    corrections: Array
    noise: Array
    size: Array


@dataclass(frozen=True)
class Mapping:
    """The traits and their model. Each one's random numbers depend on the seed and its place alone."""

    cis: Cis
    predictors: Predictors
    covariates: Array
    slab: Slab
    prior: CisPrior
    size_columns: Array  # [annotation, variant], for --annot-effects
    max_size: int
    seed: int

    @cached_property
    def runs(self) -> list[Array]:
        return neighbourhoods(self.cis.starts, self.cis.stops)

    def blocks(self, traits: Array) -> Callable[[int], TraitBlock]:
        """Reads the genotypes for some neighbouring traits."""
        cis = self.cis
        first = int(cis.starts[traits[0]])
        around = Neighbourhood(self.predictors, cis.order[first : cis.stops[traits].max()], self.covariates)

        def block(trait: int) -> TraitBlock:
            span = cis.span(trait)
            return block_of(
                around, slice(span.start - first, span.stop - first), cis.values[trait], self.slab
            )

        return block

    def factors(self, trait: int, learned: Learned) -> Array:
        """On each variant's scale of effects."""
        columns = self.size_columns[:, self.cis.order[self.cis.span(trait)]]
        return learned.factors(columns) if learned.deltas.size else np.ones(columns.shape[1], np.float32)

    def chains(self, trait: int, block: TraitBlock, learned: Learned) -> tuple[Study, TraitChains]:
        likelihood = block.likelihood
        likelihood = scaled(likelihood, self.factors(trait, learned)) if learned.deltas.size else likelihood
        prior, named = self.prior.over(self.cis.order[self.cis.span(trait)], self.cis.distances(trait), False)
        slab = replace(self.slab, weights=learned.scale_chances.mean(axis=(0, 1), dtype=float))
        study = Study(block.outcome.terms, slab, likelihood, prior, self.max_size)
        coefficients = learned.coefficients[:, :, named].reshape(-1, len(named))
        rng = np.random.default_rng([self.seed, 6, trait])
        return study, TraitChains(study, coefficients, learned.shares.ravel(), rng)

    def _thin(self, count: int, store: Store, traits: Array) -> list[_Thinned]:
        guesses = self.prior.guess, _PILOT_SHARE, np.empty(0), np.ones(len(self.slab))
        pilot = Learned(*(np.array([[guess]]) for guess in guesses))
        cis, blocks, found = self.cis, self.blocks(traits), []
        for trait in traits.tolist():
            likelihood = (block := blocks(trait)).likelihood
            pips = self.chains(trait, block, pilot)[1].rough_pips(_PILOT)
            kept, weights = thinned(pips, count, np.random.default_rng([self.seed, 7, trait]))
            store.put(trait, block.gram(kept))
            corrections = np.zeros((len(kept), len(self.slab)), np.float32)
            if likelihood.corrections.size:
                corrections += likelihood.corrections[:, kept].T
            found.append(
                _Thinned(
                    cis.order[cis.starts[trait] + kept], cis.distances(trait)[kept], weights,
                    likelihood.scores[kept], likelihood.diagonal[kept], corrections,
                    np.zeros((1, 2)) if likelihood.noise is None else likelihood.noise, np.array([len(kept)]),
                )
            )  # fmt: skip
        return found

    def learn(
        self, most: int, n_chains: int, iterations: int | None, store: Store, workers: Workers
    ) -> tuple[Learned, int]:
        """From at most so many traits, spread evenly along the genome. Also returns the iterations."""
        chosen = np.unique(np.linspace(0, len(self.cis.names) - 1, most).round().astype(int))
        thin = partial(self._thin, int(np.clip(_KEPT_IN_ALL // len(chosen), *_KEPT)), store)
        runs = [some for run in self.runs if len(some := run[np.isin(run, chosen)])]
        found = chain.from_iterable(workers.map(thin, runs, "Thinning windows"))
        variants, distances, weights, scores, diagonal, corrections, noise, sizes = map(
            np.concatenate, zip(*found, strict=True)
        )
        likelihood = Independent(
            bounds=offsets(sizes),
            scores=scores,
            diagonal=diagonal,
            units=np.ones(len(chosen)),
            corrections=np.ascontiguousarray(corrections.T),
            noise=noise,
            grams=list(map(store.reader, chosen.tolist())),
            variances=np.zeros(1),
        )
        prior, named = self.prior.over(variants, distances, True)
        prior.sizes = np.bincount(prior.groups, weights).astype(np.float32)
        study = Study(Terms(self.predictors), self.slab, likelihood, prior, self.max_size)
        learning = TraitLearning(study, self.size_columns[:, variants], self.seed, weights)
        start = Point.of(study, np.empty(0, np.int64), self.prior.guess[named])
        learned, done = learning.run(start, n_chains, iterations, workers)
        return learned._replace(coefficients=learned.coefficients[:, :, np.argsort(named)]), done


def _as_bytes(table: pa.Table) -> Array:
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table.combine_chunks())
    return np.frombuffer(sink.getvalue(), np.uint8)


def _joined(pieces: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Into larger ones, since writing has a cost for each."""
    for piece in pieces:
        held, size = [piece], piece.nbytes
        while size < _BYTES_WRITTEN and (more := next(pieces, None)) is not None:
            held.append(more)
            size += more.nbytes
        yield pa.concat_tables(held).combine_chunks()


class EachTrait:
    """A Job with a task for each neighbourhood. Its finished tables are put aside as Arrow streams."""

    def __init__(
        self, mapping: Mapping, tables_of: Callable[[int, TraitBlock], Tables], shelf: Shelve
    ) -> None:
        self._mapping, self._tables_of, self._shelf, self._latest = mapping, tables_of, shelf, local()

    def plan(self) -> list[State]:
        return [
            {"strand": number, "done": 0, "goal": len(run)} for number, run in enumerate(self._mapping.runs)
        ]

    def advance(self, state: State) -> State:
        run, done, latest = (
            self._mapping.runs[number := int(state["strand"])],
            int(state["done"]),
            self._latest,
        )
        if getattr(latest, "number", None) != number:
            latest.number = latest.blocks = None  # its memory is freed first
            latest.number, latest.blocks = number, self._mapping.blocks(run)
        found: list[Tables] = []
        deadline = time.monotonic() + _SECONDS_AT_A_TIME
        for trait in run[done:].tolist():
            found.append(self._tables_of(trait, latest.blocks(trait)))
            if time.monotonic() > deadline:
                break
        state = state | {"done": done + len(found)}
        for name in sorted(set().union(*found)):
            table = pa.concat_tables([tables[name] for tables in found if name in tables])
            state[f"{OUTPUT}.{name}.{done:09}"] = self._shelf(_as_bytes(table))
        return state

    def review(self, states: list[State]) -> list[State]:
        return states

    def combine(self, states: list[State]) -> Callable[[str], Iterator[pa.Table]]:
        """Gives the pieces of the table of a name, in the order of the traits."""
        return lambda name: _joined(
            pa.ipc.open_stream(pa.py_buffer(state[key][:])).read_all()
            for state in states
            for key in sorted(state)
            if key.startswith(f"{OUTPUT}.{name}.")
        )
