"""What checks need of the data. Each function gives it, or skips the check with the reason."""

from typing import TypeVar

from splitaudit.checks.findings import Skip
from splitaudit.log.clock import Clock
from splitaudit.log.summaries import Span, Tally
from splitaudit.measuring.holdout import Holdout
from splitaudit.measuring.profile import Profile
from splitaudit.measuring.traffic import Rhythm
from splitaudit.phrases import upper_first

T = TypeVar("T")


def need(value: T | None, reason: str) -> T:
    if not value:
        raise Skip(reason)
    return value


def need_time_column(clock: Clock) -> None:
    need(clock.ordered, "The data has no times.")


def need_times(subject: Profile | Holdout) -> None:
    """Times by which any two events can be compared, whoever's they are."""
    fault = (subject.prepared if isinstance(subject, Holdout) else subject).time_fault
    need(not fault, f"{upper_first(fault or '')}.")


def need_dates(subject: Profile | Holdout) -> None:
    need_times(subject)
    need(subject.clock.dated, "The times are counters, which order events but measure no duration.")


def need_order(clock: Clock) -> None:
    need(clock.kind != "none", "The files have no times, so the order of events is unknown.")


def need_targets(holdout: Holdout) -> None:
    need(holdout.target.events, f"There are no {holdout.name} targets.")


def need_validation(holdout: Holdout) -> Holdout:
    return need(holdout.validation, "The split has no validation.")


def need_spans(holdout: Holdout) -> tuple[Span, Span]:
    """When train and the targets are."""
    need_times(holdout)
    targets = need(holdout.target.log.span, f"There are no {holdout.name} targets.")
    return need(holdout.train.log.span, "Train is empty."), targets


def need_handover_gaps(holdout: Holdout) -> Tally:
    need_dates(holdout)
    need(holdout.handover_gaps.total, f"No {holdout.name} user has both an input and a target.")
    return holdout.handover_gaps


def need_rhythm(log: Profile) -> Rhythm:
    """Finding nothing unusual says little if most events lie in periods too quiet to judge."""
    need_dates(log)
    rhythm = log.traffic.rhythm
    if rhythm and (rhythm.gaps or 2 * rhythm.judged_events >= log.events):
        return rhythm
    raise Skip("The log is too short or too sparse to tell what traffic is usual.")
