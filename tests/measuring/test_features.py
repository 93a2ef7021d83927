"""Each feature's AUC, drift and missing share, against their definitions and on every engine."""

import numpy as np
import polars as pl
import pytest

import splitaudit
from splitaudit.api.demo_impressions import sound_impressions
from splitaudit.audit.measuring.features import measure_features
from splitaudit.engines.budget import Budget
from splitaudit.engines.local import Local
from tests.logs import study

ROW, CLICKED = pl.int_range(pl.len()), pl.col("clicked") == 1
SPLIT = {"strategy": "global_time", "quantile": 0.8, "validation": "none", "target": "all"}
TABLE = sound_impressions(5000).with_columns(
    token="t" + ROW.cast(pl.String),
    item_name="i" + pl.col("item_id").cast(pl.String),
    coupon=pl.when(CLICKED).then(pl.lit("yes")),
    paid=pl.when(CLICKED).then(1.5),
    gappy=pl.when(ROW % 4 > 1).then("model_score").when(ROW % 4 == 1).then(float("nan")),
    basket_items=pl.int_ranges(pl.col("clicked") + 1),
    embedding=pl.concat_list("model_score", "model_score"),
    day=pl.from_epoch("timestamp").dt.date(),
)
TRAIN, TEST = TABLE[:4000], TABLE[4000:]


@pytest.fixture(scope="module")
def result():
    return splitaudit.report(train=TRAIN, test=TEST)


@pytest.fixture(scope="module")
def features(result):
    return {feature.name: feature for feature in result.audit.features}


def auc(table, name):
    positives, negatives = (table.filter(own)[name].to_numpy() for own in (CLICKED, ~CLICKED))
    return (np.sign(positives[:, None] - negatives).mean() + 1) / 2


@pytest.mark.parametrize("name", ["model_score", "price", "weekday"])
def test_the_figures_of_a_number_follow_their_definitions(features, name):
    train, test = (np.sort(own[name].to_numpy()) for own in (TRAIN, TEST))
    below = [np.searchsorted(own, TABLE[name], "right") / len(own) for own in (train, test)]

    assert features[name].auc_train == pytest.approx(auc(TRAIN, name))
    assert features[name].auc_test == pytest.approx(auc(TEST, name))
    assert features[name].drift == pytest.approx(np.abs(below[0] - below[1]).max(), abs=0.025)


def test_a_category_is_never_scored_by_its_own_label(features):
    assert (features["token"].auc_train, features["token"].auc_test) == (0.5, 0.5)
    assert features["token"].drift == 0
    overfitted = auc(TRAIN.with_columns(rate=CLICKED.mean().over("item_name")), "rate")
    assert 0.6 < features["item_name"].auc_train < overfitted - 0.1
    assert features["item_name"].auc_test == pytest.approx(
        features["item_name"].auc_train, abs=0.06
    )


def test_lists_and_missing_values_count(features):
    assert {features[name].auc_test for name in ("coupon", "paid", "basket_items")} == {1}
    assert features["embedding"].auc_train == features["model_score"].auc_train
    assert (features["gappy"].missing_train, features["gappy"].missing_test) == (0.5, 0.5)
    assert 0.6 < features["gappy"].auc_train < features["model_score"].auc_train
    kinds = [features[name].kind for name in ("paid", "coupon", "embedding", "day")]
    assert kinds == ["number", "category", "list", "date"]


def test_python_has_the_table_also_of_a_saved_report(result, tmp_path):
    result.save(tmp_path)

    assert result.features["name"].to_list() == TABLE.columns[6:]
    assert result.features.row(0, named=True)["status"] is None
    assert splitaudit.Report.load(tmp_path).features.equals(result.features)


def test_a_log_without_a_split_or_labels_has_what_can_be_measured():
    config = {"data": {"features": ["gappy"], "label": "none"}}
    [feature] = splitaudit.report(TABLE, config).audit.features

    assert (feature.missing_train, feature.auc_train, feature.drift) == (0.5, None, None)


def measured(engine, data=TABLE):
    [split] = study(data, engine=engine, split=SPLIT).splits()
    found = measure_features(split.train, split.target("test"))
    return [(record, drift.departure.excess) for record, drift in found]


def test_the_sample_is_the_same_on_any_shards_and_from_disk(monkeypatch):
    whole = measured(Local())
    monkeypatch.setattr("splitaudit.audit.measuring.features.SAMPLED_ROWS", 900)
    sampled = measured(Local(threads=1))
    monkeypatch.setattr("splitaudit.audit.measuring.features._BATCH", 5)

    assert measured(Local(threads=3, shard_events=400)) == sampled != whole
    assert measured(Local(Budget(10**9, held=0, working=10**9), shard_events=1000)) == sampled
    for (exact, _), (rough, _) in zip(whole, sampled, strict=True):
        assert rough.missing_train == exact.missing_train
        assert rough.auc_train == pytest.approx(exact.auc_train, abs=0.06)
