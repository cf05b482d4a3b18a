"""Tells a text table's delimiter, header and width from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from statistics import mode
from typing import NamedTuple

from gwasel.core.errors import InputError, counted
from gwasel.io.tables.table import fold

_DELIMITERS = ("\t", ";", ",", " ")
_LINES_TO_JUDGE_BY = 60
COMMENTS = re.compile(r"\s*(#|track\b|browser\b)")


class _Row(NamedTuple):
    number: int
    cells: list[str]
    is_comment: bool


class Shape(NamedTuple):
    delimiter: str
    first_line: int  # the header's, or else that of the first row
    header: list[str] | None
    width: int
    fit: tuple[bool, bool, bool]  # how well the delimiter explains the lines


def single_spaced(text: str) -> str:
    """Runs of blanks become one space, and those at the ends of lines go."""
    text = text.replace("\t", " ")
    while "  " in text:
        text = text.replace("    ", " ").replace("  ", " ")
    return text.replace(" \n", "\n").replace("\n ", "\n").strip(" ")


def split_line(line: str, delimiter: str) -> list[str]:
    line = single_spaced(line) if delimiter == " " else line
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return [line]
    return [cell.strip() for cell in cells]


def is_blank(line: str) -> bool:
    return not line.strip(' \t,;"\xa0\x1a')


def _header_row(rows: list[_Row], width: int, keys: Collection[str]) -> _Row | None:
    """The row that names one of `keys` and looks most like the header of a table of this width."""

    def may_be_header(row: _Row) -> bool:
        if not any(fold(cell) in keys for cell in row.cells):
            return False
        # PLINK's headers begin with # too, but run straight on into a name.
        opening = "#" if len(row.cells) == width else r"#\w"
        return not row.is_comment or bool(re.match(opening, row.cells[0]))

    def likeness_to_title(row: _Row) -> tuple[bool, bool]:
        """A title may mention a key too, but is seldom as wide as the table and as full."""
        return len(row.cells) != width, 2 * sum(map(bool, row.cells)) <= len(row.cells)

    best = min(filter(may_be_header, rows), key=likeness_to_title, default=None)
    if best is None or len(best.cells) == width:
        return best
    above = (row for row in rows if row.number < best.number and not row.is_comment)
    return None if any(len(row.cells) == width for row in above) else best


def _shape_by(lines: list[tuple[int, str]], delimiter: str, keys: Collection[str]) -> Shape:
    rows = [_Row(number, split_line(line, delimiter), bool(COMMENTS.match(line))) for number, line in lines]
    data = [row for row in rows if not row.is_comment]
    widths = Counter(len(row.cells) for row in reversed(data))
    width, agreeing = widths.most_common(1)[0] if widths else (len(rows[-1].cells), 1)
    if header := _header_row(rows, width, keys):
        below = [len(row.cells) for row in data if row.number > header.number]
        width = mode(below) if below else len(header.cells)
        return Shape(
            delimiter, header.number, header.cells, width, (True, width == len(header.cells), width > 1)
        )
    # With no header below it, a title cannot be told from a row, so none is skipped.
    first = data[0].number if data else rows[-1].number + 1
    spaced = any(" " in row.cells[0] for row in data if row.cells)
    return Shape(delimiter, first, None, width, (False, width > 1 and 2 * agreeing > len(data), not spaced))


def leading_lines(text: str) -> list[tuple[int, str]]:
    lines: list[tuple[int, str]] = []
    at = number = 0
    while at < len(text) and len(lines) < _LINES_TO_JUDGE_BY:
        end = text.find("\n", at) % (len(text) + 1)  # -1 becomes the end of the text
        if not is_blank(line := text[at:end]) and not line.startswith("##"):
            lines.append((number, line))
        at, number = end + 1, number + 1
    return lines


def ragged(source: str, shape: Shape) -> InputError:
    return InputError(
        f"{source}, line {shape.first_line + 1}: the header has {counted(len(shape.header or ()), 'field')}"
        f" but the rows have {shape.width}. Give every column one name, and quote names or values that"
        " hold the separator. From R, write with row.names = FALSE."
    )


def column_names(source: str, shape: Shape) -> list[str]:
    """Empty for the row numbers that R and pandas write, and for a spreadsheet's margins."""
    if shape.header is None:
        return [f"V{index + 1}" for index in range(shape.width)]
    names = ["" if name.startswith("Unnamed: ") else name for name in shape.header]
    names += [""] * (shape.width - len(names))
    if any(names[shape.width :]):
        raise ragged(source, shape)
    repeated = [name for name, count in Counter(names).items() if name and count > 1]
    if repeated:
        raise InputError(f"{source}: two columns are named '{repeated[0]}'. Rename one.")
    return names[: shape.width]


def _has_r_row_numbers(shape: Shape, lines: list[tuple[int, str]]) -> bool:
    """R's `write.table` begins each row with its number, in quotes, and gives that column no name."""
    rows = [line for number, line in lines if number > shape.first_line]
    is_short = shape.header is not None and len(shape.header) == shape.width - 1
    return is_short and all(re.match(r'"\d+"', line) and not line.endswith(shape.delimiter) for line in rows)


def shape_of(lines: list[tuple[int, str]], keys: Collection[str]) -> Shape:
    """The header is the line that names one of `keys`, if any does."""
    shape = max((_shape_by(lines, delimiter, keys) for delimiter in _DELIMITERS), key=lambda found: found.fit)
    return shape._replace(header=["", *(shape.header or ())]) if _has_r_row_numbers(shape, lines) else shape
