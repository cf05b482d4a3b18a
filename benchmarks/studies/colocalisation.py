"""Whether H4 is calibrated on real LD, and what is found beside coloc.susie and coloc.abf."""

import os
import subprocess
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pyarrow import csv

import gwasel
from benchmarks.cohorts import patchwork, read_calls, standardised
from benchmarks.harness import DATA, ROOT, heading, row
from benchmarks.loci import RUN, Locus, locus, write_loci
from benchmarks.studies.replicates import replicate

RSCRIPT = os.environ.get("GWASEL_COLOC_RSCRIPT", "Rscript")
WIDTH, RATIO, SEEDS, LOCI_A_SEED = 1000, 0.01, 100, 2
TRAITS = ((10_000, 6, 30), (3_000, 4.5, 20))  # people, and the least and most z
BINS = (0, 0.1, 0.5, 0.8, 0.95, 1.001)
CALLED = 0.8
_TAGS = 0.1  # the least r² between a lead and the cause that it stands for


class Pair(NamedTuple):
    """Two traits at one locus."""

    traits: list[Locus]
    r2: np.ndarray


def _pair(source: np.ndarray, rng: np.random.Generator) -> Pair:
    """One cause of each trait is shared, or else they are at an r² that is even from 0.1 to 0.8."""
    start = rng.integers(len(source) - WIDTH)
    x = standardised(patchwork(source := source[start : start + WIDTH], 2000, rng, RUN))
    r2 = np.square(x @ x.T / x.shape[1])
    gaps = np.abs(r2 - rng.uniform(0.12, 0.78))
    ours, theirs = rng.choice(np.argwhere(gaps <= max(gaps.min(), 0.02)))
    traits = []
    for cause, (samples, low, high) in zip(
        (ours, ours if rng.random() < 0.5 else theirs), TRAITS, strict=True
    ):
        causes, effects = [cause, *rng.choice(WIDTH, rng.integers(3))], np.zeros(WIDTH)
        effects[causes] = rng.choice([-1, 1], len(causes)) * low * (high / low) ** rng.random(len(causes))
        traits.append(locus(source, effects, RATIO, 500, rng, samples))
    traits[1].calls[:, -500:] = traits[0].calls[:, -500:]  # one panel serves both
    return Pair(traits, r2)


def _record(loci: list[Pair], pairs: list[dict], is_whole_locus: bool) -> dict:
    """A pair of signals is true if each lead's nearest cause, by LD, is one that the traits share.

    Of several true pairs for one cause, only the likeliest is kept.
    """
    shared = [set(first.causal) & set(second.causal) for (first, second), _ in loci]
    chances, causes = [], []
    for pair in (pair for pair in pairs if pair["H4"] is not None):
        numbers, leads = zip(
            *(divmod(int(pair[name][1:]), WIDTH) for name in ("LEAD1", "LEAD2")), strict=True
        )
        traits, r2 = loci[numbers[0]]
        nearest = [
            {cause for cause in trait.causal if r2[lead, cause] >= max(r2[lead, trait.causal].max(), _TAGS)}
            for lead, trait in zip(leads, traits, strict=True)
        ]
        found = shared[numbers[0]] if is_whole_locus else nearest[0] & nearest[1]
        chances.append(pair["H4"])
        causes.append(numbers[0] * WIDTH + min(found) if found else -1)
    order = np.argsort(np.negative(chances), kind="stable")
    chances, causes = np.array(chances)[order], np.array(causes)[order]
    kept = (causes < 0) | np.isin(np.arange(len(causes)), np.unique(causes, return_index=True)[1])
    return {"shared": sum(map(len, shared)), "H4": chances[kept], "true": causes[kept] >= 0}


def _batch(is_own: bool, is_ours: bool, seeds: range, folder: Path) -> list[dict]:
    """The loci of a batch make one genome."""
    source = read_calls(DATA / "geuvadis/geuvadis")
    loci = [_pair(source, np.random.default_rng([seed, n])) for seed in seeds for n in range(LOCI_A_SEED)]
    prefixes, runs, found = (folder / "first", folder / "second"), [], {}
    for number, (prefix, (samples, *_)) in enumerate(zip(prefixes, TRAITS, strict=True)):
        people = slice(0, samples) if is_own else slice(-500, None)
        results = write_loci(prefix, [each.traits[number] for each in loci], people, samples)
        if is_ours:
            runs.append(gwasel.bmu(prefix, sumstats=results, in_sample_ld=is_own, seed=1, threads=1))
    if is_ours:
        for name, p12 in (("gwasel", "auto"), ("gwasel, p12 = 5e-6", 5e-6)):
            found[name] = gwasel.coloc(*runs, p12=p12).pairs
    else:
        for name, flags in (("coloc.susie", ()), ("coloc.abf", ("abf",))):
            command = [RSCRIPT, ROOT / "benchmarks/coloc.R", *prefixes, folder / "out", *flags]
            subprocess.run(
                command, check=True, capture_output=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}
            )
            found[name] = csv.read_csv(folder / "out", parse_options=csv.ParseOptions(delimiter="\t"))
    return [{name: _record(loci, pairs.to_pylist(), "abf" in name) for name, pairs in found.items()}]


def colocalisation() -> None:
    bins = list(pairwise(BINS))
    heading("LD", "Method", "Shared causes found", "False calls", *(f"H4 {a} to {b:.2g}" for a, b in bins))
    for is_own, ld in ((False, "500 others"), (True, "Own")):
        for is_ours in (True, False):
            name = f"coloc-{'own' if is_own else 'panel'}-{'ours' if is_ours else 'peers'}"
            batches = replicate(name, partial(_batch, is_own, is_ours), SEEDS)
            for method in batches[0]:
                shared, chances, is_true = (
                    np.hstack([batch[method][key] for batch in batches]) for key in ("shared", "H4", "true")
                )
                within = [(low <= chances) & (chances < high) for low, high in bins]
                cells = (f"{chances[n].sum():.1f}, {is_true[n].sum()}/{n.sum()}" for n in within)
                calls = is_true[chances >= CALLED]
                row(ld, method, f"{calls.sum()} of {shared.sum()}", np.sum(~calls), *cells)
