"""What every function of the API returns."""

from dataclasses import dataclass
from html import escape
from importlib.util import find_spec
from os import PathLike
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from gwasel.core.errors import InputError, counted, listing
from gwasel.io.files import Inputs
from gwasel.options.base import FILE
from gwasel.report.summary import facts, leading_tables, shown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from gwasel.report.run import Run

KINDS = {"bmu": "bmu", "ibmu": "ibmu", "qtl": "qtl", "synergy-scan": "synergy", "coloc": "coloc"}


def require_report_extra() -> None:
    if not (find_spec("matplotlib") and find_spec("jinja2")):
        raise InputError("Plots need matplotlib and jinja2: install gwasel with its `report` extra.")


def _as_html(title: str, table: pa.Table) -> str:
    rows = [("th", table.column_names), *(("td", list(row.values())) for row in table.to_pylist())]
    lines = (
        "<tr>" + "".join(f"<{tag}>{escape(shown(cell))}</{tag}>" for cell in row) + "</tr>"
        for tag, row in rows
    )
    return f"<h4>{escape(title)}</h4><table>{''.join(lines)}</table>"


@dataclass(frozen=True)
class Result:
    """A run's Arrow tables, which are attributes too (`result.variants`), and its manifest."""

    tables: dict[str, pa.Table]
    manifest: dict[str, Any]

    @property
    def converged(self) -> bool:
        return self.manifest.get("status") != "not_converged"

    @property
    def kind(self) -> str | None:
        """As in the names of its files; None unless it is a finished analysis."""
        return (
            KINDS.get(self.manifest.get("command", ""))
            if self.tables.keys() & {"variants", "pairs"}
            else None
        )

    def _runs(self, genes: str | PathLike[str] | None = None) -> dict[str, Run]:
        require_report_extra()
        from gwasel.api.viewing import from_memory, with_genes

        inputs, path = Inputs(), None if genes is None else FILE.convert(genes)
        return with_genes(inputs, {self.kind: from_memory(inputs, self)}, path) if self.kind else {}

    @property
    def plots(self) -> list[str]:
        """The names that `plot` takes."""
        runs = self._runs()
        from gwasel.report.catalogue import plots_of

        return list(plots_of(self.kind, runs)) if self.kind else []

    def plot(self, name: str, genes: str | PathLike[str] | None = None) -> Figure:
        """One of the report's plots. A notebook shows it, and `savefig` writes it."""
        if name not in self.plots:
            raise InputError(
                f"This result has no plot '{name}'. It has: {listing(self.plots, 20) or 'none'}."
            )
        from gwasel.report.catalogue import plots_of, styled

        with styled():
            return plots_of(str(self.kind), self._runs(genes))[name]().figure

    def plot_locus(self, locus: str, genes: str | PathLike[str] | None = None) -> Figure:
        """One locus, as `report --locus` draws it: a variant, a trait, a gene or CHR:START-END.

        `genes` is a file in any format of `regions`.
        """
        if not (runs := self._runs(genes)):
            raise InputError("Only a finished result of bmu, ibmu, qtl or coloc has loci to draw.")
        from gwasel.report.catalogue import locus_plots_of, styled

        with styled():
            return locus_plots_of(str(locus), runs)[str(self.kind)].figure

    def __getattr__(self, name: str) -> pa.Table:
        tables = vars(self).get("tables", ())  # absent while a copy is being made
        if name not in tables:
            raise AttributeError(f"This result has no table '{name}'. It has: {', '.join(tables)}.")
        return self.tables[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.tables]

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}: {counted(len(table), 'row')}" for name, table in self.tables.items())
        return f"Result({self.manifest.get('command')}, {self.manifest.get('status')}; {sizes})"

    def _repr_html_(self) -> str:
        if not self.kind:
            shown_tables = {
                name: table.select(range(min(table.num_columns, 12)))[:5]
                for name, table in self.tables.items()
            }
        else:
            figures = pa.table({name: [value] for name, value in facts(self.manifest).items()})
            shown_tables = {"Summary": figures} | leading_tables(self.tables, 10)
        return f"<p>{escape(repr(self))}</p>" + "".join(
            map(_as_html, shown_tables, shown_tables.values(), strict=True)
        )
