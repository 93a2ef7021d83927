"""Features that know labels are named and described, and sound ones are spared."""

from functools import cache

import numpy as np
import polars as pl
import pytest

import splitaudit
from benchmarks import leaks as made
from benchmarks.leaks import CHECKS, DATE, IN_TRAIN, ITEM, LABEL, SEEN, TRAFFIC, USER
from splitaudit.engines.budget import Budget
from splitaudit.engines.local import Local
from tests.checks.twins import twins
from tests.logs import audit

LEAKS, SOUND = made.leaks(), made.sound_features()
OF_TRAIN = LABEL.filter(IN_TRAIN)


@cache
def base(rows=8_000):
    return made.impressions(rows, seed=1).drop("kept")


def split(table, **config):
    files = {"train": table.filter(IN_TRAIN), "test_target": table.filter(~IN_TRAIN)}
    return audit(None, files, **config)


def with_only(**features):
    """The small table with these features and one sound one."""
    roles = "request_id", USER, ITEM, "timestamp", "label"
    return base().select(*roles, "quality", **features)


@cache
def clean():
    return split(with_only())


def blamed(found):
    return {own.column: own for own in found.checks if own.id in CHECKS and own.column}


def test_label_in_feature():
    planted = split(with_only(x=LEAKS["dwell time"]))
    found = twins("label-in-feature", planted, clean(), "error")
    assert (found.column, found.evidence.y[0]) == ("x", 0)
    assert "nearly separates the labels" in found.headline


def test_future_in_feature():
    planted = split(with_only(x=LEAKS["item rate, smoothed and logged"]))
    found = twins("future-in-feature", planted, clean(), "error")
    assert found.headline == "the feature x follows the item's label rate over the whole period"
    assert "item's rows before this one" in found.fix
    assert list(blamed(planted)) == ["x"]


def test_train_label_in_feature():
    own = LABEL * IN_TRAIN
    fold = (pl.col("chance") * 5).floor()
    of_fold = IN_TRAIN * OF_TRAIN.sum().over(ITEM, fold), IN_TRAIN * OF_TRAIN.len().over(ITEM, fold)
    total = OF_TRAIN.sum().over(ITEM), OF_TRAIN.len().over(ITEM)
    planted = split(
        with_only(
            fitted=OF_TRAIN.mean().over(ITEM),
            left_out=(total[0] - own) / (total[1] - IN_TRAIN),
            out_of_fold=(total[0] - of_fold[0]) / (total[1] - of_fold[1]),
        )
    )
    twins("train-label-in-feature", planted, clean(), "warning")
    statuses = {name: own.status for name, own in blamed(planted).items()}
    assert statuses == {"fitted": "warning", "left_out": "warning"}


def test_each_supplied_fold_may_have_its_own_encoding(tmp_path):
    day = DATE - DATE.min()
    for fold, cut in enumerate((25, 30), 1):
        table = with_only().filter(day < cut + 5)
        table = table.with_columns(
            fitted=LABEL.filter(pl.col("timestamp") < made.START + cut * made.DAY)
            .mean()
            .over(ITEM),
            leak=LABEL.mean().over(ITEM),
        )
        (folder := tmp_path / f"fold_{fold}").mkdir()
        table.filter(day < cut).write_parquet(folder / "train.parquet")
        table.filter(day >= cut).write_parquet(folder / "test.parquet")
    found = blamed(splitaudit.report(tmp_path).audit)
    assert found["fitted"].status == "warning"
    assert found["leak"].headline.endswith("item's label rate over the whole period")


def test_a_table_that_is_too_small_is_not_called_sound():
    found = audit(with_only().head(300))
    assert {"label-in-feature", "future-in-feature"} <= found.reach.skipped.keys()


def test_a_log_needs_no_split_times_or_users():
    history = pl.concat_list(pl.lit(-1), pl.when(LABEL == 1).then(ITEM).otherwise(-2))
    names = "item rate, 10 bins", "running item rate", "leave one out, item"
    table = with_only(
        history=history, past=SOUND["item_rate_so_far"], **{n: LEAKS[n] for n in names}
    )
    found = blamed(audit(table.drop("request_id", USER, "timestamp")))
    assert {name: own.on for name, own in found.items()} == dict.fromkeys(
        ["history", *names], "prepared"
    )


@pytest.mark.parametrize("times", ["in days", "none"])
def test_rows_that_run_backwards_within_a_time_are_no_leak(times):
    past = {name: SOUND[name] for name in ("item_rate_so_far", "user_clicks_so_far", "last_label")}
    today = (LABEL.cum_sum() - LABEL).over(USER, DATE)
    table = with_only(today=today, **past).with_columns(timestamp=DATE * 86_400).reverse()
    assert not blamed(audit(table.drop("timestamp") if times == "none" else table))


def test_one_click_in_each_request_is_no_leak():
    request = pl.col("request_id")
    table = base().filter(pl.col("position") <= 1 + request % 4)
    table = table.with_columns(label=pl.col("chance") == pl.col("chance").max().over(request))
    table = table.select(
        request,
        USER,
        ITEM,
        "timestamp",
        "label",
        by_chance=1 / pl.len().over(request),
        requests=request.n_unique().over(USER),
        leak=LABEL.mean().over(ITEM),
    )
    assert list(blamed(split(table))) == ["leak"]


