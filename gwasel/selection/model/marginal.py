"""Each term alone."""

from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array, batches
from gwasel.core.job import Workers
from gwasel.selection.model.likelihood import Expansion, Sweep
from gwasel.selection.model.study import Block
from gwasel.selection.model.terms import empty_model

_VALUES_AT_A_TIME = 3 << 20


class Marginal(NamedTuple):
    """By term, under the expansion about the empty model."""

    scores: Array
    information: Array
    unit: float

    @property
    def errors(self) -> Array:
        """Of the effects; infinite where the covariates leave nothing to test."""
        return self.unit / np.sqrt(
            np.where(self.information > 1e-6 * np.median(self.information), self.information, 1e-300)
        )

    @property
    def z(self) -> Array:
        return self.scores * self.errors / self.unit * (self.errors < 1e100)


def pieces_of(blocks: list[Block]) -> list[tuple[int, Array]]:
    """Blocks' numbers, with terms to stream at a time. Of several blocks, each is one piece."""
    pieces = []
    for index, block in enumerate(blocks):
        terms = np.arange(block.span.start, block.span.stop)
        size = int(np.clip(_VALUES_AT_A_TIME // block.likelihood.n_rows, 128, 1024))
        pieces += [(index, batch) for batch in batches(terms, size if len(blocks) == 1 else len(terms))]
    return pieces


def marginal(blocks: list[Block], workers: Workers, first: Expansion | None = None) -> Marginal:
    """`first` replaces the first block's expansion."""
    first = first or blocks[0].likelihood.expand([empty_model()])
    shared: Sweep = first.sweep(first.response[None])

    def test(piece: tuple[int, Array]) -> tuple[Array, Array]:
        (index, terms), sweep = piece, shared
        if index:
            expansion = blocks[index].likelihood.expand([empty_model()])
            sweep = expansion.sweep(expansion.response[None])
        return sweep(blocks[index].likelihood.columns(terms))

    found = workers.map(test, pieces_of(blocks), "Testing each variant")
    products, information = map(np.concatenate, zip(*found, strict=True))
    return Marginal(products[:, 0].astype(np.float64), information.astype(np.float64).clip(0), first.unit)
