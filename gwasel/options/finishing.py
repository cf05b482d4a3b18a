"""The options of the commands that analyse nothing themselves."""

from dataclasses import dataclass, replace

from gwasel.core.errors import InputError
from gwasel.options.base import FILE, TEXT, Options, group, repeated
from gwasel.options.shared import RunOptions

plots = group("Plots")


@dataclass(frozen=True, kw_only=True)
class _OfRuns(RunOptions):
    def check(self) -> None:
        if self.out is None:
            raise InputError(f"{self.command} needs --out, the prefix of the runs.")


@dataclass(frozen=True, kw_only=True)
class ReportOptions(_OfRuns):
    command = kind = "report"

    locus: tuple[str, ...] = plots(
        replace(repeated(TEXT), metavar="ID|CHR:START-END"),
        "Also draw this locus alone, as PREFIX.report.KIND.locus.ID.png and .pdf. The ID is a variant's, an"
        " rsID, a trait or a gene. May be repeated.",
    )
    genes: str | None = plots(
        FILE, "Genes, as GTF, GFF, BED or a table of variant and gene, to name the signals and to draw."
    )


@dataclass(frozen=True, kw_only=True)
class MergeOptions(_OfRuns):
    command = kind = "merge"


@dataclass(frozen=True, kw_only=True)
class CompileOptions(Options):
    command = kind = "compile"
