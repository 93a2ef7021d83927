"""Opens a split that another tool made, or that was exported from here."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from splitaudit.data.clock import Clock
from splitaudit.data.schema import Source
from splitaudit.errors import ChoiceError, InputError
from splitaudit.options import MOST_FOLDS
from splitaudit.reading import sources
from splitaudit.reading.files import absolute, folder_of, shown, unread_files
from splitaudit.reading.formats.lists import LIST_FORMATS
from splitaudit.reading.formats.shapes.rows import MATRIX_NOTE
from splitaudit.reading.layouts.baskets import with_own_numbers, with_usual_basket
from splitaudit.reading.layouts.databases import subset_tables
from splitaudit.reading.layouts.folders import (
    FLAGS,
    INPUT_OF,
    holds_split,
    negatives_beside,
    negatives_of,
    split_files,
)
from splitaudit.reading.layouts.labelled import subset_column
from splitaudit.reading.layouts.logs import log_tables, without_side_files
from splitaudit.reading.layouts.sequences import Place, sequence_source
from splitaudit.reading.nested.tables import unnested
from splitaudit.reading.opening import open_tables
from splitaudit.reading.options import NONE, DataOptions
from splitaudit.reading.roles import has_values, reference_to
from splitaudit.reading.tables import RawTable
from splitaudit.results import Subset

_MOST_TARGETS = 50  # That every user of a split could have exactly.
_FEW_LINES = 20


def is_split(data: Any) -> bool:
    """Whether this is a folder with the subsets of a split, rather than the parts of a log."""
    folder = folder_of(data)
    return folder is not None and holds_split(folder)


def log_and_split(data: Any) -> tuple[Any, Any] | None:
    """The full log and the folder of its split, if the data is a list of just those."""
    given = data if isinstance(data, list | tuple) and len(data) > 1 else ()
    folders = [one for one in given if isinstance(one, str | os.PathLike) and is_split(one)]
    if len(folders) != 1:
        return None
    return [one for one in given if one is not folders[0]], folders[0]


def open_split(
    folder_or_files: Any,
    options: DataOptions,
    *,
    log: Any = None,
    columns: Sequence[str] = (),
    declared: Sequence[str] = (),
) -> Source:
    """Opens a split as one source, with a part for each file.

    The full `log` comes first if there is one, and then each fold's subsets.
    """
    given: dict[Place, Any] = {} if log is None else {("raw", None): log}
    for place, data in _data_by_place(folder_or_files).items():
        given[place] = subset_tables(data, options).get(place[0], data)
    copies = any(subset in ("raw", *INPUT_OF.values()) for subset, _ in given)
    opened = unnested(_opened(given, options), options, copies=copies)
    tables = dict(zip(given, opened, strict=True))
    options = with_usual_basket(options, [table for own in opened for table in own])
    if options.time is None and _some_matrices_have_times(opened):
        options = options.model_copy(update={"time": NONE})
    groups = {
        place: sources.map_columns(group, options, time_optional=True)
        for place, group in tables.items()
    }
    sources.refuse_no_rows([m for place, own in groups.items() if place[0] != "raw" for m in own])
    if not copies:
        groups = with_own_numbers(groups)
    places = [place for place, own in groups.items() for _ in own]
    mappings = sources.by_session_if_guests([m for own in groups.values() for m in own], options)
    _refuse_unlike(mappings, places)
    named = [folder_or_files, *given.values()]
    if any(
        m.table.history for m, (subset, _) in zip(mappings, places, strict=True) if subset != "raw"
    ):
        source = sources.with_files(sequence_source(mappings, places, options), named, mappings)
        return _with_negatives(source, folder_or_files, mappings)
    # A session is whole on its line, so an item that comes again is a repeat and no copy.
    in_order = all(mapping.table.format == "sessions" for mapping in mappings)
    untimed = Clock("position" if in_order else "none")
    source = sources.assemble(mappings, options, untimed, columns, declared)
    parts = [replace(p, subset=s, fold=f) for p, (s, f) in zip(source.parts, places, strict=True)]
    source = sources.with_files(replace(source, parts=parts), named, mappings)
    return _with_negatives(source, folder_or_files, mappings)


def _with_negatives(source: Source, files: Any, mappings: sources.Mappings) -> Source:
    """Adds the negatives that lie beside the test, if the split was named file by file."""
    if source.negatives or not isinstance(files, Mapping):
        return source
    read = [absolute(m.table.path) for m in mappings if m.table.path]
    own, others = negatives_of(files["test_target"], read)
    return replace(source, negatives=own, unread_files=[*source.unread_files, *map(shown, others)])


def open_log_or_split(
    data: Any,
    options: DataOptions,
    *,
    as_log: bool = False,
    columns: Sequence[str] = (),
    declared: Callable[[bool], Sequence[str]] = lambda _: (),
    everything: bool = False,
) -> Source:
    """Opens tables as a split if a column names their subsets, and otherwise as a log.

    `as_log` is for a config that prepares or splits them itself. `declared` gives the columns of
    checks, for a split if it is called with True.
    """
    if not as_log and (subsets := subset_tables(data, options)):
        return open_split(subsets, options, columns=columns, declared=declared(True))
    tables = log_tables(data, options)
    column = subset_column(tables, options)
    if column and not (as_log or column.doubt):
        subsets = column.divide(tables)
        options = options.model_copy(update={"subset": reference_to(tables[0], column.name)})
        source = open_split(subsets, options, columns=columns, declared=declared(True))
        source = replace(
            source,
            notes=[*source.notes, column.note],
            unread_columns=[name for name in source.unread_columns if name != column.name],
        )
    else:
        source = sources.open_log(
            tables, options, columns=columns, declared=declared(False), everything=everything
        )
        if column and not as_log:
            source = source.with_cautions(
                f"The table was read as a log, though the column {column.name!r} may name subsets. "
                f"{column.doubt} If it does name them, set data.subset to it."
            )
        elif column and not column.doubt:
            source = source.with_cautions(
                f"The column {column.name!r} names the subsets of a split, which was not audited: "
                "the config has its own steps or strategy, so all rows were read as one log."
            )
    read = [table.path for table in tables if table.path]
    negatives = source.negatives or negatives_beside(data, read)
    unread = unread_files(data, [*read, negatives] if negatives else read)
    return replace(source, unread_files=unread, negatives=negatives)


def names_subsets(data: Any, options: DataOptions) -> bool:
    """Whether the data is a split whose subsets a column names, or a database's tables."""
    if subset_tables(data, options):
        return True
    column = subset_column(log_tables(data, options), options)
    return column is not None and not column.doubt


