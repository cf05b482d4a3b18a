"""The narrow indicators of a prior, such as genes, whose coefficients `carrying` moves with the model."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import log_ndtr

from gwasel.core.arrays import Array
from gwasel.selection.carrying import Carrier, weigh_changes
from gwasel.selection.probit import Probit

_WIDEST = 512  # groups; carrying an indicator costs a term for each
_LARGEST_FAMILY = 256


class Narrow:
    """`indicators` are all the sparse ones, as [group, column]; `groups` are those of the variants."""

    def __init__(self, indicators: sparse.csc_array, sizes: Array, groups: Array) -> None:
        self.columns = np.flatnonzero(np.diff(indicators.indptr) <= _WIDEST)
        self._by_column, self._groups = indicators[:, self.columns], groups
        self._rows = rows = self._by_column.tocsr()
        widths = rows @ (sizes @ rows) / np.maximum(self.counts, 1)
        self._layout = rows.indptr.astype(np.int64), self.columns[rows.indices], widths.astype(np.float32)

    @property
    def counts(self) -> Array:
        """[group] -> the narrow indicators that mark it."""
        return np.diff(self._rows.indptr)

    @cached_property
    def families(self) -> Array:
        """[variant] -> a number shared with others whose first narrow indicator is the same, or -1."""
        families = np.full(len(self._groups), -1, np.int32)
        variants = np.flatnonzero(self.counts[self._groups])
        firsts = self._rows.indices[self._rows.indptr[self._groups[variants]]]
        order = np.argsort(firsts, kind="stable")
        ranks = np.arange(len(order)) - np.searchsorted(firsts[order], firsts[order])
        families[variants[order]] = np.cumsum(ranks % _LARGEST_FAMILY == 0) - 1
        return families

    def lifted_by(self, members: Array) -> Array:
        """The groups that share a narrow indicator with any of these variants."""
        return np.unique(self._by_column[:, self._rows[self._groups[members]].indices].indices)

    def relatives(self, variants: Array) -> tuple[Array, Array]:
        """Places in `variants`, sorted by family, and the span there of each one's family, or of itself."""
        families = self.families[variants]
        keys = np.where(families >= 0, families, -1 - np.arange(len(variants)))
        order = np.argsort(keys, kind="stable")
        return order, np.column_stack(
            [np.searchsorted(keys[order], keys, side) for side in ("left", "right")]
        )

    def carrier(self, room: int, probit: Probit) -> Carrier:
        """For models of up to this size."""
        before, after = np.zeros((2, room), np.int64)
        ends, saved = np.zeros(3, np.int64), probit.coordinates.copy()
        return Carrier(*self._layout, before, after, np.zeros((2, room)), ends, saved)

    def weigh(self, probit: Probit, groups: Array, model: Array, positions: Array, added: Array) -> Array:
        """What `weigh_changes` finds. `groups` are those of the slots."""
        room, out = len(model) + 1, np.empty((2, len(added)))
        carrier, trial = self.carrier(room, probit), np.empty(room, np.int64)
        weigh_changes(model, positions, added, groups, carrier, probit, trial, out)
        return out

    def given_model(self, probit: Probit, members: Array, groups: Array) -> tuple[Array, Array]:
        """Unbiased estimates from one draw, for each of these groups.

        They are the prior odds of adding a variant to these members, as a log, and its mean prior chance.
        """
        slots = np.concatenate([groups, self._groups[members]])
        added, model = np.split(np.arange(len(slots)), [len(groups)])
        odds, values = self.weigh(probit, slots, model, np.full(len(groups), -1), added)
        return odds, np.exp(odds + log_ndtr(-values)).clip(1e-300)
