"""A test whose event types, segments, hours or weekdays are not those of the traffic."""

import json

import polars as pl
import pytest

import splitaudit
from tests.checks.shops import DEVICE, EVENT, MONDAY, TIME, WEEK, raised, segmented, shop
from tests.checks.twins import LOO, twins
from tests.logs import DAY

CUT = MONDAY + 28 * DAY
CONFIG = {"data": {"segments": ["device"]}, "split": WEEK}
ALL_ROWS = pl.lit(True)


def narrowed(keep=ALL_ROWS, events=None, **changes):
    events = shop() if events is None else events
    test = events.filter(TIME >= CUT, keep).with_columns(**changes)
    return segmented(None, {"train": events.filter(TIME < CUT), "test_target": test})


def against(live, events=None, **config):
    return splitaudit.report(shop() if events is None else events, CONFIG | config, production=live)


def test_segment_shift():
    found = twins("segment-shift", narrowed(DEVICE == "ios"), narrowed(), "warning")
    assert (found.column, found.value) == ("device", pytest.approx(0.6, abs=0.02))
    assert sorted(found.details["missing"]) == ["android", "web"]
    assert "Overweight: 'ios' (100% against 40%)" in found.message


@pytest.mark.parametrize(
    ("keep", "changes", "column", "named"),
    [
        (EVENT != "purchase", {}, "event", "'purchase' (0%"),
        (pl.from_epoch(TIME).dt.weekday() < 6, {}, None, ""),  # Five days cannot hold seven.
        (pl.from_epoch(TIME).dt.weekday().is_in([1, 7]), {}, "weekday", "Tuesday (0%"),
        (~pl.from_epoch(TIME).dt.hour().is_between(14, 20), {}, "hour of day", "18:00 (0%"),
        (ALL_ROWS, {"device": DEVICE.replace("ios", "iOS")}, "device", "Overweight: 'iOS'"),
        (ALL_ROWS, {"device": pl.when(DEVICE != "web").then(DEVICE)}, "device", "(missing)"),
    ],
)
def test_an_alert_names_the_column_and_the_values(keep, changes, column, named):
    found = narrowed(keep, **changes)
    assert raised(found) == ([f"segment-shift[{column}]"] if column else [])
    assert (named or "too little to hold every weekday") in found.check("segment-shift").message


@pytest.mark.parametrize(
    "split",
    [
        LOO,
        {"strategy": "random"},
        WEEK | {"target": "last"},
        WEEK | {"test_period": "8d"},
        WEEK | {"test_period": "6h"},
        WEEK | {"target_events": ["cart", "purchase"]},
    ],
    ids=str,
)
def test_a_sound_split_raises_nothing(split):
    assert not raised(segmented(shop(), split=split))


def test_a_difference_within_the_logs_own_variation_is_no_alert():
    week = (TIME - MONDAY) // (7 * DAY)
    swinging = shop().filter((DEVICE != "web") | (week % 2 == 1) | (pl.col("item_id") < 30))
    assert narrowed(events=swinging).check("segment-shift").status == "ok"


def test_a_small_difference_is_no_alert_however_certain():
    assert not raised(narrowed((DEVICE != "web") | (pl.col("item_id") < 220), shop(daily=3000)))


def test_a_test_of_few_users_is_not_judged():
    assert narrowed(pl.col("user_id") < 40).check("segment-shift").status == "skipped"


def test_values_of_few_users_are_never_named():
    events = shop().with_columns(device=pl.format("ann{}@example.com", "user_id"))
    found = against(events, events)
    assert "@example" not in json.dumps(found.audit.model_dump(mode="json"))
    assert not raised(found)


def test_cold_start_and_leakage_add_up_over_the_segments():
    events = shop().with_columns(
        item_id=pl.when(TIME > CUT + 5 * DAY, DEVICE == "web").then(-1).otherwise("item_id")
    )
    found = segmented(events, split=LOO | {"strategy": "leave_one_out"})
    [devices] = [own for own in found.segments if own.column == "device"]
    for id in ("cold-items", "future-training", "target-in-train"):
        assert sum(one.targets[id] for one in devices.segments) == found.check(id).count
    assert devices.test == sum(one.test for one in devices.segments)
    assert devices.train == found.stats["train"].events


