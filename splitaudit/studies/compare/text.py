"""A comparison in words: the summary table that the page shares, and what the command prints."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal

from splitaudit.audit.gate import FailOn, fails
from splitaudit.render.html.checks import result_cell
from splitaudit.render.html.parts import Cell, Table, count_cell, sentences, series_colour
from splitaudit.render.outcome import alert_counts, grouped, kept_sentences, reach_sentences
from splitaudit.render.protocol import protocol_name
from splitaudit.render.terminal import bold_line, note_lines, table_lines
from splitaudit.render.text import printable
from splitaudit.results import Audit, Reach
from splitaudit.studies.compare.result import Compared, Comparison, Counted

_ROWS = {
    "future-training": ("Leakage", "test targets before the end of training"),
    "target-in-train": ("Copies", "test targets that are also in train"),
    "cold-items": ("Cold items", "test targets on items absent from train"),
    "cold-users": ("Cold users", "test users absent from train"),
    "tied-targets": ("Ties", "test targets chosen by a tie-break"),
    "gap-shift": ("Gap shift", "time since the last input event, from 0 (typical) to 1"),
    "popularity-shift": ("Popularity shift", "against train, from 0 (alike) to 1"),
}
_VERDICTS = {"error": "Fails", "unverified": "Unverified"}


def summary(comparison: Comparison) -> Table:
    """The table of each split's verdict, main checks and sizes."""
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
        [Cell(name, note=note, strong=True), *(_figure(split, id) for split in splits)]
        for id, (name, note) in _ROWS.items()
        if _has_a_row(id, splits)
    ]
    rows = [
        [Cell("Verdict", strong=True), *map(_verdict, splits)],
        [Cell("Protocol", strong=True), *(Cell(protocol_name(s.audit.config)) for s in splits)],
        *checks,
        [Cell(f"Test {splits[0].unit}s", strong=True), *(count_cell(s.users) for s in splits)],
        _sizes("Train events", splits, "train", "events"),
    ]
    if any(split.audit.stats["raw"].positives is not None for split in splits):
        rows.append(_sizes("Test positives", splits, "test_target", "positives"))
        rows.append(_sizes("Train positives", splits, "train", "positives"))
    folded = any(split.audit.folds for split in splits)
    note = "With folds, a check shows its worst fold, and a size the smallest." if folded else ""
    if any(problem.others for split in splits for problem in split.audit.problems):
        note = sentences(
            "The verdict counts alerts by cause, and one cause can raise several.", note
        )
    return Table("summary", "", ["", *head], rows, note, words=range(len(head) + 1))


def comparison_lines(comparison: Comparison) -> list[str]:
    """What the command prints: the notes, the summary table and the advice."""
    table, advice = summary(comparison), comparison.advice
    notes = dict.fromkeys(note for split in comparison.splits for note in split.audit.notes)
    return [
        *note_lines(notes),
        *(
            printable(f"{names}: {sentence}")
            for sentence, names in _splits_by_sentence(comparison, kept_sentences).items()
        ),
        "",
        *table_lines(map(_plain, row) for row in (table.head, *table.rows)),
        *note_lines(filter(None, [table.note])),
        "",
        bold_line(advice.sentence),
        *filter(None, [printable(advice.cost)]),
        *map(printable, reach_of_splits(comparison)),
        "",
    ]


def reach_of_splits(
    comparison: Comparison, sentences_of: Callable[[Reach | None], list[str]] = reach_sentences
) -> list[str]:
    """What the verdicts do not cover, with the splits that each sentence is true of."""
    shared = _splits_by_sentence(comparison, lambda audit: sentences_of(audit.reach))
    return [sentence.replace(":", f" ({names}):", 1) for sentence, names in shared.items()]


def skipped_checks(comparison: Comparison) -> list[tuple[str, str]]:
    """The id of each skipped check, and the reason after the names of the splits it holds for."""
    splits = grouped(
        (skipped, split.name)
        for split in comparison.splits
        if split.audit.reach
        for skipped in split.audit.reach.skipped.items()
    )
    return [(id, f"{', '.join(names)}: {why}") for (id, why), names in splits.items()]


def failing_lines(comparison: Comparison, fail_on: FailOn) -> Iterator[str]:
    """Why the exit status is not 0, and what would settle an unverified split."""
    for split in comparison.splits:
        for lead in (one.lead for one in split.audit.problems if fails(one.lead.status, fail_on)):
            if lead.status == "unverified":
                yield printable(
                    f"{split.name} is unverified on {lead.name}: {lead.message} {lead.fix}"
                )
            else:
                yield printable(f"{split.name} fails on {lead.name}: {lead.message}")


def _splits_by_sentence(
    comparison: Comparison, sentences_of: Callable[[Audit], Iterable[str]]
) -> dict[str, str]:
    """Each distinct sentence about an audit, with the names of the splits that it describes."""
    names = grouped(
        (text, one.name) for one in comparison.splits for text in sentences_of(one.audit)
    )
    return {sentence: ", ".join(own) for sentence, own in names.items()}


def _has_a_row(id: str, splits: Sequence[Compared]) -> bool:
    """Whether the summary shows a check: leakage always, copies unless no split has any."""
    if id == "target-in-train":
        return any(split.value(id) != 0 for split in splits)
    return id == "future-training" or any(split.on_test(id) for split in splits)


def _figure(split: Compared, id: str) -> Cell:
    """The cell with a split's value of a check."""
    return result_cell(result) if (result := split.on_test(id)) else Cell("not checked")


def _verdict(split: Compared) -> Cell:
    """The cell with a split's verdict and its counts of alerts."""
    levels = [problem.lead.status for problem in split.audit.problems]
    verdict, by_cause = split.audit.verdict, any(one.others for one in split.audit.problems)
    return Cell(
        _VERDICTS.get(verdict, "Passes"),
        note=(alert_counts(levels) or "no alerts") + ", by cause" * by_cause,
        tone=verdict if verdict in _VERDICTS else "ok",
    )


def _sizes(
    name: str,
    splits: Sequence[Compared],
    subset: Literal["train", "test_target"],
    of: Counted,
) -> list[Cell]:
    """The row with each split's number of events, users or positives in a subset."""
    sizes = [split.size(subset, of) for split in splits]
    return [Cell(name, strong=True), *map(count_cell, sizes)]


def _plain(cell: str | Cell) -> str:
    """A cell as text for the terminal."""
    if isinstance(cell, str):
        return cell
    remark = cell.note if cell.tone else cell.status
    return f"{cell.text} ({remark})" if remark else cell.text
