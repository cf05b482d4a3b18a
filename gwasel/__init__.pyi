# Written by `python -m tests.stub` from the options' declarations. Do not edit.
# fmt: off
# ruff: noqa: E501
from collections.abc import Sequence
from os import PathLike
from typing import Any, Literal

from gwasel.api.result import Result as Result
from gwasel.core.errors import InputError as InputError
from gwasel.core.errors import Interrupted as Interrupted

__version__: str

def bmu(
    genotypes: Any = None, *, out: str | PathLike[str] | None = None, seed: int | None = None,
    threads: int | None = None, memory: int | None = None, quiet: bool = False,
    bfile: str | PathLike[str] | None = None, bed: str | PathLike[str] | None = None,
    bim: str | PathLike[str] | None = None, fam: str | PathLike[str] | None = None,
    pfile: str | PathLike[str] | None = None, bfile_list: str | PathLike[str] | None = None,
    pfile_list: str | PathLike[str] | None = None, vcf: str | PathLike[str] | None = None,
    bgen: str | PathLike[str] | None = None, sample: str | PathLike[str] | None = None, matrix: Any = None,
    pheno: Any = None, pheno_name: str | None = None, one: bool = False,
    pheno_type: Literal['binary', 'quantitative'] | None = None,
    input_missing_phenotype: str | int | Sequence[str | int] | None = None,
    transform: Literal['auto', 'none', 'rank'] | None = None, covar: Any = None,
    covar_name: str | int | Sequence[str | int] | None = None,
    covar_categorical: str | int | Sequence[str | int] | None = None, interact: str | None = None,
    condition: str | int | Sequence[str | int] | None = None,
    polygenic: Literal['auto', 'on', 'none'] | None = None, update_sex: str | PathLike[str] | None = None,
    x_sex: bool | None = None, keep: str | PathLike[str] | None = None,
    remove: str | PathLike[str] | None = None, mind: float | None = None,
    extract: str | PathLike[str] | None = None, exclude: str | PathLike[str] | None = None,
    chr: str | int | Sequence[str | int] | None = None, from_bp: int | None = None,
    to_bp: int | None = None, geno: float | None = None, hwe: float | None = None, maf: float | None = None,
    mac: int | None = None, chr_set: int = 22, regions: str | PathLike[str] | None = None,
    window_kb: float | None = None, dry_run: bool = False, resume: bool = False,
    checkpoint_seconds: float = 300.0, parallel: tuple[int, int] | None = None,
    scheduler: str | None = None, tls_ca_file: str | PathLike[str] | None = None,
    tls_cert: str | PathLike[str] | None = None, tls_key: str | PathLike[str] | None = None,
    sumstats: Any = None, studies: Any = None, columns: str | Sequence[str] | dict[str, str] | None = None,
    trait: str | None = None, ld: Any = None, in_sample_ld: bool = False, sample_size: int | None = None,
    panel_size: int | None = None, event_name: str | None = None, censor_name: str | None = None,
    entry_name: str | None = None, strata: str | int | Sequence[str | int] | None = None,
    ties: Literal['efron', 'breslow'] | None = None, genes: str | PathLike[str] | None = None,
    evidence: Literal['laplace', 'aic'] | None = None,
    prior_sd: float | Sequence[float] | str | None = None,
    baseline: Literal['learned', 'fixed'] | None = None,
    coding: Literal['additive', 'dominant', 'recessive', 'any'] = 'additive',
    fill: Literal['linked', 'mean'] = 'linked', risk_index: bool = False, max_size: int = 250,
    paper: bool = False, sampler: Literal['auto', 'enumerate', 'informed', 'single-flip'] | None = None,
    estimator: Literal['rao-blackwell', 'renormalised', 'frequency'] | None = None, chains: int = 4,
    tolerance: float = 0.01, iterations: int | None = None, burn_in: int | None = None,
    max_iterations: int | None = None, allow_unconverged: bool = False, first_entry: bool = False,
    config: str | PathLike[str] | None = None,
) -> Result:
    """Select among all variants jointly."""

