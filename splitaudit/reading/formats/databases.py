"""The adapters for SQLite and DuckDB files, which are only read."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from tempfile import gettempdir
from typing import Any, ClassVar

import polars as pl

from splitaudit.errors import ChoiceError, InputError
from splitaudit.reading.cells import tidied
from splitaudit.reading.formats.libraries import refusing, require, scanned_table
from splitaudit.reading.options import NONE, DataOptions
from splitaudit.reading.roles import candidates, find_column
from splitaudit.reading.streams import DataFile
from splitaudit.reading.tables import RawTable
from splitaudit.structs import struct

SQLITE_MAGIC = b"SQLite format 3\0"
_FETCHED_ROWS = 50_000
_NOT_IN_POLARS = "INTERVAL|UNION|VARIANT"
_MOST_LISTED = 20


@struct
class Database(ABC):
    """A database file. Each reading has a connection of its own, and is one query."""

    format: ClassVar[str]
    _TABLES: ClassVar[str]
    """The query for each table's and view's schema and name."""

    path: Path
    name: str

    @classmethod
    def open(cls, file: DataFile, options: DataOptions) -> RawTable:
        """Opens the table that `data.table` names, or else the only one that could be the log."""
        database = cls(file.path, file.name)
        tables = database.tables
        if not tables:
            raise InputError(f"{file.name} has no tables. Give a database with one event a row.")
        if wanted := options.table:
            alike = [t for t in tables if wanted.casefold() in map(str.casefold, _names(t))]
            chosen = [wanted] if wanted in tables else alike
            cause = f"has {'several tables' if chosen else 'no table'} called {wanted!r}"
        else:
            chosen = [t for t in tables if len(tables) == 1 or database.fits(t, options)]
            cause = f"has {len(chosen)} tables that could be the log"
            cause = cause if chosen else "has no table with usual names for a user and an item"
        if len(chosen) != 1:
            raise ChoiceError(
                f"{file.name} {cause}. Say which table to read:",
                [["--set", f"data.table={t}"] for t in (chosen or [*tables])[:_MOST_LISTED]],
            )
        return database.table(chosen[0])

    @cached_property
    def tables(self) -> dict[str, str]:
        """Each table and view, as `data.table` names it and as SQL does."""
        with self._connected() as connection:
            return {
                name if schema == "main" else f"{schema}.{name}": _quoted(schema, name)
                for schema, name in connection.execute(self._TABLES).fetchall()
            }

    def fits(self, table: str, options: DataOptions) -> bool:
        """Whether it has a user, an item and any time that was named. A broken view has not."""
        with suppress(InputError):
            bare = RawTable(self.name, self.format, self._columns(table), lambda _: iter(()), 0)
            given = {"user": options.user, "item": options.item, "time": options.time or NONE}
            return all(
                find_column(bare, own, f"data.{role}") if own else candidates(role, bare.columns)
                for role, own in given.items()
                if str(own).lower() != NONE or own is None
            )
        return False

    def table(self, table: str) -> RawTable:
        """Opens one of the `tables`."""
        source = self.tables[table]
        with self._connected() as connection:
            [(rows,)] = connection.execute(f"SELECT count(*) FROM {source}").fetchall()
            scan = partial(self._scan, source + self._order(connection, table))
        return replace(
            scanned_table(self.name, self.format, self._columns(table), rows, scan),
            found={"table": table},
            notes=(f"The table {table!r} of {self.name} was read.",),
        )

    def _columns(self, table: str) -> tuple[str, ...]:
        with self._connected() as connection:
            cursor = connection.execute(f"SELECT * FROM {self.tables[table]} LIMIT 0")
            return tuple(column[0] for column in cursor.description)

    def _scan(
        self, source: str, columns: Sequence[str], limit: int | None
    ) -> Iterator[pl.DataFrame]:
        query = f"SELECT {', '.join(map(_quoted, columns))} FROM {source}"
        with self._connected() as connection:
            yield from self._batches(connection, f"{query} LIMIT {limit}" if limit else query)

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        remedy = "If a program has it open, close that or audit a copy."
        with refusing(self.name, remedy), closing(self._connect()) as connection:
            yield connection

    @abstractmethod
    def _connect(self) -> Any: ...

    @abstractmethod
    def _batches(self, connection: Any, query: str) -> Iterator[pl.DataFrame]: ...

    def _order(self, connection: Any, table: str) -> str:
        """What must follow the table's name for its rows to come as they are stored."""
        return ""


