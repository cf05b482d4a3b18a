"""What the text in a table's cells means: a number, a missing value or a category."""

import unicodedata
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.io.tables.table import Table

_ABSENT = ["", ".", "-", "NA", "<NA>", "NAN", "N/A", "#N/A", "#NA", "-NAN", "NULL", "NONE"]
USUALLY_ABSENT = ["", ".", "NA", "#NA", "N/A", "None", "null"]
_ORDINARY_WORDS = ("none", "None")  # as a category, these may well be meant
_TRUTH = {"TRUE": 1.0, "YES": 1.0, "FALSE": 0.0, "NO": 0.0}
_NUMBER = r"^[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?$"
_NUMBER_WITH_MARKS = r"^[-+($<>]?\d[\d.,' \x{a0}\x{202f}]*([%)]| [A-Z/]{1,6})?$"  # <5, 12%, 70 KG
_INFINITE = r"(?i)^[+-]?(inf|infinity|[\d.]+e\+?0*([3-9]\d|\d{3,}))$"
_POINT_AS_THOUSANDS = r"^[+-]?[1-9]\d{0,2}[.]\d{3}$"
_COMMA_AS_THOUSANDS = r"^[+-]?[1-9]\d{0,2},\d{3}$"
_ENDS_IN_THOUSANDS = r"[.,]\d{3}$"
_WITH_POINT = r"^[+-]?\d+\.\d+$"
_WITH_COMMA = r"^[+-]?\d+,\d+$"
_COMMA_SURELY_DECIMAL = r"^[+-]?(0,\d+|\d+,\d{1,2}|\d+,\d{4,}|\d{4,},\d+)([eE][+-]?\d+)?$"


def mask(flags: pa.Array) -> Array:
    return flags.to_numpy(zero_copy_only=False)


def places(values: pa.Array, among: pa.Array) -> Array:
    """Where each value first stands among others; -1 where it does not."""
    return pc.fill_null(pc.index_in(values, value_set=among), -1).to_numpy().astype(np.int64)


def texts(values: object) -> pa.Array:
    return pa.array(values, pa.large_string())


def is_text(column: pa.Array) -> bool:
    return bool(column.type == pa.large_string())


def holds(column: pa.Array, character: str) -> bool:
    """Whether any cell has this character. One search of all the bytes is far faster than one in each."""
    _, offsets, data = column.buffers()
    if not len(column) or not data:
        return False
    start, stop = np.frombuffer(offsets, np.int64)[[column.offset, column.offset + len(column)]]
    return bool((np.frombuffer(data, np.uint8)[start:stop] == ord(character)).any())


def joined(*columns: pa.Array, separator: str) -> pa.Array:
    parts = [column.cast(pa.large_string()) for column in columns]
    return pc.binary_join_element_wise(*parts, pa.scalar(separator, pa.large_string()))


def _refuse(table: Table, index: int, ids: pa.Array, row: int, problem: str) -> InputError:
    value = str(table.columns[index][row].as_py())
    return InputError(
        f"{table.source}: column {table.names[index]} has {value[:40]!r} for {ids[row]}, {problem}"
    )


def _matching(column: pa.Array, pattern: str) -> Array:
    return mask(pc.match_substring_regex(column, pattern))


def _anywhere(table: Table, pattern: str) -> bool:
    return any(
        pc.any(pc.match_substring_regex(column, pattern)).as_py() for column in filter(is_text, table.columns)
    )


def _points_may_mark_thousands(table: Table, index: int) -> Array:
    """The rows with a value like 1.200, if every point is so and the table has decimal commas."""
    column = table.columns[index]
    if (
        table.delimiter == ","
        or not is_text(column)
        or not _matching(column[:256], _POINT_AS_THOUSANDS).any()
    ):
        return np.empty(0, int)
    grouped = _matching(column, _POINT_AS_THOUSANDS)
    suspect = grouped[mask(pc.match_substring(column, "."))].all() and _anywhere(table, _WITH_COMMA)
    return np.flatnonzero(grouped & suspect)


def _commas_are_decimal(table: Table) -> bool:
    """Whether anything in the table settles that 1,234 is not a thousand and more."""
    if _anywhere(table, _COMMA_SURELY_DECIMAL):
        return True
    return table.delimiter == ";" and not _anywhere(table, _WITH_POINT)


def _comma_problem(table: Table, words: pa.Array, valid: Array, commas: Array) -> str | None:
    """Why the commas in a column's words cannot be taken as decimal marks, if they cannot."""
    if (valid & mask(pc.match_substring(words, "."))).any():
        return "but decimal points elsewhere. Use one decimal mark, and none for thousands."
    if _matching(words, _COMMA_AS_THOUSANDS)[commas].all() and not _commas_are_decimal(table):
        return "whose comma may mark decimals or thousands. Use a decimal point."
    return None