def ibmu(
    genotypes: Any = None, *, out: str | PathLike[str] | None = None, seed: int | None = None,
    threads: int | None = None, memory: int | None = None, quiet: bool = False,
    bfile: str | PathLike[str] | None = None, bed: str | PathLike[str] | None = None,
    bim: str | PathLike[str] | None = None, fam: str | PathLike[str] | None = None,
    pfile: str | PathLike[str] | None = None, bfile_list: str | PathLike[str] | None = None,
    pfile_list: str | PathLike[str] | None = None, vcf: str | PathLike[str] | None = None,
    bgen: str | PathLike[str] | None = None, sample: str | PathLike[str] | None = None, matrix: Any = None,
    pheno: Any = None, pheno_name: str | None = None, one: bool = False,
    pheno_type: Literal['binary', 'quantitative'] | None = None,
    input_missing_phenotype: str | int | Sequence[str | int] | None = None,
    transform: Literal['auto', 'none', 'rank'] | None = None, covar: Any = None,
    covar_name: str | int | Sequence[str | int] | None = None,
    covar_categorical: str | int | Sequence[str | int] | None = None, interact: str | None = None,
    condition: str | int | Sequence[str | int] | None = None,
    polygenic: Literal['auto', 'on', 'none'] | None = None, update_sex: str | PathLike[str] | None = None,
    x_sex: bool | None = None, keep: str | PathLike[str] | None = None,
    remove: str | PathLike[str] | None = None, mind: float | None = None,
    extract: str | PathLike[str] | None = None, exclude: str | PathLike[str] | None = None,
    chr: str | int | Sequence[str | int] | None = None, from_bp: int | None = None,
    to_bp: int | None = None, geno: float | None = None, hwe: float | None = None, maf: float | None = None,
    mac: int | None = None, chr_set: int = 22, regions: str | PathLike[str] | None = None,
    window_kb: float | None = None, dry_run: bool = False, resume: bool = False,
    checkpoint_seconds: float = 300.0, parallel: tuple[int, int] | None = None,
    scheduler: str | None = None, tls_ca_file: str | PathLike[str] | None = None,
    tls_cert: str | PathLike[str] | None = None, tls_key: str | PathLike[str] | None = None,
    sumstats: Any = None, studies: Any = None, columns: str | Sequence[str] | dict[str, str] | None = None,
    trait: str | None = None, ld: Any = None, in_sample_ld: bool = False, sample_size: int | None = None,
    panel_size: int | None = None, event_name: str | None = None, censor_name: str | None = None,
    entry_name: str | None = None, strata: str | int | Sequence[str | int] | None = None,
    ties: Literal['efron', 'breslow'] | None = None, genes: str | PathLike[str] | None = None,
    evidence: Literal['laplace', 'aic'] | None = None,
    prior_sd: float | Sequence[float] | str | None = None,
    baseline: Literal['learned', 'fixed'] | None = None,
    coding: Literal['additive', 'dominant', 'recessive', 'any'] = 'additive',
    fill: Literal['linked', 'mean'] = 'linked', risk_index: bool = False, max_size: int = 250,
    paper: bool = False, sampler: Literal['auto', 'enumerate', 'informed', 'single-flip'] | None = None,
    estimator: Literal['rao-blackwell', 'renormalised', 'frequency'] | None = None, chains: int = 4,
    tolerance: float = 0.01, iterations: int | None = None, burn_in: int | None = None,
    max_iterations: int | None = None, allow_unconverged: bool = False, first_entry: bool = False,
    annot: Any = None, annot_name: str | int | Sequence[str | int] | None = None,
    annot_bed: str | PathLike[str] | Sequence[str | PathLike[str]] | None = None,
    annot_regions: bool = False,
    annot_sumstats: str | PathLike[str] | Sequence[str | PathLike[str]] | None = None,
    annot_raw: bool | None = None, annot_prior: Literal['select', 'normal'] | None = None,
    annot_sd: float = 1.0, annot_effects: str | int | Sequence[str | int] | None = None,
    write_annot: bool = False, annot_biomarker: str | int | Sequence[str | int] | None = None,
    config: str | PathLike[str] | None = None,
) -> Result:
    """As `bmu`, with priors learned from `annot`: paths, an array in variant order, or a table."""

