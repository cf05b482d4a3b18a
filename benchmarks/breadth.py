"""Times every command and option, on inputs that nothing was tuned to."""

import shlex
import sys
from functools import cache

import numpy as np
from pyarrow import csv, parquet

from benchmarks.harness import WORK, cohort, gwasel, heading, main, row, timed

SIGNALS = "--covariates 3 --missing 0.01 --min-maf 0.05"
THROUGH_PYTHON = """
import os, sys, time, gwasel
from gwasel.cli import main
name, *words = sys.argv[1:]
options = main.commands[name].make_context(name, words).params
call = getattr(gwasel, name.replace("-", "_").replace("report", "write_report"))
for _ in range(1 + ("REPEAT" in os.environ)):
    began = time.process_time()
    call(**{key: value for key, value in options.items() if value is not None})
print(time.process_time() - began)
"""


def through_python(arguments: str, warm: bool) -> float:
    """CPU seconds of the call alone; if `warm`, of a second call, with its kernels loaded."""
    command = f"{shlex.quote(sys.executable)} -c {shlex.quote(THROUGH_PYTHON)} {arguments} --threads 1"
    timed(command, **({"REPEAT": "1"} if warm else {}))
    return float((WORK / "last.log").read_text().split()[-1])


@cache
def with_extras(samples: int, variants: int, effects: str) -> str:
    """A cohort, with the other files that the options need."""
    prefix = cohort(samples, variants, f"{SIGNALS} {effects} --sumstats --panel 500")
    rng = np.random.default_rng(1)
    people = [line.split() for line in (WORK / f"{prefix}.fam").read_text().splitlines()]
    sites = [line.split() for line in (WORK / f"{prefix}.bim").read_text().splitlines()]
    traits = [f"{p[1]} {p[5]} {int(p[5]) + rng.normal(0, 0.3):.3f} {rng.normal():.3f}" for p in people]
    days = [f"{p[1]} {rng.exponential(900 / int(p[5])):.0f} {int(p[5]) - 1}" for p in people]
    files = {
        "pheno": ["IID disease level marker", *traits],
        "days": ["IID time event", *days],
        "peaks": [f"{s[0]} {int(s[3]) - 1} {int(s[3]) + 10_000}" for s in sites[::40]],
        "sumstats": ["ID Z", *(f"{s[1]} {rng.normal():.3f}" for s in sites)],
        "some": [s[1] for s in sites[:: len(sites) // 50]],
        "pairs": [f"{a[1]} {b[1]}" for a, b in zip(sites[:100], sites[100:], strict=False)],
    }
    for name, lines in files.items():
        (WORK / f"{prefix}.{name}").write_text("\n".join(lines) + "\n")
    for kind in ("make-pgen", "export vcf bgz id-paste=iid", "export bgen-1.3 bits=8"):
        timed(f"plink2 --bfile {prefix} --{kind} --threads 1 --memory 2000 --out {prefix}")
    results = (WORK / f"{prefix}.simulate.sumstats.tsv").read_text().splitlines(keepends=True)[:2001]
    (WORK / f"{prefix}.window").write_text("".join(results))
    timed(
        f"plink1.9 --bfile {prefix}.panel --extract {prefix}.window --keep-allele-order --r square bin4"
        f" --out {prefix}"
    )
    annotations = csv.read_csv(
        WORK / f"{prefix}.simulate.annot.tsv", parse_options=csv.ParseOptions(delimiter="\t")
    )
    parquet.write_table(annotations, WORK / f"{prefix}.parquet")
    return prefix


IBMU = "ibmu --bfile {0} --covar {0}.simulate.covar.tsv --annot {0}.simulate.annot.tsv --seed 1"
REGIONS = "--regions {0}.simulate.regions.tsv"
SELECTION = {
    "`ibmu`": IBMU,
    "`bmu`": "bmu --bfile {0} --covar {0}.simulate.covar.tsv --seed 1",
    "`--pfile`": IBMU.replace("--bfile", "--pfile"),
    "`--fill mean --condition`": IBMU + " --fill mean --condition snp7",
    "Quantitative": IBMU + " --pheno {0}.pheno --pheno-name level",
    "`--transform rank`": IBMU + " --pheno {0}.pheno --pheno-name level --transform rank",
    "`--coding dominant`": IBMU + " --coding dominant",
    "`--coding any`": IBMU + " --coding any",
    "`--risk-index --regions`": f"{IBMU} {REGIONS} --risk-index",
    "`--annot-regions`": f"{IBMU} {REGIONS} --annot-regions",
    "`--annot-bed -sumstats -biomarker --write-annot`": IBMU
    + " --annot-bed {0}.peaks --annot-sumstats {0}.sumstats"
    " --pheno {0}.pheno --pheno-name disease --annot-biomarker marker --write-annot",
    "`--polygenic on`": IBMU + " --polygenic on",
    "`--event-name`": IBMU + " --pheno {0}.days --event-name event",
    "`--interact`": IBMU + " --interact sex",
    "`--sumstats`": "ibmu --bfile {0}.panel --sumstats {0}.simulate.sumstats.tsv --annot"
    " {0}.simulate.annot.tsv --seed 1",
    "`--sumstats --in-sample-ld`": "bmu --bfile {0} --sumstats {0}.simulate.sumstats.tsv --in-sample-ld"
    " --seed 1",
    "`--sumstats --ld`, up to 2,000 variants": "bmu --sumstats {0}.window --ld {0}.ld.bin --seed 1",
    "`--hwe --maf`, Parquet annotations": IBMU.replace("simulate.annot.tsv", "parquet")
    + " --hwe 1e-6 --maf 0.06",
    "`--vcf`": IBMU.replace("--bfile {0}", "--vcf {0}.vcf.gz --pheno {0}.pheno --pheno-name disease"),
    "`--bgen`": IBMU.replace(
        "--bfile {0}", "--bgen {0}.bgen --sample {0}.sample --pheno {0}.pheno --pheno-name disease"
    ),
    "`--paper --iterations 2000`": IBMU + " --paper --iterations 2000 --first-entry",
}
SCAN = "synergy-scan --bfile {0} --covar {0}.simulate.covar.tsv"
PLAIN = "synergy-scan --bfile {0} --background none"
SCANS = {
    "`synergy-scan`": SCAN,
    "Plain table": PLAIN,
    "`--rank-by adjusted-synergy --all-measures`": SCAN + " --rank-by adjusted-synergy --all-measures",
    "Quantitative": SCAN + " --pheno {0}.pheno --pheno-name level",
    "`--polygenic on`": SCAN + " --polygenic on",
    "`--interact --order 1`": SCAN + " --interact sex --order 1 --out single",
    "`--vcf`": SCAN.replace("--bfile {0}", "--vcf {0}.vcf.gz --pheno {0}.pheno --pheno-name disease"),
    "`--bgen`": SCAN.replace(
        "--bfile {0}", "--bgen {0}.bgen --sample {0}.sample --pheno {0}.pheno --pheno-name disease"
    ),
    "`--coding dominant`": SCAN + " --coding dominant",
    "`--max-p 1e-6`": SCAN + " --max-p 1e-6",
    "`--max-r2 --min-distance --regions`": f"{SCAN} {REGIONS} --max-r2 0.2 --min-distance 50000",
    "`--set-a`, 50 variants": SCAN + " --set-a {0}.some",
    "`--permutations 10`": SCAN + " --permutations 10 --seed 1",
    "`--order 1`": SCAN + " --order 1 --out single",
    "`--order 3`, 50 variants": SCAN + " --order 3 --extract {0}.some --out triples",
    "`--order 4`, 50 variants, plain": PLAIN + " --order 4 --extract {0}.some --out fours",
}
OTHERS = {
    "`enrich`": "enrich --interactions out.synergy.interactions.tsv --pairs {0}.pairs",
    "`report`": "report --out out",
    "`simulate --bfile`": "simulate --bfile {0} --out again",
}


def _cell(cost) -> str:
    return f"{cost.cpu:.1f}" + " (not converged)" * (cost.status == 3)


def _options(cases: dict[str, str], large: tuple[int, int]) -> None:
    small = with_extras(1000, 300, "--causal 2 --odds-ratio 3")
    big = with_extras(*large, "--causal 10 --odds-ratio 1.5")
    heading(
        "CPU s", "1,000 x 300: command", "Python", f"{large[0]:,} x {large[1]:,}: command", "Python", "MiB"
    )
    for label, case in cases.items():
        quick = _cell(gwasel(case.format(small))), f"{through_python(case.format(small), True):.2f}"
        cost = gwasel(case.format(big))
        row(label, *quick, _cell(cost), f"{through_python(case.format(big), False):.1f}", f"{cost.mib:.0f}")


def selection_options() -> None:
    _options(SELECTION, (5000, 20_000))


def scan_options() -> None:
    _options(SCANS | OTHERS, (4000, 8000))


def _many_annotations(prefix: str, variants: int) -> str:
    rng, path = np.random.default_rng(1), WORK / f"{prefix}.wide"
    values = np.column_stack(
        [np.arange(variants) + 1, rng.random((variants, 190)) < 0.05, rng.standard_normal((variants, 10))]
    )
    header = " ".join(["ID", *(f"A{number}" for number in range(200))])
    np.savetxt(path, values, ["snp%d", *["%.3g"] * 200], header=header, comments="")
    return f" --annot {path.name}"


def shapes() -> None:
    heading("CPU s", "`ibmu`: command", "Python", "`synergy-scan`: command", "Python")
    for label, samples, variants, options in (
        ("3,000 x 5,000", 3000, 5000, ""),
        ("60 cases", 3000, 5000, "--cases 60"),
        ("Rare variants, from 0.02%", 3000, 5000, "--min-maf 0.0002"),
        ("10% missing", 3000, 5000, "--missing 0.1"),
        ("100 covariates", 3000, 5000, "--covariates 100"),
        ("200 annotations", 3000, 5000, ""),
        ("200,000 x 300", 200_000, 300, ""),
    ):
        prefix = cohort(samples, variants, f"--causal 3 --odds-ratio 2.5 {options}")
        cells = []
        cases = (
            [IBMU.format(prefix) + _many_annotations(prefix, variants)]
            if "annot" in label
            else [IBMU.format(prefix), SCAN.format(prefix)]
        )
        for case in cases:
            cells += [_cell(gwasel(case)), f"{through_python(case, False):.1f}"]
        row(label, *cells, *[""] * (4 - len(cells)))


if __name__ == "__main__":
    main(__doc__, (selection_options, scan_options, shapes))
