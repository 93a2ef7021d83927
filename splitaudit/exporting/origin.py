"""The source's own columns: their names, order and types, and which has which role."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from splitaudit.data.schema import EXTRA, Part, Source
from splitaudit.reading.conversion import Conversion
from splitaudit.reading.opening import open_tables
from splitaudit.reading.options import DataOptions
from splitaudit.reading.roles import find_column
from splitaudit.reading.sources import EXPORTED_AS, ColumnMapping, by_session_if_guests, cast_alike
from splitaudit.reading.times.numeric import PER_SECOND

_TYPED = ("parquet", "ipc", None)


@dataclass(frozen=True)
class Origin:
    """A column's type is None where the files disagree on it, or are text and have no types.

    With `epochs`, the times are whole numbers, so many a second, and the ticks can give them back.
    `spelt_alike` says whether one `data` section can read all the times as they came.
    """

    types: Mapping[str, pl.DataType | None]
    roles: Mapping[str, str]
    epochs: int | None
    spelt_alike: bool

    @staticmethod
    def of(data: Any, options: DataOptions, source: Source) -> "Origin":
        casts = by_session_if_guests(cast_alike(open_tables([data], options)[0], options), options)
        first = casts[0]
        shared = {
            r: column for r, column in first.roles.items() if all(r in c.roles for c in casts)
        }
        names = {column: column for column in first.table.columns}
        if not first.table.header:
            names |= {column: EXPORTED_AS.get(r, r) for r, column in reversed(shared.items())}
        seen = dict(zip(names, zip(*_schemas(casts), strict=True), strict=True))
        typed = all(cast.table.format in _TYPED for cast in casts)
        types = {names[c]: t[0] if typed and len(set(t)) == 1 else None for c, t in seen.items()}
        roles = {role: names[column] for role, column in shared.items()}

        times = set(seen.get(shared.get("time", ""), ()))
        stamps = {dtype.is_temporal() for dtype in times}
        settled = source.resolved.get("time_unit") or source.resolved.get("time_format")
        alike = len(times) == 1 if True in stamps else bool(settled)
        whole = (dtype := types.get(roles.get("time", ""))) is not None and dtype.is_integer()
        epochs = PER_SECOND.get(source.resolved["time_unit"]) if whole else None
        return Origin(types, roles, epochs, alike or not source.clock.dated)

    def lightened(self, source: Source) -> Source:
        """The source without a second copy of times that the ticks can give back."""
        if self.epochs is None and self.spelt_alike:
            return source
        copy = EXTRA + self.roles["time"]
        return replace(source, parts=[_without(part, copy) for part in source.parts])


def _without(part: Part, column: str) -> Part:
    assert isinstance(part.batches, Conversion)
    fields = {name: field for name, field in part.batches.fields.items() if name != column}
    return replace(part, batches=replace(part.batches, fields=fields))


def _schemas(casts: Sequence[ColumnMapping]) -> list[list[pl.DataType]]:
    """The types in each file that has rows, in the order of the first file's columns."""
    columns = casts[0].table.columns
    samples = (
        cast.table.first_rows([find_column(cast.table, name, "The export") for name in columns])
        for cast in casts
    )
    return [sample.dtypes for sample in samples if sample.height]
