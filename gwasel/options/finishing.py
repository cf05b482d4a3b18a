"""The options of the commands that analyse nothing themselves."""

from dataclasses import dataclass

from gwasel.core.errors import InputError
from gwasel.options.base import Options
from gwasel.options.shared import RunOptions


@dataclass(frozen=True, kw_only=True)
class ReportOptions(RunOptions):
    command = kind = "report"

    def check(self) -> None:
        if self.out is None:
            raise InputError(f"{self.command} needs --out, the prefix of the runs.")


@dataclass(frozen=True, kw_only=True)
class MergeOptions(ReportOptions):
    command = kind = "merge"


@dataclass(frozen=True, kw_only=True)
class CompileOptions(Options):
    command = kind = "compile"
