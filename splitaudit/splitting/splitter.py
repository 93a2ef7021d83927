"""The base of all strategies.

A strategy only says which events are train and which are held out. Choosing the targets,
filtering them and accounting for unused events is done here, once for all.
"""

from __future__ import annotations

from abc import abstractmethod
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import field
from functools import reduce
from operator import or_
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from splitaudit.data.arrays import Mask
from splitaudit.data.events import Events, same_event
from splitaudit.data.log import Log
from splitaudit.data.schema import Role, is_among
from splitaudit.data.shards import Shard
from splitaudit.data.split import INPUT, TARGET, HoldoutName, Intent, Selection, Split
from splitaudit.data.summaries import Scatter
from splitaudit.data.target_rules import RULES, HoldoutEvents, TargetRule
from splitaudit.errors import ConfigError
from splitaudit.options import Duration, Options, Values
from splitaudit.phrases import any_of, listing
from splitaudit.progress import announce
from splitaudit.results import NEGATIVE, LedgerEntry, Size, Subset
from splitaudit.structs import struct

IN_NO_SUBSET = "in none of the subsets"


class Candidates(NamedTuple):
    """What a strategy holds out: the `future` events among which the `rule` chooses targets.

    With `needs_input`, a user without `history` has no targets. With `verbatim`, the history is
    the input and the future the targets as they are, even for users who have only one of them.
    """

    history: Events
    future: Events
    rule: TargetRule = RULES["all"]
    needs_input: bool = False
    verbatim: bool = False

    def without_negatives(self) -> Candidates:
        """Rows with label 0 are no history and no next item. A click model is scored on them."""
        future = self.future.positives if self.rule.needs_input else self.future
        return self._replace(history=self.history.positives, future=future)

    def tidy(self, held: HoldoutEvents) -> HoldoutEvents:
        """Drops the inputs that serve no target, and the targets that lack a needed input."""
        return held if self.verbatim else self.rule.tidy(held, self.needs_input)


@struct
class Division:
    """One shard's events, divided into train and what each holdout has.

    `excluded` has the events that the strategy may leave unused, by reason. With `copies`, the
    subsets hold rows of their own, which are matched with the log's by user, item and time.
    Where train reaches through the validation, that has its own `validation_train`.
    """

    train: Events
    holdouts: Mapping[HoldoutName, Candidates]
    excluded: Mapping[str, Events] = field(default_factory=dict)
    copies: bool = False
    validation_train: Events | None = None

    def train_of(self, holdout: HoldoutName) -> Events:
        own = self.validation_train if holdout == "validation" else None
        return self.train if own is None else own


class Plan(NamedTuple):
    """How to make one fold. `divide` needs only its shard: facts about the whole log are in it."""

    divide: Callable[[Events], Division]
    intent: Intent


