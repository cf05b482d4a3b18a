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
from gwasel.io.variants import CHROMOSOME_KEYS, POSITION_KEYS, VARIANT_KEYS, Variants, genome_places

log = logging.getLogger(__name__)

_ERRORS = ("SE", "STANDARD_ERROR", "LOG(OR)_SE")


def _absolute_z(table: Table, key: int) -> Array:
    def column(*names: str) -> Array | None:
        index = table.find(*names)
        return None if index is None else numbers(table, index, table.columns[key])

    with np.errstate(divide="ignore", invalid="ignore"):
        if (z := column("Z_STAT", "T_STAT", "Z", "STAT", "T")) is not None:
            return np.abs(z)
        if (error := column(*_ERRORS)) is not None:
            if (beta := column("BETA")) is not None:
                return np.abs(beta / error)
            if (ratio := column("OR", "ODDS_RATIO", "HAZARD_RATIO")) is not None:
                return np.abs(np.log(ratio) / error)
        if (square := column("CHISQ")) is not None:
            return np.sqrt(square)
        if (log10_p := column("LOG10P", "LOG10_P", "NEG_LOG10_P", "NEG_LOG_10_P_VALUE")) is not None:
            return -ndtri_exp(-np.abs(log10_p) * np.log(10) - np.log(2))
        if (p := column("P", "P_VALUE", "PVAL")) is not None:
            return -ndtri_exp(np.log(np.maximum(p, 1e-323)) - np.log(2))
    raise InputError(
        f"{table.source} has no test statistic, no effect with its standard error, and no P value."
    )


def _join(table: Table, variants: Variants) -> tuple[int, Array, Array]:
    """By whichever ID column matches most. GWAS-SSF need have none, and then goes by position."""
    keys = [index for name in VARIANT_KEYS if (index := table.find(name)) is not None]
    if keys:
        key, (rows, found) = max(
            ((key, variants.join(table.columns[key])) for key in keys), key=lambda pair: len(pair[1][0])
        )
        if not len(rows):
            raise variants.no_match(table.source, table.columns[key])
        variants.check_positions(table, rows, found)
        return key, rows, found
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
            f"{table.source} has no IDs, and none of its positions is in {variants.source}. Check the"
            " genome build."
        )
    return position, np.flatnonzero(found >= 0), found[found >= 0]


def read_sumstats(inputs: Inputs, path: str, variants: Variants) -> Array:
    """abs(z) of each variant's additive test; NaN where the file has none."""
    table = read_table(inputs, path, (*VARIANT_KEYS, *POSITION_KEYS))
    if (test := table.find("TEST")) is not None:
        table = table.take(
            np.flatnonzero(mask(pc.match_substring_regex(table.columns[test], "^ADD(-WGR.*)?$")))
        )
        if not len(table):
            raise InputError(f"{path} has no rows whose TEST is ADD.")
    key, rows, found = _join(table, variants)
    z, values = _absolute_z(table, key)[rows], np.full(len(variants), np.nan)
    np.fmax.at(values, found, np.where(np.isfinite(z), z, np.nan))
    log.info(f"{path}: {len(np.unique(rows)):,} of its {len(table):,} additive results match a variant.")
    return values
