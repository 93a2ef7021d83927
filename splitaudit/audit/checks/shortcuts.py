"""Ways to hit a target without learning anything about the user."""

from collections.abc import Callable

import numpy as np

from splitaudit.audit.copies import cause_if_copies
from splitaudit.audit.findings import (
    Finding,
    beyond_chance,
    need_item_order,
    need_sequences,
    need_time_column,
    only_if,
    share_finding,
    ties_follow_ids,
)
from splitaudit.audit.measuring.holdout import Holdout, Targets
from splitaudit.audit.registry import Above, check
from splitaudit.audit.remedies import (
    NAME_THE_BASKET,
    NAME_THE_ORDER,
    SHUFFLE_TIES,
    Remedy,
    flags_a_minority,
    spares_most_targets,
    split,
    step,
)
from splitaudit.data.arrays import Array, KeySet
from splitaudit.data.events import Events
from splitaudit.data.summaries import Scatter
from splitaudit.splitting.splitter import unit_of

_SHORTCUT = Above(0.05)


def _first_targets_noun(holdout: Holdout) -> str:
    """What a message calls the targets that directly follow their input, such as "test targets"."""
    if holdout.dataset.schema.has_baskets:
        return f"{holdout.name} baskets"
    rule, targets = holdout.intent.rule, holdout.target
    several = rule.one_input_per_user and targets.events > targets.users
    which = "first " if several else ""
    return f"{which}{holdout.name} targets"


@check(
    warning=Above(0.1),
    remedies=[
        NAME_THE_BASKET,
        NAME_THE_ORDER,
        SHUFFLE_TIES,
        "Report the metric without these targets too.",
    ],
)
def tied_targets(holdout: Holdout) -> Finding:
    """Targets with the same time as the last event of their input.

    Where `data.order_by` orders ties, they are only reported. With `data.basket` it counts baskets.

    ## Why it matters
    A tie-break chose the target, not the user. Another order of the same rows gives other
    targets and another score.
    """
    need_sequences(holdout)
    need_time_column(holdout.clock)
    log = holdout.prepared
    has_baskets = holdout.dataset.schema.has_baskets
    # The rest of a divided basket is no tie, and is left to `divided-baskets`.
    tied = holdout.share_of_handovers(
        lambda t: (t.time == t.last_time) & (~t.basket_given if has_baskets else True)
    )
    same = "date" if log.dates_only else "time"
    return share_finding(
        tied,
        _first_targets_noun(holdout),
        f"[has|have] the same {same} as the {unit_of(log.log)} before [it|them]"
        + (", and item id decides the order" if tied.count and ties_follow_ids(log) else ""),
        "`data.order_by` chose [it|them]."
        if log.provenance.ties_ordered
        else "A tie-break chose [it|them], not the user.",
        limits={} if log.provenance.ties_ordered else None,
        cause=cause_if_copies(holdout, tied)
        or ("duplicate-events" if log.ties_are_duplicates else "timestamp-collisions"),
    )


@check(
    warning=_SHORTCUT,
    remedies=[
        "If repeats are part of the task, report repeated and new targets apart.",
        Remedy(
            "If they are not, collapse them", step("drop_consecutive_repeats"), [flags_a_minority]
        ),
    ],
)
def repeat_targets(holdout: Holdout) -> Finding:
    """Targets with the item, event type and label of the last event of their input.

    What chance could give, were the targets shuffled among the users, is only reported.

    ## Why it matters
    A model that only returns the latest item gets all of these right, so the metric rewards
    repeating over recommending.
    """
    need_item_order(holdout)
    repeats = holdout.share_of_handovers(lambda t: (t.item == t.last_item) & t.like_last)
    found = share_finding(
        repeats,
        _first_targets_noun(holdout),
        "[repeats|repeat] the item before [it|them]",
        "That is the hit rate of merely returning the latest item.",
        cause=cause_if_copies(holdout, repeats) or "consecutive-repeats",
    )
    return _unless_by_chance(found, holdout, lambda targets: targets.last_item)


@check(
    warning=_SHORTCUT,
    remedies="Keep these events: they are no leak. Report them apart from the other targets, "
    "beside a baseline that returns the latest item.",
)
def funnel_targets(holdout: Holdout) -> Finding:
    """Targets on the item of their last input event, but of another event type or label.

    A purchase that follows a cart of the same item is one. What chance could give is only reported.

    ## Why it matters
    The user had chosen the item already, so a hit shows that the model can follow a funnel, and
    not that it can recommend.
    """
    need_item_order(holdout)
    only_if(
        {"event", "label"} & holdout.dataset.schema.roles.keys(),
        "The data has no event types or labels.",
    )
    found = share_finding(
        holdout.share_of_handovers(lambda t: (t.item == t.last_item) & ~t.like_last),
        _first_targets_noun(holdout),
        "[follows|follow] another kind of event on the same item",
        "Returning the latest item gets [it|them] right.",
    )
    return _unless_by_chance(found, holdout, lambda targets: targets.last_item)


