"""The signals by which a user or a scheduler asks a run to stop."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from threading import current_thread, main_thread
from typing import Any


@contextmanager
def on_stop(handler: Any) -> Iterator[None]:
    """Handle them so for a while. Only the main thread can, so elsewhere this does nothing."""
    stops = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1) if current_thread() is main_thread() else ()
    previous = {number: signal.signal(number, handler) for number in stops}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)
