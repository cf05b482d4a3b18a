"""What the commands and Python users call.

Options are keyword arguments named after the flags, with underscores for dashes; `--1` is `one`.
Files are written only if `out` is given. Bad options or input raise InputError.
"""

from os import PathLike
from typing import Any

from gwasel.api.commands import execute, parse
from gwasel.api.result import Result as Result
from gwasel.api.session import Frontend
from gwasel.api.signatures import takes
from gwasel.core.errors import InputError as InputError
from gwasel.core.errors import Interrupted as Interrupted
from gwasel.io.stored.manifest import with_config
from gwasel.options.coloc import ColocOptions
from gwasel.options.finishing import MergeOptions, ReportOptions
from gwasel.options.qtl import QtlOptions
from gwasel.options.selection import BmuOptions, IbmuOptions
from gwasel.options.simulate import SimulateOptions
from gwasel.options.synergy import EnrichOptions, SampleSizeOptions, ScanOptions


def _with_genotypes(genotypes: Any, options: dict[str, Any]) -> dict[str, Any]:
    if genotypes is None:
        return options
    return {"bfile" if isinstance(genotypes, str | PathLike) else "matrix": genotypes} | options


@takes(BmuOptions)
def bmu(genotypes: Any = None, **options: Any) -> Result:
    """Select among all variants jointly.

    `genotypes` is a PLINK 1 prefix, an array of samples by variants, or pandas-plink's xarray.
    `pheno` and `covar` are paths, arrays in sample order, or tables with an IID column.
    """
    return execute(parse(BmuOptions, _with_genotypes(genotypes, options)))


@takes(IbmuOptions)
def ibmu(genotypes: Any = None, **options: Any) -> Result:
    """As `bmu`, with priors learned from `annot`: paths, an array in variant order, or a table."""
    return execute(parse(IbmuOptions, _with_genotypes(genotypes, options)))


@takes(QtlOptions)
def qtl(genotypes: Any = None, **options: Any) -> Result:
    """Fine-map each molecular trait of `pheno` within its window, under one learned prior."""
    return execute(parse(QtlOptions, _with_genotypes(genotypes, options)))


@takes(ScanOptions)
def synergy_scan(genotypes: Any = None, **options: Any) -> Result:
    """Test every set of `order` variants for an interaction. Inputs are as for `bmu`."""
    return execute(parse(ScanOptions, _with_genotypes(genotypes, options)))


@takes(ColocOptions)
def coloc(first: Any = None, second: Any = None, **options: Any) -> Result:
    """Tell which signals of two inputs share a causal variant.

    Each is a finished run, as a Result or PREFIX.KIND; or Bayes factors or results, as a path or a table.
    """
    return execute(parse(ColocOptions, options | {"first": first, "second": second}))


@takes(SimulateOptions)
def simulate(**options: Any) -> Result:
    """Make data with a known truth. Without `out`, the result holds the tables `genotypes` and `pheno`."""
    return execute(parse(SimulateOptions, options))


@takes(EnrichOptions)
def enrich(**options: Any) -> Result:
    """Test the top `interactions` (a path, or a scan's table) against pairs or gene sets."""
    return execute(parse(EnrichOptions, options))


@takes(SampleSizeOptions)
def sample_size(**options: Any) -> Result:
    """The samples needed to detect an interaction, and to estimate its synergy."""
    return execute(parse(SampleSizeOptions, options))


@takes(MergeOptions)
def merge(out: str | PathLike[str], **options: Any) -> Result:
    """Join the parts of a `parallel` run. If several commands left parts, all are joined."""
    return execute(parse(MergeOptions, options | {"out": out}))


@takes(ReportOptions)
def write_report(out: str | PathLike[str] | Result, results: Any = (), **options: Any) -> Result:
    """Write plots and `out`.report.html, from the runs under that prefix or from `results`.

    `results` is a Result or a list of them. One that was given an `out` may stand for both arguments.
    """
    from gwasel.api.reporting import report_on

    if isinstance(out, Result):
        results = out
        out = out.manifest["parameters"].get("out") or "gwasel"
    chosen = ReportOptions.parse(with_config(ReportOptions, options | {"out": out}))
    return report_on(chosen, Frontend(), [results] if isinstance(results, Result) else list(results))


FUNCTIONS: list[Any] = [
    bmu,
    ibmu,
    qtl,
    coloc,
    synergy_scan,
    simulate,
    enrich,
    sample_size,
    merge,
    write_report,
]
