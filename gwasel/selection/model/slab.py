"""The prior on the effects of included terms: N(0, s²), with one s for a block, from a grid."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gwasel.core.arrays import Array

TYPICAL_VARIANCE = 0.375
"""Of the allele count at a frequency of 0.25."""

LARGEST_SCALE = 3.2

_FLOOR_IN_ERRORS = 4.0
_AIC_RIDGE = 0.02  # keeps collinear columns apart in single precision


def default_scales(
    standard_error: float, largest: float = LARGEST_SCALE, highest_floor: float = 0.8
) -> tuple[float, ...]:
    """From effects that the study could see. Smaller ones would admit hundreds of invisible variants."""
    floor = float(f"{min(_FLOOR_IN_ERRORS * standard_error, highest_floor):.4g}")
    doublings = max(math.ceil(math.log2(max(largest / floor, 1)) - 1e-9), 0)
    return tuple(floor * 2**step for step in range(doublings + 1))


@dataclass(frozen=True)
class Slab:
    scales: Array
    aic: bool = False  # the paper's evidence, which has no slab and charges 1 for each coefficient
    weights: Array | None = None  # of the scales, where many blocks have learned them

    def __len__(self) -> int:
        return len(self.scales)

    @property
    def chances(self) -> Array:
        weights = np.ones(len(self)) if self.weights is None else self.weights.astype(float)
        return weights / weights.sum()

    @cached_property
    def ridges(self) -> Array:
        """[scale] -> the prior precision, for quadratic evidences."""
        return np.full(len(self), _AIC_RIDGE) if self.aic else self.scales**-2.0
