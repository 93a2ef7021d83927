"""`splitaudit.split`: write the subsets for training, with a manifest."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from splitaudit.about import __version__
from splitaudit.config.loading import ConfigLike, load_config
from splitaudit.errors import ConfigError, InputError, did_you_mean
from splitaudit.exporting import recbole
from splitaudit.exporting.columns import ExportedColumns, ExportedIds
from splitaudit.exporting.export import FORMATS, Destination, Export
from splitaudit.exporting.loaders import LoaderText
from splitaudit.exporting.output import check_writable, replacing
from splitaudit.pipeline.call import CommonArguments, engine_for, with_shared_arguments
from splitaudit.pipeline.prepare import Loaded, Pipeline, open_source
from splitaudit.preprocessing.core import Core
from splitaudit.reading.files import files_of, folder_of, is_url, local_path
from splitaudit.reading.formats.spark import spark_frame
from splitaudit.reading.layouts.exports import (
    NAME,
    ExportedFold,
    ExportedFolder,
    Format,
    Manifest,
    digests,
)
from splitaudit.reading.layouts.splits import is_split
from splitaudit.reading.options import DataOptions

LONGEST_HISTORY = 10_000


@dataclass(frozen=True)
class Written:
    """An exported split. `notes` say what was guessed, added or left out."""

    folder: Path
    manifest: Manifest
    notes: list[str]

    def __repr__(self) -> str:
        return f"<split in {self.folder}: {', '.join(self.manifest.files)}>"


@with_shared_arguments
def split(
    data: Any,
    config: ConfigLike = None,
    *,
    out: str | os.PathLike[str],
    format: Format = "parquet",
    force: bool = False,
    encode_ids: bool = False,
    history: int = 50,
    **shared: Unpack[CommonArguments],
) -> Written:
    """Preprocess and split a log, and write the subsets to a folder. No check runs.

    If anything fails, the folder stays as it was.

    Args:
        data: The log: a path, glob or URL, or a Polars, pandas or Arrow table.
        config: A file, a preset's name or a mapping. It must have a `split`.
        out: The folder to write to.
        format: `parquet`, `csv`, `recbole`, `lightgcn` or `sasrec`. The last two number the ids.
        force: Whether the folder may hold anything but the same split.
        encode_ids: Whether to number users and items from 1, and write the maps back to their ids.
        history: The length of the lists that RecBole's sequential models get; 0 writes none.
        overrides, memory, engine, spark_master: As for `report`.

    Example:
        >>> written = splitaudit.split("log.csv", "loo", out="subsets", format="csv")
        >>> written.manifest.folds[0].subsets["train"].path
        'train.csv'
    """
    settings = load_config(config, shared["overrides"])
    if format not in FORMATS:
        raise ConfigError(f"There is no format {format!r}. {did_you_mean(format, FORMATS)}")
    if not 0 <= history <= LONGEST_HISTORY:
        raise ConfigError(f"The history is {history:,}. Give 0 to {LONGEST_HISTORY:,} items.")
    if settings.split is None:
        raise ConfigError("The config has no split. Name one that has, as in --config gts.")
    if is_split(data) or ExportedFolder.at(data):
        raise InputError("The folder is already split. Name the full log, or audit it with report.")
    if encode_ids or isinstance(FORMATS[format], LoaderText):
        settings = load_config(settings, {"split.encode_ids": True})
    folder = local_path(out)
    check_writable([folder / NAME])
    with engine_for(shared) as chosen:
        source = open_source(data, [settings], everything=True)
        destination = Destination(folder, _local_inputs(data), force)
        destination.earlier()  # Refuse before the long read, not after it.
        pipeline = Loaded(source, chosen).pipeline(settings)
        export = _export(pipeline, format, destination.folder.resolve().name, history)
        return _write(pipeline, export, format, destination, list(source.notes))


def _export(pipeline: Pipeline, format: Format, name: str, history: int) -> Export:
    """Makes the splits, and decides on the columns, ids and files that will hold them."""
    log, splitter, files = pipeline.prepared.log, pipeline.config.split, FORMATS[format]
    assert splitter
    schema = log.dataset.schema
    if (splitter.encode_ids or format == "recbole") and not (schema.has_users and schema.has_items):
        raise ConfigError(
            "This export needs users and items, but the table lacks a column for one of them. "
            "Name it with --user or --item, or export as parquet or csv, with the ids as they are."
        )
    splits = list(pipeline.splits())
    notes, first_id = [], 1
    if isinstance(files, LoaderText):
        notes = [note for split in splits for note in files.review(log, split)]
        first_id = files.first_id
    columns, ids = (
        ExportedColumns.of(log, _as_read(pipeline), files),
        ExportedIds(log.dataset.catalogue.ids),
    )
    # Where input and targets alternate, equal times could not say how.
    in_turn = not splits[0].intent.rule.one_input_per_user
    if in_turn and (splitter.target_events or splitter.seen_items == "drop"):
        columns = columns.with_positions()
    if splitter.encode_ids:
        types = {role: columns.type_of(role) for role in ("user", "item")}
        ids = ExportedIds.numbered(log, pipeline.config.seed, types, first_id)
        columns = columns.retyped(pl.Int64(), "user", "item")
    if format != "recbole":
        return Export(log, splits, columns, ids, files, name, history=0, notes=notes)
    if not ids.are_numbered:
        recbole.refuse_misread_ids(log, history)
    return Export(log, splits, columns, ids, recbole.atomic_files(columns), name, history)


def _write(
    pipeline: Pipeline, export: Export, format: Format, destination: Destination, notes: list[str]
) -> Written:
    """Writes the files and then their manifest, and removes what an earlier export left."""
    names = export.paths
    paths = [destination.folder / name for name in [*names, NAME]]
    check_writable(paths, destination.inputs)
    try:
        with replacing(paths) as (*own, manifest_draft):
            drafts = dict(zip(names, own, strict=True))
            folds, more = export.write(drafts)
            manifest = _manifest(pipeline, export, format, folds, digests(drafts))
            superseded = destination.superseded(manifest)
            manifest_draft.write_bytes(manifest.text().encode())
    finally:
        destination.prune(paths)
    destination.remove(superseded)
    return Written(destination.folder, manifest, notes + more)


def _manifest(
    pipeline: Pipeline,
    export: Export,
    format: Format,
    folds: list[ExportedFold],
    files: Mapping[str, str],
) -> Manifest:
    """The manifest of an export, given its written folds and each file's SHA-256."""
    dataset = pipeline.everything.dataset
    return Manifest(
        splitaudit_version=__version__,
        format=format,
        history=export.history,
        config=pipeline.recipe,
        inputs=list(dataset.files),
        ledger=[entry.without(dataset.schema.absent_ids) for entry in pipeline.prepared.ledger],
        core=[
            (step.users, step.items) for step in pipeline.prepared.steps if isinstance(step, Core)
        ],
        order_by=pipeline.order_by,
        data=export.columns.data_options(_as_read(pipeline), export.format),
        clock=dataset.clock.kind,
        ticks_per_second=dataset.clock.per_second,
        folds=folds,
        files=dict(sorted(files.items())),
    )


def _as_read(pipeline: Pipeline) -> DataOptions:
    """The `data` section with which the log was read, every guess filled in."""
    return DataOptions.model_validate(pipeline.resolved["data"])


def _local_inputs(data: Any) -> list[Path]:
    """The files that are read, and the folders that were named."""
    given = data if isinstance(data, list | tuple) else [data]
    named = [one for one in given if isinstance(one, str | os.PathLike) and not is_url(one)]
    named = [one for one in named if not spark_frame(one)]
    return [file for one in named for file in files_of(one)] + [
        *filter(None, map(folder_of, named))
    ]
