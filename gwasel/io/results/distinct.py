"""One result for each variant; and results that stand alone, with no panel."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.io.files import Inputs
from gwasel.io.results.effects import require_established
from gwasel.io.results.reading import AS_IT_IS, Request, Results, read_results
from gwasel.io.tables.cells import joined

_MOST_REPEATED, _FEWEST_REPEATED = 0.2, 5  # the share of variants with unlike rows that passes for chance


def strongest(results: Results, rows: Array, owners: Array, count: int) -> Array:
    """[owner] -> the place among `rows` of its strongest, or -1."""
    sizes = results.statistics.sizes[rows]
    order = np.argsort(np.nan_to_num(sizes, nan=-1), kind="stable")
    best = np.full(count, -1)
    best[owners[order]] = order
    unlike = np.unique(owners[np.abs(sizes - sizes[best[owners]]) > 0.01])
    if len(unlike) >= max(_FEWEST_REPEATED, _MOST_REPEATED * np.count_nonzero(best >= 0)):
        raise InputError(
            f"{results.source} has several different results for each of {len(unlike):,} variants, such as"
            f" {results.sites.labels[rows[best[unlike[0]]]]}, so it holds several traits or models."
            " Choose one"
            " with --columns TRAIT=COLUMN --trait NAME."
        )
    return best


def first_of_each(results: Results) -> Array:
    """The rows that are left when those about one variant give way to the strongest, in the file's order."""
    sites = results.sites
    names = sites.labels
    if sites.chromosomes is not None and sites.positions is not None:
        placed = joined(sites.chromosomes, pa.array(sites.positions), separator=":")
        names = placed if sites.other is not None else joined(placed, names, separator=":")
        names = pc.if_else(sites.positions > 0, names, sites.labels)
    # Mirrored indels differ in REF, or else in the order of their alleles.
    parts = (sites.reference, sites.effect, sites.other, results.traits)
    coded = joined(names, *(part for part in parts if part is not None), separator="\t").dictionary_encode()
    owners = coded.indices.to_numpy()
    return strongest(results, np.arange(len(results)), owners, len(coded.dictionary))


def read_without_panel(inputs: Inputs, source: Any, request: Request = AS_IT_IS) -> Results:
    """Results as their own variants, each once: `sites.described()` gives CHROM POS ID A1 A2.

    With `request.allows_several` it is once for each trait, and `traits` says which.
    """
    results = read_results(inputs, source, request)
    require_established(results)
    rows = first_of_each(results)
    return results if len(rows) == len(results) else results.take(rows)
