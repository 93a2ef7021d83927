"""Users and items that the model has not met in train."""

import numpy as np

from splitaudit.checks.findings import Finding, need, share_finding
from splitaudit.checks.registry import Above, check
from splitaudit.measuring.holdout import Holdout
from splitaudit.measuring.shares import Share


@check(warning=Above(0.2))
def cold_users(holdout: Holdout) -> Finding:
    """Target users who are absent from train.

    Where the strategy holds out whole users, this is meant, and only reported.

    ## Why it matters
    A model that learns a vector for each user has none for them, while one that reads the
    input does well. The metric then compares kinds of model more than their quality.

    ## How to fix
    Report the two groups apart, or score only known users: `split: {cold_users: drop}`.
    """
    cold = holdout.share_of_users(lambda targets: ~targets.user_in_train)
    return share_finding(
        cold,
        f"{holdout.name} users",
        "are absent from train",
        "A model that learns a vector for each user cannot score them.",
        details=holdout.over_time(cold, among=lambda targets: targets.first),
        limits={} if holdout.name in holdout.intent.disjoint else None,
    )


@check()
def shared_users(holdout: Holdout) -> Finding:
    """Target users who are also in train.

    Where the strategy holds out whole users, any is an error.

    ## Why it matters
    It tells weak generalisation, to known users, from strong generalisation, to new ones.
    Scores under the two cannot be compared.

    ## How to fix
    To test on new users, use `split: {strategy: user_holdout}`, or `disjoint_users: true` with
    a time cut.
    """
    disjoint = holdout.name in holdout.intent.disjoint
    return share_finding(
        holdout.share_of_users(lambda targets: targets.user_in_train),
        f"{holdout.name} users",
        "are also in train",
        "They were meant to be new to the model." if disjoint else "",
        limits={"error": 0} if disjoint else None,
    )


@check(warning=Above(0.05))
def no_history(holdout: Holdout) -> Finding:
    """Target users with no input.

    ## Why it matters
    Any model can only guess for them, so they pull all scores towards that of popularity.
    Libraries differ on whether they count such users or drop them.

    ## How to fix
    Give each user one target with their earlier events as input, `split: {target: last}`, or
    drop them: `split: {cold_users: drop}`.
    """
    return share_finding(
        holdout.share_of_users(lambda targets: ~targets.has_input),
        f"{holdout.name} users",
        "have no input",
        "A model can only guess for them.",
        cause="cold-users",
    )


@check(warning=Above(0.05))
def cold_items(holdout: Holdout) -> Finding:
    """Targets on items that are absent from train.

    ## Why it matters
    A model that knows items by id can never hit them. They cap its score, and papers that drop
    them report higher figures than papers that keep them.

    ## How to fix
    Keep them and state their share, shorten the test (`split: {test_window: 7d}`), or remove
    them and say so: `split: {cold_items: drop}`.
    """
    is_cold = holdout.train.log.item_counts == 0
    cold = holdout.share_of_targets(lambda targets: is_cold.take(targets.item))
    items = int(np.count_nonzero(is_cold.take(holdout.target.items)))
    return share_finding(
        cold,
        f"{holdout.name} targets",
        "are on items absent from train",
        "A model that knows items by id misses every one.",
        details={
            "items": items,
            "target_items": len(holdout.target.items),
            **holdout.over_time(cold),
        },
    )


@check(warning=Above(0.05))
def cold_filter_effect(holdout: Holdout) -> Finding:
    """Users whose target the cold filters removed or replaced, of those who had one before.

    ## Why it matters
    The filters take out the hardest cases, so the score is higher than a deployed model's.
    `drop_before_targets` also swaps targets for earlier events without notice.

    ## How to fix
    Keep cold cases and count them as misses, `split: {cold_items: keep, cold_users: keep}`, or
    state how many were removed.
    """
    need(holdout.intent.strategy != "supplied", "What a supplied split filtered out is unknown.")
    selection = holdout.selection
    return share_finding(
        Share(selection.users_changed_by_filters, selection.users_before_filters),
        f"{holdout.name} users",
        "had a target removed or replaced by the cold filters",
        "What remains is easier than what a deployed model meets.",
        cause="cold-items",
    )
