"""The `data` section of the config. Whatever it leaves out is guessed from the files."""

import codecs
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, GetPydanticSchema
from pydantic_core import PydanticKnownError

from splitaudit.options import Duration, Options

TimeUnit = Literal["s", "ms", "us", "ns", "excel", "counter"]

NONE = "none"
PLUS = " + "
MISSING = ("", "NA", "N/A", "NaN", "null", "NULL", "\\N")
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def _valid_column(value: object) -> object:
    """Refuses what can be neither the name nor the number of a column."""
    if isinstance(value, bool) or (isinstance(value, int) and value < 1) or value == "":
        raise ValueError("write a column's name, or its number from 1")
    return value


def _aliased(aliases: dict[str, str]) -> BeforeValidator:
    """A validator that puts a word in lower case, and replaces an alias by what it stands for."""
    return BeforeValidator(
        lambda word: aliases.get(word.lower(), word.lower()) if isinstance(word, str) else word
    )


def _format_names() -> list[str]:
    from splitaudit.reading.formats.registry import FORMATS  # Its adapters import this module.

    return [format.name for format in FORMATS]


def _format(word: object) -> str:
    """The name of the registered format that has this name or alias."""
    from splitaudit.reading.formats.registry import format_named

    if format := format_named(str(word)):
        return format.name
    raise PydanticKnownError("literal_error", {"expected": ", ".join(map(repr, _format_names()))})


def _listed(value: Any) -> Any:
    """A single name or number as a list of one."""
    return [value] if isinstance(value, str | int) else value


def _joined(value: Any) -> Any:
    """A list of columns as one name, such as `year + month + day`."""
    if not isinstance(value, list | tuple):
        return value
    return value[0] if len(value) == 1 else PLUS.join(str(_valid_column(one)) for one in value)


def _marker(value: object) -> object:
    """A marker of missing cells as text, though YAML read an unquoted `null` or `-1` as a value."""
    return "null" if value is None else str(value) if isinstance(value, int | float) else value


def _valid_zone(name: str) -> str:
    name = "UTC" if name.upper() in ("UTC", "Z") else name
    try:
        ZoneInfo(name if name[:1].isupper() else "")  # Not "localtime", which differs by machine.
    except (KeyError, ValueError, OSError):
        raise ValueError("write a zone such as UTC, Europe/Paris or America/New_York") from None
    return name


def _valid_encoding(name: str) -> str:
    try:
        b"\0\0\0\0".decode(name)
    except (LookupError, ValueError):
        raise ValueError("write an encoding such as utf-8, utf-16 or windows-1252") from None
    return codecs.lookup(name).name


def _valid_separator(mark: str) -> str:
    if mark != "::" and not (len(mark) == 1 and mark.isascii() and mark not in '"\r\n'):
        raise ValueError("write one character such as ';', or '::', tab or space")
    return mark


Column = Annotated[int | str, BeforeValidator(_valid_column)]
FormatName = Annotated[
    str,
    BeforeValidator(_format),
    GetPydanticSchema(None, lambda *_: {"enum": _format_names(), "type": "string"}),
]
Columns = Annotated[tuple[Column, ...], BeforeValidator(_listed)]
JoinedColumns = Annotated[
    Column, BeforeValidator(_joined, json_schema_input_type=int | str | list[int | str])
]
Marker = Annotated[str, BeforeValidator(_marker)]


class DataOptions(Options):
    """How to read the files. A column is given by its name, or by its number from 1."""

    user: Column | None = Field(None, description="The column of user ids, or with a label none.")
    item: Column | None = Field(None, description="The column of item ids, or with a label none.")
    time: JoinedColumns | None = Field(
        None,
        description="The column of times, several such as [year, month, day], or none for file "
        "order.",
    )
    rating: Column | None = Field(None, description="The column of ratings, or none.")
    event: Column | None = Field(None, description="The column of event types, or none.")
    label: Column | None = Field(
        None, description="The column that says whether a shown item was clicked, or none."
    )
    request: Column | None = Field(
        None, description="The column that ties the items shown together, or none."
    )
    position: Column | None = Field(
        None, description="The column of the places at which items were shown, or none."
    )
    propensity: Column | None = Field(
        None, description="The column of each item's chance of being shown, or none."
    )
    label_time: Column | None = Field(
        None, description="The column of the times at which labels became known."
    )
    feature_time: Column | None = Field(
        None, description="The column of the times at which features were written."
    )
    features: Columns | None = Field(
        None, description="The model's columns, or [] for none; with a label, all without a role."
    )
    segments: Columns = Field((), description="Columns that divide the traffic, such as country.")
    session: Column | None = Field(None, description="The column of session ids, or none.")
    subset: Column | None = Field(
        None, description="The column that names each row's subset of a split, or none."
    )
    basket: Column | None = Field(
        None, description="The column of basket ids, whose rows are one step, or none."
    )
    order_by: Columns | None = Field(
        None, description="Columns that order a user's events of equal time, or [] for none."
    )
    fresh_within: Duration | None = Field(
        None, description="The age, such as 2d, beyond which the newest event fails the audit."
    )
    format: FormatName | None = Field(
        None, description="The format of the files; csv is any delimited text."
    )
    separator: Annotated[str, _aliased(_SEPARATORS), AfterValidator(_valid_separator)] | None = (
        Field(None, description="What divides the cells of delimited text.")
    )
    header: bool | None = Field(None, description="Whether a row names the columns.")
    encoding: Annotated[str, AfterValidator(_valid_encoding)] = Field(
        "utf-8", description="The encoding of text files."
    )
    sheet: Column | None = Field(None, description="The sheet of a workbook, by name or number.")
    table: Annotated[str, BeforeValidator(_marker)] | None = Field(
        None, description="The table or view of a database, as NAME or SCHEMA.NAME."
    )
    time_unit: Annotated[TimeUnit, _aliased({"µs": "us", "μs": "us"})] | None = Field(
        None, description="The unit of times that are numbers; excel is days, a counter is none."
    )
    time_format: str | None = Field(
        None, description="The format of times, in strftime codes, such as %d/%m/%Y %H:%M."
    )
    time_zone: Annotated[str, AfterValidator(_valid_zone)] | None = Field(
        None, description="The zone of times that name none, and of days in the report."
    )
    missing: Annotated[tuple[Marker, ...], BeforeValidator(_listed)] = Field(
        MISSING, description="The cells that stand for no value."
    )
    bad_rows: Literal["error", "skip"] = Field(
        "error", description="Whether an unreadable time stops the audit or leaves its row out."
    )
