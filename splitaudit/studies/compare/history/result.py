"""Archived runs from the oldest to the newest. `History` is `history` in compare.json."""

from splitaudit.results import (
    Change,
    CheckResult,
    Figure,
    Level,
    Reach,
    Record,
    Scope,
    Status,
    Unit,
    Verdict,
)


class PastRun(Record):
    """One archived run, with its `changes` since the one before. `started` is in UTC.

    `passed` is what its gate decided, if that was recorded. `unrelated` says why it seems to be
    of another log than the run before.
    """

    file: str
    started: str
    version: str
    verdict: Verdict
    passed: bool | None
    data: str
    changes: list[Change]
    unrelated: str | None


class Trend(Record):
    """One check's value and status in each run, in its worst fold and column.

    A run that lacked or skipped the check has null and `skipped`. A column that is at fault in any
    run has a trend of its own, with a value only there. `limits` are the last that applied.
    """

    name: str
    id: str
    on: Scope
    unit: Unit
    limits: dict[Level, Figure]
    values: list[Figure | None]
    statuses: list[Status]


class AlertEpisode(Record):
    """An alert over the runs that had it, which are numbered from 0.

    It `began` in one run and was `last` seen in another. `before` is its status in the run before
    it began, if there is one. It `ended` in the first run that judged it otherwise, as `after`.
    A run that did not check for it does not end it.
    """

    name: str
    on: Scope
    status: Level
    headline: str
    before: Status | None
    began: int
    last: int
    ended: int | None
    after: Status | None


class UnreadRun(Record):
    """A file in the archive that is damaged or too new, and whether it may be the newest run."""

    file: str
    reason: str
    may_be_newest: bool


class History(Record):
    """Each figure across archived runs. `alerts`, `reach` and `cautions` are the newest run's.

    `sizes` has the events and users of the main subsets in each run, of the last fold. `copies`
    are the files that repeat one of the `runs`, and `without_runs` the arguments that hold none.
    """

    runs: list[PastRun]
    alerts: list[CheckResult]
    reach: Reach
    cautions: list[str]
    episodes: list[AlertEpisode]
    figures: list[Trend]
    sizes: dict[str, list[int | None]]
    unread: list[UnreadRun]
    copies: list[str]
    without_runs: list[str]

    @property
    def deciding(self) -> list[CheckResult]:
        """The newest run's alerts, and an unverified result if a file not read may be newer."""
        doubts = [
            CheckResult(id="newest-run", on="raw", status="unverified", message=file.reason)
            for file in self.unread
            if file.may_be_newest
        ]
        return [*self.alerts, *doubts]
