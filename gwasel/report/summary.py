"""The leading rows of results, and a small table as aligned text for the terminal and the log."""

from io import StringIO
from typing import Any

import numpy as np
import pyarrow as pa
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from gwasel.core.arrays import Array
from gwasel.synergy.echoes import without_echoes

_SET_COLUMNS = (
    "CHROM",
    "ID",
    "GENE",
    "SYNERGY",
    "STAT",
    "DF",
    "P",
    "P_BONFERRONI",
    "P_FWER",
    "P_CONDITIONAL",
)


def leading_variants(variants: pa.Table, count: int) -> pa.Table:
    top = variants.take(np.argsort(-variants["PIP"].to_numpy(), kind="stable")[:count])
    return top.select(["ID", "CHROM", "POS", "A1", "PIP", "LOG10_BF", "BETA", "CS"])


def strongest_annotations(alpha: pa.Table, count: int) -> pa.Table:
    """The rows whose weights are the most standard deviations from 0, in their own order."""
    strength = np.abs(alpha["MEAN"].to_numpy()) / alpha["SD"].to_numpy().clip(1e-9)
    return alpha.take(np.sort(np.argsort(-strength, kind="stable")[:count]))


def leading_sets(sets: pa.Table) -> Array:
    known = sets["INDEPENDENT"].to_numpy() if "INDEPENDENT" in sets.column_names else np.ones(len(sets))
    return without_echoes(sets["CLUMP"].fill_null(0).to_numpy(), known)


def brief_sets(sets: pa.Table) -> pa.Table:
    return sets.select([name for name in sets.column_names if name.rstrip("1234") in _SET_COLUMNS])


def shown(value: Any) -> str:
    if value is None or value != value:  # only NaN differs from itself
        return "NA"
    if isinstance(value, float) and not (value % 1 == 0 and abs(value) < 1e15):
        return f"{value:.4g}" if abs(value) >= 1 else f"{value:.3g}"
    return f"{value:,.0f}" if isinstance(value, int | float) else str(value)


def as_text(title: str, table: pa.Table) -> str:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, safe_box=True)
    for field in table.schema:
        is_text = pa.types.is_large_string(field.type) or pa.types.is_string(field.type)
        grid.add_column(Text(field.name), justify="left" if is_text else "right", overflow="fold")
    for row in table.to_pylist():
        grid.add_row(*(Text(shown(value)) for value in row.values()))
    out = StringIO()
    Console(file=out, width=160, color_system=None).print(grid)
    return "\n".join(["", title, *(line.rstrip() for line in out.getvalue().splitlines()), ""])
