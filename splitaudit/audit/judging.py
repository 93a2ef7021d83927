"""Limits and waivers turn findings into statuses."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date
from typing import Annotated, Any, Self

from pydantic import PlainSerializer, model_validator

from splitaudit.audit.findings import FEW, Finding, NotApplicable, Skip
from splitaudit.audit.registry import Check, all_checks
from splitaudit.audit.remedies import Situation, advice
from splitaudit.errors import ConfigError
from splitaudit.options import Options
from splitaudit.results import (
    LEVELS,
    SEVERITY,
    TURNED_OFF,
    CheckResult,
    Direction,
    Level,
    Scope,
    Status,
    Waiver,
    badness,
    oriented,
    rounded,
)
from splitaudit.structs import struct

_MOST_EVIDENCE = 50


def _means_off(given: object) -> bool | None:
    """True for `off` or false, False for `on` or true, and None for anything else."""
    return {"off": True, "false": True, "on": False, "true": False}.get(str(given).lower())


class Setting(Options):
    """A check's entry in the config. A limit given as `off` or null is lifted.

    `waive` is a reason, or for a check of several columns a reason for each that it names.
    """

    warning: float | None = None
    unverified: float | None = None
    error: float | None = None
    waive: str | dict[str, str] | None = None
    until: date | None = None
    off: bool = False

    @model_validator(mode="before")
    @classmethod
    def _read_on_and_off(cls, given: Any) -> Any:
        if isinstance(given, dict):
            if isinstance(columns := given.get("waive"), dict):  # YAML reads 17 as a number.
                given = given | {"waive": {str(name): why for name, why in columns.items()}}
            return given | dict.fromkeys(k for k in SEVERITY if _means_off(given.get(k)))
        return given if (off := _means_off(given)) is None else {"off": off}

    @model_validator(mode="after")
    def _a_waiver_has_a_reason(self) -> Self:
        reasons = [*self.waive.values()] if isinstance(self.waive, dict) else [self.waive or ""]
        is_given = reasons and all(map(str.strip, reasons))
        if ("waive" in self.model_fields_set or self.until) and not is_given:
            raise ValueError('a waiver needs a reason, as in waive: "Matches the paper"')
        return self

    def limits(self, defaults: dict[Level, float]) -> dict[Level, float]:
        """The check's default limits, with those that the config gives or lifts."""
        levels = LEVELS[::-1]
        given = {level: getattr(self, level) for level in levels if level in self.model_fields_set}
        if "warning" in defaults.keys() & given.keys() and "error" in defaults:
            # A value that the config allows without a warning must not be an error either.
            allowed = given["warning"] is None or given["warning"] >= defaults["error"]
            given.setdefault("error", None if allowed else defaults["error"])
        merged = {level: given.get(level, defaults.get(level)) for level in levels}
        return {level: limit for level, limit in merged.items() if limit is not None}

    def waiver(self, today: date, column: str | None = None) -> Waiver | None:
        reason = self.waive
        if isinstance(reason, dict):
            reason = None if column is None else reason.get(column)
        expired = self.until is not None and today > self.until
        return Waiver(reason=reason, until=self.until, expired=expired) if reason else None


SettingAsGiven = Annotated[
    Setting, PlainSerializer(lambda setting: setting.model_dump(mode="json", exclude_unset=True))
]
"""Recorded without its unset keys: a limit that is absent is the default, and null lifts it."""


def judge_study(
    study: str, subjects: Iterable[object], settings: Mapping[str, Setting], today: date
) -> list[CheckResult]:
    """Runs and judges a study's checks, each on those of the subjects that it is made for."""
    results = []
    for subject in subjects:
        for check in all_checks(study).values():
            if isinstance(subject, check.subject):
                setting = settings.get(check.id) or Setting()
                found = attempt(check, subject, setting)
                results += Judge(check, setting, "test", today).results(found)
    return results


def attempt(check: Check, subject: object, setting: Setting) -> Finding | Skip:
    """Runs a check, and returns its finding or the reason why it was skipped.

    A subject that is missing is given as that reason.
    """
    if isinstance(subject, Skip):
        return subject
    if setting.off:
        return Skip(TURNED_OFF)
    try:
        return check.measure(subject)
    except Skip as skip:
        return type(skip)(str(skip))  # Without the traceback, which would keep the data alive.


