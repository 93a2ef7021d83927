"""Where the rules coincide, our subsets are RePlay's and RecTools', row for row."""

import json

import polars as pl
import pytest

from tests.logs import study

pytestmark = pytest.mark.extras

LOGS = {
    "beauty": "beauty/log.csv",
    "movielens": "logs/ml-latest-small",
    "movietweetings": "logs/movietweetings-10K",
}
LONG = [{"step": "core", "users": 3}]
CORE = {"step": "core", "users": 3, "items": 2}
LAST = {"strategy": "leave_one_out", "validation": "none"}
ALL = {"validation": "none", "target": "all"}
WARM = {"cold_users": "drop", "cold_items": "drop"}
WINDOWS = {"strategy": "replay", "test_period": "2d", "folds": 3, **ALL}


@pytest.fixture(scope="module")
def folder(data, tmp_path_factory, run_elsewhere):
    folder = tmp_path_factory.mktemp("logs")
    for name, path in LOGS.items():
        rows = study(data / path).prepared.log.frame().sort("row")
        rows = rows.select("row", user_id="user", item_id="item", timestamp="time")
        rows.write_parquet(folder / f"{name}.parquet")
    run_elsewhere("SPLITAUDIT_PEERS_PYTHON", "their_splits.py", folder)
    return folder


@pytest.fixture(scope="module", params=LOGS)
def both(folder, request):
    path = folder / f"{request.param}.parquet"
    return pl.read_parquet(path), json.loads(path.with_suffix(".json").read_text())


def ours(log, **config):
    studied = study(log, **config)
    folds = [[split.train, split.target("test")] for split in studied.splits()]
    found = [
        [sorted(log["row"].gather(subset.frame()["row"])) for subset in fold]
        for fold in folds or [[studied.prepared.log]]
    ]
    assert all(found[-1])
    return found


def test_leave_one_out(both):
    log, theirs = both

    assert ours(log, preprocess=LONG, split=LAST) == theirs["last one"]
    assert theirs["last one, with ties"] == theirs["last one"]
    assert ours(log, preprocess=LONG, split=LAST | {"n": 2}) == theirs["last two"]


def test_a_ratio_that_needs_no_rounding(both):
    log, theirs = both
    split = {"strategy": "user_ratio", "test_share": 0.2, "validation_share": 0}

    assert ours(log.filter(pl.len().over("user_id") % 10 == 0), split=split) == theirs["ratio"]


def test_a_time_cut_and_its_cold_filters(both):
    log, theirs = both
    split = {"strategy": "global_time", "test_from": log["timestamp"].sort()[len(log) * 4 // 5]}

    assert ours(log, split=split | ALL) == theirs["cut"]
    assert ours(log, split=split | ALL | WARM) == theirs["cut, warm"] != theirs["cut"]


def test_time_windows_and_their_filters(both):
    log, theirs = both
    filtered = [
        [sorted(log["row"].gather(subset.frame()["row"])) for subset in (s.train, s.target("test"))]
        for s in study(log, split=WINDOWS | WARM | {"seen_items": "drop"}).splits()
    ]

    assert ours(log, split=WINDOWS) == theirs["windows"]
    assert filtered == theirs["windows, warm and unseen"] != theirs["windows"]


def test_least_counts(both):
    log, theirs = both

    assert ours(log, preprocess=[CORE]) == theirs["core"]
    assert ours(log, preprocess=[CORE | {"rounds": 1}]) == theirs["core once"]
