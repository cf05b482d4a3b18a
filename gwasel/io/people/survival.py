"""What turns an outcome into a time to an event: the events, late entry and strata."""

import logging
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError, listing
from gwasel.io.people.covariates import MAX_LEVELS, Covariate
from gwasel.io.people.samples import SampleTable
from gwasel.io.tables.cells import categories, refuse_near_duplicates
from gwasel.io.tables.codes import as_numbers
from gwasel.io.tables.table import choose
from gwasel.options.events import suggests_censoring, suggests_events

log = logging.getLogger(__name__)

_ROUNDING = np.finfo(float).eps ** 0.5
_TRUTH = {"true": 1.0, "false": 0.0}


class Status(NamedTuple):
    """The column of --event-name or --censor-name, which are NAME or NAME=VALUE."""

    column: int
    marks_events: bool
    value: str | None

    @property
    def flag(self) -> str:
        return "--event-name" if self.marks_events else "--censor-name"


def find_status(source: SampleTable, event: str | None, censor: str | None) -> Status | None:
    if not (name := event or censor):
        return None
    value = None
    if name not in source.table.names and "=" in name:
        name, _, value = name.rpartition("=")
    status = Status(0, bool(event), value)
    (column, *others) = choose(source.table.names, [name], f"{status.flag}, in {source.table.source}")
    if others:
        raise InputError(f"{status.flag} takes one column, and {name} names {len(others) + 1}.")
    return status._replace(column=column)


def _meaning(word: str) -> float | str:
    """So that 1, 1.0 and TRUE are one code."""
    try:
        return float(word)
    except ValueError:
        return _TRUTH.get(word.casefold(), word.casefold())


def _check_name(name: str, where: str, status: Status) -> None:
    """Columns called `censor` come in both senses, and the wrong one gives a plausible, empty result."""
    if not (suggests_censoring if status.marks_events else suggests_events)(name):
        return
    kind = "censoring" if status.marks_events else "events"
    if status.value is not None:
        log.warning(f"{where} is named as if it marked {kind}. Check the count of events below.")
        return
    other = "--censor-name" if status.marks_events else "--event-name"
    raise InputError(
        f"{where} is named as if it marked {kind}. If it does, give {other} {name} instead. If not, confirm"
        f" the code with {status.flag} {name}=1."
    )


def _event_codes(seen: set[float | str], name: str, where: str, status: Status) -> set[float | str]:
    shown = listing(sorted(f"{code:g}" if isinstance(code, float) else code for code in seen))
    if status.value is not None:
        if (code := _meaning(status.value)) not in seen:
            raise InputError(f"{where} holds {shown}, and never '{status.value}'.")
        return {code} if status.marks_events else seen - {code}
    if status.marks_events:
        if seen <= {0, 1}:
            return {1}
        if seen <= {1, 2}:
            log.info(f"{where} holds 1 and 2, which are taken as censoring and an event.")
            return {2}
    # In CDISC's CNSR, each reason for censoring may have its own positive number.
    elif 0 in seen and all(isinstance(code, float) and code >= 0 and code % 1 == 0 for code in seen):
        return {0}
    usual = "1 for an event and 0 for censoring, or 2 and 1" if status.marks_events else "0 for an event"
    raise InputError(
        f"{where} holds {shown}, but must be {usual}. Or name the code, as in {status.flag} {name}=CODE."
    )


def read_events(source: SampleTable, status: Status, missing: tuple[str, ...]) -> Array:
    """By sample: 1 for an event, 0 for censoring, or NaN."""
    name = source.table.names[status.column]
    where = f"{source.table.source}: {name}"
    _check_name(name, where, status)
    words, rows = categories(source.table.columns[status.column])
    codes, absent = list(map(_meaning, words)), {-9, *as_numbers(missing)}
    ended = _event_codes(set(codes) - absent, name, where, status)
    events = np.array([np.nan if code in absent else code in ended for code in codes] + [np.nan])
    return source.spread(events[rows], np.nan)


def tie_rounded(times: Array) -> Array:
    """Times that differ only by rounding all become the earliest of them, as under `timefix` in R."""
    distinct = np.unique(times[~np.isnan(times)])
    if not len(distinct):
        return times
    firsts = distinct[np.diff(distinct, prepend=-np.inf) > _ROUNDING * max(1, np.abs(distinct).mean())]
    return np.where(np.isnan(times), np.nan, firsts[np.searchsorted(firsts, times, "right") - 1])


def read_factor(source: SampleTable, index: int) -> Covariate:
    name = source.table.names[index]
    levels, codes = categories(source.table.columns[index], ("-9", "-9.0"))
    refuse_near_duplicates(levels, f"{source.table.source}: {name}")
    return Covariate(name, source.spread(np.where(codes < 0, np.nan, codes), np.nan), levels)


def crossed(factors: list[Covariate], samples: Array) -> Covariate:
    """The strata: each combination of some factors' levels that these samples have."""
    name = ",".join(factor.name for factor in factors)
    found, codes = np.unique([factor.values[samples] for factor in factors], axis=1, return_inverse=True)
    if found.shape[1] > min(MAX_LEVELS, len(codes) // 2):
        raise InputError(
            f"--strata {name} makes {found.shape[1]:,} strata; the limit is {MAX_LEVELS:,}, or half the"
            " samples. Group its values."
        )
    levels = [
        ",".join((factor.levels or [])[int(code)] for factor, code in zip(factors, each, strict=True))
        for each in found.T
    ]
    sizes = (f"{level} {size:,}" for level, size in zip(levels, np.bincount(codes), strict=True))
    log.info(f"Strata of {name}: {listing(sizes, 12)}.")
    if alone := [f"'{levels[code]}'" for code in np.flatnonzero(np.bincount(codes) == 1)]:
        log.warning(
            f"A stratum of one sample adds nothing. Check the spelling of {listing(alone)} in {name}."
        )
    values = np.full(len(samples), np.nan)
    values[samples] = codes
    return Covariate(name, values, levels, is_implied=True)
