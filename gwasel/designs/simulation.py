"""What a design returns, and the steps that designs share.

A design is a module with `simulate(options, given, rng)` and two dicts that name the options it takes, with
their defaults: `DEFAULTS`, and `SYNTHETIC` for those that apply only when it makes the genotypes.
"""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import log_ndtr

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.core.genotypes import MISSING, Genotypes
from gwasel.selection.model.prior import baseline


class Effect(NamedTuple):
    variants: tuple[int, ...]
    beta: float
    treated_only: bool = False


class Given(NamedTuple):
    """A user's genotypes, and each of their regions' variants."""

    genotypes: Genotypes
    frequency: Array
    regions: dict[str, Array]


class ManyTraits(NamedTuple):
    sites: Array  # [trait] -> the variant at whose position it starts
    values: Array  # [trait, sample]
    owners: Array  # the trait of each of the last so many effects. Any earlier ones are the outcome's
    names: list[str] | None = None  # by default they are numbered


@dataclass(frozen=True)
class Simulation:
    genotypes: Genotypes
    outcome: Array  # booleans, or a quantity
    effects: list[Effect]
    annotations: dict[str, Array] = field(default_factory=dict)
    covariates: dict[str, Array] = field(default_factory=dict)
    regions: dict[str, Array] = field(default_factory=dict)
    resolved: dict[str, Any] = field(default_factory=dict)  # options that were drawn at random
    alphas: dict[str, float] = field(default_factory=dict)  # the annotations that inform the truth
    times: Array | None = None  # to the events that the outcome marks
    panel: Genotypes | None = None
    traits: ManyTraits | None = None  # given, there is no single outcome


def draw_causal(lift: Array, eligible: Array, count: int, rng: Generator) -> Array:
    """Exactly `count` variants, each draw in proportion to the probit prior Φ(α0 + lift)."""
    if count > eligible.sum():
        raise InputError(f"--causal {count} is more than the {eligible.sum():,} variants that can be causal.")
    keys = np.where(eligible, log_ndtr(baseline(len(lift)) + lift) + rng.gumbel(size=len(lift)), -np.inf)
    return np.sort(np.argsort(-keys, kind="stable")[:count])


def main_effects(variants: Array, odds_ratio: float, signs: Array | float = 1.0) -> list[Effect]:
    betas = np.broadcast_to(math.log(odds_ratio) * signs, len(variants))
    return [Effect((int(variant),), float(beta)) for variant, beta in zip(variants, betas, strict=True)]


def genetic_values(genotypes: Genotypes, effects: list[Effect]) -> Array:
    """The sum of each effect times its product of centred allele counts. A missing call adds nothing."""
    total = np.zeros(genotypes.n_samples)
    for variants, beta, _ in effects:
        calls = genotypes.calls(np.array(variants))[:, : genotypes.n_samples]
        counts = np.ma.masked_equal(calls, MISSING).astype(float)
        total += beta * (counts - counts.mean(axis=1, keepdims=True)).filled(0).prod(axis=0)
    return total


def case_control(log_odds: Array, cases: int | None, rng: Generator) -> Array:
    """A logistic outcome whose intercept is whatever gives exactly this many cases."""
    count = len(log_odds) // 2 if cases is None else cases
    if count >= len(log_odds):
        raise InputError(f"--cases {count} leaves no controls among {len(log_odds):,} samples.")
    outcome = np.zeros(len(log_odds), bool)
    liability = log_odds + rng.logistic(size=len(log_odds))
    outcome[np.argsort(-liability, kind="stable")[:count]] = True
    return outcome


def censored(log_hazards: Array, events: int | None, rng: Generator) -> tuple[Array, Array]:
    """Which samples have an event, and their days. Follow-up varies, and gives exactly so many events."""
    count = len(log_hazards) // 2 if events is None else events
    if count > len(log_hazards):
        raise InputError(f"--cases {count} is more than the {len(log_hazards):,} samples.")
    days = rng.exponential(365 * np.exp(-log_hazards))
    follow_up = rng.uniform(0.3, 1, len(log_hazards))
    observed = days / follow_up <= (end := np.sort(days / follow_up)[count - 1])
    return observed, np.ceil(np.minimum(days, end * follow_up))
