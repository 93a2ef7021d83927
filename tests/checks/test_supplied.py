"""Faults of the code that wrote a supplied split, and the sound splits that resemble them."""

from functools import cache

import numpy as np
import polars as pl
import pytest

import splitaudit
from splitaudit.engines.local import Local
from tests.checks.twins import supplied, twins
from tests.logs import DAY, START, audit, log

USER, ITEM, TIME = pl.col("user_id"), pl.col("item_id"), pl.col("timestamp")
POSITION = pl.int_range(pl.len()).over("user_id")
FROM_END = pl.len().over("user_id") - POSITION


@cache
def steady(users=600, items=700, lengths=(8, 16), seed=0):
    """Users with different items from a long tail, at any time of 100 days, in time order."""
    rng = np.random.default_rng(seed)
    weights = rng.permutation(1 / (np.arange(items) + 5))
    counts = rng.integers(*lengths, users)
    chosen = [rng.choice(items, n, replace=False, p=weights / weights.sum()) for n in counts]
    times = START + rng.choice(100 * DAY, counts.sum(), replace=False)
    owners = np.repeat(np.arange(users), counts)
    events = {"user_id": owners, "item_id": np.concatenate(chosen), "timestamp": times}
    return pl.DataFrame(events).sort(TIME)


def news(events, life, seed=0):
    """Twenty new items a day, each read for about `life` days."""
    rng = np.random.default_rng(seed)
    days = np.sort(rng.random(events)) * 60
    items = ((days - rng.exponential(life, events)) * 20).astype(int) + 900
    users, times = rng.integers(events // 8, size=events), START + (days * DAY).astype(int)
    return pl.DataFrame({"user_id": users, "item_id": items, "timestamp": times})


def by(held, events):
    return {"train": events.filter(~held), "test_target": events.filter(held)}


def cut(events, share=0.85):
    return by(TIME.quantile(share) < TIME, events)


def with_test(files, *columns):
    return supplied(train=files["train"], test_target=files["test_target"].with_columns(*columns))


def histories(events):
    return dict(events.group_by(USER).agg(ITEM).sort(USER).iter_rows())


def listed(train, test, **config):
    """Audits rows of a user, a history and a target."""

    def frame(rows):
        cells = [(user, " ".join(map(str, history)), item) for user, history, item in rows]
        return pl.DataFrame(cells, ["user_id", "item_id_list", "item_id"], orient="row")

    return audit(None, {"train": frame(train), "test_target": frame(test)}, **config)


def test_renumbered_items():
    files = cut(steady())
    planted = with_test(files, ITEM.rank("dense"))
    assert "encoder" in twins("renumbered-items", planted, supplied(**files), "error").message
    assert planted.check("popularity-mismatch").cause == "renumbered-items"


def test_one_encoder_that_met_the_test_first_is_sound():
    events = steady().reverse().with_row_index()
    events = events.with_columns(item_id=pl.col("index").min().over(ITEM).rank("dense"))
    assert supplied(**cut(events.drop("index"))).check("renumbered-items").status == "ok"


@pytest.mark.parametrize("columns", [[], ["timestamp"]], ids=["times", "no times"])
def test_popularity_mismatch(columns):
    files = {name: rows.drop(columns) for name, rows in cut(steady()).items()}
    planted = with_test(files, (ITEM + 1) % 700)
    twins("popularity-mismatch", planted, supplied(**files), "warning")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("held", [TIME.quantile(0.8) < TIME, FROM_END == 1], ids=["cut", "last"])
def test_neither_chance_nor_drift_is_a_mismatch(held, seed):
    for events in steady(150, 3000, seed=seed), news(20_000, 0.3, seed), news(20_000, 3, seed):
        found = supplied(**by(held, events))
        assert {"popularity-mismatch", "renumbered-items"}.isdisjoint(a.id for a in found.alerts)


def test_unordered_input():
    planted = supplied(
        train=log(ann="tea@1 jam@2", bob="pie@2"),
        test_input=log(ann="tea@1 jam@2", bob="pie@2").reverse(),
        test_target=log(ann="pie@5"),
    )
    clean = supplied(
        train=log(ann="tea@1 jam@2", bob="pie@2"),
        test_input=log(ann="tea@1 jam@2", bob="pie@2"),
        test_target=log(ann="pie@5"),
    )
    twins("unordered-input", planted, clean, "warning", (1, 2))


def test_unordered_targets():
    def held_out(rows, **split):
        files = {"train": log(cy="tea@1"), "test_target": log(ann=rows, bob="tea@4 jam@5")}
        return audit(None, files, split={"strategy": "supplied", **split})

    planted, clean = (held_out(rows, target="last") for rows in ("pie@3 fig@2", "fig@2 pie@3"))
    twins("unordered-targets", planted, clean, "warning", (1, 2))
    assert held_out("pie@3 fig@2").check("unordered-targets").status == "skipped"


def test_outdated_input():
    files = by(FROM_END == 1, steady())
    planted, clean = (
        supplied(**files, test_input=files["train"].filter(kept))
        for kept in (POSITION < 10, FROM_END <= 10)
    )
    long = files["train"].filter(POSITION == 10).height
    twins("outdated-input", planted, clean, "warning", (long, long))


def test_an_input_that_lacks_only_the_validation_is_not_outdated():
    events = steady()
    train, validation, test = (
        events.filter(f) for f in (FROM_END > 2, FROM_END == 2, FROM_END == 1)
    )
    files = {"train": train, "validation_target": validation, "test_input": train}
    assert audit(events, files | {"test_target": test}).check("outdated-input").status == "skipped"


def test_lists_that_keep_the_oldest_items_are_outdated():
    own = histories(steady(100))
    train = [(u, h[max(k - 5, 0) : k], h[k]) for u, h in own.items() for k in range(1, len(h) - 1)]
    planted, clean = (
        listed(train, [(user, items[kept], items[-1]) for user, items in own.items()])
        for kept in (slice(5), slice(-6, -1))
    )
    assert planted.check("outdated-input").status == "warning"
    assert clean.check("outdated-input").status == "ok"


def prefixes(sessions):
    return [(items[:k], items[k]) for items in sessions for k in range(1, len(items))]


def under_new_ids(train, test, **config):
    rows = [(number, *row) for number, row in enumerate([*train, *test])]
    return listed(rows[: len(train)], rows[len(train) :], **config)


def test_shared_sequences():
    sessions = [*histories(steady(800, lengths=(3, 9))).values()]
    rows = prefixes(sessions)
    held = np.random.default_rng(0).random(len(rows)) < 0.2
    sides = ([row for row, h in zip(rows, held, strict=True) if h == side] for side in (0, 1))
    clean = under_new_ids(prefixes(sessions[:600]), prefixes(sessions[600:]))
    assert twins("shared-sequences", under_new_ids(*sides), clean, "error").value > 0.5


def test_chance_among_long_sequences_counts_every_prefix():
    """Two of ten sequences share 22 items, so 6 of the 110 prefixes of 20 items or more recur."""
    train = [[*range(100 * n, 100 * n + 30)] for n in range(10)]
    train[1][:22] = train[0][:22]
    sides = train, [train[5][:25], [*range(5000, 5025)]]
    rows = ([(items[:-1], items[-1]) for items in side] for side in sides)
    found = under_new_ids(*rows).check("shared-sequences")
    assert (found.count, found.total) == (1, 2)
    assert found.details["by_chance"] == pytest.approx(2 * 6 / 110)


def test_few_targets_can_show_shared_sequences_but_not_rule_them_out():
    rows = prefixes([*histories(steady(300, lengths=(3, 9))).values()])
    assert under_new_ids(rows, rows[:40]).check("shared-sequences").status == "error"
    assert under_new_ids(rows[60:], rows[:40]).check("shared-sequences").status == "skipped"


@pytest.mark.parametrize("held", [FROM_END == 1, TIME > START + 90 * DAY, ITEM % 9 == 0])
def test_one_encoder_that_met_a_sparse_test_first_is_not_two(held):
    files = by(held, steady(items=6000).with_columns(ITEM + (TIME - START) // (20 * DAY) * 7))
    met = pl.concat([files["test_target"], files["train"]])["item_id"].unique(maintain_order=True)
    number = ITEM.replace_strict(met, pl.int_range(len(met), eager=True))
    found = supplied(**{name: rows.select(USER, number) for name, rows in files.items()})
    assert found.check("renumbered-items").status == "ok"


@pytest.mark.parametrize("items", [5, 30, 300])
@pytest.mark.parametrize("stray", [0.05, 0.3, 0.8])
def test_sequences_that_recur_by_chance_are_not_shared(items, stray):
    """Visitors mostly walk down one list, as they do through the pages of a shop."""
    rng = np.random.default_rng(items)

    def visit():
        size = 2 + rng.geometric(0.3)
        steps = np.where(rng.random(size) < stray, rng.integers(items, size=size), 1)
        return ((rng.zipf(1.5) + np.cumsum(steps)) % items + 1).tolist()

    sessions = [visit() for _ in range(900)]
    found = under_new_ids(prefixes(sessions[:750]), prefixes(sessions[750:]))
    assert found.check("shared-sequences").status != "error"


def test_target_in_train_lists():
    own, rng = histories(steady(200)), np.random.default_rng(0)
    test = [(user, items[:-1], items[-1]) for user, items in own.items()]

    def trained_on(end):
        windows = {user: rng.permutation(items[:end][-6:]).tolist() for user, items in own.items()}
        return listed([(user, items[:-1], items[-1]) for user, items in windows.items()], test)

    twins("target-in-train-lists", trained_on(None), trained_on(-1), "error", (200, 200))


@pytest.mark.parametrize("longest", [3, 10, 50])
@pytest.mark.parametrize("items", [10, 100, 2000])
def test_real_repeats_are_not_targets_in_lists(items, longest):
    own = np.random.default_rng(0).integers(1, items, (150, 25)).tolist()

    def rows(places):
        return [(u, h[max(k - longest, 0) : k], h[k]) for u, h in enumerate(own) for k in places]

    assert listed(rows(range(1, 24)), rows([24])).check("target-in-train-lists").status != "error"


@pytest.fixture(params=[[], ["timestamp", "rating"]], ids=["times", "dated from the log"])
def beside(request):
    def audited(events, files):
        return audit(
            events, {n: rows.drop(request.param, strict=False) for n, rows in files.items()}
        )

    return audited


def test_lost_events(beside):
    events = steady()
    planted, clean = beside(events, cut(events.filter(USER < 500))), beside(events, cut(events))
    found = twins("lost-events", planted, clean, "warning")
    assert 0.9 < found.count / events.filter(USER >= 500).height <= 1
    assert "users who are missing" in found.message


CUT = {"strategy": "global_time", "quantile": 0.7, "validation": "none"}
LOO = {"strategy": "leave_one_out"}


@pytest.mark.parametrize(
    ("steps", "split"),
    [
        ([{"step": "core", "users": 6, "items": 8}], LOO),
        ([{"step": "core", "users": 9, "items": 5, "rounds": 1}], LOO),
        ([{"step": "drop_heavy_users", "quantile": 0.7}], LOO),
        ([{"step": "filter", "column": "rating", "min": 3}, {"step": "core", "users": 5}], LOO),
        ([], LOO | {"cold_items": "drop"}),
        ([], CUT | {"target": "all", "cold_items": "drop", "cold_users": "drop"}),
        ([], CUT | {"target": "first"}),
        ([], CUT | {"target": "last"}),
        ([], CUT | {"target": "all", "gap": "9d", "test_window": "9d", "train_window": "30d"}),
        ([], CUT | {"target": "all", "validation": "by_time", "gap": "5d"}),
    ],
)
def test_the_usual_filters_explain_what_a_split_lacks(steps, split, beside):
    events = steady(lengths=(2, 16), items=1500).with_columns(rating=TIME % 5 + 1)
    made = splitaudit.report(events, {"preprocess": steps, "split": split})
    names = [name for name in made.stats if name.endswith(("train", "target"))]
    keys = {"user_id": "user", "item_id": "item"}
    files = {n: events.join(made.table(n).select(**keys), on=[*keys], how="semi") for n in names}
    found = beside(events, files).check("lost-events")
    assert found.status == "ok"
    assert found.details


def with_users(events, least):
    return events.filter(USER.n_unique().over(ITEM) >= least)


def top_items(events):
    return events.filter(ITEM.is_in(events["item_id"].value_counts(sort=True)[:300, 0].implode()))


@pytest.mark.parametrize("prepare", [lambda events: with_users(events, 4), top_items])
def test_filters_explain_losses_in_any_order_and_way_of_counting(prepare, beside):
    events = steady(items=1500)
    events = pl.concat([events, events[::2].with_columns(TIME + 1)]).sort(TIME)
    files = cut(prepare(events).filter(TIME > START + 20 * DAY))
    assert beside(events, files).check("lost-events").count == 0


def test_sessions_that_a_cold_filter_leaves_too_short_are_not_lost():
    events = steady(1500, items=9000, lengths=(2, 5))
    train, test = cut(events.with_columns(timestamp=START + USER * 900 + POSITION), 0.6).values()
    test = test.filter(ITEM.is_in(train["item_id"].implode())).filter(pl.len().over(USER) > 1)
    whole = events.with_columns(timestamp=START + USER * 900 + POSITION)
    straddling = train.head(2).with_columns(timestamp=test["timestamp"].max() + POSITION)
    files = {"train": train, "test_target": pl.concat([test, straddling])}
    assert audit(pl.concat([whole, straddling]), files).check("lost-events").count == 0


def folds(folder, tests, events=None):
    """Audits a folder of folds, each with these rows as its test and the others as its train."""
    events = steady(200) if events is None else events
    for number, held in enumerate(tests, 1):
        (own := folder / f"fold_{number}").mkdir(parents=True)
        events.filter(held).write_csv(own / "test.csv")
        events.filter(~held).write_csv(own / "train.csv")
    return audit(folder)


def drawn(seed):
    return np.random.default_rng(seed).random(steady(200).height)


def test_overlapping_folds(tmp_path):
    planted, clean = (
        folds(tmp_path / name, [(drawn(0) - fold / 5) % 1 < width for fold in range(5)])
        for name, width in (("planted", 0.22), ("clean", 0.2))
    )
    assert "partition" in twins("overlapping-folds", planted, clean, "warning").message


@pytest.mark.parametrize(
    ("tests", "status", "words"),
    [
        ([drawn(seed) < 0.2 for seed in range(5)], "info", "Independent draws"),
        ([drawn(0) < 0.2] * 3, "warning", "one seed"),
        ([TIME.quantile(share) < TIME for share in (0.7, 0.72, 0.74)], "info", "no partition"),
    ],
)
def test_folds_that_are_no_partition_are_told_apart(tests, status, words, tmp_path):
    for found in folds(tmp_path, tests).across_folds["overlapping-folds", "test"]:
        assert found.status == status
        assert words in found.message


def test_the_results_are_the_same_on_any_number_of_shards():
    events = steady()
    files = by((USER > 400) & (FROM_END == 1), events.filter(USER % 7 > 0))
    files["test_input"] = files["train"].filter(USER > 400, POSITION < 9)
    sessions = [*histories(steady(300, lengths=(3, 9))).values()]

    def results(engine):
        shared = under_new_ids(prefixes(sessions[:250]), prefixes(sessions[200:]), engine=engine)
        return audit(events, files, engine).checks, shared.checks

    assert results(Local(shard_events=500)) == results(None)
