"""Blocks that share only the prior, in a form that can be stored. Their Gram matrices wait in a store."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from gwasel.core.arrays import Array, offsets
from gwasel.core.job import State
from gwasel.selection.model.likelihood import Independent


class Store(Protocol):
    """Of single-precision matrices."""

    def __contains__(self, key: int) -> bool: ...

    def put(self, key: int, matrix: Array, is_read_whole: bool = False) -> None: ...

    def reader(self, key: int) -> Callable[[int, int], Array]: ...


class Block(NamedTuple):
    """All but its Gram matrix."""

    scores: Array
    diagonal: Array
    unit: float
    variances: Array  # [term] -> of its effect in the background
    corrections: Array  # [scale, term], or no columns

    @staticmethod
    def of(number: int, rows: Array, response: Array, unit: float, variances: Array, store: Store) -> Block:
        store.put(number, gram := rows @ rows.T)
        scores = rows @ response.astype(np.float32)
        return Block(scores, gram.diagonal().copy(), unit, variances, np.empty((1, 0), np.float32))


def stored(blocks: Sequence[Block]) -> State:
    scores, diagonals, units, variances, corrections = zip(*blocks, strict=True)
    return {
        "bounds": offsets(np.array(list(map(len, scores)))),
        "scores": np.concatenate(scores),
        "diagonal": np.concatenate(diagonals),
        "units": np.array(units),
        "variances": np.concatenate(variances).astype(np.float32),
        "corrections": np.hstack(corrections),
    }


def is_stored(prepared: State, store: Store) -> bool:
    return "scores" in prepared and len(prepared["units"]) - 1 in store


def independent_of(prepared: State, store: Store) -> Independent:
    names = "bounds", "scores", "diagonal", "units", "variances", "corrections"
    grams = [store.reader(block) for block in range(len(prepared["units"]))]
    return Independent(grams=grams, **{name: prepared[name] for name in names})
