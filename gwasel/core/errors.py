"""The failures that a user can act on."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import SupportsInt


class InputError(ValueError):
    """Bad options or input. The message names the place, the cause and the remedy."""


class Interrupted(Exception):
    """A signal stopped the run before it finished."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or nothing if none is near."""
    by_folded = {name.casefold(): name for name in known}
    nearest = get_close_matches(word.casefold(), by_folded, n=1)
    return f" Did you mean '{by_folded[nearest[0]]}'?" if nearest else ""


def counted(count: SupportsInt, noun: str) -> str:
    """As in "1 row" and "2,000 rows"."""
    return f"{int(count):,} {noun}" + "s" * (int(count) != 1)


def listing(names: Iterable[object], most: int = 8) -> str:
    """The first few names, for a message."""
    shown = [str(name) for name in names]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest
