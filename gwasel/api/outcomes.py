"""From a cohort's outcome to its null model."""

import logging
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.io.cohort import Cohort
from gwasel.null.flaws import normal_scores, residuals
from gwasel.null.model import NullModel

log = logging.getLogger(__name__)


def transformed(cohort: Cohort, transform: str | None, is_unfit: Callable[[Array], bool]) -> Cohort | None:
    """With normal scores for an outcome, if --transform calls for them."""
    if transform == "rank" and not cohort.quantitative:
        raise InputError("--transform rank needs a quantitative outcome.")
    if transform == "none" or not cohort.quantitative:
        return None
    left = residuals(cohort.outcome, cohort.confounders)
    if transform == "auto":
        if not is_unfit(left):
            return None
        farthest = cohort.outcome[np.abs(left).argmax()]
        log.warning(
            f"The outcome has a long tail or an outlier (the farthest value is {farthest:g}), so its normal"
            " scores are used, and effects are in SDs."
        )
    return replace(cohort, outcome=normal_scores(left))


def null_for(cohort: Cohort) -> tuple[NullModel, float]:
    """With the unit of its effects, in the outcome's."""
    y = cohort.outcome
    if not cohort.quantitative:
        return NullModel(y.astype(np.uint8), False, cohort.confounders), 1.0
    return NullModel((y - y.mean()) / y.std(), True, cohort.confounders), float(y.std())
