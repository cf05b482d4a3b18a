"""Times `coloc` on a GWAS of 1,000 signals against 20,000 traits, beside coloc.bf_bf."""

import shlex
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import ROOT, WORK, gwasel, heading, main, row, timed
from benchmarks.studies.colocalisation import RSCRIPT
from gwasel.api.selection.factor_tables import put_factors
from gwasel.api.session import Frontend, open_session
from gwasel.io.sites.variants import make_variants
from gwasel.io.stored.factors import FACTORS, FILES
from gwasel.io.stored.tsv import read_tsv
from gwasel.io.tables.cells import joined, texts
from gwasel.options.selection import BmuOptions

CHROMOSOMES, LENGTH, WINDOW, REACH = 22, 130_000_000, 1_000_000, 100_000
SIGNALS, TRAITS, TIMED = 1000, 20_000, 1000


def _signal(positions: np.ndarray, lead: int, rng: np.random.Generator) -> dict:
    """Its factors fall with a made-up LD that is the same for every signal at that lead."""
    each, flank = len(positions) // CHROMOSOMES, REACH * len(positions) // CHROMOSOMES // LENGTH
    sites = np.arange(
        max(lead - flank, lead // each * each), min(lead + flank + 1, (lead // each + 1) * each)
    )
    r2 = np.exp(-3 * np.abs(sites - lead) / flank) * np.random.default_rng(lead).random(len(sites)) ** (
        sites != lead
    )
    z = rng.uniform(5, 12) * r2**0.5 + 0.3 * rng.standard_normal(len(sites))
    lists = {"SITES": sites, "LOG_BF": z * z / 2 - 3, "SIGN": np.ones(len(sites), np.int8), "NEAR": sites}
    return {"LEAD": lead, **lists, "NEG_LOG10_P": (z * z / 4.6).round(2), "R2": r2.round(2)}


def _traits(positions: np.ndarray, leads: np.ndarray, rng: np.random.Generator) -> Iterator[pa.Table]:
    """One or two signals each. One in fifty is at a signal of the GWAS."""
    for number in range(TRAITS):
        lead = rng.choice(leads) if rng.random() < 0.02 else rng.integers(len(positions) - 20)
        window = {
            "TRAIT": f"gene{number}",
            "START": positions[lead] - WINDOW,
            "END": positions[lead] + WINDOW,
        }
        own = [lead, lead + 20][
            : 1
            + (rng.random() < 0.5 and lead + 20 < len(positions) and positions[lead + 20] > positions[lead])
        ]
        yield pa.Table.from_pylist(
            [window | {"SIGNAL": n} | _signal(positions, int(at), rng) for n, at in enumerate(own, 1)],
            FACTORS,
        )


def _make(count: int) -> None:
    """Two stored runs with the same variants, which one names by rsID and the other by position."""
    rng, each = np.random.default_rng(1), count // CHROMOSOMES
    positions = np.tile(WINDOW + np.arange(each) * (LENGTH // each), CHROMOSOMES)
    chromosomes = pa.array(np.arange(1, CHROMOSOMES + 1).repeat(each)).cast(pa.large_string())
    alleles = [texts([allele]).take(np.zeros(len(positions), int)) for allele in "AG"]
    leads = np.sort(rng.choice(len(positions), SIGNALS, replace=False))
    signals = [{"SIGNAL": n} | _signal(positions, int(lead), rng) for n, lead in enumerate(leads, 1)]
    rsids = joined(pa.repeat("rs", len(positions)), pa.array(np.arange(len(positions))), separator="")
    spelled = joined(chromosomes, pa.array(positions), *alleles[::-1], separator="_")
    for name, ids, pieces in (
        ("gwas", rsids, [pa.Table.from_pylist(signals, FACTORS)]),
        ("genes", spelled, _traits(positions, leads, rng)),
    ):
        options = BmuOptions(out=str(WORK / f"{name}{count}"))
        table = pa.table([chromosomes, positions, ids, *alleles], ["CHROM", "POS", "ID", "A1", "A2"])
        with open_session(options, Frontend(keeps_tables=False), FILES) as session:
            put_factors(session, make_variants(name, table, CHROMOSOMES), pieces)
            session.finish(options)


def _for_the_peer(count: int) -> tuple[int, np.ndarray]:
    """Writes some pairs, over the second trait's window. Returns the count of all, and their H4."""
    pairs = read_tsv(WORK / "out.coloc.pairs.tsv")
    pairs = pairs.filter(pairs["H4"].is_valid())
    columns = ["TRAIT", "SIGNAL", "LEAD", "START", "SITES", "LOG_BF"]
    gwas, genes = (
        pq.read_table(WORK / f"{name}{count}.bmu.factors.parquet", columns=columns)
        for name in ("gwas", "genes")
    )
    rows = {key: n for n, key in enumerate(zip(*genes.select(columns[:2]).to_pydict().values(), strict=True))}
    chosen, step = (
        pairs.take(np.linspace(0, len(pairs) - 1, TIMED).astype(int)),
        LENGTH // (count // CHROMOSOMES),
    )
    with open(WORK / "pairs.bin", "wb") as file:
        for pair in chosen.to_pylist():
            (ours,), (theirs,) = (
                gwas.slice(int(pair["SIGNAL1"]) - 1, 1).to_pylist(),
                genes.slice(rows[pair["TRAIT2"], pair["SIGNAL2"]], 1).to_pylist(),
            )
            first = theirs["LEAD"] - 20 * (theirs["SIGNAL"] - 1) - WINDOW // step
            logs = np.full((2, 2 * (WINDOW // step) + 1), -30.0)
            for own, signal in zip(logs, (ours, theirs), strict=True):
                at = np.array(signal["SITES"]) - first
                inside = (at >= 0) & (at < len(own))
                own[at[inside]] = np.array(signal["LOG_BF"])[inside]
            np.append(logs.shape[1], logs).tofile(file)
    return len(pairs), chosen["H4"].to_numpy()


def genome(sizes: tuple[int, ...] = (1_100_000, 4_400_000)) -> None:
    heading("Variants in each", "Pairs", "CPU s", "MiB", "coloc.bf_bf, CPU s", "Ratio", "Largest gap in H4")
    WORK.mkdir(parents=True, exist_ok=True)
    for count in sizes:
        with ProcessPoolExecutor(1) as apart:  # a child's peak memory starts at its parent's
            if not (WORK / f"genes{count}.bmu.manifest.json").exists():
                apart.submit(_make, count).result()
            cost = gwasel(f"coloc --first gwas{count}.bmu --second genes{count}.bmu --p12 5e-6")
            pairs, ours = apart.submit(_for_the_peer, count).result()
        timed(f"{RSCRIPT} {shlex.quote(str(ROOT))}/benchmarks/bf_bf.R pairs.bin {TIMED} peer.txt")
        took, *theirs = np.loadtxt(WORK / "peer.txt")
        peer = took * pairs / TIMED
        figures = f"{cost.cpu:.1f}", f"{cost.mib:,.0f}", f"{peer:.0f}", f"{cost.cpu / peer:.3f}"
        row(f"{count:,}", f"{pairs:,}", *figures, f"{np.abs(ours - theirs).max():.1g}")


if __name__ == "__main__":
    main(__doc__, (genome,))
