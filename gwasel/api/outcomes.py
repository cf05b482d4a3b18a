"""From a cohort's outcome to its null model."""

import logging
from dataclasses import replace

import numpy as np

from gwasel.core.arrays import Array, row_basis, studentised
from gwasel.core.errors import InputError
from gwasel.io.cohort import Cohort
from gwasel.null.flaws import (
    has_heavy_tails,
    is_not_normal,
    normal_scores,
    residuals,
    weights_for,
    weights_with_ties,
)
from gwasel.null.model import NullModel

log = logging.getLogger(__name__)

_MANY_TIED = 0.2  # of the samples, at one value


def _has_many_ties(outcome: Array) -> bool:
    return bool(np.unique_counts(outcome).counts.max() > _MANY_TIED * len(outcome))


def _weights(cohort: Cohort) -> Array | None:
    """A variance that differs with the exposure would make products look like effects."""
    if cohort.exposure is None:
        return None
    columns = cohort.exposure.columns / cohort.exposure.columns.std(axis=1, keepdims=True)
    columns = columns if cohort.exposure.has_levels else np.vstack([columns, np.abs(columns)])
    # A rare exposure has its own slope for each covariate, which leaves its few samples small residuals.
    basis = row_basis(np.vstack([np.ones(len(cohort.outcome)), cohort.confounders]))
    left = studentised(residuals(cohort.outcome, cohort.confounders), basis)
    if _has_many_ties(cohort.outcome):
        return weights_with_ties(columns, left)
    limit = 4 * np.quantile(np.abs(left), 0.95)
    return weights_for(columns, left.clip(-limit, limit))


def _needs_scores(outcome: Array, left: Array, for_scan: bool) -> bool:
    """What --transform auto decides from the residuals. Where a scan and selection differ, both say why."""
    if has_heavy_tails(left):
        farthest = outcome[np.abs(left).argmax()]
        log.warning(
            f"The outcome has a long tail or an outlier (the farthest value is {farthest:g}), so its normal"
            " scores are used, and effects are in SDs."
        )
        return True
    if not is_not_normal(left):
        return False
    if for_scan:
        log.warning(
            "The outcome is not quite normal, so its normal scores are used, and effects are in SDs. bmu and"
            " ibmu keep its units, but an interaction's test may rest on a cell of one or two samples. For"
            " one scale in both, give them --transform rank."
        )
    else:
        log.info(
            "The outcome is not quite normal, but near enough to keep its units. synergy-scan uses its normal"
            " scores, since an interaction's test may rest on a cell of one or two samples. For one scale in"
            " both, add --transform rank here."
        )
    return for_scan


def transformed(cohort: Cohort, transform: str | None, *, for_scan: bool) -> Cohort | None:
    """With normal scores for an outcome, if --transform calls for them."""
    if transform == "rank" and not cohort.quantitative:
        raise InputError("--transform rank needs a quantitative outcome.")
    if transform == "none" or not cohort.quantitative:
        return None
    left = residuals(cohort.outcome, cohort.confounders)
    weights = _weights(cohort)
    roots = 1 if weights is None else weights**0.5  # or the ranks would squeeze the effects in the wider arm
    left = left * roots / np.std(left * roots) if weights is not None else left
    if transform == "auto" and not _needs_scores(cohort.outcome, left, for_scan):
        return None
    if _has_many_ties(cohort.outcome):
        # The residuals of a floor or a ceiling differ only by the covariates, and ranks would magnify that.
        return replace(cohort, outcome=normal_scores(cohort.outcome / cohort.outcome.std()))
    return replace(cohort, outcome=normal_scores(left) / roots)


def null_for(cohort: Cohort) -> tuple[NullModel, float]:
    """With the unit of its effects, in the outcome's."""
    y = cohort.outcome
    if not cohort.quantitative:
        return NullModel(y.astype(np.uint8), False, cohort.confounders, cohort.times, rules=cohort.rules), 1.0
    return NullModel((y - y.mean()) / y.std(), True, cohort.confounders, None, _weights(cohort)), float(
        y.std()
    )
