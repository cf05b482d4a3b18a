"""The one reader of delimited text. Every cell comes back as the text that was typed."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from statistics import mode
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError, listing, suggestion
from gwasel.io.files import Inputs

_DELIMITERS = ("\t", ";", ",", " ")
_LINES_TO_JUDGE_BY = 60
COMMENTS = re.compile(r"\s*(#|track\b|browser\b)")
_EMPTY_TABBED_CELL = re.compile(r"\t\t|\t\n|\n\t")

Needed = Callable[[list[str]], Collection[str]]
"""From the names of all the columns to those that must be read."""


@dataclass(frozen=True)
class Table:
    source: str
    names: list[str]  # V1, V2, ... if there is no header
    columns: list[pa.Array]
    has_header: bool
    delimiter: str = "\t"
    in_memory: bool = False
    skipped: int = 0  # rows that were not wanted

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def find(self, *names: str) -> int | None:
        """The column with the first of these names that is present, in any letter case."""
        folded = [fold(name) for name in self.names] if self.has_header else []
        return next((folded.index(name) for name in names if name in folded), None)

    def select(self, indices: list[int]) -> "Table":
        names = [self.names[i] for i in indices]
        return replace(self, names=names, columns=[self.columns[i] for i in indices])

    def take(self, rows: Any) -> "Table":
        return replace(self, columns=[column.take(rows) for column in self.columns])


Wanted = Callable[[Table], Array]
"""From a piece of a long table to a mask of the rows worth keeping."""


def fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().lstrip("#").strip().upper()


def choose(names: list[str], wanted: Collection[str], flag: str) -> list[int]:
    """The places of some columns, each given by its name or in a range such as PC1-PC10."""
    folded = [fold(name) for name in names]

    def place(name: str) -> int | None:
        if name in names:
            return names.index(name)
        return folded.index(fold(name)) if folded.count(fold(name)) == 1 else None

    chosen: list[int] = []
    for item in wanted:
        ranges = [(item, item), *((item[: m.start()], item[m.end() :]) for m in re.finditer("-", item))]
        for first, last in ((place(a), place(b)) for a, b in ranges):
            if first is not None and last is not None and first <= last:
                chosen += range(first, last + 1)
                break
        else:
            raise InputError(
                f"{flag}: there is no column '{item}'.{suggestion(item, names)} There are:"
                f" {listing(names, 20)}."
            )
    return sorted(set(chosen))


class _Row(NamedTuple):
    number: int
    cells: list[str]
    is_comment: bool


class _Shape(NamedTuple):
    delimiter: str
    first_line: int  # the header's, or else that of the first row
    header: list[str] | None
    width: int
    fit: tuple[bool, bool, bool]  # how well the delimiter explains the lines


def _single_spaced(text: str) -> str:
    """Runs of blanks become one space, and those at the ends of lines go."""
    text = text.replace("\t", " ")
    while "  " in text:
        text = text.replace("    ", " ").replace("  ", " ")
    return text.replace(" \n", "\n").replace("\n ", "\n").strip(" ")


def _split(line: str, delimiter: str) -> list[str]:
    line = _single_spaced(line) if delimiter == " " else line
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return [line]
    return [cell.strip() for cell in cells]


def _has_text(column: pa.Array) -> bool:
    return bool(pc.any(pc.not_equal(column, "")).as_py())


def _is_blank(line: str) -> bool:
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


def _shape(lines: list[tuple[int, str]], delimiter: str, keys: Collection[str]) -> _Shape:
    rows = [_Row(number, _split(line, delimiter), bool(COMMENTS.match(line))) for number, line in lines]
    data = [row for row in rows if not row.is_comment]
    widths = Counter(len(row.cells) for row in reversed(data))
    width, agreeing = widths.most_common(1)[0] if widths else (len(rows[-1].cells), 1)
    if header := _header_row(rows, width, keys):
        below = [len(row.cells) for row in data if row.number > header.number]
        width = mode(below) if below else len(header.cells)
        return _Shape(
            delimiter, header.number, header.cells, width, (True, width == len(header.cells), width > 1)
        )
    # With no header below it, a title cannot be told from a row, so none is skipped.
    first = data[0].number if data else rows[-1].number + 1
    spaced = any(" " in row.cells[0] for row in data if row.cells)
    return _Shape(delimiter, first, None, width, (False, width > 1 and 2 * agreeing > len(data), not spaced))


def _leading_lines(text: str) -> list[tuple[int, str]]:
    lines: list[tuple[int, str]] = []
    at = number = 0
    while at < len(text) and len(lines) < _LINES_TO_JUDGE_BY:
        end = text.find("\n", at) % (len(text) + 1)  # -1 becomes the end of the text
        if not _is_blank(line := text[at:end]) and not line.startswith("##"):
            lines.append((number, line))
        at, number = end + 1, number + 1
    return lines


def _parse(
    source: str, text: str, delimiter: str, skip: int, width: int, fields: Sequence[int], quoted: bool
) -> list[pa.Array]:
    """A negative `skip` is the number of lines that came before this text."""
    wrong: list[Any] = []

    def judge(row: Any) -> str:
        if _is_blank(row.text) or COMMENTS.match(row.text):
            return "skip"
        wrong.append(row)
        return "error"

    at = 0
    for _ in range(skip):
        at = text.find("\n", at) + 1 or len(text)
    names = [str(index) for index in range(width)]
    body = text.encode()
    body += b"" if body.endswith(b"\n") and at < len(text) else b"\n"
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(body).slice(len(text[:at].encode())),
            arrow_csv.ReadOptions(
                column_names=names, use_threads=False, block_size=max(1 << 22, 1024 * width)
            ),
            arrow_csv.ParseOptions(delimiter=delimiter, quote_char=quoted and '"', invalid_row_handler=judge),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()),
                check_utf8=False,
                include_columns=[names[index] for index in fields],
            ),
        )
    except pa.ArrowInvalid as error:
        if not wrong:
            raise InputError(
                f"{source}: cannot be read as a table; look for an unclosed quote. ({error})"
            ) from None
        row = wrong[0]
        line = text.count("\n", 0, (text + "\n").find("\n" + row.text + "\n", max(at - 1, 0)) + 1) + 1
        line -= min(skip, 0)
        raise InputError(
            f"{source}, line {line}: {row.actual_columns} fields where {width} are expected, in"
            f" {row.text[:70]!r}. Write NA for a missing value, and quote any that holds the separator."
        ) from None
    columns = table.columns
    del table, body
    return [columns.pop(0).combine_chunks() for _ in range(len(columns))]


def read_plink_table(inputs: Inputs, path: str, layouts: Mapping[int, tuple[int, ...]]) -> list[pa.Array]:
    """Some fields of a bim or fam, which has no header and no quoting: those listed for its least width."""
    text = unicodedata.normalize("NFC", inputs.text(path))
    tabbed = " " not in text and not _EMPTY_TABBED_CELL.search(text[: 1 << 16])
    widths = [len(line.split()) for _, line in _leading_lines(text) if not COMMENTS.match(line)]
    width = max(mode(widths or [0]), min(layouts))
    wanted = layouts[max(least for least in layouts if least <= width)]
    text, delimiter = (text, "\t") if tabbed else (_single_spaced(text), " ")
    columns = _parse(path, text, delimiter, 0, width, wanted, quoted=False)
    if not len(columns[0]):
        raise InputError(f"{path} is empty.")
    return columns


def _ragged(source: str, shape: _Shape) -> InputError:
    return InputError(
        f"{source}, line {shape.first_line + 1}: the header has {len(shape.header or ())} fields but the rows"
        f" have {shape.width}. Give every column one name, and quote names or values that hold the"
        " separator. From R, write with row.names = FALSE."
    )


def _column_names(source: str, shape: _Shape) -> list[str]:
    """Empty for the row numbers that R and pandas write, and for a spreadsheet's margins."""
    if shape.header is None:
        return [f"V{index + 1}" for index in range(shape.width)]
    names = ["" if name.startswith("Unnamed: ") else name for name in shape.header]
    names += [""] * (shape.width - len(names))
    if any(names[shape.width :]):
        raise _ragged(source, shape)
    repeated = [name for name, count in Counter(names).items() if name and count > 1]
    if repeated:
        raise InputError(f"{source}: two columns are named '{repeated[0]}'. Rename one.")
    return names[: shape.width]


