"""Finds variants that the posterior cannot tell apart, so that they get the same results."""

import numpy as np

from gwasel.core.arrays import Array
from gwasel.selection.model.study import Study

_CLOSE = 3e-5  # relative to the diagonal, or to its root
_NOTABLE = 0.003  # from this PIP, their genotypes are compared too


def identical_variants(study: Study, pips: Array) -> Array:
    """[variant] -> a number shared by a block's variants with the same score, information and annotations."""
    terms, likelihood = study.terms, study.likelihood
    if terms.are_summed or terms.each > 1:  # the same call of the other allele is then another term
        scores = likelihood.scores.reshape(-1, terms.each).sum(axis=1)
    else:
        scores = np.abs(likelihood.scores)
    diagonal = likelihood.diagonal[:: terms.each].astype(float)
    kinds = study.blocks_of(np.arange(len(pips)) * terms.each) * len(study.prior.sizes) + study.prior.groups
    order = np.lexsort((scores, kinds))
    ours, theirs = order[1:], order[:-1]
    are_alike = (
        (kinds[ours] == kinds[theirs])
        & (np.abs(scores[ours] - scores[theirs]) <= _CLOSE * (np.abs(scores[ours]) + np.sqrt(diagonal[ours])))
        & (np.abs(diagonal[ours] - diagonal[theirs]) <= _CLOSE * diagonal[ours])
    )
    if terms.indices is not None:
        are_alike &= (terms.indices[ours] == terms.indices[theirs]).all(axis=1)
    for place in np.flatnonzero(are_alike & (np.maximum(pips[ours], pips[theirs]) > _NOTABLE)).tolist():
        are_alike[place] = abs(terms.predictors.correlations(order[place : place + 2])[0, 1]) > 1 - 1e-5
    found = np.empty(len(pips), np.int64)
    found[order] = np.append(0, np.cumsum(~are_alike))
    return found
