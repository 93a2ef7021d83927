"""An exported folder: its `manifest.json`, which is trusted while the files match it."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import KW_ONLY, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
import polars as pl
from pydantic import AfterValidator, Field, ValidationError, model_validator

from splitaudit.data.arrays import GOLDEN, Array
from splitaudit.data.clock import Clock
from splitaudit.data.events import Events
from splitaudit.data.hashing import checksums, format_fingerprint, id_keys
from splitaudit.data.log import Log
from splitaudit.data.schema import Role, Source
from splitaudit.data.split import HoldoutName, Intent, Selection, Split
from splitaudit.errors import InputError
from splitaudit.options import Count
from splitaudit.phrases import counted
from splitaudit.reading.cells import integers_or_tidied
from splitaudit.reading.files import folder_of, shown, unread_files
from splitaudit.reading.layouts.splits import is_split
from splitaudit.reading.options import NONE, DataOptions
from splitaudit.reading.sources import open_log
from splitaudit.results import ClockKind, InputFile, LedgerEntry, Record, Subset
from splitaudit.structs import struct

NAME = "manifest.json"
VERSION = 1
MAX_BYTES = 1 << 26

Format = Literal["parquet", "csv", "recbole", "lightgcn", "sasrec"]
_UNSTATED = {"refit": False}  # The config in a manifest of 0.1.0 lacks it.
_AS_SUPPLIED = "The folder is audited as any supplied split, without its manifest's word."


class Content(NamedTuple):
    """How many events a file has, and the sum of their checksums."""

    events: int = 0
    total: int = 0

    @property
    def fingerprint(self) -> str:
        return format_fingerprint(self.total)


class Fingerprinter(NamedTuple):
    """Sums checksums of events, which cover their ids, order, times and further `roles`.

    Further times are left out, since they are rounded to ticks, which may differ on reopening.

    `item_keys` are the hashes of the ids that the file has for the catalogue's items.
    """

    item_keys: Array
    clock: Clock
    roles: tuple[Role, ...]
    has_users: bool

    def __call__(self, events: Events, users: pl.Series) -> Content:
        """The content of one shard's events. `users` are the file's ids for the shard's users."""
        if not len(events):
            return Content()
        user_keys = id_keys(users.gather(events.users))
        # A number for each (user, position), made with one pass over the events.
        before = user_keys * GOLDEN - events.starts.astype(np.uint64)
        places = np.repeat(before, events.lengths.take(events.users))
        places += np.arange(len(events), dtype=np.uint64)
        columns = [places] * self.has_users + [self.item_keys.take(events.item)]
        if self.clock.ordered:
            columns.append(events.time * (10**9 // self.clock.per_second))
        columns += [
            _hash_keys(events.column(role)) for role in self.roles if role.content != "times"
        ]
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
    """Turns the guessing of roles off, where the manifest names none.

    Version 0.1.0 had no labels, so its fingerprints leave such a column out.
    """
    guessed = ("label", "request", "position", "propensity")
    return data.model_copy(update={role: getattr(data, role) or NONE for role in guessed})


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
        if (
            "test" not in holdouts
            or {*self.selections} != {*holdouts}
            or {*self.subsets} != {*self.intent.subsets}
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
    content = _read_json(path)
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


def _read_json(path: Path) -> Any:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise DamagedManifestError(path, f"it is above the limit of {MAX_BYTES >> 20} MiB")
        return json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{shown(path)} cannot be opened: {error.strerror}.") from error
    except (ValueError, RecursionError):
        raise DamagedManifestError(path, "it is not whole JSON") from None


class ExportedFolder(NamedTuple):
    """An exported folder. `folds` are all of the manifest's, or the one whose folder was named."""

    folder: Path
    manifest: Manifest
    folds: list[ExportedFold]

    @staticmethod
    def at(data: Any) -> "ExportedFolder | None":
        """The export that `data` names, as a whole or by one fold's folder; else None."""
        if not (path := folder_of(data)):
            return None
        if manifest := _manifest_in(path):
            return ExportedFolder(path, manifest, manifest.folds)
        folder = path.resolve()
        if folder.name.isdecimal() and (manifest := _manifest_in(folder.parent)):
            folds = [fold for fold in manifest.folds if str(fold.fold) == folder.name]
            return ExportedFolder(folder.parent, manifest, folds) if folds else None
        return None

    def was_made_by(self, config: Mapping[str, Any]) -> bool:
        """Whether a config, as plain values, has the steps and the split of this export."""

        def recipe(config: Mapping[str, Any]) -> object:
            split = config.get("split")
            return config.get("preprocess"), isinstance(split, dict) and _UNSTATED | split | {
                "encode_ids": 0
            }

        return recipe(config) == recipe(self.manifest.config)

    def data_options(self, given: DataOptions) -> DataOptions:
        """The manifest's way to read the files, changed by those `given` options that are new.

        An option that the export's own config had describes the original log, and is ignored.
        """
        of_the_log = self.manifest.config.get("data")
        of_the_log = of_the_log if isinstance(of_the_log, dict) else {}
        own = given.model_dump(mode="json", exclude_defaults=True)
        changed = {key: getattr(given, key) for key in own if own[key] != of_the_log.get(key)}
        return self.manifest.data.model_copy(update=changed)

    def open(
        self, options: DataOptions, columns: Sequence[str], declared: Sequence[str]
    ) -> "ExportedSource":
        """Opens the subsets' files as a supplied split, with the further columns asked for."""
        placed = [(fold, subset) for fold in self.folds for subset in self._present(fold)]
        paths = [self.folder / fold.subsets[subset].path for fold, subset in placed]
        source = open_log(paths, options, columns=columns, declared=declared)
        parts = [
            replace(part, subset=subset, fold=fold.fold)
            for part, (fold, subset) in zip(source.parts, placed, strict=True)
        ]
        schema, clock, notes = source.schema, source.clock, source.notes
        if suffix := self._session_suffix:
            parts = [
                replace(p, batches=partial(_with_real_users, p.batches, suffix)) for p in parts
            ]
            schema = schema.with_real_users()
        if self.manifest.clock == "position" and options.time == self.manifest.data.time:
            clock = replace(clock, kind="position")
            notes = [f"There are no times; {options.time!r} orders each user's events."]
        elif not clock.ordered:
            clock = replace(clock, kind="none")
        named = (
            self.folder
            if self.folds == self.manifest.folds
            else self.folder / str(self.folds[0].fold)
        )
        unread = unread_files(named, [self.folder / path for path in (NAME, *self._files())])
        return ExportedSource(
            parts,
            schema,
            clock,
            source.resolved,
            notes,
            unread_files=unread,
            unread_columns=source.unread_columns,
            folder=self,
        )

    def compare(self, everything: Log) -> tuple[bool, list[str], list[str]]:
        """Compares the files with the manifest.

        Returns whether the subsets have the exported events, how files differ, and notes to show.
        """
        changed = dict(self._changed_events(everything))
        subsets = {file.path for fold in self.folds for file in fold.subsets.values()}
        notes = []
        for path, known in self._files().items():
            if not (file := self.folder / path).is_file():
                changed[path] = "is missing, although the manifest lists it"
            elif path in changed or digest(file) == known:
                continue
            elif path in subsets:
                notes.append(
                    f"{shown(file)} was changed after it was exported, "
                    "but not its users, items, times or order."
                )
            else:
                changed[path] = "was changed after it was exported"
        changes = [f"{shown(self.folder / path)} {how}." for path, how in changed.items()]
        matches = not subsets & changed.keys()
        closing = f"The subsets match their fingerprints in {NAME}." if matches else _AS_SUPPLIED
        return matches, changes, [*changes, *notes, closing]

    def restored(self, splits: Iterator[Split]) -> Iterator[Split]:
        """The splits with the intent and the ledger that they were exported with.

        The cuts are converted, since the files' ticks may be coarser than the log's.
        """
        for split, fold in zip(splits, self.folds, strict=True):
            now, then = split.train.clock.per_second, self.manifest.ticks_per_second
            cuts = {holdout: cut * now // then for holdout, cut in fold.intent.cuts.items()}
            every = split.intent.retrain_every or fold.intent.retrain_every
            intent = replace(fold.intent, cuts=cuts, retrain_every=every)
            yield Split(split.subsets, intent, fold.selections, fold.ledger, fold.fold)

    @property
    def _session_suffix(self) -> str | None:
        """A pattern for what `sessionize` added to the users' ids, unless they were numbered."""
        times = sum(entry.step == "sessionize" for entry in self.manifest.ledger)
        numbered = any(path.startswith("user_map.") for path in self.manifest.files)
        return rf"(#\d+){{{times}}}$" if times and not numbered else None

    def _present(self, fold: ExportedFold) -> list[Subset]:
        """The fold's subsets that can be read. Raises if train or the test targets are missing."""
        present = [s for s, file in fold.subsets.items() if (self.folder / file.path).is_file()]
        for subset in ("train", "test_target"):
            if subset not in present:
                raise InputError(
                    f"{shown(self.folder / fold.subsets[subset].path)} is missing, although {NAME} "
                    "lists it. Copy the whole folder, or export the split again."
                )
        return [s for s in present if "validation" not in s or "validation_target" in present]

    def _files(self) -> dict[str, str]:
        """The SHA-256 of each file that belongs to these folds, or to all."""
        others = tuple(f"{fold.fold}/" for fold in self.manifest.folds if fold not in self.folds)
        return {p: known for p, known in self.manifest.files.items() if not p.startswith(others)}

    def _changed_events(self, everything: Log) -> Iterator[tuple[str, str]]:
        """The path of each subset whose events are not the exported ones, and how it differs."""
        dataset, data = everything.dataset, self.manifest.data
        roles = tuple(r for r in dataset.schema.optional_roles if getattr(data, r) != NONE)
        fingerprint = Fingerprinter(
            dataset.catalogue.keys, dataset.clock, roles, dataset.schema.has_users
        )
        files = [dataset.rows_of(number) for number in range(len(dataset.files))]
        found = everything.summarise(partial(_contents, fingerprint, files))
        folds = {fold.fold: fold for fold in self.folds}
        for file, (content, unordered) in zip(dataset.files, found, strict=True):
            assert file.subset
            known = folds[file.fold].subsets[file.subset]
            if file.rows != known.events:
                how = f"it has {counted(file.rows, 'row')}, and had {known.events:,}"
            elif unordered or content.fingerprint != known.fingerprint:
                how = "its events or their order differ"
            else:
                continue
            yield known.path, f"no longer matches its fingerprint: {how}"


@struct
class ExportedSource(Source):
    """A source that remembers the export which it reads."""

    _: KW_ONLY
    folder: ExportedFolder


def _manifest_in(folder: Path) -> Manifest | None:
    """The folder's manifest, if it has one of ours."""
    try:
        return read_manifest(folder)
    except DamagedManifestError:
        if is_split(folder):
            raise
        return None  # It lies beside the parts of a log, and is some other program's.


def _with_real_users(
    batches: Callable[[], Iterator[pl.DataFrame]], suffix: str
) -> Iterator[pl.DataFrame]:
    """The batches with each session's real user, which is its name without the suffix."""
    for batch in batches():
        users = integers_or_tidied(batch["user"].cast(pl.String).str.replace(suffix, ""), ())
        yield batch.with_columns(users.alias(Role.REAL_USER))


def _contents(
    fingerprint: Fingerprinter, files: list[range], everything: Events
) -> tuple[tuple[Content, int], ...]:
    """For each file, its content and how many of its rows stand before their user's previous."""
    number = np.searchsorted([rows.stop for rows in files], everything.row, side="right")
    found = []
    for file in range(len(files)):
        events = everything.where(number == file)
        unordered = np.count_nonzero(events.follows[1:] & (events.row[1:] < events.row[:-1]))
        found.append((fingerprint(events, events.shard["user_id"]), int(unordered)))
    return tuple(found)