def _without_empty_rows(columns: list[pa.Array]) -> list[pa.Array]:
    filled = np.zeros(len(columns[0]), bool)
    for column in columns:
        filled |= pc.binary_length(column).to_numpy() > 0
        if filled.all():
            return columns
    return [column.filter(filled) for column in columns]


def _named_table(shape: _Shape, table: Table) -> Table:
    if shape.header is None:
        return table.select([index for index, column in enumerate(table.columns) if _has_text(column)])
    if len(shape.header) < shape.width and _has_text(table.columns[-1]):
        raise _ragged(table.source, shape)
    return table.select([index for index, name in enumerate(table.names) if name])


def _has_r_row_numbers(shape: _Shape, lines: list[tuple[int, str]]) -> bool:
    """R's `write.table` begins each row with its number, in quotes, and gives that column no name."""
    rows = [line for number, line in lines if number > shape.first_line]
    is_short = shape.header is not None and len(shape.header) == shape.width - 1
    return is_short and all(re.match(r'"\d+"', line) and not line.endswith(shape.delimiter) for line in rows)


def _cells(source: str, text: str, shape: _Shape, skip: int, fields: list[int]) -> list[pa.Array]:
    if shape.delimiter == " ":
        text = _single_spaced(text)
    elif '"' in text:
        text = re.sub(f'(^|{shape.delimiter}) +"', r'\1"', text, flags=re.MULTILINE)
    columns = _parse(source, text, shape.delimiter, skip, shape.width, fields, quoted=True)
    if '"' in text and any(pc.any(pc.match_substring(column, "\n")).as_py() for column in columns):
        raise InputError(f"{source}: a quoted value runs over the end of a line. Look for an unclosed quote.")
    if " " in text or "\xa0" in text:
        columns = [pc.utf8_trim_whitespace(column) for column in columns]
    return _without_empty_rows(columns)