def qtl(
    genotypes: Any = None, *, out: str | PathLike[str] | None = None, seed: int | None = None,
    threads: int | None = None, memory: int | None = None, quiet: bool = False,
    bfile: str | PathLike[str] | None = None, bed: str | PathLike[str] | None = None,
    bim: str | PathLike[str] | None = None, fam: str | PathLike[str] | None = None,
    pfile: str | PathLike[str] | None = None, bfile_list: str | PathLike[str] | None = None,
    pfile_list: str | PathLike[str] | None = None, vcf: str | PathLike[str] | None = None,
    bgen: str | PathLike[str] | None = None, sample: str | PathLike[str] | None = None, matrix: Any = None,
    pheno: Any = None, pheno_name: str | int | Sequence[str | int] | None = None,
    input_missing_phenotype: str | int | Sequence[str | int] | None = None, covar: Any = None,
    covar_name: str | int | Sequence[str | int] | None = None,
    covar_categorical: str | int | Sequence[str | int] | None = None,
    condition: str | int | Sequence[str | int] | None = None, update_sex: str | PathLike[str] | None = None,
    x_sex: bool | None = None, keep: str | PathLike[str] | None = None,
    remove: str | PathLike[str] | None = None, mind: float | None = None,
    extract: str | PathLike[str] | None = None, exclude: str | PathLike[str] | None = None,
    chr: str | int | Sequence[str | int] | None = None, from_bp: int | None = None,
    to_bp: int | None = None, geno: float | None = None, hwe: float | None = None, maf: float | None = None,
    mac: int | None = None, chr_set: int = 22, regions: str | PathLike[str] | None = None,
    window_kb: float | None = None, dry_run: bool = False, resume: bool = False,
    checkpoint_seconds: float = 300.0, parallel: tuple[int, int] | None = None,
    scheduler: str | None = None, tls_ca_file: str | PathLike[str] | None = None,
    tls_cert: str | PathLike[str] | None = None, tls_key: str | PathLike[str] | None = None,
    annot: Any = None, annot_name: str | int | Sequence[str | int] | None = None,
    annot_bed: str | PathLike[str] | Sequence[str | PathLike[str]] | None = None,
    annot_regions: bool = False,
    annot_sumstats: str | PathLike[str] | Sequence[str | PathLike[str]] | None = None,
    annot_raw: bool | None = None, annot_prior: Literal['select', 'normal'] | None = None,
    annot_sd: float = 1.0, annot_effects: str | int | Sequence[str | int] | None = None,
    write_annot: bool = False, trait_positions: str | PathLike[str] | None = None,
    cis_window_kb: float = 1000.0, genes: str | PathLike[str] | None = None,
    columns: str | Sequence[str] | dict[str, str] | None = None, trait: str | None = None,
    prior_sd: float | Sequence[float] | str | None = None, fill: Literal['linked', 'mean'] = 'linked',
    max_size: int = 30, learn_traits: int = 2000, chains: int = 2, iterations: int | None = None,
    tolerance: float = 0.02, allow_unconverged: bool = False, config: str | PathLike[str] | None = None,
) -> Result:
    """Fine-map each molecular trait of `pheno` within its window, under one learned prior."""

def coloc(
    first: Any = None, second: Any = None, *, out: str | PathLike[str] | None = None,
    seed: int | None = None, threads: int | None = None, memory: int | None = None, quiet: bool = False,
    first_trait: str | None = None, second_trait: str | None = None, first_name: str | None = None,
    second_name: str | None = None, window_kb: float = 1000.0, min_overlap: float = 0.5,
    columns: str | Sequence[str] | dict[str, str] | None = None,
    first_columns: str | Sequence[str] | dict[str, str] | None = None,
    second_columns: str | Sequence[str] | dict[str, str] | None = None,
    first_sd: float | Literal['binary'] | None = None, second_sd: float | Literal['binary'] | None = None,
    first_sample_size: int | None = None, second_sample_size: int | None = None,
    p1: float | Literal['auto'] = 'auto', p2: float | Literal['auto'] = 'auto',
    p12: float | Literal['auto'] = 'auto', ld_enrichment: float | Literal['auto'] = 'auto',
    config: str | PathLike[str] | None = None,
) -> Result:
    """Tell which signals of two inputs share a causal variant."""

