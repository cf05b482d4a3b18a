"""Times fine-mapping from summary statistics: a genome, and a chromosome beside susie_rss."""

import shlex
import shutil
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pyarrow as pa
from pyarrow import csv

import gwasel as api
from benchmarks.cohorts import patchwork, read_calls, standardised, write_fileset
from benchmarks.harness import DATA, ROOT, WORK, gwasel, heading, main, manifest, row, timed

CHR22, SAMPLES = DATA / "chr22", 40_000


def _write(path, columns: dict) -> None:
    with open(path, "wb") as file:
        file.write("\t".join(columns).encode() + b"\n")
        csv.write_csv(
            pa.table(columns),
            file,
            csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none"),
        )


def _make_genome(copies: int) -> None:
    """Patchworks of chromosome 22, with 3 signals in 1,000 variants; 3 of the 50 annotations inform."""
    rng, source = np.random.default_rng(1), read_calls(CHR22 / "chr22")
    calls, p, prefix = patchwork(source, SAMPLES + 500, rng), len(source) * copies, WORK / f"rss{copies}"
    annotations = {f"mark{k}": (rng.random(p) < rng.uniform(0.02, 0.3)).astype(np.int8) for k in range(40)}
    annotations |= {f"score{k}": rng.standard_normal(p).round(2) for k in range(10)}
    odds = np.exp(1.5 * annotations["mark0"] + annotations["mark1"] + 0.5 * annotations["score0"])
    effects, causal = 0.1 * rng.standard_normal(p), rng.choice(p, round(0.003 * p), False, odds / odds.sum())
    effects[causal] += rng.choice([-1, 1], len(causal)) * (5 + rng.exponential(4, len(causal)))
    pieces = np.array_split(np.arange(len(source)), 16)
    effects = effects.reshape(copies, -1).astype(np.float32)
    y = sum(effects[:, piece] @ standardised(calls[piece, :SAMPLES]) for piece in pieces) / SAMPLES**0.5
    y += np.sqrt(1 - y.var(axis=1, keepdims=True)) * rng.standard_normal(y.shape, np.float32)
    z = np.hstack([y @ standardised(calls[piece, :SAMPLES]).T for piece in pieces]).ravel() / SAMPLES**0.5
    ids, places = np.char.add("v", np.arange(p).astype(str)), np.loadtxt(CHR22 / "chr22.bim", int, usecols=3)
    bim = [f"L{j // len(source)} v{j} 0 {places[j % len(source)]} A G" for j in range(p)]
    write_fileset(prefix, np.tile(calls[:, SAMPLES:], (copies, 1)), bim, np.zeros(500))
    _write(f"{prefix}.annot.tsv", {"ID": ids, **annotations})
    np.save(f"{prefix}.causal.npy", ids[causal])
    _write(
        f"{prefix}.tsv", {"ID": ids, "A1": ["A"] * p, "A2": ["G"] * p, "Z": z.round(4), "N": [SAMPLES] * p}
    )


def genome(sizes: tuple[int, ...] = (6, 63)) -> None:
    heading("Variants", "Status", "Iterations", "Sets", "Hold a signal", "CPU s", "MiB")
    for copies in sizes:
        if not (WORK / f"rss{copies}.tsv").exists():
            with ProcessPoolExecutor(1) as apart:  # a child's peak memory starts at its parent's
                apart.submit(_make_genome, copies).result()
        cost = gwasel(
            f"ibmu --bfile rss{copies} --sumstats rss{copies}.tsv --annot rss{copies}.annot.tsv --seed 1"
        )
        run, causal = manifest("ibmu"), set(np.load(WORK / f"rss{copies}.causal.npy"))
        sets = [line.split("\t")[5].split(",") for line in (WORK / "out.ibmu.credible_sets.tsv").open()][1:]
        figures = (
            run["status"],
            run["diagnostics"]["iterations"],
            len(sets),
            sum(map(bool, map(causal.intersection, sets))),
        )
        row(f"{run['data']['variants']:,}", *figures, f"{cost.cpu:.0f}", f"{cost.mib:,.0f}")


def height() -> None:
    results, panel = CHR22 / "height.fastGWA.gz", CHR22 / "chr22"
    cost = gwasel(f"bmu --bfile {shlex.quote(str(panel))} --sumstats {shlex.quote(str(results))} --seed 1", 3)
    run = api.bmu(panel, sumstats=results, seed=1)
    variants, starts = run.variants, run.manifest["results"]["block_starts"]
    z = variants["MARGINAL_BETA"].to_numpy() / variants["MARGINAL_SE"].to_numpy()
    blocks = np.isin(variants["ID"].to_numpy(), starts).cumsum()
    _write(
        WORK / "height.blocks.tsv", {"ID": variants["ID"], "Z": z, "N": [455_332] * len(z), "BLOCK": blocks}
    )
    for ending in ("bed", "bim", "fam"):
        shutil.copyfile(f"{panel}.{ending}", WORK / f"height.{ending}")
    peer = timed(f"Rscript {shlex.quote(str(ROOT))}/benchmarks/rss.R height")
    heading("Height, chromosome 22", "CPU s", "susie_rss", "Ratio")
    row(
        f"{len(run.loci)} loci in {len(starts)} blocks",
        f"{cost.cpu:.1f}",
        f"{peer.cpu:.1f}",
        f"{cost.cpu / peer.cpu:.2f}",
    )


if __name__ == "__main__":
    main(__doc__, (height, genome))
