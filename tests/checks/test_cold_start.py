"""Users and items that train has not met."""

import re
from dataclasses import replace

import polars as pl
import pytest

import splitaudit
from splitaudit.data.log import Log
from splitaudit.errors import ConfigError
from splitaudit.pipeline.auditor import Auditor
from tests.checks.twins import BY_TIME, crowd, supplied, together, twins
from tests.logs import audit, log, study, table


def audited(cat, **options):
    events = log(ann="tea@1 jam@2 tea@11", bob="jam@3 jam@12", cat=cat)
    return audit(events, split=BY_TIME | options)


KNOWN, NEW = "tea@4 jam@13", "tea@11 jam@13"


def test_cold_users():
    found = twins("cold-users", audited(NEW), audited(KNOWN), "warning", (1, 3))
    assert sum(found.details["over_time"]["counts"]) == 1


def test_users_who_are_meant_to_be_new_are_only_reported():
    past, future = crowd([1, 2]), crowd([11, 12], first_user=200)
    visits = together(crowd([1, 1.01]), crowd([11, 11.01], first_user=200))
    for found in (
        audit(past, split={"strategy": "user_holdout"}),
        audit(crowd([1, 11, 12]), split=BY_TIME | {"disjoint_users": True}),
        audit(visits, split=BY_TIME),
        supplied(train=past, test_target=future),
    ):
        assert (found.check("cold-users").value, found.check("cold-users").status) == (1, "info")
    assert audit(together(past, future), split=BY_TIME).check("cold-users").status == "warning"


def test_shared_users():
    def meant_to_be_new(events):
        made = study(events, split=BY_TIME)
        [split] = made.splits()
        split = replace(split, intent=replace(split.intent, disjoint=("test",)))
        return Auditor().examine(made, iter([split])).audit

    planted, clean = log(ann="tea@1 tea@11", cat=NEW), log(ann="tea@1", cat=NEW)
    twins("shared-users", meant_to_be_new(planted), meant_to_be_new(clean), "error", (1, 2))
    assert audited(KNOWN).check("shared-users").status == "info"


def test_no_history():
    found = twins("no-history", audited(NEW, target="all"), audited(NEW), "warning", (1, 3))
    assert found.cause == "cold-users"


def test_cold_items():
    planted = audited("tea@4 fig@12 fig@13", target="all")
    found = twins("cold-items", planted, audited(KNOWN), "warning", (2, 4))
    assert (found.details["items"], found.details["target_items"]) == (1, 3)


@pytest.mark.parametrize(
    ("cat", "option"),
    [
        ("tea@4 jam@12 fig@13", {"cold_items": "drop"}),
        ("tea@4 jam@12 fig@13", {"cold_items": "drop_before_targets"}),
        (NEW, {"cold_users": "drop"}),
    ],
)
def test_cold_filter_effect(cat, option):
    twins("cold-filter-effect", audited(cat, **option), audited(KNOWN, **option), "warning", (1, 3))


def test_a_test_of_nearly_only_cold_items_fails_unless_that_is_asked_for():
    def cold_items(users=120, **setting):
        new = crowd([11], users).with_columns(pl.col("item_id") + 1000)
        found = audit(together(crowd([1, 2]), new), split=BY_TIME, checks={"cold-items": setting})
        return found.check("cold-items")

    assert (cold_items().status, cold_items(users=99).status) == ("error", "warning")
    assert "cold_items: drop" not in cold_items().fix
    assert cold_items(warning=0.1).status == "error"
    assert [cold_items(**asked).status for asked in ({"error": "off"}, {"warning": 1})] == [
        "warning",
        "ok",
    ]


def test_a_holdout_of_users_is_not_advised_to_keep_only_those_who_leaked():
    found = supplied(train=crowd([1, 2]), test_target=crowd([11], first_user=110))
    assert found.check("cold-users").status == "warning"
    assert "cold_users: drop" not in found.check("cold-users").fix


def test_a_filter_is_not_advised_if_it_would_empty_the_validation():
    def fix(validation):
        return (
            supplied(
                train=log(ann="tea@1 jam@2"),
                validation_target=log(ann=validation),
                test_target=log(ann="tea@5 jam@6 fig@7"),
            )
            .check("cold-items", "test")
            .fix
        )

    assert "cold_items: drop" in fix("tea@3")
    assert "cold_items: drop" not in fix("pie@3")


def test_a_shorter_test_is_advised_only_if_it_helps_and_keeps_enough():
    def is_advised(cold_days, users):
        days = [(u, day) for u in range(users) for day in (1, 11, 15, 20)]
        events = table([(u, 99 if day in cold_days else u % 9, day) for u, day in days])
        found = audit(events, split=BY_TIME | {"target": "all"})
        return "test_window" in found.check("cold-items").fix

    assert is_advised([20], users=120)
    assert not is_advised([11], users=120)
    assert not is_advised([20], users=20)


ITEMS = {"strategy": "item_holdout"}


def test_shared_items():
    pipeline = study(crowd([1, 2, 3]), split=ITEMS)
    [split] = pipeline.splits()
    leaky = replace(
        split, subsets={**split.subsets, "train": Log(split.train.shards, split.train.dataset)}
    )
    planted, clean = (Auditor().examine(pipeline, iter([one])).audit for one in (leaky, split))
    twins("shared-items", planted, clean, "error", 1)


def test_held_out_items_are_meant_and_no_fix_ends_the_task(tmp_path):
    events = crowd([1, 2, 3])
    splitaudit.split(events, {"split": ITEMS}, out=tmp_path)
    for found in audit(events, split=ITEMS), audit(tmp_path):
        assert (found.check("cold-items").status, found.check("cold-items").value) == ("info", 1)
        assert found.check("future-training", "test").status == "error"
        assert "first appear" in found.check("future-training", "test").fix
        assert not [c.id for c in found.checks if re.search("strategy:|cold_items: drop", c.fix)]
    with pytest.raises(ConfigError, match="would score 0"):
        splitaudit.impact(events, {"split": ITEMS})


def test_a_refit_judges_each_holdout_against_its_own_train():
    events = log(ann="tea@1 jam@8 jam@11", bob="tea@2 jam@9 jam@12")
    cuts = BY_TIME | {"validation": "by_time", "validation_quantile": 0.5}
    once, refit = audit(events, split=cuts), audit(events, split=cuts | {"refit": True})
    assert [one.check("cold-items", "test").value for one in (once, refit)] == [1, 0]
    assert refit.stats["validation_train"] == once.stats["train"]
    for before, after in zip(once.checks, refit.checks, strict=True):
        assert before.on != "validation" or (before.status, before.value) == (
            after.status,
            after.value,
        )


def test_a_supplied_user_holdout_that_shares_some_users_names_them():
    train, test = crowd([1, 5, 9], users=400), crowd([2, 6, 8], users=200, first_user=388)
    found = supplied(train=train, test_target=test)
    shared = found.check("shared-users")
    assert (shared.status, shared.count) == ("warning", 12)
    assert "12" in shared.headline
    assert not any("cold_users: drop" in result.fix for result in found.checks)


def test_newcomers_and_short_histories_are_no_user_holdout():
    train = crowd([1, 5, 9], users=400)
    for days in [10, 11, 12], [4]:
        found = supplied(train=train, test_target=crowd(days, users=200, first_user=388))
        assert found.check("shared-users").status == "info"
