"""What it takes to repeat a run, as a page shows it."""

import json
import re
import shlex
from collections.abc import Sequence
from typing import Any, NamedTuple

import yaml

from splitaudit.options import HIDDEN
from splitaudit.phrases import counted
from splitaudit.render.html.parts import Cell, Table, count_cell
from splitaudit.render.protocol import protocol_name
from splitaudit.render.text import printable
from splitaudit.results import Audit, InputFile, MeasuredFile, Run

_MOST_FILES, _LONGEST_CONFIG = 50, 20_000
_HIDDEN_STEPS = re.compile(r"(?<=[ =])preprocess[\w.-]*=\.\.\.")
_IDS_HIDDEN = "# Ids were hidden, so this will not run as it stands. Put them back first.\n"
_Dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


class Recipe(NamedTuple):
    """What it takes to repeat a run: the methods, the files and how they were read, the config.

    `protocol` names the split for the first screen, and `steps` are those of the preprocessing.
    """

    methods: str
    notes: list[str]
    files: Table
    config: str
    protocol: str
    steps: list[dict[str, Any]]
    title: str = "Methods, to paste into a paper"

    @property
    def is_whole(self) -> bool:
        """Whether all of the config is shown."""
        return len(self.config) <= _LONGEST_CONFIG


def recipe(
    record: MeasuredFile, methods: str, id: str = "inputs", strategy: str | None = None
) -> Recipe:
    """A result's methods, notes, files and config. `id` is the anchor of its table of files.

    `strategy` is what made the split, which the config does not say of an exported folder.
    """
    config = yaml.dump(record.config, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
    if len(config) > _LONGEST_CONFIG:
        config = f"{config[:_LONGEST_CONFIG]}\n# The JSON has the rest."
    notes, steps = list(map(printable, record.notes)), record.config.get("preprocess") or []
    config = _IDS_HIDDEN * (HIDDEN in config) + config
    return Recipe(
        methods, notes, _files_table(record, id), config, _protocol(record, strategy), steps
    )


def _protocol(record: MeasuredFile, strategy: str | None) -> str:
    """The protocol by name, and of an audit in words too. Empty if nothing was split."""
    config, words = record.config, ""
    if isinstance(record, Audit) and record.split:
        strategy, words = record.split.strategy, f" We {record.split.description}."
    if strategy:
        config = config | {"split": {"strategy": strategy}}
    return printable(f"Protocol: {protocol_name(config)}.{words}") if config.get("split") else ""


def runnable(run: Run, recipes: Sequence[Recipe]) -> Run:
    """The run with a command that can be pasted, or that says why it cannot.

    A command is recorded before the columns are known, so it lacks every filter that might list
    users. The recorded config has all that may be shown of those steps.
    """
    command = run.command or ""
    if (
        len(steps := {json.dumps(one.steps, ensure_ascii=False) for one in recipes if one.steps})
        == 1
    ):
        setting = shlex.quote(f"preprocess={steps.pop()}")
        command = _HIDDEN_STEPS.sub(lambda _: setting, command)
    hidden = HIDDEN in command or "=..." in command
    return run.model_copy(update={"command": _IDS_HIDDEN * hidden + command})


def _file_note(file: InputFile) -> str:
    """A file's subset, and a table's version."""
    version = "" if file.version is None else f"version {file.version}"
    return ", ".join(filter(None, [(file.subset or "").replace("_", " "), printable(version)]))


def _files_table(record: MeasuredFile, id: str) -> Table:
    files = [(file, _file_note(file)) for file in record.inputs[:_MOST_FILES]]
    more = len(record.inputs) - len(files)
    if isinstance(record, Audit) and record.production:
        files.append((record.production, "production sample"))
    rows = [
        [
            Cell(printable(file.path), note=kind),
            count_cell(file.rows),
            "–" if file.bytes is None else count_cell(file.bytes),
            file.fingerprint,
        ]
        for file, kind in files
    ]
    note = f"The JSON lists {counted(more, 'more file')}." if more else ""
    return Table(id, "Files read", ["File", "Rows", "Bytes", "Fingerprint"], rows, note)
