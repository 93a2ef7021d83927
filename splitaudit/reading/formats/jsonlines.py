"""JSON Lines: one event a line, or one session a line with a list of events (OTTO)."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice
from typing import Any, NamedTuple

import polars as pl

from splitaudit.errors import InputError
from splitaudit.reading.options import DataOptions
from splitaudit.reading.padding import exploded
from splitaudit.reading.roles import candidates
from splitaudit.reading.streams import DataFile, TextFile, joined_lines
from splitaudit.reading.tables import MAX_COLUMNS, RawTable

_LINES_SEEN = 1000
_STRING = r'"(?:[^"\\]|\\.)*"'
_LONG_FLOAT = r"-?[0-9](?:\.[0-9]+[eE]\+?|[eE]\+|[0-9]{15,}\.)[0-9]+\b"
_SIGNS_OF_LONG_FLOATS = (r"[0-9][eE][+0-9]", r"[0-9]{16}\.")  # Quicker to seek, each on its own.
_DEPTH = 4  # Lines that are nested more deeply are only slower to search for keys.


def is_json(file: DataFile, options: DataOptions) -> bool:
    """Whether the text begins like JSON objects, even ones that `json_table` must refuse."""
    return bool(re.match(r'\s*((#|//|```).*\s+)?(\[\s*)?\{\s*["\'}]', file.beginning))


def json_table(file: DataFile, options: DataOptions) -> RawTable:
    """Opens JSON Lines. If lines have one list of objects and no item, those are the events."""
    records = list(islice(_records(file.text, file.beginning, 0), _LINES_SEEN))
    keys = _keys(records)
    lists = [key for key in keys if any(_is_events(record.get(key)) for record in records[:20])]
    flat = options.format == "jsonl" or options.item in keys or candidates("item", keys)
    if len(lists) != 1 or (flat and options.format != "otto"):
        keys, _ = _all_keys(file.text, keys)
        reader = _JsonReader(file.text)
        form = None if lists else partial(_JsonForm, reader, keys)
        return RawTable(file.name, "jsonl", keys, reader.batches, file.estimated_lines, form=form)
    events = [e for r in records if _is_events(r.get(lists[0])) for e in r[lists[0]]]
    keys, inner = _all_keys(file.text, keys, lists[0], _keys(events))
    columns = (*(key for key in keys if key != lists[0] and key not in inner), *inner)
    return RawTable(
        file.name,
        "otto",
        columns,
        _JsonReader(file.text, lists[0], inner).batches,
        file.estimated_lines * len(events) // len(records),
        usual={"event": columns.index("type") + 1} if "type" in inner else {},
    )


class _JsonReader(NamedTuple):
    """Reads the lines' keys, and the `inner` keys of the objects in their list `events`.

    Values are read as text, since a key may hold 7 on one line and "7" on the next.
    """

    file: TextFile
    events: str | None = None
    inner: tuple[str, ...] = ()

    def batches(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        lines = 0
        for block in self.file.blocks():
            if block.strip():
                yield self.rows(block, columns, lines)
            lines += block.count(b"\n")

    def rows(self, block: bytes, columns: Sequence[str], lines: int = 0) -> pl.DataFrame:
        """These columns of a block that has `lines` lines above it."""
        schema: dict[str, Any] = {c: pl.String for c in columns if c not in self.inner}
        if self.events:
            schema[self.events] = pl.List(pl.Struct(dict.fromkeys(self.inner, pl.String)))
        rows = self._parsed(self._floats_as_text(block, columns), schema, lines)
        return self._flat(rows)[list(columns)]

    def _floats_as_text(self, block: bytes, keys: Sequence[str]) -> bytes:
        """Puts quotes around the long floats of these keys.

        Polars would give 1.23e18 as an integer, which hides that an id has lost digits.
        """
        if b"." not in block and b"+" not in block:
            return block
        long = rf"((?:{_any_of(keys)}) *: *)({_LONG_FLOAT})"
        text = pl.Series([self.file.decode(block)])
        if not any(text.str.contains(sign).item() for sign in _SIGNS_OF_LONG_FLOATS):
            return block
        return str(text.str.replace_all(long, '${1}"${2}"').item()).encode()

    def _parsed(self, block: bytes, schema: dict[str, Any], lines: int) -> pl.DataFrame:
        """Parses a block that has `lines` lines above it."""
        try:
            return pl.read_ndjson(block, schema=schema)
        except pl.exceptions.PolarsError:
            # Python names the line at fault, and reads the NaN that its own writer leaves.
            records = _records(self.file, self.file.decode(block), lines)
            strict = "\n".join(json.dumps(record) for record in records)
        try:
            return pl.read_ndjson(strict.encode(), schema=schema)
        except pl.exceptions.PolarsError as error:
            raise InputError(
                f"{self.file.name}: after line {lines:,}, the lines do not all have one form "
                f"({str(error)[:100]}). Give every line the keys and types of the first."
            ) from error

    def _flat(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows with one for each event, where lines hold lists of events."""
        if not (events := self.events):
            return rows
        return exploded(rows, events).unnest(events)


