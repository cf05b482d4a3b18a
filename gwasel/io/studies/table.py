"""The table of --studies. Each row is the options of a run on that study alone."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from gwasel.core.errors import InputError, listing, suggestion
from gwasel.io.files import Inputs
from gwasel.io.tables.cells import USUALLY_ABSENT
from gwasel.io.tables.reading import read_table
from gwasel.io.tables.table import Table, fold
from gwasel.options.base import name_of
from gwasel.options.coloc import TRAIT_SD
from gwasel.options.selection import BmuOptions

log = logging.getLogger(__name__)

MOST_STUDIES = 16

_SOURCES = ("BFILE", "PFILE", "VCF", "BGEN", "LD")
_PATHS = ("SUMSTATS", *_SOURCES, "SAMPLE", "KEEP")
_COLUMNS = ("NAME", *_PATHS, "N", "IN_SAMPLE_LD", "PANEL_SIZE", "COLUMNS", "TRAIT", "SD")
_ENDINGS = {"BFILE": ".bed", "PFILE": ".pgen"}
_TRUTHS = {"1": "true", "yes": "true", "y": "true", "0": "false", "no": "false", "n": "false"}
_ABSENT = {*map(str.upper, USUALLY_ABSENT), "-", "NAN", "#N/A"}


class Listed(NamedTuple):
    name: str
    options: BmuOptions
    sd: float | str | None  # of the trait, in the units of its effects; or "binary"


@contextmanager
def about_study(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"Study {name}: {error}") from None


def _headings(table: Table) -> list[str]:
    """Empty for a column that is ignored. A misspelt KEEP is refused: it would give another ancestry's LD."""
    names = [re.sub(r"[- ]", "_", fold(name)) for name in table.names] if table.has_header else []
    if not {"NAME", "SUMSTATS"} <= set(names):
        raise InputError(
            f"{table.source} needs a header with the columns NAME, SUMSTATS and one of {', '.join(_SOURCES)}."
        )
    for name in filter(None, names):
        if name in _COLUMNS:
            if names.count(name) > 1:
                raise InputError(f"{table.source} has two columns {name}.")
        elif hint := suggestion(name, _COLUMNS):
            raise InputError(f"{table.source} has a column {name}, which means nothing here.{hint}")
        else:
            log.warning(f"{table.source}: {name} is ignored. The columns used are {listing(_COLUMNS, 20)}.")
    return [name * (name in _COLUMNS) for name in names]


def _located(path: str, ending: str, folder: str) -> str:
    """Beside the table if it is there, and otherwise from the working directory."""
    beside = os.path.join(folder, path := os.path.expanduser(path))
    return beside if os.path.exists(beside + ending) or os.path.isfile(beside) else path


def _listed(cells: dict[str, str], shared: BmuOptions, folder: str) -> Listed:
    sources = [name for name in _SOURCES if name in cells]
    if "SUMSTATS" not in cells or len(sources) != 1:
        raise InputError(f"its row needs SUMSTATS, and exactly one of {', '.join(_SOURCES)}.")
    if re.fullmatch(r"\d{1,3}([.,]\d{3})+", size := cells.get("N", "")):
        raise InputError(f"its N, {size}, has a mark for thousands. Write plain digits.")
    values: dict[str, Any] = {
        name_of(name): _located(cell, _ENDINGS.get(name, ""), folder) if name in _PATHS else cell
        for name, cell in cells.items()
    }
    name, sd, values["sample_size"] = values.pop("name"), values.pop("sd", None), values.pop("n", None)
    truth = values.get("in_sample_ld", "no").lower().removesuffix(".0")
    values["in_sample_ld"] = _TRUTHS.get(truth, truth)
    try:
        options = replace(replace(shared, studies=None, columns=(), trait=None), **shared.convert(values))
    except InputError as error:  # which begins with a flag
        flag, rest = str(error).split(" ", 1)
        raise InputError(f"{name_of(flag).upper().replace('SAMPLE_SIZE', 'N')} {rest}") from None
    options.check()
    try:
        return Listed(name, options, sd and TRAIT_SD.convert(sd))
    except ValueError as error:
        raise InputError(f"SD must be {error}, not '{sd}'.") from None


def read_studies(inputs: Inputs, options: BmuOptions) -> list[Listed]:
    table = read_table(inputs, options.studies, ("SUMSTATS",), "studies")
    names, folder = _headings(table), "" if table.in_memory else os.path.dirname(options.studies)
    found: dict[str, Listed] = {}
    for number, row in enumerate(zip(*(column.to_pylist() for column in table.columns), strict=True), 1):
        pairs = zip(names, map(str.strip, row), strict=True)
        cells = {name: cell for name, cell in pairs if name and cell.upper() not in _ABSENT}
        if not cells:
            continue
        if not re.fullmatch(r"[^,\t\n]+", name := cells.get("NAME", "")):
            raise InputError(f"{table.source}: study {number} needs a NAME, without commas.")
        if name.upper() in found:
            raise InputError(f"{table.source} lists {name} twice. Each study needs a name of its own.")
        with about_study(name):
            found[name.upper()] = _listed(cells, options, folder)
    if not 0 < len(found) <= MOST_STUDIES:
        raise InputError(
            f"{table.source} lists {len(found)} studies, and may list 1 to {MOST_STUDIES}."
            + " Meta-analyse those of one ancestry first." * bool(found)
        )
    return list(found.values())
