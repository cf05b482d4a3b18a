"""Estimates of the time left, on a clock that the tests set."""

import numpy as np
import pytest

from gwasel.commands.pace import Pace
from gwasel.synergy.search.tiling import Tiling
from tests.helpers import cli


def errors(seconds):
    """Each estimate over the truth, for equal steps that take so long."""
    pace, ends = Pace(), np.cumsum([0, *seconds])
    found = [(pace.seconds_left(now, done, len(seconds)), now) for done, now in enumerate(ends)]
    return np.array([left / (ends[-1] - now) for left, now in found if left is not None])


@pytest.mark.parametrize(
    "seconds",
    [
        np.ones(600),
        np.random.default_rng(0).exponential(1, 2000) / 2,
        [30, *np.ones(600)],  # compiling
        1 + 20 * 0.8 ** np.arange(600),  # a threshold that rises
    ],
)
def test_estimates_come_and_are_right_to_a_factor_of_two(seconds):
    found = errors(seconds)
    assert len(found) > 0.6 * len(seconds) and found.min() > 0.5 and found.max() < 2


def test_there_is_none_while_the_pace_changes_or_work_has_stalled():
    assert not len(errors(1.5 ** np.arange(40))) and not len(errors(np.full(100, 0.05)))
    pace = Pace()
    assert [pace.seconds_left(now, now, 1000) for now in range(101)][-1] == pytest.approx(900)
    assert pace.seconds_left(200, 100, 1000) is None


@pytest.mark.parametrize(
    ("order", "count", "prefix_stop", "last_start"),
    [(1, 2500, 2500, 0), (2, 2500, 2500, 0), (2, 2500, 1400, 300), (3, 90, 90, 0), (4, 30, 30, 0)],
)
def test_a_scans_progress_counts_its_sets(order, count, prefix_stop, last_start):
    tiling, total = Tiling(order, count, 200_000, 1, prefix_stop, last_start), 0
    for unit in range(tiling.n_units):
        assert tiling.sets_before(unit) == total
        stripe, prefixes = tiling.unit(unit)
        start, stop = tiling.stripes[stripe]
        total += np.sum(stop - np.maximum(start, prefixes.max(axis=1, initial=-1) + 1))
    assert tiling.sets_before(tiling.n_units) == total and tiling.n_units > 2


def test_a_dry_run_gives_the_size_and_no_time(small):
    assert "Scanning 15 sets of 2, in about" in (
        shown := cli("synergy-scan", "--bfile", "small", "--dry-run")
    )
    assert "second" not in shown
