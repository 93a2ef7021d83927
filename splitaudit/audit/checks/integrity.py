"""Whether the rows and the subsets are what they claim to be."""

import math
from dataclasses import replace

import numpy as np

from splitaudit.audit.copies import Copies, cause_of_input_copies, find_copies
from splitaudit.audit.findings import (
    Finding,
    NotApplicable,
    need_identity,
    need_inputs,
    need_validation,
    only_if,
    share_finding,
)
from splitaudit.audit.measuring.holdout import Holdout
from splitaudit.audit.measuring.profile import Profile
from splitaudit.audit.measuring.shares import Share
from splitaudit.audit.registry import Above, check
from splitaudit.audit.remedies import (
    ACCEPT_UNVERIFIED,
    DUPLICATES,
    IGNORE_REQUESTS,
    Remedy,
    flags_a_minority,
    name_order_column,
    split,
    split_sets,
    step,
)
from splitaudit.data.schema import Role
from splitaudit.data.split import TARGET
from splitaudit.phrases import counted
from splitaudit.results import Example, Level

_CHECK_THE_COLUMNS = Remedy(
    "Check that the right columns were read (`--user`, `--item`, `--time`), and that "
    "`data.missing` lists no real id."
)
_TELL_COPIES_FROM_REPEATS = (
    Remedy("Give the files with their real times, at full precision."),
    name_order_column("If a column tells the rows apart, name it"),
    ACCEPT_UNVERIFIED,
)


@check(
    error=Above(0),
    remedies=[
        "See in the ledger where the events went, and loosen what took them.",
        Remedy("Move the cut with `split.quantile`.", when=[split_sets("quantile")]),
        Remedy("Choose a `split.test_from` inside the log.", when=[split_sets("test_from")]),
        Remedy(
            "For empty folds, keep the log's busy period with a `time_range` step, or lengthen "
            "`split.window`.",
            when=[split_sets("window")],
        ),
        Remedy(
            "If the validation is to blame, do without it",
            split(validation="none"),
            [lambda situation: not situation.supplied],
        ),
        IGNORE_REQUESTS,
    ],
)
def empty_subset(holdout: Holdout) -> Finding:
    """The split leaves nothing to train on, or no targets for one of its holdouts.

    ## Why it matters
    Nothing can be trained or scored. A cut never divides equal times, so a log with few
    distinct times can leave one side of it with nothing.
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


@check(
    error=Above(0),
    remedies="Remove the targets from train, or let `splitaudit split` write the subsets.",
)
def target_in_train(holdout: Holdout) -> Finding:
    """Targets that are also a row of train: the same user, item, time, event type and label.

    In a supplied split, a time that was rounded, or moved to another zone, counts as the same.
    Without times, or with coarse ones such as dates or week numbers, a repeat looks like a copy:
    as many as the repeats within train would explain leave the split unverified. If the log itself
    is known to hold the row twice, as when an item is bought twice in a day, this is a warning.
    Baskets that train holds whole under another id, or under none, count if repeats cannot
    explain so many. Supplied rows that lack an item, or both a user and a request, are matched by
    all their features too.

    ## Why it matters
    The model is tested on answers that it was trained on, so the metric rewards memory.
    """
    copies = find_copies(holdout, "train")
    found = share_finding(
        copies.share,
        f"{holdout.name} targets",
        "[is|are] also in train",
        "The model has been given [this answer|these answers].",
    )
    return _judged_as_copies(found, copies, holdout, holdout.intent.separate_rows)


@check(error=Above(0), remedies="End each user's input before their first target.")
def target_in_input(holdout: Holdout) -> Finding:
    """Targets that are also a row of the input.

    Rows are matched and judged as for `target-in-train`.

    ## Why it matters
    The answer is in the question: a model that copies its input scores a hit.
    """
    need_inputs(holdout)
    need_identity(holdout)
    copies = find_copies(holdout, "input")
    has_cause = copies.share.count or holdout.intent.separate_rows
    cause = cause_of_input_copies(holdout) if has_cause else None
    found = share_finding(
        copies.share,
        f"{holdout.name} targets",
        f"[is|are] also in the same {holdout.user_noun}'s input",
        "A model that copies its input gets [it|them] right.",
        cause=None if cause == "target-in-input" else cause,
    )
    return _judged_as_copies(found, copies, holdout, cause == "duplicate-events")


@check(
    error=Above(0),
    on="test",
    remedies="Hold out different events for the two, validation the earlier ones.",
)
def validation_in_test(holdout: Holdout) -> Finding:
    """Test targets that are also validation targets.

    Rows are matched and judged as for `target-in-train`.

    ## Why it matters
    The model that wins on validation was chosen with the test's answers in hand, so its test
    score is too high.
    """
    need_validation(holdout)
    copies = find_copies(holdout, "validation")
    found = share_finding(
        copies.share,
        "test targets",
        "[is also a validation target|are also validation targets]",
        "Tuning on validation is tuning on the test.",
    )
    return _judged_as_copies(found, copies, holdout, holdout.intent.separate_rows)


def _judged_as_copies(
    found: Finding, copies: Copies, holdout: Holdout, separate_rows: bool
) -> Finding:
    """Softens the finding if the matches are the log's own duplicates, or may be repeats."""
    more = copies.note
    if separate_rows:
        told_apart = found.count and holdout.prepared.lacks_tiebreaks
        limits: dict[Level, float] = {} if told_apart else {"warning": 0}
        found = replace(found, limits=limits, cause="duplicate-events", remedies=DUPLICATES)
        more = "The log has such rows more than once."
    elif copies.may_be_repeats:
        doubt = f"{found.headline}, and may be repeats or copies"
        found = replace(
            found,
            limits={"unverified": 0},
            headline=doubt,
            message=found.message.partition(". ")[0] + ".",
            remedies=_TELL_COPIES_FROM_REPEATS,
        )
    return found.followed_by(more) if found.count else found


