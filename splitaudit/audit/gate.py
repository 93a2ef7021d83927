"""Whether an audit passes: its alerts against `--fail-on`, and an earlier audit of the same log."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from splitaudit.data.clock import Clock
from splitaudit.errors import ConfigError, did_you_mean
from splitaudit.phrases import counted
from splitaudit.results import (
    LEVELS,
    SEVERITY,
    Audit,
    BaselineStatus,
    Change,
    CheckResult,
    Decision,
    EarlierResult,
    GoneAlert,
    Problem,
    Scope,
    SinceBaseline,
    Status,
    badness,
    result_name,
    rounded,
    worst_of,
)
from splitaudit.results import FailOn as FailOn
from splitaudit.structs import struct

Key = tuple[str, Scope]

TOLERANCE = 0.1
DRIFT = 0.1  # What late events and deleted users may change in a log's past.
DRIFT_BY_NAME = 1.0  # The same, where the files have kept their names.
CHANCE = 2.58  # Standard errors, which chance exceeds once in 200 times.
CHURN = 0.02  # One log's past grows or shrinks. Two logs differ in both directions.


@struct
class Baseline:
    """An earlier `audit`, with which the current one, `now`, is compared.

    `tolerance` is the share of its old value by which an alert may grow and still be known.
    """

    audit: Audit
    now: Audit
    tolerance: float = TOLERANCE

    @cached_property
    def results(self) -> dict[Key, CheckResult]:
        """The earlier audit's result for each check, column and place, in its worst fold."""
        return self.audit.worst

    def before(self, check: CheckResult) -> CheckResult | None:
        """The earlier result of this check: in the fold with the same cut, or the worst."""
        key = check.name, check.on
        return self._by_fold.get((check.fold, *key)) or self.results.get(key)

    @cached_property
    def _by_fold(self) -> dict[tuple[int | None, str, Scope], CheckResult]:
        """The earlier results, under the numbers that their folds have now."""
        numbers = {fold.cuts["test"]: fold.fold for fold in self.now.folds if "test" in fold.cuts}
        cuts = {fold.fold: fold.cuts.get("test") for fold in self.audit.folds}
        moved = {old: numbers[cut] for old, cut in cuts.items() if cut in numbers}
        return {(moved[c.fold], c.name, c.on): c for c in self.audit.checks if c.fold in moved}

    def status_of(self, alert: CheckResult) -> BaselineStatus:
        """Whether an alert is new, worse or known, compared with the baseline.

        A waived alert was not accepted for good, so it is new once the waiver ends. So is one
        about days that began to be unusual later than the baseline's did.
        """
        old = self.before(alert)
        if old is None or old.value is None:
            return "new"
        if str(alert.details.get("since", "")) > str(old.details.get("since", "")):
            return "new"
        grew = badness(alert) > rounded(badness(old) + self.tolerance * abs(badness(old)))
        if self._is_drawn_anew(alert, old) and (not grew or _within_chance(alert, old)):
            return "known"
        if old.status not in SEVERITY:
            return "new"
        return "worse" if grew or SEVERITY[alert.status] > SEVERITY[old.status] else "known"

    def _is_drawn_anew(self, alert: CheckResult, old: CheckResult) -> bool:
        """Whether a warning is the baseline's figure again, measured on the holdout of newer data.

        Such a figure wavers from night to night, and may cross its limit though nothing changed.
        Under a limit of 0 every case is a fault, and none is chance.
        """
        return (
            alert.status == "warning"
            and old.status in ("ok", "warning")
            and alert.on in ("validation", "test")
            and alert.limits.get("warning") == old.limits.get("warning") != 0
            and self._has_moved_on
        )

    @cached_property
    def _has_moved_on(self) -> bool:
        """Whether the rows have changed, and the steps and the split have not."""
        old, new = self.audit.config, self.now.config
        alike = all(old.get(key) == new.get(key) for key in ("preprocess", "split"))
        return alike and not same_rows(self.audit, self.now)

    @property
    def gone(self) -> list[GoneAlert]:
        """The baseline's alerts that this run has in no fold, each with its status now."""
        now = WorstResults(self.now)
        return [
            GoneAlert(name=old.name, on=old.on, status=old.status, now=status)
            for old in self.results.values()
            if old.status in SEVERITY and (status := now.status(old, self.audit)) not in SEVERITY
        ]


