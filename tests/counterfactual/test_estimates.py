"""The estimators against a naive version, a known truth and a policy that really ran."""

import os
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import splitaudit
from benchmarks.bandits import Bandit, table
from benchmarks.counterfactual import covered
from splitaudit.data.arrays import dense_codes
from splitaudit.data.hashing import id_keys, random_keys

WORLD = Bandit.softmax(items=5)


def naive(log, policy):
    """The four estimates, a row at a time, as docs/counterfactual.md defines them."""
    folds = random_keys(id_keys(log["user_id"]), 0, "reward model") % 5
    rows = log.with_columns(fold=folds).rows(named=True)
    prior = min(max(log["click"].var(ddof=0) / log["click"].mean() ** 2, 10), 1000)

    def cells(row, item):
        return [
            (),
            (row["position"],),
            (row["position"], item),
            (row["position"], item, row["kind"]),
        ]

    others = defaultdict(list)
    for row in rows:
        for fold in set(range(5)) - {row["fold"]}:
            for cell in cells(row, row["item_id"]):
                others[fold, cell].append(row["click"])

    def predicted(row, item):
        everything, *finer = (others[row["fold"], cell] for cell in cells(row, item))
        mean = sum(everything) / len(everything)
        for clicks in finer:
            mean = (sum(clicks) + prior * mean) / (len(clicks) + prior)
        return mean

    weight = np.array([policy[r["kind"], r["item_id"]] / r["propensity"] for r in rows])
    direct = [sum(p * predicted(r, i) for i, p in enumerate(policy[r["kind"]])) for r in rows]
    errors = [r["click"] - predicted(r, r["item_id"]) for r in rows]
    earned = weight * log["click"].to_numpy()
    return {
        "ips": earned.mean(),
        "snips": earned.sum() / weight.sum(),
        "direct": np.mean(direct),
        "dr": np.mean(direct + weight * errors),
    }


def test_the_estimates_are_the_naive_ones():
    log = WORLD.log(600, positions=2)

    found = splitaudit.counterfactual(log, policies={"a": table(WORLD.new), "b": "new"}).audit

    whole, column = found.policies.values()
    expected = naive(log, WORLD.new)
    assert {key: getattr(whole, key).value for key in expected} == pytest.approx(expected)
    assert (column.ips, column.snips, column.dr) == (whole.ips, whole.snips, None)
    assert found.logged.value == pytest.approx(log["click"].mean())
    gap = found.comparisons["a"]["logged"]["dr"].difference
    assert gap == pytest.approx(whole.dr.value - found.logged.value)
    assert not found.comparisons["a"]["b"]["snips"].clear
    second = log.filter(position=2).with_columns(weight=pl.col("new") / pl.col("propensity"))
    snips = np.average(second["click"], weights=second["weight"])
    assert whole.by_position["2"].value == pytest.approx(snips)


@pytest.mark.parametrize(("column", "unit"), [("user_id", "user"), ("request_id", "request")])
def test_copies_of_a_units_rows_do_not_narrow_the_interval(column, unit):
    log = WORLD.log(500).drop("user_id", "timestamp")
    copies = pl.concat([log.with_row_index(column)] * 4)

    rows, units = (splitaudit.counterfactual(d, policies="new").audit for d in (log, copies))

    assert (rows.used.unit, units.used.unit, units.used.units) == ("row", unit, 500)
    assert units.policies["new"].ips.high == pytest.approx(rows.policies["new"].ips.high)


@pytest.mark.slow
def test_intervals_cover_the_truth_and_equal_policies_are_not_told_apart():
    for what, share in covered(WORLD, rows=4000, runs=400).items():
        if "twin" in what:
            assert share <= 0.05 + 0.022, what  # Two standard errors of 400 runs.
        elif what != "direct":
            assert abs(share - 0.95) <= 0.025, what


@pytest.mark.parametrize(("log", "policy"), [("bts", "random"), ("random", "bts")])
def test_each_of_open_bandits_policies_is_estimated_from_the_others_log(log, policy):
    folder = Path(os.environ.get("SPLITAUDIT_TEST_DATA", ""), "exposure/obd-men")
    if not folder.is_dir():
        pytest.skip("SPLITAUDIT_TEST_DATA lacks Open Bandit's logs")
    ran = pl.read_csv(folder / f"{policy}.csv")
    shares = (pl.col("len") / pl.col("len").sum().over("position")).alias("probability")
    shown = ran.group_by("position", "item_id").len().select("position", "item_id", shares)

    given = "uniform" if policy == "random" else shown
    found = splitaudit.counterfactual(folder / f"{log}.csv", policies={policy: given}).audit

    own = found.policies[policy]
    assert all(one.low < ran["click"].mean() < one.high for one in (own.ips, own.snips, own.dr))
    assert {alert.name for alert in found.deciding if alert.status != "warning"} == set()


@pytest.mark.parametrize("scale", [1, -1, 2**40])
def test_dense_codes_rank_the_distinct_keys(scale):
    keys = np.random.default_rng(0).integers(0, 5, (2, 30)) * scale
    assert (
        dense_codes(*keys).tolist()
        == np.unique(keys, axis=1, return_inverse=True)[1].ravel().tolist()
    )
