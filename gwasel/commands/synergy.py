"""`synergy-scan`, `enrich` and `sample-size`."""

from typing import TYPE_CHECKING

import click

from gwasel.commands.flags import command
from gwasel.options.synergy import EnrichOptions, SampleSizeOptions, ScanOptions

if TYPE_CHECKING:
    from gwasel.api.result import Result


def _print_sizes(options: SampleSizeOptions, result: Result) -> int:
    click.echo("\t".join(result.samples.column_names))
    for row in result.samples.to_pylist():
        samples = "NA" if row["N"] is None else f"{row['N']:.0f}"
        click.echo(f"{row['METHOD']}\t{samples}\t{row['GOAL']}")
    return 0


scan = command(
    ScanOptions,
    "Test every set of variants for an interaction.\n\nBy default it tests all pairs, adjusted for"
    " the covariates and for strong main effects.",
    "gwasel synergy-scan --bfile study --covar pcs.tsv --maf 0.05 --out results/study",
)

enrich = command(
    EnrichOptions,
    "Test top interactions against pairs or gene sets.\n\nUses Fisher's exact test, one-sided.",
    "gwasel enrich --interactions study.synergy.interactions.tsv --pairs known.tsv --out study",
)

sample_size = command(
    SampleSizeOptions,
    "Samples needed to detect an interaction.\n\nPrints what the test needs for --power at --level, among"
    " independent variants. Beside it is the much looser bound of Xu and colleagues' Theorem 5: enough to"
    " estimate synergy within --delta, with probability 1 - --epsilon.",
    "gwasel sample-size --odds-ratio 1.5 --maf 0.3 --level 1e-12",
    _print_sizes,
)
