"""Each form of file against its library's own reader plus the audit of the same rows in Parquet.

The first argument is the number of events, and any others choose forms by name.
"""

import json
import pickle
import sqlite3
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import scipy.sparse

from benchmarks.harness import Cost, in_turns, show, splitaudit
from benchmarks.logs import RATINGS, generate

_READERS = {
    ".json": "import json, sys; json.load(open(sys.argv[1]))",
    ".pkl": "import pickle, sys; pickle.load(open(sys.argv[1], 'rb'))",
    ".npy": "import numpy, sys; numpy.load(sys.argv[1], allow_pickle=True)",
    ".npz": "import scipy.sparse, sys; scipy.sparse.load_npz(sys.argv[1])",
    ".parquet": "import polars, sys; polars.read_parquet(sys.argv[1])",
    ".csv": "import polars, sys; polars.read_csv(sys.argv[1])",
    ".txt": "import sys; [line.split() for line in open(sys.argv[1])]",
    ".tsv": "import polars, sys; polars.read_csv(sys.argv[1], separator='\\t', has_header=False)",
    ".delta": "import polars, sys; polars.read_delta(sys.argv[1])",
    ".iceberg": "import glob, sys; from pyiceberg.table import StaticTable; "
    "StaticTable.from_metadata(max(glob.glob(sys.argv[1] + '/metadata/*.json'))).scan().to_arrow()",
    ".sqlite": "import sqlite3, sys; "
    "sqlite3.connect(sys.argv[1]).execute('select * from log').fetchall()",
    ".duckdb": "import duckdb, sys; "
    "duckdb.connect(sys.argv[1], read_only=True).sql('from log').pl()",
}
_PADDED_TO = 50


def lists(log: pl.DataFrame) -> pl.DataFrame:
    return log.group_by("user_id", maintain_order=True).agg(pl.all())


def by_user(log: pl.DataFrame) -> dict[int, list[int]]:
    return dict(lists(log).iter_rows())


def matrix(log: pl.DataFrame) -> scipy.sparse.coo_matrix:
    return scipy.sparse.coo_matrix((np.ones(len(log)), tuple(log.to_numpy().T)))


def padded(log: pl.DataFrame) -> pl.DataFrame:
    """Each user's events in lists of one width."""
    piece = pl.int_range(pl.len()).over("user_id") // _PADDED_TO
    rows = log.group_by("user_id", piece=piece).agg("item_id").drop("piece")
    return rows.with_columns(pl.col("item_id").list.concat([0] * _PADDED_TO).list.head(_PADDED_TO))


def as_text(rows: pl.DataFrame) -> pl.DataFrame:
    joined = pl.col("item_id").cast(pl.List(str)).list.join(", ")
    return rows.with_columns(item_id="[" + joined + "]")


def write_lines(log: pl.DataFrame, path: Path, line: str) -> None:
    """A line for each user, from a template of the `user`, their `items` and their `last`."""
    rows = ((user, " ".join(map(str, own)), own[-1]) for user, own in by_user(log).items())
    path.write_text("".join(line.format(user=u, items=i, last=last) for u, i, last in rows))


def labelled(log: pl.DataFrame) -> pl.DataFrame:
    """The log with MMRec's column, which puts a tenth each in validation and test."""
    return log.with_columns(x_label=(pl.int_range(pl.len()) % 10 - 7).clip(0))


def dump(value: object, path: Path) -> None:
    path.write_bytes(json.dumps(value).encode() if path.suffix == ".json" else pickle.dumps(value))


def write_iceberg(log: pl.DataFrame, path: Path) -> None:
    from pyiceberg.catalog.sql import SqlCatalog

    catalog = SqlCatalog("forms", uri="sqlite:///:memory:")
    catalog.create_namespace("forms")
    rows = log.to_arrow()
    catalog.create_table("forms.log", rows.schema, location=path.as_uri()).append(rows)


def write_sqlite(log: pl.DataFrame, path: Path) -> None:
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(f"create table log ({', '.join(log.columns)})")
        database.executemany("insert into log values (?, ?, ?)", log.iter_rows())


def write_duckdb(log: pl.DataFrame, path: Path) -> None:
    import duckdb

    with duckdb.connect(path) as database:
        database.from_arrow(log.to_arrow()).create("log")


def in_parts(log: pl.DataFrame) -> pl.DataFrame:
    """The log with its time in six columns, from the year to the second."""
    time = pl.from_epoch("timestamp").dt
    units = ("year", "month", "day", "hour", "minute", "second")
    return log.with_columns(**{unit: getattr(time, unit)() for unit in units}).drop("timestamp")


# For each file: whether it has times, and how to write it.
FORMS: dict[str, tuple[bool, Callable[[pl.DataFrame, Path], object]]] = {
    "records.json": (True, lambda log, path: log.write_json(path)),
    "lists.json": (False, lambda log, path: dump(by_user(log), path)),
    "lists.pkl": (False, lambda log, path: dump(by_user(log), path)),
    "tuples.pkl": (True, lambda log, path: dump(log.rows(), path)),
    "numpy-scalars.pkl": (
        False,
        lambda log, path: dump({u: [*np.array(own)] for u, own in by_user(log).items()}, path),
    ),
    "frame.pkl": (True, lambda log, path: log.to_pandas().to_pickle(path)),
    "coo.pkl": (False, lambda log, path: dump(matrix(log), path)),
    "rows.npy": (True, lambda log, path: np.save(path, log.to_numpy())),
    "lists.npy": (False, lambda log, path: np.save(path, by_user(log))),
    "csr.npz": (False, lambda log, path: scipy.sparse.save_npz(path, matrix(log).tocsr())),
    "lists.parquet": (True, lambda log, path: lists(log).write_parquet(path)),
    "padded.parquet": (False, lambda log, path: padded(log).write_parquet(path)),
    "lists.csv": (False, lambda log, path: as_text(lists(log)).write_csv(path)),
    "colons.txt": (False, lambda log, path: write_lines(log, path, "{user}:{items}\n")),
    "sessions.txt": (False, lambda log, path: write_lines(log, path, "{last} {items}\n")),
    "triples.tsv": (
        True,
        lambda log, path: log.write_csv(path, separator="\t", include_header=False),
    ),
    "subsets.csv": (True, lambda log, path: labelled(log).write_csv(path)),
    "log.delta": (True, lambda log, path: log.write_delta(path)),
    "log.iceberg": (True, write_iceberg),
    "log.sqlite": (True, write_sqlite),
    "log.duckdb": (True, write_duckdb),
    "calendar.parquet": (True, lambda log, path: in_parts(log).write_parquet(path)),
}


def main(events: str = "5_000_000", *names: str) -> None:
    log = generate(RATINGS, int(events)).with_columns(pl.col("item_id") + 1)
    log = log.unique(["user_id", "item_id"], keep="first", maintain_order=True)
    with tempfile.TemporaryDirectory() as scratch:
        for name in names or FORMS:
            timed, write = FORMS[name]
            rows = log if timed else log.drop("timestamp")
            path, plain = Path(scratch, name), Path(scratch, "rows.parquet")
            write(rows, path)
            (labelled(rows) if name == "subsets.csv" else rows).write_parquet(plain)
            own, audit, reader = in_turns(
                *(splitaudit("report", file, "-o", Path(scratch, "out")) for file in (path, plain)),
                [sys.executable, "-c", _READERS[path.suffix], path],
            )
            show(name, own, Cost(audit.seconds + reader.seconds, audit.bytes + reader.bytes))


if __name__ == "__main__":
    main(*sys.argv[1:])
