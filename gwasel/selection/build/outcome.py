"""People's outcome as least squares about a fit, and what that misses where scores are skewed."""

from dataclasses import dataclass, field

import numpy as np

from gwasel.core.arrays import Array, batches
from gwasel.core.job import Workers
from gwasel.null.model import NullFit, NullModel, Weighted
from gwasel.selection.model.cumulants import Law, skew_corrections
from gwasel.selection.model.marginal import Marginal
from gwasel.selection.model.people import Unrelated
from gwasel.selection.model.slab import Slab
from gwasel.selection.model.terms import Terms

_MANY_TIED, _SKEW, _KURTOSIS = 0.2, 0.3, 4.0  # of a quantity whose scores are far from normal
_CORRECTED_FROM, _CORRECTED_ERROR = 2.5, 0.25  # abs(z); or in a log evidence
_UNSEEN = 0.01  # such an error
_MOST_GAINED = 2.0  # by one correction. Variants in LD would each gain it, and enter the model for that alone
# The same abs(z) and gain where fits are exact, and corrections only guide proposals.
_IF_SEPARATED = 1.0, 8.0


@dataclass(frozen=True)
class Outcome:
    terms: Terms
    slab: Slab
    null: NullModel
    workers: Workers
    is_separated: bool = field(default=False, kw_only=True)  # by strong signals, which skew every score

    def space(self, pulls: Array, weights: Array, unit: float = 1.0) -> Unrelated:
        space = Unrelated(self.terms, Weighted(self.null.fixed, pulls / unit, weights))
        space.unit = unit
        return space

    def plain(self) -> tuple[Unrelated, NullFit | None]:
        """About the fit of the covariates alone."""
        fit = self.null.fit()
        return self.space(fit.pulls, fit.weights), fit

    def standardised(self, space: Unrelated, found: Marginal) -> Marginal:
        """A quantity's effects are in SDs of what the covariates leave."""
        if not self.null.gaussian:
            return found
        sd = max(float(np.sqrt(space.response @ space.response / space.weighted.freedom)), 1e-6)
        return Marginal(found.scores / sd, found.information, sd)

    def law(self, fit: NullFit | None, residuals: Array) -> Law | None:
        """Of the residuals, unless the normal law will do. Only a quantity needs no fit."""
        null = self.null
        if not null.gaussian:
            assert fit
            return Law.of_cases(fit.means) if null.times is None else Law.of_events(fit.means)
        if np.unique_counts(null.outcome).counts.max() <= max(_MANY_TIED * len(residuals), 1):
            return None
        values = (residuals - residuals.mean()) / max(residuals.std(), 1e-300)
        is_odd = abs(np.mean(values**3)) > _SKEW or np.mean(values**4) > _KURTOSIS
        return Law.of_residuals(residuals) if is_odd else None

    def adjusted(self, weighted: Weighted, terms: Array) -> Array:
        """The columns whose products with the residuals of `law` are the scores."""
        rows = weighted.rows(self.terms.columns(terms))
        return rows if self.null.gaussian else rows / weighted.roots

    def _cubic_errors(self, z: Array, information: Array) -> Array:
        """In a log evidence or a log P, from the third cumulant."""
        centred = self.null.outcome - self.null.outcome.mean()
        skew = 1 if self.null.times is not None else abs(np.mean(centred**3)) / centred.var()
        return np.abs(z) ** 3 * skew / (6 * np.sqrt(information) + 1e-30)

    def are_normal(self, z: Array, information: Array) -> Array:
        """Whether scores are so near to normal that no correction would show, as for many cases."""
        if self.null.gaussian or self.null.times is not None or self.is_separated:
            return np.zeros(len(z), bool)
        return self._cubic_errors(z, information) + z**4 / (12 * information + 1e-30) < _UNSEEN

    def corrections(
        self, weighted: Weighted, law: Law | None, z: Array, information: Array, first: int = 0
    ) -> Array:
        """[scale, term] -> what skew adds to the log evidence, for the terms from `first` on."""
        if law is None:
            return np.empty((1, 0), np.float32)
        out, slab = np.zeros((len(self.slab), len(z)), np.float32), self.slab
        least, most = _IF_SEPARATED if self.is_separated else (_CORRECTED_FROM, _MOST_GAINED)
        matters = (self._cubic_errors(z, information) > _CORRECTED_ERROR) | (np.abs(z) > least)
        for some in batches(np.flatnonzero(matters & ~self.are_normal(z, information)), 64):
            ridges = slab.ridges / information[some, None]
            out[:, some] = skew_corrections(
                self.adjusted(weighted, first + some), z[some], ridges, slab.aic, law
            ).T
        return out.clip(max=0 if self.null.gaussian else most)
