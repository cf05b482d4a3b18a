"""The options of `synergy-scan` and of the two commands that go with it."""

from dataclasses import dataclass
from typing import Any

from gwasel.core.errors import InputError
from gwasel.options.base import FILE, FLAG, SHARE, TABLE, Options, choice, count, group, number
from gwasel.options.shared import AnalysisOptions, RunOptions

scan, pairs = group("Scan"), group("Pair filters")
CHANCE = number(0, 1, open_ended=True)


@dataclass(frozen=True, kw_only=True)
class ScanOptions(AnalysisOptions):
    command, kind = "synergy-scan", "synergy"

    order: int = scan(count(1, 4), "Variants in a set.", 2)
    rank_by: str = scan(
        choice("test", "synergy", "adjusted-synergy", "schneidman", "ignac", "watanabe", "han"),
        "What to rank by.",
        "test",
    )
    all_measures: bool = scan(FLAG, "Report every measure.")
    coding: str = scan(choice("genotype", "dominant", "recessive"), "Levels of a variant.", "genotype")
    top: int | None = scan(count(1, 10_000_000), "Sets to report. Default: 1000, or all that pass --max-p.")
    max_p: float | None = scan(number(1e-320, 1), "Report only sets with P at most this.")
    background: str = scan(choice("auto", "none"), "Adjust for strong main effects.", "auto")
    device: str = group("Scan", False)(choice("cpu"), "The scan runs on CPUs only.", "cpu")
    permutations: int = scan(count(0, 100_000), "Permuted scans, for P_FWER.", 0)

    min_distance: int | None = pairs(count(0, 1e11), "Least distance between variants, in base pairs.")
    max_r2: float | None = pairs(SHARE, "Most squared correlation between variants.")
    inter_chr: bool = pairs(FLAG, "Only variants on different chromosomes.")
    set_a: str | None = pairs(FILE, "Only pairs with a variant from this list...")
    set_b: str | None = pairs(FILE, "...and the other from this one. Default: any.")

    def check(self) -> None:
        super().check()
        self.require("set_a", "set_b")
        if self.interact and self.order == 4:
            raise InputError("--interact joins every set, so --order can be at most 3.")
        if self.order + bool(self.interact) != 2 and self.rank_by in ("schneidman", "ignac"):
            raise InputError(f"--rank-by {self.rank_by} is defined for pairs only: use --order 2.")
        if self.order != 2 and self.set_a:
            raise InputError("--set-a selects pairs: use --order 2, or narrow the scan with --extract.")
        if self.parallel and self.permutations and self.seed is None:
            raise InputError("All parts must permute alike: give --seed with --parallel and --permutations.")


enrichment = group("Enrichment")


@dataclass(frozen=True, kw_only=True)
class EnrichOptions(RunOptions):
    command = kind = "enrich"

    interactions: Any = enrichment(TABLE, "A scan's interactions.tsv.")
    top: int = enrichment(count(), "How many of its best independent sets are hits.", 100)
    pairs: str | None = enrichment(FILE, "Reference pairs, two IDs a line.")
    gene_sets: str | None = enrichment(FILE, "Gene sets in GMT format; needs --regions.")
    regions: str | None = enrichment(FILE, "Table of variant and gene, or BED intervals of genes.")
    window_kb: float | None = enrichment(number(0, 1e6), "Widen each BED interval by this on both sides.")
    universe: int | None = enrichment(count(), "Pairs that were scanned. Default: from the scan's manifest.")

    def check(self) -> None:
        if self.interactions is None or not self.given("pairs", "gene_sets"):
            raise InputError("enrich needs --interactions, and either --pairs or --gene-sets.")
        self.exclusive("pairs", "gene_sets")
        self.require("regions", "gene_sets", "window_kb")


study = group("Study")


@dataclass(frozen=True, kw_only=True)
class SampleSizeOptions(Options):
    command = kind = "sample-size"

    order: int = study(count(1, 4), "Variants in the interaction.", 2)
    odds_ratio: float = study(number(0.01, 100), "For each unit of the product of allele counts.", 1.5)
    maf: float = study(number(1e-4, 0.5), "Minor allele frequency of each variant.", 0.3)
    case_fraction: float = study(CHANCE, "Share of the samples that are cases.", 0.5)
    level: float = study(CHANCE, "Significance level.", 1e-12)
    power: float = study(CHANCE, "Chance of reaching it.", 0.8)
    delta: float = study(CHANCE, "Error allowed in the synergy estimate.", 0.01)
    epsilon: float = study(CHANCE, "Chance of a larger error.", 0.05)

    def check(self) -> None:
        if self.odds_ratio == 1:
            raise InputError("--odds-ratio 1 is no effect: no sample size detects it.")
        if self.power <= self.level:
            raise InputError("--power must be above --level.")
