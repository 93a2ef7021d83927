"""Rows and subsets that are not what they claim to be."""

import random

import polars as pl
import pytest

import splitaudit
from tests.checks.twins import BY_TIME, LOO, crowd, supplied, together, twins
from tests.dating import splits
from tests.logs import DAY, audit, log, table

TRAIN = log(ann="tea@1 jam@2", bob="pie@2")


def test_empty_subset():
    split = {"strategy": "global_time", "quantile": 0.5, "validation": "none"}
    planted = audit(log(ann="tea@1 jam@2 pie@2"), split=split)
    clean = audit(log(ann="tea@1 jam@2 pie@3"), split=split)
    twins("empty-subset", planted, clean, "error", (1, 2))
    assert planted.check("future-training").status == "skipped"


def test_an_empty_train_is_one_problem():
    found = audit(crowd([11, 12]), split=BY_TIME | {"target": "all"})
    assert [p.lead.id for p in found.problems] == ["empty-subset", "small-sample"]


def test_target_in_train():
    planted = supplied(train=TRAIN, test_target=log(ann="jam@2 tea@7", bob="jam@2"))
    clean = supplied(train=TRAIN, test_target=log(ann="jam@3 tea@7", bob="jam@2"))
    found = twins("target-in-train", planted, clean, "error", (1, 3))
    assert [(e.row, e.item) for e in found.examples] == [(1, "jam")]
    assert [p.lead.id for p in planted.problems if p.lead.status == "error"] == ["target-in-train"]
    assert planted.check("seen-targets").count == 2


def test_on_dates_alone_a_shared_row_is_still_an_error_but_the_doubt_is_told():
    def message(train, test):
        return supplied(train=log(ann=train), test_target=log(ann=test)).check("target-in-train")

    assert message("tea@1 jam@2", "jam@2").status == "error"
    assert "dates alone" in message("tea@1 jam@2", "jam@2").message
    assert "dates alone" not in message("tea@1 jam@2.3", "jam@2.3").message


def test_target_in_input():
    target = log(ann="pie@5", bob="tea@6")
    planted = supplied(train=TRAIN, test_input=together(TRAIN, target), test_target=target)
    clean = supplied(train=TRAIN, test_input=TRAIN, test_target=target)
    twins("target-in-input", planted, clean, "error", (2, 2))
    assert planted.check("target-in-train").count == 0
    assert {alert.id for alert in planted.problems[0].others} == {"tied-targets"}


def test_validation_in_test():
    validation = log(ann="pie@4", bob="tea@4")
    planted = supplied(train=TRAIN, validation_target=validation, test_target=log(ann="pie@4"))
    clean = supplied(train=TRAIN, validation_target=validation, test_target=log(ann="pie@5"))
    twins("validation-in-test", planted, clean, "error", (1, 1))
    assert planted.check("target-in-input").cause == "validation-in-test"


@pytest.mark.parametrize(
    ("history", "flagged"),
    [
        ("tea@1 jam@2 fig@3 fig@3", {"target-in-input", "validation-in-test"}),
        ("tea@1 fig@3 fig@3 fig@3", {"target-in-input", "validation-in-test", "target-in-train"}),
    ],
)
def test_separate_rows_that_look_alike_are_one_warning(history, flagged):
    found = audit(log(ann=history), split={"strategy": "leave_one_out"})
    [problem] = [p for p in found.problems if p.lead.cause == "duplicate-events"]
    assert found.verdict == "warning"
    assert {a.id for a in (problem.lead, *problem.others)} > {*flagged, "duplicate-events"}
    assert "drop_duplicates" not in problem.lead.fix  # With dates alone they may be real clicks.
    timed = audit(log(ann=history.replace("@3", "@3.3")), split={"strategy": "leave_one_out"})
    assert "drop_duplicates" in timed.check("target-in-input").fix


def test_a_row_doubled_within_a_supplied_sequence_is_no_error():
    files = {"train": TRAIN, "test_target": log(cat="tea@5 jam@6 jam@6")}
    found = audit(None, files, split={"strategy": "supplied", "target": "last"})
    assert (found.check("target-in-input").count, found.verdict) == (1, "warning")


