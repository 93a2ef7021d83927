from functools import cache

import numpy as np
import polars as pl
import pytest

import splitaudit
from splitaudit.audit.measuring import equal_rows
from splitaudit.engines.local import Local
from splitaudit.errors import ConfigError
from tests.checks.twins import BY_TIME, supplied, twins
from tests.impressions import (
    CUT,
    LABEL,
    TIME,
    as_of,
    converted,
    cut,
    impressions,
    in_long_requests,
    thinned,
)
from tests.logs import DAY, START, audit

ALL = BY_TIME | {"target": "all"}
DELAYED = {"label_time": "converted_at"}
SOUND = cut(impressions())


@cache
def sound():
    return supplied(**SOUND)


def changed(files, subset, change):
    return supplied(**files | {subset: change(files[subset])})


def test_sound_impressions_raise_nothing_and_skip_what_suits_only_sequences():
    assert not sound().alerts
    for id in ("gap-shift", "no-history", "timestamp-collisions", "consecutive-repeats"):
        assert (sound().check(id).status, sound().check(id).applies) == ("skipped", False)
    assert sound().stats["test_target"].positives == SOUND["test_target"]["label"].sum()


def test_rows_on_both_sides_and_the_future_still_fail():
    found = changed(SOUND, "train", lambda rows: pl.concat([rows, SOUND["test_target"][-9:]]))
    assert (found.check("target-in-train").status, found.check("target-in-train").count) == (
        "error",
        9,
    )
    assert found.check("future-training").status == "error"


def test_what_needs_users_is_not_counted_as_sound_without_them():
    found = audit(impressions().drop("user_id", "request_id"), split=ALL)
    assert not found.alerts
    assert {"cold-users", "heavy-users", "target-in-train"} <= found.reach.skipped.keys()


def anonymous(values, rows=3000):
    """Labels and four features of so many values each, with no id and no time."""
    draw = np.random.default_rng(0)
    one, two, three, four = draw.integers(0, values, (4, rows))
    features = {"a": one, "b": two / 2, "c": [f"c{n}" for n in three], "d": [[n] for n in four]}
    return pl.DataFrame({"label": draw.integers(0, 2, rows), **features})


@pytest.mark.parametrize("most", [1000, 10_000])
def test_rows_without_ids_are_matched_by_their_features(most, monkeypatch):
    monkeypatch.setattr(equal_rows, "_MOST_SOUGHT", most)
    rows = anonymous(100)
    files = {"train": rows[:2520], "validation_target": rows[2990:], "test_target": rows[2500:]}
    planted = audit(None, files, Local(shard_events=900))
    clean = supplied(train=rows[:2500], validation_target=rows[2500:2600], test_target=rows[2600:])
    assert [planted.check(id).count for id in ("target-in-train", "validation-in-test")] == [20, 10]
    twins("target-in-train", planted, clean, "error", (20, 500))


def test_rows_that_agree_by_chance_are_not_called_copies():
    rows = anonymous(10)
    found = supplied(train=rows[:2500], test_target=rows[2500:])
    assert found.check("target-in-train").status == "unverified"
    assert "full log" not in found.check("no-timestamps").fix


def test_features_that_a_next_item_task_leaves_unsearched_are_named_in_the_reach():
    found = audit(impressions().with_columns(dwell=LABEL * 9), split=BY_TIME)
    assert {"label-in-feature", "future-in-feature"} <= found.reach.skipped.keys()


