"""What a model is trained on, and the cases that it is tested on.

Both are made of `Histories`: each user's events in order.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from splitaudit.data.arrays import (
    Array,
    Mask,
    bounds_of,
    changes,
    lazy,
    places_in_runs,
    run_bounds,
    runs,
    seen_before,
    stable_order,
)
from splitaudit.data.dataset import Dataset
from splitaudit.data.draws import Sampler, random_event_keys, random_user_keys
from splitaudit.data.events import Events
from splitaudit.data.hashing import random_keys
from splitaudit.data.log import Log
from splitaudit.data.schema import Role, Schema, as_numbers, declared_key
from splitaudit.data.shards import declaring
from splitaudit.data.split import INPUT, HoldoutName, Split
from splitaudit.data.target_rules import HoldoutEvents, TargetRule
from splitaudit.errors import ConfigError, InputError
from splitaudit.evaluation.matrices import count_matrix

VALIDATION_USERS = 10_000
MOST_SUCCESSIVE = 20
"""The targets drawn for each user, where every one needs a ranking of its own."""
RARE_REPEATS = 0.01
"""Up to this share of events, repeats are too rare to be part of the task."""
T = TypeVar("T")


@dataclass(frozen=True)
class Histories:
    """Users' events in order, as a ragged array with a row for each user.

    Row r has the events from `bounds[r]` to `bounds[r + 1]` of `item` and `time`. `user_id` is its
    user's id in the log, and `user_key` a hash of that.
    """

    user_id: pl.Series
    user_key: Array
    bounds: Array
    item: Array
    time: Array

    @staticmethod
    def of(events: Events, users: Array) -> "Histories":
        """One shard's events, with a row for each of `users`. No other user may have an event."""
        return Histories(
            events.shard["user_id"].gather(users),
            events.shard["user_key"].take(users),
            bounds_of(events.lengths.take(users)),
            events.narrow_item.astype(np.int32),
            events.time,
        )

    @staticmethod
    def joined(parts: Sequence["Histories"], by_key: bool = False) -> "Histories":
        """The rows of all parts: one part after another, or in the order of their users' keys."""
        ids = pl.concat([part.user_id.to_frame() for part in parts], how="vertical_relaxed")[:, 0]
        keys = np.concatenate([part.user_key for part in parts])
        lengths = np.concatenate([part.lengths for part in parts])
        if not by_key:
            item, time = (np.concatenate([getattr(p, n) for p in parts]) for n in ("item", "time"))
            return Histories(ids, keys, bounds_of(lengths), item, time)
        order, starts = np.argsort(keys), np.empty(len(keys), dtype=np.int64)
        bounds = bounds_of(lengths.take(order))
        starts[order] = bounds[:-1]
        item = np.empty(bounds[-1], dtype=np.int32)
        time = np.empty(bounds[-1], dtype=np.result_type(*{part.time.dtype for part in parts}))
        for part, first in zip(parts, np.cumsum([0, *map(len, parts)]), strict=False):
            at = runs(starts[first : first + len(part)], part.lengths)
            item[at], time[at] = part.item, part.time
        return Histories(ids.gather(order), keys.take(order), bounds, item, time)

    def __len__(self) -> int:
        return len(self.user_key)

    @lazy
    def lengths(self) -> Array:
        return np.diff(self.bounds)

    @property
    def row(self) -> Array:
        """Each event's row."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.lengths)

    @property
    def age(self) -> Array:
        """How many of its row's events come after each event."""
        return np.asarray(np.repeat(self.bounds[1:] - 1, self.lengths) - np.arange(len(self.item)))

    def take(self, rows: Array, lengths: Array | None = None) -> "Histories":
        """These rows, or the first `lengths` events of each."""
        lengths = self.lengths.take(rows) if lengths is None else lengths
        at = runs(self.bounds.take(rows), lengths)
        users = self.user_id.gather(rows), self.user_key.take(rows)
        return Histories(*users, bounds_of(lengths), self.item.take(at), self.time.take(at))

    def where(self, kept: Mask) -> "Histories":
        """The same rows with only these events."""
        if kept.all():
            return self
        at = np.flatnonzero(kept)
        bounds = np.searchsorted(at, self.bounds)
        return replace(self, bounds=bounds, item=self.item.take(at), time=self.time.take(at))

    def newest(self, count: int) -> "Histories":
        """The same rows with only the last `count` events of each."""
        return self.where(self.age < count)

    def shuffled(self, seed: int) -> "Histories":
        """Each row's events in a random order, which depends on nothing but that row."""
        places = np.repeat(self.user_key, self.lengths) + self.age.astype(np.uint64)
        order = stable_order(self.row, random_keys(places, seed, "order") >> 40)
        return replace(self, item=self.item.take(order), time=self.time.take(order))

    def matrix(self, items: int) -> csr_array:
        """The binary matrix of rows by items: 1 where the row has the item, however often."""
        return count_matrix(self.row, self.item, (len(self), items), binary=True)


