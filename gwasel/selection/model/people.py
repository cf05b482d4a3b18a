"""The likelihood of people's outcomes, whose blocks share one residual."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from threading import Lock, local
from typing import Any

import numpy as np

from gwasel.core.arrays import Array, Reader, batches
from gwasel.core.job import Workers
from gwasel.core.packed import Decoded, Packed, Probes, Stretch
from gwasel.null.kinship import Whitening
from gwasel.null.model import Weighted
from gwasel.selection.model.likelihood import Likelihood
from gwasel.selection.model.regression import Glm
from gwasel.selection.model.terms import Terms

TILE = 16
"""Rows are always made in the same groups, so their last digits do not depend on what was asked first."""

_WHOLE_GRAM = 2e10  # multiplications, up to which a block's Gram matrix is made at once
_EXACT_DIAGONAL = 3e11  # samples² times terms, up to which every term's information is exact among relatives
_NOTABLE = 8.0  # beyond that, the χ² from which it is
_CALLS_HELD = 1 << 27  # by each thread, packed
_JOINED_BYTES = 640 << 20
_DEAR_ROW = 4000  # samples
_LONGEST_TILED = 4096  # terms
GRAMS_HELD = ROWS_HELD = 3 << 23  # values


class Space(ABC):
    """An outcome as least squares: -|response - β @ rows|² / 2, with the covariates integrated out."""

    response: Array
    unit = 1.0  # an effect of 1 here, in the outcome's units
    variances: Array | None = None  # [term] -> of its effect in a polygenic background
    row_cost = 0.0  # multiplications for each value of a row

    @abstractmethod
    def rows(self, terms: Array) -> Array: ...

    @abstractmethod
    def stretch(self, terms: Array) -> Stretch:
        """Its products with `probing(vectors)` are those of the terms' rows with the vectors."""

    @abstractmethod
    def probing(self, vectors: Array) -> Probes: ...

    @abstractmethod
    def diagonal(self, terms: Array, stretch: Stretch, scores: Array, known: Array | None) -> Array:
        """The rows' squares. Those that are `known` are made again only where these scores need better."""

    def combined(self, terms: Array, effects: Any) -> Array:
        """[draw, sample] -> the sum of the terms' rows, for effects as [draw, term], which may be sparse."""
        return _combined(self.rows, terms, effects, len(self.response))

    def residual(self, terms: Array, effects: Array) -> Array:
        return self.response - self.combined(terms, effects[None])[0]


