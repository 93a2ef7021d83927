"""How events are spread over users and items."""

import polars as pl
import pytest

from splitaudit.errors import ConfigError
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


def shop(purchases_by_regulars):
    """Regulars have five views each, and a purchase is theirs or a passer-by's only event."""
    views = crowd(range(5)).with_columns(event=pl.lit("view"))
    purchases = crowd([6], users=30, first_user=0 if purchases_by_regulars else 500)
    return together(views, purchases.with_columns(event=pl.lit("purchase")))


def test_the_loss_of_one_event_type_is_told():
    planted, clean = (audit(shop(own), preprocess=[{"step": "core", "users": 2}]) for own in (0, 1))
    found = twins("filter-loss", planted, clean, "warning", (30, 30))
    assert found.message.startswith("30 of 30 events of the type `purchase` (100%) were removed")


def test_an_event_type_that_a_filter_leaves_out_is_no_loss():
    steps = [{"step": "filter", "column": "event", "in": ["view"]}]
    assert audit(shop(True), preprocess=steps).check("filter-loss").status == "ok"


def test_what_a_supplied_split_filtered_out_is_not_passed():
    found = audit(None, {"train": crowd([1]), "test_target": crowd([2])})
    assert found.check("filter-loss").status == "skipped"


@pytest.mark.parametrize(
    "config",
    [
        {"split": {"strategy": "global_time", "target_events": ["purchase", "wish"]}},
        {"preprocess": [{"step": "filter", "column": "event", "in": ["view", "purchse"]}]},
    ],
)
def test_an_event_type_that_never_occurs_is_refused(config):
    with pytest.raises(ConfigError, match=r"lists '(wish|purchse)', but no event has that type"):
        audit(shop(True), **config)
