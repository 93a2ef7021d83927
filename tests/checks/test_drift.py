"""Drift that is real and large raises an alert, and drift that time explains does not."""

import json

import numpy as np
import polars as pl
import pytest

from splitaudit.api.demo_impressions import sound_impressions
from splitaudit.audit.measuring.features import measure_features
from tests.checks.twins import twins
from tests.logs import DAY, audit, study

TIME, USER, ITEM, PRICE = map(pl.col, ("timestamp", "user_id", "item_id", "price"))
ROW, MOMENT = pl.int_range(pl.len()), pl.from_epoch(TIME)
AGE = (TIME - TIME.min()) // DAY


def cut(table, is_test):
    return {"train": table.filter(~is_test), "test_target": table.filter(is_test)}


def departures(table, is_test, **data):
    """The kind of each feature's drift, where it is beyond the default limit."""
    [split] = study(None, cut(table, is_test), data=data).splits()
    measured = measure_features(split.train, split.target("test"))
    return {one.name: own.departure.kind for one, own in measured if own.departure.excess > 0.3}


def test_feature_drift():
    table, is_test = sound_impressions(6000), AGE >= 25
    broken = table.with_columns(
        price=pl.when(is_test).then(PRICE * 100).otherwise(PRICE),
        device=pl.when(is_test).then(pl.col("device") + "-secret").otherwise("device"),
    )
    planted = audit(None, cut(broken, is_test))

    found = twins("feature-drift", planted, audit(None, cut(table, is_test)), "warning")

    assert {a.column for a in planted.alerts if a.id == found.id} == {"price", "device"}
    assert "times larger" in planted.check("feature-drift[price]").message
    assert not found.evidence.low[-1] <= found.evidence.y[-1] <= found.evidence.high[-1]
    stored = json.dumps(planted.model_dump(mode="json"))
    assert "secret" not in stored
    assert "android" not in stored


def test_every_kind_of_break_is_found_and_named():
    table, is_test = sound_impressions(30_000), AGE >= 25
    count, device, rare = pl.col("item_views_so_far"), pl.col("device"), ROW % 11 == 0
    spend = pl.when(rare).then(PRICE).otherwise(0)
    breaks = {
        "missing": [(PRICE, None), (pl.when(rare).then(PRICE), None), (PRICE, float("nan"))],
        "present": [(None, PRICE)],
        "constant": [(PRICE, 20), (count, 0), (rare, False), (device, pl.lit("web"))],
        "unit": [(PRICE, PRICE / 100), (count, count * 100), (spend, spend * 100)],
        "higher": [(PRICE, PRICE + 25)],
        "lower": [(PRICE, -PRICE)],
        "categories": [(device, device.str.to_uppercase())],
    }
    breaks["missing"].append((PRICE, pl.when(ROW % 2 == 0).then(PRICE)))
    columns = {
        f"{kind}_{number}": pl.when(is_test).then(after).otherwise(before)
        for kind, pairs in breaks.items()
        for number, (before, after) in enumerate(pairs)
    }
    columns["unit_early"] = pl.when(AGE >= 24).then(PRICE * 100).otherwise(PRICE)

    found = departures(table.with_columns(**columns), is_test)

    assert found == {name: name.partition("_")[0] for name in columns}


TESTS = {
    "the last days": AGE >= 25,
    "a weekend": AGE >= 26,
    "a few hours": TIME.max() - DAY // 2 < TIME,
    "half of the time": AGE >= 14,
    "new users": USER % 10 == 0,
    "new items": ITEM % 20 == 0,
    "random rows": ROW % 7 == 0,
}


@pytest.mark.parametrize("rows", [8000, pytest.param(200_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("is_test", TESTS.values(), ids=TESTS)
def test_time_and_chance_raise_no_alert(is_test, rows):
    random = np.random.default_rng(rows)
    table = sound_impressions(rows).with_columns(noise=random.random(rows))
    noise = pl.col("noise")
    table = table.with_columns(
        day=MOMENT.dt.date(),
        day_as_text=MOMENT.dt.strftime("%F"),
        day_name=MOMENT.dt.strftime("%a"),
        hour_of_day=MOMENT.dt.hour(),
        is_last_week=AGE >= 25,
        serial=ROW,
        token="t" + ROW.cast(pl.String),
        postcode="p" + (USER % 977).cast(pl.String),
        brand="b" + (ITEM % 13).cast(pl.String),
        campaign="c" + ((AGE + ROW % 4) // 3).cast(pl.String),
        tenure=AGE + USER % 10,
        views_today=ROW.over(ITEM, AGE),
        views_squared=ROW.over(ITEM) ** 2,
        decayed=(-AGE / 5).exp() * noise,
        closed_at_weekends=pl.when(MOMENT.dt.weekday() < 6).then(noise),
        warming_up=pl.when(AGE >= 10).then(noise),
        rare_flag=USER % 47 == 1,
        always=1,
        never=pl.lit(None, pl.Float64),
    )

    assert departures(table, is_test) == {}


def test_a_count_that_starts_anew_raises_no_alert():
    table = sound_impressions(30_000).with_columns(views=ROW.over(ITEM, AGE // 27))

    assert departures(table, AGE >= 27) == {}


def test_without_times_the_order_of_rows_stands_for_time():
    table = sound_impressions(8000).drop("timestamp").with_columns(serial=ROW)
    table = table.with_columns(cents=pl.when(ROW >= 7000).then(PRICE * 100).otherwise(PRICE))

    assert departures(table, ROW >= 7000) == {"cents": "unit"}


def test_a_test_of_positives_is_held_against_trains_positives():
    table = sound_impressions(12_000).with_columns(keen=pl.col("clicked") * 5 + ROW % 7)

    assert departures(table.filter((AGE < 22) | (pl.col("clicked") == 1)), AGE >= 22) == {}


def test_too_few_rows_are_not_passed():
    found = audit(None, cut(sound_impressions(600), AGE >= 25))

    assert "feature-drift" in found.reach.skipped
    assert {feature.drift for feature in found.features} == {None}