@check(
    error=Above(0),
    remedies="Give the log that the split was made from, with the same ids and times.",
)
def target_not_in_log(holdout: Holdout) -> Finding:
    """Targets that the full log, given beside a supplied split, does not have.

    A time that was rounded counts as the same. In a split that is dated from the log, only the
    targets count that it lacks for certain, whatever their ids are there.

    ## Why it matters
    Either the targets never happened, or the log is not this split's, and then every figure that
    compares the two is wrong.
    """
    if dating := holdout.dataset.dating:
        share = holdout.share_of_targets(lambda targets: dating.absent.take(targets.events().row))
    else:
        only_if(holdout.dataset.full_log_rows, "No full log was given beside a supplied split.")
        need_identity(holdout)
        within = max(own.precision for own in (holdout.prepared.raw, holdout.train, holdout.target))
        share = holdout.share_of_targets(lambda targets: np.abs(targets.log_lag) >= within)
    return share_finding(
        share,
        f"{holdout.name} targets",
        "[is|are] not in the full log",
        "The split was made from other data, or changed ids or times.",
    )


@check(
    unverified=Above(0.01),
    remedies=[
        "Give the log that the split was made from, and put the steps that filtered it, or dropped "
        "its repeats, in the config.",
        "If the split's files can be written with their times, do so.",
        ACCEPT_UNVERIFIED,
    ],
)
def undated_rows(holdout: Holdout) -> Finding:
    """Rows of train, or targets, that the full log could not date for certain: the larger share.

    They count in every figure, with stand-in times that cannot feign a leak. The limit allows for
    a few rows that could be one of several events of the log. If train or the input has rows that
    the log lacks, the value is their share, and the limit is 0.

    ## Why it matters
    An undated row of train could lie in the future, and an undated target in the past.
    """
    dating = only_if(holdout.dataset.dating, "The split was not dated from a full log.")
    undated, surplus = dating.undated, dating.surplus
    shares = {
        "train rows": holdout.train.share_of_events(lambda events: undated.take(events.row)),
        f"{holdout.name} targets": holdout.share_of_targets(lambda t: undated.take(t.events().row)),
    }
    details = {name.split()[-1]: share.count for name, share in shares.items()}
    known = {"train rows": holdout.train, f"{holdout.name} input rows": holdout.input}
    for name, subset in known.items() if surplus.any() else ():
        if (lacking := subset.share_of_events(lambda events: surplus.take(events.row))).count:
            return share_finding(
                lacking,
                name,
                "cannot be dated, as the log has no event left for [it|them]",
                "[It|They] may come from the future.",
                headline=f"the log lacks {counted(lacking.count, name[:-1])}",
                details=details,
                limits={"unverified": 0},
            )
    worst = max(shares, key=lambda name: shares[name].count / max(shares[name].total, 1))
    return share_finding(
        shares[worst],
        worst,
        "could not be dated from the log",
        "A leak through [it|them] would go unseen.",
        details=details,
    )


