"""Faults that the code which wrote a supplied split can have, and our own strategies cannot."""

import math
from dataclasses import replace

import numpy as np

from splitaudit.audit.copies import LATE_REPEATS
from splitaudit.audit.findings import (
    FEW,
    Finding,
    beyond_chance,
    need,
    need_identity,
    need_items,
    need_order,
    need_sequences,
    need_supplied,
    need_targets,
    need_time_column,
    only_if,
    overlap_cause,
    share_finding,
)
from splitaudit.audit.measuring import popularity
from splitaudit.audit.measuring.holdout import Holdout
from splitaudit.audit.measuring.losses import losses
from splitaudit.audit.measuring.sequences import shared_prefixes
from splitaudit.audit.measuring.shares import Flagged
from splitaudit.audit.registry import Above, check
from splitaudit.data.dataset import Dating
from splitaudit.data.events import Events, same_event, same_item
from splitaudit.data.split import INPUT, TARGET
from splitaudit.phrases import counted, percent

_SORT = "Sort the file by user and time, with a stable sort so that ties keep their order."
_TURNOVER = "Most targets are on new items, so fashions change, and no times show how fast."
_MISMATCH, _MISMATCH_WITHOUT_TIMES = 0.2, 0.35


def _need_input_file(holdout: Holdout) -> None:
    only_if(holdout.name in holdout.intent.supplied_inputs, "No input file was supplied.")


@check(
    error=Above(0),
    remedies="Fit one encoder on the whole log or on train, and number every file with it.",
)
def renumbered_items(holdout: Holdout) -> Finding:
    """The held-out items are just the lowest ids, as an encoder of their own leaves them.

    Drawn as train's are, they would have left gaps, and would have had higher ids too. One encoder
    that met the held-out file first does the same, so it passes if all of train's gaps are among
    those ids, or the same items are plainly popular in both. Where neither tells, it is a warning.

    ## Why it matters
    The same id then means another item in each file, and every score is noise.
    """
    name = holdout.name
    _need_both_sides(holdout)
    only_if(holdout.dataset.catalogue.numeric, "The item ids are not whole numbers.")
    if not popularity.has_lowest_ids(holdout) or popularity.compare(holdout).agrees:
        message = f"Nothing suggests that another encoder numbered the {name} items."
        return Finding(0, f"the {name} items seem to be numbered as train's", message, "count")
    differs = popularity.compare(holdout).beyond_drift > _MISMATCH / 2
    return Finding(
        value=1,
        unit="count",
        headline=f"the {name} items seem to be numbered by another encoder than train's",
        message=f"The {name} has just the lowest item ids, without a gap"
        f"{', and other ones are popular in it than in train' if differs else ''}. "
        "An encoder was probably fitted on each file by itself.",
        limits=None if differs else {"warning": 0},
    )


@check(
    warning=Above(_MISMATCH),
    remedies="Check that one encoder numbered the items of all files, and that one script split "
    "them. If the test is meant to differ, as one of random exposure is, say so beside the result.",
)
def popularity_mismatch(holdout: Holdout) -> Finding:
    """How far the targets and train disagree on which items are popular, beyond chance and drift.

    It is the total variation distance between their counts of users for each of train's items,
    from 0 for what chance gives to 1 for no item in common, less 1.5 times the drift that train
    shows within itself. Without times that drift is unknown, and the limit is 0.35.

    ## Why it matters
    Either the same id means another item in each file, or the targets were not drawn as train was,
    and baselines that learn popularity lose for no fault of theirs.
    """
    _need_both_sides(holdout)
    both, name, no_times = popularity.compare(holdout), holdout.name, holdout.prepared.time_fault
    limit = _MISMATCH_WITHOUT_TIMES if no_times else _MISMATCH
    warm = holdout.target.log.item_counts.sum(where=holdout.train.log.item_counts > 0)
    need(2 * warm > holdout.target.events or not no_times, _TURNOVER)
    value = max(both.distance - 1.5 * both.drift, 0)
    found = Finding(
        value=value,
        headline=f"other items are popular in the {name} than in train",
        message=f"The popularity of items in the {name} is {value:.2f} further from "
        f"that in train than chance {'and its own drift ' * bool(both.drift)}would put it "
        "(0 is alike and 1 is apart).",
        unit="distance",
        details={"beyond_chance": both.distance, "drift": both.drift},
        limits={"warning": limit},
        cause="renumbered-items" if popularity.has_lowest_ids(holdout) else None,
        cases=both.targets,
        fraction=True,
    )
    causes = "Its items may be numbered by another encoder, or its targets not drawn as train was."
    causes += " Without times, a change of fashion cannot be ruled out." if no_times else ""
    return found.followed_by(causes) if found.value > limit else found


