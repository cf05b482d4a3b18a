"""Times gwasel beside plink2 and susieR, as whole processes, and prints the ratios."""

import csv
import shlex
import sys
import tempfile
from collections.abc import Iterator

import numpy as np

from benchmarks.harness import (
    DATA,
    GWASEL,
    OTHER,
    ROOT,
    WORK,
    cohort,
    gwasel,
    heading,
    main,
    manifest,
    row,
    timed,
)

COMMON = "--min-maf 0.05 --causal 10 --covariates 5"
MISSING = f"{COMMON} --missing 0.01"
GENOME = "--causal 20 --odds-ratio 1.3 --covariates 5 --missing 0.01 --alpha 1,0.2"


def threads() -> None:
    heading("3,500 x 50,000, 1% missing, plain", "One thread, s", "Two threads, s", "Ratio")
    command = f"synergy-scan --bfile {cohort(3500, 50_000, MISSING)} --background none"
    one, two = gwasel(command).wall, gwasel(command, threads=2).wall
    row("Wall time", f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}")


def parts() -> None:
    heading("3,500 x 100,000, plain", "Whole", "Eight parts and their merge", "Added")
    command = f"synergy-scan --bfile {cohort(3500, 100_000, COMMON)} --background none"
    whole = gwasel(command).cpu
    split = sum(gwasel(f"{command} --parallel {part} 8 --out split").cpu for part in range(1, 9))
    split += gwasel("merge --out split").cpu
    row("CPU s", f"{whole:.1f}", f"{split:.1f}", f"{split / whole - 1:.0%}")


def _rows(name: str) -> Iterator[dict[str, str]]:
    """One at a time: this process's peak memory is a floor under that of each one it starts."""
    with open(WORK / name) as file:
        yield from csv.DictReader(file, delimiter="\t")


def _loci_found(prefix: str, table: str) -> int:
    causal = {line["VARIANTS"] for line in _rows(f"{prefix}.simulate.truth.tsv")}
    return len({line["CS"] for line in _rows(table) if line["ID"] in causal} - {"NA", "0"})


def _ibmu(prefix: str) -> str:
    covariates = WORK / f"{prefix}.simulate.covar.tsv"
    return (
        f"ibmu --bfile {prefix} --annot {prefix}.simulate.annot.tsv --seed 1"
        + f" --covar {covariates.name}" * covariates.exists()
    )


def selection() -> None:
    heading("Selection", "CPU s")
    if DATA.exists():
        pnat = (
            f"ibmu --bfile {shlex.quote(str(DATA))}/pnat/pnat --annot {shlex.quote(str(DATA))}/pnat/annot.tsv"
        )
        costs = sorted(gwasel(f"{pnat} --seed {seed}").cpu for seed in range(9))
        row("pnat, converged; nine seeds", f"{costs[4]:.1f} ({costs[0]:.1f} to {costs[-1]:.1f})")
        cost = gwasel(f"{pnat} --seed 1 --sampler single-flip --iterations 100000 --chains 1")
        row("pnat, 100,000 single-flip iterations", f"{cost.cpu:.1f}")
    example = shlex.quote(str(ROOT / "example_data" / "example"))
    cost = gwasel(
        f"ibmu --bfile {example} --annot {example}.simulate.annot.tsv --covar {example}.simulate.covar.tsv"
        " --seed 1",
        3,
        2,
    )
    row("The example, two threads", f"{cost.cpu:.1f}")


def susie() -> None:
    heading("2,000 x 10,000, 10 signals: CPU s, loci", "susieR", "`bmu`", "Ratio", "`ibmu`", "Ratio")
    totals = np.zeros((3, 2))
    for seed in range(1, 9):
        prefix = cohort(2000, 10_000, "--causal 10 --odds-ratio 1.7 --covariates 0 --min-maf 0.05", seed)
        peer = timed(f"Rscript {shlex.quote(str(ROOT))}/benchmarks/peers.R susie {prefix}")
        runs = [(peer.cpu, _loci_found(prefix, f"{prefix}.peers.tsv"))]
        for kind, command in (("bmu", f"bmu --bfile {prefix} --seed 1"), ("ibmu", _ibmu(prefix))):
            runs.append((gwasel(command).cpu, _loci_found(prefix, f"out.{kind}.variants.tsv")))
        totals += runs
        _susie_row(f"Cohort {seed}", runs)
    _susie_row("All", totals)


