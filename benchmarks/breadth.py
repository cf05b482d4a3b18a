"""Times every command and option, on inputs that nothing was tuned to."""

import shlex
import sys
from functools import cache

import numpy as np
from pyarrow import csv, parquet

from benchmarks.harness import WORK, cohort, gwasel, heading, main, row, timed

SIGNALS = "--covariates 3 --missing 0.01 --min-maf 0.05"
THROUGH_PYTHON = """
import shlex, sys, time, gwasel
from gwasel.cli import main
for line in sys.argv[1:]:
    name, *words = shlex.split(line)
    options = main.get_command(None, name).make_context(name, words).params
    call = getattr(gwasel, name.replace("-", "_").replace("report", "write_report"))
    began = time.process_time()
    call(**{key: value for key, value in options.items() if value is not None})
    print("CPU", time.process_time() - began)
"""


def through_python(commands: list[str]) -> list[float]:
    """CPU seconds of each call, in one process."""
    lines = shlex.join(f"{each} --threads 1" + " --out out" * ("--out" not in each) for each in commands)
    timed(f"{shlex.quote(sys.executable)} -c {shlex.quote(THROUGH_PYTHON)} {lines}")
    return [float(line[4:]) for line in (WORK / "last.log").read_text().splitlines() if line[:4] == "CPU "]


