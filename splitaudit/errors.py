"""The errors that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class AuditError(Exception):
    """The audit could not be done. The message names the place, the value and the remedy."""


class InputError(AuditError):
    """A file or table cannot be read as it is."""


class NoEventsError(InputError):
    """A file is sound, but holds something other than events, such as a map of ids."""


class ConfigError(AuditError):
    """The config is wrong, or does not fit the data."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else all of them."""
    known = list(known)
    if near := get_close_matches(word.lower(), known, n=1):
        return f"Did you mean {near[0]!r}?"
    return f"Choose from: {', '.join(known)}."
