"""A history in words: what the page and the command both say."""

from collections.abc import Iterator, Sequence

from splitaudit.audit.gate import FailOn, stops
from splitaudit.phrases import counted
from splitaudit.render.html.parts import Cell, Row, Table
from splitaudit.render.outcome import grouped, message_with_fold, one_per_check
from splitaudit.render.terminal import (
    alert_line,
    bold_line,
    change_line,
    note_lines,
    reach_lines,
    table_lines,
    verdict_line,
)
from splitaudit.render.text import printable
from splitaudit.results import SEVERITY, CheckResult
from splitaudit.studies.compare.history.result import AlertEpisode, History, PastRun

_NOUNS = {"error": "an error", "unverified": "an unverified check", "warning": "a warning"}
_AFTER = {"ok": "", "waived": "waived", "info": "no longer held to a limit"}
_MOST_LINES, _MOST_TOLD = 12, 3


def run_labels(runs: Sequence[PastRun]) -> list[str]:
    """Each run's start, as exactly as it takes to tell them apart, or else with its number."""
    for length in (10, 16, 19):
        labels = [run.started[:length].replace("T", " ") for run in runs]
        if len(set(labels)) == len(labels):
            return labels
    return [f"{run.started[:10]} #{number}" for number, run in enumerate(runs, 1)]


def headline(history: History) -> tuple[str, str]:
    """What the newest run found and since when, as its first words and the rest."""
    doubt = any(file.may_be_newest for file in history.unread)
    subject = f"The newest run{' that can be read' if doubt else ''} has"
    open_ = [episode for episode in history.episodes if episode.ended is None]
    if not history.alerts:
        unchecked = len({episode.name for episode in open_})
        if unchecked:
            return (
                f"{subject} no alert:",
                f"it did not check for {counted(unchecked, 'earlier one')}.",
            )
        earlier = sum(run.verdict != "ok" for run in history.runs)
        return f"{subject} no alert:", f"{earlier or 'none'} of {len(history.runs):,} runs had any."
    current = (episode for episode in open_ if episode.last == len(history.runs) - 1)
    lead = max(
        current,
        key=lambda e: (
            SEVERITY[e.status],
            e.began,
            e.on == "test",
            e.name not in _effects(history),
        ),
    )
    since = f"since {run_labels(history.runs)[lead.began]}"
    if lead.before in (None, "skipped"):
        since = f"{since} or before"
    found = f"{_NOUNS[lead.status]}, raised {since}"
    if (count := len(newest_alerts(history))) > 1:
        found = f"{count:,} alerts, with {_NOUNS[lead.status]} raised {since}"
    return f"{subject} {found}:", f"{lead.headline}."


def _effects(history: History) -> set[str]:
    """The names of the newest run's alerts that another explains."""
    return {alert.name for alert in history.alerts if alert.problem != alert.name}


def facts(history: History) -> list[str]:
    """The phrases under the headline: the runs, their span, and the newest one's data."""
    labels, runs = run_labels(history.runs), history.runs
    return [
        f"{counted(len(runs), 'run')} from {labels[0]} to {labels[-1]} (UTC)",
        f"the newest on {runs[-1].data}",
    ]


def cautions(history: History) -> list[str]:
    """What nobody should miss: files not read, runs of other logs, the newest run's cautions."""
    unread = sorted(history.unread, key=lambda file: not file.may_be_newest)
    told = [
        f"Left out{', and may be the newest run' if file.may_be_newest else ''}: {file.reason}"
        for file in unread[:_MOST_TOLD]
    ]
    if more := len(unread) - len(told):
        told.append(f"compare.json lists {counted(more, 'further file')} that could not be read.")
    if strangers := [run for run in history.runs if run.unrelated]:
        told.append(
            f"In {counted(len(strangers), 'run')}, the log seems to be another than in the run "
            f"before. The last is {strangers[-1].file}, where {strangers[-1].unrelated}."
        )
    return [*told, *history.cautions]


def left_out_notes(history: History) -> list[str]:
    """Sentences on the files that repeat a run, and on the arguments that hold none."""
    kinds = {"a copy of another file": history.copies, "it holds no run": history.without_runs}
    return [
        f"Left out, as {why}: {names[0]}{f' and {len(names) - 1:,} more' if names[1:] else ''}."
        for why, names in kinds.items()
        if names
    ]


