"""Faults in the last days of a log, and the nights on which nothing is wrong."""

import re
import time
from functools import cache

import polars as pl
import pytest

from splitaudit.audit.gate import Baseline, decide
from splitaudit.engines.local import Local
from splitaudit.errors import ConfigError
from tests.checks.shops import DEVICE, EVENT, MONDAY, TIME, WEEK, raised, segmented, shop, spoiled
from tests.checks.twins import twins
from tests.commands import run
from tests.logs import DAY


@cache
def clean():
    return segmented(shop())


def thinned(rows):
    return rows[::30]


def without_purchases(rows):
    return rows.filter(EVENT != "purchase")


def test_newest_volume():
    found = twins("newest-volume", segmented(spoiled(thinned)), clean(), "warning")
    assert found.value == pytest.approx(0.97, abs=0.02)
    assert found.details == {"days": ["2024-02-04"], "since": "2024-02-04"}


def test_newest_mix():
    planted = segmented(spoiled(lambda rows: rows.filter(DEVICE != "web")))
    found = twins("newest-mix", planted, clean(), "warning")
    assert (found.column, found.details["missing"]) == ("device", ["web"])


def test_newest_rhythm():
    def moved(rows):
        return rows.with_columns(timestamp=TIME // DAY * DAY + (TIME - 8 * 3600) % DAY)

    found = twins("newest-rhythm", segmented(spoiled(moved)), clean(), "warning")
    assert re.search("moved about [789] hours earlier", found.message)


@pytest.mark.parametrize("column", ["user_id", "item_id"])
def test_newest_ids(column):
    planted = segmented(spoiled(lambda rows: rows.with_columns(pl.col(column) + 10**6)))
    assert twins("newest-ids", planted, clean(), "warning").column == column


def test_newest_repeats():
    def resent(rows):
        """Each row again, with another of the user's between the two."""
        other = rows.with_columns(TIME + 1, item_id=pl.col("item_id") + 1)
        return pl.concat([rows, other, rows.with_columns(TIME + 2)])

    found = twins("newest-repeats", segmented(spoiled(resent)), clean(), "warning")
    assert found.value == pytest.approx(1 / 3, abs=0.01)


def test_stale_log():
    def aged(days):
        events = shop().with_columns(TIME + int(time.time()) - days * DAY - TIME.max())
        future = events.tail(1).with_columns(TIME + 30 * DAY)
        return segmented(pl.concat([events, future]), data={"fresh_within": "2d"})

    assert twins("stale-log", aged(3), aged(1), "error").value == pytest.approx(3 * DAY, abs=60)
    with pytest.raises(ConfigError, match="fresh_within needs times"):
        segmented(shop(), data={"fresh_within": "2d", "time": "none"})


CLEAN = {
    "ends at 01:00": lambda: shop().filter(TIME < MONDAY + 34 * DAY + 3600),
    "ends at 15:00": lambda: shop().filter(TIME < MONDAY + 34 * DAY + 15 * 3600),
    "a clock ahead": lambda: pl.concat([shop(), shop().tail(1).with_columns(TIME + 3 * DAY)]),
    "growth": lambda: shop(daily=100, growth=0.05),
    "decay": lambda: shop(daily=1500, growth=-0.04),
    "closed at weekends": lambda: shop(days=38, weekend=0),
    "ten days": lambda: shop(days=13, weekend=0.3),
    "summer time": lambda: spoiled(lambda rows: rows.with_columns(TIME - 3600), first=29),
    "dates, the last unfinished": lambda: spoiled(thinned).with_columns(TIME // DAY * DAY),
}


@pytest.mark.parametrize("name", CLEAN)
def test_a_clean_night_raises_nothing(name):
    found = segmented(CLEAN[name]())
    assert not raised(found)
    assert found.check("newest-mix").status == "ok"


@pytest.mark.parametrize("events", [shop(days=4), shop(daily=8)], ids=["short", "sparse"])
def test_a_log_that_has_no_usual_day_is_not_judged(events):
    results = [one for one in segmented(events).checks if one.id.startswith("newest-")]
    assert {result.status for result in results} == {"skipped"}


def test_a_week_without_purchases_is_one_problem_with_its_test():
    found = segmented(spoiled(without_purchases, first=28), split=WEEK)
    assert sorted(raised(found)) == ["newest-mix[event]", "segment-shift[event]"]
    assert {alert.problem for alert in found.alerts if alert.column} == {"newest-mix[event]"}
    assert len(found.check("newest-mix").details["days"]) == 7


def test_a_fault_that_has_lasted_is_not_taken_for_the_logs_own_variation():
    found = segmented(spoiled(lambda rows: rows.filter(DEVICE != "web"), first=22))
    assert found.check("newest-mix[device]").details["since"] == "2024-01-23"


def test_no_step_hides_a_fault_but_one_that_ends_the_log_before_it():
    events, kept = spoiled(without_purchases), {"step": "filter", "column": "event"}
    assert raised(segmented(events, preprocess=[kept | {"in": ["purchase"]}]))
    assert not raised(segmented(events, preprocess=[{"step": "time_range", "until": "2024-02-04"}]))


def test_a_baseline_knows_a_fault_that_goes_on_but_not_one_that_comes_again():
    def passes(events):
        tonight = segmented(events)
        return decide(tonight, "warning", Baseline(accepted, tonight)).passed

    accepted = segmented(
        spoiled(without_purchases, first=30, events=shop().filter(TIME < MONDAY + 32 * DAY))
    )
    once = spoiled(without_purchases, first=30, until=32)
    assert passes(once)
    assert not passes(spoiled(without_purchases, events=once))


def test_no_result_depends_on_the_shards():
    events = spoiled(lambda rows: without_purchases(rows).with_columns(device=pl.lit("iOS")))
    one, many = (segmented(events, None, e, split=WEEK) for e in (None, Local(shard_events=3000)))
    assert (one.checks, one.segments, one.newest) == (many.checks, many.segments, many.newest)


def test_the_nightly_job_fails_on_a_broken_day_and_its_page_shows_the_figures(tmp_path):
    def job(events, *flags):
        events.write_parquet(tmp_path / "log.parquet")
        return run(f"report {tmp_path}/log.parquet --set data.segments=device {' '.join(flags)}")

    job(shop().filter(TIME < MONDAY + 34 * DAY), f"--out {tmp_path}/accepted")
    flags = f"--baseline {tmp_path}/accepted --fail-on warning --out {tmp_path}"
    assert job(shop(), flags).exit_code == 0
    assert job(spoiled(lambda rows: rows.filter(DEVICE != "web")), flags).exit_code == 1
    page = (tmp_path / "report.html").read_text("utf-8")
    [chart] = set(re.findall(r'href="#(figures-newest-mix[^"]*)"', page))
    assert f'id="{chart}"' in page


def test_a_supplied_split_has_newest_days_unless_it_picked_its_targets():
    def supplied(events, pick=lambda test: test):
        is_late = TIME >= MONDAY + 28 * DAY
        files = {"train": events.filter(~is_late), "test_target": pick(events.filter(is_late))}
        found = segmented(None, files)
        return next(check.status for check in found.checks if check.id == "newest-volume")

    assert supplied(shop()) == "ok"
    assert supplied(spoiled(thinned)) == "warning"
    assert supplied(shop(), lambda test: test.unique("user_id", keep="first")) == "skipped"
    assert supplied(shop(), lambda test: test.filter(DEVICE == "web")) == "skipped"


def test_a_day_of_impressions_without_clicks():
    shown = shop().with_columns(clicked=EVENT != "view").drop("event")
    unjoined = spoiled(lambda rows: rows.with_columns(clicked=False), events=shown)

    assert raised(segmented(unjoined)) == ["newest-mix[clicked]"]
    assert not raised(segmented(shown))