def _need_both_sides(holdout: Holdout) -> None:
    need_supplied(holdout)
    need_items(holdout)
    need_targets(holdout)
    need(holdout.train.events, "Train is empty.")


@check(warning=Above(0), remedies=_SORT)
def unordered_input(holdout: Holdout) -> Finding:
    """Users whose history is out of time order in a supplied input file.

    ## Why it matters
    A loader that trusts the order of the file gives a sequential model a scrambled history.
    """
    _need_input_file(holdout)
    need_time_column(holdout.clock)
    dating = holdout.dataset.dating
    return share_finding(
        holdout.input.log.summarise(lambda events: _going_back(events, dating)).share(
            holdout.dataset
        ),
        f"{holdout.user_noun}s in the {holdout.name} input",
        "[has|have] rows that go back in time",
        "A loader that trusts the file's order reads [that history|those histories] scrambled.",
    )


@check(warning=Above(0), remedies=_SORT)
def unordered_targets(holdout: Holdout) -> Finding:
    """Users whose held-out rows are out of time order, where `split.target` chooses by order.

    ## Why it matters
    The audit orders rows by time. A loader that trusts the order of the file takes another event
    for the target, and shows the model what came after it.
    """
    need_supplied(holdout)
    only_if(holdout.intent.rule.needs_input, "All held-out rows are targets, whatever their order.")
    need_time_column(holdout.clock)
    rows = holdout.dataset.supplied_rows(holdout.fold, TARGET[holdout.name])
    dating = holdout.dataset.dating
    flagged = holdout.target.log.summarise(
        lambda e: _going_back(Events(e.shard).in_rows(rows), dating)
    )
    return share_finding(
        flagged.share(holdout.dataset),
        f"{holdout.user_noun}s in the {holdout.name} file",
        "[has|have] rows that go back in time",
        "The file was probably shuffled, or sorted by user alone. A loader that trusts its order "
        "chooses other targets.",
    )


def _going_back(events: Events, dating: Dating | None) -> Flagged:
    """The users who have an event in an earlier row than the one before it in time."""
    users = len(events.users)
    if dating:  # A stand-in time says nothing of a row's place.
        events = events.where(~dating.undated.take(events.row))
    events = events.baskets
    back = events.follows & ~events.tied
    back[1:] &= events.row[1:] < events.row[:-1]
    return Flagged.of(events.take(np.flatnonzero(back)).first, users)


@check(
    warning=Above(0.5),
    remedies="Cut a long history at its start, as `history[-n:]` does, and write the inputs again.",
)
def outdated_input(holdout: Holdout) -> Finding:
    """Of the inputs of the greatest length, those that keep a history's oldest events.

    Such an input starts with the user's first event, and lacks later ones from before the target.
    The history is the user's train, or the full log for a user who has none.

    ## Why it matters
    A sequential model is asked for the next step without seeing the latest ones, and scores far
    below what it can do.
    """
    need_sequences(holdout)
    _need_input_file(holdout)
    need_order(holdout.clock)
    need(holdout.input.events, "The input is empty.")
    lengths, name, log = holdout.input.user_events, holdout.name, holdout.prepared.log.name
    longest, by_position = int(lengths.values[-1]), holdout.clock.kind == "position"
    only_if(lengths.counts[-1] >= 5, "The inputs were not cut to one length.")
    full_log, trained_on = holdout.dataset.full_log_rows, holdout.intent.train_of(name)

    def outdated(given: Events) -> Flagged:
        target, train = (Events.named(given.shard, s) for s in (TARGET[name], trained_on))
        given = given.of_users((given.lengths == longest) & target.present)
        history = train | Events.named(given.shard, log).in_rows(full_log).of_users(~train.present)
        history = history.of_users(given.present)
        start, end, asked, answer = (
            history.spread(events.per_user(values, 0))
            for events, values in (
                (given, given.first.time),
                (given, given.last.time),
                (target, target.first.time),
                (target, target.first.item),
            )
        )
        # Counted from a list that was cut short, the target has the place of another item.
        displaced = by_position & (history.time == asked) & (history.item != answer)
        lacks_newer = history.count((history.time > end) & ((history.time < asked) | displaced)) > 0
        lacks_older = history.count(history.time < start) > 0
        cut = given.of_users(lacks_newer | lacks_older)
        return Flagged.of(cut.of_users(~lacks_older).last, len(cut.users))

    return share_finding(
        holdout.input.log.summarise(outdated).share(holdout.dataset),
        f"{name} inputs that were cut to {counted(longest, 'event')}",
        "[keeps|keep] the oldest events and not the newest",
        "The history was probably cut at the wrong end.",
    )


