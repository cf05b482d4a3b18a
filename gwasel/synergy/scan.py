"""A scan from end to end: what to search for, and how the shortlist becomes the result."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri

from gwasel.core.arrays import Array, batches
from gwasel.core.job import Shelve, Workers
from gwasel.synergy import measures
from gwasel.synergy.layout import Layout, layout
from gwasel.synergy.planes import Factors
from gwasel.synergy.ranking import as_score, merge, record_type, sorted_runs
from gwasel.synergy.refit import Models
from gwasel.synergy.screen import DEVIANCE, SCORE
from gwasel.synergy.search import MEASURE_DECIMALS, TEST_DECIMALS, Goal, Shortlist
from gwasel.synergy.tiling import Tiling

_TESTED = ("stat", "df", "neg_log_p", "p_fwer")
_LEAST_REFITTED = 10_000
_SCREEN_SLACK = 100  # how much larger than --max-p a screening P may be


@dataclass(frozen=True)
class Request:
    """What the user wants reported."""

    rank_by: str
    top: int | None
    max_p: float | None
    permutations: int = 0
    seed: int = 0

    @property
    def floor(self) -> float:
        return -np.inf if self.max_p is None else -math.log(self.max_p)

    def screening(self, adjusted: bool) -> tuple[int, Goal]:
        """What the search ranks by, and what it must keep."""
        keep, floor = self.top, self.floor
        if self.rank_by != "test" and self.max_p is None:
            ranking = measures.MEASURES.index(self.rank_by)
        elif adjusted:
            ranking, floor = SCORE, floor - math.log(_SCREEN_SLACK)
            keep = max(10 * self.top, _LEAST_REFITTED) if self.top and self.max_p is None else None
        else:
            ranking, keep = DEVIANCE, keep if self.rank_by == "test" else None
        return ranking, Goal(keep, floor, self.permutations, self.seed)


def table_values(shape: Layout, tables: Array, names: tuple[str, ...]) -> dict[str, Array]:
    """Measures, or "r2", of [set, cell, outcome] tables."""
    by_lane = np.ascontiguousarray(tables.transpose(1, 2, 0))
    room = measures.measure_room(shape, int(tables.sum(axis=(1, 2)).max(initial=0)), len(tables))
    values = {}
    for name in names:
        if name == "r2":
            measures.largest_r2(by_lane, (0, 2), shape, room)
        else:
            measures.measure(by_lane, measures.MEASURES.index(name), shape, room)
        values[name] = room.values.round(MEASURE_DECIMALS) + 0.0
    return values


def mutual_information(factors: Factors, counts: Array, cases: Array, workers: Workers) -> Array:
    """Of each variant with the outcome, given its counts of A1 copies among all samples."""
    samples = factors.genotypes.samples.copy()
    samples[samples] = cases
    among_cases = replace(factors.genotypes, samples=samples).counts(workers)
    tables = factors.by_level(np.stack([among_cases, counts - among_cases], axis=2))
    pieces = (
        table_values(layout(1, factors.n_levels), part, ("synergy",)) for part in batches(tables, 1 << 16)
    )
    return np.concatenate([piece["synergy"] for piece in pieces])


def rank(
    shortlist: Shortlist, models: Models, request: Request, workers: Workers, shelve: Shelve
) -> list[Any]:
    """Test the shortlisted sets in full, and sort those that qualify into runs."""
    ranking, goal = request.screening(models.adjusted)
    permuted_best = np.sort(shortlist.permuted_best)

    def tested(screened: Array) -> Array:
        sets, test = screened["members"], models.test(screened["members"])
        records = np.empty(len(sets), record_type(models.order, *_TESTED))
        records["members"], records["stat"], records["df"] = sets, test["stat"], test["df"]
        records["neg_log_p"], score = test["score"], as_score(test["score"], TEST_DECIMALS)
        if request.rank_by == "test":
            records["score"] = score
        else:
            values = table_values(models.shape, models.tables(sets), (request.rank_by,))
            records["score"] = as_score(values[request.rank_by], MEASURE_DECIMALS)
        # Permutations are only screened, so a set is credited with no more than its screening score.
        compared = np.minimum(screened["score"], score) if ranking == SCORE else screened["score"]
        beaten_by = len(permuted_best) - np.searchsorted(permuted_best, compared)
        records["p_fwer"] = (1 + beaten_by) / (1 + len(permuted_best))
        return records[score >= request.floor]

    chunks = merge(shortlist.runs, goal.keep)
    pieces = (workers.map(tested, list(batches(c, models.batch_size)), "Refitting") for c in chunks)
    return sorted_runs(chain.from_iterable(pieces), shelve)


def describe(
    runs: list[Any], models: Models, request: Request, names: tuple[str, ...], workers: Workers
) -> Iterator[dict[str, Array]]:
    """Everything that is reported about the best sets, a batch at a time and in order."""

    def described(records: Array) -> dict[str, Array]:
        tables = models.tables(records["members"])
        plain = models.plain_test(tables)
        effects = models.product_effects(records["members"])
        return {
            **{name: records[name] for name in ("members", *_TESTED)},
            **table_values(models.shape, tables, (*names, "r2")),
            "n": tables.sum(axis=(1, 2)).astype(np.int64),
            "table_stat": plain["stat"],
            "table_neg_log_p": plain["score"],
            "beta": effects[:, 0],
            "se": effects[:, 1],
        }

    chunks = merge(runs, request.top)
    nothing = np.empty(0, record_type(models.order, *_TESTED))
    for chunk in chain([next(chunks, nothing)], chunks):
        pieces = list(
            workers.map(described, list(batches(chunk, models.batch_size)) or [chunk], "Describing")
        )
        yield {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


class Inflation(NamedTuple):
    factor: float  # the median statistic over that of χ² on the same degrees of freedom
    neg_log_p: Array  # of the sets drawn, ascending


def inflation(models: Models, tiling: Tiling, arrangement: Array, workers: Workers) -> Inflation:
    """How the test behaves on a random draw of sets, nearly all of which are null."""
    sets = arrangement[tiling.sample(2000 if models.adjusted or models.order > 2 else 5000)]
    pieces = workers.map(models.test, list(batches(sets, models.batch_size)), "Checking inflation")
    tests = np.concatenate(list(pieces))
    tests = tests[tests["df"] > 0]
    if not len(tests):
        return Inflation(math.nan, np.empty(0))
    ratios = chdtri(tests["df"], np.exp(-tests["score"])) / chdtri(tests["df"], 0.5)
    return Inflation(float(np.median(ratios)), np.sort(tests["score"]))
