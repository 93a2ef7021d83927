"""From data and a config to a prepared log and its splits: open, load, then preprocess.

An exported folder is reopened in the same three stages:

1. `open_source` reads its files as the manifest says. If the config is the one that made the
   export, its steps and split have done their work, and only its checks and report remain.
2. `Loaded` compares the events with the manifest's fingerprints.
3. If they match, the pipeline takes the ledger and the split's intent from the manifest.
   Otherwise the folder is a supplied split like any other.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from splitaudit.audit.registry import all_checks
from splitaudit.config.schema import Config
from splitaudit.data.log import Log
from splitaudit.data.schema import FEATURES, Role, Schema, Source, is_among
from splitaudit.data.split import Split
from splitaudit.dating.opening import UndatedSplit, open_beside_log
from splitaudit.engines.loading import Engine
from splitaudit.engines.local import Local
from splitaudit.errors import ConfigError, InputError, did_you_mean
from splitaudit.pipeline import privacy
from splitaudit.preprocessing.core import Core
from splitaudit.preprocessing.step import Prepared, Preparer
from splitaudit.preprocessing.steps import Filter, Sessionize, ShuffleTies
from splitaudit.reading.layouts.exports import ExportedFolder, ExportedSource
from splitaudit.reading.layouts.folders import refuse_split_among
from splitaudit.reading.layouts.splits import is_split, log_and_split, open_log_or_split, open_split
from splitaudit.reading.opening import paths_of
from splitaudit.reading.tables import key_of
from splitaudit.results import InputFile, Size, Subset
from splitaudit.splitting.splitter import IN_NO_SUBSET
from splitaudit.splitting.supplied import Supplied, full_log_of


class Pipeline(NamedTuple):
    """A log, prepared by a config. `everything` has all rows read, supplied subsets included.

    `exported` is the folder that was read, if it is an export that still matches its manifest.
    Where a split was dated from the `full_log`, the other fields have only the split's rows, and
    `prepared` is their union with the full log's steps and ledger.
    """

    config: Config
    source: Source
    everything: Log
    prepared: Prepared
    exported: ExportedFolder | None = None
    full_log: Prepared | None = None

    def splits(self) -> Iterator[Split]:
        """Each fold's split, made when it is asked for. There are none if the config has none."""
        splitter = self.config.split
        splits = splitter.splits(self.prepared.log, self.config.seed) if splitter else iter(())
        if self.full_log:
            return map(partial(_taken_from, self.full_log.log), splits)
        return self.exported.restored(splits) if self.exported else splits

    @property
    def files(self) -> list[InputFile]:
        """Every file that was read."""
        of_log = self.full_log.raw.dataset.files if self.full_log else ()
        return [*of_log, *self.everything.dataset.files]

    @property
    def order_by(self) -> tuple[int | str, ...]:
        """The columns that ordered events of equal time; for an export, when it was made."""
        own = tuple(self.source.resolved.get("order_by") or ())
        return self.exported.manifest.order_by if self.exported else own

    @property
    def event_filters(self) -> list[Filter]:
        """The `filter` steps on the column of event types."""
        return _event_filters(self.config, self.source)

    @property
    def recipe(self) -> dict[str, Any]:
        """The config as plain values, with every default and every guess filled in."""
        config = self.config.model_dump(mode="json")
        return config | {"data": config["data"] | self.source.resolved}

    @property
    def resolved(self) -> dict[str, Any]:
        """The recipe as reports record it, without the user ids that its filters list."""
        hidden = _hidden_columns(self.config, self.source)
        return self.recipe | {
            "preprocess": [privacy.recorded(s, hidden) for s in self.config.preprocess]
        }


