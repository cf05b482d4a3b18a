"""From options and a cohort to the parts of a selection model."""

import logging
from dataclasses import replace

import numpy as np
from scipy.special import stdtr

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.core.job import Workers
from gwasel.core.predictors import WithProducts
from gwasel.io.cohort import Cohort
from gwasel.io.sites.regions import Regions
from gwasel.null.model import NullModel
from gwasel.options.selection import BmuOptions
from gwasel.selection.model.codings import CODINGS
from gwasel.selection.model.marginal import Marginal
from gwasel.selection.model.skew import binary_tests, neg_log10_p
from gwasel.selection.model.slab import TYPICAL_VARIANCE, Slab, default_scales
from gwasel.selection.model.terms import Terms

log = logging.getLogger(__name__)

_NOTABLE_Z = 3.0  # beyond this, Cox's model is fitted in full
_MOST_INDICES = 16  # that one variant adds to


def _risk_indices(regions: Regions) -> Array:
    """[variant, k]. With regions, a variant in none of them is an index to itself."""
    rows = regions.members.tocsr()
    counts = np.diff(rows.indptr)
    if counts.max() > _MOST_INDICES:
        raise InputError(
            f"--risk-index: a variant lies in {counts.max()} regions; the limit is {_MOST_INDICES}. Narrow"
            " --window-kb."
        )
    indices = np.full((len(counts), max(counts.max(), 1)), -1)
    indices[np.arange(indices.shape[1]) < counts[:, None]] = rows.indices
    indices[counts == 0, 0] = len(regions.names) + np.arange((counts == 0).sum()) if regions.names else 0
    return indices


def terms_for(options: BmuOptions, cohort: Cohort, regions: Regions, linked: bool, workers: Workers) -> Terms:
    data = cohort.data
    by_minor = options.coding != "additive" or options.risk_index
    if by_minor and not data.counts_alleles:
        raise InputError(
            "--coding and --risk-index need allele counts from 0 to 2, and the predictors have other values."
        )
    predictors = data.predictors(cohort.variants.chromosomes.codes, linked, workers)
    if exposure := cohort.exposure:
        if len(exposure.labels) > 2 and not exposure.is_quantity:
            raise InputError(f"--interact: {exposure.name} has three categories. Compare two, with --keep.")
        predictors = WithProducts(
            predictors, (exposure.values - exposure.values.mean()) / exposure.values.std()
        )
    return Terms(
        predictors,
        CODINGS if options.coding == "any" else (options.coding,),
        data.frequency > 0.5 if by_minor else None,
        _risk_indices(regions) if options.risk_index else None,
    )


def slab_for(
    options: BmuOptions, cohort: Cohort, terms: Terms, null: NullModel
) -> tuple[tuple[float, ...], Slab]:
    """With the value of --prior-sd."""
    scales = tuple(sorted(set(options.prior_sd)))
    if not scales:
        variance = TYPICAL_VARIANCE
        if options.matrix is not None and cohort.data.calls is None:
            predictors = terms.predictors
            variance = np.median(
                np.concatenate([predictors.columns(b).var(axis=1) for b in predictors.blocks()])
            )
        scales = default_scales((variance * null.fit().weights.sum()) ** -0.5)
    return scales, Slab(np.ones(1), aic=True) if options.evidence == "aic" else Slab(np.array(scales))


def require_informed(options: BmuOptions, reason: str, remedy: str) -> None:
    if options.risk_index or options.sampler != "informed" or options.estimator == "renormalised":
        raise InputError(
            f"{reason}, which --risk-index, --estimator renormalised and samplers other than informed cannot"
            f" use. {remedy}"
        )


def marginal_tests(
    terms: Terms, null: NullModel, found: Marginal, is_quadratic: bool, workers: Workers
) -> tuple[Array, Array, Array]:
    """Each variant's effect, its standard error and -log10 P, under the first coding."""
    z, errors = found.z[:: terms.each], found.errors[:: terms.each]
    terms = replace(terms, codings=terms.codings[:1])
    beta, freedom = z * errors, len(null.outcome) - len(null.fixed) - 1
    if null.times is not None and not is_quadratic:
        notable = np.flatnonzero(np.abs(z) > _NOTABLE_Z)
        plain = null.effects(np.empty((0, len(null.times))))[1]
        fits = workers.map(
            lambda term: null.effects(terms.columns(term)), list(notable[:, None]), "Refining tests"
        )
        for term, (effects, value) in zip(notable, fits, strict=True):
            beta[term], errors[term] = effects[:, 0]
            z[term] = np.sqrt(2 * max(value - plain, 0))
        scores = neg_log10_p(z)
    elif not null.gaussian and null.times is None:
        deviates, ratios = binary_tests(terms, null.fixed, null.fit(), z, workers)
        beta = beta * ratios
        errors = errors * ratios * np.where(z == deviates, 1, z / (deviates + 1e-300))
        scores = neg_log10_p(deviates)
    elif is_quadratic:
        scores = neg_log10_p(z)
    else:  # Student's t; far out, by Wallace's approximation
        errors = errors * np.sqrt(np.maximum(len(null.outcome) - z * z, 1e-9) / freedom)
        tails = 2 * stdtr(freedom, -np.abs(beta / errors))
        far = np.sqrt((freedom - 0.5) * np.log1p((beta / errors) ** 2 / freedom))
        scores = np.where(tails > 1e-290, -np.log10(tails + 1e-300), neg_log10_p(far)) + 0.0
    known = np.where(errors < 1e100, 1, np.nan)
    return beta * known, errors * known, scores * known
