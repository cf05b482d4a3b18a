"""Decides whether the data call for a background, and fits it.

    linear predictor = Z b + X β + X̄ u,    u ~ N(0, ratio · σ²) for every standardised column of X̄

Its variance is estimated with the strong signals in the model. A binary outcome enters through the working
response and weights of a fit that holds the clearest of them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gwasel.core.arrays import Array, batches, unit_rows
from gwasel.core.job import State, Workers
from gwasel.null.cuts import LONGEST, cut, from_samples
from gwasel.null.duplicates import duplicates
from gwasel.null.genome import Genome
from gwasel.null.kinship import Kinship
from gwasel.null.model import NullFit, NullModel, Weighted
from gwasel.null.screen import Screen
from gwasel.null.signals import NO_SIGNALS, Signals, Space, select, threshold
from gwasel.null.similarity import similarity
from gwasel.null.spectra import Spectra, Spectrum, spectrum_of
from gwasel.null.variance import CONVINCING, Variances, estimate, without_background

BY_SAMPLES, BY_VARIANTS, IN_BLOCKS = "exact, by samples", "exact, by variants", "LD blocks"

FEWEST_VARIANTS = 100  # fewer say nothing of relatives, and can all be selected
_FEWEST_SURPRISES = 20  # where the signals explain all but so few outcomes, residuals are nothing like normal
_MOST_ROUNDS = 4
_PLAINLY_INFLATED = 1.5
_BLOCKS_FITTED = 48
_RELATED, _FAR_VARIANTS = 1.1, 256


class Limits(NamedTuple):
    exact: int = 20_000  # samples or variants, whichever are fewer
    block: int = LONGEST


def route_for(n_samples: int, n_columns: int, limits: Limits) -> str:
    if min(n_samples, n_columns) > limits.exact:
        return IN_BLOCKS
    # Eigenvectors cost about thirty times a Cholesky factor of the same size.
    return (
        BY_VARIANTS
        if n_columns < n_samples and (n_samples > limits.exact or 2 * n_columns < n_samples)
        else BY_SAMPLES
    )


def are_related(genome: Genome, weighted: Weighted) -> bool:
    """Relatives and structure correlate variants that lie far apart. Among others, n r² is 1 on average."""
    some = np.unique(np.linspace(0, len(genome) - 1, _FAR_VARIANTS).astype(int))
    rows = np.vstack([unit_rows(weighted.rows(genome.columns(piece))) for piece in batches(some, 16)])
    are_far = (genome.chromosomes[some, None] != genome.chromosomes[some]) | (
        abs(some[:, None] - some) > 2 * LONGEST
    )
    if not are_far.any():
        return True
    squares = np.square(rows @ rows.T)
    independent = len(some) ** 2 / squares[~are_far].sum()  # variants, which say how noisy that mean is
    return bool(squares[are_far].mean() * weighted.freedom > _RELATED + 6 / independent)


def blocks_are_cheaper(route: str, n_samples: int, n_columns: int) -> bool:
    """By far, and where it matters. The costs are roughly in nanoseconds."""
    n, m = float(n_samples), float(n_columns)
    exact = n * n * (m / 300 + n / 25) if route == BY_SAMPLES else m * m * (n / 120 + m / 8)
    return exact > max(5e9, 2 * m * (8 * n + 1e5))


def bytes_needed(route: str, n_samples: int, n_columns: int) -> int:
    """By an exact route."""
    return 12 * n_samples**2 if route == BY_SAMPLES else 13 * n_columns**2 + (1 << 29)


@dataclass(frozen=True)
class Background:
    """What was estimated. It is small, and is stored with a job."""

    residual: float  # σ²
    ratio: float
    share: float  # of the variance that the covariates and the strong signals leave
    held: Array  # the columns in the fit that gave the weights
    signals: Array
    cuts: Array  # of the genome into blocks
    repeats: Array  # samples that are left out as duplicates

    def arrays(self) -> State:
        return {field.name: np.asarray(getattr(self, field.name)) for field in fields(self)}

    @staticmethod
    def of(arrays: State) -> Background:
        values: list[Any] = [arrays[field.name] for field in fields(Background)]
        values = [value if value.ndim else float(value) for value in values]
        return Background(*values)


class Working:
    """A null model and a genome, as least squares about the fit of some signals."""

    def __init__(
        self, null: NullModel, genome: Genome, held: Array, repeats: Array = NO_SIGNALS.indices
    ) -> None:
        self.genome, self._null, self.held, self.repeats = genome, null, held, repeats
        self.fit: NullFit = null.given(genome.columns(held)).expected_fit()
        self.fit.weights[repeats] = self.fit.pulls[repeats] = 0
        self.weighted = self.given(held[:0])

    def given(self, covariates: Array) -> Weighted:
        """With some of the genome's columns as further covariates."""
        return Weighted(
            self._null.given(self.genome.columns(covariates)).fixed, self.fit.pulls, self.fit.weights
        )

    def block(self, cuts: Array, number: int, outside: Array) -> Spectrum:
        """Its chromosome's other signals and those `outside` are covariates, so none is found twice."""
        (start, stop), chromosomes = cuts[number : number + 2], self.genome.chromosomes
        beside = self.held[
            (chromosomes[self.held] == chromosomes[start]) & ((self.held < start) | (self.held >= stop))
        ]
        return spectrum_of(self.genome, self.given(np.union1d(beside, outside)), np.arange(start, stop))


