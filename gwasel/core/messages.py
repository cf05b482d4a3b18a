"""Messages as the terminal and the log show them."""

import logging


def printable(text: str) -> str:
    """Spell out control characters, so that an ID or a path cannot drive the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def log_line(record: logging.LogRecord) -> str:
    return printable(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def duration(seconds: float) -> str:
    units = (("years", 365 * 86400), ("days", 86400), ("hours", 3600), ("minutes", 60))
    name, size = next((unit for unit in units if seconds >= 2 * unit[1]), ("seconds", 1))
    return f"{seconds / size:,.0f} {name}" if seconds >= 2 else "a second or two"
