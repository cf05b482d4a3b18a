"""A pool of threads that shows its progress and stops when asked."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol

from gwasel.core.errors import Interrupted
from gwasel.core.job import Job, State
from gwasel.run.resources import return_free_memory

_LONG_PASS = 200  # items

Report = Callable[[float, float], None]
"""Takes the work done, and its total."""


class Progress(Protocol):
    """Where a run reports how far it is."""

    def task(self, label: str, is_even: bool = False) -> AbstractContextManager[Report]:
        """`is_even` promises that the total is final, and that equal shares of it take about as long."""


class NoProgress:
    def task(self, label: str, is_even: bool = False) -> AbstractContextManager[Report]:
        return nullcontext(lambda done, total: None)


class Threads:
    def __init__(self, count: int, progress: Progress) -> None:
        self.count, self.progress, self.stopping = count, progress, False
        self._pool = ThreadPoolExecutor(count, "gwasel")

    def shrink(self, count: int) -> None:
        if count < self.count:
            self._pool.shutdown()
            self.count = count
            self._pool = ThreadPoolExecutor(count, "gwasel")

    def close(self) -> None:
        self._pool.shutdown(wait=not self.stopping, cancel_futures=True)

    def stop(self, *_: Any) -> None:
        """A signal handler. The flag serves if a library swallows the exception."""
        if not self.stopping:
            self.stopping = True
            raise Interrupted

    def check(self) -> None:
        if self.stopping:
            raise Interrupted

    def map[Item, Value](
        self, function: Callable[[Item], Value], items: Sequence[Item], label: str
    ) -> Iterator[Value]:
        pending: deque[Future[Value]] = deque()
        ahead = 3 * self.count
        if len(items) > _LONG_PASS:
            return_free_memory()
        with self.progress.task(label) as report:
            pending.extend(self._pool.submit(function, item) for item in items[:ahead])
            for done in range(len(items)):
                self.check()
                report(done, len(items))
                value = pending.popleft().result()
                if done + ahead < len(items):
                    pending.append(self._pool.submit(function, items[done + ahead]))
                yield value

    def submit(self, job: Job[Any], state: State) -> Future[State]:
        return self._pool.submit(job.advance, state)
