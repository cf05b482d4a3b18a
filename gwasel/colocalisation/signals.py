"""A signal as colocalisation sees it, whichever kind of input it came from."""

from typing import Any, NamedTuple

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.job import Shelve

RECORD = np.dtype([("site", np.int32), ("log_factor", np.float32), ("sign", np.int8)])
"""A row among the input's variants; its log Bayes factor; and the sign of A1's effect, or 0 if unknown."""

LEAST_R2 = 0.1
"""Of a variant that is in LD with a signal's lead."""


class Signal(NamedTuple):
    trait: str | None
    number: int | None  # None if it is too weak to be listed alone
    lead: int
    records: Any  # a slice of it is an array of RECORD; it may be on disk
    log_sum: float  # of its Bayes factors
    in_ld: Any  # the sites in LD with its lead, which may be on disk too; None if they are not known
    window: tuple[int, int] | None
    """Variants between these places were analysed, and have a factor of 0 if they have no record.

    Without a window, only those with a record were analysed.
    """


def shelved_signal(
    shelf: Shelve, trait: str | None, number: int | None, lead: int, records: Array,
    window: tuple[int, int] | None = None, in_ld: Array | None = None,
) -> Signal:  # fmt: skip
    logs = records["log_factor"].astype(float)
    total = float((top := logs.max()) + np.log(np.exp(logs - top).sum()))
    return Signal(trait, number, lead, shelf(records), total, None if in_ld is None else shelf(in_ld), window)


def records_of(sites: Array, log_factors: Array, signs: Array | int = 0) -> Array:
    records = np.empty(len(sites), RECORD)
    records["site"], records["log_factor"], records["sign"] = sites, log_factors, signs
    return records


class Side(NamedTuple):
    """One input, and how its variants map to those that both inputs have."""

    signals: list[Signal]
    n_tests: int  # the variants that were searched for them, summed over the traits
    common: Array  # [site] -> its number among those, or -1
    flips: Array  # [site] -> 1 where its A1 is the common variant's, -1 where it is not, and 0 if unknown
    places: Array  # [common variant] -> along this input's own genome
