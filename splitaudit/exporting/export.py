"""Writes an export's files, and keeps them from harming what is in their folder."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import polars as pl

from splitaudit.data.events import Events
from splitaudit.data.hashing import id_keys
from splitaudit.data.log import Log
from splitaudit.data.schema import OPTIONAL
from splitaudit.data.shards import Shard
from splitaudit.data.split import Split
from splitaudit.errors import AuditError, InputError
from splitaudit.exporting import recbole
from splitaudit.exporting.columns import ExportedColumns, ExportedIds
from splitaudit.exporting.formats import (
    Csv,
    ExportedTable,
    ExportFormat,
    Parquet,
    RecBole,
    write_tables,
)
from splitaudit.exporting.loaders import LightGcn, LoaderText, SasRecText
from splitaudit.phrases import counted
from splitaudit.progress import announce
from splitaudit.reading.layouts.exports import (
    NAME,
    Content,
    ExportedFold,
    Fingerprinter,
    Format,
    Manifest,
    SubsetFile,
    digest,
    read_manifest,
)
from splitaudit.results import Subset
from splitaudit.structs import struct

FORMATS: Mapping[Format, ExportFormat] = {
    "parquet": Parquet(),
    "csv": Csv(),
    "recbole": RecBole(),
    "lightgcn": LightGcn(),
    "sasrec": SasRecText(),
}
_HARMLESS = (".splitaudit-", ".DS_Store", ".gitkeep", ".gitignore")
_REMEDY = "Choose another --out, or add --force"


@struct
class Export:
    """All that is written for the splits of one log.

    `name` is the folder's own. `history` is the length of RecBole's lists; 0 writes none.
    `notes` tell the user how the files will be read.
    """

    log: Log
    splits: Sequence[Split]
    columns: ExportedColumns
    ids: ExportedIds
    format: ExportFormat
    name: str
    history: int
    notes: Sequence[str] = ()

    @property
    def paths(self) -> list[str]:
        """Every file's path in the folder, in the order in which they are moved into place.

        Train comes last, so that a folder which has only some of them is no split.
        """
        paths = [table.path for split in self.splits for table in self._tables(split)]
        return [*self._configs, *self._maps.values(), *reversed(paths)]

    def write(self, drafts: Mapping[str, Path]) -> tuple[list[ExportedFold], list[str]]:
        """Writes each of `paths` to its draft file. Returns the folds' entries, and notes."""
        for path, text in self._configs.items():
            drafts[path].write_bytes(text.encode())
        if self.ids.are_numbered:
            self._write_maps(drafts)
        folds, without_input = [], 0
        for split in self.splits:
            announce("Writing" + (f": fold {split.fold}" if split.fold else ""))
            tables, count = self._tables(split), len(split.subsets)
            totals = write_tables(split.train.shards, tables, drafts)
            folds.append(_manifest_entry(split, tables[:count], totals[:count]))
            without_input += sum(totals[count:])
        lacking = counted(without_input, "target")
        note = f"The files for sequential models lack {lacking} with no input."
        empty = [f.path for fold in folds for f in fold.subsets.values() if not f.events]
        notes = [*self.columns.notes, *self.notes, *(f"{path} has no rows." for path in empty)]
        return folds, notes + [note] * bool(without_input)

    def _tables(self, split: Split) -> list[ExportedTable]:
        """The fold's tables: its subsets, then any that a library's loader reads in their place."""
        folder, columns, ids = f"{split.fold}/" if split.fold else "", self.columns, self.ids
        roles = tuple(role for role in OPTIONAL if role in columns.roles)
        fingerprint = Fingerprinter(
            id_keys(ids.items), self.log.clock, roles, "user" in columns.roles
        )
        items = ids.items.cast(columns.type_of("item")) if "item" in columns.roles else ids.items

        def rows(subset: Subset, shard: Shard) -> tuple[pl.DataFrame, Content]:
            events = Events.named(shard, subset)
            users = ids.users(events)
            return columns.frame(events, users, items), fingerprint(events, users)

        def table(subset: Subset) -> ExportedTable:
            name = self.format.name(subset, str(split.fold or self.name))
            return ExportedTable(folder + name, self.format, columns.types, partial(rows, subset))

        tables = [table(subset) for subset in split.subsets]
        if self.history:
            tables += recbole.Sequences(ids, self.history, split.intent).tables(folder)
        if isinstance(self.format, LoaderText):
            tables += self.format.tables(split, ids, folder, self.name)
        return tables

    @property
    def _configs(self) -> dict[str, str]:
        """The text of RecBole's config files by path; none for another format."""
        if not isinstance(self.format, RecBole):
            return {}
        intent = self.splits[0].intent
        return recbole.configs(self.columns, self.history, intent, self.log.has_negatives)

    @property
    def _maps(self) -> dict[str, str]:
        """The paths of the files that map numbered ids back, by role; none if ids are kept."""
        roles = ("user", "item") if self.ids.are_numbered else ()
        return {role: f"{role}_map.{self.format.suffix}" for role in roles}

    def _write_maps(self, drafts: Mapping[str, Path]) -> None:
        """Writes the tables of `id` and `original_id` for users and for items."""
        ids, format = self.ids, self.format
        format = RecBole({"id": "token", "original_id": "token"}) if self._configs else format
        pieces: dict[str, Iterator[pl.DataFrame]] = {
            "user": self.log.each(ids.user_map),
            "item": iter([ids.item_map(self.log)]),
        }
        for role, path in self._maps.items():
            schema = {"id": pl.Int64(), "original_id": ids.original[role]}
            with format.open(drafts[path], schema) as write:
                for piece in pieces[role]:
                    write(piece.cast(pl.Schema(schema)))


