"""A scan from end to end: what to search for, and how the shortlist becomes the result."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from gwasel.core.arrays import Array, batches
from gwasel.core.job import Shelve, Workers
from gwasel.synergy import measures
from gwasel.synergy.exact.models import Logistic, Models
from gwasel.synergy.layout import Layout
from gwasel.synergy.ranking import as_score, merge, record_type, sorted_runs
from gwasel.synergy.search.job import MEASURE_DECIMALS, TEST_DECIMALS, Goal, Shortlist
from gwasel.synergy.search.screen import DEVIANCE, SCORE

_TESTED = ("stat", "df", "neg_log_p", "p_fwer")
_LEAST_REFITTED = 10_000
_TRIAL, _WAVE, _MARGIN = 400, 256, 4.0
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

    def screening(self, models: Models) -> tuple[int, Goal]:
        """What the search ranks by, and what it must keep."""
        keep, floor, is_rounded = self.top, self.floor, models.null.gaussian
        deeper = max(10 * self.top, _LEAST_REFITTED) if self.top and self.max_p is None else None
        if self.rank_by != "test" and self.max_p is None:
            ranking = measures.MEASURES.index(self.rank_by)
            keep = deeper if is_rounded else keep
        elif models.adjusted or is_rounded:
            ranking, floor = SCORE, floor - math.log(_SCREEN_SLACK)
            keep = deeper
        else:
            ranking, keep = DEVIANCE, keep if self.rank_by == "test" else None
        return ranking, Goal(keep, floor, self.permutations, self.seed)


def table_values(
    shape: Layout, tables: Array, names: tuple[str, ...], gaussian: bool = False
) -> dict[str, Array]:
    """Measures, or "r2", of [set, cell, channel] tables."""
    by_lane = np.ascontiguousarray(tables.transpose(1, 2, 0))
    most = tables[:, :, gaussian:].sum(axis=(1, 2)).max(initial=0)
    room = measures.measure_room(shape, int(most), len(tables), gaussian)
    (measures.set_gaussian_entropies if gaussian else measures.set_entropies)(by_lane, shape, room)
    values = {}
    for name in names:
        measures.measure(by_lane, (*measures.MEASURES, "r2").index(name), shape, room)
        values[name] = room.values.round(MEASURE_DECIMALS) + 0.0
    return values


def _measure(models: Models, sets: Array, name: str) -> Array:
    return table_values(models.shape, models.tables(models.moments(sets)), (name,), models.null.gaussian)[
        name
    ]


def mutual_information(models: Models, counts: Array, workers: Workers) -> Array:
    """Of each variant with the outcome, given its counts of A1 copies among all samples."""
    factors = replace(models.factors, exposure=None)
    samples = models.factors.genotypes.samples.copy()
    if models.null.gaussian:
        singles = partial(_measure, replace(models, factors=factors, order=1), name="synergy")
        pieces = list(batches(np.arange(len(counts))[:, None], models.batch_size))
        return np.concatenate(list(workers.map(singles, pieces, "Describing")))
    samples[samples] = models.null.outcome
    among_cases = replace(factors.genotypes, samples=samples).counts(workers)
    tables = factors.by_level(np.stack([among_cases, counts - among_cases], axis=2))
    values = (table_values(factors.shape(1), part, ("synergy",)) for part in batches(tables, 1 << 16))
    return np.concatenate([piece["synergy"] for piece in values])


def _root(scores: Array) -> Array:
    return np.sqrt(np.nan_to_num(scores).clip(0))


def _margin(rough: Array, exact: Array) -> float:
    """How far the root of a score may rise. On that scale the errors of weak and strong sets are alike.

    The spread is of the rises alone: a few scores fall a long way, and say nothing of those.
    """
    gaps = _root(exact) - _root(rough)
    middle = np.median(gaps)
    spread = np.sqrt(2 * np.mean((gaps - middle).clip(0) ** 2))
    return float(max(middle + _MARGIN * spread, 1.5 * gaps.max()))


def _refit_best(
    screened: Array, top: int, tested: Callable[[Array], Array], quick: Callable[[Array], Array] | None
) -> Iterator[Array]:
    """Test sets in the screen's order, while they have a chance of the `top` that `quick` confirms."""
    count = max(top, _TRIAL)
    yield (found := tested(screened[:count]))
    if len(screened) <= count:
        return
    trial = slice(count - _TRIAL, count)
    best = np.sort(found["score"])[-top:]
    margin = _margin(screened["score"][trial], found["score"][trial])
    closer = _margin(quick(screened[trial]), found["score"][trial]) if quick else 0.0
    for wave in batches(screened[count:], max(_WAVE, top // 4)):
        if not len(wave := wave[_root(wave["score"]) + margin >= _root(best[0])]):
            return
        yield (found := tested(wave[_root(quick(wave)) + closer >= _root(best[0])] if quick else wave))
        best = np.sort(np.append(best, found["score"]))[-top:]


def rank(
    shortlist: Shortlist, models: Models, request: Request, workers: Workers, shelve: Shelve
) -> list[Any]:
    """Test the shortlisted sets in full, and sort those that qualify into runs."""
    ranking, goal = request.screening(models)
    permuted_best = np.sort(shortlist.permuted_best)

    def test(screened: Array) -> Array:
        sets, test = screened["members"], models.test(screened["members"])
        records = np.empty(len(sets), record_type(models.order, *_TESTED))
        records["members"] = sets
        records["stat"] = test["stat"]
        records["df"] = test["df"]
        records["neg_log_p"] = test["score"]
        score = as_score(test["score"], TEST_DECIMALS)
        by_test = request.rank_by == "test"
        records["score"] = (
            score if by_test else as_score(_measure(models, sets, request.rank_by), MEASURE_DECIMALS)
        )
        # Permutations are only screened, so a set is credited with no more than its screening score.
        compared = np.minimum(screened["score"], score) if ranking < 0 else screened["score"]
        beaten_by = len(permuted_best) - np.searchsorted(permuted_best, compared)
        records["p_fwer"] = (1 + beaten_by) / (1 + len(permuted_best))
        return records[score >= request.floor]

    def in_pieces(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
        size = min(models.batch_size, 64)
        return lambda some: np.concatenate(
            list(workers.map(function, list(batches(some, size)) or [some], "Refitting"))
        )

    chunks = merge(shortlist.runs, goal.keep)
    if ranking != SCORE or not goal.keep or not request.top or not any(map(len, shortlist.runs)):
        return sorted_runs(map(in_pieces(test), chunks), shelve)
    quick = in_pieces(lambda some: models.forecast(some["members"])) if isinstance(models, Logistic) else None
    return sorted_runs(_refit_best(np.concatenate(list(chunks)), request.top, in_pieces(test), quick), shelve)


def describe(
    runs: list[Any], models: Models, request: Request, names: tuple[str, ...], workers: Workers
) -> Iterator[dict[str, Array]]:
    """Everything that is reported about the best sets, a batch at a time and in order."""

    def described(records: Array) -> dict[str, Array]:
        tables = models.tables(moments := models.moments(records["members"]))
        plain = models.plain_test(records["members"], tables)
        effects = models.product_effects(records["members"])
        return {
            **{name: records[name] for name in ("members", *_TESTED)},
            **table_values(models.shape, tables, (*names, "r2"), models.null.gaussian),
            "n": moments[:, :, 0].sum(axis=1).astype(np.int64),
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