def synergy_scan(
    genotypes: Any = None, *, out: str | PathLike[str] | None = None, seed: int | None = None,
    threads: int | None = None, memory: int | None = None, quiet: bool = False,
    bfile: str | PathLike[str] | None = None, bed: str | PathLike[str] | None = None,
    bim: str | PathLike[str] | None = None, fam: str | PathLike[str] | None = None,
    pfile: str | PathLike[str] | None = None, bfile_list: str | PathLike[str] | None = None,
    pfile_list: str | PathLike[str] | None = None, vcf: str | PathLike[str] | None = None,
    bgen: str | PathLike[str] | None = None, sample: str | PathLike[str] | None = None, matrix: Any = None,
    pheno: Any = None, pheno_name: str | None = None, one: bool = False,
    pheno_type: Literal['binary', 'quantitative'] | None = None,
    input_missing_phenotype: str | int | Sequence[str | int] | None = None,
    transform: Literal['auto', 'none', 'rank'] | None = None, covar: Any = None,
    covar_name: str | int | Sequence[str | int] | None = None,
    covar_categorical: str | int | Sequence[str | int] | None = None, interact: str | None = None,
    condition: str | int | Sequence[str | int] | None = None,
    polygenic: Literal['auto', 'on', 'none'] | None = None, update_sex: str | PathLike[str] | None = None,
    x_sex: bool | None = None, keep: str | PathLike[str] | None = None,
    remove: str | PathLike[str] | None = None, mind: float | None = None,
    extract: str | PathLike[str] | None = None, exclude: str | PathLike[str] | None = None,
    chr: str | int | Sequence[str | int] | None = None, from_bp: int | None = None,
    to_bp: int | None = None, geno: float | None = None, hwe: float | None = None, maf: float | None = None,
    mac: int | None = None, chr_set: int = 22, regions: str | PathLike[str] | None = None,
    window_kb: float | None = None, dry_run: bool = False, resume: bool = False,
    checkpoint_seconds: float = 300.0, parallel: tuple[int, int] | None = None,
    scheduler: str | None = None, tls_ca_file: str | PathLike[str] | None = None,
    tls_cert: str | PathLike[str] | None = None, tls_key: str | PathLike[str] | None = None, order: int = 2,
    rank_by: Literal['test', 'synergy', 'adjusted-synergy', 'schneidman', 'ignac', 'watanabe', 'han'] = 'test',
    all_measures: bool = False, coding: Literal['genotype', 'dominant', 'recessive'] = 'genotype',
    top: int | None = None, max_p: float | None = None, background: Literal['auto', 'none'] = 'auto',
    device: Literal['cpu'] = 'cpu', permutations: int = 0, min_distance: int | None = None,
    max_r2: float | None = None, inter_chr: bool = False, set_a: str | PathLike[str] | None = None,
    set_b: str | PathLike[str] | None = None, config: str | PathLike[str] | None = None,
) -> Result:
    """Test every set of `order` variants for an interaction. Inputs are as for `bmu`."""

def simulate(
    *, out: str | PathLike[str] | None = None, seed: int | None = None, threads: int | None = None,
    memory: int | None = None, quiet: bool = False,
    design: Literal['gwas', 'ibmu-independent', 'ibmu-study', 'synergy', 'qtl', 'studies'] = 'gwas',
    samples: int | None = None, variants: int | None = None, cases: int | None = None,
    pheno_type: Literal['binary', 'quantitative', 'survival'] | None = None,
    bfile: str | PathLike[str] | None = None, regions: str | PathLike[str] | None = None,
    min_maf: float | None = None, missing: float | None = None, covariates: int | None = None,
    populations: int | None = None, fst: float | None = None, dependence: float | None = None,
    sumstats: bool = False, panel: int | None = None, causal: int | None = None,
    odds_ratio: float | None = None, alpha: float | Sequence[float] | str | None = None,
    effect_correlation: float | None = None, specific: int | None = None,
    treatment_effects: int | None = None, interactions: int | None = None,
    interaction_order: int | None = None, interaction_gap: int | None = None,
    interaction_odds_ratio: float | None = None, shared_qtls: int | None = None, traits: int | None = None,
    qtl_share: float | None = None, distance_kb: float | None = None, effect_sd: float | None = None,
    size_ratio: float | None = None, config: str | PathLike[str] | None = None,
) -> Result:
    """Make data with a known truth. Without `out`, the result holds the tables `genotypes` and `pheno`."""

def enrich(
    *, out: str | PathLike[str] | None = None, seed: int | None = None, threads: int | None = None,
    memory: int | None = None, quiet: bool = False, interactions: Any = None, top: int = 100,
    pairs: str | PathLike[str] | None = None, gene_sets: str | PathLike[str] | None = None,
    regions: str | PathLike[str] | None = None, window_kb: float | None = None, universe: int | None = None,
    config: str | PathLike[str] | None = None,
) -> Result:
    """Test the top `interactions` (a path, or a scan's table) against pairs or gene sets."""

def sample_size(
    *, order: int = 2, odds_ratio: float = 1.5, maf: float = 0.3, case_fraction: float = 0.5,
    level: float = 1e-12, power: float = 0.8, delta: float = 0.01, epsilon: float = 0.05,
    config: str | PathLike[str] | None = None,
) -> Result:
    """The samples needed to detect an interaction, and to estimate its synergy."""

def merge(
    out: str | PathLike[str], *, seed: int | None = None, threads: int | None = None,
    memory: int | None = None, quiet: bool = False, config: str | PathLike[str] | None = None,
) -> Result:
    """Join the parts of a `parallel` run. If several commands left parts, all are joined."""

def write_report(
    out: str | PathLike[str] | Result, results: Any = (), *, seed: int | None = None,
    threads: int | None = None, memory: int | None = None, quiet: bool = False,
    locus: str | Sequence[str] | None = None, genes: str | PathLike[str] | None = None,
    config: str | PathLike[str] | None = None,
) -> Result:
    """Write plots and `out`.report.html, from the runs under that prefix or from `results`."""
