"""What a selection is made from: people, or their summary statistics."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from gwasel.api.selection.tables import View
from gwasel.api.session import Session
from gwasel.core.arrays import Array
from gwasel.core.job import State
from gwasel.io.stored.spill import Spill
from gwasel.options.selection import BmuOptions
from gwasel.selection.model.likelihood import Likelihood
from gwasel.selection.model.slab import Slab
from gwasel.selection.model.study import Study
from gwasel.selection.model.terms import Terms
from gwasel.selection.posterior.peaks import Answer


class Observed(ABC):
    options: BmuOptions  # with what was left to the data filled in
    terms: Terms
    slab: Slab
    units: Array  # [variant, and then each again if it has a product] -> of its effect, in the outcome's
    exposure: str | None = None
    can_be_one_block = True
    panel_size = np.inf  # of the people whose LD is borrowed
    is_cut_short = False  # to its significant variants, whose share of signals then says nothing of a prior

    def __init__(self, session: Session) -> None:
        self.session, self.workers = session, session.threads
        self.resolved: dict[str, Any] = {}
        self.results: dict[str, Any] = {}  # for the manifest
        self.contradicting = np.empty(0, np.int64)  # variants that are kept out of every model and table

    def biomarkers(self, names: tuple[str, ...]) -> Iterator[tuple[str, Array]]:
        return iter(())

    @abstractmethod
    def fit(self, spill: Spill) -> State:
        """Cut the blocks and fit their variances, in a form that can be stored."""

    @abstractmethod
    def completed(self, prepared: State, spill: Spill) -> State:
        """With all that an earlier release did not store, and with the spill filled."""

    @abstractmethod
    def adopt(self, prepared: State, spill: Spill) -> Likelihood: ...

    def learn(self, study: Study, prepared: State) -> None:  # noqa: B027
        """Settle what the likelihood leaves to the sampler, unless `prepared` has it; and add it there."""

    @abstractmethod
    def own_statistics(self) -> tuple[Array, Array]:
        """Each variant's z, and whether it is smooth enough to show an annotation that leaks it."""

    def all_statistics(self) -> Iterator[tuple[Array, Array]]:
        """The same, and then for each study if there are several."""
        yield self.own_statistics()

    @abstractmethod
    def tests(self) -> tuple[Array, Array, Array]:
        """Each variant alone: its effect, its standard error and -log10 P."""

    def about_loci(self, leads: Array) -> dict[str, Array]:
        """Further columns for the loci of these variants."""
        return {}

    def lost_peaks(self) -> pa.Table | None:
        """Significant peaks whose strongest result was left out, as some columns of signals.tsv."""
        return None

    def tables(self, leads: Array) -> Iterator[tuple[str, pa.Table]]:
        """Further tables on the loci of these variants."""
        return iter(())

    def signal_tables(
        self, view: View, found: list[Answer], near: pa.Table
    ) -> Iterator[tuple[str, pa.Table]]:
        """Further tables on the rows of the table of signals, and on the surroundings of loci."""
        return iter(())

    def remarks(self) -> str:
        """For the end of the summary."""
        return ""
