"""Users and items that the model has not met in train."""

from dataclasses import replace

import numpy as np

from splitaudit.audit.findings import (
    FEW,
    Finding,
    need,
    need_items,
    need_sequences,
    need_users,
    only_if,
    share_finding,
)
from splitaudit.audit.measuring.histograms import DAY
from splitaudit.audit.measuring.holdout import Flag, Holdout, Targets
from splitaudit.audit.measuring.profile import Profile
from splitaudit.audit.measuring.shares import Share
from splitaudit.audit.registry import Above, check
from splitaudit.audit.remedies import (
    Remedy,
    Situation,
    flags_a_minority,
    has_dates,
    has_times,
    round_duration,
    spares_most_targets,
    split,
)
from splitaudit.data.arrays import Mask
from splitaudit.options import parse_duration

NEARLY_ALL = 0.9


def _of_cold_user(holdout: Holdout) -> Flag:
    return lambda targets: ~targets.user_in_train


def _on_cold_item(holdout: Holdout) -> Flag:
    is_cold = holdout.train.log.item_counts == 0
    return lambda targets: is_cold.take(targets.item)


def _shorter_test(holdout: Holdout) -> str:
    """A round duration of about a third of the test, for a fix to propose."""
    return round_duration(holdout.target, 1 / 3)


def _a_shorter_test_helps(situation: Situation) -> bool:
    """Whether a shorter test would keep enough targets, with a clearly lower cold share."""
    holdout = situation.subject
    if not isinstance(holdout, Holdout) or not (span := holdout.target.log.span):
        return False
    end = span.first + holdout.clock.ticks(parse_duration(_shorter_test(holdout)))
    is_cold = _on_cold_item(holdout)
    kept = holdout.count(lambda targets: targets.time < end)
    cold = holdout.count(lambda targets: (targets.time < end) & is_cold(targets))
    return kept >= FEW and cold < 0.8 * situation.value * kept


def _a_refit_helps(situation: Situation) -> bool:
    """Whether the validation of a time cut has the items of a tenth of the cold test targets."""
    test = situation.subject
    if not (isinstance(test, Holdout) and test.validation and test.intent.cuts):
        return False
    if test.intent.refit or getattr(situation.splitter, "train_window", None):
        return False
    gained = test.validation.input.log.item_counts + test.validation.target.log.item_counts > 0
    is_cold = _on_cold_item(test)
    return 10 * test.count(lambda t: is_cold(t) & gained.take(t.item)) > test.count(is_cold)


def _known_users_are_sound(situation: Situation) -> bool:
    """False where whole users were held out, since any known one has then leaked into train."""
    holdout = situation.subject
    if not isinstance(holdout, Holdout) or holdout.name in holdout.intent.disjoint:
        return False
    return not _seems_a_user_holdout(holdout)


def _seems_a_user_holdout(holdout: Holdout) -> bool:
    """Whether a supplied split holds out whole users, though it may share some with train.

    Four in five of many are then new, with histories about as long as train's, where a random split
    leaves only short ones new. With times, most were active before train ended, unlike newcomers.
    """
    train, users = holdout.train, holdout.target.users
    if holdout.intent.strategy != "supplied" or users < FEW or not train.log.span:
        return False
    end = None if holdout.prepared.time_fault else train.log.span.last

    def of_new_users(targets: Targets) -> tuple[int, int, int]:
        new = targets.first & ~targets.user_in_train
        early = new if end is None else new & (targets.time < end)
        return int(new.sum()), int(early.sum()), int(targets.activity[new].sum())

    new, early, events = holdout.summarise(of_new_users)
    is_long = events >= new * max(2, 0.7 * train.events / train.users)
    return 5 * new >= 4 * users and 2 * early > new and is_long


def _most_of_train_would_stay(situation: Situation) -> bool:
    """Whether taking the target users out of train would leave over three quarters of its users."""
    holdout = situation.subject
    return isinstance(holdout, Holdout) and 4 * holdout.target.users < holdout.train.users


def _users_are_real(situation: Situation) -> bool:
    """False after `sessionize`, when a strategy can hold out only sessions."""
    return not situation.subject.dataset.schema.sessionized


def _targets_are_sequences(situation: Situation) -> bool:
    """Whether the target users have two or more targets on average."""
    holdout = situation.subject
    return isinstance(holdout, Holdout) and holdout.target.events >= 2 * holdout.target.users


