"""What holds of every strategy, under any mix of options."""

from collections import Counter
from typing import NamedTuple, get_args

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from splitaudit.config.schema import AnySplitter
from splitaudit.errors import ConfigError
from tests.naive.events import (
    SECOND,
    baskets,
    duration,
    histories,
    is_before,
    items,
    portion,
    users,
)
from tests.samples import WITH_AND_WITHOUT, Sample, events_in, rows_in, samples, some, splitters

STRATEGIES = [kind.model_fields["strategy"].default for kind in get_args(get_args(AnySplitter)[0])]
STRATEGIES.remove("supplied")
TIME_CUTS = ("global_time", "time_slices", "replay")
BUSY = Sample(400, 0, 40, 30, 200, "integer", "s", 19_676, 1000)


class Fold(NamedTuple):
    events: list
    options: dict
    split: object
    subsets: dict

    @property
    def train(self):
        return self.subsets["train"]

    def train_of(self, name):
        own = name == "validation" and self.options.get("refit")
        return self.subsets["validation_train" if own else "train"]

    @property
    def holdouts(self):
        return [
            (name, self.subsets[f"{name}_input"], self.subsets[f"{name}_target"])
            for name in self.split.intent.holdouts
        ]

    def cut(self, name):
        return self.split.intent.cuts[name] * (SECOND // self.split.train.clock.per_second)


def folds_of(sample, options, seed=0):
    try:
        splits = list(sample.study(split=options, seed=seed).splits())
    except ConfigError as error:
        assume(not any(s in str(error) for s in ("whole windows", "nothing before", "cannot make")))
        raise
    return [
        Fold(
            sample.events,
            options,
            split,
            {name: events_in(log, sample.events) for name, log in split.subsets.items()},
        )
        for split in splits
    ]


def the_ledger_accounts_for_every_event(fold):
    used, entry = {e for events in fold.subsets.values() for e in events}, fold.split.ledger
    assert entry.before.events == len(fold.events)
    assert tuple(dict(entry.after).values()) == (len(used), len(users(used)), len(items(used)))
    assert sum(entry.lost.values()) == len(fold.events) - len(used)


def every_loss_has_a_true_reason(fold):
    options, unused = fold.options, set(fold.events).difference(*fold.subsets.values())
    cuts = [fold.cut(name) for name in fold.split.intent.cuts] or [0]
    gap = duration(options.get("gap", "0d"))
    trains = [fold.train_of(name) for name in fold.split.intent.holdouts]
    cold = users(e for e in fold.events if any(e.item not in items(train) for train in trains))
    known = set.intersection(*map(users, trains))
    again = {user for (user, _), n in Counter(e.pair for e in fold.events).items() if n > 1}
    windowed = options["strategy"] in TIME_CUTS[1:] or "test_window" in options
    may_explain = {
        "cold item, or no longer needed without one": lambda e: (
            "cold_items" in options and e.user in cold
        ),
        "cold user": lambda e: "cold_users" in options and e.user not in known,
        "item already seen, or no longer needed without one": lambda e: (
            "seen_items" in options and e.user in again
        ),
        "outside the window": lambda e: windowed and not min(cuts) < e.time <= max(cuts),
        "in the gap before a cut": lambda e: any(cut - gap < e.time <= cut for cut in cuts),
        "before the train window": lambda e: (
            e.time <= max(cuts) - gap - duration(options["train_window"])
        ),
        "past of a target user": lambda e: options["disjoint_users"] and e.time <= max(cuts),
        "user with too few past events": lambda e: (
            e.time <= max(cuts)
            and "min_train_events" in options
            and e.user not in users(fold.train)
        ),
        "held out, but neither a target nor its input": lambda e: (
            options["strategy"] not in TIME_CUTS
            or e.time > min(cuts)
            or (options.get("validation") in ("by_user", "last_train_item") and e.kind != "buy")
        ),
    }
    for reason, count in fold.split.ledger.lost.items():
        assert count <= sum(map(may_explain[reason], unused)), reason


def every_subset_is_in_order(fold):
    for events in fold.subsets.values():
        assert all(
            [e for e in events if e.user == u] == own for u, own in histories(events).items()
        )


def no_target_is_given_away(fold):
    test = set(fold.subsets["test_target"])
    for name, history, targets in fold.holdouts:
        assert not set(targets) & {*fold.train_of(name), *history}
        assert name == "test" or not test & {*targets, *history, *fold.train_of(name)}
        assert users(history) <= users(targets)


def an_input_comes_before_its_targets(fold):
    at_random = (
        fold.options["strategy"] in ("random", "k_fold", "item_holdout")
        and fold.options.get("by") != "users"
    )
    if at_random or fold.options.get("order") == "random":
        return
    for _, history, targets in fold.holdouts:
        own, index = histories(targets), -1 if fold.options.get("target") == "successive" else 0
        assert all(is_before(event, own[event.user][index]) for event in history)


def a_time_cut_never_trains_on_the_future(fold):
    gap = duration(fold.options.get("gap", "0d"))
    assert ("test" in fold.split.intent.cuts) == (fold.options["strategy"] in TIME_CUTS)
    for name in fold.split.intent.cuts:
        assert all(event.time <= fold.cut(name) - gap for event in fold.train_of(name))
        assert all(event.time > fold.cut(name) for event in fold.subsets[f"{name}_target"])


def held_out_users_are_new(fold):
    options = fold.options
    whole = options["strategy"] == "user_holdout" or options.get("by") == "users"
    for name, _, targets in fold.holdouts:
        by_user = (name, options.get("validation")) == ("validation", "by_user")
        meant = whole or by_user or options.get("disjoint_users", False)
        assert (name in fold.split.intent.disjoint) == meant
        assert not (meant and users(targets) & users(fold.train_of(name)))
    if whole:
        assert not users(fold.subsets["test_target"]) & users(
            fold.subsets.get("validation_target", [])
        )


def the_filters_leave_nothing_that_they_name(fold):
    options = fold.options
    for name, history, targets in fold.holdouts:
        train = fold.train_of(name)
        assert "cold_items" not in options or items(history + targets) <= items(train)
        assert "cold_users" not in options or users(targets) <= users(train)
        assert "target_events" not in options or {e.kind for e in targets} <= {
            *options["target_events"]
        }
        if "seen_items" in options and options.get("target") != "successive":
            assert not {e.pair for e in targets} & {e.pair for e in history}


def a_single_target_has_an_input(fold):
    if fold.options.get("target") in ("last", "first", "random"):
        for _, history, targets in fold.holdouts:
            assert len(baskets(targets)) == len(users(targets)) == len(users(history))


def no_basket_is_divided(fold):
    if fold.options["strategy"] == "item_holdout":  # Its unit is the item.
        return
    filters = {"cold_items", "seen_items", "target_events"} & fold.options.keys()
    for name, history, targets in fold.holdouts:
        held = {event.step for event in targets}
        given = [] if fold.options.get("target") == "successive" else history
        assert not held & {event.step for event in fold.train_of(name) + given}
        if not filters:
            assert set(targets) == {event for event in fold.events if event.step in held}


def held_out_items_are_new(fold):
    if fold.options["strategy"] == "item_holdout":
        for name, history, targets in fold.holdouts:
            others = [e for n, own in fold.subsets.items() if n != f"{name}_target" for e in own]
            assert not items(targets) & items(others)
            assert set(history) == {e for e in fold.train if e.user in users(targets)}


LAWS = [
    no_basket_is_divided,
    held_out_items_are_new,
    the_ledger_accounts_for_every_event,
    every_loss_has_a_true_reason,
    every_subset_is_in_order,
    no_target_is_given_away,
    an_input_comes_before_its_targets,
    a_time_cut_never_trains_on_the_future,
    held_out_users_are_new,
    the_filters_leave_nothing_that_they_name,
    a_single_target_has_an_input,
]


@pytest.mark.slow
@pytest.mark.parametrize("strategy", STRATEGIES)
@given(sample=samples(baskets=WITH_AND_WITHOUT), seed=some(0, 1, -7), data=st.data())
def test_the_laws_hold(strategy, sample, seed, data):
    options = data.draw(splitters(sample, with_random=True)[strategy])
    for fold in folds_of(sample, options, seed):
        for law in LAWS:
            law(fold)


@pytest.mark.parametrize(
    "options",
    [
        {"strategy": "random"},
        {"strategy": "user_holdout"},
        {"strategy": "item_holdout"},
        {"strategy": "user_ratio", "order": "random"},
        {"strategy": "k_fold"},
        {"strategy": "k_fold", "by": "users"},
        {"strategy": "global_time", "quantile": 0.5, "target": "random"},
        {"strategy": "global_time", "validation": "by_user"},
    ],
    ids=str,
)
def test_a_seed_repeats_and_another_differs(options):
    def drawn(seed):
        split = next(BUSY.study(split=options, seed=seed).splits())
        return [rows_in(log) for log in split.subsets.values()]

    assert drawn(1) == drawn(1) != drawn(2)


SHARES = st.fixed_dictionaries(
    {"test_share": some(0.1, 0.25, 0.5), "validation_share": some(0.1, 0, 0.35)}
)
FEW = settings(max_examples=settings().max_examples // 2)


def wanted(shares, total):
    test = portion(shares["test_share"], total)
    validation = shares["validation_share"] and portion(shares["validation_share"], total)
    return {"test": test, "validation": min(validation, total - test)}


@FEW
@given(sample=samples(baskets=WITH_AND_WITHOUT), shares=SHARES)
def test_item_holdout_holds_out_exact_shares_of_the_items(sample, shares):
    [fold] = folds_of(sample, {"strategy": "item_holdout", **shares})
    for name, _, targets in fold.holdouts:
        assert len(items(targets)) == wanted(shares, len(items(sample.events)))[name]
    assert not fold.split.ledger.lost


@FEW
@given(sample=samples(baskets=WITH_AND_WITHOUT), shares=SHARES)
def test_random_holds_out_exact_shares_of_the_events(sample, shares):
    [fold] = folds_of(sample, {"strategy": "random", **shares})
    for name, history, targets in fold.holdouts:
        assert len(baskets(targets)) == wanted(shares, len(baskets(sample.events)))[name]
        assert sorted(history) == sorted(e for e in fold.train if e.user in users(targets))
    assert not fold.split.ledger.lost


@FEW
@given(sample=samples(), shares=SHARES, given_share=some(0.8, 0.5, 0.01))
def test_user_holdout_holds_out_exact_shares_of_the_users(sample, shares, given_share):
    [fold] = folds_of(sample, {"strategy": "user_holdout", "input_share": given_share, **shares})
    everyone = histories(sample.events)
    assert len(users(fold.train)) == len(everyone) - sum(wanted(shares, len(everyone)).values())
    tested = {user for _, _, targets in fold.holdouts for user in users(targets)}
    assert all(len(everyone[user]) == 1 for user in everyone.keys() - tested - users(fold.train))
    for _, history, targets in fold.holdouts:
        for user, own in histories(history).items():
            assert own + histories(targets)[user] == everyone[user]
            assert len(own) == min(
                portion(given_share, len(everyone[user])), len(everyone[user]) - 1
            )


@FEW
@given(sample=samples(), shares=SHARES)
def test_a_random_user_ratio_takes_as_many_of_each_user_as_one_by_time(sample, shares):
    def sizes(order):
        [fold] = folds_of(sample, {"strategy": "user_ratio", "order": order, **shares})
        return {name: Counter(e.user for e in events) for name, events in fold.subsets.items()}

    assert sizes("random") == sizes("time")


@FEW
@given(sample=samples(), k=some(3, 7), by=some("events", "users"))
def test_folds_are_equal_and_each_is_held_out_once(sample, k, by):
    folds = folds_of(sample, {"strategy": "k_fold", "folds": k, "by": by})
    units = users if by == "users" else set
    parts = [units(sample.events) - units(fold.train) for fold in folds]
    assert [fold.split.fold for fold in folds] == list(range(1, k + 1))
    assert max(map(len, parts)) - min(map(len, parts)) <= 1
    assert sorted(unit for part in parts for unit in part) == sorted(units(sample.events))


def test_the_next_fold_validates():
    folds = folds_of(BUSY, {"strategy": "k_fold", "folds": 3, "validation": "next_fold"})
    for fold, following in zip(folds, folds[1:] + folds[:1], strict=True):
        assert fold.subsets["validation_target"] == following.subsets["test_target"]


@FEW
@given(sample=samples(), asked=some(2, 100, 0.5))
def test_validation_by_user_takes_exactly_so_many_users(sample, asked):
    options = {"strategy": "global_time", "validation": "by_user", "validation_users": asked}
    [fold] = folds_of(sample, options)
    past = histories(event for event in sample.events if event.time <= fold.cut("test"))
    able = sum(len(own) > 1 for own in past.values())
    targets = fold.subsets["validation_target"]
    assert len(targets) == min(asked if asked >= 1 else portion(asked, able), able)
    assert all(target == past[target.user][-1] for target in targets)
    assert users(fold.train) == past.keys() - users(targets)


@FEW
@given(sample=samples())
def test_a_random_target_is_given_all_before_it(sample):
    options = {"strategy": "global_time", "quantile": 0.5}
    [fold], [last] = (folds_of(sample, options | {"target": rule}) for rule in ("random", "last"))
    assert users(fold.subsets["test_target"]) == users(last.subsets["test_target"])
    for target in fold.subsets["test_target"]:
        before = [event for event in histories(sample.events)[target.user] if event < target]
        assert histories(fold.subsets["test_input"])[target.user] == before
