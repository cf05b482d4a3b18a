"""The paper's estimator: evidence times the mean prior, over the distinct models visited."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from gwasel.core.arrays import log_sum
from gwasel.core.job import Workers
from gwasel.selection.posterior.listing import fit_all, weighed
from gwasel.selection.posterior.posterior import Posterior
from gwasel.selection.sampling.worker import Workshop


def renormalise(
    workshop: Workshop, counted: Posterior, regions: sparse.csc_array, workers: Workers
) -> Posterior:
    terms = workshop.study.terms
    fitted = fit_all(workshop, counted.models, workers)
    odds = counted.prior_log_odds - np.log(terms.each)
    log_weights = fitted.evidences + fitted.models.incidence(terms.n_variants, terms.each) @ odds
    occupied = log_sum(log_weights[fitted.models.sizes > 0])
    log_bf = occupied - np.log(np.expm1(np.logaddexp(0, counted.prior_log_odds).sum()))
    return replace(counted, **weighed(terms, fitted, log_weights, regions), log_global_bf=float(log_bf))
