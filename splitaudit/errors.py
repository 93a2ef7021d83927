"""The errors that users are meant to see."""

import shlex
from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class AuditError(Exception):
    """The audit could not be done. The message names the place, the value and the remedy."""


class InputError(AuditError):
    """A file or table cannot be read as it is."""


class NoEventsError(InputError):
    """A file is sound, but holds something other than events, such as a map of ids."""


class ChoiceError(InputError):
    """The input can be read in several ways, and the user must choose one.

    Each of the `choices` is the arguments that settle it: further flags, or with `new_data` what
    to name in place of the data. `shown` follows them, such as a file's first rows.
    """

    def __init__(
        self,
        cause: str,
        choices: Sequence[Sequence[str]] = (),
        shown: str = "",
        *,
        new_data: bool = False,
    ) -> None:
        self.cause, self.choices, self.shown, self.new_data = cause, choices, shown, new_data
        super().__init__(self.message())

    def message(self, command: Sequence[str] = ()) -> str:
        """The message, with a line for each choice that begins with `command`."""
        lines = (f"  {shlex.join([*command, *choice])}" for choice in self.choices)
        return "\n".join(filter(None, [self.cause, *lines, self.shown]))


class ConfigError(AuditError):
    """The config is wrong, or does not fit the data."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else all of them."""
    known = list(known)
    if near := get_close_matches(word.lower(), known, n=1):
        return f"Did you mean {near[0]!r}?"
    return f"Choose from: {', '.join(known)}."
