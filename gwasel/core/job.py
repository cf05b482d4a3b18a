"""The shape of a long computation, which threads, array jobs and resuming all share."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

State = dict[str, Any]
"""One strand of a job, as plain arrays. Every state has `strand`, `done` and `goal`."""

OUTPUT = "output"
"""Entries whose names begin so are finished: `advance` never reads them, and they may be shelved."""

Shelve = Callable[[Any], Any]
"""Puts records aside, perhaps on disk. What it returns has a length and can be sliced."""


class Job[Combined](Protocol):
    """Independent strands of work. The result depends on neither their order nor their place."""

    def plan(self) -> list[State]:
        """The strands before any work."""

    def advance(self, state: State) -> State:
        """Do a short piece of one strand, leaving the given state as it was."""

    def review(self, states: list[State]) -> list[State]:
        """Look at all strands once each has met its goal, and raise the goals if need be."""

    def combine(self, states: list[State]) -> Combined:
        """The result of the finished strands."""


class Workers(Protocol):
    """Threads for one pass over the data."""

    def map[Item, Value](
        self, function: Callable[[Item], Value], items: Sequence[Item], label: str
    ) -> Iterator[Value]:
        """The function's values, in the order of the items."""


class InTurn:
    """Workers for a pass that is already inside a thread."""

    def map[Item, Value](
        self, function: Callable[[Item], Value], items: Sequence[Item], label: str
    ) -> Iterator[Value]:
        return map(function, items)


def unfinished(state: State) -> bool:
    return bool(state["done"] < state["goal"])
