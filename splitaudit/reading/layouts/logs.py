"""Which files of a folder are the log, where side files such as id maps lie beside it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from enum import IntEnum
from pathlib import Path
from typing import Any

from splitaudit.errors import ChoiceError, InputError, NoEventsError
from splitaudit.reading.files import files_of, folder_of, names_of, natural_key, shown
from splitaudit.reading.layouts.folders import FLAGS, by_subset
from splitaudit.reading.layouts.names import ITEMS, LOG, NEGATIVES, NOT_TABLES, OBJECTS, SIDE, USERS
from splitaudit.reading.opening import open_tables
from splitaudit.reading.options import DataOptions
from splitaudit.reading.sources import open_log
from splitaudit.reading.tables import RawTable, key_of, words_of

# Formats whose files say what their columns are. Two files of lists may be two data sets.
_SELF_DESCRIBED = ("csv", "recbole", "parquet", "ipc", "jsonl", "otto", "xlsx", "netflix")
_NUMBERING = r"[0-9a-f-]*[0-9][0-9a-f-]*"
_MOST_CHOICES = 12


class FileKind(IntEnum):
    """What a file's name says that it holds, from the likeliest log to the least."""

    EVENTS = 0
    UNKNOWN = 1
    CATALOGUE = 2
    SIDE = 3


def log_tables(data: Any, options: DataOptions) -> list[RawTable]:
    """The tables of a log. Those of a folder are its best-named files, and any with their header.

    Files without a header are joined only if their names differ in numbers alone, or the user has
    said what their columns are.
    """
    folder = folder_of(data)
    paths = files_of(folder) if folder else []
    if not folder or (len(paths) > 1 and _are_parts(paths)):
        return open_tables([data], options)[0]
    kinds = {path: _kind(path, paths) for path in paths}
    best = min(kinds.values())
    likeliest = [path for path in paths if kinds[path] == best]
    try:
        [tables] = open_tables([likeliest], options)
    except NoEventsError:
        if not (likeliest := [path for path in likeliest if _holds_events(path, options)]):
            raise
        [tables] = open_tables([likeliest], options)
    first = tables[0]
    described = first.header and first.format in _SELF_DESCRIBED
    words = set(words_of(likeliest[0].name))
    if words & SIDE and not (words & LOG or described or options.user or options.format):
        raise InputError(
            f"The folder {shown(folder)} has only files that are named as side files, such as "
            f"{first.name}. If one is the log, name it."
        )
    for path in paths:
        # Only its name tells a file of negatives from a part, and only its header a side file.
        rival = described or (best > FileKind.EVENTS and kinds[path] < FileKind.SIDE)
        if kinds[path] > best and rival and path.suffix not in OBJECTS and not _is_negatives(path):
            with suppress(InputError):
                [[table]] = open_tables([path], options)
                own, usual = _keys(table), _keys(first)
                nested = described and kinds[path] < FileKind.SIDE and (own < usual or own > usual)
                tables += [table] if own == usual or (nested and _is_log(table, options)) else []
    if not _are_parts([table.path for table in tables if table.path]):
        alike = len({*map(_keys, tables)}) == 1
        # Headers may differ in further columns, and are compared once they have roles.
        described &= all(table.format in _SELF_DESCRIBED for table in tables)
        if not (described or (alike and (options.user or options.format))):
            _refuse_several(folder, tables, options)
    return sorted(tables, key=lambda table: natural_key(table.path or folder))


def without_side_files(data: Any, options: DataOptions) -> Any:
    """The files that `log_tables` reads of a folder, or else the data as it is."""
    if (folder := folder_of(data)) and not _are_parts(files_of(folder)):
        return [table.path for table in log_tables(folder, options)]
    return data


def _are_parts(paths: Sequence[Path]) -> bool:
    """Whether the names differ only in numbers, as those that one job writes do."""
    return len({re.sub(_NUMBERING, "", path.name) for path in paths}) == 1


def _keys(table: RawTable) -> frozenset[str]:
    return frozenset(map(key_of, table.columns))


def _holds_events(path: Path, options: DataOptions) -> bool:
    try:
        return bool(open_tables([path], options))
    except NoEventsError:
        return False


def _is_log(table: RawTable, options: DataOptions) -> bool:
    """Whether the table could be read as a log on its own."""
    try:
        return bool(open_log([table], options))
    except InputError:
        return False


def _is_negatives(path: Path) -> bool:
    return not NEGATIVES.isdisjoint(words_of(path.name))


def _kind(path: Path, others: Sequence[Path]) -> FileKind:
    words = set(words_of(path.name))
    words |= {word.removesuffix("network") for word in words}  # As in trustnetwork.
    sample = path.with_name(path.name.replace("_sample.", "."))  # S3-Rec's negatives.
    if (
        words & SIDE
        or path.suffix.lower() in NOT_TABLES - {".log"}
        or re.search("(?i)[a-z]2[a-z]{2}", path.name)  # A map, as item2attributes is.
        or (sample != path and sample in others)
    ):
        return FileKind.SIDE
    if words & LOG or (words & USERS and words & ITEMS) or path.name == "u.data":
        return FileKind.EVENTS
    return FileKind.CATALOGUE if words & (USERS | ITEMS) else FileKind.UNKNOWN


def _refuse_several(folder: Path, tables: Sequence[RawTable], options: DataOptions) -> None:
    """Raises with a choice for each table that could be the log, if there is any."""
    logs = [table.path for table in tables if table.path and _is_log(table, options)]
    _refuse_unnamed_train(folder, logs)
    names = ", ".join(names_of([t.path for t in tables[:_MOST_CHOICES] if t.path]))
    alike = len({*map(_keys, tables)}) == 1
    cause = "may not be parts of one log" if alike else "have different columns"
    raise ChoiceError(
        f"The files of {shown(folder)} ({names}) {cause}. Name only the log's file or files"
        + (":" if logs else "."),
        [[str(path)] for path in logs[:_MOST_CHOICES]],
        new_data=True,
    )


def _refuse_unnamed_train(folder: Path, logs: list[Path]) -> None:
    """Raises if one of these files is named as a test and none as its train, which may be any."""
    held_out = by_subset(logs)
    if "train" in held_out or "test_target" not in held_out or max(map(len, held_out.values())) > 1:
        return
    flags = [word for subset, [path] in held_out.items() for word in (FLAGS[subset], str(path))]
    if others := [path for path in logs if [path] not in held_out.values()]:
        raise ChoiceError(
            f"The folder {shown(folder)} has {held_out['test_target'][0].name}, but no file that "
            "is named as its train. Name the log's file alone, or say which is the train:",
            [["--train", str(path), *flags] for path in others[:_MOST_CHOICES]],
            new_data=True,
        )
