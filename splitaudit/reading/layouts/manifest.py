"""`manifest.json`: how an exported split was made, how to read it, and what its files held."""

import hashlib
import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
import polars as pl
from pydantic import AfterValidator, Field, ValidationError, model_validator

from splitaudit.data.arrays import GOLDEN, Array
from splitaudit.data.clock import Clock
from splitaudit.data.events import Events
from splitaudit.data.hashing import checksums, format_fingerprint, id_keys
from splitaudit.data.split import INPUT, TARGET, HoldoutName, Intent, Selection
from splitaudit.errors import InputError
from splitaudit.options import Count
from splitaudit.reading.files import shown
from splitaudit.reading.options import NONE, DataOptions
from splitaudit.results import ClockKind, InputFile, LedgerEntry, Record, Subset

NAME = "manifest.json"
VERSION = 1
MAX_BYTES = 1 << 26

Format = Literal["parquet", "csv", "recbole"]


class Content(NamedTuple):
    """How many events a file has, and the sum of their checksums."""

    events: int = 0
    total: int = 0

    @property
    def fingerprint(self) -> str:
        return format_fingerprint(self.total)


@dataclass(frozen=True)
class Fingerprinter:
    """Sums checksums of events, which cover their ids, order, times and further `roles`.

    `item_keys` are the hashes of the ids that the file has for the catalogue's items.
    """

    item_keys: Array
    clock: Clock
    roles: tuple[str, ...]

    def __call__(self, events: Events, users: pl.Series) -> Content:
        """The content of one shard's events. `users` are the file's ids for the shard's users."""
        if not len(events):
            return Content()
        user_keys = id_keys(users.gather(events.users))
        # A number for each (user, position), made with one pass over the events.
        before = user_keys * GOLDEN - events.starts.astype(np.uint64)
        places = np.repeat(before, events.lengths.take(events.users))
        places += np.arange(len(events), dtype=np.uint64)
        columns = [places, self.item_keys.take(events.item)]
        if self.clock.ordered:
            columns.append(events.time * (10**9 // self.clock.per_second))
        columns += [_hash_keys(events.column(role)) for role in self.roles]
        return Content(len(events), int(checksums(*columns).sum()))


def _hash_keys(cells: pl.Series) -> Array:
    """An integer for each cell that is the same in every file format."""
    if cells.dtype.is_float():  # A 32-bit rating comes back from text with 64.
        return cells.cast(pl.Float32).fill_null(np.inf).to_numpy().view(np.uint32)
    texts = cells.cast(pl.String).fill_null("")
    kinds = texts.unique()
    return texts.replace_strict(kinds, pl.Series(id_keys(kinds))).to_numpy()


def _inside_the_folder(path: str) -> str:
    """Validates a path in a manifest, which must not lead out of its folder."""
    if PurePosixPath(path).is_absolute() or {"", ".", ".."} & set(path.split("/")):
        raise ValueError("a file must lie inside the folder")
    if "\\" in path or ":" in path or not path.isprintable():
        raise ValueError("a file must have a plain name")
    return path


def _with_no_guessed_label(data: DataOptions) -> DataOptions:
    """Turns the guessing of a label off, unless the manifest names one.

    Version 0.1.0 had no such role, so its fingerprints leave a column of labels out.
    """
    return data.model_copy(update={"label": data.label or NONE})


Relative = Annotated[str, AfterValidator(_inside_the_folder)]


class SubsetFile(Record):
    """One subset's file. `fingerprint` is of its events, and so the same in every format."""

    path: Relative
    events: int
    fingerprint: str


class ExportedFold(Record):
    """One fold's files, what its split meant, and what it lost."""

    fold: int | None
    subsets: dict[Subset, SubsetFile]
    intent: Intent
    selections: dict[HoldoutName, Selection]
    ledger: LedgerEntry

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        holdouts = self.intent.holdouts
        needed = ["train", *(kind[holdout] for holdout in holdouts for kind in (INPUT, TARGET))]
        if (
            "test" not in holdouts
            or {*self.selections} != {*holdouts}
            or {*self.subsets} != {*needed}
        ):
            raise ValueError("the subsets do not fit the holdouts")
        return self


class Manifest(Record):
    """`config` made the split and `data` reads it back. `files` has every file's SHA-256.

    The intents' cuts are in ticks, `ticks_per_second` of them a second. `core` has the limits of
    each `core` step, for users and for items. `ledger` ends where the folds' own begin.
    `history` is the length of the lists in RecBole's files for sequential models. `order_by`
    has the columns that ordered the log's ties.
    """

    splitaudit_manifest: Literal[1] = 1
    splitaudit_version: str
    format: Format
    history: int
    config: dict[str, Any]
    inputs: list[InputFile]
    ledger: Annotated[list[LedgerEntry], Field(min_length=1)]
    core: list[tuple[Count, Count]]
    order_by: tuple[int | str, ...]
    data: Annotated[DataOptions, AfterValidator(_with_no_guessed_label)]
    clock: ClockKind
    ticks_per_second: Annotated[int, Field(ge=1)]
    folds: Annotated[list[ExportedFold], Field(min_length=1)]
    files: dict[Relative, str]

    def text(self) -> str:
        """The file's JSON, with its checksum."""
        content = self.model_dump(mode="json", by_alias=True)
        return json.dumps(content | {"checksum": checksum(content)}, indent=2) + "\n"


class DamagedManifestError(InputError):
    """A manifest of ours that cannot be trusted."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(
            f"{shown(path)} is damaged: {cause}. Export the split again, "
            "or remove that file to audit the folder as any supplied split."
        )


def read_manifest(folder: Path) -> Manifest | None:
    """The folder's validated manifest. None if it has none, or another program's."""
    path = folder / NAME
    if not path.is_file():
        return None
    content = _content(path)
    if not isinstance(content, dict) or "splitaudit_manifest" not in content:
        return None
    if isinstance(version := content["splitaudit_manifest"], int) and version > VERSION:
        raise InputError(
            f"{shown(path)} is a manifest of version {version}, and this splitaudit reads version "
            f"{VERSION}. Upgrade splitaudit, or remove that file to audit the folder as any "
            "supplied split."
        )
    # It decides which faults are errors, so a changed one must not be believed.
    if content.pop("checksum", None) != checksum(content):
        raise DamagedManifestError(path, "it was changed after it was written")
    try:
        return Manifest.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))[:80]
        raise DamagedManifestError(path, f"at {place}, {first['msg']}") from None


def checksum(content: dict[str, Any]) -> str:
    """The SHA-256 of the values alone, so that other line ends or indents do no harm."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def digest(path: Path) -> str:
    """The SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digests(paths: Mapping[str, Path]) -> dict[str, str]:
    """The SHA-256 of each file, computed side by side."""
    with ThreadPoolExecutor() as pool:
        return dict(zip(paths, pool.map(digest, paths.values()), strict=True))


def _content(path: Path) -> Any:
    """The file's parsed JSON."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise DamagedManifestError(path, f"it is above the limit of {MAX_BYTES >> 20} MiB")
        return json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{shown(path)} cannot be opened: {error.strerror}.") from error
    except (ValueError, RecursionError):
        raise DamagedManifestError(path, "it is not whole JSON") from None
