"""Whether the rows and the subsets are what they claim to be."""

from typing import Any

import numpy as np

from splitaudit.checks.findings import Finding, need, need_times, share_finding
from splitaudit.checks.registry import Above, check
from splitaudit.log.events import Events
from splitaudit.measuring.holdout import Holdout
from splitaudit.measuring.profile import Profile
from splitaudit.measuring.shares import Flagged, Share
from splitaudit.results import Example

_DROP_DUPLICATES = "Remove the doubled rows first: `preprocess: [{step: drop_duplicates}]`."


@check(error=Above(0))
def empty_subset(holdout: Holdout) -> Finding:
    """Train, or a target subset that was asked for, is empty.

    ## Why it matters
    Nothing can be trained or scored. A cut never divides equal times, so a log with few
    distinct times can leave one side of it with nothing.

    ## How to fix
    Move the cut (`split: {quantile: 0.8}`), loosen the filters, or do without a validation:
    `split: {validation: none}`.
    """
    sizes = {"train": holdout.train.events, f"{holdout.name} targets": holdout.target.events}
    empty = [name for name, events in sizes.items() if not events]
    headline = f"the split leaves no {' and no '.join(empty).replace('train', 'train events')}"
    counts = f"Train has {sizes['train']:,} events, "
    counts += f"and the {holdout.name} {holdout.target.events:,} targets."
    return Finding(
        value=len(empty),
        unit="count",
        count=len(empty),
        total=len(sizes),
        headline=headline if empty else "no subset is empty",
        message=counts + (" No metric can be computed." if empty else ""),
    )


@check(error=Above(0))
def target_in_train(holdout: Holdout) -> Finding:
    """Targets whose user, item and time are also a row of train.

    Without times, a row is its user and item. Where the rows are known to be separate rows of
    the log, such as two of an item on one date, this is a warning.

    ## Why it matters
    The model is tested on answers that it was trained on, so the metric rewards memory.

    ## How to fix
    Remove the targets from train, or let `splitaudit split` write the subsets.
    """
    return share_finding(
        holdout.share_of_targets(lambda targets: targets.in_train),
        f"{holdout.name} targets",
        "are also in train",
        "The model has been given these answers.",
        **_if_separate_rows(holdout),
    )


@check(error=Above(0))
def target_in_input(holdout: Holdout) -> Finding:
    """Targets whose user, item and time are also a row of the input.

    Where the rows are known to be separate rows of the log, this is a warning.

    ## Why it matters
    The answer is in the question: a model that copies its input scores a hit.

    ## How to fix
    End each user's input before their first target.
    """
    share = holdout.share_of_targets(lambda targets: targets.in_input)
    from_train = holdout.count(lambda targets: targets.in_input & targets.in_train)
    cause = {"cause": "target-in-train"} if share.count == from_train > 0 else {}
    return share_finding(
        share,
        f"{holdout.name} targets",
        "are also in their user's input",
        "A model that copies its input gets them right.",
        **cause | _if_separate_rows(holdout),
    )


@check(error=Above(0), on="test")
def validation_in_test(holdout: Holdout) -> Finding:
    """Test targets that are also validation targets.

    Where the rows are known to be separate rows of the log, this is a warning.

    ## Why it matters
    The model that wins on validation was chosen with the test's answers in hand, so its test
    score is too high.

    ## How to fix
    Hold out different events for the two, validation the earlier ones.
    """
    need(holdout.validation, "The split has no validation.")
    return share_finding(
        holdout.share_of_targets(lambda targets: targets.in_validation),
        "test targets",
        "are also validation targets",
        "Tuning on validation is tuning on the test.",
        **_if_separate_rows(holdout),
    )


def _if_separate_rows(holdout: Holdout) -> dict[str, Any]:
    if not holdout.intent.separate_rows:
        return {}
    return {"limits": {"warning": 0}, "cause": "duplicate-events", "fix": _DROP_DUPLICATES}


@check(warning=Above(0))
def unordered_input(holdout: Holdout) -> Finding:
    """Users whose rows in a supplied input file go back in time.

    ## Why it matters
    A loader that trusts the order of the file gives a sequential model a scrambled history.

    ## How to fix
    Sort the file by user and time, with a stable sort so that ties keep their order.
    """
    need(holdout.name in holdout.intent.supplied_inputs, "No input file was supplied.")
    need_times(holdout.clock)

    def going_back(events: Events) -> Flagged:
        back = events.follows & ~events.tied
        back[1:] &= events.row[1:] < events.row[:-1]
        return Flagged.of(events.take(np.flatnonzero(back)).first, len(events.users))

    return share_finding(
        holdout.input.log.summarise(going_back).share(holdout.dataset),
        f"users in the {holdout.name} input",
        "have rows that go back in time",
        "A loader that trusts the file's order reads their histories scrambled.",
    )


@check(warning=Above(0), on="raw")
def unusable_rows(log: Profile) -> Finding:
    """Rows left out on reading, because they have no user, item or time.

    ## Why it matters
    The rows that remain may not be typical. Guests, for one, often have no user id.

    ## How to fix
    Check that the right columns were read (`--user`, `--item`, `--time`), and that
    `data.missing` lists no real id. If the loss is expected, allow for it:
    `checks: {unusable-rows: {warning: 0.3}}`.
    """
    lacking = log.dataset.unusable
    places = map(log.dataset.locate, log.dataset.unusable_rows)
    examples = [Example(file=file, row=row) for file, row in places]
    return share_finding(
        Share(sum(lacking.values()), log.dataset.rows, examples),
        "rows",
        f"have no {' or no '.join(lacking or ['user, item or time'])}",
        "They are left out of every figure.",
        details={f"no_{what}": count for what, count in lacking.items()},
    )
