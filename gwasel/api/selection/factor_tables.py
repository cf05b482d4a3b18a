"""What a run stores for `coloc`: `factors_of` for each trait, and then `put_factors` once."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from gwasel.api.session import Session
from gwasel.core.arrays import Array, offsets
from gwasel.core.predictors import Predictors
from gwasel.io.sites.sites import first_rsids
from gwasel.io.sites.variants import CHROMOSOME_SPAN, Variants
from gwasel.io.stored.factors import FACTORS, SITES
from gwasel.selection.posterior.peaks import Answer
from gwasel.selection.posterior.signals import Signal
from gwasel.selection.posterior.weak import weak_signals

_LEAST_LOG_ABSENT = -5000.0  # beyond it, a float32 would not keep the variants' factors apart
_FLANK, _MOST_NEIGHBOURS = 250_000, 1000  # of a locus plot, on each side: base pairs, and variants
_LEAST_NEIGHBOURS = 25  # for sparse markers, as in a cross


def _neighbours(signal: Signal, lead: int, places: Array) -> Array:
    near = np.arange(max(lead - _MOST_NEIGHBOURS, 0), min(lead + _MOST_NEIGHBOURS + 1, len(places)))
    gaps = np.abs(places[near] - places[lead])
    is_shown = (gaps <= _FLANK) | ((np.abs(near - lead) <= _LEAST_NEIGHBOURS) & (gaps < CHROMOSOME_SPAN // 2))
    return np.union1d(near[is_shown], signal.holding(0.99))


def factors_of(
    predictors: Predictors,
    signals: list[Signal],
    answers: list[Answer],
    *,
    log_odds: Array,
    prior_log_odds: Array,
    effects: Array,
    scores: Array,
    places: Array,
    rows: Array | None = None,
    trait: str | None = None,
    window: tuple[int, int] | None = None,
) -> pa.Table:
    """One trait's signals, and the weaker ones among its other variants.

    `answers` are the rows of its table of signals. The arrays are by the variants of `predictors`, or by the
    first of them: the posterior and prior log odds, A1's effect if it is in the model, -log10 P, the place
    along the genome, and the ascending row among the variants given to `put_factors`. `window` holds the
    first and last positions that were analysed.
    """
    rows = np.arange(len(log_odds)) if rows is None else rows
    listed = {answer.signal: (number, answer.lead) for number, answer in list(enumerate(answers, 1))[::-1]}
    own = {place: signal for place, signal in enumerate(signals) if signal.variants[0] < len(log_odds)}
    weak = weak_signals(list(own.values()), log_odds, prior_log_odds, places)
    found: list[tuple[Any, ...]] = []
    for place, signal in chain(own.items(), enumerate(weak, len(signals))):
        number, lead = listed.get(place, (None, int(signal.variants[0])))
        kept = np.flatnonzero((signal.chances > 0) & (signal.variants < len(log_odds)))
        if not len(kept := kept[np.argsort(signal.variants[kept])]):
            continue
        variants, near = signal.variants[kept], _neighbours(signal, lead, places)
        ordered = Signal(variants, signal.chances[kept], max(signal.log_absent, _LEAST_LOG_ABSENT), lead)
        r2 = np.square(predictors.correlations(np.array([lead]), near)[0]).round(2) if number else None
        found.append(
            (
                *(trait, number, int(rows[lead]), *(window or (None, None))),
                *(
                    rows[variants],
                    ordered.log_factors(prior_log_odds),
                    np.sign(np.nan_to_num(effects[variants])),
                ),
                *(rows[near], scores[near].round(2), r2),
            )
        )
    found.sort(key=lambda row: row[2])
    return pa.table(
        [_column([row[n] for row in found], kind) for n, kind in enumerate(FACTORS.types)], schema=FACTORS
    )


def _column(cells: list, kind: pa.DataType) -> pa.Array:
    if not pa.types.is_list(kind) or not cells:
        return pa.array(cells, kind)
    parts = [np.empty(0) if cell is None else cell for cell in cells]
    values = np.concatenate(parts).astype(kind.value_type.to_pandas_dtype())
    starts = offsets(np.array(list(map(len, parts)))).astype(np.int32)
    return pa.ListArray.from_arrays(starts, values, mask=pa.array([cell is None for cell in cells]))


def put_factors(
    session: Session,
    variants: Variants,
    pieces: Iterable[pa.Table],
    rsids: pa.Array | None = None,
    left_out: Array | None = None,
) -> None:
    """`pieces` come from `factors_of`, and may be made as they are asked for. `left_out` were in no model."""
    is_analysed = np.ones(len(variants), bool)
    is_analysed[[] if left_out is None else left_out] = False
    rsids = first_rsids([variants.column("GIVEN")], len(variants)) if rsids is None else rsids
    session.store(
        "sites", [pa.table([*map(variants.column, SITES.names[:5]), rsids, is_analysed], schema=SITES)]
    )
    session.store("factors", chain([FACTORS.empty_table()], pieces))
