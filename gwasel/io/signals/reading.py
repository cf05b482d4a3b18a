"""Tells which kind an input of `coloc` is, and reads it."""

import logging
import re
from pathlib import Path
from typing import Any

from gwasel.core.errors import InputError
from gwasel.core.job import Shelve
from gwasel.io.files import Inputs
from gwasel.io.results.reading import Request
from gwasel.io.signals import runs
from gwasel.io.signals.catalogue import is_catalogue, read_catalogue
from gwasel.io.signals.plain import read_plain
from gwasel.io.signals.source import Source
from gwasel.io.stored.finished import FinishedRun
from gwasel.options.coloc import ColocOptions

log = logging.getLogger(__name__)

_FOR_PLAIN = ("columns", "sample_size", "sd")


def _read(inputs: Inputs, options: ColocOptions, side: str, shelf: Shelve) -> Source:
    source: Any = getattr(options, side)
    columns, sample_size, sd, trait = (getattr(options, f"{side}_{name}") for name in (*_FOR_PLAIN, "trait"))
    name = source if isinstance(source, str) else f"the {side} input"
    stem = runs.stem_named(source) if isinstance(source, str) else None
    is_result = hasattr(source, "manifest") and hasattr(source, "tables")
    if isinstance(source, str) and not stem and not Path(source).exists():
        meant = [each for kind in runs.KINDS if FinishedRun.exists(each := f"{source}.{kind}")]
        raise InputError(
            f"--{side}: there is no file {source}, and no finished run {source}.manifest.json."
            + (f" Did you mean {' or '.join(meant)}?" if meant else "")
        )
    if not stem and not is_result and not is_catalogue(inputs, source):
        request = Request(columns or options.columns, trait, sample_size, allows_several=True)
        return read_plain(inputs, source, name, request, sd, shelf)
    if flags := options.given(*(f"{side}_{name}" for name in _FOR_PLAIN)):
        raise InputError(f"{flags[0]} is for plain results, and {name} has Bayes factors of its own.")
    if stem:
        return runs.read_run(inputs, stem, trait, shelf)
    return (
        runs.from_result(inputs, name, source, trait, shelf)
        if is_result
        else read_catalogue(inputs, source, name, trait, shelf)
    )


def read_source(inputs: Inputs, options: ColocOptions, side: str, shelf: Shelve) -> Source:
    """`side` is first or second. Messages name that side's own flags."""
    try:
        found = _read(inputs, options, side, shelf)
    except InputError as error:
        message = re.sub(r"(?<!\S)--(columns|trait|sample-size|sd)\b", rf"--{side}-\1", str(error))
        raise InputError(message.replace(", as with --chr", "")) from None
    listed, traits = (
        sum(signal.number is not None for signal in found.signals),
        {each.trait for each in found.signals},
    )
    log.info(
        f"{found.variants.source} ({found.kind}): variants, {len(found.variants):,}; signals, {listed:,}"
        + f", and {len(found.signals) - listed:,} too weak to list" * (listed < len(found.signals))
        + f"; traits with any, {len(traits):,}" * (len(traits) > 1)
        + "."
    )
    return found
