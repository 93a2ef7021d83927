"""The base of every part of the config, and the value types that the parts share."""

import math
import re
from datetime import date, datetime
from typing import Annotated, Any, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    WithJsonSchema,
)

MOST_FOLDS = 100
UNITS = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1}
HIDDEN = "ids_hidden"
_O = TypeVar("_O")
_UNIT_NAMES = {
    **dict.fromkeys(["w", "week", "weeks"], UNITS["w"]),
    **dict.fromkeys(["d", "day", "days"], UNITS["d"]),
    **dict.fromkeys(["h", "hr", "hour", "hours"], UNITS["h"]),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], UNITS["m"]),
    **dict.fromkeys(["s", "sec", "second", "seconds"], UNITS["s"]),
}
_TERM = r"([0-9]{1,12}(?:\.[0-9]{1,9})?) ?([A-Za-z]+) ?"
_LONGEST = 250 * 365 * UNITS["d"]  # What still fits 64 bits as nanoseconds.


class Options(BaseModel):
    """A frozen part of the config that refuses unknown keys."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        serialize_by_alias=True,
        validate_by_name=True,
    )


def optional(section: type[Options]) -> Any:
    """The field of a section that may be left out, and then has its defaults.

    They are not validated, since building a validator for each section would slow every run.
    """
    return Field(default_factory=section.model_construct)


def exactly_one(options: _O, *keys: str) -> _O:
    """The options, if exactly one of these keys is set. Otherwise a `ValueError`."""
    given = [key for key in keys if getattr(options, key) is not None]
    if len(given) != 1:
        raise ValueError(f"give {'only one of ' if given else ''}{' or '.join(given or keys)}")
    return options


def parse_duration(value: object) -> float:
    """Seconds in `7d`, `1d 12h` or `30 minutes`. A bare number is seconds, or counter steps."""
    seconds = math.nan
    if isinstance(value, int | float) and not isinstance(value, bool):
        seconds = value
    elif isinstance(value, str) and re.fullmatch(f"(?:{_TERM})+", value.strip()):
        # A capital M may mean months, which have no fixed length.
        terms = re.findall(_TERM, value)
        if all(unit != "M" for _, unit in terms):
            seconds = sum(float(n) * _UNIT_NAMES.get(unit.lower(), math.nan) for n, unit in terms)
    if not 0 < seconds <= _LONGEST:
        raise ValueError("write a duration such as 90s, 30m, 12h, 7d or 2w, of at most 250 years")
    return float(seconds)


def format_duration(seconds: float) -> str | float:
    """Seconds as a config writes them, such as `7d`."""
    for unit in "dhms":
        if seconds % UNITS[unit] == 0:
            return f"{int(seconds // UNITS[unit])}{unit}"
    return seconds


def parse_moment(value: object) -> datetime | int:
    """A config's date or time, or a bare integer for an epoch second or a counter value."""
    if isinstance(value, datetime) or (isinstance(value, int) and not isinstance(value, bool)):
        return value
    if isinstance(value, date | str):
        try:
            return datetime.fromisoformat(str(value).strip().replace("/", "-"))
        except ValueError:
            pass
    raise ValueError("write the year first, as in 2024-03-01 or 2024-03-01 12:00")


def format_moment(moment: datetime | int) -> str | int:
    """A moment as a config writes it."""
    return moment if isinstance(moment, int) else moment.isoformat(" ").removesuffix(" 00:00:00")


def _listed(value: object) -> object:
    """One value or several, as a list. A list whose ids a report hid is refused."""
    if isinstance(value, dict) and HIDDEN in value:
        raise ValueError("the run that wrote this hid its user ids; give that run's own config")
    values = value if isinstance(value, list | tuple) else [value]
    return [str(one) if isinstance(one, date) else one for one in values]


def _not_a_truth_value(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("write a number")
    return value


Duration = Annotated[
    float,
    PlainValidator(parse_duration),
    PlainSerializer(format_duration),
    WithJsonSchema({"type": ["string", "number"], "examples": ["7d", "12h"]}),
]
Moment = Annotated[
    datetime | int,
    PlainValidator(parse_moment),
    PlainSerializer(format_moment),
    WithJsonSchema({"type": ["string", "integer"], "examples": ["2024-03-01"]}),
]
ONE_OR_MORE = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
Count = Annotated[int, Field(ge=1, lt=2**62), BeforeValidator(_not_a_truth_value)]
Fraction = Annotated[float, Field(gt=0, lt=1)]
Values = Annotated[list[str | bool | int | float], Field(min_length=1), BeforeValidator(_listed)]
