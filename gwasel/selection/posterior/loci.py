"""Loci: stretches of variants in LD that more likely than not hold a signal."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gwasel.core.arrays import Array, offsets
from gwasel.selection.posterior.signals import LIKELY, Signal

_HELD = 0.97  # of each signal, so that one faint proxy does not stretch a locus


class Locus(NamedTuple):
    variants: Array  # by falling PIP
    chance: float
    n_signals: float  # expected
    signals: list[int]


def loci(signals: list[Signal], places: Array | None, pips: Array) -> list[Locus]:
    """In the order of the variants.

    Signals that overlap share one, which takes in all that lies within it.
    """
    likely = [number for number, signal in enumerate(signals) if signal.chance >= LIKELY]
    groups = [signals[number].holding(_HELD) for number in likely]
    if not groups:
        return []
    if places is not None:
        order = np.argsort(places, kind="stable")
        ends = np.array([(places[group].min(), places[group].max() + 1) for group in groups])
        groups = [order[start:stop] for start, stop in np.searchsorted(places[order], ends)]
    members = np.concatenate(groups)
    holds = sparse.csr_array((np.ones(len(members)), members, offsets(np.array(list(map(len, groups))))))
    count, labels = connected_components(holds @ holds.T)
    found = []
    for together in (np.flatnonzero(labels == label) for label in range(count)):
        variants = np.unique(np.concatenate([groups[index] for index in together]))
        variants, own = (
            variants[np.argsort(-pips[variants], kind="stable")],
            [likely[index] for index in together],
        )
        chance = max(-np.expm1(sum(signals[number].log_absent for number in own)), pips[variants[0]])
        found.append(Locus(variants, float(chance), float(pips[variants].sum()), own))
    return sorted(found, key=lambda locus: locus.variants.min())
