"""What `sampling` found, as lines for a terminal."""

from collections.abc import Iterator

from typer import style

from splitaudit.evaluation.sampling.checks import protocol_name
from splitaudit.evaluation.sampling.results import Answer, SamplingAudit
from splitaudit.phrases import fixed
from splitaudit.render.gate import FailOn, fails
from splitaudit.render.outcome import reach_sentences
from splitaudit.render.sampling.words import advice, facts, opening, skipped
from splitaudit.render.split_alerts import split_alert_lines
from splitaudit.render.terminal import note_lines, problem_lines, table_lines
from splitaudit.render.text import printable
from splitaudit.results import CheckResult, Problem

_COLOURS = {"error": "red", "unverified": "magenta", "warning": "yellow", "ok": "green"}


def sampling_lines(audit: SamplingAudit) -> Iterator[str]:
    yield from note_lines([f"Read {', '.join(facts(audit))}.", *audit.notes])
    yield from note_lines(f"Skipped {what}. {why}" for what, why in skipped(audit).items())
    unrun = [check for check in audit.checks if check.status == "skipped"]
    yield from note_lines(f"Skipped {check.id}. {check.message}" for check in unrun)
    yield ""
    yield from [*split_alert_lines(audit.split_alerts), ""] if audit.split_alerts else []
    yield style(printable(" ".join(opening(audit))), fg=_COLOURS[audit.verdict], bold=True)
    advised = ""
    for check in audit.alerts + [check for check in audit.checks if check.status == "waived"]:
        alert, fix = _lines(check)
        yield from [alert] if check.fix in advised else [alert, fix]
        advised += check.fix
    yield from map(printable, filter(None, [advice(audit), *reach_sentences(audit.reach)]))
    if answer := audit.answer:
        yield from ["", *_leaderboard(answer)]
    yield ""


def failure_lines(audit: SamplingAudit, fail_on: FailOn) -> list[str]:
    """All that `--quiet` prints."""
    split = [alert for alert in audit.split_alerts if fails(alert.status, fail_on)]
    own = [_lines(alert)[0] for alert in audit.alerts if fails(alert.status, fail_on)]
    return [*split_alert_lines(split), *own]


def _lines(check: CheckResult) -> list[str]:
    return list(problem_lines(Problem(lead=check, others=[])))


def _leaderboard(answer: Answer) -> list[str]:
    rows = (
        [
            one.model,
            f"{fixed(one.full.value)}  #{one.full_place}",
            f"{fixed(one.sampled.value)}  #{one.sampled_place}",
        ]
        for one in answer.leaderboard
    )
    return table_lines([["", "all items", protocol_name(answer.sampler, answer.n)], *rows])