@pytest.mark.parametrize("lacking", [[], ["timestamp", "request_id"]])
def test_positives_that_come_first_in_their_request_are_no_leak(lacking):
    table = base().select("request_id", USER, ITEM, "timestamp", label=pl.col("position") == 0)
    context = base().select(context=pl.col("chance").first().over("request_id"))
    table = table.hstack(context).with_columns(age=pl.col("request_id").rank("dense").over(USER))
    assert not blamed(audit(table.drop(lacking)))


def test_a_sound_feature_is_not_judged_within_the_groups_of_a_leak():
    past, leak = (LABEL.rolling_sum(rows, min_samples=1) for rows in (9, 10))
    found = blamed(split(with_only(past=past.shift().over(USER), leak=leak.over(USER))))
    assert list(found) == ["leak"]
    assert "running aggregate of the user's labels" in found["leak"].headline


def test_a_copy_of_the_label_shows_in_few_rows():
    table = with_only(x=LABEL).head(250)
    assert table["label"].sum() < 40
    assert list(blamed(audit(table))) == ["x"]


def test_columns_of_any_type_are_examined():
    chance, moment = pl.col("chance"), pl.from_epoch("timestamp")
    table = with_only(
        empty=pl.lit(None, pl.String),
        infinite=pl.when(chance < 0.3).then(float("inf")).otherwise(chance * 1e308),
        age=moment - moment.min().over(ITEM),
        embedding=pl.concat_arr(chance, chance),
        bins=made.binned(LEAKS["item rate"], 10).cast(pl.String).str.reverse().cast(pl.Categorical),
        clicked_at=pl.when(LABEL == 1).then(moment),
    )
    assert blamed(split(table)).keys() == {"bins", "clicked_at"}


SAMPLED = ("item rate", "user count", "platform rate", "running item rate", "dwell time")


def sampled_results(data, engine, monkeypatch):
    """The checks' results on a log that is too large to be taken whole."""
    for limit in ("FEWEST_ROWS", "MOST_ROWS"):
        monkeypatch.setattr(f"splitaudit.audit.measuring.leaks.samples.{limit}", 9_000)
    found = audit(data, None, engine, split={"strategy": "global_time", "target": "all"})
    return [result for result in found.checks if result.id in CHECKS]


def large_log():
    roles = "request_id", USER, ITEM, "timestamp", "label"
    leaks = {name: LEAKS[name] for name in SAMPLED}
    return base(40_000).select(*roles, "quality", "platform", **leaks)


@pytest.mark.slow
def test_samples_find_the_same_on_any_shards_and_from_disk(monkeypatch):
    whole = sampled_results(large_log(), Local(threads=1), monkeypatch)
    assert {result.column for result in whole if result.column} == set(SAMPLED)
    on_disk = Local(Budget(cap=10**9, held=1, working=10**9), threads=3, shard_events=7_000)
    assert sampled_results(large_log(), on_disk, monkeypatch) == whole


def test_the_tail_of_a_strong_score_is_no_leak():
    draws = np.random.default_rng(0)
    odds = pl.Series(draws.normal(-4, 3.5, len(base(40_000))))
    rate = 1 / (1 + (-odds).exp())
    table = base(40_000).select(USER, ITEM, "timestamp", odds=odds, rounded=rate.round(2))
    assert not blamed(audit(table.with_columns(label=rate > pl.Series(draws.random(len(rate))))))


def test_the_advice_mends_the_feature():
    as_of = ((LABEL.cum_sum() - LABEL) / SEEN).over(ITEM)
    assert not blamed(split(with_only(x=as_of)))


@pytest.mark.slow
def test_every_kind_of_leak_is_found_and_described():
    found = blamed(split(base(30_000).with_columns(**LEAKS)))
    assert {name for name, own in found.items() if own.status == "error"} == LEAKS.keys()
    for name, words in {
        "filled in for a fifth of clicks": "only for positives",
        "history as text": "holds the row's own item",
        "user count": "user's count of positives over the whole period",
        "brand rate": "brand's label rate over the whole period",
        "item rate of the day in Tokyo": "item's label rate of the same day",
        "item rate of the next day": "of the next day",
        "running user count": "user's labels that counts its own row",
        "leave one out, brand": "brand's labels with its own row left out",
        "leave one out, user's week": "user's labels of the same week with its own row left out",
        "five folds, item": "item's label rate over the whole period, without the row's own fold",
        "the user's next request": "user's label 5 rows ahead",
        "21 rows around": "item's label 10 rows ahead",
    }.items():
        assert words in found[name].headline
    assert "earlier requests" in found["request count"].fix


@pytest.mark.slow
@pytest.mark.parametrize("traffic", ["one click at most", "users who never click", "strong signal"])
def test_sound_features_are_spared(traffic):
    table = made.table_with(made.impressions(15_000, 2, TRAFFIC[traffic]), SOUND)
    assert not blamed(split(table))
