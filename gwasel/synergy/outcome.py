"""The outcome as the counter sees it: kinds of samples, each adding fixed weights to its cell."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array

STRATA = 8


class Layers(NamedTuple):
    """The observed outcome, then permutations of it, each as its difference from the observed."""

    kinds: Array  # [layer, sample]
    weights: Array  # [layer, kind, channel]


def stratify(risks: Array) -> Array:
    """Group fitted risks by k-means, on the scale on which their sampling variance is even."""
    angles = np.arcsin(np.sqrt(risks)).round(9)
    centres = np.unique(angles)
    if len(centres) > STRATA:
        centres = np.linspace(centres[0], centres[-1], STRATA)
    for _ in range(30):
        nearest = np.searchsorted((centres[1:] + centres[:-1]) / 2, angles)
        strata = np.unique(nearest, return_inverse=True)[1]
        centres = np.bincount(strata, angles) / np.bincount(strata)
    return strata


@dataclass(frozen=True)
class Outcome:
    """Cases, with the risks that the adjustment alone gives them."""

    cases: Array
    strata: Array
    risks: Array | None  # of each stratum; None to count cases and controls instead

    @staticmethod
    def given(cases: Array, risks: Array | None, scores: bool) -> "Outcome":
        if risks is None:
            return Outcome(cases, np.zeros(len(cases), int), None)
        strata = stratify(risks)
        means = np.bincount(strata, risks) / np.bincount(strata)
        return Outcome(cases, strata, means if scores else None)

    def _observed(self) -> tuple[Array, Array]:
        if self.risks is None:
            return self.cases, np.array([[0.0, 1.0, 1.0], [1.0, 0.0, 1.0]])
        kinds, risks = 2 * self.strata + self.cases, np.repeat(self.risks, 2)
        residuals = np.arange(len(risks)) % 2 - risks
        # Where the adjustment fits a stratum badly, the residuals vary more than it predicts.
        seen = np.bincount(self.strata, residuals[kinds] ** 2) / np.bincount(self.strata)
        weights = np.column_stack([residuals, np.maximum(risks * (1 - risks), seen.repeat(2))])
        # On this grid every sum is exact in float32, so no table depends on the order of adding.
        grain = 2.0 ** np.ceil(np.log2(np.abs(weights[kinds]).sum(axis=0).max()) - 23)
        weights = np.round(weights / grain) * grain
        weights[:, 1] = np.maximum(weights[:, 1], grain)
        return kinds, np.column_stack([weights, np.ones(len(risks))])

    def permuted(self, seed: int, number: int) -> Array:
        """The cases, shuffled within strata."""
        keys = np.random.default_rng([seed, number]).random(len(self.cases))
        shuffled = np.empty_like(self.cases)
        shuffled[np.argsort(self.strata, kind="stable")] = self.cases[np.argsort(self.strata + keys)]
        return shuffled

    def layers(self, permutations: range, seed: int, with_counts: bool) -> Layers:
        """Channels are cases and controls, or residuals and variances; then perhaps plain counts."""
        observed, base = self._observed()
        kinds = np.empty((1 + len(permutations), len(self.cases)), np.uint8)
        weights = np.zeros((len(kinds), max(len(base), 3 if permutations else 0), 3), np.float32)
        kinds[0], weights[0, : len(base)] = observed, base
        for layer, number in enumerate(permutations, 1):
            shuffled = self.permuted(seed, number)
            kinds[layer] = (shuffled != self.cases) * (1 + shuffled)
            weights[layer, 1], weights[layer, 2] = base[0] - base[1], base[1] - base[0]
        return Layers(kinds, np.ascontiguousarray(weights[:, :, : 2 + with_counts]))
