"""The same item, again."""

import pytest

from tests.checks.twins import BY_TIME, crowd, together, twins
from tests.logs import audit, log, table


def test_duplicate_events():
    planted, clean = log(ann="tea@1 jam@1 tea@1"), log(ann="tea@1 jam@1 tea@2", bob="tea@1")
    found = twins("duplicate-events", audit(planted), audit(clean), "warning", (1, 3))
    assert [example.row for example in found.examples] == [3]


def test_a_log_written_twice_is_one_problem():
    events = crowd([9, 9.5, 10.5], users=1000)
    [problem] = audit(together(events, events), split=BY_TIME).problems
    assert {alert.id for alert in (problem.lead, *problem.others)} >= {
        "duplicate-events",
        "timestamp-collisions",
        "consecutive-repeats",
        "target-in-input",
        "tied-targets",
        "repeat-targets",
        "gap-shift",
    }


def test_repeat_events():
    planted, clean = log(ann="tea@1 jam@2 tea@3", bob="tea@1"), log(ann="tea@1 jam@2", bob="tea@1")
    found = twins("repeat-events", audit(planted), audit(clean), "info", (1, 4))
    assert found.details == {"users": 1, "total_users": 2}


def test_consecutive_repeats():
    planted, clean = log(ann="tea@1 tea@2 tea@3 jam@9"), log(ann="tea@1 jam@2 tea@3", bob="tea@4")
    found = twins("consecutive-repeats", audit(planted), audit(clean), "warning", (2, 4))
    assert found.details == {"median_gap_s": 86_400, "median_gap_without_s": 8 * 86_400}


@pytest.mark.parametrize(
    ("column", "data"),
    [({"event": ["cart", "buy"]}, {}), ({"label": [0, 1]}, {}), ({"n": [1, 2]}, {"order_by": "n"})],
)
def test_rows_that_a_column_tells_apart_are_neither_counted_nor_dropped(column, data):
    events = table([("ann", "tea", 1)] * 2, **column)
    found = audit(together(events, events), data=data, preprocess=[{"step": "drop_duplicates"}])
    assert (found.check("duplicate-events", "raw").count, found.stats["prepared"].events) == (2, 2)


def test_without_times_a_purchase_is_no_duplicate_of_its_view():
    events = table([("ann", "tea", 1)] * 3, event=["view", "buy", "view"])
    found = audit(events, data={"time": "none"}, preprocess=[{"step": "drop_duplicates"}])
    assert found.stats["prepared"].by_event == {"buy": 1, "view": 1}
    assert "drop_repeats" not in found.check("repeat-events").fix
