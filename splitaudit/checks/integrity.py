"""Whether the rows and the subsets are what they claim to be."""

import math
from dataclasses import replace

import numpy as np

from splitaudit.checks import causes
from splitaudit.checks.findings import Finding, share_finding
from splitaudit.checks.needs import need, need_times, need_validation
from splitaudit.checks.registry import Above, check
from splitaudit.log.events import Events
from splitaudit.measuring.holdout import Holdout
from splitaudit.measuring.profile import Profile
from splitaudit.measuring.shares import Flagged, Share
from splitaudit.phrases import counted
from splitaudit.results import Example

_DROP_DUPLICATES = (
    "If the copies are real, such as two of an item in one order, say so beside the result. "
    "To keep one of each: `preprocess: [{step: drop_duplicates}]`."
)


@check(error=Above(0))
def empty_subset(holdout: Holdout) -> Finding:
    """The split leaves nothing to train on, or no targets for one of its holdouts.

    ## Why it matters
    Nothing can be trained or scored. A cut never divides equal times, so a log with few
    distinct times can leave one side of it with nothing.

    ## How to fix
    See in the ledger where the events went, and loosen what took them. Move the cut with
    `split.quantile`. Choose a `split.test_from` inside the log. For empty folds, keep the log's
    busy period with a `time_range` step, or lengthen `split.window`. If the validation is to blame,
    do without it: `split: {validation: none}`.
    """
    sizes = {"train": holdout.train.events, f"{holdout.name} targets": holdout.target.events}
    empty = [name for name, events in sizes.items() if not events]
    headline = f"the split leaves no {' and no '.join(empty).replace('train', 'train events')}"
    counts = f"Train has {counted(sizes['train'], 'event')}, "
    counts += f"and the {holdout.name} has {counted(holdout.target.events, 'target')}."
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

    Without times, a row is its user and item. If the log itself is known to hold the row
    twice, as when an item is bought twice in a day, this is a warning.

    ## Why it matters
    The model is tested on answers that it was trained on, so the metric rewards memory.

    ## How to fix
    Remove the targets from train, or let `splitaudit split` write the subsets.
    """
    found = share_finding(
        holdout.share_of_targets(lambda targets: targets.in_train),
        f"{holdout.name} targets",
        "[is|are] also in train",
        "The model has been given [this answer|these answers].",
    )
    return _of_copies(found, holdout, holdout.intent.separate_rows)


@check(error=Above(0))
def target_in_input(holdout: Holdout) -> Finding:
    """Targets whose user, item and time are also a row of the input.

    If the log itself is known to hold the row twice, this is a warning.

    ## Why it matters
    The answer is in the question: a model that copies its input scores a hit.

    ## How to fix
    End each user's input before their first target.
    """
    share = holdout.share_of_targets(lambda targets: targets.in_input)
    cause = causes.of_copies(holdout) if share.count or holdout.intent.separate_rows else None
    found = share_finding(
        share,
        f"{holdout.name} targets",
        "[is|are] also in the same user's input",
        "A model that copies its input gets [it|them] right.",
        cause=None if cause == "target-in-input" else cause,
    )
    return _of_copies(found, holdout, cause == "duplicate-events")


@check(error=Above(0), on="test")
def validation_in_test(holdout: Holdout) -> Finding:
    """Test targets that are also validation targets.

    If the log itself is known to hold the row twice, this is a warning.

    ## Why it matters
    The model that wins on validation was chosen with the test's answers in hand, so its test
    score is too high.

    ## How to fix
    Hold out different events for the two, validation the earlier ones.
    """
    need_validation(holdout)
    found = share_finding(
        holdout.share_of_targets(lambda targets: targets.in_validation),
        "test targets",
        "[is also a validation target|are also validation targets]",
        "Tuning on validation is tuning on the test.",
    )
    return _of_copies(found, holdout, holdout.intent.separate_rows)


def _of_copies(found: Finding, holdout: Holdout, separate_rows: bool) -> Finding:
    """Rows that look alike are a fault of the log where they are known to be separate."""
    more = ""
    if separate_rows:
        found = replace(
            found, limits={"warning": 0}, cause="duplicate-events", fix=_DROP_DUPLICATES
        )
        more = " The log has such rows more than once."
    elif found.count and causes.has_dates_only(holdout.prepared):
        more = " With dates alone, two events on one item in a day would look the same."
    return replace(found, message=found.message + more) if found.count else found


@check(warning=Above(0))
def unordered_input(holdout: Holdout) -> Finding:
    """Users whose history is out of time order in a supplied input file.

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
        "[has|have] rows that go back in time",
        "A loader that trusts the file's order reads [that history|those histories] scrambled.",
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
        f"[has|have] no {' or no '.join(lacking or ['user, item or time'])}",
        "[It is|They are] left out of every figure.",
        values={"warning": min(math.ceil(sum(lacking.values()) / log.dataset.rows * 110) / 100, 1)},
        details={f"no_{what}": count for what, count in lacking.items()},
    )
