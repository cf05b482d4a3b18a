"""`simulate`."""

from gwasel.commands.flags import command
from gwasel.options.simulate import SimulateOptions

simulate = command(
    SimulateOptions,
    "Make data with a known truth.\n\nWrites a PLINK fileset with annotations, covariates, regions"
    " and the true effects.",
    "gwasel simulate --samples 5000 --variants 20000 --causal 10 --interactions 1 --out sim",
)
