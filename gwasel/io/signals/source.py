"""What every reader of signals gives."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasel.colocalisation.signals import Signal
from gwasel.core.arrays import Array
from gwasel.io.sites.variants import Variants

LEAST_LOG_FACTOR = np.log(20)
"""Of a signal's best variant. Under the usual priors, less cannot make a shared cause likelier than not."""

WHILE_JOINING = 2.7
"""The memory that joining two inputs takes, over what their variants hold."""

_UNPLACED_STEP = 1000


class Surroundings(NamedTuple):
    """What a plot shows of a signal's locus."""

    sites: Array
    scores: Array  # -log10 P
    r2: Array | None = None  # with its lead


class Source(NamedTuple):
    variants: Variants  # whose GIVEN is the rsID, if there is one
    signals: list[Signal]
    n_tests: int  # the variants that were searched for them, summed over the traits
    surroundings: Callable[[int], Surroundings] | None
    kind: str  # for the log and the manifest
    is_analysed: Array | None = None


def with_rsids(variants: Variants, rsids: pa.Array) -> Variants:
    return replace(
        variants, table=variants.table.set_column(5, "GIVEN", pc.coalesce(rsids, variants.column("GIVEN")))
    )


def by_trait(traits: pa.Array, rows: Array) -> list[tuple[str | None, Array]]:
    """Some rows, in groups. Traits stand in the order in which they first appear."""
    coded = traits.take(rows).dictionary_encode()
    codes = coded.indices.to_numpy()
    groups = np.split(rows[np.argsort(codes, kind="stable")], np.bincount(codes).cumsum()[:-1])
    return list(zip(coded.dictionary.to_pylist(), groups, strict=True))


def is_placed(variants: Variants) -> bool:
    return not variants.table["POS"].null_count and bool(variants.positions.any())


def places_of(variants: Variants) -> Array:
    """Along the genome. Variants without positions are spaced evenly, in their order."""
    return variants.places if is_placed(variants) else np.arange(len(variants)) * _UNPLACED_STEP
