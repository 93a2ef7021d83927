"""Folders that keep files which are no longer, or not yet, part of their table."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from splitaudit.errors import InputError
from splitaudit.reading.files import shown

# What lies at the top of each kind of versioned table.
_TABLE_LOGS = {
    "Delta": "_delta_log",
    "Hudi": ".hoodie",
    "Iceberg": "metadata/[v0-9]*.metadata.json*",
}


def committed(paths: Sequence[Path]) -> list[Path]:
    """The files that count. Those of a versioned table are refused, however they were named."""
    real = {path: Path(os.path.realpath(path)) for path in paths}
    names: dict[Path, list[str]] = {}
    for file in real.values():
        names.setdefault(file.parent, []).append(file.name)
    for folder in sorted({above for own in names for above in (own, *own.parents)}):
        for kind, log in _TABLE_LOGS.items():
            if os.path.isdir(folder / Path(log).parts[0]) and any(folder.glob(log)):  # noqa: PTH112
                raise versioned_table(shown(folder), kind)
    dropped = {f / name for f, own in names.items() for name in uncommitted(own, _markers(f))}
    return [path for path in paths if real[path] not in dropped]


def versioned_table(name: str, kind: str) -> InputError:
    return InputError(
        f"{name} is {'an' if kind == 'Iceberg' else 'a'} {kind} table, whose files include rows "
        "since deleted or replaced. Open it with Polars or Spark, and pass that table to "
        "splitaudit.report."
    )


def uncommitted(names: Iterable[str], markers: Mapping[str, str]) -> set[str]:
    """The files of a folder that Databricks would not read, given its markers' names and text.

    A job leaves `_started_ID`, and once it has succeeded `_committed_ID`, which lists the files
    that it added and removed. The files that it writes have `tid-ID` in their names.
    """
    added: dict[str, set[str]] = {}
    dropped: set[str] = set()
    for marker, text in markers.items():
        own = added.setdefault(marker.rpartition("_")[2], set())
        if marker.startswith("_committed_"):
            try:
                lists = json.loads(text)
                own.update(lists.get("added", ()))
                dropped.update(lists.get("removed", ()))
            except (ValueError, TypeError, AttributeError):
                raise InputError(
                    f"{marker} is damaged, and it says which files of its folder count. "
                    "Copy the folder again, or write the table to a new one."
                ) from None
    jobs = {name: job[1] for name in names if (job := re.search(r"tid-(\d+)", name))}
    return dropped | {name for name, job in jobs.items() if job in added and name not in added[job]}


def _markers(folder: Path) -> dict[str, str]:
    found = (path for path in folder.glob("_*_*") if re.match("_(started|committed)_", path.name))
    try:
        return {path.name: path.read_text("utf-8", "replace") for path in found}
    except OSError as error:
        raise InputError(f"The folder {shown(folder)} cannot be read: {error.strerror}.") from error
