"""From data and a config to a prepared log and its splits."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from splitaudit.api.privacy import recorded, with_private_ledger, with_private_names
from splitaudit.config.schema import Config
from splitaudit.engines.local import Local
from splitaudit.errors import ConfigError, InputError
from splitaudit.exporting.reopening import Exported, ExportedSource
from splitaudit.log.loading import Engine
from splitaudit.log.log import Log
from splitaudit.log.source import Source
from splitaudit.log.split import Split
from splitaudit.preprocessing.core import Core
from splitaudit.preprocessing.order import Sessionize, ShuffleTies
from splitaudit.preprocessing.step import Prepared, Preparer
from splitaudit.results import Subset
from splitaudit.splitting.supplied import Supplied, stand_in


@dataclass(frozen=True)
class Study:
    """A log, prepared by a config. `everything` has all rows read, supplied subsets included.

    `exported` is the folder that was read, if it is an export that still matches its manifest.
    """

    config: Config
    source: Source
    everything: Log
    prepared: Prepared
    exported: Exported | None = None

    def splits(self) -> Iterator[Split]:
        splitter = self.config.split
        splits = splitter.splits(self.prepared.log, self.config.seed) if splitter else iter(())
        return self.exported.restored(splits) if self.exported else splits

    @property
    def order_by(self) -> tuple[int | str, ...]:
        """The columns that ordered events of equal time; for an export, when it was made."""
        own = tuple(self.source.resolved.get("order_by") or ())
        return self.exported.manifest.order_by if self.exported else own

    @property
    def resolved(self) -> dict[str, Any]:
        """The recipe as reports record it."""
        hidden = _hidden_columns(self.config, self.source)
        return self.recipe | {"preprocess": [recorded(s, hidden) for s in self.config.preprocess]}

    @property
    def recipe(self) -> dict[str, Any]:
        """The config with every default and every guess spelled out."""
        config = self.config.model_dump(mode="json")
        return config | {"data": config["data"] | self.source.resolved}


class Loaded:
    """A source, read and sorted once, to be studied under any number of configs."""

    def __init__(self, source: Source, engine: Engine | None = None) -> None:
        self.source = source
        self.supplied = any(part.subset for part in source.parts)
        self.everything = (engine or Local()).load(source)
        self._preparer = Preparer(stand_in(self.everything) if self.supplied else self.everything)
        self._exported = None
        if isinstance(source, ExportedSource):
            matches, notes = source.exported.compare(self.everything)
            self.source = replace(
                source, notes=[*notes, *source.notes], cautions=() if matches else notes
            )
            self._exported = source.exported if matches else None

    def study(self, config: Config) -> Study:
        config = fitted(config, self.source)
        prepared = self._preparer.prepare(config.preprocess, config.seed)
        prepared = with_private_ledger(prepared, _hidden_columns(config, self.source))
        if not self._exported or getattr(config.split, "target", None):
            return Study(config, self.source, self.everything, prepared)
        prepared = _as_made(prepared.raw, self._exported)
        return Study(config, self.source, self.everything, prepared, self._exported)


def open_source(
    data: Any,
    configs: Sequence[Config],
    files: Mapping[Subset, Any] | None = None,
    *,
    everything: bool = False,
    columns: Sequence[str] = (),
) -> Source:
    """The log, or the supplied split in `files` or in the folder `data`, as the configs need it."""
    from splitaudit.reading.folders import refuse_split_among
    from splitaudit.reading.formats import paths_of
    from splitaudit.reading.layouts import is_split, open_split
    from splitaudit.reading.sources import open_log

    options = configs[0].data
    steps = [step for config in configs for step in config.preprocess]
    columns = sorted({*columns, *(column for step in steps for column in step.columns)})
    source: Source
    if files:
        source = open_split(files, options, log=data, columns=columns)
    elif data is None:
        raise InputError("There is nothing to audit. Name a log, or --train and --test.")
    elif exported := Exported.at(data):
        options = _for_export(configs[0], exported).data
        source = exported.open(options, columns)
    elif is_split(data):
        source = open_split(data, options, columns=columns)
    else:
        joined = refuse_split_among(paths_of(data), to_split=all(c.split for c in configs))
        source = open_log(data, options, columns=columns, everything=everything)
        source = replace(
            source, notes=[*joined, *source.notes], cautions=[*joined, *source.cautions]
        )
    for config in configs:
        fitted(config, source)  # Refuse before the long read, not after it.
    return source if all(c.report.show_ids for c in configs) else with_private_names(source)


def fitted(config: Config, source: Source) -> Config:
    """The config with the strategy that supplied files imply, if it fits them."""
    if isinstance(source, ExportedSource):
        config = _for_export(config, source.exported)
    subsets = {part.subset for part in source.parts if part.subset}
    if not subsets:
        if isinstance(config.split, Supplied):
            raise ConfigError(
                f"The strategy is supplied, but {source.parts[0].name} is a log. "
                "Name the split's folder, or --train and --test, or choose another strategy."
            )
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


def _hidden_columns(config: Config, source: Source) -> Sequence[str]:
    return () if config.report.show_ids else source.id_columns


def _for_export(config: Config, exported: Exported) -> Config:
    """The config that made an export has done its work, but for its checks and report."""
    if exported.was_made_by(config.model_dump(mode="json")):
        return config.model_copy(
            update={"data": exported.manifest.data, "preprocess": (), "split": None}
        )
    return config.model_copy(update={"data": exported.reading(config.data)})


def _as_made(union: Log, exported: Exported) -> Prepared:
    """The union of an export's subsets, with the steps that led to them."""
    manifest = exported.manifest
    cores = tuple(Core(users=users, items=items) for users, items in manifest.core)
    # The checks know a prepared log from the raw one by its being another log.
    log = Log(union.shards, union.dataset, union.name) if len(manifest.ledger) > 1 else union
    return Prepared(union, log, cores, tuple(manifest.ledger))
