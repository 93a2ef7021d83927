"""Which files a path, glob or folder stands for, and the names that outputs may show for them.

A log may have thousands of files, and making a `Path` takes longer than asking the disk. So what is
done for each file works on text, or is done once for its folder. `Path`'s own methods also raise
for long names and unknown users.
"""

import glob
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from itertools import chain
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
_TABLE_MARKS = {log.partition("/")[0] for log in _TABLE_LOGS.values()}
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
    found = (_walk(str(match)) if os.path.isdir(match) else [match] for match in matches)
    return [*dict.fromkeys(chain.from_iterable(found))]


def inputs_under(paths: Sequence[Path]) -> list[Path]:
    """The data files, and those beside them that say how to read them."""
    files = [file for path in paths for file in files_under(path)]
    lists = [found for at in {*map(os.path.dirname, files)} for found in _markers(at or ".")]
    folders = [path.resolve() for path in paths if folder_of(path)]
    folders += [fold.parent for fold in folders if fold.name.isdecimal()]
    return [*files, *lists, *(folder / "manifest.json" for folder in folders)]


def unread_files(data: object, read: Iterable[Path]) -> list[str]:
    """What the data's folders hold and its globs match, besides markers and the files `read`.

    A folder from which nothing was read is named once, in place of all that it holds.
    """
    files = set(map(os.path.abspath, read))
    folders = _with_folders_above(map(os.path.dirname, files))
    entered: set[str] = set()

    def unread(paths: Iterable[str]) -> Iterator[Path]:
        for path in paths:
            if path in folders and path not in entered:
                entered.add(path)
                yield from unread(entry.path for entry in _listed(path))
            elif not (path in files or path in folders or _is_marker(os.path.basename(path))):
                yield Path(path)

    named = (os.path.abspath(match) for path in local_names(data) for match in _matches(path))
    found = dict.fromkeys(unread(named))
    outermost = [path for path in found if found.keys().isdisjoint(path.parents)]
    # Named together with the files that were read, so that none is taken for one of those.
    return names_of([*outermost, *map(Path, files)])[: len(outermost)] if outermost else []


def entries(folder: Path) -> list[Path]:
    """What a folder holds, but for hidden files, markers and notes."""
    listed = [] if table_kind(folder) else _listed(folder)
    return [folder / entry.name for entry in listed if _is_data(entry.name)]


def table_kind(path: Path | str) -> str | None:
    """Delta, Hudi or Iceberg, if the path is such a table's folder or Iceberg's metadata file."""
    name = os.path.basename(path)
    if re.search(ICEBERG_METADATA, name) and re.match(r"v?\d", name):
        return "Iceberg"
    for kind, log in _TABLE_LOGS.items():
        if os.path.isdir(f"{path}/{log.partition('/')[0]}") and any(Path(path).glob(log)):
            return kind
    return None


def holds_data(path: PurePosixPath) -> bool:
    """Whether a file inside a folder or archive is neither hidden, nor a marker, nor a note."""
    return not any(map(_is_hidden, path.parts)) and _is_data(path.name)


def is_url(data: object) -> bool:
    return isinstance(data, str) and bool(re.match(r"[a-z][a-z0-9+]+://", data))


def folder_of(data: object) -> Path | None:
    """The folder that the data is, if it is one folder on a disk and no versioned table."""
    if isinstance(data, list | tuple) and len(data) == 1:
        return folder_of(data[0])
    if not isinstance(data, str | os.PathLike) or is_url(data):
        return None
    path = local_path(data)
    is_folder = os.path.isdir(path)
    return path if is_folder and not table_kind(path) else None


def local_names(data: object) -> list[Path]:
    """The files, folders and globs among the data, leaving out URLs and tables."""
    if isinstance(data, list | tuple):
        return [path for one in data for path in local_names(one)]
    return [local_path(data)] if isinstance(data, str | os.PathLike) and not is_url(data) else []


def local_path(data: str | os.PathLike[str]) -> Path:
    """The path with `~` expanded."""
    return Path(os.path.expanduser(data))


def absolute(path: Path) -> Path:
    """The absolute path, with links left unresolved."""
    return Path(os.path.abspath(os.path.expanduser(path)))


def natural_key(path: Path) -> tuple[list[str], Path]:
    """A key that sorts by name, with numbers by their value: part-2 comes before part-10."""
    return [*map(_padded, path.parts)], path


@lru_cache(maxsize=1 << 12)
def _padded(name: str) -> str:
    return re.sub("[0-9]+", lambda number: number[0].zfill(DIGITS), name)


def shown(path: Path) -> str:
    """The path as outputs show it: relative to the working folder, or else the name alone."""
    return names_of([path])[0]


def names_of(paths: Sequence[Path]) -> list[str]:
    """The paths as `shown`, but equal names keep the folders that tell them apart."""
    whole = [absolute(path) for path in paths]
    here, home = Path.cwd(), absolute(Path("~"))
    # From a folder above the home, the relative path would give away its name.
    may_be_relative = here not in home.parents
    names = [(may_be_relative and _below(here, path)) or path.name for path in whole]
    counts = Counter(names)
    same_name = {str(path) for path, name in zip(whole, names, strict=True) if counts[name] > 1}
    if len(same_name) < 2:
        return names
    common = Path(os.path.commonpath(list(same_name)))
    if home.is_relative_to(common) and home != common:
        return names
    return [
        _below(common, path) or name if counts[name] > 1 else name
        for path, name in zip(whole, names, strict=True)
    ]


