"""The variants that two inputs have in common."""

import logging
from typing import NamedTuple

import numpy as np

from gwasel.colocalisation.signals import Side
from gwasel.core.arrays import Array
from gwasel.core.errors import InputError, counted, listing
from gwasel.io.files import Inputs
from gwasel.io.signals.source import WHILE_JOINING, Source, is_placed, places_of
from gwasel.io.sites.matching import match_sites, on_genome, stated_places
from gwasel.io.sites.sites import Sites
from gwasel.io.sites.variants import Variants

log = logging.getLogger(__name__)

_LEAST_MATCHED = 0.05  # of the sparser input's variants, where both have some
_BIN = 1 << 17  # base pairs


class Joined(NamedTuple):
    first: Side
    second: Side
    places: Array  # [common variant], ascending
    sites: Array  # [input, common variant] -> its row there


def _as_sites(variants: Variants) -> Sites:
    def known(name: str) -> object:
        return None if variants.table[name].null_count == len(variants) else variants.column(name)

    ids, given = variants.column("ID"), variants.column("GIVEN")
    chromosomes, positions = (known("CHROM"), variants.positions) if is_placed(variants) else (None, None)
    names = [ids] if ids.equals(given) else [ids, given]
    numbers = np.arange(len(variants), dtype=np.int32)
    return Sites(numbers, chromosomes, positions, variants.source, names, known("A1"), known("A2"), None)


def _extent(variants: Variants) -> str:
    if len(names := variants.chromosomes.names) > 1:
        return f"chromosomes {listing(names, 5)}"
    return f"{names[0]}:{variants.positions.min()}-{variants.positions.max()}"


def _require_enough(first: Variants, second: Sites, extent: str, count: int) -> None:
    theirs = stated_places(second, first)
    names, fewest = f"{first.source} and {second.source}", 0
    if is_placed(first) and second.is_placed:
        ours, theirs = first.places // _BIN, theirs[on_genome(theirs, first)] // _BIN
        both = np.intersect1d(ours, theirs)
        fewest = min(int(np.isin(bins, both).sum()) for bins in (ours, theirs))
        if not count and not fewest:
            raise InputError(
                f"{names} do not overlap: one covers {_extent(first)}, and the other {extent}. If they"
                " should, check that they are on one genome build."
            )
    if not count and not fewest:
        raise first.no_match(second.source, second.labels)
    if count < _LEAST_MATCHED * fewest:
        raise InputError(
            f"{names} have only {counted(count, 'variant')} in common, where each has {fewest:,} or more. The"
            " likely cause is that they are on different genome builds: lift one over, or give both rsIDs."
        )


def join(inputs: Inputs, first: Source, second: Source) -> Joined:
    size = WHILE_JOINING * (first.variants.table.nbytes + second.variants.table.nbytes)
    inputs.require_room(
        f"{first.variants.source} with {second.variants.source}", size, "compare one chromosome at a time"
    )
    theirs = _as_sites(second.variants)
    match = match_sites(theirs, first.variants)
    _require_enough(first.variants, theirs, _extent(second.variants), len(match.rows))
    kept = np.argsort(match.variants, kind="stable")
    for source, sites in ((first, match.variants), (second, match.rows)):
        kept = kept if source.is_analysed is None else kept[source.is_analysed[sites[kept]]]
    ours, rows, signs = match.variants[kept], match.rows[kept], match.signs[kept].astype(np.int8)
    # Among several traits one variant may be listed twice, with its alleles each way round.
    _, earliest, kinds = np.unique(rows, return_index=True, return_inverse=True)
    standing = earliest[kinds]
    _, firsts, numbers = np.unique(ours[standing], return_index=True, return_inverse=True)
    sites = np.array([ours[standing[firsts]], rows[firsts]])
    own = [places_of(source.variants)[some] for source, some in zip((first, second), sites, strict=True)]
    guide = int(not is_placed(first.variants) and is_placed(second.variants))
    order = np.argsort(own[guide], kind="stable")
    numbers = np.argsort(order)[numbers]
    sides = []
    for source, some, flips, places in zip(
        (first, second), (ours, rows), (signs * signs[standing], signs[standing]), own, strict=True
    ):
        side = Side(
            source.signals,
            source.n_tests,
            np.full(len(source.variants), -1),
            np.zeros(len(source.variants), np.int8),
            places[order],
        )
        side.common[some], side.flips[some] = numbers, flips
        sides.append(side)
    log.info(f"They have {counted(len(order), 'variant')} in common.")
    return Joined(sides[0], sides[1], own[guide][order], sites[:, order])