def episodes_table(history: History, most: int) -> Table:
    """When each alert began and ended: the open ones first, and then the latest."""
    labels = run_labels(history.runs)
    order = sorted(
        history.episodes,
        key=lambda e: (e.ended is not None, -(e.ended or 0), -SEVERITY[e.status], -e.began),
    )
    alike = grouped(
        ((e.name, e.status, e.before, e.began, e.last, e.ended, e.after), e) for e in order
    )
    rows: list[Row] = [
        [
            Cell(
                printable(own[0].name), note=" and ".join(e.on for e in own), status=own[0].status
            ),
            _beginning(own[0], labels, history.runs),
            _ending(own[0], labels, history.runs),
        ]
        for own in [*alike.values()][:most]
    ]
    note = f"compare.json has {len(alike) - most:,} more." if len(alike) > most else ""
    return Table("episodes", "", ["Alert", "Began", "Ended"], rows, note, range(3))


def _beginning(episode: AlertEpisode, labels: Sequence[str], runs: Sequence[PastRun]) -> Cell:
    """When an alert began. If the run before did not check for it, it may be older."""
    if episode.before in (None, "skipped"):
        note = "not checked in the run before" if episode.began else "the first run"
        return Cell(f"By {labels[episode.began]}", note=note)
    was = f"was {_NOUNS[episode.before]}" if episode.before in _NOUNS else ""
    return Cell(
        labels[episode.began], note="; ".join(filter(None, [was, changed(runs[episode.began])]))
    )


def _ending(episode: AlertEpisode, labels: Sequence[str], runs: Sequence[PastRun]) -> Cell:
    """When an alert ended and how, or that it has not."""
    if episode.ended is None or episode.after is None:
        if episode.last == len(runs) - 1:
            return Cell("Still there")
        return Cell("Not known", note=f"not checked after {labels[episode.last]}")
    how = f"became {_NOUNS[episode.after]}" if episode.after in _NOUNS else _AFTER[episode.after]
    return Cell(
        labels[episode.ended], note="; ".join(filter(None, [how, changed(runs[episode.ended])]))
    )


def changed(run: PastRun) -> str:
    """What differed from the run before, in a few words."""
    names = {"data": "the data", "release": "the release"}
    ranked = sorted(run.changes, key=lambda change: change.area != "config")
    own = [*dict.fromkeys(names.get(change.area, change.what[:60]) for change in ranked)]
    keys = [name for name in own if name not in names.values()]
    own = [*keys[:_MOST_TOLD], *["further keys"] * bool(keys[_MOST_TOLD:]), *own[len(keys) :]]
    return printable(f"changed: {', '.join(own)}" if own else "same data, config and release")


def newest_alerts(history: History) -> list[tuple[CheckResult, str]]:
    """One alert of the newest run for each check and column, with its message."""
    return [
        (
            alert,
            f"{message_with_fold(alert)}{' Its baseline knew it.' * (alert.baseline == 'known')}",
        )
        for alert in one_per_check(sorted(history.alerts, key=lambda a: a.baseline == "known"))
    ]


def history_lines(history: History) -> Iterator[str]:
    """What the command prints: the headline, the alerts' episodes and the last changes."""
    yield from note_lines([f"Read {', '.join(facts(history))}.", *left_out_notes(history)])
    yield from ["", bold_line(" ".join(headline(history)))]
    if known := dict.fromkeys(a.name for a in history.alerts if a.baseline == "known"):
        yield from note_lines([f"Known from its baseline, and so no failure: {', '.join(known)}."])
    yield ""
    if (table := episodes_table(history, _MOST_LINES)).rows:
        yield from table_lines([map(_plain, row) for row in (table.head, *table.rows)])
        yield from [*note_lines(filter(None, [table.note])), ""]
    if changes := history.runs[-1].changes:
        yield from ["In the newest run:", *map(change_line, changes[:_MOST_LINES]), ""]
    yield from reach_lines(history.reach)


def closing_lines(history: History, fail_on: FailOn) -> Iterator[str]:
    """What is printed even under `--quiet`: the cautions, and the alerts that fail."""
    yield from (verdict_line(caution, "warning") for caution in cautions(history))
    for alert in one_per_check([alert for alert in history.alerts if stops(alert, fail_on)]):
        yield alert_line(alert, message_with_fold(alert))


def _plain(cell: str | Cell) -> str:
    if isinstance(cell, str):
        return cell
    remarks = ", ".join(filter(None, [cell.status, cell.note]))
    return f"{cell.text} ({remarks})" if remarks else cell.text