class Splitter(Options):
    """The `split` section of a config. Each strategy is a subclass, and takes these keys too.

    Args:
        cold_items: `drop` removes items absent from train from inputs and targets, after the
            targets are chosen. `drop_before_targets` does so first.
        cold_users: `drop` removes the target users who are absent from train.
        seen_items: `drop` removes the targets whose item is in their input.
        target_events: The event types that can be targets; by default all.
        retrain_every: How often the live model is retrained. It changes no subset.
        encode_ids: Whether `splitaudit split` replaces the ids by numbers.
    """

    strategy: str
    cold_items: Literal["keep", "drop", "drop_before_targets"] = "keep"
    cold_users: Literal["keep", "drop"] = "keep"
    seen_items: Literal["keep", "drop"] = "keep"
    target_events: Values | None = None
    retrain_every: Duration | None = None
    encode_ids: bool = False

    needed_ids: ClassVar[tuple[str, ...]] = ()
    """Those of `user` and `item` that a table must have for it."""
    has_folds: ClassVar[bool] = False
    """Whether the folds are numbered even if there is only one."""

    @property
    def predicts_next_item(self) -> bool:
        """Whether it makes sequences of what users chose, in which negatives have no place."""
        return False

    @abstractmethod
    def plans(self, log: Log, seed: int) -> Sequence[Plan]:
        """A plan for each fold."""

    def splits(self, log: Log, seed: int = 0) -> Iterator[Split]:
        """Makes the folds one after another, so that only one is held at a time."""
        if self.target_events and "event" not in log.dataset.schema.roles:
            raise ConfigError(
                "split.target_events needs the column of event types. Name it with data.event."
            )
        plans = self.plans(log, seed)
        numbered = self.has_folds or len(plans) > 1
        for fold, plan in enumerate(plans, 1):
            announce(f"Splitting: fold {fold} of {len(plans)}" if numbered else "Splitting")
            yield self._split_by(plan, log, seed, fold if numbered else None)

    def intent(
        self,
        log: Log,
        description: str,
        holdouts: Sequence[HoldoutName],
        also: Sequence[str] = (),
        **more: Any,
    ) -> Intent:
        """A plan's intent. `more` sets its other fields.

        The clauses in `also` and the filters follow the description, in a sentence of their own.
        All are worded for users, and reworded here for sessions.
        """
        when = "after" if self.cold_items == "drop" else "before"
        filters = {
            f"left out any items absent from train {when} choosing the targets": (
                self.cold_items != "keep"
            ),
            "left out any held-out users absent from train": self.cold_users == "drop",
            "left out any targets whose item was already in the input": self.seen_items == "drop",
        }
        if clauses := [*also, *(clause for clause, applies in filters.items() if applies)]:
            description += f". We also {listing(clauses)}"
        description = description.replace("user", log.dataset.schema.user_noun)
        if self.target_events:
            description += f". Only events of the type {any_of(self.target_events)} were targets"
            more.pop("shares", None)  # They were shares of those events, not of the log.
        return Intent(
            self.strategy,
            description,
            tuple(holdouts),
            retrain_every=self.retrain_every,
            **more,
        )

    def _split_by(self, plan: Plan, log: Log, seed: int, fold: int | None) -> Split:
        """Makes one fold's subsets and its ledger entry in one pass, or two to drop cold items."""
        divide, name, items = plan.divide, log.name, len(log.dataset.catalogue)
        warm: dict[HoldoutName, Mask] = {}

        def count_items(events: Events) -> dict[HoldoutName, Scatter]:
            division = divide(events)
            return {h: Scatter(np.add, items, division.train_of(h).item) for h in division.holdouts}

        if self.cold_items != "keep":
            warm = {h: counts.dense > 0 for h, counts in log.summarise(count_items).items()}
        choosers = {h: TargetChooser(self, seed, warm.get(h)) for h in plan.intent.holdouts}

        def subsets_of(shard: Shard) -> tuple[Shard, _Totals]:
            events = Events.named(shard, name)
            subsets, totals = _subsets(events, divide(events), choosers, items)
            stored = (chosen.stored(subset) for subset, chosen in subsets.items())
            return dict(ChainMap(*stored)), totals

        shards, totals = log.shards.derive(subsets_of)
        entry = LedgerEntry(
            step="split",
            description=plan.intent.description,
            fold=fold,
            before=log.size,
            after=Size(
                events=log.size.events - sum(totals.lost.values()),
                users=totals.users,
                items=int(np.count_nonzero(log.item_counts > totals.unused_items.dense)),
            ),
            lost={reason: count for reason, count in sorted(totals.lost.items()) if count},
        )
        # An input is often train itself, and then need not be measured again.
        train, unlike = Log(shards, log.dataset, "train"), totals.unlike_train
        subsets = {
            n: Log(shards, log.dataset, n) if unlike[n] else train for n in plan.intent.subsets
        }
        return Split(subsets, plan.intent, totals.selections, entry, fold)


def unit_of(log: Log) -> str:
    """What a description calls the least that a strategy holds out."""
    return "basket" if log.dataset.schema.has_baskets else "event"


def held_out_unit(log: Log) -> str:
    """As `unit_of`, for a strategy that holds out rows with label 0 too."""
    return "impression" if log.has_negatives and unit_of(log) == "event" else unit_of(log)


def holdout_names(validation: str) -> list[HoldoutName]:
    """The holdouts that a split has under this value of its `validation` key."""
    return ["test"] if validation == "none" else ["validation", "test"]