@check(
    error=Above(0.02),
    remedies="Split whole sessions first, and only then make the prefixes of each side.",
)
def shared_sequences(holdout: Holdout) -> Finding:
    """Targets that train has under another id, after the very same items from the start.

    Popular short sequences recur by chance, so lengths at which a quarter of train's own sequences
    begin alike are left out, and the limit is raised by twice what their recurrence would give.

    ## Why it matters
    When the prefixes of a session get ids of their own and are then split, a longer prefix in
    train holds the answer to a shorter one in the test.
    """
    need_sequences(holdout)
    _need_both_sides(holdout)
    has_input = holdout.name in holdout.intent.supplied_inputs and holdout.prepared.time_fault
    is_new = 2 * holdout.count(lambda t: t.first & ~t.user_in_train) > holdout.target.users
    only_if(has_input or is_new, f"Most {holdout.name} users are in train under their own ids.")
    share, expected = shared_prefixes(holdout)
    limit = round(0.02 + 2 * expected / max(share.total, 1), 3)
    found = share_finding(
        share,
        f"{holdout.name} targets with a long enough history",
        "[is|are] in train under another id, after the same items",
        details={"by_chance": expected},
        limits={"error": limit},
    )
    if found.value <= limit:  # Few cases can show the fault, but cannot rule it out.
        return replace(found, cases=share.total)
    if not beyond_chance(share.count, 2 * expected + 1):
        return found.followed_by("Chance could give as many, so this is only reported.", limits={})
    return found.followed_by(
        f"Chance would give about {expected:,.0f}. Prefixes or copies of one session are probably "
        "on both sides."
    )


