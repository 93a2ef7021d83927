"""Keeps text from users' files plain text."""

import re

# Controls, line separators, marks that reorder text, lone surrogates and non-characters.
_UNSAFE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: object) -> str:
    """The text on one line, with characters that could steer a terminal or break XML escaped."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def workflow_command(level: str, title: str, *lines: str) -> str:
    """An annotation for GitHub Actions. The title may hold the name of a column."""
    title = printable(title).replace("%", "%25").replace(":", "%3A").replace(",", "%2C")
    text = "%0A".join(printable(line).replace("%", "%25") for line in lines)
    return f"::{level} title=splitaudit {title}::{text}"
