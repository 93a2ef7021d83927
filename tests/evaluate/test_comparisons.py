import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

from benchmarks import intervals
from splitaudit.evaluation.estimates import Jackknife, holm
from splitaudit.studies.evaluate.page import render_evaluation
from splitaudit.studies.evaluate.result import Evaluation
from splitaudit.studies.evaluate.text import opening
from tests.commands import run
from tests.evaluate.splits import (
    DAY,
    TEST,
    TRAIN,
    by_user,
    each_user,
    evaluate,
    lists,
    long,
)


def ndcg(listed, test=TEST):
    return np.array([row["ndcg@10"] for row in each_user(listed, test)])


def test_a_pair_gets_the_paired_t_test_and_holms_correction():
    given = {"a": lists(0.5), "b": lists(0.3, 1), "c": lists(0.3, 2)}

    record = evaluate(given)

    gap, test = (
        record.comparisons["c"]["a"]["ndcg@10"],
        stats.ttest_rel(ndcg(given["c"]), ndcg(given["a"])),
    )
    assert (gap.p, gap.low, gap.high) == pytest.approx((test.pvalue, *test.confidence_interval()))
    assert gap.p < gap.p_holm <= 3.001 * gap.p
    assert gap.detectable > gap.holm_high - gap.difference
    gaps = [gap for own in record.comparisons.values() for m in own.values() for gap in m.values()]
    assert {(gap.clear, gap.holm_low > 0 or gap.holm_high < 0) for gap in gaps} == {
        (True, True),
        (False, False),
    }
    assert opening(record)[0] == "Clear winner:"


def test_holms_correction_and_its_levels():
    corrected, levels = holm(np.array([0.04, 0.001, 0.03, 0.01]))

    assert corrected == pytest.approx([0.06, 0.004, 0.06, 0.03])
    assert levels == pytest.approx([0.025, 0.0125, 0.025, 0.05 / 3])


def test_a_lead_that_one_lucky_seed_gives_is_not_clear():
    seeds = [lists(rate, n) for n, rate in enumerate([0.2, 0.3, 0.9])]

    record = evaluate({"m": seeds, "steady": lists(0.3, 9), "copies": [lists(0.3, 9)] * 2})

    score, means = record.models["m"].metrics["ndcg@10"], [ndcg(own).mean() for own in seeds]
    assert (score.value, score.std) == pytest.approx((np.mean(means), np.std(means, ddof=1)))
    assert stats.ttest_rel(np.mean([*map(ndcg, seeds)], 0), ndcg(lists(0.3, 9))).pvalue < 0.001
    assert opening(record)[0] == "No clear winner:"
    assert record.comparisons["m"]["copies"] == record.comparisons["m"]["steady"]


def test_a_lead_that_rests_on_repeats_is_called_fragile_and_segments_are_sliced():
    again = TRAIN.unique("user_id", keep="last").with_columns(pl.col("timestamp") + 70 * DAY)
    shop = pl.when(pl.col("user_id") == 7).then(pl.lit("ann's")).otherwise(pl.col("user_id") % 2)
    train, test = (rows.with_columns(shop=shop) for rows in (TRAIN, pl.concat([TEST, again])))
    repeater = {user: [*by_user(again)[user], *own[1:]] for user, own in lists(0.05).items()}

    record = evaluate({"m": repeater, "new": lists()}, train, test, {"data": {"segments": "shop"}})

    assert opening(record) == (
        "Fragile lead:",
        "m clearly has the best NDCG@10, but without repeats new is clearly ahead of it. "
        "Whether m trained on the test was not examined.",
    )
    assert record.slice("new").models["new"].value == pytest.approx(ndcg(lists()).mean())
    even = ndcg(repeater, test.filter(shop="0"))
    assert record.slice("0", "shop").models["m"].value == pytest.approx(even.mean())
    assert "ann's" not in render_evaluation(record) + record.model_dump_json()


def test_a_baseline_wins_though_another_baseline_is_as_good():
    record = evaluate({"m": lists(0)}, baselines=["popularity", "random"])

    assert not record.comparisons["popularity"]["random"]["ndcg@10"].clear
    assert (opening(record)[0], record.headline.lead.rival) == ("A baseline wins:", "m")
    html = render_evaluation(record)
    assert "(baseline) minus the nearest of your models" in html
    assert "its nearest rival" not in html


def test_nothing_is_concluded_from_few_users():
    test = TEST.filter(pl.col("user_id") <= 20)
    record = evaluate({"a": lists(0.8), "b": lists(0)}, test=test)

    assert (opening(record)[0], record.headline.lead.clear) == ("Too few to tell:", False)


def test_the_command_has_the_splits_verdict_and_writes_what_opens_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("split").mkdir()
    pl.concat([TRAIN, TEST]).write_csv("split/train.csv")
    TEST.write_csv("split/test.csv")
    long(lists()).write_csv("mine.csv")

    result = run("evaluate split --predictions mine.csv -k 5 -o out")

    text = Path("out/evaluate.json").read_text("utf-8")
    assert (result.exit_code, json.loads(text)["verdict"]) == (1, "error")
    assert "target-in-train" in result.output
    assert opening(Evaluation.model_validate_json(text))[0] == "Fails:"
    assert json.loads(text)["headline"]["metric"] == "ndcg@5"


@pytest.mark.slow
@pytest.mark.parametrize(
    "scenario",
    [
        "lists, 100 users",
        "lists, 5 seeds that differ",
        "labels, 30 users",
        "ratings, 50 unequal users",
    ],
)
def test_intervals_cover_the_truth_and_equal_models_are_seldom_told_apart(scenario):
    found = intervals.simulate(*intervals.SCENARIOS[scenario], trials=1000, everyone=0.2)

    score, gap, called = np.mean([*found.values()], axis=0)
    assert 93 <= min(score, gap) <= max(score, gap) <= 97
    assert called <= 5 + 2 * 0.69  # Two standard errors of a share of 5% in 1,000 trials.


@pytest.mark.parametrize("users", [1, 2, 40])
def test_a_mean_is_a_ratio_with_equal_weights(users):
    random = np.random.default_rng(0)
    counted = random.permutation(50) < users
    values = random.random(50) * counted

    own, ratio = Jackknife.of_mean(values, counted), Jackknife.of_ratio(values, counted * 1.0)

    assert (own.value, own.freedom) == pytest.approx((ratio.value, ratio.freedom))
    assert own.shifts == pytest.approx(ratio.shifts)
