"""The command line, in a form that is safe to archive."""

import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from splitaudit.reading.files import name_of_url, shown, without_partition_values

# These change where the work runs or goes, never what it finds.
_UNRECORDED = ("--out", "-o", "--spark-master", "--junit", "--markdown")
_NAMED_VALUES = ("--set", "--predictions")
_MAY_LIST_USERS = r"(?s)preprocess.*\b(not_)?in\b"


def command_line(arguments: Sequence[str] | None = None) -> str:
    """This run's command line, without what could name a person or a machine.

    A path outside the working folder becomes its name alone, and so does a URL. A folder such as
    user_id=ann loses its value, since any key may be the user's column.
    """
    words, previous = ["splitaudit"], ""
    for word in sys.argv[1:] if arguments is None else arguments:
        flag, value = _divided(word)
        option = flag.rstrip("=") or previous
        if option not in _UNRECORDED:
            words.append(flag + (_safe_setting if option in _NAMED_VALUES else _safe)(value))
        previous = word
    return shlex.join(words).encode(errors="replace").decode()


def _divided(word: str) -> tuple[str, str]:
    """A word as its flag and its value, which `--config=a` and `-ca` hold in one."""
    if word.startswith("--"):
        flag, equals, value = word.partition("=")
        return flag + equals, value
    return (word[:2], word[2:]) if word.startswith("-") else ("", word)


def _safe_setting(word: str) -> str:
    """A KEY=VALUE word with its value made safe, or left out if it may list users' ids."""
    if setting := re.fullmatch(r"([\w.-]+=)(.*)", word, re.DOTALL):
        return setting[1] + ("..." if re.match(_MAY_LIST_USERS, word) else _safe(setting[2]))
    return _safe(word)


def _safe(word: str) -> str:
    """A word without the private parts of a path or URL."""
    path = Path(word)
    if "://" in word:
        word = name_of_url(word)
    elif path.is_absolute() or word.startswith("~") or ".." in path.parts:
        word = shown(path)
    return without_partition_values(word)
