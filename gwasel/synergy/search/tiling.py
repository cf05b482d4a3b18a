"""Cuts all sets into numbered units of similar cost, without ever listing them."""

from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from math import comb

import numpy as np

from gwasel.core.arrays import Array, distinct_rows
from gwasel.synergy.search.rosters import PIECE
from gwasel.synergy.search.screen import CHANGES_BYTES

# None of these depends on the CPU or the memory, so that any machine can take up any unit.
_STRIPE_STEP = 512
_STRIPE_CALLS = 1 << 27
_UNIT_CALLS = 1 << 34


@dataclass(frozen=True)
class Tiling:
    """Ascending sets whose prefix lies before `prefix_stop` and whose end from `last_start` on."""

    order: int
    n_variants: int
    n_samples: int
    n_layers: int
    prefix_stop: int
    last_start: int

    def _prefixes_before(self, stop: int) -> int:
        return comb(min(stop - 1, self.prefix_stop), self.order - 1)

    @property
    def n_sets(self) -> int:
        inside = comb(self.prefix_stop, self.order) - comb(self.last_start, self.order)
        beyond = self.n_variants - self.prefix_stop
        return inside + beyond * comb(self.prefix_stop, self.order - 1)

    @cached_property
    def stripes(self) -> list[tuple[int, int]]:
        """Ranges of last variants."""
        steps = -(-(self.n_variants - self.last_start) // _STRIPE_STEP)
        most = min(max(_STRIPE_CALLS // (self.n_samples * _STRIPE_STEP), 2), 32)
        size = -(-steps // -(-steps // most)) * _STRIPE_STEP
        return list(pairwise([*range(self.last_start, self.n_variants, size), self.n_variants]))

    @property
    def stripe_size(self) -> int:
        return self.stripes[0][1] - self.stripes[0][0]

    @cached_property
    def _unit_size(self) -> int:
        cost = max(self.stripe_size, 4096) * max(self.n_samples, 2000) * self.n_layers
        return max(_UNIT_CALLS // (cost * 4 ** max(self.order - 3, 0)), 4 if self.n_layers > 16 else 32)

    @cached_property
    def _first_units(self) -> list[int]:
        counts = (-(-self._prefixes_before(stop) // self._unit_size) for _, stop in self.stripes)
        return [0, *accumulate(counts)]

    @property
    def n_units(self) -> int:
        return self._first_units[-1]

    @cached_property
    def _binomials(self) -> list[Array]:
        """Entry k - 1 holds C(i, k) for each variant i."""
        rows = [np.arange(self.prefix_stop, dtype=np.int64)]
        while len(rows) < self.order - 1:
            rows.append(np.cumsum(rows[-1]) - rows[-1])
        return rows

    def unit(self, number: int) -> tuple[int, Array]:
        """A unit's stripe, and its prefixes as [prefix, member]."""
        stripe = bisect_right(self._first_units, number) - 1
        start = (number - self._first_units[stripe]) * self._unit_size
        stop = min(start + self._unit_size, self._prefixes_before(self.stripes[stripe][1]))
        ranks = np.arange(start, stop)  # in the combinatorial number system
        prefixes = np.empty((len(ranks), self.order - 1), np.int64)
        for member in reversed(range(self.order - 1)):
            prefixes[:, member] = np.searchsorted(self._binomials[member], ranks, "right") - 1
            ranks -= self._binomials[member][prefixes[:, member]]
        return stripe, prefixes

    def sets_before(self, unit: int) -> int:
        """How many the earlier units hold. Those on the diagonal hold fewer than the others."""
        if unit >= self.n_units:
            return self.n_sets
        stripe = bisect_right(self._first_units, unit) - 1
        start, stop = self.stripes[stripe]
        rank, size = (unit - self._first_units[stripe]) * self._unit_size, self.order - 1
        # The prefixes before this one are all those below its last member, and some that end in that member.
        last = int(np.searchsorted(self._binomials[-1], rank, "right")) - 1 if size else 0
        below = comb(last, size) * bool(size)
        earlier = replace(self, n_variants=start, prefix_stop=min(self.prefix_stop, start)).n_sets
        inside = max(comb(last, self.order) - comb(start, self.order), 0)
        return (
            earlier
            + inside
            + below * (stop - max(start, last))
            + (rank - below) * (stop - max(start, last + 1))
        )

    def sample(self, count: int) -> Array:
        """Up to `count` distinct sets, drawn evenly and always alike."""
        rng = np.random.default_rng(0)
        prefixes = rng.integers(0, self.prefix_stop, (4 * count, self.order - 1))
        sets = np.column_stack([prefixes, rng.integers(self.last_start, self.n_variants, 4 * count)])
        sets.sort(axis=1)
        sets = sets[(np.diff(sets, axis=1) > 0).all(axis=1)]
        sets = sets[distinct_rows(sets)[0]]
        return sets[np.sort(rng.permutation(len(sets))[:count])]

    def thread_bytes(self) -> int:
        """Roughly what one thread holds: a stripe, the room to make it, prefixes and candidates."""
        prefixes = min(self._unit_size * self.order, self.prefix_stop)
        per_sample = self.stripe_size * 3 // 8 + 900 + 2 * prefixes + 32 * min(self.n_layers, 25)
        lists = 160 * (3 ** (self.order - 1) + 1) * min(self.n_samples, PIECE)
        candidates = 8 * 3**self.order * self.stripe_size * min(self.n_layers, 25)
        changes = CHANGES_BYTES * (self.n_samples > PIECE)
        return (32 << 20) + self.n_samples * per_sample + lists + candidates + changes

    def cpu_seconds(self) -> float:
        """A rough forecast, from rates measured with AVX-512."""
        per_set = (3e-9, 4e-9, 3e-8, 4e-7)[self.order - 1] + 2.5e-12 * self.n_samples
        return self.n_sets * per_set * (1 + 0.7 * (self.n_layers - 1))


def arrange(n_variants: int, first: Array | None, second: Array | None) -> tuple[Array, int, int]:
    """Order the variants so that the pairs between two lists are those of a Tiling.

    Returns that order, `prefix_stop` and `last_start`. A list not given holds every variant.
    """
    in_first, in_second = (np.ones(n_variants, bool) if m is None else m for m in (first, second))
    parts = (in_first & ~in_second, in_first & in_second, in_second & ~in_first)
    order = np.concatenate([np.flatnonzero(part) for part in parts])
    return order, int(in_first.sum()), int(parts[0].sum())