def _susie_row(label: str, runs) -> None:
    theirs, first, second = (f"{cpu:.1f}, {loci:.0f}" for cpu, loci in runs)
    row(label, theirs, first, f"{runs[1][0] / runs[0][0]:.2f}", second, f"{runs[2][0] / runs[0][0]:.2f}")


def genes() -> None:
    heading("3,500 x 500,000", "CPU s", "MiB", "Of the first", "Outcome")
    prefix = cohort(
        3500, 500_000, "--causal 10 --odds-ratio 1.5 --covariates 0 --missing 0.01 --min-maf 0.05"
    )
    costs = []
    for kind, options in (("bmu", ""), ("ibmu", f"--regions {prefix}.simulate.regions.tsv --annot-regions")):
        costs.append(cost := gwasel(f"{kind} --bfile {prefix} {options} --seed 1"))
        outcome = f"{manifest(kind)['status']}; {_loci_found(prefix, f'out.{kind}.variants.tsv')} of 10 loci"
        label = f"`ibmu`, {len(list(_rows('out.ibmu.regions.tsv'))):,} genes" if options else "`bmu`"
        row(label, f"{cost.cpu:.0f}", f"{cost.mib:.0f}", f"{cost.cpu / costs[0].cpu:.2f}", outcome)


def genome() -> None:
    heading("10,000 x 500,000", "CPU s", "MiB", "Of plink2's CPU", "Outcome")
    prefix = cohort(10_000, 500_000, GENOME)
    peer = timed(
        f"plink2 --bfile {prefix} --covar {prefix}.simulate.covar.tsv --covar-variance-standardize --glm"
        " hide-covar --threads 1 --out glm"
    )
    row("`plink2 --glm`", f"{peer.cpu:.0f}", f"{peer.mib:.0f}", "", "")
    for label, options, count in (
        ("`ibmu`", "", 1),
        ("`ibmu --memory 1024`, two threads", "--memory 1024", 2),
    ):
        cost = gwasel(f"{_ibmu(prefix)} {options}", threads=count)
        outcome = f"{manifest('ibmu')['status']}; {_loci_found(prefix, 'out.ibmu.variants.tsv')} of 20 loci"
        row(label, f"{cost.cpu:.0f}", f"{cost.mib:.0f}", f"{cost.cpu / peer.cpu:.2f}", outcome)


def trials() -> None:
    heading("`bmu`", "CPU s", "MiB", "Of the first", "Status")
    survival = "--pheno {0}.simulate.pheno.tsv --event-name event"
    effects, first = "--pheno-type survival --treatment-effects 2 --causal 10 --odds-ratio 1.3", None
    for label, shape, options in (
        ("10,000 x 100,000, binary", (10_000, 100_000), "--pheno {0}.simulate.pheno.tsv --pheno-name event"),
        ("The same, survival", (10_000, 100_000), survival),
        (
            "The same, binary with `--interact`",
            (10_000, 100_000),
            "--pheno {0}.simulate.pheno.tsv --pheno-name event --interact treatment",
        ),
        ("50,000 x 1,000, survival", (50_000, 1000), survival),
    ):
        prefix = cohort(*shape, effects)
        cost = gwasel(
            f"bmu --bfile {prefix} --covar {prefix}.simulate.covar.tsv --seed 1 {options.format(prefix)}"
        )
        first = first or cost
        row(
            label,
            f"{cost.cpu:.1f}",
            f"{cost.mib:.0f}",
            f"{cost.cpu / first.cpu:.1f}",
            manifest("bmu")["status"],
        )