def test_production_shift():
    live = shop(days=7, seed=1)
    planted = against(live, shop().filter(DEVICE != "web"))
    found = twins("production-shift", planted, against(live), "warning")
    assert (found.column, found.details["missing"]) == ("device", ["web"])
    assert raised(planted) == ["production-shift[device]"]


def test_a_sample_needs_only_some_of_the_columns_in_any_format(tmp_path):
    events = shop().with_columns(device=pl.col("user_id") % 3)
    live = events.select("item_id", Device=DEVICE.cast(pl.Float64)).head(900)
    live.write_csv(tmp_path / "live.csv", separator=";")
    found = against(tmp_path / "live.csv", events)
    assert found.check("production-shift").details["columns"] == ["device"]
    assert not raised(found)
    assert "The production sample lacks 'event'" in found.audit.cautions[0]


def test_a_sample_of_one_hour_is_not_held_against_every_hour():
    live = shop(days=1, daily=9000).filter(pl.from_epoch(TIME).dt.hour() == 18)
    found = against(live.with_columns(pl.from_epoch(TIME)))
    assert found.check("production-shift").details["columns"] == ["event", "device"]
    assert not raised(found)


def test_the_event_types_that_a_step_drops_are_dropped_from_the_sample_too():
    steps = [{"step": "filter", "column": "event", "in": ["cart", "purchase"]}]
    assert against(shop(days=7, seed=1), preprocess=steps).check("production-shift").status == "ok"


def test_a_sample_that_cannot_be_used_is_refused():
    with pytest.raises(splitaudit.AuditError, match="no times, event types or segments"):
        against(pl.DataFrame({"colour": ["red"]}))
    with pytest.raises(splitaudit.AuditError, match="no split was given"):
        splitaudit.report(shop(), production=shop())


def test_a_rare_untidy_cell_among_many_tidy_ones_is_tidied():
    events = shop(daily=600)
    devices = events["device"].clone().scatter([15_000, 15_001], [" web ", "NA"])
    [_, found, *_] = segmented(events.with_columns(devices), split=WEEK).segments
    assert {one.value for one in found.segments} == {"ios", "android", "web", "(rare values)"}
    assert found.segments[-1].train + found.segments[-1].test == 1


def test_a_supplied_test_that_lacks_days_is_not_blamed_on_the_log_alone():
    found = narrowed(pl.from_epoch(TIME).dt.weekday().is_in([1, 2, 3, 7]))

    assert "segment-shift[weekday]" in raised(found)


def test_a_pair_of_segments_is_named_where_neither_is_at_fault_alone():
    events = shop().with_columns(country=pl.format("C{}", pl.col("user_id") // 5 % 4))
    german_ios = (DEVICE == "ios") & (pl.col("country") == "C0")
    both = {"data": {"segments": ["device", "country"]}}

    def found(keep):
        return against(events, events.filter((TIME < CUT) | keep), **both).audit

    lost = [alert for alert in found(~german_ios).alerts if alert.column and alert.on == "test"]
    assert {alert.id for alert in lost} >= {"segment-shift", "production-shift"}
    assert {(a.column, *a.details["missing"]) for a in lost} == {("device & country", "ios & C0")}
    assert not [name for name in raised(found(DEVICE == "ios")) if "&" in name]
    clean = found(ALL_ROWS)
    assert not raised(clean)
    assert "device & country" not in [own.column for own in clean.segments]


def test_a_production_csv_may_have_one_column(tmp_path):
    live = tmp_path / "live.csv"
    live.write_text("Device\n" + "smart tv\nios\nsmart tv\nandroid\nweb\n" * 200)

    assert against(live).check("production-shift[device]").details["missing"] == ["smart tv"]


def test_segments_are_the_same_however_their_text_is_stored(tmp_path):
    events = shop().with_columns(pl.when(pl.col("user_id") % 9 > 0).then(DEVICE))
    late = pl.int_range(pl.len()) > 11_000  # After the rows from which types are guessed.
    untidy = events.with_columns(
        device=pl.when(late).then(DEVICE.fill_null("") + " ").otherwise(DEVICE)
    )
    untidy.write_parquet(tmp_path / "log.parquet", row_group_size=3000)
    untidy.write_csv(tmp_path / "log.csv")
    expected = splitaudit.report(events.cast({"device": pl.Categorical}), CONFIG).audit.segments

    for name in "log.parquet", "log.csv":
        assert splitaudit.report(tmp_path / name, CONFIG).audit.segments == expected
