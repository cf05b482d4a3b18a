"""The covariate that --interact names."""

from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.io.people.covariates import Covariate

MOST_ARMS = 3


class Exposure(NamedTuple):
    name: str
    values: Array  # numbers, or the codes of categories
    is_quantity: bool
    arms: Array  # its levels if they are few, and otherwise its thirds
    labels: list[str]

    @property
    def has_levels(self) -> bool:
        return len(np.unique(self.values)) == len(self.labels)

    @property
    def columns(self) -> Array:
        """Centred: an indicator for each level but the first, or else the values."""
        rows = self.arms == np.arange(1, len(self.labels))[:, None] if self.has_levels else self.values[None]
        return rows - rows.mean(axis=1, keepdims=True)


def exposure_of(covariate: Covariate, kept: Array) -> Exposure:
    values = covariate.values[kept]
    levels, arms = np.unique(values, return_inverse=True)
    if len(levels) < 2:
        raise InputError(f"--interact: {covariate.name} does not vary among the analysed samples.")
    if covariate.levels and len(levels) > MOST_ARMS:
        raise InputError(
            f"--interact: {covariate.name} has {len(levels)} categories. Compare two, with --keep."
        )
    labels = [
        covariate.levels[int(level)] if covariate.levels else f"{level:g}" for level in levels[:MOST_ARMS]
    ]
    if len(levels) > MOST_ARMS:
        edges = np.quantile(values, [1 / 3, 2 / 3])
        arms = np.unique(np.searchsorted(edges, values), return_inverse=True)[1]
        labels = [
            f"{values[arms == arm].min():g} to {values[arms == arm].max():g}" for arm in range(arms.max() + 1)
        ]
    return Exposure(covariate.name, values, not covariate.levels, arms, labels)


def with_products(names: list[str], confounders: Array, exposure: Exposure) -> tuple[list[str], Array]:
    """The exposure's products with the other covariates follow them."""
    others = [index for index, name in enumerate(names) if name.split("=")[0] != exposure.name]
    marks = (
        [f"{exposure.name}={label}" for label in exposure.labels[1:]]
        if len(exposure.columns) > 1
        else [exposure.name]
    )
    products = [column * confounders[others] for column in exposure.columns]
    return names + [f"{names[index]}:{mark}" for mark in marks for index in others], np.vstack(
        [confounders, *products]
    )
