"""Rows and subsets that are not what they claim to be."""

import polars as pl
import pytest

from tests.checks.twins import BY_TIME, LOO, crowd, supplied, together, twins
from tests.logs import audit, log

TRAIN = log(ann="tea@1 jam@2", bob="pie@2")


def test_empty_subset():
    split = {"strategy": "global_time", "quantile": 0.5, "validation": "none"}
    planted = audit(log(ann="tea@1 jam@2 pie@2"), split=split)
    clean = audit(log(ann="tea@1 jam@2 pie@3"), split=split)
    twins("empty-subset", planted, clean, "error", (1, 2))
    assert planted.check("future-training").status == "skipped"


def test_an_empty_train_is_one_problem():
    found = audit(crowd([11, 12]), split=BY_TIME | {"target": "all"})
    assert [p.lead.id for p in found.problems] == ["empty-subset", "small-sample"]


def test_target_in_train():
    planted = supplied(train=TRAIN, test_target=log(ann="jam@2 tea@7", bob="jam@2"))
    clean = supplied(train=TRAIN, test_target=log(ann="jam@3 tea@7", bob="jam@2"))
    found = twins("target-in-train", planted, clean, "error", (1, 3))
    assert [(e.row, e.item) for e in found.examples] == [(1, "jam")]
    assert [p.lead.id for p in planted.problems if p.lead.status == "error"] == ["target-in-train"]
    assert planted.check("seen-targets").count == 2


def test_on_dates_alone_a_shared_row_is_still_an_error_but_the_doubt_is_told():
    def message(train, test):
        return supplied(train=log(ann=train), test_target=log(ann=test)).check("target-in-train")

    assert message("tea@1 jam@2", "jam@2").status == "error"
    assert "dates alone" in message("tea@1 jam@2", "jam@2").message
    assert "dates alone" not in message("tea@1 jam@2.3", "jam@2.3").message


def test_target_in_input():
    target = log(ann="pie@5", bob="tea@6")
    planted = supplied(train=TRAIN, test_input=together(TRAIN, target), test_target=target)
    clean = supplied(train=TRAIN, test_input=TRAIN, test_target=target)
    twins("target-in-input", planted, clean, "error", (2, 2))
    assert planted.check("target-in-train").count == 0
    assert {alert.id for alert in planted.problems[0].others} == {"tied-targets", "repeat-targets"}


def test_validation_in_test():
    validation = log(ann="pie@4", bob="tea@4")
    planted = supplied(train=TRAIN, validation_target=validation, test_target=log(ann="pie@4"))
    clean = supplied(train=TRAIN, validation_target=validation, test_target=log(ann="pie@5"))
    twins("validation-in-test", planted, clean, "error", (1, 1))
    assert planted.check("target-in-input").cause == "validation-in-test"


@pytest.mark.parametrize(
    ("history", "flagged"),
    [
        ("tea@1 jam@2 fig@3 fig@3", {"target-in-input", "validation-in-test"}),
        ("tea@1 fig@3 fig@3 fig@3", {"target-in-input", "validation-in-test", "target-in-train"}),
    ],
)
def test_separate_rows_that_look_alike_are_one_warning(history, flagged):
    found = audit(log(ann=history), split={"strategy": "leave_one_out"})
    [problem] = [p for p in found.problems if p.lead.cause == "duplicate-events"]
    assert found.verdict == "warning"
    assert {a.id for a in (problem.lead, *problem.others)} > {*flagged, "duplicate-events"}
    assert "drop_duplicates" in problem.lead.fix


def test_a_row_doubled_within_a_supplied_sequence_is_no_error():
    files = {"train": TRAIN, "test_target": log(cat="tea@5 jam@6 jam@6")}
    found = audit(None, files, split={"strategy": "supplied", "target": "last"})
    assert (found.check("target-in-input").count, found.verdict) == (1, "warning")


def test_unordered_input():
    planted = supplied(train=TRAIN, test_input=TRAIN.reverse(), test_target=log(ann="pie@5"))
    clean = supplied(train=TRAIN, test_input=TRAIN, test_target=log(ann="pie@5"))
    twins("unordered-input", planted, clean, "warning", (1, 2))


@pytest.mark.parametrize("column", ["user_id", "item_id", "timestamp"])
def test_unusable_rows(column):
    clean = log(ann="tea@1 jam@2 pie@3")
    holed = clean.with_columns(pl.when(pl.int_range(3) < 2).then(column).alias(column))
    planted = audit(holed, split=LOO)
    found = twins("unusable-rows", planted, audit(clean), "warning", (1, 3))
    assert [example.row for example in found.examples] == [3]
    assert planted.stats["test_target"].last_time == clean["timestamp"][1]
