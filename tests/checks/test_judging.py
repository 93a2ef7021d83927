"""Limits, waivers and causes turn findings into alerts."""

from datetime import UTC, datetime

import pytest

from splitaudit.errors import ConfigError
from splitaudit.pipeline.auditor import Auditor
from tests.checks.twins import LOO, crowd
from tests.logs import audit, log, study

TIED = log(ann="tea@1 jam@1", bob="tea@1 jam@2")  # One event in four collides.
NAME = "timestamp-collisions"


@pytest.mark.parametrize(
    ("setting", "status", "limits"),
    [
        ({}, "warning", {"warning": 0.05}),
        ({"warning": 0.25}, "ok", {"warning": 0.25}),
        ({"warning": 0.2499}, "warning", {"warning": 0.2499}),
        ({"error": 0.2}, "error", {"warning": 0.05, "error": 0.2}),
        ({"error": 0.3}, "warning", {"warning": 0.05, "error": 0.3}),
        ({"warning": "off"}, "info", {}),
        ({"warning": None, "error": 0.5}, "ok", {"error": 0.5}),
        ("off", "skipped", {}),
        ("OFF", "skipped", {}),
        (False, "skipped", {}),
        ("On", "warning", {"warning": 0.05}),
    ],
)
def test_the_config_sets_lifts_or_turns_off(setting, status, limits):
    result = audit(TIED, checks={NAME: setting}).check(NAME)
    assert (result.status, result.limits) == (status, limits)


def test_a_percentage_written_as_a_limit_is_refused_and_not_passed():
    with pytest.raises(ConfigError, match=r"timestamp-collisions\.error is 10,.* write 0\.1\."):
        audit(TIED, checks={NAME: {"error": 10}})


def test_a_fact_can_be_given_a_limit():
    found = audit(TIED, checks={"short-histories": {"error": 0.5}})
    assert (found.verdict, found.alerts[0].id) == ("error", "short-histories")


def test_a_lower_limit_is_broken_from_above():
    def status(limit):
        found = audit(TIED, split=LOO, checks={"small-sample": {"warning": limit}})
        return found.check("small-sample").status

    assert (status(2), status(3)) == ("ok", "warning")


def test_a_limit_from_the_config_beats_the_allowance_for_a_protocol():
    split, checks = {"strategy": "user_holdout"}, {"cold-users": {"error": 0.5}}
    assert audit(crowd([1, 2]), split=split, checks=checks).check("cold-users").status == "error"


def test_the_raw_log_is_reported_and_the_prepared_one_judged():
    found = audit(log(ann="tea@1 tea@1 jam@2"), preprocess=[{"step": "drop_duplicates"}])
    raw, prepared = (found.check("duplicate-events", on) for on in ("raw", "prepared"))
    assert (raw.count, raw.status, prepared.status, found.verdict) == (1, "info", "ok", "ok")


@pytest.mark.parametrize(("day", "status"), [(30, "waived"), (31, "warning")])
def test_a_waiver_holds_through_its_last_day(day, status):
    made = study(TIED, checks={NAME: {"waive": "Known", "until": "2030-03-30"}})
    found = Auditor(datetime(2030, 3, day, 23, 59, tzinfo=UTC)).examine(made).audit
    result = found.check(NAME)
    assert (result.status, result.count, result.waiver.reason) == (status, 1, "Known")
    assert result.waiver.expired == ("ended on 2030-03-30" in result.message) == (day == 31)
    assert found.verdict == ("ok" if status == "waived" else "warning")


def test_a_waiver_of_what_passes_changes_nothing():
    result = audit(TIED, checks={"duplicate-events": {"waive": "Known"}}).check("duplicate-events")
    assert (result.status, result.waiver) == ("ok", None)


@pytest.mark.parametrize("setting", [{"waive": " "}, {"waive": None}, {"until": "2030-01-01"}])
def test_a_waiver_needs_a_reason(setting):
    with pytest.raises(ValueError, match="needs a reason"):
        study(TIED, checks={NAME: setting})


@pytest.mark.parametrize(("users", "status"), [(99, "skipped"), (100, "warning")])
def test_a_shift_is_judged_from_a_hundred_cases(users, status):
    result = audit(crowd([1, 2, 3, 40], users=users), split=LOO).check("gap-shift")
    assert (result.status, result.value) == (status, pytest.approx(2 / 3))


def test_alerts_with_one_cause_are_one_problem():
    found = audit(crowd([1, 1, 1]).sort("item_id"), split={"strategy": "leave_one_out"})
    [ties] = [problem for problem in found.problems if problem.lead.id == "tied-targets"]
    assert {(alert.id, alert.on) for alert in ties.others} == {
        ("tied-targets", "validation"),
        ("timestamp-collisions", "prepared"),
        ("ties-ordered-by-item", "prepared"),
    }
