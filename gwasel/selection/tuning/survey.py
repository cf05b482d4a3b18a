"""One streamed pass over all terms, which approximates what adding each to some models would do."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from gwasel.core.arrays import Array, log_sum
from gwasel.core.job import Workers
from gwasel.selection.model.likelihood import Expansion, Solved, solve
from gwasel.selection.model.marginal import Marginal, pieces_of
from gwasel.selection.model.study import Block, Point, Study
from gwasel.selection.model.terms import Model
from gwasel.selection.model.twins import hash_columns

_NO_ROOM = 30.0  # log odds lost where a model is at --max-size: nearly all, but they stay finite
_PAIR_MARGIN = 1.5  # a cold pair that gets in stays for long, so pairs are rated generously


@dataclass(frozen=True)
class Survey:
    """By term."""

    importance: Array  # a rough chance of joining these models, or of replacing a member
    log_factors: Array  # the log of its mean Bayes factor as an addition
    beta: Array  # given inclusion
    variance: Array
    hashes: Array  # of its column, if no pairs were tried


class _Models:
    """One block's models, and the probes whose products with a term tell what it would add to each.

    Its score comes from each model's own residual. Its information is exact for the `typical` model, and
    for another, allows for what that model explains of the typical one's columns.
    """

    def __init__(
        self,
        study: Study,
        block: Block,
        expansion: Expansion,
        models: list[Model],
        squares: Array | None,
        lead_share: float,
    ) -> None:
        self._squares, self._lead_share, self._likelihood = squares, lead_share, block.likelihood
        self._scales = [model.scale for model in models]
        likelihood, self._terms, self._slab = block.likelihood, study.terms, study.slab
        used = np.unique(np.concatenate([model.terms for model in models]))
        rows = expansion.rows(likelihood.columns(used))
        fits = [solve(likelihood, expansion, m, rows[np.searchsorted(used, m.terms)]) for m in models]
        best = max(range(len(fits)), key=lambda place: fits[place].log_evidence)
        self._typical, self._members = fits[best], models[best].terms
        self._best = best
        self._ridges = study.slab.ridges[[model.scale for model in models]]
        self._full = np.array([len(model.terms) >= study.largest_size(block) for model in models])
        design = self._typical.design
        crosses = [design @ fit.design.T for fit in fits]
        explained: list[Array] = [
            cross @ fit.inverse @ cross.T for cross, fit in zip(crosses, fits, strict=True)
        ]
        explained[best] = np.linalg.inv(self._typical.inverse)
        self._explained = np.hstack(explained).astype(np.float32)
        residuals = [expansion.response - fit.coefficients @ fit.design for fit in fits]
        self.sweep = expansion.sweep(np.vstack([*residuals, design]), squares is None)
        if study.terms.are_summed:
            self._held = np.array([*map(self._by_index, models, fits, strict=True)]).transpose(1, 2, 0)

    def _by_index(self, model: Model, fit: Solved) -> Array:
        """The score and information that each risk index has already."""
        assert self._terms.indices is not None
        held = np.zeros((2, self._terms.indices.max() + 1))
        keys = self._terms.indices_of(model.terms)[:, 0]
        precision = 1 / np.diag(fit.inverse)[fit.firsts]
        held[:, keys] = fit.coefficients[fit.firsts] * precision, precision - self._slab.ridges[model.scale]
        return held

    def _swaps(self, scores: Array, information: Array, solved: Array, odds: Array) -> Array:
        """The best log odds of replacing a member of the typical model, but for the newcomer's prior."""
        slab = self._slab
        fit = self._typical
        ridge = self._ridges[self._best]
        precision = 1 / np.diag(fit.inverse)
        lost = fit.coefficients * precision
        # A member that holds its place by a narrow margin lends no weight to unlinked terms.
        held = np.logaddexp(
            slab.log_factor(lost, (precision - ridge).clip(0), ridge) + odds[self._members], 0
        )
        lost, precision, held = (values.astype(np.float32) for values in (lost, precision, held))
        scores, information = scores[:, None] + solved * lost, information[:, None] + solved**2 * precision
        return (slab.log_factor(scores, information, np.float32(ridge)) - held).max(axis=1, initial=-np.inf)

    def _in_pairs(
        self,
        columns: Array,
        squares: Array,
        shared: tuple[Array, Array],
        typical: tuple[Array, Array],
        odds: Array,
    ) -> Array:
        """The log odds of terms beside a partner, by one of the likeliest few. Linkage can mask a term.

        Their plain correlations stand in for their rows'. The product of `shared` is what the model explains.
        """
        (scores, information), ridge = typical, self._ridges[self._best]
        alone = self._slab.log_factor(scores, information, ridge) + odds
        leads = np.argsort(-alone)[: int(np.ceil(self._lead_share * len(alone)))]
        lengths = np.sqrt(squares / (np.einsum("ij,ij->i", columns, columns) + 1e-30))
        own = alone[leads, None]
        cross = (columns @ columns[leads].T).T * lengths * lengths[leads, None] - shared[0][leads] @ shared[
            1
        ].T
        slope = cross / (information[leads, None] + np.float32(ridge))
        beside = self._slab.log_factor(
            scores - slope * scores[leads, None], (information - slope * cross).clip(0), np.float32(ridge)
        )
        pairs = own + beside + odds - np.logaddexp(np.logaddexp(own, 0), alone)
        pairs[np.arange(len(leads)), leads] = -np.inf
        best = pairs.max(axis=0, initial=-np.inf)
        best[leads] = np.maximum(best[leads], pairs.max(axis=1))
        return best

    def weigh(self, terms: Array, columns: Array, odds: Array) -> tuple[Array, Array, Array, Array]:
        """Added: [term, model] -> log factor, mode and variance. And [term] -> swapped in, or in a pair."""
        products, squares = self.sweep(columns)
        ridges = self._ridges.astype(np.float32)
        squares = (squares if self._squares is None else self._squares[terms]).astype(np.float32)
        scores, cross = np.split(products, [len(ridges)], axis=1)
        solved = cross @ self._typical.inverse.astype(np.float32)
        explained = (solved @ self._explained).reshape(len(terms), len(ridges), solved.shape[1])
        # Over an empty axis, einsum can read stray memory.
        taken = np.einsum("imk,ik->im", explained, solved) if solved.size else explained.sum(axis=2)
        information = (squares[:, None] - taken).clip(0)
        before: Array | float = (
            _NO_ROOM * self._full.astype(np.float32) - self._likelihood.corrections_of(terms)[self._scales].T
        )
        if not self._terms.are_summed:
            swaps = self._swaps(scores[:, self._best], information[:, self._best], solved, odds)
            if self._lead_share:
                own = odds[terms].astype(np.float32)
                typical = (scores[:, self._best], information[:, self._best])
                paired = self._in_pairs(columns, squares, (solved, cross), typical, own)
                swaps = np.maximum(swaps, (paired + _PAIR_MARGIN).clip(max=0) - own)
        else:
            swaps = np.full(len(terms), -np.inf)
            held = self._held[:, self._terms.indices_of(terms)[:, 0]]
            before = before + self._slab.log_factor(held[0], held[1].clip(0), ridges) * (held[1] > 0)
            scores, information = scores + held[0], information + held[1].clip(0)
        variance = 1 / (information + ridges)
        return self._slab.log_factor(scores, information, ridges) - before, scores * variance, variance, swaps


