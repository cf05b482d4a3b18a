"""Gathers what the figure of a locus shows, from a run's tables and its stored signals."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasel.core.arrays import Array
from gwasel.core.errors import counted
from gwasel.io.tables.cells import places, texts
from gwasel.report.places import Place
from gwasel.report.run import Run, of_trait
from gwasel.report.style import Genome, short, values

_LEAST_NEIGHBOURS = 25  # on each side, where markers are sparse

Row = dict[str, Any]


class Locus(NamedTuple):
    title: str
    chromosome: str | None  # None if the positions are only an order
    positions: Array
    scores: Array  # -log10 P
    pips: Array
    sets: Array  # 0 outside any
    r2: Array  # with the lead; NaN where it is not known
    lead: int | None
    labels: dict[int, str]
    marks: dict[str, Array]  # annotations
    limits: tuple[float, float] | None = None


def _variant_and_prefix(run: Run, name: str, ids: pa.ChunkedArray) -> tuple[str, str]:
    """A product is named for its variant and the exposure, and has the GXE_ columns."""
    ending = f":{run.manifest['parameters'].get('interact')}"
    is_product = name.endswith(ending) and pc.index(ids, name).as_py() < 0
    return (name.removesuffix(ending), "GXE_") if is_product else (name, "")


def _figures(near: pa.Table, prefix: str) -> tuple[Array, Array, Array]:
    """Runs of early releases have no tests."""
    return tuple(  # type: ignore[return-value]
        np.nan_to_num(values(near, prefix + name)) if name in near.column_names else np.zeros(len(near))
        for name in ("NEG_LOG10_P", "PIP", "CS")
    )


def strongest(run: Run, genome: Genome) -> Iterator[Locus]:
    """Those whose surroundings the run kept, with its annotations."""
    variants, kept = run.tables["variants"], run.tables["surroundings"]
    kept = kept.append_column("ROW", pc.index_in(kept["ID"], variants["ID"].combine_chunks()))
    kept, sets = kept.filter(kept["ROW"].is_valid()), run.tables["credible_sets"]
    for number in np.unique(values(kept, "LOCUS")).astype(int).tolist():
        locus, own = run.tables["loci"][number - 1 : number].to_pylist()[0], values(kept, "LOCUS") == number
        around = kept.filter(own)
        rows = values(around, "ROW")
        name, prefix = _variant_and_prefix(run, locus["LEAD"], around["ID"])
        lead = pc.index(around["ID"], name).as_py()
        scores, pips, numbers = _figures(variants.take(rows), prefix)
        yield Locus(
            f"Locus {number}: PIP {locus['PIP']:.2f}, {locus['SIGNALS']:.1f} signals",
            locus["CHROM"] if genome.placed else None,
            genome.positions[rows],
            scores,
            pips,
            numbers * np.isin(numbers, values(sets, "CS")[values(sets, "LOCUS") == number]),
            values(around, "R2"),
            lead,
            {lead: short(locus["LEAD"], 26)},
            {each[6:]: values(around, each) for each in around.column_names if each.startswith("ANNOT_")},
        )


def _members(signal: Row) -> list[str]:
    return [signal["LEAD"], *(signal["VARIANTS"] or "").split(",")]


def _ranked(signals: list[Row], variant: str | None) -> list[Row]:
    """First the one that was asked for, and then by significance."""
    return sorted(
        signals,
        key=lambda each: (
            each["LEAD"] != variant,
            variant not in _members(each),
            -(each["NEG_LOG10_P"] or 0),
        ),
    )


def _signals_in(run: Run, place: Place) -> list[Row]:
    if (signals := run.tables.get("signals")) is None or place.chromosome is None:
        return _ranked(run.rows("signals"), place.variant)
    positions = values(signals, "POS")
    is_inside = run.is_on(signals, place.chromosome) & (place.start <= positions) & (positions <= place.end)
    return _ranked(signals.filter(is_inside).to_pylist(), place.variant)


def _stored(run: Run, trait: str | None) -> Iterator[tuple[int | None, int]]:
    """The numbers of a trait's stored signals, and their places among all that are stored."""
    for index, signal in enumerate(run.source.signals if run.source else ()):
        if signal.trait == trait:
            yield signal.number, index


def _correlations(run: Run, signals: list[Row], ids: pa.Array, prefix: str) -> tuple[str | None, Array]:
    """The first lead whose LD the run kept, and its r² with these variants."""
    numbers = dict(_stored(run, signals[0].get("TRAIT"))) if signals else {}
    kept = run.tables.get("surroundings")
    loci = {locus["LEAD"]: locus["LOCUS"] for locus in run.rows("loci")}
    candidates = [(signal["LEAD"], numbers.get(signal["SIGNAL"])) for signal in signals]
    for lead, index in [*candidates, *((lead, None) for lead in loci)]:
        name, own_prefix = _variant_and_prefix(run, lead, ids)
        if own_prefix != prefix or pc.index(ids, name).as_py() < 0:
            continue
        if index is not None and run.source and run.source.surroundings:
            sites, _, r2 = run.source.surroundings(index)
            known = run.source.variants.column("ID").take(sites)
        elif kept is not None and len(own := kept.filter(values(kept, "LOCUS") == loci.get(lead, 0))):
            known, r2 = own["ID"].combine_chunks(), values(own, "R2")
        else:
            continue
        return name, np.append(r2, np.nan)[places(ids, known)]  # type: ignore[arg-type]
    return None, np.full(len(ids), np.nan)


