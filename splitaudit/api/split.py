"""`splitaudit.split`: write the subsets for training, with a manifest."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from splitaudit.config.layers import Overrides
from splitaudit.config.loading import ConfigLike, load_config
from splitaudit.engines.choice import choose_engine
from splitaudit.errors import ConfigError, InputError, did_you_mean
from splitaudit.exporting import recbole
from splitaudit.exporting.columns import Columns
from splitaudit.exporting.destination import Destination
from splitaudit.exporting.export import Export
from splitaudit.exporting.formats import FORMATS
from splitaudit.exporting.labels import Labels
from splitaudit.exporting.origin import Origin
from splitaudit.exporting.output import check_writable, replacing
from splitaudit.pipeline.prepare import Loaded, Pipeline, open_source
from splitaudit.preprocessing.core import Core
from splitaudit.reading.files import files_of, folder_of, is_url, local_path
from splitaudit.reading.formats.spark import spark_frame
from splitaudit.reading.layouts.exports import Exported
from splitaudit.reading.layouts.manifest import NAME, ExportedFold, Format, Manifest, digests
from splitaudit.reading.layouts.splits import is_split
from splitaudit.reading.options import DataOptions
from splitaudit.version import __version__

LONGEST_HISTORY = 10_000


@dataclass(frozen=True)
class Written:
    """An exported split. `notes` say what was guessed, added or left out."""

    folder: Path
    manifest: Manifest
    notes: list[str]

    def __repr__(self) -> str:
        return f"<split in {self.folder}: {', '.join(self.manifest.files)}>"


def split(
    data: Any,
    config: ConfigLike = None,
    *,
    out: str | os.PathLike[str],
    format: Format = "parquet",
    force: bool = False,
    encode_ids: bool = False,
    history: int = 50,
    overrides: Overrides = (),
    memory: str | None = None,
    engine: str = "local",
    spark_master: str | None = None,
) -> Written:
    """Preprocess and split a log, and write the subsets to the folder `out`. No check runs.

    `data`, `config` and `overrides` are as for `report`. Without `force`, the folder may hold
    nothing but the same split. `history` is the length of the lists that RecBole's sequential
    models get; 0 writes none. If anything fails, the folder stays as it was.
    """
    settings = load_config(config, overrides)
    if format not in FORMATS:
        raise ConfigError(f"There is no format {format!r}. {did_you_mean(format, FORMATS)}")
    if not 0 <= history <= LONGEST_HISTORY:
        raise ConfigError(f"The history is {history:,}. Give 0 to {LONGEST_HISTORY:,} items.")
    if settings.split is None:
        raise ConfigError("The config has no split. Name one that has, as in --config gts.")
    if is_split(data) or Exported.at(data):
        raise InputError("The folder is already split. Name the full log, or audit it with report.")
    if encode_ids:
        settings = load_config(settings, {"split.encode_ids": True})
    folder = local_path(out)
    check_writable([folder / NAME])
    with choose_engine(memory, engine, spark_master) as chosen:
        source = open_source(data, [settings], everything=True)
        destination = Destination(folder, _local_inputs(data), force)
        destination.earlier()  # Refuse before the long read, not after it.
        origin = Origin.of(data, settings.data, source)
        pipeline = Loaded(origin.lightened(source), chosen).pipeline(settings)
        export = _export(pipeline, origin, format, destination.folder.resolve().name, history)
        return _write(pipeline, export, format, destination, [*source.notes, *export.columns.notes])


def _export(pipeline: Pipeline, origin: Origin, format: Format, name: str, history: int) -> Export:
    log, splitter, files = pipeline.prepared.log, pipeline.config.split, FORMATS[format]
    assert splitter
    splits = list(pipeline.splits())
    columns, labels = Columns.of(origin, log, _as_read(pipeline), files), Labels.own(log)
    # Then input and targets alternate, and equal times could not say how.
    in_turn = not splits[0].intent.rule.one_input_per_user
    if in_turn and (splitter.target_events or splitter.seen_items == "drop"):
        columns = columns.with_positions()
    if splitter.encode_ids:
        types = {role: columns.type_of(role) for role in ("user", "item")}
        labels = Labels.numbers(log, pipeline.config.seed, types)
        columns = columns.retyped(pl.Int64(), "user", "item")
    if format != "recbole":
        return Export(log, splits, columns, labels, files, name, history=0)
    if not labels.encoded:
        recbole.refuse_lost_ids(log, history)
    return Export(log, splits, columns, labels, recbole.atomic_files(columns), name, history)


def _write(
    pipeline: Pipeline, export: Export, format: Format, destination: Destination, notes: list[str]
) -> Written:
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
    dataset = pipeline.everything.dataset
    return Manifest(
        splitaudit_version=__version__,
        format=format,
        history=export.history,
        config=pipeline.recipe,
        inputs=list(dataset.files),
        ledger=list(pipeline.prepared.ledger),
        core=[
            (step.users, step.items) for step in pipeline.prepared.steps if isinstance(step, Core)
        ],
        order_by=pipeline.order_by,
        data=export.columns.reading(_as_read(pipeline), export.format),
        clock=dataset.clock.kind,
        ticks_per_second=dataset.clock.per_second,
        folds=folds,
        files=dict(sorted(files.items())),
    )


def _as_read(pipeline: Pipeline) -> DataOptions:
    return DataOptions.model_validate(pipeline.resolved["data"])


def _local_inputs(data: Any) -> list[Path]:
    """The files that are read, and the folders that were named."""
    given = data if isinstance(data, list | tuple) else [data]
    named = [one for one in given if isinstance(one, str | os.PathLike) and not is_url(one)]
    named = [one for one in named if not spark_frame(one)]
    return [file for one in named for file in files_of(one)] + [
        *filter(None, map(folder_of, named))
    ]
