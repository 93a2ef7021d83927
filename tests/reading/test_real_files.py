"""Public logs and splits, as their publishers hold them."""

import polars as pl
import pytest

from splitaudit.reading.layouts.splits import open_split
from splitaudit.reading.options import DataOptions
from splitaudit.reading.sources import open_log


def usable(parts):
    labels = {"user": pl.String, "item": pl.String}
    rows = pl.concat(b.cast(labels) for part in parts for b in part.batches())
    return rows.select("user", "item", "^time$").drop_nulls()


@pytest.mark.parametrize(
    ("name", "options", "events", "users", "items", "seconds"),
    [
        ("ml-latest-small", {}, 100836, 610, 9724, 709674635),
        ("movietweetings-10K", {}, 10000, 3794, 3096, 1516474),
        ("hm", {}, 31662, 1364, 17033, 63331200),
        ("amazon-2018-jsonl", {}, 3176, 406, 31, 269049600),
        ("otto", {}, 862, 20, 510, 2419197.86),
        ("netflix-prize", {}, 235, 225, 6, 111110400),
        ("amazon-2018-ratings", {"user": 2, "item": 1, "time": 4}, 546, 535, 22, 527472000),
        ("yoochoose", {"user": 1, "item": 3, "time": 2}, 500, 125, 314, 565631.059),
        ("lastfm-1k", {"user": 1, "item": 5, "time": 2}, 3604, 2, 881, 12726129),
        ("diginetica", {"user": "session_id"}, 12391, 2986, 7139, 12960000),
        ("online-retail-mdy", {"time_format": "%m/%d/%Y %H:%M"}, 7708, 323, 1704, 374280),
    ],
)
def test_logs(data, name, options, events, users, items, seconds):
    source = open_log(data / "logs" / name, DataOptions(**options))
    rows = usable(source.parts)
    assert (len(rows), rows["user"].n_unique(), rows["item"].n_unique()) == (events, users, items)
    assert (rows["time"].max() - rows["time"].min()) / source.clock.per_second == seconds


@pytest.mark.parametrize(
    ("name", "targets", "items"),
    [
        ("beauty/loo", 22225, 7945),
        ("splits/adjacency-amazon-book", 193920, 21832),
        ("splits/elliot-facebook-book", 3541, 748),
        ("splits/recbole-scientific", 8442, 3121),
        ("exposure/coat", 290 * 16, 300),
    ],
)
def test_splits(data, name, targets, items):
    test = open_split(data / name, DataOptions()).parts[-1]
    rows = usable([test])
    assert (test.subset, len(rows), rows["item"].n_unique()) == ("test_target", targets, items)