@check(
    warning=Above(0.2),
    remedies=[
        Remedy("Report known and new users apart.", when=[lambda situation: situation.value < 1]),
        Remedy(
            "To score only the known ones",
            split(cold_users="drop"),
            [flags_a_minority, _known_users_are_sound, spares_most_targets(_of_cold_user)],
        ),
        Remedy(
            "Where most are new, compare only models that read the input.",
            when=[lambda situation: not flags_a_minority(situation)],
        ),
    ],
)
def cold_users(holdout: Holdout) -> Finding:
    """Target users who are absent from train.

    They are only reported where they are meant: in impressions, where the strategy holds out whole
    users, where the users are sessions, and where a supplied split has 100 or more and seems to
    hold out whole users. After `sessionize` it counts the real users who have no session in train.

    ## Why it matters
    A model that learns a vector for each user has none for them, while one that reads the
    input does well. The metric then compares kinds of model more than their quality.
    """
    need_users(holdout)
    cold = holdout.share_of_users(_of_cold_user(holdout))
    if holdout.dataset.schema.sessionized:
        return _of_real_users(holdout, cold, in_train=False)
    meant = _why_users_are_new(holdout, cold)
    return share_finding(
        cold,
        f"{holdout.name} {holdout.user_noun}s",
        "[is|are] absent from train",
        meant or f"A model that learns a vector for each {holdout.user_noun} cannot score them.",
        details=holdout.over_time(cold, among=lambda targets: targets.first),
        limits={} if meant else None,
        cause=_empty_train_cause(holdout),
    )


def _of_real_users(holdout: Holdout, sessions: Share, *, in_train: bool) -> Finding:
    """The finding on real users who are in train, or are not. `sessions` is the same by session."""

    def first(targets: Targets) -> Mask:
        return targets.first_of_real_user

    users = holdout.share_of_targets(lambda t: np.equal(t.real_user_in_train, in_train), first)
    where = "also in train" if in_train else "absent from train"
    found = share_finding(
        users,
        f"real {holdout.name} users",
        f"[is|are] {where}",
        details={
            "sessions": sessions.count,
            "target_sessions": sessions.total,
            **({} if in_train else holdout.over_time(users, first)),
        },
        limits={},
        cause=None if in_train else _empty_train_cause(holdout),
    )
    return found.followed_by(
        f"The model sees sessions as users, with {sessions.count:,} of {sessions.total:,} {where}."
    )


def _why_users_are_new(holdout: Holdout, cold: Share) -> str | None:
    """A sentence that says why new target users are meant here, or None if they are not."""
    if holdout.name in holdout.intent.disjoint:
        return "The strategy means them to be new."
    if holdout.is_impressions:
        return "A click model is meant to score new users too."
    if cold.count and _users_are_sessions(holdout.prepared):
        return "The users are single visits, so new ones are the rule."
    if holdout.intent.strategy == "supplied" and cold.count == cold.total >= FEW:
        return (
            "The split seems to hold out whole users. If not, its files number users differently."
        )
    return "The split seems to hold out whole users." if _seems_a_user_holdout(holdout) else None


def _users_are_sessions(log: Profile) -> bool:
    """Whether each user is one visit.

    That is so after `sessionize`, or if 99% of them last under a day and under a tenth of the log.
    """
    if any(entry.step == "sessionize" for entry in log.provenance.ledger):
        return True
    if not (log.clock.dated and log.log.span and log.users >= FEW):
        return False
    [lifetime] = log.lifetimes.quantiles([0.99])
    return lifetime < min(log.clock.ticks(DAY), log.log.span.length / 10)


@check(
    remedies=[
        "State which of the two the result is about.",
        Remedy(
            "To test on new users under a time cut",
            split(disjoint_users=True),
            [_most_of_train_would_stay, _users_are_real],
        ),
        Remedy(
            "To hold out users at random",
            split(strategy="user_holdout"),
            [lambda situation: not has_times(situation)],
        ),
    ]
)
def shared_users(holdout: Holdout) -> Finding:
    """Target users who are also in train.

    Where the strategy holds out whole users, any is an error. It is a warning where a supplied
    split seems to: four in five of its users are new, have histories about as long as train's, and
    did not merely come after it. After `sessionize` it counts the real users who have any session
    in train; then only a held-out session in train is an error.

    ## Why it matters
    It tells weak generalisation, to known users, from strong generalisation, to new ones.
    Scores under the two cannot be compared.
    """
    need_users(holdout)
    disjoint = holdout.name in holdout.intent.disjoint
    shared = holdout.share_of_users(lambda targets: targets.user_in_train)
    if holdout.dataset.schema.sessionized and not (disjoint and shared.count):
        return _of_real_users(holdout, shared, in_train=True)
    found = share_finding(
        shared,
        f"{holdout.name} {holdout.user_noun}s",
        "[is|are] also in train",
        "They were meant to be new to the model." if disjoint else "",
        limits={"error": 0} if disjoint else None,
    )
    if not shared.count or not _seems_a_user_holdout(holdout):
        return found
    no_times = holdout.prepared.time_fault
    return found.followed_by(
        "The others are held out whole, so these were probably meant to be new too."
        + (" A cut in time, which cannot be seen, could do the same." if no_times else ""),
        headline=f"the {holdout.name} holds out {holdout.user_noun}s, "
        f"but shares {shared.count:,} with train",
        limits={"warning": 0},
        remedies=[Remedy("Move all events of these users to one side, and split by user id.")],
    )


