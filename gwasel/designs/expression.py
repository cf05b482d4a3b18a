"""The expression of each gene, in a second cohort. Some genes share their cause with the outcome."""

import numpy as np
from numpy.random import Generator

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.core.genotypes import Genotypes
from gwasel.designs.simulation import Effect, ManyTraits, genetic_values

_WITH_QTL = 0.5  # the share of the other genes
_EXPLAINED = 0.2  # a QTL's variance, over the noise's
_MOST_R2 = 0.5  # between their QTLs and the outcome's causes. In tighter LD, no study could tell two from one


def _scaled(people: Genotypes, variants: Array) -> Array:
    """Centred allele counts of unit length, as [variant, sample]."""
    counts = people.calls(variants)[:, : people.n_samples].astype(float)
    counts -= counts.mean(axis=1, keepdims=True)
    return counts / np.linalg.norm(counts, axis=1, keepdims=True).clip(1e-9)


def expression(
    people: Genotypes, frequency: Array, genes: dict[str, Array], causal: Array, count: int, rng: Generator
) -> tuple[list[Effect], ManyTraits]:
    """`count` of the outcome's `causal` variants are QTLs of their genes, and no other of them is."""
    if count > len(causal):
        raise InputError(f"--shared-qtls {count} is more than the {len(causal)} main effects of --causal.")
    shared = rng.choice(causal, count, replace=False)
    values = rng.standard_normal((len(genes), people.n_samples))
    effects, owners, outcomes = [], [], _scaled(people, causal)
    for trait, gene in enumerate(genes.values()):
        causes = np.intersect1d(gene, shared)
        if not len(causes) and rng.random() < _WITH_QTL:
            others = rng.permutation(np.setdiff1d(gene, causal))
            causes = others[(np.square(_scaled(people, others) @ outcomes.T) < _MOST_R2).all(axis=1)][:1]
        sizes = np.sqrt(_EXPLAINED / (2 * frequency[causes] * (1 - frequency[causes])))
        own = [
            Effect((int(cause),), float(size * rng.choice([-1, 1])))
            for cause, size in zip(causes, sizes, strict=True)
        ]
        values[trait] += genetic_values(people, own)
        effects += own
        owners += [trait] * len(own)
    starts = np.array([gene[0] for gene in genes.values()])
    return effects, ManyTraits(starts, values.round(3), np.array(owners, np.int64), list(genes))
