"""Times the polygenic background beside GEMMA, plink2 and BOLT-LMM, and checks its tests and its score."""

import shlex
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from pyarrow import csv

from benchmarks.cohorts import patchwork, read_calls, standardised, trait, write_fileset
from benchmarks.harness import DATA, WORK, cohort, gwasel, heading, main, manifest, row, timed

MICE = DATA / "mice"
QUOTED = shlex.quote(str(MICE))
HDL = f"--bfile {QUOTED}/mice --pheno {QUOTED}/pheno.tsv --pheno-name HDL --seed 1"


def _table(path):
    return csv.read_csv(path, parse_options=csv.ParseOptions(delimiter="\t"))


def _outcome(cost) -> str:
    run = manifest("bmu")
    found = run["results"].get("background", {"share": 0})
    sets = run["results"]["credible_sets"]
    return f"{run['status']}; {sets} sets; background {found['share']:.0%}; {cost.mib:,.0f} MiB"


def gemma() -> None:
    covariates, hdl = _table(MICE / "covar.tsv"), _table(MICE / "pheno.tsv")["HDL"].to_numpy()
    levels = [np.unique(covariates[name].to_numpy(), return_inverse=True)[1] for name in ("sex", "season")]
    np.savetxt(
        WORK / "gemma.covar",
        np.column_stack([np.ones(len(hdl)), *(c == k for c in levels for k in np.unique(c)[1:])]),
    )
    (WORK / "gemma.pheno").write_text("".join(f"{value}\n".replace("nan", "NA") for value in hdl))
    files = f"gemma -bfile {QUOTED}/mice -p gemma.pheno -o hdl"
    peer = timed(f"{files} -gk 2").cpu + timed(f"{files} -c gemma.covar -k output/hdl.sXX.txt -lmm 1").cpu
    cost = gwasel(f"bmu {HDL} --covar {QUOTED}/covar.tsv", 3)
    ours, theirs = _table(WORK / "out.bmu.variants.tsv"), _table(WORK / "output/hdl.assoc.txt")
    scores = dict(zip(ours["ID"].to_pylist(), ours["NEG_LOG10_P"].to_pylist(), strict=True))
    pairs = np.array(
        [[scores[name] for name in theirs["rs"].to_pylist()], -np.log10(theirs["p_wald"].to_numpy())]
    )
    heading("Mouse HDL", "CPU s", "GEMMA's", "Ratio", "Correlation of -log10 P", "Largest, ours and theirs")
    row(
        _outcome(cost),
        f"{cost.cpu:.1f}",
        f"{peer:.1f}",
        f"{cost.cpu / peer:.2f}",
        f"{np.corrcoef(pairs)[0, 1]:.4f}",
        pairs.max(axis=1).round(1),
    )


def prediction() -> None:
    """Five folds. The ridge's penalty is the one that predicts each held-out fold best, which flatters it."""
    x, people = standardised(read_calls(MICE / "mice")).T, _table(MICE / "pheno.tsv")
    y, names = people["HDL"].to_numpy(), np.array(people["IID"].to_pylist())
    folds, kinship, found = np.random.default_rng(1).permutation(len(y)) % 5, x @ x.T / x.shape[1], []
    for fold in range(5):
        train, test = (folds != fold) & ~np.isnan(y), (folds == fold) & ~np.isnan(y)
        (WORK / "train.txt").write_text("IID\n" + "\n".join(names[train]))
        gwasel(f"bmu {HDL} --keep train.txt")
        timed(
            f"plink2 --bfile {QUOTED}/mice --score out.bmu.weights.tsv 1 2 3 header --threads 1 --out score"
        )
        ours = _table(WORK / "score.sscore")["SCORE1_AVG"].to_numpy()[test]
        among = kinship[np.ix_(train, train)]
        ridges = (
            kinship[np.ix_(test, train)]
            @ np.linalg.solve(among + penalty * np.eye(len(among)), y[train] - y[train].mean())
            for penalty in 2.0 ** np.arange(-2, 4)
        )
        found.append(
            [np.corrcoef(ours, y[test])[0, 1], max(np.corrcoef(ridge, y[test])[0, 1] for ridge in ridges)]
        )
    heading("Correlation with held-out HDL", "`WEIGHT`", "Ridge regression")
    row("Mean of five folds", *(f"{value:.3f}" for value in np.mean(found, axis=0)))


def genome() -> None:
    prefix = cohort(
        10_000, 500_000, "--causal 5000 --odds-ratio 1.04 --covariates 5 --missing 0.01 --alpha 0"
    )
    files = f"--bfile {prefix} --covar {prefix}.simulate.covar.tsv"
    cost = gwasel(f"bmu {files} --seed 1")
    peer = timed(f"plink2 {files} --covar-variance-standardize --glm hide-covar --threads 1 --out glm")
    heading("10,000 x 500,000, binary, 5,000 effects", "CPU s", "`plink2 --glm`", "Ratio")
    row(_outcome(cost), f"{cost.cpu:.0f}", f"{peer.cpu:.0f}", f"{cost.cpu / peer.cpu:.2f}")


def _families(prefix: str) -> None:
    """In each stretch, each of four siblings takes the calls of one of two ancestors."""
    rng, calls = np.random.default_rng(1), read_calls(WORK / prefix)
    for start in range(0, len(calls), 1000):
        calls[start : start + 1000] = calls[
            start : start + 1000, np.arange(10_000) // 4 * 4 + rng.integers(2, size=10_000)
        ]
    causal = rng.choice(len(calls), 3010, replace=False)
    bim = (WORK / f"{prefix}.bim").read_text().splitlines()
    write_fileset(WORK / "families", calls, bim, trait(calls, causal[:10], 0.008, causal[10:], 0.35, rng))


def bolt() -> None:
    with ProcessPoolExecutor(
        1
    ) as pool:  # this process's peak memory is a floor under that of each one it starts
        pool.submit(_families, cohort(10_000, 100_000, "--min-maf 0.05")).result()
    cost = gwasel("bmu --bfile families --seed 1")
    peer = timed("bolt --bfile=families --phenoUseFam --lmmInfOnly --numThreads=1 --statsFile=bolt.txt")
    heading("10,000 siblings x 100,000", "CPU s", "`bolt --lmmInfOnly`", "Ratio")
    row(_outcome(cost), f"{cost.cpu:.0f}", f"{peer.cpu:.0f}", f"{cost.cpu / peer.cpu:.2f}")


def _strangers() -> None:
    rng = np.random.default_rng(1)
    calls = patchwork(read_calls(DATA / "chr22" / "chr22"), 20_000, rng)
    causal, bim = rng.choice(len(calls), 3012, replace=False), (DATA / "chr22" / "chr22.bim").read_text()
    outcome = trait(calls, causal[:12], 0.004, causal[12:], 0.1, rng)
    write_fileset(WORK / "strangers", calls, bim.splitlines(), outcome)


def unrelated() -> None:
    """Twelve signals over 3,000 small ones."""
    with ProcessPoolExecutor(1) as pool:
        pool.submit(_strangers).result()
    cost = gwasel("bmu --bfile strangers --seed 1")
    heading("20,000 unrelated x 16,000", "CPU s")
    row(_outcome(cost), f"{cost.cpu:.0f}")


if __name__ == "__main__":
    main(__doc__, (gemma, prediction, genome, bolt, unrelated))
