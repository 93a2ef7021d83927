"""Traces an alert to the check at its root, so that one fault is told once."""

from splitaudit.measuring.holdout import Holdout
from splitaudit.measuring.profile import Profile
from splitaudit.measuring.shares import Share


def doubled(log: Profile) -> int:
    """Events with the time and the item of their user's previous one."""
    return 0 if log.ties_ordered else log.gaps.zeros - log.tie_order.total


def of_ties(log: Profile) -> str:
    return "duplicate-events" if 2 * doubled(log) > log.gaps.zeros else "timestamp-collisions"


def of_copies(holdout: Holdout) -> str:
    """Why targets are in their own input."""
    if holdout.intent.separate_rows:
        return "duplicate-events"
    if holdout.name in holdout.intent.supplied_inputs and holdout.count(
        lambda targets: targets.in_input & ~targets.in_train
    ):
        return "target-in-input"
    if holdout.count(lambda targets: targets.in_input & targets.in_train):
        return "target-in-train"
    if holdout.validation and holdout.count(lambda t: t.in_input & t.in_validation):
        return "validation-in-test"
    # What is left of the input was cut from the targets' own file, by `split.target`.
    return "duplicate-events"


def of_handovers(holdout: Holdout, share: Share) -> str | None:
    """The cause of the copies in the input, if most of the flagged targets have one."""
    flag = share.flag
    if flag and share.count and 2 * holdout.count(lambda t: flag(t) & t.in_input) > share.count:
        return of_copies(holdout)
    return None


def of_overlap(holdout: Holdout) -> str | None:
    train, targets = holdout.train.log.span, holdout.target.log.span
    return "future-training" if train and targets and targets.first < train.last else None


def of_emptiness(holdout: Holdout) -> str | None:
    return None if holdout.train.events else "empty-subset"