class Fitted(NamedTuple):
    background: Background
    working: Working
    route: Kinship | Spectra  # which a likelihood can use again
    numbers: Array  # of the blocks whose spectra it holds


def screen_of(null: NullModel, genome: Genome, workers: Workers) -> Screen:
    return Screen(genome, Working(null, genome, NO_SIGNALS.indices).weighted, workers)


def _in_blocks(
    working: Working, screen: Screen, limits: Limits, workers: Workers
) -> tuple[Spectra, Array, Array]:
    """Some blocks, spread evenly, stand for all. Also returns the cuts, and those blocks' numbers."""
    genome, weighted = working.genome, working.weighted
    variance = weighted.response @ weighted.response / weighted.freedom

    def first_samples(indices: Array, count: int) -> Array:
        return np.vstack([genome.columns(piece)[:, :count].copy() for piece in batches(indices, 64)])

    squares = screen.strengths(screen.response) ** 2 / variance
    cuts = cut(genome.chromosomes, from_samples(first_samples), squares, limits.block, workers)
    cuts = cuts // genome.each * genome.each
    numbers = np.unique(np.linspace(0, len(cuts) - 2, _BLOCKS_FITTED).round().astype(int))
    blocks = list(workers.map(lambda n: working.block(cuts, n, cuts[:0]), list(numbers), "Finding LD"))
    # What lies outside a block is noise to it, with the variance of the whole response.
    pinned = 100.0 * sum(len(block.values) for block in blocks)
    return Spectra(blocks, (pinned, pinned * float(variance)), screen.trace / weighted.freedom), cuts, numbers


class _Candidate(NamedTuple):
    worth: float  # the log likelihood, less the price of its signals
    variances: Variances
    signals: list[Signals]


def _selected(spaces: Sequence[Space], signals: list[Signals], price: float) -> list[Signals]:
    """The spaces may be large, and must go before the next are made."""
    return [select(space, price, found.indices) for space, found in zip(spaces, signals, strict=True)]


def _refine(route: Kinship | Spectra, signals: list[Signals], price: float) -> tuple[_Candidate, float]:
    """Estimate the variances and pick the signals in turn. Also returns the best worth with no background."""
    plain = -np.inf
    for rounds_left in reversed(range(_MOST_ROUNDS)):
        spread = route.spread(signals)
        cost = price / 2 * sum(len(found.indices) for found in signals)
        variances = estimate(spread, route.mean_value)
        plain = max(plain, without_background(spread).log_likelihood - cost)
        if not rounds_left:
            break
        fresh = _selected(route.spaces(variances.ratio), signals, price * variances.residual)
        if all(np.array_equal(new.indices, old.indices) for new, old in zip(fresh, signals, strict=True)):
            break
        signals = fresh
    return _Candidate(variances.log_likelihood - cost, variances, signals), plain