@check(
    error=Above(0),
    remedies="Take each user's held-out events off their sequence before the training lists are "
    "cut, shuffled or augmented.",
)
def target_in_train_lists(holdout: Holdout) -> Finding:
    """Without times, targets whose item is in the user's train, but not in their supplied input.

    A real repeat is in the input too, unless that was cut short. As many as the repeats in the
    data would then explain are only reported. Those at the target's own position are counted by
    `target-in-train`.

    ## Why it matters
    The training lists were made from the whole sequence, so the model has been given the answer.
    """
    need_sequences(holdout)
    _need_input_file(holdout)
    only_if(
        holdout.prepared.time_fault, "The times tell a copy from a repeat: see target-in-train."
    )
    need_targets(holdout)
    name, train, repeats = INPUT[holdout.name], holdout.train, holdout.train.user_repeats
    seen = holdout.count(lambda targets: targets.seen) / holdout.target.events
    rate = max(int(repeats.values @ repeats.counts) / max(train.events, 1), seen)
    trained_on = holdout.intent.train_of(holdout.name)

    def listed(target: Events) -> tuple[Flagged, int]:
        own, given = (Events.named(target.shard, subset) for subset in (trained_on, name))
        unshown = own.of_users(target.present)
        unshown = unshown.where(~same_item(unshown, given))
        flags = same_item(target, unshown) & ~same_event(target, own)
        # In thousandths, how much of a history lies outside the input, where a repeat can hide.
        hidden = np.minimum(1000 * unshown.lengths // given.lengths.clip(1), 1000)
        return Flagged.where(target, flags), int(target.spread(hidden).sum())

    flagged, hidden = holdout.target.log.summarise(listed)
    found = share_finding(
        flagged.share(holdout.dataset),
        f"{holdout.name} targets",
        f"[is|are] in the same {holdout.user_noun}'s training lists, but not in the input",
    )
    if not flagged.hits:
        return found
    if beyond_chance(flagged.hits, LATE_REPEATS * rate * hidden / 1000 + 1):
        return found.followed_by("The lists were probably made before the targets were held out.")
    return found.followed_by("Repeats could give as many, so this is only reported.", limits={})


@check(
    warning=Above(0.01),
    on="test",
    remedies="If the split was made from a filtered or sampled log, describe that under "
    "`preprocess`. If not, look for a file that was cut short, or a loop that ends early.",
)
def lost_events(holdout: Holdout) -> Finding:
    """Events of the full log that are in no file of a supplied split, for no reason that shows.

    An event is there if a file has its user and item. The reasons are those that the files bear
    out: a window or a gap in time, a filter on ratings, event types or labels, a k-core, a greatest
    length, a cold filter and the choice of targets. The details count the events for each.

    ## Why it matters
    The result is about other data than the paper says, and what was lost is seldom a fair sample.
    """
    has_log = holdout.dataset.full_log_rows or holdout.dataset.dating
    only_if(has_log, "No full log was given beside a supplied split.")
    need_identity(holdout)
    need_targets(holdout)
    share, explained, of_absent_users = losses(holdout)
    found = share_finding(
        share,
        "events of the full log",
        "[is|are] in no subset, and no usual filter explains it",
        "Most are of users who are missing altogether, as after sampling or a write that stopped "
        "early."
        if 2 * of_absent_users > share.count
        else "A filter that the files do not show may have dropped [it|them].",
        details=explained,
    )
    reasons = ", ".join(f"{count:,} by {reason}" for reason, count in explained.items())
    return found.followed_by(f"Others are explained: {reasons}.") if explained else found


@check(
    warning=Above(0),
    on="test",
    remedies="Give each event to the test of one fold, as `split.strategy: k_fold` does.",
)
def overlapping_folds(holdout: Holdout) -> Finding:
    """Targets of a supplied fold that another fold tests too.

    It is judged where equal folds divide the same events, and either overlap far less or cover far
    more than independent draws would, as a partition does, or are copies of each other. The overlap
    of folds that roll through time, and of independent draws, is only reported.

    ## Why it matters
    These events count twice in the mean, and the folds agree more than independent ones would.
    """
    need_supplied(holdout)
    dataset, fold = holdout.dataset, holdout.fold
    folds = only_if({file.fold for file in dataset.files} - {None, fold}, "There is only one fold.")
    need_identity(holdout)
    need_targets(holdout)
    others = [dataset.supplied_rows(other, "test_target") for other in folds]

    def shared(target: Events) -> tuple[Flagged, int]:
        train, rows = Events.named(target.shard, "train"), target.shard["row"]
        is_tested = np.logical_or.reduce([(rows >= r.start) & (rows < r.stop) for r in others])
        tested = Events(target.shard, mask=is_tested)
        # A row that the log has twice may be in two tests, but is then in each one's train too.
        again = same_event(target, tested) & ~same_event(target, train)
        return Flagged.where(target, again), int(np.count_nonzero(~same_event(train, tested)))

    flagged, untested = holdout.target.log.summarise(shared)
    found = share_finding(
        flagged.share(dataset), "test targets", "[is|are] tested in another fold too"
    )
    if not flagged.hits:
        return found
    own, events = len(dataset.supplied_rows(fold, "test_target")), holdout.prepared.events
    missed = math.prod(max(1 - len(rows) / events, 0) for rows in others)
    is_alike = len(dataset.supplied_rows(fold)) > 0.98 * events
    is_alike &= all(own / 1.5 < len(rows) < own * 1.5 for rows in others)
    if not is_alike or not (holdout.prepared.time_fault or overlap_cause(holdout)):
        return found.followed_by("The folds are no partition of one set of events.", limits={})
    if found.value > 0.99 and missed > 0.2 and own >= FEW:
        return found.followed_by("The folds were probably all drawn with one seed.")
    by_chance = (1 - missed) * flagged.total, missed * holdout.train.events
    if any(
        2 * n + 20 < usual for n, usual in zip((flagged.hits, untested), by_chance, strict=True)
    ):
        return found.followed_by(
            "Otherwise the folds are a partition, so their bounds are probably off."
        )
    return found.followed_by(
        f"Independent draws would share {percent(1 - missed)}, so the folds seem to be such draws.",
        limits={},
    )
