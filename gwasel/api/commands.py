"""From raw options to a result. Each command's code is imported on use."""

from importlib import import_module
from typing import Any

from gwasel.api.result import Result
from gwasel.api.session import Frontend
from gwasel.io.stored.manifest import with_config
from gwasel.options.base import Options
from gwasel.options.coloc import ColocOptions
from gwasel.options.finishing import CompileOptions, MergeOptions, ReportOptions
from gwasel.options.qtl import QtlOptions
from gwasel.options.selection import BmuOptions, IbmuOptions
from gwasel.options.simulate import SimulateOptions
from gwasel.options.synergy import EnrichOptions, SampleSizeOptions, ScanOptions

_MODULES: dict[type[Options], str] = {
    BmuOptions: "selection.analysis",
    IbmuOptions: "selection.analysis",
    QtlOptions: "traits.analysis",
    ScanOptions: "scan.analysis",
    ColocOptions: "colocalisation.analysis",
    SimulateOptions: "simulation",
    EnrichOptions: "enrichment",
    SampleSizeOptions: "power",
    MergeOptions: "parts",
    ReportOptions: "reporting",
    CompileOptions: "compiling",
}


def parse(kind: type[Options], values: dict[str, Any], defaults: dict[str, Any] | None = None) -> Options:
    given = {name: value for name, value in with_config(kind, values).items() if value is not None}
    return kind.parse((defaults or {}) | given)


def execute(options: Options, frontend: Frontend | None = None) -> Result:
    module = import_module(f"gwasel.api.{_MODULES[type(options)]}")
    return module.run(options, frontend or Frontend())