@dataclass(frozen=True, eq=False)
class Cases:
    """The rankings to evaluate, called cases, and the targets of each.

    A case ranks items for `user`, from the first `given` events of that row of `histories`.

    A user has one case, or under `successive` one for each target. `targets` has a row for each
    distinct item of a case, in order of `case`, with `item` (the dataset's code), `time`, `repeat`
    (the item is in the input), `tied` (with the event before) and perhaps `propensity`.
    `population` counts the users that these were drawn from. With `shuffle`, a seed, every
    input is in random order.
    """

    histories: Histories
    user: Array
    given: Array
    targets: pl.DataFrame
    population: int
    shuffle: int | None = None

    def __len__(self) -> int:
        return len(self.user)

    def column(self, name: str) -> Array:
        """A column of `targets`."""
        return self.targets[name].to_numpy()

    @lazy
    def target_bounds(self) -> Array:
        """Where each case's rows begin in `targets`, and where the last ends."""
        return bounds_of(np.bincount(self.column("case"), minlength=len(self)))

    @lazy
    def target_user(self) -> Array:
        """Each target's row of `histories`."""
        return self.user.take(self.column("case"))

    @lazy
    def relevant(self) -> Array:
        """For each target, how many targets its case has."""
        return np.diff(self.target_bounds).take(self.column("case"))

    @lazy
    def per_user(self) -> Array:
        """How many cases each row of `histories` has."""
        return np.bincount(self.user, minlength=len(self.histories))

    @lazy
    def divisors(self) -> Array:
        """`per_user`, but 1 for a user without a case, whose mean is then 0."""
        return np.maximum(self.per_user, 1.0)

    @property
    def rarely_repeat(self) -> bool:
        """Whether hardly any target would be lost by leaving seen items out of the rankings."""
        return bool(self.column("repeat").sum() <= RARE_REPEATS * len(self.targets))

    def inputs(self, cases: slice) -> Histories:
        """The events that a model is given for these cases, with a row for each case."""
        inputs = self.histories.take(self.user[cases], self.given[cases])
        return inputs if self.shuffle is None else inputs.shuffled(self.shuffle)

    def where(self, kept: Mask) -> "Cases":
        """Only these targets, and the cases that still have one."""
        targets = self.targets[np.flatnonzero(kept)]
        first = changes(old := targets["case"].to_numpy())
        cases, case = old.take(np.flatnonzero(first)), np.cumsum(first) - 1
        user, given = self.user.take(cases), self.given.take(cases)
        return replace(self, user=user, given=given, targets=targets.with_columns(case=case))


