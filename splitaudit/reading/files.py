"""Which files a path, glob or folder stands for, and the names that outputs may show for them."""

import glob
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from splitaudit.errors import InputError, did_you_mean
from splitaudit.reading.roles import candidates

# What lies at the top of each kind of versioned table.
_TABLE_LOGS = {
    "Delta": "_delta_log",
    "Hudi": ".hoodie",
    "Iceberg": "metadata/[v0-9]*.metadata.json*",
}
ICEBERG_METADATA = r"\.metadata\.json(\.gz)?$"
_PARTITION = r"([^=/\\]+)=([^/\\]*)"
_HARMLESS_KEYS = r"(?i)year|month|week|day|hour|ds|\w*date|split|subset|fold"
DIGITS = 20
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"

_MARKER = re.compile(
    r"(?i)_success|_(common_)?metadata|_(started|committed)_\w+|.*\.(crc|md5|sha\d+)|.*_\$folder\$"
    r"|\.ds_store|\.git\w*|\.keep|\._.*|__macosx|~\$.*|\.~lock\..*|thumbs\.db|desktop\.ini"
    r"|.*\.(db|sqlite3?|duckdb)(-wal|-shm|-journal|\.wal)"
)

_NOTE = re.compile(
    r"(?i:(readme|licen[cs]e)s?(\.txt)?"
    r"|.*\.(md|rst|pdf|png|jpe?g|ya?ml|html|xml|py|ipynb|sh)"
    r"|(manifest|alerts|compare|impact|sampling|dataset_(infos?|dict)|state)\.json)"
    r"|(README|LICEN[CS]E)[-_][\w-]*(\.\d)?(\.txt)?"
)


def files_of(data: str | os.PathLike[str]) -> list[Path]:
    """The data files of a file, folder or glob, in natural order. Refuses one that has none.

    Here and below, the folder of a versioned table counts as one file.
    """
    path = local_path(data)
    if files := files_under(path):
        return [*map(_regular_file, files)]
    if folder_of(path):
        raise InputError(f"The folder {shown(path)} holds no data files. Name the log's file.")
    raise _not_found(path)


def files_under(path: Path) -> list[Path]:
    """The data files that a file, folder or glob stands for, if any."""
    matches = (match for match in _matches(path) if _is_wanted(match, path))
    return [*dict.fromkeys(file for match in matches for file in _walk(match))]


def inputs_under(paths: Sequence[Path]) -> list[Path]:
    """The data files, and those beside them that say how to read them."""
    files = [file for path in paths for file in files_under(path)]
    lists = [found for at in {file.parent for file in files} for found in at.glob("_committed_*")]
    folders = [path.resolve() for path in paths if folder_of(path)]
    folders += [fold.parent for fold in folders if fold.name.isdecimal()]
    return [*files, *lists, *(folder / "manifest.json" for folder in folders)]


def unread_files(data: object, read: Iterable[Path]) -> list[str]:
    """What the data's folders hold and its globs match, besides markers and the files `read`.

    A folder from which nothing was read is named once, in place of all that it holds.
    """
    files = set(map(absolute, read))
    folders = {
        above for folder in {file.parent for file in files} for above in (folder, *folder.parents)
    }
    entered: set[Path] = set()

    def unread(paths: Iterable[Path]) -> Iterator[Path]:
        for path in paths:
            if path in folders and path not in entered:
                entered.add(path)
                yield from unread(_listed(path))
            elif not (path in files or path in folders or _is_marker(path.name)):
                yield path

    found = dict.fromkeys(unread(absolute(m) for path in local_names(data) for m in _matches(path)))
    outermost = [path for path in found if found.keys().isdisjoint(path.parents)]
    # Named together with the files that were read, so that none is taken for one of those.
    return names_of([*outermost, *files])[: len(outermost)] if outermost else []


def entries(folder: Path) -> list[Path]:
    """What a folder holds, but for hidden files, markers and notes."""
    listed = [] if table_kind(folder) else _listed(folder)
    return [path for path in listed if holds_data(PurePosixPath(path.name))]


