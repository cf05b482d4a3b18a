"""Another study's association results, as an annotation."""

import logging
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array
from gwasel.io.files import Inputs
from gwasel.io.results.reading import Request, read_results
from gwasel.io.sites.matching import match_sites
from gwasel.io.sites.variants import Variants
from gwasel.options.qtl import QtlOptions
from gwasel.options.selection import BmuOptions

log = logging.getLogger(__name__)


class Evidence(NamedTuple):
    """By variant."""

    sizes: Array  # abs(z); NaN where the file has none
    signs: Array  # of A1's effect; 0 where the file does not tell


def read_sumstats(
    inputs: Inputs, path: str, variants: Variants, options: BmuOptions | QtlOptions | None = None
) -> Evidence:
    """Where several rows are about one variant, as for several genes, the strongest counts.

    --columns and --trait are about this file unless there is --sumstats.
    """
    asked = (
        (options.columns, options.trait)
        if options and getattr(options, "sumstats", None) is None
        else ((), None)
    )
    results = read_results(inputs, path, Request(*asked, allows_several=True), variants)
    found = match_sites(results.sites, variants)
    if not len(found.rows):
        raise variants.no_match(path, found.labels)
    sizes, signs, *_ = results.statistics.take(found.rows, found.signs * (not results.roles.is_open))
    known = np.flatnonzero(np.isfinite(sizes))
    known = known[np.argsort(sizes[known], kind="stable")]
    evidence = Evidence(np.full(len(variants), np.nan), np.zeros(len(variants)))
    evidence.sizes[found.variants[known]] = sizes[known]
    evidence.signs[found.variants[known]] = signs[known]
    total = len(results) + results.sites.skipped
    log.info(f"{path}: {len(np.unique(found.rows)):,} of its {total:,} results match a variant.")
    return evidence