def _some_matrices_have_times(groups: Sequence[Sequence[RawTable]]) -> bool:
    """Whether some subsets are matrices of times, and the others only mark their cells."""
    tables = [table for group in groups for table in group]
    are_matrices = all(MATRIX_NOTE in table.notes for table in tables)
    return are_matrices and len({"timestamp" in table.columns for table in tables}) > 1


def _data_by_place(given: Any) -> dict[Place, Any]:
    """The data of each subset and fold, from a folder or from a mapping of subsets to data."""
    folds: Sequence[Mapping[Subset, Any]]
    if isinstance(given, Mapping):
        folds = [{subset: data for subset, data in given.items() if data is not None}]
    elif folder := folder_of(given):
        folds = split_files(folder)
    else:
        name = shown(Path(given)) if isinstance(given, str | os.PathLike) else "The split"
        raise InputError(f"{name} is not a folder. Name one, or give --train and --test.")
    if len(folds) > MOST_FOLDS:
        raise InputError(f"The split has {len(folds)} folds, above the limit of {MOST_FOLDS}.")
    for files in folds:
        _refuse_incomplete(files)
    return {
        (subset, number if len(folds) > 1 else None): files[subset]
        for number, files in enumerate(folds, 1)
        for subset in get_args(Subset)
        if subset in files
    }


