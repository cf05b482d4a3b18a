"""People under a polygenic background. Once rotated and weighted, each route is an ordinary linear model."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from gwasel.core.arrays import Array, batches, unit_rows
from gwasel.core.job import State
from gwasel.null.background import Background, Working
from gwasel.null.kinship import Kinship, Whitening
from gwasel.null.similarity import similarity
from gwasel.null.spectra import Scaled, Spectra, Spectrum
from gwasel.null.variance import Spread, estimate
from gwasel.selection.build.draws import ROUNDS, Drawer, Drawn, log_odds_of
from gwasel.selection.build.independent import Block, Store, stored
from gwasel.selection.build.outcome import Outcome
from gwasel.selection.model.marginal import over_terms
from gwasel.selection.model.people import Related, Rotated

_IN_LD = 0.1  # r²
_ALL = 1 << 62  # rows


@dataclass(frozen=True)
class Mixed:
    """The heavy matrices are put in the store, and taken from it if another process has made them."""

    outcome: Outcome
    working: Working
    background: Background
    places: Array  # of each analysed term in the genome
    store: Store

    @property
    def _unit(self) -> float:
        """A quantity's effects are in residual SDs, and others in log odds."""
        return self.background.residual**0.5 if self.outcome.null.gaussian else 1.0

    @cached_property
    def _outside(self) -> Array:
        """Strong signals outside a window become covariates, unless they are in LD with its variants."""
        genome, places = self.working.genome, self.places
        outside = np.setdiff1d(self.background.signals, places)
        rows, is_in_ld = unit_rows(genome.columns(outside)), np.zeros(len(outside), bool)
        for piece in batches(places[np.isin(genome.chromosomes[places], genome.chromosomes[outside])], 256):
            together = genome.chromosomes[outside, None] == genome.chromosomes[piece]
            is_in_ld |= ((rows @ unit_rows(genome.columns(piece)).T) ** 2 * together > _IN_LD).any(axis=1)
        return outside[~is_in_ld]

    def by_samples(self, kinship: Kinship | None) -> Related:
        terms, workers, working, background = (
            self.outcome.terms,
            self.outcome.workers,
            self.working,
            self.background,
        )
        genome, weighted = working.genome, working.given(self._outside)
        if 0 not in self.store:
            kinship = kinship or Kinship(genome, similarity(genome, workers), working.weighted, workers)
            if len(self._outside):
                kinship.project(weighted)
            self.store.put(0, kinship.factor(background.ratio, is_last=True).T, is_read_whole=True)
        whitening = Whitening(self.store.reader(0)(0, _ALL).T, weighted)
        scales = over_terms(
            lambda some: genome.scales_of(terms.stretch(some)), len(terms), genome.n_samples, workers
        )
        return Related(
            terms, whitening, background.residual, self.outcome.null.gaussian, background.ratio * scales**2
        )

    def _rotated(self, spectrum: Spectrum, own: Array) -> tuple[Array, Array, Array]:
        """Some of a block's rows, its response, and the variances of their effects in the background."""
        ratio, sd, unit = self.background.ratio, self.background.residual**0.5, self._unit
        space = Scaled(spectrum, (1 + ratio * spectrum.values) ** -0.5 * unit / sd)
        return space.rows(own), space.response / unit, ratio * (spectrum.scales[own] * sd / unit) ** 2

    def by_variants(self, spectra: Spectra | None) -> Rotated:
        if 0 not in self.store:
            if spectra and not len(self._outside):
                spectrum = spectra.blocks[0]
            else:
                spectrum = self.working.block(self.background.cuts, 0, self._outside)
            for key, values in enumerate(self._rotated(spectrum, self.places)):
                self.store.put(key, np.atleast_2d(values).astype(np.float32, copy=False), is_read_whole=True)
        rows, (response,), (variances,) = (self.store.reader(key)(0, _ALL) for key in range(3))
        return Rotated(rows, response.astype(float), self._unit, variances)

    def _held_in(self, number: int) -> Array:
        (start, stop), held = self.background.cuts[number : number + 2], self.working.held
        return held[(start <= held) & (held < stop)] - start

    def fitted_to_draws(self, spectra: Spectra, numbers: Array) -> Mixed:
        """With the variances that the draws of these blocks leave."""
        outcome, background = self.outcome, self.background
        values, count = (
            np.concatenate([block.values for block in spectra.blocks]),
            sum(len(b.scales) for b in spectra.blocks),
        )
        found = [Drawn(np.empty(0), 0.0, len(held), held) for held in map(self._held_in, numbers)]

        def draw(step: int, mixed: Mixed, drawer: Drawer, place: int) -> Drawn:
            block, fitted = spectra.blocks[place], mixed.background
            variances = fitted.residual * (1 + fitted.ratio * block.values)
            rng = np.random.default_rng([step, place])
            return drawer(
                block.columns * np.float32(mixed._unit), block.response, variances, found[place].last, rng
            )

        for step in range(ROUNDS):
            drawer = Drawer(outcome.terms, outcome.slab, log_odds_of(found, count))
            task = partial(draw, step, replace(self, background=background), drawer)
            found[:] = list(outcome.workers.map(task, range(len(found)), "Fitting the background"))
            squares = np.concatenate([drawn.squares for drawn in found])
            residual, ratio, _ = estimate(
                Spread(values, np.ones(len(values)), values, squares, spectra.idle), spectra.mean_value
            )
            share = min(ratio * spectra.mean_value, 1.0)
            residual = residual if outcome.null.gaussian else max(residual, 1 - share)
            background = replace(background, residual=residual, ratio=ratio, share=share)
        return replace(self, background=background)

    def in_blocks(self, known: dict[int, Spectrum]) -> State:
        """`known` are the spectra of some blocks. Signals on other chromosomes are as noise."""
        outcome, working, cuts = self.outcome, self.working, self.background.cuts
        bounds, law = np.searchsorted(self.places, cuts), outcome.law(working.fit, working.weighted.response)
        numbers = np.flatnonzero(np.diff(bounds)).tolist()

        def build(place: int) -> Block:
            number = numbers[place]
            spectrum = known.pop(number, None) or working.block(cuts, number, cuts[:0])
            own = self.places[bounds[number] : bounds[number + 1]] - cuts[number]
            rows, response, variances = self._rotated(spectrum, own)
            block = Block.of(place, rows, response, self._unit, variances, self.store)
            if law and not outcome.null.gaussian:  # the weights allow for the strong signals already
                held = self._rotated(spectrum, self._held_in(number))[0].astype(float)
                response = response - np.linalg.lstsq(held.T, response, rcond=1e-4)[0] @ held
            information = block.diagonal + 1e-6 * block.diagonal.mean()
            z = rows @ response.astype(np.float32) / np.sqrt(information)
            return block._replace(
                corrections=outcome.corrections(working.weighted, law, z, information, bounds[number])
            )

        state = stored(list(outcome.workers.map(build, range(len(numbers)), "Finding LD")))
        return state | {
            "marginal": np.array([state["scores"], state["diagonal"]], float),
            "marginal_unit": np.array(self._unit),
            "strong": np.flatnonzero(np.isin(self.places, working.held)),
        }
