"""Finds the row that names the columns, below any title."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from splitaudit.reading.names import candidates
from splitaudit.reading.options import NONE, DataOptions
from splitaudit.reading.tables import distinct, key_of, numbered

ROWS_SEEN = 50
_VALUE = re.compile(r"[-+]?\d[\d\sTZ:/.,+-]*")
_RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?$")

Row = Sequence[str]


@dataclass(frozen=True)
class Heading:
    """`titles` rows come before the header, or before the data where there is no header."""

    titles: int
    header: bool
    columns: tuple[str, ...]
    recognised: bool = False
    recbole: bool = False

    @property
    def skipped(self) -> int:
        return self.titles + self.header


def find_heading(rows: Sequence[Row], options: DataOptions) -> Heading:
    filled = {i: row for i, row in enumerate(rows) if sum(bool(c.strip()) for c in row) > 1}
    if options.header is not False:
        for index, row in filled.items():
            if _names_user_and_item(row, options) and not any(map(_is_value, (row[0], row[-1]))):
                return _named(index, row, recognised=True)
    body = {i: row for i, row in filled.items() if not row[0].startswith("#")}
    if not body:
        return Heading(0, False, numbered(1))
    width = Counter(map(len, body.values())).most_common(1)[0][0]
    index, *below = (i for i, row in body.items() if len(row) == width)
    if _is_header(body[index], [body[i] for i in below], options):
        return _named(index, body[index], _names_user_and_item(body[index], options))
    return Heading(min(body), False, numbered(width))


def _named(index: int, row: Row, recognised: bool) -> Heading:
    recbole = all(_RECBOLE_TYPE.search(cell.strip()) for cell in row)
    return Heading(index, True, distinct(_untyped(row)), recognised, recbole)


def _untyped(row: Row) -> list[str]:
    return [_RECBOLE_TYPE.sub("", cell.strip()) for cell in row]


def _names(row: Row, role: str, options: DataOptions) -> bool:
    given, cells = getattr(options, role), _untyped(row)
    if isinstance(given, str) and not given.isdigit() and given.lower() != NONE:
        given = key_of(_RECBOLE_TYPE.sub("", given))
        if given in map(key_of, cells):
            return True
    return bool(candidates(role, cells))


def _names_user_and_item(row: Row, options: DataOptions) -> bool:
    return _names(row, "user", options) and _names(row, "item", options)


def _is_value(cell: str) -> bool:
    return bool(_VALUE.fullmatch(cell.strip()))


def _is_header(row: Row, below: Sequence[Row], options: DataOptions) -> bool:
    if options.header is not None:
        return options.header
    if _names_user_and_item(row, options):
        return True
    if any(map(_is_value, row)):
        return False
    words_above_values = any(
        name.strip() not in options.missing and all(map(_is_value, cells))
        for name, *cells in zip(row, *below, strict=True)
        if cells
    )
    return words_above_values or any(_names(row, r, options) for r in ("user", "item", "time"))
