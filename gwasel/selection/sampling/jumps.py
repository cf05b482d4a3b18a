"""Jumps between the modes of a risk index.

An index has one coefficient, so variants with opposite effects make it one of two sums, and no walk leads
from one to the other. A jump replaces all of an index's members, if they are a set that the warm-up saw, by
another such set.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from gwasel.core.arrays import Array
from gwasel.selection.model.terms import Model, Terms


class Modes(NamedTuple):
    """Of one index."""

    number: int
    members: list[tuple[int, ...]]  # hot slots, in order
    shares: Array  # of the models seen


def modes_of(terms: Terms, hot: Array, models: list[Model]) -> list[Modes]:
    """For the indices that are in most of these models."""
    seen: dict[int, Counter[tuple[int, ...]]] = {}
    for model in models:
        owners = terms.indices_of(model.terms)[:, 0]
        for index in np.unique(owners).tolist():
            if np.isin(own := np.sort(model.terms[owners == index]), hot).all():
                seen.setdefault(index, Counter())[tuple(np.searchsorted(hot, own).tolist())] += 1
    return [
        Modes(index, list(counts), np.array(list(counts.values())) / counts.total())
        for index, counts in seen.items()
        if len(counts) > 1 and 2 * counts.total() > len(models)
    ]


def propose_jump(modes: Modes, slots: Array, owners: Array, rng: Generator) -> tuple[Array, float] | None:
    """The new slots and the log ratio of the proposals. `owners` are the slots' first indices."""
    if (held := tuple(sorted(slots[owners == modes.number].tolist()))) not in modes.members:
        return None
    old, new = modes.members.index(held), rng.choice(len(modes.shares), p=modes.shares)
    if old == new:
        return None
    others = slots[owners != modes.number]
    return np.append(others, modes.members[new]), float(np.log(modes.shares[old] / modes.shares[new]))
