"""The options of `qtl`."""

from dataclasses import dataclass
from typing import Any, ClassVar

from gwasel.core.errors import InputError
from gwasel.options.base import FILE, FLAG, NAMES, ROLES, TABLE, TEXT, choice, count, group, listed, number
from gwasel.options.selection import AnnotationOptions, annotation, model, sampling
from gwasel.options.shared import AnalysisOptions

traits = group("Traits")


@dataclass(frozen=True, kw_only=True)
class QtlOptions(AnnotationOptions, AnalysisOptions):
    command = kind = "qtl"

    # What belongs to a single outcome is no option here.
    one: ClassVar[bool] = False  # type: ignore[misc]
    pheno_type: ClassVar[None] = None  # type: ignore[misc]
    transform: ClassVar[None] = None  # type: ignore[misc]
    interact: ClassVar[None] = None  # type: ignore[misc]
    polygenic: ClassVar[None] = None  # type: ignore[misc]

    pheno: Any = traits(TABLE, "A phenotype BED, or a table with a column for each trait.")
    pheno_name: tuple[str, ...] = traits(NAMES, "The traits to use. Default: all.")  # type: ignore[assignment]
    input_missing_phenotype: tuple[str, ...] = traits(NAMES, "Codes that mean missing, as in -99.")
    trait_positions: str | None = traits(FILE, "Where the traits of a table lie, in any format of --regions.")
    cis_window_kb: float = traits(number(0, 1e4), "The window on each side of a trait.", 1000.0)

    genes: str | None = group("Regions")(
        FILE, "Genes, in any format of --regions, to name the nearest to each signal and to draw."
    )

    columns: tuple[str, ...] = annotation(ROLES, "Name columns of --annot-sumstats, as in A1=allele2.")
    trait: str | None = annotation(TEXT, "One trait of an --annot-sumstats file that holds several.")

    prior_sd: tuple[float, ...] = model(
        listed(number(1e-6, 1e3), "X,Y"),
        "SDs of effects, whose chances are learned. Default: from four standard errors to 1.",
    )
    fill: str = model(choice("linked", "mean"), "What a missing call becomes.", "linked")
    max_size: int = model(count(1, 250), "Most variants in a trait's model.", 30)

    learn_traits: int = sampling(count(1, 100_000), "Most traits that the prior is learned from.", 2000)
    chains: int = sampling(count(1, 1024), "Number of chains that learn the prior.", 2)
    iterations: int | None = sampling(
        count(4, 2e9), "Run each for exactly so many, and not until it converges."
    )
    tolerance: float = sampling(
        number(0, 1, open_ended=True), "Run each trait until every PIP's error is below this.", 0.02
    )
    allow_unconverged: bool = group("Sampling", False)(FLAG, "Exit 0 even if the chains did not converge.")

    def check(self) -> None:
        super().check()
        if self.pheno is None:
            raise InputError("qtl needs the traits: give a phenotype BED, or a table of them, as --pheno.")
        self.require("annot_sumstats", "columns", "trait")
        self.require("annot_regions", "regions")
        if (flags := self.given("write_annot", "annot_effects")) and not self.is_annotated:
            raise InputError(f"{flags[0]} needs annotations: give --annot or one of the --annot-* builders.")
        if self.parallel and self.seed is None:
            raise InputError("--parallel shares out the traits, so it needs --seed.")

    @property
    def is_annotated(self) -> bool:
        return bool(self.given("annot", "annot_bed", "annot_regions", "annot_sumstats"))
