"""What the commands and Python users call.

Options are keyword arguments named after the flags, with underscores for dashes; `--1` is `one`.
Files are written only if `out` is given. Bad options or input raise InputError.
"""

import os
from typing import Any

from gwasel.api.commands import execute, parse
from gwasel.api.session import Result as Result
from gwasel.core.errors import InputError as InputError
from gwasel.core.errors import Interrupted as Interrupted
from gwasel.options.finishing import MergeOptions, ReportOptions
from gwasel.options.selection import BmuOptions, IbmuOptions
from gwasel.options.simulate import SimulateOptions
from gwasel.options.synergy import EnrichOptions, SampleSizeOptions, ScanOptions


def _with_genotypes(genotypes: Any, options: dict[str, Any]) -> dict[str, Any]:
    if genotypes is None:
        return options
    return {"bfile" if isinstance(genotypes, str | os.PathLike) else "matrix": genotypes} | options


def bmu(genotypes: Any = None, **options: Any) -> Result:
    """Select among all variants jointly.

    `genotypes` is a PLINK 1 prefix, an array of samples by variants, or pandas-plink's xarray.
    `pheno` and `covar` are paths, arrays in sample order, or tables with an IID column.
    """
    return execute(parse(BmuOptions, _with_genotypes(genotypes, options)))


def ibmu(genotypes: Any = None, **options: Any) -> Result:
    """As `bmu`, with priors learned from `annot`: paths, an array in variant order, or a table."""
    return execute(parse(IbmuOptions, _with_genotypes(genotypes, options)))


def synergy_scan(genotypes: Any = None, **options: Any) -> Result:
    """Test every set of `order` variants for an interaction. Inputs are as for `bmu`."""
    return execute(parse(ScanOptions, _with_genotypes(genotypes, options)))


def simulate(**options: Any) -> Result:
    """Make data with a known truth. Without `out`, the result holds the tables `genotypes` and `pheno`."""
    return execute(parse(SimulateOptions, options))


def enrich(**options: Any) -> Result:
    """Test the top `interactions` (a path, or a scan's table) against pairs or gene sets."""
    return execute(parse(EnrichOptions, options))


def sample_size(**options: Any) -> Result:
    """The samples needed to detect an interaction, and to estimate its synergy."""
    return execute(parse(SampleSizeOptions, options))


def merge(out: str | os.PathLike[str], **options: Any) -> Result:
    """Join the parts of a `parallel` run. If several commands left parts, all are joined."""
    return execute(parse(MergeOptions, options | {"out": out}))


def write_report(out: str | os.PathLike[str], **options: Any) -> Result:
    """Write plots and `out`.report.html from the finished runs under that prefix."""
    return execute(parse(ReportOptions, options | {"out": out}))
