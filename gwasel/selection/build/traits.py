"""From a molecular trait and the variants of its window to a block.

Neighbouring traits have most of their variants in common, so those are read once for all of them.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.job import InTurn
from gwasel.core.packed import Decoded, Probes, Stretch
from gwasel.core.predictors import Predictors
from gwasel.null.flaws import is_not_normal, normal_scores
from gwasel.null.model import NullModel, Weighted
from gwasel.selection.build.associations import associations
from gwasel.selection.build.outcome import Outcome
from gwasel.selection.model.likelihood import Independent
from gwasel.selection.model.marginal import Marginal
from gwasel.selection.model.people import Unrelated
from gwasel.selection.model.slab import Slab
from gwasel.selection.model.terms import Terms

VALUES_HELD = 1 << 24
_MANY_TIED = 0.05  # of the samples, at one value


def neighbourhoods(starts: Array, stops: Array) -> list[Array]:
    """Runs of windows, which come by their starts. A run is at most twice as long as its longest."""
    runs, first = [], 0
    while first < len(starts):
        runs.append(np.arange(first, first := int(np.searchsorted(starts, stops[first]))))
    return runs


class Neighbourhood:
    """The variants of a run of windows."""

    def __init__(self, predictors: Predictors, variants: Array, covariates: Array) -> None:
        self.predictors, self.variants, self.covariates = predictors, variants, covariates
        self._packed, self._terms = predictors.packed(variants), Terms(predictors)
        self.held = (
            self._terms.columns(variants) if predictors.n_samples * len(variants) <= VALUES_HELD else None
        )

    def columns(self, indices: Array) -> Array:
        """Centred."""
        return self._terms.columns(self.variants[indices]) if self.held is None else self.held[indices]

    def stretch(self, span: slice) -> Stretch:
        if self._packed:
            return self._packed.part(span)
        return Decoded(self.columns, np.arange(span.start, span.stop), self.predictors.n_samples)

    @cached_property
    def norms(self) -> Array:
        assert self.held is not None
        return np.sqrt(np.einsum("ij,ij->i", self.held, self.held)).clip(1e-15)

    @cached_property
    def information(self) -> Array:
        """For the traits that every sample has."""
        ones = np.ones(self.predictors.n_samples)
        weighted = Weighted(np.vstack([ones, self.covariates]), ones, ones)
        return weighted.information(self.stretch(slice(0, len(self.variants))))


class Window(Predictors):
    """Some of a neighbourhood's variants, in the samples that have a trait. Its LD is that of all samples."""

    def __init__(self, around: Neighbourhood, span: slice, is_known: Array) -> None:
        self._around, self._span, self._stretch = around, span, around.stretch(span)
        self._own = None if is_known.all() else np.flatnonzero(is_known)
        self.n_samples, self.n_variants = int(is_known.sum()), span.stop - span.start

    def columns(self, indices: Array) -> Array:
        columns = self._around.columns(indices + self._span.start)
        return columns if self._own is None else columns.take(self._own, axis=1)

    def absent(self, indices: Array) -> Array:
        raise NotImplementedError("Only other codings than the additive need it.")

    def correlations(self, indices: Array, others: Array | None = None) -> Array:
        around, span = self._around, self._span
        if around.held is None:
            variants = around.variants[span]
            return around.predictors.correlations(
                variants[indices], None if others is None else variants[others]
            )
        others, held, norms = indices if others is None else others, around.held[span], around.norms[span]
        left = held[indices] / norms[indices, None]
        products = (left @ held.T)[:, others] if 2 * len(others) > len(held) else left @ held[others].T
        return (products / norms[others]).clip(-1, 1)

    def _spread(self, probes: Probes) -> Probes:
        if self._own is None:
            return probes
        vectors = np.zeros((len(probes), self._around.predictors.n_samples), np.float32)
        vectors[:, self._own] = probes.vectors
        return Probes(vectors)

    def products(self, probes: Probes) -> Array:
        """With `squares`, it serves as a stretch of all its variants. They are centred over all samples."""
        return self._stretch.products(self._spread(probes))

    def squares(self, weights: Probes) -> Array:
        return self._stretch.squares(self._spread(weights))

    def information(self, weighted: Weighted) -> Array:
        return self._around.information[self._span] if self._own is None else weighted.information(self)  # type: ignore[arg-type]


def scored(values: Array, covariates: Array) -> tuple[NullModel, Weighted]:
    """A trait's normal scores. If the covariates leave it far from normal, the scores of what they leave."""
    null, ones = NullModel(normal_scores(values / np.ptp(values)), True, covariates), np.ones(len(values))
    left = (weighted := Weighted(null.fixed, null.outcome, ones)).response
    # The residuals of tied values differ only by the covariates, and ranks would magnify that.
    is_tied = np.unique_counts(values).counts.max() > max(_MANY_TIED * len(values), 1)
    if not is_tied and left.std() > 1e-6 and is_not_normal(left / left.std()):
        null = null._replace(outcome=normal_scores(left) * left.std())
        weighted = Weighted(null.fixed, null.outcome, ones)
    return null, weighted


@dataclass(frozen=True)
class _Projected(Outcome):
    weighted: Weighted

    def plain(self) -> tuple[Unrelated, None]:
        """A quantity needs no fit beyond its projection."""
        return Unrelated(self.terms, self.weighted), None


class TraitBlock(NamedTuple):
    outcome: _Projected
    likelihood: Independent
    marginal: Marginal

    def tests(self) -> tuple[Array, Array, Array]:
        """Each variant alone: its effect, its standard error and -log10 P."""
        return associations(self.outcome, self.marginal)

    def gram(self, terms: Array) -> Array:
        rows = self.outcome.weighted.rows(self.outcome.terms.predictors.columns(terms))
        return rows @ rows.T


def block_of(around: Neighbourhood, span: slice, values: Array, slab: Slab) -> TraitBlock:
    """`values` are NaN where the trait is missing. Effects are in SDs of its normal scores."""
    is_known = ~np.isnan(values)
    window = Window(around, span, is_known)
    null, weighted = scored(values[is_known].astype(float), around.covariates.compress(is_known, axis=1))
    left, freedom, terms = weighted.response, weighted.freedom, Terms(window)
    sd = float(np.sqrt(left @ left / freedom))
    scores, information = window.products(Probes(left[None] / sd))[:, 0], window.information(weighted)
    # Rounding would leave a variant that does not vary in these samples some score, and no information.
    is_testable = information > 1e-3
    marginal = Marginal(scores * is_testable * 1.0, information * is_testable, sd)
    outcome = _Projected(terms, slab, null, InTurn(), weighted)
    skew = outcome.law(None, left)
    corrections = outcome.corrections(weighted, skew, marginal.z, information)

    def gram_rows(first: int, stop: int) -> Array:
        return window.products(Probes(weighted.projected(window.columns(np.arange(first, stop))))).T

    likelihood = Independent(
        bounds=np.array([0, window.n_variants]),
        scores=marginal.scores.astype(np.float32),
        diagonal=marginal.information.astype(np.float32),
        units=np.array([sd]),
        corrections=corrections,
        # A few rare alleles could fit all that is not 0 in a trait, and so leave it no variance.
        noise=None if skew else np.array([[freedom, freedom]], float),
        grams=[gram_rows],
        variances=np.zeros(1),
    )
    return TraitBlock(outcome, likelihood, marginal)
