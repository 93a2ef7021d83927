"""A shop's traffic, for the checks that hold periods against each other."""

from functools import cache

import numpy as np
import polars as pl

from tests.logs import DAY, audit

MONDAY = 1_704_067_200  # 1 January 2024.
TIME, EVENT, DEVICE = pl.col("timestamp"), pl.col("event"), pl.col("device")
WEEK = {"strategy": "global_time", "test_period": "7d", "target": "all", "validation": "none"}


@cache
def shop(days=35, daily=400, seed=0, growth=0.0, weekend=0.6):
    """Events that peak in the evening and fall at the weekend, and vary beyond chance."""
    rng, day = np.random.default_rng(seed), np.arange(days)
    level = daily * np.where(day % 7 > 4, weekend, 1) * np.exp(growth * day)
    day = np.repeat(day, rng.poisson(level * rng.lognormal(0, 0.08, days)))
    user = rng.integers(0, 2 * daily, len(day))
    seconds = (rng.normal(18, 4, len(day)) % 24 * 3600).astype(int)
    return pl.DataFrame(
        {
            "user_id": user,
            "item_id": rng.integers(0, 300, len(day)),
            "timestamp": MONDAY + day * DAY + seconds,
            "event": rng.choice(["view", "cart", "purchase"], len(day), p=[0.75, 0.17, 0.08]),
            "device": np.array(["ios", "ios", "android", "android", "web"])[user % 5],
        }
    ).sort("timestamp")


def spoiled(spoil, first=34, until=99, events=None):
    """The shop, with a function applied to the rows of some days."""
    events = shop() if events is None else events
    inside = TIME.is_between(MONDAY + first * DAY, MONDAY + until * DAY, "left")
    return pl.concat([events.filter(~inside), spoil(events.filter(inside))])


def segmented(events, /, files=None, engine=None, data=None, **config):
    return audit(events, files, engine, data={"segments": ["device"]} | (data or {}), **config)


def raised(found, prefix=("newest-", "segment-", "production-")):
    return [alert.name for alert in found.alerts if alert.id.startswith(prefix)]