def _manifest_entry(
    split: Split, tables: Sequence[ExportedTable], contents: Sequence[Content]
) -> ExportedFold:
    """The manifest's entry for a fold, given what was written for each subset."""
    subsets = {
        subset: SubsetFile(path=table.path, events=own.events, fingerprint=own.fingerprint)
        for subset, table, own in zip(split.subsets, tables, contents, strict=True)
    }
    return ExportedFold(
        fold=split.fold,
        subsets=subsets,
        intent=split.intent,
        selections=dict(split.selections),
        ledger=split.ledger.without(split.train.dataset.schema.absent_ids),
    )


class OccupiedError(AuditError):
    """The folder holds something that an export could harm."""


@struct
class Destination:
    """The output folder. `inputs` are the files and folders that the run reads."""

    folder: Path
    inputs: Sequence[Path]
    force: bool

    def earlier(self) -> Manifest | None:
        """The manifest of the export that is there. Without `force`, raises if more is there."""
        try:
            manifest = read_manifest(self.folder)
        except InputError:
            manifest = None
        if not self.force:
            self._refuse_other_things(manifest)
        return manifest

    def superseded(self, manifest: Manifest) -> list[Path]:
        """The earlier export's files that this one leaves stale. Raises if they must stay."""
        if not (earlier := self.earlier()):
            return []
        if not self.force:
            self._refuse_different(earlier, manifest)
        inputs, inside = {path.resolve() for path in self.inputs}, self.folder.resolve()
        stale = (self.folder / path for path in earlier.files.keys() - manifest.files.keys())
        return [
            path
            for path in stale
            if path.resolve() not in inputs and path.parent.resolve().is_relative_to(inside)
        ]

    def remove(self, files: Sequence[Path]) -> None:
        """Deletes the files, and the folders inside that this leaves empty."""
        for file in files:
            with suppress(OSError):
                file.unlink()
        self.prune(files)

    def prune(self, files: Sequence[Path]) -> None:
        """Deletes those folders between the destination and these files that are empty."""
        folders = {
            folder for file in files for folder in file.parents if self.folder in folder.parents
        }
        for folder in sorted(folders, reverse=True):
            with suppress(OSError):
                folder.rmdir()

    def _refuse_other_things(self, manifest: Manifest | None) -> None:
        """Raises if the folder holds an input or a foreign file, or lies inside an input."""
        folder = self.folder.resolve()
        for path in self.inputs:
            if path.resolve().is_relative_to(folder):
                raise OccupiedError(
                    f"{self.folder} holds {path.name}, an input of this run. "
                    f"{_REMEDY} to write beside it."
                )
            if folder.is_relative_to(path.resolve()):
                raise OccupiedError(
                    f"{self.folder} lies inside {path}, so the next run would read the export as "
                    "part of the log. Choose another --out."
                )
        own = {NAME, *manifest.files} if manifest else set()
        if other := next((path for path in self._files() if path not in own), None):
            raise OccupiedError(
                f"{self.folder} holds {other}, which is no part of an export from splitaudit. "
                f"{_REMEDY} to write there; files with the export's names are then replaced."
            )

    def _refuse_different(self, earlier: Manifest, manifest: Manifest) -> None:
        """Raises if the earlier export is another split, or one of its files was changed."""
        if _split_identity(earlier) != _split_identity(manifest):
            raise OccupiedError(f"{self.folder} holds a different split. {_REMEDY} to replace it.")
        for path, known in earlier.files.items():
            if (self.folder / path).is_file() and digest(self.folder / path) != known:
                raise OccupiedError(
                    f"{self.folder / path} was changed after it was exported. "
                    f"{_REMEDY} to replace it."
                )

    def _files(self) -> Iterator[str]:
        """The relative path of every file and link in the folder, but for harmless ones."""
        for parent, folders, files in os.walk(self.folder):
            links = [name for name in folders if Path(parent, name).is_symlink()]
            for name in sorted([*files, *links]):
                if not name.startswith(_HARMLESS):
                    yield Path(parent, name).relative_to(self.folder).as_posix()


def _split_identity(manifest: Manifest) -> object:
    """What two exports of the same split agree on.

    The inputs' fingerprints stand for the columns that no subset's fingerprint covers.
    """
    inputs = [file.fingerprint for file in manifest.inputs]
    return [fold.subsets for fold in manifest.folds], inputs, set(manifest.files), manifest.history
