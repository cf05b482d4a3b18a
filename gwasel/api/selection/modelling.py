"""From options and a cohort to the parts of a selection model."""

import logging

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.core.job import Workers
from gwasel.core.predictors import WithProducts
from gwasel.io.cohort import Cohort
from gwasel.io.sites.regions import Regions
from gwasel.null.model import NullModel
from gwasel.options.selection import BmuOptions
from gwasel.selection.model.codings import CODINGS
from gwasel.selection.model.slab import LARGEST_SCALE, TYPICAL_VARIANCE, Slab, default_scales
from gwasel.selection.model.terms import Terms

log = logging.getLogger(__name__)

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


def _largest_scale(null: NullModel) -> float:
    """In a trait that is mostly one value, two large opposite effects could pick out a few of the rest.

    The ridge then outweighs any column that fewer samples carry than half of the trait's kurtosis.
    """
    is_tied = null.gaussian and np.unique_counts(null.outcome).counts.max() > len(null.outcome) / 2
    excess = float(np.mean(null.outcome**4)) - 3 if is_tied else 0.0
    return (2 * excess) ** -0.5 if excess > 3 else LARGEST_SCALE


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
        scales = default_scales((variance * null.fit().weights.sum()) ** -0.5, _largest_scale(null))
    return scales, Slab(np.ones(1), aic=True) if options.evidence == "aic" else Slab(np.array(scales))


def needs_one_block(options: BmuOptions) -> bool:
    return options.sampler != "informed" or options.estimator == "renormalised"


def require_informed(options: BmuOptions, reason: str, remedy: str) -> None:
    if options.risk_index or needs_one_block(options):
        raise InputError(
            f"{reason}, which --risk-index, --estimator renormalised and samplers other than informed cannot"
            f" use. {remedy}"
        )
