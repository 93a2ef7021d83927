"""Reads a sample of live traffic, of which only the times, event types and segments count."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, ClassVar

import polars as pl

from splitaudit.data.schema import Role, Schema
from splitaudit.errors import InputError
from splitaudit.reading import conversion
from splitaudit.reading.conversion import Conversion, Field
from splitaudit.reading.nested.tables import unnested
from splitaudit.reading.opening import open_tables
from splitaudit.reading.options import PLUS, DataOptions
from splitaudit.reading.roles import candidates
from splitaudit.reading.tables import RawTable, key_of
from splitaudit.reading.times.inference import TimeColumn, infer_times
from splitaudit.structs import struct

# These describe the log's own files, and the sample may be in another format.
_OF_THE_LOG = {"format", "separator", "header", "encoding", "sheet", "table", "time_unit"}


@struct
class ProductionSample:
    """`rows` has those of the log's event types and segments that the sample has too.

    They have the log's names. `TIME` is in epoch seconds, if there are dates. `USER` has the
    users, or where there are none, a number for each row.
    """

    TIME: ClassVar[str] = ":time"
    USER: ClassVar[str] = ":user"

    name: str
    rows: pl.DataFrame
    bytes: int | None = None

    @property
    def users(self) -> int:
        return self.rows[self.USER].n_unique()


def read_production(data: Any, schema: Schema, options: DataOptions) -> ProductionSample:
    """Reads the columns of the log's `schema`. The sample needs no users, items or times."""
    options = DataOptions(**options.model_dump(exclude=_OF_THE_LOG, exclude_defaults=True))
    [tables] = unnested(open_tables([data], options), options)
    name = tables[0].name + (f" and {len(tables) - 1} more" if tables[1:] else "")
    batches = [batch for table in tables for batch in _batches(table, schema, options)]
    if not batches:
        raise InputError(f"The production sample {name} has no rows. Give one with an event a row.")
    shared = [column for column in batches[0].columns if all(column in b for b in batches)]
    rows = pl.concat([batch[shared] for batch in batches], how="vertical_relaxed")
    numbers = pl.format("row {}", pl.int_range(pl.len()))
    users = [pl.col(ProductionSample.USER).cast(pl.String)] * (ProductionSample.USER in rows)
    users_or_rows = pl.coalesce(*users, numbers).alias(ProductionSample.USER)
    size = sum(table.bytes or 0 for table in tables) or None
    return ProductionSample(name, rows.with_columns(users_or_rows), size)


def _batches(table: RawTable, schema: Schema, options: DataOptions) -> Iterator[pl.DataFrame]:
    """One table's typed rows. Raises if it has nothing to compare."""
    by_key = {key_of(column): column for column in table.columns}
    roles = {r: _column(r, schema, by_key) for r in (Role.USER, Role.TIME, Role.EVENT)}
    cells = partial(conversion.to_cells, options.missing, False)
    fields = {s: Field(by_key[key_of(s)], cells) for s in schema.segments if key_of(s) in by_key}
    if (types := roles[Role.EVENT]) and Role.EVENT in schema.roles:
        fields[schema.roles[Role.EVENT]] = Field(types, cells)
    if time := roles[Role.TIME]:
        table = table.with_time(time, options.time_format)
        times = infer_times([TimeColumn(table, time, options)], options)
        per_second = times.clock.per_second
        ticks = partial(conversion.to_ticks, times.formats[0], per_second, options)
        if times.clock.dated:
            fields[ProductionSample.TIME] = Field(time, lambda own: ticks(own) // per_second)
    if not fields:
        raise InputError(
            f"The production sample {table.name} has no times, event types or segments among its "
            f"columns ({', '.join(table.columns[:12])}). Give its columns the log's names, and "
            "name the segments in data.segments."
        )
    if user := roles[Role.USER]:
        fields[ProductionSample.USER] = Field(user, cells)
    return Conversion(table, fields)()


def _column(role: Role, schema: Schema, by_key: Mapping[str, str]) -> str | None:
    """The column that is named like the log's for this role, or else has a usual name for it."""
    keys = [key_of(part) for part in schema.roles.get(role, "").split(PLUS)]
    if all(key in by_key for key in keys):
        return PLUS.join(by_key[key] for key in keys)
    return next(iter(candidates(role, [*by_key.values()])), None)