def _described(signal: Row) -> str:
    size = counted(signal["SIZE"] or 0, "variant")
    return {
        "set": f"a credible set of {size}",
        "shadow": "a shadow of another signal",
        "excluded": "left out of the analysis",
    }.get(signal["STATUS"]) or f"a {signal['STATUS']} signal (chance {signal['PIP']:.2f}) over {size}"


def _locus(run: Run, place: Place, variants: pa.Table, signals: list[Row], heading: str = "") -> Locus | None:
    """`variants` are those of one trait, and `signals` those in the place, with the first as its subject."""
    if place.chromosome is not None:
        variants = variants.filter(run.is_on(variants, place.chromosome))
    asked = place.variant or (signals[0]["LEAD"] if signals else "")
    asked, prefix = _variant_and_prefix(run, asked, variants["ID"])
    ids, positions = variants["ID"].combine_chunks(), Genome(variants).positions
    start, end = place.start, place.end
    if not place.is_exact:
        members = _members(signals[0]) if signals and signals[0]["STATUS"] == "set" else []
        wanted = [asked, *(_variant_and_prefix(run, name, ids)[0] for name in members)]
        if len(rows := (rows := places(texts(wanted), ids))[rows >= 0]):
            held = positions[max(rows.min() - _LEAST_NEIGHBOURS, 0) : rows.max() + _LEAST_NEIGHBOURS + 1]
            start, end = (start, end) if place.chromosome else (np.inf, 0.0)
            start, end = min(start, float(held.min())), max(end, float(held.max()))
    if not len(near := variants.filter(is_inside := (start <= positions) & (positions <= end))):
        return None
    ids, positions = near["ID"].combine_chunks(), positions[is_inside]
    labels, shown = {}, []
    for signal in signals:
        name, own_prefix = _variant_and_prefix(run, signal["LEAD"], ids)
        row = pc.index(ids, name).as_py()
        if own_prefix == prefix and (row >= 0 or signal["STATUS"] == "excluded"):
            shown.append(signal)
            labels[row] = short(signal["LEAD"] if prefix else signal["RSID"] or name, 26)
    if not place.trait:
        labels.setdefault(pc.index(ids, asked).as_py(), short(asked, 26))
    labels.pop(-1, None)
    lead, r2 = _correlations(run, shown, ids, prefix)
    subject = "No signal" * ("signals" in run.tables)
    if shown:
        subject = f"{short(shown[0]['LEAD'] if prefix else shown[0]['RSID'] or shown[0]['LEAD'], 30)}: "
        subject += _described(shown[0])
    return Locus(
        ", ".join(filter(None, (heading, subject))),
        place.chromosome and near["CHROM"][0].as_py(),
        positions,
        *_figures(near, prefix),
        r2,
        lead and pc.index(ids, lead).as_py(),  # type: ignore[arg-type]
        labels,
        {},
        (start, end) if place.is_exact else None,
    )


def of_selection(run: Run, place: Place) -> Locus | None:
    return _locus(run, place, run.tables["variants"], _signals_in(run, place))


def _tested(run: Run, trait: str) -> pa.Table:
    """A trait's likelier variants, and the others that were kept around its signals."""
    columns = ["CHROM", "POS", "ID", "NEG_LOG10_P", "PIP", "CS"]
    pieces = [run.tables["variants"].filter(pc.field("TRAIT") == trait).select(columns)]
    for _, index in _stored(run, trait):
        assert run.source and run.source.surroundings
        sites, scores, _ = run.source.surroundings(index)
        around = run.source.variants.table.select(columns[:3]).take(sites)
        pieces.append(around.append_column("NEG_LOG10_P", pa.array(scores)))
    every = pa.concat_tables(pieces, promote_options="permissive")
    ids = every["ID"].combine_chunks()
    return every.filter(places(ids, ids) == np.arange(len(ids))).sort_by("POS")


def of_traits(run: Run, place: Place) -> Locus | None:
    """The trait that was named, or else the one whose signal fits the place best."""
    signals, trait = _signals_in(run, place), None
    if place.trait and len(named := of_trait(run.tables["traits"], "TRAIT", place.trait)):
        trait = named["TRAIT"][0].as_py()
    if not (trait := trait or (signals[0]["TRAIT"] if signals else None)):
        return None
    own = [signal for signal in signals if signal["TRAIT"] == trait]
    return _locus(run, place, _tested(run, trait), own, short(trait, 30))


def of_pairs(run: Run, place: Place) -> int | None:
    """The row of the likeliest pair to be shared, among those that fit the place best."""
    pairs, leads = run.tables["pairs"], run.tables["summary"]
    is_inside = pc.equal(leads["LEAD1"], place.variant or "").to_numpy(False)
    if place.chromosome is not None:
        positions = values(leads, "POS")
        is_inside |= (
            run.is_on(leads, place.chromosome) & (place.start <= positions) & (positions <= place.end)
        )
    pairs = pairs.append_column("ROW", pa.array(np.arange(len(pairs))))
    pairs = pairs.filter(pc.is_in(pairs["LEAD1"], leads["LEAD1"].filter(is_inside).combine_chunks()))
    if place.trait:
        pairs = pa.concat_tables([of_trait(pairs, side, place.trait) for side in ("TRAIT1", "TRAIT2")])
    best = max(
        pairs.to_pylist(),
        key=lambda pair: (pair["LEAD1"] == place.variant, pair["H4"] is not None, pair["H4"] or 0),
        default=None,
    )
    return best and best["ROW"]  # type: ignore[return-value]