def open_source(
    data: Any,
    configs: Sequence[Config],
    files: Mapping[Subset, Any] | None = None,
    *,
    everything: bool = False,
    columns: Sequence[str] = (),
    features: bool = True,
) -> Source:
    """Opens the log, or the supplied split in `files` or in the folder `data`.

    It will read the columns that the configs' steps and checks need, and a study's own `columns`.
    With `everything` it is for an export, which runs no check and needs all columns.
    A study whose models see no `features` spares itself reading and checking them.
    """
    options = configs[0].data
    of_steps = sorted({c for config in configs for step in config.preprocess for c in step.columns})
    own, columns = columns, sorted({*columns, *of_steps})

    def of_checks(is_supplied: bool) -> list[str]:
        return (
            [] if everything else [FEATURES] * features + _columns_of_checks(configs, is_supplied)
        )

    declared = of_checks(is_supplied=True)
    source: Source
    data, split = (not files and log_and_split(data)) or (data, files)
    if split and data is not None:
        source = open_beside_log(split, data, options, of_steps, own, declared)
    elif split:
        source = open_split(split, options, columns=columns, declared=declared)
    elif data is None:
        raise InputError("There is nothing to audit. Name a log, or --train and --test.")
    elif exported := ExportedFolder.at(data):
        source = exported.open(_for_export(configs[0], exported).data, columns, declared)
    elif is_split(data):
        source = open_split(data, options, columns=columns, declared=declared)
    else:
        joined = refuse_split_among(paths_of(data), to_split=all(c.split for c in configs))
        source = open_log_or_split(
            data,
            options,
            as_log=any(map(_asks_for_a_log, configs)),
            columns=columns,
            declared=of_checks,
            everything=everything,
        ).with_cautions(*joined)
    for config in configs:
        _config_to_run(config, source)  # Refuse before the long read, not after it.
    return source if all(c.report.show_ids for c in configs) else privacy.with_private_names(source)


class Loaded:
    """A source, read and sorted once, to be prepared under any number of configs."""

    def __init__(self, source: Source, engine: Engine | None = None) -> None:
        self.source, self._engine = source, engine or Local()
        if isinstance(source, UndatedSplit):  # The split is loaded once the log is prepared.
            source.require_room(self._engine)
            source = source.log
        self.supplied = any(part.subset for part in source.parts)
        self.everything = self._engine.load(source)
        self._preparer = Preparer(
            full_log_of(self.everything) if self.supplied else self.everything
        )
        self._intact_export = None
        if isinstance(source, ExportedSource):
            matches, changes, notes = source.folder.compare(self.everything)
            self.source = replace(source, notes=[*notes, *source.notes], export_changes=changes)
            self._intact_export = source.folder if matches else None

    def pipeline(self, config: Config) -> Pipeline:
        """Runs the config's steps, reusing the result of those that an earlier one began with."""
        config = _config_to_run(config, self.source)
        self._refuse_unknown_event_types(config)
        next_item = bool(config.split and config.split.predicts_next_item)
        prepared = self._preparer.prepare(config.preprocess, config.seed, next_item)
        prepared = privacy.with_private_ledger(prepared, _hidden_columns(config, self.source))
        if isinstance(self.source, UndatedSplit):
            return _dated(config, self.source, prepared, self._engine)
        # A config that chooses other targets makes another split than the manifest describes.
        exported = None if getattr(config.split, "target", None) else self._intact_export
        if exported:
            prepared = _as_exported(prepared.raw, exported)
        return Pipeline(config, self.source, self.everything, prepared, exported)

    def _refuse_unknown_event_types(self, config: Config) -> None:
        """Raises if the config lists a misspelt event type, whose events it would silently lose.

        One filter may serve several logs, so it may list a type that is absent, unless that looks
        like a misspelling of one that it leaves out.
        """
        targets = (config.split and config.split.target_events) or []
        lists = [step.among for step in _event_filters(config, self.source) if step.among]
        if not (targets or lists) or Role.EVENT not in self.source.schema.roles:
            return
        found = self.everything.summarise(lambda e: e.column(Role.EVENT).unique().to_list())
        types = pl.Series(found, dtype=pl.String).drop_nulls().unique().sort()
        for listed in (targets, *lists):
            left_out = types.filter(~is_among(types, listed)).str.to_lowercase()
            for value in listed:
                misspelt = listed is targets or get_close_matches(str(value), left_out, cutoff=0.8)
                if misspelt and not is_among(types, [value]).any():
                    asker = "split.target_events" if listed is targets else "A filter step"
                    raise ConfigError(
                        f"{asker} lists {value!r}, but no event has that type. "
                        + did_you_mean(str(value), types.head(50))
                    )


def _asks_for_a_log(config: Config) -> bool:
    """Whether the config has steps or a strategy of its own, which a finished split cannot take."""
    return not isinstance(config.split, Supplied) and bool(config.split or config.preprocess)


def _columns_of_checks(configs: Sequence[Config], is_supplied: bool) -> list[str]:
    """The columns of the checks that will run: those that are on, and have something to check."""
    return [
        column
        for config in configs
        for check in all_checks().values()
        if not ((setting := config.checks.get(check.id)) and setting.off)
        if is_supplied or config.split or {"raw", "prepared"} & {*check.scopes}
        for column in check.columns
    ]


