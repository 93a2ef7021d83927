"""The strftime format of a date, from its shape."""

import re
from typing import Literal

Order = Literal["dmy", "mdy", "ymd"]
ORDERS: tuple[Order, ...] = ("dmy", "mdy", "ymd")

_WEEKDAY = r"(?P<weekday>(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_FIELD = rf"\d{{1,4}}|{_MONTH}"
_GAP = r"[-/.]|[.,]? "
_CLOCK = (
    r"(?:(?P<before>T|,? |_)(?P<clock>\d\d?(?::\d\d(?::\d\d(?:[.,]\d+)?)?)?|\d{4}|\d{6}(?:\.\d+)?)"
    r"(?P<half> ?[ap]m)?)?"
)
_ZONE = r"(?P<zone> ?(?:Z|UTC|GMT)?(?:[+-]\d\d(?::?\d\d)?)?(?: UTC)?)"
_DATE = re.compile(
    rf"{_WEEKDAY}(?:(?P<compact>\d{{8}})|(?P<a>{_FIELD})(?P<ab>{_GAP})(?P<b>{_FIELD})"
    rf"(?P<bc>{_GAP})(?P<c>\d{{1,4}})){_CLOCK}{_ZONE}",
    re.IGNORECASE | re.ASCII,
)
_CTIME = re.compile(
    rf"{_WEEKDAY}{_MONTH} +\d\d? \d\d:\d\d:\d\d(?P<zone> [+-]\d{{4}}| UTC| GMT)? \d{{4}}",
    re.IGNORECASE | re.ASCII,
)


def format_of(text: str, order: Order | None) -> str | None:
    """None where the text is no date, or is one that only another order would read."""
    if found := _CTIME.fullmatch(text):
        return f"{_weekday(found)}%B %d %H:%M:%S{_zone(found['zone'] or '')} %Y"
    found = _DATE.fullmatch(text)
    if not found or not (date := "%Y%m%d" if found["compact"] else _date(found, order)):
        return None
    if not found["clock"]:
        return None if re.search(r"\d", found["zone"]) else _weekday(found) + date + found["zone"]
    return _weekday(found) + date + found["before"] + _clock(found) + _zone(found["zone"])


def order_of(format: str) -> Order | None:
    """The order of day and month that a format settles."""
    fields = "".join(re.findall(r"%-?([demy])", format)).replace("e", "d")
    if "%Y" in format[:2]:
        return None
    return next((order for order in ORDERS if fields in (order, order.removesuffix("y"))), None)


def _date(found: re.Match[str], order: Order | None) -> str | None:
    a, b, c = found["a"], found["b"], found["c"]
    year = {2: "%y", 4: "%Y"}.get(len(c))
    if a.isdigit() and b.isdigit() and found["ab"] + found["bc"] == "  ":
        return None  # A list of numbers.
    if a.isdigit() and len(a) == 4:
        fields = ("%Y", "%m" if b.isdigit() else "%B", "%d")
    elif year and not (a.isdigit() and b.isdigit()):
        fields = ("%d", "%B", year) if a.isdigit() else ("%B", "%d", year)
    elif year and order in ("dmy", "mdy") and len(a) < 3 and len(b) < 3:
        fields = (f"%{order[0]}", f"%{order[1]}", year)
    elif order == "ymd" and len(a) == len(c) == 2:
        fields = ("%y", "%m", "%d")
    else:
        return None
    return fields[0] + found["ab"] + fields[1] + found["bc"] + fields[2]


def _weekday(found: re.Match[str]) -> str:
    return re.sub("[A-Za-z]+", "%A", found["weekday"] or "")


def _clock(found: re.Match[str]) -> str:
    clock, half = found["clock"], found["half"] or ""
    fields = ["%I" if half else "%H", "%M", "%S%.f"]
    if ":" in clock:
        return ":".join(fields[: clock.count(":") + 1]) + re.sub(r"\w+", "%p", half)
    return "".join(fields[: (len(clock) + 1) // 2]) + re.sub(r"\w+", "%p", half)


def _zone(zone: str) -> str:
    return "%#z" if zone == "Z" else re.sub(r"[+-][\d:]+", "%#z", zone)