def _within_chance(new: CheckResult, old: CheckResult) -> bool:
    """Whether two counts, or two shares of counted cases, differ no more than two samples would."""
    if not (new.total and old.total) or new.count is None or old.count is None:
        return False
    values, shares = (
        [rounded(new.value), rounded(old.value)],
        [new.count / new.total, old.count / old.total],
    )
    if values not in ([new.count, old.count], [*map(rounded, shares)]) or max(shares) > 1:
        return False  # The value is not what was counted.
    own, other = (2 * math.asin(math.sqrt(share)) for share in shares)  # As for Cohen's h.
    return abs(own - other) <= CHANCE * math.sqrt(1 / new.total + 1 / old.total)


class WorstResults:
    """An audit's judged results in their worst fold, by name and place, to compare with others.

    A check of several columns is there under its id too, with the result of its worst column.
    """

    def __init__(self, audit: Audit) -> None:
        groups: dict[Key, list[CheckResult]] = {}
        for check in audit.checks:
            for name in dict.fromkeys([check.id, check.name] * (check.status != "skipped")):
                groups.setdefault((name, check.on), []).append(check)
        self.results = {key: worst_of(own) for key, own in groups.items()}
        self._skipped = {(c.name, c.on) for c in audit.checks if c.status == "skipped"}
        self._columns = _declared_columns(audit)

    def status(self, other: CheckResult, of: Audit) -> Status:
        """The status here of what `other`, a result `of` another audit, is about.

        A sound column has no result. It is `ok` only if its check ran, and the column was read.
        """
        if own := self.results.get(key := (other.name, other.on)):
            return own.status
        ran = (other.id, other.on) in self.results and key not in self._skipped
        was_read = other.column in self._columns or other.column not in _declared_columns(of)
        return "ok" if ran and was_read else "skipped"


def _declared_columns(audit: Audit) -> set[str]:
    """The names of the features, the segments and the event type that an audit read."""
    data = audit.config.get("data", {})
    event = [] if data.get("event", "none") == "none" else ["event", data["event"]]
    segments = [*(data.get("segments") or ()), *event]
    return {*(feature.name for feature in audit.features), *map(str, segments)}


INVALID, UNVERIFIED = 1, 3

_FAILING = {"error": ("error", "unverified"), "warning": LEVELS, "never": ()}


def fails(status: str, fail_on: FailOn) -> bool:
    """Whether a verdict, or the status of one check, is at or above the level."""
    return status in _FAILING[fail_on]


def exit_status(checks: Iterable[CheckResult], fail_on: FailOn) -> int:
    """1 if a fault fails the run, 3 if only what could not be verified does, and else 0."""
    failing = {check.status for check in checks if fails(check.status, fail_on)}
    return INVALID if failing - {"unverified"} else UNVERIFIED if failing else 0


def decide(
    audit: Audit, fail_on: FailOn, baseline: Baseline | None = None, changes: Sequence[Change] = ()
) -> "Gate":
    """Decide whether a run passes, and record that in a copy of its audit, for every output."""
    if fail_on not in _FAILING:
        raise ConfigError(f"fail_on is {fail_on!r}. {did_you_mean(fail_on, _FAILING)}")
    checks = [_marked(check, baseline) for check in audit.checks]
    failing = [check for check in checks if stops(check, fail_on)]
    since = baseline and SinceBaseline(
        started=baseline.audit.run.started,
        tolerance=baseline.tolerance,
        gone=baseline.gone,
        changes=list(changes),
    )
    decision = Decision(
        passed=not failing,
        exit_status=exit_status(failing, fail_on),
        failing=list(dict.fromkeys(check.name for check in failing)),
        fail_on=fail_on,
        baseline=since,
    )
    recorded = decision if baseline or fail_on != "error" else None
    return Gate(audit.model_copy(update={"checks": checks, "gate": recorded}))


