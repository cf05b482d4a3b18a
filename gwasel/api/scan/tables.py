"""A scan's sets as the tables that users read."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from gwasel.api.scan.findings import Findings
from gwasel.core.arrays import Array
from gwasel.core.errors import counted
from gwasel.io.cohort import Cohort
from gwasel.io.sites.regions import Regions
from gwasel.io.sites.variants import CHROMOSOME_SPAN
from gwasel.io.stored.tsv import result_table
from gwasel.io.tables.cells import joined, texts
from gwasel.report.summary import as_text, leading_sets, leading_tables
from gwasel.synergy.exact.models import Models

_COLUMN_OF = {"synergy": "SYNERGY", "adjusted-synergy": "ADJ_SYNERGY"}
_LEADS = 12  # clumps whose best set is shown, and has its cells written


class Tabulator:
    """Sees the sets once, best first, and keeps what the other tables need."""

    def __init__(
        self,
        cohort: Cohort,
        models: Models,
        findings: Findings,
        regions: Regions,
        n_tests: int,
        measures: tuple[str, ...],
        permuted: bool,
        unit: float,
    ) -> None:
        self._cohort, self._models, self._regions = cohort, models, regions
        self._n_tests, self._measures, self._permuted = n_tests, measures, permuted
        p = len(cohort.variants)
        self.reported = self.significant = 0
        self.findings = findings
        self._unit = unit  # of the model's outcome
        self._hits = np.zeros(p, np.int64)
        self._best = np.full(p, -np.inf)
        self._partners = np.full((p, models.order - 1), -1)

    def _ids(self, sets: Array) -> pa.Array:
        """The members' IDs joined by commas; null for a row of -1."""
        ids = self._cohort.variants.column("ID")
        columns = [ids.take(pa.array(members, mask=members < 0)) for members in sets.T]
        return joined(*columns, separator=",") if columns else pa.nulls(len(sets), ids.type)

    def _tally(self, sets: Array, neg_log_p: Array) -> None:
        """Count each variant's sets, and keep the score and the other members of its best one."""
        order = self._models.order
        variants = sets.ravel()
        scores = np.nan_to_num(neg_log_p, nan=-1.0).repeat(order)
        self._hits += np.bincount(variants, minlength=len(self._hits))
        by_score = np.argsort(-scores, kind="stable")
        _, firsts = np.unique(variants[by_score], return_index=True)
        best = by_score[firsts]
        best = best[scores[best] > self._best[variants[best]]]
        self._best[variants[best]] = scores[best]
        others = np.arange(order) != (best % order)[:, None]
        self._partners[variants[best]] = sets[best // order][others].reshape(len(best), order - 1)

    def _distance(self, sets: Array) -> pa.Array:
        """Between the nearest two members on one chromosome."""
        variants = self._cohort.variants
        gaps = np.diff(np.sort(variants.places[sets], axis=1), axis=1).min(axis=1, initial=CHROMOSOME_SPAN)
        return pa.array(gaps, mask=(gaps > CHROMOSOME_SPAN // 2) | bool(variants.table["POS"].null_count))

    def _members(self, sets: Array) -> dict[str, pa.Array]:
        return {
            f"{name}{number}": self._cohort.variants.column(name).take(members)
            for number, members in enumerate(sets.T, 1)
            for name in ("CHROM", "POS", "ID")
        }

    def _optional_columns(self, sets: Array, found: dict[str, Array]) -> dict[str, Any]:
        factors = self._models.factors
        columns = {name.upper(): found[name] for name in self._measures if name not in _COLUMN_OF}
        if self._permuted:
            columns["P_FWER"] = found["p_fwer"]
        if factors.coding != "genotype":
            minor = [self._cohort.variants.alleles(members, factors.a1_is_major) for members in sets.T]
            columns["EFFECT_ALLELE"] = joined(*minor, separator=",")
        if self._regions.names:
            for number, members in enumerate(sets.T, 1):
                columns[f"GENE{number}"] = self._regions.labels(members)
        return columns

    def interactions(self, found: dict[str, Array]) -> pa.Table:
        sets = found["members"].astype(np.int64)
        score = found["neg_log_p"]
        clumps = np.zeros(len(sets), np.int64) if self.reported else self.findings.clumps(sets)
        corrected = np.exp(np.minimum(math.log(max(self._n_tests, 1)) - score, 0))
        columns = {
            **self._members(sets),
            "N": found["n"],
            **{column: found[name] for name, column in _COLUMN_OF.items()},
            "STAT": found["stat"],
            "DF": found["df"].astype(np.int64),
            "P": np.exp(-score),
            "NEG_LOG10_P": score / math.log(10),
            "P_BONFERRONI": corrected,
            "TABLE_STAT": found["table_stat"],
            "TABLE_P": np.exp(-found["table_neg_log_p"]),
            "R2": found["r2"] * (1 if sets.shape[1] > 1 else np.nan),
            "DISTANCE": self._distance(sets),
            "BETA": found["beta"] * self._unit,
            "SE": found["se"] * self._unit,
            "CLUMP": pa.array(clumps, mask=clumps == 0),
            **self.findings.columns(sets, score, clumps),
            **self._optional_columns(sets, found),
        }
        table = result_table(columns)
        if not self.reported:
            leads = leading_sets(table)[1][:_LEADS]
            self._shown = leading_tables({"interactions": table}, 10)
            self._leads, self._lead_sets = table.take(leads), sets[leads]
        self._tally(sets, score)
        self.reported += len(sets)
        self.significant += int((corrected < 0.05).sum())
        return table

    def variants(self, information: Array) -> pa.Table:
        frequency = self._cohort.data.frequency
        columns = {
            **{name: self._cohort.variants.column(name) for name in ("CHROM", "POS", "ID")},
            "MAF": np.minimum(frequency, 1 - frequency),
            "MUTUAL_INFO": information,
            "HIT_CT": self._hits,
            "BEST_PARTNER": self._ids(self._partners),
            "BEST_P": np.where(self._best >= 0, np.exp(-self._best.clip(0)), np.nan),
        }
        return result_table(columns)

    def _genotypes(self, sets: Array) -> pa.Array:
        """Each cell's alleles, after its arm if there is an exposure. Null for a level that nothing has."""
        cohort, factors, names = self._cohort, self._models.factors, []
        minors, majors = (
            cohort.variants.alleles(sets.ravel(), side).to_pylist()
            for side in (factors.a1_is_major, ~factors.a1_is_major)
        )
        for minor, major in zip(minors, majors, strict=True):
            a, b = major or "A", minor or "a"
            same, mixed, other = (("/" * (len(a + b) > 2)).join(pair) for pair in ((a, a), (a, b), (b, b)))
            by_coding = {
                "dominant": [same, f"{mixed} or {other}"],
                "recessive": [f"{same} or {mixed}", other],
            }
            names.append(by_coding.get(factors.coding, [same, mixed, other]))
        cells = []
        for start in range(0, len(names), self._models.order):
            axes = ([cohort.exposure.labels] if cohort.exposure else []) + names[
                start : start + self._models.order
            ]
            for levels in self._models.shape.levels:
                parts = [axis[level] for axis, level in zip(axes, levels, strict=True) if level < len(axis)]
                cells.append(",".join(parts) if len(parts) == len(axes) else None)
        return texts(cells)

    def cells(self) -> pa.Table:
        """The genotype table of each leading clump's best set."""
        sets, levels = self._lead_sets, self._models.shape.levels
        sizes, sums, squares = self._models.moments(sets).reshape(-1, 3).T
        rows = np.arange(len(sets)).repeat(len(levels))
        columns = {
            "CLUMP": self._leads["CLUMP"].take(rows),
            "VARIANTS": self._ids(sets[rows]),
            "LEVELS": texts([",".join(map(str, cell)) for cell in levels] * len(sets)),
        }
        if self._models.null.gaussian:
            with np.errstate(divide="ignore", invalid="ignore"):
                sd = np.sqrt((squares - sums**2 / sizes).clip(0) / np.where(sizes > 1, sizes - 1, np.nan))
                mean = self._cohort.outcome.mean() + sums / sizes * self._unit
            columns |= {"N": sizes.astype(np.int64), "MEAN": mean, "SD": sd * self._unit}
        else:
            columns |= {"CASES": sums.astype(np.int64), "CONTROLS": (sizes - sums).astype(np.int64)}
        return result_table(columns | {"GENOTYPES": self._genotypes(sets)})

    def summary(self) -> str:
        totals = (
            f"Tested {counted(self._n_tests, 'set')} and reported {self.reported:,};"
            f" {self.significant:,} of those pass Bonferroni's 0.05."
            f" Independent interactions: {self.findings.independent:,}."
        )
        if caveats := [f"{name} {count:,}" for name, count in self.findings.caveats.items() if count]:
            totals += f" Clumps set apart: {', '.join(caveats)}."
        if not self.reported:
            return totals
        return "".join(as_text(title, table[:10]) for title, table in self._shown.items()) + "\n" + totals
