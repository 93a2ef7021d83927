"""What lets the model see past a target."""

import polars as pl
import pytest

from tests.checks.twins import BY_TIME, LOO, crowd, supplied, twins
from tests.logs import audit, log

APART = log(ann="tea@1 jam@2", bob="fig@3 jam@8 pie@12", cat="tea@4 tea@11")


@pytest.fixture(scope="module")
def both():
    return audit(APART, split=LOO), audit(APART, split=BY_TIME)


def test_future_training(both):
    found = twins("future-training", *both, "error", (1, 3))
    assert [example.item for example in found.examples] == ["jam"]
    assert sum(found.details["over_time"]["counts"]) == 1
    assert sum(found.details["over_time"]["totals"]) == 3
    assert both[0].check("input-after-target").count == 0


def test_a_train_event_at_the_time_of_a_target_is_not_its_future():
    found = supplied(train=log(ann="jam@1 tea@2"), test_target=log(bob="tea@2"))
    assert found.check("future-training").status == "ok"
    assert found.check("item-leakage").details["tied"] == 1


def test_training_on_the_future_of_the_validation_is_a_warning():
    found = audit(APART, split=BY_TIME | {"validation": "last_train_item"})
    assert found.check("future-training", "validation").status == "warning"
    assert found.check("future-training", "test").status == "ok"


def test_input_after_target():
    planted = supplied(train=log(ann="tea@1 fig@9"), test_target=log(ann="jam@5 pie@9"))
    clean = supplied(train=log(ann="tea@1 fig@5"), test_target=log(ann="jam@5 pie@9"))
    assert twins("input-after-target", planted, clean, "error", (1, 2)).cause == "future-training"


def test_item_leakage(both):
    twins("item-leakage", *both, "info", (1, 3))


def test_future_items():
    events = log(ann="tea@1 jam@2", bob="fig@3 pie@4 tea@5 jam@12", cat="tea@1 tea@3.5")
    twins("future-items", audit(events, split=LOO), audit(events, split=BY_TIME), "info", 1 / 3)


def test_time_overlap(both):
    twins("time-overlap", *both, "info", 0.6)


def test_hindsight_filtering():
    def audited(**more):
        events = log(ann="tea@1 jam@2 tea@12", bob="tea@3 jam@4", **more)
        return audit(events, preprocess=[{"step": "core", "users": 2, "items": 2}], split=BY_TIME)

    twins("hindsight-filtering", audited(cat="tea@5 jam@11"), audited(), "info", (1, 5))


def test_cut_sessions():
    def audited(*visits):
        events = log(ann="tea@9.99 jam@10.01", bob="tea@2 pie@11").with_columns(v=pl.Series(visits))
        return audit(events, data={"session": "v"}, split=BY_TIME)

    twins("cut-sessions", audited(1, 1, 2, 1), audited(1, 2, 2, 1), "warning", (1, 2))


def test_tied_cut():
    def audited(day):
        return supplied(train=crowd([1, 2, 3]), test_target=crowd([day], first_user=200))

    twins("tied-cut", audited(3), audited(4), "unverified", (120, 120))
    assert audited(3).verdict == "unverified"


def test_late_validation():
    def audited(validation, test):
        held = {"validation_target": crowd(validation, first_user=200)}
        return supplied(train=crowd([1, 2]), test_target=crowd(test, first_user=400), **held)

    twins("late-validation", audited([5, 6], [3, 4]), audited([3, 4], [5, 6]), "error", (240, 240))
    assert audited([3, 5, 7], [3.1, 4.9, 7.1]).check("late-validation").status == "ok"


def test_an_input_that_was_only_assumed_to_hold_the_validation_fails_no_split():
    train, validation = log(ann="tea@1 fig@2"), log(ann="pie@4 nut@6")
    files = {"train": train, "validation_target": validation, "test_target": log(ann="jam@5")}
    assert supplied(**files).check("input-after-target", "test").status == "warning"
    given = supplied(**files, test_input=log(ann="tea@1 fig@2 pie@4 nut@6"))
    assert given.check("input-after-target", "test").status == "error"


def test_a_target_with_a_date_alone_may_be_of_any_time_that_day():
    def statuses(end_of_train):
        train = crowd([1.1234, 2.7, end_of_train])
        targets = crowd([5, 6, 7]).with_columns(pl.col("item_id") + 1000)
        midnights = targets.with_columns(pl.col("timestamp") // 86_400 * 86_400)
        found = supplied(train=train, test_target=midnights)
        return {found.check(name).status for name in ("future-training", "input-after-target")}

    assert (statuses(5.01), statuses(6.01)) == ({"ok"}, {"error"})


def test_divided_baskets():
    events = log(ann="tea@1 jam@2 pie@2", bob="tea@1 fig@2").with_columns(order=pl.col("timestamp"))

    def audited(rows):
        files = {"train": events.filter(~rows), "test_target": events.filter(rows)}
        return audit(None, files, data={"basket": "order"})

    item = pl.col("item_id")
    planted, clean = audited(item.is_in(["pie", "fig"])), audited(item != "tea")
    twins("divided-baskets", planted, clean, "warning", (1, 2))
