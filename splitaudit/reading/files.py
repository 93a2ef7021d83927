"""Which files a path, glob or folder stands for, and the names that outputs may show for them."""

import glob
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from splitaudit.errors import InputError, did_you_mean
from splitaudit.reading.streams import PACKED, holds_data

_FORMS = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".parquet", ".xlsx", ".feather", ".arrow")
_VERSIONED = {"_delta_log": "Delta", ".hoodie": "Hudi"}
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def is_url(data: object) -> bool:
    return isinstance(data, str) and bool(re.match(r"[a-z][a-z0-9+]+://", data))


def name_of_url(url: str) -> str:
    """The last step of its path, which holds neither credentials nor a signed query."""
    _, *steps = re.split(r"[?#]", url.partition("://")[2])[0].rpartition("@")[2].split("/")
    return next((step for step in reversed(steps) if step and "*" not in step), "URL")


def local_path(data: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(data))  # noqa: PTH111 - Path's own raises for an unknown user.


def folder_of(data: object) -> Path | None:
    """The folder that the data is, if it is one folder on a disk."""
    if isinstance(data, list | tuple) and len(data) == 1:
        return folder_of(data[0])
    if not isinstance(data, str | os.PathLike) or is_url(data):
        return None
    path = local_path(data)
    return path if os.path.isdir(path) else None  # noqa: PTH112 - Path's own raises for long names.


def files_of(data: str | os.PathLike[str]) -> list[Path]:
    """In name order, which is the order of rows."""
    path = local_path(data)
    if os.path.exists(path):  # noqa: PTH110 - Path's own raises for a name that is too long.
        return _inside(path) if path.is_dir() else [_regular(path)]
    matches = sorted(Path(match) for match in glob.glob(str(path), recursive=True))  # noqa: PTH207
    matches = [match for match in matches if _is_meant(match, path)]
    if not matches:
        raise _not_found(path)
    found = (file for match in matches for file in (_walk(match) if match.is_dir() else [match]))
    return [*dict.fromkeys(found)]


def read_once(paths: Sequence[Path]) -> None:
    """Refuses a log in which one file is named twice, or comes in two forms."""
    seen: dict[Path, Path] = {}
    for path in paths:
        bare = _absolute(path)
        for suffixes in (PACKED, _FORMS):
            bare = bare.with_suffix("") if bare.suffix.lower() in suffixes else bare
        if bare in seen:
            raise InputError(
                f"{shown(seen[bare])} and {shown(path)} look like one file, whose events would "
                "count twice. Name only one, or rename one if they are different parts."
            )
        seen[bare] = path


def entries(folder: Path) -> list[Path]:
    """What a folder holds, but for markers, checksums and notes."""
    try:
        return sorted(path for path in folder.iterdir() if holds_data(PurePosixPath(path.name)))
    except OSError as error:
        raise InputError(f"The folder {shown(folder)} cannot be read: {error.strerror}.") from error


def shown(path: Path) -> str:
    """Relative to the working folder, or else the name alone."""
    whole, here, home = _absolute(path), Path.cwd(), _absolute(Path("~"))
    # From a folder above the home, the relative path would give away its name.
    inside = here in whole.parents and here not in home.parents
    return whole.relative_to(here).as_posix() if inside else whole.name


def names_of(paths: Sequence[Path]) -> list[str]:
    """As `shown`, but equal names keep the folders that tell them apart."""
    names = [shown(path) for path in paths]
    counts = Counter(names)
    twins = {_absolute(path) for path, name in zip(paths, names, strict=True) if counts[name] > 1}
    if len(twins) < 2:
        return names
    common, home = Path(os.path.commonpath(list(twins))), _absolute(Path("~"))
    if home.is_relative_to(common) and home != common:
        return names
    return [
        _absolute(path).relative_to(common).as_posix() if counts[name] > 1 else name
        for path, name in zip(paths, names, strict=True)
    ]


def partitions(path: Path) -> dict[str, str | None]:
    """The columns that a hive layout keeps in the names of folders, such as day=2024-03-01."""
    found: dict[str, str | None] = {}
    for folder in _absolute(path).parents:
        if not (pair := re.fullmatch(r"([^=]+)=(.*)", folder.name)):
            break
        found = {unquote(pair[1]): None if pair[2] == _HIVE_NULL else unquote(pair[2]), **found}
    return found


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(local_path(path)))  # noqa: PTH100 - Keeps links.


def _is_meant(match: Path, pattern: Path) -> bool:
    """A wildcard does not reach into such folders as Spark's _temporary."""
    wild = [part for part in match.parts if part not in pattern.parts]
    return holds_data(PurePosixPath(*wild, match.name))


def _inside(folder: Path) -> list[Path]:
    if not (files := _walk(folder)):
        raise InputError(f"The folder {shown(folder)} holds no data files. Name the log's file.")
    return files


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> list[Path]:
    if folder.resolve() in above:  # A link that leads back.
        return []
    for marker, kind in _VERSIONED.items():
        if os.path.isdir(folder / marker):  # noqa: PTH112 - Path's own raises without permission.
            raise InputError(
                f"{shown(folder)} is a {kind} table, whose files include rows since deleted or "
                "replaced. Open it with Polars or Spark, and pass that table to splitaudit.report."
            )
    above = (*above, folder.resolve())
    return [f for e in entries(folder) for f in (_walk(e, above) if e.is_dir() else [_regular(e)])]


def _regular(path: Path) -> Path:
    if not path.is_file():
        raise InputError(
            f"{shown(path)} is a pipe, a device or a broken link. A log is read more than once, "
            "so save it to a file."
        )
    return path


def _not_found(path: Path) -> InputError:
    if re.search(r"[*?[]", str(path)):
        return InputError(f"No file matches {shown(path)}. Check the pattern and the folder.")
    near = [entry.name for entry in entries(path.parent)] if os.path.isdir(path.parent) else []  # noqa: PTH112
    advice = did_you_mean(path.name, near)
    return InputError(
        f"{shown(path)} does not exist. {advice if advice.endswith('?') else 'Check the path.'}"
    )
