"""The options of `bmu` and `ibmu`."""

from dataclasses import dataclass, replace
from typing import Any

from gwasel.core.errors import InputError
from gwasel.options.base import (
    FILE,
    FLAG,
    NAMES,
    ROLES,
    TABLE,
    TEXT,
    Options,
    choice,
    count,
    group,
    listed,
    number,
    repeated,
)
from gwasel.options.shared import SOURCES, AnalysisOptions, outcome

model, sampling, annotation = group("Model"), group("Sampling"), group("Annotations")
summaries = group("Summary statistics")
_OF_PEOPLE = (
    "pheno",
    "pheno_name",
    "one",
    "pheno_type",
    "event_name",
    "censor_name",
    "covar",
    "condition",
    "risk_index",
    "paper",
)

_OF_ONE_STUDY = ("sumstats", "keep", "sample", "in_sample_ld", "sample_size", "panel_size")

PAPER = {
    "evidence": "aic",
    "baseline": "fixed",
    "sampler": "single-flip",
    "estimator": "renormalised",
    "annot_raw": True,
    "annot_prior": "normal",
    "polygenic": "none",
    "transform": "none",
}
_DEFAULT = {
    "evidence": "laplace",
    "baseline": "learned",
    "sampler": "auto",
    "estimator": "rao-blackwell",
    "annot_raw": False,
    "annot_prior": "select",
    "polygenic": "auto",
    "transform": "auto",
}


@dataclass(frozen=True, kw_only=True)
class BmuOptions(AnalysisOptions):
    command = kind = "bmu"
    sources = (*SOURCES, "ld", "studies")

    sumstats: Any = summaries(TABLE, "Association results. The genotypes are then the LD panel.")
    studies: Any = summaries(
        TABLE, "Instead: a table of several studies, with NAME, SUMSTATS, and BFILE, PFILE, VCF, BGEN or LD."
    )
    columns: tuple[str, ...] = summaries(
        ROLES, "Name columns of the results, as in A1=allele2,N=TotalN; `none` leaves a role empty."
    )
    trait: str | None = summaries(TEXT, "One gene, trait or population of results that hold several.")
    ld: Any = summaries(TABLE, "Instead of a panel: a matrix of signed r, as text, .bin, .npy or .npz.")
    in_sample_ld: bool = summaries(FLAG, "The LD comes from the study's own samples.")
    sample_size: int | None = summaries(count(10, 1e10), "N, where the results do not give it.")
    panel_size: int | None = summaries(count(10, 1e10), "People behind --ld. Default: told from its noise.")

    event_name: str | None = outcome(
        TEXT, "Column of 1 for an event and 0 for censoring, or NAME=CODE; the outcome is then a time."
    )
    censor_name: str | None = outcome(TEXT, "Instead: a column of 1 for censoring and 0 for an event.")
    entry_name: str | None = outcome(TEXT, "Column of the times after which samples are at risk.")
    strata: tuple[str, ...] = outcome(
        NAMES, "Columns of --pheno or --covar whose levels get baseline hazards."
    )
    ties: str | None = outcome(choice("efron", "breslow"), "For events at one time. Default: efron.")

    genes: str | None = group("Regions", False)(
        FILE, "Genes, in any format of --regions, to name the nearest to each signal and to draw."
    )

    evidence: str | None = model(choice("laplace", "aic"), "Default: laplace.")
    prior_sd: tuple[float, ...] = model(
        listed(number(1e-6, 1e3), "X,Y"),
        "The grid of SDs of effects. Default: four standard errors, doubling to 3.2.",
    )
    baseline: str | None = model(choice("learned", "fixed"), "The prior's intercept. Default: learned.")
    coding: str = model(choice("additive", "dominant", "recessive", "any"), "Genetic model.", "additive")
    fill: str = model(choice("linked", "mean"), "What a missing call becomes.", "linked")
    risk_index: bool = model(FLAG, "Sum each region's included variants into one column.")
    max_size: int = model(count(1, 2000), "Most variants in a model.", 250)
    paper: bool = model(FLAG, "Take the published method's choices as the defaults.")

    sampler: str | None = sampling(choice("auto", "enumerate", "informed", "single-flip"), "Default: auto.")
    estimator: str | None = sampling(
        choice("rao-blackwell", "renormalised", "frequency"), "Default: rao-blackwell."
    )
    chains: int = sampling(count(1, 1024), "Number of chains.", 4)
    tolerance: float = sampling(
        number(0, 1, open_ended=True), "Run until every PIP's error is below this.", 0.01
    )
    iterations: int | None = sampling(count(1, 2e9), "Run exactly this many for each chain instead.")
    burn_in: int | None = sampling(count(0, 2e9), "Iterations to discard. Default: the first tenth.")
    max_iterations: int | None = sampling(
        count(1, 2e9), "Give up here. Default: 500,000; single-flip 20,000,000."
    )
    allow_unconverged: bool = group("Sampling", False)(FLAG, "Exit 0 even if the chains did not converge.")
    first_entry: bool = sampling(FLAG, "Report the iteration at which each variant first entered.")

    def check(self) -> None:
        if self.studies is not None and (flags := self.given(*_OF_ONE_STUDY)):
            raise InputError(f"{flags[0]} is about one study. Give it as a column of --studies.")
        super().check()
        self.require("sumstats", "ld", "in_sample_ld", "sample_size")
        self.require("ld", "panel_size")
        if not getattr(self, "annot_sumstats", ()):
            self.require("sumstats", "columns", "trait")
        self.exclusive("event_name", "censor_name", "pheno_type")
        self.exclusive("event_name", "censor_name", "one")
        if not self.censor_name:
            self.require("event_name", "entry_name", "strata", "ties")
        if self.interact and (self.risk_index or self.coding != "additive"):
            raise InputError(
                "--interact multiplies allele counts, so it cannot go with --coding or --risk-index."
            )
        self.exclusive("in_sample_ld", "panel_size")
        for name in ("keep", "remove", "mind", "geno", "hwe", "maf", "mac"):
            self.exclusive("ld", name)
        if source := self.given("sumstats", "studies"):
            unusable = self.given(*_OF_PEOPLE) + ["--coding"] * (self.coding != "additive")
            unusable += ["--evidence aic"] * (self.evidence == "aic") + ["--transform"] * (
                self.transform == "rank"
            )
            if unusable:
                raise InputError(f"{unusable[0]} needs each person's data, so it cannot go with {source[0]}.")
        if self.risk_index and self.coding != "additive":
            raise InputError("--risk-index sums minor-allele counts, so it cannot go with --coding.")
        if self.parallel and (self.seed is None or self.iterations is None):
            raise InputError("--parallel shares out the chains, so it needs --seed and --iterations.")
        if self.parallel and self.parallel[1] > self.chains:
            raise InputError(
                f"{self.parallel[1]} parts need as many chains: add --chains {self.parallel[1]}."
            )

    def with_presets(self) -> BmuOptions:
        """Fill in the choices that `--paper` governs, where they were not given."""
        presets = PAPER if self.paper else _DEFAULT
        presets = presets | ({"ties": "efron"} if self.event_name or self.censor_name else {})
        unset: dict[str, Any] = {
            name: value for name, value in presets.items() if getattr(self, name, True) is None
        }
        return replace(self, **unset)


