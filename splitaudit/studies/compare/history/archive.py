"""Finds the alerts.json files among what `compare` was given, whatever they are called."""

import glob
import gzip
import json
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from splitaudit.config.document import MOST_JSON_MB
from splitaudit.errors import AuditError, InputError
from splitaudit.pipeline.privacy import without_listed_ids
from splitaudit.pipeline.report import Report, stored_audit
from splitaudit.progress import announce
from splitaudit.reading.files import local_names, names_of, natural_key, shown
from splitaudit.reading.layouts.splits import is_split
from splitaudit.results import Audit

# An audit's first keys, as written or sorted. A log in JSON is not read beyond its head.
_OPENING = re.compile(rb'(?s)\A\W*"(schema_version|verdict|alerts|checks|run)"')
_HEAD = 200
_UNREADABLE = (OSError, EOFError, zlib.error)
_OTHER_OUTPUTS = {"splits", "split_alerts", "history", "setup", "effects"}  # Keys of other files.


class Archived(NamedTuple):
    """A file of the archive: its audit, or its `fault`, or neither if it is no run at all."""

    name: str
    started: datetime | None
    audit: Audit | None
    fault: str = ""
    path: Path | None = None

    @property
    def label(self) -> str:
        """What a paper's table calls it: its folder or file, or "" where it has neither."""
        path = Path(self.name.removesuffix(".gz"))
        return "" if not path.suffix else path.parent.name if path.stem == "alerts" else path.stem


def read_archive(given: Sequence[Any]) -> list[Archived] | None:
    """The runs among the files, folders, globs and reports, by name. None if these are splits.

    A damaged file is refused if it was named, and is otherwise returned with its fault.
    """
    found = [[] if isinstance(one, Report) else [*_candidates(one)] for one in given]
    reports = [one for one in given if isinstance(one, Report)]
    others = [
        one for one, own in zip(given, found, strict=True) if not (own or isinstance(one, Report))
    ]
    if len(others) == len(given) or (given[1:] and not reports and all(map(is_split, given))):
        return None
    if strays := [one for one in others if not _may_lie_in_an_archive(one)]:
        stray = (local_names(strays) or [Path("The table or URL")])[0].name
        raise InputError(
            f"{stray} is no alerts.json and holds none, though other arguments do. compare takes "
            "archived runs, or else splits: run `splitaudit report` on it, and name what it writes."
        )
    paths = sorted({path for own in found for path in own}, key=natural_key)
    named = set(local_names(given))
    runs = [Archived(shown(path), None, None) for path in local_names(others)]
    for path, name in zip(paths, names_of(paths), strict=True):
        announce(f"Reading {name}")
        run = _read(path, name)
        if run and run.fault and path in named:
            raise InputError(run.fault)
        if run or path in named:
            runs.append((run or Archived(name, None, None))._replace(path=path))
    return runs + [_archived(f"report {n}", one.audit) for n, one in enumerate(reports, 1)]


def _may_lie_in_an_archive(one: Any) -> bool:
    """Whether it is what `archive/*` also matches: a folder that is no split, JSON or a page."""
    paths = [path for path in local_names(one) if os.path.exists(path)]  # noqa: PTH110
    kinds = (".json", ".html", ".xml", ".md")
    return any(not is_split(path) if path.is_dir() else path.suffix in kinds for path in paths)


def is_archived(one: Any) -> bool:
    """Whether a path or glob stands for at least one audit that can be read."""
    return any((run := _read(path, path.name)) and run.audit for path in _candidates(one))


def _candidates(one: Any) -> Iterator[Path]:
    """The files at or below a path or glob that begin as an audit does, or are named as one."""
    for path in local_names(one):
        matches = [path] if os.path.exists(path) else glob.glob(str(path), recursive=True)  # noqa: PTH110, PTH207
        for match in map(Path, matches):
            yield from filter(_may_be_audit, _files_below(match) if match.is_dir() else [match])


def _files_below(folder: Path) -> Iterator[Path]:
    """All files below a folder, but for the hidden ones."""
    for above, folders, names in os.walk(folder, onerror=_refuse_folder):
        folders[:] = (name for name in folders if not name.startswith("."))
        yield from (Path(above, name) for name in names if not name.startswith("."))


def _refuse_folder(error: OSError) -> None:
    raise InputError(f"The folder {Path(error.filename).name} cannot be read: {error.strerror}.")


def _may_be_audit(path: Path) -> bool:
    """Whether a file begins as an audit. So may a .json file that is not JSON, as a blank one."""
    if not path.is_file():
        return False
    try:
        head = _content(path, _HEAD).replace(b"\0", b"")
    except _UNREADABLE:
        head = b""
    is_spoilt = path.name.endswith((".json", ".json.gz")) and not re.match(rb"\W*[{[]", head)
    return path.name == "alerts.json" or is_spoilt or bool(_OPENING.match(head))


def _content(path: Path, most: int) -> bytes:
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        return file.read(most)


def _read(path: Path, name: str) -> Archived | None:
    """The run in a file, or None if it is another kind of JSON."""
    try:
        stored = json.loads(_content(path, MOST_JSON_MB * 2**20))
    except (*_UNREADABLE, ValueError, RecursionError) as error:
        why = getattr(error, "strerror", None) or error
        return Archived(name, None, None, f"{name} is damaged ({why}). Restore or remove it.")
    keys = set(stored) if isinstance(stored, dict) else set()
    is_audit = len(keys & {"schema_version", "alerts", "checks", "timeline"}) > 1
    if path.name != "alerts.json" and (keys & _OTHER_OUTPUTS or not is_audit):
        return None
    try:
        return _archived(name, stored_audit(stored, name))
    except AuditError as error:
        started = None
        with suppress(KeyError, TypeError):
            started = _instant(stored["run"]["started"])
        return Archived(name, started, None, str(error))


def _archived(name: str, audit: Audit) -> Archived:
    """The run, without users' ids and the bulk that a history has no use for."""
    if not (started := _instant(audit.run.started)):
        raise InputError(f"{name} is damaged: run.started is no time. Restore or remove it.")
    bare: dict[str, Any] = {"details": {}, "examples": [], "evidence": None}
    checks = [check.model_copy(update=bare) for check in audit.checks]
    folds = [fold.model_copy(update={"stats": {}}) for fold in audit.folds]
    split = audit.split and audit.split.model_copy(update={"sample": []})
    audit = audit.model_copy(update={"checks": checks, "folds": folds, "split": split})
    return Archived(name, started, without_listed_ids(audit))


def _instant(text: str) -> datetime | None:
    """A time in ISO 8601 as UTC, or None if it is none."""
    try:
        time = datetime.fromisoformat(text)
        return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        return None
