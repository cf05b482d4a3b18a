"""The default design: an association study with LD, annotations, covariates and structure."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.core.genotypes import Genotypes
from gwasel.designs.expression import expression
from gwasel.designs.haplotypes import STRETCH, Haplotypes
from gwasel.designs.simulation import (
    Effect,
    Given,
    Simulation,
    case_control,
    censored,
    draw_causal,
    genetic_values,
    main_effects,
)

DEFAULTS = {
    "causal": 5,
    "odds_ratio": 1.5,
    "alpha": (1.0,),
    "interactions": 0,
    "interaction_order": 2,
    "interaction_gap": 0,
    "interaction_odds_ratio": 2.0,
    "covariates": 2,
    "cases": None,
    "pheno_type": "binary",
    "treatment_effects": None,
    "sumstats": False,
}
SYNTHETIC = {
    "samples": 2000,
    "variants": 5000,
    "min_maf": 0.01,
    "missing": 0.0,
    "populations": 1,
    "fst": 0.02,
    "panel": None,
    "shared_qtls": None,
}

_COVARIATE_EFFECT, _POPULATION_EFFECT = 0.3, 0.5
_TREATMENT_EFFECT = -0.3
_GENE_LENGTH = 25
_MOST_DRAWS = 1000


def annotations_of(p: int, rng: Generator) -> dict[str, Array]:
    return {
        "functional": (rng.random(p) < 0.1).astype(np.int8),
        "conservation": rng.standard_normal(p).round(3),
        "decoy": (rng.random(p) < 0.3).astype(np.int8),
    }


def _genes(p: int, rng: Generator) -> dict[str, Array]:
    starts = np.flatnonzero(rng.random(p - 1) < 1 / _GENE_LENGTH) + 1
    starts = np.union1d(starts, np.arange(STRETCH, p, STRETCH))  # where a chromosome may end
    return {f"GENE{number}": gene for number, gene in enumerate(np.split(np.arange(p), starts), 1)}


def lift_of(alphas: tuple[float, ...], annotations: dict[str, Array], p: int) -> Array:
    """What the annotations add to each variant's probit prior."""
    if len(alphas) > len(annotations):
        raise InputError(f"--alpha takes at most {len(annotations)} values, for {', '.join(annotations)}.")
    terms = (alpha * column for alpha, column in zip(alphas, annotations.values(), strict=False))
    return sum(terms, np.zeros(p))


def confounders_of(n: int, count: int, rng: Generator) -> tuple[dict[str, Array], Array]:
    """The covariates, and what they add to each sample's linear predictor."""
    values = rng.standard_normal((count, n)).round(3)
    signs = rng.choice([-1, 1], count)
    columns: dict[str, Array] = {f"C{number + 1}": column for number, column in enumerate(values)}
    if count >= 2:
        values[1] = np.where(values[1] > 0, 1, -1)
        named = {"age": (55 + 10 * values[0]).round(2), "sex": np.where(values[1] > 0, "female", "male")}
        columns = named | dict(list(columns.items())[2:])
    return columns, _COVARIATE_EFFECT / math.sqrt(max(count / 2, 1)) * signs @ values


def _interactions(
    count: int, order: int, odds_ratio: float, minor: Array, rng: Generator, gap: int = 0
) -> list[Effect]:
    """Among common variants where there are enough: rare ones' joint cells would be empty."""
    needed = count * order
    if needed > (minor > 0).sum():
        raise InputError(f"{count} interactions need {needed} variants, and there are {(minor > 0).sum()}.")
    common = np.argsort(-minor, kind="stable")[: max(needed, (minor >= 0.25).sum())]
    for _ in range(_MOST_DRAWS):
        members = np.sort(rng.choice(common, (count, order), replace=False))
        if (np.diff(members) > gap).all():
            return [Effect(tuple(row), math.log(odds_ratio)) for row in members.tolist()]
    raise InputError(f"--interaction-gap {gap} leaves too little room among {len(minor):,} variants.")


def simulate(options: Any, given: Given | None, rng: Generator) -> Simulation:
    populations = panel = times = None
    if given is None:
        n, p = options.samples, options.variants
        total = n + (options.panel or 0)
        edges = np.arange(options.populations + 1) * total // options.populations
        everyone = np.isin(np.arange(total), np.arange(n) * total // n)
        model = Haplotypes(options.seed, edges, options.fst, options.min_maf, options.missing)
        observed = Genotypes(model, everyone, np.arange(p))
        frequency = model.frequencies(p)
        true = Genotypes(replace(model, missing=0.0), everyone, np.arange(p))
        panel = Genotypes(model, ~everyone, np.arange(p)) if options.panel else None
        regions: dict[str, Array] = {}
        if options.populations > 1:
            populations = np.repeat(np.arange(options.populations), np.diff(edges))[everyone]
    else:
        true, frequency, regions = given
        observed, n, p = true, true.n_samples, true.n_variants
    genes = _genes(p, rng)  # drawn even if unused, so that --regions does not change the later draws

    annotations = annotations_of(p, rng)
    minor = np.minimum(frequency, 1 - frequency)
    causal = draw_causal(lift_of(options.alpha, annotations, p), minor > 0, options.causal, rng)
    effects = main_effects(causal, options.odds_ratio, signs=rng.choice([-1, 1], len(causal)))
    effects += _interactions(
        options.interactions,
        options.interaction_order,
        options.interaction_odds_ratio,
        minor,
        rng,
        options.interaction_gap,
    )

    covariates, predictor = confounders_of(n, options.covariates, rng)
    if populations is not None:
        covariates["population"] = np.char.add("pop", (populations + 1).astype(str))
        predictor += np.linspace(-_POPULATION_EFFECT, _POPULATION_EFFECT, options.populations)[populations]
    predictor += genetic_values(true, effects)
    if options.treatment_effects is not None:
        treated = rng.random(n) < 0.5
        chosen = _interactions(options.treatment_effects, 1, options.interaction_odds_ratio, minor, rng)
        covariates["treatment"] = treated.astype(np.int8)
        predictor += treated * (genetic_values(true, chosen) + _TREATMENT_EFFECT)
        effects += [effect._replace(treated_only=True) for effect in chosen]
    if options.pheno_type == "survival":
        outcome, times = censored(predictor, options.cases, rng)
    elif options.pheno_type == "quantitative":
        outcome = (predictor + rng.standard_normal(n)).round(5)
    else:
        outcome = case_control(predictor, options.cases, rng)
    traits = None
    if panel and options.shared_qtls is not None:
        donors = replace(panel, source=true.source)
        qtls, traits = expression(donors, frequency, genes, causal, options.shared_qtls, rng)
        effects += qtls
    alphas = dict(zip(annotations, options.alpha, strict=False))
    return Simulation(
        observed,
        outcome,
        effects,
        annotations,
        covariates,
        regions or genes,
        {},
        alphas,
        times,
        panel,
        traits,
    )
