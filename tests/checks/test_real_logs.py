"""On public data, these problems are true and worth reading, and there are no others."""

import pytest

from tests.logs import audit

CORE = [{"step": "core", "users": 5, "items": 5, "drop_consecutive_repeats": True}]
GTS = {"preprocess": CORE, "split": {"strategy": "global_time"}}
LOO = {"preprocess": CORE, "split": {"strategy": "leave_one_out"}}
SESSIONS = "splits/gru4rec-yoochoose/yoochoose-clicks-100k_train_full.txt"
TAOBAO = {"user": 1, "item": 2, "time": 5}
DIGINETICA = {"user": "session_id", "time": "eventdate", "order_by": ["timeframe"]}
CASES = [
    ("beauty/log.csv", GTS, "tied-targets cold-items newest-volume"),
    ("beauty/log.csv", LOO, "future-training! tied-targets newest-volume"),
    ("beauty/gts-last", {}, "unordered-input tied-targets cold-users"),
    ("beauty/gts-all", {}, "cold-users cold-items gap-shift timestamp-collisions"),
    (
        "logs/ml-latest-small/ratings.csv",
        GTS,
        "cold-users cold-items small-sample timestamp-collisions",
    ),
    ("logs/movietweetings-10K/ratings.dat", {}, ""),
    ("logs/hm/transactions_train_sample.csv", {}, "timestamp-collisions duplicate-events"),
    ("logs/taobao-userbehavior/UserBehavior.csv", {"data": TAOBAO}, ""),
    (
        "logs/diginetica/sample_train-item-views.csv",
        {"data": DIGINETICA},
        "logging-gaps consecutive-repeats",
    ),
    (SESSIONS, GTS | {"data": {"user": "SessionId"}}, "small-sample filter-loss"),
    ("splits/elliot-facebook-book", {}, "no-timestamps"),
]


@pytest.mark.parametrize(("path", "config", "problems"), CASES)
def test_the_problems(data, path, config, problems):
    leads = [problem.lead for problem in audit(data / path, **config).problems]
    assert [lead.id + "!" * (lead.status == "error") for lead in leads] == problems.split()