def _marked(check: CheckResult, baseline: Baseline | None) -> CheckResult:
    """The result, marked as new, worse or known if it is an alert and there is a baseline."""
    status, before = None, None
    if baseline and check.status in SEVERITY:
        status, old = baseline.status_of(check), baseline.before(check)
        before = old and EarlierResult(status=old.status, value=old.value)
    return check.model_copy(update={"baseline": status, "before": before})


def stops(check: CheckResult, fail_on: FailOn) -> bool:
    """Whether a result fails the run: it is severe enough, and the baseline did not know it."""
    return fails(check.status, fail_on) and check.baseline != "known"


@dataclass(frozen=True)
class Gate:
    """Whether a run passes, as its audit records it. Without a record, the verdict decides."""

    audit: Audit

    @property
    def fail_on(self) -> FailOn:
        return self.audit.gate.fail_on if self.audit.gate else "error"

    @property
    def baseline(self) -> SinceBaseline | None:
        return self.audit.gate.baseline if self.audit.gate else None

    def __repr__(self) -> str:
        return f"<Gate failing={[f'{alert.name} on {alert.on}' for alert in self.failing]}>"

    def stops(self, check: CheckResult) -> bool:
        return stops(check, self.fail_on)

    @property
    def failing(self) -> list[CheckResult]:
        return [alert for alert in self.audit.alerts if self.stops(alert)]

    @property
    def passed(self) -> bool:
        return not self.failing

    @property
    def exit_status(self) -> int:
        return exit_status(self.failing, self.fail_on)

    def __bool__(self) -> bool:
        return self.passed

    @property
    def problems(self) -> list[Problem]:
        """The alerts grouped by cause, the new and worse ones first and apart from the known."""
        if not self.baseline:
            return self.audit.problems
        news, known = list[CheckResult](), list[CheckResult]()
        for alert in self.audit.alerts:
            (known if alert.baseline == "known" else news).append(alert)
        return [*self._grouped(news), *self._grouped(known)]

    @property
    def waived(self) -> list[CheckResult]:
        """One result for each waived check or column, on the test where it has several."""
        return list({c.name: c for c in self.audit.checks if c.status == "waived"}.values())

    @property
    def idle_waivers(self) -> list[str]:
        """The checks and columns whose waiver covers no alert, and would hide a new one."""
        waived = [check for check in self.audit.checks if check.waiver]
        used = {name for check in waived for name in (check.id, check.name)}
        used |= {"no-timestamps" for check in waived if "unverified" in check.limits}
        given = (
            result_name(id, column)
            for id, setting in self.audit.config.get("checks", {}).items()
            if (waive := setting.get("waive"))
            for column in (waive if isinstance(waive, dict) else [None])
        )
        return [name for name in given if name not in used]

    def _grouped(self, alerts: list[CheckResult]) -> list[Problem]:
        return self.audit.model_copy(update={"checks": alerts}).problems


def same_rows(old: Audit, new: Audit) -> bool:
    """Whether both audits read the same rows, however those are divided among files."""
    return len({sum(int(f.fingerprint, 16) for f in a.inputs) % 2**64 for a in (old, new)}) == 1


