"""A basket is one step: in a log's order, in the steps, in the checks and in `impact`."""

import random

import polars as pl
import pytest

import splitaudit
from splitaudit.evaluation.data import cases_of
from tests.checks.twins import LOO
from tests.logs import audit, study, table

DATA = {"basket": "order"}


def orders(text):
    """`tea@1#a`: one user's items, with the day and the basket of each."""
    cells = [event.replace("#", "@").split("@") for event in text.split()]
    return table([("ann", item, float(day)) for item, day, _ in cells], order=[c[2] for c in cells])


def items(log):
    return " ".join(log.frame()["item"])


def weekly_shop():
    """Each user buys their favourite and two more items every week, in order of id."""
    draw = random.Random(0)
    rows = [
        (user, item, 7 * week + user / 30)
        for user in range(150)
        for week in range(6)
        for item in [user % 9, *sorted(draw.sample(range(9, 60), 2))]
    ]
    return table(rows).with_columns(order=pl.col("timestamp"))


@pytest.mark.parametrize(
    ("text", "data"),
    [
        ("tea@1#a fig@2#b jam@1#a pie@2#b", {}),
        ("tea@1#a fig@1#b jam@1#a pie@1#b", {}),
        ("pie@3#b jam@4#a tea@1#a fig@2#b", {}),
        ("tea@9#a fig@2#b jam@1#a pie@1#b", {"time": "none"}),
    ],
)
def test_a_basket_stands_where_its_first_row_does(text, data):
    [split] = study(orders(text), data=DATA | data, split=LOO).splits()
    assert (items(split.train), items(split.target("test"))) == ("tea jam", "fig pie")


def test_shuffling_ties_moves_baskets_whole():
    events, steps = orders("tea@1#a fig@1#b jam@1#a pie@1#b"), [{"step": "shuffle_ties"}]
    found = {
        items(study(events, data=DATA, preprocess=steps, seed=seed).prepared.log)
        for seed in range(8)
    }
    assert found == {"tea jam fig pie", "fig pie tea jam"}


@pytest.mark.parametrize("step", ["drop_consecutive_repeats", "drop_duplicates"])
@pytest.mark.parametrize("data", [{}, {"time": "none"}])
def test_a_repurchase_in_the_next_basket_stays(step, data):
    events = orders("tea@1#a tea@1#a tea@1#b")
    prepared = study(events, data=DATA | data, preprocess=[{"step": step}]).prepared.log
    assert prepared.frame()["basket"].to_list() == ["a", "b"]


@pytest.mark.parametrize("target", ["last", "successive"])
def test_the_items_of_a_basket_are_no_ties(target):
    split = {"strategy": "global_time", "quantile": 0.6, "target": target}
    plain, found = audit(weekly_shop(), split=split), audit(weekly_shop(), data=DATA, split=split)
    for name in ("tied-targets", "timestamp-collisions"):
        assert (plain.check(name).status, found.check(name).value) == ("warning", 0)
    assert found.check("ties-ordered-by-item").status == "skipped"
    assert found.check("gap-shift", "test").value == 0
    assert found.check("divided-baskets", "test").status == "ok"
    assert found.check("seen-targets", "test").value >= 1 / 3


def test_basket_id_is_guessed_for_a_supplied_split_alone():
    events = weekly_shop().rename({"order": "BasketID"})
    whole = audit(events, split=LOO)
    assert whole.stats["test_target"].events == 150
    assert "`data: {basket: BasketID}`" in whole.check("tied-targets").fix
    last = pl.col("timestamp") == pl.col("timestamp").max().over("user_id")
    parts = {"train": events.filter(~last), "test_target": events.filter(last)}
    found = audit(None, {name: rows.drop("timestamp") for name, rows in parts.items()})
    assert found.check("divided-baskets").status == found.check("target-in-train").status == "ok"


def test_impact_ranks_once_for_each_basket():
    split = {"strategy": "global_time", "quantile": 0.6, "target": "successive"}
    impact = {"models": ["popularity"], "choices": ["ties"]}
    found = splitaudit.impact(weekly_shop(), {"data": DATA, "split": split, "impact": impact})
    assert [skipped.choice for skipped in found.impact.skipped] == ["ties"]
    [made] = study(weekly_shop(), data=DATA, split=split).splits()
    cases = cases_of(made)
    assert len(cases.targets) == 3 * len(cases) == made.target("test").size.events
    assert not (cases.given % 3).any()


@pytest.mark.slow
@pytest.mark.parametrize("format", ["parquet", "csv", "recbole"])
@pytest.mark.parametrize("dtype", [pl.Date, pl.Datetime("ms"), pl.String], ids=str)
def test_the_time_may_name_the_basket(dtype, format, tmp_path):
    day = pl.from_epoch("timestamp").dt.date().cast(dtype)
    events = weekly_shop().select("user_id", "item_id", date=day)
    config = {"data": {"basket": "date"}, "split": LOO}
    splitaudit.split(events, config, out=tmp_path / "shop", format=format)
    for found in splitaudit.report(events, config), splitaudit.report(tmp_path / "shop"):
        assert found.stats["test_target"].events == 3 * 150
        assert found.check("future-training").status == "ok"
        assert found.check("tied-targets").value == 0


def test_a_log_of_single_baskets_has_no_gaps():
    found = audit(orders("tea@1#a tea@1#a fig@1#a"), data=DATA)
    assert found.check("consecutive-repeats").count == 1


@pytest.mark.parametrize(("hours", "count"), [(23, 0), (25, 1)])
def test_a_basket_is_long_after_a_day_in_any_unit(hours, count):
    events = orders("tea@1#a fig@1#a").with_columns(
        pl.col("timestamp") * 1000 + pl.Series([0, hours * 3_600_000])
    )
    assert audit(events, data=DATA).check("long-baskets").count == count


def test_item_holdout_is_not_ranked_against_another_task():
    configs = {"cold": {"split": {"strategy": "item_holdout"}}, "warm": "gts"}
    advice = splitaudit.compare(weekly_shop(), configs).comparison.advice
    assert advice.prefer is None
    assert "a different task" in advice.sentence


def test_no_fix_ends_a_study_of_cold_items():
    events, is_new = weekly_shop(), pl.col("item_id") >= 50
    supplied = audit(None, {"train": events.filter(~is_new), "test_target": events.filter(is_new)})
    for found in supplied, audit(events, split={"strategy": "item_holdout"}):
        assert not any("global_time" in alert.fix for alert in found.alerts)
        assert found.check("input-after-target").fix.startswith("Holding out whole items")


def test_item_holdout_trains_on_the_rest_of_a_basket():
    split = {"strategy": "item_holdout"}
    plain, found = audit(weekly_shop(), split=split), audit(weekly_shop(), data=DATA, split=split)
    for name in ("train", "test_input", "test_target"):
        assert found.stats[name].events == plain.stats[name].events
    assert found.check("divided-baskets").status == "warning"
    assert found.check("tied-targets").value == 0
    assert found.check("target-in-train").status == found.check("shared-items").status == "ok"
