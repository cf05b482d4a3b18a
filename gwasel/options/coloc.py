"""The options of `coloc`."""

from dataclasses import dataclass, replace
from typing import Any

from gwasel.core.errors import InputError
from gwasel.options.base import ROLES, SHARE, TABLE, TEXT, Kind, count, group, number
from gwasel.options.shared import RunOptions

inputs, plain, priors = group("Inputs"), group("Plain results"), group("Priors")


def _word_or(word: str, kind: Kind) -> Kind:
    def convert(value: Any) -> Any:
        try:
            return word if str(value).strip().lower() == word else kind.convert(value)
        except ValueError as error:
            raise ValueError(f"{word}, or {error}") from None

    return Kind(f"{word}|X", convert, f"float | Literal[{word!r}]")


_INPUT = replace(
    TABLE,
    metavar="INPUT",
    convert=lambda value: value if hasattr(value, "manifest") else TABLE.convert(value),
)
_LEARNED, _PEOPLE = _word_or("auto", number(0, 1, open_ended=True)), count(10, 1e10)
TRAIT_SD = _word_or("binary", number(0, open_ended=True))


@dataclass(frozen=True, kw_only=True)
class ColocOptions(RunOptions):
    command = kind = "coloc"

    first: Any = inputs(
        _INPUT,
        "A finished bmu, ibmu or qtl run, as PREFIX.KIND; an eQTL Catalogue file of lbf_variable columns; or"
        " plain results. The summary has a line for each of its signals.",
    )
    second: Any = inputs(_INPUT, "Any of the same.")
    first_trait: str | None = inputs(TEXT, "One of the first input's traits. Default: all.")
    second_trait: str | None = inputs(TEXT, "The same for the second.")
    first_name: str | None = inputs(TEXT, "What figures call the first input. Default: its file's name.")
    second_name: str | None = inputs(TEXT, "The same for the second.")
    window_kb: float = inputs(number(0, 1e5), "Most distance between the leads of a pair of signals.", 1000.0)
    min_overlap: float = inputs(
        SHARE, "For a verdict, the least of each signal's probability on variants that both traits have.", 0.5
    )

    columns: tuple[str, ...] = plain(ROLES, "Name their columns, as in A1=allele2,N=TotalN.")
    first_columns: tuple[str, ...] = plain(ROLES, "The same, for the first input alone.")
    second_columns: tuple[str, ...] = plain(ROLES, "The same, for the second alone.")
    first_sd: float | str | None = plain(
        TRAIT_SD,
        "The trait's SD, or binary for effects in log odds. Default: told from the columns and N; else 1.",
    )
    second_sd: float | str | None = plain(TRAIT_SD, "The same for the second.")
    first_sample_size: int | None = plain(_PEOPLE, "N, where the results do not give it.")
    second_sample_size: int | None = plain(_PEOPLE, "The same for the second.")

    p1: float | str = priors(
        _LEARNED,
        "Chance that a variant is causal for the first trait alone. auto is 1e-4, or learned with p12.",
        "auto",
    )
    p2: float | str = priors(_LEARNED, "For the second alone.", "auto")
    p12: float | str = priors(
        _LEARNED, "For both. auto learns it if there are enough pairs, and is otherwise 5e-6.", "auto"
    )
    ld_enrichment: float | str = priors(
        _word_or("auto", number(1, 1e6)),
        "How many times likelier two causes are to be in LD (r2 of 0.1) than by chance. auto is 1, or"
        " learned with p12.",
        "auto",
    )

    def check(self) -> None:
        if self.first is None or self.second is None:
            raise InputError("coloc needs --first and --second.")
