"""What it takes to repeat a run, as a page shows it."""

from typing import NamedTuple

import yaml

from splitaudit.phrases import counted
from splitaudit.render.html.parts import Cell, Table, count_cell
from splitaudit.render.text import printable
from splitaudit.results import InputFile, MeasuredFile

_MOST_FILES, _LONGEST_CONFIG = 50, 20_000
_Dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


class Recipe(NamedTuple):
    """What it takes to repeat a run: the methods, the files and how they were read, the config."""

    methods: str
    notes: list[str]
    files: Table
    config: str
    title: str = "Methods, to paste into a paper"

    @property
    def is_whole(self) -> bool:
        """Whether all of the config is shown."""
        return len(self.config) <= _LONGEST_CONFIG


def recipe(record: MeasuredFile, methods: str, id: str = "inputs") -> Recipe:
    """A result's methods, notes, files and config. `id` is the anchor of its table of files."""
    config = yaml.dump(record.config, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
    if len(config) > _LONGEST_CONFIG:
        config = f"{config[:_LONGEST_CONFIG]}\n# The JSON has the rest."
    return Recipe(methods, list(map(printable, record.notes)), _files_table(record, id), config)


def _file_note(file: InputFile) -> str:
    """A file's subset, and a table's version."""
    version = "" if file.version is None else f"version {file.version}"
    return ", ".join(filter(None, [(file.subset or "").replace("_", " "), printable(version)]))


def _files_table(record: MeasuredFile, id: str) -> Table:
    rows = [
        [
            Cell(printable(file.path), note=_file_note(file)),
            count_cell(file.rows),
            "–" if file.bytes is None else count_cell(file.bytes),
            file.fingerprint,
        ]
        for file in record.inputs[:_MOST_FILES]
    ]
    more = len(record.inputs) - len(rows)
    note = f"The JSON lists {counted(more, 'more file')}." if more else ""
    return Table(id, "Files read", ["File", "Rows", "Bytes", "Fingerprint"], rows, note)
