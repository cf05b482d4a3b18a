"""Molecular traits, some of which have causes in a window about their start sites."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.core.genotypes import Genotypes
from gwasel.designs.gwas import annotations_of, confounders_of, lift_of
from gwasel.designs.haplotypes import Haplotypes
from gwasel.designs.simulation import Effect, Given, ManyTraits, Simulation, genetic_values

DEFAULTS = {
    "traits": 200,
    "qtl_share": 0.5,
    "distance_kb": 30.0,
    "effect_sd": 0.5,
    "size_ratio": 1.0,
    "alpha": (1.5,),
    "covariates": 2,
}
SYNTHETIC = {"samples": 500, "variants": 20_000, "min_maf": 0.05, "missing": 0.0}

_WINDOW = 1_000_000
_FURTHER_CAUSES = 0.5  # on average, in a trait that has one
_FAR = 0.1  # the share of causes that may lie anywhere


def simulate(options: Any, given: Given | None, rng: Generator, places: Array) -> Simulation:
    """A variant's odds of being a cause fall exponentially with distance, and have the factor exp(W α)."""
    if given is None:
        model = Haplotypes(
            options.seed, np.array([0, options.samples]), 0.02, options.min_maf, options.missing
        )
        everyone, frequency = np.ones(options.samples, bool), model.frequencies(options.variants)
        observed = Genotypes(model, everyone, np.arange(options.variants))
        true = replace(observed, source=replace(model, missing=0.0))
    else:
        observed = true = given.genotypes
        frequency = given.frequency
    order = np.argsort(places, kind="stable")
    if not len(order := order[(frequency[order] > 0) & (frequency[order] < 1)]):
        raise InputError("No autosomal variant varies, so none can be a cause.")
    annotations, ordered = annotations_of(len(places), rng), places[order]
    odds = np.exp(lift_of(options.alpha, annotations, len(places)))
    sites = order[np.sort(rng.integers(len(order), size=options.traits))]
    covariates, shared = confounders_of(true.n_samples, options.covariates, rng)
    values = rng.standard_normal((len(sites), true.n_samples), np.float32)
    values += rng.standard_normal((len(sites), 1), np.float32) * shared.astype(np.float32)

    effects, owners = [], []
    for trait in np.sort(rng.permutation(len(sites))[: round(options.qtl_share * len(sites))]).tolist():
        site = places[sites[trait]]
        window = order[slice(*np.searchsorted(ordered, [site - _WINDOW, site + _WINDOW + 1]))]
        near = np.exp(-np.abs(places[window] - site) / (1000 * options.distance_kb or np.inf))
        chances = odds[window] * ((1 - _FAR) * near / near.sum() + _FAR / len(window))
        count = min(1 + rng.poisson(_FURTHER_CAUSES), len(window))
        causes = np.sort(rng.choice(window, count, replace=False, p=chances / chances.sum()))
        sds = options.effect_sd * options.size_ratio ** annotations["functional"][causes].astype(float)
        own = [
            Effect((int(cause),), float(beta)) for cause, beta in zip(causes, rng.normal(0, sds), strict=True)
        ]
        values[trait] += genetic_values(true, own)
        effects += own
        owners += [trait] * count
    traits = ManyTraits(sites, values.astype(float).round(4), np.array(owners, np.int64))
    alphas = dict(zip(annotations, options.alpha, strict=False))
    return Simulation(
        observed, np.full(true.n_samples, -9), effects, annotations, covariates, alphas=alphas, traits=traits
    )
