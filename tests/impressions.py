"""Small seeded tables of impressions, four to a request, over the twelve days from `START`."""

import numpy as np
import polars as pl

from tests.logs import DAY, START

TIME, LABEL = pl.col("timestamp"), pl.col("label")
CUT = START + 10 * DAY


def impressions(requests=1500, days=12, pause=1, season=lambda day: 0, seed=0):
    """`pause` is the seconds between a request's rows, and `season` shifts the log odds by day."""
    draw, rows = np.random.default_rng(seed), 4 * requests
    user = np.repeat(draw.integers(0, requests // 8, requests), 4)
    slot = np.tile(np.arange(4), requests)
    time = np.repeat(np.sort(draw.integers(0, days * DAY, requests)), 4) + slot * pause
    odds = draw.normal(-1.3, 0.6, requests)[user] + season(time / DAY)
    return pl.DataFrame(
        {
            "request_id": np.arange(rows) // 4,
            "user_id": user,
            "item_id": 4 * draw.integers(0, 15, rows) + slot,
            "timestamp": START + time,
            "label": (draw.random(rows) < 1 / (1 + np.exp(-odds))).astype(int),
        }
    ).sort("timestamp", maintain_order=True)


def in_long_requests():
    """Four hours, in which each user's request id stays the same for 50 minutes."""
    rows = impressions().with_columns((TIME - START) // 72 + START, pl.col("user_id") % 40)
    return rows.with_columns(
        request_id=(TIME + 75 * pl.col("user_id")) // 3000 * 40 + pl.col("user_id")
    )


def converted(mean_delay=DAY / 8, requests=1500):
    """Impressions whose positives say when their label arrived."""
    rows = impressions(requests)
    delays = np.random.default_rng(1).exponential(mean_delay, len(rows)).astype(int)
    return rows.with_columns(converted_at=pl.when(LABEL == 1).then(TIME + pl.Series(delays)))


def as_of(rows, moment):
    """The rows of `converted` with the labels that had arrived before a moment."""
    known = (pl.col("converted_at") < moment).fill_null(False)
    return rows.with_columns(
        label=known.cast(int), converted_at=pl.when(known).then("converted_at")
    )


def cut(rows, moment=CUT):
    """A supplied split, in which a request goes by its first row."""
    is_past = TIME.min().over("request_id") < moment
    return {"train": rows.filter(is_past), "test_target": rows.filter(~is_past)}


def thinned(rows, one_in):
    return rows.filter((LABEL == 1) | (pl.int_range(pl.len()) % one_in == 0))
