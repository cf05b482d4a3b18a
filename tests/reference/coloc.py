"""Colocalisation by listing every configuration of one cause for each trait."""

from math import exp


def posteriors(first, second, p1=1e-4, p2=1e-4, p12=5e-6, enrichment=lambda ours, theirs: 1):
    """From each signal's log Bayes factors by variant."""
    shared = [None, *(variant for variant in first if variant in second)]
    weights = [0.0] * 5
    for ours in shared:
        for theirs in shared:
            hypothesis = 4 if ours == theirs is not None else (ours is not None) + 2 * (theirs is not None)
            prior = (1, p1, p2, p1 * p2, p12)[hypothesis]
            prior *= enrichment(ours, theirs) if hypothesis == 3 else 1
            weights[hypothesis] += prior * exp(first.get(ours, 0) + second.get(theirs, 0))
    return [weight / sum(weights) for weight in weights]
