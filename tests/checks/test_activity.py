"""How events are spread over users and items."""

from tests.checks.twins import crowd, together, twins
from tests.logs import audit, log, table


def test_one_day_users():
    planted, clean = (log(ann=f"tea@1 jam@{day}", bob="tea@1 jam@9") for day in (1.99, 2))
    twins("one-day-users", audit(planted), audit(clean), "info", (1, 2))


def test_short_histories():
    twins("short-histories", audit(crowd(range(4))), audit(crowd(range(5))), "info", (120, 120))


def test_heavy_users():
    planted, clean = (
        together(crowd([1, 2]), crowd(range(events), users=1, first_user=999))
        for events in (101, 99)
    )
    found = twins("heavy-users", audit(planted), audit(clean), "warning", (101, 341))
    assert "above: 100}" in found.fix


def test_one_of_two_users_is_not_far_beyond_the_rest():
    events = together(crowd([1], users=1), crowd(range(99), users=1, first_user=5))
    assert audit(events).check("heavy-users").status == "info"


def test_popularity_skew():
    clean = table([(item, item, 1) for item in range(100)])
    planted = together(clean, table([(user, 7, 2) for user in range(100)]))
    twins("popularity-skew", audit(planted), audit(clean), "info", (101, 200))


def test_filter_loss():
    events = log(ann="tea@1 jam@2 pie@3", bob="tea@1 jam@2", cat="tea@1")
    planted, clean = (audit(events, preprocess=[{"step": "core", "users": n}]) for n in (3, 2))
    found = twins("filter-loss", planted, clean, "warning", (2, 3))
    assert found.details == {"events": 0.5, "items": 0}


def test_a_sample_is_no_loss_to_warn_of():
    found = audit(crowd([1, 2]), preprocess=[{"step": "sample_users", "share": 0.1}])
    assert (found.check("filter-loss").value, found.check("filter-loss").status) == (0.9, "info")