def fit_background(
    null: NullModel,
    genome: Genome,
    name: str,
    insist: bool,
    limits: Limits,
    workers: Workers,
    reserve: Callable[[], None],
    screen: Screen | None = None,
    has_signals: bool = True,
) -> Fitted | None:
    """None if the data do not call for one, unless we `insist`; or if the signals leave nothing to explain.

    `reserve` hears of a route before its use. Without signals, it serves each variant's own test.
    """
    if len(genome) < FEWEST_VARIANTS and not insist:
        return None
    screen = screen or screen_of(null, genome, workers)
    if not insist and not screen.suggests_more(NO_SIGNALS):
        return None
    clear = screen.signals(screen.inflation) if has_signals else NO_SIGNALS
    if not insist and not screen.suggests_more(clear):
        return None
    clear = screen.signals(screen.inflation, clear) if has_signals else clear
    starts = (
        [clear, screen.signals(1.0, clear)]
        if has_signals and screen.inflation > _PLAINLY_INFLATED
        else [clear]
    )
    working = Working(null, genome, clear.indices)
    cuts = np.array([0, len(genome)])
    numbers = np.zeros(1, int)
    weighted, price = working.weighted, threshold(len(genome)) if has_signals else 1e30
    squares = weighted.response**2
    if (
        len(clear.indices)
        and not null.gaussian
        and squares.sum() ** 2 < _FEWEST_SURPRISES * (squares @ squares)
    ):
        return None
    reserve()
    route: Kinship | Spectra
    if name == BY_SAMPLES:
        matrix = similarity(genome, workers)
        repeats = duplicates(genome.columns, np.arange(len(genome)))
        # Duplicates share their noise as well as their genes, which no background can express.
        weighted = (
            working := Working(null, genome, clear.indices, repeats) if len(repeats) else working
        ).weighted
        route = Kinship(genome, matrix, weighted, workers, screen.errors)
    elif name == BY_VARIANTS:
        whole = working.block(cuts, 0, cuts[:0])
        idle = (
            weighted.freedom - len(whole.values),
            weighted.response @ weighted.response - whole.response @ whole.response,
        )
        route = Spectra([whole], idle if min(idle) > 0 else (0, 0), whole.values.sum() / weighted.freedom)
    else:
        route, cuts, numbers = _in_blocks(working, screen, limits, workers)

    def by_block(indices: Array) -> list[Signals]:
        """Their effects are fitted afresh, under the new weights."""
        rows = weighted.rows(genome.columns(indices)).astype(np.float64)
        effects = np.linalg.lstsq(rows.T, weighted.response, rcond=None)[0]
        places = np.searchsorted(indices, cuts)
        found = [
            Signals(indices[a:b] - start, effects[a:b])
            for start, (a, b) in zip(cuts, pairwise(places), strict=False)
        ]
        return [found[number] for number in numbers]

    candidates, plains = zip(
        *(_refine(route, by_block(start.indices), price) for start in starts), strict=True
    )
    worth, (residual, ratio, _), signals = max(candidates, key=lambda candidate: candidate.worth)
    if not insist and not len(working.repeats) and worth < max(plains) + CONVINCING:
        return None
    indices = clear.indices if name == IN_BLOCKS else signals[0].indices
    explained = ratio * route.mean_value
    share = min(explained, 1.0) if name == IN_BLOCKS else explained / (1 + explained)
    if not null.gaussian:  # a binary outcome has all the variance that its risks give it
        residual = max(residual, 1 - share)
    return Fitted(
        Background(residual, ratio, share, clear.indices, indices, cuts, working.repeats),
        working,
        route,
        numbers,
    )
