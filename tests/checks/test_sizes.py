"""Holdouts that are too small, too long or too late."""

import pytest

from tests.checks.twins import BY_TIME, LOO, crowd, together, twins
from tests.logs import audit, log, table


def test_small_sample():
    planted, clean = (audit(crowd([1, 2], users=users), split=LOO) for users in (999, 1000))
    found = twins("small-sample", planted, clean, "warning", 999)
    assert found.details["margin"] == pytest.approx(0.0186, abs=1e-4)


def test_size_drift():
    split = {"strategy": "global_time", "quantile": 0.6, "validation": "none"}
    planted, clean = crowd([1, 2, 3, 4, 5, 6, 6, 6, 6, 7]), crowd(range(10))
    twins("size-drift", audit(planted, split=split), audit(clean, split=split), "warning", 0.75)


def test_long_target_window():
    planted, clean = (
        audit(crowd([0, 11, end]), split=BY_TIME | {"target": "all"}) for end in (44, 12)
    )
    assert "test_window: 3d" in twins("long-target-window", planted, clean, "warning", 0.75).fix


def test_a_window_stretched_by_a_stray_time_is_part_of_that_alert():
    events = together(crowd([0, 3, 6, 11]), table([(0, 1, 5000)]))
    assert audit(events, split=BY_TIME).check("long-target-window").cause == "implausible-times"


def test_stale_model():
    split = BY_TIME | {"retrain_every": "3d"}
    planted, clean = (audit(log(ann=f"tea@9 jam@{day}"), split=split) for day in (13, 12))
    assert "test_window: 3d" in twins("stale-model", planted, clean, "warning", 4 * 86_400).fix
    assert audit(log(ann="tea@9 jam@99"), split=BY_TIME).check("stale-model").status == "info"
