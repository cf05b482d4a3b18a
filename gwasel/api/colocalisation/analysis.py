"""`coloc`."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from gwasel.api.colocalisation.tables import Comparison
from gwasel.api.result import Result
from gwasel.api.session import Frontend, open_session
from gwasel.colocalisation.hypotheses import CONVINCING, USUAL, Priors, learned
from gwasel.colocalisation.pairs import nearby_pairs
from gwasel.core.arrays import Array
from gwasel.core.errors import InputError, counted
from gwasel.io.files import Inputs
from gwasel.io.signals.joining import Joined, join
from gwasel.io.signals.reading import read_source
from gwasel.io.stored.states import Shelf
from gwasel.options.coloc import ColocOptions
from gwasel.report.summary import as_text, leading_partners
from gwasel.run.resources import return_free_memory

log = logging.getLogger(__name__)

_TABLES = ("pairs", "summary", "surroundings")


def _left_to_data(options: ColocOptions) -> list[str]:
    return [name for name in Priors._fields if getattr(options, name) == "auto"]


def _priors(options: ColocOptions, pairs: Array, joined: Joined) -> tuple[Priors, bool]:
    """And whether they were learned."""
    free = _left_to_data(options)
    usual = USUAL._replace(**{name: getattr(options, name) for name in Priors._fields if name not in free})
    if "p12" not in free:
        return usual, False
    usual = usual._replace(p12=min(usual[:3]))
    if (found := learned(pairs, usual, free, joined.first, joined.second)) is None:
        log.info(f"Too few pairs of signals to learn p12 from, so it is {usual.p12:g}.")
        return usual, False
    values = (f"{name.replace('ld_', 'LD ')} = {getattr(found, name):g}" for name in free)
    log.info(f"Learned from the signals: {', '.join(values)}.")
    return found, True


def _compare(inputs: Inputs, options: ColocOptions, shelf: Shelf) -> tuple[Comparison, bool]:
    """And whether the priors were learned."""
    first, second = (read_source(inputs, options, side, shelf) for side in ("first", "second"))
    return_free_memory()
    joined = join(inputs, first, second)
    window = round(1000 * options.window_kb)
    pairs = nearby_pairs(joined.first, joined.second, joined.places, window, options.min_overlap)
    priors, is_learned = _priors(options, pairs, joined)
    return Comparison(first, second, joined, pairs, priors), is_learned


def reopened(manifest: dict[str, Any], pairs: pa.Table, inputs: Inputs) -> Callable[[int], pa.Table]:
    """Gives the surroundings of any of a finished run's `pairs`, from its inputs."""
    reason = "coloc keeps the figures of only its likeliest pairs, and draws any other from its inputs"

    @cache
    def compared() -> Comparison:
        parameters = manifest["parameters"]
        if "(in memory)" in (parameters["first"], parameters["second"]):
            raise InputError(
                f"{reason}, which were in memory. Run it again with first_trait or second_trait."
            )
        try:
            comparison, _ = _compare(inputs, ColocOptions.parse(parameters), Shelf(None))
        except InputError as error:
            raise InputError(f"{reason}. Work in the folder that it was run in. {error}") from None
        again = comparison.pairs
        if any(
            again[name].to_pylist() != pairs[name].to_pylist() for name in ("LEAD1", "LEAD2", "VARIANT_CT")
        ):
            raise InputError(f"{reason}, which have changed. Run it again.")
        return comparison

    return lambda row: compared().around(row)


def run(options: ColocOptions, frontend: Frontend) -> Result:
    with open_session(options, frontend, [f"{name}.tsv" for name in _TABLES]) as session:
        shelf = Shelf(session.outputs.staging if session.outputs else None)
        comparison, is_learned = _compare(session.inputs, options, shelf)
        first, second, pairs, priors = (
            comparison.first,
            comparison.second,
            comparison.found,
            comparison.priors,
        )
        for name, table in zip(
            _TABLES, (comparison.pairs, comparison.summary, comparison.surroundings()), strict=True
        ):
            session.put(name, table)

        undecided = int(np.sum(~pairs["is_judged"]))
        shared = comparison.summary["VERDICT"].to_pylist().count("shared")
        if len(comparison.summary):
            log.info(as_text(*leading_partners(comparison.summary, 20)))
        if undecided:
            log.log(
                logging.WARNING if 2 * undecided > len(pairs) else logging.INFO,
                f"Too little overlap for a verdict on {undecided:,} of {counted(len(pairs), 'pair')}: most"
                " of a signal lies on variants that the other trait lacks. See OVERLAP in pairs.tsv, and"
                " use fuller results if there are any.",
            )
        log.info(
            f"Pairs: {len(pairs):,}. Signals of the first input that are shared (H4 of {CONVINCING} or more):"
            f" {shared:,} of {len(comparison.summary):,}."
        )
        data = {
            "variants": len(comparison.joined.places),
            **{
                side: {"kind": source.kind, "variants": len(source.variants), "signals": len(source.signals)}
                for side, source in (("first", first), ("second", second))
            },
        }
        results = {"pairs": len(pairs), "low_overlap": undecided, "shared_signals": shared}
        results |= priors._asdict() | {"p12_learned": is_learned}
        resolved = {name: getattr(priors, name) for name in _left_to_data(options)}
        return session.finish(options, resolved=resolved, data=data, results=results)
