"""The time left in a task, from how fast it has gone. There is no estimate until that is steady."""

from bisect import bisect_left

_LEAST_SECONDS = 10.0  # of watching; and of time left, below which the last steps' sizes decide
_LEAST_MARKS = 20
_STEADY = 1.3  # the most that the latest two thirds' rates may differ by
_GROWTH = 1.01  # marks grow apart, so that a task of months keeps few


class Pace:
    def __init__(self) -> None:
        self._marks: list[tuple[float, float]] = []  # times at which work was finished, and the work by then

    def seconds_left(self, now: float, done: float, total: float) -> float | None:
        """The first third of the time does not count: it holds the compiling, and a scan's low threshold."""
        marks = self._marks
        if not marks or (done > marks[-1][1] and now - marks[0][0] > _GROWTH * (marks[-1][0] - marks[0][0])):
            marks.append((now, done))
        began, last = marks[0][0], marks[-1]
        elapsed = last[0] - began
        if len(marks) < _LEAST_MARKS or elapsed < _LEAST_SECONDS or now - last[0] > elapsed / 3:
            return None
        first, middle = (marks[bisect_left(marks, (began + elapsed * share,))] for share in (1 / 3, 2 / 3))
        if not first < middle < last:
            return None
        earlier, later = (_rate(*pair) for pair in ((first, middle), (middle, last)))
        seconds = (total - done) / _rate(first, last)
        return seconds if 1 / _STEADY < later / earlier < _STEADY and seconds >= _LEAST_SECONDS else None


def _rate(start: tuple[float, float], end: tuple[float, float]) -> float:
    return (end[1] - start[1]) / (end[0] - start[0])
