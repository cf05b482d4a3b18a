"""Another study's association results, as the common programs and biobanks write them."""

import logging
import re
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import ndtri_exp

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError, listing
from gwasel.io.files import Inputs
from gwasel.io.sites.matching import OF_SAIGE, SITE_KEYS, Match, about, match
from gwasel.io.sites.variants import POSITION_KEYS, VARIANT_KEYS, Variants
from gwasel.io.tables.cells import mask, numbers
from gwasel.io.tables.reading import read_table
from gwasel.io.tables.table import Table, Wanted, fold

log = logging.getLogger(__name__)

# SAIGE's Tstat is a score, not a z, so that name is left out.
_Z = ("Z_STAT", "T_STAT", "Z", "ZSCORE", "Z-SCORE", "Z_SCORE", "STAT", "Z_OR_F_STAT", "T_OR_F_STAT")
_CHI_SQUARE = ("CHISQ", "CHISQ_BOLT_LMM", "CHISQ_BOLT_LMM_INF")
_EFFECTS, _RATIOS = ("BETA", "EFFECT", "B"), ("OR", "ODDS_RATIO", "HAZARD_RATIO")
_ERRORS = ("SE", "STANDARD_ERROR", "LOG(OR)_SE", "STDERR", "STD_ERR", "SEBETA")
_P = ("P", "P_VALUE", "P-VALUE", "P.VALUE", "PVAL", "PVALUE", "P_BOLT_LMM", "P_BOLT_LMM_INF")
_LOG10_P = ("LOG10P", "LOG10_P", "NEG_LOG10_P", "NEG_LOG_10_P_VALUE", "MLOGP", "LOG(P)", "NEGLOG10_PVAL")
_SAMPLES = (
    "N_EFF",
    "NEFF",
    "N",
    "OBS_CT",
    "NMISS",
    "N_COMPLETE_SAMPLES",
    "TOTALSAMPLESIZE",
    "N_TOTAL",
    "WEIGHT",
)
_CASES = ("N_CASE", "N_CASES", "NCAS", "N.CASES", "NUM_CASES", "N_EVENT")
_CONTROLS = ("N_CTRL", "N_CONTROLS", "NCON", "N.CONTROLS", "NUM_CONTROLS", "N_CENSOR")
_FREQUENCIES = (
    "EFFECT_ALLELE_FREQUENCY",
    "EAF",
    "A1_FREQ",
    "A1FREQ",
    "AF1",
    "FREQ1",
    "AF_ALLELE2",
    "AF_ALT",
    "AAF",
    "AF",
)
_ADDITIVE_TEST = "(?i)^ADD(-WGR.*)?$"
_OF_ONE_TRAIT = re.compile(r"(BETA|SE|CHISQ|LOG10P)\.(.+)")
_NO_EFFECT = 1.0  # an abs(z) above this, with an effect rounded to 0, has lost its sign
_TINY = r"^(?P<digits>[1-9](?:\.\d*)?)[eE]-(?P<power>3[2-9]\d|31\d|309|[4-9]\d\d|\d{4,})$"
_UNDERFLOW = 1e-300  # below this, programs print 0 or a floor


class Results(NamedTuple):
    """By variant."""

    sizes: Array  # abs(z); NaN where the file has none
    signs: Array  # of A1's effect; 0 where the file does not tell


class Statistics(NamedTuple):
    """By row, with NaN for what a file does not give."""

    sizes: Array  # abs(z), or abs(t)
    signs: Array
    tested: Array  # the abs(z) whose tails are P
    errors: Array
    samples: Array
    frequency: Array  # of the effect's allele

    @property
    def z(self) -> Array:
        return np.where((self.signs == 0) & (self.sizes > _NO_EFFECT), np.nan, self.sizes * self.signs)

    def take(self, rows: Array, signs: Array) -> Statistics:
        """Some rows, for the other allele where `signs` is -1."""
        taken = Statistics(*(values[rows] for values in self))
        return taken._replace(signs=taken.signs * signs, frequency=0.5 + (taken.frequency - 0.5) * signs)


def _plain(name: str) -> str:
    """Less the marks of the GWAS Catalog's harmonised columns, and of Pan-UKB's meta-analysis."""
    return fold(name).removeprefix("HM_").removesuffix("_META")


def _needed(names: list[str]) -> list[str]:
    known = {*SITE_KEYS, *OF_SAIGE, *_Z, *_CHI_SQUARE, *_EFFECTS, *_RATIOS, *_ERRORS, *_P, *_LOG10_P}
    known |= {*_SAMPLES, *_CASES, *_CONTROLS, *_FREQUENCIES, "TEST", "EXTRA", "CONVERGE", "LCI_EFFECT"}
    return [name for name in names if _plain(name) in known or _OF_ONE_TRAIT.fullmatch(fold(name))]


def _first(*candidates: Array) -> Array:
    found = np.full(len(candidates[0]), np.nan)
    for values in reversed(candidates):
        found = np.where(np.isfinite(values), values, found)
    return found


def _log_of_tiny(table: Table) -> Array:
    """METAL and BOLT-LMM print a P that no float can hold. NaN for any other."""
    if (index := table.find(*_P)) is None or not pc.any(
        pc.match_substring_regex(table.columns[index], _TINY)
    ).as_py():
        return np.full(len(table), np.nan)
    parts = pc.extract_regex(table.columns[index], _TINY)
    digits, power = (
        pc.struct_field(parts, name).cast(pa.float64()).to_numpy(zero_copy_only=False)
        for name in ("digits", "power")
    )
    return np.log(digits) - power * np.log(10)