def _refuse_incomplete(files: Mapping[Subset, Any]) -> None:
    if unknown := files.keys() - {*FLAGS, "validation_train"}:
        raise InputError(f"{min(unknown)!r} is not a subset. Choose from: {', '.join(FLAGS)}.")
    needed: list[Subset] = ["train", "test_target"]
    needed += ["validation_target"] if "validation_input" in files else []
    if lacking := [FLAGS[subset] for subset in needed if subset not in files]:
        raise InputError(f"The split is not whole. Give {' and '.join(lacking)} too.")


def _opened(given: Mapping[Place, Any], options: DataOptions) -> list[list[RawTable]]:
    """The tables of each group, as lists of items if another file plainly is.

    Short lists would otherwise pass for tables without a header.
    """
    groups = [without_side_files(group, options) for group in given.values()]
    tables = open_tables(groups, options)
    lists = next((t.format for group in tables for t in group if t.format in LIST_FORMATS), None)
    bare = {n: t for n, (t, *_) in enumerate(tables) if t.format == "csv" and not t.header}
    train = [subset for subset, _ in given].index("train")
    guess = options.user is None and options.format is None
    if not lists and guess and train in bare and _has_short_lists(bare[train], [*bare.values()]):
        lists = "adjacency"
    for number, table in bare.items():
        if lists and not has_values(table):
            if lists == "adjacency" and len(table.columns) > _MOST_TARGETS:
                raise InputError(
                    f"Every line of {table.name} has {len(table.columns)} ids, so they may be "
                    "sampled candidates. Give only the targets, or if all are events, set "
                    "data.format: adjacency."
                )
            as_lists = options.model_copy(update={"format": lists})
            [tables[number]] = open_tables([groups[number]], as_lists)
    if len(bare) > 1 and options.header is None and all(map(_begins_0_1, bare.values())):
        raise ChoiceError(
            f"{', '.join(table.name for table in bare.values())} all begin with 0, 1, which pandas "
            "writes as the header of unnamed columns. Say whether it is one:",
            [
                ["--set", "data.header=true", "--user", "1", "--item", "2"],
                ["--set", "data.header=false"],
            ],
        )
    return tables


def _has_short_lists(train: RawTable, tables: Sequence[RawTable]) -> bool:
    """Whether train has one line of several ids for each user, where a table would have many.

    A few lines of three numbers are a table all the same, if the other `tables` are as wide.
    """
    if train.found["separator"] != " " or (width := len(train.columns)) < 3:
        return False
    rows = train.first_rows(train.columns)
    are_ids = all(cells.str.contains(r"^\d*$").all() for cells in rows)
    is_plain = width > 3 or len(rows) >= _FEW_LINES or any(len(t.columns) < 3 for t in tables)
    return are_ids and is_plain and rows[:, 0].is_unique().all() and not has_values(train)


def _begins_0_1(table: RawTable) -> bool:
    """Whether the first row numbers the columns from 0, as pandas does with commas or tabs."""
    rows = table.first_rows(table.columns)
    numbers = [tuple(map(str, range(len(table.columns))))]
    return table.found["separator"] != " " and len(rows) > 1 and rows.head(1).rows() == numbers


def _refuse_unlike(mappings: sources.Mappings, places: Sequence[Place]) -> None:
    """Refuses files that disagree with train on having times, or on sessions being the users."""
    subsets = [subset for subset, _ in places]
    train = mappings[subsets.index("train")]
    for mapping, subset in zip(mappings, subsets, strict=True):
        timed, train_timed = "time" in mapping.roles, "time" in train.roles
        if timed != train_timed and not (subset == "raw" and timed):
            has, lacks = (mapping, train) if timed else (train, mapping)
            raise ChoiceError(
                f"{has.table.name} has times, but {lacks.table.name} has none. "
                "Give both the same columns, or ignore the times:",
                [["--time", NONE]],
            )
        headers = mapping.table.header and train.table.header
        if headers and mapping.by_session != train.by_session:
            raise sources.different_columns(train.table, mapping.table)