def table_kind(path: Path) -> str | None:
    """Delta, Hudi or Iceberg, if the path is such a table's folder or Iceberg's metadata file."""
    if re.search(ICEBERG_METADATA, path.name) and re.match(r"v?\d", path.name):
        return "Iceberg"
    for kind, log in _TABLE_LOGS.items():
        if os.path.isdir(path / Path(log).parts[0]) and any(path.glob(log)):  # noqa: PTH112
            return kind
    return None


def holds_data(path: PurePosixPath) -> bool:
    """Whether a file inside a folder or archive is neither hidden, nor a marker, nor a note."""
    hidden = any(part.startswith((".", "_")) and "=" not in part for part in path.parts)
    return not (hidden or _is_marker(path.name) or _is_note(path.name))


def is_url(data: object) -> bool:
    return isinstance(data, str) and bool(re.match(r"[a-z][a-z0-9+]+://", data))


def folder_of(data: object) -> Path | None:
    """The folder that the data is, if it is one folder on a disk and no versioned table."""
    if isinstance(data, list | tuple) and len(data) == 1:
        return folder_of(data[0])
    if not isinstance(data, str | os.PathLike) or is_url(data):
        return None
    path = local_path(data)
    is_folder = os.path.isdir(path)  # noqa: PTH112 - Path's own raises for long names.
    return path if is_folder and not table_kind(path) else None


def local_names(data: object) -> list[Path]:
    """The files, folders and globs among the data, leaving out URLs and tables."""
    if isinstance(data, list | tuple):
        return [path for one in data for path in local_names(one)]
    return [local_path(data)] if isinstance(data, str | os.PathLike) and not is_url(data) else []


def local_path(data: str | os.PathLike[str]) -> Path:
    """The path with `~` expanded."""
    return Path(os.path.expanduser(data))  # noqa: PTH111 - Path's own raises for an unknown user.


def absolute(path: Path) -> Path:
    """The absolute path, with links left unresolved."""
    return Path(os.path.abspath(local_path(path)))  # noqa: PTH100


def natural_key(path: Path) -> tuple[list[str], Path]:
    """A key that sorts by name, with numbers by their value: part-2 comes before part-10."""
    return [re.sub("[0-9]+", lambda number: number[0].zfill(DIGITS), p) for p in path.parts], path


def shown(path: Path) -> str:
    """The path as outputs show it: relative to the working folder, or else the name alone."""
    whole, here, home = absolute(path), Path.cwd(), absolute(Path("~"))
    # From a folder above the home, the relative path would give away its name.
    inside = here in whole.parents and here not in home.parents
    return whole.relative_to(here).as_posix() if inside else whole.name


def names_of(paths: Sequence[Path]) -> list[str]:
    """The paths as `shown`, but equal names keep the folders that tell them apart."""
    names = [shown(path) for path in paths]
    counts = Counter(names)
    same_name = {
        absolute(path) for path, name in zip(paths, names, strict=True) if counts[name] > 1
    }
    if len(same_name) < 2:
        return names
    common, home = Path(os.path.commonpath(list(same_name))), absolute(Path("~"))
    if home.is_relative_to(common) and home != common:
        return names
    return [
        absolute(path).relative_to(common).as_posix() if counts[name] > 1 else name
        for path, name in zip(paths, names, strict=True)
    ]


def name_of_url(url: str) -> str:
    """The last step of a URL's path, which holds neither credentials nor a signed query."""
    _, *steps = re.split(r"[?#]", url.partition("://")[2])[0].rpartition("@")[2].split("/")
    return next((step for step in reversed(steps) if step and "*" not in step), "URL")


def partitions(path: Path) -> dict[str, str | None]:
    """The columns that a hive layout keeps in the names of folders, such as day=2024-03-01."""
    found: dict[str, str | None] = {}
    for folder in absolute(path).parents:
        if not (pair := re.fullmatch(r"([^=]+)=(.*)", folder.name)):
            break
        found = {unquote(pair[1]): None if pair[2] == _HIVE_NULL else unquote(pair[2]), **found}
    return found


def partition_keys(names: Iterable[str]) -> set[str]:
    """The keys of the folders called key=value in these paths."""
    return {unquote(key) for name in names for key, _ in re.findall(_PARTITION, name)}


