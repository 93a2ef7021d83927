"""`splitaudit.compare`: several splits, audited side by side."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from splitaudit.config.loading import ConfigLike, Overrides, load_config
from splitaudit.config.schema import Config
from splitaudit.data.schema import Source
from splitaudit.engines.loading import Engine
from splitaudit.errors import ConfigError
from splitaudit.pipeline.auditor import Auditor
from splitaudit.pipeline.call import RecordedArguments, engine_for, with_shared_arguments
from splitaudit.pipeline.prepare import Loaded, open_source
from splitaudit.pipeline.report import Report
from splitaudit.pipeline.result import Result, input_paths
from splitaudit.reading.files import folder_of
from splitaudit.reading.layouts.splits import is_split
from splitaudit.results import Verdict
from splitaudit.splitting.supplied import Supplied
from splitaudit.studies.compare.advice import advise
from splitaudit.studies.compare.history.archive import Archived, is_archived, read_archive
from splitaudit.studies.compare.history.result import History
from splitaudit.studies.compare.history.run import history_of
from splitaudit.studies.compare.history.text import headline
from splitaudit.studies.compare.result import Advice, Compared, Comparison

Configs = Sequence[ConfigLike] | Mapping[str, ConfigLike]

MOST_SPLITS = 8
_USAGE = "as in: compare log.csv -c loo -c gts, or compare FOLDER1 FOLDER2"


class _SplitToAudit(NamedTuple):
    name: str
    data: Any
    config: Config


@dataclass(frozen=True, repr=False)
class CompareReport(Result[Comparison]):
    """What `splitaudit.compare` returns."""

    html_name, json_name = "compare.html", "compare.json"

    _archive: Sequence[Archived] = field(default=(), compare=False)

    @property
    def comparison(self) -> Comparison:
        """All that compare.json holds, as typed values."""
        return self.record

    @property
    def verdict(self) -> Verdict:
        """The verdict of the worst split, or of the newest archived run."""
        return self.comparison.verdict

    @property
    def advice(self) -> Advice:
        """Which split to prefer, why, and at what cost."""
        return self.comparison.advice

    @property
    def reports(self) -> dict[str, Report]:
        """Each split's full report, by name."""
        return {split.name: Report(split.audit) for split in self.comparison.splits}

    @property
    def history(self) -> History | None:
        """Each figure and alert across the runs, if archived runs were compared."""
        return self.comparison.history

    def html(self) -> str:
        if self.history:
            from splitaudit.studies.compare.history.page import render_history

            return render_history(self.history, self.comparison.run)
        from splitaudit.studies.compare.page import render_comparison

        return render_comparison(self.comparison)

    def latex(self) -> str:
        from splitaudit.render.latex.audits import render_audits

        splits = [(split.name, split.audit) for split in self.comparison.splits]
        return render_audits(
            splits or [(run.label, run.audit) for run in self._archive if run.audit]
        )

    def _headline(self) -> str:
        return self.advice.sentence


@with_shared_arguments
def compare(data: Any, configs: Configs = (), **shared: Unpack[RecordedArguments]) -> CompareReport:
    """Audit several splits side by side, and say which to prefer. Nothing is written.

    Args:
        data: The log, as for `report`, or the folders of supplied splits, or a list of both.
            Or, to follow them over time, archived runs: alerts.json files, folders or reports.
        configs: A config for each split of the log, as for `report`: in a list, or in a mapping
            that names them.
        overrides: Changes to the keys of every config.
        memory, engine, spark_master, command: As for `report`.

    Example:
        >>> result = splitaudit.compare("log.csv", ["loo", "gts"])
        >>> result.advice.prefer, result.reports["loo"].verdict
        ('gts', 'error')
    """
    started, command = datetime.now(UTC), shared["command"]
    given = list(data) if isinstance(data, list | tuple) else [] if data is None else [data]
    if (archive := _archive(given, configs, shared["overrides"])) is not None:
        history = history_of(archive)
        advice = Advice(prefer=None, sentence=" ".join(headline(history)))
        run = Auditor(started, command).run()
        record = Comparison(advice=advice, splits=[], history=history, run=run)
        inputs = [path for path in input_paths(data) if not path.is_dir()]
        inputs += [one.path.absolute() for one in archive if one.path]
        return CompareReport(record, archive, _inputs=inputs)
    wanted = _splits_to_audit(given, configs, shared["overrides"])
    groups: dict[tuple[int, str], list[_SplitToAudit]] = {}
    for one in wanted:
        groups.setdefault((id(one.data), one.config.data.model_dump_json()), []).append(one)
    with engine_for(shared) as chosen:
        # All are opened first, so that a bad one is refused before any long read.
        opened = [(open_source(g[0].data, [one.config for one in g]), g) for g in groups.values()]
        done = {
            split.name: split
            for source, group in opened
            for split in _audited(source, group, chosen, Auditor(started, command))
        }
    splits = [done[one.name] for one in wanted]
    run = Auditor(started, command).run()
    inputs = input_paths(data, [*configs.values()] if isinstance(configs, Mapping) else configs)
    return CompareReport(Comparison(advice=advise(splits), splits=splits, run=run), _inputs=inputs)


