"""A small table as aligned text, for the terminal and the log."""

from io import StringIO
from typing import Any

import pyarrow as pa
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def shown(value: Any) -> str:
    if value is None or value != value:
        return "NA"
    if isinstance(value, float):
        return (
            f"{value:,.0f}"
            if 1e4 <= abs(value) < 1e9
            else f"{value:.4g}"
            if abs(value) >= 1
            else f"{value:.3g}"
        )
    return f"{value:,}" if isinstance(value, int) and value > 9999 else str(value)


def as_text(title: str, table: pa.Table) -> str:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, safe_box=True)
    for field in table.schema:
        is_text = pa.types.is_large_string(field.type) or pa.types.is_string(field.type)
        grid.add_column(Text(field.name), justify="left" if is_text else "right", overflow="fold")
    for row in table.to_pylist():
        grid.add_row(*(Text(shown(value)) for value in row.values()))
    Console(file=(out := StringIO()), width=160, color_system=None).print(grid)
    return "\n".join(["", title, *(line.rstrip() for line in out.getvalue().splitlines()), ""])
