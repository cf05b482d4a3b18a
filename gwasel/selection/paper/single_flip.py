"""The paper's sampler: flip one term at random, then draw the coefficients through latent normals."""

import math
from functools import lru_cache

import numpy as np
from numpy.random import Generator

from gwasel.core.arrays import Array
from gwasel.core.stream import stream_from
from gwasel.selection.paper.latents import update_by_latents
from gwasel.selection.sampling.draws import HEAD, MEMBER, Guide, Point, Round
from gwasel.selection.sampling.worker import Workshop

_SCALE_SHARE = 0.05  # of iterations also try a neighbouring effect scale
_FITS_KEPT = 1 << 15


def _log_odds(x: float) -> float:
    """Of Φ(x)."""
    return math.log((math.erfc(-x / math.sqrt(2)) + 1e-300) / (math.erfc(x / math.sqrt(2)) + 1e-300))


class SingleFlip:
    """For a study of one block."""

    def __init__(self, workshop: Workshop, n_samples: int) -> None:
        self._study = workshop.study
        self.round_length = int(np.clip(2e7 / (n_samples + 2000), 64, 4096))

        @lru_cache(_FITS_KEPT)
        def fit(model: frozenset[int], scale: int) -> tuple[float, Array]:
            members = np.zeros(len(model), MEMBER)
            members["term"] = sorted(model)
            evidence, (members["beta"], members["variance"]) = workshop.worker.evidence(
                members["term"], scale
            )
            return evidence, members

        self._fit = fit

    def starts(self, strong: Array, n_chains: int, seed: int) -> list[Point]:
        """As in the paper, they get no help in finding signals."""
        study, found = self._study, []
        for chain in range(n_chains):
            rng = np.random.default_rng([seed, 2, chain])
            terms = rng.choice(study.n_variants, min(chain, study.largest_size), False) * study.terms.each
            found.append(Point.of(study, terms, np.zeros(study.prior.n_coefficients)))
        return found

    def run(self, point: Point, iterations: range, stride: int, rng: Generator, guide: Guide) -> Round:
        study, fit, count, each = self._study, self._fit, len(iterations), self._study.terms.each

        probit, stream = study.prior.probit(point.coefficients), stream_from(rng)
        model, scale = frozenset(point.members["term"].tolist()), int(point.heads["scale"][0])
        (evidence, members), sums = fit(model, scale), np.empty(len(probit.sizes))
        entered, draws = np.full(len(study.terms), -1, np.int32), []
        entered[members["term"]] = iterations.start + 1
        flips = rng.integers(0, len(study.terms), count).tolist()
        shifts = (rng.choice([-1, 1], count) * (rng.random(count) < _SCALE_SHARE)).tolist()
        luck = rng.standard_exponential((count, 2)).tolist()
        for iteration, term, shift, (first, second) in zip(iterations, flips, shifts, luck, strict=True):
            odds, trial = (
                _log_odds(probit.predictor.item(study.groups[term])) - math.log(each),
                model ^ {term},
            )
            is_allowed = len({member // each for member in trial}) == len(trial) <= study.max_size
            if is_allowed and fit(trial, scale)[0] - evidence + (odds if term in trial else -odds) > -first:
                model, (evidence, members) = trial, fit(trial, scale)
                entered[term] = iteration + 1 if entered[term] < 0 else entered[term]
            if 0 <= scale + shift < len(study.slab) and fit(model, scale + shift)[0] - evidence > -second:
                scale, (evidence, members) = scale + shift, fit(model, scale + shift)
            if study.prior.n_coefficients:
                update_by_latents(study.groups[members["term"]], probit, sums, stream)
            if iteration % stride == 0:
                draws.append(
                    ((len(model), scale, evidence, 0, 0), members, probit.coefficients * 1, probit.empty[0])
                )
        heads, listed, coefficients, empties = ([draw[field] for draw in draws] for field in range(4))
        return Round(
            Point(np.array([(len(model), scale, evidence, 0, 0)], HEAD), members, probit.coefficients),
            np.array(heads, HEAD).reshape(-1, 1),
            np.concatenate([members[:0], *listed]),
            np.array(coefficients, np.float32).reshape(len(draws), len(probit.coefficients)),
            np.array(empties),
            entered,
        )