def _archive(given: list[Any], configs: Configs, overrides: Overrides) -> list[Archived] | None:
    """The archived runs, if the data are such. With a config, a folder is a log or a split."""
    if not (configs or overrides):
        return read_archive(given)
    files = [one for one in given if not folder_of(one)]
    if any(isinstance(one, Report) or is_archived(one) for one in files):
        raise ConfigError(
            "Archived runs are compared as they were written. Leave out the configs and settings."
        )
    return None


def _audited(
    source: Source, group: list[_SplitToAudit], engine: Engine, auditor: Auditor
) -> Iterator[Compared]:
    """Audit splits of one source, which is read and sorted once, and shares equal steps."""
    loaded = Loaded(source, engine)
    for one in group:
        yield Compared(name=one.name, audit=auditor.examine(loaded.pipeline(one.config)).audit)


def _splits_to_audit(
    given: list[Any], configs: Configs, overrides: Overrides
) -> list[_SplitToAudit]:
    """Pair the log and each folder of a split with the configs that are meant for it."""
    folders = [one for one in given if is_split(one)]
    parts = [one for one in given if not is_split(one)]
    loaded = [
        (name, load_config(config, overrides, supplied=not parts))
        for name, config in _named(configs)
    ]
    # Beside a log, a config is for the folders only if it says that the split is supplied.
    supplied = [
        (name, config)
        for name, config in loaded
        if not parts or (folders and isinstance(config.split, Supplied))
    ]
    log = parts[0] if len(parts) == 1 else parts
    found = [_SplitToAudit(name, log, c) for name, c in loaded if (name, c) not in supplied]
    if parts and not found:
        raise ConfigError(
            f"{_name(parts[0], 'The data')} is not the folder of a split, "
            f"and no config says how to split it. Name one for each split, {_USAGE}."
        )
    if unsplit := next((one.name for one in found if not one.config.split), None):
        raise ConfigError(f"The config {unsplit} has no split section to compare. Add one.")
    supplied = supplied or [("", load_config(None, _for_folders(overrides), supplied=True))]
    for folder, place in zip(folders, _distinct_names(folders), strict=True):
        for name, config in supplied:
            found.append(
                _SplitToAudit(f"{place}, {name}" if supplied[1:] else place, folder, config)
            )
    if not 2 <= len(found) <= MOST_SPLITS:
        raise ConfigError(
            f"compare takes 2 to {MOST_SPLITS} splits, and was given {len(found)}. "
            f"Name a config or a folder for each, {_USAGE}."
        )
    return _numbered(found)


def _named(configs: Configs) -> list[tuple[str, ConfigLike]]:
    """Each config with its name: its key in a mapping, or else that of its file or preset."""
    if isinstance(configs, Mapping):
        return [(str(name), config) for name, config in configs.items()]
    listed = [configs] if isinstance(configs, str | os.PathLike | Config) else list(configs)
    names = [name.removesuffix(".yaml").removesuffix(".yml") for name in _distinct_names(listed)]
    return list(zip(names, listed, strict=True))


def _distinct_names(things: Sequence[Any]) -> list[str]:
    """A name for each path, with the folder above where two are alike: a/split and b/split."""
    names = [_name(thing, f"config {number}") for number, thing in enumerate(things, 1)]
    return [
        f"{Path(thing).absolute().parent.name}/{name}" if alike and Path(thing).parts[1:] else name
        for thing, name in zip(things, names, strict=True)
        for alike in [names.count(name) > 1]
    ]


def _name(thing: Any, otherwise: str) -> str:
    """The last part of a path or URL, or `otherwise` for a table or a mapping."""
    is_path = isinstance(thing, str | os.PathLike)
    return Path(str(thing).partition("?")[0]).absolute().name if is_path else otherwise


def _numbered(found: list[_SplitToAudit]) -> list[_SplitToAudit]:
    """The splits, with a number after each name that occurs twice."""
    names = [one.name for one in found]
    return [
        one._replace(name=f"{one.name} ({number})") if names.count(one.name) > 1 else one
        for number, one in enumerate(found, 1)
    ]


def _for_folders(overrides: Overrides) -> Overrides:
    """The overrides without `split` and `preprocess`, which do not apply to a supplied split."""

    def applies(key: str) -> bool:
        return not key.strip().startswith(("split", "preprocess"))

    if isinstance(overrides, Mapping):
        return {key: value for key, value in overrides.items() if applies(key)}
    return list(filter(applies, [overrides] if isinstance(overrides, str) else overrides))
