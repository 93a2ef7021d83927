"""After `sessionize`, the checks still know who the real users are."""

import re

import polars as pl
import pytest

import splitaudit
from splitaudit.engines.local import Local
from tests.checks.twins import BY_TIME, crowd
from tests.logs import audit, log

SESSIONS = {"step": "sessionize", "gap": "1d"}
CONFIG = {"preprocess": [SESSIONS], "split": BY_TIME}
# Ann comes back twice after the cut, and Cy is new. The # in a real id must do no harm.
EVENTS = log(
    ann="tea@1 jam@1.1 pie@11 tea@11.1 jam@14 fig@14.1",
    bob="jam@2 pie@2.1",
    **{"cy#1": "tea@12 fig@12.1"},
)


def counts(found, *checks):
    return [(found.check(name).count, found.check(name).total) for name in checks]


@pytest.mark.parametrize("more", [[], [{"step": "shuffle_ties"}, SESSIONS]])
def test_a_user_who_comes_back_in_a_new_session_is_shared_and_not_cold(more):
    found = audit(EVENTS, preprocess=[SESSIONS, *more], split=BY_TIME, report={"show_ids": True})
    cold, shared = found.check("cold-users"), found.check("shared-users")

    assert counts(found, "cold-users", "shared-users") == [(1, 2), (1, 2)]
    assert (cold.status, shared.status) == ("info", "info")
    assert "3 of 3 absent from train" in cold.message
    assert [example.user for example in cold.examples + shared.examples] == ["cy#1", "ann"]


def test_holding_out_sessions_shows_that_their_users_are_in_train():
    visits = crowd([day + hour for day in range(0, 30, 3) for hour in (0, 0.1)])
    found = audit(visits, preprocess=[SESSIONS], split={"strategy": "user_holdout"})
    shared = found.check("shared-users")
    assert (shared.value, shared.status, shared.details["sessions"]) == (1, "info", 0)


def test_filter_loss_counts_the_real_users_lost_before_and_after_the_step():
    events = log(ann="a@1 b@1.1 c@5 d@8", bob="a@1 b@5", cy="a@1 b@5", di="z@1")
    steps = [{"step": "filter", "column": "item_id", "not_in": ["z"]}, SESSIONS]
    found = audit(events, preprocess=[*steps, {"step": "core", "users": 2}]).check("filter-loss")

    assert (found.count, found.total, found.status) == (3, 4, "warning")
    assert "`core` step took the most" in found.message
    assert "6 of the 7 sessions" in found.message


def test_tables_have_the_session_and_its_real_user():
    result = splitaudit.report(EVENTS, CONFIG)
    targets = result.targets()

    assert result.table("train").select("user", "real_user").unique().sort("user").rows() == [
        ("ann#1", "ann"),
        ("bob#1", "bob"),
    ]
    assert targets.filter(pl.col("shared-users"))["user"].to_list() == ["ann#2"]
    assert "real_user" not in result.table("raw")


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_an_export_gives_the_real_users_back_on_any_shards(tmp_path, format):
    splitaudit.split(EVENTS, CONFIG, out=tmp_path, format=format)
    back = audit(tmp_path, engine=Local(threads=1, shard_events=2))

    assert counts(back, "cold-users", "shared-users", "filter-loss") == [(1, 2), (1, 2), (0, 3)]
    assert back.check("changed-export").status == "ok"


def test_an_export_with_numbered_ids_counts_its_sessions(tmp_path):
    splitaudit.split(EVENTS, CONFIG, out=tmp_path, encode_ids=True)
    back = audit(tmp_path)

    assert counts(back, "cold-users", "filter-loss") == [(3, 3), (0, 5)]
    assert back.check("cold-users").status == "info"


@pytest.mark.parametrize("split", [BY_TIME, {"strategy": "leave_one_out"}])
def test_where_the_users_are_sessions_no_finding_counts_users(split):
    def counting_users(events):
        said = (f"{c.headline} {c.message}" for c in audit(events, split=split).checks)
        return [text for text in said if re.search(r"(\d|test|median|same) user", text)]

    visits = crowd([0, 3, 6, 9, 12, 15])
    assert counting_users(visits)
    assert not counting_users(visits.rename({"user_id": "session_id"}))