def statistics(table: Table, labels: pa.Array, sample_size: float | None = None) -> Statistics:
    """Each row's abs(z) comes from the most exact column that agrees with its P.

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
        z = column(*_Z)
        effect = _first(column(*_EFFECTS), np.log(column(*_RATIOS)))
        if table.find("LCI_EFFECT") is not None and not (effect <= 0).any():  # regenie's --htp odds ratios
            effect = np.log(effect)
        errors = _first(column(*_ERRORS))
        exact = np.abs(
            _first(z, np.sqrt(column(*_CHI_SQUARE)), effect / np.where(errors > 0, errors, np.nan))
        )
        log_p = _first(
            -np.abs(column(*_LOG10_P)) * np.log(10),
            _log_of_tiny(table),
            np.log(np.where(is_floor, np.nan, p)),
        )
        tested, least = (
            -ndtri_exp(logs - np.log(2)) for logs in (log_p, np.log(np.where(p == 0, 1e-323, p)))
        )
        samples = _first(column(*_SAMPLES), column(*_CASES) + column(*_CONTROLS))
        samples = np.where(samples > 2, samples, sample_size or np.nan)
        as_student = np.sqrt(samples * np.log1p(exact**2 / samples))
        errors = _first(np.where(errors > 0, errors, np.nan), np.abs(effect) / _first(exact, tested))
    contradicts = np.fmin(np.abs(exact - tested), np.abs(as_student - tested)) > 0.1 + 0.02 * tested
    if contradicts.sum() > 0.1 * np.isfinite(exact + tested).sum():
        log.warning(f"{table.source}: many of its effects and errors contradict P, so z is taken from P.")
        contradicts = np.isfinite(tested)
    if table.find("P_BOLT_LMM") is not None and table.find(*_CHI_SQUARE[:2]) is None:
        contradicts = np.isfinite(tested)  # its effects are those of a weaker model
    sizes = _first(np.where(contradicts, np.nan, exact), tested, least)
    if (extra := table.find("EXTRA")) is not None:
        sizes[mask(pc.match_substring(table.columns[extra], "TEST_FAIL"))] = np.nan
        sizes[np.isnan(log_p) & np.isfinite(log_p).any()] = np.nan  # all that --no-split says of a failure
    sizes[column("CONVERGE") == 0] = np.nan
    if np.isnan(sizes).all():
        raise InputError(
            f"{table.source} has no usable column Z, STAT, CHISQ, P or LOG10P, nor BETA or OR with SE."
        )
    signs = np.sign(np.nan_to_num(_first(np.where(effect == 0, np.nan, effect), z)))
    return Statistics(sizes, signs, _first(tested, sizes), errors, samples, column(*_FREQUENCIES))


def _renamed(table: Table) -> Table:
    """Marked columns go first, and so stand in for the submitter's own."""
    order = sorted(
        range(len(table.names)), key=lambda index: _plain(table.names[index]) == fold(table.names[index])
    )
    return replace(table := table.select(order), names=list(map(_plain, table.names)))


def _of_one_trait(table: Table) -> Table:
    """regenie's --no-split ends some names with the trait's."""
    parts = [_OF_ONE_TRAIT.fullmatch(fold(name)) for name in table.names]
    traits = list(dict.fromkeys(part[2] for part in parts if part))
    if table.find(*_Z, *_EFFECTS, *_P, *_LOG10_P) is not None:
        return table
    if len(traits) > 1:
        raise InputError(f"{table.source} has the traits {listing(traits)}. Keep the columns of one.")
    return replace(table, names=[p[1] if p else name for p, name in zip(parts, table.names, strict=True)])


def read_results(inputs: Inputs, source: Any, wanted: Wanted | None = None) -> Table:
    """The rows of the additive tests."""
    keys = (*VARIANT_KEYS, *POSITION_KEYS, *_Z, "BETA", "HM_RSID", "HM_POS")
    table = read_table(inputs, source, keys, "sumstats", _needed, wanted and (lambda t: wanted(_renamed(t))))
    table = _of_one_trait(_renamed(table))
    if (test := table.find("TEST")) is not None:
        table = table.take(
            np.flatnonzero(mask(pc.match_substring_regex(table.columns[test], _ADDITIVE_TEST)))
        )
    if not len(table):
        raise InputError(f"{table.source} has no rows{' whose TEST is ADD' * (test is not None)}.")
    return table


def require_match(table: Table, found: Match | None, variants: Variants) -> Match:
    if found is None:
        raise InputError(f"{table.source} has no column ID, SNP or rsid, nor a chromosome and a position.")
    if not len(found.rows):
        raise variants.no_match(table.source, found.labels)
    return found


def read_sumstats(inputs: Inputs, path: str, variants: Variants) -> Results:
    """Where several rows are about one variant, the strongest counts."""
    table = read_results(inputs, path, about(variants))
    found = require_match(table, match(table, variants), variants)
    sizes, signs, *_ = statistics(table.take(found.rows), found.labels.take(found.rows))
    known = np.flatnonzero(np.isfinite(sizes))
    known = known[np.argsort(sizes[known], kind="stable")]
    results = Results(np.full(len(variants), np.nan), np.zeros(len(variants)))
    results.sizes[found.variants[known]] = sizes[known]
    results.signs[found.variants[known]] = (signs * found.signs)[known]
    total = len(table) + table.skipped
    log.info(f"{path}: {len(np.unique(found.rows)):,} of its {total:,} results match a variant.")
    return results