@cache
def with_extras(samples: int, variants: int, effects: str) -> str:
    """A cohort, with the other files that the options need."""
    prefix = cohort(samples, variants, f"{SIGNALS} {effects} --sumstats --panel 500 --shared-qtls 2")
    rng = np.random.default_rng(1)
    people = [line.split() for line in (WORK / f"{prefix}.fam").read_text().splitlines()]
    sites = [line.split() for line in (WORK / f"{prefix}.bim").read_text().splitlines()]
    traits = [f"{p[1]} {p[5]} {int(p[5]) + rng.normal(0, 0.3):.3f} {rng.normal():.3f}" for p in people]
    days = [
        f"{p[1]} {10 + rng.exponential(900 / int(p[5])):.0f} {int(p[5]) - 1} {2 - int(p[5])} {n % 9} {n % 4}"
        for n, p in enumerate(people)
    ]
    regions = {
        line.split()[-1] for line in (WORK / f"{prefix}.simulate.regions.tsv").read_text().splitlines()
    }
    files = {
        "pheno": ["IID disease level marker", *traits],
        "days": ["IID time event censored entry centre", *days],
        "peaks": [f"{s[0]} {int(s[3]) - 1} {int(s[3]) + 10_000}" for s in sites[::40]],
        "sumstats": ["ID Z", *(f"{s[1]} {rng.normal():.3f}" for s in sites)],
        "some": [s[1] for s in sites[:: len(sites) // 50]],
        "people": [p[1] for p in people[::20]],
        "few": [s[1] for s in sites[:12]],
        "list": [prefix],
        "gmt": [f"set{n}\t\t" + "\t".join(rng.choice(sorted(regions), 5)) for n in range(2000)],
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
    timed(f"plink2 --bfile {prefix} --extract {prefix}.window --export A --memory 2000 --out {prefix}")
    calls = [line.split() for line in (WORK / f"{prefix}.raw").read_text().splitlines()]
    (WORK / f"{prefix}.matrix").write_text("".join(" ".join([row[1], *row[6:]]) + "\n" for row in calls))
    size = f"--samples {samples} --variants {variants} --seed 1"
    gwasel(f"simulate --design studies {size} --causal 4 --min-maf 0.2 --out {prefix}.trio")
    gwasel(
        f"simulate --design qtl --variants {variants} --traits {variants // 50} --seed 1 --out {prefix}.eqtl"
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
    "`--event-name`": IBMU + " --pheno {0}.days --pheno-name time --event-name event",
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
    "`--matrix`, up to 2,000": "bmu --matrix {0}.matrix --pheno {0}.pheno --pheno-name level --seed 1",
    "Filters, `--bfile-list --genes`": IBMU.replace("--bfile {0}", "--bfile-list {0}.list")
    + " --remove {0}.people --exclude {0}.some --mind 0.1 --geno 0.1 --mac 5 --chr 1-22"
    " --covar-categorical sex --genes {0}.simulate.regions.tsv",
    "`--strata --entry-name --censor-name --ties`": IBMU
    + " --pheno {0}.days --pheno-name time --censor-name censored --entry-name entry --strata centre"
    " --ties breslow",
    "`--annot-effects`": IBMU + " --annot-effects functional",
    "Other priors": IBMU
    + " --annot-prior normal --annot-sd 2 --annot-raw --prior-sd 0.2,0.4 --baseline fixed",
    "`--evidence aic --estimator frequency`": IBMU + " --evidence aic --estimator frequency --tolerance 0.03",
    "`--chains 2 --tolerance 0.03`": IBMU + " --chains 2 --tolerance 0.03 --max-size 20",
    "`--sampler enumerate`, 12 variants": "bmu --bfile {0} --extract {0}.few --sampler enumerate",
    "`--studies`": "bmu --studies {0}.trio.simulate.studies.tsv --seed 1",
    "`--dry-run`": IBMU + " --dry-run",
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
    "`--set-b --top 10000`": SCAN + " --set-a {0}.some --set-b {0}.window --top 10000",
    "`--parallel 1 2`": SCAN + " --parallel 1 2 --out parts",
    "`--parallel 2 2`": SCAN + " --parallel 2 2 --out parts",
    "`merge`": "merge --out parts",
    "`--scheduler local`, the client": SCAN + " --scheduler local",
    "`--order 1`": SCAN + " --order 1 --out single",
    "`--order 3`, 50 variants": SCAN + " --order 3 --extract {0}.some --out triples",
    "`--order 4`, 50 variants, plain": PLAIN + " --order 4 --extract {0}.some --out fours",
}
QTL = "qtl --bfile {0}.eqtl --pheno {0}.eqtl.simulate.traits.tsv --seed 1"
SUMSTATS = "{0}.simulate.sumstats.tsv"
COLOC = "coloc --first {0}.run.bmu --second {0}.run.qtl"
GENES = "--genes {0}.simulate.regions.tsv"
FOLLOW_UP = {
    "`qtl`": QTL,
    "`qtl --annot --covar --cis-window-kb`": QTL
    + " --annot {0}.eqtl.simulate.annot.tsv --covar {0}.eqtl.simulate.covar.tsv --cis-window-kb 200",
    "`qtl` in the panel": "qtl --bfile {0}.panel --pheno {0}.simulate.traits.tsv --seed 1 --out {0}.run",
    "`bmu` on that panel": f"bmu --bfile {{0}}.panel --sumstats {SUMSTATS} --seed 1 --out {{0}}.run",
    "`coloc`": COLOC + " --out {0}.run",
    "`coloc`, fixed priors": COLOC + " --p1 1e-4 --p2 1e-3 --p12 1e-5 --ld-enrichment 3 --window-kb 200",
    "`coloc`, plain results": COLOC.replace("{0}.run.bmu", SUMSTATS) + " --first-sd binary",
    "`report` on the three": "report --out {0}.run",
    "`report --locus --genes`": f"report --out {{0}}.run --locus 1:1-90000000 {GENES}",
}
SCANNED = {
    "A scan to report on": SCAN + " --out {0}.scan",
    "`enrich --pairs`": "enrich --interactions {0}.scan.synergy.interactions.tsv --pairs {0}.pairs",
    "`enrich --gene-sets`": "enrich --interactions {0}.scan.synergy.interactions.tsv --gene-sets {0}.gmt "
    + REGIONS,
    "`report`": "report --out {0}.scan",
    "`simulate --bfile`": "simulate --bfile {0} --out again",
    "`simulate`, a trial": "simulate --bfile {0} --pheno-type survival --treatment-effects 1 --out again",
}


def _cell(cost) -> str:
    return f"{cost.cpu:.1f}" + " (not converged)" * (cost.status == 3)


def _options(cases: dict[str, str]) -> None:
    small = with_extras(1000, 300, "--causal 2 --odds-ratio 3")
    big = with_extras(4000, 8000, "--causal 10 --odds-ratio 1.5")
    heading("CPU s", "1,000 x 300: command", "Python", "4,000 x 8,000: command", "Python", "MiB")
    few, many = ([case.format(prefix) for case in cases.values()] for prefix in (small, big))
    quick, slow = ([gwasel(command) for command in commands] for commands in (few, many))
    calls = np.reshape(through_python(few[:1] + few + many)[1:], (2, -1)).T  # the first loads the kernels
    for label, one, other, (short, long) in zip(cases, quick, slow, calls, strict=True):
        row(label, _cell(one), f"{short:.2f}", _cell(other), f"{long:.1f}", f"{other.mib:.0f}")


def selection_options() -> None:
    _options(SELECTION)


def scan_options() -> None:
    _options(SCANS | SCANNED)


def follow_up() -> None:
    _options(FOLLOW_UP)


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
            cells += [_cell(gwasel(case)), f"{through_python([case])[0]:.1f}"]
        row(label, *cells, *[""] * (4 - len(cells)))


if __name__ == "__main__":
    main(__doc__, (selection_options, scan_options, follow_up, shapes))
