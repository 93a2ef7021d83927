"""A database whose tables are the subsets of a split."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from splitaudit.reading.files import local_names, shown
from splitaudit.reading.formats.databases import SQLITE_MAGIC, DuckDB, SQLite, is_duckdb
from splitaudit.reading.layouts.folders import by_subset
from splitaudit.reading.opening import data_file
from splitaudit.reading.options import DataOptions
from splitaudit.reading.tables import RawTable
from splitaudit.results import Subset


def subset_tables(data: Any, options: DataOptions) -> dict[Subset, list[RawTable]]:
    """The table of each subset, if the data is one database with a train and a test table.

    Where `data.table` is set, or several tables are named for one subset, there are none.
    """
    paths = local_names(data)
    alone = len(paths) == (len(data) if isinstance(data, list | tuple) else 1) == 1
    if options.table or not alone or not os.path.isfile(paths[0]):  # noqa: PTH113
        return {}
    file = data_file(paths[0], shown(paths[0]), options)
    if not (file.magic == SQLITE_MAGIC or is_duckdb(file)):
        return {}
    database = (DuckDB if is_duckdb(file) else SQLite)(file.path, file.name)
    names = {Path(table.replace("/", " ")): table for table in database.tables}
    fitting = [path for path, table in names.items() if database.fits(table, options)]
    named = {subset: [names[path] for path in own] for subset, own in by_subset(fitting).items()}
    if not {"train", "test_target"} <= named.keys() or max(map(len, named.values())) > 1:
        return {}
    others = [names[path] for path in fitting if [names[path]] not in named.values()]
    note = f"The tables of {file.name} were read as a split"
    note += (
        f", without {', '.join(others)}. To read one as a log, set data.table." if others else "."
    )
    return {
        subset: [replace(database.table(table), name=f"{file.name} ({table})", notes=(note,))]
        for subset, [table] in named.items()
    }
