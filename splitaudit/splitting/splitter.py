"""What every strategy is: it decides membership, and the rest is done here."""

from abc import abstractmethod
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from splitaudit.data.events import Events, same_event
from splitaudit.data.log import Log
from splitaudit.data.shards import Shard
from splitaudit.data.split import INPUT, TARGET, HoldoutName, Intent, Selection, Split
from splitaudit.data.summaries import Scatter
from splitaudit.errors import ConfigError
from splitaudit.options import Duration, Options, Values
from splitaudit.progress import announce
from splitaudit.results import LedgerEntry, Size, Subset
from splitaudit.splitting.targets import Candidates, Chooser


@dataclass(frozen=True)
class Division:
    """One shard's events, divided.

    `excluded` names those that the strategy may leave unused. With `copies`, the subsets hold
    rows of their own, which are matched with the log's by user, item and time.
    """

    train: Events
    holdouts: Mapping[HoldoutName, Candidates]
    excluded: Mapping[str, Events] = field(default_factory=dict)
    copies: bool = False


class Plan(NamedTuple):
    """One fold: a pure function of a shard, once the facts about the whole log are in it."""

    divide: Callable[[Events], Division]
    intent: Intent


class _Totals(NamedTuple):
    selections: dict[HoldoutName, Selection]
    lost: dict[str, int]
    users: int
    unused_items: Scatter
    unlike_train: dict[Subset, int]


def holdouts_under(validation: str) -> list[HoldoutName]:
    return ["test"] if validation == "none" else ["validation", "test"]


class Splitter(Options):
    strategy: str
    cold_items: Literal["keep", "drop", "drop_before_targets"] = "keep"
    cold_users: Literal["keep", "drop"] = "keep"
    seen_items: Literal["keep", "drop"] = "keep"
    target_events: Values | None = None
    retrain_every: Duration | None = None
    encode_ids: bool = False

    @abstractmethod
    def plans(self, log: Log, seed: int) -> Sequence[Plan]:
        """A plan for each fold."""

    @property
    def has_folds(self) -> bool:
        return False

    def splits(self, log: Log, seed: int = 0) -> Iterator[Split]:
        """One fold after another, so that only one is held at a time."""
        if self.target_events and "event" not in log.dataset.columns:
            raise ConfigError(
                "split.target_events needs the column of event types. Name it with data.event."
            )
        plans = self.plans(log, seed)
        for fold, plan in enumerate(plans, 1):
            numbered = self.has_folds or len(plans) > 1
            announce(f"Splitting: fold {fold} of {len(plans)}" if numbered else "Splitting")
            yield self._carry_out(plan, log, seed, fold if numbered else None)

    def chooser(self, seed: int) -> Chooser:
        return Chooser(seed, self.target_events, self.cold_items, self.cold_users, self.seen_items)

    def intent(self, description: str, holdouts: Sequence[HoldoutName], **more: Any) -> Intent:
        filters = {
            "dropped items absent from train after choosing targets": self.cold_items == "drop",
            "dropped items absent from train before choosing targets": self.cold_items
            == "drop_before_targets",
            "dropped users absent from train": self.cold_users == "drop",
            "dropped targets that the user had already seen": self.seen_items == "drop",
        }
        clauses = [description, *(clause for clause, applies in filters.items() if applies)]
        if self.target_events:
            clauses.append(f"let only {', '.join(map(str, self.target_events))} events be targets")
            more.pop("shares", None)  # They were shares of those events, not of the log.
        return Intent(
            self.strategy,
            "; ".join(clauses),
            tuple(holdouts),
            retrain_every=self.retrain_every,
            **more,
        )

    def _carry_out(self, plan: Plan, log: Log, seed: int, fold: int | None) -> Split:
        divide, name, items = plan.divide, log.name, len(log.dataset.catalogue)
        chooser = self.chooser(seed)
        if self.cold_items != "keep":
            in_train = log.summarise(lambda e: Scatter(np.add, items, divide(e).train.item))
            chooser = replace(chooser, warm=in_train.dense > 0)

        def subsets_of(shard: Shard) -> tuple[Shard, _Totals]:
            events = Events.named(shard, name)
            subsets, totals = _subsets(events, divide(events), chooser, items)
            stored = (chosen.stored(subset) for subset, chosen in subsets.items())
            return dict(ChainMap(*stored)), totals

        shards, totals = log.shards.derive(subsets_of)
        names: list[Subset] = ["train"]
        names += [kind[holdout] for holdout in plan.intent.holdouts for kind in (INPUT, TARGET)]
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
        subsets = {n: Log(shards, log.dataset, n) if unlike[n] else train for n in names}
        return Split(subsets, plan.intent, totals.selections, entry, fold)


def _subsets(
    events: Events, division: Division, chooser: Chooser, items: int
) -> tuple[dict[Subset, Events], _Totals]:
    subsets: dict[Subset, Events] = {"train": division.train}
    selections: dict[HoldoutName, Selection] = {}
    reasons: list[tuple[str, Events]] = []
    for holdout, candidates in division.holdouts.items():
        chosen, selections[holdout], removed = chooser.finish(candidates, division.train)
        subsets |= {INPUT[holdout]: chosen.input, TARGET[holdout]: chosen.target}
        reasons += reversed(removed.items())
    reasons += division.excluded.items()

    in_use = np.logical_or.reduce([subset.mask for subset in subsets.values()])
    unused, lost = events.within(~in_use), dict[str, int]()
    if division.copies and len(unused):
        unused = unused.where(~same_event(unused, Events(events.shard).where(in_use)))
        reasons.append(("in none of the subsets", unused))
    users = int(np.count_nonzero(events.lengths > unused.lengths))
    unused_items = Scatter(np.add, items, unused.item)
    for reason, covered in reasons:
        rest = unused - covered if len(unused) else unused
        lost[reason] = lost.get(reason, 0) + len(unused) - len(rest)
        unused = rest
    lost["held out, but neither a target nor its input"] = len(unused)
    train = division.train.mask
    unlike_train = {name: int(not np.array_equal(own.mask, train)) for name, own in subsets.items()}
    return subsets, _Totals(selections, lost, users, unused_items, unlike_train)
