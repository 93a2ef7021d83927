"""Counts over time follow the wall clock of the log's zone."""

from collections import Counter
from datetime import datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from tests.logs import audit


@pytest.mark.parametrize(
    "zone", ["UTC", "Asia/Kathmandu", "America/New_York", "Australia/Lord_Howe"]
)
def test_hours_weekdays_and_days_are_local(zone):
    times = range(1_700_000_000, 1_730_000_000, 9973)
    events = pl.DataFrame({"user_id": 1, "item_id": 1, "timestamp": times})
    found = audit(events, data={"time_zone": zone})
    local = [datetime.fromtimestamp(time, ZoneInfo(zone)) for time in times]
    stats = found.stats["raw"]
    assert dict(enumerate(stats.by_hour)) == Counter(moment.hour for moment in local)
    assert dict(enumerate(stats.by_weekday)) == Counter(moment.weekday() for moment in local)
    assert stats.by_period == list(Counter(moment.date() for moment in local).values())


def test_counters_order_events_but_measure_nothing():
    events = pl.DataFrame({"user_id": 1, "item_id": [1, 2, 3], "timestamp": [3, 1, 1]})
    stats = audit(events).stats["raw"]
    assert (stats.first_time, stats.last_time, stats.collisions) == (1, 3, 1)
    assert (stats.timeframe_s, stats.median_gap_s, stats.by_hour) == (None, None, [])
