"""Several studies that share no samples, and share a model.

A member has an effect in each study. They are N(0, s² [(1 - ρ) I + ρ 11ᵀ]), with the genome's ρ. A few have
independent effects instead, or act in one study alone. These patterns are a variant's terms.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.job import Workers
from gwasel.core.lanes import WIDTH
from gwasel.selection.model.likelihood import Independent, Likelihood
from gwasel.selection.model.terms import Terms

N_COMMON = 2
"""The patterns that act in every study come first: correlated effects, and then independent ones."""

_BARRED = -60.0  # the log evidence of a variant that has a usable result in no study


class Sharing(NamedTuple):
    """The prior on a member's effects across the studies."""

    correlation: float
    shares: Array  # [pattern]


@dataclass(frozen=True)
class Patterns(Terms):
    def most_coefficients(self, size: int) -> int:
        return size * (self.each - N_COMMON)


def pattern_names(studies: tuple[str, ...]) -> tuple[str, ...]:
    return ("correlated", "independent", *(f"only_{name}" for name in studies))


def _by_term(by_study: Array) -> Array:
    """From [..., study, variant]. A term's column is its variant's, in the studies where it acts."""
    common = by_study.sum(axis=-2, keepdims=True).repeat(N_COMMON, axis=-2)
    return np.concatenate([common, by_study], axis=-2).swapaxes(-1, -2).reshape(*by_study.shape[:-2], -1)


@dataclass(kw_only=True)
class Joint(Likelihood):
    """`scores`, `diagonal` and `among` are for effects that are equal wherever a term acts."""

    studies: list[Independent]  # each over all the variants, with zeros for those that it lacks
    barred: Array  # variants
    correlations: Array  # [pattern that acts in every study] -> ρ

    @staticmethod
    def of(studies: list[Independent], barred: Array, n_scales: int, sharing: Sharing) -> Joint:
        each = N_COMMON + len(studies)
        joint = Joint(
            bounds=studies[0].bounds * each,
            scores=_by_term(np.array([study.scores for study in studies])),
            diagonal=_by_term(np.array([study.diagonal for study in studies])),
            units=np.ones(studies[0].n_blocks),
            corrections=np.empty((n_scales, studies[0].bounds[-1] * each), np.float32),
            studies=studies,
            barred=barred,
            correlations=np.zeros(N_COMMON),
        )
        joint.share(sharing)
        return joint

    @property
    def each(self) -> int:
        return N_COMMON + len(self.studies)

    def share(self, sharing: Sharing) -> None:
        """In place. The sampler gives a variant's terms equal parts of its prior, which this corrects."""
        corrections = self.corrections.reshape(len(self.corrections), -1, self.each)
        corrections[0] = np.log(self.each * sharing.shares)
        corrections[0, self.barred] = _BARRED
        corrections[1:], self.correlations[0] = corrections[0], sharing.correlation

    @cached_property
    def by_study(self) -> Array:
        """[scores or diagonal, study, variant], with room for a vector's load to run past the last."""
        both = [[each.scores for each in self.studies], [each.diagonal for each in self.studies]]
        return np.pad(both, ((0, 0), (0, 0), (0, WIDTH)))

    def gram_rows(self, block: int, term: int) -> tuple[int, Array]:
        """Whatever its pattern, a term's row is its variant's in each study, end to end."""
        variant = term // self.each
        return term, np.concatenate([study.grams[block](variant, variant + 1) for study in self.studies], 1)

    def among(self, block: int, terms: Array) -> Array:
        variants, patterns = np.divmod(terms, self.each)
        gram = np.zeros((len(terms), len(terms)), np.float32)
        for number, study in enumerate(self.studies, N_COMMON):
            acts = (patterns < N_COMMON) | (patterns == number)
            gram += study.among(block, variants) * np.outer(acts, acts)
        return gram

    def background_effects(self, effects: Array, workers: Workers) -> Array:
        """The mean of the studies' backgrounds, weighted by their information."""
        effects, weights = effects.reshape(-1, self.each), self.by_study[1].sum(axis=1, dtype=float)
        common = effects[:, :N_COMMON].sum(axis=1)
        small = [
            study.background_effects(common + own, workers)
            for study, own in zip(self.studies, effects[:, N_COMMON:].T, strict=True)
        ]
        return np.average(small, axis=0, weights=weights).repeat(self.each)