@struct
class TargetChooser:
    """Makes a holdout's input and targets from its candidates, by the options of a `Splitter`.

    `warm` marks the items that are in train. It is given only where cold items are dropped.
    """

    options: Splitter
    seed: int
    warm: Mask | None = None

    def eligible(self, events: Events) -> Events:
        """The events whose type allows them to be targets."""
        if (types := self.options.target_events) is None:
            return events
        return events.where(is_among(events.column("event"), types).to_numpy())

    def choose(self, candidates: Candidates) -> HoldoutEvents:
        """The input and targets that the rule makes, before any filter."""
        history, future, rule, needs_input, verbatim = candidates.without_negatives()
        eligible = self.eligible(future)
        if verbatim:
            return HoldoutEvents(history, eligible)
        if needs_input:
            eligible = eligible.of_users(history.present)
        return rule.choose(history, future, eligible, self.seed)

    def choose_and_filter(
        self, candidates: Candidates, train: Events
    ) -> tuple[HoldoutEvents, Selection, dict[str, Events]]:
        """The input and targets after the cold and seen filters, with the counts of the choice.

        It also gives, by each filter's reason, the events that there were before that filter.
        """
        chosen = unfiltered = self.choose(candidates)
        removed: dict[str, Events] = {}
        if Role.LABEL in train.shard:
            given = candidates.history | candidates.future
            usable = candidates.without_negatives()
            removed[NEGATIVE] = given - usable.history - usable.future
        if self.warm is not None:
            if self.options.cold_items == "drop":
                warm = HoldoutEvents(*map(self._without_cold_items, (chosen.input, chosen.target)))
                chosen = candidates.tidy(warm)
            else:
                history = self._without_cold_items(candidates.history)
                future = self._without_cold_items(candidates.future)
                chosen = self.choose(candidates._replace(history=history, future=future))
            removed["cold item, or no longer needed without one"] = unfiltered.both
        if self.options.cold_users == "drop":
            removed["cold user"] = chosen.both
            chosen = HoldoutEvents(
                chosen.input.of_users(train.present), chosen.target.of_users(train.present)
            )
        changed = 0 if chosen is unfiltered else len((unfiltered.target - chosen.target).users)
        selection = Selection(len(candidates.future), len(unfiltered.target.users), changed)
        if self.options.seen_items == "drop":
            removed["item already seen, or no longer needed without one"] = chosen.both
            chosen = candidates.tidy(candidates.rule.without_seen(chosen))
        return chosen, selection, removed

    def _without_cold_items(self, events: Events) -> Events:
        assert self.warm is not None
        return events.where(self.warm.take(events.item))


class _Totals(NamedTuple):
    """What a fold's ledger entry needs from a shard, and whether each subset differs from train."""

    selections: dict[HoldoutName, Selection]
    lost: dict[str, int]
    users: int
    unused_items: Scatter
    unlike_train: dict[Subset, int]


def _subsets(
    events: Events, division: Division, choosers: Mapping[HoldoutName, TargetChooser], items: int
) -> tuple[dict[Subset, Events], _Totals]:
    """One shard's subsets, and its totals, which give a reason for every unused event."""
    subsets: dict[Subset, Events] = {"train": division.train}
    if division.validation_train is not None:
        subsets["validation_train"] = division.validation_train
    selections: dict[HoldoutName, Selection] = {}
    reasons: list[tuple[str, Events]] = []
    for holdout, candidates in division.holdouts.items():
        chosen, selections[holdout], removed = choosers[holdout].choose_and_filter(
            candidates, division.train_of(holdout)
        )
        subsets |= {INPUT[holdout]: chosen.input, TARGET[holdout]: chosen.target}
        reasons += reversed(removed.items())
    reasons += division.excluded.items()

    in_use = reduce(or_, (subset.mask for subset in subsets.values()))
    unused, lost = events.within(~in_use), dict[str, int]()
    if division.copies and len(unused):
        unused = unused.where(~same_event(unused, Events(events.shard).where(in_use)))
        reasons.append((IN_NO_SUBSET, unused))
    users = int(np.count_nonzero(events.lengths > unused.lengths))
    unused_items = Scatter(np.add, items, unused.item)
    for reason, covered in reasons:
        rest = unused - covered if len(unused) else unused
        lost[reason] = lost.get(reason, 0) + len(unused) - len(rest)
        unused = rest
    lost["held out, but neither a target nor its input"] = len(unused)
    train = division.train
    unlike_train = {
        name: int(len(own) != len(train) or not np.array_equal(own.mask, train.mask))
        for name, own in subsets.items()
    }
    return subsets, _Totals(selections, lost, users, unused_items, unlike_train)
