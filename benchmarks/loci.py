"""Summary statistics on real linkage, with separate panels."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.cohorts import patchwork, standardised, write_fileset

SAMPLES = 20_000
RUN = 200  # variants between changes of donor: about 80 kb of sequence


class Locus(NamedTuple):
    z: np.ndarray
    causal: np.ndarray
    calls: np.ndarray  # the study's people, and then others
    outcome: np.ndarray


def locus(
    source: np.ndarray, effects: np.ndarray, ratio: float, others: int, rng, samples: int = SAMPLES
) -> Locus:
    """`effects` are in z. The background gives every variant one more, of variance `ratio`."""
    calls = patchwork(source, samples + others, rng, RUN)
    x = standardised(calls[:, :samples])
    genetic = ((effects + ratio**0.5 * rng.standard_normal(len(x))) / samples**0.5).astype(np.float32) @ x
    y = genetic + max(1 - genetic.var(), 0.1) ** 0.5 * rng.standard_normal(samples)
    r = x @ standardised(y[None].astype(np.float32))[0] / samples
    return Locus(r * np.sqrt((samples - 2) / (1 - r * r)), np.flatnonzero(effects), calls, y)


def write_loci(prefix: Path, loci: list[Locus], people: slice, samples: int = SAMPLES) -> Path:
    """A panel of those people, and the results. Each locus is a chromosome, and a block for the peer."""
    blocks = np.repeat(np.arange(len(loci)), [len(each.z) for each in loci])
    calls, z = np.vstack([each.calls[:, people] for each in loci]), np.concatenate([each.z for each in loci])
    bim = [f"L{block} v{j} 0 {400 * (j + 1)} A G" for j, block in enumerate(blocks)]
    write_fileset(prefix, calls, bim, loci[0].outcome if people.start == 0 else np.zeros(calls.shape[1]))
    rows = (
        f"v{j}\tA\tG\t{z[j]:.6g}\t{samples}\t{blocks[j]}\n" for j in np.flatnonzero(np.ptp(calls, axis=1))
    )
    (results := Path(f"{prefix}.blocks.tsv")).write_text("ID\tA1\tA2\tZ\tN\tBLOCK\n" + "".join(rows))
    return results
