"""Times scans beside `plink1.9 --fast-epistasis boost`, as whole processes, on patchworks of real linkage.

Set GWASEL_BENCHMARK_OTHER to another checkout, to time it side by side.
"""

from concurrent.futures import ProcessPoolExecutor
from math import comb

import numpy as np

from benchmarks.cohorts import patchwork, read_calls, standardised, write_fileset
from benchmarks.harness import DATA, OTHER, WORK, cohort, gwasel, heading, main, manifest, row, timed
from gwasel.core.genotypes import MISSING

AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt,+sse4.2"}
PLAIN = "--background none"


def _make(name: str, samples: int, variants: int, run: int) -> None:
    """Five covariates and ten main effects, on two kinds of outcome. 1% of the calls are missing."""
    rng, source = np.random.default_rng(1), read_calls(DATA / "chr22/chr22")
    calls = np.vstack([patchwork(source, samples, rng, run) for _ in range(0, variants, len(source))])[
        :variants
    ]
    covariates = rng.standard_normal((5, samples)).round(3)
    risk = 0.2 * covariates.sum(axis=0) + 0.25 * standardised(calls[rng.choice(variants, 10)]).sum(axis=0)
    for line in calls:
        line[rng.integers(samples, size=samples // 100)] = MISSING
    bim = [f"{1 + j // len(source)} v{j} 0 {2000 * (j + 1)} A G" for j in range(variants)]
    write_fileset(WORK / name, calls, bim, 1.0 + (risk + rng.logistic(size=samples) > 0))
    for ending, columns in (("covar", covariates), ("pheno", [risk + 1.8 * rng.standard_normal(samples)])):
        lines = (
            f"s{i} s{i} {' '.join(map(str, values))}\n" for i, values in enumerate(np.transpose(columns))
        )
        (WORK / f"{name}.{ending}").write_text("".join(lines))


def patchwork_cohort(samples: int, variants: int, run: int = 40) -> str:
    """With a `run` of 1, little linkage is left."""
    if not (WORK / f"{(name := f'patch{samples}_{variants}_{run}')}.pheno").exists():
        with ProcessPoolExecutor(1) as apart:  # a child's peak memory starts at its parent's
            apart.submit(_make, name, samples, variants, run).result()
    return name


def boost_rate(prefix: str, variants: int) -> float:
    """PLINK's pairs per CPU second, on the first variants of a fileset."""
    plink = "plink1.9 --allow-no-sex --threads 1 --memory 2000"
    timed(f"{plink} --bfile {prefix} --from v0 --to v{variants - 1} --make-bed --out first")
    return (
        comb(variants, 2)
        / timed(f"{plink} --bfile first --fast-epistasis boost --epi1 1e-10 --out boost").cpu
    )


def _table(title: str, **environment: str) -> None:
    heading(title, "CPU s", "MiB", "Million sets/s", "PLINK's", "Ratio", *["Other's CPU s"] * bool(OTHER))
    usual, large = (patchwork_cohort(3500, 48_000), 10_000), (patchwork_cohort(50_000, 16_000), 2500)
    for case, (prefix, variants), options in (
        ("3,500 x 48,000, plain", usual, PLAIN),
        ("The same, five covariates and background", usual, f"--covar {usual[0]}.covar"),
        ("The same, quantitative", usual, f"--covar {usual[0]}.covar --pheno {usual[0]}.pheno"),
        ("50,000 x 16,000, plain", large, PLAIN),
        ("Triples, 3,500 x 1,200, plain", usual, f"{PLAIN} --order 3 --chr 1 --to-bp 2400000"),
        ("Little linkage, 3,500 x 24,000, plain", (patchwork_cohort(3500, 24_000, 1), 10_000), PLAIN),
    ):
        cost = gwasel(command := f"synergy-scan --bfile {prefix} {options}", **environment)
        rate, peer = manifest("synergy")["results"]["tests"] / cost.cpu, boost_rate(prefix, variants)
        figures = [
            f"{cost.cpu:.1f}",
            f"{cost.mib:.0f}",
            f"{rate / 1e6:.1f}",
            f"{peer / 1e6:.2f}",
            f"{rate / peer:.1f}",
        ]
        if OTHER and "--pheno" not in options:
            figures.append(f"{gwasel(command, PYTHONPATH=OTHER, **environment).cpu:.1f}")
        row(case, *figures)


def native() -> None:
    _table("This CPU")


def avx2() -> None:
    _table("Restricted to AVX2", **AVX2)


def refits() -> None:
    heading("Defaults", "CPU s", *["Other's CPU s"] * bool(OTHER))
    for case, prefix in (
        ("3,000 x 5,000, 100 covariates", cohort(3000, 5000, "--causal 3 --odds-ratio 2.5 --covariates 100")),
        ("200,000 x 300", cohort(200_000, 300, "--causal 3 --odds-ratio 2.5 ")),
    ):
        command = f"synergy-scan --bfile {prefix} --covar {prefix}.simulate.covar.tsv"
        costs = [gwasel(command), *([gwasel(command, PYTHONPATH=OTHER)] if OTHER else [])]
        row(case, *(f"{cost.cpu:.1f}" for cost in costs))


if __name__ == "__main__":
    main(__doc__, (native, avx2, refits))
