"""The options that several commands share."""

from dataclasses import dataclass
from typing import Any, ClassVar

from gwasel.core.errors import InputError
from gwasel.options.base import (
    FILE,
    FLAG,
    NAMES,
    PREFIX,
    SHARE,
    TABLE,
    TEXT,
    Kind,
    Options,
    choice,
    count,
    group,
    listed,
    number,
    repeated,
)

MAX_SAMPLES = 4_000_000
MAX_VARIANTS = 200_000_000
SOURCES = ("bfile", "bed", "pfile", "bfile_list", "pfile_list", "vcf", "bgen", "matrix")

genotypes, outcome, confounders = group("Genotypes"), group("Outcome"), group("Covariates")
filters, grouping = group("Filters"), group("Regions")
run, cluster = group("Run", shapes_results=False), group("Clusters", shapes_results=False)


def _part(value: Any) -> tuple[int, int]:
    numbers = listed(count(1, 100_000), "").convert(value.split() if isinstance(value, str) else value)
    if len(numbers) != 2 or numbers[0] > numbers[1]:
        raise ValueError("two numbers K N, with K from 1 to N")
    return numbers[0], numbers[1]


@dataclass(frozen=True, kw_only=True)
class RunOptions(Options):
    out: str | None = run(PREFIX, "Prefix of the output files.")
    seed: int | None = run(count(0, 2**63), "Random seed. Default: drawn, and recorded.")
    threads: int | None = run(count(1, 4096), "Default: the CPUs that the job was given.")
    memory: int | None = run(count(), "Most memory to use, in MiB. Default: what the job was given.")
    quiet: bool = run(FLAG, "Show only warnings and errors.")


@dataclass(frozen=True, kw_only=True)
class AnalysisOptions(RunOptions):
    sources: ClassVar[tuple[str, ...]] = SOURCES

    bfile: str | None = genotypes(PREFIX, "PLINK 1 fileset.")
    bed: str | None = genotypes(FILE, "With --bim and --fam, a fileset whose names differ.")
    bim: str | None = genotypes(FILE, "Variants of --bed.")
    fam: str | None = genotypes(FILE, "Samples of --bed.")
    pfile: str | None = genotypes(PREFIX, "PLINK 2 fileset, with dosages or hard calls.")
    bfile_list: str | None = genotypes(FILE, "PLINK 1 filesets to analyse jointly, a prefix a line.")
    pfile_list: str | None = genotypes(FILE, "The same for PLINK 2 filesets.")
    vcf: str | None = genotypes(FILE, "VCF or BCF, with dosages or hard calls.")
    bgen: str | None = genotypes(FILE, "BGEN 1.2 or 1.3.")
    sample: str | None = genotypes(FILE, "Samples of --bgen, if it does not name them.")
    matrix: Any = genotypes(TABLE, "Table of samples by numeric predictors.")

    pheno: Any = outcome(TABLE, "Table of phenotypes. Default: the fam's sixth column.")
    pheno_name: str | None = outcome(TEXT, "The column to use, if there are several.")
    one: bool = outcome(FLAG, "Controls are 0 and cases 1.")
    pheno_type: str | None = outcome(choice("binary", "quantitative"), "Default: told from the values.")
    input_missing_phenotype: tuple[str, ...] = outcome(NAMES, "Codes that mean missing, as in -99,0; or NA.")

    transform: str | None = outcome(
        choice("auto", "none", "rank"),
        "Use normal scores of a quantitative outcome. Default: if it is far from normal.",
    )

    covar: tuple[Any, ...] = confounders(repeated(TABLE), "Table of covariates; may be repeated.")
    covar_name: tuple[str, ...] = confounders(NAMES, "Columns to use, as in age,PC1-PC10. Default: all.")
    covar_categorical: tuple[str, ...] = confounders(NAMES, "Columns whose numbers are category codes.")
    interact: str | None = confounders(
        TEXT, "A covariate, such as a treatment, that may change variants' effects."
    )
    condition: tuple[str, ...] = confounders(NAMES, "Variants to force into every model.")
    polygenic: str | None = confounders(
        choice("auto", "on", "none"),
        "A background of small effects, which also absorbs relatives. Default: auto.",
    )
    update_sex: str | None = confounders(FILE, "Table of each sample's sex: 1 or M, 2 or F.")
    x_sex: bool | None = confounders(FLAG, "Allow for sex when X or Y is analysed. Default: on.", None)

    keep: str | None = filters(FILE, "Use only these samples.")
    remove: str | None = filters(FILE, "Drop these samples.")
    mind: float | None = filters(SHARE, "Drop samples that lack more than this share of calls.")
    extract: str | None = filters(FILE, "Use only these variants.")
    exclude: str | None = filters(FILE, "Drop these variants.")
    chr: tuple[str, ...] = filters(NAMES, "Chromosomes, as in 1-22,X. Default: autosomes.")
    from_bp: int | None = filters(count(0), "First position, on the one chromosome of --chr.")
    to_bp: int | None = filters(count(0), "Last position.")
    geno: float | None = filters(SHARE, "Drop variants that lack more than this share of calls.")
    hwe: float | None = filters(SHARE, "Drop variants whose Hardy-Weinberg exact P is below this.")
    maf: float | None = filters(number(0, 0.5), "Least minor allele frequency.")
    mac: int | None = filters(count(0), "Least minor allele count.")
    chr_set: int = filters(count(1, 1000), "Number of autosomes.", 22)

    regions: str | None = grouping(FILE, "Table of variant and region, BED intervals, or GTF or GFF genes.")
    window_kb: float | None = grouping(number(0, 1e6), "Widen each BED interval by this on both sides.")

    dry_run: bool = run(FLAG, "Read the inputs, print the size of the job, and stop.")
    resume: bool = cluster(FLAG, "Continue from the checkpoint, if there is one.")
    checkpoint_seconds: float = cluster(number(0), "Time between checkpoints.", 300.0)
    parallel: tuple[int, int] | None = cluster(
        Kind("K N", _part, "tuple[int, int]", n_words=2), "Run part K of N; see `gwasel merge`."
    )
    scheduler: str | None = cluster(
        Kind("ADDRESS", TEXT.convert, "str"),
        "Run on Dask: a scheduler's address, 'local', or a TOML profile.",
    )
    tls_ca_file: str | None = cluster(FILE, "Certificate authority of a tls:// scheduler.")
    tls_cert: str | None = cluster(FILE, "Certificate to show it.")
    tls_key: str | None = cluster(FILE, "Key of that certificate.")

    def check(self) -> None:
        self.exclusive(*self.sources)
        if not self.given(*self.sources):
            raise InputError("No genotypes were given: use --bfile, --pfile, --vcf, --bgen or --matrix.")
        self.require("bgen", "sample")
        self.require("bim", "bed")
        self.require("fam", "bed")
        self.require("bed", "bim", "fam")
        self.require("covar", "covar_name", "covar_categorical", "interact")
        self.require("regions", "window_kb")
        self.require("chr", "from_bp", "to_bp")
        self.require("out", "resume", "parallel")
        self.require("scheduler", "tls_ca_file")
        self.require("tls_ca_file", "tls_cert")
        self.require("tls_cert", "tls_key", "tls_ca_file")
        self.exclusive("parallel", "scheduler")
        if self.one and self.pheno_type == "quantitative":
            raise InputError("--1 codes a binary outcome, so it cannot go with --pheno-type quantitative.")
