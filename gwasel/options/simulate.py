"""The options of `simulate`."""

from dataclasses import dataclass

from gwasel.options.base import FILE, FLAG, PREFIX, choice, count, group, listed, number
from gwasel.options.shared import MAX_SAMPLES, MAX_VARIANTS, RunOptions

cohort, effects = group("Cohort"), group("Effects")
molecular = group("Molecular traits")
RATIO = number(0.001, 1000)


@dataclass(frozen=True, kw_only=True)
class SimulateOptions(RunOptions):
    """An option left as None takes the design's default."""

    command = kind = "simulate"

    design: str = cohort(
        choice("gwas", "ibmu-independent", "ibmu-study", "synergy", "qtl", "studies"),
        "What to simulate.",
        "gwas",
    )
    samples: int | None = cohort(count(4, MAX_SAMPLES), "Default: 2000, or the paper's number.")
    variants: int | None = cohort(count(2, MAX_VARIANTS), "Default: 5000, or the paper's number.")
    cases: int | None = cohort(count(), "Exact number of cases, or of events. Default: half of the samples.")
    pheno_type: str | None = cohort(choice("binary", "quantitative", "survival"), "Default: binary.")
    bfile: str | None = cohort(PREFIX, "Simulate the outcome on these genotypes.")
    regions: str | None = cohort(FILE, "Genes of --bfile, as a table of variant and region, or BED.")
    min_maf: float | None = cohort(number(1e-6, 0.5), "Rarest allele frequency. Default: 0.01.")
    missing: float | None = cohort(number(0, 0.9), "Share of calls that are missing. Default: 0.")
    covariates: int | None = cohort(count(0, 1000), "Covariates that affect the outcome. Default: 2.")
    populations: int | None = cohort(count(1, 100), "Populations, which differ in risk too. Default: 1.")
    fst: float | None = cohort(number(0, 1, open_ended=True), "Their divergence. Default: 0.02.")
    dependence: float | None = cohort(number(0, 0.1), "The synergy design's hidden shift. Default: 0.")

    sumstats: bool = cohort(FLAG, "Also write each variant's association test.")
    panel: int | None = cohort(count(30, MAX_SAMPLES), "Also write this many other people, as an LD panel.")

    causal: int | None = effects(count(0), "Main effects. Default: 5, or the paper's number.")
    odds_ratio: float | None = effects(RATIO, "Of each main effect. Default: 1.5, or the paper's.")
    alpha: tuple[float, ...] = effects(
        listed(number(-10, 10), "X,Y"), "Effect of each annotation on the prior."
    )
    effect_correlation: float | None = effects(number(0, 1), "Between studies. Default: 0.95.")
    specific: int | None = effects(count(0), "Main effects that act in one study alone. Default: 0.")
    treatment_effects: int | None = effects(
        count(0), "Variants that act only in the treated half of a trial."
    )
    interactions: int | None = effects(count(0), "Interacting sets. Default: 0, or the paper's 3.")
    interaction_order: int | None = effects(count(2, 16), "Variants in each. Default: 2.")
    interaction_gap: int | None = effects(count(0), "Least number of variants between members. Default: 0.")
    interaction_odds_ratio: float | None = effects(RATIO, "Of each. Default: 2, or --odds-ratio if given.")

    shared_qtls: int | None = molecular(
        count(0), "With --panel, also write each gene's expression there, with so many main effects as QTLs."
    )
    traits: int | None = molecular(count(1, 1_000_000), "Number of traits. Default: 200.")
    qtl_share: float | None = molecular(number(0, 1), "Share of them that have a QTL. Default: 0.5.")
    distance_kb: float | None = molecular(
        number(0, 1000), "Mean distance of most causes from their trait; 0 for anywhere in 1 Mb. Default: 30."
    )
    effect_sd: float | None = molecular(number(0, 100), "Of an allele, in SDs of the noise. Default: 0.5.")
    size_ratio: float | None = molecular(
        RATIO, "How much larger functional variants' effects are. Default: 1."
    )
