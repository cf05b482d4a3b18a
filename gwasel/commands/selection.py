"""`bmu`, `ibmu` and `qtl`."""

from typing import TYPE_CHECKING

from gwasel.commands.flags import command
from gwasel.options.qtl import QtlOptions
from gwasel.options.selection import BmuOptions, IbmuOptions

if TYPE_CHECKING:
    from gwasel.api.result import Result

NOT_CONVERGED = 3


def convergence_status(options: BmuOptions | QtlOptions, result: Result) -> int:
    """A run of a fixed length was never asked to converge."""
    excused = options.allow_unconverged or options.iterations
    return 0 if result.converged or excused else NOT_CONVERGED


bmu = command(
    BmuOptions,
    "Select among all variants jointly.\n\nGives each variant's posterior inclusion probability (PIP),"
    " Bayes factor and effect, with credible sets.",
    "gwasel bmu --bfile study --covar pcs.tsv --out results/study",
    convergence_status,
)

ibmu = command(
    IbmuOptions,
    "The same, with priors learned from annotations.\n\nAs bmu, but annotations inform each"
    " variant's prior, and their weights are estimated along with it.",
    "gwasel ibmu --bfile study --covar pcs.tsv --annot annotations.tsv --out results/study",
    convergence_status,
)

qtl = command(
    QtlOptions,
    "Fine-map many molecular traits under one learned prior.\n\nEach trait is set against the variants of its"
    " window. Gives the traits that have a QTL, their signals and credible sets, and the worth of"
    " annotations.",
    "gwasel qtl --bfile study --pheno expression.bed.gz --covar pcs.tsv --out results/study",
    convergence_status,
)