def expand_about(study: Study, points: list[Point], workers: Workers) -> list[Expansion]:
    def expand(index: int) -> Expansion:
        return study.blocks[index].likelihood.expand([point.models[index] for point in points])

    return list(workers.map(expand, range(len(study.blocks)), "Fitting models"))


def survey(
    study: Study,
    marginal: Marginal,
    expansions: list[Expansion],
    points: list[Point],
    weights: Array,
    log_odds: Array,
    lead_share: float,
    workers: Workers,
) -> Survey:
    """`log_odds` are the terms' prior ones. A `lead_share` of them are tried with their neighbours."""
    importance, log_factors, modes, variances = np.zeros((4, len(log_odds)), np.float32)
    out = Survey(importance, log_factors, modes, variances, np.zeros(len(log_odds), np.int64))
    shares = weights.astype(np.float32)
    squares = marginal.information if study.blocks[0].likelihood.is_quadratic else None  # which never change

    def models_of(index: int) -> _Models:
        return _Models(
            study,
            study.blocks[index],
            expansions[index],
            [p.models[index] for p in points],
            squares,
            lead_share,
        )

    def weigh(piece: tuple[int, Array]) -> None:
        index, terms = piece
        columns = study.blocks[index].likelihood.columns(terms)
        unit = expansions[index].unit
        factors, beta, variance, swaps = (shared or models_of(index)).weigh(terms, columns, log_odds)
        odds = log_odds[terms].astype(np.float32)
        out.importance[terms] = np.maximum(expit(factors + odds[:, None]) @ shares, expit(swaps + odds))
        out.log_factors[terms] = mean = log_sum(factors + np.log(shares), 1)
        given = np.exp(factors - mean[:, None]) * shares
        out.beta[terms] = (mode := (given * beta).sum(axis=1)) * unit
        out.variance[terms] = (given * (variance + (beta - mode[:, None]) ** 2)).sum(axis=1) * unit**2
        if not lead_share:
            out.hashes[terms] = hash_columns(columns)

    shared = models_of(0) if len(study.blocks) == 1 else None
    list(workers.map(weigh, pieces_of(study.blocks), "Weighing variants"))
    return out