def test_an_item_shown_in_two_requests_of_a_day_is_no_duplicate():
    by_day = impressions().with_columns(TIME // DAY * DAY)
    assert audit(by_day).check("duplicate-events").count == 0
    assert audit(by_day.drop("request_id")).check("duplicate-events").status == "info"
    assert audit(pl.concat([by_day, by_day[:50]])).check("duplicate-events").count == 50


@pytest.mark.parametrize(("subset", "label"), [("test_target", 0), ("train", 1)])
def test_one_sided_labels(subset, label):
    planted = changed(SOUND, subset, lambda rows: rows.with_columns(LABEL * 0 + label))
    found = twins("one-sided-labels", planted, sound(), "error", 1)
    assert found.headline == ("train has no negatives" if label else "the test has no positives")


def test_positives_alone_are_a_fault_only_under_ctr():
    clicks = impressions().filter(LABEL == 1)
    assert audit(clicks, split=ALL).check("one-sided-labels").status == "info"
    assert splitaudit.report(clicks, "ctr").check("one-sided-labels").status == "error"


def test_sampled_negatives_beside_a_train_of_positives_are_no_error():
    lists = SOUND["test_target"].with_columns(label=(pl.col("item_id") % 4 == 0).cast(int))
    found = supplied(train=SOUND["train"].filter(LABEL == 1), test_target=lists)
    assert found.check("one-sided-labels").status == "warning"


def test_a_split_of_clicks_is_checked_as_sequences_beside_a_log_of_impressions():
    clicks = {name: rows.filter(LABEL == 1) for name, rows in SOUND.items()}
    beside, alone = audit(impressions(), clicks), supplied(**clicks)
    assert beside.verdict != "error"
    assert beside.check("gap-shift").value == alone.check("gap-shift").value


def test_no_result_depends_on_the_shards():
    rows = converted().with_columns(written_at=TIME - 1)
    config = {"split": {"strategy": "random"}, "data": DELAYED | {"feature_time": "written_at"}}
    for own in config, config | {"split": ALL}:
        assert (
            audit(rows, engine=Local(shard_events=900), **own).checks == audit(rows, **own).checks
        )


@pytest.mark.parametrize(("subset", "way"), [("test_target", "higher"), ("train", "lower")])
def test_label_rate_shift(subset, way):
    planted = changed(SOUND, subset, lambda rows: thinned(rows, 5))
    assert way in twins("label-rate-shift", planted, sound(), "warning").headline


SEASONS = {
    "trend": lambda day: day / 20 - 1.5,
    "weekends": lambda day: 1.2 * (day % 7 >= 5),
    "evenings": lambda day: np.sin(2 * np.pi * day),
    "a slow wave": lambda day: np.sin(day / 8),
}


@pytest.mark.slow
@pytest.mark.parametrize("season", SEASONS)
@pytest.mark.parametrize("test_days", [0.25, 2])
def test_a_season_is_no_shift_and_does_not_hide_one(season, test_days):
    rows = impressions(20_000, days=42, season=SEASONS[season])
    files = cut(rows, START + (42 - test_days) * DAY)
    assert supplied(**files).check("label-rate-shift").status == "ok"
    planted = changed(files, "test_target", lambda rows: thinned(rows, 9))
    assert planted.check("label-rate-shift").status == "warning"


def test_a_first_weekend_is_no_shift():
    rows = impressions(20_000, days=6, season=lambda day: 0.45 * (day >= 5))
    assert supplied(**cut(rows, START + 5 * DAY)).check("label-rate-shift").value < 1.1


def test_divided_requests():
    rows = impressions().with_columns(TIME // DAY * DAY)
    is_held = (TIME.max() == TIME) & (pl.col("item_id") % 4 > 1)
    planted = supplied(train=rows.filter(~is_held), test_target=rows.filter(is_held))
    requests = rows.filter(is_held)["request_id"].n_unique()
    twins("divided-requests", planted, sound(), "error", (requests, requests))


def test_request_ids_that_each_file_numbers_anew_divide_nothing():
    anew = pl.col("request_id") - pl.min("request_id")
    files = {name: rows.drop("user_id").with_columns(anew) for name, rows in SOUND.items()}
    assert supplied(**files).check("divided-requests").count == 0


def test_only_the_first_hour_of_a_request_may_reach_past_the_cut():
    assert supplied(**cut(impressions(pause=1100))).check("future-training").count == 0
    assert supplied(**cut(impressions(pause=7200))).check("future-training").status == "error"


def test_sessions_that_run_on_beside_the_test_are_its_future():
    files = cut(in_long_requests(), START + 3 * 3600)
    assert supplied(**files).check("future-training").status == "error"


def test_late_labels():
    files = cut(converted())
    begins = files["test_target"]["timestamp"].min()
    clean = audit(None, files | {"train": as_of(files["train"], CUT)}, data=DELAYED)
    late = (files["train"]["converted_at"] > begins).sum(), files["train"]["label"].sum()
    twins("late-labels", audit(None, files, data=DELAYED), clean, "error", late)


def test_a_train_that_is_labelled_as_at_the_cut_has_no_shift():
    files = cut(converted(DAY, requests=8000))
    found = audit(None, files | {"train": as_of(files["train"], CUT)}, data=DELAYED)
    assert not found.alerts


def test_immature_labels():
    whole = converted(DAY)
    early = as_of(whole, START + 12 * DAY)
    planted, clean = (audit(rows, split=ALL, data=DELAYED) for rows in (early, whole))
    arrived, due = (rows.filter(TIME >= CUT)["label"].sum() for rows in (early, whole))
    found = twins("immature-labels", planted, clean, "error")
    assert found.value == pytest.approx(1 - arrived / due, abs=0.1)


def test_a_negatives_deadline_is_not_when_the_data_was_taken():
    rows = as_of(converted(mean_delay=DAY), START + 12 * DAY)
    deadlines = rows.with_columns(pl.col("converted_at").fill_null(TIME + 30 * DAY))
    plain, dated = (
        audit(own, split=ALL, data=DELAYED).check("immature-labels") for own in (rows, deadlines)
    )
    assert (dated.status, dated.value) == ("error", plain.value)


def test_a_step_that_leaves_nothing_of_the_positives_says_that_it_saw_no_others():
    with pytest.raises(ConfigError, match="only the rows with a positive label"):
        audit(impressions(), preprocess=[{"step": "core", "users": 25}], split=BY_TIME)


def test_ctr_asks_for_a_label_that_has_no_usual_name():
    with pytest.raises(ConfigError, match="--label"):
        splitaudit.report(impressions().rename({"label": "bought"}), "ctr")


@pytest.mark.parametrize(
    ("absent", "config"),
    [
        ("user", {"preprocess": [{"step": "core", "users": 5}]}),
        ("user", {"split": {"strategy": "user_holdout"}}),
        ("item", {"preprocess": [{"step": "drop_duplicates"}]}),
        ("item", {"split": {"strategy": "item_holdout"}}),
    ],
)
def test_nothing_goes_by_an_id_that_the_table_lacks(absent, config):
    with pytest.raises(ConfigError, match=f"goes by {absent}s"):
        audit(impressions(), data={absent: "none"}, **config)


def test_late_features():
    def written(rows, at):
        return audit(rows.with_columns(written_at=at), data={"feature_time": "written_at"})

    rows = impressions()
    planted = written(rows, TIME + (pl.col("request_id") < 5))
    twins("late-features", planted, written(rows, TIME), "error", (20, len(rows)))
    by_day = rows.with_columns(TIME // DAY * DAY)
    assert written(by_day, TIME + 3600).check("late-features").status == "ok"
