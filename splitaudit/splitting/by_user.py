"""Strategies that hold out some of each user's events."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from splitaudit.data.arrays import Array, stable_order
from splitaudit.data.draws import portions, random_event_keys
from splitaudit.data.events import Events
from splitaudit.data.log import Log
from splitaudit.options import Count
from splitaudit.splitting.by_share import ByShares, train_on_the_rest
from splitaudit.splitting.splitter import (
    Candidates,
    Division,
    Plan,
    Splitter,
    TargetChooser,
    held_out_unit,
    holdout_names,
    unit_of,
)


class LeaveOneOut(Splitter):
    """Tests on each user's last events, and validates on those before them.

    A user with too few events to keep one for train has no targets. With `data.basket`, it counts
    and holds out baskets.

    Args:
        n: How many of a user's events each holdout gets.
        validation: `none` leaves the validation out.

    Example:
        >>> log = pl.DataFrame({"user": [1, 2] * 4, "item": [*"aAbBcCdD"], "time": range(8)})
        >>> split = {"strategy": "leave_one_out"}
        >>> made = splitaudit.report(log, {"split": split})
        >>> ["".join(made.table(s)["item"]) for s in ("train", "validation_target", "test_target")]
        ['abAB', 'cC', 'dD']
    """

    strategy: Literal["leave_one_out"] = "leave_one_out"
    n: Count = 1
    validation: Literal["last_train_item", "none"] = "last_train_item"

    @property
    def predicts_next_item(self) -> bool:
        return True

    def plans(self, log: Log, seed: int) -> Sequence[Plan]:
        n, chooser = min(self.n, 2**40), TargetChooser(self, seed)
        holdouts = holdout_names(self.validation)

        def divide(events: Events) -> Division:
            events = events.positives
            eligible = chooser.eligible(events) - events.first_basket  # Train needs one.
            baskets = eligible.baskets
            users = np.flatnonzero(baskets.lengths >= n * len(holdouts))
            ends = baskets.bounds.take(users + 1)
            candidates = {}
            for back, holdout in enumerate(reversed(holdouts), 1):
                at = np.add.outer(ends - back * n, np.arange(n if len(users) else 0))
                target = eligible.in_baskets_of(baskets.take(at.ravel()))
                candidates[holdout] = Candidates(events.before(target), target, needs_input=True)
            history, earliest, *_ = candidates[holdouts[0]]
            return Division(history | events.of_users(~earliest.present), candidates)

        unit = unit_of(log)
        last, before = (unit, "the one") if n == 1 else (f"{n} {unit}s", f"the {n}")
        validated = f", validated on {before} before" if len(holdouts) > 1 else ""
        description = (
            f"tested on each user's last {last}{validated} and trained on the earlier ones"
        )
        return [Plan(divide, self.intent(log, description, holdouts))]


class UserRatio(ByShares):
    """Holds out the same share of every user's events. One event always stays in train.

    It takes the keys of `ByShares` too.

    Args:
        order: `time` holds out each user's last events, and `random` any of them.

    Example:
        >>> log = pl.DataFrame({"user": [1, 2] * 4, "item": [*"aAbBcCdD"], "time": range(8)})
        >>> split = {"strategy": "user_ratio", "test_share": 0.5, "validation_share": 0}
        >>> made = splitaudit.report(log, {"split": split})
        >>> ["".join(made.table(s)["item"]) for s in ("train", "test_target")]
        ['abAB', 'cdCD']
    """

    needed_ids = ("user",)

    strategy: Literal["user_ratio"] = "user_ratio"
    order: Literal["time", "random"] = "time"

    def plans(self, log: Log, seed: int) -> Sequence[Plan]:
        chooser, shares = TargetChooser(self, seed), self.shares
        # Events that cannot be targets may follow the targets, and must not be trained on.
        in_order = self.order == "time" and self.target_events is not None

        def divide(events: Events) -> Division:
            eligible = chooser.eligible(events)
            baskets = eligible.baskets
            rank = eligible.spread_baskets(self._ranks_from_the_end(baskets, seed))
            # The test is served first, and one basket always stays in train.
            room = np.minimum(baskets.lengths, np.maximum(events.baskets.lengths - 1, 0))
            if in_order:
                room = (baskets - events.first_basket).lengths
            taken, held = np.zeros_like(room), {}
            for holdout in reversed(shares):
                reserve = (room > 1) if holdout == "test" and len(shares) > 1 else 0
                wanted = portions(shares[holdout], baskets.lengths)
                more = np.minimum(wanted, room - taken - reserve)
                inside = (rank >= eligible.spread(taken)) & (rank < eligible.spread(taken + more))
                held[holdout], taken = eligible.where(inside), taken + more
            if in_order:
                targets = eligible.where(rank < eligible.spread(taken))
                events = events.before(targets) | events.of_users(~targets.present)
            return train_on_the_rest(events, held)

        which = "the last" if self.order == "time" else "a random"
        description = self.describe(which, f"each user's {held_out_unit(log)}s")
        return [Plan(divide, self.intent(log, description, list(shares), shares=shares))]

    def _ranks_from_the_end(self, events: Events, seed: int) -> Array:
        """For each event, how many of its user's are held out before it is."""
        rank: Array = events.spread(events.lengths - 1) - events.position
        if self.order == "random":
            # Thirty bits of the key fit one sort, and equal ones keep the user's own order.
            order = stable_order(events.user, random_event_keys(events, seed, "user_ratio") >> 33)
            rank[order] = rank.copy()
        return rank
