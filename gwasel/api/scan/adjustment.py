"""What a scan adjusts for, besides the covariates: relatives, main effects and uneven variance."""

import logging
from typing import Any

import numpy as np

from gwasel.api.session import Session
from gwasel.core.errors import InputError, listing
from gwasel.core.job import State
from gwasel.io.cohort import Cohort
from gwasel.null.background import BY_VARIANTS, IN_BLOCKS, Limits, bytes_needed, fit_background, route_for
from gwasel.null.flaws import is_not_normal
from gwasel.null.genome import Genome
from gwasel.null.model import NullModel
from gwasel.null.prediction import predicted
from gwasel.options.synergy import ScanOptions
from gwasel.selection.model.terms import Terms
from gwasel.synergy.background import even_out, indicators, select_background
from gwasel.synergy.exact.models import Models, models_for
from gwasel.synergy.planes import Factors

log = logging.getLogger(__name__)


_LEAST_FOR_EACH_COLUMN = 20  # cases, and controls. With fewer, the likelihood ratio outgrows its χ² law


def needs_saddlepoint(options: ScanOptions, factors: Factors, null: NullModel) -> bool:
    """For ties, which normal scores cannot spread; and for a logistic fit with many covariates."""
    if null.gaussian:
        left = models_for(factors, null, 1).least_squares.residuals
        return options.transform != "none" and is_not_normal((left - left.mean()) / max(left.std(), 1e-300))
    # With an exposure, each arm has its own coefficient for each covariate.
    arms = np.zeros(len(null.outcome), int) if factors.exposure is None else factors.exposure
    count = arms.max() + 1
    least = np.bincount(2 * arms + null.outcome, minlength=2 * count).min()
    return bool(least < _LEAST_FOR_EACH_COLUMN * ((len(null.confounders) + 1) / count - 1))


def _polygenic(options: ScanOptions, cohort: Cohort, null: NullModel, session: Session) -> State:
    data, chromosomes, _ = cohort.whole()
    workers = session.threads
    limits = Limits()
    n = data.n_samples
    m = len(chromosomes)
    insist = options.polygenic == "on"
    if (route := route_for(n, m, limits)) == IN_BLOCKS:
        reason = (
            f"A scan fits no polygenic background to more than {limits.exact:,} of both samples and variants"
        )
        if insist:
            raise InputError(f"{reason}.")
        log.info(f"{reason}. Leave out close relatives, and give principal components as covariates.")
        return {}

    def reserve() -> None:
        try:
            session.fit_memory(bytes_needed(route, n, m) + 8 * n * m * (route == BY_VARIANTS), 3 << 24)
        except InputError as error:
            raise InputError(
                f"With its polygenic background: {error} --polygenic none does without one."
            ) from None

    assert data.calls is not None
    columns = Terms(data.predictors(chromosomes, False, workers)).columns
    genome = Genome(columns, chromosomes, n, True, (data.calls, data.counts))
    if not (fitted := fit_background(null, genome, route, insist, limits, workers, reserve)):
        return {}
    values = predicted(fitted)
    return {
        "prediction": (values - values.mean()) / (values.std() + 1e-300),
        "share": np.array(fitted.background.share),
    }


def _given(null: NullModel, factors: Factors, prepared: State) -> NullModel:
    null = null.given(prepared["prediction"][None]) if "prediction" in prepared else null
    null = null._replace(weights=prepared.get("weights", null.weights))
    return null.given(indicators(factors, prepared["main_effects"].tolist()))


def fit_adjustment(
    options: ScanOptions,
    cohort: Cohort,
    factors: Factors,
    null: NullModel,
    saddlepoint: bool,
    session: Session,
) -> State:
    prepared = {"main_effects": np.empty(0, int)}
    prepared |= _polygenic(options, cohort, null, session) if options.polygenic != "none" else {}
    if options.background == "auto":
        chosen = select_background(factors, _given(null, factors, prepared), session.threads, saddlepoint)
        prepared["main_effects"] = np.array(chosen, int)
    if null.gaussian and (options.background == "auto" or options.polygenic != "none"):
        chosen, weights = even_out(factors, _given(null, factors, prepared), session.threads, saddlepoint)
        prepared |= {} if weights is None else {"weights": weights, "variance_effects": np.array(chosen, int)}
    return prepared


def adopt(
    prepared: State, cohort: Cohort, factors: Factors, null: NullModel, order: int, saddlepoint: bool
) -> tuple[Models, dict[str, Any]]:
    """The models, and what the manifest says of their adjustment."""
    ids = cohort.variants.column("ID")
    results = {"background_variants": (main := ids.take(prepared["main_effects"]).to_pylist())}
    if "prediction" in prepared:
        results["background"] = {"share": (share := float(prepared["share"]))}
        log.info(f"Adjusting for a polygenic background, which takes {share:.0%} of the variance.")
    if main:
        log.info(f"Adjusting for {len(main)} main effects: {listing(main, 20)}.")
    if "weights" in prepared:
        results["variance_variants"] = uneven = ids.take(prepared["variance_effects"]).to_pylist()
        log.info(f"The variance differs with {listing(uneven) or 'the adjustment'}, so samples are weighted.")
    if saddlepoint:
        cause = (
            "The residuals are not normal"
            if null.gaussian
            else "The covariates are many for so few cases or controls"
        )
        log.info(f"{cause}, so each P must also hold under the residuals' own distribution.")
    return models_for(factors, _given(null, factors, prepared), order, saddlepoint), results | {
        "saddlepoint": saddlepoint
    }