def _below(folder: Path, path: Path) -> str:
    """The way from the folder down to the path; empty if there is none."""
    depth = len(folder.parts)
    return "/".join(path.parts[depth:]) if path.parts[:depth] == folder.parts else ""


def name_of_url(url: str) -> str:
    """The last step of a URL's path, which holds neither credentials nor a signed query."""
    _, *steps = re.split(r"[?#]", url.partition("://")[2])[0].rpartition("@")[2].split("/")
    return next((step for step in reversed(steps) if step and "*" not in step), "URL")


def partitions(path: Path) -> dict[str, str | None]:
    """The columns that a hive layout keeps in the names of folders, such as day=2024-03-01."""
    found: dict[str, str | None] = {}
    for folder in reversed(os.path.abspath(path).split(os.sep)[:-1]):
        if not (pair := re.fullmatch(r"([^=]+)=(.*)", folder)):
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
    real = [os.path.split(path) for path in real_paths(paths)]
    names: dict[str, list[str]] = {}
    for folder, name in real:
        if not re.search(ICEBERG_METADATA, name):
            names.setdefault(folder, []).append(name)
    for folder in sorted(_with_folders_above(names)):
        if kind := table_kind(folder):
            raise versioned_table(shown(Path(folder)), kind)
    dropped = {f: uncommitted(own, _commit_markers(f)) for f, own in names.items()}
    return [p for p, (f, name) in zip(paths, real, strict=True) if name not in dropped.get(f, ())]


def real_paths(paths: Iterable[Path]) -> list[str]:
    """The paths with every link resolved."""

    @cache
    def real(path: str) -> str:
        folder, name = os.path.split(path)
        is_plain = folder and name not in ("", "..") and not os.path.islink(path)
        return os.path.join(real(folder), name) if is_plain else os.path.realpath(path)

    return [real(str(path)) for path in paths]


def _with_folders_above(folders: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for folder in folders:
        while folder not in found:
            found.add(folder)
            folder = os.path.dirname(folder)
    return found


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


def _commit_markers(folder: str) -> dict[str, str]:
    """The text of each `_started_` and `_committed_` file of a folder, by name."""
    try:
        return {path.name: path.read_text("utf-8", "replace") for path in _markers(folder)}
    except OSError as error:
        raise _unreadable(folder, error) from error


def _markers(folder: str) -> list[Path]:
    names = os.listdir(folder) if os.access(folder, os.R_OK) else []
    return [Path(folder, name) for name in names if name.startswith(("_started_", "_committed_"))]


def _matches(path: Path) -> list[Path]:
    """The path itself if it exists, or else what it matches as a glob."""
    if os.path.exists(path):
        return [path]
    return sorted(map(Path, glob.glob(str(path), recursive=True)), key=natural_key)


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


def _listed(folder: Path | str) -> list[os.DirEntry[str]]:
    """All that a folder holds, in natural order."""
    try:
        return sorted(os.scandir(folder), key=lambda entry: (_padded(entry.name), entry.name))
    except OSError as error:
        raise _unreadable(folder, error) from error


def _unreadable(folder: Path | str, error: OSError) -> InputError:
    return InputError(f"The folder {shown(Path(folder))} cannot be read: {error.strerror}.")


def _walk(folder: str, above: tuple[object, ...] = ()) -> Iterator[Path]:
    """The data files below a folder. `above` identifies the folders on the way to it."""
    status = os.stat(folder)
    if (own := (status.st_dev, status.st_ino)) in above:  # A link that leads back.
        return
    listed = _listed(folder)
    if any(entry.name in _TABLE_MARKS for entry in listed) and table_kind(folder):
        yield Path(folder)
        return
    for entry in (entry for entry in listed if _is_data(entry.name)):
        is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
        yield from _walk(entry.path, (*above, own)) if is_folder else [Path(entry.path)]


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
    near = [entry.name for entry in entries(path.parent)] if os.path.isdir(path.parent) else []
    advice = did_you_mean(path.name, near)
    return InputError(
        f"{shown(path)} does not exist. {advice if advice.endswith('?') else 'Check the path.'}"
    )


@lru_cache(maxsize=1 << 12)
def _is_data(name: str) -> bool:
    return not (_is_hidden(name) or _is_marker(name) or _is_note(name))


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_")) and "=" not in name


def _is_marker(name: str) -> bool:
    """Whether the name is of a file that programs leave beside data, as _SUCCESS or a checksum."""
    return bool(_MARKER.fullmatch(name))


def _is_note(name: str) -> bool:
    """Whether the name is of a document, as README.txt is and readme_clicks.csv is not.

    Nor is a partition such as page=index.html.
    """
    return "=" not in name and bool(_NOTE.fullmatch(name))
