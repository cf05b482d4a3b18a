"""Pairs of signals as the tables that users read."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from gwasel.colocalisation.hypotheses import CONVINCING, Priors, p12_needed, posteriors
from gwasel.colocalisation.signals import Side
from gwasel.core.arrays import Array
from gwasel.io.signals.joining import Joined
from gwasel.io.signals.source import Source, is_placed
from gwasel.io.sites.sites import first_rsids
from gwasel.io.stored.tsv import result_table
from gwasel.io.tables.cells import texts

_DIRECTIONS = texts(["opposite", None, "same"])
_OF_PARTNER = (
    "TRAIT2",
    "SIGNAL2",
    "LEAD2",
    "OVERLAP",
    "H3",
    "H4",
    "SHARED_LEAD",
    "DIRECTION",
    "P12_NEEDED",
    "SHARED_RSID",
)
_LIKELY = 0.5  # the H4 from which a signal that is too weak to be listed alone gets a line
_PAIRS_SHOWN = 8
_FLANK = 250_000


def _rows(rows: Array) -> pa.Array:
    """For `take`, which gives null for -1."""
    return pa.array(rows, mask=rows < 0)


def _signals(source: Source, suffix: str) -> pa.Table:
    signals = source.signals
    columns = {
        "TRAIT": texts([signal.trait for signal in signals]),
        "SIGNAL": pa.array([signal.number for signal in signals], pa.int64()),
        "LEAD": source.variants.column("ID").take(np.array([signal.lead for signal in signals], np.int64)),
    }
    return pa.table({name + suffix: column for name, column in columns.items()})


def _columns(table: pa.Table) -> dict[str, pa.ChunkedArray]:
    return dict(zip(table.column_names, table.columns, strict=True))


@dataclass(frozen=True)
class Comparison:
    first: Source
    second: Source
    joined: Joined
    found: Array  # of PAIR
    priors: Priors

    @cached_property
    def _chances(self) -> Array:
        return posteriors(self.found, self.priors)

    def _rsids(self, variants: Array) -> pa.Array:
        """Of common variants, from whichever input has one; null for -1."""
        columns = [
            source.variants.column("GIVEN").take(_rows(np.append(sites, -1)[variants]))
            for source, sites in zip((self.first, self.second), self.joined.sites, strict=True)
        ]
        return first_rsids(columns, len(variants))

    @cached_property
    def _best(self) -> Array:
        """[signal of the first input] -> its pair with the highest H4, or else H3 or overlap; or -1."""
        distinct, shared = np.nan_to_num(self._chances[:, 3:], nan=-1).T
        order = np.lexsort((-self.found["overlap"], -distinct, -shared))
        signals, firsts = np.unique(self.found["first"][order], return_index=True)
        best = np.full(len(self.first.signals), -1)
        best[signals] = order[firsts]
        return best

    @cached_property
    def pairs(self) -> pa.Table:
        found, has_verdict = self.found, ~np.isnan(self._chances[:, 4])
        leads = np.where(has_verdict, found["lead"], -1)
        return result_table(
            {
                **_columns(_signals(self.first, "1").take(found["first"].copy())),
                **_columns(_signals(self.second, "2").take(found["second"].copy())),
                "VARIANT_CT": found["count"].copy(),
                "OVERLAP": found["overlap"],
                **{f"H{number}": chances for number, chances in enumerate(self._chances.T)},
                "SHARED_LEAD": self.first.variants.column("ID").take(
                    _rows(np.append(self.joined.sites[0], -1)[leads])
                ),
                "SHARED_PIP": np.where(has_verdict, found["lead_chance"], np.nan),
                "DIRECTION": _DIRECTIONS.take(found["direction"] * has_verdict + 1),
                "P12_NEEDED": p12_needed(found, self.priors),
                "SHARED_RSID": self._rsids(leads),
            }
        )

    @cached_property
    def summary(self) -> pa.Table:
        signals, owners, best = self.first.signals, self.found["first"], self._best
        distinct, shared = np.vstack([self._chances, np.full(5, np.nan)])[best, 3:].T
        verdicts = np.select(
            [best < 0, np.isnan(shared), shared >= CONVINCING, distinct >= CONVINCING],
            ["no partner", "low overlap", "shared", "distinct"],
            "unclear",
        )
        leads = np.array([signal.lead for signal in signals], np.int64)
        table = result_table(
            {
                **_columns(_signals(self.first, "1")),
                **{name: self.first.variants.column(name).take(leads) for name in ("CHROM", "POS")},
                "VERDICT": texts(verdicts.tolist()),
                "PAIR_CT": np.bincount(owners, minlength=len(signals)),
                "SHARED_CT": np.bincount(owners[self._chances[:, 4] >= CONVINCING], minlength=len(signals)),
                **_columns(self.pairs.select(_OF_PARTNER).take(_rows(best))),
            }
        )
        return table.filter(
            np.array([signal.number is not None for signal in signals], bool) | (shared >= _LIKELY)
        )

    def _tracks(self, source: Source, side: Side, signal: int) -> dict[str, tuple[Array, Array]]:
        """A signal's values, each with their common variants."""
        records = source.signals[signal].records[:]
        tracks = {"LOG10_BF": (records["site"], records["log_factor"] / np.log(10))}
        if source.surroundings:
            sites, scores, r2 = source.surroundings(signal)
            tracks |= {"NEG_LOG10_P": (sites, scores)} | ({} if r2 is None else {"R2": (sites, r2)})
        return {
            name: (side.common[sites][side.common[sites] >= 0], values[side.common[sites] >= 0])
            for name, (sites, values) in tracks.items()
        }

    def around(self, pair: int) -> pa.Table:
        sides = (self.first, self.joined.first, "first"), (self.second, self.joined.second, "second")
        tracks = [
            self._tracks(source, side, self.found[name][pair]) for source, side, name in sides if pair >= 0
        ]
        places, variants = self.joined.places, np.empty(0, np.int64)
        if tracks:
            peaks = places[[own["LOG10_BF"][0][own["LOG10_BF"][1].argmax()] for own in tracks]]
            variants = np.unique(np.concatenate([some for own in tracks for some, _ in own.values()]))
            variants = variants[
                (places[variants] >= peaks.min() - _FLANK) & (places[variants] <= peaks.max() + _FLANK)
            ]
        guide = int(not is_placed(self.first.variants))
        placed = (self.first, self.second)[guide].variants
        columns = {
            "PAIR": np.full(len(variants), pair + 1),
            **{
                name: placed.column(name).take(self.joined.sites[guide, variants])
                for name in ("CHROM", "POS")
            },
            "ID": self.first.variants.column("ID").take(self.joined.sites[0, variants]),
        }
        for name in ("NEG_LOG10_P", "LOG10_BF", "R2"):
            for number in (1, 2):
                columns[f"{name}_{number}"] = column = np.full(len(variants), np.nan)
                if tracks and name in tracks[number - 1]:
                    some, values = tracks[number - 1][name]
                    kept = np.isin(some, variants)
                    column[np.searchsorted(variants, some[kept])] = values[kept].astype(float).round(2)
        return result_table(columns | {"RSID": self._rsids(variants)})

    def surroundings(self) -> pa.Table:
        """For plots: the common variants around the likeliest of the signals' best pairs."""
        best = self._best[self._best >= 0]
        is_listed = np.array(
            [self.first.signals[n].number is not None for n in self.found["first"][best]], bool
        )
        best = best[is_listed | (self._chances[best, 4] >= _LIKELY)]
        shown = best[np.argsort(-np.nan_to_num(self._chances[best, 4], nan=-1), kind="stable")[:_PAIRS_SHOWN]]
        return pa.concat_tables([self.around(pair) for pair in (-1, *shown.tolist())])
