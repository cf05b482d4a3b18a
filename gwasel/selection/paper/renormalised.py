"""The paper's estimator: evidence times the mean prior, over the distinct models visited."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from gwasel.core.arrays import log_sum
from gwasel.core.job import Workers
from gwasel.selection.model.study import Study
from gwasel.selection.summaries.listing import fit_all, weighed
from gwasel.selection.summaries.posterior import Posterior


def renormalise(study: Study, counted: Posterior, regions: sparse.csc_array, workers: Workers) -> Posterior:
    terms = study.terms
    fitted = fit_all(study, counted.models, workers)
    odds = counted.prior_log_odds - np.log(terms.each)
    log_weights = fitted.evidences + fitted.models.incidence(terms.n_variants, terms.each) @ odds
    occupied = log_sum(log_weights[fitted.models.sizes > 0]) - study.empty_evidence
    log_bf = occupied - np.log(np.expm1(np.logaddexp(0, counted.prior_log_odds).sum()))
    return replace(counted, **weighed(terms, fitted, log_weights, regions), log_global_bf=float(log_bf))
