"""Traces an alert to the check at its root, so that one fault is told once."""

from splitaudit.audit.copies import Other, find_copies
from splitaudit.audit.findings import FEW
from splitaudit.audit.measuring.holdout import Flag, Holdout
from splitaudit.audit.measuring.profile import Profile
from splitaudit.audit.measuring.shares import Share


def ties_follow_ids(log: Profile) -> bool:
    """Whether over nine in ten of many tied events are in one order of item id, up or down."""
    order = log.tie_order
    return order.total >= FEW and not order.total <= 10 * order.count <= 9 * order.total


def of_ties(log: Profile) -> str:
    """The check that explains tied times: duplicates, if they make most of the ties."""
    return (
        "duplicate-events" if 2 * log.patterns.doubled > log.gaps.zeros else "timestamp-collisions"
    )


def of_copies(holdout: Holdout) -> str:
    """The check that explains why targets are in their own input."""
    if holdout.intent.separate_rows:
        return "duplicate-events"
    in_input, in_train = (_flag(holdout, other) for other in ("input", "train"))
    supplied = holdout.name in holdout.intent.supplied_inputs
    if supplied and holdout.count(lambda t: in_input(t) & ~in_train(t)):
        return "target-in-input"
    if holdout.count(lambda t: in_input(t) & in_train(t)):
        return "target-in-train"
    if holdout.validation:
        in_validation = _flag(holdout, "validation")
        if holdout.count(lambda t: in_input(t) & in_validation(t)):
            return "validation-in-test"
    # What is left of the input was cut from the targets' own file, by `split.target`.
    return "duplicate-events"


def _flag(holdout: Holdout, other: Other) -> Flag:
    """Marks the targets that the other subset also holds."""
    flag = find_copies(holdout, other).share.flag
    assert flag
    return flag


def of_handovers(holdout: Holdout, share: Share) -> str | None:
    """As `of_copies` if most of the flagged targets are copies of their input, and else None."""
    flag = share.flag
    if flag and share.count and 2 * holdout.count(lambda t: flag(t) & t.in_input) > share.count:
        return of_copies(holdout)
    return None


def of_overlap(holdout: Holdout) -> str | None:
    """`future-training` if any target is older than the end of train."""
    train, targets = holdout.train.log.span, holdout.target.log.span
    return "future-training" if train and targets and targets.first < train.last else None


def of_emptiness(holdout: Holdout) -> str | None:
    """`empty-subset` if train is empty, which makes every user and item cold."""
    return None if holdout.train.events else "empty-subset"


def of_gaps(holdout: Holdout) -> str | None:
    """The check that explains odd gaps before targets: inputs that hold them or run past them."""
    if holdout.handover_gaps.values[0] < 0:
        return of_overlap(holdout) or "input-after-target"
    if holdout.handover_gaps.median:
        return None
    return of_handovers(holdout, holdout.share_of_handovers(lambda targets: targets.handover))


def of_length(holdout: Holdout) -> str | None:
    """The check that explains why the targets span so long a time, if one does."""
    targets = holdout.target.log.span
    stray = targets and targets.last > holdout.prepared.traffic.bulk.last
    return of_overlap(holdout) or ("implausible-times" if stray else None)