def _unless_by_chance(
    found: Finding, holdout: Holdout, guess: Callable[[Targets], Array]
) -> Finding:
    """Lifts the limits if the guessed items would hit nearly as many of other users' targets."""
    if found.value <= _SHORTCUT.value:
        return found
    counts = holdout.target.log.item_counts
    hits = holdout.summarise(lambda t: int(counts.take(guess(t)[t.handover], mode="clip").sum()))
    if beyond_chance(found.count or 0, 1.5 * hits / holdout.target.events):
        return found
    return found.followed_by("Chance could give as many, so this is only reported.", limits={})


@check(
    remedies=[
        "State whether seen items are filtered.",
        Remedy(
            "If they are, leave these targets out",
            split(seen_items="drop"),
            [spares_most_targets(lambda _: lambda targets: targets.seen)],
        ),
    ]
)
def seen_targets(holdout: Holdout) -> Finding:
    """Targets on an item that their own input already has.

    ## Why it matters
    If the evaluation filters seen items, these targets can never be hit. If it does not, the
    user's own history is a strong baseline.
    """
    need_sequences(holdout)
    return share_finding(
        holdout.share_of_targets(lambda targets: targets.seen),
        f"{holdout.name} targets",
        f"[is|are] on an item in the same {holdout.user_noun}'s input",
        "An evaluation that filters seen items can never hit [it|them].",
    )


@check(
    warning=_SHORTCUT,
    remedies=[
        "Keep the ids from any model that could read their order.",
        SHUFFLE_TIES,
        Remedy(
            "Export the items under numbers that say nothing about time", split(encode_ids=True)
        ),
    ],
)
def next_id_targets(holdout: Holdout) -> Finding:
    """Targets whose item id is that of the last input event plus one.

    What chance could give is only reported.

    ## Why it matters
    Ids were given in order of first appearance, or ties were sorted by id. Either way the ids
    carry the answer, and "the next id" beats real models.
    """
    need_item_order(holdout)
    only_if(holdout.dataset.catalogue.numeric, "The item ids are not whole numbers.")
    precedes_next = holdout.dataset.catalogue.precedes_next

    def is_next(targets: Targets) -> Array:
        return np.asarray(
            (targets.item == targets.last_item + 1) & precedes_next.take(targets.last_item)
        )

    share = holdout.share_of_handovers(is_next)
    tied = holdout.count(lambda t: t.handover & is_next(t) & (t.time == t.last_time))
    found = share_finding(
        share,
        _first_targets_noun(holdout),
        "[has|have] the id of the item before [it|them] plus one",
        "Recommending the next id scores this hit rate.",
        cause="timestamp-collisions" if 2 * tied > share.count else None,
    )
    return _unless_by_chance(found, holdout, lambda targets: targets.last_item + 1)


@check(remedies="Compare with a Markov baseline, which `splitaudit impact` runs.")
def memorised_targets(holdout: Holdout) -> Finding:
    """Targets that follow the same item somewhere in train as they do in their own input.

    ## Why it matters
    A table of what followed what can reach these, so they say little about whether a model
    generalises.
    """
    need_item_order(holdout)
    asked = KeySet(
        holdout.value_counts(lambda t: _transition(t.last_item, t.item)[t.handover]).values
    )

    def answered(events: Events) -> Scatter:
        steps = _transition(events.narrow_item[:-1], events.narrow_item[1:])
        steps[events.starts[1:] - 1] = -1  # From one user to the next is no step.
        return Scatter(np.add, len(asked.keys), asked.found_in(steps))

    known = KeySet(asked.keys[holdout.train.chosen.log.summarise(answered).dense > 0])
    return share_finding(
        holdout.share_of_handovers(lambda t: known.holds(_transition(t.last_item, t.item))),
        _first_targets_noun(holdout),
        "[follows|follow] the same item somewhere in train",
    )


def _transition(item: Array, next_item: Array) -> Array:
    """One number for each transition from an item to the next."""
    numbers = np.left_shift(item, 32, dtype=np.int64)
    numbers |= next_item
    return np.asarray(numbers)