@struct
class Judge:
    """Gives what a check found its status and its fix.

    Without a `situation`, the fix lists every remedy. `blanket`'s waiver accepts any unverified
    result.
    """

    check: Check
    setting: Setting
    on: Scope
    today: date
    fold: int | None = None
    situation: Situation | None = None
    blanket: Setting | None = None

    def results(self, found: Finding | Skip) -> list[CheckResult]:
        """The result of each column that is beyond a limit, worst first, or else one for all."""
        columns = found.by_column if isinstance(found, Finding) else {}
        results = (self._result(own, column) for column, own in columns.items())
        beyond = [one for one in results if one.status in SEVERITY or one.waiver or one.relaxed]
        beyond.sort(key=lambda one: (SEVERITY.get(one.status, 0), badness(one)), reverse=True)
        # A thousand pictures would make alerts.json too large to be a baseline.
        rest = [one.model_copy(update={"evidence": None}) for one in beyond[_MOST_EVIDENCE:]]
        return beyond[:_MOST_EVIDENCE] + rest or [self._result(found)]

    def _result(self, found: Finding | Skip, column: str | None = None) -> CheckResult:
        check, setting, situation = self.check, self.setting, self.situation
        if isinstance(found, Skip):
            # A config that gives the check a limit expects it to run.
            applies = not isinstance(found, NotApplicable) or bool(setting.limits({}))
            return CheckResult(
                id=check.id,
                on=self.on,
                fold=self.fold,
                status="skipped",
                applies=applies,
                message=str(found),
            )
        _refuse_percentages(check, found, setting)
        defaults = _default_limits(check, found, situation)
        # Preprocessing may mend the raw log, so only the prepared one is judged.
        judged = self.on != "raw" or "prepared" not in check.scopes
        limits = setting.limits(defaults) if judged else {}
        status, message = _status(found.value, limits, check.direction), found.message
        unchanged = _status(found.value, defaults, check.direction)
        relaxed = judged and SEVERITY.get(unchanged, 0) > SEVERITY.get(status, 0)
        if limits and found.cases is not None and found.cases < FEW:
            limits, status, relaxed = {}, "skipped", False
            message += f" Under {FEW} cases are too few to judge."
        waiver = setting.waiver(self.today, column) if status in SEVERITY else None
        if status == "unverified" and not waiver and self.blanket:
            waiver = self.blanket.waiver(self.today)
        if waiver and waiver.expired:
            message += f" Its waiver ended on {waiver.until}."
        elif waiver:
            status = "waived"
        remedies = [remedy.with_values(found.values) for remedy in found.remedies or check.remedies]
        fix = " ".join(map(str, remedies))
        return CheckResult(
            id=check.id,
            column=column,
            on=self.on,
            fold=self.fold,
            status=status,
            value=found.value,
            unit=found.unit,
            count=found.count,
            total=found.total,
            limits=limits,
            direction=check.direction,
            relaxed=relaxed,
            headline=found.headline,
            message=message,
            fix=advice(remedies, replace(situation, value=found.value)) if situation else fix,
            cause=found.cause,
            waiver=waiver,
            details=found.details,
            examples=found.examples,
            evidence=found.evidence,
        )


def _refuse_percentages(check: Check, found: Finding, setting: Setting) -> None:
    for level, limit in setting.limits({}).items():
        if found.fraction and limit > 1:  # It could never be exceeded, and the check never fail.
            raise ConfigError(
                f"checks.{check.id}.{level} is {limit:g}, but the value is never above 1. "
                f"For {limit:g}%, write {limit / 100:g}."
            )


def _default_limits(
    check: Check, found: Finding, situation: Situation | None
) -> dict[Level, float]:
    limits = check.limits if found.limits is None else found.limits
    if situation and not situation.splitter and "unverified" in limits:
        return {"warning": limits["unverified"]}  # Without a split there is nothing to verify.
    return limits


def _status(value: float, limits: dict[Level, float], direction: Direction) -> Status:
    """The worst level whose limit the value exceeds, else `ok`, or `info` without limits."""
    # Rounded as in the JSON, which must never show a value on the limit as exceeding it.
    value = rounded(oriented(value, direction))
    for level in LEVELS:
        if level in limits and value > (-limits[level] if direction == "below" else limits[level]):
            return level
    return "ok" if limits else "info"
