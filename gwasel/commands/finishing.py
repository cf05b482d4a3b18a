"""`merge`, `report` and `compile`."""

from gwasel.commands.flags import command
from gwasel.options.finishing import CompileOptions, MergeOptions, ReportOptions

merge = command(
    MergeOptions,
    "Join the parts of a --parallel run.\n\nThe tables are those of one run on one machine. The"
    " inputs must still be in place.",
    "gwasel merge --out results/study",
)

report = command(
    ReportOptions,
    "Plot finished runs on one HTML page.\n\nWrites PREFIX.report.html, and each plot as PNG and PDF.",
    "gwasel report --out results/study --locus rs7412 --genes genes.gtf.gz",
)

compile_kernels = command(
    CompileOptions,
    "Compile every kernel now, so that no later run waits.\n\nFor an installer, an image or a login node. The"
    " kernels are kept in GWASEL_CACHE, or else ~/.cache/gwasel, for each kind of CPU.",
    "gwasel compile",
)
