"""What a log's times can and cannot tell."""

import random

import polars as pl
import pytest

from tests.checks.twins import LOO, crowd, supplied, together, traffic, twins
from tests.logs import START, audit, log, table


def test_no_timestamps():
    events = log(ann="tea@2 jam@1")
    planted = audit(events, data={"time": "none"}, split=LOO)
    twins("no-timestamps", planted, audit(events), "unverified", 1)
    assert planted.check("future-training").status == "skipped"
    assert audit(events, data={"time": "none"}).verdict == "warning"  # There is no split.


POSITION = pl.int_range(pl.len()).over("user_id")


@pytest.mark.parametrize(
    ("times", "says"),
    [
        (POSITION, "restarts for each user"),
        (POSITION // 2 + 1, "restarts for each user"),
        (POSITION - pl.len().over("user_id"), "restarts for each user"),
        (START + POSITION, "restarts for each user"),
        (pl.lit(START), "the same time"),
        (pl.when(pl.int_range(pl.len()) % 5 == 0).then("timestamp").otherwise(0), "the same time"),
    ],
    ids=["position", "basket number", "counted back", "as seconds", "constant", "placeholders"],
)
def test_times_that_cannot_order_users_leave_a_split_unverified(times, says):
    lengths = random.Random(0).choices(range(2, 12), k=60)
    events = table([(u, u + n, u + n / 7) for u, size in enumerate(lengths) for n in range(size)])
    found = audit(events.with_columns(timestamp=times), split=LOO)
    assert (found.verdict, found.check("future-training").status) == ("unverified", "skipped")
    assert says in found.check("no-timestamps").message


def test_week_numbers_are_a_shared_clock_though_most_users_begin_in_the_first():
    draw = random.Random(0)
    rows = [(user, item, draw.randrange(4)) for user in range(60) for item in range(12)]
    events = pl.DataFrame(rows, ["user_id", "item_id", "timestamp"], orient="row")
    assert audit(events, split=LOO).check("no-timestamps").status == "ok"


def test_timestamp_collisions():
    planted, clean = log(ann="tea@1 jam@1 fig@1", bob="tea@1"), log(ann="tea@1 jam@2", bob="tea@1")
    twins("timestamp-collisions", audit(planted), audit(clean), "warning", (2, 4))


@pytest.mark.parametrize("descending", [False, True])
def test_ties_ordered_by_item(descending):
    clean = crowd([1, 1, 2])
    planted = clean.sort("item_id", descending=descending)
    count = 0 if descending else 120
    found = twins("ties-ordered-by-item", audit(planted), audit(clean), "warning", (count, 120))
    assert found.message.endswith("so a model can learn the order.")
    shuffled = audit(planted, preprocess=[{"step": "shuffle_ties"}])
    assert shuffled.check("ties-ordered-by-item").status == "ok"


@pytest.mark.parametrize(
    ("seconds", "says"), [(86_400, "1 day. The log has dates only"), (128, "128 seconds. That is")]
)
def test_coarse_timestamps(seconds, says):
    clean = crowd([1, 2, 2.3456, 7.7, 9.01])
    planted = clean.with_columns(pl.col("timestamp") // seconds * seconds)
    assert says in twins("coarse-timestamps", audit(planted), audit(clean), "info", seconds).message


@pytest.mark.parametrize("stray", [0, 2_140_000_000])
def test_implausible_times(stray):
    clean = crowd([0, 5, 10.5])
    planted = together(clean, clean.head(2).with_columns(timestamp=pl.lit(stray, pl.Int64)))
    found = twins("implausible-times", audit(planted), audit(clean), "warning", (2, 362))
    assert "from: 2023-11-15, until: 2023-11-26" in found.fix


def test_logging_gaps():
    week = [60] * 5 + [2, 0]
    planted, clean = traffic([*week * 2, 60, 0, 3, *week[3:], *week * 2]), traffic(week * 5)
    found = twins("logging-gaps", audit(planted), audit(clean), "warning", (2, 25))
    assert "2 days from 2023-11-30, with 3 events against a usual 120" in found.message


def test_a_long_outage_is_a_gap_from_end_to_end():
    assert audit(traffic([40] * 15 + [0] * 70 + [40] * 15)).check("logging-gaps").count == 70


@pytest.mark.parametrize(
    "per_day",
    [
        [round(random.Random(day).lognormvariate(3.5, 1.3)) for day in range(120)],
        [1] * 5 + [60] * 35,
        [round(10 * 1.1**day) for day in range(40)],
        ([700] * 5 + [0, 0]) * 2 + [700] * 2,
    ],
    ids=["bursts", "a trickle before the start", "growth", "closed at weekends"],
)
def test_a_log_s_own_way_is_neither_gap_nor_spike(per_day):
    found = audit(traffic(per_day))
    assert (found.check("logging-gaps").count, found.check("traffic-spikes").count) == (0, 0)


def test_a_short_log_of_dates_is_judged_by_the_day():
    assert "That is 1 day from" in audit(crowd([0, 1, 2, 4, 5, 6])).check("logging-gaps").message


def test_a_sparse_log_has_no_usual_traffic():
    assert audit(traffic([3] * 40)).check("logging-gaps").status == "skipped"


def test_traffic_spikes():
    planted, clean = (traffic([30] * 15 + [size] + [30] * 15) for size in (100, 80))
    twins("traffic-spikes", audit(planted), audit(clean), "info", (1, 31))


def test_a_few_busy_days_do_not_clear_a_sparse_log():
    found = audit(traffic([9] * 300 + [30] * 40 + [9] * 100)).check("logging-gaps")
    assert found.status == "skipped"
    found = audit(traffic([1] * 50 + [90] * 60)).check("logging-gaps")
    assert (found.status, found.total < 60) == ("ok", True)
    assert f"{110 - found.total} more days are too quiet to judge" in found.message


ROW = pl.int_range(pl.len())


def in_turns():
    """Users who are all active throughout, in order of time."""
    draw = random.Random(0)
    rows = [(draw.randrange(150), draw.randrange(40), n / 300 + n % 7 / 1e4) for n in range(3000)]
    return table(rows).sort("timestamp")


def test_row_numbers_are_times_only_where_the_users_take_turns():
    by_time, by_user = (
        audit(events.with_columns(timestamp=ROW), split={"strategy": "global_time"})
        for events in (in_turns(), in_turns().sort("user_id", "timestamp"))
    )
    assert "sorted by user" in twins("no-timestamps", by_user, by_time, "unverified").message


@pytest.mark.parametrize(
    ("train", "test", "says"),
    [(ROW, ROW, "in each file"), (ROW + 1, ROW + 1, "in each file"), (0, 1, "the same time")],
    ids=["rows from 0", "rows from 1", "the subset's number"],
)
def test_a_counter_of_each_file_s_own_leaves_a_split_unverified(train, test, says):
    def numbered(train, test):
        past, future = in_turns()[:2400], in_turns()[2400:]
        return supplied(
            train=past.with_columns(timestamp=train),
            test_target=future.with_columns(timestamp=test),
        )

    planted, clean = numbered(train, test), numbered(ROW, ROW + 2400)
    assert says in twins("no-timestamps", planted, clean, "unverified").message
    assert planted.verdict == "unverified"


def test_targets_stamped_with_one_instant_leave_a_split_unverified():
    past, future = in_turns()[:2400], in_turns()[2400:]
    stamped = future.with_columns(pl.col("timestamp").max() + 4321)
    planted, clean = (supplied(train=past, test_target=own) for own in (stamped, future))
    assert "one and the same" in twins("tied-cut", planted, clean, "unverified", 1).message


def test_long_baskets():
    def audited(day):
        rows = [("ann", "tea", 1.0), ("ann", "fig", 1.5), ("ann", "jam", 2.0), ("ann", "pie", day)]
        later = table([("ann", "nut", 5.0)], order=["c"])
        files = {"train": table(rows, order=[*"aabb"]), "test_target": later}
        return audit(None, files, data={"basket": "order"})

    twins("long-baskets", audited(9.0), audited(3.0), "error", (1, 5))