def first_run() -> None:
    """With an empty cache. Set GWASEL_BENCHMARK_OTHER to another checkout, to time it side by side."""
    heading("The example, CPU s", "First run", *["Other's"] * bool(OTHER))
    example = shlex.quote(str(ROOT / "example_data" / "example"))
    files = f"--bfile {example} --covar {example}.simulate.covar.tsv --threads 1 --out out"
    for name, options in (("ibmu", f"--annot {example}.simulate.annot.tsv --seed 1"), ("synergy-scan", "")):
        costs = []
        for source in filter(None, (str(ROOT), OTHER)):
            with tempfile.TemporaryDirectory() as cache:
                costs.append(
                    timed(f"{GWASEL} {name} {files} {options}", GWASEL_CACHE=cache, PYTHONPATH=source)
                )
        row(f"`{name}`", *(f"{cost.cpu:.1f}" for cost in costs))


def scaling() -> None:
    heading("`ibmu`", "CPU s", "MiB", "Of the first")
    first = None
    for samples, variants in ((10_000, 10_000), (10_000, 100_000), (100_000, 10_000)):
        cost = gwasel(_ibmu(cohort(samples, variants, GENOME)))
        first = first or cost
        row(
            f"{samples:,} x {variants:,}", f"{cost.cpu:.0f}", f"{cost.mib:.0f}", f"{cost.cpu / first.cpu:.1f}"
        )


def plumbing() -> None:
    heading("Task", "CPU s", "MiB", "Peer", "Peer's CPU s", "Ratio")

    def compare(task: str, ours, peer_name: str, peer) -> None:
        row(
            task,
            f"{ours.cpu:.2f}",
            f"{ours.mib:.0f}",
            peer_name,
            f"{peer.cpu:.2f}",
            f"{ours.cpu / peer.cpu:.2f}",
        )

    compare(
        "`--help`",
        timed(f"{GWASEL} --help", 21),
        "`import numpy`",
        timed(f"{shlex.quote(sys.executable)} -c 'import numpy'", 21),
    )
    (WORK / "snps.sim").write_text("499980 null 0.05 0.5 1 1\n20 causal 0.05 0.5 1.3 mult\n")
    peer = timed(
        "plink1.9 --simulate snps.sim --simulate-ncases 5000 --simulate-ncontrols 5000 --threads 1"
        " --make-bed --out plinksim"
    )
    compare(
        "Simulate 10,000 x 500,000",
        gwasel(f"simulate --samples 10000 --variants 500000 {GENOME}"),
        "`plink1.9 --simulate`",
        peer,
    )
    for task, prefix, covariates in (
        ("Load a bim of 10 million lines", cohort(100, 10_000_000, "--min-maf 0.2"), False),
        ("Load a bim of 1 million lines", cohort(100, 1_000_000, "--min-maf 0.2"), False),
        ("Load 500,000 samples with 40 covariates", cohort(500_000, 100, "--covariates 40"), True),
        ("Load 50,000 samples with 40 covariates", cohort(50_000, 100, "--covariates 40"), True),
    ):
        files = f"--bfile {prefix}" + f" --covar {prefix}.simulate.covar.tsv" * covariates
        peer = timed(f"plink2 {files} --mac 1 --write-snplist --threads 1 --out loaded", 3)
        compare(task, gwasel(f"synergy-scan {files} --dry-run", 3), "`plink2 --mac 1 --write-snplist`", peer)


def full_scan() -> None:
    heading("3,500 x 500,000, two threads", "Pairs", "CPU minutes", "Wall minutes", "MiB")
    cost = gwasel(
        f"synergy-scan --bfile {cohort(3500, 500_000, COMMON + ' --interactions 3')} --background none",
        threads=2,
    )
    row(
        "Plain table",
        f"{manifest('synergy')['results']['tests']:.3g}",
        f"{cost.cpu / 60:.1f}",
        f"{cost.wall / 60:.1f}",
        f"{cost.mib:.0f}",
    )


if __name__ == "__main__":
    main(
        __doc__,
        (selection, susie, genes, threads, parts, genome, trials, first_run, scaling, plumbing, full_scan),
        ("selection", "susie"),
    )
