"""One list of the variants that have a result in any study."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError, counted
from gwasel.io.harmonising import Harmonised
from gwasel.io.signals.source import is_placed, with_rsids
from gwasel.io.sites.matching import match_sites
from gwasel.io.sites.sites import Sites
from gwasel.io.sites.variants import Variants, make_variants

_LEAST_SHARED = 0.1  # of the variants in the stretch that a study and the earlier ones both cover
_MOST_MOVED = 0.1


class Links(NamedTuple):
    """Some rows of a study, the variants of the list that they are, and how their A1 agrees."""

    rows: Array
    variants: Array
    signs: Array  # 0 where the alleles do not tell


def _as_sites(variants: Variants, rsids: pa.Array) -> Sites:
    effect, other = (None if variants.table[a].null_count else variants.column(a) for a in ("A1", "A2"))
    chromosomes, positions = (
        (variants.column("CHROM"), variants.positions) if is_placed(variants) else (None, None)
    )
    ids = [variants.column("ID"), pc.fill_null(rsids, "")]
    return Sites(np.arange(len(variants)), chromosomes, positions, variants.source, ids, effect, other, None)


def linked(ours: Variants, rsids: pa.Array, theirs: Variants) -> Links:
    """Our rows and their variants, one to one."""
    found = match_sites(_as_sites(ours, rsids), theirs)
    pairs = np.unique(found.rows, return_index=True)[1]
    pairs = np.sort(pairs[np.unique(found.variants[pairs], return_index=True)[1]])
    return Links(found.rows[pairs], found.variants[pairs], found.signs[pairs])


def _rivals(ours: Variants, theirs: Variants) -> int:
    """How many variants could have matched."""
    if not (is_placed(ours) and is_placed(theirs)):
        return min(len(ours), len(theirs))
    codes, count = theirs.chromosomes_of(ours.column("CHROM")), 0
    for code in np.unique(codes[codes >= 0]).tolist():
        sides = ours.positions[codes == code], theirs.positions[theirs.physical_chromosomes == code]
        first, last = max(map(np.min, sides)), min(map(np.max, sides))
        count += min(int(np.sum((side >= first) & (side <= last))) for side in sides)
    return count


def _require_agreement(ours: Variants, links: Links, theirs: Variants) -> None:
    pair = f"{ours.source} and {theirs.source}"
    if len(links.rows) < max(_LEAST_SHARED * _rivals(ours, theirs), 1):
        raise InputError(
            f"{pair} have {counted(len(links.rows), 'variant')} in common. The likely cause is another"
            " genome build, or IDs of another kind: lift one over, or give both rsIDs."
        )
    moved = ours.positions[links.rows] != theirs.positions[links.variants]
    if is_placed(ours) and is_placed(theirs) and moved.mean() > _MOST_MOVED:
        raise InputError(f"{pair} are on different genome builds. Lift one panel over.")
    if not links.signs.any():
        raise InputError(f"{pair} do not both name alleles, so their effects cannot be aligned.")


def _ranks(links: Links, count: int, ranks: Array) -> Array:
    """Of a study's rows in the order of the list. One that is new follows the row before it."""
    known = np.searchsorted(links.rows, np.arange(count), "right") - 1
    return ranks[links.variants[known.clip(0)]] - 0.5 * (known < 0)


def union_of(names: list[str], studies: list[Harmonised]) -> tuple[Variants, pa.Array, list[Links]]:
    """The list, its rsIDs, and links for every row of each study. A variant is as its first study has it."""
    table, rsids, everyone = studies[0].variants.table, studies[0].rsids, np.arange(len(studies[0].variants))
    found, ranks = [Links(everyone, everyone, np.ones(len(everyone), int))], everyone.astype(float)
    autosomes = studies[0].variants.autosomes
    for number, study in enumerate(studies[1:], 1):
        ours = replace(study.variants, source=f"study {names[number]}")
        theirs = with_rsids(Variants(f"study {' or '.join(names[:number])}", table, autosomes), rsids)
        _require_agreement(ours, links := linked(ours, study.rsids, theirs), theirs)
        variants, signs = np.full(len(ours), -1), np.ones(len(ours), int)
        variants[links.rows], signs[links.rows] = links.variants, links.signs
        new = np.flatnonzero(variants < 0)
        variants[new] = len(table) + np.arange(len(new))
        found.append(Links(np.arange(len(ours)), variants, signs))
        ranks = np.append(ranks, _ranks(links, len(ours), ranks)[new])
        table = pa.concat_tables([table, ours.table.take(new)], promote_options="permissive").combine_chunks()
        rows = np.full(len(table), -1)
        rows[variants] = np.arange(len(ours))
        rsids = pa.concat_arrays([rsids, pa.nulls(len(new), rsids.type)])
        rsids = pc.coalesce(rsids, study.rsids.take(pa.array(rows, mask=rows < 0)))
    listed = Variants("the studies", table, autosomes)
    if is_placed(listed):
        order = np.lexsort((listed.positions, listed.chromosomes.codes))
    else:
        order = np.argsort(ranks, kind="stable")
        for place, name in enumerate(("CHROM", "POS") if table["POS"].null_count else ()):
            table = table.set_column(place, name, pa.nulls(len(table), table[name].type))
    table, is_window = table.take(order), any(study.all_variants.is_window for study in studies)
    listed = make_variants(listed.source, table.select(range(5)), autosomes, is_window)
    listed = replace(listed, table=listed.table.set_column(5, "GIVEN", table["GIVEN"]))
    places = np.argsort(order)
    return listed, rsids.take(order), [links._replace(variants=places[links.variants]) for links in found]