@dataclass(frozen=True, kw_only=True)
class AnnotationOptions(Options):
    annot: tuple[Any, ...] = annotation(repeated(TABLE), "Table of variant annotations; may be repeated.")
    annot_name: tuple[str, ...] = annotation(NAMES, "Columns to use. Default: all.")
    annot_bed: tuple[str, ...] = annotation(repeated(FILE), "Mark the variants inside these intervals.")
    annot_regions: bool = annotation(FLAG, "One indicator for each region of --regions.")
    annot_sumstats: tuple[str, ...] = annotation(repeated(FILE), "abs(z) from another study's results.")
    annot_raw: bool | None = annotation(FLAG, "Do not scale continuous annotations.", None)
    annot_prior: str | None = annotation(
        choice("select", "normal"), "Whether most annotations are expected to do nothing. Default: select."
    )
    annot_sd: float = annotation(
        number(1e-3, 10), "Prior SD of the coefficient of an annotation that matters.", 1.0
    )
    annot_effects: tuple[str, ...] = annotation(
        NAMES, "Annotations that may also inform the size of an effect."
    )
    write_annot: bool = annotation(FLAG, "Write the annotations as the model used them.")

    def check(self) -> None:
        super().check()
        self.require("regions", "annot_regions")
        self.require("annot", "annot_name")


@dataclass(frozen=True, kw_only=True)
class IbmuOptions(AnnotationOptions, BmuOptions):
    command = kind = "ibmu"

    annot_biomarker: tuple[str, ...] = annotation(NAMES, "abs(t) against this column of --pheno.")

    def check(self) -> None:
        super().check()
        self.exclusive("sumstats", "studies", "annot_biomarker")
        self.exclusive("studies", "annot_effects")
        if self.annot_effects and (
            self.given("risk_index", "paper") or self.evidence == "aic" or self.estimator == "renormalised"
            or self.sampler in ("enumerate", "single-flip")
        ):  # fmt: skip
            raise InputError(
                "--annot-effects needs the informed sampler and a prior on each effect, so it cannot go with"
                " --risk-index, --paper, --evidence aic, --estimator renormalised or another --sampler."
            )
        if not self.given("annot", "annot_bed", "annot_regions", "annot_sumstats", "annot_biomarker"):
            raise InputError(
                "ibmu needs annotations: give --annot or one of the --annot-* builders, or run bmu."
            )
