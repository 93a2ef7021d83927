"""Targets that can be hit without learning anything."""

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
    for name in ("tied-targets", "timestamp-collisions", "duplicate-events"):
        assert (found.check(name).status, found.check(name).count > 0) == ("info", True)


def test_repeat_targets():
    planted, clean = last_of("jam@0 tea@1 tea@2"), last_of("tea@0 jam@1 tea@2")
    assert twins("repeat-targets", planted, clean, "warning", (1, 2)).cause == "consecutive-repeats"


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
