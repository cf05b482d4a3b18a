"""The one loop that carries a Job's strands to their goals, wherever they run."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, Protocol

from gwasel.core.job import Job, State, unfinished
from gwasel.run.threads import Threads

Work = Callable[[State, int], float]
"""The cost of a task's first so many steps, in any unit that is proportional to time."""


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
    work: Work | None = None,
) -> None:
    """Advance `states` in place, so that at any moment they are fit for a checkpoint.

    Only with `work` can the time left be told.
    """
    measure = work or (lambda state, steps: steps)

    def total(name: str, some: list[State]) -> float:
        return sum(measure(state, int(state[name])) for state in some)

    waiting = deque(index for index, state in enumerate(states) if unfinished(state))
    running: dict[Future[State], int] = {}
    done, goal = total("done", states), total("goal", states)
    saved = time.monotonic()
    with threads.progress.task(label, work is not None) as report:
        while waiting or running:
            threads.check()
            backend.check()
            while waiting and len(running) < backend.count:
                index = waiting.popleft()
                running[backend.submit(job, states[index])] = index
            report(done, goal)
            for future in wait(running, timeout=1.0, return_when=FIRST_COMPLETED).done:
                index = running.pop(future)
                done += total("done", [future.result()]) - total("done", [states[index]])
                states[index] = future.result()
                if unfinished(states[index]):
                    waiting.appendleft(index)  # while its data are still at hand
            if time.monotonic() - saved >= save_every:
                save()
                saved = time.monotonic()
