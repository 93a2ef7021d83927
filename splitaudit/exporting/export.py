"""The files that hold the subsets of an export, and the writing of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from splitaudit.data.events import Events
from splitaudit.data.hashing import id_keys
from splitaudit.data.log import Log
from splitaudit.data.schema import OPTIONAL
from splitaudit.data.shards import Shard
from splitaudit.data.split import Split
from splitaudit.exporting import recbole
from splitaudit.exporting.columns import ExportedColumns, ExportedIds
from splitaudit.exporting.formats import ExportedTable, ExportFormat, RecBole, write_tables
from splitaudit.phrases import counted
from splitaudit.progress import announce
from splitaudit.reading.layouts.manifest import Content, ExportedFold, Fingerprinter, SubsetFile
from splitaudit.results import Subset


@dataclass(frozen=True)
class Export:
    """All that is written for the splits of one log.

    `name` is the folder's own. `history` is the length of RecBole's lists; 0 writes none.
    """

    log: Log
    splits: Sequence[Split]
    columns: ExportedColumns
    ids: ExportedIds
    format: ExportFormat
    name: str
    history: int

    @property
    def paths(self) -> list[str]:
        """Every file's path in the folder, in the order in which they get their names.

        Train comes last, so that a folder which has only some of them is no split.
        """
        paths = [table.path for split in self.splits for table in self._tables(split)]
        return [*self._configs, *self._maps.values(), *reversed(paths)]

    def write(self, drafts: Mapping[str, Path]) -> tuple[list[ExportedFold], list[str]]:
        """Writes the drafts. Returns what each fold holds, and notes for the user."""
        for path, text in self._configs.items():
            drafts[path].write_bytes(text.encode())
        if self.ids.are_numbered:
            self._write_maps(drafts)
        folds, without_input = [], 0
        for split in self.splits:
            announce("Writing" + (f": fold {split.fold}" if split.fold else ""))
            tables, count = self._tables(split), len(split.subsets)
            totals = write_tables(split.train.shards, tables, drafts)
            folds.append(_fold(split, tables[:count], totals[:count]))
            without_input += sum(totals[count:])
        lacking = counted(without_input, "target")
        note = f"The files for sequential models lack {lacking} with no input."
        empty = [f.path for fold in folds for f in fold.subsets.values() if not f.events]
        return folds, [f"{path} has no rows." for path in empty] + [note] * bool(without_input)

    def _tables(self, split: Split) -> list[ExportedTable]:
        """The fold's tables: its subsets, then any for RecBole's sequential models."""
        folder, columns, ids = _folder(split), self.columns, self.ids
        roles = tuple(role for role in OPTIONAL if role in columns.roles)
        fingerprint = Fingerprinter(id_keys(ids.items), self.log.clock, roles)
        items = ids.items.cast(columns.type_of("item"))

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
        return tables

    @property
    def _configs(self) -> dict[str, str]:
        """The text of RecBole's config files by path; none for another format."""
        if not isinstance(self.format, RecBole):
            return {}
        intent = self.splits[0].intent
        configs = {recbole.CONFIG: recbole.general_config(self.columns, intent)}
        if self.history:
            configs[recbole.SEQUENTIAL_CONFIG] = recbole.sequential_config(self.history, intent)
        return configs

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
                    write(format.encode(piece.cast(pl.Schema(schema))))


def _folder(split: Split) -> str:
    """The prefix of a fold's paths, which is empty without folds."""
    return f"{split.fold}/" if split.fold else ""


def _fold(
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
        ledger=split.ledger,
    )
