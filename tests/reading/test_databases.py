"""SQLite, and DuckDB where it is installed."""

import sqlite3
import sys
from contextlib import closing
from functools import partial
from importlib import import_module

import pytest

import splitaudit
from splitaudit.errors import ChoiceError, InputError
from splitaudit.reading.formats import databases

COLUMNS = "(user_id integer, item_id integer, ts integer)"
T = 1_700_000_000


def table(name, *users):
    rows = ", ".join(f"({user}, {n}, {T + user})" for n, user in enumerate(users))
    return f"create table {name} {COLUMNS}; insert into {name} values {rows};"


def create(path, library, *statements):
    with closing(import_module(library).connect(path)) as connection:
        getattr(connection, "executescript", connection.execute)("".join(statements))
    return path


@pytest.fixture
def sqlite(tmp_path):
    return partial(create, tmp_path / "shop #1?.data", "sqlite3")


@pytest.fixture(params=["sqlite3", pytest.param("duckdb", marks=pytest.mark.extras)])
def database(request, tmp_path):
    return partial(create, tmp_path / "shop #1.data", request.param)


def test_the_only_table_that_fits_is_read_after_its_changes(read, database):
    path = database(
        table("clicks", 3, 1, 2, 9),
        "create table users (user_id integer, name text);",
        "create view broken as select user_id, name as item_id from users; drop table users;",
        "create index covering on clicks (user_id, item_id, ts);",
        "delete from clicks where user_id = 1; update clicks set item_id = 7 where user_id = 3;",
    )
    before = path.read_bytes()
    found = read(path)

    assert sorted(zip(found["user"], found["item"], strict=True))[1] == ("3", "7")
    assert [user for user in found["user"] if user != "3"] == ["2", "9"]
    assert found.source.resolved["table"] == "clicks"
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_several_tables_are_listed_and_any_name_may_be_chosen(read, database):
    odd = 'a "b"; drop table c.d --'
    quoted = '"' + odd.replace('"', '""') + '"'
    path = database(table(quoted, 1, 2), f"create view Recent as select * from {quoted} limit 1;")
    for options in ({}, {"table": "other"}):
        with pytest.raises(ChoiceError) as raised:
            read(path, **options)
        assert [own[1] for own in raised.value.choices] == [
            "data.table=Recent",
            f"data.table={odd}",
        ]

    assert read(path, table=odd)["user"] == ["1", "2"]
    assert read(path, table="recent")["user"] == ["1"]


def test_tables_named_for_subsets_are_a_split(database):
    path = database(table("train", 1, 2, 3), table("test", 4), table("events", 1, 2, 3, 4, 5))
    result = splitaudit.report(path)

    assert (result.stats["train"].events, result.stats["test_target"].events) == (3, 1)
    assert splitaudit.report(train=path, test=path).stats == result.stats
    assert "without events" in " ".join(result.audit.notes)
    assert splitaudit.report(path, {"data": {"table": "events"}}).stats["raw"].events == 5


def test_a_database_without_rows_is_refused(read, database):
    with pytest.raises(InputError, match="no rows"):
        read(database(f"create table clicks {COLUMNS};"))
    with pytest.raises(InputError, match="no tables"):
        read(database("drop table clicks;"))


def test_a_damaged_database_is_refused(read, database):
    path = database(table("clicks", 1))
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(InputError, match="cannot be read"):
        read(path)


def test_loose_types_are_read_as_text_would_be(read, sqlite, small_blocks, monkeypatch):
    monkeypatch.setattr(databases, "_FETCHED_ROWS", 4)
    users = ["1"] * 30 + ["'1'", "1.0", "'007'", "x'ff00'", "null", "''", str(2**53 + 1)]
    rows = ", ".join(f"({user}, 1, '2024-03-01 00:00:00', 4.5)" for user in users)
    found = read(
        sqlite(f"create table t (user, item, at, rating); insert into t values {rows};"), time="at"
    )

    assert found["user"] == ["1"] * 32 + ["007", "ff00", None, None, str(2**53 + 1)]
    assert {*found["time"], *found["rating"]} == {1_709_251_200 * 10**9, 4.5}


@pytest.mark.parametrize("kind", ["", "without rowid"])
def test_an_index_does_not_change_the_order(read, sqlite, kind):
    path = sqlite(
        f"create table t (id text primary key, user, item, wide) {kind};",
        "insert into t values ('a', 9, 1, ''), ('b', 8, 1, ''); create index i on t (user, item);",
    )
    assert read(path)["user"] == ["9", "8"]


def test_what_a_writer_has_committed_to_its_log_is_read(read, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as writer:
        writer.executescript("pragma journal_mode = wal;" + table("clicks", 1, 2))
        writer.execute("delete from clicks")

        assert read(tmp_path / "shop.db")["user"] == read(tmp_path)["user"] == ["1", "2"]


@pytest.mark.parametrize("writable", [True, False])
def test_nothing_is_changed_or_left_behind(read, sqlite, monkeypatch, writable):
    path = sqlite("pragma journal_mode = wal;", table("clicks", 1, 2))
    before = path.read_bytes(), path.stat().st_mtime_ns
    monkeypatch.setattr(databases.os, "access", lambda one, _: writable or one != path)

    assert read(path)["user"] == ["1", "2"]
    assert [*path.parent.glob("shop*")] == [path]
    assert (path.read_bytes(), path.stat().st_mtime_ns) == before


def test_a_locked_database_says_so(read, sqlite, monkeypatch):
    path = sqlite(table("clicks", 1))
    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, timeout=0))
    with closing(sqlite3.connect(path)) as writer:
        writer.execute("begin exclusive")
        with pytest.raises(InputError, match=r"locked.* audit a copy"):
            read(path)


@pytest.mark.extras
def test_other_schemas_and_types_of_duckdb(read, tmp_path):
    path = create(
        tmp_path / "shop.db",
        "duckdb",
        "create schema web; create schema app; create table web.clicks as select ",
        "'00000000-0000-0000-0000-000000000001'::uuid as user_id, 7::hugeint as item_id, ",
        "timestamptz '2024-03-01 01:00:00+01' as ts, 'buy'::enum('buy') as event, ",
        "interval 1 day as stay;" + table("app.clicks", 1),
    )
    with pytest.raises(ChoiceError, match="several tables"):
        read(path, table="clicks")
    assert read(path, table="web.clicks").events == [
        ("00000000-0000-0000-0000-000000000001", "7", 1_709_251_200 * 10**9)
    ]
    assert read(path, table="web.clicks", columns=["stay"])["column:stay"] == ["1 day"]


@pytest.mark.parametrize(
    ("library", "extra", "file"),
    [
        ("duckdb", "duckdb", "t"),
        ("deltalake", "delta", "t/_delta_log/0.json"),
        ("pyiceberg", "iceberg", "t/metadata/v1.metadata.json"),
    ],
)
def test_a_missing_extra_gives_its_install_line(read, write, monkeypatch, library, extra, file):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InputError, match=rf"pip install 'splitaudit\[{extra}\]'"):
        read(write({file: "checksumDUCK@\0\0\0"}) / "t")
