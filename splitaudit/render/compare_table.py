"""The one table of a comparison, for the page and for the terminal."""

from collections.abc import Sequence
from typing import Literal

from typer import style

from splitaudit.evaluation.comparison import Compared, Comparison
from splitaudit.phrases import counted
from splitaudit.render.gate import FailOn, fails
from splitaudit.render.html.parts import Cell, Table, count_cell, series_colour
from splitaudit.render.sections.readings import reading
from splitaudit.render.terminal import note_lines, table_lines
from splitaudit.render.text import printable
from splitaudit.results import SEVERITY

_ROWS = {
    "future-training": ("Leakage", "test targets before the end of training"),
    "target-in-train": ("Copies", "test targets that are also in train"),
    "cold-items": ("Cold items", "test targets on items absent from train"),
    "cold-users": ("Cold users", "test users absent from train"),
    "tied-targets": ("Ties", "test targets chosen by a tie-break"),
    "gap-shift": ("Gap shift", "against the whole log, from 0 (alike) to 1"),
    "popularity-shift": ("Popularity shift", "against train, from 0 (alike) to 1"),
}


def summary(comparison: Comparison) -> Table:
    splits = comparison.splits
    head = [
        Cell(
            printable(split.name),
            note="preferred" if split.name == comparison.advice.prefer else "",
            colour=series_colour(number),
        )
        for number, split in enumerate(splits)
    ]
    checks = [
        [Cell(name, note=note, strong=True), *(reading(split.on_test(id)) for split in splits)]
        for id, (name, note) in _ROWS.items()
        if any(
            split.value(id) if id == "target-in-train" else split.on_test(id) for split in splits
        )
    ]
    rows = [
        [Cell("Verdict", strong=True), *map(_verdict, splits)],
        *checks,
        _sizes("Test users", splits, "test_target", "users"),
        _sizes("Train events", splits, "train", "events"),
    ]
    folded = any(split.audit.folds for split in splits)
    note = "With folds, each figure is that of the worst fold." if folded else ""
    return Table("summary", "", ["", *head], rows, note, words=range(len(head) + 1))


def comparison_lines(comparison: Comparison) -> list[str]:
    table, advice = summary(comparison), comparison.advice
    notes = dict.fromkeys(note for split in comparison.splits for note in split.audit.notes)
    return [
        *note_lines(notes),
        "",
        *table_lines(map(_plain, row) for row in (table.head, *table.rows)),
        "",
        style(printable(advice.sentence), bold=True),
        *filter(None, [printable(advice.cost)]),
        "",
    ]


def failing_lines(comparison: Comparison, fail_on: FailOn) -> list[str]:
    """Why the exit status is 1."""
    return [
        printable(f"{split.name} fails on {lead.id}: {lead.message}")
        for split in comparison.splits
        for lead in (problem.lead for problem in split.audit.problems)
        if fails(lead.status, fail_on)
    ]


def _verdict(split: Compared) -> Cell:
    levels = [problem.lead.status for problem in split.audit.problems]
    counts = [counted(levels.count(level), level) for level in SEVERITY if level in levels]
    word = "Fails" if split.audit.verdict == "error" else "Passes"
    return Cell(
        word, note=", ".join(counts) or "no alerts", tone="error" if "error" in levels else "ok"
    )


def _sizes(
    name: str,
    splits: Sequence[Compared],
    subset: Literal["train", "test_target"],
    of: Literal["events", "users"],
) -> list[Cell]:
    sizes = [split.size(subset, of) for split in splits]
    return [Cell(name, strong=True), *map(count_cell, sizes)]


def _plain(cell: str | Cell) -> str:
    if isinstance(cell, str):
        return cell
    remark = cell.note if cell.tone else cell.status
    return f"{cell.text} ({remark})" if remark else cell.text
