"""Worked examples of the rules on which libraries differ."""

from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from splitaudit.config.loading import load_config
from splitaudit.errors import ConfigError
from tests.logs import log, study

WEEK = log(ann="a@0 b@1 c@2 d@3 e@4 f@5 g@6")  # From Wednesday 2023-11-15.


def spelt(events, data=None, **options):
    """Per fold, the items of train, then of each input and its targets."""
    folds = study(events, data=data or {}, split=options).splits()
    return [
        " ".join("".join(sorted(log.frame()["item"])) or "-" for log in fold.subsets.values())
        for fold in folds
    ]


@pytest.mark.parametrize(
    ("options", "subsets"),
    [
        ({"quantile": 0.5}, "abcd abcd efg"),
        ({"quantile": 0.49}, "abc abc defg"),
        ({"test_from": "2023-11-19"}, "abcd abcd efg"),
        ({"test_from": "2023-11-19 00:00:00.5"}, "abcde abcde fg"),
        ({"test_period": "2d"}, "abcde abcde fg"),
        ({"quantile": 0.5, "gap": "1d"}, "abc abcd efg"),
        ({"quantile": 0.5, "gap": "1d", "train_window": "2d"}, "bc abcd efg"),
        ({"quantile": 0.5, "test_window": "2d"}, "abcd abcd ef"),
        ({"quantile": 0.5, "target": "first"}, "abcd abcd e"),
        ({"quantile": 0.5, "target": "last"}, "abcd abcdef g"),
        ({"quantile": 0.5, "min_train_events": 5}, "- abcd efg"),
        ({"quantile": 0.5, "validation": "by_time"}, "ab ab cd abcd efg"),
        ({"test_period": "2d", "validation": "by_time"}, "abc abc de abcde fg"),
        ({"quantile": 0.5, "validation": "last_train_item"}, "abc abc d abcd efg"),
    ],
    ids=str,
)
def test_a_time_cut(options, subsets):
    defaults = {"strategy": "global_time", "validation": "none", "target": "all"}
    assert spelt(WEEK, **defaults | options) == [subsets]


def test_a_quantile_is_taken_as_written():
    events = log(ann=" ".join(f"a@{day}" for day in range(101)))  # In floats, 0.29 × 100 < 29.
    [split] = study(events, split={"strategy": "global_time", "quantile": 0.29}).splits()
    assert split.selections["test"].held_out == 71


def test_slices_and_replay():
    common = {"test_period": "1d", "validation": "none", "target": "all"}
    assert spelt(WEEK, strategy="time_slices", window="3d", **common) == ["ab ab c", "de de f"]
    assert spelt(WEEK, strategy="replay", folds=2, every="3d", **common) == [
        "abc abc d",
        "abcdef abcdef g",
    ]


def test_a_day_is_a_day_on_the_wall_clock_when_summer_time_begins():
    start = datetime(2024, 3, 29, 23, tzinfo=UTC)  # Midnight in Berlin.
    times = [start + timedelta(hours=hour) for hour in range(95)]
    events = pl.DataFrame({"user_id": 1, "item_id": "a", "timestamp": times})
    split = {"strategy": "time_slices", "window": "2d", "test_period": "1d", "validation": "none"}
    folds = study(events, data={"time_zone": "Europe/Berlin"}, split=split).splits()
    assert [fold.selections["test"].held_out for fold in folds] == [23, 24]


@pytest.mark.parametrize(
    ("length", "loo", "ratio"),
    [
        (1, "a - - - -", "a - - - -"),
        (2, "ab - - - -", "a - - a b"),
        (3, "a a b ab c", "a a b a c"),
        (7, "abcde abcde f abcdef g", "abcde abcde f abcde g"),
    ],
)
def test_a_short_user_keeps_an_event_in_train(length, loo, ratio):
    assert spelt(WEEK.head(length), strategy="leave_one_out") == [loo]
    assert spelt(WEEK.head(length), strategy="user_ratio") == [ratio]


@pytest.mark.parametrize(
    "options",
    [
        {"strategy": "leave_one_out", "validation": "none"},
        {"strategy": "user_ratio", "validation_share": 0},
    ],
)
def test_what_follows_a_user_s_last_purchase_is_not_trained_on(options):
    events = WEEK.with_columns(kind=pl.Series(["buy", "view", "view", "buy", *["view"] * 3]))
    assert spelt(events, {"event": "kind"}, target_events=["buy"], **options) == ["abc abc d"]


def test_an_event_after_the_validation_target_is_not_blamed_on_a_short_past():
    events = WEEK.with_columns(kind=pl.Series(["view", "buy", *["view"] * 5]))
    options = {"strategy": "global_time", "validation": "last_train_item", "min_train_events": 2}
    options |= {"target_events": ["buy"]}
    [split] = study(events, data={"event": "kind"}, split=options).splits()
    assert split.ledger.lost == {"held out, but neither a target nor its input": 5}


@pytest.mark.parametrize(
    ("cold_items", "subsets"), [("drop", "ab - -"), ("drop_before_targets", "ab ab a")]
)
def test_a_cold_last_item_loses_the_user_or_moves_the_target(cold_items, subsets):
    options = {"strategy": "global_time", "quantile": 0.4, "validation": "none"}
    assert spelt(log(ann="a@0 b@1 a@2 z@3"), cold_items=cold_items, **options) == [subsets]


@pytest.mark.parametrize(
    ("key", "meant"), [("quantlie", "quantile"), ("cold_item", "cold_items"), ("targets", "target")]
)
def test_a_misspelt_option_is_refused_with_the_right_one(key, meant):
    with pytest.raises(ConfigError, match=f"Did you mean .?{meant}"):
        load_config({"split": {"strategy": "global_time", key: 1}})