def _spelled_numbers(table: Table, index: int, ids: pa.Array, or_text: str | None) -> Array | None:
    """A column that Arrow cannot cast: it has missing values, decimal commas, yes and no, or text."""
    coded = table.columns[index].dictionary_encode()
    words = pc.utf8_upper(pc.replace_substring(coded.dictionary, "\u2212", "-"))
    codes = coded.indices.to_numpy()
    absent = places(words, texts(_ABSENT)) >= 0
    valid = _matching(words, _NUMBER)
    truth = places(words, texts(list(_TRUTH)))
    if (absent | (truth >= 0)).all():
        return np.array([*_TRUTH.values(), np.nan])[truth][codes]
    if (stray := ~(absent | valid)[codes]).any():
        counted = valid & (places(words, texts(["-9"])) < 0)
        nearly = _matching(words, _NUMBER_WITH_MARKS)
        if or_text is not None and 2 * (counted | (nearly & ~valid))[codes].sum() < (~absent)[codes].sum():
            return None
        problem = f"which is not a number. Write a number or NA{or_text or ''}."
        raise _refuse(table, index, ids, int(stray.argmax()), problem)
    commas = mask(pc.match_substring(words, ","))
    if commas.any() and (doubt := _comma_problem(table, words, valid, commas)):
        raise _refuse(table, index, ids, int(commas[codes].argmax()), doubt)
    with_points = pc.if_else(valid, pc.replace_substring(words, ",", "."), "nan")
    return with_points.cast(pa.float64()).to_numpy()[codes]


def _plain_numbers(column: pa.Array) -> Array | None:
    """None unless Arrow can read every cell."""

    def cast(cells: pa.Array) -> Array:
        if is_text(cells) and (pc.binary_length(cells).to_numpy() < 5).any():
            cells = pc.if_else(pc.is_in(cells, texts(USUALLY_ABSENT)), None, cells)
        return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False, writable=True)

    with suppress(pa.ArrowInvalid):
        cast(column[:64])  # a cast that fails is slow, so try a few cells first
        return cast(column)
    return None


def _numbers(table: Table, index: int, ids: pa.Array, or_text: str | None) -> Array | None:
    """Unless `or_text` is None, a text column gives None, and `or_text` ends the advice on a stray word."""
    if (values := _plain_numbers(table.columns[index])) is None:
        values = _spelled_numbers(table, index, ids, or_text)
    if values is None:
        return None
    if len(rows := _points_may_mark_thousands(table, index)):
        problem = "but decimal commas elsewhere. Write no mark for thousands."
        raise _refuse(table, index, ids, rows[0], problem)
    if (huge := np.abs(values) > 1e30).any():
        problem = "which is not a usable number. Correct it or write NA."
        raise _refuse(table, index, ids, int(huge.argmax()), problem)
    return values


def numbers(table: Table, index: int, ids: pa.Array, infinite: bool = False) -> Array:
    """A column of numbers, with NaN for missing. `ids` name the rows in messages.

    If it may be `infinite`, as a failed test's statistics are, such values count as missing.
    """
    if infinite:
        values = _plain_numbers(table.columns[index])
        if values is not None and not len(_points_may_mark_thousands(table, index)):
            values[np.abs(values) >= 1e30] = np.nan
            return values
        columns = list(table.columns)
        columns[index] = pc.if_else(pc.match_substring_regex(columns[index], _INFINITE), "NA", columns[index])
        table = replace(table, columns=columns)
    values = _numbers(table, index, ids, None)
    assert values is not None
    return values


def numbers_unless_text(table: Table, index: int, ids: pa.Array, remedy: str = "") -> Array | None:
    """The same, or None if the column is mostly text."""
    return _numbers(table, index, ids, remedy)


def positions(table: Table, index: int, ids: pa.Array) -> Array:
    with suppress(pa.ArrowInvalid):
        return table.columns[index].cast(pa.int64()).to_numpy()
    values = numbers(table, index, ids)
    grouped = _matching(table.columns[index], _ENDS_IN_THOUSANDS)
    if (wrong := grouped | ~((values % 1 == 0) & (np.abs(values) < 1e12))).any():
        raise _refuse(table, index, ids, int(wrong.argmax()), "which is not a position in base pairs.")
    return values.astype(np.int64)


def categories(column: pa.Array, also_absent: tuple[str, ...] = ()) -> tuple[list[str], Array]:
    """The levels in sorted order, and each row's level; -1 for missing."""
    words = column.unique().to_pylist()
    absent = {*_ABSENT, *also_absent}
    levels = sorted(word for word in words if word.upper() not in absent or word in _ORDINARY_WORDS)
    return levels, places(column, texts(levels))


def refuse_near_duplicates(levels: list[str], where: str, remedy: str = "") -> None:
    seen: dict[str, str] = {}
    for level in levels:
        if (other := seen.setdefault(unicodedata.normalize("NFC", level).casefold(), level)) != level:
            raise InputError(f"{where} has both '{other}' and '{level}'. Spell one level one way{remedy}.")