def cases_of(
    split: Split,
    holdout: HoldoutName = "test",
    users: int | None = None,
    seed: int = 0,
    propensity: str | None = None,
    *,
    of_lists: bool = False,
    by_key: bool = True,
) -> Cases:
    """The cases of a holdout, for at most `users` users, drawn by id so that splits share them.

    Only positives are targets here. `split.target` has the rows with label 0 too, if any were kept.
    For lists that were ranked elsewhere, `of_lists` keeps every target, with its `context`.
    Users are in the order of their keys, which sharding cannot change, unless `by_key` is false.
    """
    if split.intent.holds_out_items and not of_lists:
        raise ConfigError(
            "Under item_holdout every target is on an item that train lacks, and only train's "
            "items are ranked here, so every model would score 0. Audit this split with report."
        )
    if not ((schema := split.train.dataset.schema).has_users and schema.has_items):
        raise ConfigError(
            "Items are ranked here for each user, so the table needs both. Name their columns with "
            "--user and --item, or audit the split with report."
        )
    log, rule = split.target(holdout).without_negatives(), split.intent.rule
    population, threshold = log.size.users, np.iinfo(np.int64).max
    if users is not None and population > users:
        drawn = Sampler(log, lambda e: random_user_keys(e, seed, "evaluation")[e.users])
        [threshold] = drawn.thresholds([users])

    def tabulate(target: Events) -> tuple[Histories, pl.DataFrame]:
        target = target.of_users(random_user_keys(target, seed, "evaluation") <= threshold)
        given = Events.named(target.shard, INPUT[holdout]).of_users(target.present)
        held = HoldoutEvents(given, target)
        table = target_table(held, rule, propensity)
        table = table.with_columns(context(target, schema) if of_lists else [])
        kept = (
            ~seen_before(target.pairs)
            if rule.one_input_per_user
            else _sampled_targets(target, seed, len(target) if of_lists else MOST_SUCCESSIVE)
        )
        return Histories.of(rule.history(held), target.users), table.filter(kept)

    with declaring(schema.segments * of_lists):
        parts, tables = zip(*log.each(tabulate), strict=True)
    table = pl.concat(tables, how="vertical_relaxed").rechunk()
    if by_key:
        bounds = run_bounds(keys := table["user_key"].to_numpy())
        order = np.argsort(keys.take(bounds[:-1]))
        table = table[runs(bounds.take(order), np.diff(bounds).take(order))]
    return _as_cases(Histories.joined(parts, by_key), table, population)


def validation_cases(split: Split, seed: int) -> Cases | None:
    """The cases for early stopping, or None if the split has no validation targets.

    Under `refit` there are none either, since train holds them.
    """
    usable = "validation" in split.intent.holdouts and not split.intent.refit
    if usable and split.target("validation").without_negatives().size.events:
        return cases_of(split, "validation", VALIDATION_USERS, seed)
    return None


def filters_seen(log: Log, split: Split, seed: int, wanted: bool | None) -> bool:
    """Whether seen items are left out of rankings: as `wanted`, or else if repeats are rare.

    They must be rare among the targets as well as in the log, since a few purchases among many
    views may all be of items that were seen.
    """
    if wanted is not None:
        return wanted
    log = log.without_negatives()
    repeats = log.summarise(lambda events: int(events.repeats_per_user.sum()))
    if repeats > RARE_REPEATS * log.size.events:
        return False
    return not repeats or cases_of(split, "test", VALIDATION_USERS, seed).rarely_repeat


def target_table(
    held: HoldoutEvents, rule: TargetRule, propensity: str | None = None
) -> pl.DataFrame:
    """A row for each target of one shard, with its user, input length and `Cases`' columns."""
    target = held.target
    columns = {
        "user_key": target.spread(target.shard["user_key"]),
        "given": rule.input_lengths(held),
        "item": target.item,
        "time": target.time,
        "repeat": rule.item_in_input(held),
        "tied": held.both.spread_baskets(held.both.baskets.tied).take(held.target_indices),
    }
    if propensity:
        columns["propensity"] = _propensities(target.verbatim(propensity), propensity)
    return pl.DataFrame(columns)


def context(target: Events, schema: Schema) -> list[pl.Series]:
    """The targets' real users, baskets and segments, where the log has them."""
    roles = [role for role in (Role.REAL_USER, Role.BASKET) if role in schema.roles]
    segments = [target.column(name).alias(declared_key(name)) for name in schema.segments]
    return [*(target.column(role).alias(role.value) for role in roles), *segments]


def _propensities(cells: pl.Series, column: str) -> Array:
    """The cells as numbers. Refuses any that is not above 0 and at most 1."""
    values = as_numbers(cells).to_numpy()
    if len(wrong := cells.filter(~((values > 0) & (values <= 1)))):
        raise InputError(
            f"A target has {'an empty cell' if wrong[0] is None else repr(wrong[0])} in the column "
            f"{column}, but a propensity is above 0 and at most 1. "
            "Mend the column, or remove impact.propensity to estimate it from popularity."
        )
    return values


