"""Targets that can be hit without learning anything."""

import random

import polars as pl

from tests.checks.twins import LOO, crowd, twins
from tests.logs import audit, log, table


def last_of(history, **config):
    return audit(log(ann=history, bob="fig@1 pie@2"), split=LOO, **config)


def test_tied_targets():
    found = twins("tied-targets", last_of("tea@1 jam@1"), last_of("tea@1 jam@2"), "warning", (1, 2))
    assert found.message.startswith("1 of 2 test targets (50%) has the same date as the event")


def test_ties_that_a_column_orders_are_only_reported():
    events = log(ann="tea@1 jam@1 tea@1").with_columns(click=pl.Series([3, 1, 2]))
    found = audit(events, data={"order_by": ["click"]}, split=LOO)
    for name in ("tied-targets", "timestamp-collisions"):
        assert (found.check(name).status, found.check(name).count > 0) == ("info", True)
    assert found.check("duplicate-events").count == found.check("target-in-train").count == 0


def visits(step, second="view"):
    """Forty users view an item of their own, and then go on to the one `step` further."""
    rows = [(user, 9 * user + n * step, n) for user in range(40) for n in (0, 1)]
    return audit(table(rows, event=["view", second] * 40), split=LOO)


def test_repeat_targets():
    found = twins("repeat-targets", visits(0), visits(0, "buy"), "warning", (40, 40))
    assert found.cause == "consecutive-repeats"


def test_funnel_targets():
    planted = visits(0, "buy")
    found = twins("funnel-targets", planted, visits(0), "warning", (40, 40))
    assert "no leak" in found.fix
    assert planted.check("target-in-train").count == 0


def test_what_chance_gives_a_small_log_is_no_shortcut():
    def audited(seed):
        draw = random.Random(seed)
        rows = [(user, draw.randrange(25), draw.random()) for user in range(15) for _ in range(3)]
        return audit(table(rows), split=LOO)

    names = "repeat-targets", "next-id-targets"
    results = [found.check(name) for found in map(audited, range(20)) for name in names]
    assert {result.status for result in results if result.value > 0.05} == {"info"}


def test_seen_targets():
    twins(
        "seen-targets", last_of("tea@0 jam@1 tea@2"), last_of("tea@0 jam@1 pie@2"), "info", (1, 2)
    )


def test_next_id_targets():
    def audited(step):
        return audit(table([(u, 9 * u + n * step, n) for u in range(9) for n in (0, 1)]), split=LOO)

    twins("next-id-targets", audited(1), audited(2), "warning", (9, 9))


def test_the_next_id_by_chance_in_a_small_catalogue_is_only_reported():
    found = audit(crowd([1, 2], users=300, items=8), split=LOO).check("next-id-targets")
    assert (found.status, found.value > 0.05) == ("info", True)


def test_memorised_targets():
    planted, clean = last_of("fig@1 pie@2 tea@3"), last_of("pie@1 fig@2 tea@3")
    twins("memorised-targets", planted, clean, "info", (1, 2))