class _JsonForm(NamedTuple):
    """The `keys` of a file's lines, which another must have in its first lines, and no others."""

    reader: _JsonReader
    keys: tuple[str, ...]

    def rows_of(self, file: DataFile) -> int | None:
        seen: tuple[str, ...] = ()
        for record in islice(_records(file.text, file.beginning, 0), _LINES_SEEN):
            if len(seen := _keys([dict.fromkeys(seen), record])) >= len(self.keys):
                break
        is_alike = seen == self.keys and not self._has_more_keys(file.text)
        return file.estimated_lines if is_alike else None

    def _has_more_keys(self, file: TextFile) -> bool:
        if len(self.keys) < 20:  # So few are quicker to count than to match.
            text = b"".join(file.blocks())
            known = sum(text.count(f'"{key}":'.encode()) for key in self.keys)
            if known == text.count(b'":') and b" :" not in text and b"\t:" not in text:
                return False
        return _all_keys(file, self.keys)[0] != self.keys

    def read(
        self, files: Sequence[TextFile], columns: Sequence[str]
    ) -> tuple[pl.DataFrame, list[int]]:
        block, lengths = joined_lines(b"".join(file.blocks()) for file in files)
        return self.reader.rows(block, columns), lengths


def _records(file: TextFile, text: str, before: int) -> Iterator[dict[str, Any]]:
    """Parses each line with Python, refusing by its number one that is not a JSON object."""
    for number, line in enumerate(text.split("\n"), before + 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line, parse_constant=str, parse_float=str, parse_int=str)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise InputError(
                f"{file.name}, line {number:,}: {line.strip()[:60]!r} is not a whole JSON object. "
                "JSON Lines has one object a line, in double quotes, with no array around them. "
                "For a file that is one JSON value, set data.format: json."
            )
        yield record


def _keys(records: Sequence[Any]) -> tuple[str, ...]:
    """The keys of the records, in order of first appearance."""
    return tuple(dict.fromkeys(key for r in records if isinstance(r, dict) for key in r))


def _all_keys(
    file: TextFile, keys: tuple[str, ...], events: str | None = None, inner: tuple[str, ...] = ()
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The known `keys` of the lines and `inner` keys of their `events`, with any that come later.

    A pattern passes over the lines that have no new key, far more quickly than a parser would.
    """
    for block in file.blocks():
        known, text = (
            _lines_pattern(keys, inner if events else None),
            pl.Series([file.decode(block)]),
        )
        if text.str.contains(known).item():
            continue
        lines, records = text.str.split("\n")[0], []
        for line in lines.filter(~lines.str.contains(known)):
            with suppress(ValueError, RecursionError):  # The reader names a broken line.
                records.append(json.loads(line))
        keys = _keys([dict.fromkeys(keys), *records])
        lists = (r[events] for r in records if isinstance(r, dict) and _is_events(r.get(events)))
        inner = _keys([dict.fromkeys(inner), *(event for each in lists for event in each)])
        if len(keys) + len(inner) > MAX_COLUMNS:
            break
    return keys, inner


@lru_cache(maxsize=1)
def _lines_pattern(keys: tuple[str, ...], inner: tuple[str, ...] | None) -> str:
    """A pattern for lines that have only these keys, and whose events have only the `inner`."""
    anything = _STRING
    for _ in range(_DEPTH):
        anything = rf'{_STRING}|\{{(?:[^"{{}}]|{anything})*\}}'
    nested = anything if inner is None else f"{_STRING}|{_object_pattern(inner, anything)}"
    return rf"^(?:\s|{_object_pattern(keys, nested)})*$"


def _object_pattern(keys: Sequence[str], value: str) -> str:
    """A pattern for an object in which a colon follows only these keys, except within a `value`."""
    return rf'\{{(?:[^":{{}}]|(?:{_any_of(keys)}) *:|{value})*\}}'


def _any_of(keys: Sequence[str]) -> str:
    """A pattern for any of the keys as JSON writes it, with or without escapes."""
    quoted = {json.dumps(key, ensure_ascii=escaped) for key in keys for escaped in (True, False)}
    return "|".join(map(pl.escape_regex, sorted(quoted)))


def _is_events(value: object) -> bool:
    """Whether the value is a list of objects."""
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)
