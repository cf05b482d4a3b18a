"""The signals that a run of `bmu`, `ibmu` or `qtl` stored."""

import logging
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasel.colocalisation.signals import LEAST_R2, Signal, records_of, shelved_signal
from gwasel.core.arrays import Array
from gwasel.core.errors import InputError, listing
from gwasel.core.job import Shelve
from gwasel.io.files import Inputs
from gwasel.io.results.rows import is_trait
from gwasel.io.signals.source import LEAST_LOG_FACTOR, Source, Surroundings, is_placed, places_of
from gwasel.io.sites.variants import CHROMOSOME_SPAN, Variants
from gwasel.io.stored.finished import FinishedRun
from gwasel.io.tables.cells import texts

log = logging.getLogger(__name__)

KINDS = ("bmu", "ibmu", "qtl")

_OF_A_RUN = re.compile(rf"(.+\.(?:{'|'.join(KINDS)}))\.(?:manifest\.json|log|\w+\.(?:tsv|parquet))")
_LISTS = ("SITES", "LOG_BF", "SIGN")
_HEAD = ("TRAIT", "SIGNAL", "LEAD", "START", "END")
_LD = ("NEAR", "R2")
_PLOTTED = ("NEAR", "NEG_LOG10_P", "R2")

Pieces = Callable[[list[str], int | None], Iterator[tuple[int, pa.Table]]]
"""From some columns of the factors to pieces, with the first row of each: all, or the one that has a row."""


def stem_named(path: str) -> str | None:
    """The PREFIX.KIND of the run that a path names, itself or by one of its files."""
    stem = found[1] if (found := _OF_A_RUN.fullmatch(path)) else path
    return stem if FinishedRun.exists(stem) else None


def _in_ld(piece: pa.Table) -> list[Array | None]:
    """Each signal's sites that are in LD with its lead, if its LD was stored."""
    is_known = piece["R2"].is_valid()
    near, r2 = (piece[name].filter(is_known) for name in _LD)
    kept = np.flatnonzero(pc.list_flatten(r2).to_numpy() >= np.float32(LEAST_R2))
    ends = np.searchsorted(kept, np.cumsum(pc.list_value_length(r2).to_numpy()))
    found = iter(np.split(pc.list_flatten(near).to_numpy()[kept], ends))
    return [next(found) if known else None for known in is_known.to_pylist()]


def _signals(variants: Variants, piece: pa.Table, shelf: Shelve) -> Iterator[Signal | None]:
    """None for one that is neither listed nor strong enough to matter."""
    records = records_of(*(pc.list_flatten(piece[name]).to_numpy() for name in _LISTS))
    ends = np.cumsum(pc.list_value_length(piece["SITES"]).to_numpy())
    heads = zip(*(piece[name].to_pylist() for name in _HEAD), strict=True)
    placed = is_placed(variants)
    rows = zip(heads, np.split(records, ends), _in_ld(piece), strict=False)
    for (trait, number, lead, start, end), own, in_ld in rows:
        if number is None and own["log_factor"].max() < LEAST_LOG_FACTOR:
            yield None
            continue
        origin = int(variants.physical_chromosomes[lead]) * CHROMOSOME_SPAN if placed else 0
        window = (
            (origin, origin + CHROMOSOME_SPAN - 1)
            if start is None
            else (origin + max(start, 0), origin + end)
        )
        yield shelved_signal(shelf, trait, number, lead, own, window, in_ld)


def _n_tests(signals: Iterable[Signal], places: Array) -> int:
    """Of the traits that have a signal. `places` are those of the variants that were analysed."""
    windows = {signal.trait: signal.window for signal in signals if signal.trait is not None}
    if not windows:
        return len(places)
    starts, stops = np.searchsorted(np.sort(places), np.array(list(windows.values())) + np.arange(2)).T
    return int(np.sum(stops - starts))


def _source(
    name: str, manifest: dict[str, Any], sites: pa.Table, pieces: Pieces, trait: str | None, shelf: Shelve
) -> Source:
    if manifest.get("status") == "not_converged":
        log.warning(f"{name} did not converge, so its signals may be wrong.")
    table = sites.select(range(5)).append_column("GIVEN", pc.coalesce(sites["RSID"], sites["ID"]))
    variants = Variants(name, table.combine_chunks(), manifest["parameters"].get("chr_set") or 22)
    stored = (
        each
        for _, piece in pieces([*_HEAD, *_LISTS, *_LD], None)
        for each in _signals(variants, piece, shelf)
    )
    signals = {row: signal for row, signal in enumerate(stored) if signal}
    if trait:
        traits = texts([signal.trait or "" for signal in signals.values()])
        if not (signals := dict(compress(signals.items(), is_trait(traits, trait)))):
            offered = listing(filter(None, traits.unique().to_pylist()))
            raise InputError(
                f"--trait: {name} has no signal of a trait '{trait}'." + f" It has {offered}." * bool(offered)
            )
    rows = list(signals)

    def surroundings(signal: int) -> Surroundings:
        first, piece = next(pieces(list(_PLOTTED), rows[signal]))
        cells = (piece[column][rows[signal] - first] for column in _PLOTTED)
        near, scores, r2 = (cell.values.to_numpy() if cell.is_valid else None for cell in cells)
        return Surroundings(near, scores, r2)  # type: ignore[arg-type]

    kind = f"a run of {manifest['command']}"
    is_analysed = sites["ANALYSED"].to_numpy()
    n_tests = _n_tests(signals.values(), places_of(variants)[is_analysed])
    return Source(variants, list(signals.values()), n_tests, surroundings, kind, is_analysed)


def _row_groups(file: Any, columns: list[str], row: int | None) -> Iterator[tuple[int, pa.Table]]:
    first = 0
    for group in range(file.num_row_groups):
        stop = first + file.metadata.row_group(group).num_rows
        if row is None or first <= row < stop:
            yield first, file.read_row_group(group, columns, use_threads=False)
        first = stop


def _require_kind(name: str, manifest: dict[str, Any]) -> None:
    if manifest.get("command") not in KINDS:
        raise InputError(f"{name} is a run of {manifest.get('command')}, not of bmu, ibmu or qtl.")


def read_run(inputs: Inputs, stem: str, trait: str | None, shelf: Shelve) -> Source:
    run = FinishedRun(inputs, stem)
    _require_kind(stem, run.manifest)
    if run.manifest["parameters"].get("parallel"):
        raise InputError(f"{stem} is one part of a run. Join the parts with `gwasel merge`.")
    if not run.has("factors"):
        raise InputError(
            f"{stem} was made by an earlier gwasel, which stored no Bayes factors for its signals. Replay"
            f" it, from the folder that it was run in, with: gwasel {run.manifest['command']} --config"
            f" {shlex.quote(str(run.path))} --out {shlex.quote(stem.rpartition('.')[0])}"
        )
    sites = run.stored("sites").read(use_threads=False)
    return _source(stem, run.manifest, sites, partial(_row_groups, run.stored("factors")), trait, shelf)


def from_result(inputs: Inputs, name: str, result: Any, trait: str | None, shelf: Shelve) -> Source:
    """What `gwasel.bmu` and its like return."""
    _require_kind(name, result.manifest)
    if "factors" not in result.tables:
        raise InputError(f"{name} is not a finished run.")
    sites, factors = result.tables["sites"], result.tables["factors"]
    inputs.note_memory(name, (pc.list_flatten(chunk).to_numpy() for chunk in factors["LOG_BF"].chunks))
    return _source(name, result.manifest, sites, lambda columns, row: iter([(0, factors)]), trait, shelf)
