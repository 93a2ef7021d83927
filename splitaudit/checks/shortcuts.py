"""Ways to hit a target without learning anything about the user."""

import numpy as np

from splitaudit.checks import causes
from splitaudit.checks.findings import Finding, share_finding
from splitaudit.checks.needs import need, need_order, need_times
from splitaudit.checks.registry import Above, check
from splitaudit.log.arrays import Array, KeySet
from splitaudit.log.events import Events
from splitaudit.log.summaries import Scatter
from splitaudit.measuring.holdout import Holdout
from splitaudit.measuring.targets import Targets


def _handovers(holdout: Holdout) -> str:
    which = (
        ""
        if holdout.intent.successive or holdout.target.events == holdout.target.users
        else "first "
    )
    return f"{which}{holdout.name} targets"


@check(warning=Above(0.1))
def tied_targets(holdout: Holdout) -> Finding:
    """Targets with the same time as the last event of their input.

    Where `data.order_by` orders ties, they are only reported.

    ## Why it matters
    A tie-break chose the target, not the user. Another order of the same rows gives other
    targets and another score.

    ## How to fix
    If a finer column has the true order, name it: `data: {order_by: [position]}`. To keep any
    pattern from deciding, order ties at random: `preprocess: [{step: shuffle_ties}]`. Report the
    metric without these targets too.
    """
    need_times(holdout.clock)
    log = holdout.prepared
    tied = holdout.share_of_handovers(lambda targets: targets.time == targets.last_time)
    same = "date" if causes.has_dates_only(log) else "time"
    return share_finding(
        tied,
        _handovers(holdout),
        f"[has|have] the same {same} as the event before [it|them]"
        + (", and item id decides the order" if tied.count and causes.ties_follow_ids(log) else ""),
        "`data.order_by` chose [it|them]."
        if log.ties_ordered
        else "A tie-break chose [it|them], not the user.",
        limits={} if log.ties_ordered else None,
        cause=causes.of_handovers(holdout, tied) or causes.of_ties(log),
    )


@check(warning=Above(0.05))
def repeat_targets(holdout: Holdout) -> Finding:
    """Targets on the same item as the last event of their input.

    ## Why it matters
    A model that only returns the latest item gets all of these right, so the metric rewards
    repeating over recommending.

    ## How to fix
    Collapse them: `preprocess: [{step: drop_consecutive_repeats}]`. If repeats are part of the
    task, report repeated and new targets apart.
    """
    need_order(holdout.clock)
    repeats = holdout.share_of_handovers(lambda targets: targets.item == targets.last_item)
    return share_finding(
        repeats,
        _handovers(holdout),
        "[repeats|repeat] the item before [it|them]",
        "That is the hit rate of merely returning the latest item.",
        cause=causes.of_handovers(holdout, repeats) or "consecutive-repeats",
    )


@check()
def seen_targets(holdout: Holdout) -> Finding:
    """Targets on an item that their own input already has.

    ## Why it matters
    If the evaluation filters seen items, these targets can never be hit. If it does not, the
    user's own history is a strong baseline.

    ## How to fix
    State whether seen items are filtered. If they are, use `split: {seen_items: drop}`.
    """
    return share_finding(
        holdout.share_of_targets(lambda targets: targets.seen),
        f"{holdout.name} targets",
        "[is|are] on an item in the same user's input",
        "An evaluation that filters seen items can never hit [it|them].",
    )


@check(warning=Above(0.05))
def next_id_targets(holdout: Holdout) -> Finding:
    """Targets whose item id is that of the last input event plus one.

    Up to twice what chance gives in a small catalogue is only reported.

    ## Why it matters
    Ids were given in order of first appearance, or ties were sorted by id. Either way the ids
    carry the answer, and "the next id" beats real models.

    ## How to fix
    Keep the ids from any model that could read their order. To keep any pattern from deciding,
    order ties at random: `preprocess: [{step: shuffle_ties}]`. Export the items under numbers that
    say nothing about time: `split: {encode_ids: true}`.
    """
    need_order(holdout.clock)
    need(holdout.dataset.catalogue.numeric, "The item ids are not whole numbers.")
    precedes_next = holdout.dataset.catalogue.precedes_next

    def is_next(targets: Targets) -> Array:
        return np.asarray(
            (targets.item == targets.last_item + 1) & precedes_next.take(targets.last_item)
        )

    share = holdout.share_of_handovers(is_next)
    tied = holdout.count(lambda t: t.handover & is_next(t) & (t.time == t.last_time))
    return share_finding(
        share,
        _handovers(holdout),
        "[has|have] the id of the item before [it|them] plus one",
        "Recommending the next id scores this hit rate.",
        limits={} if 0 < share.count * len(holdout.prepared.items) <= 2 * share.total else None,
        cause="timestamp-collisions" if 2 * tied > share.count else None,
    )


@check()
def memorised_targets(holdout: Holdout) -> Finding:
    """Targets that follow the same item somewhere in train as they do in their own input.

    ## Why it matters
    A table of what followed what can reach these, so they say little about whether a model
    generalises.

    ## How to fix
    Compare with a Markov baseline, which `splitaudit impact` runs.
    """
    need_order(holdout.clock)
    asked = KeySet(holdout.tally(lambda t: _step(t.last_item, t.item)[t.handover]).values)

    def answered(events: Events) -> Scatter:
        steps = _step(events.item[:-1], events.item[1:])
        steps[events.starts[1:] - 1] = -1  # From one user to the next is no step.
        return Scatter(np.add, len(asked.keys), asked.found_in(steps))

    known = KeySet(asked.keys[holdout.train.log.summarise(answered).dense > 0])
    return share_finding(
        holdout.share_of_handovers(lambda t: known.holds(_step(t.last_item, t.item))),
        _handovers(holdout),
        "[follows|follow] the same item somewhere in train",
    )


def _step(item: Array, next_item: Array) -> Array:
    return np.asarray(item << 32 | next_item)
