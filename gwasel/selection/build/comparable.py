"""Whether studies can be analysed together: they need distinct samples, and effects in one unit."""

import logging
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError

log = logging.getLogger(__name__)

# The least variance of a contrast of two studies' z, which is 1 or more unless they share samples.
_COPY, _NEAR_COPY, _OVERLAP = 2e-4, 0.1, 0.5
_MANY = 1000  # variants, among which LD cannot make it so low by chance
_CLEAR, _LOCUS = 4.0, 500_000  # a locus compares two studies' effects if both have this abs(z); base pairs
_ALIKE, _UNLIKE = np.log([1.25, 3.0])  # ratios of units: too near 1 to matter; too far for biology
_ENOUGH = 4  # loci, to overrule what the files say
_LOG_ODDS_SD = 1.5  # errors of log odds imply an SD of 2 or more
_FEWEST = 20


class Effects(NamedTuple):
    """One study's results, by the variants of all studies. NaN where it has none."""

    name: str
    z: Array
    errors: Array
    samples: Array  # NaN if N is not known
    variances: Array  # of the allele counts
    has_units: bool  # if not, the errors are those of a trait whose SD is 1
    sd: float | str | None  # the trait's, if it was stated; or "binary"


def refuse_shared_samples(studies: Sequence[Effects]) -> None:
    for first, second in combinations(studies, 2):
        z = np.array([first.z, second.z])
        z, pair = z[:, np.isfinite(z).all(axis=0)], f"Studies {first.name} and {second.name}"
        if z.shape[1] < 2:
            continue
        least = np.linalg.eigvalsh(z @ z.T / z.shape[1])[0] if z.shape[1] >= _MANY else np.inf
        if least < _NEAR_COPY or np.median(np.diff(np.abs(z), axis=0) ** 2) < _COPY:
            raise InputError(
                f"{pair} have the same results, or nearly. A study that counts twice gives false certainty:"
                " list each once."
            )
        if least < _OVERLAP:
            log.warning(
                f"{pair} agree more closely than chance allows, so they seem to share samples, as a"
                " meta-analysis does with its cohorts. PIPs will be too high: leave one out."
            )


def _per_allele(study: Effects) -> Array:
    """Factors on effects that are per SD of the allele count, whose errors do not follow the frequency."""
    known = np.isfinite(study.errors)
    logs = np.log(study.errors**2 * np.nan_to_num(study.samples, nan=1))[known]
    per_sd, per_allele = (
        np.median(np.abs(each - np.median(each))) for each in (logs, logs + np.log(study.variances[known]))
    )
    if len(logs) < _FEWEST or per_sd >= per_allele / 3:
        return np.ones(len(known))
    log.info(
        f"The effects of {study.name} are per SD of the genotype, and are converted to effects per allele."
    )
    return study.variances**-0.5


def _trait_sd(study: Effects) -> float:
    """As stated, or else from SE² = SD² / (N · 2f(1 - f)). NaN without N."""
    if isinstance(study.sd, float) and study.has_units:
        return study.sd
    implied = study.errors * np.sqrt(study.samples * study.variances)
    return float(np.median(implied[known])) if (known := np.isfinite(implied)).any() else np.nan


def _ratios(base: Effects, study: Effects, places: Array) -> Array:
    """Of the base's effect to the study's, at the lead of each locus that both show."""
    clear = np.flatnonzero((np.abs(base.z) > _CLEAR) & (np.abs(study.z) > _CLEAR))
    clear = clear[np.argsort(-(base.z[clear] ** 2) - study.z[clear] ** 2, kind="stable")]
    leads = clear[np.unique(places[clear] // _LOCUS, return_index=True)[1]]
    return (base.z * base.errors)[leads] / (study.z * study.errors)[leads]


def _factor(base: Effects, study: Effects, places: Array) -> float:
    """The units are the same, or differ as the trait's SDs do. Shared signals tell which, and check it.

    The SDs alone would mislead for log odds, whose errors depend on the share of cases.
    """
    ratios, pair = _ratios(base, study, places), f"{base.name} and {study.name}"
    if len(ratios) >= _ENOUGH and np.mean(ratios < 0) > 0.8:
        raise InputError(
            f"{pair} have opposite effects at {np.sum(ratios < 0)} of the {len(ratios)} loci that both show."
            " One of them has the wrong column for the effect's allele, or the trait reversed."
        )
    sds, have_units = np.array([_trait_sd(base), _trait_sd(study)]), base.has_units and study.has_units
    by_sd, kinds = float(np.log(sds[0] / sds[1])), {type(base.sd), type(study.sd)}
    if have_units and kinds in ({float}, {str}):
        return float(np.exp(by_sd)) if kinds == {float} else 1.0
    seen = float(np.median(np.log(np.abs(ratios)))) if len(ratios) else np.nan
    remedy = "Give each one's N, or its trait's SD in a column SD of --studies (`binary` for log odds)."
    if np.isnan(by_sd):
        if not (have_units and abs(seen) < _UNLIKE / 2):
            raise InputError(f"Nothing shows that the effects of {pair} are in the same units. {remedy}")
        return 1.0
    are_log_odds = str in kinds and sds.min() > _LOG_ODDS_SD
    is_same = abs(seen) < abs(seen - by_sd) if len(ratios) else are_log_odds
    chosen = 0.0 if have_units and (is_same or abs(by_sd) < _ALIKE) else by_sd
    if len(ratios) >= _ENOUGH and abs(seen - chosen) > _UNLIKE:
        raise InputError(
            f"The effects of {base.name} are {np.exp(seen):.3g} times those of {study.name}, and their sample"
            f" sizes do not explain it. They seem to be in different units. {remedy}"
        )
    return float(np.exp(chosen))


def common_units(studies: Sequence[Effects], places: Array) -> list[tuple[float, Array]]:
    """For each study, factors on its effects: one for the trait's unit, and each variant's in all.

    They give effects per allele, in the units of the first study that has any.
    """
    per_allele = list(map(_per_allele, studies))
    studies = [s._replace(errors=s.errors * each) for s, each in zip(studies, per_allele, strict=True)]
    base, found = next((study for study in studies if study.has_units), studies[0]), []
    for study, each in zip(studies, per_allele, strict=True):
        factor = 1.0 if study is base else _factor(base, study, places)
        if abs(np.log(factor)) > 0.01:
            log.info(
                f"The effects of {study.name} are multiplied by {factor:.3g}, for the units of {base.name}."
            )
        found.append((factor, factor * each))
    return found
