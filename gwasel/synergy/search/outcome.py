"""The outcome as the counter sees it: groups of samples, each adding fixed weights to its cell."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array

VARIANCE_CUSHION = 0.25
"""Added to each occupied cell's variance in a binary outcome's score. Without it, one case at a fitted risk
of 0.001 scores 1000 in any set that isolates it, where the likelihood ratio gives 14."""

_STRATA, _RISK_ERROR = 8, 0.002  # fewer strata serve if they lose no more than this share of the variance
_DIGITS, _WIDEST_STEP = 3, 0.32  # a quantity is rounded to 27 levels, at most so many SDs apart


class Grouping(NamedTuple):
    kinds: Array  # [sample]
    signs: Array  # [kind, group] -> 1, -1 or 0
    weights: Array  # [group, channel]


class Layers(NamedTuple):
    """The observed outcome, then permutations of it, each as its difference from the observed."""

    kinds: Array  # [layer, sample]
    lists: Array  # [layer, turn, kind] -> twice one of its groups, plus 1 if negative; or a group beyond all
    weights: Array  # [layer, group, channel]
    totals: Array  # [layer, channel]


def _stacked(groupings: list[Grouping]) -> Layers:
    n_kinds, n_groups = np.max([each.signs.shape for each in groupings], axis=0)
    turns = max(np.count_nonzero(each.signs, axis=1).max() for each in groupings)
    lists = np.full((len(groupings), turns, n_kinds), 2 * n_groups, np.uint32)
    weights = np.zeros((len(groupings), n_groups, groupings[0].weights.shape[1]), np.float32)
    for layer, (_, signs, own) in enumerate(groupings):
        kinds, groups = np.nonzero(signs)
        lists[layer, (signs != 0).cumsum(axis=1)[kinds, groups] - 1, kinds] = 2 * groups + (
            signs[kinds, groups] < 0
        )
        weights[layer, : len(own), : own.shape[1]] = own
    totals = [np.bincount(each.kinds, minlength=len(each.signs)) @ each.signs for each in groupings]
    totals = [sizes @ own[: len(sizes)].astype(float) for sizes, own in zip(totals, weights, strict=True)]
    return Layers(np.array([each.kinds for each in groupings], np.uint8), lists, weights, np.array(totals))


def _on_grid(weights: Array, total: float) -> Array:
    """On this grid every sum is exact in float32, so no table depends on the order of adding."""
    grain = 2.0 ** np.ceil(np.log2(total + 512 * np.abs(weights).sum()) - 22)
    return np.where(weights > 0, np.maximum(np.round(weights / grain), 1), np.round(weights / grain)) * grain


class Outcome(ABC):
    values: Array
    strata: Array
    cushion, gaussian = 0.0, True

    @abstractmethod
    def observed(self, with_counts: bool) -> Grouping: ...

    @abstractmethod
    def change(self, values: Array) -> Grouping:
        """What must be added to the observed outcome to give this one."""

    def permuted(self, seed: int, number: int) -> Array:
        """The values, shuffled within strata."""
        keys = np.random.default_rng([seed, number]).random(len(self.values))
        shuffled = np.empty_like(self.values)
        shuffled[np.argsort(self.strata, kind="stable")] = self.values[np.argsort(self.strata + keys)]
        return shuffled

    def layers(self, permutations: range, seed: int, with_counts: bool) -> Layers:
        changes = (self.change(self.permuted(seed, number)) for number in permutations)
        return _stacked([self.observed(with_counts), *changes])


def stratify(risks: Array) -> Array:
    """Group fitted risks by k-means, on the scale on which their sampling variance is even: a quarter."""
    angles = np.arcsin(np.sqrt(risks)).round(9)
    ordered, distinct = np.sort(angles), np.unique(angles)
    running = np.append(0, ordered.cumsum())
    for count in range(1, _STRATA + 1):
        centres = np.linspace(distinct[0], distinct[-1], count) if len(distinct) > count else distinct
        for _ in range(30):
            cuts = np.searchsorted(ordered, (centres[1:] + centres[:-1]) / 2, "right")
            edges = np.unique([0, *cuts, len(ordered)])
            centres = np.diff(running[edges]) / np.diff(edges)
        if np.mean((ordered - centres.repeat(np.diff(edges))) ** 2) < _RISK_ERROR / 4:
            break
    return np.searchsorted(ordered[edges[1:] - 1], angles)


@dataclass
class Cases(Outcome):
    """Its channels are cases and controls; or, given risks, residuals and variances, and perhaps counts."""

    values: Array
    strata: Array
    risks: Array | None  # of each stratum
    cushion, gaussian = VARIANCE_CUSHION, False

    @staticmethod
    def given(cases: Array, risks: Array | None, scores: bool) -> Cases:
        if risks is None:
            return Cases(cases, np.zeros(len(cases), int), None)
        strata = stratify(risks)
        return Cases(cases, strata, np.bincount(strata, risks) / np.bincount(strata) if scores else None)

    def observed(self, with_counts: bool) -> Grouping:
        if self.risks is None:
            return Grouping(self.values, np.eye(2), np.array([[0.0, 1.0], [1.0, 0.0]]))
        risks, sizes = self.risks, np.bincount(self.strata)
        # Where the adjustment fits a stratum badly, the residuals vary more than it predicts.
        seen = np.bincount(self.strata, (self.values - risks[self.strata]) ** 2) / sizes
        variances = np.maximum(risks * (1 - risks), seen).clip(1e-30)
        by_stratum = _on_grid(np.column_stack([-risks, variances]), 1 + self.values.sum() + sizes @ variances)
        weights = np.vstack([np.column_stack([by_stratum, np.ones(len(risks))]), [1, 0, 0]])
        signs = np.column_stack([np.eye(len(risks)).repeat(2, axis=0), np.arange(2 * len(risks)) % 2])
        return Grouping(2 * self.strata + self.values, signs, weights[:, : 2 + with_counts])

    def change(self, values: Array) -> Grouping:
        weights = np.array([[1.0, -1.0 if self.risks is None else 0.0]])
        return Grouping(1 + values - self.values, np.array([[-1], [0], [1]]), weights)


class Quantity(Outcome):
    """Its channels are sums of values, whose variance is 1, and counts.

    The values are rounded, and written in balanced ternary. Each digit is a group, which a sample joins,
    leaves or ignores.
    """

    def __init__(self, values: Array, has_outliers: bool = False) -> None:
        self.values = (values - values.mean()) / max(values.std(), 1e-300)
        self.strata = np.zeros(len(values), int)
        if has_outliers:  # the farthest value then stands for a case
            self.cushion = VARIANCE_CUSHION * (self._step * (3**_DIGITS // 2)) ** 2

    @cached_property
    def _step(self) -> float:
        step = np.array(min(np.abs(self.values).max() / (3**_DIGITS // 2), _WIDEST_STEP) + 1e-9)
        return float(_on_grid(step, np.abs(self.values).sum() + 1e4))

    def _levels(self, values: Array) -> Array:
        return np.rint(values / self._step).clip(-(3**_DIGITS // 2), 3**_DIGITS // 2).astype(int)

    def _in_digits(self, levels: Array, count: int) -> Grouping:
        powers = 3 ** np.arange(count)
        signs = np.arange(3**count)[:, None] // powers % 3 - 1
        return Grouping(levels + 3**count // 2, signs, np.outer(powers * self._step, [1, 0]))

    def observed(self, with_counts: bool) -> Grouping:
        kinds, signs, weights = self._in_digits(self._levels(self.values), _DIGITS)
        return Grouping(kinds, np.column_stack([signs, np.ones(len(signs))]), np.vstack([weights, [0, 1]]))

    def change(self, values: Array) -> Grouping:
        return self._in_digits(self._levels(values) - self._levels(self.values), _DIGITS + 1)