@pytest.mark.parametrize("column", ["user_id", "item_id", "timestamp"])
def test_unusable_rows(column):
    clean = log(ann="tea@1 jam@2 pie@3")
    holed = clean.with_columns(pl.when(pl.int_range(3) < 2).then(column).alias(column))
    planted = audit(holed, split=LOO)
    found = twins("unusable-rows", planted, audit(clean), "warning", (1, 3))
    assert [example.row for example in found.examples] == [3]
    assert planted.stats["test_target"].last_time == clean["timestamp"][1]


TIME = pl.col("timestamp")


def steady(items=10**6):
    """Ten days of 200 users, cut at noon on the last: all events, those before and those after."""
    draw = random.Random(0)
    events = table(
        [
            (user, draw.randrange(items), draw.random() * 10)
            for user in range(200)
            for _ in range(30)
        ]
    )
    is_past = events["timestamp"] < events["timestamp"].min() + 9.5 * DAY
    return events, events.filter(is_past), events.filter(~is_past)


@pytest.mark.parametrize(
    "changed",
    [TIME // DAY * DAY, TIME // 3600 * 3600, TIME // 60 * 60, TIME - 5 * 3600, TIME - 19_800],
    ids=["dates", "hours", "minutes", "another zone", "half an hour off"],
)
@pytest.mark.parametrize("subset", ["train", "test_input"])
def test_a_copy_with_a_rounded_or_shifted_time_is_a_copy(changed, subset):
    events, past, test = steady()
    planted, clean = (
        supplied(**{"train": past, subset: own.with_columns(changed)}, test_target=test)
        for own in (events, past)
    )
    name = f"target-in-{subset.removeprefix('test_')}"
    twins(name, planted, clean, "error", (len(test), len(test)))


def test_a_heartbeat_is_no_copy_in_another_zone():
    rows = [(u, u, u / 7 + n / 24) for u in range(150) for n in range(3)]
    events = together(table(rows), steady()[0].with_columns(pl.col("user_id") + 500))
    is_last = (pl.col("user_id") < 500) & (TIME.max().over("user_id") == TIME)
    found = supplied(train=events.filter(~is_last), test_target=events.filter(is_last))
    assert found.check("target-in-train").count == 0


@pytest.mark.parametrize("column", [{"event": ("cart", "buy")}, {"label": (0, 1)}])
def test_another_event_type_or_label_makes_another_event(column):
    [(name, (first, second))] = column.items()

    def copies(value):
        train, test = (TRAIN.with_columns(pl.lit(own).alias(name)) for own in (first, value))
        found = supplied(train=train, test_target=test)
        return found.check("target-in-train").count, found.stats["raw"].events

    assert (copies(first), copies(second)) == ((3, 3), (0, 6))


def test_an_event_type_in_other_letters_is_the_same():
    train, test = (TRAIN.with_columns(event=pl.lit(name)) for name in ("buy", "BUY"))
    assert supplied(train=train, test_target=test).check("target-in-train").count == 3


@pytest.mark.parametrize(
    "blur",
    [
        lambda own: own.drop("timestamp"),
        lambda own: own.with_columns(TIME // DAY * DAY),
        lambda own: own.with_columns(TIME // DAY - 19_000),
    ],
    ids=["no times", "dates", "day numbers"],
)
def test_repeats_that_cannot_be_told_from_copies_are_unverified(blur):
    def status(items, leaks=False):
        events, past, test = steady(items)
        found = supplied(train=blur(events if leaks else past), test_target=blur(test))
        return found.check("target-in-train").status

    assert (status(25), status(25, leaks=True)) == ("unverified", "error")
    _, past, test = steady()
    few = supplied(train=blur(together(past, test.head(9))), test_target=blur(test))
    assert few.check("target-in-train").status == "error"


def test_an_order_column_tells_repeats_from_copies_but_hides_no_copies():
    def status(train, test):
        files = {"train": train, "test_target": test}
        dated = {name: own.with_columns(TIME // DAY * DAY) for name, own in files.items()}
        return audit(None, dated, data={"order_by": ["n"]}).check("target-in-train").status

    events, past, test = (own.with_columns(n=TIME % DAY) for own in steady(25))
    assert status(past, test) == "ok"
    assert status(together(past, test.head(3)), test) == "error"
    assert status(events, test.with_columns(n=-1)) == "error"


def test_target_not_in_log():
    events, past, test = steady()

    def audited(test):
        return audit(events, {"train": past, "test_target": test})

    made_up = together(test, test.head(7).with_columns(TIME + 9))
    twins("target-not-in-log", audited(made_up), audited(test), "error", (7, len(made_up)))
    assert audited(test.with_columns(TIME // DAY * DAY)).check("target-not-in-log").count == 0


def test_changed_export(tmp_path):
    splitaudit.split(steady()[0], {"split": {"strategy": "global_time"}}, out=tmp_path)
    clean, file = splitaudit.report(tmp_path).audit, tmp_path / "train.parquet"
    pl.read_parquet(file.read_bytes())[1:].write_parquet(file)
    found = twins("changed-export", splitaudit.report(tmp_path).audit, clean, "error", 1)
    assert "train.parquet no longer matches" in found.message


@pytest.mark.parametrize("subset", ["train", "test_target"])
def test_unusable_subset(subset):
    def audited(one_in):
        files = dict(
            zip(("train", "test_target"), (own[:300] for own in steady()[1:]), strict=True)
        )
        is_kept = pl.int_range(pl.len()) % one_in == 0
        return supplied(**files | {subset: files[subset].with_columns(pl.when(is_kept).then(TIME))})

    assert twins("unusable-subset", audited(10), audited(2), "unverified").value > 0.89


def test_undated_rows():
    def dated_with(twin_users):
        events = splits.random_log(twins=twin_users)
        return splits.dated(events, splits.by_time(splits.renumbered(events))).audit

    found = twins("undated-rows", dated_with(20), dated_with(0), "unverified")

    assert found.details["rows"] > found.details["targets"] > 0


def test_padding_is_item():
    def padded(first):
        lists = [[first + (user + n) % 40 for n in range(3)] + [0] * 4 for user in range(80)]
        return audit(pl.DataFrame({"user_id": range(80), "items": lists}))

    found = twins("padding-is-item", padded(first=0), padded(first=1), "warning", 4)
    assert found.headline == "the padding id 0 is a real item in 4 cells"
    assert audit(table([(1, 0, 0)])).check("padding-is-item").status == "skipped"


def test_disliked_targets():
    def rated(*ratings):
        test = table([("ann", "pie", 5), ("bob", "tea", 5), ("bob", "fig", 6)], rating=ratings)
        return supplied(train=TRAIN.with_columns(rating=-1), test_target=test)

    twins("disliked-targets", rated(1, -1, None), rated(1, 0, 5), "warning", (1, 3))
    assert rated(-1, -1, -1).check("disliked-targets").status == "skipped"


@pytest.mark.parametrize("habit", [0, 0.15])
def test_a_basket_that_is_copied_into_train_is_told_from_one_bought_again(habit):
    draw, histories = random.Random(0), []
    for _ in range(200):
        own = [draw.sample(range(1, 30), draw.randint(1, 4)) for _ in range(4)]
        histories.append([own[0] if draw.random() < habit else basket for basket in own])

    def audited(leaky):
        train = [own if user < leaky else own[:-1] for user, own in enumerate(histories)]
        test = [[own[-1][::-1]] for own in histories]
        train, test = (pl.DataFrame({"user": range(200), "baskets": b}) for b in (train, test))
        return audit(None, {"train": train, "test_target": test})

    planted = audited(200 if habit else 30)
    twins("target-in-train", planted, audited(0), "error")
    assert planted.check("target-in-input").cause == "target-in-train"