@check(error=Above(0), on="raw", remedies="Export the split again, or restore its files.")
def changed_export(log: Profile) -> Finding:
    """Files of an export that are missing, or no longer match its manifest.

    A subset that was only saved anew, with the same events in the same order, still matches.

    ## Why it matters
    The manifest and the methods section then describe another split than the one that is used.
    """
    changes = log.provenance.export_changes
    if changes is None:
        raise NotApplicable("The data is no export of `splitaudit split`.")
    return Finding(
        value=len(changes),
        unit="count",
        headline=f"the export {'no longer matches' if changes else 'matches'} its manifest",
        message=" ".join(changes) or "The files match the manifest.",
    )


@check(
    warning=Above(0),
    remedies=[
        "Score only the liked targets, and keep the dislikes in train for models that use them.",
        Remedy("Or drop all dislikes", step("filter", column="rating", min=0), [flags_a_minority]),
        "If the task is to predict the rating, or -1 stands for no rating, waive this check.",
    ],
)
def disliked_targets(holdout: Holdout) -> Finding:
    """Targets with a rating below zero.

    ## Why it matters
    Ranking metrics count every target as a hit, so a model gains by recommending what the user
    disliked.
    """
    only_if(Role.RATING in holdout.dataset.schema.roles, "The data has no ratings.")
    share = Share(0, holdout.target.events)
    if holdout.target.has_negative_ratings:
        only_if(len(holdout.prepared.kinds("rating")) > 1, "All ratings are one placeholder.")
        share = holdout.share_of_targets(lambda targets: targets.column(Role.RATING) < 0)
    return share_finding(
        share,
        f"{holdout.name} targets",
        "[has|have] a negative rating",
        "Dislikes were probably kept as interactions, and recommending one counts as a hit.",
    )


@check(
    warning=Above(0),
    on="raw",
    remedies=[
        _CHECK_THE_COLUMNS,
        Remedy(
            "If the loss is expected, allow for it",
            {"checks": {"unusable-rows": {"warning": 0.3}}},
            [flags_a_minority],
        ),
    ],
)
def unusable_rows(log: Profile) -> Finding:
    """Rows left out on reading, because they have no user, item, time or label.

    ## Why it matters
    The rows that remain may not be typical. Guests, for one, often have no user id.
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


@check(
    warning=Above(0),
    on="raw",
    remedies=["Number the items so that none has the padding id, as from 1 where 0 pads."],
)
def padding_is_item(log: Profile) -> Finding:
    """Cells in which the id that pads the lists of items stands for a real item.

    These are the targets that have the id, and the cells among a list's real items.

    ## Why it matters
    A model masks the padding id, so it never sees that item, and never learns to recommend it.
    """
    padding = log.provenance.padding
    if padding is None:
        raise NotApplicable("The files have no padded lists.")
    real = f"is a real item in {counted(padding.as_item, 'cell')}"
    return Finding(
        value=padding.as_item,
        unit="count",
        count=padding.as_item,
        headline=f"the padding id {padding.id} {real if padding.as_item else 'is no item'}",
        message=f"The id {padding.id} pads {counted(padding.cells, 'cell')} of the lists, and "
        + (f"{real}. A model that masks padding loses it." if padding.as_item else "is no item."),
    )


@check(unverified=Above(0.5), remedies=[_CHECK_THE_COLUMNS, "Fill in what the rows lack."])
def unusable_subset(holdout: Holdout) -> Finding:
    """Rows of a supplied train or target file that have no user, item or time: the larger share.

    ## Why it matters
    The checks saw only the other rows, so they say little about the files that will be used.
    """
    only_if(
        holdout.intent.strategy == "supplied", "The subsets were made from the usable rows alone."
    )
    train = holdout.intent.train_of(holdout.name)
    usable = {train: holdout.train.events, TARGET[holdout.name]: holdout.selection.held_out}
    files = [file for file in holdout.dataset.files if file.fold == holdout.fold]
    rows = {name: sum(file.rows for file in files if file.subset == name) for name in usable}
    worst = min(usable, key=lambda name: usable[name] / rows[name] if rows[name] else 1)
    return share_finding(
        Share(rows[worst] - usable[worst], rows[worst]),
        f"{worst.removesuffix('_target')} rows",
        f"[has|have] no user, item{', label' * holdout.dataset.schema.has_labels} or time",
        "No check could look at [it|them].",
        cause="unusable-rows",
    )
