"""Reruns both papers' simulations and the calibration study. Prints tables, and redraws docs/figures."""

from matplotlib import rc_context

from benchmarks.harness import main
from benchmarks.studies.calibration import calibration
from benchmarks.studies.colocalisation import colocalisation
from benchmarks.studies.false_findings import false_findings
from benchmarks.studies.hard_cases import hard_cases
from benchmarks.studies.null_scans import null_scans
from benchmarks.studies.polygenic import mice, unrelated
from benchmarks.studies.selection_paper import paper_length, selection_defaults, selection_paper
from benchmarks.studies.summaries import annotated_loci, borrowed_ld, huge_signal
from benchmarks.studies.synergy_paper import synergy_paper
from benchmarks.studies.trials import against_r, trials
from gwasel.report.style import SETTINGS

with rc_context(SETTINGS):
    main(
        __doc__,
        (
            calibration,
            mice,
            unrelated,
            borrowed_ld,
            annotated_loci,
            huge_signal,
            hard_cases,
            colocalisation,
            trials,
            against_r,
            null_scans,
            false_findings,
            synergy_paper,
            selection_defaults,
            selection_paper,
            paper_length,
        ),
    )
