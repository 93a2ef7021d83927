"""Formats shares, durations, counts and scores for people to read."""

import math
from collections.abc import Sequence

_SPANS = [
    ("year", 365.25 * 86_400, 2),
    ("month", 365.25 * 86_400 / 12, 3),
    ("day", 86_400, 1),
    ("hour", 3_600, 1),
    ("minute", 60, 1),
    ("second", 1, 1),
    ("millisecond", 1e-3, 1),
    ("microsecond", 1e-6, 1),
    ("nanosecond", 1e-9, 0),
]


def percent(share: float) -> str:
    """A share as a percentage with about two significant digits.

    Only 0 and 1 give 0% and 100%, so that a rare fault never looks like none.
    """
    distance = min(abs(share), abs(1 - share))
    if distance == 0 or distance >= 0.0995 or (share > 0.5 and distance >= 0.01):
        return f"{share:,.0%}"
    decimals = -math.floor(math.log10(distance * 100)) + (share < 0.5)
    return f"{share * 100:.{decimals}f}".rstrip("0").rstrip(".") + "%"


def duration(seconds: float) -> str:
    """Seconds in the largest unit that suits them, such as "3.2 days"."""
    if seconds == 0:
        return "0 seconds"
    unit, size = next((u, size) for u, size, least in _SPANS if abs(seconds) >= size * least)
    amount = seconds / size
    text = f"{amount:,.0f}" if abs(amount) >= 10 else f"{amount:.1f}".removesuffix(".0")
    return f"{text} {unit}{'' if text == '1' else 's'}"


def counted(count: int, noun: str) -> str:
    """A count with its noun in the right number, such as "1 user" or "2,048 users"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listing(words: Sequence[str], last: str = "and") -> str:
    """Words as a list in a sentence, such as "a, b and c"."""
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def any_of(values: Sequence[object]) -> str:
    """A config's values as alternatives, such as "“view” or “cart”". Many are only counted."""
    if len(values) > 10:
        return f"one of {len(values):,} listed values"
    return listing([f"“{one}”" if isinstance(one, str) else str(one) for one in values], "or")


def all_counted(**counts: int | None) -> list[str]:
    """Each count that is known, with the noun that is its keyword."""
    return [counted(count, noun) for noun, count in counts.items() if count is not None]


def grouped(count: int | None) -> str:
    """A count with its thousands divided, or a dash for None."""
    return "–" if count is None else f"{count:,}"


def fixed(value: float | None, decimals: int = 4) -> str:
    """A number with fixed decimals and a true minus sign, or a dash for None."""
    return "–" if value is None else f"{value:z.{decimals}f}".replace("-", "−")


def decimals_to_show(value: float | None, least: int = 4) -> int:
    """The fewest decimals, from `least` on, with which a number does not look like 0."""
    return next((n for n in range(least, 13) if round(value or 0, n)), least)


def upper_first(text: str) -> str:
    return text[:1].upper() + text[1:]