def _combined(read: Reader, terms: Array, effects: Any, n: int) -> Array:
    total = np.zeros((effects.shape[0], n), np.float32)
    for piece in batches(np.arange(len(terms)), max((1 << 22) // n, TILE)):
        total += effects[:, piece].astype(np.float32) @ read(terms[piece])
    return total


class Unrelated(Space):
    def __init__(self, terms: Terms, weighted: Weighted) -> None:
        self.terms, self.weighted, self.response = terms, weighted, weighted.response

    def _rows_of(self, columns: Array) -> Array:
        return self.weighted.rows(columns)

    def rows(self, terms: Array) -> Array:
        return self._rows_of(self.terms.columns(terms))

    def combined(self, terms: Array, effects: Any) -> Array:
        return self._rows_of(_combined(self.terms.columns, terms, effects, len(self.response)))

    def stretch(self, terms: Array) -> Stretch:
        return self.terms.stretch(terms)

    def probing(self, vectors: Array) -> Probes:
        return Probes(self.weighted.probing(vectors).T)

    def diagonal(self, terms: Array, stretch: Stretch, scores: Array, known: Array | None) -> Array:
        return self.weighted.information(stretch) if known is None else known


class Related(Unrelated):
    """Under a background by samples. Only the columns in use are rotated; probes are rotated back."""

    def __init__(
        self, terms: Terms, whitening: Whitening, residual: float, gaussian: bool, variances: Array
    ) -> None:
        super().__init__(terms, whitening.weighted)
        self._whitening, self.response = whitening, whitening.response / residual**0.5
        # A quantitative outcome's effects are in residual SDs, and a binary one's in log odds.
        self.unit, self.row_cost = residual**0.5 if gaussian else 1.0, len(self.response)
        self._scale = np.float32(self.unit / residual**0.5)
        self.variances = variances / self._scale**2

    def _rows_of(self, columns: Array) -> Array:
        return self._whitening.rows_of(columns * self._scale)

    def probing(self, vectors: Array) -> Probes:
        return Probes(self._whitening.probing(vectors).T * self._scale)

    @cached_property
    def _share(self) -> float:
        """Of a weighted row's square that its rotation keeps (GRAMMAR-Gamma); 0 if none is approximated."""
        if len(self.response) ** 2 * len(self.terms) <= _EXACT_DIAGONAL:
            return 0.0
        some = np.linspace(0, len(self.terms) - 1, 256).astype(int)
        plain = np.square(self.weighted.rows(self.terms.columns(some))).sum(axis=1)
        return float(np.median(np.square(self.rows(some)).sum(axis=1) / (plain + 1e-30)))

    def diagonal(self, terms: Array, stretch: Stretch, scores: Array, known: Array | None) -> Array:
        if known is not None and not self._share:
            return known
        squares = self._share * self.weighted.information(stretch) if self._share else np.zeros(len(terms))
        notable = scores**2 >= _NOTABLE * squares
        if known is not None:
            squares, notable = known.copy(), notable & (squares == known)
        squares[notable] = np.square(self.rows(terms[notable])).sum(axis=1)
        return squares


class Rotated(Space):
    """Under a background by variants: every row is held, in the basis of the LD's eigenvectors."""

    def __init__(self, rows: Array, response: Array, unit: float, variances: Array) -> None:
        self._rows, self.response, self.unit, self.variances = rows, response, unit, variances

    def rows(self, terms: Array) -> Array:
        return self._rows[terms]

    def stretch(self, terms: Array) -> Stretch:
        return Decoded(self.rows, terms, len(self.response))

    def probing(self, vectors: Array) -> Probes:
        return Probes(vectors)

    def diagonal(self, terms: Array, stretch: Stretch, scores: Array, known: Array | None) -> Array:
        return stretch.squares(Probes(np.ones((1, len(self.response)))))[:, 0]


@dataclass(kw_only=True)
class People(Likelihood):
    """Of several blocks, `scores` are given the strong signals of the others. They only propose moves."""

    space: Space
    is_quiet: Array  # [block] -> it seldom has a member, so chains propose them without its LD
    pieces: Array  # [block] -> into which a sweep is cut, each to be corrected
    held: Array  # the strong signals
    glm: Glm | None  # even where the quadratic will do
    is_brief: bool = False  # it serves one short chain, which needs few rows
    _grams: dict[int, Array] = field(default_factory=dict)
    _rows: dict[int, Array] = field(default_factory=dict)
    _making: Lock = field(default_factory=Lock)
    _latest: local = field(default_factory=local)

    @cached_property
    def _room_for_stretches(self) -> int:
        return _CALLS_HELD // (int(np.diff(self.bounds).max()) * len(self.space.response))

    def stretch(self, block: int) -> Stretch:
        """Each thread keeps its latest, and more while small ones are asked for Gram rows."""
        kept: dict[int, Stretch] = vars(self._latest).setdefault("stretches", {})
        if (found := kept.pop(block, None)) is None:
            found = self.space.stretch(np.arange(*self.bounds[block : block + 2]))
        recurs = isinstance(found, Packed) and self._is_busy(block) and block not in self._held_whole
        while len(kept) >= max(self._room_for_stretches * recurs, 1):
            del kept[next(iter(kept))]
        return kept.setdefault(block, found)

    def _tile(self, block: int, term: int, size: int) -> Array:
        first = self.bounds[block] + term // size * size
        return np.arange(first, min(first + size, self.bounds[block + 1]))

    def _is_busy(self, block: int) -> bool:
        return not (self.is_quiet[block] or self.is_brief)

    def _is_small(self, block: int) -> bool:
        count, n = self.bounds[block + 1] - self.bounds[block], len(self.space.response)
        cost = n * count * (count + self.space.row_cost)
        is_cheap = cost < _WHOLE_GRAM or (self.space.row_cost > 0 and count <= _LONGEST_TILED // 2)
        return self._is_busy(block) and is_cheap and n * count < 1 << 24

    @cached_property
    def _with_rows(self) -> set[int]:
        """The blocks whose rows are made at once, and kept for all threads. One block alone needs none."""
        n, cost, counts = len(self.space.response), self.space.row_cost, np.diff(self.bounds)
        room, busy = max(ROWS_HELD // n, cost), np.flatnonzero(~self.is_quiet * (not self.is_brief))
        if self.n_blocks == 1 or (self.bounds[-1] > room and not cost):
            return set()
        if self.bounds[-1] <= room and cost:
            return set(range(self.n_blocks))
        return set(busy[counts[busy].cumsum() <= room].tolist())

    @cached_property
    def is_loose(self) -> Array:
        """[block] -> its members stay out of the shared residual, and its quadratic goes uncorrected.

        Among thousands of relatives each row costs a pass over a Cholesky factor, and the chance members of
        quiet blocks move other blocks' z-scores by about 0.1 at most.
        """
        has_rows = np.isin(np.arange(self.n_blocks), list(self._with_rows))
        return self.is_quiet & ~has_rows & (self.space.row_cost >= _DEAR_ROW)

    def _all_rows(self, block: int) -> Array:
        if (rows := self._rows.get(block)) is None:
            rows = self.space.rows(np.arange(*self.bounds[block : block + 2]))
        return self._rows.setdefault(block, rows) if block in self._with_rows else rows

    def rows(self, block: int, term: int) -> tuple[int, Array]:
        """As `gram_rows`, of the space's rows."""
        if block in self._with_rows:
            return 0, self._all_rows(block)
        terms = self._tile(block, term, TILE if 0 < self.space.row_cost < _DEAR_ROW else 1)
        return terms[0] - self.bounds[block], self.space.rows(terms)

    def gram_rows(self, block: int, term: int) -> tuple[int, Array]:
        start, stop = self.bounds[block : block + 2]
        if block in self._held_whole:
            with self._making:
                if block not in self._grams:
                    rows = self._all_rows(block)
                    self._grams[block] = rows @ rows.T
            return 0, self._grams[block]
        is_decoded = not isinstance(stretch := self.stretch(block), Packed)
        is_tiled = self.space.row_cost or (is_decoded and stop - start <= _LONGEST_TILED)
        is_tiled = is_tiled and not self.is_loose[block]
        rows = self.space.rows(terms := self._tile(block, term, TILE if is_tiled else 1))
        return terms[0] - start, stretch.products(self.space.probing(rows)).T

    @property
    def joined_bytes(self) -> int:
        """To make the Gram matrix of one long block with exact fits, if that pays; else 0.

        Its chains would ask for most rows, one at a time and again and again.
        """
        count, n = int(self.bounds[-1]), len(self.space.response)
        needed = 4 * count * (count + 2 * n)
        is_joined = self.exact and self.n_blocks == 1 and self._is_busy(0) and count > _LONGEST_TILED
        return needed if is_joined and needed <= _JOINED_BYTES else 0

    @cached_property
    def _held_whole(self) -> set[int]:
        """The blocks whose Gram matrices are made at once, and kept for all threads."""
        if self.joined_bytes:
            return {0}
        blocks = np.array(list(filter(self._is_small, range(self.n_blocks))), int)
        return set(blocks[np.cumsum(np.diff(self.bounds)[blocks] ** 2) <= GRAMS_HELD].tolist())

    def among(self, block: int, terms: Array) -> Array:
        rows = self.space.rows(terms)
        return rows @ rows.T

    def background_effects(self, effects: Array, workers: Workers) -> Array:
        if self.space.variances is None:
            return np.zeros(len(effects))
        sizes = (effects / self.space.unit) ** 2 * self.diagonal
        largest = np.sort(np.argsort(-sizes, kind="stable")[: min(np.sum(sizes > 1e-4), 1024)])
        probes = self.space.probing(self.space.residual(largest, effects[largest] / self.space.unit)[None])

        def of(block: int) -> Array:
            return self.stretch(block).products(probes)[:, 0]

        scores = np.concatenate(list(workers.map(of, range(self.n_blocks), "Weighing the background")))
        return self.space.variances * scores * self.space.unit
