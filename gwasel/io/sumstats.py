"""Another study's association results, as the common programs and biobanks write them."""

import logging
import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import ndtri_exp

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError, listing
from gwasel.io.cells import mask, numbers
from gwasel.io.files import Inputs
from gwasel.io.matching import OF_SAIGE, SITE_KEYS, match
from gwasel.io.tables import Table, fold, read_table
from gwasel.io.variants import POSITION_KEYS, VARIANT_KEYS, Variants

log = logging.getLogger(__name__)

# SAIGE's Tstat is a score, not a z, so that name is left out.
_Z = ("Z_STAT", "T_STAT", "Z", "ZSCORE", "Z-SCORE", "Z_SCORE", "STAT", "Z_OR_F_STAT", "T_OR_F_STAT")
_CHI_SQUARE = ("CHISQ", "CHISQ_BOLT_LMM", "CHISQ_BOLT_LMM_INF")
_EFFECTS, _RATIOS = ("BETA", "EFFECT", "B"), ("OR", "ODDS_RATIO", "HAZARD_RATIO")
_ERRORS = ("SE", "STANDARD_ERROR", "LOG(OR)_SE", "STDERR", "STD_ERR", "SEBETA")
_P = ("P", "P_VALUE", "P-VALUE", "P.VALUE", "PVAL", "PVALUE", "P_BOLT_LMM", "P_BOLT_LMM_INF")
_LOG10_P = ("LOG10P", "LOG10_P", "NEG_LOG10_P", "NEG_LOG_10_P_VALUE", "MLOGP", "LOG(P)")
_ADDITIVE_TEST = "(?i)^ADD(-WGR.*)?$"
_OF_ONE_TRAIT = re.compile(r"(BETA|SE|CHISQ|LOG10P)\.(.+)")
_UNDERFLOW = 1e-300  # below this, programs print 0 or a floor


class Results(NamedTuple):
    """By variant."""

    sizes: Array  # abs(z); NaN where the file has none
    signs: Array  # of A1's effect; 0 where the file does not tell


def _needed(names: list[str]) -> list[str]:
    known = {
        *SITE_KEYS,
        *OF_SAIGE,
        *_Z,
        *_CHI_SQUARE,
        *_EFFECTS,
        *_RATIOS,
        *_ERRORS,
        *_P,
        *_LOG10_P,
        "TEST",
        "EXTRA",
    }
    return [name for name in names if fold(name) in known or _OF_ONE_TRAIT.fullmatch(fold(name))]


def _first(*candidates: Array) -> Array:
    found = np.full(len(candidates[0]), np.nan)
    for values in reversed(candidates):
        found = np.where(np.isfinite(values), values, found)
    return found


def _statistics(table: Table, labels: pa.Array) -> tuple[Array, Array]:
    """Each row's abs(z), from the most exact column that agrees with its P; and the sign of its effect.

    P has the last word: after a saddlepoint or Firth correction, an effect over its error is not the test.
    """

    def column(*names: str) -> Array:
        index = table.find(*names)
        return np.full(len(table), np.nan) if index is None else numbers(table, index, labels, infinite=True)

    p = column(*_P)
    if (wrong := (p > 1) | ((p < 0) & (p != -9))).any():
        raise InputError(
            f"{table.source}: {labels[wrong.argmax()]} has P {p[wrong][0]:g}. Name a column of logarithms"
            " LOG10P."
        )
    lowest = p == p[p >= 0].min(initial=1)
    is_floor = (p < _UNDERFLOW) | (lowest & (lowest.sum() > 1))  # such as R's 2.2e-16
    with np.errstate(divide="ignore", invalid="ignore"):
        z, effect = column(*_Z), _first(column(*_EFFECTS), np.log(column(*_RATIOS)))
        errors = _first(column(*_ERRORS))
        exact = np.abs(
            _first(z, np.sqrt(column(*_CHI_SQUARE)), effect / np.where(errors > 0, errors, np.nan))
        )
        log_p = _first(-np.abs(column(*_LOG10_P)) * np.log(10), np.log(np.where(is_floor, np.nan, p)))
        tested, least = (
            -ndtri_exp(logs - np.log(2)) for logs in (log_p, np.log(np.where(p == 0, 1e-323, p)))
        )
    contradicts = np.abs(exact - tested) > 0.1 + 0.02 * tested
    if contradicts.sum() > 0.1 * np.isfinite(exact + tested).sum():
        log.warning(f"{table.source}: many of its effects and errors contradict P, so z is taken from P.")
        contradicts = np.isfinite(tested)
    sizes = _first(np.where(contradicts, np.nan, exact), tested, least)
    if (extra := table.find("EXTRA")) is not None:
        sizes[mask(pc.match_substring(table.columns[extra], "TEST_FAIL"))] = np.nan
    return sizes, np.sign(np.nan_to_num(_first(effect, z)))


def _of_one_trait(table: Table) -> Table:
    """regenie's --no-split ends some names with the trait's."""
    parts = [_OF_ONE_TRAIT.fullmatch(fold(name)) for name in table.names]
    traits = list(dict.fromkeys(part[2] for part in parts if part))
    if table.find(*_Z, *_EFFECTS, *_P, *_LOG10_P) is not None:
        return table
    if len(traits) > 1:
        raise InputError(f"{table.source} has the traits {listing(traits)}. Keep the columns of one.")
    return replace(table, names=[p[1] if p else name for p, name in zip(parts, table.names, strict=True)])


def read_sumstats(inputs: Inputs, path: str, variants: Variants) -> Results:
    """The additive tests. Where several rows are about one variant, the strongest counts."""
    table = _of_one_trait(read_table(inputs, path, (*VARIANT_KEYS, *POSITION_KEYS), needed=_needed))
    if (test := table.find("TEST")) is not None:
        additive = mask(pc.match_substring_regex(table.columns[test], _ADDITIVE_TEST))
        table = table.take(np.flatnonzero(additive))
        if not len(table):
            raise InputError(f"{path} has no rows whose TEST is ADD.")
    if (found := match(table, variants)) is None:
        raise InputError(f"{path} has no column ID, SNP or rsid, nor a chromosome and a position.")
    if not len(found.rows):
        raise variants.no_match(path, found.labels)
    sizes, signs = _statistics(table.take(found.rows), found.labels.take(found.rows))
    if not (known := np.flatnonzero(np.isfinite(sizes))).size:
        raise InputError(f"{path} has no usable column Z, STAT, CHISQ, P or LOG10P, nor BETA or OR with SE.")
    known = known[np.argsort(sizes[known], kind="stable")]
    results = Results(np.full(len(variants), np.nan), np.zeros(len(variants)))
    results.sizes[found.variants[known]] = sizes[known]
    results.signs[found.variants[known]] = (signs * found.signs)[known]
    log.info(
        f"{path}: {len(np.unique(found.rows)):,} of its {len(table):,} additive results match a variant."
    )
    return results