def without_partition_values(path: str) -> str:
    """The path with `key=...` for each folder key=value, whose value may be a user's id.

    Dates and wildcards stay. It is for where it is not known which column is the user.
    """

    def hidden(pair: re.Match[str]) -> str:
        harmless = re.fullmatch(_HARMLESS_KEYS, pair[1]) or candidates("time", [pair[1]])
        return pair[0] if harmless or pair[2] == "*" else f"{pair[1]}=..."

    return re.sub(_PARTITION, hidden, path)


def committed(paths: Sequence[Path]) -> list[Path]:
    """The paths without the files that a Databricks job replaced or never committed.

    Files inside a Delta, Hudi or Iceberg table are refused, however they were named.
    """
    real = {path: Path(os.path.realpath(path)) for path in paths}
    names: dict[Path, list[str]] = {}
    for file in real.values():
        if not re.search(ICEBERG_METADATA, file.name):
            names.setdefault(file.parent, []).append(file.name)
    for folder in sorted({above for own in names for above in (own, *own.parents)}):
        if kind := table_kind(folder):
            raise versioned_table(shown(folder), kind)
    dropped = {
        f / name for f, own in names.items() for name in uncommitted(own, _commit_markers(f))
    }
    return [path for path in paths if real[path] not in dropped]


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


def versioned_table(name: str, kind: str) -> InputError:
    """The error that refuses the files of a Delta, Hudi or Iceberg table."""
    remedy = "Name that folder alone, to read its current version"
    if kind == "Hudi":
        remedy = "Open it with Spark, and pass that table to splitaudit.report"
    return InputError(
        f"{name} is {'an' if kind == 'Iceberg' else 'a'} {kind} table, whose files include rows "
        f"since deleted or replaced. {remedy}."
    )


def _commit_markers(folder: Path) -> dict[str, str]:
    """The text of each `_started_` and `_committed_` file of a folder, by name."""
    found = (path for path in folder.glob("_*_*") if re.match("_(started|committed)_", path.name))
    try:
        return {path.name: path.read_text("utf-8", "replace") for path in found}
    except OSError as error:
        raise InputError(f"The folder {shown(folder)} cannot be read: {error.strerror}.") from error


def _matches(path: Path) -> list[Path]:
    """The path itself if it exists, or else what it matches as a glob."""
    if os.path.exists(path):  # noqa: PTH110 - Path's own raises for a name that is too long.
        return [path]
    return sorted(map(Path, glob.glob(str(path), recursive=True)), key=natural_key)  # noqa: PTH207


def _is_wanted(match: Path, pattern: Path) -> bool:
    """Whether a glob's match is data, and not a hidden file that a wildcard happened to reach.

    A wildcard does not reach into Spark's _temporary, though _*.csv asks for hidden files.
    """
    if match == pattern:
        return True
    wild = [part for part in match.parts if part not in pattern.parts]
    if pattern.name.startswith((".", "_")) and not (_is_marker(match.name) or _is_note(match.name)):
        return holds_data(PurePosixPath(*(part for part in wild if part != match.name)))
    return holds_data(PurePosixPath(*wild, match.name))


def _listed(folder: Path) -> list[Path]:
    """All that a folder holds, in natural order."""
    try:
        return [folder / name for name in sorted(map(Path, os.listdir(folder)), key=natural_key)]  # noqa: PTH208
    except OSError as error:
        raise InputError(f"The folder {shown(folder)} cannot be read: {error.strerror}.") from error


def _walk(path: Path, above: tuple[Path, ...] = ()) -> list[Path]:
    """The data files at or below a path. `above` has the folders on the way to it."""
    if not folder_of(path):
        return [path]
    if (real := path.resolve()) in above:  # A link that leads back.
        return []
    return [file for entry in entries(path) for file in _walk(entry, (*above, real))]


def _regular_file(path: Path) -> Path:
    """The path, unless it is a pipe, a device or a broken link, which is refused."""
    if not (path.is_file() or table_kind(path)):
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


def _is_marker(name: str) -> bool:
    """Whether the name is of a file that programs leave beside data, as _SUCCESS or a checksum."""
    return bool(_MARKER.fullmatch(name))


def _is_note(name: str) -> bool:
    """Whether the name is of a document, as README.txt is and readme_clicks.csv is not.

    Nor is a partition such as page=index.html.
    """
    return "=" not in name and bool(_NOTE.fullmatch(name))