class SQLite(Database):
    """A column may hold any mix of types, so its cells are read as those of a CSV file are."""

    format = "sqlite"
    _TABLES = (
        "SELECT 'main', name FROM sqlite_master "
        "WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' ORDER BY name"
    )

    def table(self, table: str) -> RawTable:
        raw = super().table(table)
        return replace(raw.wrapped(_as_text), read_quickly=partial(_as_text, raw.read))

    def _connect(self) -> Any:
        import sqlite3

        connection = sqlite3.connect(self._uri, uri=True, check_same_thread=False)
        connection.execute("PRAGMA query_only = ON")
        return connection

    @cached_property
    def _uri(self) -> str:
        """How to open the file so that nothing is left beside it.

        Even to read, a database with a write-ahead log needs two further files, which would lock
        its owner out if another user left them. Only a connection that could write removes them.
        """
        real = self.path.resolve()
        if has_journal(real):  # They are another program's, and its log must stay as it is.
            return f"{real.as_uri()}?mode=ro"
        if all(os.access(path, os.W_OK) for path in (real, real.parent)):
            return f"{real.as_uri()}?mode=rw"
        with real.open("rb") as file:
            has_log = file.read(19).endswith(b"\2")
        return f"{real.as_uri()}?mode=ro&immutable={has_log:d}"

    def _order(self, connection: Any, table: str) -> str:
        """An index that covers the columns would otherwise give the rows in its own order."""
        keys = connection.execute(
            # Only without rowids is the primary key's index the table itself, with no rowid in it.
            "SELECT part.name FROM pragma_index_list(?) own, pragma_index_info(own.name) part "
            "WHERE origin = 'pk' AND -1 NOT IN (SELECT cid FROM pragma_index_xinfo(own.name)) "
            "ORDER BY seqno",
            [table],
        ).fetchall()
        return f" ORDER BY {', '.join(_quoted(*key) for key in keys)}" if keys else " NOT INDEXED"

    def _batches(self, connection: Any, query: str) -> Iterator[pl.DataFrame]:
        cursor = connection.execute(query)
        columns = [column[0] for column in cursor.description]
        while rows := cursor.fetchmany(_FETCHED_ROWS):
            cells = (_integers_or_text([row[n] for row in rows]) for n in range(len(columns)))
            yield pl.DataFrame(dict(zip(columns, cells, strict=True)))


class DuckDB(Database):
    format = "duckdb"
    _TABLES = (
        "SELECT table_schema, table_name FROM information_schema.tables "
        "WHERE table_catalog = current_database() ORDER BY ALL"
    )

    def _connect(self) -> Any:
        config = {
            "threads": 1,  # With more, a view that joins or groups has no fixed order.
            "memory_limit": "256MB",  # It would otherwise keep every block that it has read.
            "temp_directory": str(Path(gettempdir(), f"splitaudit-duckdb-{os.getpid()}")),
            "autoinstall_known_extensions": False,
        }
        duckdb = require("duckdb", "duckdb", self.name)
        return duckdb.connect(self.path, read_only=True, config=config)

    def _batches(self, connection: Any, query: str) -> Iterator[pl.DataFrame]:
        rows = connection.sql(query)
        columns = (
            f"{name}::VARCHAR AS {name}" if re.search(_NOT_IN_POLARS, str(kind)) else name
            for name, kind in zip(map(_quoted, rows.columns), rows.types, strict=True)
        )
        reader = rows.project(", ".join(columns)).arrow(_FETCHED_ROWS)
        yield from map(pl.DataFrame, reader)


def has_journal(path: Path) -> bool:
    """Whether SQLite has left a journal beside the file, as it does while it has it in use."""
    return any(os.path.exists(f"{path}-{kind}") for kind in ("wal", "journal"))  # noqa: PTH110


def is_duckdb(file: DataFile) -> bool:
    """Whether the file has DuckDB's mark after its checksum, and then a version's number."""
    return file.magic[8:12] == b"DUCK" and file.magic.endswith(b"\0")


def _names(table: str) -> tuple[str, ...]:
    """What a table may be called: also without its schema, or with the default one."""
    return table, table.partition(".")[2], f"main.{table}"


def _quoted(*names: str) -> str:
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def _integers_or_text(cells: list[Any]) -> pl.Series:
    kinds = set(map(type, cells)) - {type(None)}
    if kinds <= {int}:
        return pl.Series(cells, dtype=pl.Int64)
    if kinds in ({float}, {str}):
        return pl.Series(cells).cast(pl.String)
    text = [cell if cell is None or type(cell) is bytes else str(cell).encode() for cell in cells]
    return tidied(pl.Series(text, dtype=pl.Binary), ())


def _as_text(
    read: Any, columns: Sequence[str], integers: Sequence[str] = ()
) -> Iterator[pl.DataFrame]:
    """The batches with every column as text, except that those named may stay `integers`."""
    for rows in read(columns):
        yield pl.DataFrame(c if c.name in integers else c.cast(pl.String) for c in rows)
