"""Another study's association results, as PLINK, regenie or GWAS-SSF write them."""

import logging

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import ndtri_exp

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.io.cells import mask, numbers, places, positions
from gwasel.io.files import Inputs
from gwasel.io.tables import Table, read_table
from gwasel.io.variants import CHROMOSOME_KEYS, POSITION_KEYS, VARIANT_KEYS, Join, Variants, genome_places

log = logging.getLogger(__name__)

_ERRORS = ("SE", "STANDARD_ERROR", "LOG(OR)_SE", "STDERR")
_LOG10_P = ("LOG10P", "LOG10_P", "NEG_LOG10_P", "NEG_LOG_10_P_VALUE")
_ADDITIVE_TEST = "(?i)^ADD(-WGR.*)?$"


def _absolute_z(table: Table, key: int) -> Array:
    """For each row, from the most exact of its columns that has a value."""

    def column(*names: str) -> Array:
        index = table.find(*names)
        return np.full(len(table), np.nan) if index is None else numbers(table, index, table.columns[key])

    def p_values() -> Array:
        p = column("P", "P_VALUE", "P-VALUE", "PVAL", "PVALUE")
        if (wrong := (p > 1) | ((p < 0) & (p != -9))).any():
            raise InputError(
                f"{table.source}: {table.columns[key][wrong.argmax()]} has P {p[wrong][0]:g}. Name a column"
                " of logarithms LOG10P."
            )
        return np.where(p < 0, np.nan, np.maximum(p, 1e-323))

    ways = (
        lambda: column("Z_STAT", "T_STAT", "Z", "ZSCORE", "STAT"),
        lambda: column("BETA", "EFFECT") / column(*_ERRORS),
        lambda: np.log(column("OR", "ODDS_RATIO", "HAZARD_RATIO")) / column(*_ERRORS),
        lambda: np.sqrt(column("CHISQ")),
        lambda: ndtri_exp(-np.abs(column(*_LOG10_P)) * np.log(10) - np.log(2)),
        lambda: ndtri_exp(np.log(p_values()) - np.log(2)),
    )
    z = np.full(len(table), np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        for way in ways:
            if (unknown := ~np.isfinite(z)).any():
                z[unknown] = way()[unknown]
    if not np.isfinite(z).any():
        raise InputError(
            f"{table.source} has no usable column Z, STAT, CHISQ, P or LOG10P, nor BETA or OR with SE."
        )
    return np.abs(z)


def _join(table: Table, variants: Variants) -> Join:
    """By whichever ID column matches most. GWAS-SSF need have none, and then goes by position."""
    if by_id := variants.join_table(table):
        if not len(by_id.rows):
            raise variants.no_match(table.source, table.columns[by_id.key])
        return by_id
    chromosome, position = table.find(*CHROMOSOME_KEYS), table.find(*POSITION_KEYS)
    if chromosome is None or position is None:
        raise InputError(f"{table.source} has no column ID, SNP or rsid, nor a chromosome and a position.")
    stated = genome_places(
        variants.chromosomes_of(table.columns[chromosome]),
        positions(table, position, table.columns[position]),
    )
    found = places(pa.array(stated), pa.array(variants.places))
    if found.max(initial=-1) < 0:
        raise InputError(
            f"{table.source} has no IDs, and none of its positions is in {variants.source}. Check the genome"
            " build."
        )
    return Join(position, np.flatnonzero(found >= 0), found[found >= 0])


def read_sumstats(inputs: Inputs, path: str, variants: Variants) -> Array:
    """abs(z) of each variant's additive test; NaN where the file has none."""
    table = read_table(inputs, path, (*VARIANT_KEYS, *POSITION_KEYS))
    if (test := table.find("TEST")) is not None:
        additive = mask(pc.match_substring_regex(table.columns[test], _ADDITIVE_TEST))
        table = table.take(np.flatnonzero(additive))
        if not len(table):
            raise InputError(f"{path} has no rows whose TEST is ADD.")
    key, rows, found = _join(table, variants)
    z, values = _absolute_z(table, key)[rows], np.full(len(variants), np.nan)
    np.fmax.at(values, found, np.where(np.isfinite(z), z, np.nan))
    log.info(f"{path}: {len(np.unique(rows)):,} of its {len(table):,} additive results match a variant.")
    return values
