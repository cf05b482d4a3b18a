"""Establishes which allele the effects are for."""

import logging
from dataclasses import replace

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.io.results.reading import Results
from gwasel.io.sites.roles import OF_ID

log = logging.getLogger(__name__)

_CLEAR = 0.1  # from a half: a frequency that says which allele is the minor one, even in another ancestry
_FEWEST = 5
_MOST, _NEARLY_ALL = 0.8, 0.95
_MOSTLY_MAJOR = 2 / 3  # REF is the major allele more often than this, and a tested allele seldom


def _question(results: Results, because: str) -> InputError:
    first, second = results.roles["A1"], results.roles["A2"]
    if first in OF_ID:
        return InputError(
            f"{results.source} has no column for the effect allele, and its IDs do not say which of their two"
            f" that is. {because} Add a column A1; or, if every effect is for the ID's last allele, give"
            " --columns A1=ID:last. The effects of PLINK's .qassoc are for the minor allele."
        )
    ways = f"--columns A1={first}" + f" or --columns A1={second}" * bool(second)
    usage = ""
    if results.roles.is_munged:
        usage = " MungeSumstats writes this header with effects for A2, and most other programs for A1."
    elif results.roles.is_open:
        usage = " In a FINEMAP file it is allele2 if made from SNPTEST, and allele1 if from BOLT-LMM."
    return InputError(f"{results.source}: which is the effect allele? {because}{usage} Give {ways}.")


def require_established(results: Results) -> None:
    """Where there is no panel to settle it."""
    if results.roles.is_open and results.sites.effect is not None:
        raise _question(results, "The header leaves it open.")


def _whose(stated: Array, panel: Array) -> int | None:
    """1 if the stated frequencies are those of the panel's allele, -1 if the other's, and 0 if neither's."""
    clear = (np.abs(stated - 0.5) > _CLEAR) & (np.abs(panel - 0.5) > _CLEAR)
    if clear.sum() < _FEWEST:
        return None
    share = np.mean((stated[clear] < 0.5) == (panel[clear] < 0.5))
    if not (stated > 0.5).any():  # perhaps the minor allele's, whichever that is
        return int(share >= _NEARLY_ALL)
    return int(share >= _MOST) - int(share <= 1 - _MOST)


def established(results: Results, rows: Array, panel: Array) -> tuple[Results, int]:
    """The results, and -1 if their effects proved to be for the other allele.

    `panel` has, for some `rows`, the panel's frequency of what the header gave as the effect's allele.
    """
    roles, found, source = results.roles, results.statistics, results.source
    whose = _whose(found.frequency[rows], panel)
    column, is_chosen = roles["FREQ"] or "the frequency", not roles.chosen.isdisjoint(("A1", "A2"))
    if whose == -1 and is_chosen:
        log.info(f"{source}: by the panel, {column} is that of the other allele.")
        return replace(results, statistics=found._replace(frequency=1 - found.frequency)), 1
    if whose == -1 and roles.is_open and not roles.frequency_of:
        log.info(
            f"{source}: by the panel, {column} is not that of {roles['A1']}, so effects are for the other."
        )
        return replace(results, sites=results.sites.swapped()), -1
    if whose == -1:
        raise _question(results, f"The header says {roles['A1']}, but by the panel {column} is the other's.")
    if whose == 1 and not (roles.is_open and roles.frequency_of):
        return results, 1
    is_major = panel[np.abs(panel - 0.5) > _CLEAR] > 0.5
    is_not_ref = len(is_major) >= _FEWEST and is_major.mean() < _MOSTLY_MAJOR
    contradicts_id = whose == 0 and roles["A1"] in OF_ID and not is_chosen
    if contradicts_id or (roles.is_open and not (roles.is_munged and is_not_ref)):
        raise _question(results, "The header leaves it open, and no frequencies settle it against the panel.")
    if whose == 0:
        log.warning(
            f"{source}: by the panel, {column} is not the frequency of either allele, so it is not used."
        )
        return replace(results, statistics=found._replace(frequency=np.full(len(results), np.nan))), 1
    return results, 1