@check(
    warning=Above(0.05),
    remedies=[
        "State whether they are scored.",
        Remedy(
            "If a user's held-out events are one sequence, let its start be the input. The "
            "target `last` scores only its end, and this scores every step",
            split(target="successive"),
            [_targets_are_sequences],
        ),
    ],
)
def no_history(holdout: Holdout) -> Finding:
    """Target users with no input.

    ## Why it matters
    Any model can only guess for them, so they pull all scores towards that of popularity.
    Libraries differ on whether they count such users or drop them.
    """
    need_sequences(holdout)
    found = share_finding(
        holdout.share_of_users(lambda targets: ~targets.has_input),
        f"{holdout.name} {holdout.user_noun}s",
        "[has|have] no input",
        "A model can only guess for them.",
    )
    cold = Share(holdout.count(lambda t: t.first & ~t.user_in_train), holdout.target.users)
    cause = None if _why_users_are_new(holdout, cold) or not cold.count else "cold-users"
    return replace(found, cause=_empty_train_cause(holdout) or cause)


@check(
    warning=Above(0.05),
    error=Above(NEARLY_ALL),
    remedies=[
        Remedy(
            "If nearly all are cold, check that the files name their items alike and have their "
            "columns in one order. If the test is meant to be of new items, say so",
            {"checks": {"cold-items": {"error": "off"}}},
            [lambda situation: situation.value > NEARLY_ALL],
        ),
        "Count them as misses, and state their share.",
        Remedy(
            "Train through the validation period before the test",
            split(refit=True),
            [_a_refit_helps],
        ),
        Remedy(
            "A shorter test has fewer", split(test_window="7d"), [has_dates, _a_shorter_test_helps]
        ),
        Remedy(
            "To remove them, and say so",
            split(cold_items="drop"),
            [spares_most_targets(_on_cold_item)],
        ),
    ],
)
def cold_items(holdout: Holdout) -> Finding:
    """Targets on items that are absent from train.

    With under 100 targets it is at most a warning. In impressions and under `item_holdout` they
    are meant, and only reported.

    ## Why it matters
    A model that knows items by id can never hit them. They cap its score, and papers that drop
    them report higher figures than papers that keep them.
    """
    need_items(holdout)
    cold = holdout.share_of_targets(_on_cold_item(holdout))
    items = int(np.count_nonzero(holdout.train.log.item_counts.take(holdout.target.items) == 0))
    found = share_finding(
        cold,
        f"{holdout.name} targets",
        "[is on an item|are on items] absent from train",
        "A model that knows items by id misses [it|every one].",
        values={"test_window": _shorter_test(holdout)},
        limits={"warning": 0.05} if cold.total < FEW else None,
        cause=_empty_train_cause(holdout),
        details={
            "items": items,
            "target_items": len(holdout.target.items),
            **holdout.over_time(cold),
        },
    )
    if holdout.is_impressions:
        return replace(found, limits={}, remedies=[Remedy("Report known and new items apart.")])
    if not holdout.intent.holds_out_items:
        return found
    content = Remedy("Compare only models that know items by their content.")
    return found.followed_by("The strategy means them to be new.", limits={}, remedies=[content])


@check(error=Above(0), remedies="Remove every event on a held-out item from train.")
def shared_items(holdout: Holdout) -> Finding:
    """Targets on items that are also in train, where the strategy holds out whole items.

    ## Why it matters
    A model can then learn the item from its id, and the score says nothing about new items.
    """
    only_if(holdout.intent.holds_out_items, "The split holds out no whole items.")
    is_cold = _on_cold_item(holdout)
    return share_finding(
        holdout.share_of_targets(lambda targets: ~is_cold(targets)),
        f"{holdout.name} targets",
        "[is on an item|are on items] that train has",
        "Those items were meant to be new to the model.",
    )


@check(
    warning=Above(0.05),
    remedies=[
        "State how many were removed.",
        Remedy(
            "To keep cold cases and count them as misses",
            split(cold_items="keep", cold_users="keep"),
        ),
    ],
)
def cold_filter_effect(holdout: Holdout) -> Finding:
    """Of the users with a target, those who lose it or get another through the cold filters.

    ## Why it matters
    The filters take out the hardest cases, so the score is higher than a deployed model's.
    `drop_before_targets` also swaps targets for earlier events without notice.
    """
    need(holdout.intent.strategy != "supplied", "What a supplied split filtered out is unknown.")
    need_users(holdout)
    selection = holdout.selection
    return share_finding(
        Share(selection.users_changed_by_filters, selection.users_before_filters),
        f"{holdout.name} {holdout.user_noun}s",
        "had a target removed or replaced by the cold filters",
        "What remains is easier than what a deployed model meets.",
        cause=_empty_train_cause(holdout),
    )


def _empty_train_cause(holdout: Holdout) -> str | None:
    """`empty-subset` if train is empty, which makes every user and item cold."""
    return None if holdout.train.events else "empty-subset"
