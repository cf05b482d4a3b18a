"""A small panel with its results, and ways to write and read them, for the tests of the readers."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy.stats import norm

from gwasel.io.files import Inputs
from gwasel.io.harmonising import harmonise
from gwasel.options.selection import BmuOptions
from tests.helpers import WORKERS, linked_genotypes, write_fileset

N = 5000


def make_study(p=60, seed=1, linkage=0.95):
    """Writes the fileset `panel`, whose A1 is ALT. The z-scores are for that allele."""
    rng = np.random.default_rng(seed)
    x = linked_genotypes(rng, 400, p, linkage, frequencies=(0.1, 0.35))
    x = np.where(rng.random(p) < 0.25, 2 - x, x)
    r = np.corrcoef(x.T)
    z = 9 * r[p // 3] + np.linalg.cholesky(r + 1e-9 * np.eye(p)) @ rng.standard_normal(p)
    write_fileset("panel", x, np.zeros(len(x)))
    ids = [f"rs{j + 1}" for j in range(p)]
    return SimpleNamespace(x=x, r=r, z=z, frequency=x.mean(0) / 2, ids=ids, rng=rng)


def cells_of(study, j, turned):
    """{e} is the allele that the effect is for, and {o} the other. It is REF where `turned`."""
    z, f = (-study.z[j], 1 - study.frequency[j]) if turned else (study.z[j], study.frequency[j])
    p = 2 * norm.sf(abs(z))
    return {
        "id": study.ids[j], "pos": 1000 * (j + 1), "e": "AG"[turned], "o": "GA"[turned],
        "ref": "G", "alt": "A", "z": z, "b": z / 50, "minus_b": -z / 50, "se": 0.02,
        "ratio": np.exp(z / 50), "p": p, "lp": -np.log10(p), "ln": np.log(p),
        "f": f, "other_f": 1 - f, "alt_f": study.frequency[j], "maf": min(f, 1 - f), "copies": 2 * N * f,
        "none": N * (1 - f) ** 2, "one": 2 * N * f * (1 - f), "two": N * f * f,
    }  # fmt: skip


def write_results(study, layout, turns=False, path="results.tsv", above="", order=None):
    """`layout` is NAME=CELL for each column. With `turns`, every third row is for the panel's A2."""
    names, cells = zip(*(item.rsplit("=", 1) for item in layout.split()), strict=True)
    rows = range(len(study.z)) if order is None else order
    lines = ["\t".join(cells).format(**cells_of(study, j, int(turns and j % 3 == 0))) for j in rows]
    Path(path).write_text(above + "\n".join(["\t".join(names), *lines]) + "\n")
    return path


def harmonised(sumstats="results.tsv", **options):
    source = {} if {"ld", "vcf", "bgen", "bfile"} & set(options) else {"bfile": "panel"}
    return harmonise(Inputs(), BmuOptions.parse({"sumstats": sumstats} | source | options), WORKERS)


def reasons(found):
    return dict(zip(*found.excluded.to_pydict().values(), strict=True))
