"""What it takes to repeat a run, and to describe it in a paper."""

from collections.abc import Iterator
from typing import NamedTuple

import yaml

from splitaudit.phrases import all_counted, counted, percent
from splitaudit.render.html.parts import Cell, Table, count_cell
from splitaudit.render.outcome import source_name
from splitaudit.render.text import printable
from splitaudit.results import Audit, CheckResult, InputFile, MeasuredFile, Stats, Subset

_MOST_FILES, _LONGEST_CONFIG = 50, 20_000
_HOLDOUTS: dict[Subset, str] = {"validation_target": "the validation", "test_target": "the test"}
_Dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


class Recipe(NamedTuple):
    """What it takes to repeat a run: the methods, the files and how they were read, the config."""

    methods: str
    notes: list[str]
    files: Table
    config: str
    title: str = "Methods, to paste into a paper"


def recipe(record: MeasuredFile, methods: str, id: str = "inputs") -> Recipe:
    """A result's methods, notes, files and config. `id` is the anchor of its table of files."""
    config = yaml.dump(record.config, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
    if len(config) > _LONGEST_CONFIG:
        config = f"{config[:_LONGEST_CONFIG]}\n# The JSON has the rest."
    return Recipe(methods, list(map(printable, record.notes)), _files_table(record, id), config)


def methods(audit: Audit) -> str:
    """A paragraph for a paper on the log, its preprocessing and its split."""
    return " ".join([*_preparation_sentences(audit), *_split_sentences(audit)])


def split_procedure(audit: Audit) -> str:
    """A sentence on how the split was made. For folds cut in time, it describes the last."""
    assert audit.split
    we = f"We made {len(audit.folds)} folds, and in the last" if audit.folds else "We"
    return f"{we if audit.split.cuts else 'We'} {audit.split.description}."


def _preparation_sentences(audit: Audit) -> Iterator[str]:
    """The log's size, each step of preprocessing, what was left and how ties are ordered."""
    raw, prepared = audit.stats["raw"], audit.stats["prepared"]
    yield f"The log ({source_name(audit)}) has {_size(raw)}."
    steps = [entry for entry in audit.ledger if entry.step not in ("read", "split")]
    for number, entry in enumerate(steps):
        yield f"We {'then ' if number else ''}{entry.description}."
    if steps:
        yield (
            f"That left {_size(prepared)}."
            if prepared.events != raw.events
            else "That removed no event."
        )
    if prepared.collisions and not any(entry.step == "shuffle_ties" for entry in steps):
        columns = audit.config.get("data", {}).get("order_by")
        rule = (
            f"are ordered by {', '.join(map(str, columns))}"
            if columns
            else "keep the order of the file"
        )
        share = percent(prepared.collisions / prepared.events)
        yield f"A user's events at the same time {rule}; {share} of events tie with the one before."
    elif not audit.timeline.periods:
        yield "The events have no times."


def _split_sentences(audit: Audit) -> Iterator[str]:
    """How the split was made, the sizes of its subsets, and the main findings."""
    if not audit.split:
        return
    yield split_procedure(audit)
    train = "In the last fold, train" if audit.folds else "Train"
    parts = [f"{train} has {counted(audit.stats['train'].events, 'event')}"]
    for subset, name in _HOLDOUTS.items():
        if stats := audit.stats.get(subset):
            parts.append(
                f"{name} {' of '.join(all_counted(target=stats.events, user=stats.users))}"
            )
    yield " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]])) + "."
    yield from _finding_sentences(audit)


def _finding_sentences(audit: Audit) -> Iterator[str]:
    """The test's cold items, cold users and leakage, in the last fold like the sizes."""
    own = audit.across_folds
    items, users, early = (
        own[id, "test"][-1].value if (id, "test") in own else None
        for id in ("cold-items", "cold-users", "future-training")
    )
    if items is not None and users is not None:
        yield (
            f"Of the test targets, {percent(items)} are on items absent from train, "
            f"and {percent(users)} of the test users are absent from train."
        )
    if early:
        yield f"{percent(early)} of the test targets precede the end of training."
    elif early is None or any(map(_doubts_the_times, audit.checks)):
        yield "That training precedes the test could not be verified."
    else:
        yield "No test target precedes the end of training."


def _doubts_the_times(check: CheckResult) -> bool:
    """Whether the result, waived or not, means that the times may not show the true order."""
    doubts = "unverified" in check.limits or check.id == "target-in-train"
    return doubts and check.status in ("error", "unverified", "waived")


def _size(stats: Stats) -> str:
    """The numbers of events, users and items, as text."""
    events = " by ".join(all_counted(event=stats.events, user=stats.users))
    return " on ".join([events, *all_counted(item=stats.items)])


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
