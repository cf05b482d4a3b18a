"""The paper's sampler: flip one term at random, then draw the coefficients through latent normals."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from gwasel.core.arrays import Array
from gwasel.core.stream import stream_from
from gwasel.selection.model.study import Point, Study
from gwasel.selection.model.terms import Model
from gwasel.selection.paper.latents import update_by_latents
from gwasel.selection.sampling.trace import Round, Trace, Visit

_SCALE_SHARE = 0.05  # of iterations also try a neighbouring effect scale


def _log_odds(x: float) -> float:
    """Of Φ(x)."""
    return math.log((math.erfc(-x / math.sqrt(2)) + 1e-300) / (math.erfc(x / math.sqrt(2)) + 1e-300))


class _Fits:
    """Fits each model of some terms once."""

    def __init__(self, study: Study, terms: Array) -> None:
        (block,), self.terms = study.blocks, terms
        self._evidence = block.likelihood.evidence(block.likelihood.load(terms), study.largest_size(block))
        self._guesses = np.zeros((len(terms), 2))
        self._known: dict[tuple[frozenset[int], int], Visit] = {}

    def __call__(self, model: frozenset[int], scale: int) -> Visit:
        if (visit := self._known.get((model, scale))) is None:
            slots = np.array(sorted(model), np.int64)
            evidence = self._evidence(slots, scale, effects := self._guesses[slots])
            self._guesses[slots] = effects
            visit = self._known[model, scale] = Visit(self.terms[slots], scale, evidence, effects)
        return visit


@dataclass(frozen=True)
class SingleFlip:
    """For a study of one block."""

    study: Study

    @property
    def iteration_cost(self) -> float:
        return self.study.blocks[0].likelihood.fit_cost(8) + 2e4

    @property
    def round_length(self) -> int:
        likelihood = self.study.blocks[0].likelihood
        few_columns = len(self.study.terms) * likelihood.n_rows < 1 << 22
        return int(np.clip(2e8 / self.iteration_cost, 64, 4096 if few_columns else 256))

    def start(self, chain: int, rng: Generator) -> Point:
        """As in the paper, it gets no help in finding signals."""
        study = self.study
        variants = rng.choice(study.n_variants, min(chain, study.largest_size(study.blocks[0])), False)
        model = Model(variants * study.terms.each, len(study.slab) // 2)
        return Point([model], np.zeros(study.prior.n_coefficients))

    def paced(self, efforts: Array) -> SingleFlip:
        return self

    def run(self, point: Point, iterations: range, stride: int, rng: Generator) -> Round:
        study, (start,), count = self.study, point.models, len(iterations)
        flips = rng.integers(0, len(study.terms), count)
        each = study.terms.each
        terms, slots = np.unique(np.append(flips, start.terms), return_inverse=True)
        fit = _Fits(study, terms)
        rows = study.groups(terms)
        variants = study.terms.variants(terms).tolist()
        probit = study.prior.probit(point.coefficients)
        stream = stream_from(rng)
        trace = Trace(iterations, stride)
        sums = np.empty(len(probit.sizes))
        model = frozenset(slots[count:].tolist())
        visit, groups = fit(model, start.scale), study.groups(start.terms)
        shifts = rng.choice([-1, 1], count) * (rng.random(count) < _SCALE_SHARE)
        luck = rng.standard_exponential((count, 2)).tolist()
        for slot, shift, (first, second) in zip(slots[:count].tolist(), shifts.tolist(), luck, strict=True):
            odds, trial = _log_odds(probit.predictor.item(rows[slot])) - math.log(each), model ^ {slot}
            if len({variants[member] for member in trial}) == len(trial) <= study.max_size:
                other = fit(trial, visit.scale)
                if other.evidence - visit.evidence + (odds if slot in trial else -odds) > -first:
                    model, visit, groups = trial, other, study.groups(other.terms)
            if shift and 0 <= visit.scale + shift < len(study.slab):
                other = fit(model, visit.scale + shift)
                visit = other if other.evidence - visit.evidence > -second else visit
            if study.prior.n_coefficients:
                update_by_latents(groups, probit, sums, stream)
            trace.add([visit], probit)
        return trace.finish(probit)
