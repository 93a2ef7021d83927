"""Puts archived runs in order, and follows each figure and alert through them."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from splitaudit.audit.gate import WorstResults, described, why_unrelated
from splitaudit.errors import InputError
from splitaudit.phrases import counted
from splitaudit.render.changes import possible_causes
from splitaudit.results import LEVELS, Audit, CheckResult, Reach, Status, Subset
from splitaudit.studies.compare.history.archive import Archived
from splitaudit.studies.compare.history.result import (
    AlertEpisode,
    History,
    PastRun,
    Trend,
    UnreadRun,
)

_SIZED: dict[Subset, str] = {"raw": "Log", "train": "Train", "test_target": "Test"}


class _ReadRun(NamedTuple):
    started: datetime
    name: str
    audit: Audit


def history_of(archive: Sequence[Archived]) -> History:
    """The history of the runs that could be read, of which there must be two."""
    read = [
        _ReadRun(one.started, one.name, one.audit) for one in archive if one.audit and one.started
    ]
    runs, copies = _distinct(sorted(read, key=_order))
    if len(runs) < 2:
        repeated = [f"{name} repeats another file." for name in copies]
        told = [*(one.fault for one in archive if one.fault), *repeated][:3]
        raise InputError(
            f"compare takes two runs or more, and found {counted(len(runs), 'run')}. "
            f"{' '.join(told)}{' ' * bool(told)}Name further alerts.json files, or a folder of "
            "them. To compare splits, name a config or a folder for each."
        )
    audits = [run.audit for run in runs]
    figures, episodes = _followed(audits)
    return History(
        runs=[*map(_past_run, runs, [None, *audits])],
        alerts=audits[-1].alerts,
        reach=audits[-1].reach or Reach.of(audits[-1].checks),
        cautions=audits[-1].untold_cautions,
        episodes=episodes,
        figures=figures,
        sizes={
            f"{name} {size}": [getattr(audit.stats.get(subset), size, None) for audit in audits]
            for subset, name in _SIZED.items()
            if any(subset in audit.stats for audit in audits)
            for size in ("events", "users")
        },
        unread=list(_unread(archive, runs)),
        copies=copies,
        without_runs=[one.name for one in archive if not (one.audit or one.fault)],
    )


def _order(run: _ReadRun) -> tuple[datetime, float]:
    """By start, and within a second by the end of the log, as a backfill starts many at once."""
    return run.started, run.audit.timeline.bulk[1] if run.audit.timeline.bulk else 0


def _distinct(ordered: Sequence[_ReadRun]) -> tuple[list[_ReadRun], list[str]]:
    """The runs with each only once, and the names of the further files that hold one."""
    runs, copies = list[_ReadRun](), list[str]()
    for _, together in groupby(ordered, key=_order):
        first = len(runs)
        for run in together:
            if any(run.audit == other.audit for other in runs[first:]):
                copies.append(run.name)
            else:
                runs.append(run)
    return runs, copies


def _past_run(run: _ReadRun, before: Audit | None) -> PastRun:
    audit = run.audit
    return PastRun(
        file=run.name,
        started=run.started.isoformat(timespec="seconds"),
        version=audit.run.version,
        verdict=audit.verdict,
        passed=audit.gate.passed if audit.gate else None,
        data=described(audit),
        changes=possible_causes(before, audit) if before else [],
        unrelated=why_unrelated(before, audit) if before else None,
    )


def _unread(archive: Sequence[Archived], runs: Sequence[_ReadRun]) -> Iterator[UnreadRun]:
    """The files that could not be read. One without a start is dated by its name, if names do."""
    places = {one.name: place for place, one in enumerate(archive)}
    by_time = [places[run.name] for run in runs]
    for place, one in enumerate(archive):
        if one.fault:
            by_name = by_time == sorted(by_time) and place < by_time[-1]
            is_older = one.started < runs[-1].started if one.started else by_name
            yield UnreadRun(file=one.name, reason=one.fault, may_be_newest=not is_older)


def _followed(audits: Sequence[Audit]) -> tuple[list[Trend], list[AlertEpisode]]:
    """The trend of each check and column that any run judged, and the episodes of its alerts."""
    worst = [WorstResults(audit) for audit in audits]
    latest = {
        key: (result, audit)
        for audit, own in zip(audits, worst, strict=True)
        for key, result in own.results.items()
    }
    trends, episodes = [], list[AlertEpisode]()
    for (name, on), (last, audit) in latest.items():
        results = [own.results.get((name, on)) for own in worst]
        subject = last if name == last.name else last.model_copy(update={"column": None})
        statuses = [own.status(subject, audit) for own in worst]
        trends.append(
            Trend(
                name=name,
                id=last.id,
                on=on,
                unit=last.unit,
                limits=last.limits,
                values=[r.value if r and r.unit == last.unit else None for r in results],
                statuses=statuses,
            )
        )
        # Where a check stands for its worst column, the alert is that column's.
        own_statuses: list[Status] = [
            "skipped" if result and result.name != name else status
            for result, status in zip(results, statuses, strict=True)
        ]
        episodes += _episodes(results, own_statuses)
    return trends, sorted(episodes, key=lambda episode: episode.began)


def _episodes(
    results: Sequence[CheckResult | None], statuses: list[Status]
) -> Iterator[AlertEpisode]:
    """Each stretch of runs in which one check was an alert of one level."""
    judged = [number for number, status in enumerate(statuses) if status != "skipped"]
    stretches = [[*own] for _, own in groupby(judged, key=statuses.__getitem__)]
    for numbers, following in zip(stretches, [*stretches[1:], []], strict=False):
        began, last = numbers[0], numbers[-1]
        if (result := results[last]) and result.status in LEVELS:
            yield AlertEpisode(
                name=result.name,
                on=result.on,
                status=result.status,
                headline=result.headline,
                before=statuses[began - 1] if began else None,
                began=began,
                last=last,
                ended=following[0] if following else None,
                after=statuses[following[0]] if following else None,
            )
