"""Targets that are unlike the traffic at large."""

import pytest

from tests.checks.twins import BY_TIME, LOO, crowd, supplied, together, traffic, twins
from tests.logs import audit, log

STEADY, RETURNING = crowd([1, 2, 3, 4]), crowd([1, 2, 3, 40])


def test_gap_shift():
    found = twins(
        "gap-shift", audit(RETURNING, split=LOO), audit(STEADY, split=LOO), "warning", 2 / 3
    )
    assert (found.details["median_s"], found.details["reference_median_s"]) == (37 * 86_400, 86_400)
    assert found.details["total_variation"] == pytest.approx(2 / 3)
    assert len(found.details["edges"]) == len(found.details["targets"]) + 1


def test_gaps_that_a_random_split_turns_negative_are_part_of_its_leak():
    found = audit(crowd(range(20)), split={"strategy": "random"})
    assert (found.check("gap-shift").status, found.check("gap-shift").cause) == (
        "warning",
        "future-training",
    )


def test_protocol_mismatch():
    split = {"strategy": "leave_one_out"}
    twins(
        "protocol-mismatch", audit(RETURNING, split=split), audit(STEADY, split=split), "warning", 1
    )


def test_a_test_input_without_the_validation_is_one_problem():
    found = audit(STEADY, split={"strategy": "user_ratio"})
    [problem] = [problem for problem in found.problems if problem.lead.id == "protocol-mismatch"]
    assert [alert.id for alert in problem.others] == ["gap-shift"]
    assert "validation_share: 0" in problem.lead.fix


def test_position_shift():
    early = audit(crowd([9, 11, 12, 13]), split=BY_TIME | {"target": "successive"})
    twins("position-shift", audit(STEADY, split=LOO), early, "info", 0.75)
    assert early.check("position-shift").value == 0.25


def test_activity_shift():
    few_return = together(crowd([1, 2, 11]), crowd([3], first_user=200))
    planted, clean = audit(few_return, split=BY_TIME), audit(crowd([1, 2, 11]), split=BY_TIME)
    twins("activity-shift", planted, clean, "info", 0.5)


def test_popularity_shift():
    def audited(targets):
        return supplied(train=log(ann="tea@1 tea@2 tea@3 jam@4"), test_target=log(ann=targets))

    planted, clean = audited("jam@5 fig@6"), audited("tea@5 jam@6 tea@7 tea@8")
    assert twins("popularity-shift", planted, clean, "info", 0.75).details["targets"][-1] == 1


@pytest.mark.parametrize("days_after", [0, 1], ids=["on the last day", "before the end"])
def test_unusual_period(days_after):
    def audited(sale):
        split = BY_TIME | {"test_from": "2023-12-13", "target": "all"}
        return audit(traffic([120] * 28 + [sale] + [120] * days_after), split=split)

    twins("unusual-period", audited(600), audited(150), "warning", (600, 600 + 120 * days_after))