def why_unrelated(old: Audit, new: Audit) -> str | None:
    """Why the two audits seem to be of different logs, as a clause, or None if they do not."""
    if same_rows(old, new):
        return None
    named_alike = {file.path for file in old.inputs} & {file.path for file in new.inputs}
    drift = DRIFT_BY_NAME if named_alike else DRIFT
    if old.timeline.clock != new.timeline.clock:
        return "their times are of different kinds"
    if old.timeline.clock == "dates" and old.timeline.bulk and new.timeline.bulk:
        firsts, lasts = zip(old.timeline.bulk, new.timeline.bulk, strict=True)
        if max(firsts) > min(lasts):
            return "they have no time in common"
        if pairs := _shared_periods(old, new, max(firsts), min(lasts)):
            alike = _same_past(pairs, drift)
            return None if alike else "their traffic differs in the time that both cover"
    before, after = old.stats["raw"], new.stats["raw"]
    sizes = [
        (before.events, after.events),
        (before.users, after.users),
        (before.items, after.items),
    ]
    alike = all(max(a, b) <= (1 + drift) * min(a, b) for a, b in sizes if a and b)
    return None if alike else "their sizes are too far apart"


def described(audit: Audit) -> str:
    """The audited data in words: "log.csv, 2,048 events from 2024-01-01 to 2024-03-01"."""
    names, bulk = [*dict.fromkeys(file.path for file in audit.inputs)], audit.timeline.bulk
    text = "".join(names[:1]) + (f" and {len(names) - 1} more" if len(names) > 1 else "")
    text += f", {counted(audit.stats['raw'].events, 'event')}"
    if audit.timeline.clock == "dates" and bulk:
        first, last = (Clock(zone=audit.timeline.zone).local(int(t)).date() for t in bulk)
        text += f" from {first} to {last}"
    return text


def _shared_periods(old: Audit, new: Audit, first: float, last: float) -> list[tuple[int, int]]:
    """Both logs' events in each period that lies wholly inside both, by the coarser calendar."""
    order = ["minute", "hour", "day", "week", "month", "year"]
    coarse = max(old.timeline, new.timeline, key=lambda t: order.index(t.period or "minute"))
    starts = coarse.periods
    if old.timeline.period == new.timeline.period:
        starts = sorted({*old.timeline.periods, *new.timeline.periods})
    before, after = (_counts(audit, starts) for audit in (old, new))
    inside = range(bisect_right(starts, first), bisect_right(starts, last) - 1)
    return [(before[number], after[number]) for number in inside]


def _counts(audit: Audit, starts: list[int]) -> Counter[int]:
    """The raw log's events in each of the periods that begin at `starts`."""
    counts = Counter[int]()
    for start, events in zip(audit.timeline.periods, audit.stats["raw"].by_period, strict=False):
        counts[bisect_right(starts, start) - 1] += events
    return counts


def _same_past(pairs: list[tuple[int, int]], drift: float) -> bool:
    """Whether the counts of the same periods only grew or only shrank, by at most `drift`."""
    gained = sum(max(after - before, 0) for before, after in pairs)
    lost = sum(max(before - after, 0) for before, after in pairs)
    kept = sum(map(min, pairs))
    return min(gained, lost) <= CHURN * kept and max(gained, lost) <= drift * kept


_COPIES = ("target-in-train", "target-in-input")


def has_copied_targets(check: CheckResult) -> bool:
    """Whether the test has more copied targets than the limit allows, waived or not.

    A waiver lets a run pass, but the models have still been given the answers.
    """
    is_over = badness(check) > check.limits.get("error", float("inf"))
    return check.id in _COPIES and check.on == "test" and is_over


def split_alerts(audit: Audit) -> list[CheckResult]:
    """What a study reports of its split: errors, unverified results, then waived copies."""
    waived = [c for c in audit.checks if c.status == "waived" and has_copied_targets(c)]
    return [alert for alert in audit.alerts if alert.status != "warning"] + waived


def invalidating_alerts(
    alerts: Sequence[CheckResult], tolerated: Collection[str]
) -> list[CheckResult]:
    """The errors among `split_alerts` that void the test's scores, less the `tolerated` checks."""
    return [
        alert
        for alert in alerts
        if alert.status in ("error", "waived")
        and alert.on != "validation"
        and alert.id not in (*tolerated, "stale-log")  # An old log gives true scores too.
    ]
