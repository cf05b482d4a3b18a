"""The `gwasel` command."""

import click

from gwasel.commands import coloc, finishing, selection, simulate, synergy
from gwasel.core.version import VERSION


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_InOrder, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(VERSION, prog_name="gwasel")
def main() -> None:
    """Fine-mapping, colocalisation and interaction scans for genetic association studies.

    \b
    Exit status: 0 complete, 1 a fault in gwasel or the disk, 2 bad flags or input,
    3 written but not converged, 75 stopped with a checkpoint (continue with --resume).
    """


for command in (
    selection.bmu, selection.ibmu, selection.qtl, coloc.coloc, synergy.scan, simulate.simulate,
    finishing.report, finishing.merge, synergy.enrich, synergy.sample_size, finishing.compile_kernels,
):  # fmt: skip
    main.add_command(command)
