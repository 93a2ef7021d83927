import json
import os
import subprocess

import numpy as np
import polars as pl
import pytest
from scipy import stats

import splitaudit
from splitaudit.evaluation.estimates import interval, kendall_tau, resampled_means
from splitaudit.evaluation.rankings import MISS
from splitaudit.evaluation.scoring import Hits
from tests.evaluation.planted import ITEMS, planted, prepared
from tests.logs import log, study

RECTOOLS = """
import json, pandas as pd
from rectools import metrics as m
lists, targets = pd.read_csv("lists.csv"), pd.read_csv("targets.csv")
kinds = {"recall": m.Recall, "hitrate": m.HitRate, "mrr": m.MRR, "map": m.MAP}
kinds |= {"precision": m.Precision, "ndcg": lambda k: m.NDCG(k, divide_by_achievable=True)}
wanted = {f"{name}@{k}": kind(k) for name, kind in kinds.items() for k in (2, 10)}
print(json.dumps({name: float(metric.calc(lists, targets)) for name, metric in wanted.items()}))
"""


def test_metrics_of_one_list_by_hand():
    data = log(ann="a@1 b@2 c@3 d@4")
    _, cases = prepared(data, strategy="leave_one_out", n=3, validation="none")
    hits = Hits(cases, np.array([3, MISS, 1]), np.full(3, 10))
    ndcg = (1 / np.log2(3) + 1 / np.log2(5)) / (1 + 1 / np.log2(3) + 1 / 2)
    expected = {"ndcg": ndcg, "recall": 2 / 3, "hitrate": 1, "mrr": 1 / 2, "map": 1 / 3}

    for metric, value in (expected | {"precision": 2 / 5}).items():
        assert hits.by_user(hits.parts(metric, 5)) == pytest.approx([value])
    assert hits.by_user(hits.auc()) == pytest.approx([(7 / 8 + 6 / 8 + 0) / 3])


def test_successive_targets_are_each_given_all_before_them():
    data = log(ann="a@1 b@2 c@8 a@9", bob="c@1 a@2")
    split = {"test_period": "3d", "validation": "none", "target": "successive"}
    train, cases = prepared(data, strategy="global_time", **split)
    inputs = train.known(cases.inputs(slice(None)))

    assert train.item_ids.gather(inputs.item).to_list() == list("ababc")
    assert cases.column("repeat").tolist() == [False, True]
    assert Hits(cases, np.array([0, 0])).by_user(np.array([1.0, 0.0])) == [0.5]


@pytest.mark.extras
def test_metrics_agree_with_rectools_on_the_same_lists(tmp_path):
    if not (python := os.environ.get("SPLITAUDIT_PEERS_PYTHON")):
        pytest.skip("SPLITAUDIT_PEERS_PYTHON does not name an environment with RecTools")
    data, random = planted(), np.random.default_rng(1)
    split = {"strategy": "user_ratio", "test_share": 0.3}
    rows = [
        (u, int(i), r) for u in range(1400) for r, i in enumerate(random.permutation(30)[:12], 1)
    ]
    lists = pl.DataFrame(rows, ["user_id", "item_id", "rank"], orient="row")
    [made] = study(data, split=split).splits()
    assert made.train.size.items == ITEMS  # RecTools has no rule for cold targets.
    lists.write_csv(tmp_path / "lists.csv")
    targets = made.target("test").frame().select(user_id="user", item_id="item")
    targets.write_csv(tmp_path / "targets.csv")
    config = {"split": split, "impact": {"models": [], "k": [2, 10], "filter_seen": False}}

    [ours] = splitaudit.impact(data, config, predictions={"mine": lists}).leaderboard
    theirs = json.loads(subprocess.check_output([python, "-c", RECTOOLS], cwd=tmp_path))

    assert {name: one.value for name, one in ours.metrics.items()} == pytest.approx(theirs)
    assert ours.coverage["coverage@10"] == 30 / ITEMS


def test_the_bootstrap_interval_is_that_of_the_normal_law_on_many_users():
    values = np.random.default_rng(0).normal(size=(2000, 2))
    values[500:, 1] = np.nan
    low, high = interval(resampled_means(values, 0))

    assert high - low == pytest.approx(2 * 1.96 / np.sqrt([2000, 500]), rel=0.1)


@pytest.mark.parametrize("seed", range(5))
def test_kendalls_tau_agrees_with_scipy(seed):
    x, y = np.random.default_rng(seed).integers(4, size=(2, 7))

    assert kendall_tau(x, y) == pytest.approx(stats.kendalltau(x, y).statistic)
    assert kendall_tau(x, np.zeros(7)) is None