def _stacked(pieces: Iterator[Table], wanted: Wanted | None) -> Table:
    """The first piece is kept whole, so that messages have examples."""
    first, skipped = next(pieces), 0
    parts = [[column] for column in first.columns]
    for piece in pieces:
        kept = piece.take(np.flatnonzero(wanted(piece))) if wanted else piece
        skipped += len(piece) - len(kept)
        for part, column in zip(parts, kept.columns, strict=True):
            part.append(column)
    return replace(first, columns=[pa.concat_arrays(parts.pop(0)) for _ in first.columns], skipped=skipped)


def read_text(
    source: str, pieces: Iterable[str], keys: Collection[str], needed: Needed, wanted: Wanted | None = None
) -> Table:
    """The first piece gives the table's shape."""
    texts = (unicodedata.normalize("NFC", piece) for piece in pieces)
    if not (lines := _leading_lines(first := next(texts, ""))):
        return Table(source, [], [], False)
    shape = max((_shape(lines, delimiter, keys) for delimiter in _DELIMITERS), key=lambda found: found.fit)
    if _has_r_row_numbers(shape, lines):
        shape = shape._replace(header=["", *(shape.header or ())])
    names = _column_names(source, shape)
    used = {"", *(needed(names) if shape.header else names)}
    fields = [index for index, name in enumerate(names) if name in used]

    def tables() -> Iterator[Table]:
        lines_before, has_header = 0, shape.header is not None
        for text in chain([first], texts):
            columns = _cells(source, text, shape, -lines_before or shape.first_line + has_header, fields)
            yield Table(source, [names[index] for index in fields], columns, has_header, shape.delimiter)
            lines_before += text.count("\n")

    return _named_table(shape, _stacked(tables(), wanted))


def _with_index(frame: Any, keys: Sequence[str]) -> Any:
    """A pandas frame or series, with its index as a column if that holds the IDs."""
    frame = frame.to_frame(frame.name or "V1") if hasattr(frame, "to_frame") else frame
    if any(fold(str(name)) in keys for name in frame.columns):
        return frame
    if any(fold(str(name)) in keys for name in frame.index.names):
        return frame.reset_index()
    if frame.index.nlevels > 1:
        raise InputError(f"Name the level of the index that holds the IDs {keys[0]}.")
    return frame if frame.index.dtype.kind in "iu" else frame.rename_axis(keys[0]).reset_index()


def _from_memory(inputs: Inputs, data: Any, keys: Sequence[str], role: str, needed: Needed) -> Table:
    if hasattr(data, "reset_index") and hasattr(data, "iloc"):
        data = _with_index(data, keys)
    if not isinstance(data, Mapping | pa.Table) and not hasattr(data, "columns"):
        matrix = np.asarray(data)
        data = {f"V{index + 1}": column for index, column in enumerate(matrix.reshape(len(matrix), -1).T)}
    names = data.column_names if isinstance(data, pa.Table) else list(data)
    wanted = needed(list(map(str, names)))
    with _arrow_errors(role):
        table = _as_text(role, pa.table({str(name): data[name] for name in names if str(name) in wanted}))
    inputs.note_memory(role, (buffer for column in table.columns for buffer in column.buffers() if buffer))
    return replace(table, in_memory=True)


@contextmanager
def _arrow_errors(source: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, TypeError, OSError) as error:
        raise InputError(f"{source}: cannot be read as a table: {error}") from None


def _as_text(source: str, table: pa.Table) -> Table:
    columns = [pc.fill_null(column.cast(pa.large_string()).combine_chunks(), "") for column in table.columns]
    return Table(source, table.column_names, columns, True)


def _parquet_pieces(path: str, needed: Needed) -> Iterator[Table]:
    from pyarrow.parquet import ParquetFile

    with _arrow_errors(path), open(path, "rb") as opened, ParquetFile(opened) as file:
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        names = list(filter(needed(names).__contains__, names))
        for batch in file.iter_batches(1 << 17, columns=names, use_threads=False):
            yield _as_text(path, pa.table(batch))
        yield _as_text(path, file.schema_arrow.empty_table().select(names))  # in case it has no rows


def read_table(
    inputs: Inputs,
    source: Any,
    keys: Sequence[str],
    role: str = "table",
    needed: Needed = set,
    wanted: Wanted | None = None,
) -> Table:
    """A file, or columns in memory. The header is the line that names one of `keys`, if any does."""
    if not isinstance(source, str):
        return _from_memory(inputs, source, keys, role, needed)
    if source.lower().endswith(".parquet"):
        inputs.note(source)
        return _stacked(_parquet_pieces(source, needed), wanted)
    return read_text(source, inputs.pieces(source), keys, needed, wanted)