def _sampled_targets(target: Events, seed: int, most: int) -> Mask:
    """Marks the distinct items of up to `most` random target baskets of each user."""
    baskets = target.baskets
    order = stable_order(baskets.user, random_event_keys(baskets, seed, "evaluation"))
    kept = np.empty(len(baskets), dtype=bool)
    kept[order] = places_in_runs(baskets.user) < most
    return ~seen_before(target.basket_code, target.item) & target.spread_baskets(kept)


def _as_cases(histories: Histories, table: pl.DataFrame, population: int) -> Cases:
    """Groups targets into cases. They run user by user, and each row of `histories` has some."""
    opens_user, given = changes(table["user_key"].to_numpy()), table["given"].to_numpy()
    first = np.flatnonzero(is_first := opens_user | changes(given))
    targets = table.drop("user_key", "given").with_columns(case=np.cumsum(is_first) - 1)
    user = np.cumsum(opens_user.take(first)) - 1
    return Cases(histories, user, given.take(first), targets, population)


def histories_of(log: Log, by_key: bool = True) -> Histories:
    """The log as a row for each user: `by_key`, in an order that sharding cannot change."""
    return Histories.joined([*log.each(lambda events: Histories.of(events, events.users))], by_key)


@dataclass(frozen=True, eq=False)
class Train:
    """The train events, with their `items` distinct items numbered from 0.

    The numbers follow a fixed random key of each item's id. Wherever scores are equal the lower
    number goes first, so neither ids nor the order of the file can decide a tie. `code_of` turns
    the dataset's codes into these numbers; those of cold items are `items` or more.
    """

    histories: Histories
    items: int
    code_of: Array
    dataset: Dataset
    validation: Cases | None = None
    _shared: dict[object, Any] = field(default_factory=dict, init=False)

    @staticmethod
    def of(
        events: Histories, dataset: Dataset, seed: int, validation: Cases | None = None
    ) -> "Train":
        """Numbers the items of `events`. They and `validation` hold the dataset's codes."""
        counts = np.bincount(events.item, minlength=len(dataset.catalogue))
        cold = counts == 0
        order = np.lexsort((random_keys(dataset.catalogue.keys, seed, "tie key"), cold))
        code_of = np.empty(len(order), dtype=np.int32)
        code_of[order] = np.arange(len(order))
        histories = replace(events, item=code_of[events.item])
        train = Train(histories, int(np.count_nonzero(~cold)), code_of, dataset, validation)
        vars(train)["counts"] = counts.take(order[: train.items])
        return train

    @lazy
    def item_ids(self) -> pl.Series:
        """The id that the log gives to each number."""
        return self.dataset.catalogue.ids.gather(self._dataset_codes)

    @lazy
    def item_keys(self) -> Array:
        """The hash of each item's id, by its number."""
        return self.dataset.catalogue.keys.take(self._dataset_codes)

    @lazy
    def _dataset_codes(self) -> Array:
        return np.argsort(self.code_of)[: self.items]

    @lazy
    def counts(self) -> Array:
        """How many events each item has."""
        return np.bincount(self.histories.item, minlength=self.items)

    @lazy
    def matrix(self) -> csr_array:
        """The binary matrix of users by items."""
        return self.histories.matrix(self.items)

    def rows_of(self, users: Histories) -> Array:
        """Each user's row in train, or -1 for one who has no event there."""
        keys = self.histories.user_key
        at = np.searchsorted(keys, users.user_key).clip(max=len(keys) - 1)
        known = (keys.take(at) == users.user_key) & (self.histories.lengths.take(at) > 0)
        return np.where(known, at, -1)

    def known(self, inputs: Histories) -> Histories:
        """Inputs in train's numbers, without the cold items, of which a model knows nothing."""
        item = self.code_of.take(inputs.item)
        return replace(inputs, item=item).where(item < self.items)

    def shared(self, key: object, compute: Callable[[], T]) -> T:
        """The result of `compute`, cached under `key` for the other models on this train."""
        if key not in self._shared:
            self._shared[key] = compute()
        return self._shared[key]  # type: ignore[no-any-return]
