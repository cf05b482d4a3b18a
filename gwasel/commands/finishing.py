"""`merge` and `report`."""

from gwasel.commands.flags import command
from gwasel.options.finishing import MergeOptions, ReportOptions

merge = command(
    MergeOptions,
    "Join the parts of a --parallel run.\n\nThe tables are those of one run on one machine. The"
    " inputs must still be in place.",
    "gwasel merge --out results/study",
)

report = command(
    ReportOptions,
    "Plot finished runs on one HTML page.\n\nWrites PREFIX.report.html, and each plot as PNG and PDF.",
    "gwasel report --out results/study",
)
