"""The one loop that carries a Job's strands to their goals, wherever they run."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, Protocol

from gwasel.core.job import Job, State, unfinished
from gwasel.run.threads import Threads


class Backend(Protocol):
    """Somewhere to advance strands."""

    @property
    def count(self) -> int:
        """How many at once."""

    def submit(self, job: Job[Any], state: State) -> Future[State]: ...

    def check(self) -> None:
        """Raise Interrupted if the work cannot go on."""


def drive(
    job: Job[Any],
    states: list[State],
    backend: Backend,
    threads: Threads,
    label: str,
    save: Callable[[], None],
    save_every: float,
) -> None:
    """Advance `states` in place, so that at any moment they are fit for a checkpoint."""
    waiting = deque(index for index, state in enumerate(states) if unfinished(state))
    running: dict[Future[State], int] = {}
    done = sum(int(state["done"]) for state in states)
    goal = sum(int(state["goal"]) for state in states)
    saved = time.monotonic()
    with threads.progress.task(label) as report:
        while waiting or running:
            threads.check()
            backend.check()
            while waiting and len(running) < backend.count:
                index = waiting.popleft()
                running[backend.submit(job, states[index])] = index
            report(done, goal)
            for future in wait(running, timeout=1.0, return_when=FIRST_COMPLETED).done:
                index = running.pop(future)
                done += int(future.result()["done"] - states[index]["done"])
                states[index] = future.result()
                if unfinished(states[index]):
                    waiting.appendleft(index)  # while its data are still at hand
            if time.monotonic() - saved >= save_every:
                save()
                saved = time.monotonic()