def _refuse_absent_ids(config: Config, schema: Schema) -> None:
    """Raises if a step or the strategy goes by users or items, and the table has none."""
    if config.split and config.split.predicts_next_item and not schema.has_users:
        raise ConfigError(
            "The table has no users, so nobody has a next item. Name their column with "
            "--user, or score every row, as --config ctr does."
        )
    needs = {f"The step {step.step}": step.needed_ids for step in config.preprocess}
    if config.split:
        needs[f"The strategy {config.split.strategy}"] = config.split.needed_ids
    for what, ids in needs.items():
        if id := next((id for id in schema.absent_ids if id in ids), None):
            raise ConfigError(
                f"{what} goes by {id}s, and the table has none. Name their column with --{id}, "
                "or do without it, as --config ctr does."
            )


def _config_to_run(config: Config, source: Source) -> Config:
    """The config with the strategy that supplied files imply. Raises if it does not fit them."""
    if isinstance(source, ExportedSource):
        config = _for_export(config, source.folder)
    labels = config.checks.get("one-sided-labels")
    if labels and labels.limits({}) and not source.schema.has_labels:
        raise ConfigError(
            "The config asks for positives and negatives, as ctr does, but no label column was "
            "read. Name it with --label. For a log of events alone, use --config gts."
        )
    subsets = {part.subset for part in source.parts if part.subset}
    if not subsets:
        if isinstance(config.split, Supplied):
            raise ConfigError(
                f"The strategy is supplied, but {source.parts[0].name} is a log. "
                "Name the split's folder, or --train and --test, or choose another strategy."
            )
        _refuse_absent_ids(config, source.schema)
        return config
    if config.split and not isinstance(config.split, Supplied):
        raise ConfigError(
            f"The files are already split, but the config asks for {config.split.strategy}. "
            "Remove its split section, or name the full log alone."
        )
    for step in config.preprocess:
        if "raw" not in subsets or isinstance(step, Sessionize | ShuffleTies):
            raise ConfigError(
                f"A supplied split is audited as it is, so the step {step.step} cannot run on it. "
                "Remove it; steps that drop events can describe a full log given beside the split."
            )
    return config.model_copy(update={"split": config.split or Supplied()})


def _for_export(config: Config, exported: ExportedFolder) -> Config:
    """The config with the export's way of reading, and without the steps and split that made it."""
    if exported.was_made_by(config.model_dump(mode="json")):
        return config.model_copy(
            update={"data": exported.manifest.data, "preprocess": (), "split": None}
        )
    return config.model_copy(update={"data": exported.data_options(config.data)})


def _as_exported(union: Log, exported: ExportedFolder) -> Prepared:
    """The union of an export's subsets, with the ledger and the `core` steps that led to them."""
    manifest = exported.manifest
    cores = tuple(Core(users=users, items=items) for users, items in manifest.core)
    # The checks know a prepared log from the raw one by its being another log.
    log = Log(union.shards, union.dataset, union.name) if len(manifest.ledger) > 1 else union
    return Prepared(union, log, cores, tuple(manifest.ledger))


def _dated(config: Config, source: UndatedSplit, log: Prepared, engine: Engine) -> Pipeline:
    """The pipeline of a split that takes its times from the prepared log."""
    from splitaudit.dating.split import date_split

    everything, notes, cautions = date_split(source.split, log, engine)
    source = replace(source, notes=[*source.notes, *notes], cautions=[*source.cautions, *cautions])
    union = full_log_of(everything)
    return Pipeline(config, source, everything, replace(log, raw=union, log=union), full_log=log)


def _taken_from(log: Log, split: Split) -> Split:
    """The dated split, with a ledger entry that starts from the prepared log."""
    assert split.train.dataset.dating
    before, own = log.size, split.ledger
    unused = before.events - split.train.dataset.dating.events_used[split.fold]
    lost = {reason: n for reason, n in own.lost.items() if reason != IN_NO_SUBSET}
    lost |= {IN_NO_SUBSET: unused} if unused else {}
    after = Size(
        events=max(before.events - sum(lost.values()), 0),
        users=min(before.users, own.after.users or 0),
        items=min(before.items, own.after.items or 0),
    )
    entry = own.model_copy(update={"before": before, "after": after, "lost": lost})
    return replace(split, ledger=entry)


def _event_filters(config: Config, source: Source) -> list[Filter]:
    names = {"event", key_of(str(source.resolved.get("event")))}
    filters = (step for step in config.preprocess if isinstance(step, Filter))
    return [step for step in filters if key_of(str(step.column)) in names]


def _hidden_columns(config: Config, source: Source) -> Collection[str]:
    """The columns whose values the run must not record."""
    return () if config.report.show_ids else privacy.id_columns(source)
