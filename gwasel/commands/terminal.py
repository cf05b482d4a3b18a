"""Runs a command for a person: messages and progress on standard error, and an exit status."""

import gc
import logging
import os
import resource
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from gwasel.commands.flags import Finish
from gwasel.commands.pace import Pace
from gwasel.core.errors import InputError, Interrupted
from gwasel.core.messages import duration, log_line, printable
from gwasel.core.signals import on_stop
from gwasel.options.base import Options

FAULT, BAD_INPUT, STOPPED = 1, 2, 75
DEFAULT_OUT = "gwasel"

_REPORT_SECONDS = 60.0
_LEAST_ADDRESS_SPACE = 1536 << 20


class _Terminal(logging.Handler):
    """Shows log records, and the task in hand: as a bar on a real terminal, and otherwise as lines."""

    def emit(self, record: logging.LogRecord) -> None:
        _say(log_line(record))

    @contextmanager
    def task(self, label: str, is_even: bool = False) -> Iterator[Callable[[float, float], None]]:
        pace = Pace()

        def left(done: float, total: float) -> str:
            seconds = pace.seconds_left(time.monotonic(), done, total) if is_even else None
            return "" if seconds is None else f", about {duration(seconds)} left in this step"

        if self.level > logging.INFO or not sys.stderr.isatty():
            due = time.monotonic() + _REPORT_SECONDS

            def report(done: float, total: float) -> None:
                nonlocal due
                note = left(done, total)
                if self.level <= logging.INFO and time.monotonic() >= due:
                    due = time.monotonic() + _REPORT_SECONDS
                    _say(f"{label}: {done / max(total, 1):.0%}{note}.")

            yield report
            return
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        columns = TextColumn("{task.description}"), BarColumn(), "{task.percentage:3.0f}%{task.fields[note]}"
        with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bars:
            bar = bars.add_task(label, total=None, note="")
            yield lambda done, total: bars.update(bar, completed=done, total=total, note=left(done, total))


def _say(text: str) -> None:
    with suppress(OSError):  # a closed pipe must not cost the results
        print(text, file=sys.stderr, flush=True)


class _NoPandas:
    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _start_libraries() -> None:
    """Start them lean: BLAS with no threads to spin, and Arrow without its import of pandas."""
    for name in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ[name] = "1"
    import pyarrow

    sys.meta_path.insert(0, _NoPandas)
    try:
        pyarrow.array([])  # looks for pandas once, which would take a quarter of a second
    finally:
        sys.meta_path.remove(_NoPandas)


def _require_address_space() -> None:
    """Short of it, BLAS retries an allocation for ever, deaf to signals."""
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if 0 <= limit < _LEAST_ADDRESS_SPACE:
        raise InputError(
            f"ulimit -v allows {limit >> 20:,} MiB of address space, and gwasel's libraries need"
            f" {_LEAST_ADDRESS_SPACE >> 20:,} though they fill little of it. Raise it, and use --memory."
        )


def _interrupt(*_: Any) -> None:
    raise Interrupted


def run_on_terminal(kind: type[Options], values: dict[str, Any], finish: Finish | None) -> int:
    log, terminal = logging.getLogger("gwasel"), _Terminal()
    log.setLevel(logging.INFO)
    log.addHandler(terminal)
    log.propagate = False  # a library may give the root a handler, which would repeat every line
    try:
        with on_stop(_interrupt):
            _require_address_space()
            gc.disable()  # imports make many objects and no garbage
            _start_libraries()
            from gwasel.api.commands import execute, parse
            from gwasel.api.session import Frontend

            gc.freeze()
            gc.enable()
            options = parse(kind, values, {"out": DEFAULT_OUT} if "out" in kind.declared() else {})
            terminal.setLevel(logging.WARNING if getattr(options, "quiet", False) else logging.INFO)
            result = execute(options, Frontend(terminal, keeps_tables=False))
        return finish(options, result) if finish else 0
    except InputError as error:
        _say(printable(f"Error: {error}"))
        return BAD_INPUT
    except Interrupted as stop:
        _say(printable(str(stop)) or "Stopped before there was anything to save.")
        return STOPPED
    except (OSError, MemoryError) as error:
        reason = str(error) or "out of memory"
        _say(printable(f"Error: {reason}. Earlier results under this prefix are untouched."))
        return FAULT
    finally:
        log.removeHandler(terminal)
        log.propagate = True
        gc.freeze()  # spares the exit a last collection
