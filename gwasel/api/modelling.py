"""From options and a cohort to the parts of a selection model."""

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.core.glm import fitted
from gwasel.core.job import Workers
from gwasel.io.cohort import Cohort
from gwasel.io.regions import Regions
from gwasel.options.selection import BmuOptions
from gwasel.selection.model.codings import CODINGS
from gwasel.selection.model.likelihood import Likelihood
from gwasel.selection.model.regression import CONFOUNDER_PRECISION, Glm
from gwasel.selection.model.slab import TYPICAL_VARIANCE, Slab, default_scales
from gwasel.selection.model.terms import Terms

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
    data, by_minor = cohort.data, options.coding != "additive" or options.risk_index
    if by_minor and not data.counts_alleles:
        raise InputError(
            "--coding and --risk-index need allele counts from 0 to 2, and the predictors have other values."
        )
    return Terms(
        data.predictors(cohort.variants.chromosomes.codes, linked, workers),
        CODINGS if options.coding == "any" else (options.coding,),
        data.frequency > 0.5 if by_minor else None,
        _risk_indices(regions) if options.risk_index else None,
    )


def slab_for(options: BmuOptions, cohort: Cohort, terms: Terms) -> tuple[tuple[float, ...], Slab]:
    """With the value of --prior-sd."""
    scales = tuple(sorted(set(options.prior_sd)))
    if not scales:
        variance, information = TYPICAL_VARIANCE, float(len(cohort.outcome))
        if options.matrix is not None and cohort.data.calls is None:
            predictors = terms.predictors
            variance = np.median(
                np.concatenate([predictors.columns(b).var(axis=1) for b in predictors.blocks()])
            )
        if not cohort.quantitative:
            fixed = np.vstack([np.ones(len(cohort.outcome)), cohort.confounders])
            precision = CONFOUNDER_PRECISION * np.sign(np.arange(len(fixed)))
            information = fitted(fixed, cohort.outcome, precision).weights.sum()
        scales = default_scales((variance * information) ** -0.5)
    return scales, Slab(np.ones(1), aic=True) if options.evidence == "aic" else Slab(np.array(scales))


def likelihood_for(cohort: Cohort, terms: Terms, slab: Slab) -> tuple[Likelihood, float]:
    """With the unit of its effects, in the outcome's."""
    y, unit = cohort.outcome, float(cohort.outcome.std()) if cohort.quantitative else 1.0
    outcome = (y - y.mean()) / unit if cohort.quantitative else y
    return Glm(terms, slab, outcome, cohort.quantitative, cohort.confounders), unit
