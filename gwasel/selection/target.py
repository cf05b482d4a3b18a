"""The posterior that every sampler aims at: terms, their columns, their evidence and their prior.

A term is a variant under one coding, numbered variant * codings + coding.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.glm import fitted, regression
from gwasel.core.predictors import Predictors
from gwasel.selection.codings import CODINGS, recode
from gwasel.selection.evidence import Fitter, Terms, log_evidence
from gwasel.selection.prior import Prior

CONFOUNDER_PRECISION = 1 / 5**2


class Fit(NamedTuple):
    """One model at its mode. A quantitative outcome is in units of the residual SD."""

    design: Array  # [column, sample]
    precision: Array
    coefficients: Array
    predictor: Array
    residual: Array
    weights: Array
    unit: float  # that SD, or 1
    indices: Array  # [risk index] -> the score and information that its column has already

    def brief(self) -> "Fit":
        """Without the design, which is most of its memory."""
        vectors = {name: getattr(self, name).copy() for name in ("predictor", "residual", "weights")}
        return self._replace(design=np.empty((0, 0)), **vectors)


@dataclass(frozen=True)
class Target:
    predictors: Predictors
    outcome: Array  # 0 or 1; or, if quantitative, scaled to mean 0 and SD 1
    quantitative: bool
    confounders: Array  # [column, sample], each scaled to mean 0 and SD 1
    prior: Prior
    aic: bool
    scales: Array
    max_size: int
    codings: tuple[str, ...] = CODINGS[:1]
    a1_is_major: Array | None = None  # given, terms count the minor allele
    indices: Array | None = None  # [variant, k] -> its risk indices, padded with -1

    @property
    def n_variants(self) -> int:
        return self.predictors.n_variants

    @property
    def n_samples(self) -> int:
        return self.predictors.n_samples

    @property
    def largest_size(self) -> int:
        return min(self.max_size, self.n_variants)

    @cached_property
    def fixed(self) -> Array:
        """The intercept and the confounders."""
        return np.vstack([np.ones(self.n_samples), self.confounders]).astype(np.float32)

    @cached_property
    def fixed_precision(self) -> Array:
        return np.array([0.0, *[0.0 if self.aic else CONFOUNDER_PRECISION] * len(self.confounders)])

    @cached_property
    def _fixed_start(self) -> Array:
        precision = np.full(len(self.fixed), CONFOUNDER_PRECISION)
        return fitted(self.fixed, self.outcome, precision, self.quantitative).coefficients

    def fit_cost(self, size: float) -> float:
        """Roughly the nanoseconds of one exact fit."""
        columns = len(self.fixed) + size
        return 1000 + self.n_samples * (4 + 0.6 * columns + 0.04 * columns**2)

    def terms_of(self, variants: Array) -> Array:
        return (variants[:, None] * len(self.codings) + np.arange(len(self.codings))).ravel()

    def recode(self, counts: Array, terms: Array) -> Array:
        """Turn rows of allele counts, in place, into the centred columns of these terms."""
        variants, places = np.divmod(terms, len(self.codings))
        flipped = np.zeros(len(terms), bool) if self.a1_is_major is None else self.a1_is_major[variants]
        codings = np.array([CODINGS.index(name) for name in self.codings])[places]
        recode(
            counts,
            flipped,
            codings,
            self.predictors.absent(variants) if codings.any() else np.empty((0, 0), bool),
        )
        return counts

    def columns(self, terms: Array) -> Array:
        return self.recode(self.predictors.columns(terms // len(self.codings)), terms)

    def load(self, terms: Array, shared: Array | None = None) -> Terms:
        """Slots for these terms, the first of which may have their columns at hand."""
        if shared is None:
            shared = np.empty((0, self.n_samples), np.float32)
        variants = terms // len(self.codings)
        indices = np.empty((len(terms), 0), np.int64) if self.indices is None else self.indices[variants]
        return Terms(shared, self.columns(terms[len(shared) :]), variants, indices)

    def room_for(self, size: int) -> int:
        """The most model columns that this many terms can make."""
        return size * (1 if self.indices is None else self.indices.shape[1])

    def fitter(self, n_slots: int, size: int, reusing: Fitter | None = None) -> Fitter:
        """A fitter for models of up to `size` terms, which remembers no earlier fit."""
        n, fixed, room = self.n_samples, len(self.fixed), self.room_for(size)
        if reusing is None:
            work = regression(n, fixed + room, self.quantitative)
            work.design[:fixed, :n], work.response[:n] = self.fixed, self.outcome
            work.precision[:fixed] = self.fixed_precision
        else:
            work = reusing.work
        held, columns = np.full(room, -1), np.zeros(size, np.int64)
        start, guesses = self._fixed_start.copy(), np.zeros(n_slots)
        return Fitter(work, n, start, self.scales, self.aic, held, columns, guesses, np.zeros(2))

    @cached_property
    def empty_evidence(self) -> float:
        nothing = np.empty(0, np.int64)
        return log_evidence(nothing, 0, self.load(nothing), self.fitter(0, 0))

    def fit(self, terms: Array, scale: int) -> Fit:
        n, fitter = self.n_samples, self.fitter(len(terms), len(terms))
        log_evidence(np.arange(len(terms)), scale, self.load(terms), fitter)
        work, fixed, unit = fitter.work, len(self.fixed), float(np.sqrt(fitter.summary[1]))
        size = fixed + int(fitter.summary[0])
        design, coefficients = work.design[:size, :n], work.coefficients[:size] / unit
        residual, weights = work.residual[:n] / unit, work.weights[:n]
        indices = np.zeros((0 if self.indices is None else self.indices.max() + 1, 2))
        if self.indices is not None:
            sums = design[fixed:] - (design[fixed:] @ weights / weights.sum())[:, None]
            information = sums**2 @ weights
            scores = coefficients[fixed:] * information + sums @ residual
            indices[fitter.held[: size - fixed]] = np.column_stack([scores, information])
        return Fit(
            design,
            work.precision[:size],
            coefficients,
            work.predictor[:n] / unit,
            residual,
            weights,
            unit,
            indices,
        )
