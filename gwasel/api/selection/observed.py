"""What a selection is made from: people, or their summary statistics."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from gwasel.api.session import Session
from gwasel.core.arrays import Array
from gwasel.core.job import State
from gwasel.options.selection import BmuOptions
from gwasel.selection.model.marginal import Marginal, marginal
from gwasel.selection.model.study import Block
from gwasel.selection.model.terms import Terms


class Observed(ABC):
    """Its `blocks` are provisional until it has adopted a background."""

    options: BmuOptions  # with what was left to the data filled in
    terms: Terms
    blocks: list[Block]
    units: Array  # [variant, and then each again if it has a product] -> of its effect, in the outcome's
    exposure: str | None = None

    def __init__(self, session: Session) -> None:
        self.session, self.workers = session, session.threads
        self.resolved: dict[str, Any] = {}
        self.results: dict[str, Any] | None = None  # for the manifest, once a background is adopted
        self.contradicting = np.empty(0, np.int64)  # variants that are kept out of every model and table

    @cached_property
    def marginal(self) -> Marginal:
        return marginal(self.blocks, self.workers)

    @abstractmethod
    def own_statistics(self) -> tuple[Array, Array]:
        """Each variant's z, and whether it is smooth enough to show an annotation that leaks it."""

    def biomarkers(self, names: tuple[str, ...]) -> Iterator[tuple[str, Array]]:
        return iter(())

    @abstractmethod
    def fit(self) -> State:
        """Estimate the background, in a form that can be stored."""

    @abstractmethod
    def adopt(self, prepared: State) -> None: ...

    @abstractmethod
    def tests(self) -> tuple[Array, Array, Array]:
        """Each variant alone: its effect, its standard error and -log10 P."""

    def about_loci(self, leads: Array) -> dict[str, Array]:
        """Further columns for the loci of these variants."""
        return {}

    def tables(self, leads: Array) -> Iterator[tuple[str, pa.Table]]:
        """Further tables on the loci of these variants."""
        return iter(())

    def remarks(self) -> str:
        """For the end of the summary."""
        return ""
